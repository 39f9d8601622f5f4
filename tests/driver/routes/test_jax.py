"""JAX's CPU arrays are read in place, and results come back as JAX arrays."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

SCRIPT = """
import types, jax, jitcore, numpy as np
result = jitcore.jit(lambda p: np.abs(p["x"]) * 2, strict=True)({"x": -jax.numpy.ones(2)})
assert isinstance(result, jax.Array) and result.tolist() == [2, 2]

@jitcore.jit(strict=True)
def accumulate(state, x):
    state.total += x
    return state.total, state.total[1:]

@jitcore.jit(strict=True)
def keep(state, x):
    state.total = x * 0
    return state.total

state, x = types.SimpleNamespace(), jax.numpy.ones(1000)
results = [[keep(state, x), *accumulate(state, x), *accumulate(state, x)] for _ in range(2)]
assert [[float(y[0]) for y in row] for row in results] == [[0, 1, 1, 2, 2]] * 2
total = state.total
view = jitcore.jit(lambda x: total[:])
first = [view(x), view(x)]
total += 1
assert [float(y[0]) for y in first] == [2, 2]
"""


@pytest.mark.skipif(not find_spec("jax"), reason="needs JAX: pip install jax")
def test_results_are_jax_arrays_that_never_change():
    """In a process of its own, because JAX's threads do not survive the tests that fork."""
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, env=os.environ | {"JAX_PLATFORMS": "cpu"})
