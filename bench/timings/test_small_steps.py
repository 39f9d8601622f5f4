"""Loops around NumPy functions whose own overhead outweighs their work, beside NumPy and Numba.

Run `pytest bench/timings/test_small_steps.py --benchmark-columns=min`.
"""

import numpy as np
import pytest

import jitcore


def metropolis(rng, steps):
    x, chain = 0.0, np.empty(steps)
    for k in range(steps):
        proposal = x + rng.normal(0, 0.5)
        if rng.random() < np.exp((x * x - proposal * proposal) / 2):
            x = proposal
        chain[k] = x
    return chain


def median_filter(image):
    out = image.copy()
    for i in range(1, image.shape[0] - 1):
        for j in range(1, image.shape[1] - 1):
            out[i, j] = np.median(image[i - 1 : i + 2, j - 1 : j + 2])
    return out


def newton(starts):
    roots = np.empty_like(starts)
    for k in range(len(starts)):
        x = starts[k]
        for _ in range(8):
            jacobian = np.array([[2 * x[0], 2 * x[1]], [x[1], x[0]]])
            x = x - np.linalg.solve(jacobian, np.array([x[0] ** 2 + x[1] ** 2 - 4, x[0] * x[1] - 1]))
        roots[k] = x
    return roots


ARGUMENTS = {
    metropolis: lambda: (np.random.default_rng(0), 100_000),
    median_filter: lambda: (np.random.default_rng(0).random((100, 100)),),
    newton: lambda: (np.random.default_rng(0).random((1000, 2)) + np.array([2, 0]),),
}


@pytest.mark.parametrize("contestant", ["numpy", "numba", "jitcore"])
@pytest.mark.parametrize("function", ARGUMENTS, ids=lambda function: function.__name__)
def test_loop(function, contestant, fastest_call):
    compilers = {"numpy": lambda f: f, "numba": pytest.importorskip("numba").njit, "jitcore": jitcore.jit(strict=True)}
    build, fn = ARGUMENTS[function], compilers[contestant](function)
    np.testing.assert_allclose(fn(*build()), function(*build()), rtol=1e-9)
    fastest_call(function.__name__, fn, build, rounds=5)
