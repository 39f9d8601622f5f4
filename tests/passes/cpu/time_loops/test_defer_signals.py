import itertools
import signal

import numpy as np
import pytest

from jitcore.ir.text.parser import parse_function
from jitcore.passes.cpu.time_loops.defer_signals import defer_signals
from jitcore.passes.options import Options
from tests.passes.cpu.time_loops.texts import GRID, function, sweep
from tests.support.forced import forced, thread_count


def is_marked(text):
    return any("whole_steps" in op.attrs for op in defer_signals(parse_function(text), Options()).body.walk())


def test_only_writes_that_the_caller_sees_count():
    assert is_marked(function(sweep(0, "%u", "%v")))
    assert not is_marked(function(f"%own: {GRID} = alloc", sweep(0, "%u", "%own")))


def in_tiles(u, clock):
    while True:
        u[1:-1] = 0.5 * (u[2:] + u[:-2]) + 1
        u[0], u[-1] = u[1], u[-2]
        clock += 1


def in_bands(u, clock):
    for _ in itertools.count():
        u[1:-1] = 0.5 * (u[2:] + u[:-2]) + 1
        u[0], u[-1] = u[1], u[-2]
        clock += 1
        if u.min() < 0:
            return


def in_some_steps(u, clock):
    for step in itertools.count():
        if step == 0:
            u[1:-1] = 0.5 * (u[2:] + u[:-2])
            u[0], u[-1] = u[1], u[-2]
        u += 1
        clock += 1


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
@pytest.mark.parametrize("simulate", [in_tiles, in_bands, in_some_steps])
def test_an_interrupt_leaves_every_row_of_every_array_at_the_same_step(simulate):
    def interrupt(*_):
        if clock.any():  # otherwise it is still compiling
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    u, clock = np.zeros((300, 100)), np.zeros((300, 100))
    before = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with thread_count(3), pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)
            forced(simulate)(u, clock)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert len(np.unique([u, clock])) == 1
