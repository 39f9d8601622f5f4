"""One program for all sizes, with versions for the likely ones: each against NumPy."""

import itertools

import numpy as np
import pytest

import jitcore
from jitcore.ir import ops
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace
from tests.support.compare import assert_matches

RNG = np.random.default_rng(0)


def gravity(position, mass):
    delta = position[None] - position[:, None]
    return (delta * (((delta**2).sum(axis=-1) + 0.01) ** -1.5 * mass)[:, :, None]).sum(axis=1)


def brightness(rgb):
    return rgb[..., 0] + rgb[..., 1] * rgb[..., 2], rgb.max(axis=-1)


def stack_of_products(a, b):
    return a @ b


def markov_chain(state, transitions):
    for _ in range(5):
        state = (state[:, None] + transitions).max(axis=0)
    return state


def swaps_and_returns_its_arguments(a, b):
    for _ in range(3):
        a[1:-1] = b[2:] - b[:-2]
        a, b = b, a
    return a, b.T


def grows(a, b):
    a = a + b
    for _ in range(3):
        a = np.concatenate([a * b[0], b[:1]])
    return a[3:] + b


CASES = {
    gravity: (
        ["rows of 3", "rows of at most 16", "extents that do not broadcast"],
        [[(21, d), (21,)] for d in (0, 1, 2, 3, 16, 17)] + [[(21, 3), (1,)], [(21, 3), (20,)], [(0, 3), (0,)]],
    ),
    brightness: (["rows of 3"], [[(5, 7, 3)], [(5, 7, 4)], [(5, 7, 2)]]),
    stack_of_products: (
        ["rows of 3", "rows of at most 8", "extents that do not broadcast"],
        [[(n, 3, 3), (9, 3, 3)] for n in (9, 1, 2)] + [[(9, 2, k), (9, k, 8)] for k in (0, 1, 8, 9)],
    ),
    markov_chain: (
        ["rows of at most 32", "extents that do not broadcast"],
        [[(n,), (n, n)] for n in (0, 1, 32, 33)] + [[(1,), (4, 4)], [(4,), (4, 1)]],
    ),
    swaps_and_returns_its_arguments: (
        ["extents that do not broadcast"],
        [[(n,), (m,)] for n, m in ((9, 9), (2, 2), (1, 1), (9, 3), (9, 8))],
    ),
    grows: (["extents that do not broadcast"], [[(n,), (m,)] for n, m in ((4, 4), (4, 7), (1, 9), (0, 1), (5, 1))]),
}


def versions(report):
    lines = [line for line in str(report).splitlines() if "a version for " in line]
    return [line.split("a version for ")[1].split(",")[0] for line in lines]


@pytest.mark.parametrize("fn", CASES)
def test_each_version_and_the_sizes_at_its_edges(fn):
    expected, calls = CASES[fn]
    samples = [[RNG.standard_normal(shape) for shape in shapes] for shapes in calls]
    builders = [lambda args=args: tuple(x.copy() for x in args) for args in samples]
    report = assert_matches(fn, *builders, loose=True, size_optimizations=False).explain(*samples[0])
    assert not report.recompilations and versions(report) == expected


def test_the_program_does_not_depend_on_the_first_sizes():
    reports = [jitcore.jit(brightness, size_optimizations=False).explain(np.ones((4, 5, d))) for d in (3, 40)]
    assert reports[0].stages[-1].ir == reports[1].stages[-1].ir


def test_a_schedule_gets_the_general_version_alone():
    x = np.ones((4, 5, 3))
    report = jitcore.jit(brightness, size_optimizations=False).explain(x)
    scheduled = jitcore.jit(brightness, size_optimizations=False, schedule=report.schedule).explain(x)
    assert not versions(scheduled) and scheduled.schedule == report.schedule


def formula(x, y, z):
    total = x * y
    for k in range(6):
        total = total + k * z * x - y * (total + z)
    return total, y * x + total


def test_a_long_formula_has_few_broadcast_extents():
    function = trace(formula, [np.ones(3) for _ in range(3)], {}, SizeHistory(enabled=False)).function
    extents = {op.result.array.shape for op in function.body.walk() if op.kind is ops.MAP}
    assert len(extents) <= 12  # not one for each of its operations


def test_a_long_formula_broadcasts_in_every_way():
    shapes = itertools.product((0, 1, 2, 3), repeat=3)
    calls = [lambda lengths=lengths: [np.arange(n) + 0.5 for n in lengths] for lengths in shapes]
    assert assert_matches(formula, *calls, exact=True, size_optimizations=False).compilations == 1
