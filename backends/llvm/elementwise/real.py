"""Operations on real floats."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np

from jitcore.backends.llvm.math import (
    division,
    error_function,
    exponential,
    inverse_trigonometric,
    logarithm,
    power,
    roots,
    trigonometric,
)
from jitcore.backends.llvm.math.floats import (
    bits_of,
    copysign,
    fabs,
    from_bits,
    is_finite,
    is_inf,
    is_nan,
    sign_of,
    signbit,
    sqrt,
)
from jitcore.backends.llvm.math.routine import Routine
from jitcore.backends.llvm.math.special import bessel, gamma, normal
from jitcore.toolchain.builder import Val
from jitcore.toolchain.types import F16, F32


def _sign(x: Val) -> Val:
    return (x > 0).select(1, (x < 0).select(-1, fabs(x)))


def _heaviside(x: Val, at_zero: Val) -> Val:
    return x.eq(0).select(at_zero, (x > 0).select(1, (x < 0).select(0, x)))


def _nextafter(x: Val, toward: Val) -> Val:
    a, b = (x.to(F32), toward.to(F32)) if x.type.element is F16 else (x, toward)
    bits = bits_of(x)
    stepped = a.eq(0).select(sign_of(toward) | 1, ((a < b) ^ (a < 0)).select(bits + 1, bits - 1))
    # The two differ for zeros of opposite sign. In half precision, NumPy gave the first until version 2.5.
    keeps_first = x.type.element is F16 and not np.signbit(np.nextafter(np.float16(0.0), np.float16(-0.0)))
    unmoved = x if keeps_first else toward
    return (is_nan(a) | is_nan(b)).select(math.nan, a.eq(b).select(unmoved, from_bits(stepped)))


def _scaled_by(numerator: float, denominator: float) -> Callable[[Val], Val]:
    def scale(x: Val) -> Val:
        scalar = np.float32 if x.type.bits == 32 else np.float64  # NumPy divides in the operand's precision
        return x * float(scalar(numerator) / scalar(denominator))

    return scale


# What the caller's fastmath flags apply to.
ARITHMETIC: dict[str, Callable[..., Val]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
}

# These take float16 as it is. All others take it widened to float32.
BITWISE: dict[str, Callable[..., Val]] = {
    **dict.fromkeys(["positive", "conjugate"], lambda x: x),
    "signbit": signbit,
    "nextafter": _nextafter,
}

SMALL: dict[str, Callable[..., Val]] = {
    "negative": operator.neg,
    **dict.fromkeys(["absolute", "fabs"], fabs),
    "sign": _sign,
    "sqrt": sqrt,
    "copysign": copysign,
    "heaviside": _heaviside,
    "scalar_multiply": operator.mul,
    "gate": lambda g, x: g.eq(0).select(0, x),
    # The inner selects are x86's max and min, which give the second operand beside a NaN or an equal zero.
    "maximum": lambda a, b: is_nan(a).select(a, (a > b).select(a, b)),
    "minimum": lambda a, b: is_nan(a).select(a, (a < b).select(a, b)),
    "fmax": lambda a, b: is_nan(b).select(a, (a > b).select(a, b)),
    "fmin": lambda a, b: is_nan(b).select(a, (a < b).select(a, b)),
    "floor": lambda x: x.intrinsic("floor"),
    "ceil": lambda x: x.intrinsic("ceil"),
    "trunc": lambda x: x.intrinsic("trunc"),
    "rint": lambda x: x.intrinsic("roundeven"),
    "isnan": is_nan,
    "isinf": is_inf,
    "isfinite": is_finite,
    "equal": Val.eq,
    "not_equal": Val.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    **dict.fromkeys(["deg2rad", "radians"], _scaled_by(math.pi, 180)),
    **dict.fromkeys(["rad2deg", "degrees"], _scaled_by(180, math.pi)),
}

ROUTINES: dict[str, Routine] = {
    "floor_divide": division.floor_divide,
    "remainder": division.remainder,
    "fmod": division.fmod,
    "power": power.power,
    "cbrt": roots.cbrt,
    "hypot": roots.hypot,
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expit": exponential.expit,
    "expm1": exponential.expm1,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "tanh": exponential.tanh,
    "log": logarithm.log,
    "log2": logarithm.log2,
    "log10": logarithm.log10,
    "log1p": logarithm.log1p,
    "logaddexp": logarithm.logaddexp,
    "logaddexp2": logarithm.logaddexp2,
    "arcsinh": logarithm.arcsinh,
    "arccosh": logarithm.arccosh,
    "arctanh": logarithm.arctanh,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "arcsin": inverse_trigonometric.arcsin,
    "arccos": inverse_trigonometric.arccos,
    "arctan": inverse_trigonometric.arctan,
    "arctan2": inverse_trigonometric.arctan2,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
    **{name: getattr(gamma, name) for name in ("gamma", "gammaln", "digamma", "trigamma", "betaln")},
    **{name: getattr(normal, name) for name in ("erfcx", "log_ndtr", "erfinv", "erfcinv", "ndtri")},
    **{name: getattr(bessel, name) for name in ("i0", "i0e", "i1", "i1e", "j0", "j1")},
}
