"""Evenly spaced numbers, and grids of them."""

from __future__ import annotations

import functools
import math

import numpy as np

from jitcore.ir.types import F32, F64, I64, DType
from jitcore.ir.values import ONE, Value, const
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, fail, require, static_value
from jitcore.trace.core.registry import implements, run_handler
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import (
    Array,
    Int,
    Number,
    Operand,
    Traced,
    as_number,
    class_of,
    element_type,
    is_integer,
    is_number,
    is_operand,
    is_python_number,
    number,
    value_of,
)
from jitcore.trace.numpy.core import arrays, subscripts
from jitcore.trace.numpy.core.index_helpers import mostly, replaced
from jitcore.trace.numpy.core.options import as_flag
from jitcore.trace.numpy.elementwise import ufuncs
from jitcore.trace.numpy.shape import concatenate, reshape, shapes


def _real_numbers(*values: Traced) -> list[Number]:
    numbers = [arrays.scalar(x) for x in values]
    if any(arrays.dtype_of(x).kind == "c" for x in numbers):
        raise Unsupported("a range whose bounds are not real numbers")
    return numbers


def _distance(start: Number, stop: Number) -> Number:
    return as_number(abstract.binary("sub", stop, start))


def _steps(start: Number, stop: Number, step: Number) -> Value:
    """How many steps it takes to reach `stop`, worked out in the bounds' own types as NumPy does."""
    b = builder()
    if all(arrays.dtype_of(x).kind in "biu" for x in (start, stop, step)):
        error = ZeroDivisionError if all(map(is_python_number, (start, stop, step))) else ValueError
        require(value_of(step != 0), error, "the step of a range must not be zero")
        if arrays.result_type(start, stop) != I64.dtype and not all(map(is_python_number, (start, stop))):
            start, stop = 0, _distance(start, stop)  # it may wrap around
        bounds = (number(arrays.as_index(x), int) for x in (start, stop, step))
        return iteration.size(abstract.indexed(iteration.Range(*bounds)))
    ratio = b.cast(value_of(_distance(start, stop) / step), F64)
    underflowed = b.all(
        [b.apply("equal", ratio, 0), value_of(stop != start), b.apply("logical_not", b.apply("signbit", ratio))]
    )
    count = b.select(underflowed, 1, b.apply("ceil", ratio))
    require(b.apply("less", b.apply("absolute", count), 2.0**62), ValueError, "Maximum allowed size exceeded")
    return b.apply("maximum", b.cast(count, I64), 0)


@implements(np.arange)
def _arange(*args: Traced, **keywords: Traced) -> Array:
    if not args and "stop" not in keywords:
        fail(TypeError, "arange() requires stop to be specified.")
    return run_handler(arange, args, keywords)


def arange(start: Traced = None, stop: Traced = None, step: Traced = None, dtype: Traced = None) -> Array:
    if start is None or stop is None:
        start, stop = 0, stop if start is None else start
    b, (start, stop, step) = builder(), _real_numbers(start, stop, 1 if step is None else step)
    natural = np.result_type(np.intp, *map(arrays.natural_dtype, (start, stop, step)))
    type = element_type(arrays.as_dtype(dtype, natural))
    if type.kind in "bc":
        raise Unsupported(f"a range of {type.dtype}")
    n = arrays.as_extent(number(_steps(start, stop, step), int))
    if type is I64 and natural == type.dtype:
        origin, stride = arrays.as_index(start), arrays.as_index(step)
        return arrays.generate(type.dtype, [n], lambda i: origin + stride * i)
    # NumPy rounds the first two elements to the dtype, and goes on by their difference.
    # An integer must fit only if it is used.
    following = start + (step if type.kind == "f" else step * number(b.apply("greater", n, 1), bool))
    first, second = arrays.convert(start, type), arrays.convert(following, type)
    working = F32 if type.name == "f16" else type
    origin = b.cast(first, working)
    stride = b.apply("subtract", b.cast(second, working), origin)

    def element(i: Value) -> Value:
        value = b.cast(b.apply("add", origin, b.apply("multiply", b.cast(i, working), stride)), type)
        if type.kind != "f":
            return value
        return mostly(b.apply("greater", i, 1), lambda: value, lambda: b.select(b.apply("equal", i, 0), first, second))

    return arrays.generate(type.dtype, [n], element)


