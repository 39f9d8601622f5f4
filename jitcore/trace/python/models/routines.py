"""Routines of NumPy's, in terms of plainer ones. `calls/routine_forms.py` says when each is used."""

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


# Linear algebra


def solve_with_one_matrix(a: Any, b: Any) -> Any:
    """It is factored once, for all the right sides."""
    sides = np.moveaxis(b, -2, 0)
    x = np.linalg.solve(a, sides.reshape(len(sides), sides[:1].size))
    return np.moveaxis(x.reshape(sides.shape), 0, -2).copy()


def pinv(a: Any, rcond: float = 1e-15) -> Any:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    inverted = np.where(s > np.float64(rcond) * s[..., :1], 1 / s, 0)
    return vh.conj().mT @ (inverted[..., None] * u.conj().mT)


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
