"""Draws as standard ones that are scaled and shifted, which is how NumPy makes them. `rng` may be `np.random`."""

from __future__ import annotations

from typing import Any

import numpy as np

from jitcore.trace.python.models.derivatives.common import expansion_of


def _size(size: Any, *parameters: Any) -> Any:
    return (np.broadcast_shapes(*[np.shape(x) for x in parameters]) or None) if size is None else size


def _placed(standard: Any, loc: Any, scale: Any, may_flip: bool = False) -> Any:
    if not may_flip and np.any(np.signbit(scale) & ~np.isnan(scale)):
        raise ValueError("scale < 0")
    loc, scale = (np.broadcast_to(np.asarray(x, np.float64), np.shape(standard)) for x in (loc, scale))
    return loc + scale * standard if isinstance(standard, np.ndarray) else float(loc + scale * standard)


@expansion_of("random.normal")
def _normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _placed(rng.standard_normal(_size(size, loc, scale)), loc, scale)


@expansion_of("random.lognormal")
def _lognormal(rng: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    exponent = _normal(rng, mean, sigma, size)
    return np.exp(exponent) if isinstance(exponent, np.ndarray) else float(np.exp(exponent))


@expansion_of("random.uniform")
def _uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = np.asarray(high, np.float64) - np.asarray(low, np.float64)
    return _placed(rng.random(_size(size, width)), low, width, not isinstance(rng, np.random.Generator))


@expansion_of("random.exponential")
def _exponential(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _placed(rng.standard_exponential(_size(size, scale)), 0.0, scale)


@expansion_of("random.gamma")
def _gamma(rng: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _placed(rng.standard_gamma(shape, _size(size, shape, scale)), 0.0, scale)
