"""What probing cannot find out about a library function. NumPy's are named as they are after `np.`."""

from __future__ import annotations

from typing import Any

import numpy as np

from jitcore.trace.core.libraries import SCIPY_MODULES


def _names(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + name for name in text.split())


# They read files, change settings that compiled code ignores, or take or give objects that it cannot look into.
REFUSED = (
    _names("load loadtxt genfromtxt fromfile fromregex memmap open_memmap DataSource frombuffer from_dlpack")
    | _names("seterr seterrcall geterr geterrcall errstate setbufsize getbufsize printoptions get_printoptions")
    | _names("info show_config show_runtime get_include test add_docstring add_newdoc")
    | _names("vectorize frompyfunc nditer nested_iters ndenumerate broadcast flatiter")
    | _names("asmatrix bmat matrix recarray poly1d min_scalar_type einsum_path")
    | _names("busday_count busday_offset is_busday datetime_as_string datetime_data")
    | _names("get_state set_state get_bit_generator set_bit_generator", "random.")
    | _names("resize setflags dump", "ndarray.")
    | _names("eig logm sqrtm funm fractional_matrix_power", "scipy.linalg.")  # the values decide their dtype
    | _names("set_workers set_backend set_global_backend register_backend skip_backend", "scipy.fft.")
    | _names("seterr errstate", "scipy.special.")
)

# They give None, and trying them out would be noticed.
EFFECTS = (
    _names("save savetxt savez savez_compressed set_printoptions random.seed ndarray.tofile")
    | _names("assert_ assert_allclose assert_equal assert_almost_equal", "testing.")
    | _names("assert_array_equal assert_array_almost_equal assert_array_less", "testing.")
)

# The result itself follows from the types of the arguments, so it is known while tracing.
ABOUT_TYPES = _names(
    "can_cast common_type iscomplexobj isdtype isrealobj isscalar issubdtype iterable mintypecode ndim promote_types "
    "result_type typename"
)

# The values decide whether the result is real or complex.
REAL_OR_COMPLEX = (
    _names("linalg.eig linalg.eigvals poly real_if_close roots polynomial.polyroots")
    | _names("chebroots hermroots hermeroots lagroots legroots", "polynomial.")
    | _names("arccos arcsin arctanh log log10 log2 logn power sqrt", "emath.")
)

# The position of the argument whose shape the result has, when their ranks agree and no length is asked for.
SHAPE_FROM = {
    **dict.fromkeys(_names("sort argsort partition argpartition ndarray.argsort ndarray.argpartition"), 0),
    **dict.fromkeys(_names("digitize i0 interp isin nan_to_num sinc unwrap"), 0),
    **dict.fromkeys(_names("fft ifft fft2 ifft2 fftn ifftn fftshift ifftshift", "fft."), 0),
    **dict.fromkeys(_names("cholesky inv", "linalg."), 0),
    **dict.fromkeys(_names("searchsorted ndarray.searchsorted linalg.solve"), 1),
}

# They never return a view of an argument, whatever its size. Nor do ufuncs, transforms and random draws.
FRESH = _names("argsort argpartition convolve correlate digitize interp isin partition searchsorted sort") | _names(
    "cholesky eigh eigvalsh inv lstsq pinv qr solve svd", "linalg."
)

_PREFIXES = {
    "numpy.lib.scimath": "emath.",
    "numpy.lib._scimath_impl": "emath.",
    "numpy.linalg": "linalg.",
    "numpy.fft": "fft.",
    "numpy.random": "random.",
    "numpy.polynomial": "polynomial.",
    "numpy.testing": "testing.",
    **{module: f"{module}." for module in SCIPY_MODULES},
    "numpy.lib": "",
    "numpy._core": "",
}


def qualified_name(function: Any) -> str | None:
    """The key into these tables, or None for what may not be tried out, such as the functions of `numpy.f2py`."""
    name, owner = getattr(function, "__name__", None), getattr(function, "__self__", None)
    module = getattr(function, "__module__", None) or ""
    if name is None or isinstance(function, np.vectorize):
        return None
    if isinstance(ufunc := function if isinstance(function, np.ufunc) else owner, np.ufunc):
        runs_python = all("O" in loop for loop in ufunc.types) and bool(ufunc.types)
        return None if runs_python else ufunc.__name__ + (f".{name}" if owner is ufunc else "")
    if isinstance(owner, np.random.RandomState):
        return f"random.{name}"
    prefix = "" if module == "numpy" else next((v for k, v in _PREFIXES.items() if module.startswith(k)), None)
    if prefix is None or (prefix == "testing." and prefix + name not in EFFECTS):
        return None
    return f"{prefix}{name}"
