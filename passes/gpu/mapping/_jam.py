"""Unroll-and-jam: builds a loop's body for several iterations at once, an op at a time.

The loads of all the iterations are then in flight together, and those of neighbours become one wide access.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.ops import gpu
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.ops.memory import address
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import TRUE, Value, Var, const
from jitcore.passes.gpu.mapping._access_patterns import Memory
from jitcore.passes.gpu.mapping._launches import Point
from jitcore.passes.schedule.lockstep import Lockstep

Registers = dict[Value, list[Value]]  # for an array that is kept in registers, the element of each point


class Jam(Lockstep):
    """The points must be independent iterations. One that is not `active` runs too, but stores nothing.

    With `masks_loads` it loads nothing either, and so may lie outside the arrays.
    """

    def __init__(
        self,
        parent: Rewriter,
        memory: Memory,
        points: Sequence[Point],
        active: Sequence[Value] = (),
        registers: Registers | None = None,
        masks_loads: bool = False,
    ) -> None:
        super().__init__(parent, points)
        self.memory, self.registers = memory, registers or {}
        self.active = list(active) or [TRUE] * len(points)
        self.loading = self.active if masks_loads else [TRUE] * len(points)

    def run(self, sequence: Iterable[Op]) -> None:
        outer, waiting = self.b.loc, list[Op]()
        for op in sequence:
            if op.kind is ops.STORE:
                waiting.append(op)  # so that the loads after it need not wait
                continue
            if not (isinstance(op.kind, Pure) or (op.kind is ops.LOAD and self.memory.is_constant(op.operands[0]))):
                self.store_all(waiting)
            self.b.loc = op.loc
            self.build(op)
        self.store_all(waiting)
        self.b.loc = outer

    def load(self, op: Op) -> list[Value]:
        b, source = self.b, op.operands[0]
        if source in self.registers:
            return self.registers[source] or [const(0, op.result.scalar)] * len(self.copies)

        def first_of_pack(mask: Value, array: Value, index: Sequence[Value], width: int) -> Value:
            def pack() -> Sequence[Value]:
                if width == 1:
                    return [b.load(array, index)]
                return b.emit(gpu.LOAD_PACK, [array, *index], [op.result.type] * width).results

            return b.branch(mask, pack, lambda: [const(0, op.result.scalar)] * width)[0]

        each = zip(self.loading, self.each(op.operands), strict=True)
        places = [(mask, array, index, address(array, index)) for mask, (array, *index) in each]
        constant, found = self.memory.is_constant(source), dict[tuple[Value, Value, Value], Value]()
        for mask, array, index, offset in places:
            if (mask, array, offset) not in found:
                width = self.memory.pack_at(source, offset, {x[-1] for x in places if x[0] == mask})
                build = functools.partial(first_of_pack, mask, array, index, width)
                # A later stage then finds the row still in registers.
                first = b.remember((mask, array, offset, width), build) if constant else build()
                values = first.owner.results if isinstance(first, Var) and first.owner else [first] * width
                found |= {(mask, array, offset + k): value for k, value in enumerate(values)}
        return [found[mask, array, offset] for mask, array, _, offset in places]

    def store_all(self, stores: list[Op]) -> None:
        for op in stores:
            self.b.loc = op.loc
            self.store(op)
        stores.clear()

    def store(self, op: Op) -> None:
        b, target, operands = self.b, op.operands[1], self.each(op.operands)
        if target in self.registers:
            self.registers[target] = [value for value, *_ in operands]
            return

        def store_pack(array: Value, index: Sequence[Value], values: Sequence[Value]) -> None:
            if len(values) == 1:
                b.store(values[0], array, index)
            else:
                b.emit(gpu.STORE_PACK, [array, *index, *values])

        left: dict[tuple[Value, Value], dict[Value, tuple[Value, Sequence[Value]]]] = {}
        for active, (value, array, *index) in zip(self.active, operands, strict=True):
            left.setdefault((active, array), {})[address(array, index)] = value, index
        for (active, array), elements in left.items():
            while elements:
                offset, (_, first) = next(iter(elements.items()))
                width = self.memory.pack_at(target, offset, set(elements))
                values = [elements.pop(offset + k)[0] for k in range(width)]
                b.branch(active, functools.partial(store_pack, array, first, values))
