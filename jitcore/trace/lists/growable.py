"""Lists whose length, or an index into which, is known only at run time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from jitcore.ir import ops
from jitcore.ir.types import I64, ScalarType, Type
from jitcore.ir.values import EXTENT, ZERO, Interval, Value, Var, const, dense, static
from jitcore.trace.control import join_types
from jitcore.trace.control.join_types import NOTHING, Fixed, JoinType, Make, NodeJoin, join, leaf_types
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.slots import Columns, Items
from jitcore.trace.core.values import DEAD, Traced
from jitcore.trace.lists import elements

_BLOCK = 32
_MAX_CELLS = 1024  # of a table, each of which takes an op to fill
_SPARE = 8  # room for the first few appends


@dataclass(frozen=True)
class ColumnsJoin(JoinType):
    element: JoinType
    is_queue: bool = False  # whether the items may start anywhere in the columns

    def key(self) -> Hashable:
        return Items

    def merge(self, other: JoinType) -> JoinType:
        assert isinstance(other, NodeJoin | ColumnsJoin)
        element = self.element
        for joined in other.children if isinstance(other, NodeJoin) else [other.element]:
            element = join(element, elements.as_element(joined))
        return ColumnsJoin(element, self.is_queue or (isinstance(other, ColumnsJoin) and other.is_queue))

    def leaves(self, value: Traced) -> list[Value]:
        assert isinstance(value, Items | Columns)
        items = to_columns(value, self.element)
        return [items.count, items.arrays[0].array.shape[0], *items.arrays, *[items.start] * self.is_queue]

    def rebuild(self, make: Make) -> Columns:
        count, capacity = make(I64, EXTENT), make(I64, EXTENT)
        arrays = tuple(make(dense(type, [capacity]), None) for type in elements.column_types(self.element))
        return Columns(self.element, arrays, count, start=make(I64, EXTENT) if self.is_queue else ZERO)


join_types.columns_type.implementation(ColumnsJoin)


def length(contents: Items | Columns) -> Value:
    return contents.count if isinstance(contents, Columns) else const(len(contents.values))


def element_join_type(values: Sequence[Traced], known: JoinType = NOTHING) -> JoinType:
    for value in values:
        known = join(known, elements.as_element(Fixed(value)))
    return known


def read(columns: Columns, index: Value) -> Traced:
    b, arrays, index = builder(), iter(columns.arrays), columns.start + index

    def make(type: Type, declared: Interval | None) -> Value:
        if columns.in_order:
            return index
        word = b.load(column := next(arrays), [index])
        if not isinstance(type, ScalarType):
            return b.emit(ops.UNPIN, [word, b.load(next(arrays), [index]), column], [type]).result
        assert isinstance(word, Var)
        word.declared = declared
        return word

    return columns.element.rebuild(make)


def write(columns: Columns, index: Value, value: Traced) -> None:
    """The list's element type must cover the value: see `to_columns`."""
    b, words, index = builder(), list[Value](), columns.start + index
    for leaf in columns.element.flatten(value):
        if isinstance(leaf.type, ScalarType):
            words.append(leaf)
        else:
            words += b.emit(ops.PIN, [leaf, columns.arrays[len(words)], index], [I64, I64]).results
    for word, array in zip(words, columns.arrays, strict=False):
        b.store(word, array, [index])


def holds_arrays(columns: Columns) -> bool:
    return not all(isinstance(type, ScalarType) for type in leaf_types(columns.element))


def release(columns: Columns, index: Value) -> None:
    """Let go of the arrays in an item that is never read again."""
    if holds_arrays(columns):
        write(columns, index, DEAD)


def _copy(source: Columns, target: Columns, count: Value, places: Callable[[Value], tuple[Value, Value]]) -> None:
    """Copy `count` items in turn, each from the first of its `places` to the second."""
    b = builder()

    def copy_word(old: Value, new: Value, i: Value) -> None:
        b.store(b.load(old, [source.start + places(i)[0]]), new, [target.start + places(i)[1]])

    if holds_arrays(source):
        b.serial(0, count, lambda i: write(target, places(i)[1], read(source, places(i)[0])))
        return
    for old, new in zip(source.arrays, target.arrays, strict=True):
        b.serial(0, count, functools.partial(copy_word, old, new))


def _shift(columns: Columns, start: Value, stop: Value, step: int) -> None:
    """Move these items one place up or down. Whole blocks are read before they are written, so they are vectors."""
    b = builder()
    blocks = ZERO if holds_arrays(columns) else b.apply("floor_divide", b.apply("maximum", stop - start, 0), _BLOCK)

    def move_block(array: Value, k: Value) -> None:
        first = columns.start + (stop - (k + 1) * _BLOCK if step > 0 else start + k * _BLOCK)
        block = b.map(dense(array.array.element, [const(_BLOCK)]), lambda i: b.load(array, [first + i]))
        b.forall(0, const(_BLOCK), lambda i: b.store(b.load(block, [i]), array, [first + i + step]))

    def places(i: Value) -> tuple[Value, Value]:
        source = stop - 1 - blocks * _BLOCK - i if step > 0 else start + blocks * _BLOCK + i
        return source, source + step

    for array in columns.arrays if blocks != ZERO else ():
        b.serial(0, blocks, functools.partial(move_block, array))
    _copy(columns, columns, stop - start - blocks * _BLOCK, places)


