"""Tiled fusion: statements that `fuse_loops` must leave apart run in turn on a tile of rows while it is in the cache.

That joins a stencil with what it reads, a matrix product with what comes before and after it, and a loop over rows
with sums down the columns. An array that only these statements use shrinks to one tile. Stencils that update
arrays in place are joined too, with a second pass over the seams between the tiles.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import fuse
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value
from jitcore.passes.analysis.loops import regions_of
from jitcore.passes.cpu.row_tiles.build_loop import SeamedLoop, TileLoop
from jitcore.passes.cpu.row_tiles.planning import Plan, Planner
from jitcore.passes.options import Options
from jitcore.passes.simplify.dce import dce


def fuse_bands(function: Function, options: Options) -> Function:
    """For the CPU. Tiles depend on extents alone, so any number of threads gives the same bits."""
    regions = [region for region in regions_of(function.body) if _has_candidates(region)]
    if not regions:
        return function
    planner, plans, taken = Planner(function, options), dict[Op, Plan](), set[Region]()
    for region in regions:
        for plan in () if region in taken else planner.plans(region):
            plans[plan.statements[0].op] = plan
            taken.update(inner for x in plan.statements for body in x.op.regions for inner in regions_of(body))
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
                done.update(plan.before, plan.after, (statement.op for statement in plan.statements))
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
        return {x.op for plan in self.plans.values() for x in plan.statements if x.op.kind is ops.MATMUL}

    def replace(self, plan: Plan) -> None:
        b, outer, fused = self.b, self.b.loc, [statement.op for statement in plan.statements]
        super().rewrite(plan.before)
        b.loc = fuse(op.loc for op in fused)
        build = (SeamedLoop if plan.insets else TileLoop)(self, plan).build
        notes = {key: value for key, value in fused[0].attrs.items() if key == "apart"}
        results = build() if self.in_kernel else b.kernel(build, **notes)
        self.bind([result for op in fused if op.kind is ops.FORALL for result in op.results], results)
        b.loc = outer
        super().rewrite(plan.after)
