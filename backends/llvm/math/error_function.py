"""erf and erfc, each with one formula for the whole range, so that no lane computes an alternative."""

from __future__ import annotations

from jitcore.backends.llvm.math.coefficients import ERF, ERFC
from jitcore.backends.llvm.math.exponential import exp_of_sum, expm1_of_negative
from jitcore.backends.llvm.math.floats import at_most, by_width, copysign, exact_product, fabs, fma, polynomial
from jitcore.backends.llvm.math.routine import Routine
from jitcore.native.builder import Val


@Routine
def erf(x: Val) -> Val:
    a = -at_most(fabs(x), by_width(x, 4, 6))
    return copysign(expm1_of_negative(fma(a, polynomial(-a, ERF), a)), x)


@Routine
def erfc(x: Val) -> Val:
    a = at_most(fabs(x), by_width(x, 10.1, 27.3))
    q = a / (a + 3)
    bell = exp_of_sum(*exact_product(-a, a))  # the exponent reaches the hundreds, so its rounding would show
    tail = fma(bell, polynomial(q, ERFC) * q, bell) / fma(a, 2, 1)
    return (x < 0).select(2 - tail, tail)
