"""`to_device` and its arrays, for users who have no GPU library of their own, and copies to and from device views."""

from __future__ import annotations

from ctypes import c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import ArrayLike, DTypeLike, NDArray

from jitcore.runtime.calling.abi import DTYPES
from jitcore.runtime.cuda import dlpack, native
from jitcore.runtime.cuda.device_views import address_of, device_view
from jitcore.runtime.cuda.driver import DEFAULT_STREAMS, ORDINAL, gpu
from jitcore.runtime.cuda.structs import LOANS


class DeviceArray:
    """An array in the GPU's memory. Pass it to jitted functions or to other libraries; `np.asarray` copies it back."""

    __slots__ = ("_array",)

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array  # a device view

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    def __repr__(self) -> str:
        return f"<array of {self.dtype} with shape {self.shape} on the GPU>"

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (download(self._array),)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array on the GPU cannot become a NumPy array without a copy")
        return np.asarray(download(self._array), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        LOANS.exist = True
        described = self._array.__array_interface__
        return {key: described[key] for key in ("shape", "typestr", "data", "strides")} | {
            "stream": dlpack.LEGACY_STREAM,
            "version": 3,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, ORDINAL

    def __dlpack__(
        self, *, stream: int | None = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("this array can only be shared where it is: np.asarray gives a copy on the host")
        if stream is not None and stream not in (-1, *DEFAULT_STREAMS):
            gpu().order(0, stream)
        return dlpack.write(self._array, max_version)


def to_device(array: ArrayLike) -> DeviceArray:
    """Copy an array to the GPU. Jitted functions that are given such arrays run there, and leave results there.

    The result has `shape` and `dtype`. `np.asarray` copies it back, and CuPy, PyTorch and JAX take it without a copy.
    """
    if isinstance(array, DeviceArray):
        return array
    host = np.asarray(array)
    if host.dtype.newbyteorder("=") not in DTYPES:
        raise TypeError(f"an array of dtype {host.dtype} cannot go to the GPU: it must hold numbers or bools")
    return DeviceArray(upload(host))


def upload(host: NDArray[Any]) -> NDArray[Any]:
    """A device view for a dense copy, in the same memory order."""
    if not (host.flags.forc and host.dtype.isnative):
        host = host.astype(host.dtype.newbyteorder("="), order="K")
    made = device_view(*native.allocate(gpu(), host.nbytes), host.shape, host.dtype, host.strides)
    write_back(made, host)
    return made


def _span(array: NDArray[Any]) -> tuple[c_void_p, c_size_t]:
    low, high = byte_bounds(array)
    return c_void_p(low), c_size_t(high - low)


def download(array: NDArray[Any]) -> NDArray[Any]:
    """A copy of a device view's data, with the same strides."""
    if array.size == 0:
        return np.empty(array.shape, array.dtype)
    start, size = _span(array)
    memory = np.empty(size.value, np.uint8)
    gpu().run("cuMemcpyDtoH_v2", c_void_p(address_of(memory)), start, size)
    return np.ndarray(array.shape, array.dtype, memory, address_of(array) - (start.value or 0), array.strides)


def write_back(array: NDArray[Any], host: NDArray[Any]) -> None:
    """Copy to a device view from an array with the same strides, along with whatever lies between its elements."""
    if array.size:
        gpu().run("cuMemcpyHtoD_v2", _span(array)[0], *_span(host))
