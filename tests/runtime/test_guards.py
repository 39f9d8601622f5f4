"""The native guard interpreter, and its agreement with the Python twins."""

import collections
import itertools
import sys
import types

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from jitcore.runtime.calling import guards as g
from jitcore.runtime.calling.abi import DTYPES, Array, NumpyScalar, Object, PythonScalar
from jitcore.runtime.entry import MISS, Variant
from tests.runtime.hosts import FLOAT64, INT, VECTOR, reads

A, B = g.Argument(0), g.Argument(1)
Point = collections.namedtuple("Point", "x y")


def checker(guards, count=1):
    call = Variant((count, ()), guards, python=lambda *args: None).call
    return lambda *args: call(*args) is not MISS


def holds(guards, *args):
    return checker(guards, len(args))(*args)


class Subarray(np.ndarray):
    pass


@pytest.mark.parametrize(
    ("guard", "good", "bad"),
    [
        (g.Is(A, None), [None], [0]),
        (g.TypeIs(A, int), [3, 2**80], [True, 3.0]),
        (g.Equals(A, 1000), [int("1000")], [1000.0, 1001, np.int64(1000)]),
        (g.Equals(A, "ab"), ["".join("ab")], ["a", b"ab"]),
        (g.Equals(A, 0.0), [0.0], [-0.0, 0, np.float64(0)]),
        (g.Equals(A, np.float32("nan")), [np.float32("nan")], [np.float32(0), float("nan")]),
        (g.Equals(A, (1, (2.0, "x"))), [(1, (2.0, "x"))], [(True, (2.0, "x")), (1, (2, "x")), (1,), [1, (2.0, "x")]]),
        (g.Equals(A, range(0, 10, 3)), [range(0, 10, 3)], [range(0, 12, 3), (0, 3, 6, 9)]),
        (g.Equals(A, frozenset([0, 8])), [frozenset([0, 8])], [frozenset([8, 0]), frozenset([False, 8]), {0, 8}]),
        (g.Equals(A, np.dtype("f8")), [np.dtype("f8", copy=True)], [np.dtype("f8", metadata={"unit": "m"}), "f8"]),
        (g.Equals(A, np.dtype("i4,i4")), [np.dtype("i4,i4")], [np.dtype("i4,i4", align=True)]),
        (g.Length(A, 2), [[1, 2], (1, 2), {1: 1, 2: 2}], [[1], 5]),
        (g.Keys(A, ("a", 1)), [{"a": 0, 1: 0}], [{1: 0, "a": 0}, {"a": 0}, {"a": 0, True: 0}, ("a", 1)]),
        (g.Absent(A, "k"), [{}, {"j": 1}], [{"k": None}, []]),
        (g.Equals(g.Item(A, 1), 7), [[0, 7], (0, 7), Point(0, 7), {1: 7}], [[7], (), {}, "07", range(6, 8)]),
        (g.Equals(g.Item(A, -2), 7), [[7, 0], (0, 7, 0), {-2: 7}], [[7], (0, 7)]),
        (g.Equals(g.Item(A, "k"), 7), [{"k": 7}], [[7], collections.defaultdict(lambda: 7)]),
        (g.Equals(g.Attribute(A, "x"), 7), [Point(7, 0), types.SimpleNamespace(x=7)], [Point(0, 7), None, sys]),
        (g.Is(g.Attribute(A, "__dict__"), vars(sys)), [sys], [np]),
        (g.Is(g.Attribute(A, "__code__"), holds.__code__), [holds], [checker, len]),
        (g.Is(g.Attribute(A, "__defaults__"), None), [holds], [checker, 3]),
        (g.Is(g.Item(g.Attribute(A, "__globals__"), "np"), np), [holds], [3]),
        (g.Is(g.Known(np), np), [0], []),
        (g.Is(B, None), [], [None]),
    ],
)
def test_guard(guard, good, bad):
    check = checker([guard])
    assert [value for value in good if not check(value)] == []
    assert [value for value in bad if check(value)] == []


def test_guards_are_equal_only_if_they_mean_the_same():
    values = [1, True, 1.0, 0.0, -0.0, (1,), (1.0,)]
    assert len({g.Equals(A, value) for value in values * 2}) == len(values)
    assert g.Is(g.Known([]), 1) != g.Is(g.Known([]), 1)


