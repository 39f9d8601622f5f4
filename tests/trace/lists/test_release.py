"""An array is released when it leaves a list or its list dies, and not before."""

import collections

import numpy as np
import pytest

import jitcore
from jitcore.runtime import memory

SIZE = 10_000


def replaces(x, steps):
    u = [x.copy(), x.copy()]
    for i in range(steps):
        old = u[i % 2]
        u[i % 2] = x * i
        u[(i + 1) % 2] = old * 0.5 + 1  # `old` has left the list, and its memory would serve the new item
    return u[0].max()


def slides(x, steps):
    window, total = [], 0.0
    for i in range(steps):
        window.insert(i % 2, x + i)
        if len(window) > 3:
            total += (window.pop(0) + 1)[0]
        if i % 5 == 0:
            del window[1:]
    return total


def drops_tables(x, steps):
    rows, total = [], 0.0
    for i in range(steps):
        rows = [[x + i + j + k for k in range(i % 2 + 1)] for j in range(i % 3 + 1)]
        first = rows[0]
        rows[0] = [x * 2]
        total += first[0][0] + rows[-1][-1][0]
    return total


def queues(x, steps):
    recent, table = collections.deque(maxlen=3), {}
    for i in range(steps):
        recent.append(x * i)
        table[i] = recent[0] + 1
        if i >= 2:
            del table[i - 2]
    return recent[0][0] + table[steps - 1][0]


@pytest.mark.parametrize("fn", [replaces, slides, drops_tables, queues])
def test_memory_does_not_grow_with_the_steps(fn):
    compiled, x = jitcore.jit(fn, strict=True), np.ones(SIZE)
    compiled(x, 5)
    memory.empty_pool()
    with memory.counting() as counts:
        result = compiled(x, 500)
    assert result == fn(x, 500)
    assert counts.mallocs < 40 < 500 <= counts.allocations
