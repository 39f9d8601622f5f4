"""Writes docs/numpy.md from the tracer's registry and tables: `python -m tools.numpy_support`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jitcore.ir import ops
from jitcore.trace import tracer  # noqa: F401 - it fills the registry
from jitcore.trace.calls.library_source import FORMULAS
from jitcore.trace.core.registry import ARRAY_METHODS, FUNCTIONS
from jitcore.trace.numpy.library_calls import tables

PAGE = Path(__file__).parent.parent / "docs" / "numpy.md"
KINDS = COMPILED, LIBRARY, FALLBACK = "Compiled", "Library call", "Left to Python"
# The tracer makes library calls of these, and a pass then lowers them.
LOWERED = {
    "sort",
    "argsort",
    "unique",
    *(f"fft.{way}fft{axes}" for way in ("", "i", "r", "ir") for axes in ("", "2", "n")),
}
NAMESPACES: dict[str, Any] = {
    "numpy": np,
    "numpy.ndarray": np.ndarray,
    "numpy.linalg": np.linalg,
    "numpy.fft": np.fft,
    "numpy.random": np.random,
    "numpy.random.Generator": np.random.Generator,
}

INTRODUCTION = """\
# NumPy support

| Kind | What happens |
|---|---|
| Compiled | It becomes machine code, and can share one loop with the code around it (it *fuses*). With a keyword or dtype that jitcore does not implement, it is a library call. |
| Library call | The compiled program calls NumPy, which takes its usual time. `report.library_calls` lists these. They work under `strict=True`. |
| Left to Python | Python runs that statement, and [the rest is compiled around it](mixed.md). `strict=True` raises. |

