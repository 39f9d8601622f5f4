"""Large draws from a RandomState, and those that are made a slab at a time, have NumPy's numbers and final state."""

import math

import numpy as np
import pytest

import jitcore
from jitcore.ir.ops import stream
from jitcore.runtime import memory
from jitcore.runtime.random import twister_state
from jitcore.trace.numpy.random import twister_draws
from tests.passes.routines.checking import library_calls
from tests.support.compare import Tolerance, assert_matches, assert_same_call
from tests.support.forced import assert_forced_matches, thread_count

N = twister_draws.FEWEST + 1

compiles_them = pytest.mark.skipif(np.dtype("long") != np.int64, reason="NumPy draws where a long has 32 bits")


def legacy(skipped=0):
    rng = np.random.RandomState(7)
    rng.bytes(4 * skipped)
    return rng


def several(rng, n, high, scale):
    first = rng.randn(n), rng.randint(-3, high, n, np.int32), rng.normal(1, scale, (2, n))
    return *first, rng.uniform(scale, 2, n), rng.standard_normal()


@pytest.fixture(scope="module")
def compiled():
    return jitcore.jit(several, strict=True, size_optimizations=False)


@pytest.mark.parametrize(
    ("skipped", "n", "high", "scale"),
    [
        (0, N, 600, 0.5),  # the last number leaves another waiting
        (623, N + 1, 2**31, 3.0),
        (1, 624 * 16, -1, 1.0),
        (5, N, -2, 0.0),
        (5, 3, 9, 1.0),
        (5, N, -3, 1.0),
        (5, N, 9, -1.0),
        (5, N, 9, np.inf),
    ],
)
def test_one_program_serves_every_position_and_parameter(compiled, skipped, n, high, scale):
    with thread_count(3):
        assert_same_call(compiled, several, lambda: (legacy(skipped), n, high, scale), Tolerance.EXACT)


@compiles_them
def test_numpy_draws_next_to_nothing(compiled):
    assert max(library_calls(compiled, several, legacy(), 4 * N, 600, 0.5)) < 4 * N


def test_narrow_integers():
    def draws(rng):
        return rng.randint(-3, 70, 4 * N, np.int8), rng.randint(2**16, size=2 * N, dtype=np.uint16), rng.rand()

    assert_forced_matches(draws, legacy(5), tolerance=Tolerance.EXACT)


def test_the_functions_of_np_random():
    def draws(x):
        np.random.seed(3)
        return np.random.rand(3, N), np.random.choice(x, N), np.random.lognormal(size=N), np.random.exponential(2, N)

    assert_forced_matches(draws, np.arange(7.0)[::-2], tolerance=Tolerance.EXACT)


def test_another_bit_generator_is_left_to_numpy(compiled):
    assert_same_call(compiled, several, lambda: (np.random.RandomState(np.random.PCG64(0)), N, 9, 1.0), Tolerance.EXACT)


@compiles_them
def test_numpy_draws_again_if_another_thread_has_drawn(compiled, monkeypatch):
    rng, twin, snapshot, calls = legacy(), legacy(), twister_state._snapshot, []

    def interrupted(memory, state):
        if len(calls) == 1:
            memory[-1] += 1  # as a draw of one word does
        calls.append(state)
        return snapshot(memory, state)

    rng.bytes(4), twin.bytes(8)
    monkeypatch.setattr(twister_state, "_snapshot", interrupted)
    np.testing.assert_equal(compiled(rng, N, 9, 1.0), several(twin, N, 9, 1.0))


def test_a_draw_that_one_loop_reads_is_stored_a_slab_at_a_time(monkeypatch):
    def paths(rng, rows):
        best = rng.integers(0, 3 << 30, (rows, 3)).max(axis=1)
        shocks = rng.standard_normal(rows * 3, np.float32)
        return best, (shocks > 0).sum(), shocks.min(initial=0)

    monkeypatch.setattr(stream, "SLAB", 1001)
    compiled = jitcore.jit(paths, strict=True, size_optimizations=False, cache=False)
    for rows in (1, 333, 334, 2001):
        assert max(library_calls(compiled, paths, np.random.default_rng(0), rows)) <= 8 * 1001


