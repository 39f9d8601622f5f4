"""Tidies a region in place: dead code goes, and sizes are computed as far out as they can be."""

from __future__ import annotations

from jitcore.autodiff.custom import CUSTOM
from jitcore.ir import ops
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.values import Var


def prune(region: Region, *, routines_can_fail: bool = True) -> set[Var]:
    """Remove the ops that nothing needs. Gives the variables that the others use."""
    used, kept = {variable for value in region.yields for variable in value.variables()}, []
    for op in reversed(region.ops):
        is_idle = not ops.effects_of(op) & ~ops.Effects.READS
        is_idle = is_idle or (not routines_can_fail and (isinstance(op.kind, ops.Routine) or op.kind is CUSTOM))
        if not (is_idle and used.isdisjoint(op.results)):
            kept.append(op)
            used.update(op.uses(), *map(prune, op.regions))
    region.ops = kept[::-1]
    return used


def hoist_sizes(region: Region) -> None:
    """With symbolic sizes the extents of slices are computed where they are used, but a tape needs them beforehand."""
    result: list[Op] = []
    for op in region.ops:
        for inner in op.regions:
            hoist_sizes(inner)
            varying, kept = set(inner.args), []
            for nested in inner.ops:
                is_size = isinstance(nested.kind, Pure) and nested.result.scalar.kind in "bi"
                if is_size and nested.result.declared is None and varying.isdisjoint(nested.uses()):
                    result.append(nested)
                else:
                    kept.append(nested)
                    varying.update(nested.results)
            inner.ops = kept
        result.append(op)
    region.ops = result
