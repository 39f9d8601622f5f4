"""`vectorize`."""

from __future__ import annotations

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op
from jitcore.ir.types import BOOL, I64, ScalarType
from jitcore.ir.values import Var, product, static
from jitcore.passes.analysis.lanes import diverges, mask_reductions, varying_in
from jitcore.passes.analysis.loops import is_counted, trip_count
from jitcore.passes.schedule.names import loops_in, name_of
from jitcore.passes.schedule.transform import (
    Edit,
    Illegal,
    Scope,
    Transform,
    can_run_twice,
    error_kinds,
    require_independent,
)

MAX_LANES = 64  # so that a mask fits an integer register
_MAX_ARRAY, _MAX_SCRATCH = 64, 256  # elements, of one array and of all, that each lane gets a copy of on the stack


class Vectorize(Transform):
    """Sets `lanes`, and `width`: the lanes in one register. The code generator widens the loop's body to match.

    The loop may have others inside. Those then run in step, for all lanes at once.
    """

    usage = "vectorize LOOP LANES"
    reshapes = False

    def __init__(self, scope: Scope, loop: Op, lanes: int) -> None:
        require_independent(loop)
        if not 2 <= lanes <= MAX_LANES or lanes & (lanes - 1):
            raise Illegal(f"the lanes must be a power of two from 2 to {MAX_LANES}")
        if other := next((op for op in (*scope.around(loop), *loop.walk()) if "lanes" in op.attrs), None):
            raise Illegal(f"{name_of(other)} is vectorised already, and lanes do not nest")
        self.scope, self.loop, self.lanes, self.varying = scope, loop, lanes, varying_in(loop)
        if reason := obstacle(loop, self.varying, scope.aliases):
            raise Illegal(reason)

    def rewrite(self) -> dict[Op, Edit]:
        loop, lanes = self.loop, self.lanes
        width = self.scope.options.machine.vector_bits // max(element_bits(loop, self.varying))
        loop.attrs |= {"lanes": lanes, "width": min(width, lanes)}
        if _raises_after_waiting(loop):
            loop.attrs["retry"] = True  # if some lanes take very long, those before them run again alone
        elif interval(trip_count(loop))[0] >= lanes and can_run_twice(loop, self.scope.aliases):
            loop.attrs["overlap"] = True  # the last vector may step back to fit
        return {}


def _raises_after_waiting(loop: Op) -> bool:
    """Whether a lane may reach a check only once the others have left an open loop, which they might never do."""
    inner = list(loop.body.walk())
    for position, waited in enumerate(inner):
        if waited.kind is ops.LOOP:
            around = [op for op in inner[:position] if op.kind.is_loop and waited in op.walk()]
            later = {*inner[position:], *(op for outer in around for op in outer.walk())} - set(waited.walk())
            if any(op.kind is ops.CHECK for op in later):
                return True
    return False


def obstacle(loop: Op, varying: set[Var], aliases: Aliases) -> str | None:
    """Why a `forall` cannot run in lanes, if it cannot."""
    if error_kinds(loop) > 1:
        return "it may raise errors of several kinds"
    if _raises_after_waiting(loop) and not can_run_twice(loop, aliases):
        return "it updates an array, and may raise after a loop that need not end"
    scratch = 0
    for op in loop.body.walk():
        if op.kind is ops.ALLOC:
            size = static(product(op.result.array.shape))
            if size is None or size > _MAX_ARRAY or (scratch := scratch + size) > _MAX_SCRATCH:
                return "it needs a large scratch array"
        elif not op.kind.runs_in_lanes:
            return f"it contains a {op.kind.name}"
        elif is_counted(op) and diverges(op, varying):
            return "the length of a loop inside differs between iterations"
    return None


def busiest_ops(loop: Op) -> list[Op]:
    """Where there are loops inside, the time goes there."""
    nested = [op for outer, depth in loops_in(loop.body) if depth == 0 for op in outer.walk()]
    return nested or list(loop.body.walk())


def element_bits(loop: Op, varying: set[Var]) -> set[int]:
    """The sizes of the elements that the loop's vectors hold."""
    inner = busiest_ops(loop)
    wide = varying - {loop.body.yields[k] for k in mask_reductions(loop)}
    if any(op.kind.is_loop for op in inner):
        wide -= {op.result for op in inner if op.kind is ops.CAST and op.result.type is I64}
    types = {x.type for op in inner for x in op.results if x in wide and isinstance(x.type, ScalarType)}
    arrays = {access.array for op in inner if op.kind.effects for access in op.kind.accesses(op)}
    return set(map(_bits, types - {BOOL} | {x.array.element for x in arrays})) or {64}


def _bits(type: ScalarType) -> int:
    return max(32 * (type.kind == "f"), type.dtype.itemsize * (4 if type.kind == "c" else 8))
