"""Pullbacks of the element-wise functions that are left to the library."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jitcore.trace.python.models.derivatives.common import gated, like, pullback_of
from jitcore.trace.python.models.primitives import require_statically

_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)


def _times(g: Any, slope: Any, x: Any) -> Any:
    """What `g` gives `x`. A slope may be infinite or NaN where `g` is zero, as for an element that is not used."""
    return like(gated(g, g * slope), x, 0)


def _special() -> Any:
    import scipy.special

    return scipy.special


def _by_last(slope: Callable[..., Any], y: Any, g: Any, *args: Any) -> Any:
    return _times(g, slope(y, *args), args[-1])


def _incomplete_gamma(y: Any, a: Any, x: Any) -> Any:
    return np.exp(_special().xlogy(a - 1.0, x) - x - _special().gammaln(a))


def _incomplete_beta(y: Any, a: Any, b: Any, x: Any) -> Any:
    special = _special()
    return np.exp(special.xlogy(a - 1.0, x) + special.xlog1py(b - 1.0, -x) - special.betaln(a, b))


def _bessel(name: str, below: float, above: float, y: Any, order: Any, x: Any) -> Any:
    """A weighted sum of the functions of the two neighbouring orders."""
    function = getattr(_special(), name)
    return below * function(order - 1, x) + above * function(order + 1, x)


# From the result and the arguments to the slope by the last of those. These are compiled if they are real.
_OF_COMPLEX: dict[str, Callable[..., Any]] = {
    "sin": lambda y, z: np.cos(z),
    "cos": lambda y, z: -np.sin(z),
    "tan": lambda y, z: 1 / np.cos(z) ** 2,
    "sinh": lambda y, z: np.cosh(z),
    "cosh": lambda y, z: np.sinh(z),
    "tanh": lambda y, z: 1 / np.cosh(z) ** 2,
    "arcsin": lambda y, z: 1 / np.cos(y),
    "arccos": lambda y, z: -1 / np.sin(y),
    "arctan": lambda y, z: 1 / (1 + z * z),
    "arcsinh": lambda y, z: 1 / np.cosh(y),
    "arccosh": lambda y, z: 1 / np.sinh(y),
    "arctanh": lambda y, z: 1 / (1 - z * z),
    "log1p": lambda y, z: 1 / (1 + z),
    "expm1": lambda y, z: np.exp(z),
    "erf": lambda y, z: np.exp(-z * z) * _TWO_OVER_ROOT_PI,
    "erfc": lambda y, z: -np.exp(-z * z) * _TWO_OVER_ROOT_PI,
    "gamma": lambda y, z: y * _special().digamma(z),
}
COMPILED_IF_REAL = frozenset(_OF_COMPLEX)
_SLOPES: dict[str, Callable[..., Any]] = {
    "jv": functools.partial(_bessel, "jv", 0.5, -0.5),
    "yv": functools.partial(_bessel, "yv", 0.5, -0.5),
    "iv": functools.partial(_bessel, "iv", 0.5, 0.5),
    "kv": functools.partial(_bessel, "kv", -0.5, -0.5),
    "ive": lambda y, order, x: _bessel("ive", 0.5, 0.5, y, order, _real(x)) - np.sign(x) * y,
    "kve": lambda y, order, x: _bessel("kve", -0.5, -0.5, y, order, x) + y,
    "y0": lambda y, x: -_special().y1(x),
    "y1": lambda y, x: _special().y0(x) - y / x,
    "k0": lambda y, x: -_special().k1(x),
    "k1": lambda y, x: -_special().k0(x) - y / x,
    "k0e": lambda y, x: y - _special().k1e(x),
    "k1e": lambda y, x: y - _special().k0e(x) - y / x,
    "gammainc": _incomplete_gamma,
    "gammaincc": lambda y, a, x: -_incomplete_gamma(y, a, x),
    "gammaincinv": lambda y, a, p: 1 / _incomplete_gamma(p, a, y),
    "betainc": _incomplete_beta,
    "betaincinv": lambda y, a, b, p: 1 / _incomplete_beta(p, a, b, y),
    "stdtr": lambda y, df, t: np.exp(-(df + 1) / 2 * np.log1p(t * t / df) - _special().betaln(df / 2, 0.5)) / df**0.5,
    "cosm1": lambda y, x: -np.sin(x),
    "loggamma": lambda y, z: _special().digamma(z),
    "scipy.special.zeta": lambda y, s, q: -s * _special().zeta(s + 1, q),
    "exp1": lambda y, x: -np.exp(-x) / x,
    "expi": lambda y, x: np.exp(x) / x,
    "expn": lambda y, n, x: -_special().expn(n - 1, x),
    "dawsn": lambda y, x: 1 - 2 * x * y,
    "erfi": lambda y, z: np.exp(z * z) * _TWO_OVER_ROOT_PI,
    "wofz": lambda y, z: 1j * _TWO_OVER_ROOT_PI - 2 * z * y,
    "hyp1f1": lambda y, a, b, x: a / b * _special().hyp1f1(a + 1, b + 1, x),
    "hyp2f1": lambda y, a, b, c, x: a * b / c * _special().hyp2f1(a + 1, b + 1, c + 1, x),
}

for _name, _slope in (_OF_COMPLEX | _SLOPES).items():
    _position = 1 if isinstance(_slope, functools.partial) else _slope.__code__.co_argcount - 2
    pullback_of(_name, _position)(functools.partial(_by_last, _slope))


def _real(x: Any) -> Any:
    require_statically(not np.iscomplexobj(x), "`ive` of a complex number", "scale `iv` yourself")
    return x


@pullback_of("scipy.special.lambertw")
def _lambertw(w: Any, g: Any, z: Any, k: Any = 0, tol: Any = None) -> Any:
    return _times(g, np.exp(-w) / (1 + w), z)


@pullback_of("beta", 0, 1)
def _beta(y: Any, g: Any, a: Any, b: Any) -> Any:
    from scipy.special import digamma

    return _times(g, y * (digamma(a) - digamma(a + b)), a), _times(g, y * (digamma(b) - digamma(a + b)), b)


@pullback_of("poch", 0, 1)
def _poch(y: Any, g: Any, z: Any, m: Any) -> Any:
    from scipy.special import digamma

    return _times(g, y * (digamma(z + m) - digamma(z)), z), _times(g, y * digamma(z + m), m)
