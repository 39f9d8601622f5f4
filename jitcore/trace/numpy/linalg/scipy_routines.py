"""Finds the handler for a native routine of SciPy's. That goes by name, since only the user may import SciPy."""

from __future__ import annotations

import sys
from collections.abc import Callable

from jitcore.trace.core.values import Traced
from jitcore.trace.numpy.linalg import distances, image_filters, recursive_filters

_BY_MODULE: dict[str, dict[str, Callable[..., Traced]]] = {
    "scipy.linalg": {"norm": distances.norm},
    "scipy.ndimage": image_filters.OF_NDIMAGE,
    "scipy.signal": {
        **image_filters.OF_SIGNAL,
        "lfilter": recursive_filters.lfilter,
        "sosfilt": recursive_filters.sosfilt,
    },
    "scipy.spatial.distance": {"cdist": distances.cdist, "pdist": distances.pdist},
}
_HOMES = {name: module for module, handlers in _BY_MODULE.items() for name in handlers}


def handler_of(function: object) -> Callable[..., Traced] | None:
    if (name := getattr(function, "__name__", "")) not in _HOMES:
        return None  # and a library's `__getattr__` is not asked about every function's name
    module = _HOMES[name]
    return _BY_MODULE[module][name] if getattr(sys.modules.get(module), name, None) is function else None
