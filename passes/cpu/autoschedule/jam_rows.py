"""Unroll-and-jam for products: several rows at a time share each load of the other factor."""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import Effects
from jitcore.ir.ops.memory import address
from jitcore.ir.values import ONE, Value
from jitcore.passes.analysis.loops import counter, defined_in, has_loops, is_free_of, static_trips, trip_count
from jitcore.passes.options import Options
from jitcore.passes.schedule.apply import decide, step
from jitcore.passes.schedule.steps import Step
from jitcore.passes.schedule.transform import Scope, can_run_twice

_ROWS = 4
_LEAST_DEPTH = 32  # a shorter sum is better left to vectors across the rows
_MAX_COST = 40  # of the loop's body: with more arithmetic, loads are not what it waits for


def jam_rows(function: Function, options: Options) -> Function:
    """The rows' sums are also independent chains of additions, and separate streams for the prefetchers."""
    return decide(function, options, _choose)


def _choose(scope: Scope) -> Iterator[Step]:
    taken: set[Op] = set()
    for loop in scope.loops.values():
        if loop.kind is not ops.FORALL or loop in taken or not _shares_a_factor(loop):
            continue
        if (static_trips(loop) or 1) % _ROWS == 0 or can_run_twice(loop, scope.aliases):  # then it needs no second loop
            taken.update(loop.walk())
            yield step("jam", loop, _ROWS)


def _shares_a_factor(loop: Op) -> bool:
    """Whether a sum inside walks along one row of its own, and along something that all rows have in common."""
    sums = [op for op in loop.body.walk() if op.attrs.get("combine") == ("add",) and not has_loops(op.body)]
    if not sums or loop.results or ops.effects_of(loop) & Effects.RAISES or interval(trip_count(loop))[1] < 2 * _ROWS:
        return False
    row, inside = counter(loop), defined_in(loop)
    inner = list(loop.body.walk())
    rectangular = all(is_free_of(x, inside) for op in inner if op.kind.is_loop for x in op.operands)
    if not rectangular or sum(op.kind.cost for op in inner) > _MAX_COST or any(op.kind is ops.ALLOC for op in inner):
        return False
    for total in (op for op in sums if interval(trip_count(op))[1] >= _LEAST_DEPTH):
        offsets = [address(op.operands[0], op.operands[1:]) for op in total.body.ops if op.kind is ops.LOAD]
        moving = [offset for offset in offsets if counter(total) in offset.variables()]
        own = [offset for offset in moving if row in offset.variables()]
        along_rows = all(_step(offset, total) == ONE != _step(offset, loop) for offset in own)
        if own and len(own) < len(moving) and along_rows:
            return True
    return False


def _step(offset: Value, loop: Op) -> Value | None:
    parts = offset.split(counter(loop))
    return parts[0] if parts else None
