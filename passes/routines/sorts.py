"""`sort` and `argsort`: short rows go through a network, and long ones by radix, merging or NumPy's own routine."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.terms import Term
from jitcore.ir.types import BOOL, I64, ScalarType
from jitcore.ir.values import FALSE, ZERO, Value, const, dense, product, static
from jitcore.passes.routines import merge_sort, radix, selection
from jitcore.passes.routines.bitonic import GROUP_BITS, Item, Network
from jitcore.passes.routines.lowering import I32, Lowering, key_type, ordered_key
from jitcore.passes.routines.numpy_sorts import Span, sort_by_numpy, sort_rows
from jitcore.passes.routines.rows import Rows, Tile

_TILE = 16  # rows
_FEWEST = 2048  # numbers in all
# The longest rows for which the network is ahead of NumPy on one thread:
_LONGEST = {"f32": 256, "i32": 256, "u32": 256, "f64": 128, "i64": 96, "u64": 96}
_LONGEST_ARGSORT, _LONGEST_STABLE, _LONGEST_SELECTION = 256, 2048, 8192
_MOST_SELECTED = 64
_MOST_SPANS = 6
_MOST_PAIRS = 1024
_ROWS_PER_PROBE, _MOST_PROBES = 64, 16


def lower_sort(low: Lowering) -> Sequence[Value]:
    return _on_gpu(low) if low.on_gpu else _on_cpu(low)


def _on_cpu(low: Lowering) -> Sequence[Value]:
    b, (x,), is_stable = low.b, low.arrays, bool(low.op.attrs.get("stable"))
    element, n = x.array.element, low.term(x.array.shape[low.op.attrs["axis"]])
    if low.is_repeated and element.kind != "c" and 0 < (static(product(x.array.shape) * n.value) or 0) <= _MOST_PAIRS:
        return _by_counting(low)
    if element.kind == "c" or element.dtype.itemsize <= 2:  # NumPy sorts narrow numbers by radix itself
        return sort_by_numpy(low)
    if x.array.rank == 1:
        spans, length = _ranks_read(low), static(n.value) or 0
        is_few = 0 < sum(stop - start for start, stop in spans) <= length // 8
        if low.op.kind is ops.SORT and not is_stable and is_few and length >= selection.SHORTEST:
            return selection.select(low, length, spans)
        is_long = (n >= radix.SHORTEST) & (n <= radix.LONGEST)
        return low.either(is_long.value if is_stable else FALSE, lambda: _by_radix(low), lambda: sort_by_numpy(low))
    sorter = _sorter(low)
    is_many = b.all([sorter.rows.fill_a_tile(), b.apply("greater_equal", product(x.array.shape), _FEWEST)])
    return low.either(((n >= 2) & (n <= sorter.longest()) & is_many).value, sorter.run, sorter.by_numpy)


def _sorter(low: Lowering) -> _Positions | _Values:
    """Equal floats can differ, in the sign of a zero."""
    keeps_zeros = low.op.attrs.get("stable") and low.arrays[0].array.element.kind == "f"
    return (_Positions if low.op.kind is ops.ARGSORT or keeps_zeros else _Values)(low)


def _by_counting(low: Lowering) -> Sequence[Value]:
    """An element's rank is the number of those that go before it. Only NumPy knows its order of unstable ties."""
    b, (x,), axis, result = low.b, low.arrays, low.op.attrs["axis"], low.b.alloc(low.result_type())
    keys = b.map(dense(key_type(x.array.element), x.array.shape), lambda *at: ordered_key(low.load(x, *at)).value)

    def place(*state: Value) -> list[Value]:
        *at, ties = state
        key, own = low.load(keys, *at), at[axis]

        def compare(j: Value) -> list[Value]:
            other = low.load(keys, *at[:axis], j, *at[axis + 1 :])
            return [(other < key).cast(I64).value, (other.equal(key) & (low.term(j) < own)).cast(I64).value]

        smaller, earlier = b.forall(0, x.array.shape[axis], compare, ["add"] * 2)
        item = own if low.op.kind is ops.ARGSORT else b.load(x, at)
        low.store(item, result, *at[:axis], smaller + earlier, *at[axis + 1 :])
        return [ties + earlier]

    (ties,) = b.serial_nest(x.array.shape, place, [ZERO])
    is_decided = low.op.kind is ops.SORT or low.op.attrs.get("stable")
    return (
        [result] if is_decided else low.either(b.apply("equal", ties, 0), lambda: [result], lambda: sort_by_numpy(low))
    )


