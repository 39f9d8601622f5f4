"""A bitonic sorting network on many rows at once. It has no branch on the data, so it suits lanes and a GPU alike.

Each pass over memory takes eight items into registers and does three of the network's steps. The first step of a merge
mirrors the second run, so all runs ascend and padding stays at the end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from jitcore.ir.terms import Term
from jitcore.ir.values import Value
from jitcore.passes.routines.lowering import Lowering
from jitcore.utils.sorting_networks import comparisons

Item = Sequence[Term]  # a key, and what goes with it

GROUP_BITS = 3
_GROUP = 1 << GROUP_BITS
_MERGE = [(i, i | gap) for gap in (4, 2, 1) for i in range(_GROUP) if not i & gap]


@dataclass
class Network:
    """Sorts down the columns of its planes, which hold one part of an item each, in `2**levels` rows."""

    low: Lowering
    planes: Sequence[Value]
    count: Value  # of the rows that are not padding
    levels: Term
    kept_bits: Term  # only the first `2**kept_bits` rows are wanted
    exchange: Callable[[Item, Item], tuple[Item, Item]]

    def sort(self, prepare: Callable[[Sequence[Value], Value], list[Item]]) -> None:
        """`prepare` gives the items for eight rows of a column, padding included."""

        def first(group: Value, column: Value) -> None:
            rows = [group * _GROUP + k for k in range(_GROUP)]
            self._put(prepare(rows, column), comparisons(_GROUP), rows, column)

        groups = self.low.power_of_two(self.levels - GROUP_BITS)
        self._each(groups, lambda group: lambda column: first(group, column))
        self.low.stages(GROUP_BITS, self.levels.value, lambda level: self._merge(self.low.term(level)))

    def _merge(self, level: Term) -> None:
        """Joins runs that lie `2**level` apart. Past the kept length, only the half that wins is put in order."""
        half_bits, run_bits = level.minimum(self.kept_bits), (level + 1).minimum(self.kept_bits)
        runs = (self.low.term(self.count) - 1).right_shift(level + 1) + 1

        def one_pass(number: Value) -> None:
            # The last pass may repeat steps of the one before, which changes nothing.
            is_first, gap_bits = self.low.term(number).equal(0), (half_bits - 2 - number * GROUP_BITS).maximum(0)
            group_bits, gap = is_first.select(gap_bits, run_bits - GROUP_BITS), _power(gap_bits)

            def group(counter: Value) -> Callable[[Value], None]:
                inside = self.low.term(counter) & (_power(group_bits) - 1)
                offset = inside & (gap - 1)
                start = (
                    self.low.term(counter).right_shift(group_bits).left_shift(level + 1) + (inside - offset) * _GROUP
                )
                lower = start + offset
                upper = is_first.select(start + _power(level) + (gap - 1 - offset), lower + gap * 4)
                targets = [(base + gap * k).value for base in (lower, upper) for k in range(4)]
                mirrored = [self.low.b.select(is_first.value, targets[11 - k], targets[k]) for k in range(4, 8)]

                def column(at: Value) -> None:
                    items = [[self.low.load(x, row, at) for x in self.planes] for row in (*targets[:4], *mirrored)]
                    self._put(items, _MERGE, targets, at)

                return column

            self._each(runs.left_shift(group_bits).value, group)

        self.low.stages(0, (half_bits.floor_divide(GROUP_BITS) + 1).value, one_pass)

    def _each(self, groups: Value, body: Callable[[Value], Callable[[Value], None]]) -> None:
        low, plane = self.low, self.planes[0].array
        if low.on_gpu:
            low.in_threads(groups, plane.shape[1], lambda group, column: body(group.value)(column))
        else:
            low.b.serial(0, groups, lambda group: low.across(plane.shape[1], plane.element, body(group)))

    def _put(
        self, items: Sequence[Item], pairs: Iterable[tuple[int, int]], rows: Sequence[Value], column: Value
    ) -> None:
        items = list(items)
        for i, j in pairs:
            items[i], items[j] = self.exchange(items[i], items[j])
        for item, row in zip(items, rows, strict=True):
            for part, plane in zip(item, self.planes, strict=True):
                self.low.store(part, plane, row, column)


def _power(exponent: Term) -> Term:
    return exponent.like(1).left_shift(exponent)
