"""Runs a loop or branch ahead of itself, to learn what must be known before it starts.

Whatever that does not depend on is dead code in the rehearsal.
"""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.ownership import Ownership
from jitcore.autodiff.refusal import refuse_side_effects
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value


def rehearse(op: Op, main: Rewriter, rehearsal: Rewriter) -> None:
    """Build the op with `rehearsal` where `main` is about to, on copies of the arrays that it writes to."""
    free, ownership = op.free_variables(), Ownership(Region([], [op]))
    arrays = dict.fromkeys(buffers.base(x) for x in free if buffers.is_array(x))
    rehearsal.mapping = dict(main.mapping)
    statements.use_copies(rehearsal, list(filter(ownership.is_overwritten, arrays)), free)
    rehearsal.rewrite([op])


class Silent(Rewriter):
    """For a rehearsal that nobody may notice."""

    def visit(self, op: Op) -> Sequence[Value]:
        refuse_side_effects([op], "in a loop or a branch")
        return [] if buffers.only_reports(op) else self.copy(op)
