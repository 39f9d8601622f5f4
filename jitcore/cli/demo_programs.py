"""The examples that `jitcore demo` runs. They are plain NumPy, and know nothing of the compiler."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
MakeArguments = Callable[[np.random.Generator, int], tuple[Any, ...]]


def gelu(x: Array, bias: Array) -> Any:
    y = x + bias
    return 0.5 * y * (1 + np.tanh(0.7978845608028654 * (y + 0.044715 * y * y * y)))


def softmax(x: Array) -> Any:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(x: Array, gain: Array, bias: Array) -> Any:
    mean = x.mean(axis=-1, keepdims=True)
    variance = x.var(axis=-1, keepdims=True)
    return (x - mean) / np.sqrt(variance + 1e-5) * gain + bias


def haversine(lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Any:
    h = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 12742.0 * np.arcsin(np.sqrt(h))


def nearest_centroid(points: Array, centroids: Array) -> Any:
    distances = ((points[:, None, :] - centroids[None, :, :]) ** 2).sum(axis=-1)
    return distances.argmin(axis=1)


def heat_equation(u: Array, steps: int) -> Array:
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return u


def moving_average(x: Array, weight: float) -> Array:
    smooth = x.copy()
    for i in range(1, len(x)):
        smooth[i] = weight * x[i] + (1 - weight) * smooth[i - 1]
    return smooth


def _normal(rng: np.random.Generator, *shape: int) -> Array:
    return rng.standard_normal(shape, dtype=np.float32)


_ARGUMENTS: dict[Callable[..., Any], MakeArguments] = {  # for a size n
    gelu: lambda rng, n: (_normal(rng, 2 * n, n), _normal(rng, n)),
    softmax: lambda rng, n: (_normal(rng, 2 * n, n),),
    layer_norm: lambda rng, n: (_normal(rng, 2 * n, n), _normal(rng, n), _normal(rng, n)),
    haversine: lambda rng, n: tuple(rng.uniform(-0.7, 0.7, n * n) for _ in range(4)),
    nearest_centroid: lambda rng, n: (rng.standard_normal((16 * n, 16)), rng.standard_normal((32, 16))),
    heat_equation: lambda rng, n: (rng.random((n, n)), 10),
    moving_average: lambda rng, n: (rng.random(100 * n), 0.1),
}
EXAMPLES = {function.__name__: (function, make) for function, make in _ARGUMENTS.items()}
