"""Runs a loop or branch ahead of itself, to learn what must be known before it starts.

Whatever that does not depend on is dead code in the rehearsal.
"""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.autodiff import buffers
from jitcore.autodiff.ownership import Ownership
from jitcore.autodiff.refusal import NotDifferentiable
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value


def rehearse(op: Op, main: Rewriter, rehearsal: Rewriter) -> None:
    """Build the op with `rehearsal` where `main` is about to, on copies of the arrays that it writes to."""
    free, ownership = op.free_variables(), Ownership(Region([], [op]))
    arrays = dict.fromkeys(buffers.base(x) for x in free if buffers.is_array(x))
    rehearsal.mapping = dict(main.mapping)
    buffers.use_copies(rehearsal, list(filter(ownership.is_overwritten, arrays)), free)
    rehearsal.rewrite([op])


class Silent(Rewriter):
    """For a rehearsal that nobody may notice."""

    def visit(self, op: Op) -> Sequence[Value]:
        if buffers.has_side_effect(op):
            refuse_side_effects(op)
        return [] if buffers.only_reports(op) else self.copy(op)


def refuse_side_effects(op: Op) -> None:
    """For a loop or branch that will run more than once."""
    for inner in filter(buffers.has_side_effect, op.walk()):
        what = f"{inner.attrs['name']}, a call with side effects, in a loop or a branch"
        raise NotDifferentiable(inner, what, "call it beforehand, and pass in what it gives")
