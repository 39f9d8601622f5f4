"""Turns loops over the set positions of a mask into loops over the whole mask, under a test."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import ZERO, Const, Value, Var, const
from jitcore.passes.analysis.dependence import conflicts, distinct_accesses
from jitcore.passes.analysis.loops import counter, is_counted, regions_of
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

_SPECULATION = 40  # a body up to this cost runs for every element, and its stores select the old value or the new


def predicate_masks(function: Function, options: Options) -> Function:
    """`z[m] = z[m] ** 2` and `x[m].sum()` then need no list of positions, and they vectorise.

    A list of positions goes only if every loop that reads it can do without it.
    """
    aliases, usage = Aliases(function), Usage(function)
    loops: dict[Op, Op] = {}
    for region in regions_of(function.body):
        for position, op in enumerate(region.ops):
            if op.kind is ops.NONZERO and usage.only_elements(op.result):
                loops |= dict.fromkeys(_readers(op, region.ops[position + 1 :], usage, aliases), op)
    return _Predicator(loops).run(function)


def _readers(nonzero: Op, following: Sequence[Op], usage: Usage, aliases: Aliases) -> list[Op]:
    loads, (mask, count) = usage.users[nonzero.result], nonzero.operands
    counters = dict.fromkeys(load.operands[1] for load in loads)
    loops = [
        k.owner for k in counters if isinstance(k, Var) and k.owner and is_counted(k.owner) and counter(k.owner) is k
    ]
    if len(loops) < len(counters) or not all(isinstance(load.operands[2], Const) for load in loads):
        return []
    for loop in loops:
        others = (op for op in loop.walk() if op not in loads)
        if loop.operands[:2] != [ZERO, count] or any(counter(loop) in op.uses() for op in others):
            return []
        if not loop.gives_scalars:
            return []
    # The mask is now read by the loops, so it must still hold the same. The last may change the element in hand.
    last = max((k for k, op in enumerate(following) if any(inner in loops for inner in op.walk())), default=-1)
    for k, op in enumerate(following[: last + 1]):
        for _, write in conflicts([ops.Access(mask, None, False)], distinct_accesses([op]), aliases):
            columns = [i.owner.operands[2] if isinstance(i, Var) and i.owner in loads else None for i in write.at or ()]
            in_hand = write.array is mask and columns == [const(axis) for axis in range(mask.array.rank)]
            if not (k == last and op in loops and in_hand):
                return []
    return loops


class _Predicator(Replacer[Op]):
    def __init__(self, loops: dict[Op, Op]) -> None:
        super().__init__(loops)
        self.points: dict[Value, Sequence[Value]] = {}  # for the counter of each such loop, the index into its mask
        self.selected: Value | None = None  # while a body runs speculatively: whether its stores count

    def visit(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op.kind is ops.LOAD and len(op.operands) == 3 and op.operands[1] in self.points:
            column = op.operands[2]
            assert isinstance(column, Const)
            return [self.points[op.operands[1]][column.value]]
        if op.kind is ops.STORE and self.selected is not None:
            value, array, *index = self.values(op.operands)
            b.store(b.select(self.selected, value, b.load(array, index)), array, index)
            return []
        return super().visit(op)

    def replace(self, loop: Op, nonzero: Op) -> Sequence[Value]:
        mask = self.value(nonzero.operands[0])
        b, type = self.b, mask.array
        order = type.order if loop.kind is ops.FORALL else range(type.rank)

        def body(*state: Value) -> Sequence[Value]:
            point = self.points[counter(loop)] = [state[order.index(axis)] for axis in range(type.rank)]
            carried, is_set = state[type.rank :], b.load(mask, point)
            skipped = ops.FORALL.identities(loop) if loop.kind is ops.FORALL else carried
            if not self.can_speculate(loop.body, nonzero):
                return b.branch(is_set, lambda: self.inline(loop.body, [ZERO, *carried]), lambda: skipped)
            self.selected = is_set
            yields = self.inline(loop.body, [ZERO, *carried])
            self.selected = None
            return [b.select(is_set, new, old) for new, old in zip(yields, skipped, strict=True)]

        extents = [type.shape[axis] for axis in order]
        if loop.kind is ops.FORALL:
            return b.nest(extents, body, loop.attrs.get("combine", ()))
        return b.serial_nest(extents, body, self.values(loop.operands[2:]))

    @staticmethod
    def can_speculate(body: Region, nonzero: Op) -> bool:
        """A position in the mask is in range for every array that it indexes, whether it is set or not."""
        positions = {op.result for op in body.ops if op.kind is ops.LOAD and op.operands[0] is nonzero.result}
        for op in body.ops:
            if op.kind.moves_element and not positions.issuperset(op.results or [None]):
                if not positions.issuperset(op.kind.accesses(op)[0].at or [None]):
                    return False
            elif not isinstance(op.kind, Pure) and op.kind is not ops.LOAD:
                return False
        return sum(op.kind.cost for op in body.ops) <= _SPECULATION
