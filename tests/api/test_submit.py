"""`submit` runs a call on another thread."""

import asyncio
import contextvars
import multiprocessing
import queue
import traceback

import numpy as np
import pytest

import jitcore
from tests.support.systems import needs_fork

PATIENCE = 60


@jitcore.jit(strict=True)
def pick(x, i=0):
    return x[i] * 2


def test_the_result_can_be_awaited():
    async def both():
        return await asyncio.gather(*(asyncio.wrap_future(pick.submit(np.arange(3.0), i=i)) for i in (1, 2)))

    assert asyncio.run(both()) == [2.0, 4.0]


def test_a_running_call_lets_others_run():
    @jitcore.jit(strict=True)
    def wait_for(flags):
        flags[0] = 1
        for _ in range(10**11):
            flags[2] += 1  # beside a write that may alias it, the flag is read each time
            if flags[flags[3] + 1]:
                return True
        return False

    flags = np.zeros(4, np.int64)
    waiting = wait_for.submit(flags)
    while not flags[0] and not waiting.done():
        pick.submit(np.ones(1)).result(PATIENCE)
    assert pick.submit(np.ones(1)).result(PATIENCE) == 2
    assert not waiting.done()
    flags[1] = 1
    assert waiting.result(PATIENCE)


def test_a_callback_may_submit_again():
    results = queue.Queue()

    def again(done):
        results.put(pick.submit(np.array([done.result()], np.float32)).result(PATIENCE))

    pick.submit(np.ones(1, np.int16)).add_done_callback(again)
    assert results.get(timeout=PATIENCE) == 4


def test_an_error_points_at_the_line():
    error = pick.submit(np.ones(3), 5).exception(PATIENCE)
    assert isinstance(error, IndexError)
    assert traceback.extract_tb(error.__traceback__)[-1].line == "return x[i] * 2"


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_the_call_sees_the_context_of_its_caller():
    variable = contextvars.ContextVar("variable")
    variable.set(3)
    assert jitcore.jit(lambda: variable.get()).submit().result(PATIENCE) == 3


def test_profiler_scopes_follow_the_call():
    with jitcore.profile() as profile, profile.scope("request"):
        pick.submit(np.ones(3)).result(PATIENCE)
    assert "request/pick" in [row.name for row in profile.scopes]


def test_a_method_gets_its_object():
    class Scaler:
        factor = 3

        @jitcore.jit(strict=True)
        def apply(self, x):
            return self.factor * x

    assert Scaler().apply.submit(2).result(PATIENCE) == 6


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_submit():
    def work():
        assert pick.submit(np.ones(1)).result(PATIENCE) == 2

    work()
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0
