"""Reductions of booleans that one element decides."""

from __future__ import annotations

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.ops import Effects
from jitcore.ir.types import BOOL
from jitcore.ir.values import dense, dot
from jitcore.passes.analysis.loops import chain, counter, defined_in, is_free_of, trip_count

_DECISIVE = {"logical_or": True, "argmax": True, "logical_and": False, "argmin": False}


def decisive_item(op: Op) -> bool | None:
    """For a loop that may stop at the first iteration that yields a certain truth value: that value."""
    names = op.attrs.get("combine", ())
    if len(names) != 1 or names[0] not in _DECISIVE or op.results[0].type is not BOOL:
        return None
    loops = chain(op)
    # The first hit has the first position only if the loops go through the positions in order.
    in_order = dot(map(counter, loops), dense(BOOL, [trip_count(loop) for loop in loops]).strides)
    ordered = all(is_free_of(position - in_order, defined_in(op)) for position in loops[-1].body.yields[1:])
    return _DECISIVE[names[0]] if ordered and ops.effects_of(op) <= Effects.READS else None
