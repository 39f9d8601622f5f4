"""Merges nested loops that walk memory as one: an (n, 3) array is then a single long row."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import ZERO, Value, product
from jitcore.passes.analysis.loops import collapses, counter, trip_count
from jitcore.passes.options import Options


def collapse_loops(function: Function, options: Options) -> Function:
    """Afterwards an index may run past its axis into the next, so no pass that tests dependences may follow."""
    chosen = {op: op.body.ops[0] for op in function.body.walk() if op.kind is ops.FORALL and collapses(op)}
    return _Collapser(chosen).run(function)


class _Collapser(Replacer[Op]):
    def replace(self, op: Op, inner: Op) -> Sequence[Value]:
        loops = [op, inner]
        while loops[-1] in self.chosen:
            loops.append(self.chosen[loops[-1]])
        self.bind(map(counter, loops[:-1]), [ZERO] * (len(loops) - 1))
        count = product(self.b.apply("maximum", n, 0) for n in self.values(map(trip_count, loops)))
        return self.b.forall(0, count, lambda i: self.inline(loops[-1].body, [i]), op.attrs.get("combine", ()))
