"""Code written for Numba, and a function pointer that Numba and SciPy call."""

import math

import numba
import numpy as np
from scipy import LowLevelCallable, integrate

import jitcore


@numba.njit
def bell(x):
    return math.exp(-x * x)


@jitcore.jit(strict=True)
def bells(x):
    out = np.empty_like(x)
    for i in numba.prange(len(x)):
        out[i] = bell(x[i])
    return out


pointer = jitcore.jit(bell, strict=True).as_cfunc("float64(float64)")


@numba.njit
def midpoint_rule(stop, n):
    total = 0.0
    for i in range(n):
        total += pointer((i + 0.5) * stop / n)
    return total * stop / n


if __name__ == "__main__":
    areas = [
        bells(np.arange(0.005, 8, 0.01)).sum() * 0.01,
        midpoint_rule(8.0, 800),
        integrate.quad(LowLevelCallable(pointer), 0, 8)[0],
    ]
    np.testing.assert_allclose(areas, math.sqrt(math.pi) / 2)
    print(areas)
