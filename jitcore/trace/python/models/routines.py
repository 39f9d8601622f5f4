"""Routines of NumPy's, in terms of plainer ones. `calls/routine_forms/` says when each is used."""

from __future__ import annotations

from typing import Any

import numpy as np

# Order


def lexsort(keys: Any, axis: int) -> Any:
    order = np.argsort(keys[0], axis, stable=True)
    for key in keys[1:]:
        order = np.take_along_axis(order, np.argsort(np.take_along_axis(key, order, axis), axis, stable=True), axis)
    return order


def complex_argsort(a: Any, axis: int) -> Any:
    """A NaN in the imaginary part goes after all numbers, and one in the real part after that."""
    return lexsort((a.imag, a.real, np.isnan(a.real) * np.int8(2) + np.isnan(a.imag)), axis)


def complex_sort(a: Any, axis: int) -> Any:
    result = np.empty_like(a)
    result[...] = np.take_along_axis(a, complex_argsort(a, axis), axis)
    return result


def unique_numbers(a: Any, equal_nan: bool) -> tuple[Any, Any, Any, Any]:
    flat = a.ravel()
    order = np.argsort(flat, stable=True)
    later, earlier = flat[order[1:]], flat[order[:-1]]
    differs = later != earlier
    index, inverse, counts = _groups(order, differs & ~np.isnan(earlier) if equal_nan else differs)
    return flat[index], index, inverse.reshape(a.shape), counts


def unique_slices(a: Any, axis: int) -> tuple[Any, Any, Any, Any]:
    slices = np.moveaxis(a, axis, 0)
    rows = slices.reshape(len(slices), -1)
    order = lexsort(rows.T[::-1], 0)
    index, inverse, counts = _groups(order, (rows[order[1:]] != rows[order[:-1]]).any(axis=1))
    return np.moveaxis(np.take(slices, index, 0), 0, axis), index, inverse, counts


def _groups(order: Any, differs: Any) -> tuple[Any, Any, Any]:
    """The first positions, the inverse and the counts. `differs` compares neighbours in that order."""
    is_first = np.ones(len(order), bool)
    is_first[1:] = differs
    starts, inverse = np.flatnonzero(is_first), np.empty(len(order), np.intp)
    inverse[order] = np.cumsum(is_first) - 1
    return order[starts], inverse, np.diff(np.append(starts, len(order)))


def setdiff1d(a: Any, b: Any, assume_unique: bool) -> Any:
    kept = a.ravel() if assume_unique else np.unique(a)
    return kept[np.isin(kept, b, invert=True)]


def weighted_quantiles(rows: Any, weights: Any, levels: Any, skips_nan: bool) -> tuple[Any, Any]:
    """The quantiles of each row at each level, and whether those are surely NumPy's.

    NumPy adds the weights in order. Added in another, they round otherwise unless they are whole, and a running total
    that is very near a level might then fall on its other side.
    """
    order = np.argsort(rows, -1)
    ordered, shares = np.take_along_axis(rows, order, -1), np.take_along_axis(weights, order, -1).astype(np.float64)
    counts = (~np.isnan(ordered)).sum(-1)
    totals = np.cumsum(np.where(np.isnan(ordered), 0, shares) if skips_nan else shares, -1)
    total = totals[..., -1:]
    is_exact = (shares == np.floor(shares)).all() & (total < 2.0**53).all()
    margin = np.where(is_exact, 0, (rows.shape[-1] + 1) * 2.0**-51)

    def picked(error: Any) -> Any:
        fractions = (totals / total * (1 + error)).astype(levels.dtype)[..., None, :]
        ranks = ((fractions < levels[:, None]) | (fractions == 0)).sum(-1)
        return np.take_along_axis(ordered, np.minimum(ranks, np.maximum(counts - 1, 0)[..., None]), -1)

    least, most = picked(margin), picked(-margin)
    is_valid = (shares >= 0).all() & ((total > 0) & (total < np.inf)).all() & ((levels >= 0) & (levels <= 1)).all()
    result = least if skips_nan else np.where(np.isnan(ordered[..., -1:]), ordered[..., -1:], least)
    return np.moveaxis(result, -1, 0), is_valid & ~(least < most).any()


# Linear algebra


def hermitian(a: Any) -> Any:
    """The matrices that the lower triangles stand for."""
    rows, columns = np.arange(a.shape[-1])[:, None], np.arange(a.shape[-1])
    return np.where(rows > columns, a, np.where(rows < columns, a.conj().mT, a.real))


def pinv(a: Any, rcond: Any, is_hermitian: bool) -> Any:
    share = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rcond is None else rcond
    u, s, vh = np.linalg.svd(a, full_matrices=False, hermitian=is_hermitian)
    inverted = np.where(s > np.float64(share) * s[..., :1], 1 / s, 0)
    return vh.conj().mT @ (inverted[..., None] * u.conj().mT)


def condition_by_singular_values(a: Any, p: Any) -> Any:
    s = np.linalg.svdvals(a)
    return _infinite_for_nan(s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1])


def condition_by_inverse(a: Any, p: Any) -> Any:
    inverse = np.linalg.inv(a.astype(np.promote_types(a.dtype, np.float64)))
    return _infinite_for_nan(np.linalg.norm(a, p, (-2, -1)) * np.linalg.norm(inverse, p, (-2, -1)))


def _infinite_for_nan(x: Any) -> Any:
    return np.where(np.isnan(x), np.inf, x)


def are_regular(a: Any) -> Any:
    return np.all(np.linalg.slogdet(a).sign != 0)


def lstsq(a: Any, b: Any, rcond: Any, dtype: Any) -> tuple[Any, Any, Any, Any]:
    """Of finite numbers, in 64 bits. LAPACK takes its own precision for an `rcond` that is out of range."""
    (rows, columns), wide, real = a.shape, np.promote_types(dtype, np.float64), np.finfo(dtype).dtype
    matrix, sides = a.astype(wide), (b if b.ndim == 2 else b[:, None]).astype(wide)
    share = 2.0**-52 * max(rows, columns) if rcond is None else float(rcond)
    u, s, vh = np.linalg.svd(matrix, full_matrices=False)
    is_kept = s > (share if 0 < share < 1 else 2.0**-53) * s[0]
    x = vh.conj().T @ (np.where(is_kept, 1 / s, 0)[:, None] * (u.conj().T @ sides))
    rank = np.count_nonzero(is_kept)
    has_residuals = rank == columns < rows
    residuals = (np.abs(sides - matrix @ x) ** 2).sum(axis=0).astype(real) if has_residuals else np.empty(0, real)
    return (x if b.ndim == 2 else x[:, 0]).astype(dtype), residuals, np.int32(rank), s.astype(real)
