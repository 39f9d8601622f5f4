"""Band fusion: statements that `fuse_loops` must leave apart take turns on a band of rows while it is in the cache.

That joins a stencil with what it reads, a matrix product with what comes before and after it, and a loop over rows
with sums down the columns. An array that only these statements use shrinks to one band.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import fuse
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ONE, ZERO, Value, Var, dense
from jitcore.passes.analysis.loops import regions_of
from jitcore.passes.bands.planning import Plan, Planner
from jitcore.passes.bands.stages import Band, Stage
from jitcore.passes.dce import dce
from jitcore.passes.options import Options


def fuse_bands(function: Function, options: Options) -> Function:
    """For the CPU. Bands depend on extents alone, so any number of threads gives the same bits."""
    regions = [region for region in regions_of(function.body) if _has_candidates(region)]
    if not regions:
        return function
    planner, plans, taken = Planner(function, options), dict[Op, Plan](), set[Region]()
    for region in regions:
        for plan in () if region in taken else planner.plans(region):
            plans[plan.stages[0].op] = plan
            taken.update(inner for stage in plan.stages for body in stage.op.regions for inner in regions_of(body))
    return dce(_Fuser(plans).run(function), options) if plans else function


def _has_candidates(region: Region) -> bool:
    kinds = [op.kind for op in region.ops]
    return ops.MATMUL in kinds or kinds.count(ops.FORALL) > 1


class _Fuser(Rewriter):
    def __init__(self, plans: dict[Op, Plan]) -> None:
        super().__init__()
        self.plans = plans
        self.in_kernel = False

    def rewrite(self, sequence: Iterable[Op]) -> None:
        done: set[Op] = set()
        for op in sequence:
            if plan := self.plans.get(op):
                done.update(plan.before, plan.after, (stage.op for stage in plan.stages))
                self.replace(plan)
            elif op not in done:
                super().rewrite([op])

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.products:
            return [self.b.alloc(op.result.array.map(self.value))]
        outer, self.in_kernel = self.in_kernel, self.in_kernel or op.kind is ops.FORALL
        results = self.copy(op)
        self.in_kernel = outer
        return results

    @functools.cached_property
    def products(self) -> set[Op]:
        return {stage.op for plan in self.plans.values() for stage in plan.stages if stage.op.kind is ops.MATMUL}

    def replace(self, plan: Plan) -> None:
        b, outer, statements = self.b, self.b.loc, [stage.op for stage in plan.stages]
        super().rewrite(plan.before)
        b.loc = fuse(op.loc for op in statements)
        build = _BandLoop(self, plan).build
        notes = {key: value for key, value in statements[0].attrs.items() if key == "apart"}
        results = build() if self.in_kernel else b.kernel(build, **notes)
        self.bind([result for op in statements if op.kind is ops.FORALL for result in op.results], results)
        b.loc = outer
        super().rewrite(plan.after)


class _BandLoop:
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
