"""Recognises what belongs to the libraries that compiled code may call."""

import inspect
import types

import numpy as np

SCIPY_MODULES = tuple(f"scipy.{name}" for name in ("fft", "linalg", "ndimage", "signal", "spatial.distance", "special"))


def belongs_to_numpy(x: object) -> bool:
    return _home(x).partition(".")[0] == "numpy"


def is_scipy_function(x: object) -> bool:
    """SciPy's ufuncs do not count: they are treated as NumPy's are."""
    if not callable(x) or not _home(x).startswith("scipy.") or isinstance(x, type | np.ufunc | np.vectorize):
        return False
    return hasattr(x, "__name__") and str(x.__module__).startswith(SCIPY_MODULES)


def _home(x: object) -> str:
    """Its module. A wrapper from one package around a function of another has none, whatever its `__module__`."""
    if type(x) is types.MethodType:
        return _home(x.__func__)
    if type(x) is types.FunctionType:
        defined, named = str(x.__globals__.get("__name__")), str(x.__module__)
        return named if defined.partition(".")[0] == named.partition(".")[0] else ""
    call = inspect.getattr_static(type(x), "__call__", None) if callable(x) else None
    is_native = issubclass(type(x), type) or type(call) is types.WrapperDescriptorType
    return str((is_native and getattr(x, "__module__", None)) or type(x).__module__)
