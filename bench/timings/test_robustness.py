"""The robustness checks that need a clock. The others are in tests/robustness."""

import os
import signal
import threading
import time

import numpy as np
import pytest

import jitcore
from tests.robustness.programs import (
    affine,
    check_affine,
    check_steps,
    finish,
    jit,
    load,
    long_function,
    start,
    steps_to,
)
from tests.support.forced import thread_count


def test_ctrl_c_is_prompt():
    compiled = jit(steps_to)
    check_steps(compiled)
    began = time.monotonic()
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        compiled(0)
    assert time.monotonic() - began < 1


def test_idle_threads_sleep():
    with thread_count(3):
        check_affine(jit(affine))
        before = time.process_time()
        time.sleep(1)
    assert time.process_time() - before < 0.05


def test_exit_does_not_wait_for_a_call(tmp_path):
    script = """
        import threading, time
        f = jit(steps_to)
        check_steps(f)
        threading.Thread(target=f, args=[0], daemon=True).start()
        time.sleep(0.1)
        print("leaving", flush=True)
    """
    process = start(script, tmp_path)
    process.stdout.readline()
    began = time.monotonic()
    finish(process)
    assert time.monotonic() - began < 3


def test_compile_time_grows_linearly(tmp_path):
    def seconds(statements):
        fn = load(tmp_path / f"long_{statements}.py", long_function(statements))
        began = time.process_time()
        jitcore.jit(fn, strict=True, cache=False)(np.linspace(0, 1, 16), 1.0)
        return time.process_time() - began

    assert seconds(2000) < 15 * sorted(seconds(200) for _ in range(3))[1]


def test_a_limit_is_reported_quickly():
    def branching(n):
        return n if n < 2 else branching(n - 1) + branching(n - 2)

    began = time.process_time()
    with pytest.raises(jitcore.CompileError, match="recursion"):
        jit(branching)(30)
    assert time.process_time() - began < 1
