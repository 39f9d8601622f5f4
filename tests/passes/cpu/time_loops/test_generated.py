"""Random simulations give NumPy's bits, and leave the same in their arguments, however they are cut up."""

import functools
import os

import pytest

from tests.differential.program import load
from tests.passes.cpu.time_loops.generate import Simulation
from tests.support.compare import Tolerance, assert_same_call
from tests.support.forced import forced, thread_count

SEEDS = range(*map(int, os.environ.get("JITCORE_TEST_SIMULATIONS", "16").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_simulation_gives_numpys_bits(seed):
    simulation = Simulation(seed)
    print(source := simulation.source())
    simulate = load(f"import numpy as np\n{source}")["simulate"]
    compiled = forced(simulate, size_optimizations=not simulation.is_symbolic)
    tiny = [tuple(min(n, most) for n in simulation.shape) for most in (4, 9)] * simulation.is_symbolic
    for threads, steps, shape in [(1, 70, None), (3, 9, None), (5, 30, None), (2, 0, None), *((2, 8, x) for x in tiny)]:
        with thread_count(threads):
            build = functools.partial(simulation.arguments, steps, shape)
            assert_same_call(compiled, simulate, build, Tolerance.EXACT)
