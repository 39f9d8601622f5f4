"""DLPack capsules for device memory. NumPy knows the format but not the device, so it writes all but that field."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, Structure, c_int32, c_int64, c_size_t, c_uint8, c_uint16
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime.cuda.device_views import DeviceMemory, device_view
from jitcore.runtime.cuda.driver import DLPACK_GPUS, ORDINAL
from jitcore.runtime.platform.cpython_layout import python_function

CUDA = DLPACK_GPUS[0]
LEGACY_STREAM = 1

_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_contents = python_function("PyCapsule_GetPointer", c_size_t, ctypes.py_object, ctypes.c_char_p)


class _Tensor(Structure):
    _fields_ = (
        ("data", c_size_t),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_size_t),
    )


def _tensor_in(capsule: object) -> _Tensor:
    return _Tensor.from_address(_contents(capsule, b"dltensor"))


def read(array: Any) -> NDArray[Any]:
    """A device view, whose data is ready for work on the default stream. It keeps the capsule, unconsumed."""
    capsule = array.__dlpack__(stream=LEGACY_STREAM)
    tensor = _tensor_in(capsule)
    if tensor.code not in _KINDS or tensor.lanes != 1:
        raise TypeError(f"NumPy has no dtype like {getattr(array, 'dtype', 'that of this array')}: convert it first")
    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    strides = [step * dtype.itemsize for step in tensor.strides[: tensor.rank]] if tensor.strides else None
    shape = tensor.shape[: tensor.rank] if tensor.rank else ()
    made = device_view(array, tensor.data + tensor.byte_offset, shape, dtype, strides)
    cast(DeviceMemory, made.base).capsule = capsule
    return made


def write(array: NDArray[Any]) -> object:
    """A capsule for a writeable device view, which it keeps alive."""
    capsule = array.__dlpack__()
    tensor = _tensor_in(capsule)
    tensor.device_type, tensor.device_id = CUDA, ORDINAL
    return capsule
