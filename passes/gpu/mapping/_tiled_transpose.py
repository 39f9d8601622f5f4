"""Tiles a nest that reads some arrays across their rows, so that every access to device memory is contiguous."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.ops import gpu
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import TRUE, Value, const, dense, is_multiple, product
from jitcore.passes.analysis.loops import counter, defined_in, is_free_of, static_trips
from jitcore.passes.gpu.mapping._access_patterns import Memory, is_straight, offset_of, runs_along, varies_with
from jitcore.passes.gpu.mapping._jam import Jam
from jitcore.passes.gpu.mapping._launches import BLOCK, Space, launch, quotient, rounded_up, shared, unravel

_SHARED_BYTES = 40 << 10  # for the tiles of one block
_NARROW = 16  # along a shorter axis, the cache does as well
_SIDE = gpu.WARP


@dataclass
class Transpose:
    """The `loads` are contiguous along the loop at `axis`, while the rest follows the innermost one."""

    axis: int
    loads: list[Op]


def find_transpose(memory: Memory, loops: Sequence[Op]) -> Transpose | None:
    inner = loops[-1]
    if not is_straight(inner.body):
        return None
    computed = defined_in(inner) - {counter(inner)}
    strided = [
        (op, access)
        for op in inner.body.ops
        if op.kind is ops.LOAD and memory.is_constant(op.operands[0])
        for access in op.kind.accesses(op)
        if varies_with(access, inner) and not runs_along(access, inner)
        if all(is_free_of(value, computed) for value in (offset_of(access), *op.operands))
    ]
    for axis, outer in enumerate(loops[:-1]):
        loads = [op for op, access in strided if runs_along(access, outer)]
        size = _SIDE * (_SIDE + 1) * sum(op.result.scalar.dtype.itemsize for op in loads)
        if 0 < size <= _SHARED_BYTES and min(static_trips(loop) or _NARROW for loop in (outer, inner)) >= _NARROW:
            return Transpose(axis, loads)
    return None


def map_tiles(parent: Rewriter, memory: Memory, loops: Sequence[Op], transpose: Transpose) -> None:
    b, space, side = parent.b, Space(parent, loops), _SIDE
    tiled = (transpose.axis, len(loops) - 1)
    tiles = [rounded_up(b, n, side) if axis in tiled else n for axis, n in enumerate(space.extents)]

    def jam_at(corner: Sequence[Value], places: Sequence[tuple[Value, Value]]) -> Jam:
        """A place beyond the edge repeats the edge, and stores nothing."""
        points, active = [], []
        for place in places:
            offsets, inside = list(corner), TRUE
            for axis, within in zip(tiled, place, strict=True):
                offsets[axis] = corner[axis] * side + within
                if not is_multiple(extent := space.extents[axis], side):
                    inside = b.all([inside, b.apply("less", offsets[axis], extent)])
                    offsets[axis] = b.apply("minimum", offsets[axis], extent - 1)
            points.append(space.at(offsets))
            active.append(inside)
        return Jam(parent, memory, points, active)

    def body(block: Value, thread: Value) -> None:
        corner, fast = unravel(b, block, tiles), b.apply("bitwise_and", thread, side - 1)
        slow = [quotient(b, thread, side) + first for first in range(0, side, BLOCK // side)]
        reading, writing = jam_at(corner, [(fast, k) for k in slow]), jam_at(corner, [(k, fast) for k in slow])
        # The extra column puts the elements of a column in different banks.
        tables = [shared(b, dense(op.result.scalar, [const(side), const(side + 1)])) for op in transpose.loads]
        reading.run(transpose.loads)
        for op, table in zip(transpose.loads, tables, strict=True):
            for k, (value,) in zip(slow, reading.each(op.results), strict=True):
                b.store(value, table, [k, fast])
        b.emit(gpu.BARRIER, width=BLOCK)
        for op, table in zip(transpose.loads, tables, strict=True):
            writing.bind(op.results, [b.load(table, [fast, k]) for k in slow])
        writing.run(op for op in loops[-1].body.ops if op not in transpose.loads)

    launch(b, product(tiles), BLOCK, body, f"transposed in tiles of {side} x {side}")
