"""Pullbacks of the element-wise functions that are left to the library."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jitcore.trace.python.models.derivatives.common import constant, gated, like, pullback_of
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
    "gammainccinv": lambda y, a, p: -1 / _incomplete_gamma(p, a, y),
    "pdtr": lambda y, k, mean: -_incomplete_gamma(y, np.floor(k) + 1, mean),
    "pdtrc": lambda y, k, mean: _incomplete_gamma(y, np.floor(k) + 1, mean),
    "chdtr": lambda y, df, x: _incomplete_gamma(y, df / 2, x / 2) / 2,
    "chdtrc": lambda y, df, x: -_incomplete_gamma(y, df / 2, x / 2) / 2,
    "betaincc": lambda y, a, b, x: -_incomplete_beta(y, a, b, x),
    "gammaincinv": lambda y, a, p: 1 / _incomplete_gamma(p, a, y),
    "betainc": _incomplete_beta,
    "betaincinv": lambda y, a, b, p: 1 / _incomplete_beta(p, a, b, y),
    "stdtr": lambda y, df, t: np.exp(-(df + 1) / 2 * np.log1p(t * t / df) - _special().betaln(df / 2, 0.5)) / df**0.5,
    "yn": functools.partial(_bessel, "yv", 0.5, -0.5),
    "kn": functools.partial(_bessel, "kv", -0.5, -0.5),
    "ellipk": lambda y, m: math.pi / 8 * _special().hyp2f1(1.5, 1.5, 2.0, m),
    "ellipe": lambda y, m: -math.pi / 8 * _special().hyp2f1(0.5, 1.5, 2.0, m),
    "spence": lambda y, x: np.where(x == 1, (x - 3) / 2, np.log(x) / (1 - x)),
    "exp10": lambda y, x: y * math.log(10),
    "pseudo_huber": lambda y, delta, r: r / np.hypot(1, r / delta),
    "eval_legendre": lambda y, n, x: (n + 1) / 2 * _special().eval_jacobi(np.maximum(n - 1, 0), 1, 1, x) * (n > 0),
    "eval_chebyt": lambda y, n, x: n * _special().eval_chebyu(n - 1, x),
    "eval_hermite": lambda y, n, x: 2 * n * _special().eval_hermite(np.maximum(n - 1, 0), x),
    "eval_hermitenorm": lambda y, n, x: n * _special().eval_hermitenorm(np.maximum(n - 1, 0), x),
    "eval_laguerre": lambda y, n, x: -_special().eval_genlaguerre(n - 1, 1, x),
    "eval_genlaguerre": lambda y, n, alpha, x: -_special().eval_genlaguerre(n - 1, alpha + 1, x),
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


@pullback_of("gammainc", 0, 1)
def _gammainc(y: Any, g: Any, a: Any, x: Any) -> Any:
    return _times(g, _by_shape(a, x), a), _times(g, _incomplete_gamma(y, a, x), x)


@pullback_of("gammaincc", 0, 1)
def _gammaincc(y: Any, g: Any, a: Any, x: Any) -> Any:
    return _gammainc(y, -g, a, x)


def _by_shape(a: Any, x: Any) -> Any:
    """The slope of `gammainc` by `a`: from its series for a small `x`, and from a continued fraction for the others.

    Both are evaluated from the tail, each beside its own derivative. Near the mean they need some sqrt(a) terms.
    """
    special, shape = _special(), np.broadcast_shapes(np.shape(a), np.shape(x))
    series, by_series, fraction, by_fraction = np.ones(shape), np.zeros(shape), np.ones(shape), np.zeros(shape)
    largest = np.max(np.where((a > 0) & (a < np.inf), constant(a), 0), initial=0)
    for k in range(100 + int(9 * math.sqrt(largest)), 0, -1):
        series, by_series = 1 + x / (a + k) * series, x / (a + k) * (by_series - series / (a + k))
        ratio = k * (k - a) / fraction
        fraction, by_fraction = x + 2 * k - 1 - a - ratio, (k + ratio * by_fraction) / fraction - 1
    weight = np.exp(special.xlogy(a, x) - x - special.gammaln(a))
    below = (series * (np.log(x) - special.digamma(a + 1.0)) + by_series) / a
    above = (by_fraction / fraction - np.log(x) + special.digamma(a + 0.0)) / fraction
    return np.where((x == 0) | (x == np.inf), 0, weight * np.where(x < a + 1, below, above))


@pullback_of("airy")
def _airy(y: Any, g: Any, z: Any) -> Any:
    return _times(g[0], y[1], z) + _times(g[1], z * y[0], z) + _times(g[2], y[3], z) + _times(g[3], z * y[2], z)


@pullback_of("sici")
def _sici(y: Any, g: Any, x: Any) -> Any:
    return _times(g[0], np.sinc(x / math.pi), x) + _times(g[1], np.cos(x) / x, x)


@pullback_of("fresnel")
def _fresnel(y: Any, g: Any, z: Any) -> Any:
    return _times(g[0], np.sin(math.pi / 2 * z * z), z) + _times(g[1], np.cos(math.pi / 2 * z * z), z)


@pullback_of("voigt_profile", 0, 1, 2)
def _voigt_profile(y: Any, g: Any, x: Any, sigma: Any, gamma: Any) -> Any:
    z, scale = (x + 1j * gamma) / (sigma * math.sqrt(2)), 2 * math.sqrt(math.pi) * sigma**2
    slope = (1j * _TWO_OVER_ROOT_PI - 2 * z * _special().wofz(z)) / scale
    by_sigma = -y / sigma - math.sqrt(2) * (slope * z).real
    return _times(g, slope.real, x), _times(g, by_sigma, sigma), _times(g, -slope.imag, gamma)


@pullback_of("owens_t", 0, 1)
def _owens_t(y: Any, g: Any, h: Any, a: Any) -> Any:
    by_h = -np.exp(-h * h / 2) * _special().erf(a * h / math.sqrt(2)) / math.sqrt(8 * math.pi)
    return _times(g, by_h, h), _times(g, np.exp(-h * h * (1 + a * a) / 2) / (math.tau * (1 + a * a)), a)


@pullback_of("binom", 0, 1)
def _binom(y: Any, g: Any, n: Any, k: Any) -> Any:
    from scipy.special import digamma

    rest = digamma(n - k + 1.0)
    return _times(g, y * (digamma(n + 1.0) - rest), n), _times(g, y * (rest - digamma(k + 1.0)), k)


@pullback_of("beta", 0, 1)
def _beta(y: Any, g: Any, a: Any, b: Any) -> Any:
    from scipy.special import digamma

    return _times(g, y * (digamma(a) - digamma(a + b)), a), _times(g, y * (digamma(b) - digamma(a + b)), b)


@pullback_of("poch", 0, 1)
def _poch(y: Any, g: Any, z: Any, m: Any) -> Any:
    from scipy.special import digamma

    return _times(g, y * (digamma(z + m) - digamma(z)), z), _times(g, y * digamma(z + m), m)
