"""Device views: ndarrays whose data is at an address on the device.

They take device arrays through the guards, the tracer and boxing, all of which look only at an array's description.
Reading an element of one would crash, so none may reach the user or NumPy's functions.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime.platform.cpython_layout import PyArray, python_function

CAPSULE_NAME = "jitcore.device_memory"  # of the base of a result

_ORIGIN = 1  # a buffer cannot start at null
_DATA = PyArray.data.offset
_NAME = CAPSULE_NAME.encode()
_is_capsule = python_function("PyCapsule_IsValid", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
_word_at = ctypes.c_size_t.from_address


class DeviceMemory(ctypes.Array[ctypes.c_char]):
    """All addresses, as a buffer. It is the base of a device view, and keeps the real array alive as its `holder`."""

    __slots__ = ("address", "capsule", "holder")
    _type_, _length_ = ctypes.c_char, 2**62
    holder: Any
    capsule: object  # where the array came through DLPack
    address: int  # of the device view's first element


_all_memory = DeviceMemory.from_address


def device_view(
    holder: object, address: int, shape: Sequence[int], dtype: np.dtype[Any], strides: Sequence[int] | None
) -> NDArray[Any]:
    if not address and all(shape):
        raise TypeError(f"this {type(holder).__name__} has elements but no address on the GPU")
    memory: Any = _all_memory(_ORIGIN)
    memory.holder, memory.address = holder, address
    return np.ndarray(shape, dtype, memory, (address or 16) - _ORIGIN, strides)  # an empty array may have no address


def address_of(array: NDArray[Any]) -> int:
    return _word_at(id(array) + _DATA).value


def holder_of(view: NDArray[Any]) -> object:
    """The array whose memory this is. It is None for a result in memory of ours, and for an array on the host."""
    base: object = view.base
    return holder_of(base) if type(base) is np.ndarray else base.holder if type(base) is DeviceMemory else None


def is_device_view(x: object) -> bool:
    """Whether this is one for an argument, a view of that, or a result in memory of ours."""
    base: object = x.base if type(x) is np.ndarray else None
    return base is not None and (type(base) is DeviceMemory or bool(_is_capsule(base, _NAME)) or is_device_view(base))
