"""erf and erfc, each with one formula for the whole range, so that no lane computes an alternative."""

from __future__ import annotations

from jitcore.backends.llvm.math.coefficients import ERF, ERFC
from jitcore.backends.llvm.math.exponential import exp_of_sum, expm1_of_negative
from jitcore.backends.llvm.math.floats import at_most, by_width, copysign, exact_product, fabs, fma, polynomial
from jitcore.backends.llvm.math.routine import Routine
from jitcore.toolchain.builder import Val


@Routine
def erf(x: Val) -> Val:
    a = -at_most(fabs(x), by_width(x, 4, 6))
    return copysign(expm1_of_negative(fma(a, polynomial(-a, ERF), a)), x)


@Routine
def erfc(x: Val) -> Val:
    a = at_most(fabs(x), by_width(x, 10.1, 27.3))
    q = a / (a + 3)
    divisor = fma(a, 2, 1)
    # The exponent reaches the hundreds, so its rounding error would show. The divisor's goes along with it.
    exponent, lost = exact_product(-a, a)
    bell = exp_of_sum(exponent, lost + fma(a, -2, divisor - 1) / divisor)
    tail = fma(bell, polynomial(fma(q, 2, -1), ERFC) * q, bell) / divisor
    return (x < 0).select(2 - tail, tail)
