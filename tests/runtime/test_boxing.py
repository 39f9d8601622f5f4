"""Values on their way in and out."""

import gc
import pickle

import numpy as np
import pytest

from jitcore.runtime.calling.abi import DTYPES, Array, Object
from jitcore.runtime.calling.guards import leaf_of
from jitcore.runtime.entry import Shortcut, Site
from tests.runtime.hosts import FLOAT64, INT, RETURN_VECTOR, VECTOR, WHOLE_VECTOR, data, program, threaded_affine


def echo(*leaves):
    return program(leaves, Site(leaves, Shortcut.TUPLE))(lambda code: code.give(0, code.inputs))


def test_scalars_come_back_unchanged():
    values = [True, False, -(2**63), 7, -0.0, 1 - 2j, np.complex64(1 - 2j), np.complex128(3 + 4j), np.int8(-3)]
    values += [np.dtype(dtype.str).type(1) for dtype in DTYPES]
    results = echo(*map(leaf_of, values))(*values)
    assert [(type(x), repr(x)) for x in results] == [(type(x), repr(x)) for x in values]


def test_objects_and_null_owners():
    token = object()
    assert echo(Object())(token)[0] is token

    @program([VECTOR], Site((Object(), VECTOR), Shortcut.TUPLE))
    def unowned(code):
        code.give(0, code.pack(0, 0, code.word(1), 2, 1))

    a = np.arange(3.0)
    nothing, view = unowned(a)
    assert nothing is None and view.base is None and view.tolist() == [0, 1]


@pytest.mark.parametrize("a", [np.ones((2, 3)), np.ones((4, 4))[::-1, ::2], np.ones((0, 3)), np.ones((3, 1), "q")])
def test_a_whole_argument_is_returned_itself(a):
    assert echo(Array(np.dtype(a.dtype.str), 2, whole=True))(a)[0] is a


def test_views_of_arguments():
    a, frozen = np.arange(6.0), np.arange(6.0)
    frozen.flags.writeable = False
    view, readonly, inherited = echo(VECTOR, Array(FLOAT64, 1, readonly=True), VECTOR)(a[::-2], a, frozen)
    assert view.base is a and view.tolist() == [5, 3, 1] and view.flags.writeable
    assert readonly.base is a and not readonly.flags.writeable
    assert inherited.base is frozen and not inherited.flags.writeable

    @program([VECTOR], RETURN_VECTOR)
    def head(code):
        code.give(0, code.pack(code.word(0), code.word(1), 2, 1))

    assert head(a).base is a and head(a).tolist() == [0, 1]


@pytest.mark.parametrize("size", [0, 16, 100_000])
def test_a_result_is_like_any_other_array_and_outlives_its_program(size):
    a = np.arange(float(size))
    result = threaded_affine()(a)
    gc.collect()
    assert result.flags.owndata and result.flags.writeable and result.base is None
    assert result.ctypes.data % 64 == 0
    np.testing.assert_array_equal(result, a * 2 + 1)
    result.resize(size + 50_000, refcheck=False)
    np.testing.assert_array_equal(result, np.concatenate([a * 2 + 1, np.zeros(50_000)]))
    result.resize(min(size, 3), refcheck=False)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)), (a * 2 + 1)[:3])


def test_one_block_gives_one_object_and_its_views():
    @program([], Site((VECTOR, WHOLE_VECTOR, WHOLE_VECTOR, VECTOR), Shortcut.TUPLE))
    def block(code):
        owner = code.allocate(48)
        whole = owner, data(owner), 6, 1
        code.give(0, code.pack(owner, data(owner).at(8), 3, 2, *whole, *whole, *whole))

    odd, first, second, full_view = block()
    assert first is second and first.flags.owndata
    assert odd.base is first and full_view.base is first
    first[:] = range(6)
    assert odd.tolist() == [1, 3, 5]


def test_a_block_that_is_not_covered_gets_a_base():
    @program([INT, INT, INT], RETURN_VECTOR)
    def part(code):
        owner = code.allocate(48)
        code.give(0, code.pack(owner, data(owner).at(code.word(0) * 8), code.word(1), code.word(2)))

    for start, size, step in [(0, 5, 1), (5, 6, -1), (0, 6, 0), (0, 0, 1)]:
        view = part(start, size, step)
        assert not view.flags.owndata and view.base.flags.owndata and view.base.shape == (6,)


@pytest.mark.parametrize("keeps", [False, True])
def test_a_block_that_a_library_call_saw(keeps):
    kept = []

    def fill(view):
        view[:] = 7
        kept.extend([view] * keeps)

    @program([], Site((Array(FLOAT64, 2, whole=True),), Shortcut.SINGLE), Site((VECTOR,), fill))
    def block(code):
        owner = code.allocate(48)
        code.call(1, code.pack(owner, data(owner), 6, 1))
        code.give(0, code.pack(owner, data(owner), 2, 3, 1, 2))

    result = block()
    assert result.tolist() == [[7] * 3] * 2 and result.flags.f_contiguous
    assert result.base is (kept[0] if keeps else None)
