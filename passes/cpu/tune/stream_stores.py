"""Writes large results straight to memory, without first reading their old contents into the cache."""

from __future__ import annotations

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.memory import address
from jitcore.ir.values import ONE, Value, byte_size, is_multiple
from jitcore.passes.analysis.loops import counter, has_loops, trip_count
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

_LINE = 64  # bytes. Every allocation starts at a multiple of this.
_CACHE_SHARE = 4  # a result above this fraction of the last level would not stay there for its reader
_MAX_COST = 24  # of a loop that waits for memory: with more arithmetic, the reads are hidden anyway


def stream_stores(function: Function, options: Options) -> Function:
    """Sets `streams` on a store that fills whole cache lines of a result which the program does not read again."""
    large = [op.result for op in function.body.ops if op.kind is ops.ALLOC and is_worth_streaming(op.result, options)]
    if not large:
        return function
    users = Usage(function).users
    results = {x for x in large if all(user.kind in (ops.STORE, ops.RETURN) for user in users[x])}
    for kernel in (op for op in function.body.ops if results and op.kind is ops.KERNEL):
        for loop in (op for op in kernel.walk() if "lanes" in op.attrs and not has_loops(op.body)):
            if sum(op.kind.cost for op in loop.body.walk()) <= _MAX_COST:
                for op in loop.body.ops:
                    if op.kind is ops.STORE and op.operands[1] in results and _fills_lines(op, loop):
                        op.attrs["streams"] = True
    return function


def is_worth_streaming(array: Value, options: Options) -> bool:
    return interval(byte_size(array.array))[0] >= options.at_scale(options.machine.l3_bytes // _CACHE_SHARE)


def _fills_lines(store: Op, loop: Op) -> bool:
    element, parts = store.operands[0].scalar, address(store.operands[1], store.operands[2:]).split(counter(loop))
    if parts is None or parts[0] != ONE or element.kind == "c" or loop.attrs["lanes"] * element.dtype.itemsize < _LINE:
        return False
    aligned = (parts[1] + loop.operands[0]) * element.dtype.itemsize
    return is_multiple(trip_count(loop), loop.attrs["lanes"]) and is_multiple(aligned, _LINE)
