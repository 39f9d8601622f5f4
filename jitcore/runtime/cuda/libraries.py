"""What the bindings of NVIDIA's libraries share. A library is opened when a program first calls it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import threading
from collections.abc import Callable, Iterator
from ctypes import POINTER, byref, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from jitcore.runtime.cuda.driver import DeviceError, gpu
from jitcore.runtime.platform.cpython_layout import immortal

FAILED = -1  # the status of a call whose exception is in `pending`
pending = threading.local()

DATA_TYPES = {"f": 0, "d": 1, "F": 4, "D": 5}  # CUDA's number for each dtype

_ALLOC_FAILED = {"cuBLAS": 3, "cuSOLVER": 2, "cuFFT": 2}
NEEDED_FOR = {
    "cuBLAS": "matrix products and linear algebra",
    "cuSOLVER": "factorisations and linear systems",
    "cuFFT": "Fourier transforms of varying lengths",
}
_MAJOR_VERSION = 0  # among a library's properties
_Words = POINTER(c_int64)
_Loop = ctypes.CFUNCTYPE(None, _Words, _Words, _Words, _Words)

_using = threading.Lock()  # held by the inner loops that are written in Python, which share their handles


@functools.cache
def path_of(name: str) -> str:
    try:
        return str(importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib(name.lower()).abs_path)
    except (ImportError, RuntimeError):
        package = f"nvidia-{name.lower()}"
        raise DeviceError(
            f"{NEEDED_FOR[name]} on the GPU need {name}: "
            f"pip install cuda-pathfinder {package} (or {package}-cu12, with a driver before 580)"
        ) from None


def summary(name: str) -> str:
    try:
        return path_of(name)
    except DeviceError:
        return "not found"


def check(name: str, status: int) -> None:
    if status == _ALLOC_FAILED[name]:
        raise MemoryError(f"the GPU has too little memory left for {name}")
    if status:
        raise DeviceError(f"{name} failed with status {status}")


@functools.cache
def load_cublas() -> Any:
    library = ctypes.CDLL(path := path_of("cuBLAS"))
    major, supported = c_int(), gpu().cuda_version[0]
    check("cuBLAS", library.cublasGetProperty(_MAJOR_VERSION, byref(major)))
    if major.value > supported:
        raise DeviceError(
            f"{path} is for CUDA {major.value}, but the NVIDIA driver supports only CUDA {supported}: "
            "update the driver, or for CUDA 12 uninstall nvidia-cublas and install nvidia-cublas-cu12"
        )
    return library


@functools.cache
def open_cublas(user: str = "solvers") -> tuple[Any, c_void_p]:
    """The library, and a handle for each user, which sees to it that one thread has it at a time."""
    library, handle = load_cublas(), c_void_p()
    check("cuBLAS", library.cublasCreate_v2(byref(handle)))
    return library, handle


@functools.cache
def open_cusolver() -> tuple[Any, c_void_p]:
    library, handle = ctypes.CDLL(path_of("cuSOLVER")), c_void_p()
    load_cublas()  # which it is built on, and whose version is CUDA's
    check("cuSOLVER", library.cusolverDnCreate(byref(handle)))
    return library, handle


@functools.cache
def open_cufft() -> Any:
    return ctypes.CDLL(path_of("cuFFT"))


@contextlib.contextmanager
def workspace(size: int) -> Iterator[c_void_p]:
    """Device memory. The stream orders its release after its use."""
    device = gpu()
    memory = c_void_p(device.ask(c_void_p, "cuMemAllocFromPoolAsync", c_size_t(size + 1), device.workspace_pool, None))
    try:
        yield memory
    finally:
        device.library.cuMemFreeAsync(memory, None)


def as_inner_loop(function: Callable[[Any, Any, Any, Any], None]) -> Any:
    """A native function with the signature of a gufunc's inner loop. The second word of its data takes the status."""

    def loop(pointers: Any, dimensions: Any, steps: Any, data: Any) -> None:
        try:
            with _using:
                function(pointers, dimensions, steps, data)
        except BaseException as error:  # ctypes would print it and carry on
            pending.error, data[1] = error, FAILED

    return _Loop(loop)


def address_of(function: Any) -> int:
    """That of a native function, which is then never freed."""
    immortal(function)
    return ctypes.cast(function, c_void_p).value or 0
