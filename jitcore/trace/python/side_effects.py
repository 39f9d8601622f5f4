"""Functions of the standard library that look at or change the world, and so run on every call."""

from __future__ import annotations

import functools
import operator
import sys
import threading
import time
import types
import warnings
from collections.abc import Callable

from jitcore.runtime.calling import library_helpers
from jitcore.runtime.calling.guards import Attribute, Known
from jitcore.trace.boundary import python_calls
from jitcore.trace.boundary.places import Reached
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.registry import implements
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Traced


def _setting(module: types.ModuleType, name: str) -> Reached:
    return Reached(getattr(module, name), Attribute(Known(module), name))


@implements(print, raw=True)
def _print(*args: Traced, **keywords: Traced) -> None:
    python_calls.call_hooked([_setting(sys, "stdout")], print, *args, **keywords)


@implements(warnings.warn)
def _warn(message: Traced, category: Traced = UserWarning, stacklevel: Traced = 1) -> None:
    """The warning points where Python's would, or at the compiled function if that is further out."""
    frames = list(current().position.origin("warn").stack())
    level = evaluate(operator.index, static_value(stacklevel, "`stacklevel`"))
    origin = frames[-min(max(level, 1), len(frames))]
    hooks = [_setting(warnings, "showwarning"), _setting(warnings, "formatwarning"), _setting(sys, "stderr")]
    python_calls.call_hooked(hooks, library_helpers.warn, message, category, origin.file, origin.line)


def _number(cls: type, function: Callable[..., object], *args: Traced, **keywords: Traced) -> Traced:
    return python_calls.call_number(cls, function, *args, outside=True, **keywords)


for _clock in (time.time, time.perf_counter, time.monotonic, time.process_time):
    implements(_clock)(functools.partial(_number, float, _clock))
    implements(getattr(time, f"{_clock.__name__}_ns"))(
        functools.partial(_number, int, getattr(time, f"{_clock.__name__}_ns"))
    )


@implements(threading.Event.is_set, raw=True)
def _is_set(event: Traced) -> Traced:
    """Ask the event each time, unlike an attribute, since another thread is meant to set it."""
    return _number(bool, library_helpers.is_set, current().inputs.handle_of(event, "an event"))