The [lists at the end](#numpy) give the kind of every function. The table here is for those that are compiled only where
that pays. A size is *constant* until it has changed between calls.
In a case that the table does not name, as in an empty cell, they are library calls. On a GPU those copy the data to the
CPU, and [warn if it is large](gpu.md#what-runs-where). The lists show what small arrays get on a CPU.

| Function | On the CPU | On a GPU |
|---|---|---|
| `sort`, `argsort` | Any length, axis and dtype. Short rows are sorted side by side, and a long stable sort is a radix sort. If you read only a few positions, as in `np.sort(x)[-5:]`, only those are found. The rest, and any row with ties, goes to NumPy's own routine, on all threads and with no Python. | Any length, axis and dtype |
| `ndarray.sort`, and `axis=None` | In a loop, or 4096 or more numbers along several axes | Any |
| `partition`, `argpartition` | At one rank, up to 32,768 numbers (`argpartition`: 4096) go to NumPy's own routine, with no Python. | As a full sort, also in place |
| `median`, `percentile`, `quantile` and their `nan` forms | Along any axes. Up to 32 numbers fuse, and more are ranked by `sort`. Real numbers, by any method, though not every case of float16. Not with `weights`, `out` or `overwrite_input`, or for a median of three or more axes that are not in C order. | Those too. With `weights`, along one axis or all. If a running total of fractional weights is within rounding of a level, NumPy decides on the host. |
| `lexsort` | Vectors that are known to be of one length, and any keys of 4096 or more numbers in one array | Any keys and axis |
| `unique` | Real numbers of any shape: by hashing where few are distinct, and otherwise by sorting. With `axis`, slices of up to 8 numbers, from 4096 numbers on. | Any shape, axis and dtype |
| `intersect1d`, `union1d`, `setdiff1d`, `setxor1d`, `unique_all`, `unique_counts`, `unique_inverse` | In a loop, or from 4096 numbers on. The last three only for integers. | Any, and `sort_complex` and `unique_values` |
| `isin` | From 4096 numbers on. A test against up to 16 values fuses. More values of the same dtype go in a hash table, unless they are many integers in a narrow range. | Real numbers of any shapes, but not uint64 with signed integers |
| `fft`, `rfft`, their inverses and their forms for several axes, of `numpy.fft` and `scipy.fft` | Constant lengths with no prime factor above 7, and even for a real transform. Any other of up to 256 goes to NumPy's own routine. That is listed as a library call, but no Python runs. | Any lengths: constant ones fuse, and others go to cuFFT. Also with `out`, and `hfft`, `ihfft` and their forms. |
| `scipy.fft.dct`, `dst`, their inverses and their forms for several axes | | Every type and length, as one Fourier transform for each axis |
| `scipy.fft.fht`, `linalg.eig`, `eigvals`, `polyfit`, `scipy.linalg.lu_factor`, `expm` | | |
| `linalg.solve`, `inv`, `det`, `slogdet`, `cholesky`, `eigvalsh` | Real matrices of a constant size up to 6 by 6 (`inv`: 5, `eigvalsh`: 4), in a loop or in a stack of 16 or more. NumPy redoes each that is nearly singular or badly scaled. | The same |
| Those on other matrices, and `linalg.eigh`, `svd`, `qr` | One real matrix of any size, or a few but for `solve` and `qr`, go to NumPy's own LAPACK routine. It is listed as a library call, but no Python runs unless it fails. | [cuSOLVER](gpu.md#linear-algebra), for real and complex matrices and stacks |
| `linalg.pinv`, `lstsq`, `matrix_rank`, `cond`, `svdvals`, and norms that need singular values | | By `svd` or `inv` |
| `scipy.linalg.solve`, `inv`, `det`, `eigh`, `eigvalsh`, `svd`, `svdvals`, `qr` | | As NumPy's, for floating-point matrices and stacks. Not with `transposed`, a second matrix, a subset of eigenvalues, pivoting or `mode="r"`. |
| `linalg.solve` with the result of `cholesky`, or its transpose | By substitution, for a real vector | By substitution |
| `scipy.linalg.solve_triangular`, `cho_solve`, `cholesky`, `cho_factor` | One real matrix. The solves take a vector at any size, or several right sides up to about 25 by 25. The factors go up to 64 by 64. | Real and complex matrices and stacks |
| [Random arrays](ecosystem.md#random-numbers) | From a few thousand numbers on | The same |
| [One random number, or a short array](ecosystem.md#random-numbers) | Of every distribution. It is listed as a library call, but no Python runs. | The same, on the host |

A library call that only computes, such as a sort, a transform or a factorisation, is not repeated on the same
arguments, whether in a row or in a loop. If it cannot fail and its result is not used, it is left out.
Threads share a large one that goes row by row: a partition, a transform, a ufunc of SciPy's, or `eigh`, `svd`, `qr`, `inv`
or `det` of a stack of small matrices of a constant size.

The functions of `scipy.special` that [math.md](internals/math.md#special-functions) lists are compiled for real numbers.
Other ufuncs of other packages are library calls. So are the functions of `numpy.emath`, `scipy.fft` and most of `scipy.linalg`,
`as_strided`, and those of `numpy.polynomial` but `polyval`, `chebval`, `legvander` and their like.

A function of `scipy.ndimage`, `scipy.signal`, `scipy.spatial.distance` or `scipy.special` that is written in Python,
such as `logsumexp` or `lombscargle`, is compiled from its source. It stays a library call if that fails, or leaves
little to fuse. Of the routines beneath them, these are compiled:

| Function | For |
|---|---|
| `ndimage.correlate`, `convolve`, `correlate1d`, `uniform_filter1d`, and so the Gaussian, uniform, Sobel, Prewitt and Laplace filters | A result of float32 or float64, in the modes `reflect`, `mirror`, `nearest`, `wrap` and `constant` |
| `ndimage.binary_erosion`, `binary_dilation`, and so an opening and a closing | One iteration, with no mask, origin or output |
| `ndimage.median_filter`, `minimum_filter`, `maximum_filter` | A box given by `size`, of up to 27 elements for a median and 32 on a side otherwise. Floats with no NaN, and integers of up to 32 bits. |
| `signal.convolve2d`, `correlate2d` | Real floating-point arrays, of which the second is known to be the smaller |
| `signal.lfilter`, `sosfilt` | A result of float32 or float64, with feedback of a constant order up to 24. Rows run side by side, with SciPy's order of operations. |
| `spatial.distance.cdist`, `pdist` | Real points, the metrics `euclidean`, `sqeuclidean` and `cityblock`, and no weights or `out`. On the CPU the number of coordinates must be constant, and so must `cdist`'s first number of points, unless its second is at most 64. |
| `linalg.norm` | A float64 vector or a matrix with no `ord`, and any norm along an `axis` that NumPy's compiles for |

To learn the type of a library call's result, jitcore tries the function on small sample arrays while it compiles.
Each real result is then checked against that type. Python runs a call if it takes a Python function, or gives anything
but numbers, numeric arrays, strings, random generators, and tuples or lists of those. `eig`, `roots` and their like
may give a real or a complex result, and the code after them is compiled for both.

`python -m tools.numpy_support` generated this page with NumPy {version}.
"""  # noqa: E501


def kind_of(owner: Any, name: str) -> str:
    function = getattr(owner, name)
    if owner is np.ndarray:
        return (
            COMPILED
            if name in (*ARRAY_METHODS, "argsort")
            else FALLBACK
            if f"ndarray.{name}" in tables.REFUSED
            else LIBRARY
        )
    if id(function) in FUNCTIONS or getattr(ops.UFUNCS.get(getattr(function, "__name__", "")), "ufunc", 0) is function:
        return COMPILED
    qualified = f"random.{name}" if owner is np.random.Generator else tables.qualified_name(function)
    if qualified is None or qualified in tables.REFUSED:
        return FALLBACK
    return COMPILED if qualified in tables.ABOUT_TYPES | FORMULAS | LOWERED else LIBRARY


def _functions(owner: Any) -> Iterator[str]:
    for name in sorted(getattr(owner, "__all__", None) or dir(owner)):
        if not name.startswith("_") and callable(member := getattr(owner, name)) and not isinstance(member, type):
            yield name


def render() -> str:
    blocks = [INTRODUCTION.format(version=np.__version__).rstrip()]
    for title, owner in NAMESPACES.items():
        blocks.append(f"## {title}")
        for kind in KINDS:
            if names := [f"`{name}`" for name in _functions(owner) if kind_of(owner, name) == kind]:
                blocks.append(textwrap.fill(f"**{kind}:** {' '.join(names)}", 120))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
