"""NumPy's modes for floating-point errors, which `np.errstate` and `np.seterr` keep in a context variable."""

from __future__ import annotations

import contextvars
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitcore.runtime.calling.sites import Template


def _find_variable() -> contextvars.ContextVar[object]:
    """NumPy's context variable. Its name is private, so it is found by setting a mode in an empty context."""
    context = contextvars.Context()
    context.run(np.seterr, all="warn")
    (variable,) = context
    return variable


VARIABLE = _find_variable()
DEFAULT = contextvars.Context().run(VARIABLE.get)


@functools.lru_cache(maxsize=1)
def traps(current_value: object) -> bool:
    """Whether a mode raises, calls, prints or logs. The argument is the variable's value, which is immutable."""
    return not set(np.geterr().values()) <= {"ignore", "warn"}


def are_trapped() -> bool:
    return traps(VARIABLE.get())


def scipy_reports(geterr: Callable[[], dict[str, str]]) -> bool:
    """Whether `scipy.special`, which has modes of its own, is set to warn or raise."""
    modes = geterr()
    modes.pop("memory", None)  # which raises by default
    return {*modes.values()} != {"ignore"}


# What site templates call


def under_modes(template: Template, modes: tuple[tuple[str, Any], ...], *payload: object) -> Any:
    with np.errstate(**dict(modes)):
        return template.build(*payload)


def call_operator(name: str, x: object, y: object) -> Any:
    return getattr(operator, f"__{name}__")(x, y)


def store_as(dtype: np.dtype[Any], value: Any) -> None:
    np.empty(np.shape(value), dtype)[...] = value
