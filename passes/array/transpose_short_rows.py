"""Array of structures to structure of arrays, for short rows of unknown length that are read again and again."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value, dense, static
from jitcore.passes.analysis.dependence import written_by
from jitcore.passes.analysis.likely_extents import SHORT_ROW
from jitcore.passes.analysis.loops import defined_in, is_free_of, outermost
from jitcore.passes.options import Options


def transpose_short_rows(function: Function, options: Options) -> Function:
    """Make a transposed copy before a nest over all pairs of points, so that the inner loop's loads are contiguous.

    The nest must not write the array. Rows of a constant length need no copy: their loop is unrolled, and the outer
    points' coordinates stay in registers.
    """
    statements = outermost(function.body, lambda op: op.kind.is_loop and not op.kind.is_sequential)
    chosen = {op: loads for op in statements if (loads := _repeated_loads(op))}
    if not chosen:
        return function
    aliases = Aliases(function)
    for op, loads in chosen.items():
        loads[:] = [x for x in loads if not aliases.may_any_alias(x.operands[0].variables(), written_by([op]))]
    return _Transposer(chosen).run(function)


def _has_short_rows(array: Value) -> bool:
    type = array.array
    return type.order == (0, 1) and static(type.shape[1]) is None and interval(type.shape[1])[1] <= SHORT_ROW


def _repeated_loads(statement: Op) -> list[Op]:
    """The loads that visit every row of an array in each iteration of the statement's outermost loop."""
    loads = [op for op in statement.body.walk() if op.kind is ops.LOAD and _has_short_rows(op.operands[0])]
    if not loads:
        return []
    inside, (_, *inner) = defined_in(statement), (pair for op in statement.walk() for pair in op.kind.trip_counts(op))
    return [
        x for x in loads if is_free_of(x.operands[0], inside) and (x.operands[1], x.operands[0].array.shape[0]) in inner
    ]


class _Transposer(Replacer[list[Op]]):
    def __init__(self, chosen: dict[Op, list[Op]]) -> None:
        super().__init__(chosen)
        self.copies: dict[Op, Value] = {}  # what each load now reads

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.copies:
            return [self.b.load(self.copies[op], self.values(op.operands[1:]))]
        return super().visit(op)

    def replace(self, op: Op, loads: list[Op]) -> Sequence[Value]:
        copies = {array: self.transposed(self.value(array)) for array in dict.fromkeys(x.operands[0] for x in loads)}
        self.copies |= {load: copies[load.operands[0]] for load in loads}
        return self.copy(op)

    def transposed(self, array: Value) -> Value:
        return self.b.map(dense(array.array.element, array.array.shape, (1, 0)), lambda *at: self.b.load(array, at))
