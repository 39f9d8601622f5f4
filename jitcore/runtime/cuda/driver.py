"""The CUDA driver, through ctypes, and the one GPU that the process uses."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import Structure, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from jitcore.runtime.platform import systems

LIBRARY = systems.HOST.cuda_driver
ORDINAL = 0  # among the visible devices
DLPACK_GPUS = (2, 13)  # DLPack's numbers for device memory and for managed memory
DEFAULT_STREAMS = (0, 1)  # the null stream, and the explicit name of the same one
RELAXED_CAPTURE = 2  # the mode in which a thread may use other streams while one is being captured
OUT_OF_MEMORY = 2

_CAPTURE_ERRORS = range(900, 909)
_NO_DEVICE = 100
_OLDEST_CAPABILITY = (7, 5)
_CAPABILITY_ATTRIBUTES = (75, 76)
_RELEASE_THRESHOLD = 4
_POOLED_FRACTION = 8  # of the device's memory may wait for reuse; other libraries need the rest
_EVENT_WITHOUT_TIMING = 2

_opening = threading.RLock()


class DeviceError(RuntimeError):
    """The GPU is missing or has failed, so this is neither a compiler's bug nor a reason to fall back."""


class _PoolProperties(Structure):
    _fields_ = (
        ("allocation_type", c_int),
        ("handle_types", c_int),
        ("location_type", c_int),
        ("location", c_int),
        ("reserved", ctypes.c_byte * 72),
    )


def open_library() -> Any:
    try:
        return ctypes.CDLL(LIBRARY)
    except OSError:
        raise DeviceError(f"no NVIDIA driver was found ({LIBRARY}): install one, or use device='cpu'") from None


class Gpu:
    """Its context is the primary one, which CuPy, PyTorch and JAX use too."""

    def __init__(self, library: Any) -> None:
        self.library, self.process = library, os.getpid()
        self.call("cuInit", 0)
        self.handle = self.ask(c_int, "cuDeviceGet", ORDINAL)
        self.capability = tuple(self.ask(c_int, "cuDeviceGetAttribute", k, self.handle) for k in _CAPABILITY_ATTRIBUTES)
        if self.capability < _OLDEST_CAPABILITY:
            raise DeviceError(f"{self.describe()} is too old: jitcore needs compute capability 7.5 or later")

    def error(self, status: int) -> Exception:
        if status == OUT_OF_MEMORY:
            return MemoryError("the GPU is out of memory: free some of its arrays, or work on smaller pieces")
        if status == _NO_DEVICE:
            return DeviceError("the NVIDIA driver found no GPU: check CUDA_VISIBLE_DEVICES, or use device='cpu'")
        if status in _CAPTURE_ERRORS:
            return DeviceError("a jitted function cannot be captured into a CUDA graph: call it outside the capture")
        if self.process != os.getpid():
            return DeviceError("a forked process cannot use its parent's GPU: start workers with the 'spawn' method")
        text = c_char_p()
        self.library.cuGetErrorString(status, byref(text))
        return DeviceError(f"the NVIDIA driver failed with error {status}: {(text.value or b'unknown').decode()}")

    def call(self, name: str, *args: Any) -> None:
        if status := getattr(self.library, name)(*args):
            raise self.error(status)

    def ask(self, type: Any, name: str, *args: Any) -> int:
        """Call a function that gives its answer through its first parameter."""
        answer = type()
        self.call(name, byref(answer), *args)
        return int(answer.value)

    def address_of(self, name: str) -> int:
        return ctypes.cast(getattr(self.library, name), c_void_p).value or 0

    @property
    def memory(self) -> int:
        return self.ask(c_size_t, "cuDeviceTotalMem_v2", self.handle)

    @property
    def cuda_version(self) -> tuple[int, int]:
        """The newest that the driver supports."""
        major, rest = divmod(self.ask(c_int, "cuDriverGetVersion"), 1000)
        return major, rest // 10

    def describe(self) -> str:
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), self.handle)
        capability, cuda = (".".join(map(str, version)) for version in (self.capability, self.cuda_version))
        return f"{name.value.decode()} ({self.memory / 2**30:.0f} GiB, compute capability {capability}, CUDA {cuda})"

    @functools.cached_property
    def context(self) -> c_void_p:
        return c_void_p(self.ask(c_void_p, "cuDevicePrimaryCtxRetain", self.handle))

    @functools.cached_property
    def pool(self) -> c_void_p:
        """Our own, so that its settings do not touch other libraries."""
        return self._new_pool()

    @functools.cached_property
    def workspace_pool(self) -> c_void_p:
        """Apart from that of arrays, whose freed memory another library's stream may still be reading."""
        return self._new_pool()

    def _new_pool(self) -> c_void_p:
        properties = _PoolProperties(allocation_type=1, location_type=1, location=ORDINAL)  # pinned, on a device
        with self.current():
            pool = c_void_p(self.ask(c_void_p, "cuMemPoolCreate", byref(properties)))
            self.call(
                "cuMemPoolSetAttribute", pool, _RELEASE_THRESHOLD, byref(c_uint64(self.memory // _POOLED_FRACTION))
            )
        return pool

    @contextmanager
    def current(self) -> Iterator[None]:
        self.call("cuCtxPushCurrent_v2", self.context)
        try:
            yield
        finally:
            self.library.cuCtxPopCurrent_v2(byref(c_void_p()))

    @contextmanager
    def releasing(self) -> Iterator[None]:
        """For a finalizer, which may run in the middle of another library's capture into a graph."""
        mode = c_int(RELAXED_CAPTURE)
        with self.current():
            self.call("cuThreadExchangeStreamCaptureMode", byref(mode))
            try:
                yield
            finally:
                self.library.cuThreadExchangeStreamCaptureMode(byref(mode))

    def new_event(self) -> c_void_p:
        with self.current():
            return c_void_p(self.ask(c_void_p, "cuEventCreate", _EVENT_WITHOUT_TIMING))

    def run(self, name: str, *args: Any) -> None:
        """Call a function that needs the context."""
        with self.current():
            self.call(name, *args)

    def synchronize(self) -> None:
        self.run("cuStreamSynchronize", None)

    def order(self, first: int, then: int) -> None:
        """Make the default stream wait for what has been queued on another, or the reverse. The host does not wait."""
        with self.current():
            is_capturing = c_int()
            self.call("cuStreamIsCapturing", c_void_p(first or then), byref(is_capturing))
            if is_capturing.value:  # this is found before anything is queued, so the capture can go on
                raise self.error(_CAPTURE_ERRORS[0])
            event = c_void_p(self.ask(c_void_p, "cuEventCreate", _EVENT_WITHOUT_TIMING))
            try:
                self.call("cuEventRecord", event, c_void_p(first))
                self.call("cuStreamWaitEvent", c_void_p(then), event, 0)
            finally:
                self.library.cuEventDestroy_v2(event)


@functools.cache
def _open() -> Gpu:
    return Gpu(open_library())


def gpu() -> Gpu:
    with _opening:
        return _open()


def summary() -> str:
    try:
        return gpu().describe()
    except DeviceError as error:
        return str(error).partition(":")[0]
