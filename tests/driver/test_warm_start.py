"""A process runs what an earlier one compiled without the compiler, and never what has gone stale."""

import sys
import threading
import traceback
import types
from unittest import mock

import numpy as np
import pytest

import jitcore
from jitcore.api import jitted
from jitcore.driver import disk_cache, ledger
from jitcore.driver.adapter import Adapter
from tests.robustness.programs import run

X = np.arange(6.0).reshape(2, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JITCORE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def traces(monkeypatch):
    """`jit` acts as in a new process, and this lists the functions that are traced all the same."""
    traced, trace = [], Adapter.trace
    monkeypatch.setattr(Adapter, "trace", lambda self, *args: traced.append(self.function) or trace(self, *args))
    monkeypatch.setattr(jitted, "_has_compiler", lambda: False)
    return traced


@pytest.fixture
def load(tmp_path, monkeypatch):
    def imported(source, name="program"):
        """As a new process would import it: with new objects, from the same file."""
        (path := tmp_path / f"{name}.py").write_text(source := f"import math, jitcore, numpy as np\n{source}")
        monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
        exec(compile(source, path, "exec"), vars(module))
        return module

    return imported


SOFTMAX = """
import sys
import numpy as np
import jitcore

@jitcore.jit
def softmax(x):
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True)

assert softmax(np.ones((3, 4)))[0, 0] == 0.25 and softmax.compilations == 1
print(*sys.modules)
"""
REPLACED = """
original, np.sum = np.sum, lambda x, **options: 8
assert softmax(np.ones((3, 4)))[0, 0] == 0.125 and np.sum is not original
np.sum = original
assert softmax(np.ones((3, 5)))[0, 0] == 0.2
"""
COMPILER = ("jitcore.trace", "jitcore.backends", "jitcore.autodiff", "jitcore.ir.ops", "jitcore.passes.cpu")
OTHERS = ("jitcore.explain", "jitcore.runtime.native.guard_vm", "jitcore.runtime.cuda", "numpy.random", "sympy")


def test_a_second_process_imports_the_compiler_only_once_it_needs_it(tmp_path):
    first, second = (run(script, tmp_path).split() for script in (SOFTMAX, SOFTMAX + REPLACED))
    assert all(name in first for name in COMPILER)
    assert [name for name in second if name.startswith(COMPILER + OTHERS)] == []
    assert sum(name.startswith("jitcore") for name in second) <= 70


PROGRAM = """
import settings
GAIN, AXIS, TABLE, reduce = 2.0, 0, np.ones(3), np.sum

def helper(x, power=2, *, sign=1):
    return sign * x**power + 1

@jitcore.jit
def jitted_helper(x):
    return x + 3

def make(shift, inner=lambda x: x * 4):
    def f(x):
        return reduce(helper(x) * GAIN * TABLE + shift + inner(x), axis=AXIS) + abs(jitted_helper(settings.BIAS))
    return f

f = make(5)
"""
EDITS = {
    "a number": ("GAIN, AXIS, TABLE, reduce = 2.0", "GAIN, AXIS, TABLE, reduce = 7.0", False),
    "an array": ("np.ones(3)", "np.arange(3.0)", False),
    "a cell": ("make(5)", "make(6)", False),
    "the type of a cell": ("make(5)", "make(1j)", True),
    "an option": ("2.0, 0,", "2.0, 1,", True),
    "a function of NumPy's": ("np.sum", "np.max", True),
    "a helper": ("power + 1", "power + 2", True),
    "a jitted helper": ("x + 3", "x - 9", True),
    "a function in a cell": ("x * 4", "x * 8", True),
    "a default": ("power=2", "power=3", True),
    "a keyword's default": ("sign=1", "sign=-1", True),
    "the function": ("+ shift", "- shift", True),
    "a hidden built-in": ("f = make(5)", "f, abs = make(5), np.negative", True),
    "an attribute": ("f = make(5)", "f, settings.BIAS = make(5), X", True),
}


@pytest.mark.parametrize(("old", "new", "traces_again"), EDITS.values(), ids=EDITS)
def test_a_change_between_processes_is_seen(load, traces, old, new, traces_again):
    results = []
    for source in (PROGRAM, PROGRAM, PROGRAM.replace(old, new).replace(" X", " np.ones(3)")):
        load("BIAS = -1.5", "settings")
        f = load(source).f
        results.append(jitcore.jit(f, strict=True)(X))
        np.testing.assert_array_equal(results[-1], f(X), strict=True)
        traces[:] = [x for x in traces if x.__name__ == "f"]
    assert not np.array_equal(results[0], results[2]) and len(traces) == 1 + traces_again


def test_a_replacement_does_not_pass_for_numpy_s_function(load, traces):
    source = "def f(x):\n    return np.sum(x)"
    assert jitcore.jit(load(source).f)(X) == 15
    impostor = load("import functools\n@functools.wraps(np.sum)\ndef sum(x):\n    return 1", "impostor").sum
    with mock.patch("numpy.sum", impostor):
        assert jitcore.jit(load(source).f)(X) == 1


def test_another_version_of_the_compiler_or_of_numpy_has_its_own_entries(load, traces, monkeypatch):
    for version in ("one", "one", "another"):
        monkeypatch.setattr(disk_cache, "compiler_version", lambda version=version: version)
        jitcore.jit(load("def f(x):\n    return x + 1").f)(X)
    assert len(traces) == 2


ALWAYS_TRACED = {
    "a class": "class Options:\n    gain = 2\ndef f(x):\n    return x * Options.gain",
    "the order of a set": "def f(x):\n    return x * [len(name) for name in {'a', 'bc'}][0]",
    "a hash": "def f(x):\n    return x * ('text'.__hash__() % 7)",
    "an object": "def f(x, rng=np.random.default_rng(0)):\n    return x + 0 * rng.normal()",
}


@pytest.mark.parametrize("source", ALWAYS_TRACED.values(), ids=ALWAYS_TRACED)
def test_what_may_differ_in_another_process_is_traced_again(load, traces, source):
    for _ in range(2):
        f = load(source).f
        np.testing.assert_array_equal(jitcore.jit(f, strict=True)(X), f(X))
    assert len(traces) == 2


def test_text_that_depends_on_the_process_is_made_in_it(load, traces, monkeypatch):
    source = "def f(x):\n    return x * {'k3': 2}[f'k{np.int8(3)}'], repr(np.float64(1.5)), f'{np.ones}'"
    for legacy in (False, "1.25"):
        monkeypatch.setattr(np.ones, "__qualname__", f"ones{legacy}")  # for an address, which differs each time
        with np.printoptions(legacy=legacy):
            f = load(source).f
            assert jitcore.jit(f, strict=True)(2) == f(2)


def test_later_variants_follow_as_they_did_when_they_were_traced(load, traces):
    def history(*lengths):
        compiled = jitcore.jit(load("def f(x):\n    return np.sort(x) * 2").f)
        assert all(compiled(np.ones(n)).sum() == 2 * n for n in lengths)
        return compiled.compilations, len(traces), compiled

    assert history(20, 30, 40)[:2] == history(20, 30, 50)[:2] == (2, 2)
    programs, count, compiled = history(20, 30, 1, 60)
    assert (programs, count) == (3, 3) and len(compiled.explain(np.ones(5)).recompilations) == 2


def test_errors_have_their_lines_and_large_ints_go_to_python(load, traces):
    for _ in range(2):
        compiled = jitcore.jit(load("def f(x, i):\n    return x[i] + i * i % 7").f)
        assert compiled(X, 1).tolist() == [4, 5, 6]
    with pytest.raises(IndexError) as caught:
        compiled(X, 2)
    assert [frame.lineno for frame in traceback.extract_tb(caught.tb)[1:]] == [3] and len(traces) == 1
    for _ in range(2):
        compiled = jitcore.jit(load("def f(n):\n    return n * n").f)
        assert compiled(3) == 9
    with pytest.warns(jitcore.FallbackWarning):
        assert compiled(2**40) == 2**80


def test_a_program_that_has_left_the_cache_is_compiled_again(load, traces):
    jitcore.jit(load("def f(x):\n    return x + 1").f)(X)
    (program,) = (path for path, _ in disk_cache.entries() if disk_cache.name_of(path) == "f")
    program.unlink()
    assert jitcore.jit(load("def f(x):\n    return x + 1").f)(X)[0, 0] == 1 and len(traces) == 2


def test_threads_that_miss_at_once_share_the_stored_variant(load, traces):
    jitcore.jit(load("def f(x):\n    return x + 1").f)(X)
    compiled, barrier, results = jitcore.jit(load("def f(x):\n    return x + 1").f), threading.Barrier(4), []
    threads = [threading.Thread(target=lambda: (barrier.wait(), results.append(compiled(X)[0, 0]))) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert results == [1] * 4 and len(traces) == 1


def test_a_profile_sees_a_function_that_started_warm(load, traces):
    for _ in range(2):
        (compiled := jitcore.jit(load("def f(x):\n    return np.exp(x)").f))(X)
    with jitcore.profile() as profile:
        compiled(X)
    assert "fused_exp" in str(profile)


def test_a_stored_variant_keeps_its_ledger(load, traces, monkeypatch):
    monkeypatch.setattr(ledger, "FIRST_CREDIT", 0)
    source = "@jitcore.jit\ndef cube(n):\n    return n * n * n"
    assert load(source).cube(2) == 8
    cube = load(source).cube
    with pytest.warns(jitcore.FallbackWarning):
        assert [cube(2**40) for _ in range(10)] == [2**120] * 10
    assert len(traces) == 1
    assert [x.tally.served for x in cube._dispatcher.variants] == [ledger.GRACE + 1]
