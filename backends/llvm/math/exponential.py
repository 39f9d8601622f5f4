"""exp and the functions made from it. All write x = n ln 2 + r, with |r| <= ln 2 / 2."""

from __future__ import annotations

import math

from jitcore.backends.llvm.math.coefficients import EXPM1, LN2, TANH
from jitcore.backends.llvm.math.floats import (
    at_most,
    by_width,
    clamp,
    copysign,
    exact_sum,
    fabs,
    fma,
    format_of,
    horner,
    nearest_integer,
    polynomial,
    power_of_two,
)
from jitcore.backends.llvm.math.routine import Routine
from jitcore.toolchain.builder import Val

_LOG2_E = 1 / math.log(2)


def _saturation(x: Val) -> float:
    """A magnitude beyond which exp(x) is zero or infinite.

    It is well past the least such. Intel's cores take ten times as long over a product that only just underflows, and
    every masked score of a softmax would be one.
    """
    return by_width(x, 120, 770)


def _expm1_reduced(r: Val) -> Val:
    square = r * r
    return fma(square, polynomial(r, EXPM1, square), r)


def _reduce(x: Val, offset: int) -> tuple[Val, Val]:
    """exp(r) - 1, and a word whose low bits hold n + offset."""
    high, low = LN2[x.type.bits]
    n, exponent = nearest_integer(x, _LOG2_E, offset)
    return _expm1_reduced(fma(n, -low, fma(n, -high, x))), exponent


def _two_factors(exponent: Val) -> tuple[Val, Val]:
    """2^n as a product, given n plus twice the bias. Both factors are normal even where 2^n is not."""
    half = exponent >> 1
    return power_of_two(half), power_of_two(exponent - half)


def _scale(t: Val, exponent: Val) -> Val:
    """(1 + t) 2^n, given n plus twice the bias."""
    first, second = _two_factors(exponent)
    return fma(t, first, first) * second


@Routine
def exp(x: Val) -> Val:
    limit = _saturation(x)
    return _scale(*_reduce(clamp(x, -limit, limit), 2 * format_of(x).bias))


@Routine
def exp2(x: Val) -> Val:
    limit = _saturation(x) * _LOG2_E
    x = clamp(x, -limit, limit)
    n, exponent = nearest_integer(x, 1, 2 * format_of(x).bias)
    return _scale(_expm1_reduced((x - n) * math.log(2)), exponent)


def exp_of_sum(x: Val, correction: Val) -> Val:
    """exp(x + correction), with an error below half an ULP before the last rounding: exact results stay exact."""
    limit = _saturation(x)
    correction = (fabs(x) < limit).select(correction, 0)
    x = clamp(x, -limit, limit)
    high, low = LN2[x.type.bits]
    n, exponent = nearest_integer(x, _LOG2_E, 2 * format_of(x).bias)
    r_high, r_low = fma(n, -high, x), fma(n, -low, correction)
    r = r_high + r_low
    square = r * r
    head, lost = exact_sum(x.coerce(1), r_high)
    first, second = _two_factors(exponent)
    return (head + fma(square, polynomial(r, EXPM1, square), r_low + lost)) * first * second


def exp_for_float32(x: Val) -> Val:
    """exp of a float64, with just the range and the accuracy that a float32 result needs."""
    x = clamp(x, -110, 110)
    n, exponent = nearest_integer(x, _LOG2_E, format_of(x).bias)
    scale = power_of_two(exponent)
    return horner(fma(n, -math.log(2), x), (1, 1, *EXPM1[32])) * scale


@Routine
def expm1(x: Val) -> Val:
    # Half of the result comes first, because 2^n can overflow where the result does not.
    t, exponent = _reduce(clamp(x, -40, by_width(x, 89, 710)), format_of(x).bias - 1)
    half_scale = power_of_two(exponent)
    half = fma(t, half_scale, half_scale - 0.5)
    return (fabs(x) < 2.0**-60).select(x, half + half)


def expm1_of_negative(x: Val) -> Val:
    """exp(x) - 1 for x in [-80, 0]."""
    t, exponent = _reduce(x, format_of(x).bias)
    scale = power_of_two(exponent)
    return fma(t, scale, scale - 1)


@Routine
def sinh(x: Val) -> Val:
    a, bias = fabs(x), format_of(x).bias
    t, exponent = _reduce(at_most(a, _saturation(x)), 2 * bias - 1)
    scale = power_of_two(exponent - (bias - 1))
    grown = fma(t, scale, scale - 1)  # exp(a) - 1, which does not cancel for a small a
    moderate = (grown + grown / (grown + 1)) * 0.5
    return copysign((a > by_width(x, 9, 19)).select(_scale(t, exponent), moderate), x)


@Routine
def cosh(x: Val) -> Val:
    half = _scale(*_reduce(at_most(fabs(x), _saturation(x)), 2 * format_of(x).bias - 1))
    return half + 0.25 / half


@Routine
def tanh(x: Val) -> Val:
    """The addition formula, on x = n ln 2 / 2 + r: tanh(n ln 2 / 2) is (2^n - 1) / (2^n + 1)."""
    limit = by_width(x, 10, 20)
    x = clamp(x, -limit, limit)
    n, exponent = nearest_integer(x, 2 * _LOG2_E, format_of(x).bias)
    # One part of ln 2 is enough: tanh flattens faster than the error grows with n.
    r = fma(n, -math.log(2) / 2, x)
    t = r * horner(r * r, (1, *TANH[x.type.bits]))
    scale = power_of_two(exponent)
    above, below = scale + 1, 1 - scale  # negating `below` afterwards keeps the sign of a zero x
    return fma(above, t, -below) / fma(-below, t, above)


@Routine
def expit(x: Val) -> Val:
    return 1 / (exp(-x) + 1)
