"""The functions of CPython's and NumPy's C APIs that native code calls, and a few helpers over them."""

from __future__ import annotations

import ctypes

from jitcore.runtime.platform.cpython_layout import FREE_THREADED, PyCell, PyList, PyObject, PyTuple
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import Ref, extern, load_word, symbol
from jitcore.toolchain.types import F64, I32, I64, PTR, U64, VOID, of

_LONG = of("i", 8 * ctypes.sizeof(ctypes.c_long), 1)  # 32 bits on Windows

# These two accept null, and know each version's rules for immortal objects.
incref = extern("Py_IncRef", VOID, PTR)
decref = extern("Py_DecRef", VOID, PTR)

PyCapsule_GetName = extern("PyCapsule_GetName", PTR, PTR)
PyCapsule_GetPointer = extern("PyCapsule_GetPointer", PTR, PTR, PTR)
PyComplex_FromDoubles = extern("PyComplex_FromDoubles", PTR, F64, F64)
PyErr_CheckSignals = extern("PyErr_CheckSignals", I32)
PyErr_Clear = extern("PyErr_Clear", VOID)
PyErr_ExceptionMatches = extern("PyErr_ExceptionMatches", I32, PTR)
PyErr_Fetch = extern("PyErr_Fetch", VOID, PTR, PTR, PTR)
PyErr_NormalizeException = extern("PyErr_NormalizeException", VOID, PTR, PTR, PTR)
PyErr_Occurred = extern("PyErr_Occurred", PTR)
PyErr_Restore = extern("PyErr_Restore", VOID, PTR, PTR, PTR)
PyEval_RestoreThread = extern("PyEval_RestoreThread", VOID, PTR)
PyEval_SaveThread = extern("PyEval_SaveThread", PTR)
PyException_SetTraceback = extern("PyException_SetTraceback", I32, PTR, PTR)
PyFloat_FromDouble = extern("PyFloat_FromDouble", PTR, F64)
PyList_New = extern("PyList_New", PTR, I64)
PyLong_AsLongLongAndOverflow = extern("PyLong_AsLongLongAndOverflow", I64, PTR, PTR)
PyLong_FromLongLong = extern("PyLong_FromLongLong", PTR, I64)
PyObject_Call = extern("PyObject_Call", PTR, PTR, PTR, PTR)
PyObject_CallOneArg = extern("PyObject_CallOneArg", PTR, PTR, PTR)
PyObject_GetAttr = extern("PyObject_GetAttr", PTR, PTR, PTR)
PyObject_RichCompareBool = extern("PyObject_RichCompareBool", I32, PTR, PTR, I32)
PyObject_Size = extern("PyObject_Size", I64, PTR)
PyObject_Vectorcall = extern("PyObject_Vectorcall", PTR, PTR, PTR, I64, PTR)
PyObject_VectorcallMethod = extern("PyObject_VectorcallMethod", PTR, PTR, PTR, I64, PTR)
PySequence_InPlaceConcat = extern("PySequence_InPlaceConcat", PTR, PTR, PTR)
PySequence_Tuple = extern("PySequence_Tuple", PTR, PTR)
PyTuple_New = extern("PyTuple_New", PTR, I64)
PyType_GetFlags = extern("PyType_GetFlags", _LONG, PTR)

PyArray_NewFromDescr = extern("PyArray_NewFromDescr", PTR, PTR, PTR, I32, PTR, PTR, PTR, I32, PTR)
PyArray_Scalar = extern("PyArray_Scalar", PTR, PTR, PTR, PTR)
PyArray_SetBaseObject = extern("PyArray_SetBaseObject", I32, PTR, PTR)


def type_of(obj: Val) -> Val:
    return Ref(PyObject, obj)["type"]


def has_type(obj: Val, type_symbol: str) -> Val:
    """Whether the object's exact type is the one that the C API calls `type_symbol`."""
    return type_of(obj).eq(symbol(obj.fn, type_symbol))


def tuple_items(obj: Val) -> Val:
    return Ref(PyTuple, obj).address("items")


def none(fn: Function) -> Val:
    return symbol(fn, "_Py_NoneStruct")


def new_reference(obj: Val) -> Val:
    incref(obj.fn, obj)
    return obj


def new_bool(truth: Val) -> Val:
    return truth.fn.call("PyBool_FromLong", PTR, truth.ne(0).to(_LONG))


def thread_ident(fn: Function) -> Val:
    return fn.call("PyThread_get_thread_ident", of("u", _LONG.bits, 1)).to(I64)


def has_one_reference(obj: Val) -> Val:
    if FREE_THREADED:
        return obj.fn.call("PyUnstable_Object_IsUniquelyReferenced", I32, obj).ne(0)
    return Ref(PyObject, obj)["refcount"].eq(1)


# Looking into what another thread may change. Each of these gives an object or null, which is good until `let_go`.
# Under the GIL it is only borrowed. Without the GIL it could be freed at any moment, so it is a new reference.


def dict_item(mapping: Val, key: Val) -> Val:
    """Null may come with an exception, from comparing keys."""
    fn = mapping.fn
    if not FREE_THREADED:
        return fn.call("PyDict_GetItemWithError", PTR, mapping, key)
    found = fn.stack("ptr")
    fn.call("PyDict_GetItemRef", I32, mapping, key, found)
    return found.load(PTR)


def list_item(items: Val, index: Val) -> Val:
    fn, found = items.fn, items.fn.variable(items.coerce(0))
    with fn.when(index.to(U64) < Ref(PyList, items)["size"]):
        if FREE_THREADED:
            found.set(fn.call("PyList_GetItemRef", PTR, items, index))
            with fn.when(found.get().eq(0), rarely=True):  # the list has just shrunk
                PyErr_Clear(fn)
        else:
            found.set(load_word(Ref(PyList, items)["items"], index, PTR))
    return found.get()


def cell_contents(cell: Val) -> Val:
    return cell.fn.call("PyCell_Get", PTR, cell) if FREE_THREADED else Ref(PyCell, cell)["contents"]


def class_member(cls: Val, name: Val) -> Val:
    return cls.fn.call("_PyType_LookupRef" if FREE_THREADED else "_PyType_Lookup", PTR, cls, name)


def let_go(found: Val) -> None:
    if FREE_THREADED:
        decref(found.fn, found)
