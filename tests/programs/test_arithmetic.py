"""Rounding: the same bits as NumPy element by element, accurate sums, and what `fastmath` changes."""

import math

import numpy as np
import pytest

import jitcore
from jitcore.api.jitted import Jitted
from jitcore.passes.options import Options
from jitcore.settings import Settings
from jitcore.toolchain import target
from tests.support.compare import assert_matches
from tests.support.forced import forced, thread_count

RNG = np.random.default_rng(0)


def formula(a, b, c):
    return (a * b + c) / 3 + np.sqrt(abs(a)) - (b + 1e3 - 1e3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic_has_numpys_bits(dtype):
    assert_matches(formula, *RNG.standard_normal((3, 1003)).astype(dtype), exact=True)


@pytest.mark.parametrize("fastmath", [False, True])
def test_only_fastmath_contracts(fastmath):
    settings = Settings(options=Options(fastmath=fastmath), target=target.AVX2)
    (kernel,) = Jitted(lambda a, b: a * b + a, settings).explain(np.ones(100), np.ones(100)).kernels
    assert ("vfmadd" in kernel.assembly) == fastmath


def test_fastmath_honours_nan_and_infinity():
    x = np.resize([np.nan, np.inf, -np.inf, 1.0, 0.0], 100)
    assert_matches(lambda x: (x * 0, x == x, np.isinf(x + 1), x.max(), x[1::5].sum()), x, fastmath=True)


def test_a_sum_written_as_a_loop_keeps_its_order():
    def add_up(x):
        total = 0.0
        for value in x:
            total += value
        return total, np.cumsum(x)

    x = RNG.standard_normal(5000) * 10.0 ** RNG.integers(-8, 9, 5000)
    assert_matches(add_up, x, exact=True)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_float32_sums_are_as_accurate_as_pairwise_summation(axis):
    x = np.full((2, 1_500_000) if axis else (1_500_000, 2), 0.1, np.float32)
    got = jitcore.jit(lambda x: x.sum(axis=axis), strict=True)(x)
    np.testing.assert_allclose(got, x.sum(axis=axis, dtype=np.float64), rtol=2e-6)


def test_reductions_have_the_same_bits_on_any_number_of_threads():
    compiled = forced(lambda x: (x.sum(), x.var(), x.sum(axis=0), x.sum(axis=1), x[x > 0].sum()))
    x = RNG.standard_normal((701, 301)) * 10.0 ** RNG.integers(-6, 7, (701, 301))
    runs = set()
    for count in (1, 2, 3, 7):
        with thread_count(count):
            runs.add(np.hstack(compiled(x)).tobytes())
    assert len(runs) == 1
    assert math.isclose(compiled(x)[0], math.fsum(x.flat), rel_tol=1e-12)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_sine_and_cosine_of_one_angle(dtype):
    def turn(x, y):
        return np.cos(x), np.sin(y), np.sin(x), np.cos(x[0]) + np.sin(x[0])

    x = np.array([*np.linspace(-50, 50, 37), 0, -0.0, 60000, np.inf, np.nan], dtype)
    assert_matches(turn, x, x[::-1].copy())


@pytest.mark.parametrize("dtype", ["u4", "u2", "u1"])
def test_a_narrowed_remainder_of_one_lane_writes_one_element(dtype):
    def shift(memory, distances):
        memory[:17] >>= distances

    assert_matches(shift, lambda: (np.full(25, 99, dtype), np.arange(17, dtype="u8") % 5))
