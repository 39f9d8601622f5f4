"""A look at the memory of compiled code: counters, and the pool of large blocks that is kept between calls."""

from __future__ import annotations

import ctypes
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager

from jitcore.runtime.native import allocator, loader
from jitcore.runtime.native.state import POOL_BYTES, STATE

__all__ = ["POOL_BYTES", "Counts", "counting", "empty_pool", "pooled_bytes"]


@dataclasses.dataclass
class Counts:
    allocations: int = 0  # blocks that compiled code asked for
    bytes: int = 0  # their sizes, summed
    mallocs: int = 0  # blocks that came from the system, as nothing could be recycled
    frees: int = 0  # blocks that went back to it


@contextmanager
def counting() -> Iterator[Counts]:
    """Count what all threads do in a `with` block. The counts are filled in when it ends."""
    counts, counters = Counts(), STATE.counters
    before = {field.name: getattr(counters, field.name) for field in dataclasses.fields(Counts)}
    counters.watchers += 1
    try:
        yield counts
    finally:
        counters.watchers -= 1
        for name, start in before.items():
            setattr(counts, name, getattr(counters, name) - start)


def pooled_bytes() -> int:
    """The size of the blocks that wait to be reused: at most `POOL_BYTES`."""
    return int(STATE.pool.bytes)


def empty_pool() -> None:
    """Give the blocks that wait to be reused back to the system."""
    if library := loader.loaded():
        ctypes.CFUNCTYPE(None)(library[allocator.jc_empty_pool.name])()
