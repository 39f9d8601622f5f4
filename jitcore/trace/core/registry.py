# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""Which functions, and which methods and attributes of arrays, the tracer implements itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.untyped import Traced

Result = TypeVar("Result", bound=Traced)
Handler = TypeVar("Handler", bound=Callable[..., Any])


class Implementation(NamedTuple):
    """`raw` handlers get their arguments as they are. Others get real lists for lists, and never a union."""

    function: Any
    name: str
    handler: Callable[..., Any]
    raw: bool


FUNCTIONS: dict[int, Implementation] = {}  # by the identity of the function
ARRAY_METHODS: dict[str, Implementation] = {}
ARRAY_ATTRIBUTES: dict[str, Callable[[Any], Any]] = {}
UFUNC_METHODS: dict[str, Callable[..., Any]] = {}


def implements(*functions: Any, method: str | None = None, raw: bool = False) -> Callable[[Handler], Handler]:
    """A handler for NumPy that raises `Unsupported`, or lacks a keyword, leaves that call to the library."""

    def register(handler: Handler) -> Handler:
        for function in functions:
            FUNCTIONS[id(function)] = Implementation(function, getattr(function, "__name__", ""), handler, raw)
        if method:
            ARRAY_METHODS[method] = Implementation(None, method, handler, raw)
        return handler

    return register


def array_attribute(name: str) -> Callable[[Handler], Handler]:
    return lambda handler: ARRAY_ATTRIBUTES.setdefault(name, handler)  # type: ignore[return-value]


def ufunc_method(name: str) -> Callable[[Handler], Handler]:
    """The handler takes the ufunc first."""
    return lambda handler: UFUNC_METHODS.setdefault(name, handler)  # type: ignore[return-value]


def run_handler(handler: Callable[..., Result], args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Result:
    try:
        return handler(*args, **keywords)
    except TypeError as error:
        if error.__traceback__ is not None and error.__traceback__.tb_next is None:  # the arguments did not bind
            raise Unsupported("a call with these arguments") from None
        raise
