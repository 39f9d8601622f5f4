"""`unique` and `isin`: by hashing on a CPU where there are few distinct numbers, and otherwise by sorting."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir import ops
from jitcore.ir.terms import Term
from jitcore.ir.types import BOOL, F64, I64, ArrayType, ScalarType, scalar_type
from jitcore.ir.values import FALSE, ONE, TRUE, ZERO, Value, const, dense, dot, product
from jitcore.passes.routines.lowering import I32, U64, Lowering, key_type, ordered_key
from jitcore.passes.routines.merge_sort import MergeSort
from jitcore.passes.routines.numpy_sorts import argsorted, in_order
from jitcore.passes.routines.sorts import suits_gpu

_FEWEST = 4096  # numbers
_MOST_DISTINCT = 1 << 16  # so that the table stays in a near cache, and giving up costs little
_MOST_MEMBERS = 1 << 24
_MOST_PROBES = 64  # for one key. Only keys that were chosen to collide take more.
_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, which spreads evenly spaced keys evenly


class _Table:
    """Open addressing. It numbers the distinct keys from 1, as they come, and has `2**sparsity` slots for each."""

    def __init__(self, low: Lowering, capacity: Value, sparsity: Term | int = 2) -> None:
        self.low, self.capacity = low, capacity
        self.bits = low.bits_for(capacity) + sparsity
        self.size = low.power_of_two(self.bits)
        self.slots, self.keys = low.alloc(I32, self.size), low.alloc(I64, capacity + 2)
        low.b.forall(0, self.size, lambda i: low.store(const(0, I32), self.slots, i))
        low.store(ZERO, self.keys, 0)

    def find(self, key: Term) -> tuple[Term, Term, Term]:
        """The key's number or 0, its slot or an empty one, and whether the search was given up."""
        low = self.low

        def look(slot: Term) -> tuple[Term, Term]:
            number = low.load(self.slots, slot).cast(I64)
            return number, number.not_equal(0) & low.load(self.keys, number).not_equal(key)

        def probe(number: Value, slot: Value, steps: Value) -> list[Value]:
            following = (low.term(slot) + 1) & (self.size - 1)
            found, is_other = look(following)
            return [found.value, following.value, steps + 1, (is_other & (low.term(steps) < _MOST_PROBES)).value]

        home = (key.cast(U64) * _GOLDEN).right_shift((64 - self.bits).cast(U64)).cast(I64)
        first, is_other = look(home)
        start = [first.value, home.value, ZERO]
        number, slot, steps = map(
            low.term, low.b.branch(is_other.value, lambda: low.b.loop(start, probe), lambda: start)
        )
        return number, slot, steps > _MOST_PROBES

    def fill(
        self, x: Value, on_new: Callable[[Term, Value, Term], None], on_each: Callable[[Term, Value], None]
    ) -> Term:
        """Enters a vector's keys. Gives how many are distinct, or more than the capacity if it gave up."""
        low, b = self.low, self.low.b

        def enter(i: Value, count: Value) -> list[Value]:
            key = _key(item := low.load(x, i))
            number, slot, is_lost = self.find(key)

            def add() -> list[Value]:
                new = low.term(count + 1)
                low.store(new.cast(I32), self.slots, slot)
                low.store(key, self.keys, new)
                on_new(new, i, item)
                return [new.value, is_lost.select(self.capacity + 1, new).value]

            found, total = b.branch((number.equal(0) | is_lost).value, add, lambda: [number.value, count])
            on_each(low.term(found), i)
            return [i + 1, total, ((low.term(i + 1) < x.array.shape[0]) & (low.term(total) <= self.capacity)).value]

        return low.term(b.loop([ZERO, ZERO], enter)[1])


def _key(x: Term) -> Term:
    return ordered_key(x).cast(I64)


def _is_hashable(type: ScalarType) -> bool:
    return type.kind in "iuf" and type.dtype.itemsize >= 4


def _has_keys(type: ScalarType) -> bool:
    return type.kind != "c"


def _flattened(low: Lowering, x: Value) -> Value:
    if x.array.rank == 1:
        return x
    shape = x.array.shape
    return low.b.map(dense(x.array.element, [product(shape)]), lambda i: low.b.load(x, low.unravel(i, shape)))


def lower_unique(low: Lowering) -> Sequence[Value]:
    b, (x,), attrs = low.b, low.arrays, low.op.attrs
    n, needs_positions = low.term(product(x.array.shape)), attrs.get("index") or attrs.get("inverse")
    if not _has_keys(x.array.element):
        return low.library()
    # Sorting the numbers alone goes in vectors, which is quickest where few are distinct.
    is_sorted_quickly = not needs_positions and (x.array.element.kind == "f" or attrs.get("counts"))
    may_be_long = b.decide((n >= _FEWEST).value) != FALSE
    is_hashed = not low.on_gpu and _is_hashable(x.array.element) and may_be_long and not is_sorted_quickly
    is_possible = suits_gpu(n) if low.on_gpu else (n > 0).value
    return low.either(is_possible, lambda: (_by_hashing if is_hashed else _by_sorting)(low, _flattened(low, x)))


