import ctypes

import numpy as np
import pytest

import jitcore
from jitcore.passes.options import Options
from jitcore.passes.routines.lower_routines import lower_routines
from jitcore.runtime import program
from tests.passes.routines.checking import assert_gpu_form_matches, library_calls
from tests.support.compare import Tolerance, assert_same_call
from tests.support.forced import forced
from tests.support.interpreted import interpreted

EDGES = [np.nan, np.inf, -np.inf, 1e-320]


def numbers(*shape, dtype=float, edges=0):
    x = np.random.default_rng(shape).standard_normal(shape) * 1e6
    x.flat[np.random.default_rng(0).integers(x.size, size=edges)] = np.resize(EDGES, edges)
    return x.astype(dtype)


def any_size(function):
    return jitcore.jit(function, strict=True, size_optimizations=False)


def test_rows_of_any_length_are_sorted_in_lanes(numpy_sorts):
    def ordered(x):
        return np.sort(x, axis=0)

    compiled = any_size(ordered)
    for n, rows in [(2, 1024), (7, 301), (8, 256), (9, 257), (65, 33), (101, 21), (128, 16)]:
        assert numpy_sorts(compiled, ordered, numbers(n, rows, edges=500)) == []
    for n, rows in [(129, 16), (128, 15), (1, 3000), (5, 20)]:
        assert numpy_sorts(compiled, ordered, numbers(n, rows)) == [n] * rows * (n > 1)


def test_only_the_ranks_that_are_read_are_found(numpy_sorts):
    def extremes(x, k):
        return np.sort(x)[:, -10:] * 1, np.sort(k, 1)[:, 2] + 0

    args = numbers(19, 777, dtype="f4", edges=40), numbers(2, 900, 16, dtype="i4")
    assert numpy_sorts(jitcore.jit(extremes, strict=True), extremes, *args) == []


def test_numpy_orders_the_ties_of_an_unstable_sort(numpy_sorts):
    def ranks(x):
        return np.argsort(x)

    compiled, x = jitcore.jit(ranks, strict=True), numbers(3, 50, 40)
    assert numpy_sorts(compiled, ranks, x) == []
    x[1, 7, :30], x[2, 49, 5] = x[1, 7, 30], np.nan
    assert numpy_sorts(compiled, ranks, x) == [40] * 2
    assert numpy_sorts(compiled, ranks, (x > 0) * 1.0) == [40] * 150
    x[:, 1:, -1] = x[:, 1:, -2]  # in most rows, but not the first, and only at the end
    assert numpy_sorts(compiled, ranks, x) == [40] * 150


def test_a_long_stable_sort_is_by_radix_unless_numpy_would_be_quicker(numpy_sorts):
    def ranks(x):
        return np.argsort(x, kind="stable")

    compiled, x = any_size(ranks), numbers(70_001, edges=90)
    close = np.append(1 + x[:5000].clip(-1e6, 1e6) * 1e-20, [0, -0.0, 1e300])  # their leading bits tell few apart
    for keys in (x, np.round(x / 1e6), np.repeat(x[:2000], 3) * np.tile([1 + 1e-15, 1, 1], 2000), 1 + (x > 0) * 1e-15):
        assert numpy_sorts(compiled, ranks, keys) == []
    for keys in (np.sort(x[np.isfinite(x)]), np.ones(5000)):
        assert numpy_sorts(compiled, ranks, keys) == []
    for keys in (close, np.sort(x), x[:100]):
        assert numpy_sorts(compiled, ranks, keys) == [len(keys)]


def test_a_sample_brackets_the_ranks_of_one_long_array(numpy_sorts):
    def quartiles(x):
        return np.percentile(x, [0, 25, 75])

    compiled, x = jitcore.jit(quartiles, strict=True), numbers(40_001)
    for keys in (x, np.sort(x), np.append(x[1:], np.nan), np.arange(40_001.0) % 34):
        assert sum(numpy_sorts(compiled, quartiles, keys)) < 0.6 * len(x)
    numpy_sorts(compiled, quartiles, np.ones(40_001))
    sampled = np.isin(np.arange(40_001), np.arange(1170) * 34 + ((np.arange(1170) * 40503 & 65535) * 34 >> 16))
    assert numpy_sorts(compiled, quartiles, x + 1e9 * sampled)[-1] == len(x)


