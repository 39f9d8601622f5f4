"""What keeps importing, compiling and calling quick, checked without a clock."""

import gc
import subprocess
import sys
import threading
import weakref
from unittest import mock

import numpy as np
import pytest

import jitcore
from jitcore.backends.cpu import program
from jitcore.backends.cpu.kernels import TaskEmitter
from jitcore.toolchain import parallel
from jitcore.toolchain.builder import Module
from jitcore.toolchain.target import host, new_machine, optimize
from jitcore.toolchain.types import F64, I64, VOID
from jitcore.utils.compile_lock import holds_compile_lock
from jitcore.utils.imports import import_or_undo
from tests.support.compare import assert_same_call
from tests.support.systems import needs_linux, needs_real_process


def test_importing_the_package_loads_nothing_else_of_weight():
    script = "import sys, jitcore; print(*(x for x in sys.modules if x.startswith(('jitcore', 'numpy', 'llvmlite'))))"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert sorted(loaded) == ["jitcore", "jitcore.utils", "jitcore.utils.imports", "jitcore.utils.locks"]


def test_an_interrupted_import_leaves_no_unfinished_module_behind(tmp_path, monkeypatch):
    (tmp_path / "egg.py").write_text("import sys\nfrom jitcore.utils import hen\nsys.interruption()\nLAID = 1")
    (tmp_path / "hen.py").write_text("from jitcore.utils import egg")
    monkeypatch.setattr(jitcore.utils, "__path__", [*jitcore.utils.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "interruption", mock.Mock(side_effect=[KeyboardInterrupt, None]), raising=False)
    with mock.patch.dict(sys.modules), mock.patch.dict(vars(jitcore.utils)):
        with pytest.raises(KeyboardInterrupt):
            import_or_undo("jitcore.utils.egg")
        assert import_or_undo("jitcore.utils.egg").hen.egg.LAID == 1


class Amplifier:
    gain = 2.0

    @jitcore.jit(strict=True)
    def apply(self, a, scale=1.0, *, offset=1.0):
        return a * self.gain * scale + offset


@pytest.mark.parametrize(("args", "keywords"), [((), {}), ((3.0,), {}), ((), {"offset": 3.0, "scale": 2.0})])
def test_a_later_call_of_a_method_with_defaults_or_keywords_runs_no_python(args, keywords):
    method, a, frames = Amplifier().apply, np.arange(16.0), []
    method(a, *args, **keywords)
    before = sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name))
    result = method(a, *args, **keywords)
    sys.setprofile(before)
    assert not frames and np.array_equal(result, method.__wrapped__(a, *args, **keywords))


def test_equal_threaded_loops_share_their_code():
    def repeated(x):
        for factor in (3, 3, 5):
            x[:] = np.cumsum(x % 7)[::-1] * factor

    compiled = jitcore.jit(repeated, strict=True)
    assert_same_call(compiled, repeated, lambda: (np.arange(10**6),))
    first, second, third = (k.llvm for k in compiled.explain(np.arange(10**6)).kernels if "multiply" in k.name)
    assert first == second != third and "jitcore_host" not in first


def test_a_loop_that_recurs_on_other_arrays_is_emitted_once(monkeypatch):
    def totals(a, b, c):
        return np.cumsum(a), np.cumsum(b), np.cumsum(c)

    def arguments():
        return np.arange(5000), np.ones(5000, int), np.arange(10000)[::2]

    emitted, define = [], TaskEmitter.define
    monkeypatch.setattr(TaskEmitter, "define", lambda *args: emitted.append(args) or define(*args))
    assert_same_call(jitcore.jit(totals, strict=True, cache=False), totals, arguments)
    assert len(emitted) == 2  # the third array has another stride


def running_products(x, table):
    totals = []
    for _ in (0, 1):
        z = 0j
        for i in range(5000):
            z = table[x[i]] + z * 0.5j
        totals.append(z)
        table = table[::-1] + 1
    return totals


def test_long_serial_loops_get_functions_that_give_results_and_raise():
    compiled, x = jitcore.jit(running_products, strict=True), np.arange(5000) % 100
    assert_same_call(compiled, running_products, lambda: (x, np.arange(100.0)))
    assert_same_call(compiled, running_products, lambda: (x + 1, np.arange(100.0)))
    assert sum("jitcore_host" not in kernel.llvm for kernel in compiled.explain(x, np.arange(100.0)).kernels) >= 2


def normalised_twice(x):
    y = np.exp(x) / np.exp(x).sum()
    return np.exp(y) / np.tanh(y).max()


