"""Fused dropout beside NumPy, `lambdify` beside SymPy's, and a C function pointer beside ctypes' and Numba's.

Run `pytest bench/timings/test_ecosystem.py --benchmark-columns=min`.
"""

import ctypes

import numpy as np
import pytest
import sympy as sp

import jitcore
from examples.dropout import dropout
from tests.support.compare import Tolerance, assert_same_call

POINTS = 10**6
CALLS = 10**5


@pytest.mark.parametrize("contestant", ["numpy", "jitcore"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_dropout(dtype, contestant, fastest_call):
    x = np.random.default_rng(0).random((4096, 1024), dtype)

    def build():
        return x, 0.1, np.random.default_rng(1)

    fn = dropout if contestant == "jitcore" else dropout.__wrapped__
    assert_same_call(fn, dropout.__wrapped__, build, Tolerance.EXACT)
    fastest_call(f"dropout {dtype}", fn, build, rounds=20)


def polynomial_field(q):
    """Its Jacobian has little arithmetic in each entry, so the time goes into storing the result."""
    envelope = sp.exp(-sum(x**2 for x in q))
    return [x * y * envelope + sp.sin(x) for x, y in zip(q, q[1:] + q[:1], strict=True)]


def coupled_oscillators(q):
    return [sum(sp.sin(x - y) / sp.sqrt((x - y) ** 2 + 1) for y in q) for x in q]


@pytest.mark.parametrize("contestant", ["sympy", "jitcore"])
@pytest.mark.parametrize("system", [polynomial_field, coupled_oscillators])
def test_jacobian(system, contestant, fastest_call):
    q = sp.symbols("q:10")
    jacobian = sp.Matrix(system(q)).jacobian(q)
    reference = sp.lambdify(q, jacobian, cse=True)
    fn = jitcore.lambdify(q, jacobian) if contestant == "jitcore" else reference
    points = np.random.default_rng(0).random((len(q), POINTS))
    np.testing.assert_allclose(fn(*points)[..., :1000], reference(*points[:, :1000]), atol=1e-12)
    fastest_call(f"10x10 Jacobian, {system.__name__}", fn, lambda: tuple(points), rounds=2)


@pytest.mark.parametrize("contestant", ["ctypes", "numba", "jitcore"])
def test_function_pointer(contestant, fastest_call):
    numba = pytest.importorskip("numba")

    def parabola(x):
        return x * (1 - x)

    pointer = {
        "ctypes": ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double),
        "numba": lambda f: numba.cfunc("float64(float64)")(f).ctypes,
        "jitcore": lambda f: jitcore.jit(f, strict=True).as_cfunc("float64(float64)"),
    }[contestant](parabola)

    @numba.njit
    def mean(n):
        total = 0.0
        for i in range(n):
            total += pointer((i + 0.5) / n)
        return total / n

    assert mean(CALLS) == pytest.approx(1 / 6)
    fastest_call(f"{CALLS} calls through a pointer", mean, lambda: (CALLS,))
