"""C function pointers to jitted functions.

The pointer leads to machine code that takes the GIL, boxes its arguments and goes to the function's native entry
point. Guards are therefore checked as on any call, and no Python code runs once a program has been compiled.
"""

from __future__ import annotations

import contextlib
import ctypes
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jitcore.interop.c_signatures import Address, Number, Parameter, Signature, Vector
from jitcore.ir.types import DType
from jitcore.runtime.platform import cpython_api as py
from jitcore.runtime.platform import cpython_layout
from jitcore.toolchain import target
from jitcore.toolchain.builder import Function, Module, Val
from jitcore.toolchain.linker import Library
from jitcore.toolchain.routines import store_word, symbol
from jitcore.toolchain.types import F64, I32, I64, PTR, U8, U64, VOID, Type, from_dtype

_NAME, _CALLEE = "jitcore_cfunc", "jitcore_callee"


def function_pointer(callee: Callable[..., object], original: Callable[..., object], signature: Signature) -> Any:
    """A ctypes function, which keeps its code and `callee` alive. `callee` is the entry point for `original`."""
    _check_arity(original, len(signature.parameters))
    vectors = [x for x in signature.parameters if isinstance(x, Vector)]
    objects = {_CALLEE: callee} | {_dtype_symbol(vector.dtype): vector.dtype for vector in vectors}
    code = target.compile_object(str(_module(signature)), target.host())
    library = Library(code, [_NAME], cpython_layout.numpy_api() | {name: id(obj) for name, obj in objects.items()})
    result = None if signature.result is None else np.ctypeslib.as_ctypes_type(signature.result)
    pointer: Any = ctypes.CFUNCTYPE(result, *map(_ctype, signature.parameters))(library[_NAME])
    pointer._keep = library, objects
    return pointer


def _check_arity(function: Callable[..., object], count: int) -> None:
    """Reject a wrong number of parameters up front, since no exception can reach a C caller."""
    try:
        with contextlib.suppress(ValueError):  # a builtin may have no signature
            inspect.signature(function).bind(*range(count))
    except TypeError as error:
        raise TypeError(f"{function!r} cannot take the signature's {count} arguments: {error}") from None


def _ctype(parameter: Parameter) -> Any:
    if isinstance(parameter, Address):
        return ctypes.c_void_p
    element = np.ctypeslib.as_ctypes_type(parameter.dtype)
    return element if isinstance(parameter, Number) else ctypes.POINTER(element)


def _register(dtype: DType) -> Type:
    return U8 if dtype.kind == "b" else from_dtype(dtype)


def _dtype_symbol(dtype: DType) -> str:
    return f"jitcore_dtype_{dtype.char}"


def _module(signature: Signature) -> Module:
    module, dtype = Module(), signature.result
    # Compilers disagree on who extends a narrow result, so the whole register is filled.
    returned = VOID if dtype is None else from_dtype(dtype) if dtype.kind == "f" else I64
    types = [_register(x.dtype) if isinstance(x, Number) else PTR for x in signature.parameters]
    fn = module.define(_NAME, returned, types, export=True)
    gil, vector = fn.call("PyGILState_Ensure", I32), fn.stack(f"[{len(types)} x ptr]")

    def failed() -> Val:
        return py.PyErr_Occurred(fn).ne(0)

    named = dict(zip(signature.names, fn.args, strict=True))
    boxed = [_box(fn, x, parameter, named) for x, parameter in zip(fn.args, signature.parameters, strict=True)]
    for position, obj in enumerate(boxed):
        store_word(vector, position, obj)
    answer = fn.variable(fn.const(I64 if dtype is None else returned, 0))
    with fn.when(~failed()):
        result = py.PyObject_Vectorcall(fn, symbol(fn, _CALLEE), vector, len(boxed), 0)
        if dtype is not None:
            with fn.when(result.ne(0)):
                answer.set(_unbox(fn, result, dtype).to(returned))
        py.decref(fn, result)
    with fn.when(failed(), rarely=True):
        fn.call("PyErr_WriteUnraisable", VOID, symbol(fn, _CALLEE))
        answer.set(math.nan if returned.kind == "f" else 0)
    for obj in boxed:
        py.decref(fn, obj)
    fn.call("PyGILState_Release", VOID, gil)
    fn.ret(None if dtype is None else answer.get())
    return module


def _box(fn: Function, value: Val, parameter: Parameter, named: dict[str, Val]) -> Val:
    """A Python number or an ndarray, or null with an exception raised."""
    if isinstance(parameter, Vector):
        length, extents = parameter.length, fn.stack("i64")
        extents.store(fn.const(I64, length) if isinstance(length, int) else named[length].to(I64))
        dtype = py.new_reference(symbol(fn, _dtype_symbol(parameter.dtype)))
        flags = 0 if parameter.readonly else cpython_layout.ARRAY_WRITEABLE
        # Given a null pointer, NumPy would allocate memory and leave it uninitialised.
        extents.store(value.eq(0).select(0, extents.load(I64)))
        return py.PyArray_NewFromDescr(fn, symbol(fn, "PyArray_Type"), dtype, 1, extents, 0, value, flags, 0)
    kind = "u" if isinstance(parameter, Address) else parameter.dtype.kind
    if kind == "u":
        return fn.call("PyLong_FromUnsignedLongLong", PTR, value.to(U64))
    if kind == "f":
        return py.PyFloat_FromDouble(fn, value.to(F64))
    return py.new_bool(value) if kind == "b" else py.PyLong_FromLongLong(fn, value.to(I64))


def _unbox(fn: Function, result: Val, dtype: DType) -> Val:
    """An integer that is too wide for the type is cut, as in C."""
    if dtype.kind == "f":
        return fn.call("PyFloat_AsDouble", F64, result)
    if dtype.kind == "b":
        return fn.call("PyObject_IsTrue", I32, result)
    return fn.call("PyLong_AsUnsignedLongLongMask", U64, result).to(from_dtype(dtype))
