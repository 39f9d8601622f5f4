"""Makes the stages of a row perfect nests, so that its threads can share all their points."""

from __future__ import annotations

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Rewriter
from jitcore.passes.analysis.loops import chain, defined_in, static_trips
from jitcore.passes.gpu.mapping._stages import has_fixed_bounds, stages_of
from jitcore.passes.gpu.placement._host_loops import on_the_host
from jitcore.passes.options import Options


def perfect_stages(function: Function, options: Options) -> Function:
    """Arithmetic between a short loop and a longer one moves into the latter. Otherwise few threads would have work."""
    nests = [op for op in on_the_host(function.body) if op.kind is ops.FORALL]
    outers = [chain(stage)[-1] for nest in nests for stage in stages_of(chain(nest)[-1].body)]
    chosen = list(filter(_has_only_arithmetic_between, outers))
    for outer in chosen:
        *between, inner = outer.body.ops
        outer.body.ops, inner.body.ops = [inner], between + inner.body.ops
    return Rewriter().run(function) if chosen else function  # the copy puts the variables' ages back in order


def _has_only_arithmetic_between(outer: Op) -> bool:
    if outer.kind is not ops.FORALL or outer.results or not outer.body.ops:
        return False
    *between, inner = outer.body.ops
    if inner.kind is not ops.FORALL or not all(isinstance(op.kind, Pure) for op in between):
        return False
    return 0 < (static_trips(outer) or 0) < (static_trips(inner) or 0) and has_fixed_bounds([inner], defined_in(outer))
