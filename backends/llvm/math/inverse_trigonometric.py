"""arcsin, arccos, arctan and arctan2. Each brings its argument within [-1/2, 1/2] for an odd polynomial."""

from __future__ import annotations

import math

from jitcore.backends.llvm.math.coefficients import ASIN, ATAN, PI
from jitcore.backends.llvm.math.floats import (
    at_most,
    choose,
    copysign,
    fabs,
    fma,
    odd_polynomial,
    signbit,
    sqrt,
)
from jitcore.backends.llvm.math.routine import Routine
from jitcore.toolchain.builder import Val


def _reduced_arcsin(a: Val) -> Val:
    """asin(a) up to a = 1/2, and acos(a) / 2 = asin(sqrt((1 - a) / 2)) from there on: the smaller argument."""
    folded = fma(a, -0.5, 0.5)
    return odd_polynomial(at_most(sqrt(folded), a), at_most(folded, a * a), ASIN)


@Routine
def arcsin(x: Val) -> Val:
    a = fabs(x)
    angle = _reduced_arcsin(a)
    return copysign((a > 0.5).select(fma(angle, -2, math.pi / 2), angle), x)


@Routine
def arccos(x: Val) -> Val:
    a = fabs(x)
    angle = copysign(_reduced_arcsin(a), x)
    return (a > 0.5).select(fma(angle, 2, choose(x < 0, math.pi, 0, x)), math.pi / 2 - angle)


def _plus_eighth_turns(angle: Val, eighths: Val) -> Val:
    high, low, _ = PI[angle.type.bits]
    return fma(eighths, high / 4, fma(eighths, low / 4, angle))


@Routine
def arctan(x: Val) -> Val:
    a = fabs(x)
    low, high = a < 0.5, a > 2
    t = low.select(a, high.select(-1, a - 1)) / low.select(1, high.select(a, a + 1))
    eighths = low.select(0, choose(high, 2, 1, x))
    return copysign(_plus_eighth_turns(odd_polynomial(t, t * t, ATAN), eighths), x)


@Routine
def arctan2(y: Val, x: Val) -> Val:
    a, b = fabs(y), fabs(x)
    steep = a > b
    small, large = steep.select(b, a), steep.select(a, b)
    diagonal = (small + small > large) | small.eq(math.inf)
    scale = choose(large > 1, 0.5, 1, x)  # so that the sum cannot overflow
    scaled = large * scale
    t = diagonal.select(fma(small, scale, -scaled), small) / diagonal.select(fma(small, scale, scaled), large)
    t = a.eq(b).select(0, t)  # for two zeros or two infinities
    angle, eighths = odd_polynomial(t, t * t, ATAN), choose(diagonal, 1, 0, x)
    eighths = steep.select(2 - eighths, eighths)
    left = signbit(x)
    return copysign(_plus_eighth_turns((steep ^ left).select(-angle, angle), left.select(4 - eighths, eighths)), y)
