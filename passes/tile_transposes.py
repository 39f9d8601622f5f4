"""Tiles the loops that read an array across its rows, so that every cache line is used whole."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.aliasing import Aliases
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import Effects
from jitcore.ir.ops.memory import address
from jitcore.ir.ranges import interval
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ONE, ZERO, Value, const, dense
from jitcore.passes.analysis.dependence import any_alias, written_by
from jitcore.passes.analysis.loops import chain, counter, defined_in, has_loops, is_free_of, trip_count
from jitcore.passes.options import Options

_ALONG = 256  # bytes of a tile along the contiguous axis of the array that is read across
_ACROSS = 64  # rows of it in a tile
_LEAST = 48  # below this extent, the lines that a loop leaves stay in the cache until it is back
_SMALL = 1 << 16  # and so they do with fewer elements than this


def tile_transposes(function: Function, options: Options) -> Function:
    """A tile of each such array is copied to scratch row by row. Its columns are then read from the nearest cache,
    where a row length that is a power of two can no longer make them evict each other.
    """
    aliases, chosen, inner = Aliases(function), {}, set[Op]()
    for op in function.body.walk():
        if op.kind is ops.FORALL and op not in inner:
            inner.update(loops := chain(op))
            if found := _crossing(loops, aliases):
                chosen[op] = found
    return _Tiler(chosen).run(function) if chosen else function


def _crossing(loops: Sequence[Op], aliases: Aliases) -> tuple[Op, list[Op]] | None:
    """An outer loop, and the loads that are contiguous along it instead of along the innermost."""
    last = loops[-1]
    if last.results or has_loops(last.body) or ops.effects_of(last) & Effects.RAISES:
        return None
    if any(loop.operands[0] != ZERO for loop in loops) or interval(trip_count(last))[1] < _LEAST:
        return None
    computed, written = defined_in(last) - {counter(last)}, written_by([last])
    loads = [op for op in last.body.ops if op.kind is ops.LOAD and all(is_free_of(x, computed) for x in op.operands)]

    def stride(load: Op, loop: Op) -> Value | None:
        parts = address(load.operands[0], load.operands[1:]).split(counter(loop))
        return parts[0] if parts else None

    for loop in loops[:-1]:
        across = [
            load
            for load in loads
            if stride(load, loop) == ONE and interval(stride(load, last) or ZERO)[1] >= _LEAST
            if not any_alias(load.operands[0].variables(), written, aliases)
        ]
        if (
            across
            and interval(trip_count(loop))[1] >= _LEAST
            and interval(trip_count(loop) * trip_count(last))[1] >= _SMALL
        ):
            return loop, across[:4]
    return None


class _Tiler(Rewriter):
    def __init__(self, chosen: dict[Op, tuple[Op, list[Op]]]) -> None:
        super().__init__()
        self.chosen = chosen
        self.staged: dict[Op, tuple[Value, Sequence[Value]]] = {}

    def visit(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op in self.staged:
            return [b.load(*self.staged[op])]
        if op not in self.chosen:
            return self.copy(op)
        (slow, loads), loops = self.chosen[op], chain(op)
        fast, others = loops[-1], [loop for loop in loops[:-1] if loop is not slow]
        height = _ALONG // max(4, *(load.result.scalar.dtype.itemsize for load in loads))
        rows, columns = self.values(map(trip_count, (slow, fast)))

        def tile(*point: Value) -> None:
            self.bind(map(counter, others), point[:-2])
            top, left = point[-2] * height, point[-1] * _ACROSS
            size = [self.side(rows, top, height), self.side(columns, left, _ACROSS)]
            scratch = {load: b.alloc(dense(load.result.scalar, [const(_ACROSS), const(height)])) for load in loads}

            def stage(j: Value, i: Value) -> None:
                self.bind(map(counter, (slow, fast)), (top + i, left + j))
                for load, array in scratch.items():
                    b.store(self.copy(load)[0], array, [j, i])

            def compute(i: Value, j: Value) -> None:
                self.mapping[counter(slow)] = top + i
                self.staged = {load: (array, [j, i]) for load, array in scratch.items()}
                self.inline(fast.body, [left + j])

            b.nest(size[::-1], stage)
            b.nest(size, compute)

        tiles = [b.ceil_divide(rows, height), b.ceil_divide(columns, _ACROSS)]
        return b.nest([*self.values(map(trip_count, others)), *tiles], tile)

    def side(self, extent: Value, start: Value, full: int) -> Value:
        even = self.b.apply("remainder", extent, full) == ZERO
        return const(full) if even else self.b.apply("minimum", extent - start, full)
