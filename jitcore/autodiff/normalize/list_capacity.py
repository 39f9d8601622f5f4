"""Sizes a growing list before the loop that appends to it, so that its derivative costs no more than it does."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from jitcore.autodiff import buffers
from jitcore.autodiff.activity import Activity
from jitcore.autodiff.normalize.lists import with_loops
from jitcore.autodiff.normalize.rehearsal import Silent, rehearse
from jitcore.autodiff.normalize.stacks import around, enlarged
from jitcore.autodiff.normalize.untangle import origins_within, untangled
from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import ONE, ZERO, Value, Var, dense, product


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
        loops = {x: outer for x, outer in with_loops(Region([], [op])) if "grows" in x.attrs and x not in self.needless}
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
