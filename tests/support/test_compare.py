"""The comparison must notice each kind of difference, or the tests that rest on it prove nothing."""

import numpy as np
import pytest

from tests.support.cloning import clone
from tests.support.compare import Mismatch, Tolerance, assert_same_call


def grid():
    return (np.arange(6.0).reshape(2, 3),)


def fail_after_writing(a):
    a[0] = -1
    raise IndexError


@pytest.mark.parametrize(
    ("kind", "candidate", "reference"),
    [
        ("type", lambda a: float(a.sum()), lambda a: a.sum()),
        ("dtype", lambda a: a.astype(np.float32), lambda a: a.copy()),
        ("shape", lambda a: a.sum(0, keepdims=True), lambda a: a.sum(0)),
        ("value", lambda a: a + 1e-9, lambda a: a.copy()),
        ("value", lambda a: [a.size], lambda a: (a.size,)),
        ("value", lambda a: a[9], fail_after_writing),
        ("memory order", lambda a: a.copy("F"), lambda a: a.copy()),
        ("shared memory", lambda a: a[0].copy(), lambda a: a[0]),
        ("shared memory", lambda a: a[:], lambda a: a),
        ("writeability", lambda a: a[:], lambda a: np.broadcast_to(a, a.shape)),
        ("printed text", lambda a: None, print),
        ("exception", lambda a: a.reshape(7), lambda a: a[9]),
        ("exception", lambda a: None, lambda a: a[9]),
    ],
)
def test_difference_is_noticed(kind, candidate, reference):
    with pytest.raises(Mismatch) as caught:
        assert_same_call(candidate, reference, grid)
    assert caught.value.kind == kind


def test_only_exact_comparison_sees_the_sign_of_zero():
    assert_same_call(lambda a: 0.0 - a, lambda a: -a, grid)
    with pytest.raises(Mismatch):
        assert_same_call(lambda a: 0.0 - a, lambda a: -a, grid, Tolerance.EXACT)


def test_clone_keeps_layout_and_overlap():
    base = np.arange(24.0).reshape(4, 6)
    originals = (base[::-1, ::2], base[1:].T, np.broadcast_to(np.arange(3), (2, 3)), base[:0, ::-1])
    twins = clone(originals)
    for twin, original in zip(twins, originals, strict=True):
        np.testing.assert_array_equal(twin, original, strict=True)
        assert (twin.strides, twin.flags.writeable) == (original.strides, original.flags.writeable)
        assert not np.shares_memory(twin, original)
    assert np.shares_memory(twins[0], twins[1])
