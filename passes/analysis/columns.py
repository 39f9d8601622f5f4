"""Finds the reductions that walk down the columns of an array."""

from __future__ import annotations

from jitcore.ir import ops
from jitcore.ir.aliasing import accesses_in
from jitcore.ir.graph import Op
from jitcore.ir.ops import Effects
from jitcore.ir.ops.memory import address
from jitcore.ir.values import ONE, ZERO, Value, product, static
from jitcore.passes.analysis.loops import backward_slice, chain, counter, defined_in, is_free_of, trip_count

_FEW_ROWS = 32  # so few can be walked side by side, straight into registers
_SMALL = 1 << 14  # elements that stay in the cache, in whatever order they are read


def _strides(reduction: Op, loop: Op) -> list[Value | None]:
    """How far each load of the reduction moves in one iteration of the loop."""
    slopes = [address(a.array, a.at).split(counter(loop)) for a in accesses_in([reduction]) if a.at is not None]
    return [parts[0] if parts else None for parts in slopes]


def _count_far(strides: list[Value | None]) -> int:
    return sum(stride not in (ZERO, ONE) for stride in strides)


def column_reductions(nest: Op) -> list[Op]:
    """The long reductions in a nest that cut across the rows of an array, while the nest runs along them."""
    if nest.results:
        return []
    outputs, inside, found = chain(nest), defined_in(nest), []
    if any(loop.operands[0] != ZERO for loop in outputs):
        return []
    for op in outputs[-1].body.ops:
        if ops.effects_of(op) > Effects.READS:
            break
        if op.kind is not ops.FORALL or not op.results:
            continue
        rows = chain(op)
        count, columns = static(product(map(trip_count, rows))), static(trip_count(outputs[-1]))
        long = count is None or (count > _FEW_ROWS and (columns is None or count * columns > _SMALL))
        along, down = _strides(op, outputs[-1]), _strides(op, rows[-1])
        across = ONE in along and _count_far(down) > _count_far(along)
        rectangular = all(loop.operands[0] == ZERO and is_free_of(loop.operands[1], inside) for loop in rows)
        simple_inputs = not any(x.kind.is_loop for x in backward_slice(outputs[-1].body, op.free_variables()))
        if long and across and rectangular and simple_inputs:
            found.append(op)
    return found
