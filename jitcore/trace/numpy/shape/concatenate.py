"""Joining arrays along an axis, and splitting them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir.types import DType
from jitcore.ir.values import ONE, ZERO, Value
from jitcore.trace.control import iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import ListValue, new_list
from jitcore.trace.core.values import Array, Traced, is_number, is_operand, is_python_number
from jitcore.trace.numpy.core import arrays, memory_order, subscripts
from jitcore.trace.numpy.core.index_helpers import counted, replaced
from jitcore.trace.numpy.core.options import as_int
from jitcore.trace.numpy.elementwise import ufuncs
from jitcore.trace.numpy.shape import reshape, shapes

Prepare = Callable[[Traced], Array]


def joined_order(parts: Sequence[Array], along: int) -> list[int]:
    """An axis moves ahead of another only if every part in which both are long has it slower."""
    memory_order.settle_order(parts, lambda x, axis: axis == along)
    for x in parts if parts[0].ndim > 2 else ():  # two axes may be ordered only by way of a third
        memory_order.settle_layout(x)

    def slowness(x: Array, axis: int) -> int:
        return -x.ndim if x.type.strides[axis] == ZERO else -x.type.order.index(axis)

    order: list[int] = []
    for axis in range(parts[0].ndim):
        place = len(order)
        for k, other in reversed(list(enumerate(order))):
            voters = [x for x in parts if ONE not in (x.extents[axis], x.extents[other])]
            if not all(slowness(x, axis) > slowness(x, other) for x in voters):
                break
            place = k if voters else place
        order.insert(place, axis)
    return order


def require_alike(first: Array, other: Array, axis: int) -> None:
    if other.ndim != first.ndim:
        fail(ValueError, "all the input arrays must have same number of dimensions")
    for k, (n, m) in enumerate(zip(first.extents, other.extents, strict=True)):
        if k != axis:
            message = (
                "all the input array dimensions except for the concatenation axis must match exactly, "
                f"but along dimension {k}, one array has size {{}} and another has size {{}}"
            )
            require(builder().apply("equal", n, m), ValueError, message, n, m)


class _Parts:
    """The arrays to join. Where their number is known only at run time, all have the type of `examples[0]`."""

    def __init__(self, sequence: Traced, prepare: Prepare) -> None:
        if not isinstance(sequence, tuple | list | ListValue | Array):
            raise Unsupported("joining arrays that are not in a sequence")
        self.items, self.prepare = abstract.indexed(sequence), prepare
        self.is_listed = isinstance(sequence, tuple | list)
        require(builder().apply("greater", self.items.count, 0), ValueError, "need at least one array to concatenate")
        if isinstance(sequence, tuple | list):
            current().require_few(len(sequence))
        self.examples = [prepare(x) for x in iteration.unpack(sequence)] if self.is_listed else [self._part(ZERO)]

    def _part(self, i: Value) -> Array:
        item = self.items.item(i)
        if not isinstance(item, Array | tuple) and not is_number(item):
            raise Unsupported("joining the items of a list that have unlike types")
        return self.prepare(item)

    def lay_out(self, axis: int, visit: Callable[[Array, Value], None]) -> Value:
        """Visit each part with its offset along the axis, and give the total length."""

        def step(x: Array, offset: Value) -> Value:
            visit(x, offset)
            return offset + x.extents[axis]

        if self.is_listed:
            return functools.reduce(lambda offset, x: step(x, offset), self.examples, ZERO)
        b, count = builder(), self.items.count
        if (length := self.examples[0].extents[axis]) == ONE:
            b.serial(0, count, lambda i: visit(self._part(i), i))
            return count * length
        return counted(b.serial(0, count, lambda i, offset: [step(self._part(i), counted(offset))], [ZERO])[0])


def _join(
    parts: _Parts, axis: Traced, out: Traced = None, dtype: Traced = None, casting: Traced = "same_kind"
) -> Array:
    first = parts.examples[0]
    if first.ndim == 0:
        fail(ValueError, "zero-dimensional arrays cannot be concatenated")
    along = arrays.as_axis(axis, first.ndim)
    length = parts.lay_out(along, lambda x, _: require_alike(first, x, along))
    target = _joined_dtype(parts.examples, out, dtype, casting)
    shape = replaced(first.extents, along, length)
    if out is None:
        result = arrays.allocate(target, shape, joined_order(parts.examples, along))
    else:  # it is filled part by part, so a later part that overlaps it is read as the earlier ones have left it
        result = ufuncs.as_output(out, shape)

    def copy(x: Array, offset: Value) -> None:
        window = shapes.sliced(result, along, offset, x.extents[along])
        arrays.fill(window, lambda *at: builder().cast(arrays.load(x, at), result.type.element))

    parts.lay_out(along, copy)
    return result


def _joined_dtype(parts: Sequence[Array], out: Traced, dtype: Traced, casting: Traced) -> DType:
    if out is not None and (dtype is not None or not isinstance(out, Array)):
        fail(TypeError, "concatenate() takes an array as `out`, or a `dtype`, but not both")
    target = arrays.as_dtype(dtype, arrays.result_type(*parts) if out is None else arrays.as_ndarray(out).dtype)
    for x in parts:
        arrays.require_cast(x.dtype, target, casting)
    return target


@implements(np.concatenate)
def concatenate(
    sequence: Traced, /, axis: Traced = 0, out: Traced = None, *, dtype: Traced = None, casting: Traced = "same_kind"
) -> Array:
    if axis is not None:
        return _join(_Parts(sequence, arrays.asarray), axis, out, dtype, casting)
    if isinstance(sequence, tuple | list) and any(map(is_python_number, sequence)):
        raise Unsupported("Python numbers among arrays that are flattened and joined")
    return _join(_Parts(sequence, reshape.flattened), 0, out, dtype, casting)


@implements(np.stack)
def stack(
    arrays: Traced, axis: Traced = 0, out: Traced = None, *, dtype: Traced = None, casting: Traced = "same_kind"
) -> Array:
    return _join(_Parts(arrays, lambda x: shapes.expand_dims(x, [axis])), axis, out, dtype, casting)


def _stack_at_least(rank: int, tup: Traced, *, dtype: Traced = None, casting: Traced = "same_kind") -> Array:
    parts = _Parts(tup, functools.partial(shapes.at_least, rank))
    axis = {1: min(parts.examples[0].ndim - 1, 1), 2: 0, 3: 2}[rank]
    return _join(parts, axis, None, dtype, casting)


implements(np.hstack)(functools.partial(_stack_at_least, 1))
implements(np.vstack)(functools.partial(_stack_at_least, 2))
implements(np.dstack)(lambda tup: _stack_at_least(3, tup))


@implements(np.column_stack)
def column_stack(tup: Traced) -> Array:
    def as_columns(a: Traced) -> Array:
        x = arrays.asarray(a)
        return x if x.ndim > 1 else shapes.expand_dims(shapes.with_rank(x, 1), 1)

    return _join(_Parts(tup, as_columns), 1)


@implements(np.append)
def _append(arr: Traced, values: Traced, axis: Traced = None) -> Array:
    return concatenate([arrays.asarray(arr), arrays.asarray(values)], axis)


# Splitting


def _split(even: bool, ary: Traced, indices_or_sections: Traced, axis: Traced = 0) -> ListValue:
    b, x = builder(), arrays.as_ndarray(ary) if even else arrays.asarray(ary)
    along = as_int(axis, "axis")
    if not -x.ndim <= along < x.ndim:
        fail(IndexError, "tuple index out of range")
    along %= x.ndim
    if not is_operand(indices_or_sections) or arrays.extents_of(indices_or_sections):
        cuts = list(itertools.pairwise([0, *arrays.as_sequence(indices_or_sections), None]))
        current().require_few(len(cuts))
        return new_list(subscripts.get_item(x, (*[slice(None)] * along, slice(*cut))) for cut in cuts)
    count = as_int(indices_or_sections, "indices_or_sections")
    if not 0 < count <= iteration.MAX_UNROLL:
        raise Unsupported("this number of sections")
    current().require_few(count)
    length, extra = (b.apply(name, x.extents[along], count) for name in ("floor_divide", "remainder"))
    if even:
        require(b.apply("equal", extra, 0), ValueError, "array split does not result in an equal division")
        extra = ZERO
    starts = [length * k + b.apply("minimum", extra, k) for k in range(count + 1)]
    return new_list(shapes.sliced(x, along, start, stop - start) for start, stop in itertools.pairwise(starts))


implements(np.split)(functools.partial(_split, True))
implements(np.array_split)(functools.partial(_split, False))


def _split_at_least(rank: int, ary: Traced, indices_or_sections: Traced) -> ListValue:
    x = arrays.as_ndarray(ary)
    if x.ndim < rank:
        fail(ValueError, f"this split only works on arrays of {rank} or more dimensions")
    return _split(True, x, indices_or_sections, {1: min(x.ndim - 1, 1), 2: 0, 3: 2}[rank])


for _rank, _splitter in enumerate([np.hsplit, np.vsplit, np.dsplit], 1):
    implements(_splitter)(functools.partial(_split_at_least, _rank))


@implements(np.unstack)
def _unstack(x: Traced, /, *, axis: Traced = 0) -> tuple[Traced, ...]:
    if arrays.as_ndarray(x).ndim == 0:
        fail(ValueError, "Input array must be at least 1-d.")
    return tuple(iteration.unpack(shapes.moveaxis(x, axis, 0)))
