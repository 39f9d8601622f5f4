"""Estimates of run time, in about a third of a cycle each, for choosing among schedules."""

from __future__ import annotations

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.ops.scalar import USUALLY
from jitcore.ir.values import ONE, ZERO, Value, Var, const
from jitcore.passes.analysis.likely_extents import SHORT_ROW
from jitcore.passes.analysis.loops import defined_in, is_counted, is_free_of, trip_count

UNKNOWN_TRIPS = 256
OPEN_LOOP_TRIPS = 20  # of a `while`
_MODEST_TRIPS = 1 << 13
WORK_UNIT = 16  # `work` counts in this fraction of the unit, so that a lane's share of an instruction is not lost
WORK_PER_NANOSECOND = 9 * WORK_UNIT


def expected_trips(loop: Op) -> int:
    if not is_counted(loop):
        return OPEN_LOOP_TRIPS
    least, most = interval(_usual_trips(loop))
    if least == most:
        return max(1, most)
    return (least + most) // 2 if least > 0 and most <= SHORT_ROW else max(1, min(UNKNOWN_TRIPS, most))


def work(loop: Op, before: Op | None = None) -> Value:
    """The work of one iteration of a scheduled loop, from the extents known before it, or before an enclosing one."""
    return _work(loop.body, defined_in(before or loop), loop.attrs.get("width", 1)) + 1


def expected_work(loop: Op) -> int:
    """The work of a whole threaded loop, with a guess for each extent that is not known now."""
    return expected_trips(loop) * guess(loop.operands[2])


def guess(size: Value) -> int:
    return max(1, int(sum(factor * UNKNOWN_TRIPS ** len(variables) for variables, factor in size.terms().items())))


def _usual_trips(loop: Op) -> Value:
    hint = producer(trip_count(loop), USUALLY)
    return hint.operands[1] if hint else trip_count(loop)


def likely_most(loop: Op) -> int:
    """A loop with a modest bound on its length, such as one over a tile's rows, mostly reaches it."""
    if "trips" in loop.attrs:
        return int(loop.attrs["trips"])
    most = interval(_usual_trips(loop))[1] if is_counted(loop) else 0
    return most if UNKNOWN_TRIPS < most <= _MODEST_TRIPS else expected_trips(loop)


def _work(region: Region, inside: set[Var], width: int) -> Value:
    total: Value = ZERO
    for op in region.ops:
        inner = sum((_work(body, inside, op.attrs.get("width", width)) for body in op.regions), ZERO)
        trips = ONE
        if op.kind.is_loop:
            known = is_counted(op) and is_free_of(_usual_trips(op), inside)
            trips = _usual_trips(op) if known else const(likely_most(op))
        memory = 2 * op.kind.moves_element
        total += inner * trips + max(1, (op.kind.cost + memory) * WORK_UNIT // width)
    return total
