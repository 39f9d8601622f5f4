"""Products, stencils and column sums that share a loop over tiles of rows, against NumPy."""

import numpy as np
import pytest

import jitcore
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.text.parser import parse_function
from jitcore.ir.values import product, static
from tests.passes.checking import find
from tests.support.compare import Tolerance, assert_matches
from tests.support.forced import assert_forced_matches, forced, thread_count

RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float64):
    return RNG.standard_normal(shape).astype(dtype)


def dense_layer(x, w):
    return np.maximum(x @ w + 1, 0)


PRODUCTS = {
    "whole tiles": (normal(24, 9), normal(9, 16)),
    "tiles that step back": (normal(23, 9, dtype=np.float32), normal(9, 37, dtype=np.float32)),
    "narrower than a register": (normal(19, 7, dtype=np.float32), normal(7, 3, dtype=np.float32)),
    "deeper than one run": (normal(5, 601), normal(601, 9)),
    "deep and narrow": (normal(9, 601), normal(601, 3)),
    "large": (normal(29, 1100), normal(1100, 66)),
    "a packed right factor": (normal(17, 70), normal(70, 45)),
    "both transposed": (normal(9, 21).T, normal(13, 9).T),
    "both reversed": (normal(21, 9)[::-1, ::-1], normal(9, 26)[::-1, ::-2]),
    "a stack": (normal(5, 13, 14), normal(5, 15, 14).swapaxes(1, 2)),
    "a stack times one matrix": (normal(2, 3, 13, 14), normal(15, 14).T),
    "a stack of tall matrices": (normal(2, 101, 14), normal(2, 14, 9)),
    "one matrix times a stack": (normal(13, 14), normal(3, 14, 15)),
    "an empty stack": (normal(0, 13, 14), normal(0, 15, 14).swapaxes(1, 2)),
}


@pytest.mark.parametrize("factors", PRODUCTS.values(), ids=PRODUCTS)
def test_a_small_product_is_one_kernel_with_its_epilogue(factors):
    report = assert_forced_matches(dense_layer, *factors, tolerance=Tolerance.LOOSE).explain(*factors)
    assert len(report.kernels) <= 1 and not report.library_calls


@pytest.mark.parametrize("name", ["a stack", "a stack times one matrix", "one matrix times a stack"])
def test_a_tile_holds_several_small_matrices(name):
    assert not assert_matches(dense_layer, *PRODUCTS[name], loose=True).explain(*PRODUCTS[name]).library_calls


@pytest.mark.parametrize("shapes", [[(50, 3), (3, 2)], [(3, 50), (50, 2)], [(2, 3), (3, 50)]])
def test_a_product_with_two_tiny_axes_is_traced_as_loops(shapes):
    factors = [normal(*shape) for shape in shapes]
    assert "= matmul" not in assert_matches(dense_layer, *factors, loose=True).explain(*factors).stages[0].ir


def test_a_product_takes_any_number_of_rows():
    w = normal(9, 10)
    builders = [lambda x=normal(rows, 9): (x, w) for rows in (300, 301, 17, 2999, 40)]  # noqa: B008
    compiled = assert_matches(lambda x, w: x @ w, *builders, loose=True)
    assert not compiled.explain(*builders[-1]()).library_calls


def test_infinities_and_nans_stay_in_their_rows_and_columns():
    x, w = normal(13, 9), normal(9, 11)
    x[12, 3], w[2, 10] = np.nan, np.inf
    assert_matches(lambda x, w: np.isfinite(x @ w), x, w)


@pytest.mark.parametrize("shape", [(200, 200), (5, 2000)], ids=["square", "deep"])
def test_a_large_product_is_left_to_blas(shape):
    x = np.ones(shape)
    assert jitcore.jit(dense_layer).explain(x, x.T).library_calls == ["matmul"]


def test_a_large_product_is_ours_only_if_something_fuses_into_it():
    x, w = normal(520, 300, dtype=np.float32), normal(300, 270, dtype=np.float32)
    assert not assert_matches(dense_layer, x, w, loose=True).explain(x, w).library_calls
    assert jitcore.jit(lambda x, w: x @ w).explain(x, w).library_calls == ["matmul"]


def test_a_large_product_keeps_to_blas_beside_another_that_does():
    report = jitcore.jit(lambda x, w: x.T @ dense_layer(x, w)).explain(np.ones((520, 300)), np.ones((300, 270)))
    assert report.library_calls == ["matmul"] * 2


def test_the_run_chooses_between_tiles_and_blas():
    def layer(x, w):
        y = x @ w
        return np.tanh(y).sum(axis=1), y[1:].T

    shapes = [(40, 9, 21), (600, 300, 41), (40, 0, 21), (40, 9, 0), (0, 9, 21), (2, 9, 21), (40, 9, 2), (9, 300, 300)]
    pairs = [(normal(n, k), normal(k, m)) for n, k, m in shapes]
    builders = [lambda pair=pair: pair for pair in pairs]
    compiled = assert_matches(layer, *builders, loose=True, size_optimizations=False)
    assert "a version for products that suit tiles" in str(compiled.explain(*builders[0]()))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(q, k, v):
    return softmax(q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5) @ v


def causal_attention(q, k, v):
    later = np.arange(q.shape[-2])[:, None] < np.arange(k.shape[-2])
    return softmax(np.where(later, -np.inf, q @ k.swapaxes(-1, -2))) @ v


