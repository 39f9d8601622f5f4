"""Finds the reductions that walk down the columns of an array."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import accesses_in
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op
from jitcore.ir.ops import Effects
from jitcore.ir.ops.memory import address
from jitcore.ir.values import ONE, ZERO, Value, product, static
from jitcore.passes.analysis.loops import backward_slice, chain, counter, defined_in, is_free_of, trip_count

FEW_ROWS = 32  # so few can be walked side by side, straight into registers
_SMALL = 1 << 14  # elements that stay in the cache, in whatever order they are read


def _strides(reduction: Op, loop: Op) -> list[Value | None]:
    """How far each load of the reduction moves in one iteration of the loop."""
    return [address(a.array, a.at).slope(counter(loop)) for a in accesses_in([reduction]) if a.at is not None]


def _count_far(strides: list[Value | None]) -> int:
    return sum(stride not in (ZERO, ONE) for stride in strides)


def cuts_across_rows(reduction: Op, outputs: Sequence[Op]) -> bool:
    """Whether a long reduction walks down the columns of an array, while the loops around it run along the rows."""
    rows = chain(reduction)
    count = product(map(trip_count, rows))
    elements = static(count * trip_count(outputs[-1]))
    long = interval(count)[1] > FEW_ROWS and (elements is None or elements > _SMALL)
    along, down = _strides(reduction, outputs[-1]), _strides(reduction, rows[-1])
    return long and ONE in along and _count_far(down) > _count_far(along)


def column_reductions(nest: Op) -> list[Op]:
    """The reductions in a nest that cut across rows, and that can all be done before the rest of the nest."""
    if nest.results:
        return []
    outputs, found = chain(nest), []
    if any(loop.operands[0] != ZERO for loop in outputs):
        return []
    for op in outputs[-1].body.ops:
        if ops.effects_of(op) > Effects.READS:
            break
        if op.kind is ops.FORALL and op.results and cuts_across_rows(op, outputs):
            inside = defined_in(nest)
            rectangular = all(loop.operands[0] == ZERO and is_free_of(loop.operands[1], inside) for loop in chain(op))
            if rectangular and not any(x.kind.is_loop for x in backward_slice(outputs[-1].body, op.free_variables())):
                found.append(op)
    return found
