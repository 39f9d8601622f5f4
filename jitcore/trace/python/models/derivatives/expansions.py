"""Routines that only move or combine numbers, and whose own code cannot be traced."""

from __future__ import annotations

from typing import Any

import numpy as np

from jitcore.trace.python.models.derivatives.common import constant, expansion_of
from jitcore.trace.python.models.primitives import require_statically


@expansion_of("place")
def _place(arr: Any, mask: Any, vals: Any) -> None:
    chosen, values = np.asarray(mask, bool).reshape(arr.shape), np.ravel(vals)
    if (count := np.count_nonzero(chosen)) and not len(values):
        raise ValueError("Cannot insert from an empty array!")
    arr[chosen] = values[np.arange(count) % len(values)]


@expansion_of("block")
def _block(arrays: Any) -> Any:
    rows = [[np.atleast_2d(x) for x in row] for row in arrays if isinstance(row, list)]
    if not rows:
        return np.concatenate([np.atleast_1d(x) for x in arrays], -1)
    is_flat = all(not isinstance(x, list) for row in arrays for x in row)
    require_statically(is_flat and len(rows) == len(arrays), "these blocks", "")
    return np.concatenate([np.concatenate(row, -1) for row in rows], -2)


@expansion_of("ldexp")
def _ldexp(x: Any, exponent: Any) -> Any:
    return x * np.ldexp(np.ones_like(x), exponent)


@expansion_of("frexp")
def _frexp(x: Any) -> Any:
    exponent = np.frexp(constant(x))[1]
    return _ldexp(x, -exponent), exponent


@expansion_of("unique")
def _unique(ar: Any) -> Any:
    return np.ravel(ar)[np.unique(constant(ar), return_index=True)[1]]


@expansion_of("nanquantile")
def _nanquantile(a: Any, q: Any, axis: Any = None) -> Any:
    require_statically(np.ndim(q) == 0, "several quantiles that skip NaN", "ask for one at a time")
    if not 0 <= q <= 1:
        raise ValueError("Quantiles must be in the range [0, 1]")
    rows = np.sort(np.ravel(a) if axis is None else np.moveaxis(a, axis, -1))  # NaNs come last
    last = np.maximum(np.sum(~np.isnan(rows), -1, keepdims=True) - 1, 0)
    below = np.floor(q * last).astype(np.intp)
    low, high = (np.take_along_axis(rows, at, -1) for at in (below, np.minimum(below + 1, last)))
    return (low + (high - low) * (q * last - below).astype(rows.dtype))[..., 0][()]


@expansion_of("nanpercentile")
def _nanpercentile(a: Any, q: Any, axis: Any = None) -> Any:
    return _nanquantile(a, q / 100, axis)


@expansion_of("nanmedian")
def _nanmedian(a: Any, axis: Any = None) -> Any:
    return _nanquantile(a, 0.5, axis)


@expansion_of("polyder")
def _polyder(p: Any) -> Any:
    return _vector(p)[:-1] * np.arange(len(p) - 1, 0, -1)


@expansion_of("linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    """The others are compiled."""
    require_statically(ord == "nuc" or abs(ord) == 2, "this norm", "")
    axes = (0, 1) if axis is None else axis
    values = np.linalg.svd(np.moveaxis(x, axes, (-2, -1)), compute_uv=False)
    norm = values.sum(-1) if ord == "nuc" else values.max(-1) if ord == 2 else values.min(-1)
    return np.expand_dims(norm, axes) if keepdims else norm


@expansion_of("linalg.cond")
def _cond(x: Any) -> Any:
    values = np.linalg.svd(x, compute_uv=False)
    return values[..., 0] / values[..., -1]


@expansion_of("scipy.linalg.norm")
def _scipy_norm(a: Any, ord: Any = None, axis: Any = None, keepdims: Any = False, check_finite: Any = True) -> Any:
    return np.linalg.norm(np.asarray_chkfinite(a) if check_finite else a, ord, axis, keepdims)


def _vector(x: Any) -> Any:
    require_statically(np.ndim(x) == 1, "a stack of vectors", "")
    return np.asarray(x)


@expansion_of("scipy.linalg.toeplitz")
def _toeplitz(c: Any, r: Any = None) -> Any:
    column = _vector(c)
    row = column.conj() if r is None else _vector(r)
    return np.concatenate([row[:0:-1], column])[np.arange(len(column))[:, None] - np.arange(1 - len(row), 1)]


@expansion_of("scipy.linalg.hankel")
def _hankel(c: Any, r: Any = None) -> Any:
    column = _vector(c)
    row = np.zeros_like(column) if r is None else _vector(r)
    return np.concatenate([column, row[1:]])[np.arange(len(column))[:, None] + np.arange(len(row))]


def _distances(differences: Any, metric: Any) -> Any:
    require_statically(metric in ("euclidean", "sqeuclidean", "cityblock", "chebyshev"), "this metric", "")
    if metric == "sqeuclidean":
        return np.sum(differences**2, axis=-1)
    return np.linalg.norm(differences, None if metric == "euclidean" else 1 if metric == "cityblock" else np.inf, -1)


def _points(x: Any) -> Any:
    if np.ndim(x) != 2:
        raise ValueError("the points must be a 2-dimensional array")
    return np.asarray(x, np.float64)


@expansion_of("scipy.spatial.distance.cdist")
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean") -> Any:
    these, those = _points(XA), _points(XB)
    if these.shape[1] != those.shape[1]:
        raise ValueError("XA and XB must have the same number of columns (i.e. feature dimension.)")
    return _distances(these[:, None] - those, metric)


@expansion_of("scipy.spatial.distance.pdist")
def _pdist(X: Any, metric: Any = "euclidean") -> Any:
    these, those = np.triu_indices(len(X), 1)
    return _distances(_points(X)[these] - _points(X)[those], metric)


@expansion_of("scipy.spatial.distance.squareform")
def _squareform(X: Any, *, checks: Any = True) -> Any:
    """SciPy's own call gives the shape, and raises the errors."""
    from scipy.spatial.distance import squareform

    result = np.zeros_like(squareform(constant(X), checks=checks))
    if np.ndim(X) == 2:
        return np.asarray(X)[np.triu_indices(len(X), 1)]
    result[np.triu_indices(len(result), 1)] = X
    return result + result.T
