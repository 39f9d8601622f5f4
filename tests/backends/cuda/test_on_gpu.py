"""What only a real GPU can show: generated code at work, other libraries' arrays, and their streams."""

import functools
import os
import traceback
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jitcore
from bench.cases import fields, kernels, programs, routines
from tests.backends.cuda.schedules import (
    LONG_ROWS,
    SCHEDULES,
    add,
    add_at,
    awkward_addends,
    awkward_columns,
    column_variance,
    dot_and_argmin,
    extrema_at,
    softmax,
)
from tests.differential.arrays.generate import from_seed
from tests.differential.executors import Executor
from tests.differential.oracle import assert_agrees
from tests.programs import semantics
from tests.support.compare import Tolerance, assert_matches, assert_same_call

pytestmark = pytest.mark.usefixtures("gpu")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.mark.parametrize("name", SCHEDULES)
@pytest.mark.parametrize("size_optimizations", [True, False], ids=["sized", "unsized"])
def test_schedule(name, size_optimizations):
    schedule = SCHEDULES[name]
    calls = [functools.partial(schedule.arguments, grow) for grow in (1, schedule.growth)]
    options = {"device": "cuda", "size_optimizations": size_optimizations}
    assert_matches(schedule.fn, *calls, loose=True, check_order=False, **options)


@pytest.mark.parametrize("case", kernels.KERNELS + programs.PROGRAMS + fields.PROGRAMS, ids=lambda case: case.name)
def test_case(case):
    calls = [functools.partial(case.arguments, scale, seed) for seed, scale in enumerate((0.01, 0.023))]
    assert_matches(case.fn, *calls, loose=True, check_order=False, device="cuda")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("fn", "calls"), [pytest.param(*case, id=case[0].__name__) for case in semantics.CASES])
def test_corner(fn, calls):
    assert_matches(fn, *calls, strict=fn.__name__ not in semantics.MAY_FALL_BACK, device="cuda")


@pytest.mark.parametrize("columns", [1000, 8192, 16001, 100_000])
def test_long_rows(columns):
    x = np.random.default_rng(0).standard_normal((150, columns), np.float32)
    assert_matches(softmax, x, device="cuda")


def normalised_rows(x, gain):
    centred = x - x.mean(axis=1, keepdims=True)
    return (
        centred / np.sqrt((centred**2).mean(axis=1, keepdims=True) + 1) * gain,
        softmax(x),
        (x + centred).argmax(axis=1),
    )


@pytest.mark.parametrize("dtype", "fd")
def test_rows_of_lengths_that_change(dtype):
    def arguments(length):
        x = np.random.default_rng(length).standard_normal((70, length)).astype(dtype)
        return x, x[0].copy()

    lengths = 100, 33, 2, 64, 65, 256, 257, 1000, 8192, 8193
    assert_matches(normalised_rows, *(functools.partial(arguments, n) for n in lengths), loose=True, device="cuda")


@pytest.mark.parametrize("sized", [True, False])
@pytest.mark.parametrize("shape", [(3, 700, 301), (70, 90, 64), (300, 33, 47)], ids=str)
@pytest.mark.parametrize("fn", LONG_ROWS)
def test_rows_that_are_few_or_have_rows_of_their_own(fn, shape, sized):
    x = np.random.default_rng(0).standard_normal(shape)
    assert_matches(fn, x, loose=True, check_order=False, device="cuda", size_optimizations=sized)


def extremes_and_moments(x):
    return x.sum(), (x * x).sum(), x.argmax(), x[:, 1:].min(), (x > 5).any()


@pytest.mark.parametrize("shape", [(1025, 1023), (4099, 4097)])
def test_reductions_with_many_chunks(shape):
    x = np.random.default_rng(0).integers(9, size=shape).astype(np.float64)
    assert_matches(extremes_and_moments, x, exact=True, device="cuda")


def smoothed_columns(x, first):
    out = x.copy()
    for i in range(first, len(x)):
        out[i] = 0.3 * x[i] + 0.7 * out[i - 1]
    return out, x.cumsum(axis=0)


def test_recurrences_of_any_length():
    x = np.random.default_rng(0).standard_normal((203, 1500))
    calls = [lambda k=k: (x, k) for k in (1, 11, 187, 190, 203, 210)]
    assert_matches(smoothed_columns, *calls, exact=True, device="cuda")


def recurrent(h, w, p):
    for _ in range(20):
        h = 1 / (1 + h @ w.T) @ w / 9
    return h * p[0] + np.exp(p[1])


