"""Puts the arrays that growing lists hold in one array, which has an adjoint like any other."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from jitcore.autodiff import buffers
from jitcore.autodiff.normalize.stacks import StackRewriter, around
from jitcore.autodiff.ownership import Ownership
from jitcore.ir import ops
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.types import ScalarType
from jitcore.ir.values import Value


def pool_lists(region: Region) -> Region:
    """Copies them to one stack, unless any of them may be written afterwards.

    A list holds two integers for each array that it has pinned. Both become the position of the copy.
    """
    loops = dict(with_loops(region))
    moves = dict.fromkeys(op for op in loops if op.kind in (ops.PIN, ops.UNPIN) and _element(op).kind in "fc")
    if not moves:
        return region
    pins = dict.fromkeys(op for op in moves if op.kind is ops.PIN and not producer(op.operands[0], ops.UNPIN))
    holders = [op.operands[1 if op.kind is ops.PIN else 2 :][:1] for op in moves]
    ownership, through = Ownership(region), around(region.ops, pins)
    if (
        through is not None
        and all(holder and ownership.is_own(holder[0]) for holder in holders)
        and not any(_may_change(pin, loops, ownership) for pin in pins)
        and not any(op.kind is ops.UNPIN and ownership.is_overwritten(op.result) for op in moves)
    ):
        pooler = _Pooler(moves, through)
        pooler.b.loc = next(iter(moves)).loc
        return buffers.rewritten(region, pooler)
    return region


def _element(move: Op) -> ScalarType:
    return (move.operands[0] if move.kind is ops.PIN else move.result).array.element


def with_loops(region: Region, loops: Sequence[Op] = ()) -> Iterator[tuple[Op, Sequence[Op]]]:
    """Every op in program order, with the loops around it."""
    for op in region.ops:
        yield op, loops
        for inner in op.regions:
            yield from with_loops(inner, [*loops, op] if op.kind.is_loop else loops)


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


class _Pooler(StackRewriter):
    def __init__(self, moves: Collection[Op], through: Collection[Op]) -> None:
        super().__init__(through=through)
        self.moves = moves

    def visit(self, op: Op) -> Sequence[Value]:
        if not self.stacks:
            self.open(map(_element, self.moves))
        if op not in self.moves:
            return super().visit(op)
        if op.kind is ops.UNPIN:
            return [self.read(op.result, self.value(op.operands[0]))]
        if earlier := producer(op.operands[0], ops.UNPIN):  # as when the list is moved to more room
            return self.values(earlier.operands[:2])
        return [self.push(self.value(op.operands[0]))] * 2
