"""Fit the kernel of a Gaussian process with SciPy's `minimize`, through a Cholesky factorisation and its solve."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

import jitcore


def covariance(length, noise, x):
    return np.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise**2 * np.eye(len(x))


def negative_log_likelihood(logs, x, y):
    factor = cho_factor(covariance(np.exp(logs[0]), np.exp(logs[1]), x))
    return 0.5 * y @ cho_solve(factor, y) + np.sum(np.log(np.diag(factor[0])))


if __name__ == "__main__":
    x = np.linspace(0, 20, 100)
    y = np.linalg.cholesky(covariance(1.5, 0.1, x)) @ np.random.default_rng(0).normal(size=len(x))
    fit = minimize(jitcore.value_and_grad(negative_log_likelihood), [0.0, 0.0], args=(x, y), jac=True)
    length, noise = np.exp(fit.x)
    print(f"length {length:.2f} and noise {noise:.3f}, after {fit.nfev} evaluations")
    np.testing.assert_allclose([length, noise], [1.5, 0.1], rtol=0.2)
