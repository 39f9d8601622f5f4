# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""The `math` and `cmath` modules, which raise where NumPy gives NaN or infinity."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

from jitcore.ir import ops
from jitcore.ir.types import C128, F64
from jitcore.ir.values import Value, as_value, const
from jitcore.runtime.calling import guards
from jitcore.trace import numbers
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.untyped import Traced
from jitcore.trace.core.values import UNBOUND, is_integer, number, value_of
from jitcore.trace.numpy.core import arrays
from jitcore.trace.python import builtins, sequences

_TOTAL = {
    math.atan: "arctan", math.tanh: "tanh", math.asinh: "arcsinh", math.fabs: "absolute", math.erf: "erf",
    math.erfc: "erfc", math.cbrt: "cbrt", math.degrees: "degrees", math.radians: "radians", math.atan2: "arctan2",
    math.copysign: "copysign", math.nextafter: "nextafter",
}  # fmt: skip
_OVERFLOWING = {math.exp: "exp", math.exp2: "exp2", math.expm1: "expm1", math.sinh: "sinh", math.cosh: "cosh"}
_PARTIAL = {
    math.sqrt: "sqrt", math.log2: "log2", math.log10: "log10", math.log1p: "log1p", math.sin: "sin", math.cos: "cos",
    math.tan: "tan", math.asin: "arcsin", math.acos: "arccos", math.acosh: "arccosh", math.atanh: "arctanh",
    math.fmod: "fmod",
}  # fmt: skip


def _float(x: Traced) -> Value:
    return builder().cast(builtins.real_number(x, "a math function"), F64)


def _checked(result: Value, inputs: list[Value], on_infinity: type[Exception]) -> Traced:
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

    b.branch(b.apply("isfinite", result), lambda: None, explain)
    return number(result, float)


def _function(name: str, on_infinity: type[Exception] | None, *args: Traced) -> Traced:
    inputs = [_float(x) for x in args]
    result = builder().apply(name, *inputs)
    return number(result, float) if on_infinity is None else _checked(result, inputs, on_infinity)


for _table, _error in ((_TOTAL, None), (_OVERFLOWING, OverflowError), (_PARTIAL, ValueError)):
    for _python, _name in _table.items():
        implements(_python)(functools.partial(_function, _name, _error))


@implements(math.log)
def _log(x: Traced, base: Traced = UNBOUND) -> Traced:
    logarithm = _function("log", ValueError, x)
    return logarithm if base is UNBOUND else logarithm / _function("log", ValueError, base)


@implements(math.pow)
def _pow(x: Traced, y: Traced) -> Traced:
    b, base, exponent = builder(), _float(x), _float(y)
    pole = b.all([b.apply("less", exponent, 0), b.apply("isfinite", exponent), b.apply("equal", base, 0)])
    require(b.apply("logical_not", pole), ValueError, "math domain error")
    return _checked(numbers.scalar_power(base, exponent), [base, exponent], OverflowError)


@implements(math.hypot)
def _hypot(*coordinates: Traced) -> Traced:
    length: Value = const(0, F64)
    for x in coordinates:
        length = builder().apply("hypot", length, _float(x))
    return number(length, float)


def _rounded(name: str, x: Traced) -> Traced:
    return number(arrays.as_index(x) if is_integer(x) else numbers.to_int(builder().apply(name, _float(x))), int)


def _predicate(name: str, x: Traced) -> Traced:
    return number(builder().apply(name, _float(x)), bool)


def _divisor(name: str, empty: int, *integers: Traced) -> Traced:
    b, result = builder(), as_value(empty)
    for x in map(arrays.as_index, integers):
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
def _isqrt(x: Traced) -> Traced:
    b, n = builder(), arrays.as_index(x)
    require(b.apply("greater_equal", n, 0), ValueError, "isqrt() argument must be nonnegative")
    root = b.cast(b.apply("sqrt", b.cast(n, F64)), n.scalar)  # rounding can make it one too large
    too_large = b.apply("greater", root, b.apply("floor_divide", n, root))
    return number(b.select(too_large, b.apply("subtract", root, 1), root), int)


@implements(math.isclose)
def _isclose(a: Traced, b: Traced, *, rel_tol: Traced = 1e-9, abs_tol: Traced = 0.0) -> Traced:
    x, y = (abstract.call(float, [z], {}) for z in (a, b))
    gap, finite = abs(x - y), _predicate("isfinite", x) & _predicate("isfinite", y)
    return (x == y) | (finite & ((gap <= abs(rel_tol * x)) | (gap <= abs(rel_tol * y)) | (gap <= abs_tol)))


def _complex(x: Traced) -> Value:
    return builder().cast(value_of(x), C128)


implements(cmath.exp)(lambda z: number(builder().apply("exp", _complex(z)), complex))
implements(cmath.sqrt)(lambda z: number(builder().apply("sqrt", _complex(z)), complex))
implements(cmath.phase)(
    lambda z: number(
        builder().apply("arctan2", *(builder().pure(part, _complex(z)) for part in (ops.IMAG, ops.REAL))), float
    )
)


def _in_python(cls: type, function: Callable[..., Any], *args: Traced) -> Traced:
    """For the rare functions."""
    return python_calls.call_number(cls, function, *map(sequences.materialized, args))


for _module, _names, _cls in [
    (math, "gamma lgamma fsum ldexp remainder dist ulp", float),
    (math, "factorial comb perm", int),
    (cmath, "log log10 sin cos tan sinh cosh tanh asin acos atan rect", complex),
]:
    for _name in _names.split():
        implements(getattr(_module, _name))(functools.partial(_in_python, _cls, getattr(_module, _name)))


def _pair(classes: tuple[type, type], function: Callable[..., Any], x: Traced) -> Traced:
    boxer, result = boxing.Boxer(), python_calls.Result()
    pair = tuple(result.number(guards.Item(python_calls.RESULT, k), cls) for k, cls in enumerate(classes))
    result.emit(boxer, boxer.apply(function, x), function.__name__)
    return pair


implements(math.frexp)(functools.partial(_pair, (float, int), math.frexp))
implements(math.modf)(functools.partial(_pair, (float, float), math.modf))
implements(cmath.polar)(functools.partial(_pair, (float, float), cmath.polar))
