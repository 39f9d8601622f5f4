"""Views, copies and memory orders, over many strides. One program serves every array of a layout."""

import itertools
import math

import numpy as np
import pytest

import jitcore
from tests.support.compare import Tolerance, assert_same_call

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
