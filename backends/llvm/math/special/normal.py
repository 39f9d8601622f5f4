"""The tails of the normal distribution, and the inverses of the error function."""

from __future__ import annotations

import math

from jitcore.backends.llvm.math.exponential import exp_of_sum
from jitcore.backends.llvm.math.floats import at_most, exact_product, fabs, fma, polynomial, sqrt
from jitcore.backends.llvm.math.logarithm import log, log1p
from jitcore.backends.llvm.math.special.coefficients import ERFCX, ERFINV_CENTER, ERFINV_FAR_TAIL, ERFINV_TAIL
from jitcore.backends.llvm.math.special.piecewise import Special, piecewise
from jitcore.toolchain.builder import Val


def _falling_erfcx(a: Val) -> Val:
    """`erfcx(a)` for `a >= 0`, where it decreases from 1 and cannot overflow."""
    q = at_most(a, 1e300) / (at_most(a, 1e300) + 3)
    divisor = a + 0.5
    lost = (a < 1e300).select((a - (divisor - 0.5)) / divisor, 0)
    scaled = polynomial(fma(q, 2, -1), ERFCX) * q
    return fma(fma(scaled + 1, -lost, scaled), 0.5, 0.5) / divisor


@Special
def erfcx(x: Val) -> Val:
    falling = _falling_erfcx(fabs(x))
    return piecewise(falling, (x < 0, lambda: fma(exp_of_sum(*exact_product(x, x)), 2, -falling)))


@Special
def log_ndtr(x: Val) -> Val:
    scaled_tail = _falling_erfcx(fabs(x) * math.sqrt(0.5)) * 0.5
    return piecewise(
        x,
        (x <= 0, lambda: fma(x * -0.5, x, log(scaled_tail))),
        (x > 0, lambda: log1p(-(scaled_tail * exp_of_sum(*exact_product(x * -0.5, x))))),
    )


@Special
def _erfinv_ratio(rest: Val) -> Val:
    """erfinv(x) / x, given 1 - x^2. That keeps the digits which an x near 1 has lost."""
    w = -log(rest)

    def far_tail() -> Val:
        return rest.eq(0).select(math.inf, sqrt(w) * polynomial(log(w) - 5, ERFINV_FAR_TAIL))

    return piecewise(
        polynomial(w - 2, ERFINV_CENTER), (w > 6.25, lambda: polynomial(sqrt(w) - 4, ERFINV_TAIL)), (w > 36, far_tail)
    )


@Special
def erfinv(x: Val) -> Val:
    return x * _erfinv_ratio(fma(-x, x, 1))


@Special
def erfcinv(y: Val) -> Val:
    # Doubling comes last: `y + y` could overflow to +inf, and turn the NaN of a huge argument into an infinity.
    return (1 - y) * _erfinv_ratio(fma(y * -0.5, y, y) * 2)


@Special
def ndtri(p: Val) -> Val:
    return fma(p, 2, -1) * math.sqrt(2) * _erfinv_ratio(fma(p * -4, p, p * 4))
