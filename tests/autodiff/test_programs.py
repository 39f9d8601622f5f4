"""Branches, loops and writes to local arrays."""

import numpy as np
import pytest

import jitcore
from jitcore.autodiff.reverse import checkpoints
from jitcore.ir import ops
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace
from tests.autodiff import generated
from tests.autodiff.differences import (
    check_both_modes,
    check_gradient,
    check_second_derivative,
    compiled,
    sample,
    symbolic,
)
from tests.autodiff.programs import PROGRAMS
from tests.support.interpreted import interpreted

STEPS = np.array([12])  # not known while tracing


@pytest.mark.parametrize("run", [compiled, symbolic])
@pytest.mark.parametrize("name", PROGRAMS)
def test_gradient(name, run):
    fn, args = PROGRAMS[name]
    check_gradient(fn, *args, run=run)


@pytest.mark.parametrize("name", PROGRAMS)
def test_second_derivative(name):
    fn, args = PROGRAMS[name]
    check_second_derivative(fn, *args, run=interpreted)


def random_walk(x, stop):
    rng, time = np.random.default_rng(0), 0.0
    while time < stop:
        time += rng.exponential()
        x = np.sin(x + rng.normal(size=rng.integers(70, 90))[:2])
    return x.sum() * rng.normal()


def test_draws_whose_number_and_sizes_are_drawn():
    check_gradient(random_walk, sample(2), 3)
    check_second_derivative(random_walk, sample(2), 3, run=interpreted)


def trajectory(x, steps):
    states, sums = [x], []
    for _ in range(steps - 1):
        new = states[-1].copy()
        new[1:] *= np.cos(x[:-1])
        states.append(new)
        if new[1] > 0.2:
            sums.append(np.outer(x, new))
    return np.sum(np.sin(np.array(states))) + sum(item[0, 1] for item in sums) * states[1][2]


def test_arrays_appended_to_lists():
    check_both_modes(lambda x: trajectory(x, STEPS[0]), sample(3), run=symbolic)


@pytest.mark.parametrize("name", ["list_of_numbers", "lists_in_a_while_loop"])
def test_a_list_is_not_recorded_at_each_iteration(name):
    fn, args = PROGRAMS[name]
    assert not any(
        op.kind is ops.PIN for op in trace(jitcore.grad(fn), args, {}, SizeHistory(True)).function.body.walk()
    )


def stepping(u, steps):
    history = np.zeros((steps, len(u)))
    for step in range(steps):
        u[1:] += np.sin(u[:-1]) / 4
        history[step] = u
    for _ in range(1, steps):
        u = np.cos(u * u[::-1])
    return np.sum(history * u)


@pytest.mark.parametrize("steps", [0, 7])
def test_checkpoints(steps, monkeypatch):
    monkeypatch.setattr(checkpoints, "SMALL_RECORD", 0)
    monkeypatch.setattr(checkpoints, "SMALL_TAPE", 0)
    check_gradient(lambda u, steps: stepping(u * 1, steps), sample(3), steps, run=compiled if steps else interpreted)


def through_a_reshape(x, steps):
    matrix = np.outer(x, x).T
    matrix.T.reshape(-1)[::4] += x
    return matrix * matrix[0]


def through_a_branch(x, steps):
    a, b = x * 1, x * 2
    chosen = a if x[0] > x[1] else b[::-1]
    chosen *= x
    return a * b


def through_a_loop(x, steps):
    new = old = x * 1
    for step in range(steps):
        old = new
        old[1:] *= x[1:]
        new = np.sin(new) if step % 2 else new
    return new + old


def through_its_parts(x, steps):
    z = x * 1j
    z.real = x * x
    z[1:].imag *= z.real[:-1]
    z.real[0] = z.imag[1]
    return z


@pytest.mark.parametrize("fn", [through_its_parts, through_a_reshape, through_a_branch, through_a_loop])
def test_a_write_that_is_seen_under_another_name(fn):
    check_both_modes(lambda x: fn(x, STEPS[0] - 9), sample(3))


def test_recursion_whose_depth_is_an_argument():
    def legendre(x, n):
        return x**n if n < 2 else ((2 * n - 1) * x * legendre(x, n - 1) - (n - 1) * legendre(x, n - 2)) / n

    slope = jitcore.grad(legendre)
    assert [slope(1.0, n) for n in (1, 4)] == pytest.approx([1, 10])


def test_generated_programs():
    assert [generated.check(seed, interpreted) for seed in range(1, 11)].count("right") >= 9
