"""Matrix products through cuBLAS, behind the signature of `np.matmul`'s inner loop.

The loop is native, since a call from Python would take longer than cuBLAS does.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from jitcore.runtime.cuda import libraries
from jitcore.runtime.cuda.driver import Gpu
from jitcore.runtime.cuda.structs import CUBLAS_SYMBOL, Cublas
from jitcore.runtime.platform.cpython_layout import python_function
from jitcore.runtime.program import matmul_symbol
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import (
    Ref,
    Routine,
    atomic_load,
    extern,
    load_word,
    maximum,
    return_if,
    store_word,
    symbol,
)
from jitcore.toolchain.types import I32, I64, PTR, VOID

_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_TF32 = 68, 70, 77
_DEFAULT_ALGORITHM = -1

PyThread_acquire_lock = extern("PyThread_acquire_lock", I32, PTR, I32)
PyThread_release_lock = extern("PyThread_release_lock", VOID, PTR)


@functools.cache
def state(device: Gpu) -> Cublas:
    def open_library(*_: Any) -> None:
        library, cublas.handle = libraries.open_cublas("products")
        cublas.gemm = libraries.address_of(library.cublasGemmStridedBatchedEx_64)

    def fail(pointers: Any, dimensions: Any, steps: Any, data: Any) -> None:
        libraries.check("cuBLAS", data[1])

    callbacks = (libraries.address_of(libraries.as_inner_loop(x)) for x in (open_library, fail))
    cublas = Cublas(*callbacks, lock=python_function("PyThread_allocate_lock", ctypes.c_void_p)())
    return cublas


def _layout(rows: Val, columns: Val, row_step: Val, column_step: Val) -> tuple[Val, Val]:
    """Whether cuBLAS, which reads by columns, must transpose a matrix to get its transpose; and its leading step."""
    by_rows = column_step.eq(1) & (row_step >= columns)
    return (~by_rows).to(I32), maximum(by_rows.select(row_step, maximum(column_step, rows)), 1)


def _constant(fn: Function, number: np.generic) -> Val:
    """The address of a number."""
    words = fn.stack("[2 x i64]", align=16)
    for k, word in enumerate(np.frombuffer(number.tobytes().ljust(16, b"\0"), np.int64).tolist()):
        store_word(words, k, fn.const(I64, word))
    return words


def _multiply(dtype: np.dtype[Any], fn: Function, pointers: Val, dimensions: Val, steps: Val, data: Val) -> None:
    """The first word of `data` says whether TF32 is allowed, and the second takes the status."""
    cublas, type = Ref(Cublas, symbol(fn, CUBLAS_SYMBOL)), fn.const(I32, libraries.DATA_TYPES[dtype.char])
    count, rows, depth, columns = (load_word(dimensions, k) for k in range(4))
    return_if(count.eq(0) | rows.eq(0) | columns.eq(0))
    with fn.when(atomic_load(cublas.address("gemm")).eq(0), rarely=True):
        fn.call(cublas["open"], VOID, *fn.args)
        return_if(load_word(data, 1).ne(0))
    between, strides = ([load_word(steps, k) // dtype.itemsize for k in part] for part in (range(3), range(3, 9)))
    (left_flip, left_step), (right_flip, right_step) = (
        _layout(rows, depth, *strides[:2]),
        _layout(depth, columns, *strides[2:4]),
    )
    left, right, out = (
        (load_word(pointers, k, PTR), type, step, between[k])
        for k, step in enumerate([left_step, right_step, strides[4]])
    )
    single = load_word(data, 0).ne(0).select(fn.const(I32, _COMPUTE_TF32), _COMPUTE_32F)
    method = fn.const(I32, _COMPUTE_64F) if dtype.char in "dD" else single, fn.const(I32, _DEFAULT_ALGORITHM)
    shape = right_flip, left_flip, columns, rows, depth  # (AB)^T = B^T A^T gives the product by rows
    one, zero = (_constant(fn, dtype.type(value)) for value in (1, 0))
    PyThread_acquire_lock(fn, cublas["lock"], 1)
    status = fn.call(cublas["gemm"], I32, cublas["handle"], *shape, one, *right, *left, zero, *out, count, *method)
    PyThread_release_lock(fn, cublas["lock"])
    with fn.when(status.ne(0), rarely=True):
        store_word(data, 1, status.to(I64))
        fn.call(cublas["fail"], VOID, *fn.args)


INNER_LOOPS = [
    Routine(matmul_symbol(dtype), VOID, (PTR,) * 4, functools.partial(_multiply, dtype), True)
    for dtype in map(np.dtype, libraries.DATA_TYPES)
]
