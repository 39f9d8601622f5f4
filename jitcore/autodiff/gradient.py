"""Differentiates a region."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.autodiff import buffers
from jitcore.autodiff.activity import Activity
from jitcore.autodiff.normalize import normalize
from jitcore.autodiff.reverse.sweep import Reversal, Sweep
from jitcore.autodiff.rules import control, maps, memory_matmul
from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Region, producer
from jitcore.ir.values import Value, const

_REVERSALS: dict[ops.OpKind, type[Reversal]] = {
    ops.MAP: maps.Map,
    ops.ASSIGN: maps.Assign,
    ops.FORALL: maps.Reduction,
    ops.IF: control.Branch,
    ops.FOR: control.Loop,
    ops.LOAD: memory_matmul.Load,
    ops.STORE: memory_matmul.Store,
    ops.REINTERPRET: memory_matmul.Reshape,
    ops.MATMUL: memory_matmul.Matmul,
}


def value_and_gradients(b: Builder, region: Region, args: Sequence[Value]) -> tuple[Value, list[Value]]:
    """Build the region's one real number for these arguments, and its derivative by each of them.

    Whatever else the region uses is held constant. Each array that is returned is new. The region is used up.
    Raises `NotDifferentiable`.
    """
    region, loc = normalize(region), b.loc
    sweep = Sweep(b, Activity(region), _REVERSALS)
    sweep.primal.bind(region.args, args)
    steps = sweep.forward(region)
    (output,) = region.yields
    value = sweep.primal.value(output)
    sweep.primal.replaying = True
    sweep.add(output, const(1, output.scalar))
    sweep.backward(region, steps)
    b.loc = loc
    gradients: list[Value] = []
    for arg in region.args:
        gradient = sweep.finished_or_zero(arg)
        is_new = (producer(gradient, ops.MAP) or producer(gradient, ops.MATMUL)) and gradient not in gradients
        gradients.append(gradient if is_new or not buffers.is_array(arg) else buffers.copy(b, gradient))
    return value, gradients
