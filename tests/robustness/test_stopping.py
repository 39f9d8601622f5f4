"""Loops that another thread tells to stop."""

import threading
import types

import numpy as np
import pytest

import jitcore
from tests.robustness.programs import PATIENCE, jit
from tests.support.compare import assert_matches

RUNNING = True


def until_set(stop, x):
    while not stop.is_set():
        x += 1


def until_set_or_done(stop, x):
    for _ in range(2**62):
        x += 1
        if stop.is_set():
            break


@pytest.mark.parametrize("fn", [until_set, until_set_or_done])
def test_an_event_is_asked_each_time(fn):
    stop, x = threading.Event(), np.zeros(1)
    thread = threading.Thread(target=jit(fn), args=(stop, x), daemon=True)
    thread.start()
    while x[0] == 0 and thread.is_alive():
        thread.join(0.01)
    stop.set()
    thread.join(PATIENCE)
    assert x[0] > 0 and not thread.is_alive()


def on_an_attribute(state, x):
    state.running = True
    while state.running:
        x += 1


def on_a_global(state, x):
    while RUNNING:
        x += 1


def on_an_item(state, x):
    while True:
        x += 1
        if not state.flags["running"]:
            break


def on_a_result(state, x):
    while True:
        x += 1
        if state.result is not None:
            return state.result


@pytest.mark.parametrize("fn", [on_an_attribute, on_a_global, on_an_item, on_a_result])
def test_a_loop_that_waits_for_a_flag_is_left_to_python(fn):
    state = types.SimpleNamespace(running=True, flags={"running": True}, result=None)
    with pytest.raises(jitcore.CompileError, match=rf"(?s)only another thread.*in {fn.__name__}.*threading.Event"):
        jit(fn).explain(state, np.zeros(1))


def test_a_loop_that_ends_itself_compiles():
    def lowers_its_flag(state, x):
        while state.running:
            x += 1
            state.running = bool(x[0] < 5)

    def returns(state, x):
        while state.running:
            x += 1
            if x[0] > 5:
                return x[0]

    def raises(state, x):
        while state.running:
            x += 1
            if x[0] > 5:
                raise ValueError

    for fn in (lowers_its_flag, returns, raises):
        assert_matches(fn, lambda: (types.SimpleNamespace(running=True), np.zeros(1)))
