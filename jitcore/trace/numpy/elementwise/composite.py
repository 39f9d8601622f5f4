"""Element-wise functions that NumPy builds from several ufuncs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import F64
from jitcore.ir.values import Value, const
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require_machine_number
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Operand, Traced, element_type, number
from jitcore.trace.numpy.core import arrays, memory_order, options, properties, versions
from jitcore.trace.numpy.elementwise import ufuncs

_EXACT_POWERS = 22  # of ten, in float64
_SINC_SERIES_LIMIT = 0.25  # below it, seven terms have the precision of float64


def _on_parts(function: Callable[[Value], Value], value: Value) -> Value:
    """Apply a real function to a real number, or to both parts of a complex one."""
    if value.scalar.kind != "c":
        return function(value)
    b = builder()
    return b.pure(ops.COMPLEX, *(function(b.pure(part, value)) for part in (ops.REAL, ops.IMAG)))


@implements(np.round, np.around, method="round")
def round_(a: Traced, decimals: Traced = 0, out: Traced = None) -> Traced:
    b, x, digits = builder(), arrays.asarray(a), static_value(decimals, "the number of decimals")
    if x.dtype.kind == "b" or not isinstance(digits, int | np.integer) or abs(int(digits)) > _EXACT_POWERS:
        raise Unsupported("rounding with these arguments")
    is_integer = x.dtype.kind in "iu"
    if versions.ROUND_KEEPS_INTEGER_ARRAY and is_integer and digits >= 0 and out is None and x.ndim:
        return x
    there, back = ("multiply", "divide") if digits > 0 else ("divide", "multiply")

    def rounded(value: Value) -> Value:
        if digits == 0 or (is_integer and digits > 0):
            return value if is_integer else b.apply("rint", value)
        scale, wide = 10.0 ** abs(int(digits)), b.cast(value, F64) if is_integer else value
        return b.cast(b.apply(back, b.apply("rint", b.apply(there, wide, scale)), scale), value.scalar)

    keeps_order = digits == 0 or x.dtype.kind == "c" or (is_integer and digits > 0)
    is_ufunc = digits == 0 and x.dtype.kind == "f"
    order = (
        memory_order.result_order([x], x.ndim)
        if is_ufunc
        else memory_order.as_order("K" if keeps_order else "A", x.ndim, x)
    )
    result = arrays.result(x.dtype, x.extents, lambda *at: _on_parts(rounded, arrays.load(x, at)), order)
    return ufuncs.deliver(result, out)


@implements(np.fix)
def _fix(x: Traced, out: Traced = None) -> Traced:
    return ufuncs.call_ufunc(np.trunc, x, out=out)


@implements(np.nan_to_num)
def _nan_to_num(
    x: Traced, copy: Traced = True, nan: Traced = 0.0, posinf: Traced = None, neginf: Traced = None
) -> Traced:
    b, source = builder(), arrays.asarray(x)
    in_place = not static_value(copy, "`copy`") and source is x
    if (in_place and not source.ndim) or any(isinstance(z, Array | list | tuple) for z in (nan, posinf, neginf)):
        raise Unsupported("this form of nan_to_num")
    if source.dtype.kind not in "fc":
        return (
            x
            if in_place
            else ufuncs.as_in_copy_of(source, arrays.elementwise(lambda value: value, source.dtype, [source], [None]))
        )
    limits = np.finfo(source.dtype)
    given = [nan, limits.max if posinf is None else posinf, limits.min if neginf is None else neginf]
    real = element_type(limits.dtype)

    def finite(value: Value, for_nan: Value, largest: Value, least: Value) -> Value:
        def replace(part: Value) -> Value:
            bounded = b.select(b.apply("equal", part, math.inf), largest, part)
            bounded = b.select(b.apply("equal", part, -math.inf), least, bounded)
            return b.select(b.apply("isnan", part), for_nan, bounded)

        return _on_parts(replace, value)

    result = arrays.elementwise(finite, source.dtype, [source, *map(arrays.operand, given)], [None, real, real, real])
    return ufuncs.deliver(result, source) if in_place else ufuncs.as_in_copy_of(source, result)


def _is_infinite(bound: float, x: Traced) -> Traced:
    if arrays.asarray(x).dtype.kind == "c":
        raise Unsupported("the sign of a complex infinity")
    return ufuncs.call_ufunc(np.equal, x, bound)


implements(np.isposinf)(functools.partial(_is_infinite, math.inf))
implements(np.isneginf)(functools.partial(_is_infinite, -math.inf))


# Comparing


@implements(np.isclose)
def isclose(a: Traced, b: Traced, rtol: Traced = 1e-5, atol: Traced = 1e-8, equal_nan: Traced = False) -> Operand:
    x, y, relative, absolute = map(arrays.operand, (a, b, rtol, atol))
    call = ufuncs.call_ufunc
    if arrays.dtype_of(y).kind not in "fc":
        y = y * 1.0
    gap, limit = abstract.unary("abs", abstract.binary("sub", x, y)), absolute + relative * abs(y)
    near = call(np.logical_and, call(np.less_equal, gap, limit), call(np.isfinite, y))
    close = call(np.logical_or, near, call(np.equal, x, y))
    return _or_both_nan(close, x, y) if options.as_flag(equal_nan, "equal_nan") else close


def _or_both_nan(same: Operand, x: Operand, y: Operand) -> Operand:
    call = ufuncs.call_ufunc
    return call(np.logical_or, same, call(np.logical_and, call(np.isnan, x), call(np.isnan, y)))


def _all(x: Operand) -> Traced:
    return number(abstract.truth(abstract.call(np.all, [x], {})), bool)


@implements(np.allclose)
def _allclose(a: Traced, b: Traced, rtol: Traced = 1e-5, atol: Traced = 1e-8, equal_nan: Traced = False) -> Traced:
    return _all(isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def _array_equal(a1: Traced, a2: Traced, equal_nan: Traced = False) -> Traced:
    b, x, y = builder(), arrays.asarray(a1), arrays.asarray(a2)
    if x.ndim != y.ndim:
        return False

    def compare() -> Traced:
        other = arrays.view(y, x.extents, lambda *at: at, y.type.order)
        same = x == other
        return _all(_or_both_nan(same, x, other) if options.as_flag(equal_nan, "equal_nan") else same)

    alike = b.all(b.apply("equal", n, m) for n, m in zip(x.extents, y.extents, strict=True))
    return flow.branch(alike, compare, lambda: False)


# Complex numbers


@implements(method="conj")
@implements(method="conjugate")
def _conjugate(a: Operand) -> Traced:
    return ufuncs.call_ufunc(np.conjugate, a) if arrays.dtype_of(a).kind == "c" else a


implements(np.isreal)(lambda x: properties.imag(x) == 0)
implements(np.iscomplex)(lambda x: properties.imag(arrays.asarray(x)) != 0)


@implements(np.angle)
def _angle(z: Traced, deg: Traced = False) -> Traced:
    x = arrays.asarray(z)
    angle = ufuncs.call_ufunc(np.arctan2, properties.imag(x) if x.dtype.kind == "c" else 0, properties.real(x))
    return angle * (180 / math.pi) if static_value(deg, "`deg`") else angle


# Others


@implements(np.sinc)
def _sinc(x: Traced) -> Traced:
    angle = math.pi * arrays.asarray(x)
    dtype = arrays.dtype_of(angle)
    safe = ufuncs.where(angle, angle, np.finfo(dtype).eps)
    quotient = ufuncs.call_ufunc(np.sin, safe) / safe
    if not current().differentiating:
        return quotient
    # Near zero the two terms of the quotient's derivative cancel, so the Taylor series takes over.
    square = series = angle * angle
    for n in (12, 10, 8, 6, 4):
        series = square * (1 - series / (n * (n + 1)))
    return ufuncs.where(abstract.binary("lt", abs(angle), _SINC_SERIES_LIMIT), 1 - series / 6, quotient)


@implements(np.divmod)
def _divmod(x1: Traced, x2: Traced, /) -> tuple[Traced, Traced]:
    return ufuncs.call_ufunc(np.floor_divide, x1, x2), ufuncs.call_ufunc(np.remainder, x1, x2)


@implements(np.modf)
def _modf(x: Traced, /) -> tuple[Traced, Traced]:
    b, value = builder(), arrays.operand(x)
    type = ufuncs.resolve(np.fabs, [value])[0]

    def fraction(z: Value) -> Value:
        rest = b.select(b.apply("isinf", z), 0, b.apply("subtract", z, b.apply("trunc", z)))
        return b.apply("copysign", rest, z)

    return arrays.elementwise(fraction, type.dtype, [value], [type]), ufuncs.call_ufunc(
        np.trunc, value, dtype=type.dtype
    )


@implements(np.float_power)
def _float_power(x1: Traced, x2: Traced, /, out: Traced = None) -> Traced:
    x, y = arrays.operand(x1), arrays.operand(x2)
    return ufuncs.call_ufunc(np.power, x, y, out=out, dtype=np.promote_types(arrays.result_type(x, y), float))


@implements(np.polyval)
def _polyval(p: Traced, x: Traced) -> Traced:
    b, coefficients, points = builder(), arrays.asarray(p), arrays.asarray(x)
    if coefficients.ndim != 1:
        raise Unsupported("a polynomial whose coefficients are arrays")
    type = element_type(arrays.result_type(coefficients, points))
    if type.dtype != points.dtype:
        require_machine_number(
            b.apply("greater", coefficients.extents[0], 0), "an empty array changes a result's dtype"
        )

    def horner(point: Value) -> Value:
        def step(k: Value, total: Value) -> list[Value]:
            return [b.apply("add", b.apply("multiply", total, point), b.cast(arrays.load(coefficients, [k]), type))]

        return b.serial(0, coefficients.extents[0], step, [const(0, type)])[0]

    return ufuncs.as_in_copy_of(points, arrays.elementwise(horner, type.dtype, [points], [type]))
