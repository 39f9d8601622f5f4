"""Threads, vectors and their remainders, forced on small inputs of every length."""

import numpy as np
import pytest

from jitcore.ir.text.parser import parse_function
from tests.support.compare import Tolerance
from tests.support.forced import assert_forced_matches, forced

LENGTHS = [*range(19), 31, 32, 33, 63, 64, 65, 129, 257, 1000]


def in_place(x):
    x += x * x


def strided(x):
    x[::2] = 1
    return x[::-1] + x, x[1::3] * 2


def reductions(x):
    return x.sum(), (x > 3).sum(), (x > 8).any(), (x < 9).all()


def extremes(x):
    return x.max(), x.argmax(), x.argmin()


def masked(x):
    x[x > 4] *= 2
    return x[x < 3].sum()


def gathered(x):
    return x[(np.arange(len(x)) * 7) % len(x) - 3]


def rolled(x):
    return np.roll(x, 3) - np.roll(x, -1)


def rows_and_columns(x):
    grid = x[:, None] * x[:11]
    return grid.max(axis=0), grid.sum(axis=1), grid.T + 1


def lanes_diverge(x):
    steps = np.zeros(len(x), np.int32)
    for i in range(len(x)):
        n = np.int64(x[i]) + 1
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps[i] += 1
    return steps


PROGRAMS = [in_place, strided, reductions, extremes, masked, gathered, rolled, rows_and_columns, lanes_diverge]


def between_margins(length, dtype):
    """The argument is part of a larger array, which the comparison sees too: a stray store would show there."""

    def build():
        memory = np.random.default_rng(length).integers(0, 10, length + 128).astype(dtype)
        return memory[64:-64], memory

    return build


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
@pytest.mark.parametrize("fn", PROGRAMS)
def test_every_length(fn, dtype):
    builders = [between_margins(length, dtype) for length in LENGTHS]
    assert_forced_matches(lambda x, memory: fn(x), *builders, tolerance=Tolerance.EXACT, size_optimizations=False)


@pytest.mark.parametrize("length", [33, 101])
@pytest.mark.parametrize("fn", PROGRAMS)
def test_a_known_length(fn, length):
    assert_forced_matches(lambda x, memory: fn(x), between_margins(length, np.float64), tolerance=Tolerance.EXACT)


def test_forcing_does_force():
    scheduled = parse_function(forced(in_place).explain(np.ones(5)).stages[-1].ir)
    assert any({"lanes", "threads"} <= op.attrs.keys() for op in scheduled.body.walk())


def along_short_rows(x, y, weights):
    for i in range(len(x)):
        y[i, 0] = x[i, 6] - x[i, 4] + x[i, 5] * x[i, 3]
        y[i, 1] += y[i, 0]  # these neighbours are loaded on either side of a store
        if x[i, 0] > 4:
            y[i, 2] = x[i, 1] - x[i, 2]
    return np.tanh(x @ weights * 0.0) + x @ weights, x[::-1, :7].max(axis=1)


@pytest.mark.parametrize(("dtype", "size_optimizations"), [("f4", True), ("f8", True), ("i8", False)])
def test_each_lane_loads_adjacent_elements_at_once(dtype, size_optimizations):
    def arguments(rows, width):
        return lambda: tuple(
            np.random.default_rng(rows).integers(0, 9, shape).astype(dtype)
            for shape in [(rows, width), (rows, 5), width]
        )

    calls = [arguments(67, 23)] if size_optimizations else [arguments(rows, 7 + rows % 9) for rows in LENGTHS]
    assert_forced_matches(along_short_rows, *calls, tolerance=Tolerance.EXACT, size_optimizations=size_optimizations)
