"""Derivatives and `vmap`. Each is a call that only the tracer can make, so it works inside jitted code as well."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, NoReturn, ParamSpec, TypeVar

import numpy as np

from jitcore import errors
from jitcore.api.jitted import Jitted, jit
from jitcore.trace.core.callables import Bound
from jitcore.trace.core.registry import implements
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Traced
from jitcore.trace.transforms import batches, custom, gradients, jacobians, trees
from jitcore.utils import pytrees

P = ParamSpec("P")
R = TypeVar("R")
Argnums = int | tuple[int, ...]


def grad(fn: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False) -> Jitted[P, Any]:
    """A compiled function that takes `fn`'s arguments and gives the gradient of its result, one real number.

    Args:
        argnums: which positional argument to differentiate by. A tuple of positions gives a tuple of gradients.
            An argument is a float, an array of floats, or tuples, lists, dicts and dataclasses of these.
            So is its gradient.
        has_aux: `fn` gives `(value, aux)`, and the function `(gradient, aux)`.
    """
    return _compiled("grad", _grad_with_aux if has_aux else _grad, fn, _checked(argnums), False)


def value_and_grad(fn: Callable[P, R], argnums: Argnums = 0, has_aux: bool = False) -> Jitted[P, tuple[R, Any]]:
    """As `grad`, but the function gives `fn`'s result too, as `(result, gradient)`, and computes it only once."""
    return _compiled("value_and_grad", _grad_with_aux if has_aux else _grad, fn, _checked(argnums), True)


def jacobian(fn: Callable[P, Any], argnums: Argnums = 0) -> Jitted[P, Any]:
    """A compiled function that gives the derivative of each element of `fn`'s result by each of the argument's.

    The axes of the result come first. It takes one pass for each element of the smaller of the two.
    """
    return _compiled("jacobian", _jacobian, fn, _checked(argnums))


def hessian(fn: Callable[P, Any], argnums: Argnums = 0) -> Jitted[P, Any]:
    """The Jacobian of the Jacobian."""
    return _compiled("hessian", _hessian, fn, _checked(argnums))


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Jitted[..., Any]:
    """A compiled function that applies `fn` to each item of a batch, and stacks the results.

    Args:
        in_axes: the axis of the batch in every argument, or a tuple with one for each. None passes an argument whole.
            For a container, a container of the same form gives an axis for each part.
        out_axes: where the axis of the batch goes in the result, or in each of its parts.
            None gives once what is the same for every item.
    """
    return _compiled("vmap", _vmap, fn, in_axes, out_axes)


