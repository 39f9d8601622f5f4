"""Numba's markers, which in plain Python are ordinary functions. They go by name, so Numba need not be imported."""

from __future__ import annotations

from typing import Any

import numpy as np

_PLAIN = {"prange": range, "pndindex": np.ndindex}


def plain_equivalent(function: Any) -> Any:
    """What a marker stands for, or else the function itself. Dependence analysis decides what runs in parallel."""
    is_marker = isinstance(function, type) and function.__module__ == "numba.misc.special"
    return _PLAIN.get(function.__name__, function) if is_marker else function
