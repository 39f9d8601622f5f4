"""A loop on the host takes from the device only what it needs of a large array."""

import numpy as np
import pytest

import jitcore

pytestmark = pytest.mark.usefixtures("device")
SIDE = 600


def matrix():
    return np.random.default_rng(0).random((SIDE, SIDE))


def diagonal(m):
    total = 0.0
    for i in range(len(m)):
        total = total / 2 + m[i, i]
    return total


def picked(m, rows):
    total = 0.0
    for k in range(len(rows)):
        if rows[k] < 900:
            total = total / 2 + m[rows[k], k] - m[k, -1]
    return total


def chase(m, steps):
    i = 0
    for _ in range(steps):
        m[i, 0] += 1
        i = int(m[i, 1] * SIDE)
    return i


def bisect(m, key):
    low, high = 0, SIDE
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if m[middle, 0] < key else (low, middle)
    return low


CALLS = {
    "a diagonal": (diagonal, (), True),
    "indices from an array": (picked, (np.array([5, -1, 900, 7] * 30),), True),
    "a few steps that depend on each other": (chase, (3,), True),
    "a search": (bisect, (0.5,), True),
    "many steps": (chase, (500,), False),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("sized", [True, False], ids=["sized", "unsized"])
def test_a_loop_matches_numpy(name, sized):
    (fn, args, _), ours, theirs = CALLS[name], jitcore.to_device(matrix()), matrix()
    compiled = jitcore.jit(fn, device="cuda", strict=True, size_optimizations=sized)
    assert compiled(ours, *args) == fn(theirs, *args)
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", CALLS)
def test_the_whole_array_moves_only_for_many_steps(name, simulator):
    (fn, args, is_sparse), m = CALLS[name], jitcore.to_device(matrix())
    simulator.moved = 0
    jitcore.jit(fn, device="cuda", strict=True)(m, *args)
    assert (simulator.moved < 20_000) == is_sparse and len(simulator.log) < 40


def test_an_array_on_the_host_stays_there(simulator):
    assert jitcore.jit(diagonal, device="cuda", strict=True)(matrix()) == diagonal(matrix())
    assert not simulator.log


def test_an_index_out_of_range_raises_as_it_would():
    with pytest.raises(IndexError, match="index 777 is out of bounds"):
        jitcore.jit(picked, device="cuda", strict=True)(jitcore.to_device(matrix()), np.array([1, 777, 888] * 9))
