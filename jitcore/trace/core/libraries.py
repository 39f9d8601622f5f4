"""Recognises what belongs to the libraries that compiled code may call."""

import numpy as np

SCIPY_MODULES = tuple(f"scipy.{name}" for name in ("fft", "linalg", "ndimage", "signal", "spatial.distance", "special"))


def belongs_to_numpy(x: object) -> bool:
    module = getattr(x, "__module__", None) or type(x).__module__
    return isinstance(module, str) and module.partition(".")[0] == "numpy"


def is_scipy_function(x: object) -> bool:
    """SciPy's ufuncs do not count: they are treated as NumPy's are."""
    is_function = callable(x) and hasattr(x, "__name__") and not isinstance(x, type | np.ufunc | np.vectorize)
    return is_function and str(getattr(x, "__module__", "")).startswith(SCIPY_MODULES)
