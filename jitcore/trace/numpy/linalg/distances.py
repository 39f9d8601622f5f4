"""SciPy's distances between points, and its length of a vector."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from jitcore.ir.types import F64
from jitcore.ir.values import ZERO, Value, const, static
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require, require_machine_number
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Traced, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.options import as_choice, as_flag

_METRICS = ("cityblock", "euclidean", "sqeuclidean")
_FEW_POINTS = 64
_SAFE_SUM = 2.0**900  # of squares. Between this and its reciprocal, none overflowed and none that matters underflowed.
_RESCALING = 2.0**600


def _points(x: Traced) -> Array:
    points = arrays.asarray(x)
    if points.ndim != 2 or points.dtype.kind not in "iuf":
        raise Unsupported(f"distances in {points.ndim} axes of {points.dtype}")
    if static(points.extents[1]) is None and not current().inputs.sizes.on_device:
        raise Unsupported("points with a varying number of coordinates")  # SciPy is quicker where there are few
    if current().differentiating:
        raise Unsupported("distances whose derivative is needed")  # their expansion has a slope where points coincide
    return points


def _measure(metric: str, these: Array, those: Array) -> Callable[[Value, Value], Value]:
    """The distance between two rows. It comes from their differences, so it is zero for equal ones."""
    b = builder()

    def term(i: Value, j: Value, k: Value) -> list[Value]:
        gap = b.apply("subtract", b.cast(arrays.load(these, [i, k]), F64), b.cast(arrays.load(those, [j, k]), F64))
        return [b.apply("absolute", gap) if metric == "cityblock" else b.apply("multiply", gap, gap)]

    def distance(i: Value, j: Value) -> Value:
        (total,) = b.forall(0, these.extents[1], functools.partial(term, i, j), ["add"])
        return b.apply("sqrt", total) if metric == "euclidean" else total

    return distance


def cdist(XA: Traced, XB: Traced, metric: Traced = "euclidean") -> Array:
    these, those, name = _points(XA), _points(XB), as_choice(metric, "metric", _METRICS)
    m, n = static(these.extents[0]), static(those.extents[0])
    if m is None and (n is None or n > _FEW_POINTS) and not current().inputs.sizes.on_device:
        raise Unsupported("distances from a varying number of points")  # they get the lanes, and may be one or two
    message = "XA and XB must have the same number of columns (i.e. feature dimension.)"
    require(builder().apply("equal", these.extents[1], those.extents[1]), ValueError, message)
    return arrays.generate(F64.dtype, [these.extents[0], those.extents[0]], _measure(name, these, those))


def pdist(X: Traced, metric: Traced = "euclidean") -> Array:
    b, points = builder(), _points(X)
    distance, n = _measure(as_choice(metric, "metric", _METRICS), points, points), points.extents[0]

    def pairs(count: Value) -> Value:
        return b.apply("floor_divide", b.apply("multiply", count, count - 1), 2)

    size = arrays.as_extent(number(pairs(n), int))
    result = arrays.allocate(F64.dtype, [size])

    def fill_row(i: Value) -> None:
        first = size - pairs(n - i)
        b.forall(ZERO, n - i - 1, lambda k: b.store(distance(i, i + 1 + k), result.value, [first + k]))

    b.forall(ZERO, n, fill_row)
    return result


def norm(
    a: Traced, ord: Traced = None, axis: Traced = None, keepdims: Traced = False, check_finite: Traced = True
) -> Traced:
    """Unlike NumPy's, it neither overflows nor underflows for a vector, and gives a Python float."""
    x, is_checked = arrays.asarray(a), as_flag(check_finite, "check_finite")
    is_blas = axis is None and not as_flag(keepdims, "keepdims") and x.dtype.kind in "fc"
    is_other_vector = x.ndim == 1 and (x.dtype != F64.dtype or x.extents[0] == ZERO)
    if current().differentiating or (is_blas and (ord is not None or is_other_vector)):
        raise Unsupported("this norm")
    if is_checked:
        abstract.call(np.asarray_chkfinite, [x], {})
    if not is_blas or x.ndim != 1:
        return abstract.call(np.linalg.norm, [x, ord, axis, keepdims], {})
    require_machine_number(builder().apply("greater", x.extents[0], 0), "an empty vector has a norm of another type")
    return number(_length(x), float)


def _length(x: Array) -> Value:
    b = builder()

    def squares(scale: Value) -> Value:
        def square(i: Value) -> list[Value]:
            scaled = b.apply("multiply", arrays.load(x, [i]), scale)
            return [b.apply("multiply", scaled, scaled)]

        return b.forall(0, x.extents[0], square, ["add"])[0]

    def rescaled() -> list[Value]:
        scale = b.select(is_large, const(1 / _RESCALING, F64), const(_RESCALING, F64))
        return [b.apply("divide", b.apply("sqrt", squares(scale)), scale)]

    total = squares(const(1, F64))
    is_large, is_small = b.apply("greater", total, _SAFE_SUM), b.apply("less", total, 1 / _SAFE_SUM)
    return b.branch(b.apply("logical_or", is_large, is_small), rescaled, lambda: [b.apply("sqrt", total)])[0]
