"""Finding positions: of the set elements of an array, and of values among sorted ones."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from jitcore.ir.types import BOOL, F64, I64
from jitcore.ir.values import ZERO, Value, const
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Operand, Traced, as_number, number, value_of
from jitcore.trace.numpy.core import arrays, subscripts, versions
from jitcore.trace.numpy.core.index_helpers import either, walk, within
from jitcore.trace.numpy.core.options import as_flag
from jitcore.trace.numpy.core.searches import are_many, bin_search, binary_search
from jitcore.trace.numpy.reductions import reductions
from jitcore.trace.numpy.shape import reshape, shapes

_RUN = 128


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


@implements(np.interp)
def _interp(x: Traced, xp: Traced, fp: Traced, left: Traced = None, right: Traced = None) -> Operand:
    b, given = builder(), [arrays.asarray(z) for z in (x, xp, fp)]
    if any(z.dtype.kind == "c" for z in given):
        raise Unsupported("interpolating complex numbers")
    points, knots, heights = (arrays.asarray(z, F64.dtype) for z in given)
    if knots.ndim != 1 or heights.ndim != 1:
        fail(ValueError, "the sample points and their values must have one dimension")
    (n,) = knots.extents
    require(b.apply("equal", n, heights.extents[0]), ValueError, "fp and xp are not of the same length.")
    require(b.apply("greater", n, 0), ValueError, "array of sample points is empty")
    below, above = (
        arrays.load(heights, [end]) if value is None else arrays.convert(arrays.scalar(value), F64)
        for value, end in ((left, ZERO), (right, n - 1))
    )
    first, last = arrays.load(knots, [0]), arrays.load(knots, [n - 1])

    def height(point: Value, passed: Value) -> Value:
        """`passed` is the number of knots up to the point."""
        low = b.apply("maximum", passed - 1, 0)
        ends = [low, b.apply("minimum", low + 1, n - 1)]
        (x0, x1), (y0, y1) = ([arrays.load(z, [end]) for end in ends] for z in (knots, heights))
        if current().differentiating:  # the line must count on a knot too, and have a finite slope past the last
            return _line(point, x0, b.select(b.apply("equal", *ends), b.apply("add", x0, 1), x1), y0, y1)
        on_knot = either(b.apply("equal", point, x0), b.apply("equal", n, 1))
        return b.select(on_knot, y0, _line(point, x0, x1, y0, y1))

    window = _windows(knots, points)

    def element(*at: Value) -> Value:
        point = arrays.load(points, at)
        if window is None:
            value = height(point, binary_search(knots, point, "right"))
        else:
            start, width = window(*at)

            def among_several() -> list[Value]:
                near = arrays.view(knots, [width], lambda j: [start + j])
                return [height(point, start + binary_search(near, point, "right"))]

            (value,) = b.branch(b.apply("greater", width, 0), among_several, lambda: [height(point, start)])
        value = b.select(b.apply("less", point, first), below, b.select(b.apply("greater", point, last), above, value))
        return b.select(b.all([b.apply("isnan", point), b.apply("greater", n, 1)]), math.nan, value)

    return arrays.result(F64.dtype, points.extents, element)


def _windows(knots: Array, points: Array) -> Callable[[Value], tuple[Value, Value]] | None:
    """For many points, a function from a point's index to the start and length of the knots to search.

    Resampling asks for rising points, and NumPy then finds each beside the last. To match that, every `_RUN`th point is
    searched for first, and the others only between those. Where no knot lies between, a whole run is on one line.
    """
    b, (n,) = builder(), knots.extents
    if points.ndim != 1 or not are_many(arrays.size_of(points)) or current().differentiating:
        return None
    (count,) = points.extents

    def rises(i: Value) -> list[Value]:
        return [b.apply("less_equal", arrays.load(points, [i]), arrays.load(points, [i + 1]))]

    def mark(k: Value) -> Value:
        point = arrays.load(points, [b.apply("minimum", k * _RUN, count - 1)])
        return binary_search(knots, point, "right")

    (is_sorted,) = walk([b.apply("maximum", count - 1, 0)], [0], rises, "logical_and")
    runs = b.ceil_divide(count, _RUN)
    marks = arrays.generate(I64.dtype, [b.select(b.apply("greater", count, 0), runs + 1, 0)], mark)

    def window(i: Value) -> tuple[Value, Value]:
        run = b.apply("floor_divide", i, _RUN)
        start, stop = (b.clamp(arrays.load(marks, [run + k]), 0, n) for k in (0, 1))
        start = b.select(is_sorted, start, 0)
        return start, b.apply("maximum", b.select(is_sorted, stop, n) - start, 0)

    return window


def _line(x: Value, x0: Value, x1: Value, y0: Value, y1: Value) -> Value:
    """Where an infinite end makes NaN of the line from one point, NumPy tries from the other."""
    b = builder()
    slope = b.apply("divide", b.apply("subtract", y1, y0), b.apply("subtract", x1, x0))
    forward, backward = (
        b.apply("add", b.apply("multiply", slope, b.apply("subtract", x, start)), height)
        for start, height in ((x0, y0), (x1, y1))
    )
    backward = b.select(b.all([b.apply("isnan", backward), b.apply("equal", y0, y1)]), y0, backward)
    return b.select(b.apply("isnan", forward), backward, forward)
