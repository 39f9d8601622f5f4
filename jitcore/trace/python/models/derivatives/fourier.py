"""Pullbacks of Fourier transforms. The matrix of each complex one is symmetric, so it is its own transpose."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from jitcore.trace.python.models.derivatives.common import first, pullback_of


@pullback_of("fft.fftshift scipy.fft.fftshift")
def _fftshift(result: Any, g: Any, x: Any, axes: Any = None) -> Any:
    return np.fft.ifftshift(g, axes)


@pullback_of("fft.ifftshift scipy.fft.ifftshift")
def _ifftshift(result: Any, g: Any, x: Any, axes: Any = None) -> Any:
    return np.fft.fftshift(g, axes)


def _counts(half: Any, length: Any, axis: int) -> Any:
    """How often each term of half a spectrum occurs in the whole, shaped to broadcast."""
    k = np.arange(half.shape[axis])
    return _along(np.where((k == 0) | (2 * k == length), 1, 2), half, axis)


def _along(weights: Any, x: Any, axis: int) -> Any:
    return weights.astype(x.real.dtype)[(slice(None),) + (None,) * (x.ndim - 1 - axis % x.ndim)]


def _opposite(norm: Any) -> Any:
    return "forward" if norm in (None, "backward") else "backward" if norm == "forward" else norm


def _resized(g: Any, shape: Any) -> Any:
    """Undoes the padding or cutting of a transform's argument."""
    resized, common = np.zeros(shape, g.dtype), tuple([slice(min(shape[k], g.shape[k])) for k in first(g.ndim)])
    resized[common] = g[common]
    return resized


def _along_several(
    kind: str, usual: Any, y: Any, g: Any, a: Any, s: Any = None, axes: Any = None, norm: Any = None
) -> Any:
    axes = (usual or first(a.ndim)[-len(s or a.shape) :]) if axes is None else axes
    opposite = _opposite(norm)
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
    pullback_of(f"fft.{_kind} scipy.fft.{_kind}")(functools.partial(_along_one, _kind))
    pullback_of(f"fft.{_kind}2 scipy.fft.{_kind}2")(functools.partial(_along_several, _kind, (-2, -1)))
    pullback_of(f"fft.{_kind}n scipy.fft.{_kind}n")(functools.partial(_along_several, _kind, None))


# Cosine and sine transforms. Each is symmetric, or the transpose of another, but for a term or two at the ends.


def _halved(x: Any, name: str, type: int, axes: Any) -> Any:
    """The weights that a transform of this type gives the terms of its argument, relative to those in the middle."""
    weights = x.real.dtype.type(1)
    for axis in axes:
        k, is_cosine = np.arange(x.shape[axis]), name == "dct"
        is_first, is_last = is_cosine and type in (1, 3), type == (1 if is_cosine else 3)
        weights = weights * _along(np.where((is_first & (k == 0)) | (is_last & (k == len(k) - 1)), 0.5, 1), x, axis)
    return weights


def _real_along_several(
    kind: str, y: Any, g: Any, x: Any, type: Any = 2, s: Any = None, axes: Any = None, norm: Any = None
) -> Any:
    import scipy.fft

    axes = first(x.ndim)[-len(s or x.shape) :] if axes is None else axes
    name, dual = kind[-3:], 5 - type if type in (2, 3) else type
    if kind != name:
        type, dual, norm = dual, type, _opposite(norm)
    transform = getattr(scipy.fft, name + "n")
    if norm == "ortho":
        by_x = transform(g, dual, None, axes, norm)
    else:
        by_x = transform(g / _halved(g, name, dual, axes), dual, None, axes, norm) * _halved(g, name, type, axes)
    return by_x if s is None else _resized(by_x, x.shape)


def _real_along_one(
    kind: str, y: Any, g: Any, x: Any, type: Any = 2, n: Any = None, axis: Any = -1, norm: Any = None
) -> Any:
    return _real_along_several(kind, y, g, x, type, None if n is None else (n,), (axis,), norm)


for _kind in ("dct", "idct", "dst", "idst"):
    pullback_of(f"scipy.fft.{_kind}")(functools.partial(_real_along_one, _kind))
    pullback_of(f"scipy.fft.{_kind}n")(functools.partial(_real_along_several, _kind))
