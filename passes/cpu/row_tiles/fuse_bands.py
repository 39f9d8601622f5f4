"""Tiled fusion: statements that `fuse_loops` must leave apart run in turn on a tile of rows while it is in the cache.

That joins a stencil with what it reads, a matrix product with what comes before and after it, and a loop over rows
with sums down the columns. An array that only these statements use shrinks to one tile. Stencils that update
arrays in place are joined too, with a second pass over the seams between the tiles.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import buffer_of
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import fuse
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import ArrayType
from jitcore.ir.values import TRUE, Value, Var
from jitcore.passes.analysis.loops import regions_of
from jitcore.passes.cpu.row_tiles.build_loop import SeamedLoop, TileLoop
from jitcore.passes.cpu.row_tiles.planning import Plan, Planner
from jitcore.passes.cpu.row_tiles.products import Product, Setting
from jitcore.passes.options import Options
from jitcore.passes.simplify.dce import dce
from jitcore.passes.versions import allows_versions, choose_version, unusual_regions


def fuse_bands(function: Function, options: Options) -> Function:
    """For the CPU. Tiles depend on extents alone, so any number of threads gives the same bits.

    Where only the run can tell whether a product's extents suit tiles, the statements get two versions.
    """
    function, fallbacks = _fuse(function, [function.body], options, may_test=allows_versions(options))
    return _fuse(function, fallbacks, options, may_test=False)[0]


def _fuse(
    function: Function, roots: Sequence[Region], options: Options, *, may_test: bool
) -> tuple[Function, list[Region]]:
    """Also gives the regions that hold statements as they were, for when a test fails."""
    regions = [region for root in roots for region in regions_of(root) if _has_candidates(region)]
    if not regions:
        return function, []
    planner, unusual = Planner(function, options), unusual_regions(function.body)

    def plan(*, beside_blas: bool) -> dict[Op, Plan]:
        plans, taken = dict[Op, Plan](), set[Region]()
        for region in regions:
            setting = Setting(options, may_test and region not in unusual, beside_blas)
            for found in () if region in taken else planner.plans(region, setting):
                plans[found.statements[0].op] = found
                taken.update(inner for x in found.statements for body in x.op.regions for inner in regions_of(body))
        return plans

    plans = plan(beside_blas=False)
    products = {x.op: x for found in plans.values() for x in found.statements if isinstance(x, Product)}
    usual = (op for region in regions if region not in unusual for op in region.ops)
    calls_blas = any(op.kind is ops.MATMUL and op not in products for op in usual)
    if calls_blas and not all(x.is_small for x in products.values()):
        plans = plan(beside_blas=True)
    fuser = _Fuser(plans)
    return dce(fuser.run(function), options) if plans else function, fuser.fallbacks


def _has_candidates(region: Region) -> bool:
    kinds = [op.kind for op in region.ops]
    return ops.MATMUL in kinds or kinds.count(ops.FORALL) > 1


class _Fuser(Rewriter):
    def __init__(self, plans: dict[Op, Plan]) -> None:
        super().__init__()
        self.plans = plans
        self.in_kernel = False
        self.fallbacks: list[Region] = []

    def rewrite(self, sequence: Iterable[Op]) -> None:
        done: set[Op] = set()
        for op in sequence:
            if plan := self.plans.get(op):
                done.update(plan.before, plan.after, (statement.op for statement in plan.statements))
                self.replace(plan)
            elif op not in done:
                super().rewrite([op])

    def visit(self, op: Op) -> Sequence[Value]:
        outer, self.in_kernel = self.in_kernel, self.in_kernel or op.kind is ops.FORALL
        results = self.copy(op)
        self.in_kernel = outer
        return results

    def replace(self, plan: Plan) -> None:
        b, outer, fused = self.b, self.b.loc, [statement.op for statement in plan.statements]
        # What depends on whether the statements run in tiles: the products, the scratch, and the views of those.
        own = {op.result for op in fused if op.kind is ops.MATMUL} | set(plan.scratch)
        arrays = [op for op in plan.before if any(x in own for x in _buffers(op))]
        super().rewrite(op for op in plan.before if op not in arrays)
        b.loc = fuse(op.loc for op in fused)
        results = [result for op in fused for result in op.results if result not in plan.scratch]

        def in_tiles() -> list[Value]:
            for op in arrays:
                if op.kind is ops.MATMUL:
                    self.mapping[op.result] = b.alloc(op.result.array.map(self.value))
                else:
                    Rewriter.rewrite(self, [op])
            build = (SeamedLoop if plan.insets else TileLoop)(self, plan).build
            notes = {key: value for key, value in fused[0].attrs.items() if key == "apart"}
            totals = build() if self.in_kernel else b.kernel(build, **notes)
            self.bind([result for op in fused if op.kind is ops.FORALL for result in op.results], totals)
            return self.values(results)

        def as_they_were() -> list[Value]:
            self.fallbacks.append(b.region)
            Rewriter.rewrite(self, sorted({*arrays, *fused}, key=plan.stretch.index))
            return self.values(results)

        suits = b.all(statement.condition(self) for statement in plan.statements)
        if suits == TRUE:
            in_tiles()
        else:
            choose_version(self, suits, "products that suit tiles", (in_tiles, as_they_were), results, is_usual=True)
            super().rewrite(op for op in arrays if op.kind.alias is ops.Alias.VIEW and buffer_of(op.result) in results)
        b.loc = outer
        super().rewrite(plan.after)


def _buffers(op: Op) -> list[Var]:
    return [buffer_of(result) for result in op.results if isinstance(result.type, ArrayType)]
