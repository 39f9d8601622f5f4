"""The gamma function and its kin: Stirling's series from 8 on, the recurrence below that, and reflection."""

from __future__ import annotations

import math

from jitcore.backends.llvm.math.coefficients import SIN_WIDE
from jitcore.backends.llvm.math.exponential import exp_of_sum
from jitcore.backends.llvm.math.floats import (
    at_most,
    copysign,
    exact_product,
    exact_sum,
    fabs,
    fma,
    is_integer,
    is_nan,
    odd_polynomial,
    polynomial,
)
from jitcore.backends.llvm.math.logarithm import exponent_origin, log, log1p, split_normal
from jitcore.backends.llvm.math.power import long_log
from jitcore.backends.llvm.math.special.coefficients import (
    DIGAMMA,
    DIGAMMA_ROOT,
    HALF_LOG_TWO_PI,
    LOG_GAMMA,
    STIRLING,
    TRIGAMMA,
)
from jitcore.backends.llvm.math.special.piecewise import Special, piecewise
from jitcore.toolchain.builder import Val

_LARGE = 8
_LEAST_STEP = -0.875  # below an integer. With this, little cancels on either side of the zeros at 1 and 2.


def _sin_pi(a: Val) -> Val:
    """For 0 <= a <= 1/2."""
    angle = a * math.pi
    return odd_polynomial(angle, angle * angle, SIN_WIDE)


def _off_integer(x: Val) -> Val:
    return x - x.intrinsic("roundeven")


def _is_pole(x: Val) -> Val:
    return (x <= 0) & is_integer(x)


def _reflects(x: Val) -> tuple[Val, Val]:
    """Whether x is too negative for the recurrence, and the argument that is then taken instead."""
    is_negative = x < _LEAST_STEP
    return is_negative, is_negative.select(-x, x)


def _stirling_rest(x: Val) -> Val:
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, STIRLING)


def _near_two(x: Val) -> tuple[Val, Val, Val, Val]:
    """p, q, m and a mask, where gamma(x) is exp(p q) over m in the lanes of the mask, and times m in the others."""
    n = (x - _LEAST_STEP).intrinsic("floor")
    t, product = x - n, (n < 1).select(fma(x, x, x), (n < 2).select(x, 1))
    for k in range(1, _LARGE - 1):
        product *= (n > k + 1).select(x - k, 1)
    return fma(t, t, t), polynomial(t, LOG_GAMMA), product, n < 2


@Special
def gammaln(x: Val) -> Val:
    is_negative, y = _reflects(x)

    def small() -> Val:
        p, q, product, divides = _near_two(y)
        logarithm = log(fabs(product))
        return fma(p, q, divides.select(0 - logarithm, logarithm))

    def large() -> Val:
        return fma(y - 0.5, log(y) - 1, _stirling_rest(y) + (HALF_LOG_TWO_PI[0] - 0.5))

    def reflected() -> Val:
        wave = y * _sin_pi(fabs(_off_integer(y))) * (1 / math.pi)
        return is_integer(x).select(math.inf, -log(wave, inline=False) - positive)

    positive = piecewise(y, (y < _LARGE, small), (y >= _LARGE, large))
    return piecewise(positive, (is_negative, reflected))


@Special
def gamma(x: Val) -> Val:
    is_negative, y = _reflects(x)

    def small() -> Val:
        p, q, product, divides = _near_two(y)
        core = exp_of_sum(*exact_product(p, q))
        return divides.select(core / copysign(product, y), core * product)

    def large() -> Val:
        # The exponent reaches the hundreds, so it needs twice the precision.
        z = at_most(y, 200)
        logarithm, logarithm_low = long_log(*split_normal(z, z.coerce(exponent_origin(z))))
        total, lost = exact_product(z - 0.5, logarithm)
        lost = fma(z - 0.5, logarithm_low, lost + HALF_LOG_TWO_PI[1])
        for term in (-z, z.coerce(HALF_LOG_TWO_PI[0]), _stirling_rest(z)):
            total, low = exact_sum(total, term)
            lost += low
        return exp_of_sum(total, lost)

    def reflected() -> Val:
        size = math.pi / (y * _sin_pi(fabs(_off_integer(y)))) / positive
        return is_integer(x).select(math.nan, is_integer(x.intrinsic("floor") * 0.5).select(size, -size))

    positive = piecewise(y, (y < _LARGE, small), (y >= _LARGE, large))
    return piecewise(positive, (is_negative, reflected))


@Special
def digamma(x: Val) -> Val:
    """One formula from 1 on. Its two terms have one sign, and both vanish at the zero."""
    a, (root, root_low) = fabs(x), DIGAMMA_ROOT
    steps = (a < 1) | (x < 0)
    y, gap = steps.select(a + 1, a), a - steps.select(a.coerce(root - 1), root) - root_low
    inverse = 1 / (y + 1)
    usual = fma(gap / y, polynomial(inverse, DIGAMMA), log1p(gap / root))

    def reflected() -> Val:
        off = _off_integer(a)
        cotangent = _sin_pi(0.5 - fabs(off)) / copysign(_sin_pi(fabs(off)), off)
        return is_integer(x).select(math.nan, (a < 2.0**-60).select(1 / a, fma(cotangent, math.pi, usual)))

    return piecewise(x.eq(math.inf).select(x, steps.select(usual - 1 / x, usual)), (x < 0, reflected))


@Special
def trigamma(x: Val) -> Val:
    a = fabs(x)
    steps = (a < 1) | (x < 0)
    y = steps.select(a + 1, a)
    inverse = 1 / y
    usual = fma(inverse * inverse, polynomial(1 / (y + 1), TRIGAMMA), inverse)

    def reflected() -> Val:
        ratio = math.pi / _sin_pi(fabs(_off_integer(a)))
        return fma(ratio, ratio, -usual)

    return piecewise(steps.select(usual + 1 / (x * x), usual), (x < 0, reflected))


def _in_order(a: Val, b: Val) -> tuple[Val, Val]:
    return (b < a).select(b, a), (b < a).select(a, b)


@Special
def betaln(a: Val, b: Val) -> Val:
    """For a large argument, the leading terms of Stirling's series are cancelled by hand, since floats would not."""
    p, q = _in_order(a, b)
    # A pole of gamma(p) that one of gamma(p + q) cancels leaves the beta function of these two, but for its sign.
    cancels = _is_pole(p) & (p > -(2.0**31)) & (q > 0) & is_integer(q) & (p + q <= 0)
    p, q = _in_order(cancels.select(1 - p - q, p), q)
    total = p + q
    is_large, is_infinite = (q >= _LARGE) & (total >= _LARGE), q.eq(math.inf) & (p < math.inf)

    def large() -> Val:
        share = p / total
        rest, falloff = _stirling_rest(q) - _stirling_rest(total), log1p(-share, inline=False)

        def one() -> Val:
            return fma(-p, log(total, inline=False), gammaln(p) + (fma(q - 0.5, falloff, p) + rest))

        def both() -> Val:
            small_terms = fma(log(q, inline=False), -0.5, rest + _stirling_rest(p) + HALF_LOG_TWO_PI[0])
            return fma(q, falloff, fma(p - 0.5, log(share, inline=False), small_terms))

        return piecewise(p, (p < _LARGE, one), (p >= _LARGE, both))

    def small() -> Val:
        return gammaln(p) + (gammaln(q) - gammaln(total))

    usual = piecewise(total, (~is_large & ~is_nan(total), small), (is_large, large))
    return (_is_pole(p) | _is_pole(q)).select(math.inf, is_infinite.select(-p * math.inf, usual))
