"""Whether a function treats the rows of its arrays independently, so that it may run on any slice of them.

One variable stands for the number of rows. The proof is an induction over the ops: when the function runs on a slice,
each array that has that extent holds the same slice of what it would have held, and every other value is unchanged.
"""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, buffer_of
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.control import Flow
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.types import ArrayType
from jitcore.ir.values import ZERO, Value, Var, is_dense
from jitcore.passes.analysis.loops import defined_in, is_free_of


def couples_rows(function: Function, rows: Var) -> Op | None:
    """The first op through which a row may depend on others, on its position or on their number, if there is one.

    The function must be in array IR, with no dead code.
    """
    return _Rows(rows).first_coupling(function.body, None)


def first_visible_effect(function: Function) -> Op | None:
    """The first op by which the caller could tell how often the function ran, and on which copy of its arguments."""
    return next(filter(Aliases(function).has_visible_effect, function.body.walk()), None)


class _Rows:
    def __init__(self, rows: Var) -> None:
        self.rows = rows
        self.changing = {rows}  # the scalars that differ in a slice: row numbers, and what follows from their count

    def first_coupling(self, region: Region, loop: tuple[Var, set[Var]] | None) -> Op | None:
        """`loop` is the enclosing loop over rows: its counter, and the variables defined in it."""
        for op in region.ops:
            counters = [counter for counter, count in op.kind.trip_counts(op) if count == self.rows]
            if len(counters) + (loop is not None) > 1:
                return op
            self.changing.update(counters)
            inner = (counters[0], defined_in(op)) if counters else loop
            for body in op.regions:
                if found := self.first_coupling(body, inner):
                    return found
            if not (all(map(self.is_sliced_whole, op.definitions())) and self.holds(op, bool(counters), inner)):
                return op
        return None

    def holds(self, op: Op, over_rows: bool, loop: tuple[Var, set[Var]] | None) -> bool:
        kind, operands = op.kind, op.operands
        yields = [value for region in op.regions for value in region.yields]
        if isinstance(kind, Pure):
            if not self.are_fixed(operands):
                self.changing.update(op.results)
            return True
        if kind is ops.CHECK:  # a slice needs no more memory than the whole
            return self.are_fixed(operands[:1]) or op.attrs.get("error") == "MemoryError"
        if kind in (ops.LOAD, ops.STORE, ops.ASSIGN):
            (access,) = kind.accesses(op)
            values = [] if kind is ops.LOAD else (yields or operands)[:1]
            extents = [n for _, n in kind.trip_counts(op) if n != self.rows]
            if loop and access.writes and self.axis(access.array) is None and buffer_of(access.array) not in loop[1]:
                return False
            return self.are_fixed(values + extents) and self.indexes(access.array, access.at or (), loop and loop[0])
        if kind is ops.VIEW:
            axis = self.axis(op.result)
            if axis is None:  # as in `x[i]`. Its elements are accessed through the base, which is checked then.
                return self.indexes(operands[0], yields, loop and loop[0])
            self.changing.add(op.body.args[axis])
            return self.indexes(operands[0], yields, op.body.args[axis])
        if kind is ops.REINTERPRET:
            return all(self.axis(x) is None for x in (operands[0], op.result)) or all(
                self.axis(x) == 0 and is_dense(x.array, range(x.array.rank)) for x in (operands[0], op.result)
            )
        if kind is ops.MATMUL and self.axis(op.result) is not None:
            return loop is None and self.multiplies_by_rows(op)
        if isinstance(kind, Flow):
            if over_rows:
                return operands[0] == ZERO and not op.results
            joined = [[result, *kind.sources(op, k)] for k, result in enumerate(op.results)]
            return self.are_fixed(operands + yields) and all(len({*map(self.axis, group)}) == 1 for group in joined)
        if kind in (ops.MAP, ops.ALLOC, ops.UNDEFINED, ops.RETURN):
            returns_early = kind is ops.RETURN and loop is not None
            return not returns_early and self.are_fixed(operands + yields)
        # Any other op reads its arrays as a whole. Inside a loop over rows it may do so with one row.
        touched = (*operands, *op.results)
        escapes = loop and any(x.writes and buffer_of(x.array) not in loop[1] for x in kind.accesses(op))
        pins = kind in (ops.PIN, ops.UNPIN)
        return not (escapes or pins) and self.are_fixed(operands) and all(self.axis(x) is None for x in touched)

    def multiplies_by_rows(self, op: Op) -> bool:
        """Whether the rows are a batch axis or an outer axis of the product, and not the one that is summed."""
        left, right = (x.array.shape for x in op.operands)
        return self.rows not in (left[-1], right[-2])

    def axis(self, x: Value) -> int | None:
        """Where an array has its rows."""
        return x.type.shape.index(self.rows) if isinstance(x.type, ArrayType) and self.rows in x.type.shape else None

    def is_sliced_whole(self, x: Var) -> bool:
        """Whether at most one extent changes in a slice, and that is the number of rows itself."""
        extents = x.type.shape if isinstance(x.type, ArrayType) else ()
        return [n for n in extents if not is_free_of(n, self.changing)] in ([], [self.rows])

    def are_fixed(self, values: Sequence[Value]) -> bool:
        return all(is_free_of(value, self.changing) for value in values)

    def indexes(self, array: Value, index: Sequence[Value], row: Var | None) -> bool:
        """Whether the index picks the current row, if the array has rows, and has no other use for its number."""
        axis = self.axis(array)
        others = [i for k, i in enumerate(index) if k != axis]
        return (axis is None or index[axis] is row) and self.are_fixed(others)
