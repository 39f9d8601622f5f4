"""DLPack capsules for device memory. NumPy knows the format but not the device, so it writes all but that field."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, Structure, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime.cuda.device_views import DeviceMemory, device_view
from jitcore.runtime.cuda.driver import DLPACK_GPUS, ORDINAL
from jitcore.runtime.cuda.structs import LOANS
from jitcore.runtime.platform.cpython_layout import python_function

CUDA = DLPACK_GPUS[0]
LEGACY_STREAM = 1

_VERSION = (1, 0)
_READ_ONLY, _IS_COPIED = 1, 2
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_name = python_function("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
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


class _Versioned(Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_size_t),
        ("deleter", c_size_t),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


def _unpack(capsule: object) -> tuple[_Tensor, int]:
    """The tensor and its flags. Capsules from before version 1 have none."""
    if _name(capsule) == b"dltensor":
        return _Tensor.from_address(_contents(capsule, b"dltensor")), 0
    managed = _Versioned.from_address(_contents(capsule, b"dltensor_versioned"))
    if managed.major != _VERSION[0]:
        raise TypeError(f"this array comes in version {managed.major} of DLPack, which jitcore cannot read")
    return managed.tensor, managed.flags


def read(array: Any) -> NDArray[Any]:
    """A device view, whose data is ready for work on the default stream. It keeps the capsule, unconsumed."""
    try:
        capsule = array.__dlpack__(stream=LEGACY_STREAM, max_version=_VERSION)
    except TypeError:  # which is how an older library says that it has no versions
        capsule = array.__dlpack__(stream=LEGACY_STREAM)
    tensor, flags = _unpack(capsule)
    if tensor.code not in _KINDS or tensor.lanes != 1:
        raise TypeError(f"NumPy has no dtype like {getattr(array, 'dtype', 'that of this array')}: convert it first")
    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    strides = [step * dtype.itemsize for step in tensor.strides[: tensor.rank]] if tensor.strides else None
    shape = tensor.shape[: tensor.rank] if tensor.rank else ()
    made = device_view(array, tensor.data + tensor.byte_offset, shape, dtype, strides)
    cast(DeviceMemory, made.base).capsule = capsule
    if flags & (_READ_ONLY | _IS_COPIED):  # a write to a copy would be lost
        made.flags.writeable = False
    return made


def write(array: NDArray[Any], max_version: tuple[int, int] | None = None) -> object:
    """A capsule that keeps a device view alive. Only a versioned one can say that it is read-only."""
    LOANS.exist = True
    capsule = array.__dlpack__(max_version=max_version)
    tensor, _ = _unpack(capsule)
    tensor.device_type, tensor.device_id = CUDA, ORDINAL
    return capsule
