"""Reductions that are built from simpler ones: those that skip NaN, and weighted ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from jitcore.ir.values import product
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import fail, require
from jitcore.trace.core.registry import implements, run_handler
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Operand, Traced, element_type, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.options import as_flag
from jitcore.trace.numpy.elementwise import ufuncs
from jitcore.trace.numpy.reductions import reductions, scans
from jitcore.trace.numpy.shape import differences, shapes


def _without_nan(x: Array, substitute: float) -> Operand:
    return ufuncs.as_in_copy_of(x, ufuncs.where(x != x, substitute, x)) if x.dtype.kind in "fc" else x


def _replacing_nan(
    substitute: float, function: Callable[..., Operand], a: Traced, *args: Traced, **keywords: Traced
) -> Operand:
    return run_handler(function, [_without_nan(arrays.asarray(a), substitute), *args], keywords)


implements(np.nansum)(functools.partial(_replacing_nan, 0, reductions.sum_))
implements(np.nanprod)(functools.partial(_replacing_nan, 1, reductions.prod))
implements(np.nancumsum)(functools.partial(_replacing_nan, 0, functools.partial(scans.cumulate, np.add)))
implements(np.nancumprod)(functools.partial(_replacing_nan, 1, functools.partial(scans.cumulate, np.multiply)))
implements(np.nanmax)(functools.partial(reductions.without_dtype, np.fmax))
implements(np.nanmin)(functools.partial(reductions.without_dtype, np.fmin))


def _nan_position(
    name: str, a: Traced, axis: Traced = None, out: Traced = None, *, keepdims: Traced = False
) -> Operand:
    x = arrays.asarray(a)
    if x.dtype.kind == "f":
        has_number = reductions.reduce_ufunc(np.logical_or, x == x, axis)
        require(
            abstract.truth(reductions.reduce_ufunc(np.logical_and, has_number, None)),
            ValueError,
            "All-NaN slice encountered",
        )
    numbers = _without_nan(x, -math.inf if name == "argmax" else math.inf)
    return reductions.position(name, numbers, axis, out, keepdims=keepdims)


implements(np.nanargmax)(functools.partial(_nan_position, "argmax"))
implements(np.nanargmin)(functools.partial(_nan_position, "argmin"))


def _counting_numbers(function: Callable[..., Operand], a: Traced, *args: Traced, **keywords: Traced) -> Operand:
    x = arrays.asarray(a)
    if x.dtype.kind in "fc":
        x = arrays.asarray(ufuncs.as_in_copy_of(x, x))
        keywords["where"] = (
            abstract.binary("and", x == x, arrays.as_mask(keywords["where"])) if "where" in keywords else x == x
        )
    return run_handler(function, [x, *args], keywords)


def _nan_spread(function: Callable[..., Operand], a: Traced, *args: Traced, **keywords: Traced) -> Operand:
    """NumPy hands integers to the plain function, which divides by zero where it has no degrees of freedom."""
    x = arrays.asarray(a)
    return _counting_numbers(
        functools.partial(function, math.nan if x.dtype.kind in "fc" else 0.0), x, *args, **keywords
    )


implements(np.nanmean)(functools.partial(_counting_numbers, reductions.mean))
implements(np.nanvar)(functools.partial(_nan_spread, reductions.variance))
implements(np.nanstd)(functools.partial(_nan_spread, reductions.deviation))


@implements(np.ptp)
def _ptp(a: Traced, axis: Traced = None, out: Traced = None, keepdims: Traced = False) -> Operand:
    x = arrays.asarray(a)
    ends = (reductions.reduce_ufunc(ufunc, x, axis, keepdims=keepdims) for ufunc in (np.maximum, np.minimum))
    return ufuncs.deliver(ufuncs.call_ufunc(np.subtract, *ends), out, "no")


@implements(np.average)
def _average(
    a: Traced, axis: Traced = None, weights: Traced = None, returned: Traced = False, *, keepdims: Traced = False
) -> Traced:
    x = arrays.asarray(a)
    axes = None if axis is None else arrays.as_axes(axis, x.ndim)
    if weights is None:
        mean = reductions.mean(x, axes, keepdims=keepdims)
        count = product(x.extents[k] for k in arrays.as_axes(axes, x.ndim))
        scale: Operand = number(builder().cast(count, element_type(arrays.dtype_of(mean))))
    else:
        mean, scale = _weighted_mean(x, axes, weights, keepdims)
    if not as_flag(returned, "returned"):
        return mean
    if not isinstance(mean, Array):
        return mean, scale
    if weights is None:
        require(builder().apply("greater", arrays.size_of(mean), 0), ZeroDivisionError, "division by zero")
    return mean, arrays.generate(arrays.dtype_of(scale), mean.extents, arrays.reader(scale, mean.extents))


def _weighted_mean(x: Array, axis: Traced, weights: Traced, keepdims: Traced) -> tuple[Operand, Operand]:
    """The weighted mean, and the sum of the weights."""
    w = _aligned_weights(arrays.asarray(weights), x, axis)
    dtype = arrays.result_type(x, w, *[np.float64(0)] * (x.dtype.kind in "biu"))
    scale = reductions.sum_(w, axis, dtype, keepdims=keepdims)
    usable = abstract.truth(reductions.reduce_ufunc(np.logical_and, scale != 0, None))
    require(usable, ZeroDivisionError, "Weights sum to zero, can't be normalized")
    return reductions.sum_(ufuncs.call_ufunc(np.multiply, x, w, dtype=dtype), axis, keepdims=keepdims) / scale, scale


def _aligned_weights(w: Array, x: Array, axis: Traced) -> Array:
    """Weights have the array's shape, or that of the axes which are averaged."""
    error = TypeError if axis is None else ValueError
    axes = range(x.ndim) if w.ndim == x.ndim else arrays.as_axes(axis, x.ndim)
    message = "Shape of weights must be consistent with shape of a along specified axis."
    if len(axes) != w.ndim:
        fail(error, message)
    if w.ndim == x.ndim > 1 and isinstance(axis, tuple | list) and len(axis) == x.ndim:
        raise Unsupported("weights whose axes may be in either of two orders")
    for k, n in zip(axes, w.extents, strict=True):
        require(builder().apply("equal", n, x.extents[k]), error, message)
    return w if w.ndim == x.ndim else shapes.moveaxis(shapes.with_rank(w, x.ndim), tuple(range(-w.ndim, 0)), axes)


@implements(np.trapezoid)
def _trapezoid(y: Traced, x: Traced = None, dx: Traced = 1.0, axis: Traced = -1) -> Operand:
    heights = arrays.asarray(y)
    along = arrays.as_axis(axis, heights.ndim)
    if x is None:
        widths = arrays.operand(dx)
    elif (points := arrays.asarray(x)).ndim == 1:
        widths = shapes.moveaxis(shapes.with_rank(differences.diff(points), heights.ndim), -1, along)
    else:
        widths = differences.diff(points, axis=axis)
    later, earlier = (heights[(*[slice(None)] * along, part)] for part in (slice(1, None), slice(-1)))
    return reductions.sum_(widths * (later + earlier) / 2.0, axis)
