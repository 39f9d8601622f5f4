"""The functions of `re`, on constants. A compiled pattern and a match are constants too."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Traced
from jitcore.trace.numpy.core import arrays


def _fold(function: Callable[..., object], /, *args: Traced, **keywords: Traced) -> Traced:
    known = [static_value(x, "a pattern or its text") for x in (*args, *keywords.values())]
    if any(map(callable, known)):
        raise Unsupported(f"passing a function to re.{function.__name__}")
    try:
        return arrays.adopt(
            evaluate(function, *known[: len(args)], **dict(zip(keywords, known[len(args) :], strict=True)))
        )
    except re.error:
        raise Unsupported("a pattern that is not valid") from None


for _function in (re.compile, re.escape, re.findall, re.fullmatch, re.match, re.search, re.split, re.sub):
    implements(_function, raw=True)(functools.partial(_fold, _function))
