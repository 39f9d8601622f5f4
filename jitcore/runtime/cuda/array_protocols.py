"""How each library's GPU arrays become device views, and device views its arrays. Neither way copies the data."""

from __future__ import annotations

import functools
import importlib
import sys
from ctypes import byref, c_int, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime import tensors
from jitcore.runtime.cuda import dlpack
from jitcore.runtime.cuda.device_array import DeviceArray, download, upload
from jitcore.runtime.cuda.device_views import address_of, device_view, holder_of
from jitcore.runtime.cuda.driver import DEFAULT_STREAMS, DLPACK_GPUS, ORDINAL, gpu
from jitcore.runtime.cuda.structs import LOANS

_DEVICE_OF_POINTER = 9


def _require_our_device(ordinal: int) -> None:
    if ordinal != ORDINAL:
        raise ValueError(
            f"an argument is on GPU {ordinal}, but jitcore runs on GPU {ORDINAL}: "
            "move it there, or choose the GPU with CUDA_VISIBLE_DEVICES"
        )


class Library:
    """Any array with DLPack or the CUDA array interface. Its results are arrays of our own."""

    frees_at_once = False  # it may reuse an array's memory without waiting for work that others have queued

    def read(self, array: Any) -> NDArray[Any] | None:
        """A device view whose `base.holder` is the array, or None if that is not on a GPU."""
        if hasattr(array, "__dlpack_device__"):
            kind, ordinal = array.__dlpack_device__()
            if kind not in DLPACK_GPUS:
                return None
            _require_our_device(ordinal)
            return dlpack.read(array)
        described = array.__cuda_array_interface__
        if described.get("mask") is not None:
            raise TypeError("masked arrays are not supported on the GPU")
        (address, readonly), ordinal = described["data"], c_int(ORDINAL)
        if address:
            gpu().run("cuPointerGetAttribute", byref(ordinal), _DEVICE_OF_POINTER, c_void_p(address))
        _require_our_device(ordinal.value)
        if (stream := described.get("stream") or 0) not in DEFAULT_STREAMS:
            gpu().order(stream, 0)
        made = device_view(array, address, described["shape"], np.dtype(described["typestr"]), described.get("strides"))
        made.flags.writeable = not readonly
        return made

    def stream(self) -> int:
        """The one on which the caller's work is being queued."""
        return 0

    def make(self, array: NDArray[Any]) -> Any:
        return DeviceArray(array)

    def note_write(self, array: Any) -> None:
        """The array's elements are changed behind the library's back."""


class _Foreign(Library):
    """A library whose allocator is not known to follow its streams."""

    frees_at_once = True


class _Own(Library):
    def read(self, array: DeviceArray) -> NDArray[Any]:
        described = array._array
        made = device_view(array, address_of(described), described.shape, described.dtype, described.strides)
        if not described.flags.writeable:
            made.flags.writeable = False
        return made


class _CuPy(Library):
    def __init__(self) -> None:
        cupy = sys.modules["cupy"]
        self.ndarray, self.current_stream = cupy.ndarray, cupy.cuda.get_current_stream
        self.pointer, self.memory = cupy.cuda.MemoryPointer, cupy.cuda.UnownedMemory

    def read(self, array: Any) -> NDArray[Any]:
        data = array.data
        _require_our_device(data.device_id)
        return device_view(array, data.ptr, array.shape, array.dtype, array.strides)

    def stream(self) -> int:
        return int(self.current_stream(ORDINAL).ptr)

    def make(self, array: NDArray[Any]) -> Any:
        LOANS.exist = True
        memory = self.pointer(self.memory(address_of(array), array.nbytes, array, ORDINAL), 0)
        return self.ndarray(array.shape, array.dtype, memory, array.strides)


class _Torch(Library):
    def __init__(self) -> None:
        torch = self.torch = sys.modules["torch"]
        names = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
        self.dtypes = {getattr(torch, name): np.dtype(name) for name in names.split() if hasattr(torch, name)}
        # The public way builds a Stream object, which takes as long as a launch.
        self.raw_stream = getattr(
            torch._C, "_cuda_getCurrentRawStream", lambda k: torch.cuda.current_stream(k).cuda_stream
        )

    def read(self, array: Any) -> NDArray[Any] | None:
        if not array.is_cuda:
            return None
        address = tensors.address_of_plain(array)
        _require_our_device(array.get_device())
        if (dtype := self.dtypes.get(array.dtype)) is None:
            raise TypeError(f"NumPy has no dtype like {array.dtype}: convert it first")
        if array.is_neg() or (dtype.kind == "c" and array.is_conj()):
            raise TypeError("this tensor is negated or conjugated lazily: pass tensor.resolve_conj().resolve_neg()")
        strides = None if array.is_contiguous() else [step * dtype.itemsize for step in array.stride()]
        return device_view(array, address, array.shape, dtype, strides)

    def stream(self) -> int:
        return int(self.raw_stream(ORDINAL))

    def make(self, array: NDArray[Any]) -> Any:
        # A tensor can neither step backwards nor be read-only.
        fits = array.flags.writeable and min(array.strides, default=0) >= 0
        if fits and isinstance(holder := holder_of(array), self.torch.Tensor):
            known = tensors.view_of(holder, array, address_of(array))
            if known is not None:
                return known
        return self.torch.from_dlpack(dlpack.write(array if fits else upload(download(array).copy())))

    def note_write(self, array: Any) -> None:
        tensors.note_write(array)


class _Jax(_Foreign):
    def read(self, array: Any) -> NDArray[Any] | None:
        if (made := super().read(array)) is not None:
            made.flags.writeable = False
        return made

    def make(self, array: NDArray[Any]) -> Any:
        """JAX takes only dense, aligned arrays that never change."""
        may_change = _library_holding(array) not in (None, self)
        if may_change or not array.flags.c_contiguous or address_of(array) % 16:
            array = upload(download(array).copy())
        shared = device_view(array, address_of(array), array.shape, array.dtype, None)
        return importlib.import_module("jax.dlpack").from_dlpack(DeviceArray(shared))


_OWN, _FOREIGN = _Own(), _Foreign()
_named = functools.cache(lambda library: library())


@functools.cache
def library_of(cls: type) -> Library | None:
    """The library of a class whose instances may be on a GPU."""
    if cls is DeviceArray:
        return _OWN
    if issubclass(cls, np.ndarray) or not (
        hasattr(cls, "__dlpack_device__") or hasattr(cls, "__cuda_array_interface__")
    ):
        return None
    packages = {base.__module__.partition(".")[0] for base in cls.__mro__}
    known = [library for name, library in (("cupy", _CuPy), ("torch", _Torch), ("jaxlib", _Jax)) if name in packages]
    return _named(known[0]) if known else _FOREIGN


def note_write(view: NDArray[Any]) -> None:
    """Tell the library whose array this is, if it is one of a library's."""
    if library := _library_holding(view):
        library.note_write(holder_of(view))


def _library_holding(view: NDArray[Any]) -> Library | None:
    cls: type = type(holder_of(view))
    return library_of(cls)
