"""Pullbacks of the routines that reorder an array."""

from __future__ import annotations

from typing import Any

import numpy as np

from jitcore.trace.python.models.derivatives.common import pullback_of


@pullback_of("sort")
def _sort(result: Any, g: Any, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if axis is None:
        return _sort(result, g, a.ravel()).reshape(a.shape)
    by_a = np.zeros_like(g)
    np.put_along_axis(by_a, np.argsort(a, axis, stable=True), g, axis)
    return by_a


@pullback_of("partition")
def _partition(result: Any, g: Any, a: Any, kth: Any, axis: Any = -1) -> Any:
    along = -1 if axis is None else axis
    return _sort(None, np.take_along_axis(g, np.argsort(result, along, stable=True), along), a, axis)
