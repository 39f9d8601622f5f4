"""Forms of the medians and quantiles that `reductions/quantiles.py` does not take as they are."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np

from jitcore.ir.values import ONE, product
from jitcore.trace.calls.routine_forms.original import Form, Original, expect, has_elements, have_one_shape
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder
from jitcore.trace.core.registry import run_handler
from jitcore.trace.core.values import Array, Traced
from jitcore.trace.numpy.core import arrays, options
from jitcore.trace.numpy.reductions import quantiles
from jitcore.trace.numpy.shape import reshape, shapes
from jitcore.trace.python.model_hooks import call_model
from jitcore.trace.python.models import routines


def _median(skips_nan: bool, original: Original, a: Traced, **keywords: Traced) -> Traced:
    x = arrays.as_ndarray(a)
    in_c_order = arrays.copy(x, np.dtype(np.uint8) if x.dtype.kind == "b" else None, range(x.ndim))
    return original.unless(
        has_elements(x), lambda: original.laid_out(run_handler(quantiles.median, [skips_nan, in_c_order], keywords))
    )


def _quantile(whole: int, skips_nan: bool, original: Original, a: Traced, q: Traced, **keywords: Traced) -> Traced:
    x = arrays.as_ndarray(a)
    if "weights" in keywords:
        return original.restate(_weighted, [skips_nan, x, quantiles.fractions_of(x, q, whole)], keywords)
    return original.unless(has_elements(x), lambda: run_handler(quantiles.quantile, [whole, skips_nan, x, q], keywords))


def _weighted(
    original: Original,
    skips_nan: bool,
    x: Array,
    levels: Array,
    *,
    weights: Traced,
    axis: Traced = None,
    method: Traced = "linear",
    keepdims: Traced = False,
) -> Traced:
    options.as_choice(method, "method", ["inverted_cdf"])
    shares, axes = arrays.asarray(weights), arrays.as_axes(axis, x.ndim)
    expect(x.ndim and x.dtype.kind in "iuf" and shares.dtype.kind in "biuf" and levels.ndim <= 1)
    expect(axis is None or len(axes) == 1)
    along = None if axis is None else axes[0]
    is_shared = along is not None and shares.ndim == 1 < x.ndim  # by all the rows
    expect(not (is_shared and skips_nan))  # for which NumPy raises IndexError
    keeps = options.as_flag(keepdims, "keepdims")
    shape = [*levels.extents, *(ONE if k in axes else n for k, n in enumerate(x.extents) if keeps or k not in axes)]

    def rows(y: Array) -> Array:
        return reshape.flattened(y) if along is None else shapes.moveaxis(y, along, -1)

    def restated() -> Traced:
        values, flat = rows(x), reshape.for_reading(levels, [product(levels.extents)])
        spread = shapes.broadcast(shares, values.extents) if is_shared else rows(shares)
        found, is_sure = iteration.unpack(call_model(routines.weighted_quantiles, values, spread, flat, skips_nan))
        return original.unless(abstract.truth(is_sure), lambda: finish(arrays.asarray(found)))

    def finish(found: Array) -> Traced:
        """NumPy gives one number in an array of no axes, but a NaN as a scalar."""
        result = original.laid_out(reshape.for_reading(found, shape))
        if shape or skips_nan or x.dtype.kind != "f":
            return result
        lone = arrays.only_element(found)
        return flow.branch(abstract.truth(abstract.binary("ne", lone, lone)), lambda: lone, lambda: result)

    fits = have_one_shape(shares.extents, rows(x).extents[-1:] if is_shared else x.extents)
    return original.unless(builder().all([fits, has_elements(x)]), restated)


FORMS: Mapping[str, Form] = {
    "median": functools.partial(_median, False),
    "nanmedian": functools.partial(_median, True),
    "quantile": functools.partial(_quantile, 1, False),
    "nanquantile": functools.partial(_quantile, 1, True),
    "percentile": functools.partial(_quantile, 100, False),
    "nanpercentile": functools.partial(_quantile, 100, True),
}
