"""Where memory order is known only at run time, results still have NumPy's, and view or copy as NumPy's do."""

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_matches

C = np.arange(6.0).reshape(2, 3)
F = np.asfortranarray(C)


def looks_at_order(u):
    u = u * 0.5
    u.ravel()[0] = -1
    u.reshape(-1)[1] = -2
    u.ravel("F")[2] = -3
    u.flat[3] = sum(value * i for (i, _), value in np.ndenumerate(u)) + sum(u.flat)
    return u, u.flatten("K"), u.reshape(-1, order="A").copy(), u.flags.c_contiguous, u.strides, np.zeros_like(u)


def after_a_loop(u, a, n):
    for _ in range(n):
        u = a @ u
    return looks_at_order(u)


def after_a_branch(u, a, n):
    return looks_at_order(u if a[0, 0] < n else np.ascontiguousarray(u))


def inside_a_loop(u, a, n):
    for k in range(n):
        u = u + 1
        u.ravel()[0] = k
        u = u.T
    return u


def kept_in_a_list(u, a, n):
    history = [u]
    for _ in range(n):
        history.append(a @ history[-1])
    return looks_at_order(history[n // 2])


@pytest.mark.parametrize("fn", [after_a_loop, after_a_branch, inside_a_loop, kept_in_a_list])
def test_order_depends_on_the_path(fn):
    assert_matches(fn, *(lambda n=n: (F.copy("K"), np.eye(2), n) for n in (30, 0, 1, 31)))


def test_a_computed_length_of_one_has_no_say_in_the_order():
    def add_rows(a, b, mask):
        return a + b[mask]

    compiled = jitcore.jit(add_rows)
    assert compiled(F, C, np.array([True, True])).strides == (F + C).strides
    with pytest.warns(jitcore.FallbackWarning, match="memory order"):
        assert compiled(F, C, np.array([False, True])).strides == (F + C[1:]).strides != (F + C).strides


def test_a_gradient_passes_through_both_orders():
    def loss(u, a, n):
        for _ in range(n):
            u = a @ u + u
        return (u * u).sum()

    for n in (20, 0):
        np.testing.assert_array_equal(jitcore.grad(loss)(F, np.eye(2), n), 2 * 4.0**n * F)
