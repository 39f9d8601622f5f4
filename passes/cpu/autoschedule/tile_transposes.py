"""Tiles the loops that read an array across its rows, so that every cache line is used whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.passes.analysis.loops import chain, has_loops, trip_count
from jitcore.passes.options import Options
from jitcore.passes.schedule.apply import decide, step
from jitcore.passes.schedule.names import name_of
from jitcore.passes.schedule.steps import Step
from jitcore.passes.schedule.transform import Scope
from jitcore.passes.schedule.verbs.stage import LONG_ROW, loads_across

_ALONG = 256  # bytes of a tile along the contiguous axis of the array that is read across
_ACROSS = 64  # rows of it in a tile
_SMALL = 1 << 16  # with fewer elements, the lines that a loop leaves stay in the cache until it is back


def tile_transposes(function: Function, options: Options) -> Function:
    """The two loops are split, their inner parts go innermost, and each tile is staged in scratch."""
    return decide(function, options, _choose)


def _choose(scope: Scope) -> Iterator[Step]:
    taken: set[Op] = set()
    for loop in scope.loops.values():
        if loop.kind is ops.FORALL and loop not in taken:
            taken.update(loops := chain(loop))
            if found := _crossing(loops, scope.aliases):
                yield from _tile(loops, *found)


def _crossing(loops: Sequence[Op], aliases: Aliases) -> tuple[Op, list[Op]] | None:
    """An outer loop, and the loads that are contiguous along it instead of along the innermost."""
    *outer, fast = loops
    if not outer or fast.results or has_loops(fast.body) or ops.may_raise(fast):
        return None
    for slow in outer:
        rows, columns = trip_count(slow), trip_count(fast)
        large = min(interval(rows)[1], interval(columns)[1]) >= LONG_ROW and interval(rows * columns)[1] >= _SMALL
        if large and (loads := loads_across(slow, fast, aliases)):
            return slow, loads
    return None


def _tile(loops: Sequence[Op], slow: Op, loads: Sequence[Op]) -> Iterator[Step]:
    height = _ALONG // max(4, *(load.result.scalar.dtype.itemsize for load in loads))
    outer, inner = [name_of(loop) for loop in loops[loops.index(slow) + 1 : -1]], []
    for loop, size in ((slow, height), (loops[-1], _ACROSS)):
        name = name_of(loop)
        if interval(trip_count(loop))[1] > size:
            yield step("split", loop, size)
            outer.append(f"{name}.outer")
            name += ".inner"
        inner.append(name)
    yield step("reorder", *outer, *inner)
    yield step("stage", *inner)
