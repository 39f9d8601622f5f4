"""Checks that this Python and this NumPy lay out their objects as native code assumes."""

from __future__ import annotations

import ctypes
import importlib
import platform
import sys
from collections.abc import Iterator

import numpy as np

from jitcore.runtime.calling.abi import DTYPES
from jitcore.runtime.platform import cpython_layout as f
from jitcore.runtime.platform import systems
from jitcore.utils.locks import IMPORTING

_TESTED_PYTHONS = ((3, 11), (3, 15))

_Fact = tuple[str, object, object]  # a field's name, what it holds and what it should hold


def problems() -> list[str]:
    """Reasons why compiled code may not work in this process. Normally there are none."""
    if unusable := list(_unusable_platform()):
        return unusable  # reading objects' memory is not safe here
    facts = (*_python_facts(), *_class_facts(), *_numpy_facts())
    found = [f"{name} is not where jitcore expects it" for name, actual, wanted in facts if actual != wanted]
    return [*found, *(list(_untested_platform()) or _no_native_code())]


def _unusable_platform() -> Iterator[str]:
    if platform.python_implementation() != "CPython":
        yield f"jitcore needs CPython, not {platform.python_implementation()}"
    elif f.FREE_THREADED and sys.version_info < (3, 14):
        yield "jitcore needs version 3.14 or later of free-threaded Python"
    elif sys.maxsize < 2**32 or sys.byteorder != "little":
        yield "jitcore needs a 64-bit, little-endian processor"
    elif object.__basicsize__ != ctypes.sizeof(f.PyObject):
        yield "jitcore does not support this build of Python, whose objects have a larger header"


def _untested_platform() -> Iterator[str]:
    if sys.platform not in systems.SUPPORTED:
        yield f"jitcore runs on Linux, macOS and Windows, not on {sys.platform}"
    oldest, newest = _TESTED_PYTHONS
    if not oldest <= sys.version_info[:2] <= newest:
        yield f"jitcore is not tested on Python {platform.python_version()}"


def _no_native_code() -> Iterator[str]:
    try:
        with IMPORTING:
            importlib.import_module("llvmlite.binding")
    except (ImportError, OSError) as error:
        yield f"LLVM cannot be loaded ({' '.join(str(error).split())})"
    if not systems.HOST.may_generate_code():
        yield "this process is not allowed to make memory executable"


def _fields(struct: type[ctypes.Structure], obj: object, **wanted: object) -> Iterator[_Fact]:
    view = struct.from_address(id(obj))
    for name, value in wanted.items():
        yield f"{struct.__name__}.{name}", getattr(view, name), value


def _bytes_at(struct: type[ctypes.Structure], obj: object, field: str, wanted: bytes) -> _Fact:
    return f"{struct.__name__}.{field}", ctypes.string_at(id(obj) + getattr(struct, field).offset, len(wanted)), wanted


def _pointee(name: str, pointer: int, wanted: bytes, *, safe: bool) -> Iterator[_Fact]:
    """Follow a pointer only if the fields around it were right, as a wrong one would crash."""
    if safe:
        yield name, ctypes.string_at(pointer, len(wanted)), wanted


def _all_hold(facts: list[_Fact]) -> bool:
    return all(actual == wanted for _, actual, wanted in facts)


def _words(*values: int) -> bytes:
    return np.array(values, np.int64).tobytes()


def _python_facts() -> Iterator[_Fact]:
    item = object()

    def function(a: int = 1, *, b: int = 2) -> object:
        return item

    items, cells = [item], function.__closure__
    assert cells is not None
    yield from _fields(f.PyObject, items, type=id(list))
    before = f.PyObject.from_address(id(item)).refcount
    items.append(item)
    yield "PyObject.refcount", f.PyObject.from_address(id(item)).refcount, before + 1
    yield from _fields(f.PyTuple, (item, item), size=2)
    yield _bytes_at(f.PyTuple, (item, items), "items", _words(id(item), id(items)))
    yield "Py_TPFLAGS_TUPLE_SUBCLASS", [bool(t.__flags__ & f.TPFLAGS_TUPLE_SUBCLASS) for t in (tuple, list)], [1, 0]
    yield from (header := list(_fields(f.PyList, items, size=2)))
    yield from _pointee(
        "PyList.items", f.PyList.from_address(id(items)).items, _words(id(item)), safe=_all_hold(header)
    )
    yield _bytes_at(f.PyBytes, b"jitcore", "data", b"jitcore")
    yield _bytes_at(f.PyScalar, 1.5, "first", np.float64(1.5).tobytes())
    yield _bytes_at(f.PyScalar, 1.5 + 2j, "first", np.complex128(1.5 + 2j).tobytes())
    yield from _fields(f.PyCell, cells[0], contents=id(item))
    yield from _fields(f.PyModule, sys, dict=id(vars(sys)))
    yield from _fields(f.PyFunction, function, **{n: id(getattr(function, a)) for a, n in f.FUNCTION_FIELDS.items()})


def _class_facts() -> Iterator[_Fact]:
    class Base:
        value = 0

    class Derived(Base):
        pass

    struct = f.PyType.from_address(id(Derived))
    yield "PyType.mro", struct.mro, id(Derived.__mro__)
    Base.value = Derived.value + 1
    yield "PyType.version after a change", struct.version, 0
    yield "PyType.version after a look-up", (Derived.value, struct.version != 0), (1, True)


def _numpy_facts() -> Iterator[_Fact]:
    yield "PyArray_Type", f.numpy_api()["PyArray_Type"], id(np.ndarray)
    base = np.zeros((3, 5), np.int16)
    view = base[1:, ::2]
    data = view.__array_interface__["data"][0]
    wanted = {"data": data, "rank": 2, "base": id(base), "dtype": id(view.dtype), "memory_handler": None}
    yield from (header := list(_fields(f.PyArray, view, flags=f.ARRAY_ALIGNED | f.ARRAY_WRITEABLE, **wanted)))
    struct, safe = f.PyArray.from_address(id(view)), _all_hold(header)
    yield from _pointee("PyArray.extents", struct.extents, _words(*view.shape), safe=safe)
    yield from _pointee("PyArray.strides", struct.strides, _words(*view.strides), safe=safe)
    owning = f.PyArray.from_address(id(base))
    yield "NPY_ARRAY_OWNDATA", bool(owning.flags & f.ARRAY_OWNDATA), True
    if safe:
        is_capsule = f.python_function("PyCapsule_IsValid", ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p)
        yield "PyArray.memory_handler", is_capsule(owning.memory_handler, b"mem_handler"), 1

    swapped = np.dtype(">u4")
    yield from _fields(f.PyDtype, swapped, kind=ord("u"), byteorder=ord(">"), number=swapped.num, itemsize=4)
    for dtype in DTYPES:
        name, *values = _bytes_at(f.PyScalar, dtype.type(1), "first", np.ones(1, dtype).tobytes())
        yield f"{name} of {dtype.type.__name__}", values[0], values[1]

    yield from (header := list(_fields(f.PyUfunc, np.matmul, nin=2, nout=1, nargs=3, ntypes=np.matmul.ntypes)))
    if _all_hold(header):
        first_loop = [np.dtype(character).num for character in np.matmul.types[0].replace("->", "")]
        yield "PyUfunc.types", f.PyUfunc.from_address(id(np.matmul)).types[:3], first_loop
