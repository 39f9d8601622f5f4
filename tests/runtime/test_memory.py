"""Allocation, recycling and the pool of large blocks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jitcore.runtime import memory
from jitcore.runtime.calling.abi import Array
from jitcore.runtime.entry import Shortcut, Site
from jitcore.toolchain.types import VOID
from tests.runtime.hosts import INT, data, program

MB = 2**20


@pytest.fixture(scope="module")
def empty():
    @program([INT], Site((Array(np.dtype(np.uint8), 1, whole=True),), Shortcut.SINGLE))
    def empty(code):
        owner = code.allocate(code.word(0))
        code.give(0, code.pack(owner, data(owner), code.word(0), 1))

    return empty


@pytest.fixture(autouse=True)
def _start_with_an_empty_pool():
    memory.empty_pool()


@pytest.mark.parametrize("size", [-1, -(2**63), 2**55, 2**60, 2**63 - 1])
def test_an_impossible_allocation(empty, size):
    with pytest.raises(MemoryError, match="unable to allocate"):
        empty(size)
    assert empty(5).size == 5


def test_blocks_of_all_sizes_are_aligned_and_apart(empty):
    sizes = [(base << shift) + extra for shift in range(16) for base in (4, 5, 6, 7) for extra in (-1, 0, 1)]
    for _ in range(2):  # the second time, from the pool
        blocks = [empty(size) for size in sizes]
        for index, block in enumerate(blocks):
            block[:] = index
        assert all(block.ctypes.data % 64 == 0 and (block == index).all() for index, block in enumerate(blocks))
        blocks.clear()


@pytest.mark.parametrize("size", [0, 4000, MB])
def test_a_loop_recycles_its_temporaries(size):
    @program([INT])
    def churn(code):
        kept = code.fn.variable(code.fn.const(code.ctx.type, 0))
        with code.fn.count(0, 1000):
            owner = code.allocate(code.word(0))
            for value in (owner, kept.get()):
                code.fn.call("jc_retain", VOID, value)
                code.release(value)
            code.release(kept.get())
            kept.set(owner)

    with memory.counting() as counts:
        churn(size)
        memory.empty_pool()
    assert counts == memory.Counts(allocations=1000, bytes=1000 * size, mallocs=2, frees=2)


def test_a_freed_result_is_reused(empty):
    address = empty(8 * MB).ctypes.data
    assert memory.pooled_bytes() == 8 * MB
    assert empty(8 * MB - 1).ctypes.data == address


def test_the_pool_keeps_to_its_cap_by_evicting_the_oldest(empty):
    for size in (128, 64, 32, 48):
        empty(size * MB)
    assert memory.pooled_bytes() == (64 + 32 + 48) * MB
    empty(memory.POOL_BYTES + 1)
    assert memory.pooled_bytes() == (64 + 32 + 48) * MB
    with memory.counting() as counts:
        many = [empty(MB // 16) for _ in range(200)]
        many.clear()
        memory.empty_pool()
    assert (counts.mallocs, counts.frees, memory.pooled_bytes()) == (200, 203, 0)


def test_threads_never_share_a_pooled_block():
    @program([INT], Site((), AssertionError))
    def mark(code):
        code.poll()
        with code.fn.count(0, 20_000) as i:
            owners = [code.allocate(40_000 + i % 3 * 20_000) for _ in range(2)]
            for owner in owners:
                data(owner).store(code.word(0))
            code.poll()
            for owner in owners:
                with code.fn.when(data(owner).load(i.type).ne(code.word(0))):
                    code.fail(0)
                code.release(owner)

    with memory.counting() as counts, ThreadPoolExecutor(4) as pool:
        list(pool.map(mark, range(4)))
        memory.empty_pool()
    assert counts.mallocs == counts.frees and memory.pooled_bytes() == 0
