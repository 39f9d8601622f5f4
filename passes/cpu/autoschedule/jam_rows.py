"""Unroll-and-jam: several rows at a time share each load of what they all read, such as a product's other factor."""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.memory import address
from jitcore.ir.values import ONE, Value
from jitcore.passes.analysis.lanes import NEAR_ROW
from jitcore.passes.analysis.loops import counter, defined_in, has_loops, is_free_of, static_trips, trip_count
from jitcore.passes.options import Options
from jitcore.passes.schedule.apply import decide, step
from jitcore.passes.schedule.steps import Step
from jitcore.passes.schedule.transform import Scope, can_run_twice

_ROWS = 4
_LEAST_DEPTH = 32  # a shorter sum is better left to vectors across the rows
_CHEAP_EPILOGUE = 16  # with more to compute from each sum, such as a sigmoid, so is a somewhat longer one
_UNCACHED_DEPTH = 1 << 14  # where the rows load only shared data, jamming pays only once that outgrows the L1 cache
_MAX_COST = 40  # of the loop's body: with more arithmetic, loads are not what it waits for


def jam_rows(function: Function, options: Options) -> Function:
    """Jam up to four rows. Their sums also become independent chains of additions, and separate prefetch streams."""
    return decide(function, options, _choose)


def _choose(scope: Scope) -> Iterator[Step]:
    taken: set[Op] = set()
    for loop in () if "rare" in scope.kernel.attrs else scope.loops.values():
        if loop.kind is not ops.FORALL or loop in taken or loop.results or not has_loops(loop.body):
            continue
        trips = static_trips(loop) or 1
        if 1 < trips <= _ROWS and _mixes_rows(loop) and _can_jam(loop):
            taken.update(loop.walk())
            yield step("jam", loop)
        elif _shares_a_factor(loop) and _can_jam(loop) and (trips % _ROWS == 0 or can_run_twice(loop, scope.aliases)):
            taken.update(loop.walk())
            yield step("jam", loop, _ROWS)  # and it needs no second loop for the rows that are left


def _can_jam(loop: Op) -> bool:
    inner, inside = list(loop.body.walk()), defined_in(loop)
    if ops.may_raise(loop) or sum(op.kind.cost for op in inner) > _MAX_COST:
        return False
    rectangular = all(is_free_of(x, inside) for op in inner if op.kind.is_loop for x in op.operands)
    return rectangular and not any(op.kind is ops.ALLOC for op in inner)


def _moving_loads(loop: Op) -> list[Value]:
    """The offsets of an innermost loop's loads that change from one iteration to the next."""
    offsets = (address(op.operands[0], op.operands[1:]) for op in loop.body.ops if op.kind is ops.LOAD)
    return [offset for offset in offsets if counter(loop) in offset.variables()]


def _mixes_rows(loop: Op) -> bool:
    """Whether each of a few rows is made from the same long ones, as where a small matrix turns many points."""
    inner = [op for op in loop.body.walk() if op.kind is ops.FORALL and not op.results and not has_loops(op.body)]
    long = (op for op in inner if interval(trip_count(op))[1] >= _LEAST_DEPTH)
    return any(counter(loop) not in offset.variables() for op in long for offset in _moving_loads(op))


def _shares_a_factor(loop: Op) -> bool:
    """Whether a sum inside walks along something that all rows have in common, and along nothing but their own."""
    if interval(trip_count(loop))[1] < 2 * _ROWS:
        return False
    for total in (op for op in loop.body.walk() if set(op.attrs.get("combine", ())) == {"add"}):
        moving, depth = _moving_loads(total), interval(trip_count(total))[1]
        own = [offset for offset in moving if counter(loop) in offset.variables()]
        if has_loops(total.body) or len(total.results) > (1 if own else 2) or len(own) == len(moving):
            continue
        along_rows = all(offset.slope(counter(total)) == ONE != offset.slope(counter(loop)) for offset in own)
        has_dear_epilogue = sum(op.kind.cost for op in loop.body.ops) > _CHEAP_EPILOGUE
        least = _UNCACHED_DEPTH if not own else NEAR_ROW + 1 if has_dear_epilogue else _LEAST_DEPTH
        if along_rows and depth >= least:
            return True
    return False
