"""cbrt, hypot and the inverse square root."""

from __future__ import annotations

import math

from jitcore.backends.llvm.math.coefficients import CBRT, RSQRT
from jitcore.backends.llvm.math.floats import (
    at_least,
    at_most,
    bits_of,
    by_width,
    choose,
    copysign,
    exact_product,
    fabs,
    fma,
    format_of,
    from_bits,
    horner,
    is_finite,
    nearest_integer,
    polynomial,
    power_of_two,
    sqrt,
)
from jitcore.backends.llvm.math.logarithm import split
from jitcore.backends.llvm.math.routine import Routine
from jitcore.toolchain.builder import Val


@Routine
def cbrt(x: Val) -> Val:
    k, f = split(fabs(x))
    thirds, exponent = nearest_integer(k, 1 / 3, format_of(x).bias)
    spare = fma(thirds, -3, k)  # -1, 0 or 1

    def raise_to_spare(base: float) -> Val:
        return horner(spare, (1, (base - 1 / base) / 2, (base + 1 / base) / 2 - 1))

    reduced = (f + 1) * raise_to_spare(2)
    root = polynomial(f, CBRT) * raise_to_spare(2 ** (1 / 3))
    # The shortfall is computed without cancellation, so perfect cubes come out exact.
    square, square_low = exact_product(root, root)
    shortfall = fma(-root, square_low, fma(-root, square, reduced)) / reduced
    root = fma(root * shortfall, horner(shortfall, (1 / 3, 2 / 9, 14 / 81)), root)
    return is_finite(k).select(copysign(root * power_of_two(exponent), x), x)


@Routine
def hypot(x: Val, y: Val) -> Val:
    a, b = fabs(x), fabs(y)
    large, small = at_least(a, b), at_most(b, a)  # a NaN on either side stays in one of them
    limit, factor = by_width(x, 2.0**40, 2.0**400), by_width(x, 2.0**90, 2.0**600)
    huge, tiny = large > limit, large < 1 / limit
    scale = huge.select(1 / factor, choose(tiny, factor, 1, x))
    large, small = large * scale, small * scale
    length = sqrt(fma(large, large, small * small)) * huge.select(factor, choose(tiny, 1 / factor, 1, x))
    return (a.eq(math.inf) | b.eq(math.inf)).select(math.inf, length)


def inverse_root_power(x: Val, *, cubed: bool) -> Val:
    """x^(-1/2) or x^(-3/2), where x and the result are positive and well inside the normal range.

    A square root followed by a division keeps the divider busy for two or three times as long as this takes.
    """
    form = format_of(x)
    # Halving the bits halves the logarithm, roughly. This offset puts x * guess^2 in [3/4, 27/32], its narrowest range.
    guess = from_bits(((6 * form.bias - 1) << (form.fraction_bits - 2)) - (bits_of(x) >> 1))
    root = guess * polynomial(x * guess * guess, RSQRT)
    square = root * root
    shortfall = fma(-x, square, 1)
    # The binomial series of (1 - shortfall)^-p.
    estimate, p = (square * root, 1.5) if cubed else (root, 0.5)
    if x.type.bits == 32:
        return fma(estimate * p, shortfall, estimate)
    return fma(estimate * shortfall, fma(shortfall, p * (p + 1) / 2, p), estimate)
