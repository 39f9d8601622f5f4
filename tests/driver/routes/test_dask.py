"""Calls on Dask arrays, and jitted functions in Dask's and xarray's own mapping functions."""

import numpy as np
import pytest

import jitcore
from tests.support.compare import Tolerance, assert_same_value

NEEDS = "needs the dask extra: pip install '.[dask]'"
da = pytest.importorskip("dask.array", reason=NEEDS)
distributed = pytest.importorskip("distributed", reason=NEEDS)

X = np.random.default_rng(0).random((21, 6))
TALL = np.random.default_rng(2).random((63, 6))
W = np.random.default_rng(1).random((6, 40))
WORKER_BYTES = 400 * 2**20


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def row_loop(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        for value in x[i]:
            out[i] = 0.5 * out[i] + value
    return out


def iterated(x):
    for _ in range(30):
        x = np.cos(x)
    return x


def running_total(x):
    out, total = np.empty_like(x), np.zeros(6)
    for i in range(len(x)):
        total += x[i]
        out[i] = total
    return out


def centred(x):
    return x - x.mean(axis=0)


def rescaled_in_place(x):
    y = x + 1
    first = y.sum(axis=0)
    y /= first
    return y.max(axis=0) + first


def diffused(x, steps=3):
    u = x.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        u[0], u[-1] = u[1], 0
    return u


def swapped_buffers(x):
    u, v = x.copy(), np.zeros_like(x)
    for _ in range(3):
        for i in range(1, len(u) - 1):
            for j in range(6):
                v[i, j] = u[i - 1, j] - u[i + 1, j]
        u, v = v, u
    return u


def warmed_up(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = x[i] * (i > 2)
    return out


def gauss_seidel(x):
    u = x.copy()
    for i in range(1, len(u) - 1):
        u[i] = u[i - 1] + u[i + 1]
    return u


def wrapped_by_hand(x):
    u = x.copy()
    u[0] = x[-1]
    return u


INDEPENDENT = [
    softmax,
    row_loop,
    iterated,
    lambda x: np.maximum(x @ W, 0),
    lambda x: (x[:, 1:] - x[:, :-1]).T,
    lambda x: np.cumsum(x, axis=1) * W[:, 0],
    lambda x: x.reshape(len(x), 2, 3).sum(axis=2),
]
REDUCING = [
    centred,
    lambda x: x.sum(),
    lambda x: (x - x.mean(axis=0)) / x.std(axis=0, ddof=1),
    lambda x: x.argmax(axis=0) + x.T.argmin(),
    lambda x: x @ (x.T @ x),
    lambda x: np.abs(np.diff(x, axis=0)).max(axis=0),
    lambda x: np.nanmean(np.where(x > 0.3, x, np.nan), axis=0, keepdims=True),
    lambda x: np.average(x, axis=0, weights=x[:, 0]),
    lambda x: x * np.arange(len(x))[:, None] / len(x),
    rescaled_in_place,
]
STENCILS = [
    lambda x: x[2:] - 2 * x[1:-1] + x[:-2],
    lambda x: np.diff(x.T, axis=1),
    lambda x: np.gradient(x, axis=0),
    lambda x: np.convolve(x[:, 0], [1.0, 2.0, 3.0], "same"),
    lambda x: np.pad(x, 1, mode="edge"),
    lambda x: np.lib.stride_tricks.sliding_window_view(x, 3, axis=0).max(axis=-1),
    diffused,
    swapped_buffers,
    warmed_up,
]
COUPLED = [
    running_total,
    gauss_seidel,
    wrapped_by_hand,
    lambda x: x[::-1] + 1,
    lambda x: x[::2] + 1,
    lambda x: x - x[0],
    lambda x: x - x[-1, 0],
    lambda x: x @ x.T,
    lambda x: np.cumsum(x, axis=0),
    lambda x: np.roll(x, 1, axis=0),
    lambda x: np.pad(x, 1, mode="wrap"),
    lambda x: np.sort(x, axis=0),
    lambda x: x + X,
    lambda x: x if len(x) > 10 else -x,
    lambda x: x[x[:, 0] > 0.5],
    lambda x: x[x.argmax(axis=1)],
    lambda x: x[x[:, 0].argmax()],
    lambda x: x.ravel(),
    lambda x: x.T.reshape(len(x), 6),
    lambda x: float(x.sum()),
    lambda x: (x + 1, W * 2),
    lambda x: W[0, np.gradient(x[:, 0]).astype(int)],  # a margin's wrong values could be out of range
    lambda x: x + np.random.default_rng(0).random(x.shape),
    lambda x: np.add(x, 1, out=x),
]


def key_parts(key):
    return key if isinstance(key, tuple) else (key,)


def computed(array):
    result = array.compute(scheduler="sync")
    assert (result.shape, result.dtype) == (array.shape, array.dtype)
    return result


@pytest.mark.parametrize("fn", INDEPENDENT)
def test_independent_rows_run_chunk_by_chunk(fn):
    result = jitcore.jit(fn, strict=True)(da.from_array(X, (10, 6)))  # the last chunk has one row
    assert result.npartitions == 2
    assert_same_value(computed(result), fn(X), Tolerance.LOOSE)


@pytest.mark.parametrize("fn", REDUCING + STENCILS)
def test_reductions_and_stencils_run_chunk_by_chunk(fn):
    result = jitcore.jit(fn, strict=True)(da.from_array(TALL, ((20, 1, 19, 21, 2), 6)))
    assert sum(name.startswith(fn.__name__.strip("<>")) for name, *_ in map(key_parts, result.dask)) >= 3
    assert_same_value(np.asarray(computed(result)), np.asarray(fn(TALL)), Tolerance.LOOSE)


@pytest.mark.parametrize("fn", COUPLED)
def test_coupled_rows_are_never_split(fn):
    with pytest.raises(jitcore.CompileError, match="Dask's own operations"):
        jitcore.jit(fn, strict=True)(da.from_array(X, (7, 6)))


def test_a_reduction_uses_each_chunk_once():
    made = []
    x = da.from_array(TALL, (16, 6)).map_blocks(lambda chunk: made.append(chunk) or chunk, meta=X)
    computed(jitcore.jit(lambda x: x.mean(axis=0), strict=True)(x))
    assert len(made) == x.npartitions


def test_the_overlap_follows_the_number_of_steps():
    f, x = jitcore.jit(diffused, strict=True), da.from_array(TALL, (4, 6))
    for steps in (1, 4, 9):
        result = f(x, steps)
        assert 2 * steps < min(result.chunks[0]) <= 2 * steps + 16
        assert_same_value(computed(result), diffused(TALL, steps))


def test_the_fallback_warns_and_gives_numpys_result():
    with pytest.warns(jitcore.FallbackWarning, match=r"(?s)rows may depend.*x\.cumsum\(axis=0\)"):
        result = jitcore.jit(lambda x: x.cumsum(axis=0))(da.from_array(X, (7, 6)))
    assert_same_value(computed(result), X.cumsum(axis=0), Tolerance.LOOSE)


def test_columns_stay_split_only_where_they_are_independent_too():
    x = da.from_array(X, (7, 3))
    apart, joined = jitcore.jit(iterated, strict=True)(x), jitcore.jit(softmax, strict=True)(x)
    assert (apart.chunks, joined.numblocks[1]) == (x.chunks, 1)
    assert_same_value(computed(apart), iterated(X))
    assert_same_value(computed(joined), softmax(X))


def test_several_arguments_and_results():
    def weigh(x, rows, *, columns, power):
        return {"scaled": x * rows[:, None] ** power, "dot": (x @ columns, "label")}

    plain = {"x": X, "rows": X[:, 0], "columns": W[:, 0]}
    result = jitcore.jit(weigh, strict=True)(**{k: da.from_array(v, 4) for k, v in plain.items()}, power=2)
    want = weigh(**plain, power=2)
    assert_same_value(computed(result["scaled"]), want["scaled"])
    assert_same_value(computed(result["dot"][0]), want["dot"][0])
    assert result["dot"][1] == "label"


def test_a_task_refuses_a_value_that_changed_after_the_call():
    scale = 2.0
    f, x = jitcore.jit(lambda x: x * scale, strict=True), da.from_array(X, 7)
    before = f(x)
    scale = 3.0
    assert_same_value(computed(f(x)), X * 3)
    with pytest.raises(RuntimeError, match="has another value"):
        computed(before)


@pytest.mark.parametrize("other", [lambda x: x - x.mean(axis=0), lambda x: x * 2, lambda x: open(x)])  # noqa: SIM115
def test_a_task_refuses_a_rebound_helper(other):
    def helper(x):
        return x / 2

    lazy = jitcore.jit(lambda x: helper(x))(da.from_array(X, chunks=(4, -1)))
    assert_same_value(computed(lazy), X / 2)
    helper = other  # noqa: F811
    with pytest.raises(RuntimeError, match="has another value"):
        computed(lazy)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": WORKER_BYTES, "host": "127.0.0.1"}
    no_pages = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(**options, dashboard_address=None, scheduler_kwargs=no_pages) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_an_array_larger_than_the_cluster(client):
    def norms(x):
        return np.sqrt((x * x).sum(axis=1))

    def block(first):
        return np.add.outer(first, np.arange(512.0))

    rows = da.arange(220_000.0, chunks=8000)
    x = rows.map_blocks(block, new_axis=1, chunks=(rows.chunks[0], 512), meta=X)
    assert x.nbytes > 2 * WORKER_BYTES
    result = client.compute(jitcore.jit(norms, strict=True)(x)).result()
    assert_same_value(result[::97], norms(block(np.arange(220_000.0)[::97])))


def test_reductions_and_stencils_on_workers(client):
    def f(x):
        return x.mean(axis=0), x[2:] - x[:-2], np.gradient(x, axis=0).var()

    results = client.compute(list(jitcore.jit(f, strict=True)(da.from_array(TALL, (16, 4)))), sync=True)
    for result, want in zip(results, f(TALL), strict=True):
        assert_same_value(np.asarray(result), np.asarray(want), Tolerance.LOOSE)


def test_map_blocks_and_map_overlap(client):
    offset, x = 3.0, da.from_array(X, (7, 6))
    shifted = x.map_blocks(jitcore.jit(lambda x: x + offset, strict=True))
    smooth = x.map_overlap(jitcore.jit(lambda x: x + np.roll(x, 1, 0), strict=True), {0: 1}, boundary="periodic")
    assert_same_value(client.compute(shifted).result(), X + offset)
    assert_same_value(client.compute(smooth).result(), X + np.roll(X, 1, 0))


def test_xarray(client):
    xarray = pytest.importorskip("xarray", reason="pip install xarray")
    f = jitcore.jit(lambda x: x.std(axis=-1), strict=True)
    labelled = xarray.DataArray(da.from_array(X, (7, 6)), dims=("site", "time"))
    for mode in ("parallelized", "allowed"):
        result = xarray.apply_ufunc(f, labelled, input_core_dims=[["time"]], dask=mode)
        assert_same_value(client.compute(result.data).result(), X.std(axis=-1))


def test_unaligned_arrays_are_copied_only_where_that_cannot_show(client):
    def task():
        x = np.zeros(33, np.uint8)[1:].view(np.float64)
        jitcore.jit(lambda x: np.add(x, 1, out=x))(x)
        return jitcore.jit(lambda x: x * 2, strict=True)(x), np.shares_memory(jitcore.jit(lambda x: x[1:])(x), x)

    doubled, shares = client.submit(task).result()
    assert (doubled.tolist(), shares) == ([2, 2, 2, 2], True)


def test_each_task_uses_one_thread(client):
    assert set(client.run(lambda: jitcore.get_num_threads()).values()) == {1}
