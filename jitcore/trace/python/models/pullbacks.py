"""The derivatives of NumPy's and SciPy's routines: solves, factorisations, sorts, special functions and transforms.

Each takes the routine's result, the adjoint `g` of that, and the routine's own arguments. It gives the adjoints of
some of those. It must be linear in `g`, with no test of it: forward mode is its transpose.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from jitcore.trace.python.models.primitives import require_statically

Pullback = TypeVar("Pullback", bound=Callable[..., Any])

# By the routine's name in `library_calls.tables`, each with the positions of the arguments whose adjoints it gives.
PULLBACKS: dict[str, tuple[Callable[..., Any], tuple[int, ...]]] = {}
COMPILED_IF_REAL = ("sin", "cos", "tan", "sinh", "cosh", "tanh")


def _of(names: str, *positions: int) -> Callable[[Pullback], Pullback]:
    def register(pullback: Pullback) -> Pullback:
        PULLBACKS.update(dict.fromkeys(names.split(), (pullback, positions or (0,))))
        return pullback

    return register


def _like(g: Any, x: Any, core: int = 2) -> Any:
    """An adjoint for `x`, from one for the complex or broadcast array that was made of it. `core` axes are its own."""
    g, x = np.asarray(g), np.asarray(x)
    if not np.iscomplexobj(x):
        g = g.real
    if g.ndim > x.ndim:
        g = g.sum(axis=_first(g.ndim - x.ndim))
    for axis in _first(x.ndim - core):
        if x.shape[axis] != g.shape[axis]:
            g = g.sum(axis=axis, keepdims=True)
    return g


def _first(count: int) -> tuple[int, ...]:
    return tuple(range(count))


def _require_real(a: Any) -> None:
    fix = "write it for the real matrix [[a.real, -a.imag], [a.imag, a.real]]"
    require_statically(not np.iscomplexobj(a), "a factorisation of a complex matrix", fix)


def _identity(a: Any) -> Any:
    return np.eye(a.shape[-1], dtype=bool)


def _triangle(a: Any, lower: Any, offset: int = 0) -> Any:
    return np.tril(a, -offset) if lower else np.triu(a, offset)


def _folded(g: Any, lower: Any) -> Any:
    """The adjoint of a triangle, from that of the symmetric matrix which it stands for."""
    return np.where(_identity(g), g, _triangle(g + g.mT, lower))


def _outer(u: Any, v: Any, are_vectors: bool) -> Any:
    return u[..., :, None] * v[..., None, :] if are_vectors else u @ v.mT


def _over_gaps(numerator: Any, values: Any) -> Any:
    """Divided by the differences between the values, off the diagonal. Where two are equal, zero stays zero."""
    gaps = values[..., None, :] - values[..., :, None]
    return numerator / np.where(_identity(gaps), np.inf, np.where(gaps == 0, np.finfo(gaps.dtype).tiny, gaps))


# Solves


@_of("linalg.solve", 0, 1)
def _solve(x: Any, g: Any, a: Any, b: Any) -> Any:
    by_b = np.linalg.solve(a.mT, g[..., None])[..., 0] if b.ndim == 1 else np.linalg.solve(a.mT, g)
    return _like(-_outer(by_b, x, b.ndim == 1), a), _like(by_b, b)


@_of("scipy.linalg.solve", 0, 1)
def _scipy_solve(
    x: Any, g: Any, a: Any, b: Any, lower: Any = False, *, check_finite: Any = True, assume_a: Any = None
) -> Any:
    if assume_a in (None, "gen", "general"):
        return _solve(x, g, a, b)
    is_symmetric = assume_a in ("sym", "symmetric", "pos", "positive definite") and not np.iscomplexobj(a)
    require_statically(is_symmetric, "`solve` with this `assume_a`", "leave that argument out")
    by_a, by_b = _solve(x, g, _triangle(a, lower) + _triangle(a, lower, 1).mT, b)
    return _folded(by_a, lower), by_b


@_of("scipy.linalg.solve_triangular", 0, 1)
def _solve_triangular(
    x: Any,
    g: Any,
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    *,
    check_finite: Any = True,
) -> Any:
    from scipy.linalg import solve_triangular

    _require_real(a)
    is_plain = trans == "N" if isinstance(trans, str) else trans == 0
    by_b = solve_triangular(a, g, trans=int(is_plain), lower=lower, unit_diagonal=unit_diagonal, check_finite=False)
    by_a = _outer(by_b, x, b.ndim == 1) if is_plain else _outer(x, by_b, b.ndim == 1)
    return _like(-_triangle(by_a, lower, int(unit_diagonal)), a), _like(by_b, b)


@_of("scipy.linalg.cho_solve", 0, 1)
def _cho_solve(x: Any, g: Any, c_and_lower: Any, b: Any, *, check_finite: Any = True) -> Any:
    from scipy.linalg import cho_solve

    c, lower = c_and_lower
    _require_real(c)
    by_b, factor = cho_solve(c_and_lower, g, check_finite=False), _triangle(c, lower)
    root = factor.mT if lower else factor  # the matrix is root.T @ root
    by_root = -_outer(root @ x, by_b, b.ndim == 1) - _outer(root @ by_b, x, b.ndim == 1)
    return (_like(_triangle(by_root.mT if lower else by_root, lower), c), None), _like(by_b, b)


@_of("linalg.inv scipy.linalg.inv")
def _inv(inverse: Any, g: Any, a: Any, *, check_finite: Any = True) -> Any:
    return -(inverse.mT @ g @ inverse.mT)


@_of("linalg.pinv")
def _pinv(p: Any, g: Any, a: Any, rcond: Any = None) -> Any:
    _require_real(a)
    left, right = g.mT @ p, p @ g.mT
    return (left - a @ (p @ left)) @ p.mT + p.mT @ (right - (right @ p) @ a) - p.mT @ g @ p.mT


@_of("linalg.det scipy.linalg.det")
def _det(determinant: Any, g: Any, a: Any) -> Any:
    return np.asarray(g * determinant)[..., None, None] * np.linalg.inv(a).mT


@_of("linalg.slogdet")
def _slogdet(result: Any, g: Any, a: Any) -> Any:
    scale = g[1] + 1j * (g[0] * result[0]).imag if np.iscomplexobj(a) else g[1]
    return np.asarray(scale)[..., None, None] * np.linalg.inv(a).mT


@_of("scipy.linalg.expm")
def _expm(exponential: Any, g: Any, a: Any) -> Any:
    from scipy.linalg import expm

    n = a.shape[-1]
    above, below = np.concatenate([a.mT, g], -1), np.concatenate([np.zeros_like(g), a.mT], -1)
    return expm(np.concatenate([above, below], -2))[..., :n, n:]


# Factorisations


def _by_factor(factor: Any, g: Any, lower: Any, between_inverses: Callable[[Any, Any], Any]) -> Any:
    """`between_inverses(low, m)` is `inv(low).T @ m @ inv(low)`, or the transpose of that."""
    _require_real(factor)
    low, by_low = np.tril(factor if lower else factor.mT), np.tril(g if lower else g.mT)
    product = low.mT @ by_low
    return _folded(between_inverses(low, np.where(_identity(low), product / 2, np.tril(product))), lower)


def _by_inverting(low: Any, m: Any) -> Any:
    inverse = np.linalg.inv(low)
    return inverse.mT @ m @ inverse


def _by_substitution(low: Any, m: Any) -> Any:
    from scipy.linalg import solve_triangular

    half = solve_triangular(low, m, trans=1, lower=True, check_finite=False)
    return solve_triangular(low, half.mT, trans=1, lower=True, check_finite=False)


@_of("linalg.cholesky")
def _cholesky(factor: Any, g: Any, a: Any, *, upper: Any = False) -> Any:
    return _by_factor(factor, g, not upper, _by_inverting)


@_of("scipy.linalg.cholesky")
def _scipy_cholesky(factor: Any, g: Any, a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    return _by_factor(factor, g, lower, _by_substitution)


@_of("scipy.linalg.cho_factor")
def _cho_factor(result: Any, g: Any, a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    return _by_factor(result[0], g[0], lower, _by_substitution)


@_of("linalg.eigh")
def _eigh(result: Any, g: Any, a: Any, UPLO: Any = "L") -> Any:
    _require_real(a)
    values, vectors = result
    middle = np.where(_identity(a), g[0][..., None], _over_gaps(vectors.mT @ g[1], values))
    return _folded(vectors @ middle @ vectors.mT, UPLO in ("L", "l"))


@_of("linalg.eigvalsh")
def _eigvalsh(values: Any, g: Any, a: Any, UPLO: Any = "L") -> Any:
    _require_real(a)
    vectors = np.linalg.eigh(a, UPLO)[1]
    return _folded((vectors * g[..., None, :]) @ vectors.mT, UPLO in ("L", "l"))


@_of("scipy.linalg.eigh")
def _scipy_eigh(result: Any, g: Any, a: Any, *, lower: Any = True, eigvals_only: Any = False) -> Any:
    return (_eigvalsh if eigvals_only else _eigh)(result, g, a, "L" if lower else "U")


@_of("linalg.svdvals scipy.linalg.svdvals")
def _svdvals(values: Any, g: Any, a: Any) -> Any:
    _require_real(a)
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return (u * g[..., None, :]) @ vh


@_of("linalg.svd scipy.linalg.svd")
def _svd(result: Any, g: Any, a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    if not compute_uv:
        return _svdvals(result, g, a)
    _require_real(a)
    is_thin = not full_matrices or a.shape[-2] == a.shape[-1]
    require_statically(is_thin, "the full `svd` of a matrix that may not be square", "pass full_matrices=False")
    (u, s, vh), (by_u, by_s, by_vh) = result, g
    left, right = u.mT @ by_u, vh @ by_vh.mT
    turns = _over_gaps((left - left.mT) * s[..., None, :] + s[..., :, None] * (right - right.mT), s * s)
    total = u @ np.where(_identity(left), by_s[..., None], turns) @ vh
    if a.shape[-2] > a.shape[-1]:
        total = total + ((by_u - u @ left) / s[..., None, :]) @ vh
    elif a.shape[-2] < a.shape[-1]:
        total = total + u @ ((by_vh - right.mT @ vh) / s[..., :, None])
    return total


@_of("linalg.qr")
def _qr(result: Any, g: Any, a: Any, mode: Any = "reduced") -> Any:
    _require_real(a)
    require_statically(mode == "reduced", "`qr` in this mode", "leave `mode` out")
    (q, r), (by_q, by_r), k = result, g, result[1].shape[-2]
    # The columns past the k-th, if there are any, are only multiplied by `q.T`.
    by_q = by_q + a[..., k:] @ by_r[..., k:].mT
    m = r[..., :k] @ np.triu(by_r[..., :k]).mT - by_q.mT @ q
    leading = np.linalg.solve(r[..., :k], (by_q + q @ (np.tril(m) + np.tril(m, -1).mT)).mT).mT
    return np.concatenate([leading, q @ by_r[..., k:]], -1)


# Order


@_of("sort")
def _sort(result: Any, g: Any, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if axis is None:
        return _sort(result, g, a.ravel()).reshape(a.shape)
    by_a = np.zeros_like(g)
    np.put_along_axis(by_a, np.argsort(a, axis, stable=True), g, axis)
    return by_a


@_of("partition")
def _partition(result: Any, g: Any, a: Any, kth: Any, axis: Any = -1) -> Any:
    along = -1 if axis is None else axis
    return _sort(None, np.take_along_axis(g, np.argsort(result, along, stable=True), along), a, axis)


# Element-wise functions that are left to the library


_of("sin")(lambda y, g, z: g * np.cos(z))
_of("cos")(lambda y, g, z: -g * np.sin(z))
_of("tan")(lambda y, g, z: g / np.cos(z) ** 2)
_of("sinh")(lambda y, g, z: g * np.cosh(z))
_of("cosh")(lambda y, g, z: g * np.sinh(z))
_of("tanh")(lambda y, g, z: g / np.cosh(z) ** 2)


def gated(g: Any, x: Any) -> Any:
    """`x`, or zero where `g` is. It does not count as a test of `g`. The tracer has its own version."""
    return np.where(g == 0, 0, x)


def _times(g: Any, slope: Any, x: Any) -> Any:
    """What `g` gives `x`. A slope may be infinite or NaN where `g` is zero, as for an element that is not used."""
    return _like(gated(g, g * slope), x, 0)


def _bessel(name: str, below: float, above: float, y: Any, g: Any, order: Any, x: Any) -> Any:
    """The slope is a weighted sum of the functions of the two neighbouring orders."""
    import scipy.special

    function = getattr(scipy.special, name)
    return _times(g, below * function(order - 1, x) + above * function(order + 1, x), x)


for _name, _weights in {"jv": (0.5, -0.5), "yv": (0.5, -0.5), "iv": (0.5, 0.5), "kv": (-0.5, -0.5)}.items():
    _of(_name, 1)(functools.partial(_bessel, _name, *_weights))


@_of("gammainc", 1)
def _gammainc(y: Any, g: Any, a: Any, x: Any) -> Any:
    from scipy.special import gammaln, xlogy

    return _times(g, np.exp(xlogy(a - 1.0, x) - x - gammaln(a)), x)


_of("gammaincc", 1)(lambda y, g, a, x: -_gammainc(y, g, a, x))


@_of("beta", 0, 1)
def _beta(y: Any, g: Any, a: Any, b: Any) -> Any:
    from scipy.special import digamma

    return _times(g, y * (digamma(a) - digamma(a + b)), a), _times(g, y * (digamma(b) - digamma(a + b)), b)


# Fourier transforms. The matrix of each complex one is symmetric, so it is its own transpose.


@_of("fft.fftshift")
def _fftshift(result: Any, g: Any, x: Any, axes: Any = None) -> Any:
    return np.fft.ifftshift(g, axes)


@_of("fft.ifftshift")
def _ifftshift(result: Any, g: Any, x: Any, axes: Any = None) -> Any:
    return np.fft.fftshift(g, axes)


def _counts(half: Any, length: Any, axis: int) -> Any:
    """How often each term of half a spectrum occurs in the whole, shaped to broadcast."""
    k = np.arange(half.shape[axis])
    counts = np.where((k == 0) | (2 * k == length), 1, 2).astype(half.real.dtype)
    return counts[(slice(None),) + (None,) * (half.ndim - 1 - axis % half.ndim)]


def _resized(g: Any, shape: Any) -> Any:
    """Undoes the padding or cutting of a transform's argument."""
    resized, common = np.zeros(shape, g.dtype), tuple([slice(min(shape[k], g.shape[k])) for k in _first(g.ndim)])
    resized[common] = g[common]
    return resized


