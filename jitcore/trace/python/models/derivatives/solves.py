"""Pullbacks of linear systems, inverses and determinants."""

from __future__ import annotations

from typing import Any

import numpy as np

from jitcore.trace.python.models.derivatives.common import (
    conjugate,
    constant,
    expansion_of,
    folded,
    hermitian,
    like,
    outer,
    pullback_of,
    triangle,
    unfolded,
)
from jitcore.trace.python.models.derivatives.factorizations import by_singular_values
from jitcore.trace.python.models.primitives import is_known, require_statically

# Systems


@pullback_of("linalg.solve", 0, 1)
def _solve(x: Any, g: Any, a: Any, b: Any) -> Any:
    is_stack = b.ndim == 1 and g.ndim > 1  # of vectors, which `solve` would take for a matrix
    by_b = np.linalg.solve(a.mT, g[..., None])[..., 0] if is_stack else np.linalg.solve(a.mT, g)
    return like(-outer(by_b, x, b.ndim == 1), a), like(by_b, b)


@pullback_of("scipy.linalg.solve", 0, 1)
def _scipy_solve(x: Any, g: Any, a: Any, b: Any, lower: Any = False, *, assume_a: Any = None) -> Any:
    if assume_a in (None, "gen", "general"):
        return _solve(x, g, a, b)
    is_hermitian = assume_a in ("her", "hermitian", "pos", "positive definite")
    is_symmetric = assume_a in ("sym", "symmetric") and not np.iscomplexobj(a)
    require_statically(is_hermitian or is_symmetric, "`solve` with this `assume_a`", "leave that argument out")
    by_a, by_b = _solve(x, g, unfolded(a, lower), b)
    return folded(by_a, lower), by_b


@pullback_of("scipy.linalg.solve_triangular", 0, 1)
def _solve_triangular(
    x: Any, g: Any, a: Any, b: Any, trans: Any = 0, lower: Any = False, unit_diagonal: Any = False
) -> Any:
    from scipy.linalg import solve_triangular

    is_plain, is_conjugated = trans in (0, "N"), trans in (2, "C")
    matrix = conjugate(a) if is_conjugated else a
    by_b = solve_triangular(matrix, g, int(is_plain), lower, unit_diagonal, check_finite=False)
    by_a = outer(by_b, x, b.ndim == 1) if is_plain else outer(x, by_b, b.ndim == 1)
    return like(-triangle(conjugate(by_a) if is_conjugated else by_a, lower, int(unit_diagonal)), a), like(by_b, b)


@pullback_of("scipy.linalg.cho_solve", 0, 1)
def _cho_solve(x: Any, g: Any, c_and_lower: Any, b: Any) -> Any:
    from scipy.linalg import cho_solve

    (c, lower), are_vectors = c_and_lower, b.ndim == 1
    y, factor = cho_solve(c_and_lower, conjugate(g), check_finite=False), triangle(c, lower)
    root = hermitian(factor) if lower else factor  # the matrix is hermitian(root) @ root
    by_root = -outer(conjugate(root @ x), y, are_vectors) - outer(conjugate(root @ y), x, are_vectors)
    return (like(triangle(hermitian(by_root) if lower else by_root, lower), c), None), like(conjugate(y), b)


@pullback_of("scipy.linalg.lu_solve", 0, 1)
def _lu_solve(x: Any, g: Any, lu_and_piv: Any, b: Any, trans: Any = 0) -> Any:
    from scipy.linalg import lu_solve, solve_triangular

    lu, are_vectors = lu_and_piv[0], b.ndim == 1
    require_statically(trans != 2, "`lu_solve` with trans=2", "factorise the conjugate, and pass trans=1")
    by_b = lu_solve(lu_and_piv, g, 1 - trans, check_finite=False)
    left, right = (b, by_b) if trans else (g, x)
    halfway = solve_triangular(lu, left, 1, check_finite=False)
    permuted = solve_triangular(lu, halfway, 1, True, True, check_finite=False)
    by_lu = -np.triu(outer(halfway, right, are_vectors)) - np.tril(
        outer(permuted, np.triu(lu) @ right, are_vectors), -1
    )
    return (like(by_lu, lu), None), like(by_b, b)