@implements(np.linspace)
def linspace(
    start: Traced,
    stop: Traced,
    num: Traced = 50,
    endpoint: Traced = True,
    retstep: Traced = False,
    dtype: Traced = None,
) -> Traced:
    b, bounds, n = builder(), _real_numbers(start, stop), arrays.as_extent(num)
    type = element_type(arrays.result_type(*bounds, 0.0))
    first, last = (arrays.convert(x, type) for x in bounds)
    closed = as_flag(endpoint, "endpoint")
    intervals = n - 1 if closed else n
    delta, parts = b.apply("subtract", last, first), b.cast(b.apply("maximum", intervals, 1), type)
    step = b.apply("divide", delta, parts)

    def spaced(i: Value) -> Value:
        position = b.cast(i, type)
        (offset,) = b.branch(
            b.apply("equal", step, 0),  # it may have underflowed where the whole distance has not
            lambda: [b.apply("multiply", b.apply("divide", position, parts), delta)],
            lambda: [b.apply("multiply", position, step)],
        )
        return b.apply("add", offset, first)

    def element(i: Value) -> Value:
        value = spaced(i)
        return b.select(b.apply("equal", i, b.apply("maximum", intervals, 1)), last, value) if closed else value

    result = _converted(arrays.generate(type.dtype, [n], element), arrays.as_dtype(dtype, type.dtype))
    if not as_flag(retstep, "retstep"):
        return result
    return result, flow.branch(b.apply("greater", intervals, 0), lambda: number(step), lambda: math.nan)


def _converted(x: Array, dtype: DType) -> Array:
    return arrays.asarray(ufuncs.call_ufunc(np.floor, x) if dtype.kind in "iu" else x, dtype)


@implements(np.logspace)
def _logspace(
    start: Traced, stop: Traced, num: Traced = 50, endpoint: Traced = True, base: Traced = 10.0, dtype: Traced = None
) -> Array:
    (base,) = _real_numbers(base)
    powers = arrays.asarray(ufuncs.call_ufunc(np.power, base, linspace(start, stop, num, endpoint)))
    return arrays.asarray(powers, arrays.as_dtype(dtype, powers.dtype))


@implements(np.fft.fftfreq)
def _fftfreq(n: Traced, d: Traced = 1.0) -> Operand:
    b, count = builder(), _transform_length(n)
    cycles = arrays.generate(I64.dtype, [count], lambda i: b.select(b.apply("less", i * 2, count), i, i - count))
    return cycles * _frequency_step(n, d)


@implements(np.fft.rfftfreq)
def _rfftfreq(n: Traced, d: Traced = 1.0) -> Operand:
    return arange(number(builder().apply("floor_divide", _transform_length(n), 2) + 1, int)) * _frequency_step(n, d)


def _frequency_step(n: Traced, d: Traced) -> Operand:
    if not is_operand(d):
        raise Unsupported("a sample spacing that is neither a number nor an array")
    return arrays.operand(abstract.binary("truediv", 1.0, abstract.binary("mul", n, d)))


def _transform_length(n: Traced) -> Value:
    return arrays.as_extent(n) if is_integer(n) else fail(ValueError, "n should be an integer")


# Grids


def _spread(vector: Array, axis: int, shape: arrays.Shape) -> Array:
    """A view in which the vector runs along one axis and repeats along the others."""
    return arrays.view(vector, shape, lambda *at: [at[axis]])


def _open_grid(vectors: list[Array], axes: list[int] | None = None) -> tuple[Array, ...]:
    ones = [ONE] * len(vectors)
    placed = zip(vectors, axes or range(len(vectors)), strict=True)
    return tuple(_spread(x, axis, replaced(ones, axis, x.extents[0])) for x, axis in placed)


def _full_grid(vectors: list[Array], dtype: DType) -> Array:
    b, type = builder(), element_type(dtype)

    def element(which: Value, *at: Value) -> Value:
        value: Value = const(0, type)
        for axis, x in enumerate(vectors):
            own = b.cast(arrays.load(x, [at[axis]]), type)
            value = b.select(b.apply("equal", which, axis), own, value) if axis else own
        return value

    return arrays.generate(dtype, [const(len(vectors)), *(x.extents[0] for x in vectors)], element)


@implements(np.meshgrid)
def _meshgrid(*xi: Traced, copy: Traced = True, sparse: Traced = False, indexing: Traced = "xy") -> tuple[Array, ...]:
    copy, sparse, convention = as_flag(copy, "copy"), as_flag(sparse, "sparse"), static_value(indexing, "`indexing`")
    if convention not in ("xy", "ij"):
        fail(ValueError, "Valid values for `indexing` are 'xy' and 'ij'.")
    if not copy and any(arrays.asarray(x).ndim > 1 for x in xi):
        raise Unsupported("a grid that may or may not share its arguments' memory")
    axes = [1, 0, *range(2, len(xi))] if convention == "xy" and len(xi) > 1 else list(range(len(xi)))
    grids = _open_grid([reshape.flattened(x) for x in xi], axes)
    grids = grids if sparse else shapes.broadcast_arrays(*grids)
    return tuple(arrays.copy(x, order=range(x.ndim)) for x in grids) if copy else grids


