"""Has the device collect the few elements of a large array that a serial loop reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, buffer_of
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import gpu
from jitcore.ir.rewriter import Replacer, Rewriter
from jitcore.ir.types import BOOL
from jitcore.ir.values import Value, Var, byte_size, const, dense
from jitcore.passes.analysis.dependence import written_by
from jitcore.passes.analysis.loops import counter, defined_in, is_counted, is_free_of
from jitcore.passes.gpu.mapping._launches import Space, count_of
from jitcore.passes.gpu.placement._host_loops import on_the_host
from jitcore.passes.gpu.placement._slices import Slicer
from jitcore.passes.gpu.placement._sparse_access import LARGE, may_be_sparse
from jitcore.passes.options import Options

_SPACING = 128  # bytes of an array for each element that is read, from which on collecting them pays

Reads = dict[Op, list[Op]]  # for each load, the loops whose counters its index depends on


def gather_reads(function: Function, options: Options) -> Function:
    """The loop then reads small tables, on the host, and keeps its order and its checks.

    An index may depend on counters and on arrays that the loop leaves alone. The loop as it was still runs where the
    arrays turn out to be on the host, or not much larger than the tables.
    """
    aliases, chosen = Aliases(function), dict[Op, Reads]()
    for loop in filter(_is_scalar_loop, on_the_host(function.body)):
        if not any(loop in outer.walk() for outer in chosen) and (reads := _Finder(loop, aliases).reads()):
            chosen[loop] = reads
    return _Gatherer(chosen).run(function)


def _is_scalar_loop(op: Op) -> bool:
    if op.kind is not ops.FOR or "checked" in op.attrs or ops.effects_of(op) & ops.Effects.OUTSIDE:
        return False
    return all(x.kind is not ops.FORALL and x.gives_scalars for x in op.walk())


class _Finder:
    def __init__(self, loop: Op, aliases: Aliases) -> None:
        self.loop, self.aliases, self.inside, self.written = loop, aliases, defined_in(loop), written_by([loop])

    def reads(self) -> Reads:
        return {
            load: loops
            for load in self.loop.walk()
            if load.kind is ops.LOAD and (loops := self.loops_of(load))
            if may_be_sparse(count_of(loops), load.operands[0], _SPACING)
        }

    def loops_of(self, load: Op) -> list[Op]:
        """Outermost first. There are none if the element cannot be read before the loop."""
        loops = set[Op]()

        def leaf(slicer: Slicer, variable: Var) -> Value | None:
            op = variable.owner
            assert op is not None
            if is_counted(op) and variable is counter(op):
                loops.add(op)
                return variable if all(is_free_of(x, self.inside) for x in op.operands[:2]) else None
            if op.kind is not ops.LOAD or self.aliases.may_any_alias([buffer_of(op.operands[0])], self.written):
                return None
            return None if slicer.values(op.operands[1:]) is None else variable

        is_known = Slicer(Rewriter(), self.inside, leaf).value(load.result) is not None
        return [op for op in self.loop.walk() if op in loops and is_known]


class _Gatherer(Replacer[Reads]):
    def __init__(self, chosen: dict[Op, Reads]) -> None:
        super().__init__(chosen)
        self.tables: dict[Op, tuple[Value, list[Op]]] = {}

    def visit(self, op: Op) -> Sequence[Value]:
        if op not in self.tables:
            return super().visit(op)
        table, loops = self.tables[op]
        return [self.b.load(table, self.values(counter(loop) - loop.operands[0] for loop in loops))]

    def replace(self, op: Op, reads: Reads) -> Sequence[Value]:
        def gathered() -> Sequence[Value]:
            for loops in dict.fromkeys(map(tuple, reads.values())):
                self.gather([load for load in reads if reads[load] == list(loops)], list(loops), defined_in(op))
            results = self.copy(op)
            self.tables.clear()
            return results

        return self.b.branch(self.b.all(self.conditions(reads)), gathered, lambda: self.copy(op))

    def conditions(self, reads: Reads) -> Iterator[Value]:
        b = self.b
        for array in dict.fromkeys(self.value(load.operands[0]) for load in reads):
            yield b.emit(gpu.ON_DEVICE, [array], [BOOL]).result
            yield b.apply("greater_equal", byte_size(array.array), LARGE)
        for load, loops in reads.items():
            room = b.apply("floor_divide", byte_size(self.value(load.operands[0]).array), _SPACING)
            for extent in Space(self, loops).extents:  # their product could overflow
                room = b.apply("floor_divide", room, extent)
            yield b.apply("greater", room, 0)

    def gather(self, loads: Sequence[Op], loops: list[Op], inside: set[Var]) -> None:
        b, extents = self.b, Space(self, loops).extents
        tables = [b.alloc(dense(load.result.scalar, extents)) for load in loads]

        def fill(*offsets: Value) -> None:
            def leaf(slicer: Slicer, variable: Var) -> Value:
                op = variable.owner
                assert op is not None
                if op in loops:
                    return self.value(op.operands[0]) + offsets[loops.index(op)]
                # The loop may skip this element, or fail a check before it gets there.
                array, index = self.value(op.operands[0]), slicer.values(op.operands[1:]) or []
                exists = b.all(b.pure(ops.WITHIN, i, n) for i, n in zip(index, array.array.shape, strict=True))
                return b.branch(exists, lambda: [b.load(array, index)], lambda: [const(0, variable.scalar)])[0]

            values = Slicer(self, inside, leaf).values([load.result for load in loads]) or []
            for value, table in zip(values, tables, strict=True):
                b.store(value, table, offsets)

        b.nest(extents, fill)
        self.tables |= {load: (table, loops) for load, table in zip(loads, tables, strict=True)}
