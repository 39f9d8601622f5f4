"""`logpdf` and `logpmf` of the common distributions of `scipy.stats`, as formulas that fuse.

Each takes the arguments of SciPy's method. As there, it gives -inf outside the support, and NaN for bad parameters.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jitcore.trace.python.models.primitives import require_statically

_LOG_ROOT_TAU = math.log(math.tau) / 2


def _special() -> Any:
    import scipy.special

    return scipy.special


def _standardized(x: Any, loc: Any, scale: Any) -> Any:
    return (np.asarray(x, np.float64) - np.asarray(loc)) / np.asarray(scale)


def _density(standard: Any, scale: Any, is_outside: Any = False, is_valid: Any = True) -> Any:
    value = np.where(is_outside, -np.inf, standard - np.log(np.asarray(scale, np.float64)))
    return np.where(is_valid & (np.asarray(scale) > 0), value, np.nan)[()]


def _mass(value: Any, k: Any, most: Any, is_valid: Any) -> Any:
    return _density(value, 1.0, (k < 0) | (k > most) | (np.floor(k) < k), is_valid)


def norm(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return _density(-(_standardized(x, loc, scale) ** 2) / 2 - _LOG_ROOT_TAU, scale)


def halfnorm(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    z = _standardized(x, loc, scale)
    return _density(math.log(2) - _LOG_ROOT_TAU - z**2 / 2, scale, z < 0)


def lognorm(x: Any, s: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    z = _standardized(x, loc, scale)
    return _density(-((np.log(z) / s) ** 2) / 2 - np.log(s * z) - _LOG_ROOT_TAU, scale, z <= 0, s > 0)


def cauchy(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return _density(-2 * np.log(np.hypot(1, _standardized(x, loc, scale))) - math.log(math.pi), scale)


def halfcauchy(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    z = _standardized(x, loc, scale)
    return _density(math.log(2 / math.pi) - np.log1p(z**2), scale, z < 0)


def t(x: Any, df: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    z = _standardized(x, loc, scale)
    value = -_special().betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * np.log1p(z**2 / df)
    return _density(np.where(np.isinf(df), -(z**2) / 2 - _LOG_ROOT_TAU, value), scale, False, df > 0)


def laplace(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return _density(-np.abs(_standardized(x, loc, scale)) - math.log(2), scale)


def logistic(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    z = _standardized(x, loc, scale)
    return _density(-np.logaddexp(0, z) - np.logaddexp(0, -z), scale)


def uniform(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    z = _standardized(x, loc, scale)
    return _density(np.where(np.isnan(z), np.nan, 0), scale, (z < 0) | (z > 1))


def expon(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    z = _standardized(x, loc, scale)
    return _density(-z, scale, z < 0)


def gamma(x: Any, a: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    z, special = _standardized(x, loc, scale), _special()
    return _density(special.xlogy(a - 1.0, z) - z - special.gammaln(a), scale, z < 0, a > 0)


def invgamma(x: Any, a: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    z = _standardized(x, loc, scale)
    return _density(-(a + 1) * np.log(z) - 1 / z - _special().gammaln(a), scale, z <= 0, a > 0)


def chi2(x: Any, df: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return gamma(x, df / 2, loc, 2 * np.asarray(scale))


def beta(x: Any, a: Any, b: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    z, special = _standardized(x, loc, scale), _special()
    value = special.xlogy(a - 1.0, z) + special.xlog1py(b - 1.0, -z) - special.betaln(a, b)
    return _density(value, scale, (z < 0) | (z > 1), (a > 0) & (b > 0))


def weibull_min(x: Any, c: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    z = _standardized(x, loc, scale)
    return _density(np.log(c) + _special().xlogy(c - 1.0, z) - z**c, scale, z < 0, c > 0)


def poisson(k: Any, mu: Any, loc: Any = 0) -> Any:
    k, special = _standardized(k, loc, 1), _special()
    return _mass(special.xlogy(k, mu) - special.gammaln(k + 1) - mu, k, np.inf, mu >= 0)


def binom(k: Any, n: Any, p: Any, loc: Any = 0) -> Any:
    k, special = _standardized(k, loc, 1), _special()
    ways = special.gammaln(n + 1.0) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
    value = ways + special.xlogy(k, p) + special.xlog1py(n - k, -p)
    return _mass(value, k, n, (n >= 0) & (np.floor(n) == n) & (p >= 0) & (p <= 1))


def bernoulli(k: Any, p: Any, loc: Any = 0) -> Any:
    return binom(k, 1, p, loc)


def nbinom(k: Any, n: Any, p: Any, loc: Any = 0) -> Any:
    k, special = _standardized(k, loc, 1), _special()
    ways = special.gammaln(n + k) - special.gammaln(k + 1) - special.gammaln(n + 0.0)
    return _mass(ways + n * np.log(p) + special.xlog1py(k, -p), k, np.inf, (n > 0) & (p > 0) & (p <= 1))


def multivariate_normal(x: Any, mean: Any = None, cov: Any = 1.0) -> Any:
    """Like SciPy, it takes a number or a vector for a diagonal `cov`, and drops the axes of one element."""
    return _elliptical(x, mean, cov, lambda squares, size: -squares / 2 - size * _LOG_ROOT_TAU)


def multivariate_t(x: Any, loc: Any = None, shape: Any = 1.0, df: Any = 1) -> Any:
    def standard(squares: Any, size: Any) -> Any:
        scale = _special().gammaln((df + size) / 2) - _special().gammaln(df / 2) - size / 2 * np.log(df * math.pi)
        value = scale - (df + size) / 2 * np.log1p(squares / df)
        return np.where(np.isinf(df), -squares / 2 - size * _LOG_ROOT_TAU, value)

    if not df > 0:
        raise ValueError("'df' must be greater than zero.")
    return _elliptical(x, loc, shape, standard)


def _elliptical(x: Any, mean: Any, cov: Any, standard: Callable[[Any, Any], Any]) -> Any:
    """`standard` takes the squared lengths of the whitened points, and the number of their dimensions."""
    size = len(cov) if np.ndim(cov) else 1 if mean is None else np.size(mean)
    matrix = np.asarray(cov) if np.ndim(cov) == 2 else np.diag(np.full(size, cov))
    points = np.asarray(x)[..., None] if np.ndim(x) == 0 or (np.ndim(x) == 1 and size == 1) else np.asarray(x)
    low, offsets = np.linalg.cholesky(matrix), points - (0 if mean is None else np.asarray(mean))
    whitened = np.linalg.solve(low, offsets.reshape(-1, size).T)
    value = standard(np.sum(whitened**2, axis=0), size) - np.sum(np.log(np.diag(low)))
    return np.squeeze(value.reshape(offsets.shape[:-1]))[()]


def multinomial(x: Any, n: Any, p: Any) -> Any:
    k, chances, special = np.asarray(x, np.float64), np.asarray(p, np.float64), _special()
    if np.any(np.abs(chances.sum(-1) - 1) > 10 * np.finfo(np.result_type(np.asarray(p), np.float32)).eps):
        raise ValueError("the probabilities must add up to 1")  # what SciPy makes of these depends on its version
    value = special.gammaln(n + 1.0) + np.sum(special.xlogy(k, chances) - special.gammaln(k + 1), -1)
    is_outside = np.any((k < 0) | (np.floor(k) < k), -1) | (k.sum(-1) != n)
    return _density(value, 1.0, is_outside, np.all((chances >= 0) & (chances <= 1), -1) & (n >= 0))


class Frozen:
    """A distribution with its parameters. SciPy's own makes a copy of the distribution, and of its docstring."""

    def __init__(self, distribution: Any, /, *args: Any, **keywords: Any) -> None:
        self._distribution, self._args, self._keywords = distribution, args, keywords

    def __getattr__(self, name: str) -> Any:
        is_function = name.removeprefix("log") in ("pdf", "pmf", "cdf", "sf", "ppf", "isf")
        require_statically(
            is_function, "this attribute of a distribution that is frozen here", "pass it the parameters"
        )
        return lambda x: getattr(self._distribution, name)(x, *self._args, **self._keywords)
