"""Builds the loop over tiles for a plan."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from jitcore.ir.builder import Builder
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ONE, ZERO, Value, Var, const, dense, product
from jitcore.passes.cpu.row_tiles.planning import Plan
from jitcore.passes.cpu.row_tiles.statements import RowTile, Statement


class TileLoop:
    """Tiles that need nothing from each other, because each computes for itself the rows around it that it reads."""

    def __init__(self, copier: Rewriter, plan: Plan) -> None:
        self.copier, self.b, self.plan = copier, copier.b, plan
        self.height = plan.height(self.b, copier.value(plan.row_bytes))
        counts = copier.values(statement.rows for statement in plan.statements if plan.halos[statement] == (0, 0))
        self.rows = functools.reduce(functools.partial(self.b.apply, "maximum"), counts, ZERO)
        self.stack = copier.values(plan.statements[0].stack)

    def statements(self) -> Iterator[Statement]:
        """Each in turn, with what is built meanwhile located at it."""
        outer = self.b.loc
        for statement in self.plan.statements:
            self.b.loc = statement.op.loc
            yield statement
        self.b.loc = outer

    def build(self) -> list[Value]:
        b, copier = self.b, self.copier
        chunks = tiles = b.ceil_divide(self.rows, self.height) * product(self.stack)
        for statement in self.statements():
            chunks = statement.limit_chunks(copier, chunks)
        for statement in self.statements():
            statement.prepare(copier, chunks, tiles)
        each = ONE if chunks == tiles else b.ceil_divide(tiles, chunks)
        whole = {array: copier.value(array) for array in self.plan.scratch}

        def chunk(k: Value) -> None:
            scratch = {array: self.allocate(array) for array in whole}
            for statement in self.statements():
                statement.begin_chunk(copier, k)
            if chunks == tiles:
                self.tile(k, k, scratch)
            else:
                b.serial(0, b.apply("minimum", each, tiles - k * each), lambda n: self.tile(k, k * each + n, scratch))

        b.forall(0, chunks, chunk)
        copier.mapping.update(whole)
        return [result for statement in self.statements() for result in statement.finish(copier, tiles)]

    def allocate(self, array: Var) -> Value:
        type, (_, axis, (low, high), leading) = array.array.map(self.copier.value), self.plan.scratch[array]
        shape = [ONE if k in leading else n for k, n in enumerate(type.shape)]
        assert axis is not None
        shape[axis] = self.b.apply("minimum", self.height, self.rows) + high - low
        return self.b.alloc(dense(type.element, shape, type.order))

    def tile(self, chunk: Value, number: Value, scratch: dict[Var, Value]) -> None:
        b = self.b
        *leading, down = _digits(b, number, [*self.stack, b.ceil_divide(self.rows, self.height)])
        top = down * self.height
        count = b.apply("minimum", self.height, self.rows - top)
        for array, memory in scratch.items():
            self.copier.mapping[array] = self.window(array, memory, top)
        for statement in self.statements():
            (low, high), rows = self.plan.halos[statement], self.copier.value(statement.rows)
            first = b.apply("maximum", top + low, 0)
            length = b.apply("minimum", count + high + (top - first), rows - first)
            statement.run(self.copier, RowTile(chunk, number, first, b.apply("maximum", length, 0), leading))

    def window(self, array: Var, memory: Value, top: Value) -> Value:
        """A view of the scratch that takes the whole array's indices."""
        type, (_, axis, (low, _), leading) = array.array.map(self.copier.value), self.plan.scratch[array]

        def index(*at: Value) -> list[Value]:
            return [i - (top + low) if k == axis else ZERO if k in leading else i for k, i in enumerate(at)]

        return self.b.view(memory, type.shape, type.order, index)


def _digits(b: Builder, number: Value, extents: Sequence[Value]) -> list[Value]:
    """The point of a box that has this number. Unlike `Builder.unravel`'s, its indices have provable ranges."""
    if len(extents) == 1:
        return [number]
    outer = _digits(b, b.apply("floor_divide", number, extents[-1]), extents[:-1])
    return [*outer, b.apply("remainder", number, extents[-1])]


class SeamedLoop(TileLoop):
    """For updates in place that read their neighbours, whose rows must each run once.

    In a first pass every tile leaves out the rows at its ends that depend on another tile. A second pass does those
    seams, which lie too far apart to depend on each other. Both passes are one piece of code.
    """

    def build(self) -> list[Value]:
        b, count = self.b, self.b.ceil_divide(self.rows, self.height) + 1
        b.serial(0, const(2), lambda sweep: b.forall(0, count, lambda k: self.piece(b.apply("equal", sweep, 1), k)))
        return []

    def piece(self, is_seam: Value, number: Value) -> None:
        b, top = self.b, number * self.height
        for statement in self.statements():
            (below_top, above_bottom), rows = self.plan.insets[statement], self.copier.value(statement.rows)
            first = b.apply("maximum", top + b.select(is_seam, const(-above_bottom), below_top), 0)
            end = b.apply("minimum", top + b.select(is_seam, const(below_top), self.height - above_bottom), rows)
            statement.run(self.copier, RowTile(number, number, first, b.clamp(end - first, 0, self.height)))
