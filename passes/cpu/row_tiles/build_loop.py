"""Builds the loop over bands for a plan."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ONE, ZERO, Value, Var, const, dense
from jitcore.passes.cpu.row_tiles.planning import Plan
from jitcore.passes.cpu.row_tiles.stages import Band, Stage


class BandLoop:
    """Bands that need nothing from each other, because each computes for itself the rows around it that it reads."""

    def __init__(self, copier: Rewriter, plan: Plan) -> None:
        self.copier, self.b, self.plan = copier, copier.b, plan
        self.height = plan.height(self.b, copier.value(plan.row_bytes))
        counts = copier.values(stage.rows for stage in plan.stages if plan.halos[stage] == (0, 0))
        self.rows = functools.reduce(functools.partial(self.b.apply, "maximum"), counts, ZERO)

    def stages(self) -> Iterator[Stage]:
        """Each in turn, with what is built meanwhile located at it."""
        outer = self.b.loc
        for stage in self.plan.stages:
            self.b.loc = stage.op.loc
            yield stage
        self.b.loc = outer

    def build(self) -> list[Value]:
        b, copier = self.b, self.copier
        chunks = bands = b.ceil_divide(self.rows, self.height)
        for stage in self.stages():
            chunks = stage.limit_chunks(copier, chunks)
        for stage in self.stages():
            stage.prepare(copier, chunks, bands)
        each = ONE if chunks == bands else b.ceil_divide(bands, chunks)
        whole = {array: copier.value(array) for array in self.plan.scratch}

        def chunk(k: Value) -> None:
            scratch = {array: self.allocate(array) for array in whole}
            for stage in self.stages():
                stage.begin_chunk(copier, k)
            if chunks == bands:
                self.band(k, k, scratch)
            else:
                b.serial(0, b.apply("minimum", each, bands - k * each), lambda n: self.band(k, k * each + n, scratch))

        b.forall(0, chunks, chunk)
        copier.mapping.update(whole)
        return [result for stage in self.stages() for result in stage.finish(copier, bands)]

    def allocate(self, array: Var) -> Value:
        type, (axis, (low, high)) = array.array.map(self.copier.value), self.plan.scratch[array]
        shape = list(type.shape)
        shape[axis] = self.b.apply("minimum", self.height, self.rows) + high - low
        return self.b.alloc(dense(type.element, shape, type.order))

    def band(self, chunk: Value, number: Value, scratch: dict[Var, Value]) -> None:
        b, top = self.b, number * self.height
        count = b.apply("minimum", self.height, self.rows - top)
        for array, memory in scratch.items():
            self.copier.mapping[array] = self.window(array, memory, top)
        for stage in self.stages():
            (low, high), rows = self.plan.halos[stage], self.copier.value(stage.rows)
            first = b.apply("maximum", top + low, 0)
            length = b.apply("minimum", count + high + (top - first), rows - first)
            stage.run(self.copier, Band(chunk, number, first, b.apply("maximum", length, 0)))

    def window(self, array: Var, memory: Value, top: Value) -> Value:
        """A view of the scratch that takes the whole array's indices."""
        type, (axis, (low, _)) = array.array.map(self.copier.value), self.plan.scratch[array]

        def index(*at: Value) -> list[Value]:
            return [i - (top + low) if k == axis else i for k, i in enumerate(at)]

        return self.b.view(memory, type.shape, type.order, index)


class SeamedLoop(BandLoop):
    """For updates in place that read their neighbours, whose rows must each run once.

    In a first pass every band leaves out the rows at its ends that depend on another band. A second pass does those
    seams, which lie too far apart to depend on each other. Both passes are one piece of code.
    """

    def build(self) -> list[Value]:
        b, count = self.b, self.b.ceil_divide(self.rows, self.height) + 1
        b.serial(0, const(2), lambda turn: b.forall(0, count, lambda k: self.piece(b.apply("equal", turn, 1), k)))
        return []

    def piece(self, is_seam: Value, number: Value) -> None:
        b, top = self.b, number * self.height
        for stage in self.stages():
            (below_top, above_bottom), rows = self.plan.insets[stage], self.copier.value(stage.rows)
            first = b.apply("maximum", top + b.select(is_seam, const(-above_bottom), below_top), 0)
            end = b.apply("minimum", top + b.select(is_seam, const(below_top), self.height - above_bottom), rows)
            stage.run(self.copier, Band(number, number, first, b.clamp(end - first, 0, self.height)))
