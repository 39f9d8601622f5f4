"""Matrix products through cuBLAS, behind the signature of `np.matmul`'s inner loop."""

from __future__ import annotations

import functools
from ctypes import c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from jitcore.runtime.cuda import libraries

_DATA_TYPES = {"f": 0, "d": 1, "F": 4, "D": 5}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_TF32 = 68, 70, 77
_DEFAULT_ALGORITHM = -1


@functools.cache
def _multiplier() -> Any:
    library, handle = libraries.open_cublas()
    gemm = library.cublasGemmStridedBatchedEx_64
    matrix: list[Any] = [c_void_p, c_int, c_int64, c_int64]
    sizes: list[Any] = [c_int, c_int, c_int64, c_int64, c_int64]
    gemm.argtypes = [c_void_p, *sizes, c_void_p, *matrix, *matrix, c_void_p, *matrix, c_int64, c_int, c_int]
    return functools.partial(gemm, handle)


def _layout(rows: int, columns: int, row_step: int, column_step: int) -> tuple[int, int]:
    """Whether cuBLAS, which reads by columns, must transpose a matrix to get its transpose; and its leading step."""
    if column_step == 1 and row_step >= columns:
        return 0, max(row_step, 1)
    return 1, max(column_step, rows, 1)


def inner_loop(dtype: np.dtype[Any]) -> Any:
    """Its last argument holds whether TF32 is allowed, and takes the status."""
    size, type = dtype.itemsize, _DATA_TYPES[dtype.char]
    one, zero = (dtype.type(value).tobytes() for value in (1, 0))

    def multiply(pointers: Any, dimensions: Any, steps: Any, data: Any) -> None:
        count, rows, depth, columns = dimensions[:4]
        left_next, right_next, out_next, *strides = (step // size for step in steps[:9])
        left_flip, left_step = _layout(rows, depth, *strides[:2])
        right_flip, right_step = _layout(depth, columns, *strides[2:4])
        left, right = (pointers[0], type, left_step, left_next), (pointers[1], type, right_step, right_next)
        out = pointers[2], type, strides[4], out_next
        compute = _COMPUTE_64F if dtype.char in "dD" else _COMPUTE_TF32 if data[0] else _COMPUTE_32F
        if count and rows and columns:
            shape = right_flip, left_flip, columns, rows, depth  # (AB)^T = B^T A^T gives the product by rows
            status = _multiplier()(*shape, one, *right, *left, zero, *out, count, compute, _DEFAULT_ALGORITHM)
            libraries.check("cuBLAS", status)

    return libraries.as_inner_loop(multiply)
