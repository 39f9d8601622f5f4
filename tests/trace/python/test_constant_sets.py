"""Sets of constants cost no code, and keep Python's order."""

import math

import numpy as np
import pytest

from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace
from tests.support.compare import assert_matches, assert_same_call
from tests.support.interpreted import interpreted
from tests.trace.python.checking import K, X, matches, refused

OPTIONS = {"axis", "out", "where"}


def changed():
    items = set(range(0, 80, 8))
    items.discard(16)
    items.add(1000)
    items |= {3, 11}
    items -= {40}
    items.symmetric_difference_update([0, 5])
    return items.pop(), list(items), list(items.copy()), items


def modules_and_dtypes():
    found = set()
    for x in (np, math, np):
        found.add(x)
    return len(found), np in found, {np.dtype("f4"), np.dtype("f4")}.pop(), frozenset(["a", "a"])


def from_other_iterables():
    keys = {64: 0, 32: 1, 0: 2, 96: 3, 8: 4}
    return list(set(keys)), list(set(keys.values())), list({k + 1 for k in keys}), sorted(set("abca")), bool(set())


def comparisons():
    small, large = {1, 2}, {1, 2, 3}
    return small < large, small >= large, small == frozenset((2, 1)), small ^ large, small.isdisjoint([3])


def with_one_of_the_callers():
    return (
        "out" in OPTIONS,
        OPTIONS.intersection({"out": 1, "size": 2}),
        sorted(OPTIONS - {"out"}),
        list(OPTIONS),
        len(OPTIONS),
        bool(OPTIONS),
    )


def missing():
    {1, 2}.remove(3)


@pytest.mark.parametrize(
    "fn", [changed, modules_and_dtypes, from_other_iterables, comparisons, with_one_of_the_callers, missing]
)
def test_they_are_folded(fn):
    assert_same_call(interpreted(fn), fn, tuple)
    assert len(trace(fn, (), {}, SizeHistory(True)).function.body.ops) == 1


@matches((np.ones((2, 3, 4)),))
def test_the_other_axes(x):
    return [x.sum(axis=tuple(set(range(x.ndim)) - {axis})) for axis in range(x.ndim)]


@matches((K,), (K[:2],))
def test_run_time_items_make_a_table(keys):
    fixed, growing, sometimes = {1, 2}, {1, 2}, {5}
    for key in keys:
        growing.add(int(key))
    if len(keys) > 3:
        sometimes.add(6)
    return keys[0] in fixed, fixed | growing, growing - fixed, growing >= fixed, len(sometimes)


def test_a_change_to_the_callers_set_is_seen():
    names = {"a"}

    def scale(x):
        return x * 2 if "b" in names else x

    compiled = assert_matches(scale, X)
    names.add("b")
    assert_same_call(compiled, scale, lambda: (X,))


@matches((X,))
def test_a_display_has_the_order_that_python_gives_it(x):
    print({64, 32, 0, 96, 8}, {"nearest", "linear", "cubic"})
    step, wide = 8, set(range(7, 160, 8))
    looped = [x * k for k in {7, 15}], [k + j for j in (0, 1) for k in {23, 31, 39, -1}]
    return looped, list({64, 32, 0, 96, 8}), list({step * 8, 32, 0, 96, step}), list({*wide, 3}), list({55, 47, *wide})


@refused("the order of a set", K)
def test_the_order_of_a_table_that_is_unpacked_into_a_display_is_not_guessed(keys):
    return list({-1, *set(keys)})


@refused("of 'set'")
def test_the_callers_set_is_not_changed_as_a_copy():
    OPTIONS.add("dtype")
