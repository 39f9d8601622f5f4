"""Indexing: views for basic indices, and gathers and scatters for integer arrays and masks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import EllipsisType
from typing import NoReturn

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import BOOL, I64
from jitcore.ir.values import EXTENT, ONE, ZERO, Value, Var, const, dense, static
from jitcore.trace.control import iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail, require, require_machine_number
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import ListValue
from jitcore.trace.core.values import (
    Array,
    Operand,
    Scalar,
    Traced,
    class_of,
    is_integer,
    is_number,
    is_operand,
    number,
    value_of,
)
from jitcore.trace.numpy.core import arrays, memory_order, versions

_FAR = 2**62
_NARROW = 4  # elements
_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) "
    "and integer or boolean arrays are valid indices"
)


def checked_index(i: Value, n: Value, message: str) -> Value:
    """The position that index `i` names on an axis of length `n`. The message may show both."""
    b = builder()
    if b.facts.nonnegative(i):
        position, valid = i, b.pure(ops.WITHIN, i, n)
    elif b.facts.nonnegative(-1 - i):
        position, valid = i + n, b.pure(ops.WITHIN, i + n, n)
    else:
        valid = b.pure(ops.WITHIN, i + n, n * 2)
        position = b.select(b.pure(ops.LIKELY, b.apply("greater_equal", i, 0)), i, i + n)
    require(valid, IndexError, message, i, n)
    return position


def checked_on_axis(i: Value, x: Array, axis: int) -> Value:
    return checked_index(i, x.extents[axis], f"index {{}} is out of bounds for axis {axis} with size {{}}")


def checked_indices(indices: Array, x: Array, axis: int, shape: Sequence[Value]) -> Array:
    """Each index as a position on an axis of `x`. NumPy checks none if they are broadcast to an empty `shape`."""
    are_used = builder().all(builder().apply("greater", n, 0) for n in shape if n not in indices.extents)

    def position(*at: Value) -> Value:
        b = builder()
        index = b.cast(arrays.load(indices, at), I64)
        return b.branch(are_used, lambda: [checked_on_axis(index, x, axis)], lambda: [ZERO])[0]

    return arrays.generate(I64.dtype, indices.extents, position, indices.type.order)


def _slice_part(part: Traced) -> Value:
    """Beyond the longest axis all numbers are alike, and clamping keeps their differences from overflowing."""
    value = arrays.as_index(sorted((-_FAR, part, _FAR))[1] if type(part) is int else part)
    current().inputs.expect_size(value)
    return builder().clamp(value, -_FAR, _FAR)


def slice_range(key: slice, n: Value) -> tuple[Value, Value, Value]:
    """The start, step and length of a slice. Where the length is zero, the start may lie outside the axis."""
    b = builder()
    if isinstance(key.step, Scalar) and key.step.cls is int:
        current().inputs.expect_short(key.step.value)
    start, stop, step = (None if part is None else _slice_part(part) for part in (key.start, key.stop, key.step))
    step = ONE if step is None else step
    require(b.apply("not_equal", step, 0), ValueError, "slice step cannot be zero")

    def absolute(bound: Value) -> Value:
        return b.select(b.apply("less", bound, 0), bound + n, bound)

    def rising() -> list[Value]:
        first = ZERO if start is None else b.apply("maximum", absolute(start), 0)
        return [first, (n if stop is None else b.apply("minimum", absolute(stop), n)) - first, step]

    def falling() -> list[Value]:
        first = n - 1 if start is None else b.apply("minimum", absolute(start), n - 1)
        return [first, first - (const(-1) if stop is None else b.apply("maximum", absolute(stop), -1)), -step]

    first, distance, stride = b.branch(b.apply("greater_equal", step, 0), rising, falling)
    # Even if `x[:, k:k + 1]` may be cut short, the scheduler must know that it is too narrow for a vector.
    width = 0 if start is None or stop is None or step != ONE else static(stop - start) or 0
    distance = b.pure(ops.UFUNCS["maximum"], distance, ZERO, declared=(0, width) if 0 < width <= _NARROW else None)
    if stride == ONE:
        return first, step, distance
    length = b.apply("floor_divide", distance - 1, stride) + 1
    b.facts.assume_nonnegative(length)
    return first, step, b.clamp(length, 0, 1) if n == ONE else length  # so that it has no say in a memory order


def along_first_axis(x: Array, i: Value) -> Operand:
    """`x[i]`, for a position that is in range."""
    if x.ndim == 1:
        return number(arrays.load(x, [i]))
    return arrays.view(x, x.extents[1:], lambda *rest: [i, *rest], [axis - 1 for axis in x.type.order if axis])


def nonzero(mask: Array) -> list[Array]:
    """The positions of a boolean array's set elements: one array for each axis."""
    b, order = builder(), mask.type.order

    def is_set(*point: Value) -> list[Value]:
        return [b.cast(arrays.load(mask, [point[order.index(axis)] for axis in range(mask.ndim)]), I64)]

    (count,) = b.nest([mask.extents[axis] for axis in order], is_set, ["add"])
    assert isinstance(count, Var)
    count.declared = EXTENT
    table = Array(b.emit(ops.NONZERO, [mask.value, count], [dense(I64, [count, const(mask.ndim)])]).result)
    return [arrays.view(table, [count], lambda k, axis=axis: [k, axis]) for axis in range(mask.ndim)]


