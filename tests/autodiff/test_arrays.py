"""NumPy's array functions: broadcasting, reductions, products, indexing and shapes."""

import numpy as np
import pytest

import jitcore
from tests.autodiff.differences import check_gradient, check_second_derivative, compiled, sample, symbolic
from tests.support.interpreted import interpreted

ROWS, BINS = np.array([2, 0, 2, -1]), np.array([0, 2, 2, 5])

# Each takes x of shape (3, 4) and y of shape (4,).
EXPRESSIONS = {
    "broadcast": lambda x, y: x * y + x[:, :1] * y[None, :] + x[0, 0] * y,
    "outer": lambda x, y: np.outer(x[1], y) + y[:, None] / y,
    "sums": lambda x, y: x.sum(0) * y + x.sum(1, keepdims=True) * x.sum(),
    "extremes": lambda x, y: x.max(0) * y.min() + x.min(1)[:, None] * x.max() + np.ptp(x),
    "products": lambda x, y: x.prod(0) + y.prod() + np.prod(x),
    "moments": lambda x, y: x.mean(0) * x.var(0) + x.std(ddof=1) + np.average(x, axis=1, weights=y).sum(),
    "masked reductions": lambda x, y: x.sum(0, where=x > 1) + x[x > 1].mean() + y.max(initial=0.1, where=y < 1),
    "nan reductions": lambda x, y: np.nansum(x, 0) + np.nanmax(x) * np.nanmean(y),
    "norms": lambda x, y: np.linalg.norm(x, axis=0) + np.linalg.norm(y, 1) + np.linalg.norm(x, np.inf),
    "folds": lambda x, y: np.subtract.reduce(x) + np.logaddexp.reduce(y),
    "scans": lambda x, y: np.cumsum(x, 0) * np.cumprod(x, 1) + np.maximum.accumulate(y),
    "matmul": lambda x, y: (x.T @ x) @ np.outer(y, y) + x[:, ::2].T.repeat(2, 0) @ x,
    "matrix and vector": lambda x, y: (x @ y) @ x + np.dot(y, y),
    "stacked matmul": lambda x, y: (x * y[:2, None, None]) @ x.T,
    "einsum": lambda x, y: np.einsum("ij,kj,j->ik", x, x, y) + np.einsum("ii->", x[:, :3]),
    "tensordot": lambda x, y: np.tensordot(x, x, 2) + np.kron(y, y) + np.cross(x[0, :3], y[1:]).sum(),
    "diagonals": lambda x, y: np.diag(y) + np.trace(x) + np.triu(x).sum(0) + np.diagonal(x, 1).sum(),
    "slices": lambda x, y: x[1:, ::2] * x[:-1, ::-2] + x[::-1, 1][:2] * y[1:3],
    "gather": lambda x, y: x[ROWS] * y[ROWS] + x[ROWS, ROWS] + np.take(y, ROWS),
    "take along": lambda x, y: np.take_along_axis(x, x.argmax(1)[:, None], 1) * y[y.argmin()],
    "bincount": lambda x, y: np.bincount(BINS, x[0] * y),
    "where and clip": lambda x, y: np.where(x > y, x * x, y) + np.clip(x, 0.7, y + 0.2) + np.abs(x - y),
    "reshape": lambda x, y: x.reshape(4, 3).T * y + x.T.reshape(3, 4) + x[:, ::2].reshape(-1).sum(),
    "ravel": lambda x, y: x.ravel() * x.T.ravel() + x.flatten("F") + y.reshape(2, 2)[1, 0],
    "join": lambda x, y: np.concatenate([x, y[None] ** 2]) * np.stack([y, x[0], x[2], y]) + np.hstack([y[:1], x[:, 0]]),
    "literal": lambda x, y: np.array([[x[0, 0], 1.0], [y[1] * y[2], x.sum()]]),
    "roll and flip": lambda x, y: np.roll(x, 1, 1) * np.flip(x) + np.roll(y, -3),
    "pad": lambda x, y: np.pad(x, 1) + np.pad(x, 1, mode="edge") * np.pad(y, 1, mode="wrap"),
    "differences": lambda x, y: np.diff(x, 2) + np.gradient(y)[:2] + np.trapezoid(x, y)[:, None],
    "windows": lambda x, y: np.lib.stride_tricks.sliding_window_view(x.ravel(), 4) @ y,
    "ranges": lambda x, y: np.linspace(y[0], y[1], 4) * np.full(4, x[0, 0]) + np.arange(4) * y,
    "polynomial": lambda x, y: np.polyval(y, x),
    "interpolation": lambda x, y: np.interp(x, np.cumsum(y) / 3, y),
    "convolution": lambda x, y: np.convolve(x.ravel(), y, "same"),
    "steps": lambda x, y: np.floor(x * 3) * y + (x > 1) * x + x.astype(int) + np.round(y, 1),
}


def loss_of(name):
    expression = EXPRESSIONS[name]
    return lambda x, y: np.sum(np.sin(expression(x, y)))


@pytest.mark.parametrize("run", [compiled, symbolic])
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_gradient(name, run):
    check_gradient(loss_of(name), sample(3, 4), sample(4), run=run)


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_second_derivative(name):
    check_second_derivative(loss_of(name), sample(3, 4), sample(4), run=interpreted)


@pytest.mark.parametrize("shapes", [((1, 4), (3, 1)), ((3, 4), (3, 4)), ((0, 4), (1, 4))])
def test_broadcasts_that_are_decided_at_run_time(shapes):
    check_gradient(lambda x, y: np.sum(np.sin(x * y)), *(sample(*shape) for shape in shapes), run=symbolic)


def test_products_that_are_not_traced_as_loops():
    def loss(x, w):
        return np.sum(np.tanh(x @ w.T[::2] / 16))

    x, w = sample(2, 14, 16), sample(13, 32)
    value_and_grad = jitcore.value_and_grad(loss, (0, 1))
    assert value_and_grad.explain(x, w).stages[0].ir.count("= matmul") == 3
    slope = (1 - np.tanh(x @ w.T[::2] / 16) ** 2) / 16
    by_x, by_w = value_and_grad(x, w)[1]
    np.testing.assert_allclose(by_x, slope @ w[:, ::2])
    np.testing.assert_allclose(by_w[:, ::2], np.einsum("bij,bik->jk", slope, x))
    assert not by_w[:, 1::2].any()