@pytest.mark.parametrize("can_start_threads", [True, False])
def test_a_program_that_is_compiled_in_parts_gives_the_same_bits(monkeypatch, can_start_threads):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    def run(threads):
        def counted(module, target, _):
            parts.append(len(objects := compile_objects(module, target, threads)))
            return objects

        monkeypatch.setattr(parallel, "compile_objects", counted)
        return jitcore.jit(normalised_twice, strict=True, cache=False)(np.linspace(0, 1, 10**6))

    parts, compile_objects = [], parallel.compile_objects
    monkeypatch.setattr(parallel, "_LEAST_CHARACTERS", 1)
    if not can_start_threads:
        monkeypatch.setattr(threading.Thread, "start", refuse)
    assert np.array_equal(run(1), run(3)) and parts == [1, 3]


def two_totals(x, weights, steps):
    y = np.cumsum(x) + np.tanh(weights).sum()
    scale = 1.0
    for _ in range(steps):
        scale = scale * 0.5 + 1
    return np.cumsum(y[::-1]) * weights[steps] * scale


@pytest.mark.parametrize(
    ("size", "steps", "is_long", "is_cold"),
    [(10**6, 3, True, True), (10**6, 3, False, False), (3000, 3, True, False), (10**6, np.int64(3), True, False)],
    ids=["glue", "a short host", "little work elsewhere", "a loop of unknown length"],
)
def test_a_long_host_function_that_only_directs_is_not_optimised(monkeypatch, size, steps, is_long, is_cold):
    def function(x, weights, *given):
        return two_totals(x, weights, *given or (3,))

    def compile_part(text, target, effort):
        efforts["@jitcore_host(" in text] = effort
        return original(text, target, effort)

    efforts, original, given = {False: 2}, parallel.compile_part, [steps] * isinstance(steps, np.integer)
    monkeypatch.setattr(parallel, "compile_part", compile_part)
    monkeypatch.setattr(program, "_LONG_HOST", 1 if is_long else 256)
    compiled = jitcore.jit(function, strict=True, cache=False)
    assert_same_call(compiled, function, lambda: (np.arange(size) % 7.0, np.zeros(16), *given))
    assert efforts == {True: 0 if is_cold else 2, False: 2}


@needs_linux
@needs_real_process
def test_the_compilers_recursion_does_not_map_memory_again_and_again():
    import resource

    def descend(depth):
        return depth and descend(depth - 1)

    @holds_compile_lock
    def page_faults():
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(200):
            descend(500)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    assert page_faults() < 200


def test_ctrl_c_leaves_no_thread_inside_llvm(monkeypatch):
    def compile_part(*args):
        if threading.current_thread() is threading.main_thread():
            interrupted.set()
            raise KeyboardInterrupt
        interrupted.wait()
        finished.append(code := original(*args))
        return code

    interrupted, finished, original = threading.Event(), [], parallel.compile_part
    module = Module()
    for name in "fg":
        module.define(name, VOID, [], export=True).ret()
    monkeypatch.setattr(parallel, "_LEAST_CHARACTERS", 1)
    monkeypatch.setattr(parallel, "compile_part", compile_part)
    with pytest.raises(KeyboardInterrupt):
        parallel.compile_objects(module, host(), 2)
    assert len(finished) == 1


def test_a_module_that_dies_in_a_cycle_is_freed_once():
    """As it does in the traceback of Ctrl-C or of an error, where the collector reaches its context first."""
    cycle = [optimize("define void @f() { ret void }", new_machine(host()))]
    cycle.append(cycle)
    module = weakref.ref(cycle[0])
    del cycle
    gc.collect()
    assert module() is None


def collatz_steps(x):
    total = 0
    for a in range(x.shape[0]):
        for b in range(x.shape[1]):
            n = x[a, b]
            while n > 1:
                n, total = 3 * n + 1 if n % 2 else n // 2, total ^ n
    return total


@pytest.mark.parametrize(("shape", "polls"), [((20, 20), 1), ((40, 40), 2), ((2, 2000), 2), ((2000, 2000), 3)])
def test_a_loop_polls_only_if_it_and_those_inside_that_do_not_may_be_long(shape, polls):
    (kernel,) = jitcore.jit(collatz_steps, strict=True).explain(np.ones(shape, np.int64)).kernels
    assert kernel.llvm.count("call i32 @jc_poll") == polls


def test_no_instruction_is_written_twice_or_in_vain():
    fn = Module().define("f", I64, [I64, F64])
    i, x = fn.args
    assert i * 1 + 0 is i and (i + 2).text == (i + 2).text and (x + 0).text != x.text
    assert x.coerce(2).splat(4).text.startswith("splat")
    with fn.when(i > 0):
        inside = i * 3
    assert (i * 3).text != inside.text