@pytest.mark.parametrize("dtype", ["c8", "f2", "u1"])
def test_threads_run_numpys_own_routine_on_rows(dtype):
    def several(x):
        return np.sort(x, 1), np.argsort(x[::-1], 0), np.argsort(x[1, :, 0], stable=True), np.sort(x[:0])

    x = np.random.default_rng(0).integers(9, size=(3, 40, 5)).astype(dtype).transpose(2, 1, 0)
    x[x == 4] = 4 if dtype == "u1" else np.nan
    assert_same_call(forced(several), several, lambda: [x], Tolerance.EXACT)


def test_threads_share_a_loop_that_sorts():
    def rolling_median(x, width):
        out = np.empty(len(x) - width)
        for i in range(len(out)):
            out[i] = np.median(x[i : i + width])
        return out

    compiled, x = jitcore.jit(rolling_median, strict=True), numbers(2000, edges=4)
    assert_same_call(compiled, rolling_median, lambda: [x, 101], Tolerance.EXACT)
    report = compiled.explain(x, 101)
    assert report.library_calls == []
    assert "parallel" in report.schedule


def test_a_sort_that_runs_out_of_memory_raises(monkeypatch):
    fails = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: -1)
    monkeypatch.setattr(program, "sort_function", lambda *args, **keywords: ctypes.cast(fails, ctypes.c_void_p).value)
    with pytest.raises(MemoryError, match="72 bytes"):
        jitcore.jit(lambda x: np.sort(x), strict=True)(np.ones(9))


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


def test_long_keys_are_sorted_one_after_the_other(numpy_sorts):
    def by_both(x, k):
        return np.lexsort((x, k))

    args = numbers(2**16, edges=40).round(-5), numbers(2**16, dtype="i4") % 30
    assert numpy_sorts(jitcore.jit(by_both, strict=True), by_both, *args) == []


def test_keys_that_are_in_order_are_not_sorted(numpy_sorts):
    def by_both(x, k):
        return np.lexsort((x, k))

    compiled, x, k = jitcore.jit(by_both, strict=True), np.array([5.0, 6, 1, 1]), np.array([0, 0, 2, 2])
    assert numpy_sorts(compiled, by_both, x, k) == []
    assert numpy_sorts(compiled, by_both, -x, k) == [4, 4]


def test_one_that_is_in_order_needs_no_sample(numpy_sorts):
    def middle(x):
        return np.median(x)

    compiled, x = jitcore.jit(middle, strict=True), np.sort(numbers(5000)).round(-5)
    assert numpy_sorts(compiled, middle, x) == []
    assert numpy_sorts(compiled, middle, np.append(x[1:], np.nan))


def test_a_few_numbers_in_a_loop_are_ranked_by_counting(numpy_sorts):
    def each(x, out, order):
        for i in range(len(x)):
            out[i] = np.sort(x[i], axis=0)
            order[i] = np.argsort(x[i], stable=True) * 10 + x[i, 0].argsort()

    x = numbers(9, 3, 5)
    x[:, 1:] = np.random.default_rng(0).choice([*EDGES, 1, 2], (9, 2, 5))
    compiled, outputs = jitcore.jit(each, strict=True), (np.zeros(x.shape), np.zeros(x.shape, int))
    assert numpy_sorts(compiled, each, x, *outputs) == []
    x[4, 0, :3] = 7
    assert numpy_sorts(compiled, each, x, *outputs) == [5]


@pytest.mark.parametrize(("shape", "dtype", "order"), [(300, "f8", "C"), ((5, 40, 3), "i2", "F")])
def test_a_small_partition_is_numpys_own_with_no_call_to_python(shape, dtype, order):
    def around(x, k):
        return np.partition(x, k, x.ndim // 2), np.argpartition(x, 2, 0), x[::-1].argpartition(-1)

    x = np.asarray(np.random.default_rng(0).integers(0, 50, shape), dtype, order)
    compiled = jitcore.jit(around, strict=True)
    assert library_calls(compiled, around, x, 17) == library_calls(compiled, around, x, -9) == []
    assert_same_call(compiled, around, lambda: [x, 300], Tolerance.EXACT)
    assert_same_call(
        interpreted(around, [lambda f: lower_routines(f, Options())]), around, lambda: [x, 3], Tolerance.EXACT
    )
