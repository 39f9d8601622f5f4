"""Views, copies and memory orders, over many strides. One program serves every array of a layout."""

import itertools
import math

import numpy as np
import pytest

import jitcore
from tests.differential.interpreting import interpreting
from tests.support.compare import Tolerance, assert_matches, assert_same_call
from tests.support.interpreted import interpreted

SHAPES = [(2, 3, 4), (4, 1, 6), (1, 12, 2), (6, 4, 1), (2, 2, 6), (24, 1, 1)]
SLICES = [slice(None), slice(None, None, 2), slice(None, None, -1), slice(1, None)]


def strided(shape, axes, key):
    """An array of this shape, cut by `key` out of a larger one that lies in memory in the order of `axes`."""
    room = [n + 1 if part.start else n * abs(part.step or 1) for n, part in zip(shape, key, strict=True)]
    base = np.arange(float(math.prod(room))).reshape([room[axis] for axis in axes])
    return base.transpose(np.argsort(axes))[key]


def reshape(x, shape):
    return x.reshape(shape), x.ravel()


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 0, 2)], ids=str)
def test_reshape_copies_where_numpy_does(axes):
    compiled = jitcore.jit(reshape, strict=True, size_optimizations=False, cache=False)
    for old, new, key in itertools.product(SHAPES, SHAPES, itertools.product(SLICES, repeat=3)):

        def build(old=old, new=new, key=key):
            return strided(old, axes, key), new

        assert_same_call(compiled, reshape, build, Tolerance.EXACT, check_order=False)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, y: x / y,
        lambda x, y: np.where(x > 1, y * 2, x)[:, ::-1] + y,
        lambda x, y: x + np.ones((len(y), y.shape[1])),
        lambda x, y: np.concatenate([x, y]),
    ],
    ids=["operator", "intermediate results", "made inside", "concatenate"],
)
def test_an_extent_of_one_has_no_say_in_the_order_of_a_result(fn):
    compiled = jitcore.jit(fn, strict=True, size_optimizations=False, cache=False)
    for shapes in [((3, 4), (3, 4)), ((3, 4), (1, 4)), ((3, 1), (1, 4)), ((1, 4), (1, 4)), ((5, 2), (5, 2))]:
        assert_same_call(compiled, fn, lambda shapes=shapes: tuple(np.ones(shape, order="F") for shape in shapes))


def test_an_extent_of_one_does_not_order_the_axes_on_either_side_of_it():
    def fn(x, y):
        return np.einsum("ijk,lj->kil", x, y)

    compiled = interpreted(fn, size_optimizations=False)
    for n in (4, 1):
        assert_same_call(compiled, fn, lambda n=n: (np.ones((3, n, 5), order="F"), np.ones((2, n))))


@pytest.mark.parametrize(
    ("fn", "axes"),
    [
        (lambda x: x.flatten("A"), (2, 0, 1)),
        (lambda x: np.pad(x, 1), (1, 2, 0)),
        (lambda x: np.delete(x, 0, axis=2), (2, 0, 1)),
        (lambda x: np.diff(x, axis=1, prepend=0), (2, 1, 0)),
        (lambda x: np.block([x, x]), (1, 2, 0)),
        (lambda x: np.broadcast_to(x[:1], x.shape).astype(int), (0, 1, 2)),
        (lambda x: np.broadcast_to(x, (3, 5, 4)).astype(int), (0, 1, 2)),
    ],
    ids=["flatten", "pad", "delete", "diff", "library call", "one row", "broadcast"],
)
def test_an_extent_of_one_can_make_an_array_contiguous_or_broadcast(fn, axes):
    compiled = jitcore.jit(fn, strict=True, size_optimizations=False, cache=False)
    with interpreting():
        for shape in [(3, 5, 4), (3, 1, 4), (1, 5, 4), (3, 5, 1)]:
            assert_same_call(compiled, fn, lambda shape=shape: (strided(shape, axes, (slice(None),) * 3),))


def test_a_library_call_lays_out_its_result_by_the_strides_of_a_broadcast_argument():
    def spectra(x):
        return np.fft.fft(np.broadcast_to(x, (4, 8))), np.partition(np.broadcast_to(x, (4, 8)), 2)

    assert_matches(spectra, np.arange(8.0), loose=True)


