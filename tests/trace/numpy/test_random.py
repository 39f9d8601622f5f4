"""Fused draws give NumPy's numbers, and leave the generator as NumPy does."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jitcore
from jitcore.runtime.memory import counting
from jitcore.runtime.random import pcg64
from tests.support.compare import assert_matches


def dropout(x, p, rng):
    return x * (rng.random(x.shape) > p) / (1 - p)


def dropout_with_bias(x, p, rng):
    return (x + x[0]) * (rng.random(x.shape) > p)


def draw(rng, shape):
    return rng.random(shape)


def uniform(rng, low, high, n):
    return rng.uniform(low, high, size=n)


def seeded(halves=0):
    """After an odd number of them, the generator has half a word to spare. It is not that of the last word."""
    rng = np.random.default_rng(7)
    rng.random(halves, np.float32), rng.random()
    return rng


@pytest.mark.parametrize(
    ("fn", "shape", "size_optimizations"),
    [
        (dropout, (5001,), True),
        (dropout, (3001, 3), True),
        (dropout, (9, 70, 11), False),
        (dropout_with_bias, (200, 33), True),
        (dropout_with_bias, (5, 1500), True),
        (dropout_with_bias, (70, 65), False),
    ],
)
def test_dropout_is_one_kernel(fn, shape, size_optimizations):
    args = seeded().random(shape, np.float32), 0.25, seeded()
    f = assert_matches(fn, *args, exact=True, size_optimizations=size_optimizations)
    report = f.explain(*args)
    assert (len(report.kernels), report.library_calls) == (1, ["advance"])


def test_one_program_serves_the_edges_of_blocks_and_sections():
    section = 1024 * pcg64.BLOCKS
    sizes = [0, 1, 1023, 1024, 1025, section, 2 * section + 3]
    f = assert_matches(draw, *(lambda n=n: (seeded(), n) for n in sizes), exact=True, size_optimizations=False)
    assert f.compilations == 1


def test_elements_may_be_read_in_any_order():
    def scattered(rng, picks):
        return rng.random((70, 90)).T[::-2] + 1, rng.random(5000)[picks], rng.random(9000)[1500:].argmax()

    assert_matches(scattered, seeded(), np.array([4999, 0, 1024, -7]), exact=True)


def test_draws_keep_their_order_among_others():
    def mixed(rng, steps):
        total = np.zeros(5000)
        for _ in range(steps):
            rng.random(6000)
            total += rng.random(dtype=np.float32)  # leaves half a word for the next step
            total += rng.uniform(-1, 2, 5000) * rng.standard_normal()
        return total

    assert_matches(mixed, seeded(), 3, exact=True)


@pytest.mark.parametrize(
    ("low", "high", "n"),
    [(-0.3, 1.7, 5000), (2, 2, 5000), (np.float32(0.1), 3, 5000), (1, 0, 5000), (0, np.inf, 5000), (0, 1, -1)],
)
def test_uniform(low, high, n):
    assert_matches(uniform, seeded(), low, high, n, exact=True, size_optimizations=False)


def test_every_draw_of_a_word_or_half_a_word_fuses():
    def mixed(rng, x):
        kept, signs = rng.random(x.shape, np.float32) > 0.5, rng.choice([-1, 1], x.shape)
        return x * kept * signs + rng.integers(-8, 8, x.shape, np.int32), rng.integers(2**64, size=x.shape, dtype="u8")

    def build(halves):
        return lambda: (seeded(halves), np.ones((4501, 3)))

    compiled = assert_matches(mixed, build(0), build(1), exact=True)
    with counting() as counts:
        compiled(*build(1)())
    assert counts.allocations == 2


def test_half_words_at_the_edges_of_blocks_and_sections():
    sizes = [0, 1, 2, 1024, 1025, 1024 * pcg64.BLOCKS + 3]
    builders = [lambda n=n, k=k: (seeded(k), n) for n in sizes for k in range(3)]
    assert_matches(lambda rng, n: rng.random(n, np.float32), *builders, exact=True, size_optimizations=False)


def test_a_generator_made_inside_is_fused():
    def simulate(seed):
        return np.random.default_rng(seed).random(5000) < 0.5

    assert assert_matches(simulate, 3, exact=True).explain(3).library_calls == ["default_rng", "advance"]


@pytest.mark.parametrize("other", [np.random.MT19937, np.random.PCG64DXSM])
def test_other_bit_generators_are_left_to_numpy(other):
    f = assert_matches(draw, lambda: (seeded(), 5000), lambda: (np.random.Generator(other(7)), 5000), exact=True)
    assert f.explain(np.random.Generator(other(7)), 5000).library_calls == ["random"]


def test_a_generator_passed_through_default_rng_keeps_its_stream():
    def simulate(seed):
        return np.random.default_rng(seed).random(5000)

    assert_matches(simulate, lambda: (np.random.Generator(np.random.MT19937(7)),), exact=True)


def test_other_draws_are_left_to_numpy():
    def others(rng, high):
        return rng.random(), rng.random(500), rng.uniform(0, high, 500), rng.standard_exponential(50_000, method="inv")

    args = seeded(), np.ones(500)
    assert "advance" not in assert_matches(others, *args, exact=True).explain(*args).library_calls


def test_threads_that_share_a_generator_get_different_numbers():
    f, rng = jitcore.jit(draw, strict=True), seeded()
    with ThreadPoolExecutor(4) as pool:
        drawn = np.concatenate(list(pool.map(f, [rng] * 40, [5000] * 40)))
    np.testing.assert_array_equal(np.sort(drawn), np.sort(seeded().random(drawn.size)))
