"""`math.lgamma` and `math.gamma` with CPython's bits, for scalar code: Lanczos's formula, rounded in its order."""

from __future__ import annotations

import math

import numpy as np

from jitcore.backends.llvm.math.floats import fabs, is_integer
from jitcore.backends.llvm.math.scalar import call_libm
from jitcore.backends.llvm.math.special.piecewise import Special, piecewise
from jitcore.toolchain.builder import Val
from jitcore.toolchain.types import F64, I64

# The sum for this g with 13 terms, as a ratio of polynomials, lowest power first.
_G = 6.02468004077673
_NUMERATOR = (
    23531376880.41076, 42919803642.6491, 35711959237.35567, 17921034426.03721, 6039542586.352028, 1439720407.3117216,
    248874557.86205417, 31426415.585400194, 2876370.6289353725, 186056.26539522348, 8071.672002365816,
    210.82427775157936, 2.5066282746310002,
)  # fmt: skip
_DENOMINATOR = tuple(np.poly(-np.arange(12))[::-1].tolist())  # x (x + 1) ... (x + 11)
_FACTORIALS = [float(math.factorial(n)) for n in range(23)]  # all that are exact
_TINY = 1e-20


def _sum(x: Val) -> Val:
    def ratio(*, in_inverse: bool) -> Val:
        parts = []
        for coefficients in (_NUMERATOR, _DENOMINATOR):
            total = x.coerce(0)
            for coefficient in coefficients if in_inverse else reversed(coefficients):
                total = (total / x if in_inverse else total * x) + coefficient
            parts.append(total)
        return parts[0] / parts[1]

    return piecewise(x, (x < 5, lambda: ratio(in_inverse=False)), (x >= 5, lambda: ratio(in_inverse=True)))


def _sin_pi(a: Val) -> Val:
    """For a positive argument."""
    turn = a - (a * 0.5).intrinsic("floor") * 2
    halves = (turn * 2).intrinsic("round")
    angle = halves.eq(2).select(1 - turn, turn - halves * 0.5) * math.pi
    is_odd = halves.eq(1) | halves.eq(3)
    wave = piecewise(a, (is_odd, lambda: call_libm("cos", angle)), (~is_odd, lambda: call_libm("sin", angle)))
    return halves.eq(3).select(-wave, wave)


def _log(x: Val) -> Val:
    return call_libm("log", x)


@Special
def cpython_lgamma(x: Val) -> Val:
    a = fabs(x)
    positive = _log(_sum(a)) - _G + (a - 0.5) * (_log(a + _G - 0.5) - 1)
    return piecewise(
        positive,
        (x < 0, lambda: math.log(math.pi) - _log(fabs(_sin_pi(a))) - _log(a) - positive),
        (a < _TINY, lambda: -_log(a)),
        (x.eq(1) | x.eq(2), lambda: x.coerce(0)),
        (a.eq(math.inf), lambda: a),
    )


@Special
def cpython_gamma(x: Val) -> Val:
    a, shift = fabs(x), _G - 0.5
    y = a + shift
    correction = (a > shift).select(y - a - shift, y - shift - a) * _G / y  # for the rounding of y
    growth, series, in_halves = call_libm("exp", y), _sum(a), a >= 140
    power = call_libm("pow", y, in_halves.select(a / 2 - 0.25, a - 0.5))
    again = in_halves.select(power, 1)

    def reflected() -> Val:
        r = -math.pi / _sin_pi(a) / a * growth / series
        return (a > 200).select(0 / -_sin_pi(a), (r - correction * r) / power / again)

    def factorial() -> Val:
        x.fn.module.table("math_factorials", F64, _FACTORIALS)
        return x.fn.symbol("math_factorials").at(x.to(I64) - 1, F64).load(F64)

    r = series / growth
    return piecewise(
        (x > 200).select(math.inf, (r + correction * r) * power * again),
        (x < 0, reflected),
        (a < _TINY, lambda: 1 / x),
        (is_integer(x) & (x > 0) & (x <= len(_FACTORIALS)), factorial),
    )
