"""The differential tester itself: it writes valid programs, finds a planted fault and outlives its children."""

import contextlib
import ctypes
import signal
import time
import types

import numpy as np
import pytest

from tests.differential.arrays.generate import from_seed
from tests.differential.executors import Executor, forced
from tests.differential.oracle import judge
from tests.differential.sandbox import Died, Sandbox
from tests.differential.shrink import shrink
from tests.support.systems import needs_posix


def with_backward_roll(fn):
    faulty = types.SimpleNamespace(**vars(np) | {"roll": lambda x, shift, axis: np.roll(x, -shift, axis)})
    return types.FunctionType(fn.__code__, fn.__globals__ | {"np": faulty})


def has_planted_fault(program):
    return judge(program, lambda choice, **options: [Executor("faulty", with_backward_roll)]).failure is not None


def test_a_seed_always_gives_the_same_program():
    assert from_seed(7) == from_seed(7) != from_seed(8)


def test_most_calls_run_to_the_end():
    errors = [error for seed in range(20) for error in from_seed(seed).errors()]
    assert errors.count(None) > 0.8 * len(errors)


def test_planted_fault_is_found_and_shrunk():
    program = next(filter(has_planted_fault, map(from_seed, range(200))))
    smallest = shrink(program, has_planted_fault, budget=40)
    assert has_planted_fault(smallest)
    assert len(smallest.calls) == 1
    assert len(smallest.source()) < len(program.source())


def read_beside_a_result(at_end):
    executor = forced(256)
    result = executor.prepare(lambda x: x + 1)(*executor.places[not at_end]((np.ones(5),)))
    return ctypes.string_at(result.ctypes.data + (result.nbytes if at_end else -1), 1)


@needs_posix
@pytest.mark.parametrize("at_end", [True, False])
def test_the_byte_beside_an_array_that_native_code_made_is_unreadable(at_end):
    with contextlib.closing(Sandbox(timeout=120)) as sandbox, pytest.raises(Died, match=r"crash: SIG(SEGV|BUS)"):
        sandbox.call(read_beside_a_result, at_end)


@needs_posix
def test_sandbox_outlives_a_crash():
    with contextlib.closing(Sandbox(timeout=120)) as sandbox:
        with pytest.raises(Died, match="crash: SIGKILL"):
            sandbox.call(signal.raise_signal, signal.SIGKILL)
        assert sandbox.call(abs, -3) == 3


def test_sandbox_gives_up_on_a_hang():
    with contextlib.closing(Sandbox(timeout=0.1)) as sandbox, pytest.raises(Died, match="hang"):
        sandbox.call(time.sleep, 600)
