"""Array contraction: an array that lives only within the iterations of one loop loses that loop's axis."""

from __future__ import annotations

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import renew
from jitcore.ir.values import const, dense
from jitcore.passes.analysis.likely_extents import SHORT_ROW
from jitcore.passes.analysis.loops import counter, regions_of
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options


def contract_arrays(function: Function, options: Options) -> Function:
    """The allocation moves into the loop as scratch. With no axis left, `cse` forwards its one element."""
    usage, moved = Usage(function), set[Op]()
    for region in regions_of(function.body):
        allocs = [op for op in region.ops if op.kind is ops.ALLOC and usage.only_elements(op.result)]
        if not allocs:
            continue
        homes, leaving = {inner: op for op in region.ops if op.kind is ops.FORALL for inner in op.body.walk()}, set()
        for alloc in allocs:
            users = usage.users[alloc.result]
            loops = {homes.get(user) for user in users}
            if len(loops) == 1 and (loop := loops.pop()) and _contract(alloc, users, loop):
                loop.body.ops.insert(0, alloc)
                leaving.add(alloc)
        region.ops = [op for op in region.ops if op not in leaving]
        moved |= leaving
    return renew(function, moved)


def _contract(alloc: Op, users: list[Op], loop: Op) -> bool:
    type = alloc.result.array
    for axis in range(type.rank):
        if all(user.operands[axis - type.rank] is counter(loop) for user in users):
            for user in users:
                del user.operands[axis - type.rank]
            order = [k - (k > axis) for k in type.order if k != axis]
            shape = type.shape[:axis] + type.shape[axis + 1 :]
            if len(shape) == 1 and 0 < (most := interval(shape[0])[1]) <= SHORT_ROW:
                shape = (const(most),)  # so it can live on the stack, and in lanes
            alloc.result.type = dense(type.element, shape, order)
            return True
    return False
