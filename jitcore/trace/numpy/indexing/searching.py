"""Finding positions: of the set elements of an array, and of values among sorted ones."""

from __future__ import annotations

import numpy as np

from jitcore.ir.types import BOOL, F64, I64
from jitcore.ir.values import Value, const
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import fail, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Operand, Traced, as_number, number, value_of
from jitcore.trace.numpy.core import arrays, subscripts, versions
from jitcore.trace.numpy.core.index_helpers import either, walk, within
from jitcore.trace.numpy.core.options import as_flag
from jitcore.trace.numpy.core.searches import bin_search, binary_search
from jitcore.trace.numpy.reductions import reductions
from jitcore.trace.numpy.shape import reshape, shapes


@implements(np.nonzero, method="nonzero")
def nonzero(a: Traced) -> tuple[Array, ...]:
    mask = arrays.asarray(arrays.asarray(a), BOOL.dtype)
    if mask.ndim == 0:
        fail(ValueError, "Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero() instead.")
    return tuple(subscripts.nonzero(mask))


@implements(np.flatnonzero)
def _flatnonzero(a: Traced) -> Array:
    return nonzero(reshape.flattened(a))[0]


@implements(np.argwhere)
def _argwhere(a: Traced) -> Array:
    x = arrays.asarray(a)
    columns = nonzero(shapes.with_rank(x, 1))
    result = arrays.allocate(I64.dtype, [columns[0].extents[0], const(x.ndim)], [1, 0])
    for axis, column in enumerate(columns[: x.ndim]):
        subscripts.set_item(result, (slice(None), axis), column)
    return result


@implements(np.count_nonzero)
def count_nonzero(a: Traced, axis: Traced = None, *, keepdims: Traced = False) -> Operand:
    count = reductions.sum_(arrays.asarray(arrays.asarray(a), BOOL.dtype), axis, keepdims=keepdims)
    is_plain = versions.COUNT_IS_PYTHON_INT and axis is None and not as_flag(keepdims, "keepdims")
    return number(value_of(as_number(count)), int) if is_plain else count


def _comparable(table: Traced, keys: Array) -> Array:
    """The table of a search, in the dtype in which it is compared with the keys."""
    x = arrays.asarray(table)
    dtype = arrays.result_type(x, keys)
    if x.ndim != 1:
        fail(ValueError, "the sorted array must have one dimension")
    if dtype.kind == "c":
        raise Unsupported("searching among complex numbers")
    return arrays.asarray(x, dtype)


def _in_order(x: Array, sorter: Array) -> Operand:
    if x.ndim != 1 or sorter.ndim != 1 or sorter.dtype.kind != "i":
        raise Unsupported("a `sorter` of this type")
    require(builder().apply("equal", sorter.extents[0], x.extents[0]), ValueError, "sorter.size must equal a.size")

    def item(i: Value) -> Value:
        position = builder().cast(arrays.load(sorter, [i]), I64)
        require(within(position, x.extents[0]), ValueError, "Sorter index out of range.")
        return arrays.load(x, [position])

    return arrays.generate(x.dtype, x.extents, item)


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Traced, v: Traced, side: Traced = "left", sorter: Traced = None) -> Operand:
    keys = arrays.asarray(v)
    table = _comparable(a if sorter is None else _in_order(arrays.asarray(a), arrays.asarray(sorter)), keys)
    side = static_value(side, "`side`")
    if not isinstance(side, str):
        fail(TypeError, f"search side must be str, not {type(side).__name__}")
    if side not in ("left", "right"):
        fail(ValueError, f"search side must be 'left' or 'right' (got {side!r})")
    read = arrays.reader(keys, keys.extents, table.type.element)
    return arrays.result(I64.dtype, keys.extents, lambda *at: binary_search(table, read(*at), side))


@implements(np.digitize)
def _digitize(x: Traced, bins: Traced, right: Traced = False) -> Operand:
    b, keys, side = builder(), arrays.asarray(x), "left" if as_flag(right, "right") else "right"
    edges = _comparable(bins, keys)
    (n,) = edges.extents

    def steps(i: Value) -> list[Value]:
        pair = [b.cast(arrays.load(edges, [i + k]), F64) for k in (0, 1)]
        return [b.select(b.apply(test, *pair), i, n) for test in ("not_equal", "less", "greater")]

    # The first step that is not flat gives the direction. NumPy takes one to or from a NaN for a fall.
    first_step, first_rise, first_fall = walk([b.apply("maximum", n - 1, 0)], [0], steps, *["minimum"] * 3)
    falls = b.apply("less", first_step, first_rise)
    message = "bins must be monotonically increasing or decreasing"
    require(b.apply("greater_equal", b.select(falls, first_rise, first_fall), n), ValueError, message)
    if not versions.BINS_MAY_BE_NAN:
        (has_nan,) = b.forall(0, n, lambda i: [b.apply("isnan", arrays.load(edges, [i]))], ["logical_or"])
        require(either(b.apply("logical_not", has_nan), b.apply("equal", n, 1)), ValueError, message)
    table = arrays.generate(edges.dtype, [n], lambda i: arrays.load(edges, [b.select(falls, n - 1 - i, i)]))
    read, search = arrays.reader(keys, keys.extents, table.type.element), bin_search(table, side, arrays.size_of(keys))

    def position(*at: Value) -> Value:
        found = search(read(*at))
        return b.select(falls, n - found, found)

    return arrays.result(I64.dtype, keys.extents, position)
