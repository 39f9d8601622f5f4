"""What probing cannot find out about a library function. NumPy's are named as they are after `np.`."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jitcore.trace.core.libraries import SCIPY_MODULES


def _names(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + name for name in text.split())


# Compiling tries a function out, so it must be known to change nothing but its arguments. NumPy's top level also has
# functions for files and settings, and so these are named one by one.
_PURE = _names(
    "all allclose amax amin angle any append apply_along_axis apply_over_axes arange argmax argmin argpartition "
    "argsort argwhere around array array2string array_equal array_equiv array_repr array_split array_str asanyarray "
    "asarray asarray_chkfinite ascontiguousarray asfortranarray astype atleast_1d atleast_2d atleast_3d average "
    "bartlett base_repr binary_repr bincount blackman block broadcast_arrays broadcast_shapes broadcast_to choose "
    "clip column_stack compress concatenate convolve copy copyto corrcoef correlate count_nonzero cov cross cumprod "
    "cumsum cumulative_prod cumulative_sum delete diag diag_indices diag_indices_from diagflat diagonal diff "
    "digitize dot dsplit dstack dtype ediff1d einsum empty empty_like expand_dims extract eye fill_diagonal finfo "
    "fix flatnonzero flip fliplr flipud format_float_positional format_float_scientific fromfunction fromiter "
    "fromstring full full_like geomspace gradient hamming hanning histogram histogram2d histogram_bin_edges "
    "histogramdd hsplit hstack i0 identity iinfo imag in1d indices inner insert interp intersect1d isclose "
    "iscomplex isfortran isin isneginf isposinf isreal ix_ kaiser kron lexsort linspace logspace mask_indices "
    "matrix_transpose max may_share_memory mean median meshgrid min moveaxis nan_to_num nanargmax nanargmin "
    "nancumprod nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar "
    "ndarray ndindex nonzero ones ones_like outer packbits pad partition percentile piecewise place poly polyadd "
    "polyder polydiv polyfit polyint polymul polysub polyval prod ptp put put_along_axis putmask quantile ravel "
    "ravel_multi_index real real_if_close repeat require reshape resize roll rollaxis roots rot90 round row_stack "
    "searchsorted select setdiff1d setxor1d shape shares_memory sinc size sort sort_complex split squeeze stack std "
    "sum swapaxes take take_along_axis tensordot tile trace transpose trapezoid trapz tri tril tril_indices "
    "tril_indices_from trim_zeros triu triu_indices triu_indices_from union1d unique unique_all unique_counts "
    "unique_inverse unique_values unpackbits unravel_index unstack unwrap vander var vdot vsplit vstack where zeros "
    "zeros_like "
    "busday_count busday_offset is_busday "
    "as_strided sliding_window_view normalize_axis_index normalize_axis_tuple"
) | _names("default_rng ranf sample Generator RandomState SeedSequence MT19937 PCG64 PCG64DXSM Philox SFC64", "random.")

# These modules only compute, apart from what `REFUSED` lists.
_PURE_MODULES = {
    "numpy.lib.scimath": "emath.",
    "numpy.lib._scimath_impl": "emath.",
    "numpy.linalg": "linalg.",
    "numpy.fft": "fft.",
    **{
        f"numpy.polynomial.{name}": "polynomial."
        for name in ("chebyshev", "hermite", "laguerre", "legendre", "polynomial", "polyutils")
    },
    **{module: f"{module}." for module in SCIPY_MODULES},
}

# They change hidden state, or take or give objects that compiled code cannot look into.
REFUSED = (
    _names("get_state set_state", "random.")
    | _names("resize setflags dump", "ndarray.")
    | _names("eig logm funm fractional_matrix_power", "scipy.linalg.")  # the values decide their dtype
    | _names("seed rand", "scipy.linalg.")  # of `interpolative`
    | _names("set_workers set_backend set_global_backend register_backend skip_backend", "scipy.fft.")
    | _names("seterr errstate", "scipy.special.")
    | _names("remez", "scipy.signal.")  # it crashes on a probe's made-up bands
)

# They give None, and trying them out would be noticed.
EFFECTS = (
    _names("save savetxt savez savez_compressed set_printoptions random.seed ndarray.tofile")
    | _names("polynomial.set_default_printstyle")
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
    _names("linalg.eig linalg.eigvals poly real_if_close roots polynomial.polyroots scipy.linalg.sqrtm")
    | _names("chebroots hermroots hermeroots lagroots legroots", "polynomial.")
    | _names("arccos arcsin arctanh log log10 log2 logn power sqrt", "emath.")
)

# The position of the argument whose shape the result has, when their ranks agree. `shape_rules` has the other shapes.
SHAPE_FROM = {
    **dict.fromkeys(_names("partition argpartition ndarray.argpartition digitize i0 interp isin nan_to_num"), 0),
    **dict.fromkeys(_names("sinc unwrap sort argsort ndarray.argsort fft.fftshift fft.ifftshift"), 0),
    **dict.fromkeys(_names("searchsorted ndarray.searchsorted"), 1),
}

# They never return a view of an argument, whatever its size. Nor do ufuncs, draws and calls that have a shape rule.
FRESH = (
    _names("argsort argpartition lexsort partition sort sort_complex searchsorted digitize")
    | _names("intersect1d isin setdiff1d setxor1d union1d unique unique_all unique_counts unique_inverse unique_values")
    | _names("median nanmedian percentile nanpercentile quantile nanquantile corrcoef cov")
    | _names("convolve correlate i0 interp polyfit vander")
    | _names("cholesky cond det eigh eigvalsh inv lstsq matrix_rank pinv qr slogdet solve svd svdvals", "linalg.")
    | _names("fft ifft rfft irfft hfft ihfft", "fft.")
)

_PREFIXES = {**_PURE_MODULES, **{f"numpy.{name}": f"{name}." for name in ("polynomial", "random", "testing")}}
_SEEDS = ("rng", "seed", "random_state")


def _runs_python(ufunc: np.ufunc) -> bool:
    """Whether the ufunc calls Python, as one from `frompyfunc` does. `ntypes` goes first, since `types` is slow."""
    return ufunc.ntypes == 1 and "O" in ufunc.types[0]


def qualified_name(function: Any) -> str | None:
    """The key into these tables, or None for what may not be tried out, such as `np.load`."""
    name, owner = getattr(function, "__name__", None), getattr(function, "__self__", None)
    module = getattr(function, "__module__", None) or ""
    if name is None or isinstance(function, np.vectorize):
        return None
    if isinstance(ufunc := function if isinstance(function, np.ufunc) else owner, np.ufunc):
        return None if _runs_python(ufunc) else ufunc.__name__ + (f".{name}" if owner is ufunc else "")
    if isinstance(owner, np.random.RandomState):
        return f"random.{name}"
    prefix = next((prefix for package, prefix in _PREFIXES.items() if module.startswith(package)), "")
    if not prefix and module != "numpy" and not module.startswith(("numpy.lib", "numpy._core")):
        return None
    is_scalar_type = isinstance(function, type) and issubclass(function, np.generic)
    is_listed = any(prefix + name in names for names in (_PURE, ABOUT_TYPES, EFFECTS))
    return prefix + name if is_listed or is_scalar_type or module.startswith(tuple(_PURE_MODULES)) else None


def draws_globally(function: Any, args: Sequence[object], keywords: Mapping[str, object]) -> bool:
    """Whether the function takes a seed and is given none. SciPy's then use NumPy's global generator."""
    try:
        bound = inspect.signature(function).bind(*args, **keywords)
    except (TypeError, ValueError):
        return False
    bound.apply_defaults()
    seeds = [bound.arguments[name] for name in _SEEDS if name in bound.arguments]
    return bool(seeds) and all(seed is None for seed in seeds)