def suits_gpu(length: Term) -> Value:
    """Positions have 32 bits there."""
    return ((length > 0) & (length < 2**30)).value


def _on_gpu(low: Lowering) -> Sequence[Value]:
    if low.arrays[0].array.element.kind == "c":
        return low.library()
    sorter = _sorter(low)
    return low.either(suits_gpu(low.term(sorter.n)), lambda: _in_blocks_or_merged(low, sorter))


def _in_blocks_or_merged(low: Lowering, sorter: _Positions | _Values) -> Sequence[Value]:
    def merged() -> list[Value]:
        done = merge_sort.MergeSort(low, sorter.x, sorter.axis, with_positions=low.op.kind is ops.ARGSORT)
        return [low.b.map(low.result_type(), lambda *at: done.item(*at).value)]

    if isinstance(sorter, _Values) and sorter.is_selection():
        return sorter.run()
    tile = 1 << merge_sort.TILE_BITS
    if sorter.x.array.rank == 1:  # one launch does a lone tile, unless that is mostly padding
        return sorter.run() if (static(sorter.n) or tile) <= tile // 4 else merged()
    is_short = low.b.apply("less_equal", sorter.n, tile)
    return low.either(is_short, sorter.run, merged)


def _ranks_read(low: Lowering) -> list[tuple[int, int]]:
    """The few spans that a median or the largest few lie in. Nothing, if any rank may be read."""
    result, axis, usage = low.op.result, low.op.attrs["axis"], low.usage
    if (n := static(result.array.shape[axis])) is None or result in usage.written or not usage.only_elements(result):
        return []
    spans: list[tuple[int, int]] = []
    for first, last in sorted(interval(load.operands[1 + axis]) for load in usage.users[result]):
        start, stop = spans.pop() if spans and first <= spans[-1][1] + 1 else (max(first, 0), 0)
        spans.append((start, max(stop, min(last + 1, n))))
    return spans if len(spans) <= _MOST_SPANS and all(start < stop for start, stop in spans) else []


def _by_radix(low: Lowering) -> Sequence[Value]:
    def finish(position: Callable[[Value], Value]) -> Value:
        item = position if low.op.kind is ops.ARGSORT else lambda rank: low.b.load(low.arrays[0], [position(rank)])
        return low.b.map(low.result_type(), item)

    return radix.radix_argsort(low, finish)


class _RowSorter:
    def __init__(self, low: Lowering) -> None:
        self.low, self.b, self.x, self.axis = low, low.b, low.arrays[0], low.op.attrs["axis"]
        type = self.x.array
        self.rows, self.n = Rows(low, type.shape, type.order, self.axis, _TILE), type.shape[self.axis]
        self.spans: list[Span] = [(const(start), const(stop)) for start, stop in _ranks_read(low)] or [(ZERO, self.n)]

    def by_numpy(self) -> Sequence[Value]:
        return sort_by_numpy(self.low, self.spans)

    def network(self, tile: Tile, types: Sequence[ScalarType], kept: int | None = None) -> Network:
        levels = self.low.bits_for(self.n).maximum(GROUP_BITS)
        planes = [self.low.alloc(type, self.low.power_of_two(levels), tile.width) for type in types]
        kept_bits = levels if kept is None else self.low.bits_for(const(kept)).maximum(GROUP_BITS)
        return Network(self.low, planes, self.n, levels, kept_bits, self.exchange)

    def exchange(self, first: Item, second: Item) -> tuple[Item, Item]:
        raise NotImplementedError