def _by_hashing(low: Lowering, x: Value) -> Sequence[Value]:
    b, (n,), attrs = low.b, x.array.shape, low.op.attrs
    repeats = 16 if attrs.get("index") or attrs.get("inverse") else 128
    capacity = b.clamp(b.apply("floor_divide", n, repeats), 1, _MOST_DISTINCT)
    firsts, counts, numbers = low.alloc(I64, capacity + 2), low.alloc(I64, capacity + 2), low.alloc(I32, n)
    items = low.alloc(x.array.element, capacity + 2)

    def on_new(number: Term, i: Value, item: Term) -> None:
        low.store(item, items, number)
        low.store(i, firsts, number)
        low.store(ZERO, counts, number)

    def on_each(number: Term, i: Value) -> None:
        if attrs.get("inverse"):
            low.store(number.cast(I32), numbers, i)
        if attrs.get("counts"):
            low.store(low.load(counts, number) + 1, counts, number)

    def from_distinct() -> Sequence[Value]:
        """They are numbered from 1."""
        count = b.clamp(total.value, 1, _MOST_DISTINCT)
        order, ranks = (
            argsorted(low, b.map(dense(x.array.element, [count]), lambda k: b.load(items, [k + 1]))),
            low.alloc(I64, count),
        )
        b.serial(0, count, lambda rank: low.store(rank, ranks, low.load(order, rank)))

        def by_rank(table: Value) -> Value:
            return b.map(dense(table.array.element, [count]), lambda k: low.load(table, low.load(order, k) + 1).value)

        def inverse() -> Value:
            return _unflattened(low, lambda i: low.load(ranks, low.load(numbers, i).cast(I64) - 1).value)

        return _results(low, by_rank(items), lambda: by_rank(firsts), inverse, lambda: by_rank(counts))

    total = _Table(low, capacity).fill(x, on_new, on_each)
    return low.either((total <= capacity).value, from_distinct, lambda: _by_sorting(low, x))


class _ByNumpy:
    """What `MergeSort` is on a GPU. Like NumPy, it keeps equal numbers in order only if their first is asked for."""

    def __init__(self, low: Lowering, x: Value, *, with_positions: bool) -> None:
        self.low, self.with_positions, (n,) = low, with_positions, x.array.shape
        if with_positions:
            self.items = argsorted(low, x, stable=bool(low.op.attrs.get("index")))
            self.values: Value = low.b.map(dense(x.array.element, [n]), lambda i: low.load(x, self.item(i)).value)
        else:
            self.items = self.values = in_order(low, n, lambda i: low.b.load(x, [i]))

    def key(self, rank: Value) -> Term:
        return ordered_key(self.low.load(self.values, rank))

    def item(self, rank: Value) -> Term:
        return self.low.load(self.items, rank)


def _by_sorting(low: Lowering, x: Value) -> Sequence[Value]:
    b, (n,), with_positions = low.b, x.array.shape, bool(low.op.attrs.get("index") or low.op.attrs.get("inverse"))
    ordered = (
        MergeSort(low, x, 0, with_positions=with_positions)
        if low.on_gpu
        else _ByNumpy(low, x, with_positions=with_positions)
    )

    def is_first(i: Value) -> Value:
        is_later = low.term(i) > 0
        return is_later.branch(lambda: ordered.key(i).not_equal(ordered.key(i - 1)), lambda: low.term(TRUE)).value

    firsts = b.map(dense(BOOL, [n]), is_first)
    count = b.clamp(b.forall(0, n, lambda i: [low.load(firsts, i).cast(I64).value], ["add"])[0], 1, n)
    starts = b.emit(ops.NONZERO, [firsts, count], [dense(I64, [count, ONE])]).result

    def index(k: Value) -> Value:
        return ordered.item(b.load(starts, [k, 0])).value

    def inverse_by_search() -> Value:
        """Among the distinct keys. It reads and writes in order."""
        source, keys = low.arrays[0], low.alloc(key_type(x.array.element), count)
        b.forall(0, count, lambda k: low.store(ordered.key(b.load(starts, [k, 0])), keys, k))
        return b.map(dense(I64, source.array.shape), lambda *at: _search(low, keys, ordered_key(low.load(source, *at))))

    def inverse_by_scan() -> Value:
        def place(i: Value, before: Value) -> list[Value]:
            group = low.load(firsts, i).cast(I64) + before
            low.store(group, groups, ordered.item(i))
            return [group.value]

        groups = low.alloc(I64, n)
        b.serial(0, n, place, [const(-1)])
        return groups if low.arrays[0].array.rank == 1 else _unflattened(low, lambda i: b.load(groups, [i]))

    def length(k: Value) -> Value:
        following = low.load(starts, b.apply("minimum", k + 1, count - 1), 0)
        return ((low.term(k + 1) < count).select(following, n) - low.load(starts, k, 0)).value

    def value(k: Value) -> Value:
        return b.load(x, [index(k)]) if with_positions else index(k)

    values, integers = b.map(dense(x.array.element, [count]), value), dense(I64, [count])
    inverse = inverse_by_search if low.on_gpu else inverse_by_scan
    return _results(low, values, lambda: b.map(integers, index), inverse, lambda: b.map(integers, length))


