"""While the later stages of a row work from the cache, memory would be idle: fetch the next row meanwhile."""

from __future__ import annotations

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.memory import address
from jitcore.ir.values import ONE, Value, Var, byte_size
from jitcore.passes.analysis.loops import chain, counter, defined_in, has_loops, is_free_of, trip_count
from jitcore.passes.options import Options


def prefetch_rows(function: Function, options: Options) -> Function:
    """For a loop with several stages, such as a softmax's over rows: what its first stage loads, its dearest
    later stage of the same shape prefetches, one iteration ahead. An array that fits a core's cache is left alone.
    """
    for outer in function.body.walk():
        stages = [op for op in outer.body.ops if op.kind is ops.FORALL] if outer.kind is ops.FORALL else []
        if len(stages) < 2 or "lanes" in outer.attrs:
            continue
        first, *later = map(chain, stages)
        alike = [loops for loops in later if _extents(loops) == _extents(first) and "lanes" in loops[-1].attrs]
        if alike and not has_loops(first[-1].body):
            host = max(alike, key=lambda loops: sum(op.kind.cost for op in loops[-1].body.ops))
            _prefetch(outer, first, host, options.at_scale(options.machine.l2_bytes))
    return function


def _extents(loops: list[Op]) -> list[Value]:
    return [x for loop in loops for x in (loop.operands[0], trip_count(loop))]


def _prefetch(outer: Op, first: list[Op], host: list[Op], least_bytes: int) -> None:
    row, body = counter(outer), first[-1].body
    mapping: dict[Var, Value] = {row: row + 1} | dict(zip(map(counter, first), map(counter, host), strict=True))
    computed, target = defined_in(outer).difference(mapping), host[-1].body
    for load in (op for op in body.ops if op.kind is ops.LOAD and all(is_free_of(x, computed) for x in op.operands)):
        array, *index = load.operands
        offset = address(array, index)
        large = interval(byte_size(array.array))[1] >= least_bytes
        if large and row in offset.variables() and offset.slope(counter(first[-1])) == ONE:
            target.ops.insert(0, Op(ops.PREFETCH, [array, *(i.substitute(mapping) for i in index)], {}, load.loc))
