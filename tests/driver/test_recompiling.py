"""Programs that compile only for some calls, or must not be trusted with a library's result."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import jitcore
from tests.support.compare import assert_matches


def restrict_and_prolong(u):
    if len(u) > 3:
        u[::2] += restrict_and_prolong(u[::2] * 0.5)
    return u


def test_recursion_on_sizes_still_compiles_once_the_sizes_have_changed():
    assert_matches(restrict_and_prolong, *(lambda n=n: (np.arange(float(n)),) for n in (5, 9, 17, 33)))


def test_writing_through_overlapping_strides_runs_as_python():
    def bump(a):
        windows = as_strided(a, (3, 3), (8, 8))
        windows[:] = windows + 1
        return a

    with pytest.warns(jitcore.FallbackWarning):
        np.testing.assert_array_equal(jitcore.jit(bump)(np.zeros(6)), [1, 1, 1, 1, 1, 0])


def test_a_library_result_of_another_type_runs_as_python():
    power, a = jitcore.jit(lambda a, n: np.emath.power(a, n)), np.array([2, 4])
    assert power(a, np.array([2, 1])).tolist() == [4, 4]
    with pytest.warns(jitcore.FallbackWarning):
        assert power(a, np.array([2, -1])).tolist() == [4, 0.25]


def test_a_window_size_is_a_constant_until_it_changes():
    def pool(x, window):
        return x.reshape(-1, window).max(axis=1)

    compiled = assert_matches(pool, *(lambda w=w: (np.arange(24.0), w) for w in (2, 3, 4, 6, 2)))
    assert compiled.compilations == 2


def test_masked_int_arithmetic_that_was_already_checked():
    def wrap(a, i, k):
        a[(i * 3 + k) % len(a)] -= a[(i * 3 + k) % len(a)] + 1

    assert_matches(wrap, np.arange(7.0), 4, -2)


def test_other_recompilations_do_not_use_up_the_guesses_about_sizes():
    compiled = jitcore.jit(lambda points: (points**2).sum(axis=1), strict=True)
    for n, dtype in enumerate(["f8", "f8", "f4", "i8", "i4", "u1"], 100):
        compiled(np.ones((n, 3), dtype))
    assert ", 3]" in compiled.explain(np.ones((200, 3), "u1")).stages[0].ir.splitlines()[0]


def test_python_takes_over_when_a_library_call_gives_another_type_at_another_size():
    coefficients = jitcore.jit(lambda roots: np.poly(roots), size_optimizations=False)
    np.testing.assert_allclose(coefficients(np.array([1.0, 2.0, 3.0])), [1, -6, 11, -6])
    with pytest.warns(jitcore.FallbackWarning, match="unexpected result"):
        assert coefficients(np.zeros(0)) == 1.0


def test_an_axis_that_a_branch_chooses_from_arguments_is_a_constant():
    def total(x, axis, last):
        return x.sum(axis=axis or last), x.max(axis=0 if axis > last else 1)

    assert_matches(total, *(lambda n=n: (np.arange(24.0).reshape(2, 3, 4), n, 1) for n in (0, 2)))
