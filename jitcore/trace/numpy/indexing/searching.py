"""Finding positions: of the set elements of an array, and of values among sorted ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from jitcore.ir.types import BOOL, F64, I64
from jitcore.ir.values import FALSE, ZERO, Value, const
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
_KNOTS_PER_POINT = 8  # up to which stepping over them is quicker than searching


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
    is_long = points.ndim == 1 and are_many(arrays.size_of(points)) and not current().differentiating
    resampled = _Resampling(knots, heights, points).at if is_long else None

    def element(*at: Value) -> Value:
        point = arrays.load(points, at)
        value = resampled(*at) if resampled else _height(knots, heights, point, binary_search(knots, point, "right"))
        value = b.select(b.apply("less", point, first), below, b.select(b.apply("greater", point, last), above, value))
        return b.select(b.all([b.apply("isnan", point), b.apply("greater", n, 1)]), math.nan, value)

    return arrays.result(F64.dtype, points.extents, element)


class _Resampling:
    """Interpolation at many points. They often rise, and NumPy then finds each beside the last.

    To match that, every `_RUN`th point is searched for first, and the others only between those. Where no knot lies
    between, a whole run is on one line. Where knots and points are about as dense, a run is merged with its knots.
    """

    def __init__(self, knots: Array, heights: Array, points: Array) -> None:
        self.knots, self.heights, self.points = knots, heights, points
        self._height = functools.partial(_height, knots, heights)
        b, (n,), (count,) = builder(), knots.extents, points.extents

        def rises(i: Value) -> list[Value]:
            return [b.apply("less_equal", arrays.load(points, [i]), arrays.load(points, [i + 1]))]

        def mark(k: Value) -> Value:
            point = arrays.load(points, [b.apply("minimum", k * _RUN, count - 1)])
            return binary_search(knots, point, "right")

        (self.is_sorted,) = walk([b.apply("maximum", count - 1, 0)], [0], rises, "logical_and")
        runs = b.ceil_divide(count, _RUN)
        self.marks = arrays.generate(I64.dtype, [b.select(b.apply("greater", count, 0), runs + 1, 0)], mark)
        is_dense = b.all([b.apply("less_equal", count, n * _RUN), b.apply("less_equal", n, count * _KNOTS_PER_POINT)])
        self.merged: Array | None = None
        if is_dense != FALSE and not current().inputs.sizes.on_device:
            self.is_merged = b.all([is_dense, self.is_sorted])
            self.merged = arrays.allocate(F64.dtype, [count])
            b.forall(0, b.select(self.is_merged, runs, 0), functools.partial(self._merge, self.merged))

    def at(self, i: Value) -> Value:
        if (merged := self.merged) is None:
            return self._search(i)
        return builder().branch(self.is_merged, lambda: [arrays.load(merged, [i])], lambda: [self._search(i)])[0]

    def _mark(self, run: Value) -> Value:
        return builder().clamp(arrays.load(self.marks, [run]), 0, self.knots.extents[0])

    def _search(self, i: Value) -> Value:
        b, point = builder(), arrays.load(self.points, [i])
        run = b.apply("floor_divide", i, _RUN)
        start = b.select(self.is_sorted, self._mark(run), 0)
        width = b.apply("maximum", b.select(self.is_sorted, self._mark(run + 1), self.knots.extents[0]) - start, 0)

        def among_several() -> list[Value]:
            near = arrays.view(self.knots, [width], lambda j: [start + j])
            return [self._height(point, start + binary_search(near, point, "right"))]

        return b.branch(b.apply("greater", width, 0), among_several, lambda: [self._height(point, start)])[0]

    def _merge(self, merged: Array, run: Value) -> None:
        """The loop over the points carries the line that they are on, and works out another only past a knot."""
        b, (n,) = builder(), self.knots.extents

        def next_knot(passed: Value) -> Value:
            knot = arrays.load(self.knots, [b.clamp(passed, 0, n - 1)])
            return b.select(b.apply("less", passed, n), knot, math.nan)  # which no point passes

        def line(passed: Value) -> list[Value]:
            x0, x1, y0, y1 = _segment(self.knots, self.heights, passed)
            return [passed, next_knot(passed), x0, y0, _slope(x0, x1, y0, y1)]

        def place(i: Value, *last: Value) -> Sequence[Value]:
            point, (before, knot, *_) = arrays.load(self.points, [i]), last

            def step(passed: Value) -> list[Value]:
                return [following := b.apply("add", passed, 1), b.apply("less_equal", next_knot(following), point)]

            present = b.branch(b.apply("less_equal", knot, point), lambda: line(*b.loop([before], step)), lambda: last)
            passed, _, x0, y0, slope = present
            value = b.select(b.apply("equal", point, x0), y0, _along(point, x0, y0, slope))
            (value,) = b.branch(b.apply("isnan", value), lambda: [self._height(point, passed)], lambda: [value])
            b.store(value, merged.value, [i])
            return present

        b.serial(run * _RUN, b.apply("minimum", (run + 1) * _RUN, self.points.extents[0]), place, line(self._mark(run)))


def _segment(knots: Array, heights: Array, passed: Value) -> list[Value]:
    """x0, x1, y0 and y1 for a point that has so many knots up to it."""
    b, last = builder(), knots.extents[0] - 1
    low = b.clamp(passed - 1, 0, last)
    ends = [low, b.apply("minimum", low + 1, last)]
    return [arrays.load(z, [end]) for z in (knots, heights) for end in ends]


def _height(knots: Array, heights: Array, point: Value, passed: Value) -> Value:
    b, (n,) = builder(), knots.extents
    x0, x1, y0, y1 = _segment(knots, heights, passed)
    on_knot = either(b.apply("equal", point, x0), b.apply("equal", n, 1))
    if current().differentiating:  # the line must count on a knot too, and have a finite slope past the last
        is_last = b.apply("greater_equal", b.apply("maximum", passed, 1), n)
        line = _line(point, x0, b.select(is_last, b.apply("add", x0, 1), x1), y0, y1)
        return b.select(b.all([on_knot, b.apply("not_equal", line, y0)]), y0, line)  # a neighbour may not be finite
    return b.select(on_knot, y0, _line(point, x0, x1, y0, y1))


def _slope(x0: Value, x1: Value, y0: Value, y1: Value) -> Value:
    b = builder()
    return b.apply("divide", b.apply("subtract", y1, y0), b.apply("subtract", x1, x0))


def _along(x: Value, start: Value, height: Value, slope: Value) -> Value:
    b = builder()
    return b.apply("add", b.apply("multiply", slope, b.apply("subtract", x, start)), height)


def _line(x: Value, x0: Value, x1: Value, y0: Value, y1: Value) -> Value:
    """Where an infinite end makes NaN of the line from one point, NumPy tries from the other."""
    b, slope = builder(), _slope(x0, x1, y0, y1)
    forward, backward = _along(x, x0, y0, slope), _along(x, x1, y1, slope)
    backward = b.select(b.all([b.apply("isnan", backward), b.apply("equal", y0, y1)]), y0, backward)
    return b.select(b.apply("isnan", forward), backward, forward)