class _Values(_RowSorter):
    """A NaN goes through the network as infinity, and a count says which of those to turn back."""

    def __init__(self, low: Lowering) -> None:
        super().__init__(low)
        smallest, largest = static(self.spans[-1][1]), static(self.n - self.spans[0][0])
        self.descends = smallest is not None and largest is not None and largest < smallest
        self.kept = largest if self.descends else smallest

    def is_selection(self) -> bool:
        return self.kept is not None and self.kept <= min(_MOST_SELECTED, (static(self.n) or 0) // 8)

    def longest(self) -> int:
        if self.is_selection():
            return _LONGEST_SELECTION
        is_whole = self.spans == [(ZERO, self.n)]  # storing the rows takes nearly as long as sorting them
        return _LONGEST[self.x.array.element.name] * (1 if is_whole else 2)

    def exchange(self, first: Item, second: Item) -> tuple[Item, Item]:
        (x,), (y,) = first, second
        # Each is one instruction on x86, where two selections on one comparison would be three.
        smaller, larger = (y < x).select(y, x), (x > y).select(x, y)
        return ([larger], [smaller]) if self.descends else ([smaller], [larger])

    def run(self) -> list[Value]:
        result = self.b.alloc(self.low.result_type())
        self.rows.each_tile(lambda tile: self._sort(tile, result))
        return [result]

    def _sort(self, tile: Tile, result: Value) -> None:
        low, n, type = self.low, self.n, self.x.array.element
        network, is_real = self.network(tile, [type], self.kept), type.kind == "f"
        (plane,) = network.planes
        limits = (-math.inf, math.inf) if is_real else (0, 1) if type is BOOL else _limits(type)
        tile.each(self.x.array.order, ZERO, n, lambda i, lane, at: low.store(low.load(self.x, *at), plane, i, lane))
        nans = low.alloc(I32, tile.width)
        tile.count(n, lambda i, lane: low.load(plane, i, lane).isnan(), nans)

        def prepare(rows: Sequence[Value], lane: Value) -> list[Item]:
            items = [(low.term(i) < n).select(low.load(plane, i, lane), limits[not self.descends]) for i in rows]
            return [[(x < math.inf).select(x, math.inf) if is_real else x] for x in items]

        def put(rank: Value, lane: Value, at: Sequence[Value]) -> None:
            x = low.load(plane, n - 1 - rank if self.descends else rank, lane)
            if is_real:
                x = (low.load(nans, lane) >= low.term(n - rank).cast(I32)).select(math.nan, x)
            low.store(x, result, *at)

        network.sort(prepare)
        for start, stop in self.spans:
            tile.each(result.array.order, start, stop, put)


def _limits(type: ScalarType) -> tuple[int, int]:
    return int(np.iinfo(type.dtype).min), int(np.iinfo(type.dtype).max)


class _Positions(_RowSorter):
    """Keys go through the network with their positions, which break ties.

    An unstable sort on the CPU must order ties as NumPy happens to. So it sorts again the rows that have any.
    """

    def __init__(self, low: Lowering) -> None:
        super().__init__(low)
        self.breaks_ties = bool(low.op.attrs.get("stable")) or low.on_gpu

    def longest(self) -> int:
        return _LONGEST_STABLE if self.breaks_ties else _LONGEST_ARGSORT

    def exchange(self, first: Item, second: Item) -> tuple[Item, Item]:
        swaps = second[0] < first[0]
        if self.breaks_ties:
            swaps |= second[0].equal(first[0]) & (second[1] < first[1])
        pairs = list(zip(first, second, strict=True))
        return [swaps.select(y, x) for x, y in pairs], [swaps.select(x, y) for x, y in pairs]

    def run(self) -> Sequence[Value]:
        return self._sorted() if self.low.on_gpu else self.low.either(self._is_promising(), self._sorted, self.by_numpy)

    def _is_promising(self) -> Value:
        """Going by a sample. NumPy is quick on rows that are nearly sorted, and must do tied ones."""
        low, some = self.low, self.b.apply("minimum", self.n, 32)

        def item(i: Value) -> Term:
            return low.load(self.x, *(i if k == self.axis else ZERO for k in range(self.x.array.rank)))

        def count_falls(i: Value, total: Value) -> list[Value]:
            return [((item(i + 1) < item(i)).cast(I64) + total).value]

        is_shuffled = (low.term(some) < 16) | radix.is_shuffled(
            low.term(low.seldom([some - 1], count_falls, [ZERO])[0]), some
        )
        return (is_shuffled if self.breaks_ties else is_shuffled & self._seldom_has_ties()).value

    def _seldom_has_ties(self) -> Term:
        """Of a few whole rows, evenly spread."""
        low, b, rows = self.low, self.b, product(self.rows.shape)
        probes, row = (
            b.clamp(b.apply("floor_divide", rows, _ROWS_PER_PROBE), 1, _MOST_PROBES),
            low.alloc(self.x.array.element, self.n),
        )

        def probe(k: Value, tied: Value) -> list[Value]:
            at = low.unravel(b.apply("floor_divide", (k * 2 + 1) * rows, probes * 2), self.rows.shape)
            low.seldom([self.n], lambda i: low.store(low.load(self.x, *at[: self.axis], i, *at[self.axis :]), row, i))

            def count(i: Value, total: Value) -> list[Value]:
                x = low.load(row, i)
                return [total + b.forall(0, self.n, lambda j: [x.equal(low.load(row, j)).cast(I64).value], ["add"])[0]]

            return [tied + low.term(b.serial(0, self.n, count, [ZERO])[0]).not_equal(self.n).cast(I64).value]

        return low.term(b.serial(0, probes, probe, [ZERO])[0]) * 4 <= probes

    def _sorted(self) -> list[Value]:
        result, has_ties = self.b.alloc(self.low.result_type()), None if self.breaks_ties else self.rows.flags()
        self.rows.each_tile(lambda tile: self._sort(tile, result, has_ties))
        if has_ties is not None:
            sort_rows(self.low, result, self.spans, lambda *row: self.b.load(has_ties, row))
        return [result]

    def _sort(self, tile: Tile, result: Value, has_ties: Value | None) -> None:
        low, n = self.low, self.n
        type = key_type(self.x.array.element)
        network, last = self.network(tile, [type, I32 if low.on_gpu else type]), _limits(type)[1]
        keys, positions = network.planes
        tile.each(
            self.x.array.order,
            ZERO,
            n,
            lambda i, lane, at: low.store(ordered_key(low.load(self.x, *at)), keys, i, lane),
        )

        def prepare(rows: Sequence[Value], lane: Value) -> list[Item]:
            ranks = map(low.term, rows)
            return [[(i < n).select(low.load(keys, i, lane), last), i.cast(positions.array.element)] for i in ranks]

        def put(rank: Value, lane: Value, at: Sequence[Value]) -> None:
            position = low.load(positions, rank, lane).cast(I64)
            source = [position.value if k == self.axis else i for k, i in enumerate(at)]
            low.store(low.load(self.x, *source) if low.op.kind is ops.SORT else position, result, *at)

        def note_ties(flags: Value, lane: Value) -> None:
            def is_tied(i: Value) -> list[Value]:
                return [low.load(keys, i, lane).equal(low.load(keys, i - 1, lane)).value]

            is_like_padding = low.load(keys, n - 1, lane).equal(last)
            low.store(is_like_padding | self.b.forall(1, n, is_tied, ["logical_or"])[0], flags, *tile.row(lane))

        network.sort(prepare)
        for start, stop in self.spans:
            tile.each(result.array.order, start, stop, put)
        if has_ties is not None:
            self.b.forall(0, tile.width, lambda lane: note_ties(has_ties, lane))
