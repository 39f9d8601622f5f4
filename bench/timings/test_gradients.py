"""Value and gradient together, beside the compiled function alone and beside `jax.jit(jax.value_and_grad(...))`.

Run `pytest bench/timings/test_gradients.py --benchmark-columns=min`.
"""

import numpy as np
import pytest

import jitcore
from bench.cases import kernels, losses
from bench.cases.losses import LOSSES
from bench.harness.validation import assert_same_numbers

ROUNDS = 15


def heat_steps_for_jax(u, steps):
    """JAX cannot write to a slice, and its gradient of the unrolled loop is far slower than that of this one."""
    from jax import lax

    def step(_, u):
        change = 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        return u + lax.pad(change, 0.0, [(1, 1, 0)] * 2)

    return lax.fori_loop(0, steps, step, u)


@pytest.mark.parametrize("name", LOSSES)
def test_forward(name, fastest_call):
    fn, args = jitcore.jit(LOSSES[name].fn, strict=True), LOSSES[name].arguments()
    fn(*args)
    fastest_call(name, fn, lambda: args, ROUNDS)


@pytest.mark.parametrize("name", LOSSES)
def test_value_and_grad(name, fastest_call):
    loss = LOSSES[name]
    fn, args = jitcore.value_and_grad(loss.fn, loss.argnums), loss.arguments()
    assert_same_numbers(fn(*args)[0], loss.fn(*args))
    fastest_call(name, fn, lambda: args, ROUNDS)


@pytest.mark.parametrize("name", LOSSES)
def test_jax(name, fastest_call, monkeypatch):
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    loss = LOSSES[name]
    given = loss.arguments()
    ours = jitcore.value_and_grad(loss.fn, loss.argnums)(*given)
    for module in (kernels, losses):
        monkeypatch.setattr(module, "np", jax.numpy)
    monkeypatch.setattr(kernels, "heat_steps", heat_steps_for_jax)
    static = [k for k, x in enumerate(given) if isinstance(x, int)]
    compiled = jax.jit(jax.value_and_grad(loss.fn, loss.argnums), static_argnums=static)
    args = [jax.numpy.array(x) if isinstance(x, np.ndarray) else x for x in given]

    def fn(*args):
        return jax.block_until_ready(compiled(*args))

    assert_same_numbers(fn(*args), ours)
    fastest_call(name, fn, lambda: args, ROUNDS)