@pytest.mark.parametrize(
    ("change", "passes"),
    [
        (lambda base, cls: setattr(base, "other", 1), True),
        (lambda base, cls: setattr(cls, "rate", 2.5), True),
        (lambda base, cls: setattr(base, "rate", 1), False),
        (lambda base, cls: delattr(base, "rate"), False),
        (lambda base, cls: setattr(base, "absent", None), False),
        (lambda base, cls: setattr(cls, "flag", True), False),
        (lambda base, cls: setattr(base, "__bases__", (type("Root", (), {}),)), False),
    ],
)
def test_guards_on_a_class_follow_changes_to_its_bases(change, passes):
    base = type("Base", (type("Root", (), {}),), {"rate": 1.5, "flag": None})
    cls = type("Derived", (base,), {})
    rate, flag, absent = (g.Member(g.Known(cls), name) for name in ("rate", "flag", "absent"))
    order = g.Is(g.Attribute(g.Known(cls), "__mro__"), cls.__mro__)
    check = checker([g.TypeIs(rate, float), g.Is(flag, None), g.Is(absent, g.MISSING), order])
    assert check(0) and check(0)
    change(base, cls)
    assert [check(0), check(0)] == [passes, passes]


def test_a_member_is_read_without_its_descriptor():
    cls = type("Holder", (), {"method": staticmethod(len)})
    assert holds([g.Is(g.Attribute(g.Member(g.Known(cls), "method"), "__func__"), len)], 0)
    assert not holds([g.Equals(g.Member(g.Known(cls), "absent"), 1)], 0)


def test_a_path_stays_usable_after_its_identity_is_known():
    a = np.ones(3)
    first = g.Attribute(A, "x")
    guards = [g.Is(first, a), g.Is(first, a), g.Read(first, VECTOR, 0), g.Is(first, a), g.Same(first, g.Known(a))]
    check, point = checker([*guards, g.Equals(g.Attribute(first, "size"), 3), g.WordIs(2, 3)]), Point(a, 0)
    references = sys.getrefcount(a)
    assert check(point) and not check(Point(np.ones(3), 0))
    assert sys.getrefcount(a) == references
    assert not holds([g.Is(first, a), g.Is(first, None)], point)


def test_identity_of_two_paths():
    x, y = [], []
    assert holds([g.Same(A, B)], x, x) and not holds([g.Same(A, B)], x, y)
    assert holds([g.Different(A, B)], x, y) and not holds([g.Different(A, B)], x, x)


def test_changes_to_a_module_and_a_cell_are_seen():
    module, value = types.ModuleType("m"), 1

    def closure():
        return value

    check = checker([g.Equals(g.Attribute(g.Known(module), "x"), 1), g.Equals(g.Cell(A, 0), 1)])
    assert not check(closure)
    module.__getattr__ = lambda name: 1
    assert check(closure)
    module.x = 2
    assert not check(closure)
    module.x = 1
    assert check(closure) and not check(holds) and not check(3)
    value = 2
    assert not check(closure)
    del closure.__closure__[0].cell_contents
    assert not check(closure)


def test_a_shared_prefix_is_read_once_and_only_interrupts_escape():
    class Holder:
        reads, error = 0, None

        @property
        def pair(self):
            self.reads += 1
            if self.error:
                raise self.error
            return [1, 2]

    holder, pair = Holder(), g.Attribute(A, "pair")
    check = checker([g.Equals(g.Item(pair, 0), 1), g.Equals(g.Item(pair, 1), 2)])
    assert check(holder) and holder.reads == 1
    holder.error = ValueError
    assert not check(holder)
    holder.error = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        check(holder)


