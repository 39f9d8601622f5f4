"""Functions whose elements are plain neighbours, except near the ends of an axis: roll, pad, diff and gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import DType
from jitcore.ir.values import ONE, TRUE, ZERO, Const, Value, const
from jitcore.trace.core.context import builder, fail, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import (
    UNBOUND,
    Array,
    Number,
    Operand,
    Scalar,
    Traced,
    element_type,
    is_integer,
    is_number,
    number,
    value_of,
)
from jitcore.trace.numpy.core import arrays, memory_order
from jitcore.trace.numpy.core.index_helpers import either, mostly, replaced, within
from jitcore.trace.numpy.core.options import as_choice, as_int
from jitcore.trace.numpy.elementwise import ufuncs
from jitcore.trace.numpy.shape import concatenate, reshape, shapes

_SHORT_SHIFT = 16
_MAX_DIFFERENCES = 32  # each is traced by itself


def _wrapped(shift: Value, n: Value) -> Callable[[Value], Value]:
    """Maps a position in a rolled axis to the one that it comes from."""
    b = builder()
    if isinstance(shift, Const) and abs(shift.value) <= _SHORT_SHIFT and not isinstance(n, Const):
        return lambda i: mostly(within(i - shift, n), lambda: i - shift, lambda: b.apply("remainder", i - shift, n))
    forward = b.apply("remainder", shift, n)
    nearest = b.select(b.apply("greater", forward * 2, n), forward - n, forward)
    turn = b.select(b.apply("greater", nearest, 0), n, -n)
    return lambda i: b.select(b.pure(ops.LIKELY, within(i - nearest, n)), i - nearest, i - nearest + turn)


@implements(np.roll)
def roll(a: Traced, shift: Traced, axis: Traced = None) -> Array:
    x = arrays.asarray(a)
    if axis is None:
        return reshape.for_reading(roll(reshape.flattened(x), shift, 0), x.extents)
    given = [arrays.operand(amount) for amount in arrays.as_items(shift)]
    if not all(map(is_integer, given)):
        raise Unsupported("a shift that is not an integer")
    amounts = [arrays.as_index(amount) for amount in given]
    axes = [arrays.as_axis(k, x.ndim) for k in arrays.as_items(axis)]
    if len(amounts) != len(axes) and 1 not in (len(amounts), len(axes)):
        fail(ValueError, "shape mismatch: `shift` and `axis` cannot be broadcast to a single shape")
    totals = [ZERO] * x.ndim
    for k in range(len(axes) if len(amounts) == 1 else len(amounts)):
        rolled, amount = axes[k % len(axes)], amounts[k % len(amounts)]
        is_repeated = axes.count(rolled) > 1 or len(axes) < len(amounts)  # then the sum of its shifts must not overflow
        totals[rolled] += builder().apply("remainder", amount, x.extents[rolled]) if is_repeated else amount
    sources = [_wrapped(total, n) for total, n in zip(totals, x.extents, strict=True)]

    def element(*at: Value) -> Value:
        return arrays.load(x, [source(i) for source, i in zip(sources, at, strict=True)])

    return arrays.generate(x.dtype, x.extents, element, memory_order.as_order("K", x.ndim, x))


def _shift_spectrum(sign: int, x: Traced, axes: Traced = None) -> Array:
    source = arrays.asarray(x)
    chosen = arrays.as_axes(axes, source.ndim)
    return roll(
        source, [number(builder().apply("floor_divide", source.extents[k], 2) * sign, int) for k in chosen], chosen
    )


implements(np.fft.fftshift)(functools.partial(_shift_spectrum, 1))
implements(np.fft.ifftshift)(functools.partial(_shift_spectrum, -1))

# Padding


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


# Differences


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
