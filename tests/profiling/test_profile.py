"""`profile`. These tests count and never compare times with a limit."""

import json
import os
import threading
import types
from pathlib import Path

import numpy as np
import pytest

import jitcore
from jitcore.profiling import events
from tests.support.systems import needs_linux

X = np.ones((600, 1000))


@jitcore.jit
def two_kernels(x):
    y = np.partition(x * 2, 1)
    return np.exp(y)


def test_time_calls_and_bytes_for_kernels_and_lines():
    expected = two_kernels(X)
    with jitcore.profile() as p:
        results = [two_kernels(X) for _ in range(3)]
    two_kernels(X)
    assert np.array_equal(results[0], expected)
    assert {(row.name, row.calls, row.bytes) for row in p.kernels} == {
        (name, 3, 3 * 2 * X.nbytes) for name in ("fused_multiply", "partition", "fused_exp")
    }
    assert {row.name for row in p.lines} == {"y = np.partition(x * 2, 1)", "return np.exp(y)"}
    assert sum(row.seconds for row in p.lines) == pytest.approx(sum(row.seconds for row in p.kernels))
    assert 0 < sum(row.seconds for row in p.kernels) < p.scopes[0].seconds
    assert all(word in str(p) for word in ("two_kernels", "fused_exp", "test_profile.py:", "MiB"))


def test_a_kernel_in_a_loop_counts_each_run_and_only_its_rows():
    @jitcore.jit
    def running_sum(x):
        for i in range(1, len(x)):
            x[i] = np.partition(x[i - 1] * 2, (1, 2))

    with jitcore.profile() as p:
        running_sum(X[:50].copy())
    [row] = [row for row in p.kernels if row.name == "fused_multiply"]
    assert (row.calls, row.bytes) == (49, 49 * 2 * X[0].nbytes)


def test_calls_are_native_again_afterwards():
    entry = two_kernels._dispatcher.entry
    two_kernels(X)
    before = two_kernels.compilations, list(entry._tried)
    with jitcore.profile() as outer:
        with jitcore.profile() as inner:
            two_kernels(X)
        two_kernels(X)
    assert (two_kernels.compilations, entry._tried, entry.diversion) == (*before, None)
    assert (outer.scopes[0].calls, inner.scopes[0].calls) == (2, 1)


def test_compiling_is_no_part_of_the_time_of_a_call_or_a_scope():
    ended = {}
    with jitcore.profile(on_end=lambda event: ended.update({event.name: event.seconds})) as p, p.scope("step"):
        jitcore.jit(lambda x: x + 1)(X)
    step, call, compiling = p.scopes
    assert (compiling.name, compiling.seconds) == ("compiling", ended["compiling"])
    assert step.seconds == ended["step"] - compiling.seconds and call.seconds < step.seconds

    shown = []
    p._repr_pretty_(types.SimpleNamespace(text=shown.append), False)
    assert shown == [str(p)]


def test_the_regions_around_an_interpreted_statement():
    def split(x):
        y = np.exp(x) + 1
        os.getcwd()
        return np.sqrt(y) * 2

    compiled, first = jitcore.jit(split), split.__code__.co_firstlineno
    with jitcore.profile() as p:
        results = [compiled(X) for _ in range(2)]
    np.testing.assert_allclose(results[1], split(X))
    assert {(row.line - first, row.calls) for row in p.kernels} == {(1, 2), (3, 2)}
    regions = [row.name.partition("/")[2] for row in p.scopes[1:] if row.bytes]
    assert regions == [f"split from line {first + k}" for k in (1, 3)]


def test_scopes_nest_on_each_thread(tmp_path):
    together = threading.Barrier(3)

    def work(name):
        with p.scope(name), p.scope("step"):
            together.wait()
            for _ in range(4):
                two_kernels(X)

    with jitcore.profile() as p:
        threads = [threading.Thread(target=work, args=(name,), name=name) for name in "abc"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    rows = {row.name: (row.calls, row.bytes) for row in p.scopes if "compiling" not in row.name}
    counts = {"": 1, "/step": 1, "/step/two_kernels": 4}
    assert rows == {name + inner: (calls, 24 * X.nbytes) for name in "abc" for inner, calls in counts.items()}

    p.save_chrome_trace(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in trace if event["ph"] == "M"}
    scopes = {event["name"]: event for event in trace if event.get("cat") == "scope"}
    kernels = [event for event in trace if event.get("cat") == "kernel"]
    assert len(kernels) == 24
    for event in kernels:
        scope = scopes[names[event["tid"]]]
        assert scope["ts"] <= event["ts"] <= event["ts"] + event["dur"] <= scope["ts"] + scope["dur"]


@pytest.mark.parametrize(("rate", "counts"), [(0, [0]), (0.25, range(100, 300)), (1, [800])])
def test_callbacks_are_sampled_in_pairs_and_the_tables_are_not(rate, counts):
    small, started, ended = np.ones((2, 30)), [], []
    with jitcore.profile():
        two_kernels(small)
    with jitcore.profile(on_start=started.append, on_end=ended.append, sample_rate=rate) as p:
        for _ in range(200):
            two_kernels(small)
    assert len(started) in counts
    assert set(started) == set(ended)
    assert {row.calls for row in p.kernels} == {200}


def test_a_callback_may_call_compiled_code():
    with jitcore.profile(on_end=lambda event: event.kind == "call" and two_kernels(X)) as p:
        two_kernels(X)
    assert p.scopes[0].calls == 1


def test_an_error_ends_the_open_events():
    gather = jitcore.jit(lambda x, at: x[at] + 1)
    with jitcore.profile() as p:
        with pytest.raises(IndexError):
            gather(X[0], np.arange(2000))
        with p.scope("after"):
            pass
    assert {"<lambda>", "after"} <= {row.name.rpartition(".")[2] for row in p.scopes}
    assert events._innermost.get() is None


def test_loaded_programs_are_profiled(tmp_path):
    jitcore.save(two_kernels, tmp_path / "saved.jit", X)
    loaded = jitcore.load(tmp_path / "saved.jit")
    with jitcore.profile() as p:
        loaded(x=X)
    assert {row.name for row in p.kernels} == {"fused_multiply", "partition", "fused_exp"}


def test_bad_options():
    with pytest.raises(ValueError, match="sample_rate"):
        jitcore.profile(sample_rate=2)
    with pytest.raises(TypeError, match="on_start"):
        jitcore.profile(on_start=1)


@needs_linux
def test_perf_gets_the_names_of_kernels_on_request(monkeypatch):
    path = Path(f"/tmp/perf-{os.getpid()}.map")
    monkeypatch.setenv("JITCORE_PERF", "1")
    try:
        jitcore.jit(lambda x: np.tanh(x))(X)
        functions = [line.split() for line in path.read_text().splitlines()]
    finally:
        path.unlink(missing_ok=True)
    assert any(name.startswith("fused_tanh") and int(size, 16) > 0 for _, size, name in functions)
