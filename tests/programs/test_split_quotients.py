"""The pass that turns the table look-ups of a fused draw into runs, on other divisions of a counter."""

import numpy as np
import pytest

import jitcore
from tests.support.forced import assert_forced_matches


def tables(coarse, fine, rows, columns):
    out, total = np.empty((rows, columns), np.int64), 0
    for i in range(rows):
        for j in range(3, columns):
            out[i, j] = (i * columns + j) // 100 * coarse + (i * columns + j) % 100 * fine
    for k in range(columns):
        total += np.int64(k // 64) ^ (k % 64)
    return out[:, 3:].copy(), total


@pytest.mark.parametrize("columns", [0, 3, 64, 100, 333])
def test_runs_cover_each_iteration_once(columns):
    assert_forced_matches(tables, np.int64(1000), np.int64(1), 3, columns)


def test_a_dividend_that_may_be_negative_or_huge():
    def shifted(offset, least):
        out, start = np.empty(300, np.int64), max(offset, 0) if least else offset
        for i in range(300):
            out[i] = (i + start) // 64
        return out

    assert_forced_matches(shifted, -100, False)
    assert_forced_matches(shifted, 2**63 - 300, True)


@pytest.mark.parametrize("size_optimizations", [True, False])
def test_a_draw_needs_no_gather(size_optimizations):
    f = jitcore.jit(lambda x, rng: x * rng.random(x.shape), size_optimizations=size_optimizations)
    (kernel,) = f.explain(np.ones((300, 500)), np.random.default_rng(0)).kernels
    assert "vectorised" in " ".join(kernel.notes)
    assert "gather" not in kernel.llvm
