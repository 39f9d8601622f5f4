"""Nothing leaks, nothing is freed early, and nothing outside an array is touched."""

import gc
import sys
import weakref

import numpy as np
import pytest

import jitcore
from jitcore.runtime import memory
from tests.robustness.programs import LARGE, affine, check_affine, jit
from tests.support.compare import assert_matches


def read(a, i):
    return a[i]


def store(a, i):
    a[i] = 7


@pytest.mark.parametrize("fn", [read, store])
@pytest.mark.parametrize("form", [int, lambda i: np.array([0, i])], ids=["scalar", "array"])
def test_an_index_out_of_bounds_touches_nothing(fn, form):
    compiled, whole = jit(fn), np.arange(64.0)
    for index in (16, -17, 2**61, 2**63 - 1, -(2**63)):
        with pytest.raises(IndexError):
            compiled(whole[24:40], form(index))
    assert np.array_equal(whole, np.arange(64.0))


@pytest.mark.parametrize("fn", [lambda a, b: a // b, lambda a, b: a % b], ids=["quotient", "remainder"])
def test_integer_division_never_traps(fn):
    assert_matches(fn, lambda: (7, 0), lambda: (-7, 2), lambda: (np.array([-(2**63), 7, -7]), np.array([-1, 0, 2])))


def test_code_for_a_writeable_array_does_not_serve_a_read_only_one():
    compiled, a = jit(store), np.zeros(8)
    compiled(a, 1)
    a.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        compiled(a, 2)
    assert a.sum() == 7


def test_an_impossible_allocation_raises_and_the_function_still_works():
    compiled = jit(lambda n, m: np.ones((n, m)))
    for shape in ((2**57, 1), (2**61 + 1, 1), (2**32, 2**32), (2**24, 2**23)):
        with pytest.raises((MemoryError, ValueError)):
            compiled(*shape)
    assert compiled(2, 3).sum() == 6


def test_neither_returning_nor_raising_leaks():
    def allocate_then_divide(a, n):
        doubled = np.sort(a * 2.0)
        return doubled * (n // int(doubled[0]))

    compiled, good, bad = jit(allocate_then_divide), np.ones(50_000), np.zeros(50_000)

    def call(times):
        for _ in range(times):
            compiled(good, 6)
            with pytest.raises(ZeroDivisionError):
                compiled(bad, 6)
        gc.collect()
        memory.empty_pool()
        return sys.getrefcount(good), sys.getrefcount(bad)

    references = call(1)
    with memory.counting() as counts:
        assert call(100) == references
    assert counts.allocations >= 300 and counts.mallocs == counts.frees


def test_temporaries_in_a_loop_are_freed_as_it_goes():
    def churn(x, iterations):
        seen = 0.0
        for i in range(iterations):
            scratch = np.ones(x.size + i % 7)
            scratch[i % x.size] = x[0]
            seen += scratch.sum()
            x = x[::-1] + 1.0
        return seen + x[0]

    compiled = assert_matches(churn, np.arange(500.0), 2000)
    with memory.counting() as counts:
        compiled(np.arange(500.0), 2000)
    assert counts.mallocs < 20


def test_results_outlive_later_calls_and_the_code_that_made_them():
    def array_and_view(a):
        return a + 1.0, (a * 3.0)[1::2]

    compiled, inputs = jit(array_and_view), [np.arange(float(n)) + k for n in (8, 5000, LARGE // 4) for k in range(2)]
    held = [compiled(a) for a in inputs]
    code = [weakref.ref(program) for program in compiled._dispatcher.programs.loaded.values()]
    del compiled
    gc.collect()
    assert code and not any(program() for program in code)
    other = jit(affine)
    for a in inputs:
        check_affine(other, len(a), offset=-99)
    for a, results in zip(inputs, held, strict=True):
        assert all(map(np.array_equal, results, array_and_view(a)))


def test_sizes_and_indices_do_not_wrap_at_32_bits():
    size, i = 2**32 + 1000, 2**32 + 5
    a = np.zeros(size, np.uint8)  # pages that are never written take no memory
    a[-1] = 200
    jit(store)(a, i)
    survey = jit(lambda a, i: (a.size, a[i], a[-1], a[i:].sum(), a[:: 2**31 + 3].sum(), a[2**32 :].argmax()))
    assert a[i] == 7 and survey(a, i) == (size, 7, 200, 207, 0, 999)


class Holder:
    def __init__(self, array):
        self.array, self.count, self.log = array, 0, []


def uses_a_holder(holder, items, table):
    def scaled(x):
        return x * holder.count

    holder.count += 1
    holder.log.append(1.5)
    while holder.count < len(items):
        holder.count += 1
    return sum(scaled(x.array[0]) for x in items) + table["key"][0]


def is_refused(holder, items, table):
    return uses_a_holder(holder, items, table), eval("1")


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize("fn", [uses_a_holder, is_refused])
def test_arguments_do_not_wait_for_the_collector(fn):
    array = np.ones(8)
    watched = weakref.ref(array)
    gc.disable()
    try:
        jitcore.jit(fn, strict=fn is uses_a_holder)(Holder(array), [Holder(array)] * 20, {"key": array})
        del array
        assert watched() is None
    finally:
        gc.enable()


def logs_and_never_closes(x, path):
    log, total = open(path, "w"), 0.0  # noqa: SIM115
    for i in range(len(x)):
        total += x[i]
        if i % 50_000 == 0:
            log.write(f"{total} ")


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_file_closes_with_the_call_that_was_compiled(tmp_path):
    thresholds = gc.get_threshold()
    gc.set_threshold(10**9)
    try:
        jitcore.jit(logs_and_never_closes)(np.ones(150_000), tmp_path / "log")
        assert (tmp_path / "log").read_text() == "1.0 50001.0 100001.0 "
    finally:
        gc.set_threshold(*thresholds)
