"""Joining, splitting and repeating arrays."""

import numpy as np
import pytest

from tests.support.compare import assert_same_call
from tests.support.interpreted import interpreted
from tests.trace.numpy.tables import table

test_joining = table(
    """
    np.concatenate([m, fo]), np.concatenate((fo, fo), 1), np.concatenate([last, last + 1], axis=1)
    np.concatenate([m, flat]), np.concatenate([f4, i1], -1), np.concatenate([[0], bins]), np.concatenate([fo, v], None)
    np.concatenate(t, 1)
    np.concatenate([m, m], dtype="f4"), np.concatenate([v3, v3], out=v)
    np.stack([m, m]), np.stack([fo, fo]), np.stack([fo, fo], 1), np.stack([fo, fo], -1), np.stack([h, s4])
    np.stack(t, 2), np.hstack([v, h, w]), np.hstack([m, fo]), np.vstack([w, m]), np.dstack([m, fo]), np.dstack([v, v])
    np.vstack([fo, fo]), np.column_stack([v3, m]), np.column_stack([v, v]), np.column_stack([v3, fo]), np.append(v, h)
    np.append(m, row, 0)
    np.stack([w * k for k in range(big // 100)]), np.stack([fo * k for k in range(n)], -1)
    np.array([w * k for k in range(n)]), np.concatenate([v[:k] for k in range(n + 2)])
    np.vstack([m[k:] for k in range(n)]), np.hstack([h * k for k in range(n)])
    np.column_stack([w + k for k in range(n)]), np.stack([(k, h) for k in range(n)])
    np.r_[v, h, 1:4], np.r_[0, f4[0]], np.r_[0:1:5j], np.c_[v3, m], np.c_[v, v], np.r_[m, m]
    """
)

test_splitting = table(
    """
    np.split(m, 2, axis=1), np.split(v, [1, n + 1, 9]), np.array_split(v, 4), np.split(v, n), np.split(v, [4, 2])
    np.hsplit(m, 2), np.hsplit(v, 3), np.vsplit(fo, [1]), np.dsplit(t, 2), np.array_split(w, 6)
    """
)

test_repeating = table(
    """
    np.repeat(v, n), fo.repeat(2), np.repeat(fo, 3, 0), np.repeat(t, n, axis=1), np.repeat(h, 3), np.repeat(v, 0)
    np.repeat(v, bins), np.repeat(t, [2, 0, 1], 1), np.repeat(fo, [n], -1), np.repeat(w, mask[0])
    np.tile(none, neg)
    np.tile(v, n), np.tile(fo, (2, 1)), np.tile(w, (n, 1, 2)), np.tile(fo, 1), np.tile(h, 3), np.tile(t, 2)
    np.tile(v, 0)
    """
)

test_errors = table(
    """
    np.concatenate([m, sq])
    np.concatenate([m, w])
    np.concatenate([])
    np.concatenate([d0, d0])
    np.concatenate([m, m], 2)
    np.concatenate([m, m], dtype=int)
    np.stack([v, w])
    np.stack([v[:k] for k in range(n)])
    np.stack([v for _ in range(n - 2)])
    np.split(v, 4)
    np.vsplit(v, 2)
    np.repeat(v, neg)
    np.repeat(w, idx)
    np.repeat(v, [1, 2])
    """,
    raises=True,
)


@pytest.mark.parametrize("count", [-1, np.array([-1])], ids=["number", "array"])
def test_a_negative_count_for_an_empty_axis(count):
    def fn(x, count):
        return np.repeat(x, count, axis=0)

    for shape in [(0, 2), (2, 0)]:
        assert_same_call(interpreted(fn), fn, lambda shape=shape: (np.zeros(shape), count))
