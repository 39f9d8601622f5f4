import numpy as np
import pytest

import jitcore
from tests.passes.routines.checking import assert_gpu_form_matches, library_calls

EDGES = [np.nan, np.inf, -np.inf, 1e-320]


def numbers(*shape, dtype=float, edges=0):
    x = np.random.default_rng(shape).standard_normal(shape) * 1e6
    x.flat[np.random.default_rng(0).integers(x.size, size=edges)] = np.resize(EDGES, edges)
    return x.astype(dtype)


def any_size(function):
    return jitcore.jit(function, strict=True, size_optimizations=False)


def test_rows_of_any_length_are_sorted_in_lanes():
    def ordered(x):
        return np.sort(x, axis=0)

    compiled = any_size(ordered)
    for n, rows in [(2, 1024), (7, 301), (8, 256), (9, 257), (65, 33), (101, 21), (128, 16)]:
        assert library_calls(compiled, ordered, numbers(n, rows, edges=500)) == []
    for n, rows in [(129, 16), (128, 15), (1, 3000), (5, 20)]:
        assert len(library_calls(compiled, ordered, numbers(n, rows))) == 1


def test_only_the_ranks_that_are_read_are_found():
    def extremes(x, k):
        return np.sort(x)[:, -10:] * 1, np.sort(k, 1)[:, 2] + 0

    args = numbers(19, 777, dtype="f4", edges=40), numbers(2, 900, 16, dtype="i4")
    assert library_calls(jitcore.jit(extremes, strict=True), extremes, *args) == []


def test_numpy_orders_the_ties_of_an_unstable_sort():
    def ranks(x):
        return np.argsort(x)

    compiled, x = jitcore.jit(ranks, strict=True), numbers(3, 50, 40)
    assert library_calls(compiled, ranks, x) == []
    x[1, 7, :30], x[2, 49, 5] = x[1, 7, 30], np.nan
    assert library_calls(compiled, ranks, x) == [2 * 2 * x[0, 0].nbytes]
    assert library_calls(compiled, ranks, (x > 0) * 1.0) == [2 * x.nbytes]
    x[:, 1:, -1] = x[:, 1:, -2]  # in most rows, but not the first, and only at the end
    assert library_calls(compiled, ranks, x) == [2 * x.nbytes]


def test_a_long_stable_sort_is_by_radix_unless_numpy_would_be_quicker():
    def ranks(x):
        return np.argsort(x, kind="stable")

    compiled, x = any_size(ranks), numbers(70_001, edges=90)
    close = np.append(1 + x[:5000].clip(-1e6, 1e6) * 1e-20, [0, -0.0, 1e300])  # their leading bits tell few apart
    for keys in (x, np.round(x / 1e6), np.repeat(x[:2000], 3) * np.tile([1 + 1e-15, 1, 1], 2000), 1 + (x > 0) * 1e-15):
        assert library_calls(compiled, ranks, keys) == []
    for keys in (close, np.sort(x), np.ones(5000), x[:100]):
        assert len(library_calls(compiled, ranks, keys)) == 1


def test_a_sample_brackets_the_ranks_of_one_long_array():
    def quartiles(x):
        return np.percentile(x, [0, 25, 75])

    compiled, x = jitcore.jit(quartiles, strict=True), numbers(40_001)
    for keys in (x, np.sort(x), np.append(x[1:], np.nan), np.arange(40_001.0) % 34):
        assert sum(library_calls(compiled, quartiles, keys)) < 1.2 * x.nbytes
    library_calls(compiled, quartiles, np.ones(40_001))
    sampled = np.isin(np.arange(40_001), np.arange(1170) * 34 + ((np.arange(1170) * 40503 & 65535) * 34 >> 16))
    assert library_calls(compiled, quartiles, x + 1e9 * sampled)[-1] == 2 * x.nbytes


@pytest.mark.parametrize("dtype", ["f4", "u8", "i1", "?"])
def test_the_form_for_a_gpu(dtype):
    def several(x):
        return np.sort(x, axis=1), np.argsort(x[0, :, 0], stable=True), np.sort(x[1, :5, 0], kind="stable")

    x = np.array([3, 0, 5, 1, 3, 120, 7, 1, 2, 90, 0] * 2).reshape(2, 11, 1).astype(dtype)
    assert_gpu_form_matches(several, np.where(x == 1, np.nan, -x) if dtype == "f4" else ~x, tile_bits=4)


@pytest.mark.parametrize("n", [1, 4, 5, 16, 27])
def test_a_gpu_merges_long_rows(n):
    def both(x, k):
        return np.argsort(x, axis=0, stable=True), np.sort(k)

    x = np.random.default_rng(n).choice([*EDGES, 0, -0.0, 1, 2], (n, 2))
    assert_gpu_form_matches(both, x, np.where(x[:, 0] > 0, 255, np.arange(n)).astype("u1"))


def test_long_keys_are_sorted_one_after_the_other():
    def by_both(x, k):
        return np.lexsort((x, k))

    args = numbers(2**16, edges=40).round(-5), numbers(2**16, dtype="i4") % 30
    assert library_calls(jitcore.jit(by_both, strict=True), by_both, *args) == []


def test_one_that_is_in_order_needs_no_sample():
    def middle(x):
        return np.median(x)

    compiled, x = jitcore.jit(middle, strict=True), np.sort(numbers(5000)).round(-5)
    assert library_calls(compiled, middle, x) == []
    assert library_calls(compiled, middle, np.append(x[1:], np.nan))


def test_a_few_numbers_in_a_loop_are_ranked_by_counting():
    def each(x, out, order):
        for i in range(len(x)):
            out[i] = np.sort(x[i], axis=0)
            order[i] = np.argsort(x[i], stable=True) * 10 + x[i, 0].argsort()

    x = numbers(9, 3, 5)
    x[:, 1:] = np.random.default_rng(0).choice([*EDGES, 1, 2], (9, 2, 5))
    compiled, outputs = jitcore.jit(each, strict=True), (np.zeros(x.shape), np.zeros(x.shape, int))
    assert library_calls(compiled, each, x, *outputs) == []
    x[4, 0, :3] = 7
    assert len(library_calls(compiled, each, x, *outputs)) == 1
