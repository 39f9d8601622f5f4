"""A loaded program behaves as the function did."""

import dataclasses
import enum
import functools
import json
import pickle
import subprocess
import sys
import types
from typing import NamedTuple

import numpy as np
import pytest

import jitcore
from bench.cases import kernels, programs
from jitcore.archive import file_format
from tests.support.cloning import walk
from tests.support.compare import Tolerance, assert_same_call, assert_same_value

FRESH_PROCESS = """
import pickle, sys, jitcore
calls = pickle.load(sys.stdin.buffer)
outcomes = [(jitcore.load(path)(*args), args) for path, args in calls]
assert not [name for name in sys.modules if name.startswith(("bench", "tests", "jitcore.trace"))]
pickle.dump(outcomes, sys.stdout.buffer)
"""
X = np.arange(12.0).reshape(3, 4)


def in_fresh_process(calls):
    child = subprocess.run([sys.executable, "-c", FRESH_PROCESS], input=pickle.dumps(calls), capture_output=True)
    assert child.returncode == 0, child.stderr.decode()
    return pickle.loads(child.stdout)


def without_class(value):
    if isinstance(value, tuple):
        return tuple(value)
    return types.SimpleNamespace(**vars(value)) if type(value).__module__.startswith("bench") else value


def test_kernels_and_programs_at_another_size_in_a_fresh_process(tmp_path):
    cases = [case for case in kernels.KERNELS + programs.PROGRAMS if not any(map(callable, case.arguments(0.01)))]
    calls = []
    for number, case in enumerate(cases):
        jitcore.save(case.fn, tmp_path / f"{number}.jit", *case.arguments(0.01))
        calls.append((str(tmp_path / f"{number}.jit"), tuple(map(without_class, case.arguments(0.023, 1)))))
    for case, outcome in zip(cases, in_fresh_process(calls), strict=True):
        args = case.arguments(0.023, 1)
        expected = case.fn(*args), tuple(map(without_class, args))
        for (where, got), (_, want) in zip(walk(outcome, case.name), walk(expected, ""), strict=True):
            assert_same_value(got, want, Tolerance.LOOSE, where)


@pytest.mark.parametrize("difference", [{"target": {"cpu": "another"}}, {"compiler": "another"}], ids=str)
def test_another_processor_or_compiler_rebuilds_from_the_ir_without_the_tracer(path, difference, monkeypatch):
    jitcore.save(kernels.softmax, path, X)
    monkeypatch.setenv("JITCORE_CACHE_DIR", str(path.parent / "empty"))
    members = file_format.read(path)
    manifest = json.dumps(json.loads(members[file_format.MANIFEST]) | difference).encode()
    file_format.write(
        path, members | {file_format.MANIFEST: manifest, file_format.OBJECT_CODE: b"not for this machine"}
    )
    [(result, _)] = in_fresh_process([(str(path), (X.T.copy(),))])
    assert_same_value(result, kernels.softmax(X.T))


class Mode(enum.Enum):
    FAST = 1


class Averager:
    def __init__(self):
        self.weights, self.steps, self.history = np.zeros(4), 0, []
        self.head = self.weights[:2]
        self.rng = np.random.default_rng(5)
        self.inner = types.SimpleNamespace(rate=0.5, owner=self)
        self.unused, self.activation, self.mode, self.xp = open, np.tanh, Mode.FAST, np

    @jitcore.jit
    def step(self, x):
        self.weights += self.inner.rate * x.mean(axis=0) + self.rng.normal(size=4)
        self.steps += 1
        self.inner.owner.inner.rate *= 0.9
        self.history.append(self.steps)
        head = self.activation(self.head) if self.mode is Mode.FAST else self.head
        return self.xp.abs(head) * self.steps, self.history


def test_a_method_keeps_its_state_from_call_to_call(reloaded):
    model = Averager()
    model.step(X)
    loaded = reloaded(model.step, X)
    assert model.steps == 1
    for rows in (1, 2, 3):
        (got, got_history), (want, want_history) = loaded(X[:rows]), model.step.__wrapped__(X[:rows])
        assert_same_value(got, want)
        assert got_history == want_history


CALLS = 0


def test_globals_and_cells_that_are_assigned_become_the_programs_own(reloaded):
    total = 1.0

    def count(x):
        global CALLS
        nonlocal total
        CALLS += 1
        total += float(x.sum())
        return CALLS, total

    loaded = reloaded(count, X)
    assert [loaded(X), loaded(X[:1])] == [(1, 67.0), (2, 73.0)]
    assert (CALLS, total) == (0, 1.0)


