"""The functions of CPython's and NumPy's C APIs that native code calls, and a few helpers over them."""

from __future__ import annotations

from jitcore.runtime.platform.cpython_layout import PyObject, PyTuple
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import Ref, extern, symbol
from jitcore.toolchain.types import F64, I32, I64, PTR, VOID

# These two accept null, and know each version's rules for immortal objects.
incref = extern("Py_IncRef", VOID, PTR)
decref = extern("Py_DecRef", VOID, PTR)

PyBool_FromLong = extern("PyBool_FromLong", PTR, I64)
PyComplex_FromDoubles = extern("PyComplex_FromDoubles", PTR, F64, F64)
PyDict_GetItemWithError = extern("PyDict_GetItemWithError", PTR, PTR, PTR)
PyErr_CheckSignals = extern("PyErr_CheckSignals", I32)
PyErr_Clear = extern("PyErr_Clear", VOID)
PyErr_ExceptionMatches = extern("PyErr_ExceptionMatches", I32, PTR)
PyErr_Fetch = extern("PyErr_Fetch", VOID, PTR, PTR, PTR)
PyErr_NormalizeException = extern("PyErr_NormalizeException", VOID, PTR, PTR, PTR)
PyErr_Occurred = extern("PyErr_Occurred", PTR)
PyEval_RestoreThread = extern("PyEval_RestoreThread", VOID, PTR)
PyEval_SaveThread = extern("PyEval_SaveThread", PTR)
PyException_SetTraceback = extern("PyException_SetTraceback", I32, PTR, PTR)
PyFloat_FromDouble = extern("PyFloat_FromDouble", PTR, F64)
PyLong_AsLongLongAndOverflow = extern("PyLong_AsLongLongAndOverflow", I64, PTR, PTR)
PyLong_AsVoidPtr = extern("PyLong_AsVoidPtr", PTR, PTR)
PyLong_FromLongLong = extern("PyLong_FromLongLong", PTR, I64)
PyObject_Call = extern("PyObject_Call", PTR, PTR, PTR, PTR)
PyObject_CallOneArg = extern("PyObject_CallOneArg", PTR, PTR, PTR)
PyObject_GetAttr = extern("PyObject_GetAttr", PTR, PTR, PTR)
PyObject_RichCompareBool = extern("PyObject_RichCompareBool", I32, PTR, PTR, I32)
PyObject_Size = extern("PyObject_Size", I64, PTR)
PyObject_Vectorcall = extern("PyObject_Vectorcall", PTR, PTR, PTR, I64, PTR)
PySequence_Tuple = extern("PySequence_Tuple", PTR, PTR)
PyThread_get_thread_ident = extern("PyThread_get_thread_ident", I64)
PyTuple_New = extern("PyTuple_New", PTR, I64)
PyType_GetFlags = extern("PyType_GetFlags", I64, PTR)
PyType_Lookup = extern("_PyType_Lookup", PTR, PTR, PTR)  # borrowed, and never raises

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
