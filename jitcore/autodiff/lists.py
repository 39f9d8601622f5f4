"""Moves the arrays that are kept in growing lists into rows of one array, whose derivative is like any other's.

A list holds two integers for each array that it has pinned. Afterwards both are the number of the row.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jitcore.autodiff import buffers
from jitcore.autodiff.ownership import Ownership
from jitcore.ir import ops
from jitcore.ir.graph import Function, Op, Region, producer
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64, ArrayType
from jitcore.ir.values import ONE, ZERO, Value, Var, dense, product


def pool_lists(region: Region) -> Region:
    """The region stays as it is unless the number and shapes of the arrays are known before the first is added."""
    loops = dict(_with_loops(region))
    moves = [op for op in loops if op.kind in (ops.PIN, ops.UNPIN) and _form(op).element.kind in "fc"]
    if not moves:
        return region
    ownership, first = Ownership(region), next(op for op in region.ops if moves[0] in op.walk())
    sizes, late = _early_sizes(region.ops[region.ops.index(first) :])
    pins = [op for op in moves if op.kind is ops.PIN and not producer(op.operands[0], ops.UNPIN)]
    around = {loop for pin in pins for loop in loops[pin]}
    needed = [n for op in moves for n in _form(op).shape] + [n for op in around for _, n in op.kind.trip_counts(op)]
    holders = [op.operands[1 if op.kind is ops.PIN else 2 :][:1] for op in moves]
    if (
        all(loop.kind is ops.FOR for loop in around)
        and all(late.isdisjoint(n.variables()) for n in needed)
        and all(holder and ownership.is_own(holder[0]) for holder in holders)
        and not any(_may_change(pin, loops, ownership) for pin in pins)
        and not any(op.kind is ops.UNPIN and ownership.is_overwritten(op.result) for op in moves)
    ):
        pooler = _Pooler(moves, {pin: loops[pin] for pin in pins}, first, sizes)
        return pooler.run(Function("", region)).body
    return region


def _form(op: Op) -> ArrayType:
    type = (op.operands[0] if op.kind is ops.PIN else op.result).array
    return dense(type.element, type.shape)


def _with_loops(region: Region, loops: Sequence[Op] = ()) -> Iterator[tuple[Op, Sequence[Op]]]:
    """Every op in program order, with the loops around it."""
    for op in region.ops:
        yield op, loops
        for inner in op.regions:
            yield from _with_loops(inner, [*loops, op] if op.kind.is_loop else loops)


def _early_sizes(sequence: Sequence[Op]) -> tuple[list[Op], set[Var]]:
    """The ops that could run first, and the variables of all the others."""
    early, late = [], set[Var]()
    for op in sequence:
        if isinstance(op.kind, Pure) and op.result.declared is None and late.isdisjoint(op.uses()):
            early.append(op)
        else:
            late.update(variable for inner in op.walk() for variable in inner.definitions())
    return early, late


def _may_change(pin: Op, loops: dict[Op, Sequence[Op]], ownership: Ownership) -> bool:
    """Whether the array may be written once it is in the list. Each iteration may fill in a new one beforehand."""
    origins, is_after = set(ownership.origins(pin.operands[0])), False
    for op in loops:
        is_after = is_after or op is pin
        for target in (buffers.base(access.array) for access in op.kind.accesses(op) if access.writes):
            if not origins.isdisjoint(ownership.origins(target)):
                made_in = loops.get(target.owner, ()) if target.owner else ()
                if is_after or target not in origins or not set(loops[op]).intersection(loops[pin]) <= set(made_in):
                    return True
    return False


class _Pooler(Rewriter):
    def __init__(self, moves: Sequence[Op], pins: dict[Op, Sequence[Op]], first: Op, sizes: Sequence[Op]) -> None:
        super().__init__()
        self.moves, self.pins, self.first, self.sizes = moves, pins, first, sizes
        self.pools: dict[ArrayType, tuple[Value, Value]] = {}  # the rows, and a cell that counts those in use

    def _allocate(self) -> None:
        b = self.b
        for op in self.sizes:
            self.bind(op.results, self.copy(op))
        for form in dict.fromkeys(map(_form, self.moves)):
            counts = [
                product(b.apply("maximum", self.value(loop.operands[1] - loop.operands[0]), 0) for loop in loops)
                for pin, loops in self.pins.items()
                if _form(pin) == form
            ]
            rows = b.alloc(dense(form.element, [sum(counts, ZERO), *self.values(form.shape)]))
            self.pools[form] = rows, b.map(dense(I64, [ONE]), lambda _: ZERO)

    def visit(self, op: Op) -> Sequence[Value]:
        if op is self.first:
            self._allocate()
        if op not in self.moves:
            return self.copy(op)
        b, (rows, used) = self.b, self.pools[_form(op)]
        if op.kind is ops.UNPIN:
            type, row = buffers.packed(op.result.array.map(self.value)), self.value(op.operands[0])
            return [b.map(type, lambda *at: b.load(rows, [row, *at]))]
        if earlier := producer(op.operands[0], ops.UNPIN):  # as when the list is moved to more room
            return self.values(earlier.operands[:2])
        row = b.load(used, [0])
        b.store(row + 1, used, [0])
        buffers.fill(b, rows, lambda *at: b.load(self.value(op.operands[0]), at), [row])
        return [row, row]
