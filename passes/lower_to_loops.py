"""Lowers array ops to allocations, loops, loads and stores."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.aliasing import Aliases
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, dense
from jitcore.passes.analysis.dependence import conflicts, crosses_iterations, distinct_accesses
from jitcore.passes.analysis.loops import backward_slice, defined_in
from jitcore.passes.options import Options


def lower_to_loops(function: Function, options: Options) -> Function:
    """Afterwards there is no `map` or `assign`. Loops nest in the memory order of the array that they write."""
    return _Lowering(Aliases(function)).run(function)


def _reads_what_it_writes(op: Op, aliases: Aliases) -> bool:
    """Whether a loop over an `assign` could read an element that it has already overwritten.

    NumPy acts as if all inputs were read before any write, so `x[1:] += x[:-1]` is not a running sum.
    """
    (write,) = op.kind.accesses(op)
    for _, read in conflicts([write], distinct_accesses(op.body.ops), aliases):
        if op.attrs.get("distinct") and read.array is write.array and list(read.at or ()) == write.at:
            continue
        varying = defined_in(op)
        for counter in op.body.args:
            if crosses_iterations(write, read, counter, varying):
                return True
            varying.remove(counter)
    return False


class _Lowering(Rewriter):
    def __init__(self, aliases: Aliases) -> None:
        super().__init__()
        self.aliases = aliases

    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.MAP:
            return [self.filled(op.result.array.map(self.value), lambda *index: self.inline(op.body, index)[0])]
        if op.kind is ops.ASSIGN:
            self.assign(op)
            return []
        if op.kind is ops.MATMUL and len(op.operands) == 3:
            return [self.addmm(op)]
        return self.copy(op)

    def each_element(self, array: Value, element: Callable[..., Value]) -> None:
        type = array.array

        def body(*counters: Value) -> None:
            index = [counters[type.order.index(axis)] for axis in range(type.rank)]
            self.b.store(element(*index), array, index)

        self.b.nest([type.shape[axis] for axis in type.order], body)

    def filled(self, type: ArrayType, element: Callable[..., Value]) -> Value:
        array = self.b.alloc(type)
        self.each_element(array, element)
        return array

    def assign(self, op: Op) -> None:
        b, (target, *extents) = self.b, self.values(op.operands)
        loops = b.nest if op.attrs.get("distinct") else b.serial_nest
        buffered: dict[int, Value] = {}
        if _reads_what_it_writes(op, self.aliases):
            inside = defined_in(op).difference(op.body.args)
            for k, part in enumerate(op.body.yields):
                if k == 0 or (not inside.isdisjoint(part.variables()) and self.index_is_at_risk(op)):
                    buffered[k] = self.filled(dense(part.scalar, extents), lambda *at, k=k: self.inline(op.body, at)[k])

        def store(*point: Value) -> None:
            parts = self.inline(op.body, point)  # what was buffered is dead here
            value, *index = (b.load(buffered[k], point) if k in buffered else part for k, part in enumerate(parts))
            b.store(value, target, index)

        loops(extents, store)

    def index_is_at_risk(self, op: Op) -> bool:
        """Whether the positions to store at are themselves read from the target."""
        from_index = [variable for part in op.body.yields[1:] for variable in part.variables()]
        return bool(
            conflicts(op.kind.accesses(op), distinct_accesses(backward_slice(op.body, from_index)), self.aliases)
        )

    def addmm(self, op: Op) -> Value:
        b, (left, right, addend) = self.b, self.values(op.operands)
        total = b.emit(ops.MATMUL, [left, right], [op.result.array.map(self.value)], addmm=True).result
        self.each_element(total, lambda *at: b.apply("add", b.load(total, at), b.load(addend, at)))
        return total
