"""The structs and constants of CPython and NumPy that native code relies on. `selfcheck` verifies them."""

from __future__ import annotations

import ctypes
import importlib
import sys
from collections.abc import Callable
from ctypes import Structure, c_char, c_char_p, c_int8, c_int32, c_int64, c_void_p, py_object
from typing import Any

METH_KEYWORDS, METH_FASTCALL = 0x2, 0x80
PY_EQ = 2
TPFLAGS_TUPLE_SUBCLASS = 1 << 26
ARRAY_OWNDATA, ARRAY_ALIGNED, ARRAY_WRITEABLE = 0x4, 0x100, 0x400
MAX_RANK = 64

FREE_THREADED = "free-threading" in sys.version  # the build, even while its GIL is switched on

# Without the GIL an object has two counts: that of the thread which owns it, and that of all the others.
_SPLIT_COUNT = (("owner", c_int64), ("flags_and_lock", c_int32), ("refcount", c_int32), ("shared_refcount", c_int64))
_HEAD = (*(_SPLIT_COUNT if FREE_THREADED else [("refcount", c_int64)]), ("type", c_void_p))


class PyObject(Structure):
    _fields_ = _HEAD


class PyScalar(Structure):
    """A Python float or complex, or any NumPy scalar that we read. Only a complex128 has the second word."""

    _fields_ = (*_HEAD, ("first", c_int64), ("second", c_int64))


class PyTuple(Structure):
    # Python 3.14 keeps a hash before the items.
    _hash_bytes = tuple.__basicsize__ - object.__basicsize__ - 8
    _fields_ = (*_HEAD, ("size", c_int64), ("hash", c_char * _hash_bytes), ("items", c_void_p * 0))


class PyList(Structure):
    _fields_ = (*_HEAD, ("size", c_int64), ("items", c_void_p))


class PyBytes(Structure):
    _fields_ = (*_HEAD, ("size", c_int64), ("hash", c_int64), ("data", c_int8 * 0))


class PyCell(Structure):
    _fields_ = (*_HEAD, ("contents", c_void_p))


class PyType(Structure):
    """`version` becomes 0 when the class or a base changes. The next look-up gives it a number never used before."""

    _fields_ = (
        *_HEAD,
        ("slots", c_void_p * 41),
        ("mro", c_void_p),
        ("bookkeeping", c_void_p * 4),
        ("version", c_int32),
    )


class PyModule(Structure):
    _fields_ = (*_HEAD, ("dict", c_void_p))


# The attributes that are plain fields of a function, in their order there. Null stands for None.
FUNCTION_FIELDS = {
    f"__{name}__": name
    for name in ("globals", "builtins", "name", "qualname", "code", "defaults", "kwdefaults", "closure")
}


class PyFunction(Structure):
    _fields_ = (*_HEAD, *((name, c_void_p) for name in FUNCTION_FIELDS.values()))


class PyMethodDef(Structure):
    _fields_ = (("name", c_void_p), ("function", c_void_p), ("flags", c_int32), ("doc", c_void_p))


class PyArray(Structure):
    _fields_ = (
        *_HEAD,
        ("data", c_void_p),
        ("rank", c_int32),
        ("extents", c_void_p),
        ("strides", c_void_p),
        ("base", c_void_p),
        ("dtype", c_void_p),
        ("flags", c_int32),
        ("weak_references", c_void_p),
        ("buffer_info", c_void_p),
        ("memory_handler", c_void_p),
    )


class PyDtype(Structure):
    _fields_ = (
        *_HEAD,
        ("scalar_type", c_void_p),
        ("kind", c_int8),
        ("character", c_int8),
        ("byteorder", c_int8),
        ("number", c_int32),
        ("flags", c_int64),
        ("itemsize", c_int64),
    )


class PyArrFuncs(Structure):
    """The start of a dtype's table of functions, which is part of NumPy's ABI."""

    _fields_ = (("others", c_void_p * 33), ("sort", c_void_p * 3), ("argsort", c_void_p * 3))


class PyUfunc(Structure):
    _fields_ = (
        *_HEAD,
        ("nin", c_int32),
        ("nout", c_int32),
        ("nargs", c_int32),
        ("identity", c_int32),
        ("functions", ctypes.POINTER(c_void_p)),
        ("data", ctypes.POINTER(c_void_p)),
        ("ntypes", c_int32),
        ("reserved", c_int32),
        ("name", c_char_p),
        ("types", ctypes.POINTER(c_int8)),
    )


class PyDataMemHandler(Structure):
    """An allocator for the data of arrays, as NEP 49 defines it."""

    _fields_ = (
        ("name", c_char * 127),
        ("version", c_int8),
        ("context", c_void_p),
        ("malloc", c_void_p),
        ("calloc", c_void_p),
        ("realloc", c_void_p),
        ("free", c_void_p),
    )


def python_function(name: str, result: Any, *params: Any) -> Callable[..., Any]:
    """A function of Python's C API. Its prototype is our own, since all libraries share `pythonapi`'s."""
    return ctypes.PYFUNCTYPE(result, *params)((name, ctypes.pythonapi))


def immortal(obj: object) -> int:
    """The address of an object that is never freed, since arrays and threads may outlast every module."""
    python_function("Py_IncRef", None, py_object)(obj)
    return id(obj)


def c_string(text: str) -> int:
    """The address of a string that is never freed."""
    return immortal(text.encode()) + PyBytes.data.offset


_NUMPY_API_SLOTS = {
    "PyArray_Type": 2,
    "PyArray_DescrFromType": 45,
    "PyArray_Scalar": 60,
    "PyArray_NewFromDescr": 94,
    "PyArray_SetBaseObject": 282,
    "PyArray_Partition": 296,
    "PyArray_ArgPartition": 297,
    "_PyDataType_GetArrFuncs": 365,
}


def numpy_api() -> dict[str, int]:
    """The addresses of what we use of NumPy's C API."""
    get_pointer = python_function("PyCapsule_GetPointer", ctypes.POINTER(c_void_p), py_object, c_char_p)
    table = get_pointer(importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API, None)
    return {name: table[slot] for name, slot in _NUMPY_API_SLOTS.items()}
