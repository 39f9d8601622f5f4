"""Takes the reductions along rows out of a nest that also reduces down columns, as `a.sum(0) + a.sum(1)` does."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import Effects
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value, dense
from jitcore.passes.analysis.column_reductions import column_reductions, cuts_across_rows
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import backward_slice, chain, counter
from jitcore.passes.loop.nest_results import result_shape
from jitcore.passes.options import Options


def split_column_nests(function: Function, options: Options) -> Function:
    """Runs before loop fusion, which would join the two kinds so that neither could walk its array in order.

    The reductions along rows go into a nest of their own, which can then join the loop that makes those rows.
    """
    aliases, chosen, inner = Aliases(function), dict[Op, list[Op]](), set[Op]()
    for op in function.body.walk():
        if op.kind is ops.FORALL and op not in inner and (found := _row_reductions(op, aliases)):
            chosen[op] = found
            inner.update(op.walk())
    return _Splitter(chosen).run(function)


def _row_reductions(nest: Op, aliases: Aliases) -> list[Op]:
    """The reductions that walk a row of their own for each result, and need nothing that the nest stores or reduces."""
    loops = chain(nest)
    reductions = [op for op in loops[-1].body.ops if op.kind is ops.FORALL and op.results]
    if len(reductions) < 2 or ops.may_raise(nest) or not column_reductions(nest):
        return []

    def can_leave(op: Op) -> bool:
        indices = (i for access in accesses_in([op]) for i in access.at or ())
        inputs = backward_slice(loops[-1].body, op.free_variables())
        if ops.effects_of(op) > Effects.READS or any(x.regions or x.kind is ops.ALLOC for x in inputs):
            return False
        has_own_row = any(counter(loops[0]) in i.variables() for i in indices)
        return has_own_row and not aliases.may_any_alias(read_by([*inputs, op]), written_by([nest]))

    return [op for op in reductions if not cuts_across_rows(op, loops) and can_leave(op)]


class _Splitter(Replacer[list[Op]]):
    def __init__(self, chosen: dict[Op, list[Op]]) -> None:
        super().__init__(chosen)
        self.stored: dict[Op, tuple[list[Value], list[Op]]] = {}  # a reduction's arrays, and the loops around it

    def visit(self, op: Op) -> Sequence[Value]:
        if op not in self.stored:
            return super().visit(op)
        arrays, loops = self.stored[op]
        return [self.b.load(array, self.values(map(counter, loops))) for array in arrays]

    def replace(self, nest: Op, reductions: list[Op]) -> Sequence[Value]:
        b, loops, shape = self.b, chain(nest), result_shape(self, nest)
        results = [result for op in reductions for result in op.results]
        arrays = {result: b.alloc(dense(result.scalar, shape)) for result in results}

        def reduce(*at: Value) -> None:
            self.bind(map(counter, loops), at)
            self.rewrite(backward_slice(loops[-1].body, results))
            for result, array in arrays.items():
                b.store(self.value(result), array, at)

        b.nest(shape, reduce)
        self.stored |= {op: ([arrays[result] for result in op.results], loops) for op in reductions}
        return self.copy(nest)
