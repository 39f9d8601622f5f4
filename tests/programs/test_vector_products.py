"""Loops that multiply one matrix by a vector in each iteration, against NumPy."""

import re

import numpy as np
import pytest

import jitcore
from tests.support.compare import Tolerance
from tests.support.forced import assert_forced_matches

RNG = np.random.default_rng(0)


def upper_triangle(x, m):
    out = np.zeros((len(x), len(x)))
    for i in range(len(x)):
        out[i, i:] = x.T[:, i] @ x.T[:, i:]
    return out


def lower_triangle_backwards(x, m):
    out = np.zeros((len(x), len(x)))
    for i in range(len(x) - 1, 2, -1):
        out[i, 1:i] = np.dot(x[1:i], x[i])
    return out


def recurrence(x, m):
    h = np.zeros(len(m))
    for row in x:
        h = np.tanh((row @ m + m @ h) / 8)
    return h


def two_layers(x, m):
    return np.array([(np.maximum((row - row.mean()) @ m, 0) @ m.T).max() for row in x])


def gathered_rows(x, m):
    total = 0.0
    for i in range(len(x)):
        total += (x[i * 7 % len(x)][None] @ m).max()
    return total


def past_the_last_row(x, m):
    for i in range(len(x) + 100):
        m[0, 0] = (x[i] @ x[:40].T).sum()


def complex_matrix(x, m):
    z = m * (1 + 2j)
    return sum(np.abs(z @ row).sum() for row in x)


def matrix_changes(x, m):
    for row in x:
        m[3] = np.tanh(row @ m)


def vector_changes(x, m):
    for i in range(len(x) - 1):
        x[i + 1] = np.tanh(x[i] @ m)


def sliding_window(x, m):
    return np.array([(x[i : i + 30] @ x[i]).max() for i in range(len(x) - 30)])


BLOCKED = [upper_triangle, lower_triangle_backwards, recurrence, two_layers, gathered_rows, past_the_last_row]
BLOCKED += [complex_matrix]
LEFT = [matrix_changes, vector_changes, sliding_window]


def build(rows, columns):
    x, m = RNG.standard_normal((rows, columns)), RNG.standard_normal((columns, columns))
    return lambda: (x.copy(), m.copy())


@pytest.mark.parametrize("fn", BLOCKED + LEFT)
def test_strips_give_the_same_results(fn):
    compiled = assert_forced_matches(fn, args := build(139, 21), tolerance=Tolerance.LOOSE)
    stages = {stage.name: stage.ir for stage in compiled.explain(*args()).stages}
    assert ("= matmul" in stages["block_vector_products"]) == (fn in BLOCKED)


@pytest.mark.parametrize("fn", [upper_triangle, recurrence])
def test_any_size(fn):
    builders = [build(131, 18), build(5, 2), build(0, 3), build(70, 0), build(1, 1)]
    assert_forced_matches(fn, *builders, tolerance=Tolerance.LOOSE, size_optimizations=False)


def test_a_wide_strip_needs_no_blas():
    report = jitcore.jit(upper_triangle).explain(np.ones((600, 100)), None)
    assert not report.library_calls and "multiply_add" in report.stages[-1].ir


def flat_stacks(x, m):
    columns = np.swapaxes(x, -1, -2).copy()
    return x @ m, m.T @ columns, x.transpose(1, 0, 2, 3)[:, ::2] @ m


def test_a_stack_of_flat_matrices_times_a_large_one_is_one_product():
    x, m = RNG.standard_normal((3, 5, 4, 64)), RNG.standard_normal((64, 70))
    compiled = assert_forced_matches(flat_stacks, x, m, tolerance=Tolerance.LOOSE)
    assert compiled.explain(x, m).stages[0].ir.count("f64[60, 70] = matmul") == 2


def test_a_contraction_copies_only_the_smaller_operand():
    def contract(a, b):
        return np.tensordot(a, b, ([0, 1], [1, 0])), np.tensordot(b, a, ([0, 1], [1, 0]))

    a, b = RNG.standard_normal((7, 6, 5)), RNG.standard_normal((6, 7, 90))
    traced = assert_forced_matches(contract, a, b, tolerance=Tolerance.LOOSE).explain(a, b).stages[0].ir
    assert traced.count("= map") == 2 and not re.search(r"90\] = map", traced)