def attention_in_place(q, k, v):
    scores = q @ k.swapaxes(-1, -2)
    scores -= scores.max(axis=-1, keepdims=True)
    np.exp(scores, out=scores)
    return scores @ v / scores.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize(
    ("fn", "queries", "keys"),
    [
        (attention, (), ()),
        (attention, (1, 2), (1, 2)),
        (causal_attention, (2, 2), (2, 1)),
        (attention_in_place, (2,), (2,)),
    ],
    ids=["one head", "a batch of one", "heads that share keys", "in place"],
)
def test_attention_never_stores_its_scores(fn, queries, keys):
    args = normal(*queries, 530, 20), normal(*keys, 450, 20), normal(*keys, 450, 11)
    report = assert_matches(fn, *args, loose=True).explain(*args)
    floats = [op for op in find(parse_function(report.stages[-1].ir), "alloc") if op.result.array.element.kind == "f"]
    assert not report.library_calls
    assert max(interval(product(op.result.array.shape))[1] for op in floats) < 530 * 450 / 4


def test_attention_of_any_size():
    def build(batch, heads, queries, keys, depth):
        args = normal(batch, heads, queries, depth), *normal(2, batch, heads, keys, depth)
        return lambda: args

    builders = [build(2, 3, 19, 21, 17), build(1, 1, 9, 300, 16), build(2, 2, 1, 5, 3), build(0, 2, 9, 17, 17)]
    assert_forced_matches(causal_attention, *builders, tolerance=Tolerance.LOOSE, size_optimizations=False)


def perceptron(x):
    hidden = np.tanh((x - 1) @ x[:12]) @ x[12:24, :5]
    e = np.exp(hidden - hidden.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def blur(x):
    across = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]) / 3
    return (across[:-2] + across[1:-1] + across[2:]) / 3


def three_stencils(x):
    first = np.sqrt(np.abs(x)) / 3
    second = np.sqrt(np.abs(first[2:] - first[:-2] + first[1:-1])) / 3
    return second[3:] - second[:-3] * second[1:-2] + first[2:-3]


def stencil_then_reductions(x):
    slope = np.sqrt(np.abs(x)) / 3
    change = slope[2:] - slope[:-2] + slope[1:-1]
    return change.sum(), change.argmax()


def rows_then_columns(x):
    y = x / np.sqrt((x * x).sum(axis=1, keepdims=True))
    return (y * x).sum(axis=0), y.max(axis=0)


FUSED = [perceptron, blur, three_stencils, stencil_then_reductions, rows_then_columns]


@pytest.mark.parametrize("fn", FUSED)
def test_what_the_stages_hand_on_is_never_stored_whole(fn):
    x = normal(40001, 12)
    report = assert_matches(fn, x, loose=True).explain(x)
    program = parse_function(report.stages[-1].ir)
    whole = [op.result for op in find(program, "alloc") if (static(op.result.array.shape[0]) or 0) > len(x) // 2]
    assert len(report.kernels) == 1 and set(whole) <= set(find(program, "return")[0].operands)


@pytest.mark.parametrize("fn", FUSED)
def test_any_number_of_threads_gives_the_same_bits(fn):
    x, compiled = normal(1403, 12), forced(fn)
    with thread_count(1):
        alone = compiled(x)
    with thread_count(3):
        np.testing.assert_equal(compiled(x), alone)
    np.testing.assert_allclose(np.hstack(alone), np.hstack(fn(x)), rtol=1e-9, atol=1e-12)


def test_stencils_of_any_size():
    builders = [lambda x=normal(*shape): (x,) for shape in ((20, 9), (31, 20), (6, 21), (5, 22), (47, 30))]  # noqa: B008
    assert_forced_matches(three_stencils, *builders, tolerance=Tolerance.EXACT)


def test_stencils_that_update_each_other_share_a_kernel():
    def leapfrog(e, h, steps):
        for _ in range(steps):
            e[1:] -= 0.5 * (h[1:] - h[:-1])
            h[:-2, 1:] -= 0.7 * (e[2:, 1:] - e[:-2, :-1])

    args = normal(83, 11), normal(83, 11), 3
    assert len(assert_forced_matches(leapfrog, *args, tolerance=Tolerance.EXACT).explain(*args).kernels) == 1


def product_over_its_own_factor(x):
    x[:] = x @ x[:12]


def factor_changed_first(x):
    x *= 2
    return x @ x[:12]


def product_with_its_transpose(x):
    y = np.tanh(x)
    return y @ y.T


def stencil_written_back(x):
    slope = np.sqrt(np.abs(x[2:] - x[:-2])) / 3
    x[2:-2] += slope[2:] - slope[:-2] + slope[1:-1]


def producer_that_is_returned(x):
    slope = np.sqrt(np.abs(x)) / 3
    return slope, slope[2:] - slope[:-2] + slope[1:-1]


def entries_of_a_stack_meet(x):
    y = np.stack([x, -x, x * x]) @ x[:12]
    return y[::-1] + y, y.sum(axis=0)


def product_chosen_by_a_branch(x):
    y = x @ x[:12]
    other = y if x[0, 0] > 0 else x
    return np.tanh(y), other


def reversed_rows(x):
    y = x @ x[:12]
    return y[::-1] + y


@pytest.mark.parametrize(
    "fn",
    [
        product_over_its_own_factor,
        factor_changed_first,
        product_with_its_transpose,
        stencil_written_back,
        producer_that_is_returned,
        entries_of_a_stack_meet,
        product_chosen_by_a_branch,
        reversed_rows,
    ],
)
def test_no_tile_reads_what_another_writes(fn):
    assert_forced_matches(fn, normal(41, 12), tolerance=Tolerance.LOOSE)
