"""A stack times one matrix is one product."""

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_matches


def arrays(*shapes):
    """Complex, which keeps the products out of row tiles."""
    return lambda: tuple(np.random.default_rng(0).random((*shape, 2)) @ [1, 1j] for shape in shapes)


def rows_and_columns(x, m):
    return x[:, :, None] @ m, m.T @ x[..., None], x.swapaxes(0, 1)[:, :, None] @ m


def stacks(x, m):
    """All, some and none of the leading axes continue the rows."""
    return x @ m, x[::2] @ m, x[:, :, 1:] @ m, x.swapaxes(0, 1) @ m, x @ np.stack([m, -m, m])[:, None]


def test_stacks_of_vectors_go_to_blas():
    build = arrays((3, 10, 20), (20, 30))
    assert_matches(rows_and_columns, build, loose=True)
    assert jitcore.jit(rows_and_columns).explain(*build()).library_calls == ["matmul"] * 3


@pytest.mark.parametrize("size_optimizations", [True, False])
def test_stacks_of_matrices(size_optimizations):
    assert_matches(stacks, arrays((3, 2, 6, 20), (20, 20)), loose=True, size_optimizations=size_optimizations)
