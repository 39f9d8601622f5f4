"""Recognises what belongs to the libraries that compiled code may call."""

import inspect
import sys
import types

import numpy as np

SCIPY_MODULES = tuple(f"scipy.{name}" for name in ("fft", "linalg", "ndimage", "signal", "spatial.distance", "special"))


def belongs_to_numpy(x: object) -> bool:
    return _home(x).partition(".")[0] == "numpy"


def belongs_to_pandas(x: object) -> bool:
    return type(x) is types.FunctionType and _home(x).partition(".")[0] == "pandas"


def is_scipy_function(x: object) -> bool:
    """Whether `x` is a public function of `SCIPY_MODULES`. Private ones trust their arguments, and may crash.

    SciPy's ufuncs do not count: they are treated as NumPy's are.
    """
    if not callable(x) or not _home(x).startswith("scipy.") or isinstance(x, type | np.ufunc | np.vectorize):
        return False
    name, home = getattr(x, "__name__", "_"), str(x.__module__)
    public = home.partition("._")[0]
    exporters = [module for module in (public, *SCIPY_MODULES) if home.startswith(module) and module in sys.modules]
    is_exported = not name.startswith("_") and any(vars(sys.modules[module]).get(name) is x for module in exporters)
    return is_exported and home.startswith(SCIPY_MODULES)


def _home(x: object) -> str:
    """The module that defines `x`, or "" for one package's wrapper around another package's function."""
    if type(x) is types.MethodType:
        return _home(x.__func__)
    if type(x) is types.FunctionType:
        defined, named = str(x.__globals__.get("__name__")), str(x.__module__)
        return named if defined.partition(".")[0] == named.partition(".")[0] else ""
    call = inspect.getattr_static(type(x), "__call__", None) if callable(x) else None
    is_native = issubclass(type(x), type) or type(call) is types.WrapperDescriptorType
    return str((is_native and getattr(x, "__module__", None)) or type(x).__module__)
