"""Parallel jobs, and how running code gets on with signals, forks and other threads."""

import ctypes
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jitcore.runtime import memory, threads
from jitcore.runtime.calling.abi import Array
from jitcore.runtime.entry import Site
from jitcore.runtime.native.state import STATE
from jitcore.toolchain.types import F64, I64, PTR
from tests.runtime.hosts import INT, VECTOR, endless, program, run_script, threaded_affine
from tests.support.systems import IS_ARM, needs_linux, needs_real_process

COUNTERS = Array(np.dtype(np.int64), 1)


@pytest.fixture(params=[1, 2, 7])
def thread_count(request):
    before = threads.get_num_threads()
    threads.set_num_threads(request.param)
    yield request.param
    threads.set_num_threads(before)


def increment(task, counters, begin, end):
    with task.fn.count(begin, end) as i:
        counters.at(i, I64).store(counters.at(i, I64).load(I64) + 1)


def test_every_index_runs_once_in_pieces_that_start_on_a_grain(thread_count):
    @program([COUNTERS, INT, INT], Site((), AssertionError))
    def visit(code):
        with code.fn.count(0, code.word(5)), code.parallel(code.inputs, code.word(2), code.word(4)) as (task, *piece):
            with task.fn.when((piece[0] % task.word(4)).ne(0) | (piece[0] >= piece[1])):
                task.fail(0)
            increment(task, task.word(1, PTR), *piece)

    for count, grain, launches in [
        (0, 1, 1),
        (1, 8, 1),
        (3, 1, 5000),
        (1001, 16, 5000),
        (300_007, 3, 3),
        (9, 2**62, 1),
    ]:
        counters = np.zeros(count + 1, np.int64)
        visit(counters[:-1], grain, launches)
        assert counters.tolist() == [launches] * count + [0]


def test_a_job_inside_a_job(thread_count):
    @program([COUNTERS])
    def visit(code):
        with code.parallel(code.inputs, 10, 1) as (outer, first, last), outer.fn.count(first, last) as row:
            start = outer.word(1, PTR).at(row * 10, I64)
            with outer.parallel(start, 10, 1) as (inner, begin, end):
                increment(inner, inner.inputs, begin, end)

    counters = np.zeros(100, np.int64)
    visit(counters)
    assert (counters == 1).all()


def test_the_lowest_failure_wins_and_leaks_nothing(thread_count):
    @program([COUNTERS, INT], Site((INT,), IndexError))
    def visit(code):
        with code.parallel(code.inputs, code.word(2), 1) as (task, begin, end), task.fn.count(begin, end) as i:
            owner = task.allocate(64)
            with task.fn.when(i >= task.word(4)):
                task.fail(0, i)
                task.fn.ret(1)
            increment(task, task.word(1, PTR), i, i + 1)
            task.release(owner)

    with memory.counting() as counts:
        for first_bad in range(0, 20_000, 199):
            counters = np.zeros(20_000, np.int64)
            with pytest.raises(IndexError, match=f"^{first_bad}$"):
                visit(counters, first_bad)
            assert (counters[:first_bad] == 1).all()
    assert counts.mallocs == counts.frees


def test_a_failure_stops_higher_pieces_that_poll(thread_count):
    @program([])
    def run(code):
        with code.parallel(code.inputs, 100, 1) as (task, begin, _):
            task.allocate(begin - 1)
            with task.fn.loop():
                task.poll()

    with pytest.raises(MemoryError):
        run()


def test_python_threads_share_the_pool(thread_count):
    affine = threaded_affine()

    def hammer(offset):
        a = np.arange(20_000.0) + offset
        return all(np.array_equal(affine(a), a * 2 + 1) for _ in range(100))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(hammer, range(4)))


def test_workers_round_as_the_caller_does(thread_count):
    @program([VECTOR])
    def thirds(code):
        with code.parallel(code.inputs, code.word(2), 8) as (task, begin, end), task.fn.count(begin, end) as i:
            element = task.word(1, PTR).at(i, F64)
            element.store(element.load(F64) / 3)

    library, upward = ("ucrtbase", 0x200) if sys.platform == "win32" else (None, 0x400000 if IS_ARM else 0x800)
    set_rounding, a = ctypes.CDLL(library).fesetround, np.ones(2_000_000)
    thirds(np.ones(100))
    set_rounding(upward)
    thirds(a)
    set_rounding(0)
    assert (a == np.nextafter(1 / 3, 1)).all()


@pytest.mark.parametrize("threaded", [False, True])
def test_ctrl_c_ends_an_endless_call(thread_count, threaded):
    call, before = endless(threaded=threaded), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with memory.counting() as counts, pytest.raises(KeyboardInterrupt):
            threading.Timer(0.03, signal.raise_signal, [signal.SIGINT]).start()  # it runs only if the GIL is free
            call()
    finally:
        signal.signal(signal.SIGINT, before)
    assert counts.mallocs == counts.frees
    assert threaded_affine()(np.ones(1000)).sum() == 3000


@needs_linux
@needs_real_process
def test_a_forked_child_starts_its_own_workers():
    script = """
        import os, threading
        from jitcore.runtime import threads

        threads.set_num_threads(3)
        affine, a = threaded_affine(), np.ones(100_000)
        affine(a)
        threading.Thread(target=endless(threaded=True), daemon=True).start()  # so that the pool is busy
        threading.Event().wait(0.05)
        if (child := os.fork()) == 0:
            os._exit(0 if (affine(a) == 3).all() and len(os.listdir("/proc/self/task")) == 3 else 1)
        print(os.waitpid(child, 0)[1], affine(a).sum())
    """
    assert run_script(script) == "0 300000.0"


@needs_linux
@needs_real_process
def test_workers_block_signals_then_sleep_and_the_interpreter_exits_during_calls():
    script = """
        import os, signal, threading, time
        from jitcore.runtime import threads

        threads.set_num_threads(3)
        affine, others = threaded_affine(), set(os.listdir("/proc/self/task"))
        result = affine(np.ones(100_000))
        for worker in set(os.listdir("/proc/self/task")) - others:
            while "sleeping" not in (status := Path(f"/proc/self/task/{worker}/status").read_text()):
                time.sleep(0.001)
            print(int(status.split("SigBlk:")[1].split()[0], 16) >> signal.SIGINT - 1 & 1, end="")

        def many_calls():
            while True:
                affine(result)

        for target in (many_calls, endless(threaded=False)):
            threading.Thread(target=target, daemon=True).start()
        time.sleep(0.1)
    """
    assert run_script(script) == "11"


@pytest.mark.parametrize("text", ["0", "-2", "two", "1.5", "99999"])
def test_an_invalid_thread_count(monkeypatch, text):
    monkeypatch.setattr(STATE, "threads", 0)
    monkeypatch.setenv("JITCORE_NUM_THREADS", text)
    with pytest.raises(ValueError, match="JITCORE_NUM_THREADS must be a whole number"):
        threads.get_num_threads()
    monkeypatch.setenv("JITCORE_NUM_THREADS", "5")
    assert threads.get_num_threads() == 5
    with pytest.raises(ValueError, match="from 1 to"):
        threads.set_num_threads(0)


@needs_linux
def test_the_default_count_follows_the_affinity(monkeypatch):
    monkeypatch.setattr(STATE, "threads", 0)
    monkeypatch.delenv("JITCORE_NUM_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert threads.get_num_threads() == 1
    finally:
        os.sched_setaffinity(0, allowed)
