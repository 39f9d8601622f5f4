"""Arithmetic on Python's complex numbers. CPython's formulas round otherwise than NumPy's, and they raise."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.types import C128, F64, I64
from jitcore.ir.values import Const, Value, const
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import require

FOLLOWS_ANNEX_G = sys.version_info >= (3, 14)

_MAX_MULTIPLIED_EXPONENT = 100
_ZERO_POWER = "0.0 to a negative or complex power"
_BY_ZERO = "complex division by zero"
_ONE, _ZERO, _INFINITY = const(1, C128), const(0, F64), const(math.inf, F64)


def parts(z: Value) -> tuple[Value, Value]:
    return builder().pure(ops.REAL, z), builder().pure(ops.IMAG, z)


def from_polar(length: Value, angle: Value) -> Value:
    b = builder()
    return b.pure(ops.COMPLEX, *(b.apply("multiply", length, b.apply(f"scalar_{f}", angle)) for f in ("cos", "sin")))


def forbid(condition: Value, error: type[Exception], message: str) -> None:
    require(builder().apply("logical_not", condition), error, message)


def forbid_extreme(condition: Value, error: type[Exception], message: str) -> None:
    """`forbid` for an error that only infinite or huge values cause. It does not keep a loop serial."""
    built = builder().region.ops
    count = len(built)
    forbid(condition, error, message)
    for op in built[count:]:
        if op.kind is ops.CHECK:
            op.attrs["unordered"] = True


def magnitude(z: Value) -> Value:
    b = builder()
    length = b.apply("scalar_hypot", *parts(z))
    forbid_extreme(b.all([b.apply("isinf", length), b.apply("isfinite", z)]), OverflowError, "absolute value too large")
    return length


def _product(x: Value, y: Value) -> Value:
    return _unless_lost(builder().apply("scalar_multiply", x, y), lambda: _infinite_product(x, y))


def _quotient(x: Value, y: Value, message: str = _BY_ZERO) -> Value:
    require(builder().apply("not_equal", y, 0), ZeroDivisionError, message)
    return _unless_lost(_smith(x, y), lambda: _extreme_quotient(x, y))


def _smith(x: Value, y: Value) -> Value:
    """NumPy multiplies by the reciprocal of the divisor, where CPython divides."""
    b, (p, q), (r, s) = builder(), parts(x), parts(y)
    wide = b.apply("greater_equal", b.apply("absolute", r), b.apply("absolute", s))
    large, small = b.select(wide, r, s), b.select(wide, s, r)
    ratio = b.apply("divide", small, large)
    scaled = functools.partial(b.apply, "multiply", ratio)
    divisor = b.apply("add", large, scaled(small))
    real = b.select(wide, b.apply("add", p, scaled(q)), b.apply("add", scaled(p), q))
    imag = b.select(wide, b.apply("subtract", q, scaled(p)), b.apply("subtract", scaled(q), p))
    return b.pure(ops.COMPLEX, b.apply("divide", real, divisor), b.apply("divide", imag, divisor))


# Annex G of C11: an infinity has no NaN for a result, and a real operand gets no imaginary part.


def _unless_lost(z: Value, recovered: Callable[[], Value]) -> Value:
    b = builder()
    if not FOLLOWS_ANNEX_G:
        return z
    return b.branch(b.all(b.apply("isnan", part) for part in parts(z)), lambda: [recovered()], lambda: [z])[0]


def _each_part(z: Value, change: Callable[[Value], Value]) -> Value:
    return builder().pure(ops.COMPLEX, *map(change, parts(z)))


def _direction(z: Value) -> Value:
    """Infinite parts become 1 and the others 0, with their signs."""
    b = builder()
    return _each_part(z, lambda part: b.apply("copysign", b.cast(b.apply("isinf", part), F64), part))


def _scaled(z: Value, factor: Value) -> Value:
    return _each_part(z, lambda part: builder().apply("multiply", factor, part))


def _infinite_product(x: Value, y: Value) -> Value:
    b = builder()

    def tamed(z: Value) -> Value:
        known = _each_part(z, lambda part: b.select(b.apply("isnan", part), b.apply("copysign", _ZERO, part), part))
        return b.select(b.apply("isinf", z), _direction(z), known)

    terms = [x, y, *(b.apply("multiply", p, q) for p in parts(x) for q in parts(y))]
    is_infinite = functools.reduce(functools.partial(b.apply, "logical_or"), (b.apply("isinf", z) for z in terms))
    return _scaled(b.apply("scalar_multiply", tamed(x), tamed(y)), b.select(is_infinite, _INFINITY, math.nan))


def _extreme_quotient(x: Value, y: Value) -> Value:
    b = builder()
    grows, vanishes = (b.all([b.apply("isinf", z), b.apply("isfinite", other)]) for z, other in ((x, y), (y, x)))
    left, right = b.select(grows, _direction(x), x), b.select(grows, y, _direction(y))
    factor = b.select(grows, _INFINITY, b.select(vanishes, _ZERO, math.nan))
    return _scaled(b.apply("scalar_multiply", left, b.apply("conjugate", right)), factor)


def _real_quotient(x: Value, y: Value) -> Value:
    b, (r, s) = builder(), parts(y)
    require(b.apply("not_equal", y, 0), ZeroDivisionError, _BY_ZERO)
    wide = b.apply("greater_equal", b.apply("absolute", r), b.apply("absolute", s))
    large, small = b.select(wide, r, s), b.select(wide, s, r)
    ratio = b.apply("divide", small, large)
    divisor, scaled = b.apply("add", large, b.apply("multiply", small, ratio)), b.apply("multiply", x, ratio)
    dividend = b.pure(ops.COMPLEX, b.select(wide, x, scaled), b.apply("negative", b.select(wide, scaled, x)))

    def vanished() -> Value:
        factor = b.select(b.all([b.apply("isfinite", x), b.apply("isinf", y)]), _ZERO, math.nan)
        return _scaled(_scaled(b.apply("conjugate", _direction(y)), x), factor)

    return _unless_lost(_each_part(dividend, lambda part: b.apply("divide", part, divisor)), vanished)


def with_real(name: str, x: Value, y: Value) -> Value:
    """`+`, `-`, `*` or `/` between a complex number and a float."""
    b, is_left = builder(), x.type is F64
    real, z = (x, y) if is_left else (y, x)
    if name == "mul":
        return _scaled(z, real)
    if name == "truediv" and is_left:
        return _real_quotient(real, z)
    if name == "truediv":
        require(b.apply("not_equal", real, 0), ZeroDivisionError, _BY_ZERO)
        return _each_part(z, lambda part: b.apply("divide", part, real))
    own, imag = parts(z)
    total = b.apply("add" if name == "add" else "subtract", *((real, own) if is_left else (own, real)))
    return b.pure(ops.COMPLEX, total, b.apply("negative", imag) if name == "sub" and is_left else imag)


# Powers


def _power(x: Value, y: Value) -> Value:
    b, (real, imag) = builder(), parts(y)
    is_small = b.apply("less_equal", b.apply("absolute", real), _MAX_MULTIPLIED_EXPONENT)
    is_whole = b.all([b.apply("equal", imag, 0), b.apply("equal", b.apply("floor", real), real), is_small])
    (result,) = b.branch(is_whole, lambda: [_whole_power(x, b.cast(real, I64))], lambda: [_general_power(x, y)])
    forbid_extreme(b.apply("isinf", result), OverflowError, "complex exponentiation")
    return result


def _whole_power(x: Value, exponent: Value) -> Value:
    """Square and multiply, from the lowest bit."""
    b, count = builder(), builder().apply("absolute", exponent)

    def step(bit: Value, power: Value, square: Value) -> Sequence[Value]:
        is_set = b.apply("equal", b.apply("bitwise_and", b.apply("right_shift", count, bit), 1), 1)
        return [*b.branch(is_set, lambda: [_product(power, square)], lambda: [power]), _product(square, square)]

    state: Sequence[Value] = [_ONE, x]
    if isinstance(count, Const):
        for bit in range(count.value.bit_length()):
            state = step(const(bit), *state)
    else:
        state = b.serial(0, const(_MAX_MULTIPLIED_EXPONENT.bit_length()), step, state)
    is_positive, power = b.apply("greater", exponent, 0), state[0]
    return b.branch(is_positive, lambda: [power], lambda: [_quotient(_ONE, power, _ZERO_POWER)])[0]


def _general_power(x: Value, y: Value) -> Value:
    b, (real, imag) = builder(), parts(y)
    is_zero, turns = b.apply("equal", x, 0), b.apply("not_equal", imag, 0)
    forbid(b.all([is_zero, b.apply("logical_or", turns, b.apply("less", real, 0))]), ZeroDivisionError, _ZERO_POWER)
    size, angle = b.apply("scalar_hypot", *parts(x)), b.apply("scalar_arctan2", *parts(x)[::-1])
    length, phase = b.apply("scalar_power", size, real), b.apply("multiply", angle, real)

    def turned() -> list[Value]:
        decay, twist = b.apply("multiply", angle, imag), b.apply("multiply", imag, b.apply("scalar_log", size))
        if sys.version_info >= (3, 14):
            damped = b.apply("multiply", length, b.apply("scalar_exp", b.apply("negative", decay)))
        else:
            damped = b.apply("divide", length, b.apply("scalar_exp", decay))
        return [damped, b.apply("add", phase, twist)]

    polar = [b.select(is_zero, const(0, F64), part) for part in b.branch(turns, turned, lambda: [length, phase])]
    forbid_extreme(b.apply("isinf", polar[1]), ZeroDivisionError, _ZERO_POWER)  # as CPython reports any domain error
    return from_polar(*polar)


OPERATORS: dict[str, Callable[[Value, Value], Value]] = {
    "add": lambda x, y: builder().apply("add", x, y),
    "sub": lambda x, y: builder().apply("subtract", x, y),
    "mul": _product,
    "truediv": _quotient,
    "pow": _power,
}