@dataclass
class Selection:
    """A key, resolved against an array. The result has the basic axes, with the advanced ones put in at `place`."""

    starts: list[Value]
    basic: list[tuple[int | None, Value, Value]] = field(default_factory=list)  # source axis, step and extent
    advanced: dict[int, Array] = field(default_factory=dict)  # checked positions, by source axis
    advanced_shape: Sequence[Value] = ()
    place: int = 0
    is_element: bool = False
    is_view: bool = True
    distinct: bool = True  # no element is selected twice

    @property
    def shape(self) -> list[Value]:
        extents = [extent for _, _, extent in self.basic]
        return [*extents[: self.place], *self.advanced_shape, *extents[self.place :]]

    def source(self) -> Callable[..., list[Value]]:
        """Maps an index into the result to one into the array."""
        readers = {axis: arrays.reader(positions, self.advanced_shape) for axis, positions in self.advanced.items()}
        end = self.place + len(self.advanced_shape)

        def locate(*at: Value) -> list[Value]:
            index = list(self.starts)
            for (axis, step, _), i in zip(self.basic, at[: self.place] + at[end:], strict=True):
                if axis is not None:
                    index[axis] += step * i
            for axis, read in readers.items():
                index[axis] = read(*at[self.place : end])
            return index

        return locate

    def order(self, x: Array, *, advanced_in_c_order: bool = False) -> list[int]:
        """NumPy lays the advanced axes out slowest, and the others as they are in the array."""
        rank = len(self.advanced_shape)
        own = memory_order.result_order([] if advanced_in_c_order or self.basic else list(self.advanced.values()), rank)
        taken = [k for k, (axis, _, _) in enumerate(self.basic) if axis is not None]
        by_stride = iter(sorted(taken, key=lambda k: x.type.order.index(self.basic[k][0])))
        basic = [next(by_stride) if k in taken else k for k in range(len(self.basic))]
        return [self.place + axis for axis in own] + [k if k < self.place else k + rank for k in basic]


def _normalize(part: Traced) -> Value | Array | slice | EllipsisType | None:
    """One part of a key, as an integer, an array of indices or bools, a slice, `...` or None."""
    if part is None or isinstance(part, EllipsisType | slice):
        return part
    if is_number(part) and class_of(part) not in (bool, np.bool_):
        return arrays.as_index(part) if is_integer(part) else fail(IndexError, _INVALID)
    if isinstance(part, str):
        fail(IndexError, _INVALID)
    array = arrays.as_indices(abstract.plain(part))
    if array.dtype.kind not in "biu":
        fail(IndexError, "arrays used as indices must be of integer (or boolean) type")
    if array.ndim == 0 and array.dtype.kind == "b":
        raise Unsupported("an index that is a single bool", "use an `if` statement")
    return array


def select(x: Array, key: Traced) -> Selection:
    parts = [_normalize(part) for part in (key if isinstance(key, tuple) else [key])]
    widths = [
        0 if p is None or p is ... else p.ndim if isinstance(p, Array) and p.dtype.kind == "b" else 1 for p in parts
    ]
    if sum(part is ... for part in parts) > 1:
        fail(IndexError, "an index can only have a single ellipsis ('...')")
    if sum(widths) > x.ndim:
        fail(IndexError, f"too many indices for array: array is {x.ndim}-dimensional, but {sum(widths)} were indexed")
    selection, axis = Selection([ZERO] * x.ndim), 0
    selection.is_element = len(parts) == x.ndim and all(
        isinstance(p, Value) or (isinstance(p, Array) and p.ndim == 0) for p in parts
    )
    selection.is_view = not any(isinstance(part, Array) for part in parts)
    places, unchecked = [], []
    for part in parts if any(part is ... for part in parts) else [*parts, ...]:
        if isinstance(part, Value | Array):
            places.append(len(selection.basic))
        if part is None:
            selection.basic.append((None, ZERO, ONE))
        elif isinstance(part, EllipsisType):
            skipped = range(axis, axis + x.ndim - sum(widths))
            selection.basic += [(k, ONE, x.extents[k]) for k in skipped]
            axis += len(skipped)
        elif isinstance(part, slice):
            selection.starts[axis], step, extent = slice_range(part, x.extents[axis])
            selection.basic.append((axis, step, extent))
        elif isinstance(part, Value) or part.ndim == 0:
            selection.starts[axis] = checked_on_axis(
                part if isinstance(part, Value) else arrays.as_index(part), x, axis
            )
        elif part.dtype.kind == "b":
            _require_mask_fits(part, x, axis)
            selection.advanced |= dict(enumerate(nonzero(part), axis))
            axis += part.ndim - 1
        else:
            selection.advanced[axis] = part
            unchecked.append(axis)
        axis += part is not None and part is not ...
    if selection.advanced:
        shapes = (positions.extents for positions in selection.advanced.values())
        selection.advanced_shape = arrays.broadcast_shapes(*shapes, error=IndexError)
        for axis in unchecked:
            selection.advanced[axis] = checked_indices(selection.advanced[axis], x, axis, selection.advanced_shape)
        fancy = [k for k, part in enumerate(parts) if isinstance(part, Value | Array)]
        selection.place = places[0] if fancy[-1] - fancy[0] == len(fancy) - 1 else 0
        selection.distinct = not unchecked and sum(isinstance(part, Array) for part in parts) == 1
    return selection