@pullback_of("scipy.linalg.solve_banded", 1, 2)
def _solve_banded(x: Any, g: Any, l_and_u: Any, ab: Any, b: Any) -> Any:
    from scipy.linalg import solve_banded

    (below, above), (bands, n) = l_and_u, ab.shape
    offsets = np.arange(bands)[:, None] + np.arange(n)
    columns, rows = offsets - below, offsets - above  # of each entry's mirror image in `ab`, and of it in the matrix
    mirrored = np.take_along_axis(ab[::-1], columns.clip(0, n - 1), 1)
    by_b = solve_banded((above, below), np.where((columns >= 0) & (columns < n), mirrored, 0), g, check_finite=False)
    products = by_b[rows.clip(0, n - 1)] * x
    by_ab = np.where((rows >= 0) & (rows < n), -(products if b.ndim == 1 else products.sum(-1)), 0)
    return like(by_ab, ab), like(by_b, b)


@pullback_of("linalg.lstsq", 0, 1)
def _lstsq(result: Any, g: Any, a: Any, b: Any, rcond: Any = None) -> Any:
    (x, _, rank, values), are_vectors = result, b.ndim == 1
    p = np.linalg.pinv(a, constant(_cutoff(values, rank)))
    by_a, by_b = _pinv(p, outer(g[0], b, are_vectors), a) + by_singular_values(values, g[3], a), p.mT @ g[0]
    if np.size(g[1]):  # the sums of squares are least, so a change in `x` does not move them
        by_residuals = 2 * g[1] * conjugate(b - a @ x)
        by_a, by_b = by_a - outer(by_residuals, x, are_vectors), by_b + by_residuals
    return like(by_a, a), like(by_b, b)


def _cutoff(values: Any, rank: Any) -> Any:
    """One that leaves so many singular values, however they are rounded."""
    padded = np.concatenate([values, np.zeros(1, values.dtype)])
    return (padded[rank - 1] + padded[rank]) / (2 * padded[0]) if rank else values.dtype.type(1)


@expansion_of("scipy.linalg.lstsq")
def _scipy_lstsq(a: Any, b: Any, cond: Any = None, *, check_finite: Any = True) -> Any:
    a, b = (np.asarray_chkfinite(a), np.asarray_chkfinite(b)) if check_finite else (np.asarray(a), np.asarray(b))
    x, residuals, rank, values = np.linalg.lstsq(
        a, b, np.finfo(np.result_type(a, b, 1.0)).eps if cond is None else cond
    )
    return x, residuals[0] if b.ndim == 1 and len(residuals) else residuals, int(rank), values


@pullback_of("scipy.linalg.solve_sylvester", 0, 1, 2)
def _solve_sylvester(x: Any, g: Any, a: Any, b: Any, q: Any) -> Any:
    from scipy.linalg import solve_sylvester

    by_q = solve_sylvester(a.mT, b.mT, g)
    return like(-by_q @ x.mT, a), like(-x.mT @ by_q, b), like(by_q, q)


@pullback_of("scipy.linalg.solve_continuous_lyapunov", 0, 1)
def _solve_continuous_lyapunov(x: Any, g: Any, a: Any, q: Any) -> Any:
    by_a, by_hermitian, by_q = _solve_sylvester(x, g, a, hermitian(a), q)
    return by_a + hermitian(by_hermitian), by_q


