"""Sparse matrices as lists of entries, whose values can have derivatives. Entries in the same place add up."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jitcore.trace.python.models.derivatives.common import like
from jitcore.trace.python.models.primitives import require_statically


class Entries(NamedTuple):
    values: Any
    rows: Any
    columns: Any
    height: Any
    width: Any


# Each constructor takes the arguments of SciPy's, but for `format`.


def construct(format: str, given: Any, shape: Any = None, dtype: Any = None) -> Entries:
    if isinstance(given, Entries):
        require_statically(shape is None, "a new shape for a sparse matrix", "leave `shape` out")
        return given._replace(values=np.asarray(given.values, dtype))
    if not isinstance(given, tuple):
        require_statically(np.ndim(given) == 2 and shape is None, "a sparse matrix of this array", "")
        dense = np.array(given, dtype)  # a zero is an entry too, since it may have a derivative
        rows, columns = np.indices(dense.shape)
        return Entries(dense.ravel(), rows.ravel(), columns.ravel(), *dense.shape)
    require_statically(np.ndim(given[0]) == 1, "an empty sparse matrix", "build it from its entries")
    values = np.asarray(given[0], dtype)
    if len(given) == 3:
        return compressed(format, values, np.asarray(given[1]), np.asarray(given[2]), shape)
    rows, columns = given[1]
    return _checked(values if format == "coo" else values.copy(), rows, columns, shape)


def compressed(format: str, data: Any, indices: Any, indptr: Any, shape: Any) -> Entries:
    count, axis = len(indptr) - 1, int(format == "csc")
    if indptr[0] != 0 or indptr[-1] > len(indices) or (shape is not None and shape[axis] != count):
        raise ValueError("the index pointer does not fit the indices or the shape")
    lines, positions = np.repeat(np.arange(count), np.diff(indptr)), indices[: indptr[-1]]
    if shape is None:
        shape = (int(positions.max()) + 1, count) if axis else (count, int(positions.max()) + 1)
    rows, columns = (positions, lines) if axis else (lines, positions)
    return _checked(data[: indptr[-1]], rows, columns, shape)


def _checked(values: Any, rows: Any, columns: Any, shape: Any) -> Entries:
    rows, columns = np.array(rows, np.intp), np.array(columns, np.intp)
    if rows.shape != values.shape or columns.shape != values.shape:
        raise ValueError("all index and data arrays must have the same length")
    height, width = (rows.max() + 1, columns.max() + 1) if shape is None else shape
    if np.any((rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)):
        raise ValueError("an index of a sparse matrix is negative, or exceeds its dimension")
    return Entries(values, rows, columns, int(height), int(width))


def _diagonal(values: Any, offset: Any, height: Any, width: Any) -> Entries:
    length = min(height + offset, width - offset, height, width)
    if length < 0:
        raise ValueError("an offset is out of bounds")
    along = np.arange(length)
    values = np.broadcast_to(np.atleast_1d(values)[:length], along.shape).copy()
    return Entries(values, along + max(-offset, 0), along + max(offset, 0), int(height), int(width))


def diags(diagonals: Any, offsets: Any = 0, shape: Any = None, dtype: Any = None) -> Entries:
    if np.ndim(offsets) == 0:
        require_statically(np.ndim(diagonals) == 1, "one offset for several diagonals", "give a list of offsets")
        diagonals, offsets = [diagonals], [offsets]
    if len(diagonals) != len(offsets):
        raise ValueError("Different number of diagonals and offsets.")
    height, width = (np.size(diagonals[0]) + abs(offsets[0]),) * 2 if shape is None else shape
    total = _diagonal(diagonals[0], offsets[0], height, width)
    for k in range(1, len(diagonals)):
        if any(offsets[k] == offsets[earlier] for earlier in range(k)):
            raise ValueError("offset array contains duplicates")
        total = add(total, _diagonal(diagonals[k], offsets[k], height, width))
    return total._replace(values=total.values.astype(np.result_type(total.values, 1.0) if dtype is None else dtype))


def eye(m: Any, n: Any = None, k: Any = 0, dtype: Any = float) -> Entries:
    return _diagonal(np.ones(1, dtype), k, m, m if n is None else n)


def identity(n: Any, dtype: Any = float) -> Entries:
    return eye(n, dtype=dtype)


def kron(A: Any, B: Any) -> Entries:
    a, b = construct("coo", A), construct("coo", B)
    rows, columns = a.rows[:, None] * b.height + b.rows, a.columns[:, None] * b.width + b.columns
    values = np.outer(a.values, b.values)
    return Entries(values.ravel(), rows.ravel(), columns.ravel(), a.height * b.height, a.width * b.width)


# Arithmetic


def transposed(a: Entries) -> Entries:
    return Entries(a.values, a.columns, a.rows, a.width, a.height)


def scaled(a: Entries, factor: Any) -> Entries:
    return a._replace(values=a.values * factor)


def add(a: Entries, b: Entries) -> Entries:
    if (a.height, a.width) != (b.height, b.width):
        raise ValueError("inconsistent shapes")
    values, rows, columns = (np.concatenate([a[k], b[k]]) for k in range(3))
    return Entries(values, rows, columns, a.height, a.width)


def matmul(a: Any, b: Any) -> Any:
    """One of the two may be a dense vector or matrix."""
    if not isinstance(a, Entries):
        return matmul(transposed(b), a.T).T
    if a.width != (b.height if isinstance(b, Entries) else len(b)):
        raise ValueError("matmul: dimension mismatch")
    if isinstance(b, Entries):
        return _sparse_product(a, b)
    terms = (b[a.columns].T * a.values).T
    total = np.zeros((a.height, *b.shape[1:]), terms.dtype)
    np.add.at(total, a.rows, terms)
    return total


def _sparse_product(a: Entries, b: Entries) -> Entries:
    """An entry for each of `a` with each in the row of `b` that its column names."""
    by_rows, lengths = np.argsort(b.rows, stable=True), np.bincount(b.rows, minlength=b.height)
    counts = lengths[a.columns]
    left = np.repeat(np.arange(len(counts)), counts)
    right = by_rows[np.arange(len(left)) + (np.cumsum(lengths)[a.columns] - np.cumsum(counts))[left]]
    return Entries(a.values[left] * b.values[right], a.rows[left], b.columns[right], a.height, b.width)


def toarray(a: Entries) -> Any:
    dense = np.zeros((a.height, a.width), a.values.dtype)
    np.add.at(dense, (a.rows, a.columns), a.values)
    return dense


# Systems


def solution(values: Any, rows: Any, columns: Any, b: Any) -> Any:
    """Of the square system with these entries, like `b` in shape and dtype. Compiled code calls it in Python."""
    from scipy.sparse import csc_array, linalg

    matrix = csc_array((values, (rows, columns)), shape=(len(b), len(b)))
    matrix.eliminate_zeros()
    return np.array(linalg.spsolve(matrix, b), b.dtype, order="C").reshape(b.shape)


def by_system(x: Any, g: Any, values: Any, rows: Any, columns: Any, b: Any) -> Any:
    """The pullback of `solution`."""
    by_b = solution(values, columns, rows, g)
    products = by_b[rows] * x[columns]
    return like(-(products if b.ndim == 1 else products.sum(-1)), values), by_b


def spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: Any = True) -> Any:
    require_statically(not isinstance(b, Entries), "`spsolve` for a sparse right-hand side", "make that dense")
    a, b = construct("csc", A), np.asarray(b)
    require_statically(b.ndim in (1, 2), "this right-hand side", "")
    if not a.height == a.width == len(b):
        raise ValueError("the matrix must be square, and as high as the right-hand side")
    dtype = np.result_type(a.values.dtype, b.dtype, np.float32)
    x = solution(a.values.astype(dtype), a.rows, a.columns, b.astype(dtype))
    return x[:, 0] if x.ndim == 2 and x.shape[1] == 1 else x
