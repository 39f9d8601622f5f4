"""Which functions, and which methods and attributes of arrays, the tracer implements itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Traced

Result = TypeVar("Result")
Handler = TypeVar("Handler", bound=Callable[..., Traced])


class Implementation(NamedTuple):
    """`raw` handlers get their arguments as they are. Others get real lists for lists, and never a union."""

    function: object
    name: str
    handler: Callable[..., Traced]
    raw: bool


FUNCTIONS: dict[int, Implementation] = {}  # by the identity of the function
ARRAY_METHODS: dict[str, Implementation] = {}
ARRAY_ATTRIBUTES: dict[str, Callable[..., Traced]] = {}
UFUNC_METHODS: dict[str, Callable[..., Traced]] = {}


def implements(*functions: object, method: str | None = None, raw: bool = False) -> Callable[[Handler], Handler]:
    """A handler for NumPy that raises `Unsupported`, or lacks a keyword, leaves that call to the library."""

    def register(handler: Handler) -> Handler:
        for function in functions:
            FUNCTIONS[id(function)] = Implementation(function, getattr(function, "__name__", ""), handler, raw)
        if method:
            ARRAY_METHODS[method] = Implementation(None, method, handler, raw)
        return handler

    return register


def _adding_to(table: dict[str, Callable[..., Traced]], name: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        table[name] = handler
        return handler

    return register


def array_attribute(name: str) -> Callable[[Handler], Handler]:
    return _adding_to(ARRAY_ATTRIBUTES, name)


def ufunc_method(name: str) -> Callable[[Handler], Handler]:
    """The handler takes the ufunc first."""
    return _adding_to(UFUNC_METHODS, name)


def run_handler(handler: Callable[..., Result], args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Result:
    try:
        return handler(*args, **keywords)
    except TypeError as error:
        if error.__traceback__ is not None and error.__traceback__.tb_next is None:  # the arguments did not bind
            raise Unsupported("a call with these arguments") from None
        raise
