"""Arrays of normal numbers, integers and their like are NumPy's, and leave the generator as NumPy does."""

import numpy as np
import pytest

import jitcore
from jitcore.runtime.random import pcg64
from tests.support.compare import Tolerance, assert_same_call
from tests.support.forced import assert_forced_matches, thread_count

N = 100_001  # enough to reach the tails of the ziggurats, and odd, so that half a word is left over


def seeded():
    return np.random.default_rng(7)


def test_each_ziggurat_on_threads_and_in_lanes():
    def draws(rng):
        return rng.lognormal(1, 0.5, N), rng.standard_normal((3, N), np.float32), rng.exponential(2.5, size=N)

    assert_forced_matches(draws, seeded(), tolerance=Tolerance.EXACT)


def integers(rng, low, high, n):
    return rng.integers(low, high, n, np.int32), rng.random(n, np.float32)


@pytest.fixture(scope="module")
def compiled():
    function = jitcore.jit(integers, strict=True, size_optimizations=False)
    function(seeded(), 0, 10, 1)
    return function


@pytest.fixture
def rounds(monkeypatch):
    """The units that each round has taken."""
    taken, jump = [], pcg64.jump
    monkeypatch.setattr(pcg64, "jump", lambda steps: taken.append(steps) or jump(steps))
    return lambda: [steps for steps in taken if 4096 < steps < 2**64 and steps != 512 * pcg64.BLOCKS]


@pytest.mark.parametrize(
    ("low", "high", "n", "is_compiled"),
    [
        (0, 10, N, True),
        (-(2**31), 2**20, N, True),  # every other attempt fails
        (-(2**31), 2**31 - 1, 16_385, True),
        (5, 6, N, True),
        (0, 10, 0, False),
        (0, 10, -1, False),
        (3, 3, N, False),
        (0, 2**31 + 1, N, False),
    ],
)
def test_one_program_serves_all_bounds_and_sizes(compiled, rounds, low, high, n, is_compiled):
    with thread_count(3):
        assert_same_call(compiled, integers, lambda: (seeded(), low, high, n), Tolerance.EXACT)
    assert bool(rounds()) == is_compiled


def test_a_draw_may_end_anywhere_in_a_chunk():
    def normals(rng, n):
        return rng.standard_normal(n, np.float32)

    compiled = jitcore.jit(normals, strict=True, size_optimizations=False)
    for n in range(17_000, 18_024):
        ours, theirs = np.random.default_rng(n % 3), np.random.default_rng(n % 3)
        assert (compiled(ours, n)[-1], ours.random()) == (normals(theirs, n)[-1], theirs.random())


def test_a_round_is_dropped_if_another_thread_has_drawn(compiled, monkeypatch):
    rng, twin, walk = seeded(), seeded(), pcg64._walk

    def interrupted(*args):
        monkeypatch.undo()
        rng.random()
        return walk(*args)

    monkeypatch.setattr(pcg64, "_walk", interrupted)
    twin.random()
    np.testing.assert_equal(compiled(rng, 0, 10, N), integers(twin, 0, 10, N))


def test_a_choice_is_gathered_by_the_draw():
    def resample(rng, x):
        return rng.choice(x, N)

    assert_forced_matches(resample, seeded(), np.arange(7.0)[::-2], tolerance=Tolerance.EXACT)


def with_arrays(rng, x, p):
    return rng.normal(x, p, (5000, 4)), rng.choice(x, (2, 10_000), p=p), rng.choice(4, 20_000, True, p)


def test_arrays_as_parameters():
    compiled, x = jitcore.jit(with_arrays, strict=True), np.arange(4) * 3
    for p in ([0.1, 0, 0.6, 0.3], [0.1, 0.1, 0.1, 0.1], [0.5, -0.0, 0.5, 0], [np.nan, 0, 0, 1]):
        assert_same_call(compiled, with_arrays, lambda p=p: (seeded(), x, np.array(p)), Tolerance.EXACT)
    assert compiled.explain(seeded(), x, np.ones(4)).library_calls.count("advance") == 3
