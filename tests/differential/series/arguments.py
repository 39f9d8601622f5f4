"""Makes the arguments of these programs. Their source imports it."""

import numpy as np
import pandas as pd

INDEXES = {
    "default": pd.RangeIndex,
    "later": lambda n: pd.RangeIndex(1, n + 1),
    "hours": lambda n: pd.date_range("2020-01-01", periods=n, freq="h", name="time"),
    "letters": lambda n: pd.Index([f"r{k}" for k in range(n)]),
}


def column(dtype: str, count: int, index: str, name: object, seed: int) -> pd.Series:
    """Small numbers with ties and zeros. Floats are quarters, some of them missing or infinite."""
    rng = np.random.default_rng(seed)
    values = rng.integers(0 if dtype[0] in "u?" else -9, 2 if dtype == "?" else 10, 2 * count).astype(dtype)
    if dtype[0] == "f":
        values /= 4
        for special in (np.nan, np.inf):
            values[rng.random(2 * count) < rng.choice([0, 0, 0.2, 0.2 if np.isinf(special) else 1])] = special
    return pd.Series(values[::2] if seed % 4 else values[:count], INDEXES[index](count), name=name, copy=False)
