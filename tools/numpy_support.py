"""Writes docs/numpy.md from the tracer's registry and tables: `python -m tools.numpy_support`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jitcore.ir import ops
from jitcore.trace import tracer  # noqa: F401 - it fills the registry
from jitcore.trace.core.registry import ARRAY_METHODS, FUNCTIONS
from jitcore.trace.numpy.library_calls import tables

PAGE = Path(__file__).parent.parent / "docs" / "numpy.md"
KINDS = COMPILED, LIBRARY, FALLBACK = "Compiled", "Library call", "Fallback"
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
| Compiled | It becomes native code, which fuses with the code around it. With a keyword or dtype that jitcore does not implement, it is a library call. |
| Library call | The compiled program takes the GIL and calls NumPy. `report.library_calls` lists these. They work under `strict=True`. |
| Fallback | The whole function runs as plain Python, with a `FallbackWarning`. |

Some functions are compiled only where that pays:

| Function | Compiled | Otherwise |
|---|---|---|
| `median`, `percentile`, `quantile` | For a constant count of up to 32 numbers, along one axis or all. Quantiles need float64 or integers, and the default method. | A library call: to `sort` if only the count is in the way |
| `linalg.solve`, `inv`, `det`, `cholesky` | For real matrices of a constant size up to 6 by 6 (5 by 5 for `inv`), in a loop or in a stack of 16 or more | A library call, also for each matrix that turns out to be nearly singular or badly scaled |

A library call that only computes, such as a sort, a transform or a factorisation, is not repeated on the same
arguments, whether in a row or in a `for` loop. If it cannot fail and its result is not used, it is left out.

The functions of `scipy.special` that [math.md](math.md#special-functions) lists are compiled for real numbers.
Other ufuncs of other packages are library calls. So are the functions of `numpy.emath`, `numpy.polynomial` and
`numpy.lib.stride_tricks`, and those of `scipy.fft`, `scipy.linalg`, `scipy.ndimage`, `scipy.signal`,
`scipy.spatial.distance` and `scipy.special`.

To learn the type of a library call's result, jitcore tries the function on small stand-in arrays while it compiles.
Each real result is then checked against that type. A call falls back if it takes a Python function, or gives anything
but numbers, numeric arrays, strings, random generators, and tuples or lists of those. `eig`, `roots` and their like
may give a real or a complex result, and the code after them is compiled for both.

`python -m tools.numpy_support` generated this page with NumPy {version}.
"""  # noqa: E501


def kind_of(owner: Any, name: str) -> str:
    function = getattr(owner, name)
    if owner is np.ndarray:
        return COMPILED if name in ARRAY_METHODS else FALLBACK if f"ndarray.{name}" in tables.REFUSED else LIBRARY
    if id(function) in FUNCTIONS or getattr(ops.UFUNCS.get(getattr(function, "__name__", "")), "ufunc", 0) is function:
        return COMPILED
    qualified = f"random.{name}" if owner is np.random.Generator else tables.qualified_name(function)
    if qualified is None or qualified in tables.REFUSED:
        return FALLBACK
    return COMPILED if qualified in tables.ABOUT_TYPES else LIBRARY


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
