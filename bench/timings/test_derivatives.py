"""Gradients, Jacobians, Hessians and batches of whole models, each beside `jax.jit` of the same source.

Run `pytest bench/timings/test_derivatives.py --benchmark-columns=min`.
"""

import types

import numpy as np
import pytest

import jitcore
from bench.cases import derivatives
from bench.cases.derivatives import DERIVATIVES

ROUNDS = 30


@pytest.mark.parametrize("name", DERIVATIVES)
def test_jitcore(name, fastest_call):
    fn, args = jitcore.jit(DERIVATIVES[name].transform(jitcore), strict=True), DERIVATIVES[name].arguments()
    fn(*args)
    fastest_call(name, fn, lambda: args, ROUNDS)


@pytest.mark.parametrize("name", DERIVATIVES)
def test_jax(name, fastest_call, monkeypatch):
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    case = DERIVATIVES[name]
    ours = jitcore.jit(case.transform(jitcore), strict=True)(*case.arguments())
    monkeypatch.setattr(derivatives, "np", jax.numpy)
    # No Jacobian here is wide, and for the others JAX's own choice, reverse mode, is the slower.
    compiled = jax.jit(case.transform(types.SimpleNamespace(**vars(jax) | {"jacobian": jax.jacfwd})))
    args = jax.tree.map(jax.numpy.array, case.arguments())

    def fn(*args):
        return jax.block_until_ready(compiled(*args))

    for theirs, own in zip(jax.tree.leaves(fn(*args)), jax.tree.leaves(ours), strict=True):
        np.testing.assert_allclose(own, theirs, rtol=1e-6, atol=1e-8)
    fastest_call(name, fn, lambda: args, ROUNDS)
