"""The examples of working with other libraries. Each checks its own result."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
NEEDS = {
    "background_calls": "asyncio",
    "dropout": "numpy",
    "gaussian_process": "scipy",
    "hamiltonian_monte_carlo": "scipy",
    "inverse_problem": "scipy",
    "jacobians": "scipy",
    "sympy_jacobian": "sympy",
    "with_dask": "dask.array",
    "with_numba": "numba",
    "with_torch": "torch",
}


@pytest.mark.parametrize("name", NEEDS)
def test_example(name):
    pytest.importorskip(NEEDS[name], reason=f"{NEEDS[name]} is not installed")
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
