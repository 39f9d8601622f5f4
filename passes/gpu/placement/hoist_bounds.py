"""Moves the arithmetic that a step has put before a kernel's nest out of the kernel."""

from __future__ import annotations

from jitcore.ir import ops
from jitcore.ir.graph import Function
from jitcore.ir.ops.elementwise import Pure
from jitcore.passes.analysis.loops import regions_of
from jitcore.passes.options import Options


def hoist_bounds(function: Function, options: Options) -> Function:
    """The host needs the bounds for the launch, and only a kernel that is one nest can go to the device."""
    for region in regions_of(function.body):
        for kernel in [op for op in region.ops if op.kind is ops.KERNEL and "steps" in op.attrs]:
            while kernel.body.ops and isinstance(kernel.body.ops[0].kind, Pure):
                region.ops.insert(region.ops.index(kernel), kernel.body.ops.pop(0))
    return function