def _require_mask_fits(mask: Array, x: Array, first: int) -> None:
    """NumPy lets an empty axis of a mask stand for one of any length."""
    b = builder()
    for axis, n in enumerate(mask.extents, first):
        message = (
            f"boolean index did not match indexed array along axis {axis}; "
            "size of axis is {} but size of corresponding boolean axis is {}"
        )
        fits = b.apply("logical_or", b.apply("equal", n, x.extents[axis]), b.apply("equal", n, 0))
        require(fits, IndexError, message, x.extents[axis], n)


def _lone_bool_as_mask(x: Array, key: Traced) -> tuple[Array, Traced]:
    """`x[True]` selects along a new axis of length one. Code for arrays meets this when it is given numbers."""
    is_lone = key.ndim == 0 and key.dtype.kind == "b" if isinstance(key, Array) else class_of(key) in (bool, np.bool_)
    if not is_lone:
        return x, key
    chosen = value_of(arrays.scalar(key))
    order = [0, *(axis + 1 for axis in x.type.order)]
    return arrays.view(x, [ONE, *x.extents], lambda _, *at: at, order), arrays.generate(
        BOOL.dtype, [ONE], lambda _: chosen
    )


def get_item(x: Array, key: Traced) -> Operand:
    x, key = _lone_bool_as_mask(x, key)
    selection = select(x, key)
    if selection.is_element:
        return number(arrays.load(x, selection.starts))
    source = selection.source()
    if selection.is_view:
        return arrays.view(x, selection.shape, source, selection.order(x))
    return arrays.generate(x.dtype, selection.shape, lambda *at: arrays.load(x, source(*at)), selection.order(x))


def _reject_sequence(x: Array, value: Traced) -> NoReturn:
    """`x[i] = sequence`. Other dtypes raise other errors or none, and so did an array of one element."""
    is_array = isinstance(value, Array)
    if x.dtype.kind not in ("iuf" if is_array else "f"):
        raise Unsupported("assigning a sequence to one element", "assign a number")
    if isinstance(value, Array) and versions.ONE_ELEMENT_IS_A_SCALAR:
        require_machine_number(builder().apply("not_equal", arrays.size_of(value), 1), "an array stands for a number")
    fail(ValueError, "setting an array element with a sequence.")


def set_item(x: Array, key: Traced, value: Traced) -> None:
    arrays.require_writeable(x)
    x, key = _lone_bool_as_mask(x, key)
    selection = select(x, key)
    if selection.is_element:
        if isinstance(value, list | tuple | ListValue | iteration.Range) or (isinstance(value, Array) and value.ndim):
            _reject_sequence(x, value)
        builder().store(
            arrays.convert(arrays.scalar(value), x.type.element, checked=is_number(value)), x.value, selection.starts
        )
        return
    if not selection.advanced:
        arrays.assign(arrays.view(x, selection.shape, selection.source(), selection.order(x)), value)
        return
    shape, source, order = selection.shape, selection.source(), selection.order(x, advanced_in_c_order=True)
    values = value if is_operand(value) else arrays.asarray(value, x.dtype)
    if isinstance(key, Array) and key.dtype.kind == "b" and key.ndim == x.ndim and len(arrays.extents_of(values)) > 1:
        fail(TypeError, "NumPy boolean array indexing assignment requires a 0 or 1-dimensional input")
    arrays.require_broadcast(arrays.extents_of(values), shape)
    read = arrays.reader(values, shape, x.type.element)

    def item(*point: Value) -> list[Value]:
        at = [point[order.index(axis)] for axis in range(len(shape))]
        return [read(*at), *source(*at)]

    arrays.scatter(x, [shape[axis] for axis in order], item, distinct=selection.distinct)
