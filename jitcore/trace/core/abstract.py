"""Python's operations on any traced value: all that a handler may ask of the interpreter above it.

Like CPython's abstract objects layer, this lets code for one type work on values of every other. The operations
are declared here and implemented where all the types are known, so that no handler imports the interpreter.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Generic, ParamSpec, TypeVar

if TYPE_CHECKING:
    from jitcore.ir.values import Value
    from jitcore.trace.control.iteration import Indexed
    from jitcore.trace.core.slots import Instance, ListValue
    from jitcore.trace.core.values import Traced

P = ParamSpec("P")
R = TypeVar("R")


class Operation(Generic[P, R]):
    """A function that is declared in one module and implemented, with the same signature, in another."""

    _implementation: Callable[P, R]

    def __init__(self, declaration: Callable[P, R]) -> None:
        self.__doc__ = declaration.__doc__

    def implementation(self, function: Callable[P, R]) -> Callable[P, R]:
        self._implementation = function
        return function

    def __call__(self, *args: P.args, **keywords: P.kwargs) -> R:
        return self._implementation(*args, **keywords)


@Operation
def call(function: Traced, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    """`function(*args, **keywords)`."""
    raise NotImplementedError


@Operation
def call_array_method(name: str, x: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    """`x.name(*args, **keywords)`, compiled or left to NumPy."""
    raise NotImplementedError


@Operation
def binary(name: str, x: Traced, y: Traced) -> Traced:
    """The operator that the `operator` module calls `name`."""
    raise NotImplementedError


@Operation
def unary(name: str, x: Traced) -> Traced:
    """The operator that the `operator` module calls `name`."""
    raise NotImplementedError


@Operation
def truth(x: Traced) -> Value:
    """`bool(x)`."""
    raise NotImplementedError


@Operation
def equal(x: Traced, y: Traced) -> Value:
    """`bool(x == y)`."""
    raise NotImplementedError


@Operation
def is_match(candidate: Traced, item: Traced) -> Value:
    """`candidate is item or candidate == item`, which is what a search of a container asks."""
    raise NotImplementedError


@Operation
def get_item(x: Traced, key: Traced) -> Traced:
    """`x[key]`."""
    raise NotImplementedError


@Operation
def set_item(x: Traced, key: Traced, value: Traced) -> None:
    """`x[key] = value`."""
    raise NotImplementedError


@Operation
def get_attribute(x: Traced, name: str, default: Traced = ...) -> Traced:
    """`getattr(x, name[, default])`."""
    raise NotImplementedError


@Operation
def set_attribute(x: Traced, name: str, value: Traced) -> None:
    """`setattr(x, name, value)`."""
    raise NotImplementedError


@Operation
def store_attribute(x: Instance, name: str, value: Traced) -> None:
    """`vars(x)[name] = value`, which runs none of the class's code."""
    raise NotImplementedError


@Operation
def special_method(x: Traced, name: str) -> Traced:
    """A bound method such as `__add__` where the user's class defines one, or None."""
    raise NotImplementedError


@Operation
def indexed(x: Traced) -> Indexed:
    """An iterable, as a count and a way to get each item."""
    raise NotImplementedError


@Operation
def to_list(x: Traced) -> ListValue:
    """`list(x)`."""
    raise NotImplementedError


@Operation
def plain(x: Traced) -> Traced:
    """A read-only form of `x`, in which each list or deque of known length is a real list."""
    raise NotImplementedError
