"""Each math function against NumPy's, on one thread and on data that stays in the cache.

Run `pytest bench/timings/test_math.py --benchmark-columns=min`.
"""

from __future__ import annotations

import functools

import numpy as np
import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from jitcore.backends.llvm.elementwise import constant_power
from jitcore.toolchain.target import host
from tests.backends.llvm.elementwise.harness import Loops, operation

SIZE = 32768
UNROLL = 2
CASES = ["exp", "log", "tanh", "sin", "cos", "tan", "arcsin", "arctan2", "power", "remainder", -1.5, -0.5, 3]


@pytest.mark.benchmark(max_time=0.1)
@pytest.mark.parametrize("engine", ["vector", "scalar", "numpy"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", CASES)
def test_math(benchmark: BenchmarkFixture, case: str | float, dtype: str, engine: str) -> None:
    if isinstance(case, str):
        body, run, arity = operation(case), getattr(np, case), getattr(np, case).nin
    else:
        body, run, arity = functools.partial(constant_power, exponent=case), lambda x, out: np.power(x, case, out), 1
    if engine != "numpy":
        lanes = 1 if engine == "scalar" else UNROLL * host().vector_bits // np.finfo(dtype).bits
        run = Loops().add(body, [dtype] * arity, dtype, lanes)
    args = np.random.default_rng(0).uniform(0.01, 1 if case == "arcsin" else 5, (arity, SIZE)).astype(dtype)
    out = np.empty(SIZE, dtype)
    run(*args, out=out)
    benchmark.group = f"{case} {dtype}"
    benchmark(run, *args, out=out)