ROWS, STEPS = 8000, 50


def highest_prices(rng, x):
    return (x * np.exp(np.cumsum(rng.normal(0.01, 0.1, (ROWS, STEPS)), axis=1))).max(axis=1)


def bootstrap(rng, x):
    return x[rng.integers(0, len(x), (ROWS, len(x)))].mean(axis=1)


def time_steps(rng, x):
    shocks, y = rng.exponential(2, (len(x), ROWS)), np.ones(ROWS)
    for t in range(1, len(x)):
        y = y * x[t] + shocks[t - 1]
    return y


def weighted(rng, x):
    return rng.choice([1, 2, 5], (ROWS, STEPS), p=[0.2, 0.3, 0.5]).sum(axis=1)


def mean_path(rng, x):
    paths = x * np.exp(np.cumsum(rng.normal(0.01, 0.1, (ROWS, STEPS)), axis=1))
    return paths.mean(axis=0)


def price(rng, x):
    shocks = rng.standard_normal(ROWS * STEPS)
    return np.maximum(np.exp(math.sqrt(x[0]) * shocks) - 1, 0).mean()


def test_an_error_between_a_draw_and_its_reader_leaves_the_generator_past_the_draw(monkeypatch):
    monkeypatch.setattr(stream, "SLAB", 20_000)
    compiled, ours, theirs = jitcore.jit(price, strict=True, cache=False), *map(np.random.default_rng, (0, 0))
    for fn, rng in ((compiled, ours), (price, theirs)):
        with pytest.raises(ValueError, match=r"domain|nonnegative"):
            fn(rng, -np.ones(STEPS))
    assert ours.bit_generator.state == theirs.bit_generator.state


@pytest.mark.parametrize("fn", [highest_prices, bootstrap, time_steps, weighted, mean_path, price])
def test_no_array_of_all_the_numbers_exists(fn, monkeypatch):
    monkeypatch.setattr(stream, "SLAB", 20_000)
    args = np.random.default_rng(0), np.linspace(0.5, 1, STEPS)
    compiled = assert_matches(fn, *args, loose=True, cache=False)
    memory.empty_pool()
    compiled(*args)
    assert memory.pooled_bytes() < ROWS * STEPS * 8 / 3  # each large block that the call used waits there


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_gradient_may_draw(make):
    def noisy(x, rng):
        return (x * rng.normal(size=x.shape)).sum()

    x = np.ones((2, N))
    np.testing.assert_array_equal(jitcore.grad(noisy)(x, make(0)), make(0).normal(size=x.shape))


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_arrays_as_parameters(make):
    def spread(rng, x, top):
        return rng.uniform(x, top), rng.lognormal(x, x[:1], (2, len(x)))

    compiled, x = jitcore.jit(spread, strict=True), np.linspace(0, 1, 2 * N)
    assert max(library_calls(compiled, spread, make(0), x, 2.0)) < x.nbytes / 2
    for bad in [(x, 0.5), (x, np.inf), (-x, 2.0)]:
        assert_same_call(compiled, spread, lambda bad=bad: (make(0), *bad), Tolerance.EXACT)


def test_a_choice_of_rows():
    def resampled(rng, table):
        return rng.choice(table, 2 * N)

    args = np.random.default_rng(0), np.arange(12.0).reshape(3, 4).T
    assert max(library_calls(jitcore.jit(resampled, strict=True), resampled, *args)) < 8 * N


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_fastmath_leaves_the_numbers_as_they_are(make):
    def moved(rng, x):
        return rng.normal(3, 0.1, N), rng.uniform(3, 3.7, N), rng.lognormal(x, 0.3), rng.uniform(x, 3.3)

    compiled = jitcore.jit(moved, strict=True, fastmath=True)
    assert_same_call(compiled, moved, lambda: (make(1), np.linspace(1, 2, N)), Tolerance.EXACT)
