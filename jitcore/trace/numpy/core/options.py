"""Arguments that choose what a routine does, and so must be known while tracing.

Only the usual spellings are taken. NumPy's routines differ in what they make of others, such as `keepdims=None` or
`mode=1`, so those calls are left to NumPy.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping

import numpy as np

from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Traced, is_among

NO_VALUE: object = vars(np)["_NoValue"]
_TAKE_A_DEVICE = (
    *(np.arange, np.asanyarray, np.asarray, np.astype, np.eye, np.linspace),
    *(np.empty, np.full, np.ones, np.zeros, np.empty_like, np.full_like, np.ones_like, np.zeros_like),
)
_COPY_MODES = {np._CopyMode.ALWAYS: True, np._CopyMode.NEVER: False, np._CopyMode.IF_NEEDED: None}


def as_flag(x: Traced, name: str) -> bool:
    flag = static_value(x, f"`{name}`")
    if type(flag) not in (bool, int) or flag not in (0, 1):
        raise Unsupported(f"{name}={flag!r}", "pass True or False")
    return bool(flag)


def as_int(x: Traced, name: str) -> int:
    n = static_value(x, f"`{name}`")
    if not isinstance(n, int | np.integer) or isinstance(n, bool):
        raise Unsupported(f"{name}={n!r}", "pass an int")
    return int(n)


def as_choice(x: Traced, name: str, choices: Collection[str]) -> str:
    choice = static_value(x, f"`{name}`")
    if not isinstance(choice, str) or choice not in choices:
        raise Unsupported(f"{name}={choice!r}")
    return choice


def as_copy_mode(x: Traced) -> bool | None:
    """Whether a `copy=` argument demands a copy or forbids one. None allows one where it is needed."""
    if isinstance(x, np._CopyMode):
        return _COPY_MODES[x]
    return None if x is None else as_flag(x, "copy")


def _is_cpu(device: Traced) -> bool:
    return isinstance(device, str) and device == "cpu"


def without_defaults(function: Callable[..., object], keywords: Mapping[str, Traced]) -> Mapping[str, Traced]:
    """Wrappers pass on the marker that NumPy's signatures have for a missing argument. That is as good as none."""
    if is_among(function, _TAKE_A_DEVICE):
        keywords = {name: x for name, x in keywords.items() if name != "device" or not (x is None or _is_cpu(x))}
    unset = [name for name, x in keywords.items() if x is NO_VALUE]
    if not unset or not inspect.isfunction(inspect.unwrap(function)):
        return keywords
    parameters = inspect.signature(function).parameters
    defaults = [name for name in unset if name in parameters and parameters[name].default is NO_VALUE]
    return {name: x for name, x in keywords.items() if name not in defaults}
