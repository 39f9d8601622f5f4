"""The gradients that the benchmark times, at a size that runs in vectors and threads."""

import numpy as np
import pytest

import jitcore
from bench.cases.derivatives import nonlinear_steps, normal
from bench.cases.losses import LOSSES
from jitcore.runtime import memory
from tests.support.forced import thread_count

STEP = 1e-6


@pytest.mark.parametrize("name", LOSSES)
def test_against_a_directional_difference(name):
    loss, rng = LOSSES[name], np.random.default_rng(0)
    args = [x.astype(float) if isinstance(x, np.ndarray) else x for x in loss.arguments(0.03)]
    value, gradients = jitcore.value_and_grad(loss.fn, loss.argnums)(*args)
    assert value == pytest.approx(loss.fn(*args), rel=1e-12)
    for k, gradient in zip(loss.argnums, gradients, strict=True):
        direction = rng.standard_normal(np.shape(gradient))
        ahead, behind = (loss.fn(*args[:k], args[k] + step * direction, *args[k + 1 :]) for step in (STEP, -STEP))
        assert np.sum(gradient * direction) == pytest.approx((ahead - behind) / (2 * STEP), rel=1e-5)


GATHERS = {  # with the shapes of the table and of the keys
    "a small table": (lambda table, keys: table[keys], (200,), (100_000,)),
    "a large table": (lambda table, keys: table[keys], (1 << 20,), (300_000,)),
    "the corners of a mesh": (lambda table, keys: table[keys], (1 << 19, 2), (50_000, 3)),
    "rows": (lambda table, keys: table[keys], (300, 40), (9000,)),
    "within rows": (lambda table, keys: np.take_along_axis(table, keys, 1), (400, 200), (400, 300)),
}


def gradient_of_gather(name):
    """The function, its arguments, and what it must give."""
    gather, table, keys = GATHERS[name]
    table, keys = normal(*table), np.random.default_rng(0).integers(0, table[-(name == "within rows")], keys)
    places = gather(np.arange(table.size).reshape(table.shape), keys)
    weights = normal(*places.shape)
    gradient = jitcore.grad(lambda table, keys, weights: np.sum(gather(table, keys) * weights))
    expected = np.bincount(places.ravel(), weights.ravel(), table.size).reshape(table.shape)
    return gradient, (table, keys, weights), expected


@pytest.mark.parametrize("name", GATHERS)
def test_threads_share_the_gradient_of_a_gather(name):
    gradient, args, expected = gradient_of_gather(name)
    with thread_count(1):
        alone = gradient(*args)
    with thread_count(3):
        np.testing.assert_array_equal(gradient(*args), alone)
    np.testing.assert_allclose(alone, expected, atol=1e-11)
    assert any(note.startswith("threaded") for note in gradient.explain(*args).kernels[-1].notes)


def test_a_linear_loop_keeps_no_tape():
    loss = LOSSES["heat_steps"]
    stages = jitcore.grad(loss.fn).explain(np.ones((9, 9)), 20).stages
    allocations = [line for line in stages[-1].ir.splitlines() if "= alloc" in line]
    assert allocations
    assert not any("[%" in line for line in allocations)  # no extent depends on the number of steps


def test_the_memory_of_a_long_loop_grows_as_the_root_of_its_length():
    gradient, u = jitcore.grad(nonlinear_steps), normal(70, 70)
    for steps in (100, 1600):
        memory.empty_pool()
        gradient(u, steps)
        assert 1.5 < memory.pooled_bytes() / u.nbytes / steps**0.5 < 4  # all that it took is back in the pool