@pytest.mark.parametrize("dtype", "fdD")
def test_small_products_in_a_loop(dtype):
    rng = np.random.default_rng(0)
    args = [rng.random(shape).astype(dtype) for shape in [(70, 50), (33, 50), 2]]
    assert not assert_matches(recurrent, *args, loose=True, device="cuda").explain(*args).library_calls


def layer(x, weights, bias):
    return np.tanh(x @ weights / 8 + bias)


def residual(x, weights, bias):
    y = x @ weights
    y += bias
    return y, np.maximum(y, 0)


@pytest.mark.parametrize("fn", [layer, residual])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(2048, 64, 1024), (4001, 37, 1003), (3, 1400, 100, 500)], ids=str)
def test_a_product_with_an_epilogue(fn, order, shape):
    rng, (*rows, depth, columns) = np.random.default_rng(0), shape
    x, weights, bias = (rng.standard_normal(s, np.float32) for s in [(*rows, depth), (depth, columns), columns])
    x[..., 5, 3], weights[-1, -1] = np.nan, np.inf
    args = x.copy(order if x.ndim == 2 else "C"), weights.copy(order), bias
    assert "a product in tiles" in str(jitcore.jit(fn, device="cuda").explain(*args))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(jitcore.jit(fn, device="cuda", strict=True)(*args), fn(*args), atol=1e-4)


@pytest.mark.parametrize("order", "CF")
@np.errstate(all="ignore")
def test_a_variance_in_one_pass(order):
    x = awkward_columns(30_000).copy(order)
    got = jitcore.jit(column_variance, device="cuda", strict=True)(x)
    np.testing.assert_allclose(got, x.copy("F").var(axis=0), rtol=1e-10, atol=1e-28)


@np.errstate(all="ignore")
def test_scattered_sums_are_accurate_and_repeatable():
    compiled, args = jitcore.jit(add_at, device="cuda", strict=True), awkward_addends(1_000_000)
    np.testing.assert_allclose(compiled(*args), add_at(*args), rtol=1e-11)
    assert len({compiled(*args).tobytes() for _ in range(5)}) == 1


@np.errstate(all="ignore")
def test_extrema_of_floats_by_index():
    args = awkward_addends(100_000)
    np.testing.assert_array_equal(jitcore.jit(extrema_at, device="cuda", strict=True)(*args), extrema_at(*args))


@pytest.mark.parametrize("seed", range(60))
def test_generated_program(seed):
    def on_gpu(choice, **options):
        return [Executor("GPU", functools.partial(jitcore.jit, device="cuda", strict=True, **options))]

    assert_agrees(from_seed(seed, short=seed % 4 > 0), on_gpu)


def test_a_gather_of_many_rows():
    def embed(table, index):
        return table[index] * 2

    rng = np.random.default_rng(0)
    table, index = rng.random((1000, 96)), rng.integers(-1000, 1000, 50_000)
    assert_matches(embed, lambda: (table, index), lambda: (table, index + 1), device="cuda")


def test_an_error_in_a_kernel_has_the_users_frames():
    def pick(x, index):
        return 2 * x[index]

    def outer(x, index):
        return pick(x, index) + 1

    with pytest.raises(IndexError, match="index 77 is out of bounds") as caught:
        jitcore.jit(outer, strict=True)(jitcore.to_device(np.ones(9)), jitcore.to_device(np.array([0, 77] * 5000)))
    *_, caller, callee = traceback.extract_tb(caught.value.__traceback__)
    assert (caller.name, callee.name, callee.line) == ("outer", "pick", "return 2 * x[index]")
    assert callee.end_colno - callee.colno == len("x[index]")


@pytest.mark.parametrize("name", ["softmax", "residual_layer_norm", "black_scholes", "gravity"])
def test_gradient(name):
    (case,) = (case for case in kernels.KERNELS if case.name == name)

    def loss(*args):
        result = case.fn(*args)
        return np.sin(result[0] if isinstance(result, tuple) else result).sum()

    args = [x.astype(float) if isinstance(x, np.ndarray) else x for x in case.arguments(0.1)]
    want = jitcore.grad(loss)(*args)
    got = jitcore.grad(loss)(*(jitcore.to_device(x) if isinstance(x, np.ndarray) else x for x in args))
    assert not isinstance(got, np.ndarray)
    np.testing.assert_allclose(np.asarray(got), want, rtol=1e-9, atol=1e-9 * np.abs(want).max())


