"""`solve`, `inv`, `det` and `cholesky` of small matrices, which are left to NumPy only where they are doubtful."""

import numpy as np
import pytest

import jitcore
from tests.support.compare import Tolerance, assert_matches
from tests.support.forced import assert_forced_matches
from tests.support.python_calls import calls_of


def matrices(*stack, n, dtype=float):
    """Well conditioned, and with their largest numbers off the diagonal, so that rows must be swapped."""
    rng = np.random.default_rng(n)
    return (rng.uniform(-3, 3, (*stack, n, n)) + 20 * np.eye(n)[rng.permutation(n)]).astype(dtype)


def stacked(a, b):
    return np.linalg.det(a), np.linalg.inv(a), np.linalg.solve(a, b), np.linalg.solve(a, b[(0,) * (b.ndim - 2)][:, 0])


def one_by_one(a, b):
    out = np.zeros(b.shape[:2])
    for k in range(len(a)):
        out[k] = np.linalg.solve(a[k], b[k, :, 0]) + np.linalg.inv(a[k]).sum(0) / np.linalg.det(a[k])
    return out


@pytest.mark.parametrize("function", [stacked, one_by_one])
@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_regular_matrices_are_not_given_to_numpy(function, n):
    a, b = matrices(19, n=n), np.random.default_rng(0).random((19, n, 2))
    compiled = assert_forced_matches(function, a, b, tolerance=Tolerance.LOOSE)
    assert not {"solve", "inv", "det"} & set(calls_of(compiled, a, b))


@pytest.mark.parametrize("n", [1, 2, 3, 6])
def test_cholesky_reads_the_lower_triangle(n):
    a = matrices(19, n=n) @ matrices(19, n=n).mT + np.triu(np.full((n, n), np.nan), 1)
    compiled = assert_forced_matches(lambda a: np.linalg.cholesky(a), a, tolerance=Tolerance.LOOSE)
    assert "cholesky" not in calls_of(compiled, a)


@pytest.mark.parametrize("n", [6, 7])
def test_the_largest_systems(n):
    assert_matches(lambda a, b: np.linalg.solve(a, b), matrices(17, n=n), np.arange(n), loose=True)


@pytest.mark.parametrize(
    "a",
    [
        matrices(17, n=2, dtype="f4"),
        matrices(17, n=2, dtype="i2"),
        matrices(17, n=2, dtype="c16"),
        matrices(3, 7, n=2),
        matrices(3, 7, n=2).transpose(1, 0, 3, 2),
        np.asfortranarray(matrices(17, n=2)),
        np.broadcast_to(matrices(n=2), (17, 2, 2)),
    ],
    ids=["float32", "int16", "complex", "two axes", "transposed", "F order", "broadcast"],
)
def test_dtypes_and_layouts(a):
    assert_matches(stacked, a, np.ones(a.shape, "f4"), loose=True)


def test_any_number_of_matrices():
    compiled = assert_matches(
        stacked, *[lambda k=k: (matrices(k, n=2), np.ones((k, 2, 1))) for k in (20, 3, 40, 1)], loose=True
    )
    assert compiled.compilations > 1


DOUBTFUL = {
    "singular": [[1, 2], [2, 4]],
    "zero": [[0, 0], [0, 0]],
    "nearly singular": [[0.1, 0.2], [0.3, 0.6 + 1e-12]],
    "uneven rows": [[13, 7e14], [1.1, 0.9]],
    "NaN": [[np.nan, 1], [1, 0]],
    "infinite": [[np.inf, 1], [1, 1]],
    "huge": [[1e200, 1], [1, 3e200]],
    "tiny": [[1e-200, 0], [0, 3e-200]],
}


@pytest.mark.parametrize("function", [np.linalg.inv, np.linalg.det, lambda a: np.linalg.solve(a, np.array([0.3, 1]))])
def test_doubtful_matrices_get_numpys_bits_or_its_error(function):
    def fifth_of_stack(a):
        return function(a)[5]

    def last_of_loop(a):
        for k in range(len(a) - 12):
            result = function(a[k])
        return result

    def build(matrix):
        a = matrices(18, n=2)
        a[5] = matrix
        return (a,)

    for program in (fifth_of_stack, last_of_loop):
        assert_matches(program, *[lambda x=x: build(x) for x in DOUBTFUL.values()], exact=True)


def test_doubtful_factors_get_numpys_bits_or_its_error():
    def build(matrix):
        return (np.array([*[np.eye(2)] * 16, matrix]),)

    doubtful = [*DOUBTFUL.values(), [[-1, 0], [0, 1]], [[1, 0], [1, 1 + 1e-9]], [[1, 0], [np.inf, 1]]]
    assert_matches(lambda a: np.linalg.cholesky(a)[-1], *[lambda x=x: build(x) for x in doubtful], exact=True)


def test_an_infinite_right_side_gets_numpys_result():
    identities = np.tile(np.eye(2), (16, 1, 1))
    assert_matches(lambda a, b: np.linalg.solve(a, b), identities, np.array([1, np.inf]), exact=True)


def test_one_system_outside_a_loop_gets_numpys_bits():
    args = matrices(n=3), np.ones((3, 1))
    compiled = assert_matches(lambda a, b: stacked(a, b) if b.any() else None, *args, exact=True)
    assert not calls_of(compiled, *args)


def test_gradients_beside_and_through_inverses():
    a, x = matrices(20, n=2), np.ones(2)
    np.testing.assert_allclose(jitcore.grad(lambda x: (np.linalg.inv(a) @ x).sum())(x), np.linalg.inv(a).sum((0, 1)))
    expected = -np.linalg.inv(a).sum(1)[:, :, None] * np.linalg.inv(a).sum(2)[:, None]
    np.testing.assert_allclose(jitcore.grad(lambda a: np.linalg.inv(a).sum())(a), expected)


def test_eigenvalues_and_logarithms_of_determinants():
    def spectrum(a):
        return np.linalg.eigvalsh(a, "U"), np.linalg.slogdet(a)

    a = np.random.default_rng(0).standard_normal((40, 3, 3))
    a[:6] = np.eye(3), np.ones((3, 3)), np.zeros((3, 3)), np.diag([3, -1, 2]), a[4] * 1e200, a[5] * 1e-9 + np.eye(3)
    values, logarithm = jitcore.jit(spectrum, strict=True)(a)
    expected, expected_logarithm = spectrum(a)
    assert (abs(values - expected) <= 2e-15 * abs(expected).max(axis=1, keepdims=True)).all()
    assert type(logarithm) is type(expected_logarithm)
    np.testing.assert_allclose(logarithm, expected_logarithm, rtol=1e-13, atol=1e-13)