def test_read_and_unreadable_agree_with_leaf_of():
    raw = np.zeros(64, np.uint8)
    values = [True, 1, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 1.0, 1j, None, "s", np.longdouble(1)]
    values += [dtype.type(1) for dtype in DTYPES] + [np.ones(2, dtype) for dtype in DTYPES]
    values += [np.ones(2, dtype) for dtype in (">f8", "O", "U1", "M8[s]", "g", "i4,i4", "T")]
    values += [np.ones(()), np.ones(2).view(Subarray), raw[1:17].view(FLOAT64), np.ones((1,) * 64)]
    values += [as_strided(raw.view("D"), (n,), (24,)) for n in (1, 2)]
    values += [np.broadcast_to(np.int8(0), n) for n in (2**48 - 1, 2**48)]
    leaves = {g.leaf_of(value) for value in values} - {None}
    for leaf in leaves:
        check = checker([g.Read(A, leaf, 0)])
        assert [check(value) for value in values] == [g.leaf_of(value) == leaf for value in values], leaf
    unreadable = checker([g.Unreadable(A)])
    for value in values:
        assert unreadable(value) == (type(value) in (int, np.ndarray) and g.leaf_of(value) is None)


def random_views(count, rank):
    rng, memory = np.random.default_rng(rank), np.zeros(400)
    for _ in range(count):
        shape = rng.choice([0, 1, 2, 3], rank, p=[0.05, 0.25, 0.4, 0.3])
        strides = rng.choice([-6, -2, -1, 0, 1, 1, 2, 3, 4, 6, 9], rank)
        yield as_strided(memory[rng.integers(180, 220) :], shape, strides * 8)
        yield np.zeros(shape).transpose(rng.permutation(rank))


@pytest.mark.parametrize("rank", range(4))
def test_layout_and_overlap_agree_with_their_twins(rank):
    leaf = Array(FLOAT64, rank)
    layouts = itertools.product(itertools.permutations(range(rank)), g.Packing)
    layout_checks = {layout: checker([*reads(leaf), g.Layout(0, rank, *layout)]) for layout in layouts}
    self_overlap = {e: checker([*reads(leaf), g.SelfOverlap(0, rank, e)]) for e in (False, True)}
    overlap = {e: checker([*reads(leaf, leaf), g.Overlap(0, leaf, leaf.words, leaf, e)], 2) for e in (False, True)}
    views = list(random_views(400, rank))
    for a, b in zip(views, views[2:], strict=False):
        assert layout_checks[g.layout_of(a)](a)
        for (order, packing), check in layout_checks.items():
            if packing is g.Packing.DENSE:
                assert check(a) == a.transpose(order).flags.c_contiguous
            elif packing is g.Packing.UNIT and check(a):
                assert a.shape[order[-1]] == 1 or a.strides[order[-1]] == 8
        for expected in (False, True):
            assert self_overlap[expected](a) == (g.self_overlaps(a) == expected)
            assert overlap[expected](a, b) == (g.overlap(a, b) == expected)


def test_layout_prefers_c_order_then_fortran_order():
    assert g.layout_of(np.ones((3, 1, 1), order="F")) == ((0, 1, 2), g.Packing.DENSE)
    assert g.layout_of(np.ones((3, 4, 1), order="F")) == ((2, 1, 0), g.Packing.DENSE)
    assert g.layout_of(np.ones((3, 4))[:, :2]) == ((0, 1), g.Packing.UNIT)
    assert g.layout_of(np.ones(4)[::-1]) == ((0,), g.Packing.STRIDED)


def test_guards_on_words():
    frozen = np.broadcast_to(1.0, 3)
    for expected in (False, True):
        check = checker([*reads(VECTOR), g.Writeable(0, expected)])
        assert (check(np.ones(3)), check(frozen)) == (expected, not expected)
    check = checker([*reads(VECTOR, INT), g.WordsEqual(2, 4), g.WordAtLeast(4, 2)], 2)
    assert [check(np.ones(size), n) for size, n in [(2, 2), (1, 1), (2, 3)]] == [True, False, False]
    assert holds([*reads(NumpyScalar(np.dtype("i1"))), g.WordIs(0, 255)], np.int8(-1))
    assert not holds([*reads(PythonScalar(bool)), g.WordIs(0, 1)], False)


def test_thousands_of_guards_leak_no_references():
    arrays = [np.ones(2) for _ in range(2000)]
    guards = [g.Read(g.Item(A, i), VECTOR if i % 2 else Object(), 4 * i) for i in range(len(arrays))]
    check, before = checker(guards), list(map(sys.getrefcount, arrays))
    assert check(arrays) and not check(arrays[:-1])
    assert list(map(sys.getrefcount, arrays)) == before
