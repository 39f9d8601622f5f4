"""Unrolls short inner loops whose length is a constant."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import LocalReplacer
from jitcore.ir.values import Value
from jitcore.passes.analysis.loops import collapses, is_counted, static_trips
from jitcore.passes.analysis.scatters import scatters_widely
from jitcore.passes.options import Options
from jitcore.passes.schedule.verbs.unroll import unrolled

_TINY = 4  # too short to fill a vector, so always unrolled
_SHORT = 16  # unrolled where vectors along it would need a horizontal reduction, or are not possible
_MAX_OPS = 200


def unroll(function: Function, options: Options) -> Function:
    """The loop around such a loop becomes innermost, and so can be vectorised: over points, say, not over x, y, z.

    Extents are constants only where size optimizations made them so, or where the source does.
    """
    chosen: dict[Op, int] = {}
    for op in function.body.ops:
        _size(op, None, chosen)
    return _Unroller(chosen).run(function)


def _size(op: Op, enclosing: Op | None, chosen: dict[Op, int]) -> int:
    """How many ops this becomes, once the loops in it that are worth it are unrolled."""
    size = 1 + sum(
        _size(inner, op if op.kind.is_loop else enclosing, chosen) for region in op.regions for inner in region.ops
    )
    loops = [inner for region in op.regions for inner in region.walk() if inner.kind.is_loop and inner not in chosen]
    # An outermost loop with no other inside stays a loop: it is a kernel of the user's, however small.
    trips = static_trips(op) if (enclosing or loops) and is_counted(op) and not op.attrs.get("checked") else None
    if trips is None or trips * size > _MAX_OPS or "wants" in op.attrs:
        return size
    if loops and not (trips <= _TINY and op.kind is ops.FORALL and all(loop.results for loop in loops)):
        return size
    if trips > (_SHORT if op.results or op.kind is ops.FOR else _TINY):
        return size
    if enclosing and enclosing.kind is ops.FORALL and collapses(enclosing):
        return size  # better still, the two become one long loop
    if enclosing and enclosing.kind is ops.FOR and enclosing.body.ops == [op] and scatters_widely(op):
        return size  # threads can share the nest as long as an iteration has one key, as for each corner of a mesh
    chosen[op] = trips
    return trips * size


class _Unroller(LocalReplacer[int]):
    def replace(self, op: Op, trips: int) -> Sequence[Value]:
        return unrolled(self, op, trips)
