"""`pad`. Away from the ends of an axis an element is a plain load, so it fuses with its users."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir.types import DType
from jitcore.ir.values import Value
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import fail, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import UNBOUND, Array, Number, Traced, element_type, is_number, number, value_of
from jitcore.trace.numpy.core import arrays, memory_order
from jitcore.trace.numpy.core.index_helpers import either, mostly, within
from jitcore.trace.numpy.core.options import as_choice


def _pairs(given: Traced, rank: int) -> list[list[Number]]:
    """A number, a pair or a table of pairs, as a value for each end of each axis."""
    rows = [arrays.as_items(row) for row in arrays.as_items(given)]
    if all(is_number(row) for row in arrays.as_items(given)):
        rows = [[row[0] for row in rows]]
    if len(rows) not in (1, rank) or {len(row) for row in rows} not in ({1}, {2}):
        fail(ValueError, "the values for the ends of the axes do not broadcast to one pair for each axis")
    return [[arrays.scalar(row[0]), arrays.scalar(row[-1])] for row in (rows * rank)[:rank]]


def _mirrored(i: Value, period: Value, last: Value) -> Value:
    b = builder()
    phase = b.apply("remainder", i, period)
    return b.apply("minimum", phase, last - phase)


_OUTSIDE: dict[str, Callable[[Value, Value], Value]] = {  # the position that stands in for one beyond an axis
    "edge": lambda i, n: builder().clamp(i, 0, n - 1),
    "wrap": lambda i, n: builder().apply("remainder", i, n),
    "reflect": lambda i, n: _mirrored(i, n * 2 - 2, n * 2 - 2),
    "symmetric": lambda i, n: _mirrored(i, n * 2, n * 2 - 1),
}


def _common_dtype(pairs: Sequence[Sequence[Number]]) -> DType:
    """NumPy makes one array of all the widths, and one of all the constants."""
    return np.result_type(*(arrays.dtype_of(value) for pair in pairs for value in pair))


def _constant(value: Number, common: DType, x: Array) -> Value:
    return arrays.convert(number(builder().cast(value_of(value), element_type(common))), x.type.element, checked=True)


@implements(np.pad)
def pad(array: Traced, pad_width: Traced, mode: Traced = "constant", *, constant_values: Traced = UNBOUND) -> Array:
    b, x, mode = builder(), arrays.asarray(array), as_choice(mode, "mode", ["constant", *_OUTSIDE])
    if mode != "constant" and constant_values is not UNBOUND:
        raise Unsupported(f"`constant_values` with the padding mode {mode!r}")
    amounts = _pairs(pad_width, x.ndim)
    if amounts and _common_dtype(amounts).kind != "i":
        fail(TypeError, "`pad_width` must be of integral type.")
    widths = [[arrays.as_extent(width) for width in pair] for pair in amounts]
    shape = [before + n + after for n, (before, after) in zip(x.extents, widths, strict=True)]
    if mode == "constant":
        given = _pairs(0 if constant_values is UNBOUND else constant_values, x.ndim)
        ends = [[_constant(value, _common_dtype(given), x) for value in pair] for pair in given]
        read = functools.partial(_load_or_constant, x, ends)
    else:
        for n, total in zip(x.extents, shape, strict=True):
            message = "can't extend an empty axis using modes other than 'constant' or 'empty'"
            require(either(b.apply("greater", n, 0), b.apply("equal", total, 0)), ValueError, message)
        read = functools.partial(_load_extended, x, _OUTSIDE[mode])

    def element(*at: Value) -> Value:
        return read([i - before for i, (before, _) in zip(at, widths, strict=True)])

    return arrays.generate(x.dtype, shape, element, memory_order.as_order("A", x.ndim, x))


def _load_extended(x: Array, outside: Callable[[Value, Value], Value], index: Sequence[Value]) -> Value:
    def position(i: Value, n: Value) -> Value:
        return mostly(within(i, n), lambda: i, lambda: outside(i, n))

    return arrays.load(x, map(position, index, x.extents))


def _load_or_constant(x: Array, ends: Sequence[Sequence[Value]], index: Sequence[Value]) -> Value:
    """The element at the index, or the constant for the side it lies beyond. In a corner the later axis wins."""
    if not ends:
        return arrays.load(x, index)
    b, axis = builder(), len(ends) - 1
    return mostly(
        within(index[axis], x.extents[axis]),
        lambda: _load_or_constant(x, ends[:-1], index),
        lambda: b.select(b.apply("less", index[axis], 0), *ends[axis]),
    )
