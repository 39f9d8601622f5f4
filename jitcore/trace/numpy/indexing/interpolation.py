"""`np.interp`. NumPy looks for each point beside the last, so resampling needs more than a search in lanes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import F64, I64
from jitcore.ir.values import FALSE, ZERO, Value
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Operand, Traced
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import either, ravel_index
from jitcore.trace.numpy.core.searches import are_many, binary_search
from jitcore.trace.numpy.shape import reshape

_RUN = 128  # points, of which only the first is searched for among all the knots
_MOST_STEPS = 16  # from knot to knot, after which a search is quicker
_STEPS_IN_A_SWEEP = 8  # for each point, up to which a walk pays if the points keep their direction
_STEPS_AT_RANDOM = 0.25  # the same if they do not, so that the processor guesses each step wrong


class _Table(NamedTuple):
    """A point's place in it is the number of knots that it has `passed`."""

    knots: Array
    heights: Array

    @property
    def length(self) -> Value:
        return self.knots.extents[0]

    def ends(self) -> list[Value]:
        return [arrays.load(self.knots, [k]) for k in (ZERO, self.length - 1)]

    def place(self, point: Value) -> Value:
        return binary_search(self.knots, point, "right")

    def knot(self, k: Value) -> Value:
        """Beyond the ends it is NaN, which no point is on either side of."""
        b = builder()
        inside = b.clamp(k, 0, self.length - 1)
        return b.select(b.apply("equal", k, inside), arrays.load(self.knots, [inside]), math.nan)

    def segment(self, passed: Value) -> list[Term]:
        """x0, x1, y0 and y1."""
        b, last = builder(), self.length - 1
        low = b.clamp(passed - 1, 0, last)
        return [Term(b, arrays.load(z, [end])) for z in self for end in (low, b.apply("minimum", low + 1, last))]

    def height(self, point: Value, passed: Value) -> Value:
        b, (x0, x1, y0, y1) = builder(), self.segment(passed)
        x, on_knot = Term(b, point), either(b.apply("equal", point, x0.value), b.apply("equal", self.length, 1))
        if not current().differentiating:
            return b.select(on_knot, y0.value, _line(x, x0, x1, y0, y1))
        # The line must count on a knot too, unless a neighbour spoils it, and have a finite slope past the last.
        is_last = b.apply("greater_equal", b.apply("maximum", passed, 1), self.length)
        line = _line(x, x0, Term(b, b.select(is_last, (x0 + 1).value, x1.value)), y0, y1)
        return b.select(b.all([on_knot, b.apply("not_equal", line, y0.value)]), y0.value, line)


def _line(x: Term, x0: Term, x1: Term, y0: Term, y1: Term) -> Value:
    """Where an infinite end makes NaN of the line from one point, NumPy tries from the other."""
    b, slope = builder(), (y1 - y0) / (x1 - x0)
    forward, backward = slope * (x - x0) + y0, slope * (x - x1) + y1
    second = b.select((backward.isnan() & y0.equal(y1)).value, y0.value, backward.value)
    return b.select(forward.isnan().value, second, forward.value)


@implements(np.interp)
def _interp(x: Traced, xp: Traced, fp: Traced, left: Traced = None, right: Traced = None) -> Operand:
    b, given = builder(), [arrays.asarray(z) for z in (x, xp, fp)]
    if any(z.dtype.kind == "c" for z in given):
        raise Unsupported("interpolating complex numbers")
    points, knots, heights = (arrays.asarray(z, F64.dtype) for z in given)
    if knots.ndim != 1 or heights.ndim != 1:
        fail(ValueError, "the sample points and their values must have one dimension")
    table, (n,) = _Table(knots, heights), knots.extents
    require(b.apply("equal", n, heights.extents[0]), ValueError, "fp and xp are not of the same length.")
    require(b.apply("greater", n, 0), ValueError, "array of sample points is empty")
    below, above = (
        arrays.load(heights, [end]) if value is None else arrays.convert(arrays.scalar(value), F64)
        for value, end in ((left, ZERO), (right, n - 1))
    )
    (first, last), height = table.ends(), _heights(table, points)

    def element(*at: Value) -> Value:
        point, value = arrays.load(points, at), height(*at)
        value = b.select(b.apply("less", point, first), below, b.select(b.apply("greater", point, last), above, value))
        return b.select(b.all([b.apply("isnan", point), b.apply("greater", n, 1)]), math.nan, value)

    return arrays.result(F64.dtype, points.extents, element)


