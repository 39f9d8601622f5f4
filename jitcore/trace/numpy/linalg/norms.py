# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""Norms of vectors and matrices, apart from those that need singular values."""

from __future__ import annotations

import math

import numpy as np

from jitcore.trace.core.context import evaluate, static_value
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.untyped import Traced
from jitcore.trace.core.values import Array
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.elementwise import ufuncs
from jitcore.trace.numpy.reductions import reductions


def _vector_norm(x: Array, axes: tuple[int, ...], ord: float) -> Traced:
    real = np.finfo(x.dtype).dtype
    if ord == 2:
        squares = arrays.elementwise(reductions.squared_magnitude, real, [x], [None])
        return ufuncs.call_ufunc(np.sqrt, reductions.sum_(squares, axes))
    if ord == 0:
        return reductions.sum_(x != 0, axes, real)
    if math.isinf(ord):
        return _extreme(abs(x), axes, ord)
    return reductions.sum_(abs(x), axes) if ord == 1 else reductions.sum_(abs(x) ** ord, axes) ** real.type(1 / ord)


def _extreme(magnitudes: Traced, axes: int | tuple[int, ...], sign: float) -> Traced:
    if sign > 0:
        return reductions.reduce_ufunc(np.maximum, magnitudes, axes, initial=0)
    return reductions.reduce_ufunc(np.minimum, magnitudes, axes)


def _matrix_norm(x: Array, axes: tuple[int, ...], ord: float | str) -> Traced:
    if ord in ("fro", "f"):
        return _vector_norm(x, axes, 2)
    if isinstance(ord, str) or abs(ord) == 2:
        raise Unsupported("a norm that needs singular values")
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    return _extreme(reductions.sum_(abs(x), summed), compared - (compared > summed), ord)


def _inexact(a: Traced) -> Array:
    x = arrays.asarray(a)
    return x if x.dtype.kind in "fc" else arrays.copy(x, np.dtype(float))


@implements(np.linalg.norm)
def norm(x: Traced, ord: Traced = None, axis: Traced = None, keepdims: Traced = False) -> Traced:
    values, (ord, axis) = _inexact(x), static_value((ord, axis), "an option of a norm")
    if axis is not None or ord is not None:
        evaluate(np.linalg.norm, np.ones([1] * values.ndim), ord, axis)
    axes = arrays.as_axes(axis, values.ndim)
    if ord is None or len(axes) == 1:
        result = _vector_norm(values, axes, 2 if ord is None else ord)
    else:
        result = _matrix_norm(values, axes, ord)
    return reductions.keep_axes(result, values, axes, keepdims)


@implements(np.linalg.vector_norm)
def _any_vector_norm(x: Traced, /, *, axis: Traced = None, keepdims: Traced = False, ord: Traced = 2) -> Traced:
    values = _inexact(x)
    axes = arrays.as_axes(axis, values.ndim)
    result = _vector_norm(values, axes, evaluate(float, static_value(ord, "the order of a norm")))
    return reductions.keep_axes(result, values, axes, keepdims)


@implements(np.linalg.matrix_norm)
def _last_matrix_norm(x: Traced, /, *, keepdims: Traced = False, ord: Traced = "fro") -> Traced:
    return norm(x, ord, (-2, -1), keepdims)
