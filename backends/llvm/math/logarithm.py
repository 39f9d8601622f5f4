"""log and the functions made from it. All write x = 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)."""

from __future__ import annotations

import math
from collections.abc import Callable

from jitcore.backends.llvm.math.coefficients import LN2, LOG, LOG1P, LOG2_E, LOG10_2, LOG10_E, Table
from jitcore.backends.llvm.math.exponential import exp, exp2
from jitcore.backends.llvm.math.floats import (
    bits_of,
    by_width,
    choose,
    copysign,
    fabs,
    fma,
    format_of,
    from_bits,
    is_finite,
    is_not_positive_normal,
    polynomial,
    sqrt,
)
from jitcore.backends.llvm.math.routine import Routine, patch
from jitcore.toolchain.builder import Val
from jitcore.toolchain.types import I32


def exponent_origin(x: Val) -> float:
    """What `split_normal` must take off to give the k of x itself."""
    return format_of(x).bias + by_width(x, 0, 2.0**52)


def normalize(x: Val) -> tuple[Val, Val]:
    """Arguments for `split_normal` that stand for a positive x, which may be subnormal."""
    tiny, origin = x < format_of(x).min_normal, exponent_origin(x)
    return tiny.select(x * 2.0**64, x), choose(tiny, origin + 64, origin, x)


def split_normal(x: Val, origin: Val) -> tuple[Val, Val]:
    """k and f, for a positive normal x."""
    form = format_of(x)
    one = form.bias << form.fraction_bits
    lowest = one - round((2 - math.sqrt(2)) * 2**form.fraction_bits)  # the bits of sqrt(1/2)
    moved = bits_of(x) + (one - lowest)  # carries into the exponent from sqrt(2) on
    f = from_bits((moved & form.fraction_mask) + lowest) - 1
    exponent = moved >> form.fraction_bits
    if x.type.bits == 32:
        return exponent.to(I32).to(x.type) - origin, f
    # AVX2 cannot convert 64-bit integers, so the exponent becomes the fraction of 2^52.
    return from_bits(exponent | bits_of(x.coerce(2.0**52))) - origin, f


def split(x: Val) -> tuple[Val, Val]:
    """k and f. Where log(x) is not finite k takes its value, which every later step passes on."""

    def general(x: Val) -> tuple[Val, Val]:
        normal, origin = normalize(x)
        if_positive = (x < math.inf).select(origin, -math.inf)
        return normal, (x > 0).select(if_positive, choose(x.eq(0), math.inf, math.nan, x))

    return split_normal(*patch(is_not_positive_normal(x), [x, x.coerce(exponent_origin(x))], general, x))


def log1p_minus_identity(f: Val, table: Table = LOG) -> Val:
    """log(1 + f) - f."""
    if f.type.bits == 32:
        square = f * f
        return square * polynomial(f, LOG1P, square)
    # A polynomial in f would need 20 terms. log(1 + f) = 2 atanh(u / 2), and u - f = -u f / 2.
    half = f * 0.5
    u = f / (half + 1)
    square = u * u
    return u * fma(square, polynomial(square, table), -half)


def _times_constant(k: Val, constant: Table, small: Val, large: Val | None = None) -> Val:
    """k * constant + large + small. The constant's parts have the same sign, so an infinite k gives no NaN."""
    high, low = constant[k.type.bits]
    rest = fma(k, low, small)
    return fma(k, high, rest if large is None else large + rest)


def _change_base(f: Val, factor: Table) -> Val:
    """log(1 + f) * factor."""
    high, low = factor[f.type.bits]
    return fma(f, high, fma(log1p_minus_identity(f), high, f * low))


@Routine
def log(x: Val) -> Val:
    k, f = split(x)
    return _times_constant(k, LN2, log1p_minus_identity(f), f)


@Routine
def log2(x: Val) -> Val:
    k, f = split(x)
    return k + _change_base(f, LOG2_E)


@Routine
def log10(x: Val) -> Val:
    k, f = split(x)
    return _times_constant(k, LOG10_2, _change_base(f, LOG10_E))


@Routine
def log1p(x: Val) -> Val:
    whole = x + 1
    k, f = split(whole)
    lost = is_finite(k).select((x - (whole - 1)) / whole, 0)
    return x.eq(0).select(x, _times_constant(k, LN2, log1p_minus_identity(f) + lost, f))


def _log1p_or_log_twice(x: Val, moderate: Val) -> Val:
    """log(1 + moderate), or log(2x) for an x so large that computing `moderate` may overflow."""
    large = x > by_width(x, 2.0**30, 2.0**60)
    return log1p(large.select(x, moderate)) + choose(large, math.log(2), 0, x)


@Routine
def arcsinh(x: Val) -> Val:
    a = fabs(x)
    return copysign(_log1p_or_log_twice(a, fma(a, a / (sqrt(fma(a, a, 1)) + 1), a)), x)


@Routine
def arccosh(x: Val) -> Val:
    t = x - 1
    return _log1p_or_log_twice(x, (x < 1).select(math.nan, t + sqrt(fma(t, t, t + t))))


@Routine
def arctanh(x: Val) -> Val:
    a = fabs(x)
    twice = a + a
    # 2a / (1 - a). For a small a, the first term is exact and the second is the smaller.
    small = a < 0.5
    ratio = small.select(twice * a, twice) / (1 - a) + small.select(twice, 0)
    return copysign(log1p(ratio) * 0.5, x)


def _log_of_sum(x: Val, y: Val, power: Callable[[Val], Val], log_of_e: float) -> Val:
    gap = x.eq(y).select(0, -fabs(x - y))  # equal infinities have no difference
    return (x > y).select(x, y) + log1p(power(gap)) * log_of_e


@Routine
def logaddexp(x: Val, y: Val) -> Val:
    return _log_of_sum(x, y, exp, 1)


@Routine
def logaddexp2(x: Val, y: Val) -> Val:
    return _log_of_sum(x, y, exp2, 1 / math.log(2))
