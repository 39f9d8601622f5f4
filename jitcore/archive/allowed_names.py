"""The functions and classes that an archive may name.

A name is looked up in these tables. It never chooses a module to import, nor a chain of attributes to follow.
Archives outlive releases, so a name that has been written must keep its meaning.
"""

from __future__ import annotations

import builtins
import cmath
import functools
import importlib
import inspect
import math
import operator
import sys
import time
import types
from typing import Any

from jitcore.runtime import pieces
from jitcore.runtime.calling import (
    bulk,
    container_helpers,
    error_helpers,
    float_errors,
    library_helpers,
    outside_objects,
    sites,
    tracebacks,
)
from jitcore.runtime.random import pcg64, twister_state, ziggurats
from jitcore.utils.locks import IMPORTING

_BUILTINS = (
    "abs ascii bin bool bytes chr complex dict divmod float format frozenset hex int len list max min object oct ord "
    "pow print range repr round set setattr slice sorted str sum tuple"
)
_OPERATORS = "add contains eq ge getitem gt le lt mod mul ne setitem"
_CLOCKS = [name + unit for name in ("monotonic", "perf_counter", "process_time", "time") for unit in ("", "_ns")]
_POLYNOMIALS = ("polynomial", "chebyshev", "hermite", "hermite_e", "laguerre", "legendre")
_LIBRARIES = (
    "numpy",
    *(f"numpy.{name}" for name in ("exceptions", "fft", "linalg", "random", "lib.scimath", "lib.stride_tricks")),
    *(f"numpy.polynomial.{name}" for name in _POLYNOMIALS),
    "numpy.testing",
    *(f"scipy.{name}" for name in ("fft", "linalg", "ndimage", "signal", "spatial.distance", "special")),
)
_HELPERS = (sites, library_helpers, container_helpers, error_helpers)
# They unpickle, or run or read whatever a string names.
_BARRED = frozenset({"load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "test", "info"})


@functools.cache
def _fixed() -> dict[str, Any]:
    errors = [x for x in vars(builtins).values() if isinstance(x, type) and issubclass(x, BaseException)]
    ours: list[Any] = [sites.Absent, sites.NeedsPython, float_errors.under_modes, bulk.numbers, tracebacks.as_caught]
    ours += [
        function
        for module in (*_HELPERS, outside_objects, pieces, pcg64, twister_state, ziggurats)
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_")
    ]
    members_of: dict[Any, list[str]] = {operator: _OPERATORS.split(), time: _CLOCKS}
    members_of |= {owner: dir(owner) for owner in (math, cmath, str, bytes, list, dict)}
    return {
        **{name: getattr(builtins, name) for name in _BUILTINS.split()},
        **{error.__name__: error for error in errors},
        **{f"jitcore.{x.__name__}": x for x in ours},
        **{
            f"{owner.__name__}.{name}": getattr(owner, name)
            for owner, members in members_of.items()
            for name in members
            if not name.startswith("_") and callable(getattr(owner, name))
        },
        "object.__setattr__": object.__setattr__,
        "Ellipsis": Ellipsis,
        "NotImplemented": NotImplemented,
        "NoneType": types.NoneType,
        "SimpleNamespace": types.SimpleNamespace,
    }


def resolve(name: str) -> Any:
    """Raises LookupError for a name that is not allowed, or that this installation lacks."""
    if name in _fixed():
        return _fixed()[name]
    library, _, member = name.rpartition(".")
    if library not in _LIBRARIES:
        raise LookupError(f"the name {name!r} is not one that an archive may use")
    try:
        with IMPORTING:
            found = _member(importlib.import_module(library), member)
    except ImportError:
        raise LookupError(f"it calls {name}, and {library} is not installed") from None
    if found is None:
        raise LookupError(f"the name {name!r} is not one that an archive may use, or this {library} lacks it")
    return found


def name_of(value: object) -> str | None:
    """The name that resolves to this very object."""
    for name, known in _fixed().items():
        if known is value:
            return name
    member = getattr(value, "__name__", None)
    if callable(value) and isinstance(member, str):
        for library in _LIBRARIES:
            if library in sys.modules and _member(sys.modules[library], member) is value:
                return f"{library}.{member}"
    return None


def _member(library: types.ModuleType, name: str) -> Any:
    found = vars(library).get(name)
    if name.startswith("_") or name in _BARRED or not callable(found):
        return None
    return found if library.__name__ != "numpy.testing" or name.startswith("assert_") else None
