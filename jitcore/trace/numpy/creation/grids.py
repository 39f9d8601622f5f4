"""Grids of coordinates, and NumPy's objects that are indexed to build arrays: `mgrid`, `ogrid`, `r_` and `c_`."""

from __future__ import annotations

import functools

import numpy as np

from jitcore.ir.types import F64, I64, DType
from jitcore.ir.values import ONE, Value, const
from jitcore.trace.control import iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import fail
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import (
    Array,
    Int,
    Number,
    Operand,
    Traced,
    as_number,
    class_of,
    element_type,
    is_number,
    is_python_number,
    number,
    value_of,
)
from jitcore.trace.numpy.core import arrays, subscripts
from jitcore.trace.numpy.core.index_helpers import replaced
from jitcore.trace.numpy.core.options import as_flag
from jitcore.trace.numpy.creation.ranges import arange, count_steps, linspace
from jitcore.trace.numpy.shape import concatenate, reshape, shapes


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
        count = number(count_steps(start, stop, step), int)
    else:
        step = as_number(abstract.binary("sub", stop, start)) / number(b.apply("maximum", value_of(count) - 1, 1), int)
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
