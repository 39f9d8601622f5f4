"""Builds the arrays that generated programs are called with."""

import numpy as np

LAYOUTS = ("C", "F", "strided", "reversed", "offset", "permuted", "broadcast")


def array(seed: int, dtype: str, shape: tuple[int, ...], layout: str = "C", edges: bool = False) -> np.ndarray:
    """Small random values in the given layout. With `edges`, about one in six is an extreme of its dtype."""
    rng = np.random.default_rng(seed)
    values = _ordinary_values(rng, np.dtype(dtype), shape)
    if edges:
        chosen = rng.random(shape) < 1 / 6
        values[chosen] = rng.choice(_edge_values(values.dtype), np.count_nonzero(chosen))
    return _lay_out(values, layout) if shape else values


def _ordinary_values(rng: np.random.Generator, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    match dtype.kind:
        case "b":
            values = rng.random(shape) < 0.5
        case "u":
            values = rng.integers(0, 20, shape)
        case "i":
            values = rng.integers(-9, 10, shape)
        case "f":
            values = rng.uniform(-8, 8, shape)
            values = np.where(rng.random(shape) < 0.3, np.round(2 * values) / 2, values)  # for ties and zeros
        case _:
            values = rng.uniform(-8, 8, shape) + 1j * rng.uniform(-8, 8, shape)
    return np.array(values, dtype)


def _edge_values(dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.min + 1, 0, limits.bits, limits.max // 2 + 1, limits.max], dtype)
    limits = np.finfo(dtype)
    extremes = [limits.max, limits.min, limits.tiny, limits.smallest_subnormal, limits.eps]
    return np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, *extremes], dtype)


def _lay_out(values: np.ndarray, layout: str) -> np.ndarray:
    *outer, inner = values.shape
    match layout:
        case "C" | "F":
            return values.copy(layout)
        case "broadcast":
            return np.broadcast_to(values[:1], values.shape)
        case "strided":
            view = np.zeros((*outer, 2 * inner), values.dtype)[..., ::2]
        case "reversed":
            view = np.flip(np.zeros_like(values))
        case "offset":
            view = np.zeros((*outer, inner + 3), values.dtype)[..., 1:-2]
        case "permuted":
            view = np.moveaxis(np.zeros((inner, *outer), values.dtype), 0, -1)
        case _:
            raise ValueError(f"layout must be one of {LAYOUTS}, not {layout!r}")
    view[...] = values
    return view