@pytest.mark.parametrize("order", "CF")
def test_extents_of_one_share_the_program_where_they_cannot_change_an_order(order):
    def centered(x):
        return (x - x.mean(axis=0)) * x

    compiled = jitcore.jit(centered, strict=True, size_optimizations=False, cache=False)
    for shape in [(3, 4), (1, 4), (3, 1), (1, 1)]:
        assert_same_call(compiled, centered, lambda shape=shape: (np.ones(shape, order=order),))
    assert compiled.compilations == 1


def swapped(x, n):
    view, other, kept = x[:], x, []
    for _ in range(n):
        view, other = other, view
        kept.append(view)
    return view, other, kept, x[...] if n > 1 else x


def test_a_view_of_everything_stays_a_view_through_loops_and_branches():
    assert_matches(swapped, *(lambda n=n: (np.ones(3), n) for n in range(4)))


def test_asfortranarray_gives_back_the_view_that_it_was_given():
    assert_matches(lambda x: (np.asfortranarray(x), np.asfortranarray(x[:])), np.ones((1, 4)), size_optimizations=False)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("start", [0, 4])
def test_a_slice_of_one_row_has_no_order_to_pass_on(order, start):
    def padded(x, start):
        row = x.sum(axis=0, keepdims=True)[start:, :3]
        return np.pad(row.astype(float), 1), np.pad(x[None, 0][start:].copy(), 1), np.pad(row * 2, 1)

    assert_matches(padded, np.arange(35).reshape(5, 7).copy(order), start)


def test_a_reshape_that_an_extent_of_one_makes_a_view_passes_on_its_order():
    builders = [lambda n=n: (np.arange(40.0 * n).reshape(8, n, 5).copy("F"),) for n in (3, 1, 4)]
    assert_matches(lambda x: np.sqrt(x.reshape(-1, x.shape[-1])), *builders, size_optimizations=False)


@pytest.mark.parametrize("dtype", ["i4", "f8", "c16"])
def test_a_cosine_transform_is_in_c_order_once_it_is_padded(dtype):
    fft = pytest.importorskip("scipy.fft")

    def transforms(x, n):
        return fft.dct(x, n=n), fft.idstn(x, s=(2, n))

    compiled = jitcore.jit(transforms, strict=True, size_optimizations=False)
    for n in (3, 5, 9):
        assert_same_call(compiled, transforms, lambda n=n: (np.arange(20).astype(dtype).reshape(5, 4).T, n))


@pytest.mark.parametrize("axis", range(3))
def test_functions_of_a_broadcast_argument(axis):
    def fn(x, y):
        copies = np.nansum(x, 1), np.nanmean(x, 1), np.nancumsum(x, 1), np.nan_to_num(x), np.polyval([1.0, 2], x)
        return copies, x.round(), x.std(1), x.var(0, keepdims=True), x - x.max(1, keepdims=True), np.vecdot(x, y)

    def build():
        return np.broadcast_to(np.arange(24.0).reshape(2, 3, 4).take([0], axis), (2, 3, 4)), np.ones(
            (2, 3, 4), order="F"
        )

    assert_same_call(interpreted(fn), fn, build)


def test_a_stepped_slice_of_one_row_has_no_say_in_the_order():
    def fn(x, y, step):
        return x + y[::step, ::step]

    compiled = interpreted(fn, size_optimizations=False)
    assert_same_call(compiled, fn, lambda: (np.ones((4, 8), order="F"), np.ones((1, 8)), 1))


def test_a_large_temporary_passes_on_its_order():
    def fn(a, b):
        named = a.T * 2
        return a.T * 2 + b, b * np.abs(a.T), b - a.T * 2, named + b, a.T.astype("f4") + b, a.T[1:] * 2 / b[1:]

    compiled = jitcore.jit(fn, strict=True)
    for n in (182, 181, 300, 250, 20, 100):  # 182 squared float64s are just over 256 KiB
        assert_same_call(compiled, fn, lambda n=n: (np.ones((n, n)), np.ones((n, n))))
    assert compiled.compilations == 3


@pytest.mark.filterwarnings("error")
def test_the_results_of_broadcast_arrays_are_read_without_a_warning():
    x, y = np.broadcast_arrays(np.arange(3.0), np.ones((2, 1)))
    compiled = jitcore.jit(lambda x, ys: sum(x * y for y in ys), strict=True)
    for count in (1, 20):
        np.testing.assert_array_equal(compiled(x, [y] * count), x * count)
