"""Models and the transformations that are taken of them. With `jax.numpy` as `np`, JAX runs the same source."""

from collections.abc import Callable
from typing import NamedTuple

import numpy
import numpy as np


class Derivative(NamedTuple):
    transform: Callable  # takes jitcore, or an object with the same names for JAX's functions
    arguments: Callable  # takes a factor for the number of elements


def normal(*shape):
    return numpy.random.default_rng(shape).normal(size=shape)


def gaussian_process(theta, x, y):
    scale, length, noise = np.exp(theta)
    k = scale * np.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise * np.eye(len(x))
    return 0.5 * y @ np.linalg.solve(k, y) + 0.5 * np.linalg.slogdet(k)[1]


def gaussian_process_by_cholesky(theta, x, y):
    scale, length, noise = np.exp(theta)
    low = np.linalg.cholesky(scale * np.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise * np.eye(len(x)))
    return 0.5 * np.sum(np.linalg.solve(low, y) ** 2) + np.sum(np.log(np.diag(low)))


def hierarchical(q, group, y):
    mean, log_spread, effects = q[0], q[1], q[2:]
    return -0.5 * np.sum((y - mean - np.exp(log_spread) * effects[group]) ** 2) - 0.5 * np.sum(q**2)


def residuals(p, t, y):
    return p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t + p[3]) - y


def reaction_diffusion(u):
    return 100 * (np.roll(u, 1) - 2 * u + np.roll(u, -1)) + u - u**3


def logistic(w, x, y):
    z = x @ w
    return np.sum(np.logaddexp(0, z) - y * z)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def network(w, x, y):
    return np.sum((w[1] @ np.tanh(w[0] @ x) - y) ** 2)


def spectral(u, decay, target):
    for _ in range(8):
        u = np.fft.irfft2(np.fft.rfft2(u + 0.1 * (u - u**3)) * decay)
    return np.sum((u - target) ** 2)


def transport(x, y):
    return np.mean((np.sort(x, axis=1) - np.sort(y, axis=1)) ** 2)


def mixture(means, log_scales, x):
    z = -0.5 * ((x[:, None] - means) / np.exp(log_scales)) ** 2 - log_scales
    top = z.max(axis=1)
    return np.sum(top + np.log(np.exp(z - top[:, None]).sum(axis=1)))


def spectrum(a):
    return np.sum(np.log1p(np.linalg.eigh(a @ a.T)[0]))


def nonlinear_steps(u, steps):
    """Only its memory is measured."""
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.1 * np.sin(u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return np.sum(u**2)


def side(length, scale):
    return round(length * scale**0.5)


def _regression(scale):
    return numpy.zeros(3), normal(side(300, scale)), normal(side(300, scale)) ** 2


def _batch(size):
    return (normal(128, 64) / 8, normal(10, 128) / 8), normal(size, 64), normal(size, 10)


def _fields(n):
    return normal(n, n), numpy.cos(normal(n, n // 2 + 1)), normal(n, n)


def _mean_loss(j):
    return j.grad(lambda w, x, y: np.mean(j.vmap(network, (None, 0, 0))(w, x, y)))


DERIVATIVES = {
    "gaussian_process": Derivative(lambda j: j.value_and_grad(gaussian_process), _regression),
    "cholesky": Derivative(lambda j: j.value_and_grad(gaussian_process_by_cholesky), _regression),
    "hierarchical": Derivative(
        lambda j: j.value_and_grad(hierarchical),
        lambda k: (normal(202), numpy.arange(20000 * k) % 200, normal(20000 * k)),
    ),
    "tall_jacobian": Derivative(
        lambda j: j.jacobian(residuals), lambda k: (normal(4), normal(2000 * k), normal(2000 * k))
    ),
    "square_jacobian": Derivative(lambda j: j.jacobian(reaction_diffusion), lambda k: (normal(side(400, k)),)),
    "hessian": Derivative(
        lambda j: j.hessian(logistic), lambda k: (normal(30), normal(2000 * k, 30), normal(2000 * k))
    ),
    "hessian_vector": Derivative(
        lambda j: lambda x, v: j.jvp(j.grad(rosenbrock), (x,), (v,)),
        lambda k: (normal(10**5 * k), normal(10**5 * k) ** 2),
    ),
    "per_sample": Derivative(lambda j: j.vmap(j.grad(network), (None, 0, 0)), lambda k: _batch(128 * k)),
    "grad_of_vmap": Derivative(_mean_loss, lambda k: _batch(1024 * k)),
    "spectral": Derivative(lambda j: j.value_and_grad(spectral), lambda k: _fields(side(128, k))),
    "sorting": Derivative(
        lambda j: j.value_and_grad(transport), lambda k: (normal(50 * k, 1000), normal(50 * k, 1000) ** 2)
    ),
    "mixture": Derivative(
        lambda j: j.value_and_grad(mixture, (0, 1)), lambda k: (normal(8), normal(8), normal(20000 * k))
    ),
    "eigh": Derivative(lambda j: j.value_and_grad(spectrum), lambda k: (normal(side(150, k), side(150, k)),)),
}
