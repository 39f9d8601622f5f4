"""Draws give NumPy's numbers on the GPU too, and leave the generator as NumPy does."""

import math

import numpy as np
import pytest

import jitcore
from examples.dropout import dropout
from jitcore.driver import dispatcher, host_trips
from jitcore.ir.ops import stream
from jitcore.ir.values import ZERO
from jitcore.passes.lower import lower_streams
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.numpy.random import chunked_draws, fused_draws, twister_draws, twister_rounds
from tests.backends.cuda.conftest import missing_gpu
from tests.passes.routines.checking import library_calls
from tests.support.compare import assert_matches

pytestmark = pytest.mark.filterwarnings("error::jitcore.FallbackWarning")
compiles_legacy = pytest.mark.skipif(np.dtype("long") != np.int64, reason="NumPy draws where a long has 32 bits")


@pytest.fixture
def short_draws(device, monkeypatch):
    """A few hundred numbers are then drawn on the device, which is as many as a simulated one has time for."""
    monkeypatch.setattr(fused_draws, "FEWEST", 100)
    monkeypatch.setattr(fused_draws, "_FEWEST_HALVES", 100)
    monkeypatch.setattr(fused_draws, "_BLOCK", 256)
    monkeypatch.setattr(twister_draws, "FEWEST", 30)
    monkeypatch.setattr(twister_rounds, "_THREADS", 64)


def with_spares(make):
    """A Generator then has half a word left over, and a RandomState a normal number."""
    rng = make(7)
    rng.bytes(4 * 601), rng.standard_normal()
    return rng


def check_dropout(shape):
    args = np.ones(shape, np.float32), 0.25, np.random.default_rng(7)
    f = assert_matches(dropout.__wrapped__, *args, exact=True, device="cuda")
    report = f.explain(*args)
    assert (len(report.kernels), report.library_calls) == (1, ["advance"])


def test_dropout(short_draws):
    check_dropout((3, 70))


def test_dropout_over_several_sections(gpu):
    check_dropout((3001, 1000))


def test_half_words_are_drawn_into_an_argument_by_one_kernel(short_draws):
    def refill(rng, x):
        rng.random(dtype=np.float32, out=x)

    args = with_spares(np.random.default_rng), np.zeros(101, np.float32)
    report = assert_matches(refill, *args, exact=True, device="cuda", cache=False).explain(*args)
    assert (len(report.kernels), report.library_calls) == (1, ["advance"])


@compiles_legacy
def test_one_block_runs_a_random_state(short_draws):
    rng = with_spares(np.random.RandomState)
    compiled = assert_matches(lambda rng: rng.rand(32), rng, exact=True, device="cuda", cache=False)
    assert ".shared" in compiled.explain(rng).kernels[0].assembly


def price(rng, n):
    shocks = rng.normal(0, 0.2, n)
    return np.maximum(np.exp(shocks / math.log(n)) - 1, 0).mean()


def mean_path(rng, n):
    return np.exp(np.cumsum(rng.normal(0, 0.2, (n // 50, 50)), axis=1)).mean(axis=0)


def bootstrap(rng, n):
    return np.arange(7.0)[rng.integers(0, 7, (n // 3, 3))].sum(axis=1)


def time_steps(rng, n):
    shocks, y = rng.exponential(2, (n // 50, 50)), np.ones(50)
    for t in range(len(shocks)):
        y = y * 0.5 + shocks[t]
    return y


@pytest.fixture
def small_slabs(short_draws, monkeypatch):
    monkeypatch.setattr(stream, "SLAB", 1)
    monkeypatch.setattr(stream, "GPU_SLAB", 512)
    monkeypatch.setattr(chunked_draws, "FEWEST", 400)
    monkeypatch.setattr(lower_streams, "_FEWEST_ROWS", 1)


def test_slabs_are_drawn_on_the_device(small_slabs):
    args = with_spares(np.random.default_rng), 600
    compiled = jitcore.jit(bootstrap, strict=True, device="cuda", cache=False)
    *_, left_of_first, second = library_calls(compiled, bootstrap, *args)
    assert left_of_first < 8 * 128
    assert second == 8 * (600 - 510)


@pytest.mark.parametrize("fn", [bootstrap, time_steps])
def test_no_array_of_all_the_numbers_exists(fn, simulator, small_slabs, monkeypatch):
    """NumPy draws each slab here, which is quicker."""
    blocks, find = [], simulator.pointer

    def pointer(*args):
        blocks.append(find(*args))
        return blocks[-1]

    monkeypatch.setattr(chunked_draws, "fill", lambda *args: ZERO)
    monkeypatch.setattr(simulator, "pointer", pointer)
    assert_matches(fn, np.random.default_rng(0), 1500, exact=True, device="cuda", cache=False)
    assert max(len(memory) for memory, *_ in blocks) < 8 * 1500 / 2


def of_a_generator(rng, x):
    return rng.integers(-3, 100, len(x), np.int8), rng.integers(-(2**62), 2**63 - 1, len(x)), rng.random(out=x)


def of_a_random_state(rng, x):
    return rng.normal(1, 2.5, len(x)), rng.exponential(2, len(x)), rng.randint(-3, 70, len(x), np.int8)


def lognormals(rng, x):
    """Some overflow, and some are subnormal."""
    return rng.lognormal(0.3, 300, len(x)), rng.lognormal(x - 1, 0.5, (2, len(x)))


@pytest.mark.parametrize(
    ("draws", "make"),
    [
        (of_a_generator, np.random.default_rng),
        pytest.param(of_a_random_state, np.random.RandomState, marks=compiles_legacy),
        pytest.param(lognormals, np.random.RandomState, marks=compiles_legacy),
    ],
)
def test_long_draws_stay_on_the_device(draws, make, monkeypatch):
    """With no GPU, the CPU runs what was traced for one."""
    if is_simulated := bool(missing_gpu()):
        monkeypatch.setattr(dispatcher, "SizeHistory", lambda enabled, **_: SizeHistory(enabled, on_device=True))
    monkeypatch.setattr(twister_rounds, "_GPU_ROUND", 1 << 19)
    device = "cpu" if is_simulated else "cuda"
    compiled = jitcore.jit(draws, strict=True, device=device, size_optimizations=False, cache=False)
    for n in (20_000, 624 * 100, 300_001):
        assert max(library_calls(compiled, draws, with_spares(make), np.zeros(n))) < host_trips.LARGE // 8


@compiles_legacy
def test_the_functions_of_np_random_in_a_loop(gpu):
    def walk(x):
        np.random.seed(3)
        for _ in range(3):
            x = x + np.random.randn(*x.shape) * np.random.randint(1, 6, x.shape)
        return x, np.random.randint(3 << 40, size=x.shape), np.random.randint(0, 2, x.shape, bool), np.random.rand()

    assert_matches(walk, np.zeros((1501, 601)), exact=True, device="cuda", cache=False)


@pytest.mark.parametrize("fn", [price, mean_path, bootstrap, time_steps])
def test_long_slabs(fn, gpu, monkeypatch):
    monkeypatch.setattr(stream, "SLAB", 1)
    monkeypatch.setattr(stream, "GPU_SLAB", 100_001)
    assert_matches(fn, with_spares(np.random.default_rng), 450_000, loose=True, device="cuda", cache=False)
