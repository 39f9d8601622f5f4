import numpy as np

import jitcore
from tests.passes.routines.checking import library_calls
from tests.support.compare import Tolerance


def solves(matrix, y):
    lower = np.linalg.cholesky(matrix)
    return np.linalg.solve(lower.T, np.linalg.solve(lower, y))


def changes_the_factor(matrix, y):
    lower = np.linalg.cholesky(matrix)
    lower[0, 1] = 1
    return np.linalg.solve(lower, y)


def test_a_factor_is_solved_by_substitution_unless_it_changes_or_a_nan_arises():
    matrix, y = np.eye(21) * 3 + np.cos(np.subtract.outer(np.arange(21), np.arange(21))), np.arange(21.0)
    compiled = jitcore.jit(solves, strict=True)
    assert len(library_calls(compiled, solves, matrix, y, tolerance=Tolerance.TIGHT)) == 1
    assert len(library_calls(compiled, solves, matrix, np.where(y == 5, np.nan, y))) == 3
    assert jitcore.jit(changes_the_factor).explain(matrix, y).library_calls == ["cholesky", "solve"]
