"""Routines that only move or combine numbers, and whose own code cannot be traced."""

from __future__ import annotations

import functools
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


@expansion_of("delete")
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    return np.take(arr, np.delete(np.arange(np.size(arr, axis)), obj), axis)


@expansion_of("insert")
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    """NumPy's own call moves the numbers of the elements."""
    old = np.asarray(arr)
    new = np.asarray(values, old.dtype)
    sources = np.arange(old.size).reshape(old.shape), old.size + np.arange(new.size).reshape(new.shape)
    return np.concatenate([old.ravel(), new.ravel()])[np.insert(sources[0], obj, sources[1], axis)]


def _reduceat(ufunc: Any, array: Any, indices: Any, axis: Any = 0) -> Any:
    rows, starts = np.moveaxis(array, axis, 0), np.asarray(indices)
    if np.any((starts < 0) | (starts >= len(rows))):
        raise IndexError("an index is out of bounds in reduceat")
    result, stops = rows[starts], np.append(starts[1:], len(rows))
    for k in range(len(starts)):
        result[k] = ufunc.reduce(rows[starts[k] : max(stops[k], starts[k] + 1)])
    return np.moveaxis(result, 0, axis)


for _ufunc in (np.add, np.multiply, np.maximum, np.minimum, np.logaddexp):
    expansion_of(f"{_ufunc.__name__}.reduceat")(functools.partial(_reduceat, _ufunc))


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


@expansion_of("scipy.ndimage.map_coordinates")
def _map_coordinates(input: Any, coordinates: Any, *, order: Any = 3, mode: Any = "constant", cval: Any = 0.0) -> Any:
    is_covered = order == 1 and mode in ("constant", "grid-constant", "nearest", "grid-wrap")
    require_statically(is_covered, "this interpolation", 'pass order=1, and mode="constant" or "nearest"')
    grid, points = np.asarray(input), np.asarray(coordinates, np.float64)
    require_statically(grid.dtype.kind == "f", "interpolating this array", "convert it to floats")
    if len(points) != grid.ndim:
        raise RuntimeError("invalid shape for coordinate array")

    def between(index: tuple[Any, ...]) -> Any:
        """Along the first axis that has no index yet."""
        if len(index) == grid.ndim:
            return grid[index]
        x, n = points[len(index)], grid.shape[len(index)]

        def at(k: Any) -> Any:
            value = between((*index, k % n if mode == "grid-wrap" else k.clip(0, n - 1)))
            decisive = x if mode == "constant" else k
            return np.where((decisive >= 0) & (decisive <= n - 1), value, cval) if mode.endswith("constant") else value

        below = np.floor(x).astype(np.intp)
        return (1 - x % 1) * at(below) + x % 1 * at(below + 1)

    return between(()).astype(grid.dtype)


def _distances(u: Any, v: Any, metric: Any) -> Any:
    require_statically(metric in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine"), "this metric", "")
    if metric == "cosine":
        return 1 - np.sum(u * v, -1) / (np.linalg.norm(u, axis=-1) * np.linalg.norm(v, axis=-1))
    differences = u - v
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
    return _distances(these[:, None], those, metric)


@expansion_of("scipy.spatial.distance.pdist")
def _pdist(X: Any, metric: Any = "euclidean") -> Any:
    these, those = np.triu_indices(len(X), 1)
    return _distances(_points(X)[these], _points(X)[those], metric)


@expansion_of("scipy.spatial.distance.squareform")
def _squareform(X: Any, *, checks: Any = True) -> Any:
    """SciPy's own call gives the shape, and raises the errors."""
    from scipy.spatial.distance import squareform

    result = np.zeros_like(squareform(constant(X), checks=checks))
    if np.ndim(X) == 2:
        return np.asarray(X)[np.triu_indices(len(X), 1)]
    result[np.triu_indices(len(result), 1)] = X
    return result + result.T