def jvp(fn: Callable[..., R], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[R, R]:
    """`fn(*primals)` and its derivative in the direction `tangents`, which has an item like each argument."""
    return _applier(_jvp, fn)(fn, primals, tangents)  # type: ignore[no-any-return]


def vjp(fn: Callable[..., R], *primals: Any) -> tuple[R, Callable[[R], tuple[Any, ...]]]:
    """`fn(*primals)`, and a function from a cotangent like that result to a tuple with one for each argument."""
    evaluate, pull_back, agree = (_applier(caller, fn) for caller in (_value, _value_and_pull_back, _agree))
    # A deep copy would cut a PyTorch tensor off from autograd's graph.
    clones = {id(x): x.clone() for x in pytrees.leaves(primals) if getattr(x, "requires_grad", False)}
    primals = copy.deepcopy(primals, clones)
    value, expected, logs = evaluate(fn, primals)

    def pullback(cotangent: R) -> tuple[Any, ...]:
        is_unchanged, found = pull_back(fn, primals, logs, expected, cotangent)
        if not is_unchanged and not logs:  # two programs may round differently, so the first is asked again
            is_unchanged = agree(evaluate(fn, primals)[1], expected, False)
        if not is_unchanged:
            raise RuntimeError(gradients.HAS_CHANGED)
        return tuple(found)

    return value, pullback


# These are compiled, so the arrays may be any library's, on any device.


def _value(fn: Callable[..., Any], primals: tuple[Any, ...]) -> tuple[Any, Any, Any]:
    value, _, logs = _vjp_with_logs(None, fn, *primals)
    return value, _copies_of_numbers(value), logs


def _value_and_pull_back(
    fn: Callable[..., Any], primals: tuple[Any, ...], logs: Any, expected: Any, cotangent: Any
) -> tuple[bool, Any]:
    """A function that draws cannot be asked again, so rounding must be allowed for."""
    value, pullback, _ = _vjp_with_logs(logs, fn, *primals)
    return _agree(_copies_of_numbers(value), expected, len(logs) > 0), pullback(cotangent)


def _copies_of_numbers(tree: Any) -> tuple[Any, ...]:
    return tuple([np.array(x) for x in _numbers_in(tree)])


def _agree(these: Sequence[Any], those: Sequence[Any], roughly: bool) -> bool:
    are_same = len(these) == len(those)
    for x, y in zip(these, those):  # noqa: B905
        margin = np.finfo(y.dtype).eps ** 0.5 if roughly and y.dtype.kind in "fc" else 0
        are_same = are_same and x.shape == y.shape and bool(np.isclose(x, y, margin, margin, True).all())
    return are_same


def stop_gradient(x: R) -> R:
    """`x`, as a constant to any derivative."""
    return x


class custom_vjp(Generic[P, R]):
    """Wraps a function whose derivative is given by `defvjp`, and not taken from its code."""

    _jitcore_wraps = "_call"

    def __init__(self, fn: Callable[P, R]) -> None:
        _require_function("custom_vjp", fn)
        _name_after(self, fn)
        self._fn, self._call = fn, functools.partial(_custom, fn, ())

    def defvjp(self, forward: Callable[P, tuple[R, Any]], backward: Callable[[Any, R], tuple[Any, ...]]) -> None:
        """`forward(*args)` gives `(result, residuals)`, and `backward(residuals, cotangent)` a tuple like `args`.

        None in that tuple stands for zero.
        """
        for rule in (forward, backward):
            _require_function("defvjp", rule)
        self._call = functools.partial(_custom, self._fn, (forward, backward))

    def __call__(self, /, *args: P.args, **keywords: P.kwargs) -> R:
        return self._call(*args, **keywords)  # type: ignore[no-any-return]


def _name_after(wrapper: Callable[..., Any], fn: Callable[..., Any]) -> None:
    """The tracer leaves this out, so that compiled code can make a `custom_vjp` too."""
    functools.update_wrapper(wrapper, fn, updated=())


def _custom(fn: Callable[..., Any], rules: tuple[Any, ...], /, *args: Any, **keywords: Any) -> Any:
    return fn(*args, **keywords)


def _require_function(name: str, fn: object) -> None:
    if not callable(fn):
        raise TypeError(f"{name} needs a function, not {type(fn).__name__!r}")


def _checked(argnums: Argnums | list[int]) -> Argnums:
    argnums = tuple(argnums) if isinstance(argnums, list) else argnums
    if not all(type(k) is int for k in (argnums if isinstance(argnums, tuple) else [argnums])):
        raise TypeError(f"argnums must be an int or a tuple of ints, not {argnums!r}")
    return argnums


def _device_of(fn: object) -> str | None:
    """What is made from a jitted function runs where that does."""
    jitted = getattr(fn, "__func__", fn)
    return jitted._settings.device if isinstance(jitted, Jitted) else None


def _compiled(name: str, primitive: Callable[..., Any], fn: Callable[..., Any], *options: Any) -> Jitted[Any, Any]:
    _require_function(name, fn)
    return jit(_Derivative(name, functools.partial(primitive, fn, *options)), device=_device_of(fn), strict=True)


def _applier(caller: Callable[..., Any], fn: Callable[..., Any]) -> Jitted[..., Any]:
    """`caller`, compiled. Functions with the same code share it, so a new lambda does not mean a new program."""
    _require_function("a derivative", fn)
    code: Any = getattr(inspect.unwrap(fn), "__code__", type(fn))
    return _shared_applier(caller, code, _device_of(fn))


@functools.lru_cache(maxsize=256)
def _shared_applier(caller: Callable[..., Any], code: Hashable, device: str | None) -> Jitted[..., Any]:
    call = functools.partial(caller)
    name = f"a derivative of {getattr(code, 'co_name', 'an object')}"
    vars(call).update(__name__=name, __qualname__=name)
    return jit(call, device=device, strict=True)


class _Derivative:
    """What the tracer is given. It has the name, signature and first line of the function, for messages."""

    _jitcore_wraps = "_call"

    def __init__(self, name: str, call: functools.partial[Any]) -> None:
        self.__wrapped__, self._call = call.args[0], call
        self.__name__ = self.__qualname__ = f"{name}({getattr(call.args[0], '__name__', type(call.args[0]).__name__)})"

    @property
    def __code__(self) -> Any:
        return getattr(inspect.unwrap(self.__wrapped__), "__code__", None)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._call(*args, **keywords)

    def __repr__(self) -> str:
        return self.__name__


def _primitive(name: str, handler: Callable[..., Traced]) -> Callable[..., Any]:
    """A function of this module's that only the tracer can call: it has no plain Python form to fall back to."""

    def primitive(*args: Any, **keywords: Any) -> NoReturn:
        raise errors.CompileError("a derivative or a `vmap` must be compiled, and compilation is disabled")

    primitive.__name__ = primitive.__qualname__ = name
    implements(primitive, raw=True)(handler)
    return primitive


def _trace_hessian(fn: Traced, argnums: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    return jacobians.jacobian(Bound(_jacobian, (fn, argnums)), argnums, *args, **keywords)


def _trace_grad(with_value: bool, fn: Traced, argnums: Traced = 0, has_aux: Traced = False) -> Traced:
    return Bound(_grad_with_aux if static_value(has_aux, "`has_aux`") else _grad, (fn, argnums, with_value))


_grad = _primitive("_grad", functools.partial(gradients.gradient, False))
_grad_with_aux = _primitive("_grad_with_aux", functools.partial(gradients.gradient, True))
_jacobian = _primitive("_jacobian", jacobians.jacobian)
_hessian = _primitive("_hessian", _trace_hessian)
_jvp = _primitive("_jvp", gradients.jvp)
_vjp_with_logs = _primitive("_vjp_with_logs", gradients.vjp_with_logs)
_vmap = _primitive("_vmap", batches.vmap)
_numbers_in = _primitive("_numbers_in", lambda tree: tuple(trees.operands(tree)))

implements(grad, raw=True)(functools.partial(_trace_grad, False))
implements(value_and_grad, raw=True)(functools.partial(_trace_grad, True))
implements(jacobian, raw=True)(lambda fn, argnums=0: Bound(_jacobian, (fn, argnums)))
implements(hessian, raw=True)(lambda fn, argnums=0: Bound(_hessian, (fn, argnums)))
implements(vmap, raw=True)(lambda fn, in_axes=0, out_axes=0: Bound(_vmap, (fn, in_axes, out_axes)))
implements(jvp, raw=True)(gradients.jvp)
implements(vjp, raw=True)(gradients.vjp)
implements(_custom, raw=True)(custom.call_with_rules)
implements(_name_after, raw=True)(lambda wrapper, fn: None)
implements(stop_gradient, raw=True)(custom.stop_gradient)
