"""The exact remainder of floats, and Python's floor division on top of it."""

from __future__ import annotations

import math

from jitcore.backends.llvm.math.floats import (
    at_least,
    bits_of,
    copysign,
    fabs,
    flip_sign,
    fma,
    format_of,
    from_bits,
    is_finite,
    sign_of,
)
from jitcore.backends.llvm.math.routine import Routine, patch
from jitcore.toolchain.builder import Val


def _take_multiple(a: Val, b: Val, quotient: Val) -> Val:
    """a mod b for magnitudes, given a rounded quotient that is small enough to have units."""
    rest = fma(-quotient.intrinsic("trunc"), b, a)
    return rest + (rest < 0).select(b, 0)  # the quotient may have been rounded up to an integer


@Routine
def _long_division(a: Val, b: Val) -> Val:
    """a mod b for any magnitudes. Each round divides by b times a power of two, and removes most of a significand."""
    fn, form = a.fn, format_of(a)
    fraction = bits_of((b < form.min_normal).select(b * 2.0**64, b)) & form.fraction_mask
    rest = fn.variable((is_finite(a) & (b > 0)).select(a, math.nan))
    with fn.loop() as continue_if:
        r = rest.get()
        continue_if((r >= b).any())
        # A subnormal has no exponent to align with, and is small enough to be divided by b itself.
        aligned = (r < form.min_normal).select(0, from_bits((bits_of(r) & ~form.fraction_mask) | fraction))
        divisor = at_least(aligned * 2.0 ** (3 - form.fraction_bits), b)
        rest.set((r >= b).select(_take_multiple(r, divisor, r / divisor), r))
    return rest.get()


@Routine
def fmod(x: Val, y: Val) -> Val:
    a, b = fabs(x), fabs(y)
    quotient = a / b
    ordinary = (quotient < 2.0 ** format_of(x).fraction_bits) & (b < math.inf)
    usual = _take_multiple(a, b, quotient)
    [rest] = patch(~ordinary, [usual], lambda a, b: [_long_division(a, b, inline=False)], a, b)
    return copysign(rest, x)


def _has_wrong_sign(rest: Val, y: Val) -> Val:
    return rest.ne(0) & ((y < 0) ^ (rest < 0))


@Routine
def remainder(x: Val, y: Val) -> Val:
    rest = fmod(x, y)
    return copysign(_has_wrong_sign(rest, y).select(rest + y, rest), y)


@Routine
def floor_divide(x: Val, y: Val) -> Val:
    """NumPy's steps, in its order: a large quotient depends on each rounding."""
    rest = fmod(x, y)
    quotient = (x - rest) / y
    quotient = _has_wrong_sign(rest, y).select(quotient - 1, quotient)
    floor = quotient.intrinsic("floor")
    floor = (quotient - floor > 0.5).select(floor + 1, floor)
    return y.eq(0).select(x * copysign(math.inf, y), copysign(floor, flip_sign(x, sign_of(y))))
