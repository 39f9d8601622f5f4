"""The `math` module, which raises where NumPy gives NaN or infinity, and the rare functions of `cmath`."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import BOOL, F64
from jitcore.ir.values import Value, as_value, const, static
from jitcore.runtime.calling import guards
from jitcore.trace import complex_numbers, numbers
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.boundary.outside_lists import OutsideList
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, fail, require, require_machine_number
from jitcore.trace.core.registry import implements
from jitcore.trace.core.slots import ListValue
from jitcore.trace.core.values import UNBOUND, Array, Number, Traced, as_number, class_of, is_integer, number, value_of
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import either
from jitcore.trace.python import builtins, model_hooks, sequences
from jitcore.trace.python.models import arithmetic

_TOTAL = {
    math.atan: "scalar_arctan", math.tanh: "scalar_tanh", math.asinh: "scalar_arcsinh", math.erf: "scalar_erf",
    math.erfc: "scalar_erfc", math.cbrt: "scalar_cbrt", math.atan2: "scalar_arctan2", math.fabs: "absolute",
    math.degrees: "degrees", math.radians: "radians", math.copysign: "copysign", math.nextafter: "nextafter",
}  # fmt: skip
_OVERFLOWING = {getattr(math, name): f"scalar_{name}" for name in ("exp", "exp2", "expm1", "sinh", "cosh")}
_PARTIAL = {
    **{getattr(math, name): f"scalar_{name}" for name in ("log2", "log10", "log1p", "sin", "cos", "tan")},
    **{getattr(math, f"a{name}"): f"scalar_arc{name}" for name in ("sin", "cos", "cosh", "tanh")},
    math.sqrt: "sqrt",
    math.fmod: "fmod",
}
_UNFUSED_GAMMA = {0.3: 2.991568987687591, 1.7: 0.9086387328532907, 3.7: 4.170651783796603}
_MAX_AXES = 8
_NEARLY = 2.0**-48  # more than the relative error of a quotient of two logarithms


def _float(x: Traced) -> Value:
    return builder().cast(builtins.real_number(x, "a math function"), F64)


def _checked(result: Value, inputs: list[Value], on_infinity: type[Exception]) -> Number:
    """As in CPython, NaN from numbers is a domain error, and infinity from finite numbers raises `on_infinity`."""
    b = builder()

    def explain() -> None:
        invalid = b.all([b.apply("isnan", result), *(b.apply("equal", x, x) for x in inputs)])
        require(b.apply("logical_not", invalid), ValueError, "math domain error")
        infinite = b.all([b.apply("isinf", result), *(b.apply("isfinite", x) for x in inputs)])
        require(
            b.apply("logical_not", infinite),
            on_infinity,
            f"math {'domain' if on_infinity is ValueError else 'range'} error",
        )

    flow.branch(b.apply("isfinite", result), lambda: None, explain)
    return number(result, float)


def _function(name: str, on_infinity: type[Exception] | None, *args: Traced) -> Number:
    if len(args) != (count := ops.UFUNCS[name].ufunc.nin):
        fail(TypeError, f"a math function takes {count} arguments, not {len(args)}")
    inputs = [_float(x) for x in args]
    result = builder().apply(name, *inputs)
    return number(result, float) if on_infinity is None else _checked(result, inputs, on_infinity)


for _table, _error in ((_TOTAL, None), (_OVERFLOWING, OverflowError), (_PARTIAL, ValueError)):
    for _python, _name in _table.items():
        implements(_python)(functools.partial(_function, _name, _error))


def _logarithm(x: Traced) -> Number:
    if type(x) is int:  # which may be too large for a float
        return float(evaluate(math.log, x))
    return _function("scalar_log", ValueError, x)


@implements(math.log)
def _log(x: Traced, base: Traced = UNBOUND, /) -> Traced:
    """Near a whole number, where `int(math.log(n, 3))` shows the last bit, even a vector has CPython's result."""
    if base is UNBOUND:
        return _logarithm(x)
    b, quotient = builder(), as_number(abstract.binary("truediv", _logarithm(x), _logarithm(base)))
    if any(type(z) is int and z >= 2**63 for z in (x, base)):
        return quotient
    value, operands = value_of(quotient), [_float(x), _float(base)]
    gap = b.apply("absolute", b.apply("subtract", value, b.apply("rint", value)))
    is_near = b.apply("less", gap, b.apply("multiply", b.apply("absolute", value), _NEARLY))

    def again() -> list[Value]:
        return [b.apply("divide", *(b.apply("lanewise_log", z) for z in operands))]

    return number(b.branch(is_near, again, lambda: [value])[0], float)


