"""Estimates of run time, in about a third of a cycle each, for choosing among schedules."""

from __future__ import annotations

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.ops import UFUNCS
from jitcore.ir.ops.memory import address
from jitcore.ir.ops.scalar import USUALLY
from jitcore.ir.values import ONE, ZERO, Value, Var, const
from jitcore.passes.analysis.likely_extents import SHORT_ROW
from jitcore.passes.analysis.loops import counter, defined_in, is_counted, is_free_of, trip_count

UNKNOWN_TRIPS = 256
OPEN_LOOP_TRIPS = 20  # of a `while`
_FAR_STRIDE, _BYTES_AT_ONCE = 4, 32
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
    return _work(loop.body, defined_in(before or loop), loop if "width" in loop.attrs else None) + 1


def expected_work(loop: Op) -> int:
    """The work of a whole threaded loop, with a guess for each extent that is not known now."""
    return guess_trips(loop) * guess(loop.operands[2])


def guess_trips(loop: Op) -> int:
    """Like `likely_most`, but a loop that has been merged from several counts as all of them."""
    count = _usual_trips(loop)
    return guess(count) if max(map(len, count.terms())) > 1 else likely_most(loop)


def guess(size: Value) -> int:
    return max(1, int(sum(factor * UNKNOWN_TRIPS ** len(variables) for variables, factor in size.terms().items())))


def _usual_trips(loop: Op) -> Value:
    trips = trip_count(loop)
    return trips.substitute({x: usual for x in trips.variables() if (usual := _usual(x))})


def _usual(variable: Var) -> Value | None:
    """The value that a `usually` hint gives the variable, seen through the clamp at zero that merging loops adds."""
    clamp = producer(variable, UFUNCS["maximum"])
    hint = producer(clamp.operands[0] if clamp and clamp.operands[1] == ZERO else variable, USUALLY)
    return hint.operands[1] if hint else None


def likely_most(loop: Op) -> int:
    """A loop with a modest bound on its length, such as one over a tile's rows, mostly reaches it."""
    if "trips" in loop.attrs:
        return int(loop.attrs["trips"])
    most = interval(_usual_trips(loop))[1] if is_counted(loop) else 0
    return most if UNKNOWN_TRIPS < most <= _MODEST_TRIPS else expected_trips(loop)


def _work(region: Region, inside: set[Var], vectorised: Op | None) -> Value:
    total, fixed = ZERO, 0
    for op in region.ops:
        for body in op.regions:
            total += _work(body, inside, op if "width" in op.attrs else vectorised) * _runs(op, inside)
        memory = 2 * op.kind.moves_element
        own = max(1, (op.kind.cost + memory) * WORK_UNIT // _lanes_at_once(op, vectorised))
        if (units := op.kind.cost_units(op)) is ONE:
            fixed += own
        else:
            total += (units if is_free_of(units, inside) else const(UNKNOWN_TRIPS)) * own
    return total + fixed


def _runs(op: Op, inside: set[Var]) -> Value:
    """How often the op's regions run, in terms of the variables that are not `inside`."""
    if is_counted(op) and is_free_of(trips := _usual_trips(op), inside):
        return trips
    return const(likely_most(op)) if op.kind.is_loop else ONE


def _lanes_at_once(op: Op, vectorised: Op | None) -> int:
    """How many lanes share the op's cost. A widely strided access moves one, and others what the L2 cache delivers."""
    width: int = vectorised.attrs["width"] if vectorised else 1
    if vectorised is None or not op.kind.moves_element:
        return width
    (access,) = op.kind.accesses(op)
    stride = address(access.array, access.at or ()).static_slope(counter(vectorised))
    return (
        1 if abs(stride or 0) > _FAR_STRIDE else min(width, _BYTES_AT_ONCE // access.array.array.element.dtype.itemsize)
    )
