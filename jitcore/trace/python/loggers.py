# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""The functions of `logging` that write a message."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable

from jitcore.runtime.calling import site_helpers
from jitcore.trace.boundary import python_calls
from jitcore.trace.core.context import current
from jitcore.trace.core.untyped import Traced

_LEVELS = ("debug", "info", "warning", "error", "critical")


def handler_of(function: types.FunctionType) -> Callable[..., None] | None:
    owner, _, name = function.__qualname__.rpartition(".")
    if function.__globals__.get("__name__") != "logging" or name not in _LEVELS or owner not in ("", "Logger"):
        return None
    level = function.__globals__[name.upper()]
    return functools.partial(_log, level) if owner else functools.partial(_log, level, None)


def _log(level: int, logger: Traced, message: Traced, *args: Traced) -> None:
    inputs, origin = current().inputs, current().position.origin("log")
    if logger is not None:
        logger = inputs.handle_of(logger, "a logger")
    place = origin.file, origin.line, origin.function
    python_calls.call(site_helpers.log, logger, level, place, message, *args, outside=True)