@implements(math.pow)
def _pow(x: Traced, y: Traced, /) -> Traced:
    b, base, exponent = builder(), _float(x), _float(y)
    pole = b.all([b.apply("less", exponent, 0), b.apply("isfinite", exponent), b.apply("equal", base, 0)])
    require(b.apply("logical_not", pole), ValueError, "math domain error")
    return _checked(numbers.scalar_power(base, exponent), [base, exponent], OverflowError)


@implements(math.hypot)
def _hypot(*coordinates: Traced) -> Traced:
    values = [_float(x) for x in coordinates] or [const(0, F64)]
    return number(builder().apply("scalar_norm" if values[1:] else "absolute", *values), float)


def _rounded(name: str, x: Traced, /) -> Traced:
    if name == "trunc" and not hasattr(class_of(x), "__trunc__"):
        fail(TypeError, f"type {class_of(x).__name__} doesn't define __trunc__ method")
    return number(arrays.as_index(x) if is_integer(x) else numbers.to_int(builder().apply(name, _float(x))), int)


def _predicate(name: str, x: Traced, /) -> Traced:
    return number(builder().apply(name, _float(x)), bool)


def _divisor(name: str, empty: int, *integers: Traced) -> Traced:
    b, result = builder(), as_value(empty)
    for x in map(arrays.as_index, integers):
        require_machine_number(b.apply("not_equal", x, -(2**63)))  # its magnitude does not fit
        common = b.apply("gcd", result, x)
        result = (
            common
            if name == "gcd"
            else numbers.exact("mul", b.apply("floor_divide", result, common), b.apply("absolute", x))
        )
    return number(result, int)


for _name in ("floor", "ceil", "trunc"):
    implements(getattr(math, _name))(functools.partial(_rounded, _name))
for _name in ("isnan", "isinf", "isfinite"):
    implements(getattr(math, _name))(functools.partial(_predicate, _name))
implements(math.gcd)(functools.partial(_divisor, "gcd", 0))
implements(math.lcm)(functools.partial(_divisor, "lcm", 1))


@implements(math.isqrt)
def _isqrt(x: Traced, /) -> Traced:
    b, n = builder(), arrays.as_index(x)
    require(b.apply("greater_equal", n, 0), ValueError, "isqrt() argument must be nonnegative")
    root = b.cast(b.apply("sqrt", b.cast(n, F64)), n.scalar)  # rounding can make it one too large
    too_large = b.apply("greater", root, b.apply("floor_divide", n, root))
    return number(b.select(too_large, b.apply("subtract", root, 1), root), int)


@implements(math.isclose)
def _isclose(a: Traced, b: Traced, *, rel_tol: Traced = 1e-9, abs_tol: Traced = 0.0) -> Traced:
    ir, (x, y, relative, absolute) = builder(), map(_float, (a, b, rel_tol, abs_tol))
    for tolerance in (relative, absolute):
        complex_numbers.forbid(ir.apply("less", tolerance, 0), ValueError, "tolerances must be non-negative")
    gap = ir.apply("absolute", ir.apply("subtract", x, y))
    limits = [absolute, *(ir.apply("absolute", ir.apply("multiply", relative, z)) for z in (x, y))]
    is_near = either(*(ir.apply("less_equal", gap, limit) for limit in limits))
    is_close = ir.all([ir.apply("isfinite", x), ir.apply("isfinite", y), is_near])
    return number(either(ir.apply("equal", x, y), is_close), bool)


def _in_python(cls: type, function: Callable[..., object], *args: Traced) -> Traced:
    """Leave a rarely used function to Python. `cls` is the class of its result."""
    return python_calls.call_number(cls, function, *map(sequences.materialized, args))


for _module, _names, _cls in [
    (math, "ldexp remainder ulp", float),
    (cmath, "log log10 sin cos tan sinh cosh tanh asin acos atan rect", complex),
]:
    for _name in _names.split():
        implements(getattr(_module, _name))(functools.partial(_in_python, _cls, getattr(_module, _name)))


