"""Makes growing lists into arrays like any other, whose derivatives cost no more than they do."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from jitcore.autodiff import buffers
from jitcore.autodiff.activity import Activity
from jitcore.autodiff.ownership import Ownership
from jitcore.autodiff.rehearsal import Silent, rehearse
from jitcore.autodiff.stacks import StackRewriter, around, enlarged
from jitcore.autodiff.untangle import origins_within, untangled
from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64, ScalarType
from jitcore.ir.values import ONE, ZERO, Value, Var, dense, product

# The arrays in lists


def pool_lists(region: Region) -> Region:
    """Copies them to one stack, unless any of them may be written afterwards.

    A list holds two integers for each array that it has pinned. Both become the position of the copy.
    """
    loops = dict(_with_loops(region))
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


def _with_loops(region: Region, loops: Sequence[Op] = ()) -> Iterator[tuple[Op, Sequence[Op]]]:
    """Every op in program order, with the loops around it."""
    for op in region.ops:
        yield op, loops
        for inner in op.regions:
            yield from _with_loops(inner, [*loops, op] if op.kind.is_loop else loops)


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


# Room


def reserve_lists(region: Region) -> Region:
    """Gives each list that an active loop appends to all its room beforehand, so that it stays the same array.

    An array that a loop replaces is recorded whole at each iteration, which would take quadratic time and memory.
    """
    if not any("grows" in op.attrs for op in region.walk()):
        return region
    return untangled(buffers.rewritten(region, _Reserver(Activity(region))))


def _growing_lists(op: Op, growths: Collection[Op]) -> dict[tuple[Var, ...], list[Op]]:
    """By their arrays, which come from outside the op and are mixed up with no others in it, with what grows each."""
    inside, local = set(op.walk()), buffers.local_to(op)
    arrays = [x for inner in inside for x in inner.results if buffers.is_array(x)]
    origins = {x: set(origins_within(x, inside, growths)) for x in arrays}
    mixed = {x for found in origins.values() if len(found) > 1 for x in found}
    pinned = [buffers.base(inner.operands[0]) for inner in inside if inner.kind is ops.PIN]
    mixed.update(x for array in pinned for x in origins_within(array, inside, growths))
    lists: dict[tuple[Var, ...], list[Op]] = {}
    for growth in growths:
        columns = [x for result in growth.results[1:] for x in origins[result]]
        if all(isinstance(x, Var) and x not in mixed and x not in local for x in columns):
            lists.setdefault(tuple(x for x in columns if isinstance(x, Var)), []).append(growth)
    return lists


class _Reserver(Rewriter):
    """It leaves the capacities that loops carry out of date, until they are untangled."""

    def __init__(self, activity: Activity) -> None:
        super().__init__()
        self.activity, self.needless = activity, set[Op]()

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.needless:
            return self.inline(op.regions[1])
        loops = {
            x: outer for x, outer in _with_loops(Region([], [op])) if "grows" in x.attrs and x not in self.needless
        }
        if not (any(loops.values()) and self.activity.affects(op)):
            return self.copy(op)
        lists = _growing_lists(op, loops.keys() | self.needless.intersection(op.walk()))
        lists = {columns: growths for columns, growths in lists.items() if all(x in loops for x in growths)}
        before = {x: self.value(x) for columns in lists for x in columns}
        for (columns, growths), capacity in zip(lists.items(), self._capacities(op, lists, loops), strict=True):
            self.bind(columns, [enlarged(self.b, x, x.array.shape[0], capacity) for x in self.values(columns)])
            self.needless.update(growths)
        results = self.copy(op)
        self.mapping.update(before)
        return results

    def _capacities(self, op: Op, lists: dict[tuple[Var, ...], list[Op]], loops: dict[Op, Sequence[Op]]) -> list[Value]:
        b, capacities = self.b, [self.value(columns[0]).array.shape[0] for columns in lists]
        if all(_is_countable(op, growth, loops[growth]) for growths in lists.values() for growth in growths):

            def most(growth: Op) -> Value:
                counts = (self.value(count) for loop in loops[growth] for _, count in loop.kind.trip_counts(loop))
                return product(b.apply("maximum", n, 0) for n in counts) * int(growth.attrs["grows"])

            return [n + sum(map(most, growths), ZERO) for n, growths in zip(capacities, lists.values(), strict=True)]
        cells = [b.map(dense(I64, [ONE]), lambda _, n=n: n) for n in capacities]
        notes = {growth: cell for cell, growths in zip(cells, lists.values(), strict=True) for growth in growths}
        rehearse(op, self, _Measurer(b, notes))
        return [b.apply("maximum", b.load(cell, [0]), n) for cell, n in zip(cells, capacities, strict=True)]


def _is_countable(op: Op, growth: Op, loops: Sequence[Op]) -> bool:
    """Whether the loops' bounds tell what it adds. Room for arrays that are only seldom added would be a waste."""
    local = buffers.local_to(op)
    is_counted = all(x.kind is ops.FOR and local.isdisjoint((x.operands[1] - x.operands[0]).variables()) for x in loops)
    is_certain = len(around([op], [growth]) or ()) == len(loops)
    return is_counted and (growth.attrs["grows"] == 1 or (growth.attrs["grows"] > 1 and is_certain))


class _Measurer(Silent):
    """Notes each list's latest capacity in its cell."""

    def __init__(self, b: Builder, cells: dict[Op, Var]) -> None:
        super().__init__(b)
        self.cells = cells

    def visit(self, op: Op) -> Sequence[Value]:
        results = super().visit(op)
        if op in self.cells:
            self.b.store(results[0], self.cells[op], [0])
        return results
