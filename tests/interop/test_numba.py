"""Code written for Numba compiles as it stands, and Numba calls ours."""

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_matches

numba = pytest.importorskip("numba", reason="needs the numba extra: pip install '.[numba]'")


@numba.njit
def cube(x):
    return x * x * x


def test_helpers_are_inlined_and_prange_is_threaded():
    def cubes(x):
        out = np.empty_like(x)
        for i in numba.prange(len(x)):
            out[i] = cube(x[i])
        return out

    x = np.linspace(0, 1, 9)
    report = assert_matches(cubes, x, exact=True, size_optimizations=False).explain(x)
    assert not report.library_calls
    assert "threaded" in str(report)


def test_a_numba_function_can_be_jitted():
    @numba.njit(parallel=True)
    def total(x):
        result = 0.0
        for index in numba.pndindex(x.shape):
            result += x[index]
        return result

    assert jitcore.jit(total, strict=True)(np.ones((3, 4))) == 12


def test_numba_calls_a_pointer_without_the_gil():
    square = jitcore.jit(lambda x: x * x, strict=True).as_cfunc(numba.float64(numba.float64))

    @numba.njit(nogil=True)
    def total(n):
        result = 0.0
        for i in range(n):
            result += square(i + 0.5)
        return result

    assert total(100) == ((np.arange(100) + 0.5) ** 2).sum()