def _heights(table: _Table, points: Array) -> Callable[..., Value]:
    """From the index of a point between the first and the last knot to its height. All ways give the same bits."""
    b, count = builder(), arrays.size_of(points)

    def search(*at: Value) -> Value:
        point = arrays.load(points, at)
        return table.height(point, table.place(point))

    if current().differentiating or not are_many(count, 2 * _RUN):
        return search
    in_lanes, rises = _in_windows(table, points) if points.ndim == 1 and are_many(count) else (search, FALSE)
    if current().inputs.sizes.on_device:
        return in_lanes
    flat, walked = reshape.flattened(points), arrays.allocate(F64.dtype, [count])
    steps, n, m = _steps(table, flat), Term(b, b.cast(table.length, F64)), Term(b, b.cast(count, F64))
    is_near = steps <= m * _STEPS_AT_RANDOM + (n * 2).minimum(m * _STEPS_IN_A_SWEEP)
    has_empty_windows = (steps * _RUN < m) & Term(b, rises)
    is_walked = (is_near & ~has_empty_windows).value
    b.forall(0, b.select(is_walked, b.ceil_divide(count, _RUN), 0), functools.partial(_walk, table, flat, walked))

    def height(*at: Value) -> Value:
        index = ravel_index(at, points.extents)
        return b.branch(is_walked, lambda: [arrays.load(walked, [index])], lambda: [in_lanes(*at)])[0]

    return height


def _in_windows(table: _Table, points: Array) -> tuple[Callable[..., Value], Value]:
    """A search, and whether the points rise. If so, each looks only between the first points of two runs.

    Where no knot lies between those, the whole run is on one line.
    """
    b, n, (count,) = builder(), table.length, points.extents

    def rise(i: Value) -> list[Value]:
        return [b.apply("less_equal", arrays.load(points, [i]), arrays.load(points, [i + 1]))]

    def mark(run: Value) -> Value:
        return table.place(arrays.load(points, [b.apply("minimum", run * _RUN, count - 1)]))

    (rises,) = b.forall(0, b.apply("maximum", count - 1, 0), rise, ["logical_and"])
    runs = b.ceil_divide(count, _RUN)
    marks = arrays.generate(I64.dtype, [b.select(b.apply("greater", count, 0), runs + 1, 0)], mark)

    def search(i: Value) -> Value:
        point, run = arrays.load(points, [i]), b.apply("floor_divide", i, _RUN)
        start, stop = (b.clamp(arrays.load(marks, [run + k]), 0, n) for k in (0, 1))
        start = b.select(rises, start, 0)
        width = b.apply("maximum", b.select(rises, stop, n) - start, 0)

        def among_several() -> list[Value]:
            near = arrays.view(table.knots, [width], lambda j: [start + j])
            return [table.height(point, start + binary_search(near, point, "right"))]

        return b.branch(b.apply("greater", width, 0), among_several, lambda: [table.height(point, start)])[0]

    return search, rises


def _steps(table: _Table, points: Array) -> Term:
    """How many knots lie on the way from point to point, if they are evenly spaced."""
    b = builder()
    first, last = (Term(b, x) for x in table.ends())

    def distance(i: Value) -> list[Value]:
        start, stop = (Term(b, arrays.load(points, [i + k])).fmax(first).fmin(last) for k in (0, 1))
        return [(stop - start).absolute().value]

    (total,) = b.forall(0, b.apply("maximum", points.extents[0] - 1, 0), distance, ["add"])
    return Term(b, total) / (last - first) * b.cast(table.length, F64)


def _walk(table: _Table, points: Array, result: Array, run: Value) -> None:
    """The loop over a run carries the line that its points are on, and works out another only past a knot."""
    b, first = builder(), run * _RUN

    def line(passed: Value) -> list[Value]:
        x0, x1, y0, y1 = table.segment(passed)
        return [passed, table.knot(passed - 1), table.knot(passed), y0.value, ((y1 - y0) / (x1 - x0)).value]

    def moved(point: Value, start: Value, *, up: bool) -> Sequence[Value]:
        """The line of a point that lies beyond the next knot on that side."""
        direction, ahead, end = (1, 0, table.length) if up else (-1, -1, ZERO)
        limit = b.apply("minimum" if up else "maximum", b.apply("add", start, direction * _MOST_STEPS), end)

        def step(passed: Value) -> list[Value]:
            passed = b.apply("add", passed, direction)
            knot = arrays.load(table.knots, [b.clamp(b.apply("add", passed, ahead), 0, table.length - 1)])
            is_beyond = b.apply("less_equal" if up else "greater", knot, point)
            return [passed, b.all([is_beyond, b.apply("not_equal", passed, limit)])]

        (reached,) = b.loop([start], step)
        return line(*b.branch(b.apply("equal", reached, limit), lambda: [table.place(point)], lambda: [reached]))

    def visit(i: Value, *last: Value) -> Sequence[Value]:
        point, (before, lower, upper, *_) = arrays.load(points, [i]), last

        def not_above() -> Sequence[Value]:
            return b.branch(b.apply("less", point, lower), lambda: moved(point, before, up=False), lambda: last)

        present = b.branch(b.apply("less_equal", upper, point), lambda: moved(point, before, up=True), not_above)
        passed, x0, _, y0, slope = present
        value = b.select(b.apply("equal", point, x0), y0, ((Term(b, point) - x0) * slope + y0).value)
        (value,) = b.branch(b.apply("isnan", value), lambda: [table.height(point, passed)], lambda: [value])
        b.store(value, result.value, [i])
        return present

    stop = b.apply("minimum", first + _RUN, points.extents[0])
    b.serial(first, stop, visit, line(table.place(arrays.load(points, [first]))))
