"""Norms of vectors and matrices, apart from those that need singular values."""

from __future__ import annotations

import math

import numpy as np

from jitcore.trace.core import abstract
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Operand, Traced
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.elementwise import ufuncs
from jitcore.trace.numpy.reductions import reductions


def _vector_norm(x: Array, axes: tuple[int, ...], ord: float) -> Operand:
    real = np.finfo(x.dtype).dtype
    if ord == 2:
        squares = arrays.elementwise(reductions.squared_magnitude, real, [x], [None])
        return ufuncs.root_of_sum(reductions.sum_(squares, axes))
    if ord == 0:
        return reductions.sum_(x != 0, axes, real)
    if math.isinf(ord):
        return _extreme(abs(x), axes, ord)
    if ord == 1:
        return reductions.sum_(abs(x), axes)
    return ufuncs.root_of_sum(reductions.sum_(abstract.binary("pow", abs(x), ord), axes), ord)


def _extreme(magnitudes: Operand, axes: int | tuple[int, ...], sign: float) -> Operand:
    if sign > 0:
        return reductions.reduce_ufunc(np.maximum, magnitudes, axes, initial=0)
    return reductions.reduce_ufunc(np.minimum, magnitudes, axes)


def _matrix_norm(x: Array, axes: tuple[int, ...], ord: float) -> Operand:
    if abs(ord) == 2:
        raise Unsupported("a norm that needs singular values")
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    return _extreme(reductions.sum_(abs(x), summed), compared - (compared > summed), ord)


def _as_order(ord: Traced) -> float:
    known = static_value(ord, "the order of a norm")
    if not isinstance(known, int | float | np.integer | np.floating):
        raise Unsupported(f"a norm of order {known!r}")
    return known.item() if isinstance(known, np.generic) else known


def _inexact(a: Traced) -> Array:
    x = arrays.asarray(a)
    return x if x.dtype.kind in "fc" else arrays.copy(x, np.dtype(float))


@implements(np.linalg.norm)
def norm(x: Traced, ord: Traced = None, axis: Traced = None, keepdims: Traced = False) -> Operand:
    values, ord, axis = _inexact(x), static_value(ord, "the order of a norm"), static_value(axis, "an axis")
    if axis is not None or ord is not None:
        evaluate(np.linalg.norm, np.ones([1] * values.ndim), ord, axis)
    axes = arrays.as_axes(axis, values.ndim)
    if ord in (None, "fro", "f"):
        result = _vector_norm(values, axes, 2)
    else:
        result = (_vector_norm if len(axes) == 1 else _matrix_norm)(values, axes, _as_order(ord))
    return reductions.keep_axes(result, values, axes, keepdims)


@implements(np.linalg.vector_norm)
def _any_vector_norm(x: Traced, /, *, axis: Traced = None, keepdims: Traced = False, ord: Traced = 2) -> Operand:
    values = _inexact(x)
    axes = arrays.as_axes(axis, values.ndim)
    result = _vector_norm(values, axes, _as_order(ord))
    return reductions.keep_axes(result, values, axes, keepdims)


@implements(np.linalg.matrix_norm)
def _last_matrix_norm(x: Traced, /, *, keepdims: Traced = False, ord: Traced = "fro") -> Operand:
    return norm(x, ord, (-2, -1), keepdims)
