"""Calls on Dask arrays, and jitted functions in Dask's and xarray's own mapping functions."""

import numpy as np
import pytest

import jitcore
from tests.support.compare import Tolerance, assert_same_value

NEEDS = "needs the dask extra: pip install '.[dask]'"
da = pytest.importorskip("dask.array", reason=NEEDS)
distributed = pytest.importorskip("distributed", reason=NEEDS)

X = np.random.default_rng(0).random((21, 6))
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


INDEPENDENT = [
    softmax,
    row_loop,
    iterated,
    lambda x: np.maximum(x @ W, 0),
    lambda x: (x[:, 1:] - x[:, :-1]).T,
    lambda x: np.cumsum(x, axis=1) * W[:, 0],
    lambda x: x.reshape(len(x), 2, 3).sum(axis=2),
]
COUPLED = [
    centred,
    running_total,
    lambda x: x / len(x),
    lambda x: x[::-1] + 1,
    lambda x: x[1:] - x[:-1],
    lambda x: x - x[0],
    lambda x: x @ x.T,
    lambda x: x @ (x.T @ x),
    lambda x: np.cumsum(x, axis=0),
    lambda x: np.roll(x, 1, axis=0),
    lambda x: np.sort(x, axis=0),
    lambda x: x * np.arange(len(x))[:, None],
    lambda x: x + X,
    lambda x: x if len(x) > 10 else -x,
    lambda x: x[x[:, 0] > 0.5],
    lambda x: x[x.argmax(axis=1)],
    lambda x: x.ravel(),
    lambda x: x.T.reshape(len(x), 6),
    lambda x: x.sum(),
    lambda x: x + np.random.default_rng(0).random(x.shape),
    lambda x: np.add(x, 1, out=x),
]


def computed(array):
    result = array.compute(scheduler="sync")
    assert (result.shape, result.dtype) == (array.shape, array.dtype)
    return result


@pytest.mark.parametrize("fn", INDEPENDENT)
def test_independent_rows_run_chunk_by_chunk(fn):
    result = jitcore.jit(fn, strict=True)(da.from_array(X, (10, 6)))  # the last chunk has one row
    assert result.npartitions == 2
    assert_same_value(computed(result), fn(X), Tolerance.LOOSE)


@pytest.mark.parametrize("fn", COUPLED)
def test_coupled_rows_are_never_split(fn):
    with pytest.raises(jitcore.CompileError, match="Dask's own operations"):
        jitcore.jit(fn, strict=True)(da.from_array(X, (7, 6)))


def test_the_fallback_warns_and_gives_numpys_result():
    with pytest.warns(jitcore.FallbackWarning, match=r"(?s)rows may depend.*x\.mean\(axis=0\)"):
        result = jitcore.jit(centred)(da.from_array(X, (7, 6)))
    assert_same_value(computed(result), centred(X), Tolerance.LOOSE)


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
