"""JAX's CPU arrays are read in place, and results come back as JAX arrays."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

SCRIPT = """
import jax, jitcore, numpy as np
result = jitcore.jit(lambda p: np.abs(p["x"]) * 2, strict=True)({"x": -jax.numpy.ones(2)})
assert isinstance(result, jax.Array) and result.tolist() == [2, 2]
"""


@pytest.mark.skipif(not find_spec("jax"), reason="needs JAX: pip install jax")
def test_results_are_jax_arrays():
    """In a process of its own, because JAX's threads do not survive the tests that fork."""
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
