"""`grad` and `value_and_grad`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn, ParamSpec, TypeVar

from jitcore import errors
from jitcore.api.jitted import Jitted, jit
from jitcore.trace.core.callables import Bound
from jitcore.trace.core.registry import implements
from jitcore.trace.core.values import Traced
from jitcore.trace.transforms.gradients import differentiate

P = ParamSpec("P")
R = TypeVar("R")


def grad(fn: Callable[P, Any], argnums: int | tuple[int, ...] = 0) -> Jitted[P, Any]:
    """A compiled function that takes `fn`'s arguments and gives the gradient of its result, one real number.

    Args:
        argnums: which positional argument to differentiate by. A tuple of positions gives a tuple of gradients.
            An argument is a float, an array of floats, or tuples, lists and dicts of these. So is its gradient.
    """
    return jit(_Derivative(fn, argnums, with_value=False), device=_device_of(fn), strict=True)


def value_and_grad(fn: Callable[P, R], argnums: int | tuple[int, ...] = 0) -> Jitted[P, tuple[R, Any]]:
    """As `grad`, but the function gives `fn`'s result too, as `(value, gradient)`, and computes it only once."""
    return jit(_Derivative(fn, argnums, with_value=True), device=_device_of(fn), strict=True)


def _device_of(fn: object) -> str | None:
    """The gradient of a jitted function runs where that does."""
    jitted = getattr(fn, "__func__", fn)
    return jitted._settings.device if isinstance(jitted, Jitted) else None


class _Derivative:
    """What the tracer is given. It has the name, signature and first line of the function, for messages."""

    _jitcore_wraps = "_call"

    def __init__(self, fn: Callable[..., Any], argnums: int | tuple[int, ...], *, with_value: bool) -> None:
        if not callable(fn):
            raise TypeError(f"a gradient needs a function, not {type(fn).__name__!r}")
        if not all(type(k) is int for k in (argnums if isinstance(argnums, tuple) else [argnums])):
            raise TypeError(f"argnums must be an int or a tuple of ints, not {argnums!r}")
        self.__wrapped__, self._call = fn, functools.partial(_grad, fn, argnums, with_value)
        name = getattr(fn, "__name__", type(fn).__name__)
        self.__name__ = self.__qualname__ = f"{'value_and_grad' if with_value else 'grad'}({name})"

    @property
    def __code__(self) -> Any:
        return getattr(inspect.unwrap(self.__wrapped__), "__code__", None)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._call(*args, **keywords)

    def __repr__(self) -> str:
        return self.__name__


def _grad(fn: Any, argnums: Any, with_value: bool, /, *args: Any, **keywords: Any) -> NoReturn:
    """Only the tracer can call this: a gradient has no plain Python form to fall back to."""
    raise errors.CompileError("a gradient must be compiled, and compilation is disabled")


@implements(_grad, raw=True)
def _trace(fn: Traced, argnums: Traced, with_value: bool, /, *args: Traced, **keywords: Traced) -> Traced:
    return differentiate(fn, argnums, with_value, args, keywords)


implements(grad, raw=True)(lambda fn, argnums=0: Bound(_grad, (fn, argnums, False)))
implements(value_and_grad, raw=True)(lambda fn, argnums=0: Bound(_grad, (fn, argnums, True)))
