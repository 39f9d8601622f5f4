"""What has no say in the result has a gradient of exactly zero, and composites keep their digits."""

import math

import numpy as np
import pytest

import jitcore
from tests.autodiff.differences import check_gradient, check_second_derivative, compiled, sample
from tests.support.interpreted import interpreted

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.array([0.0, 1.0, 3.0])
GAPS = np.array([[1.0, np.nan, 4.0, 2.0], [np.nan, 3.0, 5.0, np.nan]])


def overwritten_diagonal(x):
    u = 1 / np.abs(x[:, None] - x)
    np.fill_diagonal(u, 0)
    return u.sum()


def infinite_diagonal(x):
    distances = np.sqrt((x[:, None] - x) ** 2)
    distances[np.arange(len(x)), np.arange(len(x))] = np.inf
    return (1 / distances).sum()


def overwritten_by_mask(x):
    y = np.log(x - 0.5)
    y[x < 0.5] = 0
    return y.sum()


def overwritten_in_a_loop(x):
    y = np.empty(40)
    for i in range(40):
        y[i] = 1 / (x[i % 3] * 0)
        y[i] = x[i % 3] ** 2
    return y.sum()


def unused_in_a_branch(x):
    total = 0.0
    for value in x:
        root = np.sqrt(value - 0.5)
        total += root if value > 0.5 else value
    return total


UNSELECTED = [
    overwritten_diagonal,
    infinite_diagonal,
    overwritten_by_mask,
    overwritten_in_a_loop,
    unused_in_a_branch,
    lambda x: np.where(x > 0.5, np.sqrt(x - 0.5), 0).sum(),
    lambda x: np.log(x)[1:].sum() + np.log(x)[x > 0.5].sum() + np.log(x)[np.array([2, 2])].sum(),
    lambda x: np.sum(np.log(x), where=x > 0.5) + np.nansum(np.sqrt(x - 0.5)),
    lambda x: np.fmax(np.log(x), -5).sum() + np.minimum(1 / x**2, 9).sum() + np.clip(1 / x**2, 0.5, 9).sum(),
    lambda x: (1 / x**2).min() + np.nanmax(np.log(x)),
    lambda x: np.sqrt(x * np.array([0, 1, 1])).sum() + (np.cbrt(x) * (x > 0.5)).sum(),
    lambda x: (GAPS[:, :3] * x).max(axis=0)[2],
    lambda x: np.triu(1 / (x[:, None] - x), 1).sum(),
    lambda x: (1 / (1 + np.exp(800 - 800 * x))).sum(),
]


@pytest.mark.parametrize("fn", UNSELECTED)
def test_an_infinite_slope_that_is_not_selected_contributes_nothing(fn):
    check_gradient(fn, X, run=interpreted)


def test_the_same_holds_in_native_code_and_to_the_second_order():
    check_gradient(overwritten_diagonal, X)
    check_second_derivative(infinite_diagonal, X)


def test_a_zero_adjoint_still_has_a_derivative():
    check_second_derivative(lambda x: np.sum((np.exp(x) - 1) ** 2), X, run=interpreted)


def test_rows_of_missing_data_stay_out_of_a_matrix_product():
    def loss(w, x):
        return np.where(np.isfinite(x).all(axis=1, keepdims=True), np.tanh(x @ w), 0).sum()

    def transposed(w, x):
        return np.where(np.isfinite(x).all(axis=1), np.tanh(w.T @ x.T), 0).sum()

    w, x = sample(20, 16) / 20, sample(30, 20)
    x[3, 4], x[7, 0] = np.nan, np.inf
    expected = compiled(jitcore.grad(loss))(w, np.delete(x, [3, 7], axis=0))
    for fn in (loss, transposed):
        np.testing.assert_allclose(compiled(jitcore.grad(fn))(w, x), expected, rtol=1e-12)
    np.testing.assert_allclose(interpreted(jitcore.grad(loss), on_device=True)(w, x), expected, rtol=1e-12)


@pytest.mark.parametrize("function", [np.nanmean, np.nanvar, np.nanstd, np.nansum, np.nanprod])
def test_reductions_that_skip_nan(function):
    gradient = interpreted(jitcore.grad(lambda x: function(x * x, axis=1).sum()))(GAPS)
    ordinary = getattr(np, function.__name__.removeprefix("nan"))
    expected = interpreted(jitcore.grad(lambda x: ordinary(x * x)))
    for row, slopes in zip(GAPS, gradient, strict=True):
        np.testing.assert_allclose(slopes[~np.isnan(row)], expected(row[~np.isnan(row)]), rtol=1e-12)
    assert gradient[np.isnan(GAPS)].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("fn", "x", "expected"),
    [
        (np.tanh, [20, -300, 800], [4 * math.exp(-40), 4 * math.exp(-600), 0]),
        (lambda x: np.logaddexp(0, x), [-700, 1e17, math.inf, -math.inf], [math.exp(-700), 1, 1, 0]),
        (lambda x: np.logaddexp2(x, x), [1e17, -math.inf], [1, 1]),
        (np.logaddexp.reduce, [-math.inf, -math.inf, 5], [0, 0, 1]),
        (np.sinc, [0, 1e-9, 0.07], [0, -(math.pi**2) * 1e-9 / 3, (math.cos(0.07 * math.pi) - np.sinc(0.07)) / 0.07]),
        (lambda x: np.hypot(x, 0), [0, 1e-300, -1e300], [0, 1, -1]),
        (lambda x: math.hypot(x[0], x[1], x[2]), [0, 3, 4], [0, 0.6, 0.8]),
        (lambda x: np.linalg.norm(x) + np.linalg.norm(x, 3), [0, 0], [0, 0]),
        (lambda x: np.linalg.norm(x[:, None, None] - x[:, None], axis=2), [1, 2], [-2, 2]),
        (np.std, [2, 2, 2], [0, 0, 0]),
        (lambda x: np.sqrt(x.max()), [0, -1], [math.inf, 0]),
    ],
)
def test_composites_are_stable(fn, x, expected):
    gradient = interpreted(jitcore.grad(lambda x: np.sum(fn(x))))(np.array(x, float))
    np.testing.assert_allclose(gradient, expected, rtol=1e-12)


def test_a_saturated_sigmoid():
    special, x = pytest.importorskip("scipy.special"), np.array([-800.0, -400, 0, 40, 800])
    slopes = compiled(jitcore.grad(lambda x, y: np.sum(special.expit(x) + special.log_expit(y)), (0, 1)))(x, x)
    np.testing.assert_allclose(slopes, [special.expit(x) * special.expit(-x), special.expit(-x)], rtol=1e-14)


def test_a_message_in_a_loop_is_printed_once(capsys):
    def noisy(x):
        while x < 5:
            print(int(x))
            x = x * x
        return x

    assert jitcore.grad(noisy)(2.0) == 32
    assert capsys.readouterr().out == "2\n4\n"