def _unflattened(low: Lowering, integer: Callable[[Value], Value]) -> Value:
    type = dense(I64, low.arrays[0].array.shape)
    return low.b.map(type, lambda *at: integer(dot(at, type.strides)))


def _results(low: Lowering, values: Value, *makers: Callable[[], Value]) -> list[Value]:
    """`makers` give the first positions, the inverse and the counts. Any other result is the number of values."""
    names = ("index", "inverse", "counts")
    arrays = iter([values, *(make() for name, make in zip(names, makers, strict=True) if low.op.attrs.get(name))])
    return [next(arrays) if isinstance(x.type, ArrayType) else values.array.shape[0] for x in low.op.results]


def _search(low: Lowering, keys: Value, key: Term) -> Value:
    return low.b.emit(ops.SEARCH, [keys, key.value], [I64], side="left").result


def lower_isin(low: Lowering) -> Sequence[Value]:
    b, x, members = low.b, low.arrays[0], low.arrays[-1]
    if low.on_gpu and _has_keys(x.array.element) and _has_keys(members.array.element):
        return _by_searching(low, x, members)
    if members.array.rank != 1 or x.array.element is not members.array.element or not _is_hashable(x.array.element):
        return low.library()
    count, size = low.term(members.array.shape[0]), low.term(product(x.array.shape))
    extremes = b.forall(0, count.value, lambda i: [_key(low.load(members, i)).value] * 2, ["minimum", "maximum"])

    def own() -> Sequence[Value]:
        # In an emptier table a search for what is missing ends at once, and so is predicted.
        table = _Table(low, b.clamp(count.value, 1, _MOST_MEMBERS), (count <= 1024).select(5, 2))
        total = table.fill(members, lambda number, i, item: None, lambda number, i: None)

        def is_member(*at: Value) -> Value:
            key = _key(item := low.load(x, *at))

            def is_found() -> Term:
                number, _, is_lost = table.find(key)  # no member lies as far from its home as a lost search went
                return number.not_equal(0) & ~is_lost & item.equal(item)

            found = ((key >= extremes[0]) & (key <= extremes[1])).branch(is_found, lambda: low.term(FALSE))
            return (~found if low.op.attrs.get("invert") else found).value

        return low.either((total <= table.capacity).value, lambda: [b.map(low.result_type(), is_member)])

    # NumPy compares with each of a few members in turn, and has a table of its own for many integers that lie close.
    spread = low.term(extremes[1]).cast(F64) - low.term(extremes[0]).cast(F64)
    is_hashed = (count <= _MOST_DISTINCT) | ((spread > ((count + size) * 6).cast(F64)) & (count <= _MOST_MEMBERS))
    is_worthwhile = (count >= 8) & is_hashed & (size >= _FEWEST)
    return low.either(is_worthwhile.value, own)


def _by_searching(low: Lowering, x: Value, members: Value) -> Sequence[Value]:
    b, types = low.b, (x.array.element, members.array.element)
    common, count = scalar_type(np.result_type(*(type.dtype for type in types))), product(members.array.shape)
    if common.kind == "f" and all(type.kind != "f" for type in types):
        return low.library()  # signed and unsigned words, which NumPy may compare exactly

    def own() -> Sequence[Value]:
        ordered = MergeSort(low, _flattened(low, members), 0, with_positions=False)
        keys = low.alloc(key_type(common), count)
        b.forall(0, count, lambda k: low.store(ordered_key(ordered.item(k).cast(common)), keys, k))

        def is_member(*at: Value) -> Value:
            key = ordered_key(item := low.load(x, *at).cast(common))
            found = low.load(keys, b.apply("minimum", _search(low, keys, key), count - 1)).equal(key) & item.equal(item)
            return (~found if low.op.attrs.get("invert") else found).value

        return [b.map(low.result_type(), is_member)]

    return low.either(suits_gpu(low.term(count)), own)
