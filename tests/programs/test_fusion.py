"""What fuses into one kernel, and what a call allocates."""

import numpy as np
import pytest

import jitcore
from jitcore.runtime.memory import counting
from tests.support.compare import assert_matches

RNG = np.random.default_rng(0)
X, Y, ROW = RNG.random((300, 300)), RNG.random((300, 300)), RNG.random(300)


def chain(x, y, row):
    return np.tanh(x * y + 1) / (1 + np.exp(-x))


def broadcast(x, y, row):
    return (x - row) * row[:, None] + y


def transposes(x, y, row):
    return (x.T * 2 + y.T).T - x


def several_outputs(x, y, row):
    shared = np.exp(x)
    return shared + y, shared * y


def reduction_of_a_chain(x, y, row):
    return ((x - y) ** 2).sum(axis=1)


def two_reductions(x, y, row):
    return (x * y).sum(), (x + y).max()


def softmax(x, y, row):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def argument_updates(x, y, row):
    y *= 0.9
    y += x * x
    x -= 0.1 * y


ONE_KERNEL = [
    chain,
    broadcast,
    transposes,
    several_outputs,
    reduction_of_a_chain,
    two_reductions,
    softmax,
    argument_updates,
]


def operations(kernel):
    return {origin.op for origin in kernel.origins}


@pytest.mark.parametrize(
    ("fn", "size_optimizations"),
    [(fn, True) for fn in ONE_KERNEL] + [(fn, False) for fn in (chain, broadcast, transposes, two_reductions)],
)
def test_allocates_its_results_and_nothing_else_of_their_size(fn, size_optimizations):
    compiled = assert_matches(fn, X, Y, ROW, loose=True, size_optimizations=size_optimizations)
    args = X.copy(), Y.copy(), ROW
    with counting() as counts:
        result = compiled(*args)
    needed = sum(x.nbytes for x in (result if isinstance(result, tuple) else [result]) if isinstance(x, np.ndarray))
    assert needed <= counts.bytes < needed + X.nbytes // 10


@pytest.mark.parametrize("fn", ONE_KERNEL)
def test_one_kernel(fn):
    report = jitcore.jit(fn).explain(X, Y, ROW)
    assert (len(report.kernels), report.library_calls) == (1, [])


def test_an_expensive_producer_is_not_recomputed_across_a_broadcast():
    kernels = jitcore.jit(lambda x, row: x * np.exp(np.sin(row))).explain(X, ROW).kernels
    assert [("sin" in operations(k), "multiply" in operations(k)) for k in kernels] == [(True, False), (False, True)]


def test_a_cheap_producer_is():
    assert len(jitcore.jit(lambda x, row: x * -row).explain(X, ROW).kernels) == 1


def test_boundaries_are_computed_first_and_the_search_fuses_with_what_follows():
    def bucketize(x, y, edges):
        return np.searchsorted(edges * 2, x) * y + 1

    args = X, Y, np.sort(ROW)
    first, second = assert_matches(bucketize, *args).explain(*args).kernels
    assert "searchsorted" not in operations(first) and {"searchsorted", "multiply", "add"} <= operations(second)


def test_a_sum_with_a_product_needs_no_array_for_the_product():
    compiled = assert_matches(lambda x, y, z: z + x @ y, X, Y, ROW)
    with counting() as counts:
        compiled(X, Y, ROW)
    assert compiled.explain(X, Y, ROW).library_calls == ["addmm"] and counts.bytes < 1.1 * X.nbytes


def test_a_concatenation_of_channels_last_expressions_is_channels_last():
    a, b = (RNG.random((4, 20, 20, 24)).transpose(0, 3, 1, 2) for _ in range(2))
    compiled = assert_matches(lambda a, b: np.concatenate([a * 2, np.maximum(b, 0.5)], axis=1), a, b, exact=True)
    with counting() as counts:
        result = compiled(a, b)
    assert result.transpose(0, 2, 3, 1).flags.c_contiguous and counts.bytes < 1.1 * result.nbytes


def test_small_statements_in_a_loop_allocate_nothing():
    def orbit(position, velocity, steps):
        for _ in range(steps):
            pull = position / np.sqrt((position * position).sum()) ** 3
            velocity -= 0.01 * pull
            position += 0.01 * velocity

    compiled = assert_matches(orbit, np.array([1.0, 0, 0]), np.array([0, 1.0, 0]), 100, loose=True)
    with counting() as counts:
        compiled(np.array([1.0, 0, 0]), np.array([0, 1.0, 0]), 100)
    assert counts.allocations == 0