def test_more_elements_than_32_bits_count():
    def last_of_many(n):
        x = (np.arange(n) % 251).astype(np.uint8).reshape(-1, 8)
        x[:, 1:] += 1
        return x[-1].copy(), x.sum()

    n = 251 * 8 * 2_200_000
    tail, total = jitcore.jit(last_of_many, device="cuda", strict=True)(n)
    assert tail.tolist() == [243, *range(245, 252)] and total == n * 125 + n // 8 * 7


def test_reductions_are_repeatable_also_among_threads():
    rng, compiled = np.random.default_rng(0), jitcore.jit(lambda a, b: (dot_and_argmin(a, b), column_variance(a)))
    a, b = (jitcore.to_device(rng.standard_normal((30000, 100), np.float32)) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        results = [(scalars, np.asarray(array).tobytes()) for scalars, array in pool.map(compiled, [a] * 40, [b] * 40)]
    assert len(set(results)) == 1


def update(x):
    x += 1
    return x, x[1:].T, x * 2


def test_cupy():
    cupy = pytest.importorskip("cupy")
    x = cupy.arange(12.0).reshape(3, 4)
    same, view, new = jitcore.jit(update, strict=True)(x)
    assert same is x and view.data.ptr == x[1:].data.ptr and cupy.array_equal(view, x[1:].T)
    assert type(new) is cupy.ndarray and new[2, 3] == 24
    ours = jitcore.to_device(np.arange(4))
    assert cupy.asarray(ours).data.ptr == cupy.from_dlpack(ours).data.ptr
    assert cupy.asarray(ours).tolist() == [0, 1, 2, 3]


def test_torch():
    torch = pytest.importorskip("torch")
    x = torch.arange(12.0, device="cuda").reshape(3, 4)
    same, view, new = jitcore.jit(update, strict=True)(x)
    assert same is x and view.data_ptr() == x[1:].data_ptr() and torch.equal(view, x[1:].T)
    assert new.is_cuda and new[2, 3] == 24
    assert torch.equal(jitcore.jit(lambda x: x[::-1], strict=True)(x.T), x.T.flip(0))
    with pytest.raises(ValueError, match="different devices"):
        jitcore.jit(add)(x, x.cpu())


def test_jax():
    jax = pytest.importorskip("jax")
    x = jax.numpy.arange(12.0).reshape(3, 4)
    new, view = jitcore.jit(lambda x: (x * 2, x[:, 1:]), strict=True)(x)
    assert isinstance(new, jax.Array) and new.devices() == x.devices()
    assert (new == x * 2).all() and (view == x[:, 1:]).all()
    with pytest.raises(ValueError, match="read-only"):
        jitcore.jit(update, strict=True)(x)


@pytest.mark.parametrize("name", ["cupy", "torch", "jax.numpy"])
def test_state_in_attributes_and_cells(name):
    library = pytest.importorskip(name)
    weights = library.arange(4.0, **({"device": "cuda"} if name == "torch" else {}))
    state = types.SimpleNamespace(total=weights * 0)

    @jitcore.jit(strict=True)
    def step():
        state.total = state.total + weights

    for _ in range(3):
        step()
    assert type(state.total) is type(weights) and state.total.tolist() == [0, 3, 6, 9] and step.compilations == 1


def test_the_cuda_array_interface_alone():
    class Foreign:
        array = jitcore.to_device(np.arange(5.0))
        __cuda_array_interface__ = array.__cuda_array_interface__

    assert np.asarray(jitcore.jit(add, strict=True)(Foreign(), 1)).tolist() == [1, 3, 5, 7, 9]


def test_work_is_ordered_with_the_callers_stream():
    torch = pytest.importorskip("torch")
    compiled, x = jitcore.jit(add, strict=True), torch.zeros(1 << 26, device="cuda")
    compiled(x, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(200):
            x += 1
        assert compiled(x, x)[-1000:].min().item() == 600


def test_medians_and_small_systems():
    def both(a):
        return np.median(a, axis=0), np.median(a, axis=2), np.linalg.inv(a), np.linalg.det(a)

    a = np.random.default_rng(0).standard_normal((5000, 3, 3))
    a[7] *= 1e40  # NumPy does this one again, on the host
    assert_matches(both, a, loose=True, device="cuda")


@pytest.mark.parametrize("case", routines.PROGRAMS, ids=lambda case: case.name)
def test_routines(case, gpu):
    compiled = jitcore.jit(case.fn, strict=True, device="cuda")
    assert_same_call(compiled, case.fn, lambda: case.arguments(0.02), Tolerance.LOOSE)