def allocate(element: JoinType, count: Value, capacity: Value) -> Columns:
    return Columns(
        element,
        tuple(builder().alloc(dense(type, [capacity])) for type in elements.column_types(element)),
        count,
    )


def generate(element: JoinType, count: Value, item: Callable[[Value], Traced]) -> Columns:
    """A list of `count` items, none of which takes control flow to compute."""
    columns = allocate(element, count, count + _SPARE)
    builder().serial(0, count, lambda i: write(columns, i, item(i)))
    return columns


def to_columns(contents: Items | Columns, element: JoinType = NOTHING) -> Columns:
    """The list's items, in columns that can also hold values of the type `element`."""
    if isinstance(contents, Columns):
        element = join(element, contents.element)
        if element == contents.element:
            return replace(contents, in_order=False) if contents.in_order else contents
        return generate(element, ZERO if contents.element == NOTHING else contents.count, lambda i: read(contents, i))
    count = const(len(contents.values))
    columns = allocate(element_join_type(contents.values, element), count, count + _SPARE)
    for i, value in enumerate(contents.values):
        write(columns, const(i), value)
    return columns


def table(values: Sequence[Traced]) -> Columns:
    """Columns that are only read. Those of constants and inputs are filled once, however often they are used."""
    element = element_join_type(values)
    leaves = tuple(leaf for value in values for leaf in element.flatten(value))
    current().require_few(len(leaves), _MAX_CELLS)
    if all(variable.id < 0 for leaf in leaves for variable in leaf.variables()):
        return current().at_entry((element, leaves), lambda: to_columns(Items(tuple(values))))
    return to_columns(Items(tuple(values)))


def with_room_for(contents: Items | Columns, value: Traced) -> Columns:
    known = contents.element if isinstance(contents, Columns) else NOTHING
    return to_columns(contents, element_join_type([value], known))


def from_start(columns: Columns) -> Columns:
    """The list's items, in views that begin at the first of them."""
    if columns.start == ZERO:
        return columns
    room = builder().apply("maximum", columns.arrays[0].array.shape[0] - columns.start, ZERO)
    views = tuple(builder().view(array, [room], [0], lambda i: [columns.start + i]) for array in columns.arrays)
    return Columns(columns.element, views, columns.count)


def _regrown(columns: Columns, is_full: Value, before: Value) -> Columns:
    """The columns, reallocated if `is_full`: with room for `before` items in front, and twice the count in all."""
    b, is_queue = builder(), (columns.start, before) != (ZERO, ZERO)

    def leaves(x: Columns) -> list[Value]:
        return [x.arrays[0].array.shape[0], *x.arrays, *[x.start] * is_queue]

    def grow() -> list[Value]:
        larger = replace(allocate(columns.element, columns.count, before + columns.count * 2 + _SPARE), start=before)
        _copy(columns, larger, columns.count, lambda i: (i, i))
        return leaves(larger)

    op = b.create(ops.IF, [is_full])
    if current().differentiating and not is_queue:
        op.attrs["grows"] = 1
    b.fill(op, b.add_region(op), grow)
    b.fill(op, b.add_region(op), lambda: leaves(columns))
    capacity = Var(I64, op, EXTENT)
    arrays = [Var(dense(array.array.element, [capacity]), op) for array in columns.arrays]
    op.results = [capacity, *arrays, *([Var(I64, op, EXTENT)] if is_queue else [])]
    b.append(op)
    return Columns(columns.element, tuple(arrays), columns.count, start=op.results[-1] if is_queue else ZERO)


def appended(contents: Items | Columns, value: Traced) -> Columns:
    columns = with_room_for(contents, value)
    is_full = builder().apply("equal", columns.start + columns.count, columns.arrays[0].array.shape[0])
    grown = replace(_regrown(columns, is_full, ZERO), count=columns.count + 1)
    write(grown, columns.count, value)
    return grown


def _prepended(columns: Columns, value: Traced) -> Columns:
    roomy = _regrown(columns, builder().apply("equal", columns.start, 0), columns.count + _SPARE)
    grown = replace(roomy, count=roomy.count + 1, start=roomy.start - 1)
    write(grown, ZERO, value)
    return grown


# Changes at an index that is in range. Columns change in place.


def replaced(contents: Items | Columns, index: Value, value: Traced) -> Items | Columns:
    if isinstance(contents, Items) and (k := static(index)) is not None:
        return Items((*contents.values[:k], value, *contents.values[k + 1 :]))
    columns = with_room_for(contents, value)
    write(columns, index, value)
    return columns


def inserted(contents: Items | Columns, index: Value, value: Traced) -> Items | Columns:
    if isinstance(contents, Items) and (k := static(index)) is not None:
        return Items((*contents.values[:k], value, *contents.values[k:]))
    if not holds_arrays(contents := with_room_for(contents, value)) and index == ZERO:
        return _prepended(contents, value)
    grown = appended(contents, value)
    last = grown.count - 1
    _shift(grown, index, last, 1)
    write(grown, index, value)
    return grown


def removed(contents: Items | Columns, index: Value) -> Items | Columns:
    if isinstance(contents, Items) and (k := static(index)) is not None:
        return Items(contents.values[:k] + contents.values[k + 1 :])
    columns = to_columns(contents)
    last = columns.count - 1
    if index == ZERO and not holds_arrays(columns):
        return replace(columns, count=last, start=columns.start + 1)
    _shift(columns, index + 1, columns.count, -1)
    release(columns, last)
    return replace(columns, count=last)
