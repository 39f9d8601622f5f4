"""Lowers array ops to allocations, loops, loads and stores."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, Var, dense
from jitcore.passes.analysis.dependence import conflicts, distinct_accesses, endangered_reads
from jitcore.passes.analysis.loops import backward_slice, defined_in
from jitcore.passes.options import Options


def lower_to_loops(function: Function, options: Options) -> Function:
    """Afterwards there is no `map` or `assign`. Loops nest in the memory order of the array that they write."""
    return _Lowering(Aliases(function)).run(function)


def _broadcast_counters(read: Op, assign: Op) -> list[Var] | None:
    """For a plain load of fewer elements than the `assign` writes: the counters that it depends on."""
    if read.kind is not ops.LOAD or read not in assign.body.ops:
        return None
    used = defined_in(assign).intersection(read.uses())
    counters = [i for i in assign.body.args if i in used]
    return counters if len(used) == len(counters) < len(assign.body.args) else None


class _Lowering(Rewriter):
    def __init__(self, aliases: Aliases) -> None:
        super().__init__()
        self.aliases = aliases
        self.saved: dict[Op, tuple[Value, list[Var]]] = {}  # loads that now read a copy, with its indices

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.saved:
            array, counters = self.saved[op]
            return [self.b.load(array, self.values(counters))]
        if op.kind is ops.MAP:
            return [self.filled(op.result.array.map(self.value), lambda *index: self.inline(op.body, index)[0])]
        if op.kind is ops.ASSIGN:
            self.assign(op)
            return []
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
        endangered = {read: _broadcast_counters(read, op) for read in endangered_reads(op, self.aliases)}
        if None not in endangered.values():  # as in `m /= m[0]`: saving the row is cheaper than buffering the result
            for read, counters in endangered.items():
                self.save(read, counters or [], op)
        else:
            inside = defined_in(op).difference(op.body.args)
            for k, part in enumerate(op.body.yields):
                if k == 0 or (not inside.isdisjoint(part.variables()) and self.index_is_at_risk(op)):
                    buffered[k] = self.filled(dense(part.scalar, extents), lambda *at, k=k: self.inline(op.body, at)[k])

        def store(*point: Value) -> None:
            parts = self.inline(op.body, point)  # what was buffered is dead here
            value, *index = (b.load(buffered[k], point) if k in buffered else part for k, part in enumerate(parts))
            b.store(value, target, index)

        loops(extents, store)

    def save(self, read: Op, counters: list[Var], assign: Op) -> None:
        b, extents = self.b, dict(assign.kind.trip_counts(assign))

        def element(*at: Value) -> Value:
            self.bind(counters, at)
            return self.copy(read)[0]

        # An empty `assign` reads nothing, and its indices need not be in range.
        runs = b.all(
            b.apply("greater", n, 0)
            for i, n in zip(extents, self.values(extents.values()), strict=True)
            if i not in counters
        )
        saved = b.alloc(dense(read.result.scalar, self.values(extents[i] for i in counters)))
        b.branch(runs, lambda: self.each_element(saved, element))
        self.saved[read] = saved, counters

    def index_is_at_risk(self, op: Op) -> bool:
        """Whether the positions to store at are themselves read from the target."""
        from_index = [variable for part in op.body.yields[1:] for variable in part.variables()]
        return bool(
            conflicts(op.kind.accesses(op), distinct_accesses(backward_slice(op.body, from_index)), self.aliases)
        )