def _along_several(
    kind: str, usual: Any, y: Any, g: Any, a: Any, s: Any = None, axes: Any = None, norm: Any = None
) -> Any:
    axes = (usual or _first(a.ndim)[-len(s or a.shape) :]) if axes is None else axes
    opposite: Any = "forward" if norm in (None, "backward") else "backward" if norm == "forward" else norm
    by_a: Any
    if kind == "rfft":
        lengths = [a.shape[k] for k in axes] if s is None else s
        by_a = np.fft.irfftn(g.conj() / _counts(g, lengths[-1], axes[-1]), lengths, axes, opposite)
    elif kind == "irfft":
        spectrum = np.fft.rfftn(g, axes=axes, norm=opposite)
        by_a = spectrum.conj() * _counts(spectrum, g.shape[axes[-1]], axes[-1])
    else:
        by_a = np.fft.fftn(g, axes=axes, norm=norm) if kind == "fft" else np.fft.ifftn(g, axes=axes, norm=norm)
    by_a = by_a if s is None else _resized(by_a, a.shape)
    return by_a if np.iscomplexobj(a) else by_a.real


def _along_one(kind: str, y: Any, g: Any, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return _along_several(kind, None, y, g, a, None if n is None else (n,), (axis,), norm)


for _kind in ("fft", "ifft", "rfft", "irfft"):
    _of(f"fft.{_kind} scipy.fft.{_kind}")(functools.partial(_along_one, _kind))
    _of(f"fft.{_kind}2 scipy.fft.{_kind}2")(functools.partial(_along_several, _kind, (-2, -1)))
    _of(f"fft.{_kind}n scipy.fft.{_kind}n")(functools.partial(_along_several, _kind, None))