@implements(np.indices)
def indices(dimensions: Traced, dtype: Traced = int, sparse: Traced = False) -> Traced:
    if is_number(dimensions):
        fail(TypeError, f"{class_of(dimensions).__name__!r} object is not iterable")
    element = arrays.as_dtype(dtype)
    vectors = [arange(number(n, int), dtype=element) for n in arrays.as_shape(dimensions)]
    return _open_grid(vectors) if as_flag(sparse, "sparse") else _full_grid(vectors, element)


def open_indices(shape: arrays.Shape) -> tuple[Array, ...]:
    """For each axis, the positions along it, in an array that broadcasts along the others."""
    return _open_grid([arange(number(n, int)) for n in shape])


@implements(np.ix_)
def _ix(*args: Traced) -> tuple[Array, ...]:
    vectors = [arrays.as_indices(x) for x in args]
    if any(x.ndim != 1 for x in vectors):
        fail(ValueError, "Cross index must be 1 dimensional")
    return _open_grid([subscripts.nonzero(x)[0] if x.dtype.kind == "b" else x for x in vectors])


def _slice_bounds(key: Traced) -> tuple[Number, Number, Number]:
    if not isinstance(key, slice):
        raise Unsupported("a grid whose axes are not slices")
    start, step = 0 if key.start is None else key.start, 1 if key.step is None else key.step
    return arrays.scalar(start), arrays.scalar(key.stop), arrays.scalar(step)


def _point_count(step: Number) -> Int | None:
    """An imaginary step gives a number of points, with both ends included."""
    return number(builder().cast(value_of(abs(step)), I64), int) if arrays.dtype_of(step).kind == "c" else None


def _grid_axis(key: Traced, dtype: DType) -> Array:
    b, (start, stop, step) = builder(), _slice_bounds(key)
    if (count := _point_count(step)) is None:
        count = number(_steps(start, stop, step), int)
    else:
        step = _distance(start, stop) / number(b.apply("maximum", value_of(count) - 1, 1), int)
    return arrays.asarray(arange(count, dtype=dtype) * step + start, dtype)


def _grid(sparse: bool, key: Traced) -> Traced:
    keys = key if isinstance(key, tuple | list) else (key,)
    if not all(is_python_number(x) for k in keys for x in _slice_bounds(k)):
        raise Unsupported("a grid whose bounds are not Python numbers")
    exact = all(arrays.dtype_of(x).kind in "bi" for k in keys for x in _slice_bounds(k))
    dtype = I64.dtype if exact else F64.dtype
    if isinstance(key, slice):
        return arange(*_slice_bounds(key)) if _point_count(_slice_bounds(key)[2]) is None else _grid_axis(key, dtype)
    vectors = [_grid_axis(k, dtype) for k in keys]
    return _open_grid(vectors) if sparse else _full_grid(vectors, dtype)


implements(np.mgrid)(functools.partial(_grid, False))
implements(np.ogrid)(functools.partial(_grid, True))


def _pieces(key: Traced) -> list[Array]:
    """The arrays that the items of `np.r_[...]` stand for, in their common dtype, where Python numbers are weak."""

    def expand(item: Traced) -> Operand:
        if not isinstance(item, slice):
            return item if is_number(item) else arrays.asarray(item)
        start, stop, step = _slice_bounds(item)
        count = _point_count(step)
        return arange(start, stop, step) if count is None else arrays.asarray(linspace(start, stop, count))

    items = [expand(item) for item in (key if isinstance(key, tuple) else [key])]
    dtype = arrays.result_type(*items)
    return [shapes.with_rank(arrays.asarray(item, dtype), 1) for item in items]


implements(np.r_)(lambda key: concatenate.concatenate(_pieces(key)))
implements(np.c_)(lambda key: concatenate.concatenate([x if x.ndim > 1 else x[:, None] for x in _pieces(key)], -1))


@implements(np.fromfunction)
def _fromfunction(function: Traced, shape: Traced, *, dtype: Traced = float, **keywords: Traced) -> Traced:
    return abstract.call(function, iteration.unpack(indices(shape, dtype)), keywords)
