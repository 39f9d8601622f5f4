"""The host function and the device runtime: on the GPU if there is one, and otherwise on a simulated driver."""

import pickle
import sys
import types

import numpy as np
import pytest

import jitcore
from jitcore.passes.gpu.placement import choose_device
from jitcore.runtime.cuda import cublas, driver, libraries, sessions
from tests.backends.cuda.schedules import add
from tests.support.compare import assert_matches

pytestmark = pytest.mark.usefixtures("device")


def vector(n=40):
    return np.arange(n, dtype=np.float64)


def take(x, index):
    return x[index]


def shift(target, source):
    target += source


def sort_and_scale(x):
    return np.sort(-x) * 2


def pivot(x, steps):
    for k in range(steps):
        x /= x[k] + 1
        x[k + 1] = 3
    return x


def write_then_fail(x, index):
    x += 1
    return x[index]


def keep_state(state, x):
    state.total = x * 2
    state.total += 1


def show_state(state):
    state.x[:] += 1
    print(state)
    state.x[:] += 1


def collect(x, steps):
    rows = []
    for _ in range(steps):
        x = x * 2
        rows.append(x)
    return rows


def overlapping():
    x = vector()
    return x[1:], x[:-1]


def nested_sums(x, depth):
    return x * 2 if depth == 0 else nested_sums(x[1:] + 1, depth - 1) + x[:1]


CALLS = {
    "strided and reversed": (shift, lambda: (vector()[::-2], vector(20))),
    "overlapping": (shift, overlapping),
    "empty": (add, lambda: (vector(0), vector(0))),
    "library call": (sort_and_scale, lambda: (vector(),)),
    "single elements": (pivot, lambda: (vector(), 2)),
    "write before an error": (write_then_fail, lambda: (vector(), np.array([1, 40]))),
    "attribute": (keep_state, lambda: (types.SimpleNamespace(total=None), vector())),
    "read by Python midway": (show_state, lambda: (types.SimpleNamespace(x=vector()),)),
    "list of arrays": (collect, lambda: (vector(), 20)),
    "recursion": (nested_sums, lambda: (vector(50), 40)),
}


@pytest.mark.parametrize("name", CALLS)
def test_numpy_arguments_are_copied_both_ways(name, monkeypatch):
    monkeypatch.setattr(choose_device, "_TINY", 0)
    assert_matches(*CALLS[name], device="cuda")


@pytest.mark.parametrize("dtype", ["f", "D"])
def test_matrix_products_of_any_layout(dtype):
    def products(a, b, stack):
        return a @ b, b.T @ a.T, a[::2, ::-1] @ b, stack @ b, a[:, 2:] @ b[2:]

    rng = np.random.default_rng(0)
    arrays = tuple(rng.random(shape).astype(dtype) for shape in [(14, 15), (15, 16), (2, 3, 13, 15)])
    assert_matches(products, *arrays, device="cuda")


@pytest.mark.parametrize(("status", "error"), [(3, MemoryError), (13, RuntimeError)])
def test_a_failure_of_cublas_is_raised(simulator, monkeypatch, status, error):
    compiled = jitcore.jit(np.matmul, device="cuda", strict=True)
    with monkeypatch.context() as patch, pytest.raises(error, match="cuBLAS"):
        patch.setattr(simulator, "gemm_status", status)
        compiled(np.eye(20), np.eye(20))
    assert np.array_equal(compiled(np.eye(20), np.eye(20)), np.eye(20))


def test_a_total_may_look_as_if_it_had_not_been_written():
    compiled = jitcore.jit(np.max, device="cuda", strict=True)
    for length, number in [(40, 1), (40, sessions._UNWRITTEN), (41, 2), (600, sessions._UNWRITTEN)]:
        assert compiled(np.full(length, number, np.int32)) == number


def test_an_index_out_of_range_leaves_the_device_usable():
    compiled = jitcore.jit(take, device="cuda", strict=True)
    with pytest.raises(IndexError, match="index 99 is out of bounds"):
        compiled(vector(), np.array([0, 99, 1]))
    assert compiled(vector(), np.array([0, -1, 1])).tolist() == [0, 39, 1]


def test_running_out_of_memory_leaves_the_device_usable():
    compiled = jitcore.jit(lambda n: np.ones(n), device="cuda", strict=True)
    with pytest.raises(MemoryError, match="GPU is out of memory"):
        compiled(1 << 36)
    assert compiled(2).tolist() == [1, 1]


