"""Sorts and partitions by NumPy's own routines. Those order ties as NumPy does, and need no Python."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.types import I64
from jitcore.ir.values import ONE, TRUE, ZERO, Value, dense, product
from jitcore.passes.routines.lowering import Lowering

_LONG = 4096  # elements
# Beside more elements, a library call's own time is nothing, or less than that of copying the positions.
_MOST_PARTITIONED: Mapping[ops.OpKind, int] = {ops.PARTITION: 1 << 15, ops.ARGPARTITION: 1 << 12}

Span = tuple[Value, Value]  # of ranks, from the first to one past the last


def in_order(low: Lowering, n: Value, item: Callable[[Value], Value]) -> Value:
    """A new vector of these items of the routine's array, sorted."""
    values = low.b.map(dense(low.arrays[0].array.element, [n]), item)
    low.b.emit(ops.SORT_IN_PLACE, [values], stable=bool(low.op.attrs.get("stable")))
    return values


def argsorted(low: Lowering, keys: Value, *, stable: bool = False) -> Value:
    """The positions of a vector's keys, from the smallest."""
    b, type = low.b, keys.array
    contiguous = keys if type.strides == (ONE,) else b.map(dense(type.element, type.shape), lambda i: b.load(keys, [i]))
    positions = b.map(dense(I64, type.shape), lambda i: i)
    b.emit(ops.SORT_IN_PLACE, [contiguous, positions], stable=stable)
    return positions


def sort_by_numpy(low: Lowering, spans: Sequence[Span] = ()) -> Sequence[Value]:
    """The whole routine. Of several rows, only the ranks in the spans are stored."""
    (x,) = low.arrays
    if x.array.rank == 1:
        return _vector(low)
    result = low.b.alloc(low.result_type())
    sort_rows(low, result, spans, lambda *row: TRUE)
    return [result]


def _vector(low: Lowering) -> Sequence[Value]:
    """One look at a long one tells whether it is in order already, and ends at once if it is not."""
    b, (x,), is_stable = low.b, low.arrays, low.op.attrs.get("stable")
    (n,), is_indirect = x.array.shape, low.op.kind is ops.ARGSORT
    if x.array.element.kind == "c" or interval(n)[1] < _LONG or (is_indirect and not is_stable):
        return [_row(low, [])]

    def rises(i: Value) -> list[Value]:
        before, item = low.load(x, i - 1), low.load(x, i)
        if is_stable or item.type.kind != "f":
            return [(before <= item).value]
        return [((before <= item) & before.signbit().equal(item.signbit()) | (before < item)).value]  # as zeros tie

    def as_it_is() -> list[Value]:
        return [b.map(low.result_type(), lambda i: i if is_indirect else b.load(x, [i]))]

    return low.either(b.forall(1, n, rises, ["logical_and"])[0], as_it_is, lambda: [_row(low, [])])


def sort_rows(low: Lowering, result: Value, spans: Sequence[Span], is_wanted: Callable[..., Value]) -> None:
    """`is_wanted` takes an index along the other axes."""
    b, type, axis = low.b, low.arrays[0].array, low.op.attrs["axis"]
    others = [k for k in type.order if k != axis]

    def store(row: Sequence[Value]) -> None:
        ordered = _row(low, row)
        for start, stop in spans or [(ZERO, type.shape[axis])]:
            b.forall(start, stop, lambda i: low.store(low.load(ordered, i), result, *row[:axis], i, *row[axis:]))

    def visit(*counters: Value) -> None:
        row = [counters[others.index(k)] for k in sorted(others)]
        b.branch(is_wanted(*row), lambda: store(row))

    b.nest([type.shape[k] for k in others], visit)


def _row(low: Lowering, row: Sequence[Value]) -> Value:
    b, (x,), axis = low.b, low.arrays, low.op.attrs["axis"]
    n = x.array.shape[axis]

    def item(i: Value) -> Value:
        return b.load(x, [*row[:axis], i, *row[axis:]])

    if low.op.kind is ops.SORT:
        return in_order(low, n, item)
    keys = x if x.array.rank == 1 else b.map(dense(x.array.element, [n]), item)
    return argsorted(low, keys, stable=bool(low.op.attrs.get("stable")))


def partition_by_numpy(low: Lowering) -> Sequence[Value]:
    """The library call is left to say what is wrong with a rank."""
    b, (x,), result, axis = low.b, low.arrays, low.result_type(), low.op.attrs["axis"]
    if low.on_gpu:
        return low.library()
    kth, n = low.term(low.rewriter.value(low.op.operands[low.op.attrs["kth"]])), low.term(result.shape[axis])

    def own() -> list[Value]:
        type = dense(x.array.element, result.shape, result.order)
        is_indirect = low.op.kind is ops.ARGPARTITION
        values = x if is_indirect and x.type == type else b.map(type, lambda *at: b.load(x, at))
        arrays = [values, b.alloc(result)] if is_indirect else [values]
        b.emit(ops.PARTITION_IN_PLACE, [kth.value, *arrays], axis=axis)
        return arrays[-1:]

    size = low.term(product(result.shape))
    return low.either(((kth >= -n) & (kth < n) & (size > 0) & (size <= _MOST_PARTITIONED[low.op.kind])).value, own)
