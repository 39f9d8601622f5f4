"""Stream compaction: loops over the set positions of a long mask go through it in blocks, which threads share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, buffer_of
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import BOOL, I64
from jitcore.ir.values import ZERO, Const, Value, const, dense, is_dense, product, static
from jitcore.passes.analysis.dependence import written_by
from jitcore.passes.analysis.loops import contains, counter, regions_of
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

_BLOCK = 2048  # elements, whose positions stay in the nearest cache
_SHORT = 16  # a mask of less than this fraction of a block is left to one plain loop


def compact_masks(function: Function, options: Options) -> Function:
    """Count the set elements of each block, take the prefix sum, and let each block list its own positions in scratch.

    `x[mask]` then needs no list of all positions. A `nonzero` whose list is needed is filled in the same way.
    """
    if not contains(function, ops.NONZERO):
        return function
    aliases, usage, block = Aliases(function), Usage(function), min(max(options.at_scale(_BLOCK), 4), _BLOCK)
    readers: dict[Op, list[Op]] = {}
    for region in regions_of(function.body):
        for position, op in enumerate(region.ops):
            if op.kind is ops.NONZERO and interval(product(op.operands[0].array.shape))[1] > block // _SHORT:
                readers[op] = _readers(op, region.ops[position + 1 :], usage, aliases)
    return _Compactor(readers, block).run(function)


def _readers(nonzero: Op, following: Sequence[Op], usage: Usage, aliases: Aliases) -> list[Op]:
    """The loops that read the list, if all are statements that go once through it while the mask stays as it is."""
    loads, (mask, count) = usage.users[nonzero.result], nonzero.operands
    if not usage.only_elements(nonzero.result) or nonzero.result in usage.written:
        return []
    rows = {load.operands[1] for load in loads}
    loops = [op for op in following if op.kind is ops.FORALL and op.operands == [ZERO, count] and counter(op) in rows]
    if not loops or len(loops) < len(rows) or not all(isinstance(load.operands[2], Const) for load in loads):
        return []
    written = written_by(following[: following.index(loops[-1]) + 1])
    return [] if aliases.may_any_alias([buffer_of(mask)], written) else loops


class _Blocks(NamedTuple):
    mask: Value  # as a vector
    shape: Sequence[Value]
    total: Value  # of the set elements
    starts: Value  # for each block, how many are set before it


class _Compactor(Replacer[list[Op]]):
    def __init__(self, readers: dict[Op, list[Op]], block: int) -> None:
        super().__init__(readers)
        self.block = block
        self.loops: dict[Op, tuple[Value, _Blocks]] = {}  # each with the list that it reads
        self.points: dict[tuple[Value, ...], Sequence[Value]] = {}  # by list and row, the index into the mask

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.loops:
            table, blocks = self.loops[op]

            def body(k: Value, point: Sequence[Value]) -> Sequence[Value]:
                self.points[table, counter(op)] = point
                return self.inline(op.body, [k])

            return self.each_set(blocks, body, op.attrs.get("combine", ()))
        if op.kind is ops.LOAD and (point := self.points.get(tuple(op.operands[:2]))):
            return [point[static(op.operands[2]) or 0]]
        return super().visit(op)

    def replace(self, nonzero: Op, readers: list[Op]) -> Sequence[Value]:
        b, blocks = self.b, self.count_blocks(*self.values(nonzero.operands))
        if readers and self.loops.keys().isdisjoint(readers):
            self.loops |= dict.fromkeys(readers, (nonzero.result, blocks))
            return nonzero.results
        table = b.alloc(nonzero.result.array.map(self.value))

        def store(k: Value, point: Sequence[Value]) -> Sequence[Value]:
            for axis, i in enumerate(point):
                b.store(i, table, [k, axis])
            return []

        self.each_set(blocks, store, ())
        return [table]

    def count_blocks(self, mask: Value, count: Value) -> _Blocks:
        b, shape, source = self.b, mask.array.shape, mask
        if not is_dense(mask.array, range(len(shape))):
            mask = b.alloc(dense(BOOL, shape))
            b.nest(shape, lambda *at: b.store(b.load(source, at), mask, at))
        flat = b.emit(ops.REINTERPRET, [mask], [dense(BOOL, [product(shape)])]).result
        number = b.ceil_divide(product(shape), self.block)
        starts = b.alloc(dense(I64, [number]))

        def add_up(block: Value) -> None:
            first, length = self.span(flat, block)
            (total,) = b.forall(0, length, lambda i: [b.cast(b.load(flat, [first + i]), I64)], ["add"])
            b.store(total, starts, [block])

        def accumulate(block: Value, before: Value) -> list[Value]:
            after = before + b.load(starts, [block])
            b.store(before, starts, [block])
            return [after]

        b.forall(0, number, add_up)
        b.serial(0, number, accumulate, [ZERO])
        return _Blocks(flat, shape, count, starts)

    def span(self, flat: Value, block: Value) -> tuple[Value, Value]:
        first = block * self.block
        return first, self.b.apply("minimum", flat.array.shape[0] - first, self.block)

    def each_set(
        self, blocks: _Blocks, body: Callable[[Value, Sequence[Value]], Sequence[Value]], combine: Sequence[str]
    ) -> Sequence[Value]:
        """`body` takes the number of a set element, and its index."""
        b, kind = self.b, ops.SET_POSITIONS

        def run(block: Value) -> Sequence[Value]:
            (first, length), start = self.span(blocks.mask, block), b.load(blocks.starts, [block])
            positions = b.alloc(dense(kind.POSITION, [const(self.block + kind.SPARE)]))
            found = b.emit(kind, [blocks.mask, first, length, positions], [I64]).result
            found.declared = 0, self.block

            def element(k: Value) -> Sequence[Value]:
                return body(start + k, b.unravel(first + b.cast(b.load(positions, [k]), I64), blocks.shape))

            # The minimum is in case another thread changes the mask.
            return b.forall(0, b.apply("minimum", found, blocks.total - start), element, combine)

        return b.forall(0, blocks.starts.array.shape[0], run, combine)
