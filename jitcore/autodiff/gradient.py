"""Reverse mode: from the adjoints of a region's yields to those of its arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.activity import Activity
from jitcore.autodiff.custom import CUSTOM
from jitcore.autodiff.derivatives import NanCheck, nan_check
from jitcore.autodiff.normalize.pipeline import normalize
from jitcore.autodiff.reverse.checkpoints import with_checkpoints
from jitcore.autodiff.reverse.sweep import Reversal, Sweep
from jitcore.autodiff.rules import control, maps, memory, products
from jitcore.autodiff.rules.inverses import with_shared_inverses
from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.values import Value

_REVERSALS: dict[ops.OpKind, type[Reversal]] = {
    ops.MAP: maps.Map,
    ops.ASSIGN: maps.Assign,
    ops.FORALL: maps.Reduction,
    ops.IF: control.Branch,
    ops.FOR: control.Loop,
    CUSTOM: control.Pullback,
    ops.LOAD: memory.Load,
    ops.STORE: memory.Store,
    ops.REINTERPRET: memory.Reshape,
    ops.MATMUL: products.Matmul,
}


def pull_back(
    b: Builder, region: Region, args: Sequence[Value], seed: Callable[[list[Value]], Sequence[Value | None]]
) -> tuple[list[Value], list[Value]]:
    """Build the region's yields for these arguments, and the adjoints of those. `seed` gives the yields' adjoints.

    Whatever else the region uses is held constant. Each adjoint that is an array is new. Raises `NotDifferentiable`.
    """
    region, loc = with_checkpoints(with_shared_inverses(normalize(region, for_tapes=True))), b.loc
    sweep = Sweep(b, Activity(region), _REVERSALS)
    sweep.primal.bind(region.args, args)
    steps = sweep.forward(region)
    values, b.loc = sweep.primal.values(region.yields), loc
    seeds = seed(values)
    sweep.primal.replaying = True
    for output, adjoint in zip(region.yields, seeds, strict=False):
        sweep.add(output, adjoint)
    if check := nan_check.get():
        _backward_with_checks(sweep, region, steps, check)
    else:
        sweep.backward(region.ops, steps)
    b.loc = loc
    gradients: list[Value] = []
    for arg in region.args:
        gradient = sweep.finished_or_zero(arg)
        is_made = producer(gradient, ops.MAP) or producer(gradient, ops.MATMUL)
        is_new = is_made and gradient not in (*gradients, *seeds)
        gradients.append(gradient if is_new or not buffers.is_array(arg) else statements.copy(b, gradient))
    return values, gradients


def _backward_with_checks(sweep: Sweep, region: Region, steps: dict[Op, Reversal], check: NanCheck) -> None:
    """Formulas check themselves, but opposite infinities also meet in sums. A NaN in the result excuses them all."""
    b = sweep.b
    outputs = sweep.primal.values(x for x in region.yields if x in sweep.activity)
    is_clean = b.all(b.apply("logical_not", statements.has_nan(b, x)) for x in outputs)
    for op in reversed(region.ops):
        sweep.backward([op], steps)
        for variable in op.free_variables() if sweep.activity.affects(op) else ():
            if variable in sweep.activity:
                check(b.apply("logical_not", b.all([is_clean, sweep.has_nan(buffers.base(variable))])))
