"""Pullbacks of factorisations.

Where a factor is defined only up to the phases of its columns, or up to a rotation among them, that is held still.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jitcore.trace.python.models.derivatives.common import (
    conjugate,
    expansion_of,
    folded,
    hermitian,
    identity,
    like,
    pullback_of,
    triangle,
    unfolded,
)
from jitcore.trace.python.models.primitives import is_known, require_statically


def _nonzero(divisors: Any) -> Any:
    """So that zero stays zero."""
    return np.where(divisors == 0, np.finfo(divisors.dtype).tiny, divisors)


def _over_gaps(numerator: Any, values: Any) -> Any:
    """Divided by the differences between the values, off the diagonal."""
    gaps = values[..., None, :] - values[..., :, None]
    return np.where(identity(gaps), 0, numerator / np.where(identity(gaps), 1, _nonzero(gaps)))


def _leading(basis: Any, g: Any, count: Any) -> Any:
    """The first columns of an orthonormal basis and their adjoint. The others move to stay orthogonal to them."""
    if is_known(basis.shape[-1] == count):
        return basis, g
    kept = basis[..., :count]
    return kept, g[..., :count] - basis[..., count:] @ (hermitian(g[..., count:]) @ kept)


# Triangular factors


def _by_factor(factor: Any, g: Any, lower: Any, between_inverses: Callable[[Any, Any], Any]) -> Any:
    """`between_inverses(low, m)` is `hermitian(inv(low)) @ m @ inv(low)`, or the conjugate transpose of that."""
    low, by_low = conjugate(factor) if lower else factor.mT, np.tril(g if lower else hermitian(g))
    product = hermitian(low) @ by_low
    return folded(between_inverses(low, np.where(identity(low), product / 2, np.tril(product))), lower)


def _by_inverting(low: Any, m: Any) -> Any:
    inverse = np.linalg.inv(low)
    return hermitian(inverse) @ m @ inverse


def _by_substitution(low: Any, m: Any) -> Any:
    from scipy.linalg import solve_triangular

    half = solve_triangular(low, m, trans=2, lower=True, check_finite=False)
    return solve_triangular(low, hermitian(half), trans=2, lower=True, check_finite=False)


@pullback_of("linalg.cholesky")
def _cholesky(factor: Any, g: Any, a: Any, *, upper: Any = False) -> Any:
    return _by_factor(factor, g, not upper, _by_inverting)


@pullback_of("scipy.linalg.cholesky")
def _scipy_cholesky(factor: Any, g: Any, a: Any, lower: Any = False) -> Any:
    return _by_factor(factor, g, lower, _by_substitution)


@pullback_of("scipy.linalg.cho_factor")
def _cho_factor(result: Any, g: Any, a: Any, lower: Any = False) -> Any:
    return _by_factor(triangle(result[0], lower), g[0], lower, _by_substitution)


@pullback_of("scipy.linalg.lu_factor")
def _lu_factor(result: Any, g: Any, a: Any) -> Any:
    from scipy.linalg import lu_solve, solve_triangular

    lu, upper = result[0], np.triu(result[0])
    require_statically(a.ndim == 2, "`lu_factor` of a stack", "call it for each matrix")
    middle = np.tril(np.where(identity(lu), 1, np.tril(lu)).T @ np.tril(g[0], -1), -1) + np.triu(g[0] @ upper.T)
    # Solving with the whole transposed matrix undoes the pivots too.
    return lu_solve(result, upper.T @ solve_triangular(upper, middle.T, check_finite=False).T, 1, check_finite=False)


@pullback_of("scipy.linalg.lu")
def _lu(result: Any, g: Any, a: Any) -> Any:
    permutation, low, upper = result
    middle = np.tril(low.mT @ g[1], -1) + np.triu(g[2] @ upper.mT)
    require_statically(a.shape[-2] == a.shape[-1], "`lu` of a matrix that may not be square", "use `lu_factor`")
    return permutation @ np.linalg.solve(upper, np.linalg.solve(low.mT, middle).mT).mT


@pullback_of("linalg.qr")
def _qr(result: Any, g: Any, a: Any, mode: Any = "reduced") -> Any:
    require_statically(mode in ("reduced", "complete", "r"), "`qr` in this mode", "leave `mode` out")
    if mode == "r":
        q = np.linalg.qr(a)[0]
        result, g = (q, result), (np.zeros_like(q), g)
    k, a = min(a.shape[-2:]), conjugate(a)
    (q, by_q), r, by_r = _leading(conjugate(result[0]), g[0], k), conjugate(result[1][..., :k, :]), g[1][..., :k, :]
    # The columns past the k-th, if there are any, are only multiplied by `hermitian(q)`.
    by_q = by_q + a[..., k:] @ hermitian(by_r[..., k:])
    m = r[..., :k] @ hermitian(np.triu(by_r[..., :k])) - hermitian(by_q) @ q
    square = hermitian(np.linalg.solve(r[..., :k], hermitian(by_q + q @ unfolded(m, True))))
    return np.concatenate([square, q @ by_r[..., k:]], -1)


@pullback_of("scipy.linalg.qr")
def _scipy_qr(result: Any, g: Any, a: Any, *, mode: Any = "full") -> Any:
    require_statically(mode in ("full", "economic"), "`qr` in this mode", 'pass mode="economic"')
    return _qr(result, g, a)


# Eigenvalues


@pullback_of("linalg.eigh")
def _eigh(result: Any, g: Any, a: Any, UPLO: Any = "L") -> Any:
    values, vectors = result[0], conjugate(result[1])
    middle = np.where(identity(a), g[0][..., None], _over_gaps(hermitian(vectors) @ g[1], values))
    return folded(vectors @ middle @ hermitian(vectors), UPLO in ("L", "l"))


@pullback_of("linalg.eigvalsh")
def _eigvalsh(values: Any, g: Any, a: Any, UPLO: Any = "L") -> Any:
    vectors = np.linalg.eigh(a, UPLO)[1]
    return folded((conjugate(vectors) * g[..., None, :]) @ vectors.mT, UPLO in ("L", "l"))


@pullback_of("scipy.linalg.eigh", 0, 1)
def _scipy_eigh(result: Any, g: Any, a: Any, b: Any = None, *, lower: Any = True, eigvals_only: Any = False) -> Any:
    from scipy.linalg import eigh

    if b is None:
        return (_eigvalsh if eigvals_only else _eigh)(result, g, a, "L" if lower else "U"), None
    if eigvals_only:
        result = eigh(a, b, lower=lower, check_finite=False)
        g = g, np.zeros_like(result[1])
    values, vectors = result[0], conjugate(result[1])
    turns = hermitian(vectors) @ g[1]
    by_a = np.where(identity(a), g[0][..., None], _over_gaps(turns, values))
    by_b = -by_a * values[..., None, :] - np.where(identity(a), turns.real / 2, 0)  # the vectors' lengths are in `b`
    by_a, by_b = (folded(vectors @ middle @ hermitian(vectors), lower) for middle in (by_a, by_b))
    return like(by_a, a), like(by_b, b)


@pullback_of("scipy.linalg.eigvalsh", 0, 1)
def _scipy_eigvalsh(values: Any, g: Any, a: Any, b: Any = None, *, lower: Any = True) -> Any:
    return _scipy_eigh(values, g, a, b, lower=lower, eigvals_only=True)


@pullback_of("scipy.linalg.eigh_tridiagonal", 0, 1)
def _eigh_tridiagonal(result: Any, g: Any, d: Any, e: Any, eigvals_only: Any = False) -> Any:
    from scipy.linalg import eigh_tridiagonal

    values, vectors = eigh_tridiagonal(d, e, check_finite=False) if eigvals_only else result
    left = vectors * (g if eigvals_only else g[0])
    if not eigvals_only:
        left = left + vectors @ _over_gaps(vectors.T @ g[1], values)
    return np.sum(left * vectors, 1), np.sum(left[1:] * vectors[:-1] + left[:-1] * vectors[1:], 1)


@pullback_of("scipy.linalg.eigvalsh_tridiagonal", 0, 1)
def _eigvalsh_tridiagonal(values: Any, g: Any, d: Any, e: Any) -> Any:
    return _eigh_tridiagonal(values, g, d, e, True)


@pullback_of("linalg.eig")
def _eig(result: Any, g: Any, a: Any) -> Any:
    values, vectors = result
    turns = vectors.mT @ g[1]
    stretches = np.diagonal(turns, 0, -2, -1).real[..., None, :]  # each vector keeps a length of 1
    turns = turns - (vectors.mT @ conjugate(vectors)) * stretches
    middle = np.where(identity(a), g[0][..., None], _over_gaps(turns, values))
    return like(np.linalg.solve(vectors.mT, middle @ vectors.mT), a)


@expansion_of("linalg.eigvals")
def _eigvals(a: Any) -> Any:
    return np.linalg.eig(a)[0]


@expansion_of("scipy.linalg.eigvals")
def _scipy_eigvals(a: Any) -> Any:
    values = _eigvals(np.asarray_chkfinite(a))
    return values.astype(np.result_type(values, 1j))


# Singular values


@pullback_of("linalg.svdvals scipy.linalg.svdvals")
def by_singular_values(values: Any, g: Any, a: Any) -> Any:
    u, _, vh = np.linalg.svd(conjugate(a), full_matrices=False)
    return (u * g[..., None, :]) @ vh


@pullback_of("linalg.svd scipy.linalg.svd")
def _svd(result: Any, g: Any, a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    if not compute_uv:
        return by_singular_values(result, g, a)
    s, count = result[1], result[1].shape[-1]
    (u, by_u), (v, by_v) = _leading(conjugate(result[0]), g[0], count), _leading(result[2].mT, hermitian(g[2]), count)
    left, right = hermitian(u) @ by_u, hermitian(v) @ by_v
    turns = (left - hermitian(left)) * s[..., None, :] + s[..., :, None] * (right - hermitian(right))
    diagonal, divisors = g[1][..., None], _nonzero(s)[..., None, :]
    if np.iscomplexobj(a):  # a phase that a pair of vectors gains is shared between them
        diagonal = diagonal + 0.5j * ((left - right).imag / divisors)
    total = u @ np.where(identity(left), diagonal, _over_gaps(turns, s * s)) @ hermitian(v)
    if a.shape[-2] > a.shape[-1]:
        total = total + ((by_u - u @ left) / divisors) @ hermitian(v)
    elif a.shape[-2] < a.shape[-1]:
        total = total + u @ hermitian((by_v - v @ right) / divisors)
    return total
