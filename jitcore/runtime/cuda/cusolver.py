"""LAPACK's routines for the `lapack` op, through cuSOLVER and cuBLAS.

Matrices are contiguous by columns, and hold float64 or complex128. Any `info` of LAPACK's is the last array.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

from jitcore.runtime.cuda import libraries
from jitcore.runtime.cuda.driver import gpu

_LOWER = _LEFT = _AS_IT_IS = _NOT_UNIT = 0
_ADJOINT = 2
_COMPLEX_NAMES = {"sye": "hee", "org": "ung"}
_JACOBI_SIDE = 32  # the longest that the batched Jacobi routines take
_BATCHED_SIDE = 512  # a larger matrix keeps the GPU busy by itself
_FEWEST_BATCHED = 4
_CHUNK_ELEMENTS, _CHUNK_MATRICES = 1 << 24, 1 << 15  # at most, in one call: workspace grows with both
_CHUNK_OF_EIGENPROBLEMS = 256  # each of which takes about a megabyte of it


@functools.cache
def _settings(kind: str) -> c_void_p:
    """The defaults, with which Jacobi's method runs to full precision and sorts what it finds."""
    settings = c_void_p()
    libraries.check("cuSOLVER", getattr(libraries.open_cusolver()[0], f"cusolverDnCreate{kind}")(byref(settings)))
    return settings


class _Stack(ExitStack):
    """`count` matrices in each array. Workspace is freed on exit."""

    def __init__(self, dtype: np.dtype[Any], starts: Sequence[int], steps: Sequence[int], count: int) -> None:
        super().__init__()
        self.dtype, self.starts, self.steps, self.count = dtype, starts, steps, count
        self.arrays = [*map(c_void_p, starts)]

    def chunks(self, size: int) -> Iterator[_Stack]:
        for first in range(0, self.count, size):
            starts = [start + first * step for start, step in zip(self.starts, self.steps, strict=True)]
            with _Stack(self.dtype, starts, self.steps, min(size, self.count - first)) as chunk:
                yield chunk

    def is_batched(self, side: int, longest: int = _BATCHED_SIDE) -> bool:
        return self.count >= _FEWEST_BATCHED and side <= longest

    def workspace(self, size: int) -> c_void_p:
        return self.enter_context(libraries.workspace(size))

    def addresses(self, array: int) -> c_void_p:
        """Batched routines take a table, on the device, of where each matrix is."""
        start, step = self.starts[array], self.steps[array]
        table = np.arange(start, start + step * self.count, step, dtype=np.int64)
        memory = self.workspace(table.nbytes)
        gpu().call("cuMemcpyHtoD_v2", memory, c_void_p(table.ctypes.data), c_size_t(table.nbytes))
        return memory

    def _typed(self, name: str) -> str:
        if name.startswith("X"):
            return name
        return f"D{name}" if self.dtype.kind == "f" else f"Z{_COMPLEX_NAMES.get(name[:3], name[:3])}{name[3:]}"

    def blas(self, name: str, *args: Any) -> None:
        library, handle = libraries.open_cublas()
        libraries.check("cuBLAS", getattr(library, f"cublas{self._typed(name)}")(handle, *args))

    def solver(self, name: str, *args: Any) -> None:
        library, handle = libraries.open_cusolver()
        libraries.check("cuSOLVER", getattr(library, f"cusolverDn{self._typed(name)}")(handle, *args))

    def with_workspace(self, name: str, args: Sequence[Any], last: Sequence[Any] = ()) -> None:
        """Most routines take their arguments, a workspace, its length and `info`, and then any `last` ones."""
        length = c_int()
        self.solver(f"{name}_bufferSize", *args, byref(length), *last)
        self.solver(name, *args, self.workspace(length.value * self.dtype.itemsize), length, self.arrays[-1], *last)


def _potrf(stack: _Stack, n: int) -> None:
    if stack.is_batched(n):
        return stack.solver("potrfBatched", _LOWER, n, stack.addresses(0), n, stack.arrays[-1], stack.count)
    for one in stack.chunks(1):
        one.with_workspace("potrf", [_LOWER, n, one.arrays[0], n])


def _potrs(stack: _Stack, n: int, sides: int, is_upper: int) -> None:
    if stack.is_batched(n):  # cuSOLVER's batched routine takes only one right side
        return _trsm_batched(stack, n, sides, is_upper, (_ADJOINT, _AS_IT_IS) if is_upper else (_AS_IT_IS, _ADJOINT))
    for one in stack.chunks(1):
        factor, right, info = one.arrays
        one.solver("potrs", is_upper, n, sides, factor, n, right, n, info)


def _trsm(stack: _Stack, n: int, sides: int, is_upper: int) -> None:
    if stack.is_batched(n):
        return _trsm_batched(stack, n, sides, is_upper, [_AS_IT_IS])
    scale = np.ones(1, stack.dtype)
    for one in stack.chunks(1):
        matrix, right, _ = one.arrays
        form = _LEFT, is_upper, _AS_IT_IS, _NOT_UNIT
        one.blas("trsm_v2", *form, n, sides, c_void_p(scale.ctypes.data), matrix, n, right, n)


def _trsm_batched(stack: _Stack, n: int, sides: int, is_upper: int, operations: Sequence[int]) -> None:
    """Solves with each of these forms of the triangle in turn."""
    scale, operands = np.ones(1, stack.dtype), [stack.addresses(0), n, stack.addresses(1), n]
    for operation in operations:
        form = _LEFT, is_upper, operation, _NOT_UNIT
        stack.blas("trsmBatched", *form, n, sides, c_void_p(scale.ctypes.data), *operands, stack.count)


