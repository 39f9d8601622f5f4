"""`merge`."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ZERO, Value, product
from jitcore.passes.analysis.loops import collapses, counter
from jitcore.passes.schedule.names import name_of
from jitcore.passes.schedule.perfect_nest import PerfectNest
from jitcore.passes.schedule.transform import Edit, Scope, Transform, iterations, loop_like


class Merge(Transform):
    """Nested loops become one, under the name of the first. The iterations keep their order.

    Where they walk memory as one row, no division is needed: an index simply runs past its axis into the next. The
    kernel then gets the attribute `flat`, and no test of dependences may follow.
    """

    usage = "merge LOOP LOOP..."

    def __init__(self, scope: Scope, *loops: Op) -> None:
        self.kernel, self.nest = scope.kernel, PerfectNest(loops, scope.aliases)
        for loop in loops:
            self.nest.require_bounds_known(loop, [])

    def rewrite(self) -> dict[Op, Edit]:
        loops = self.nest.loops
        flat = all(loop.kind is ops.FORALL and collapses(loop) for loop in loops[:-1])
        if flat:
            self.kernel.attrs["flat"] = True
        return {loops[0]: self.flattened if flat else self.divided}

    def flattened(self, r: Rewriter) -> Sequence[Value]:
        *outer, last = loops = self.nest.loops
        r.bind(map(counter, outer), [ZERO] * len(outer))
        count = product(self.counts(r))
        return loop_like(r.b, last, name_of(loops[0]), ZERO, count, lambda i: r.inline(last.body, [i]))

    def divided(self, r: Rewriter) -> Sequence[Value]:
        b, loops, counts = r.b, self.nest.loops, self.counts(r)

        def body(k: Value) -> Sequence[Value]:
            for loop, i in zip(loops, b.unravel(k, counts), strict=True):
                r.mapping[counter(loop)] = r.value(loop.operands[0]) + i
            return self.nest.body(r)

        model = next((loop for loop in loops if loop.kind is ops.FOR), loops[-1])
        return loop_like(b, model, name_of(loops[0]), ZERO, product(counts), body)

    def counts(self, r: Rewriter) -> list[Value]:
        """Two negative counts must not make a positive one."""
        return [r.b.apply("maximum", iterations(r.b, *self.nest.bounds(r, loop)), 0) for loop in self.nest.loops]
