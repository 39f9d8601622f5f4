"""The rows of an array along one axis, in tiles whose scratch has one row in each lane."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jitcore.ir.terms import Term
from jitcore.ir.types import BOOL
from jitcore.ir.values import ZERO, Value, const, product, static
from jitcore.passes.routines.lowering import Lowering

_NARROWEST = 4


@dataclass
class Tile:
    low: Lowering
    axis: int
    width: Value
    row: Callable[[Value], list[Value]]  # from a lane to its index along the other axes

    def at(self, i: Value, lane: Value) -> list[Value]:
        row = self.row(lane)
        return [*row[: self.axis], i, *row[self.axis :]]

    def each(
        self, order: Sequence[int], start: Value, stop: Value, body: Callable[[Value, Value, list[Value]], None]
    ) -> None:
        """Calls `body` with a place along the axis, a lane, and the index of both. It walks memory of this order."""
        b = self.low.b
        if order[-1] == self.axis:
            b.forall(0, self.width, lambda lane: b.forall(start, stop, lambda i: body(i, lane, self.at(i, lane))))
        else:
            b.forall(start, stop, lambda i: self._in_lanes(lambda lane: body(i, lane, self.at(i, lane))))

    def _in_lanes(self, body: Callable[[Value], None]) -> None:
        self.low.b.forall(0, self.width, body)
        if static(self.width) == _NARROWEST and not self.low.on_gpu:  # so short a loop would be unrolled
            self.low.b.region.ops[-1].attrs["wants"] = _NARROWEST

    def count(self, n: Value, condition: Callable[[Value, Value], Term], totals: Value) -> None:
        """Stores for each lane at how many of `n` places the condition holds."""
        b, type = self.low.b, totals.array.element

        def total(lane: Value) -> None:
            b.store(b.forall(0, n, lambda i: [condition(i, lane).cast(type).value], ["add"])[0], totals, [lane])

        b.forall(0, self.width, total)


class Rows:
    """On a CPU a tile is `width` neighbours along one other axis. On a GPU all the rows are one tile."""

    def __init__(self, low: Lowering, shape: Sequence[Value], order: Sequence[int], axis: int, width: int) -> None:
        self.low, self.axis, self.width = low, axis, width
        self.shape = [n for k, n in enumerate(shape) if k != axis]
        self.order = [k - (k > axis) for k in order if k != axis]
        wide = [k for k in self.order if (static(self.shape[k]) or width) >= width]
        self.across = wide[-1] if wide else None  # the axis of the lanes, among the others

    def fill_a_tile(self) -> Value:
        return self.low.b.apply("greater_equal", ZERO if self.across is None else self.shape[self.across], self.width)

    def each_tile(self, body: Callable[[Tile], None]) -> None:
        low, b, across = self.low, self.low.b, self.across
        if low.on_gpu:
            return body(Tile(low, self.axis, product(self.shape), self._unravel))
        assert across is not None
        counts = [b.ceil_divide(n, self.width) if k == across else n for k, n in enumerate(self.shape)]

        def tile(*counters: Value) -> None:
            index = [counters[self.order.index(k)] for k in range(len(counts))]
            # The last tile steps back to fit. Rows that two tiles share get the same from both.
            first = b.apply("minimum", index[across] * self.width, self.shape[across] - self.width)
            body(Tile(low, self.axis, const(self.width), lambda k: [*index[:across], first + k, *index[across + 1 :]]))

        b.nest([counts[k] for k in self.order], tile)
        return None

    def each_block(self, width: int, body: Callable[[Tile], None]) -> None:
        """On a GPU, a block for each tile of `width` rows. The last tile repeats its last row."""
        b, count = self.low.b, product(self.shape)

        def tile(number: Value) -> None:
            def row(lane: Value) -> list[Value]:
                return self._unravel(b.apply("minimum", number * width + lane, count - 1))

            body(Tile(self.low, self.axis, const(width), row))

        self.low.in_blocks(b.ceil_divide(count, width), tile)

    def _unravel(self, lane: Value) -> list[Value]:
        index = self.low.unravel(lane, [self.shape[k] for k in self.order])
        return [index[self.order.index(k)] for k in range(len(index))]

    def flags(self) -> Value:
        return self.low.alloc(BOOL, *self.shape)