def _getrf(stack: _Stack, n: int) -> None:
    if stack.is_batched(n, min(8 * stack.count, _BATCHED_SIDE)):
        return stack.blas("getrfBatched", n, stack.addresses(0), n, *stack.arrays[1:], stack.count)
    for one in stack.chunks(1):
        (matrix, swaps, info), length = one.arrays, c_int()
        one.solver("getrf_bufferSize", n, n, matrix, n, byref(length))
        one.solver("getrf", n, n, matrix, n, one.workspace(length.value * one.dtype.itemsize), swaps, info)


def _getrs(stack: _Stack, n: int, sides: int) -> None:
    if stack.is_batched(n, min(8 * stack.count, _BATCHED_SIDE)):
        operands = stack.addresses(0), n, stack.arrays[1], stack.addresses(2), n
        return stack.blas("getrsBatched", _AS_IT_IS, n, sides, *operands, byref(c_int()), stack.count)
    for one in stack.chunks(1):
        factors, swaps, right, info = one.arrays
        one.solver("getrs", _AS_IT_IS, n, sides, factors, n, swaps, right, n, info)


def _matinv(stack: _Stack, n: int) -> None:
    """For sides of up to 32. It needs no workspace, and so takes a stack of any length."""
    stack.blas("matinvBatched", n, stack.addresses(0), n, stack.addresses(1), n, stack.arrays[-1], stack.count)


def _syevd(stack: _Stack, n: int, has_vectors: int) -> None:
    if stack.is_batched(n, _JACOBI_SIDE):
        args = [has_vectors, _LOWER, n, stack.arrays[0], n, stack.arrays[1]]
        stack.with_workspace("syevjBatched", args, [_settings("SyevjInfo"), stack.count])
    elif stack.is_batched(n):
        for chunk in stack.chunks(_CHUNK_OF_EIGENPROBLEMS):
            _syev_batched(chunk, c_int64(n), has_vectors)
    else:
        for one in stack.chunks(1):
            one.with_workspace("syevd", [has_vectors, _LOWER, n, one.arrays[0], n, one.arrays[1]])


def _syev_batched(stack: _Stack, n: c_int64, has_vectors: int) -> None:
    """It exists only in the 64-bit interface, which takes workspace on both sides."""
    (matrices, values, info), type, count = stack.arrays, libraries.DATA_TYPES[stack.dtype.char], c_int64(stack.count)
    args = _settings("Params"), has_vectors, _LOWER, n, type, matrices, n, libraries.DATA_TYPES["d"], values, type
    on_device, on_host = c_size_t(), c_size_t()
    stack.solver("XsyevBatched_bufferSize", *args, byref(on_device), byref(on_host), count)
    spaces = stack.workspace(on_device.value), on_device, ctypes.create_string_buffer(on_host.value), on_host
    stack.solver("XsyevBatched", *args, *spaces, info, count)
    gpu().synchronize()  # before the host's workspace goes


def _gesvd(stack: _Stack, m: int, n: int, has_vectors: int, is_complete: int) -> None:
    """It gives V, where LAPACK gives the conjugate transpose."""

    def operands(chunk: _Stack) -> list[Any]:
        matrix, values, left, right, _ = chunk.arrays
        return [m, n, matrix, m, values, left, m, right, n]

    settings = _settings("GesvdjInfo")
    if stack.is_batched(max(m, n), _JACOBI_SIDE):
        return stack.with_workspace("gesvdjBatched", [has_vectors, *operands(stack)], [settings, stack.count])
    for one in stack.chunks(1):
        one.with_workspace("gesvdj", [has_vectors, 1 - is_complete, *operands(one)], [settings])


def _geqrf(stack: _Stack, m: int, n: int) -> None:
    for one in stack.chunks(1):
        (matrix, scales, info), length = one.arrays, c_int()
        one.solver("geqrf_bufferSize", m, n, matrix, m, byref(length))
        one.solver("geqrf", m, n, matrix, m, scales, one.workspace(length.value * one.dtype.itemsize), length, info)


def _geqrf_batched(stack: _Stack, m: int, n: int) -> None:
    stack.blas("geqrfBatched", m, n, stack.addresses(0), m, stack.addresses(1), byref(c_int()), stack.count)


def _orgqr(stack: _Stack, m: int, n: int, reflectors: int) -> None:
    for one in stack.chunks(1):
        scales, matrix, _ = one.arrays
        one.with_workspace("orgqr", [m, n, reflectors, matrix, m, scales])


# Each with the number of its arrays
ROUTINES: Mapping[str, tuple[Callable[..., None], int]] = {
    "potrf": (_potrf, 2),
    "potrs": (_potrs, 3),
    "trsm": (_trsm, 3),
    "getrf": (_getrf, 3),
    "getrs": (_getrs, 4),
    "matinv": (_matinv, 3),
    "syevd": (_syevd, 3),
    "gesvd": (_gesvd, 5),
    "geqrf": (_geqrf, 3),
    "geqrf_batched": (_geqrf_batched, 2),
    "orgqr": (_orgqr, 3),
}


def inner_loop(name: str, dtype: np.dtype[Any]) -> Any:
    routine, arrays = ROUTINES[name]

    def run(pointers: Any, dimensions: Any, steps: Any, data: Any) -> None:
        count, *integers = dimensions[: routine.__code__.co_argcount]
        size = max(min(_CHUNK_ELEMENTS // integers[0] ** 2, _CHUNK_MATRICES), 1)
        for chunk in _Stack(dtype, pointers[:arrays], steps[:arrays], count).chunks(
            count if routine is _matinv else size
        ):
            routine(chunk, *integers)

    return libraries.as_inner_loop(run)
