"""Products with SciPy's sparse matrices, compared with SciPy's own."""

import numpy as np
import pytest

import jitcore
from jitcore.ir import ops
from tests.differential.executors import forced
from tests.driver.test_cost_model import traced
from tests.support.compare import Tolerance, assert_matches, assert_same_call, assert_same_value
from tests.support.interpreted import interpreted

sparse = pytest.importorskip("scipy.sparse", reason="pip install scipy")

RNG = np.random.default_rng(0)
DENSE = np.where(RNG.random((7, 5)) < 0.4, RNG.integers(-9, 9, (7, 5)), 0)
DENSE[2] = DENSE[:, 3] = 0
CLASSES = [sparse.csr_array, sparse.csc_array, sparse.csr_matrix, sparse.csc_matrix]


def random_matrix(cls, rows, columns, entries):
    places = RNG.integers(rows, size=entries), RNG.integers(columns, size=entries)
    return cls((RNG.random(entries), places), shape=(rows, columns))


def all_products(a, v, w, x):
    return a @ v, w @ a, a.T @ w, a.dot(x), x.T @ a.transpose(), a @ x[:, :1], a.shape, a.nnz, a.dtype, a.format, a, a.T


def power_iteration(a, rounds):
    v = np.ones(a.shape[0])
    for _ in range(rounds):
        v = 0.85 * (a @ v) + 0.15
        v /= np.abs(v).sum()
    return v


@pytest.mark.parametrize(
    ("cls", "dtypes"), list(zip(CLASSES, [("f8", "f8"), ("f4", "i2"), ("i1", "?"), ("f4", "c16")], strict=True))
)
def test_products(cls, dtypes):
    a, (v, w, x) = cls(DENSE.astype(dtypes[0])), (RNG.integers(0, 4, n).astype(dtypes[1]) for n in (5, 7, (5, 3)))
    assert_same_call(interpreted(all_products), all_products, lambda: (a, v, w, x), Tolerance.EXACT)


def test_compiled_products_of_any_size():
    def arguments(rows, columns):
        a = sparse.csr_array(DENSE[:rows, :columns] / 3)
        return lambda: (a, np.arange(1.0 * columns), np.arange(2.0 * rows)[::2], np.ones((2, columns)).T)

    def f(a, v, w, x):
        return a @ v, w @ a, a @ x

    assert_matches(f, *map(arguments, (7, 0, 4, 1), (5, 5, 0, 1)), exact=True, size_optimizations=False)


def test_only_a_matrix_takes_a_star_for_a_product():
    assert_matches(lambda a, v: a * v, sparse.csr_matrix(DENSE), np.arange(5.0))
    with pytest.raises(jitcore.CompileError, match=r"the operator \* on 'csr_array'"):
        jitcore.jit(lambda a, v: a * v, strict=True)(sparse.csr_array(DENSE), np.arange(5.0))


@pytest.mark.parametrize("cls", CLASSES[:2])
def test_threads_share_a_product(cls):
    a = random_matrix(cls, 300, 300, 90_000)
    assert_same_call(forced(256).prepare(power_iteration), power_iteration, lambda: (a, 3))


def test_a_product_fuses_with_what_follows():
    report = jitcore.jit(lambda a, v: np.tanh(a @ v + 1) * 2).explain(sparse.csr_array(DENSE), np.ones(5))
    assert sum("tanh" in str(kernel) and "matmul" in str(kernel) for kernel in report.kernels) == 1


def test_the_rows_of_a_product_share_one_poll():
    a = random_matrix(sparse.csr_array, 3000, 3000, 9000)
    *_, kernel = jitcore.jit(lambda a, v: a @ v).explain(a, np.ones(3000)).kernels
    assert kernel.llvm.count("call i32 @jc_poll") == 1


def test_a_lone_product_by_columns_is_scipys_own_if_it_is_large():
    def fn(a, v):
        a.data[:] *= 2
        first = v @ a
        a.data[:] += 1
        return np.abs(first) + a.T @ v

    for entries, calls in (900, 0), (20_000, 2):
        a, jitted = random_matrix(sparse.csr_array, 300, 200, entries), jitcore.jit(fn)
        assert sum(op.kind is ops.CALL for op in traced(fn, a, np.ones(300)).function.body.walk()) == calls
        assert_same_call(jitted, fn, lambda a=a: (a.copy(), np.arange(300.0)))


@pytest.mark.parametrize("entries", [20, 400], ids=["short rows", "long rows"])
def test_a_lone_product_by_rows_checks_its_indices_in_either_way(entries):
    a, jitted = random_matrix(sparse.csr_array, 4, 500, entries), jitcore.jit(lambda a, v: a @ v)
    assert_same_call(jitted, jitted.__wrapped__, lambda: (a, np.arange(500.0)))
    for a.indices[-1] in 500, -1:
        with pytest.raises(IndexError, match="out of range"):
            jitted(a, np.ones(500))


def test_a_batch_of_products_by_columns():
    a, vectors = random_matrix(sparse.csc_array, 200, 300, 20_000), np.arange(600.0).reshape(2, 300)
    np.testing.assert_allclose(jitcore.jit(lambda x: jitcore.vmap(lambda v: a @ v)(x))(vectors), (a @ vectors.T).T)


def test_a_wrong_shape_raises_what_scipy_raises():
    assert_matches(lambda a, v: a @ v, sparse.csr_array(DENSE), np.ones(7))


@pytest.mark.parametrize("cls", CLASSES[:2])
def test_indices_out_of_range(cls):
    compiled = [jitcore.jit(fn, size_optimizations=False) for fn in (lambda a, _: a @ np.ones(5), power_iteration)]
    faults = [("indices", 1, 5), ("indices", 0, -1), ("indptr", 0, -4), ("indptr", -1, 2**30), ("indptr", 1, 2**30)]
    for name, position, value in [*faults, ("indptr", ..., None), ("data", ..., None)]:
        a = cls(DENSE[:5] * 1.0)
        if value is None:
            setattr(a, name, getattr(a, name)[:-1])
        else:
            getattr(a, name)[position] = value
        for fn in compiled:
            with pytest.raises(IndexError, match="out of range"):
                fn(a, 2)


def test_its_arrays_can_be_read_and_written():
    def scaled(a, v):
        for row in range(a.shape[0]):
            a.data[a.indptr[row] : a.indptr[row + 1]] *= row
        return a @ v

    assert_matches(scaled, sparse.csr_array(DENSE), np.arange(5))


@pytest.mark.parametrize("cls", CLASSES[:2])
def test_gradients(cls):
    a, v = cls(DENSE * 1.0), np.arange(5.0)
    assert_same_value(jitcore.grad(lambda v: ((a @ v) ** 2).sum())(v), 2 * DENSE.T @ (DENSE @ v))
