import numpy as np
import pytest
import scipy.linalg

import jitcore
from jitcore.passes.routines.linalg import on_cpu
from jitcore.runtime import pieces
from tests.support.compare import Tolerance, assert_matches, assert_same_call


def matrix(rows, columns, dtype="d"):
    x = np.random.default_rng(0).standard_normal((rows, columns)) + 3 * rows * np.eye(rows, columns)
    return x.astype(dtype)


def routines_run(compiled, function, *args, tolerance=Tolerance.EXACT):
    ended = []
    with jitcore.profile(on_end=ended.append):
        assert_same_call(compiled, function, lambda: args, tolerance)
    return [event.name for event in ended if event.kind == "library"]


def of_square(a, b):
    solved = np.linalg.solve(a, b), np.linalg.solve(a, b[:, 0]), np.linalg.inv(a), np.linalg.slogdet(a)
    return solved, np.linalg.cholesky(a, upper=True), np.linalg.eigh(a), np.linalg.eigvalsh(a, "U")


def of_any(a):
    singular = np.linalg.svd(a), np.linalg.svd(a, full_matrices=False), np.linalg.svd(a, compute_uv=False)
    return singular, np.linalg.qr(a), np.linalg.qr(a, "complete"), np.linalg.qr(a, "r")


@pytest.mark.parametrize("dtype", "df")
def test_one_matrix_goes_to_numpys_own_loops_and_gets_its_bits(dtype):
    compiled = jitcore.jit(of_square, strict=True)
    names = routines_run(compiled, of_square, matrix(9, 9, dtype)[::-1, ::-1], matrix(9, 2, dtype))
    assert {"solve1", "cholesky_up", "eigh_lo", "eigvalsh_up"} < set(names) and len(names) == 7
    for bad in (np.zeros((9, 9)), -matrix(9, 9), matrix(9, 10), matrix(10, 10)):
        routines_run(compiled, of_square, bad.astype(dtype)[::-1, ::-1], matrix(9, 2, dtype))


def test_tall_and_wide_matrices():
    compiled = jitcore.jit(of_any, strict=True)
    for shape, complete in [((12, 9), "qr_complete"), ((9, 12), "qr_reduced")]:
        wanted = ["svd_f", "svd_s", "svd", "qr_r_raw", "qr_reduced", "qr_r_raw", complete, "qr_r_raw"]
        assert routines_run(compiled, of_any, matrix(*shape)) == wanted
    routines_run(compiled, of_any, matrix(9, 12) * np.nan)


def test_a_loop_of_small_factorisations_is_worth_compiling():
    def total(stack):
        found = 0.0
        for a in stack:
            found += np.linalg.eigh(a)[1][0, 0]
        return found

    stack = np.random.default_rng(0).random((40, 3, 3))
    assert routines_run(jitcore.jit(total), total, stack) == ["eigh_lo"] * 40


def by_scipy(a, b):
    plain = scipy.linalg.solve_triangular(a, b), scipy.linalg.solve_triangular(a, b[:, 0], "T", True, True)
    factor = scipy.linalg.cho_factor(a)
    return plain, np.triu(factor[0]), factor[1], scipy.linalg.cho_solve(factor, b), scipy.linalg.cholesky(a, lower=True)


def test_scipys_solves_are_substitutions_unless_they_fail():
    compiled, a, b = jitcore.jit(by_scipy, strict=True), matrix(9, 9), matrix(9, 3)
    assert routines_run(compiled, by_scipy, a, b, tolerance=Tolerance.LOOSE) == ["cholesky_up", "cholesky_lo"]
    for bad in (np.where(np.tri(9, k=-8), np.nan, a), a * (1 - np.eye(9)), -a, matrix(10, 10)):
        assert_same_call(compiled, by_scipy, lambda bad=bad: (bad, b), Tolerance.LOOSE)


def test_threads_share_a_stack(monkeypatch):
    def factorise(a):
        return np.linalg.eigh(a), np.linalg.svd(a), np.linalg.qr(a)

    started = []
    monkeypatch.setattr(on_cpu, "_FEW", 0)
    monkeypatch.setattr(pieces, "PIECE_TIME", 2000)
    monkeypatch.setattr(pieces, "get_num_threads", lambda: 2)
    monkeypatch.setattr(pieces, "_start", lambda *args, start=pieces._start: started.append(1) or start(*args))
    assert_matches(factorise, np.random.default_rng(0).random((41, 3, 3)), exact=True, cache=False)
    assert len(started) == 3


def test_any_one_of_a_few_matrices_may_fail():
    def factored(a):
        return np.linalg.inv(a), np.linalg.slogdet(a), np.linalg.svd(a), np.linalg.eigh(a.mT)

    stack = np.random.default_rng(0).random((7, 7, 3)).T
    singular = np.where(np.arange(3)[:, None, None] == 2, 0, stack)
    assert_matches(factored, lambda: [stack], lambda: [singular], exact=True)
