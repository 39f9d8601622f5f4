"""Matrix products through cuBLAS, behind the signature of `np.matmul`'s inner loop."""

from __future__ import annotations

import ctypes
import functools
import importlib
import threading
from ctypes import POINTER, byref, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from jitcore.runtime.cuda.driver import DeviceError, gpu

FAILED = -1  # the status of a product whose exception is in `pending`
pending = threading.local()

_HOW_TO_INSTALL = "pip install cuda-pathfinder nvidia-cublas (or nvidia-cublas-cu12, with a driver before 580)"
_ALLOC_FAILED = 3
_MAJOR_VERSION = 0  # among the library's properties
_DATA_TYPES = {"f": 0, "d": 1, "F": 4, "D": 5}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_TF32 = 68, 70, 77
_DEFAULT_ALGORITHM = -1
_Words = POINTER(c_int64)
_Loop = ctypes.CFUNCTYPE(None, _Words, _Words, _Words, _Words)

_using = threading.Lock()  # the one handle


@functools.cache
def library_path() -> str:
    try:
        return str(importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib("cublas").abs_path)
    except (ImportError, RuntimeError):
        raise DeviceError(f"matrix products on the GPU need cuBLAS: {_HOW_TO_INSTALL}") from None


def summary() -> str:
    try:
        return library_path()
    except DeviceError:
        return "not found"


def _check(status: int) -> None:
    if status == _ALLOC_FAILED:
        raise MemoryError("the GPU has too little memory left for cuBLAS")
    if status:
        raise DeviceError(f"cuBLAS failed with status {status}")


@functools.cache
def _multiplier() -> Any:
    library, handle = ctypes.CDLL(library_path()), c_void_p()
    major, supported = c_int(), gpu().cuda_version[0]
    _check(library.cublasGetProperty(_MAJOR_VERSION, byref(major)))
    if major.value > supported:
        raise DeviceError(
            f"{library_path()} is for CUDA {major.value}, but the NVIDIA driver supports only CUDA {supported}: "
            "update the driver, or for CUDA 12 uninstall nvidia-cublas and install nvidia-cublas-cu12"
        )
    _check(library.cublasCreate_v2(byref(handle)))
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
        try:
            if count and rows and columns:
                with _using:  # (AB)^T = B^T A^T gives the product by rows
                    shape, gemm = (right_flip, left_flip, columns, rows, depth), _multiplier()
                    _check(gemm(*shape, one, *right, *left, zero, *out, count, compute, _DEFAULT_ALGORITHM))
        except BaseException as error:  # ctypes would print it and carry on
            pending.error, data[1] = error, FAILED

    return _Loop(multiply)
