"""Threads, forks, signals and exits."""

import gc
import inspect
import itertools
import pickle
import signal
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.robustness.programs import LARGE, PATIENCE, affine, check_affine, finish, jit, run, start
from tests.support.forced import thread_count
from tests.support.systems import needs_fork, needs_linux, needs_posix, needs_real_process


def test_threads_make_the_first_call_at_once():
    compiled, barrier = jit(affine), threading.Barrier(6)

    def hammer(thread):
        barrier.wait()
        for call in range(40):
            check_affine(compiled, 100 + thread if call % 10 else LARGE // 4, offset=1000 * thread + call)

    with thread_count(3), ThreadPoolExecutor(6) as pool:
        list(pool.map(hammer, range(6)))
    assert compiled.compilations <= 4


@needs_fork
def test_a_forked_child_calls_and_compiles_after_the_parent_used_threads(tmp_path):
    script = """
        import os, signal, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        f = jit(affine)
        check_affine(f)
        if os.fork() == 0:
            signal.alarm(60)
            check_affine(f, offset=1)
            check_steps(jit(steps_to))
            os._exit(0)
        print(os.wait()[1])
        check_affine(f, offset=2)
    """
    assert run(script, tmp_path) == "0"


@needs_fork
def test_a_child_needs_no_lock_that_another_thread_held_at_the_fork(tmp_path):
    script = """
        import warnings
        from tests.robustness.forking import SCENES, child_finishes
        warnings.simplefilter("ignore", DeprecationWarning)
        print([name for name, scene in SCENES.items() if not child_finishes(*scene)])
    """
    assert run(script, tmp_path) == "[]"


@needs_linux
@needs_real_process
@pytest.mark.parametrize(("chosen", "workers"), [("", "0"), ("3", "2")])
def test_a_process_that_is_pinned_late_starts_only_the_workers_that_were_asked_for(chosen, workers, tmp_path):
    script = """
        f = jit(affine)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        before = len(os.listdir("/proc/self/task"))
        check_affine(f)
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert run(script, tmp_path, JITCORE_NUM_THREADS=chosen) == workers


@needs_linux
@needs_real_process
def test_a_process_that_may_not_generate_code_runs_plain_python(tmp_path):
    script = """
        import ctypes
        PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
        if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (REFUSE_EXEC_GAIN, 0, 0, 0))) == 0:
            check_affine(jitcore.jit(affine))
            print("done")
    """
    if not (output := run(script, tmp_path)):
        pytest.skip("needs Linux 6.3")
    assert "not allowed to make memory executable" in output and output.endswith("done")


def test_a_function_that_has_run_can_be_sent_to_a_new_process(tmp_path):
    compiled = jit(affine)
    check_affine(compiled)
    script = f"import pickle; f = pickle.loads({pickle.dumps(compiled)!r}); check_affine(f); print(f.compilations)"
    assert run(script, tmp_path) == "1"


@needs_posix
def test_ctrl_c_ends_an_endless_loop_and_the_function_still_works(tmp_path):
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        f = jit(steps_to)
        check_steps(f)
        try:
            print("looping", flush=True)
            f(0)
        except KeyboardInterrupt:
            check_steps(f, 1_000_000)
            print("interrupted")
    """
    process = start(script, tmp_path)
    first = process.stdout.readline()
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert (first, finish(process)) == ("looping\n", "interrupted")


def call_and_interrupt(compiled, at):
    """Raise KeyboardInterrupt on entering the `at`th function near the dispatcher. Returns it, if there was one."""
    count = itertools.count()

    def interrupt(frame, event, _):
        if event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            callers = [caller.f_code.co_name for caller, _ in itertools.islice(traceback.walk_stack(frame), 4)]
            if "_miss" in callers and next(count) == at:
                raise KeyboardInterrupt

    before = sys.getprofile()
    sys.setprofile(interrupt)
    try:
        compiled(2.0)
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.setprofile(before)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # a finaliser may be interrupted
def test_ctrl_c_around_compiling_leaves_the_interpreter_as_it_was():
    limit = sys.getrecursionlimit()
    for at in itertools.count():
        compiled = jit(affine)
        error = call_and_interrupt(compiled, at)  # kept, as a REPL keeps it
        assert (sys.getrecursionlimit(), gc.isenabled()) == (limit, True)
        assert compiled.submit(2.0).result(PATIENCE) == 7.0
        if error is None:
            break
    assert at > 3


def test_a_first_call_while_python_shuts_down_does_not_wait_for_a_stopped_thread(tmp_path):
    script = """
        import sys, threading, time, types, warnings

        class Farewell:
            def __init__(self):
                self.compiled, self.write = jitcore.jit(affine), os.write

            def __del__(self):
                self.write(1, b"%d" % self.compiled(2.0))

        def stall(frame, event, _):
            if frame.f_code.co_name == "trace":
                compiling.set()
                time.sleep(1000)

        warnings.simplefilter("ignore")
        sys.modules["farewell"] = types.ModuleType("farewell")
        sys.modules["farewell"].last, compiling = Farewell(), threading.Event()
        threading.setprofile(stall)
        threading.Thread(target=jitcore.jit(steps_to, cache=False), args=[1], daemon=True).start()
        compiling.wait()
    """
    assert run(script, tmp_path).splitlines()[-1] == "7"  # Python 3.15 has dropped the filter of warnings by then


def test_python_runs_beside_endless_calls_and_exits_in_the_midst_of_them(tmp_path):
    script = """
        import threading, time
        endless, threaded = jit(steps_to), jit(affine)
        check_steps(endless)
        check_affine(threaded)

        def keep_calling():
            while True:
                check_affine(threaded)

        workers = [threading.Thread(target=work, daemon=True) for work in (lambda: endless(0), keep_calling)]
        for worker in workers:
            worker.start()
        time.sleep(0.2)
        print([worker.is_alive() for worker in workers])
    """
    assert run(script, tmp_path) == "[True, True]"
