"""A stable sort of long rows on a GPU: each block sorts a tile, and then each pass merges neighbouring runs.

A merge needs no order among threads, since an item's new place is its old one plus its rank in the other run. Each
block makes one tile of the merged run, from the two stretches that the merge path (Odeh and others) assigns to it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import I64
from jitcore.ir.values import ZERO, Value, const, product
from jitcore.passes.routines.lowering import I32, Lowering, key_type, ordered_key

TILE_BITS = 10


class MergeSort:
    """Of the numbers themselves, or of their keys `with_positions`."""

    def __init__(self, low: Lowering, x: Value, axis: int, *, with_positions: bool) -> None:
        self.low, self.b, self.x, self.axis, self.with_positions = low, low.b, x, axis, with_positions
        self.n, self.others = x.array.shape[axis], [n for k, n in enumerate(x.array.shape) if k != axis]
        self.size, self.rows, self.key_type = 1 << TILE_BITS, product(self.others), key_type(x.array.element)
        self.tiles = self.b.ceil_divide(self.n, self.size)
        types = [self.key_type, I32] if with_positions else [x.array.element]
        self.planes = [low.alloc(type, 2, self.rows, self.n) for type in types]  # passes take the two sides in turns
        passes = low.bits_for(self.tiles)
        self._each_tile(self._sort_tile)
        low.stages(0, passes.value, lambda number: self._merge(low.term(number)))
        self.side = (passes & 1).value

    def item(self, *at: Value) -> Term:
        """The sorted number, or where it stood."""
        x = self._part(-1, at)
        return x.cast(I64) if self.with_positions else x

    def key(self, *at: Value) -> Term:
        return self._key_of(self._part(0, at))

    def _part(self, plane: int, at: Sequence[Value]) -> Term:
        row = ZERO
        for i, extent in zip([*at[: self.axis], *at[self.axis + 1 :]], self.others, strict=True):
            row = row * extent + i
        return self.low.load(self.planes[plane], self.side, row, at[self.axis])

    def _key_of(self, first: Term) -> Term:
        return first if self.with_positions else ordered_key(first)

    def _each_tile(self, body: Callable[[Value, Value], None]) -> None:
        """`body` takes a row, and the number of a tile in it."""
        self.low.in_blocks(self.rows * self.tiles, lambda k: body(*self.low.unravel(k, [self.rows, self.tiles])))

    def _each_item(self, body: Callable[[Term], object]) -> None:
        def visit(i: Value) -> None:
            body(self.low.term(i))

        self.b.forall(0, const(self.size), visit)

    def _inside(self, place: Term) -> Value:
        return self.b.clamp(place.value, 0, self.n - 1)

    def _count(self, bits: Value, most: Term, holds: Callable[[Term], Term]) -> Term:
        """At how many places from 0 a condition holds, by bisection. It is also tried beyond the first `most`."""

        def step(_: Value, found: Value, stride: Value) -> list[Value]:
            further = self.low.term(found) + stride
            is_taken = (further <= most.cast(I32)) & holds((further - 1).cast(I64))
            return [is_taken.select(further, found).value, self.b.apply("right_shift", stride, 1)]

        first = self.b.cast(self.low.power_of_two(self.low.term(bits) - 1), I32)
        return self.low.term(self.b.serial(0, bits, step, [const(0, I32), first])[0]).cast(I64)

    def _rank(
        self, key: Term, is_right: Term, run: Callable[[Term], Term], start: Term, length: Term, bits: Value
    ) -> Term:
        """How many keys of the other run go first. Those of the left run win ties."""

        def goes_first(k: Term) -> Term:
            other = run((start + k).cast(I32).minimum(self.size - 1).cast(I64))
            return (other < key) | (is_right & other.equal(key))

        return self._count(bits, length, goes_first)

    def _sort_tile(self, row: Value, tile: Value) -> None:
        low, first, index = self.low, tile * self.size, self.low.unravel(row, self.others)
        keys, origins = (low.alloc(type, 2, self.size) for type in (self.key_type, I32))

        def number(i: Term) -> Term:
            return low.load(self.x, *index[: self.axis], self._inside(i + first), *index[self.axis :])

        def fetch(i: Term) -> None:
            padding = int(np.iinfo(self.key_type.dtype).max)
            low.store((i + first < self.n).select(ordered_key(number(i)), padding), keys, 0, i)
            low.store(i.cast(I32), origins, 0, i)

        def move(level: Term, i: Term) -> None:
            side, length = level & 1, low.term(low.power_of_two(level))
            key, offset = low.load(keys, side, i), i & (length - 1)
            is_right, other = (i & length).not_equal(0), (i - offset).bitwise_xor(length)
            rank = self._rank(key, is_right, lambda k: low.load(keys, side, k), other, length, level.value + 1)
            low.store(key, keys, 1 - side, place := (i & ~length) + rank)
            low.store(low.load(origins, side, i), origins, 1 - side, place)

        def put(i: Term) -> None:
            key, origin = (low.load(x, TILE_BITS % 2, i) for x in (keys, origins))
            item = [key, origin + low.term(first).cast(I32)] if self.with_positions else [number(origin.cast(I64))]
            self._store(item, low.term(0), row, i + first, i + first < self.n)

        self._each_item(fetch)
        low.stages(0, const(TILE_BITS), lambda level: self._each_item(lambda i: move(low.term(level), i)))
        self._each_item(put)

    def _store(self, item: Sequence[Term], side: Term, row: Value, place: Term, is_real: Term) -> None:
        def store() -> None:
            for part, plane in zip(item, self.planes, strict=True):
                self.low.store(part, plane, side, row, place)

        self.b.branch(is_real.value, store)

    def _merge(self, number: Term) -> None:
        low, side, length = self.low, number & 1, self.low.power_of_two(number + TILE_BITS)
        splits = low.alloc(I32, self.rows, self.tiles)  # how many of the left run come before each tile

        def key(row: Value, place: Term) -> Term:
            return self._key_of(low.load(self.planes[0], side, row, self._inside(place)))

        def pair(tile: Value) -> tuple[Term, Term, Term, Term]:
            """Where a tile's two runs start, their lengths, and how much of their merge comes before it."""
            done = low.term(tile * self.size) & (length * 2 - 1)
            start = low.term(tile * self.size) - done
            left = (low.term(self.n) - start).minimum(length)
            return start, left, (low.term(self.n) - start - left).minimum(length), done

        def split(row: Term, tile: Value) -> None:
            start, left, right, done = pair(tile)
            least = (done - right).maximum(0)

            def is_taken(k: Term) -> Term:
                return key(row.value, start + least + k) <= key(row.value, start + left + done - 1 - least - k)

            taken = self._count((number + (TILE_BITS + 1)).value, done.minimum(left) - least, is_taken)
            low.store((least + taken).cast(I32), splits, row, tile)

        def merge(row: Value, tile: Value) -> None:
            (start, left, right, done), keys = pair(tile), low.alloc(self.key_type, self.size)
            before, after = (low.load(splits, row, low.term(k).minimum(self.tiles - 1)) for k in (tile, tile + 1))
            taken, total = before.cast(I64), (left + right - done).minimum(self.size)
            middle = (done + total < left + right).select(after.cast(I64), left) - taken

            def source(i: Term) -> Term:
                return start + i + (i < middle).select(taken, left + done - taken - middle)

            def move(i: Term) -> None:
                own, is_right = low.load(keys, i), i >= middle
                other, count = is_right.select(0, middle), is_right.select(middle, total - middle)
                item = [low.load(plane, side, row, self._inside(source(i))) for plane in self.planes]
                rank = self._rank(own, is_right, lambda k: low.load(keys, k), other, count, const(TILE_BITS))
                self._store(item, 1 - side, row, start + done + i - is_right.select(middle, 0) + rank, i < total)

            self._each_item(lambda i: low.store(key(row, source(i)), keys, i))
            self._each_item(move)

        low.in_threads(self.rows, self.tiles, split)
        self._each_tile(merge)
