"""What the passes know of the processor that their code will run on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from jitcore.utils.records import Record

MAX_THREADS = 1024
_MOST_SHARED = 32 << 20  # a server reports the whole of a last level that dozens of other programs are filling


class Cache(NamedTuple):
    """A cache for data, as the operating system reports it."""

    level: int
    size: int
    line: int
    sharers: int  # the logical processors that use it


class Machine(Record):
    """The defaults describe a desktop x86 with AVX2. They also stand in for whatever a system does not report."""

    vector_bits: int = 256
    vector_registers: int = 16
    line_bytes: int = 64
    l1_bytes: int = 32 << 10
    l2_bytes: int = 1 << 20  # one core's share
    l3_bytes: int = _MOST_SHARED  # the last level, whatever its number: what all threads together can count on

    def with_caches(self, caches: Iterable[Cache]) -> Machine:
        """Virtual machines report zeros, or leave levels out."""
        levels = {cache.level: cache for cache in caches if min(cache) > 0}
        if not {1, 2} <= levels.keys():
            return self
        first, second, last = levels[1], levels[2], levels[max(levels)]
        cores = max(second.sharers // first.sharers, 1)  # the first level is a core's own
        return replace(
            self,
            line_bytes=first.line,
            l1_bytes=first.size,
            l2_bytes=second.size // cores,
            l3_bytes=min(last.size, _MOST_SHARED),
        )
