# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""Functions of the standard library that look at or change the world, and so run on every call."""

from __future__ import annotations

import functools
import random
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

from jitcore.runtime.calling import site_helpers
from jitcore.trace.boundary import python_calls
from jitcore.trace.core.context import current, static_value
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.untyped import Traced
from jitcore.trace.core.values import class_of

implements(print, raw=True)(functools.partial(python_calls.call, print, outside=True))


@implements(warnings.warn)
def _warn(message: Traced, category: Traced = UserWarning, stacklevel: Traced = 1) -> None:
    """The warning points where Python's would, or at the compiled function if that is further out."""
    frames = list(current().position.origin("warn").stack())
    origin = frames[-min(max(static_value(stacklevel, "`stacklevel`"), 1), len(frames))]
    python_calls.call(site_helpers.warn, message, category, origin.file, origin.line, outside=True)


def _number(cls: type, function: Callable[..., Any], *args: Traced, **keywords: Traced) -> Traced:
    return python_calls.call_number(cls, function, *args, outside=True, **keywords)


for _clock in (time.time, time.perf_counter, time.monotonic, time.process_time):
    implements(_clock)(functools.partial(_number, float, _clock))
    implements(getattr(time, f"{_clock.__name__}_ns"))(
        functools.partial(_number, int, getattr(time, f"{_clock.__name__}_ns"))
    )


@implements(threading.Event.is_set, raw=True)
def _is_set(event: Traced) -> Traced:
    """Unlike an attribute, it is read each time, since another thread is meant to change it."""
    return _number(bool, site_helpers.is_set, current().inputs.handle_of(event, "an event"))


def _draw(cls: type, name: str, *args: Traced, **keywords: Traced) -> Traced:
    if not all(class_of(x) in (int, float) for x in (*args, *keywords.values())):
        raise Unsupported(f"random.{name} on anything but Python numbers", "use numpy.random")
    if name == "uniform" and len(args) == 2 and not keywords:  # by the formula that Python documents
        return args[0] + (args[1] - args[0]) * _draw(float, "random")
    return _number(cls, site_helpers.call_python_random, name, *args, **keywords)


for _name in ("random", "uniform", "gauss", "normalvariate", "expovariate", "randint", "randrange"):
    implements(getattr(random, _name))(
        functools.partial(_draw, int if _name in ("randint", "randrange") else float, _name)
    )
implements(random.seed)(functools.partial(python_calls.call, site_helpers.call_python_random, "seed", outside=True))