def test_state_that_changes_type_is_explained(reloaded):
    state = types.SimpleNamespace(total=0)

    def add(x):
        state.total += x.sum()

    loaded = reloaded(add, X)
    loaded(X)
    with pytest.raises(TypeError, match="Call the function once before saving it"):
        loaded(X)


def test_only_the_elements_of_a_captured_view_are_saved(reloaded, path):
    table = np.full((1000, 4), 1234.5)
    table[:, 0] = np.arange(1000)
    column = table[::-1, 0]
    assert_same_value(reloaded(lambda x: column * x, 2.0)(3.0), column * 3)
    assert np.float64(1234.5).tobytes() not in path.read_bytes()


class Stats(NamedTuple):
    low: float
    high: float


@dataclasses.dataclass
class Box:
    value: np.ndarray


def structured(options, box):
    grown = []
    for i in range(options["count"]):
        grown.append(np.float32(i))
    return {"stats": Stats(box.value.min(), -0.0), 2: (None, b"x", 1j, [], {}), "box": Box(box.value), "grown": grown}


@pytest.mark.parametrize("count", [0, 3])
def test_structure_and_types_survive(reloaded, count):
    loaded = reloaded(structured, {"count": 0, "none": []}, Box(X))
    assert_same_call(loaded, structured, lambda: ({"count": count, "none": []}, Box(X[:2] + 1)))


def test_classes_are_imitated_where_their_module_is_missing(path, monkeypatch):
    jitcore.save(structured, path, {"count": 0}, Box(X))
    monkeypatch.delitem(sys.modules, __name__)
    result = jitcore.load(path)({"count": 1}, types.SimpleNamespace(value=X))
    assert repr(result["stats"]) == "Stats(low=np.float64(0.0), high=-0.0)"
    assert type(result["box"]).__name__ == "Box"
    assert result["box"].value is X


def scale(x, factor, *, axis=0):
    x *= factor
    return x, x.sum(axis=axis)


@pytest.mark.parametrize("view", [np.transpose, lambda x: x[::-1, ::2], lambda x: x[:0], lambda x: x[:1, :1]])
def test_any_layout_is_accepted_and_written_through(reloaded, view):
    loaded, ours, theirs = reloaded(scale, X[:, ::2], 2.0), X.copy(), X.copy()
    assert_same_value(loaded(view(ours), 3.0)[1], scale(view(theirs), 3.0)[1])
    assert_same_value(ours, theirs)


def test_writeability_of_an_array_that_is_only_read_does_not_matter(reloaded):
    frozen = np.broadcast_to(X, X.shape)
    for example, given in [(X, frozen), (frozen, X)]:
        assert_same_value(reloaded(lambda x: x + 1, example)(given), X + 1)


def test_arguments_may_be_named(reloaded):
    loaded = reloaded(scale, X, 2.0, axis=1)
    assert_same_value(loaded(axis=1, factor=1.0, x=X.copy())[1], X.sum(axis=1))


@pytest.mark.parametrize(
    ("args", "keywords"),
    [
        ((X,), {"axis": 1}),
        ((X, 2), {"axis": 1}),
        ((X[0], 2.0), {"axis": 1}),
        ((X.astype("f4"), 2.0), {"axis": 1}),
        ((np.broadcast_to(X, X.shape), 2.0), {"axis": 1}),
        ((X, 2.0), {"axis": 0}),
        ((X, 2.0), {"axis": 1, "other": 1}),
    ],
)
def test_wrong_arguments_give_the_signature(reloaded, args, keywords):
    with pytest.raises(TypeError) as raised:
        reloaded(scale, X, 2.0, axis=1)(*args, **keywords)
    assert "scale was saved for (x: float64[:, :], factor: float, axis: exactly 1), and was given" in str(raised.value)


def test_the_signature_shows_structure(reloaded):
    loaded = reloaded(structured, {"count": 0}, Box(X))
    assert repr(loaded) == "<loaded structured(options: {'count': int}, box: object(value: float64[:, :]))>"


def apply(function, x):
    return function(x)


def test_a_function_argument_must_be_bound_first(reloaded):
    with pytest.raises(jitcore.CompileError, match=r"functools\.partial"):
        reloaded(apply, kernels.sigmoid, X)
    assert_same_value(reloaded(functools.partial(apply, kernels.sigmoid), X)(X), kernels.sigmoid(X))


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    path.write_bytes(b"old")
    with pytest.raises(jitcore.CompileError, match="an archive cannot hold an object of type Mode"):
        jitcore.save(lambda x: (x, Mode.FAST), path, X)
    with pytest.raises(TypeError, match="example arguments do not fit"):
        jitcore.save(scale, path)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"program\.jit"):
        jitcore.save(kernels.sigmoid, path, X)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]
