"""Forks while another thread is halted at a chosen place in jitcore, and has the child go there too."""

import gc
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

import jitcore
from tests.robustness.programs import affine, check_affine, jit

HALT = 0.1  # seconds: the fork starts within them


def compile_and_call():
    check_affine(jit(affine), 10)


def submit():
    assert jit(affine).submit(2.0).result() == 7.0


def raise_an_error():
    with pytest.raises(IndexError):
        jit(lambda a, i: a[i])(np.ones(3), 5)


def read_assembly():
    assert jit(affine).explain(np.ones(10)).kernels[0].assembly


def profile():
    with jitcore.profile() as recorded:
        compile_and_call()
        assert recorded.kernels


def unload():
    compile_and_call()
    collect_garbage()


def collect_garbage():
    gc.collect()


def _entering(name, file="", under=None):
    def matches(frame):
        code = frame.f_code
        return code.co_name == name and code.co_filename.endswith(file) and (under is None or under(frame.f_back))

    return matches


def _within(name):
    return lambda frame: frame is not None and (frame.f_code.co_name == name or _within(name)(frame.f_back))


# In this order, since a module is imported only once.
SCENES = {
    "the first import": (compile_and_call, _entering("<module>", "dispatch.py")),
    "a later import": (submit, _entering("<module>", "jitcore/api/futures.py")),
    "compiling": (compile_and_call, _entering("trace", "tracer.py")),
    "making an exception": (raise_an_error, _entering("build", "sites.py")),
    "assembling a report": (read_assembly, _entering("assembly", "report.py", _within("assembly_of"))),
    "recording": (profile, _entering("replace", "dataclasses.py", _within("totals"))),
    "unloading": (unload, _entering("__exit__", "ffi.py", _within("collect_garbage"))),
}


def child_finishes(action, halts_at):
    halted = threading.Event()

    def watch(frame, event, _):
        if event == "call" and not halted.is_set() and halts_at(frame):
            halted.set()
            time.sleep(HALT)

    def work():
        sys.setprofile(watch)
        action()

    thread = threading.Thread(target=work)
    thread.start()
    while not halted.wait(0.01):
        assert thread.is_alive() or halted.is_set(), "the thread never came to that place"
    if (child := os.fork()) == 0:
        signal.alarm(20)
        action()
        os._exit(0)
    thread.join()
    return os.waitpid(child, 0)[1] == 0
