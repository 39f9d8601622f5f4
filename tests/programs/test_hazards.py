"""Programs that a slightly too eager optimisation gets wrong."""

import sys
import types

import numpy as np
import pytest

from tests.support.forced import assert_forced_matches

HAZARDS = []
A = np.arange(100.0)
SQUARE = A.reshape(10, 10)


def given(*args):
    return lambda fn: HAZARDS.append(pytest.param(fn, args, id=fn.__name__))


# Aliasing


@given(lambda: (lambda a: (a[:-1], a[1:]))(A.copy()))
def overlapping_arguments(a, b):
    b += a
    for i in range(len(a)):
        b[i] = a[i] + 1


@given(A, A * 2, 5)
def buffers_swap_and_then_merge(a, b, n):
    for t in range(n):
        b[1:] = a[:-1] + 1
        a, b = b, a if t < 2 else b
    return a


@given(A, 6)
def carried_view_of_an_argument(a, n):
    b = a
    for _ in range(n):
        b[:] = a[: len(b)] + 1
        b = b[1:]


@given(SQUARE)
def update_from_its_own_transpose_and_sums(a):
    a[:] = a.T + a
    a -= a.sum(axis=0)


@given(A)
def write_through_another_dtype(a):
    before = a[3]
    a.view(np.int64)[3] = 0
    return before + a[3]


@given(3000)
def view_that_moves_with_the_counter(n):
    a = np.zeros(3 * n + 3, np.uint64)
    for i in range(n):
        rest = a[i:].view(np.int64)
        rest[2 * i + 3] = rest[2 * i] + 1
    return a


@given(A)
def mask_changes_after_use(a):
    mask = a > 40
    picked = a[mask]
    mask[:], a[:] = False, 0
    return picked.sum()


# Checks


@given(A, np.append(np.arange(99), 2**40))
def gather_that_is_read_backwards(a, at):
    return a[at][::-1] + 1


@given(A, np.append(np.arange(99), 2**40))
def gather_that_is_never_read(a, at):
    a[at]
    a += 1


@given(np.zeros(0), 0, 10**9)
def invariants_of_a_loop_that_never_runs(a, n, k):
    total = 0.0
    for _ in range(n):
        total += a[k] + a.max()
    return total


@given(lambda: (types.SimpleNamespace(u=np.zeros(100)), np.repeat([0, 1000], 50), 3))
def error_while_writing_what_an_earlier_iteration_published(state, at, n):
    u = np.zeros(100)
    for t in range(n):
        if t:
            for i in range(100):
                u[i] += at[at[i]] + 1
        state.u = u = u + 1


# Ranges and counts


@given(A, -3, 1.0)
def range_that_holds_only_in_a_branch(a, k, x):
    length, n, choice = 0, len(a), x > 0
    if k > 0:  # noqa: SIM102 - each test is a branch of its own
        if k < n:
            length = len(a[:k] if choice else a)
    j = k if choice else n
    return length, j < 0, a[j]


@given(sys.maxsize)
def bounds_near_the_limit(limit):
    count = 0
    for i in range(1, limit, 3):
        if i > 30:
            break
        count += 1
    for i in range(-5, limit):
        if i > 10:
            break
        count += 100
    for _ in range(0, 10, limit):
        count += 10_000
    for _ in range(limit, -limit):
        count = 0
    return count


@given(A, sys.maxsize)
def slices_near_the_limit(a, k):
    return a[k:].sum(), a[: -k - 1].sum(), a[::k] + 1, a[k::-1] + 1, np.roll(a, k)


@given(np.ones((100, 100), int), -1)
def negative_number_of_columns(a, n):
    out = np.zeros(100, int)
    for j in range(n):
        total = np.int64(0)
        for i in range(len(a)):
            total += a[i, j]
        out[j] = total
    return out


@given(A, A % 3 == 0)
def array_carried_over_the_positions_of_a_mask(x, mask):
    for i in np.nonzero(mask)[0]:
        x = x + i
    return x


# LLVM's own optimisations


@given(np.arange(1, 46).reshape(5, 9), np.zeros((5, 9), int))
def reduction_of_rows_that_the_same_loop_overwrites(x, new):
    lowest = x.min(axis=1)
    x[...] = new
    return lowest


@pytest.mark.parametrize("size_optimizations", [True, False], ids=["sized", "unsized"])
@pytest.mark.parametrize(("fn", "args"), HAZARDS)
def test_matches_numpy(fn, args, size_optimizations):
    assert_forced_matches(fn, *args, size_optimizations=size_optimizations)
