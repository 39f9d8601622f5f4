"""The functions of Python's and NumPy's modules, as they were when jitcore was imported.

The tracer and the IR take hold of such functions when they are imported, which after a warm start can be at any time.
If a test had replaced `np.sum` just then, its mock would be compiled as a sum.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

_MODULES = (
    *("bisect", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses", "functools", "heapq"),
    *("importlib", "inspect", "itertools", "logging", "math", "operator", "random", "re", "time", "warnings"),
    *("numpy", "numpy.fft", "numpy.lib.stride_tricks", "numpy.linalg"),
)
_SNAPSHOTS = [(vars(module), vars(module).copy()) for name in _MODULES if (module := sys.modules.get(name))]


@contextmanager
def restored() -> Iterator[None]:
    """Put the original functions back for the duration. Normally none has been replaced, and nothing changes."""
    replaced = [
        (namespace, name, original, namespace[name])
        for namespace, snapshot in _SNAPSHOTS
        for name, original in snapshot.items()
        if callable(original) and namespace.get(name, original) is not original
    ]
    try:
        for namespace, name, original, _ in replaced:
            namespace[name] = original
        yield
    finally:
        for namespace, name, _, replacement in replaced:
            namespace[name] = replacement