@pullback_of("scipy.signal.lfilter", 0, 1, 2)
def _lfilter(y: Any, g: Any, b: Any, a: Any, x: Any, axis: Any = -1) -> Any:
    """It solves a banded triangular system, whose transpose is the same filter run backwards."""
    from scipy.signal import lfilter

    y, g, signal = (np.moveaxis(each, axis, -1)[..., ::-1] for each in (y, g, x))
    unfiltered, length = lfilter(np.ones(1, g.dtype), a, g), g.shape[-1]

    def by_coefficients(coefficients: Any, series: Any) -> Any:
        sums = np.zeros(np.size(coefficients), g.dtype)
        for lag in range(min(len(sums), length)):
            sums[lag] = np.sum(unfiltered[..., : length - lag] * series[..., lag:])
        return like(sums, coefficients)

    return (
        by_coefficients(b, signal),
        -by_coefficients(a, y),
        like(np.moveaxis(lfilter(b, a, g)[..., ::-1], -1, axis), x),
    )


# Functions of matrices


@pullback_of("linalg.inv scipy.linalg.inv")
def _inv(inverse: Any, g: Any, a: Any) -> Any:
    return -(inverse.mT @ g @ inverse.mT)


@pullback_of("linalg.pinv scipy.linalg.pinv")
def _pinv(p: Any, g: Any, a: Any, rcond: Any = None, *, atol: Any = None, rtol: Any = None) -> Any:
    p, a, g_h = conjugate(p), conjugate(a), hermitian(g)
    left, right, p_h = g_h @ p, p @ g_h, hermitian(p)
    return (left - a @ (p @ left)) @ p_h + p_h @ (right - (right @ p) @ a) - p_h @ g @ p_h


@pullback_of("scipy.linalg.expm")
def _expm(exponential: Any, g: Any, a: Any) -> Any:
    from scipy.linalg import expm

    n = a.shape[-1]
    above, below = np.concatenate([a.mT, g], -1), np.concatenate([np.zeros_like(g), a.mT], -1)
    return expm(np.concatenate([above, below], -2))[..., :n, n:]


@pullback_of("scipy.linalg.sqrtm")
def _sqrtm(root: Any, g: Any, A: Any) -> Any:
    from scipy.linalg import solve_sylvester

    return like(solve_sylvester(root.mT, root.mT, g), A)


# Determinants


@pullback_of("linalg.slogdet")
def _slogdet(result: Any, g: Any, a: Any) -> Any:
    scale = g[1] + 1j * (g[0] * result[0]).imag if np.iscomplexobj(a) else g[1]
    return _scaled(np.linalg.inv(a).mT, scale)


@pullback_of("linalg.det scipy.linalg.det")
def _det(determinant: Any, g: Any, a: Any) -> Any:
    if is_known(a.shape[-1] == 2):
        return _scaled(np.where(np.eye(2, dtype=bool), a[..., ::-1, ::-1], -a[..., ::-1, ::-1]), g)
    if is_known(a.shape[-1] == 3):
        return _scaled(_shifted(a, 1, 1) * _shifted(a, 2, 2) - _shifted(a, 1, 2) * _shifted(a, 2, 1), g)
    if np.any(determinant == 0):
        return _scaled(_cofactors_of_singular(a), g)
    return _scaled(np.linalg.inv(a).mT, g * determinant)


def _scaled(matrices: Any, factors: Any) -> Any:
    return np.asarray(factors)[..., None, None] * matrices


def _shifted(a: Any, rows: int, columns: int) -> Any:
    return np.roll(a, (-rows, -columns), (-2, -1))


def _cofactors_of_singular(a: Any) -> Any:
    """Those of `a + t * step` are polynomials in `t` whose degree is the rank of `step`, which makes `a` regular.

    So their mean over one more root of unity than that is their value at 0, and it has the same derivatives.
    """
    u, s, vh = np.linalg.svd(constant(a))
    is_null = s <= s[..., :1] * np.finfo(s.dtype).eps ** 0.5
    step = (u * np.where(is_null, np.where(s[..., :1] > 0, s[..., :1], 1), 0)[..., None, :]) @ vh
    count, total = is_null.sum(-1).max() + 1, np.zeros(a.shape, complex)
    for k in range(count):
        regular = a + np.exp(2j * np.pi * k / count) * step
        sign, logarithm = np.linalg.slogdet(regular)
        total = total + _scaled(np.linalg.inv(regular).mT, sign * np.exp(logarithm) / count)
    return like(total, a).astype(a.dtype)