def test_data_stays_on_the_device_across_a_time_loop(simulator):
    def diffuse(u, steps):
        for _ in range(steps):
            u[1:] = (u[1:] + u[:-1]) / 2

    assert_matches(diffuse, vector(1100), 3, device="cuda")
    assert [event for event in simulator.log if event not in ("launch", "persistent")] == ["upload", "download"]


def test_the_elements_of_a_small_array_come_over_together(simulator):
    compiled, x = jitcore.jit(lambda x: x[0] * x[1] + x[2] ** x[3], strict=True), jitcore.to_device(vector())
    assert compiled(x) == 8 and simulator.log == ["upload", "download"]


def test_small_calls_reuse_their_memory(simulator):
    compiled, x = jitcore.jit(lambda x: (x + 1, x * 2), strict=True), jitcore.to_device(vector())
    compiled(x)
    before = simulator.allocations
    for _ in range(3):
        np.testing.assert_array_equal(compiled(x), [vector() + 1, vector() * 2])
    assert simulator.allocations == before


def test_a_gradient_runs_where_its_function_does(simulator):
    gradient = jitcore.grad(jitcore.jit(lambda x: (x * x).sum(), device="cuda"))
    np.testing.assert_array_equal(gradient(vector()), 2 * vector())
    assert "launch" in simulator.log


def test_device_arrays_stay_there():
    def results(x):
        x += 1
        return x, x[::-2], {"new": x * 2}, x.sum()

    x = jitcore.to_device(vector())
    same, view, named, total = jitcore.jit(results, strict=True)(x)
    assert same is x and total == vector().sum() + 40
    assert (named["new"].shape, named["new"].dtype) == ((40,), np.float64)
    jitcore.jit(shift, strict=True)(view, 100.0)
    assert np.asarray(x)[-2:].tolist() == [39, 140]
    assert np.array_equal(pickle.loads(pickle.dumps(named["new"])), (vector() + 1) * 2)


class Simulation:
    def __init__(self, state, weights):
        self.state, self.weights, self.steps = state, weights, 0

    def advance(self, steps, index=0):
        for _ in range(steps):
            self.state = self.state * self.weights + 1
            self.steps += 1
        return self.state[index], self.state

    def apply(self, x):
        self.state += x
        return self.weights, x * self.weights


def test_attributes_stay_on_the_device(simulator):
    ours, theirs = (
        Simulation(*map(jitcore.to_device, (vector(2000), vector(2000) / 900))),
        Simulation(vector(2000), vector(2000) / 900),
    )
    advance = jitcore.jit(Simulation.advance, strict=True)
    simulator.log.clear()
    for _ in range(2):
        assert advance(ours, 3)[0] == theirs.advance(3)[0]
    assert simulator.log == (["launch"] * 3 + ["download"]) * 2 and advance.compilations == 1
    with pytest.raises(IndexError):
        advance(ours, 1, 2000)
    assert ours.steps == 7 and not isinstance(ours.state, np.ndarray)
    np.testing.assert_array_equal(ours.state, theirs.advance(1)[1])
    assert "launch" in str(advance.explain(ours, 3))


def test_a_changed_attribute_is_seen_on_the_next_call():
    shifted = jitcore.jit(lambda x: x[1:], strict=True)(jitcore.to_device(vector(41)))
    ours, apply = Simulation(jitcore.to_device(vector()), None), jitcore.jit(Simulation.apply, strict=True)
    for ours.weights in (jitcore.to_device(vector()), shifted, jitcore.to_device(-vector())):
        same, product = apply(ours, jitcore.to_device(vector()))
        assert same is ours.weights
        np.testing.assert_array_equal(product, vector() * np.asarray(ours.weights))
    np.testing.assert_array_equal(ours.state, 4 * vector())
    assert apply.compilations == 2


def test_repeated_calls_notice_identity_and_alignment():
    compiled = jitcore.jit(lambda a, b: a + b if a is b else a - b, strict=True)
    x, y = jitcore.to_device(vector()), jitcore.to_device(2 * vector())
    shifted = jitcore.jit(lambda x: x[1:], strict=True)(jitcore.to_device(vector(41)))
    for a, b in [(x, y), (y, x), (x, x), (x, shifted), (x, y)]:
        np.testing.assert_array_equal(compiled(a, b), np.asarray(a) + np.asarray(b) * (1 if a is b else -1))


