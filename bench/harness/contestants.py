"""Times one contestant on one case. `bench.peers` runs this module in a fresh process for each pair.

A contestant's set-up imports its library, outside the timed first call, and may alter the case's module.
"""

import json
import sys
import time
import types
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bench.harness.suites import CASES
from bench.harness.validation import assert_same_numbers

CALLS = 9


def unchanged(value):
    return value


class Runner(NamedTuple):
    compile: Callable
    convert: Callable = unchanged  # arguments, before the clock starts
    wait: Callable = unchanged  # for a result that is computed asynchronously
    writes_arguments: bool = True


class Contestant(NamedTuple):
    label: str
    requires: str  # the module that must be installed
    set_up: Callable[[str], Runner]


def _jitcore(identifier: str) -> Runner:
    import jitcore

    return Runner(lambda fn: jitcore.jit(fn, strict=True))


def _numba(identifier: str) -> Runner:
    import numba

    module = CASES[identifier].fn.__globals__
    module.update({name: numba.njit(value) for name, value in module.items() if isinstance(value, types.FunctionType)})
    return Runner(numba.njit)


def _numba_parallel(identifier: str) -> Runner:
    import numba

    return _numba(identifier)._replace(compile=numba.njit(parallel=True))


def _expert(identifier: str) -> Runner:
    from bench.cases.numba_loops import EXPERTS

    rewritten = EXPERTS[identifier]
    return Runner(lambda fn: rewritten)


def _jax(identifier: str) -> Runner:
    import jax

    def convert(args):
        return jax.block_until_ready([jax.numpy.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args])

    jax.config.update("jax_enable_x64", True)
    CASES[identifier].fn.__globals__["np"] = jax.numpy
    return Runner(jax.jit, convert, jax.block_until_ready, writes_arguments=False)


def _torch(identifier: str) -> Runner:
    import torch

    return Runner(lambda fn: torch.compile(fn, dynamic=False))


CONTESTANTS = {
    "numpy": Contestant("NumPy", "numpy", lambda identifier: Runner(unchanged)),
    "jitcore": Contestant("jitcore", "jitcore", _jitcore),
    "numba": Contestant("Numba", "numba", _numba),
    "numba-parallel": Contestant("Numba parallel", "numba", _numba_parallel),
    "expert": Contestant("Numba loops", "numba", _expert),
    "jax": Contestant("JAX", "jax", _jax),
    "torch": Contestant("torch.compile", "torch", _torch),
}


class Timing(NamedTuple):
    steady: float  # seconds for the fastest call after the first
    first: float  # seconds for the first call, which compiles


def time_here(name: str, identifier: str) -> Timing:
    """Time a contestant in this process. Raises if it refuses the case or gets it wrong."""
    case = CASES[identifier]
    reference_args, *argument_sets = (case.arguments() for _ in range(CALLS + 1))
    expected = case.fn(*reference_args)
    runner = CONTESTANTS[name].set_up(identifier)
    compiled, seconds = runner.compile(case.fn), []
    for args in map(runner.convert, argument_sets):
        start = time.perf_counter()
        result = runner.wait(compiled(*args))
        seconds.append(time.perf_counter() - start)
    assert_same_numbers(result, expected)
    if runner.writes_arguments:
        assert_same_numbers(args, reference_args)
    return Timing(min(seconds[1:]), seconds[0])


if __name__ == "__main__":
    print(json.dumps(time_here(*sys.argv[1:])))
