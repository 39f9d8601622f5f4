"""The addresses of NumPy's own inner loops and sorts, which compiled code calls with no Python in between."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitcore.runtime.platform import cpython_layout as layout

_QUICKSORT, _STABLE = 0, 2  # of `NPY_SORTKIND`


def ufunc_loop(ufunc: np.ufunc, dtypes: np.dtype[Any] | Sequence[np.dtype[Any]]) -> tuple[int, int]:
    """The function and the data of the inner loop whose operands have these dtypes, or all this one.

    The function is `void loop(char **operands, intp *dimensions, intp *steps, void *data)`.
    """
    struct = layout.PyUfunc.from_address(id(ufunc))
    wanted = [dtypes.num] * struct.nargs if isinstance(dtypes, np.dtype) else [dtype.num for dtype in dtypes]
    for index in range(struct.ntypes):
        if struct.types[index * struct.nargs : (index + 1) * struct.nargs] == wanted and struct.functions[index]:
            return struct.functions[index], (struct.data[index] or 0) if struct.data else 0
    raise LookupError(f"{ufunc.__name__} has no inner loop for {dtypes}")


def sort_function(dtype: np.dtype[Any], *, indirect: bool, stable: bool) -> int:
    """`int sort(T *values, intp n, void *)`, or `int argsort(T *values, intp *positions, intp n, void *)`.

    It gives a negative number if it runs out of memory.
    """
    prototype = ctypes.PYFUNCTYPE(ctypes.POINTER(layout.PyArrFuncs), ctypes.py_object)
    functions = prototype(layout.numpy_api()["_PyDataType_GetArrFuncs"])(dtype).contents
    return int((functions.argsort if indirect else functions.sort)[_STABLE if stable else _QUICKSORT])
