"""Spreads the points of a nest over a group of threads, so that neighbouring threads touch neighbouring memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jitcore.ir import combiners, ops
from jitcore.ir.analysis.aliasing import accesses_in
from jitcore.ir.graph import Op
from jitcore.ir.ops import gpu
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import scalar_type
from jitcore.ir.values import Value, is_multiple, static
from jitcore.passes.analysis.loops import has_loops, is_counted, static_trips
from jitcore.passes.gpu.mapping._access_patterns import Memory, runs_along, weight, widest_element
from jitcore.passes.gpu.mapping._jam import Jam, Registers
from jitcore.passes.gpu.mapping._launches import Point, Space, launch, quotient, rounded_up

# Of each array, for each thread, to hide the memory's latency. Blocks that take one tile fill a multiprocessor, while
# groups that loop over a row are fewer, and wait for each other.
_BYTES_IN_FLIGHT, _BYTES_IN_FLIGHT_IN_A_LOOP = 16, 64
_MAX_POINTS = 16
_MAX_WEIGHT = 600  # of all the copies of a body, beyond which they cost more registers than they hide latency
_FILLS_THE_DEVICE = 1 << 18  # threads
_FEW_COLUMNS = 1 << 15
_POINTWISE_BLOCK = 128
_NARROW = scalar_type("i4")


def depth_for(loops: Sequence[Op], width: int, in_flight: int) -> int:
    """How many packs a thread should take at once."""
    body = loops[-1].body
    if any(op.kind is ops.ALLOC or (op.kind.is_loop and not _is_brief(op)) for op in body.walk()):
        return 1
    points = min(in_flight // widest_element(body.ops), _MAX_POINTS)
    while points > width and points * weight(body) > _MAX_WEIGHT:
        points //= 2
    return max(points // width, 1)


def _is_brief(loop: Op) -> bool:
    return is_counted(loop) and (static_trips(loop) or 64) < 64 and not has_loops(loop.body)


class Sweep:
    """A tile is `depth` packs of `width` points for each thread. Each method gives one thread's partial results."""

    def __init__(self, parent: Rewriter, memory: Memory, loops: Sequence[Op], threads: int, width: int) -> None:
        self.parent, self.b, self.memory = parent, parent.b, memory
        self.space, self.body = Space(parent, loops), loops[-1].body
        self.names, self.identities = loops[0].attrs.get("combine", ()), ops.FORALL.identities(loops[0])
        self.threads, self.width, self.depth = threads, width, depth_for(loops, width, _BYTES_IN_FLIGHT_IN_A_LOOP)

    @property
    def tile(self) -> int:
        return self.threads * self.width * self.depth

    def full_tile(self, number: Value, thread: Value) -> list[Value]:
        packs = [(number * self.depth + k) * self.threads + thread for k in range(self.depth)]
        return self._run([point for pack in packs for point in self.space.pack(pack, self.width)])

    def rest(self, first: Value, thread: Value) -> Sequence[Value]:
        """The points from `first` to the end, one at a time."""
        rounds = rounded_up(self.b, self.space.count - first - thread, self.threads)
        return self.b.forall(
            0, rounds, lambda k: self._run([self.space.point(first + k * self.threads + thread)]), self.names
        )

    def looped(self, thread: Value, *, backwards: bool) -> Sequence[Value]:
        b, tiles = self.b, quotient(self.b, self.space.count, self.tile)
        totals = b.forall(0, tiles, lambda k: self.full_tile(tiles - 1 - k if backwards else k, thread), self.names)
        if is_multiple(self.space.count, self.tile):
            return totals
        return combiners.combine(self.names, b.apply, totals, self.rest(tiles * self.tile, thread), in_order=True)

    def unrolled(self, thread: Value, registers: Registers) -> list[Value]:
        """For a straight body and a fixed number of whole packs. A thread past the end repeats the last one."""
        b, count = self.b, (static(self.space.count) or 0) // self.width
        packs = [thread + first for first in range(0, count, self.threads)]
        points = [x for pack in packs for x in self.space.pack(b.apply("minimum", pack, count - 1), self.width)]
        return self._run(points, [b.apply("less", pack, count) for pack in packs for _ in range(self.width)], registers)

    def masked(self, thread: Value, each: int, registers: Registers) -> list[Value]:
        """The same for any number of whole packs, up to `each` points for each thread.

        A warp takes one stretch of them, so that the addresses of a thread's points differ by constants.
        """
        b, span, rounds = self.b, min(self.threads, gpu.WARP), each // self.width
        first = thread + quotient(b, thread, span) * span * (rounds - 1)
        left = b.cast(quotient(b, self.space.count, self.width) - first, _NARROW)
        points = [x for k in range(rounds) for x in self.space.pack(first + k * span, self.width)]
        active = [b.apply("greater", left, k * span) for k in range(rounds) for _ in range(self.width)]
        return self._run(points, active, registers, masks_loads=True)

    def _run(self, points: Sequence[Point], *options: Any, **named: Any) -> list[Value]:
        jam, totals = Jam(self.parent, self.memory, points, *options, **named), self.identities
        jam.run(self.body.ops)
        for counts, items in zip(jam.active, jam.each(self.body.yields), strict=True):
            items = [self.b.select(counts, item, nothing) for item, nothing in zip(items, self.identities, strict=True)]
            totals = combiners.combine(self.names, self.b.apply, totals, items, in_order=True)
        return totals


def _streams(inner: Op, outer: Op) -> bool:
    accesses = list(accesses_in([inner]))
    return not accesses or any(runs_along(access, outer) for access in accesses)


def _is_long_recurrence(op: Op) -> bool:
    return op.kind.is_sequential and not _is_brief(op)


def pointwise_shape(memory: Memory, loops: Sequence[Op]) -> tuple[int, int, int]:
    """The threads, width and depth for `map_points`."""
    width, count = memory.width(loops), static(Space(Rewriter(), loops).count)
    if any(op.kind.is_sequential and not (_is_brief(op) or _streams(op, loops[-1])) for op in loops[-1].body.ops):
        width = 1  # searches would wait for each other, which costs more than a wide store saves
    if count and count < _FEW_COLUMNS and any(map(_is_long_recurrence, loops[-1].body.walk())):
        return gpu.WARP, 1, 1  # only more multiprocessors can shorten it
    depth = depth_for(loops, width, _BYTES_IN_FLIGHT)
    return _POINTWISE_BLOCK, width, 1 if count and count < _FILLS_THE_DEVICE * width * depth else depth


def map_points(parent: Rewriter, memory: Memory, loops: Sequence[Op], threads: int, width: int, depth: int) -> None:
    """A launch in which each block takes one tile of the nest, and threads work alone."""
    b, sweep = parent.b, Sweep(parent, memory, loops, threads, width)
    count, sweep.depth = sweep.space.count, depth

    def body(block: Value, thread: Value) -> None:
        if is_multiple(count, sweep.tile):
            sweep.full_tile(block, thread)
        else:
            is_full = b.apply("less", block, quotient(b, count, sweep.tile))
            b.branch(is_full, lambda: sweep.full_tile(block, thread), lambda: sweep.rest(block * sweep.tile, thread))

    layout = f"each thread takes {sweep.depth} x {sweep.width} elements"
    launch(b, rounded_up(b, count, sweep.tile), sweep.threads, body, layout)
