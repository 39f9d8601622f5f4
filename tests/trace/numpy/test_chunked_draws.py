"""Arrays of normal numbers, integers and their like are NumPy's, and leave the generator as NumPy does."""

import numpy as np
import pytest

import jitcore
from jitcore.runtime.random import pcg64
from tests.passes.routines.checking import library_calls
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


def test_narrow_and_wide_integers():
    def draws(rng, high):
        spare, narrow = rng.random(1, np.float32), rng.integers(-3, high, N, np.int8)
        return spare, narrow, rng.integers(5, 40_000, N, np.uint16), rng.integers(high << 55, size=N, endpoint=True)

    builders = [lambda high=high: (seeded(), high) for high in (100, 128, 129, 0)]
    assert_forced_matches(draws, *builders, tolerance=Tolerance.EXACT, size_optimizations=False)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_booleans_and_the_widest_integers(make):
    def draws(rng):
        draw = rng.integers if make is np.random.default_rng else rng.randint
        return draw(2, size=(3, N), dtype=bool), draw(5, 2**64 - 7, N, np.uint64)

    assert max(library_calls(jitcore.jit(draws, strict=True), draws, make(7))) < N or np.dtype("long") != np.int64


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_out_is_filled_or_refused_as_by_numpy():
    def fill(rng, out):
        return rng.standard_normal(out=out) is out

    compiled, x = jitcore.jit(fill), np.zeros((2, N))
    assert max(library_calls(compiled, fill, seeded(), x)) < N
    for change in (np.asfortranarray, np.float32, lambda x: x[:, ::2], lambda x: np.broadcast_to(x, x.shape)):
        assert_same_call(compiled, fill, lambda change=change: (seeded(), change(x.copy())), Tolerance.EXACT)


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
