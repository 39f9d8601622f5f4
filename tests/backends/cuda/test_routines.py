"""Sorts, transforms and draws on the GPU: what their blocks share, and their results at full size."""

import numpy as np
import pytest
import scipy.fft

import jitcore
from jitcore.passes.routines import lowering, merge_sort
from jitcore.trace.numpy.random import chunked_draws
from tests.support.compare import assert_matches

RNG = np.random.default_rng(0)


def keys(kind, shape, dtype="f8"):
    x = RNG.standard_normal(shape) * 100
    if np.dtype(dtype).kind == "f":
        x.flat[::97] = np.resize([np.nan, np.inf, -np.inf, 0, -0.0], len(x.flat[::97]))
    forms = {"shuffled": x, "tied": np.round(x / 50), "falling": -np.sort(x), "constant": np.ones(shape)}
    return forms[kind].astype(dtype)


def ordered(x):
    return np.argsort(x, axis=0, stable=True), np.sort(x, axis=0)


def groups(x, members):
    return np.unique(x, True, True, True), np.isin(x, members)


def spectra(x):
    return np.fft.irfft(np.fft.rfft(x, axis=0) * 2, len(x), axis=0), np.fft.fft(x.T)


def draws(rng, n):
    return rng.integers(0, 3 << 30, n), rng.standard_normal(n, np.float32), rng.exponential(2, n), rng.normal(size=n)


def test_the_threads_of_a_block_merge_in_shared_memory(device, monkeypatch):
    monkeypatch.setattr(merge_sort, "TILE_BITS", 3)
    monkeypatch.setattr(lowering, "BLOCK_THREADS", 64)
    x = keys("tied", 13)
    f = assert_matches(lambda x: np.argsort(x, stable=True), x, exact=True, device="cuda", cache=False)
    assert [".shared" in kernel.assembly for kernel in f.explain(x).kernels] == [True, False, True, False]


def test_a_transform_of_short_rows_is_one_launch():
    report = jitcore.jit(lambda x: np.fft.fft(x * 2), device="cuda").explain(np.ones((100, 200), "c8"))
    assert [".shared" in kernel.assembly for kernel in report.kernels] == [False, True]  # the first makes the roots


def test_a_partition_is_a_sort(device, monkeypatch):
    monkeypatch.setattr(merge_sort, "TILE_BITS", 3)
    monkeypatch.setattr(lowering, "BLOCK_THREADS", 64)

    def smallest(x, k):
        return np.partition(x, k)[k], np.sort(x.argpartition((0, -2))[-2:])

    x, compiled = np.array([5.0, 1, np.nan, 3, 2]), jitcore.jit(smallest, device="cuda", strict=True)
    assert compiled.explain(x, 1).library_calls == []
    assert jitcore.jit(smallest).explain(x, 1).library_calls[:2] == ["partition", "argpartition"]
    np.testing.assert_equal(compiled(x, -3), smallest(x, -3))
    with pytest.raises(ValueError, match=r"kth out of bounds \(5\)"):
        compiled(x, -7)


def test_each_thread_draws_a_short_chunk(device, monkeypatch):
    def few(rng):
        return rng.integers(0, 3 << 30, 131), rng.standard_normal(200, np.float32)

    monkeypatch.setattr(chunked_draws, "FEWEST", 130)
    assert_matches(few, np.random.default_rng(1), exact=True, device="cuda", cache=False)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(("rest", "dtype"), [((), "f8"), ((3,), "f4"), ((), "i1")])
def test_sorts_of_any_length(rest, dtype):
    compiled = jitcore.jit(ordered, device="cuda", strict=True, size_optimizations=False)
    for n in (1, 1023, 1024, 1025, 4096, 100_003):
        for kind in ("shuffled", "tied", "falling", "constant"):
            x = keys(kind, (n, *rest), dtype)
            for got, expected in zip(compiled(x), ordered(x), strict=True):
                np.testing.assert_array_equal(got, expected)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(("kind", "shape", "dtype"), [("shuffled", 50_001, "f8"), ("tied", (300, 70), "i4")])
def test_distinct_numbers_and_membership(kind, shape, dtype):
    x = keys(kind, shape, dtype)
    assert_matches(groups, x, x.ravel()[:3000:2] * 2, exact=True, device="cuda")


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(400, 33), (1009, 5), (2800, 2), (3 * 2**14,), (10_007,)])
def test_transforms_are_about_as_exact_as_scipys(shape, dtype):
    x = RNG.standard_normal(shape).astype(dtype)
    doubled, spectrum = jitcore.jit(spectra, device="cuda", strict=True)(x)
    exact = np.fft.fft(x.T.astype(np.longdouble))
    assert np.linalg.norm(spectrum - exact) < 2.5 * np.linalg.norm(scipy.fft.fft(x.T) - exact)
    assert np.linalg.norm(doubled - 2 * x) < 20 * np.finfo(dtype).eps * np.linalg.norm(x)


@pytest.mark.usefixtures("gpu")
@pytest.mark.filterwarnings("error::jitcore.FallbackWarning")
@pytest.mark.parametrize(("shape", "dtype"), [((400, 512), "f4"), ((1009, 201), "f8")])
@pytest.mark.parametrize("type", [1, 2, 3, 4])
def test_cosine_and_sine_transforms_are_about_as_exact_as_scipys(type, shape, dtype):
    def both(x):
        return scipy.fft.dctn(x, type), scipy.fft.idst(x, type, norm="ortho")

    x = RNG.standard_normal(shape).astype(dtype)
    ours = jitcore.jit(both, device="cuda", strict=True)(x)
    for got, scipys, exact in zip(ours, both(x), both(x.astype(np.longdouble)), strict=True):
        assert np.linalg.norm(got - exact) < 2.5 * np.linalg.norm(scipys - exact)


@pytest.mark.usefixtures("gpu")
@pytest.mark.filterwarnings("error::jitcore.FallbackWarning")
def test_long_weighted_quantiles():
    def quartiles(x, weights):
        return np.nanquantile(x, [0, 0.25, 0.5, 1], 0, method="inverted_cdf", weights=weights)

    for weights in (RNG.random((100_003, 2)), RNG.integers(0, 3, (100_003, 2))):
        x = keys("shuffled", weights.shape) + 0.0  # which of two tied zeros NumPy picks is up to its unstable sort
        assert_matches(quartiles, x, weights, exact=True, device="cuda")


@pytest.mark.usefixtures("gpu")
def test_long_draws():
    assert_matches(draws, np.random.default_rng(7), 1_000_001, device="cuda")
