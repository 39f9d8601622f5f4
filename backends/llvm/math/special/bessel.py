"""Bessel functions of orders 0 and 1: a polynomial near zero, and a corrected asymptotic form beyond it."""

from __future__ import annotations

import math

from jitcore.backends.llvm.math.coefficients import Table
from jitcore.backends.llvm.math.exponential import exp
from jitcore.backends.llvm.math.floats import at_most, exact_product, fabs, flip_sign, fma, polynomial, sign_of, sqrt
from jitcore.backends.llvm.math.special import coefficients as c
from jitcore.backends.llvm.math.special.piecewise import Special, piecewise
from jitcore.backends.llvm.math.trigonometric import sin_and_cos
from jitcore.toolchain.builder import Val

_I_ASYMPTOTIC, _J_ASYMPTOTIC = 8, 4  # where the asymptotic forms take over


def _modified(x: Val, order: int, *, is_scaled: bool) -> Val:
    a = fabs(x)

    def near() -> Val:
        square, lost = exact_product(a, a)
        factor = polynomial(square, (c.I0_NEAR, c.I1_NEAR)[order])
        # The slope magnifies the rounding of the square. It is about this multiple of the mean slope.
        series = fma(square, factor, fma(lost * fma(a, 0.33, 0.8), factor, 1))
        value = series * a * 0.5 if order else series
        return value * exp(-a) if is_scaled else value

    def far() -> Val:
        scaled = polynomial(1 / a, (c.I0_FAR, c.I1_FAR)[order]) / sqrt(a)
        return scaled if is_scaled else scaled * exp(a)

    size = piecewise(a, (a <= _I_ASYMPTOTIC, near), (a > _I_ASYMPTOTIC, far))
    return flip_sign(size, sign_of(x)) if order else size


@Special
def i0(x: Val) -> Val:
    return _modified(x, 0, is_scaled=False)


@Special
def i0e(x: Val) -> Val:
    return _modified(x, 0, is_scaled=True)


@Special
def i1(x: Val) -> Val:
    return _modified(x, 1, is_scaled=False)


@Special
def i1e(x: Val) -> Val:
    return _modified(x, 1, is_scaled=True)


def _near_origin(a: Val, zero: tuple[float, float], table: Table) -> Val:
    """A polynomial with the first zero factored out, so that the relative error stays small beside that zero."""
    return (zero[0] - a + zero[1]) * (a + zero[0]) * polynomial(a * a, table)


def _hankel(a: Val, order: int) -> Val:
    """Hankel's expansion. Sums of a sine and a cosine shift its phase, so a large argument is never rounded."""
    inverse, (sine, cosine) = 1 / a, sin_and_cos(a)
    square = inverse * inverse
    p = fma(square, polynomial(square, (c.J0_COSINE, c.J1_COSINE)[order]), 1)
    q = inverse * polynomial(square, (c.J0_SINE, c.J1_SINE)[order])
    first, second = (sine - cosine, sine + cosine) if order else (sine + cosine, cosine - sine)
    return fma(p, first, q * second) * sqrt(inverse * (1 / math.pi))


@Special
def j0(x: Val) -> Val:
    a = fabs(x)

    def near() -> Val:
        return (a < 1e-8).select(1, at_most(_near_origin(a, c.J0_ROOT, c.J0_NEAR), 1))

    return piecewise(a, (a <= _J_ASYMPTOTIC, near), (a > _J_ASYMPTOTIC, lambda: _hankel(a, 0)))


@Special
def j1(x: Val) -> Val:
    a = fabs(x)
    near, far = lambda: a * _near_origin(a, c.J1_ROOT, c.J1_NEAR), lambda: _hankel(a, 1)
    return flip_sign(piecewise(a, (a <= _J_ASYMPTOTIC, near), (a > _J_ASYMPTOTIC, far)), sign_of(x))