def _counting(function: Callable[..., int], model: Callable[[int, int], int], most: int, *args: Traced) -> Traced:
    """`factorial`, `perm` or `comb`. Where the first two have one argument, it is also the number to choose."""
    counts = (1,) if function is math.factorial else (2,) if function is math.comb else (1, 2)
    if len(args) not in counts or not all(class_of(x) in (int, np.int64) for x in args):
        return _in_python(int, function, *args)
    b, n, k = builder(), arrays.as_index(args[0]), arrays.as_index(args[-1])
    return flow.branch(
        b.all([b.pure(ops.WITHIN, n, const(most + 1)), b.apply("less_equal", 0, k)]),
        lambda: model_hooks.call_model(model, number(n, int), number(k, int)),
        lambda: _in_python(int, function, *args),
    )


implements(math.comb)(functools.partial(_counting, math.comb, arithmetic.comb, arithmetic.MAX_BINOMIAL))
for _product in (math.factorial, math.perm):
    implements(_product)(functools.partial(_counting, _product, arithmetic.perm, arithmetic.MAX_FACTORIAL))


@implements(math.fsum, raw=True)
def _fsum(iterable: Traced, /) -> Traced:
    if _stays_with_caller(iterable):
        return _in_python(float, math.fsum, iterable)  # CPython's loop is as quick as ours, and needs no copy
    return flow.first_that_compiles(lambda: _exact_sum(iterable), lambda reason: _in_python(float, math.fsum, iterable))


def _stays_with_caller(x: Traced) -> bool:
    """Whether `x` is a long list that Python can be given as it is, because nothing else needs a copy of it."""
    trace = current()
    return bool(trace.budget) and isinstance(x, OutsideList) and trace.inputs.length_directly(x) is not None


def _exact_sum(iterable: Traced) -> Traced:
    """The items are converted as they come, as CPython does it."""
    convert = Intrinsic("fsum", lambda x: number(_float(x), float), plain=True)
    values = sequences.to_list(abstract.call(map, [convert, iterable], {}))
    total = as_number(model_hooks.call_model(arithmetic.fsum, values))
    is_finite = builder().apply("isfinite", value_of(total))
    return flow.branch(is_finite, lambda: total, lambda: _in_python(float, math.fsum, values))


@implements(math.dist)
def _dist(p: Traced, q: Traced, /) -> Traced:
    """Points of an unknown length are most likely in the plane or in space."""
    if not all(isinstance(x, tuple | list | ListValue) or (isinstance(x, Array) and x.ndim == 1) for x in (p, q)):
        return _in_python(float, math.dist, p, q)
    b, points = builder(), [sequences.indexed(x) for x in (p, q)]

    def distance(axes: int) -> Traced:
        def gap(x: Traced, y: Traced) -> Traced:
            return number(b.apply("subtract", _float(x), _float(y)), float)

        return _hypot(*(flow.split_all([x.item(const(k)) for x in points], gap) for k in range(axes)))

    def among(lengths: list[int]) -> Traced:
        if not lengths or lengths[0] > _MAX_AXES:
            return _in_python(float, math.dist, p, q)
        fits = b.all(b.apply("equal", x.count, lengths[0]) for x in points)
        return flow.branch(fits, lambda: distance(lengths[0]), lambda: among(lengths[1:]))

    return among([n for x in points if (n := static(x.count)) is not None][:1] or [2, 3])


def _gamma(function: Callable[[float], float], name: str, x: Traced, /) -> Traced:
    if any(math.gamma(at) != value for at, value in _UNFUSED_GAMMA.items()):
        return _in_python(float, function, x)  # this CPython was built to fuse products and sums
    b, value = builder(), _float(x)
    is_pole = b.all([b.apply("less_equal", value, 0), b.apply("equal", b.apply("floor", value), value)])
    is_allowed = b.all([b.apply("isinf", value), const(function is math.lgamma, BOOL)])
    require(either(b.apply("logical_not", is_pole), is_allowed), ValueError, "math domain error")
    return _checked(b.apply(name, value), [value], OverflowError)


implements(math.gamma)(functools.partial(_gamma, math.gamma, "scalar_gamma"))
implements(math.lgamma)(functools.partial(_gamma, math.lgamma, "scalar_gammaln"))


def _pair(classes: tuple[type, type], function: Callable[..., object], x: Traced) -> Traced:
    boxer, result = boxing.Boxer(), python_calls.Result()
    pair = tuple(result.number(guards.Item(python_calls.RESULT, k), cls) for k, cls in enumerate(classes))
    result.emit(boxer, boxer.apply(function, x), function.__name__)
    return pair


implements(math.frexp)(functools.partial(_pair, (float, int), math.frexp))
implements(math.modf)(functools.partial(_pair, (float, float), math.modf))
implements(cmath.polar)(functools.partial(_pair, (float, float), cmath.polar))
