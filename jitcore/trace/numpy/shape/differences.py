"""Differences between neighbouring elements: `diff`, `ediff1d` and `gradient`."""

from __future__ import annotations

import numpy as np

from jitcore.ir.values import ONE, TRUE, ZERO, Value, const
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import fail, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import UNBOUND, Array, Number, Operand, Scalar, Traced, element_type
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import mostly, replaced, within
from jitcore.trace.numpy.core.options import as_int
from jitcore.trace.numpy.elementwise import ufuncs
from jitcore.trace.numpy.shape import concatenate, reshape, shapes

_MAX_DIFFERENCES = 32  # each is traced by itself


def _extended(x: Array, axis: int, prepend: Traced, append: Traced) -> Array:
    """A concatenation around `x` that can fuse, because nearly all of it is `x`."""
    b, ends = builder(), [None if end is UNBOUND else arrays.asarray(end) for end in (prepend, append)]
    before, after = (
        shapes.broadcast(end, replaced(x.extents, axis, ONE)) if end is not None and end.ndim == 0 else end
        for end in ends
    )
    parts = [part for part in (before, x, after) if part is not None]
    for part in parts:
        concatenate.require_alike(x, part, axis)
    type, start = element_type(arrays.result_type(*parts)), ZERO if before is None else before.extents[axis]

    def element(*at: Value) -> Value:
        def read(part: Array, offset: Value) -> Value:
            return b.cast(arrays.load(part, replaced(at, axis, at[axis] - offset)), type)

        def outside() -> Value:
            is_before = TRUE if after is None else b.apply("less", at[axis], start)
            end = start + x.extents[axis]
            return b.branch(is_before, lambda: [read(parts[0], ZERO)], lambda: [read(parts[-1], end)])[0]

        return mostly(within(at[axis] - start, x.extents[axis]), lambda: read(x, start), outside)

    length = sum((part.extents[axis] for part in parts), ZERO)
    return arrays.generate(
        type.dtype, replaced(x.extents, axis, length), element, concatenate.joined_order(parts, axis)
    )


@implements(np.diff)
def diff(a: Traced, n: Traced = 1, axis: Traced = -1, prepend: Traced = UNBOUND, append: Traced = UNBOUND) -> Array:
    times = as_int(n, "n")
    if times > _MAX_DIFFERENCES:
        raise Unsupported("differences of so high an order")
    if times <= 0:
        return arrays.as_ndarray(a) if times == 0 else fail(ValueError, f"order must be non-negative but got {times!r}")
    x = arrays.asarray(a)
    if x.ndim == 0:
        fail(ValueError, "diff requires input that is at least one dimensional")
    along = arrays.as_axis(axis, x.ndim)
    if prepend is not UNBOUND or append is not UNBOUND:
        x = _extended(x, along, prepend, append)
    for _ in range(times):
        length = builder().apply("maximum", x.extents[along] - 1, 0)
        later, earlier = (shapes.sliced(x, along, start, length) for start in (1, 0))
        x = arrays.asarray(ufuncs.call_ufunc(np.not_equal if x.dtype.kind == "b" else np.subtract, later, earlier))
    return x


@implements(np.ediff1d)
def _ediff1d(ary: Traced) -> Operand:
    x = reshape.flattened(ary)
    return ufuncs.call_ufunc(np.subtract, x[1:], x[:-1])


@implements(np.gradient)
def _gradient(f: Traced, *varargs: Traced, axis: Traced = None, edge_order: Traced = 1) -> Traced:
    x = arrays.asarray(f)
    axes, degree = arrays.as_axes(axis, x.ndim), as_int(edge_order, "edge_order")
    spacings = [arrays.scalar(h) for h in varargs] or [1.0]
    if degree not in (1, 2) or x.dtype.kind == "b":
        raise Unsupported("np.gradient with these arguments")
    if len(spacings) not in (1, len(axes)):
        fail(TypeError, "invalid number of arguments")
    x = x if x.dtype.kind in "fc" else arrays.copy(x, np.dtype(float))
    slopes = [_slope(x, k, h, degree) for k, h in zip(axes, spacings * len(axes), strict=False)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(x: Array, axis: int, h: Number, degree: int) -> Array:
    b, n, type = builder(), x.extents[axis], x.type.element
    message = "Shape of array too small to calculate a numerical gradient, at least (edge_order + 1) are required."
    require(b.apply("greater", n, degree), ValueError, message)
    width = 2.0 * h
    weights = [[c / h for c in row] for row in ((-1.5, 2.0, -0.5), (0.5, -2.0, 1.5))] if degree == 2 else []

    def element(*at: Value) -> Value:
        def sample(i: Value) -> Scalar:
            return Scalar(arrays.load(x, replaced(at, axis, i)), x.dtype.type)

        def one_sided() -> Value:
            is_first = b.apply("equal", at[axis], 0)
            start = b.select(is_first, 0, n - 1 - degree)
            samples = [sample(start + k) for k in range(degree + 1)]
            if degree == 1:
                return arrays.convert((samples[1] - samples[0]) / h, type)
            head, tail = (w[0] * samples[0] + w[1] * samples[1] + w[2] * samples[2] for w in weights)
            return b.select(is_first, arrays.convert(head, type), arrays.convert(tail, type))

        def central() -> Value:
            return arrays.convert((sample(at[axis] + 1) - sample(at[axis] - 1)) / width, type)

        return mostly(within(at[axis] - 1, n - const(2)), central, one_sided)

    return arrays.generate(x.dtype, x.extents, element, x.type.order)
