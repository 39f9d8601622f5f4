"""x ** y for floats: in general, and for an exponent that is known."""

from __future__ import annotations

import math

from jitcore.backends.llvm.math.coefficients import LN2, LOG_LONG, LOG_SHORT
from jitcore.backends.llvm.math.exponential import exp_for_float32, exp_of_sum
from jitcore.backends.llvm.math.floats import (
    choose,
    exact_product,
    exact_sum,
    fabs,
    fma,
    format_of,
    horner,
    is_finite,
    is_integer,
    is_nan,
    is_not_positive_normal,
    is_outside_binades,
    polynomial,
    signbit,
    sqrt,
)
from jitcore.backends.llvm.math.logarithm import exponent_origin, log1p_minus_identity, normalize, split_normal
from jitcore.backends.llvm.math.roots import inverse_root_power
from jitcore.backends.llvm.math.routine import Routine, patch
from jitcore.toolchain.builder import Val
from jitcore.toolchain.types import F32, F64

_MAX_EXPANDED_EXPONENT = 16.5
_MAX_ROUNDINGS = 4  # each costs less than 1 ULP, and the last one half


def long_log(k: Val, f: Val) -> tuple[Val, Val]:
    """k ln 2 + log(1 + f) as a sum of two float64s, good to about 64 bits, because y multiplies its error."""
    half = f * 0.5
    inverse = 1 / (half + 1)
    u = f * inverse
    u_low = fma(-u, half, f - u) * inverse
    square, square_low = exact_product(u, u)
    cube, cube_low = exact_product(square, u)
    # log(1 + f) = u + u^3 / 12 + ..., where the first two terms need the extra precision.
    twelfth, twelfth_low = 1 / 12, 2.0**-54 / 12
    head = fma(cube, twelfth, u)
    tail = fma(fma(square_low, u, cube_low), twelfth, fma(cube, twelfth, u - head))
    tail = fma(u_low, horner(square, (1, 1 / 4, 1 / 16)), tail)
    tail = fma(cube, fma(square, polynomial(square, LOG_LONG), twelfth_low), tail)
    ln2, ln2_low = LN2[64]
    short_ln2 = round(ln2 * 2**40) / 2**40  # its product with k is exact
    total, lost = exact_sum(k * short_ln2, head)
    return exact_sum(total, fma(k, ln2 - short_ln2 + ln2_low, tail + lost))


def _ordinary_operands(x: Val, y: Val) -> tuple[Val, Val, Val, Val]:
    """A positive base (as `normalize` gives it), an exponent and a factor, whose plain formula gives any x ** y."""
    a, whole = fabs(x), is_integer(y)
    extreme = a.eq(0) | a.eq(math.inf)  # these get a finite logarithm, so the exponent makes up for it
    exponent = (y.eq(0) | a.eq(1)).select(0, extreme.select(y * math.inf, y))
    undefined = (is_nan(x) & y.ne(0)) | ((x < 0) & ~extreme & ~whole)
    negative = signbit(x) & whole & ~is_integer(y * 0.5)
    return *normalize(a), exponent, undefined.select(math.nan, choose(negative, -1, 1, x))


@Routine
def power(x: Val, y: Val) -> Val:
    usual = [x, x.coerce(exponent_origin(x)), y, x.coerce(1)]
    base, origin, y, factor = patch(is_not_positive_normal(x) | ~is_finite(y), usual, _ordinary_operands, x, y)
    k, f = split_normal(base, origin)
    if x.type.bits == 32:
        f = f.to(F64)
        log = fma(k.to(F64), math.log(2), f + log1p_minus_identity(f, LOG_SHORT))
        return exp_for_float32(log * y.to(F64)).to(F32) * factor
    log, log_low = long_log(k, f)
    product, product_low = exact_product(log, y)
    return exp_of_sum(product, fma(log_low, y, product_low)) * factor


def known_power(x: Val, exponent: float, *, inline: bool) -> Val:
    """x ** exponent. The function that x belongs to must have no float flags set."""
    if exponent == 0:
        return x.coerce(1)
    if exponent == -1:
        return 1 / x
    if exponent == 0.5:
        return sqrt(x)  # as in NumPy, though it differs from pow at -0.0 and -inf
    if exponent in (-0.25, 0.25, 0.75):  # a higher power would multiply the first root's error too much
        return _expanded_power(_positive_power(x, 0.5, _MAX_ROUNDINGS), 2 * exponent)
    if not abs(exponent) <= _MAX_EXPANDED_EXPONENT or exponent % 0.5:
        return power(x, x.coerce(exponent), inline=inline)
    if exponent in (-0.5, -1.5):
        return (_power_minus_half if exponent == -0.5 else _power_minus_three_halves)(x, inline=inline)
    return _expanded_power(x, exponent)


@Routine
def _power_minus_half(x: Val) -> Val:
    return _inverse_root(x, -0.5)


@Routine
def _power_minus_three_halves(x: Val) -> Val:
    return _inverse_root(x, -1.5)


def _inverse_root(x: Val, exponent: float) -> Val:
    reach = format_of(x).bias // 2

    def general(x: Val, usual: Val) -> list[Val]:
        return [is_outside_binades(x, -reach, reach).select(_expanded_power(x, exponent), usual)]

    usual = inverse_root_power(x, cubed=exponent == -1.5)
    return patch(is_outside_binades(x, -reach, reach), [usual], general, x, usual)[0]


def _expanded_power(x: Val, exponent: float) -> Val:
    """Products, a square root and a division, as an integer or half-integer exponent needs them."""
    if exponent > 0:
        return _positive_power(x, exponent, _MAX_ROUNDINGS)
    if exponent > -1:
        return 1 / _positive_power(x, -exponent, _MAX_ROUNDINGS - 1)
    # Unscaled, the divisor would overflow where the result is subnormal, and be subnormal where the result is huge.
    shift = 2 * math.ceil((format_of(x).fraction_bits + 3) / (-2 * exponent))
    large = fabs(x) > 1
    divisor = _positive_power(x * choose(large, 2.0**-shift, 2.0**shift, x), -exponent, _MAX_ROUNDINGS - 1)
    return choose(large, 2.0 ** (shift * exponent), 2.0 ** (-shift * exponent), x) / divisor


def _positive_power(x: Val, exponent: float, roundings: int) -> Val:
    whole = int(exponent)
    if whole == exponent:
        return _integer_power(x, whole, roundings)
    root = sqrt(x.eq(-math.inf).select(math.inf, x))
    return fabs(_integer_power(x, whole, roundings - 2) * root if whole else root)


def _integer_power(x: Val, exponent: int, roundings: int) -> Val:
    """Square and multiply. That is as inexact as `exponent - 1` roundings: if too many, their errors are carried."""
    steps = [squaring for digit in f"{exponent:b}"[1:] for squaring in ([True, False] if digit == "1" else [True])]
    result = x
    if exponent - 1 <= roundings:
        for squaring in steps:
            result *= result if squaring else x
        return result
    result, low = exact_product(x, x)
    for squaring in steps[1:]:
        factor, slope = (result, result + result) if squaring else (x, x)
        result, lost = exact_product(result, factor)
        low = fma(low, slope, lost)
    return (fabs(low) < fabs(result)).select(result + low, result)  # an infinity or a zero stays as it is