@pytest.mark.parametrize("place", [np.asarray, jitcore.to_device])
def test_a_profile_has_the_kernels(place):
    compiled, x = jitcore.jit(lambda x: x * 2 + 1, device="cuda", strict=True), place(vector())
    compiled(x)
    with jitcore.profile() as profile:
        results = [compiled(x) for _ in range(3)]
    assert all(type(result) is type(x) and np.array_equal(result, vector() * 2 + 1) for result in results)
    (row,) = profile.kernels
    assert (row.name, row.calls, row.bytes) == ("fused_multiply_add", 3, 3 * 2 * vector().nbytes)


def test_a_misaligned_device_array_gets_no_wide_accesses():
    tail = jitcore.jit(lambda x: x[1:], strict=True)(jitcore.to_device(vector(1100)))
    compiled = jitcore.jit(add, strict=True)
    assert np.array_equal(compiled(tail, tail), vector(1100)[1:] * 3)
    assert ".v2" not in compiled.explain(tail, tail).kernels[0].assembly


def test_host_work_on_device_arrays_is_written_back():
    def accumulate(arrays):
        x = arrays["x"]
        for i in range(1, len(x)):
            x[i] += x[i - 1] / 2
        return np.sort(x)

    x, expected = jitcore.to_device(vector()), vector()
    assert np.array_equal(jitcore.jit(accumulate, strict=True)({"x": x}), accumulate({"x": expected}))
    assert np.array_equal(x, expected)


def test_a_fallback_runs_on_copies_of_device_arrays():
    def uncompilable(x, seen):
        x += sys.getsizeof(0) * 0 + 1
        seen.append(x * 2)
        return x

    x = jitcore.to_device(vector())
    assert jitcore.jit(uncompilable)(x, seen := [x]) is x
    assert np.array_equal(x, vector() + 1) and np.array_equal(seen[1], (vector() + 1) * 2)
    with pytest.raises(jitcore.CompileError) as raised:
        jitcore.jit(uncompilable, strict=True)(x, [])
    assert str(raised.getrepr(showlocals=True, funcargs=True))


def test_arguments_on_different_devices():
    x = jitcore.to_device(vector())
    with pytest.raises(ValueError, match="different devices"):
        jitcore.jit(add)(x, vector())
    with pytest.raises(ValueError, match="device='cpu'"):
        jitcore.jit(add, device="cpu")(x, x)
    assert np.array_equal(jitcore.jit(add, device="cuda")(x, vector()), vector() * 3)


def test_to_device_takes_only_numbers():
    assert np.asarray(jitcore.to_device(np.arange(3, dtype=">i4")[::-1])).tolist() == [2, 1, 0]
    with pytest.raises(TypeError, match="numbers or bools"):
        jitcore.to_device(["text"])


def test_missing_parts_are_errors_and_not_fallbacks(monkeypatch):
    def no_cublas(user):
        raise driver.DeviceError("no cuBLAS")

    monkeypatch.setattr(cublas.state(driver.gpu()), "gemm", None)
    monkeypatch.setattr(libraries, "open_cublas", no_cublas)
    with pytest.raises(RuntimeError, match="no cuBLAS"):
        jitcore.jit(np.matmul, device="cuda")(np.eye(20), np.eye(20))
    monkeypatch.setattr(driver, "_open", lambda: driver.Gpu(types.SimpleNamespace(cuInit=lambda flags: 100)))
    with pytest.raises(RuntimeError, match="found no GPU"):
        jitcore.jit(add, device="cuda")(vector(), vector())
    monkeypatch.setattr(driver, "LIBRARY", "libmissing.so")
    with pytest.raises(RuntimeError, match="no NVIDIA driver"):
        driver.open_library()


def add_up(x, pairs, rows):
    for i, weight in pairs:
        x = x * weight + sum(rows[i])
    return x


def test_long_lists_of_tuples_and_rows():
    def arguments():
        return vector(), [(k, 0.5) for k in range(70)], [[1.0] * (k % 3 + 1) for k in range(70)]

    assert_matches(add_up, arguments, device="cuda")


def test_a_loop_goes_on_writing_to_an_attribute_that_it_has_written_back(monkeypatch):
    def advance(state):
        while state.time < 3:
            state.x += 1
            state.time += 1

    # So that each step looks at what other threads have done to `state`
    monkeypatch.setattr("jitcore.backends.cuda.program._LAUNCH_ITERATIONS", 1 << 20)
    monkeypatch.setattr("jitcore.trace.interpreter.exit_tests._PERIOD_BITS", 0)
    assert_matches(advance, lambda: [types.SimpleNamespace(x=vector(1100), time=0)], device="cuda", cache=False)
