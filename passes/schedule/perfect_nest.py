"""Loops that follow one another inwards, with nothing between them that could not go inside."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import backward_slice, counter
from jitcore.passes.schedule.names import name_of
from jitcore.passes.schedule.transform import Illegal, require_independent


class PerfectNest:
    """`loops` are outermost first. `between` holds the arithmetic and loads that were hoisted out of the inner ones."""

    def __init__(self, loops: Sequence[Op], aliases: Aliases) -> None:
        self.loops, self.between = list(loops), list[Op]()
        for outer, inner in itertools.pairwise(loops):
            if inner not in outer.body.ops:
                raise Illegal(f"{name_of(inner)} is not directly inside {name_of(outer)}")
            for loop in (outer, inner):
                if loop.results:
                    require_independent(loop)
            before = outer.body.ops[:-1]
            if not _only_runs(outer, inner) or (before and aliases.may_any_alias(read_by(before), written_by([outer]))):
                raise Illegal(f"{name_of(outer)} does more than run {name_of(inner)}")
            self.between += before

    def bounding(self, loop: Op) -> list[Op]:
        """The ops of `between` that compute the loop's bounds."""
        return backward_slice(Region(ops=self.between), (x for bound in loop.operands for x in bound.variables()))

    def require_bounds_known(self, loop: Op, outside: Sequence[Op]) -> None:
        """Raise `Illegal` unless the loop's bounds can be computed from the counters of `outside` alone."""
        needed = self.bounding(loop)
        if any(op.kind is ops.LOAD for op in needed):
            raise Illegal(f"the length of {name_of(loop)} is read from an array")
        used = {x for op in (*needed, loop) for operand in op.operands for x in operand.variables()}
        for other in self.loops:
            if counter(other) in used and other not in outside:
                raise Illegal(f"the length of {name_of(loop)} depends on {name_of(other)}")

    def bounds(self, r: Rewriter, loop: Op) -> list[Value]:
        r.rewrite(self.bounding(loop))
        return r.values(loop.operands)

    def body(self, r: Rewriter) -> list[Value]:
        """Build one iteration of the innermost loop. All the counters must be bound."""
        r.rewrite([*self.between, *self.loops[-1].body.ops])
        return r.values(self.loops[-1].body.yields)


def _only_runs(outer: Op, inner: Op) -> bool:
    *before, last = outer.body.ops
    same_results = outer.body.yields == inner.results and outer.attrs.get("combine") == inner.attrs.get("combine")
    return last is inner and same_results and all(op.kind is ops.LOAD or isinstance(op.kind, Pure) for op in before)
