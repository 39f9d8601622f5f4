"""Library calls: functions that compiled code leaves to NumPy itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from jitcore.trace.signals import Unsupported
from jitcore.trace.values import Opaque, Traced


def call(function: Any, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    """A function of NumPy's, or any ufunc or method of one."""
    raise Unsupported(f"a call to {function.__name__}")


def call_method(name: str, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    """A method of the array or NumPy scalar `args[0]`."""
    raise Unsupported(f"the array method {name}")


def call_other(function: Any, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    """Any other built-in function or class."""
    raise Unsupported(f"a call to {getattr(function, '__name__', type(function).__name__)}")


def object_method(x: Opaque, name: str) -> Traced:
    """A callable for a method of an object such as a Generator, or None."""
    return None


def bound_method(x: Traced) -> Traced:
    """A callable for an opaque value that is a bound method of such an object, or None."""
    return None
