"""Compiles the support module, or takes it from a cache, and links it: once in a process."""

from __future__ import annotations

import ctypes
import mmap
from typing import Any, Protocol

from jitcore.errors import CompileError
from jitcore.runtime.calling.abi import UnexpectedResult
from jitcore.runtime.native import allocator, calls, context, pending_errors, thread_pool
from jitcore.runtime.native.state import STATE, STATE_SYMBOL
from jitcore.runtime.platform import cpython_layout, selfcheck
from jitcore.toolchain.builder import Module
from jitcore.toolchain.linker import Library
from jitcore.toolchain.target import compile_verbatim, host
from jitcore.utils.locks import COMPILING

FOR_PROGRAMS = (
    context.jc_allocate,
    context.jc_retain,
    context.jc_release,
    context.jc_pin,
    context.jc_fail,
    calls.jc_call,
    calls.jc_return,
    pending_errors.jc_check_error,
    thread_pool.jc_poll,
    thread_pool.jc_parallel,
)
_FOR_NUMPY = {
    "malloc": allocator.jc_data_malloc,
    "calloc": allocator.jc_data_calloc,
    "realloc": allocator.jc_data_realloc,
    "free": allocator.jc_data_free,
}
_EXPORTS = (*FOR_PROGRAMS, *_FOR_NUMPY.values(), calls.jc_entry, allocator.jc_empty_pool, context.jc_note_main_thread)

_library: Library | None = None


class Cache(Protocol):
    """A store of object code. It must give back exactly what this version of jitcore put, or None."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, data: bytes, name: str) -> object: ...


def loaded() -> Library | None:
    return _library


def load(cache: Cache | None = None) -> Library:
    global _library
    if _library is None:
        with COMPILING:
            if _library is None:
                if problems := selfcheck.problems():
                    raise CompileError("; ".join(problems))
                _library = _link(object_code(cache))
    return _library


def module_text() -> str:
    module = Module()
    for export in _EXPORTS:
        export.define(module)
    return str(module)


def object_code(cache: Cache | None) -> bytes:
    if cache is None:
        # Optimising would save a quarter of a small call's time, and make every cold start 120 ms longer.
        return compile_verbatim(module_text(), host())
    key = f"support {host()} {mmap.PAGESIZE}"
    code = cache.get(key)
    if code is None:
        code = object_code(None)
        cache.put(key, code, "(jitcore's runtime)")
    return code


def _link(code: bytes) -> Library:
    imports = {**cpython_layout.numpy_api(), STATE_SYMBOL: ctypes.addressof(STATE)}
    library = Library(code, [export.name for export in _EXPORTS], imports)
    cpython_layout.immortal(library)

    handler = STATE.memory_handler
    handler.name, handler.version = b"jitcore", 1
    for field, export in _FOR_NUMPY.items():
        setattr(handler, field, library[export.name])
    new_capsule = cpython_layout.python_function("PyCapsule_New", ctypes.c_void_p, *[ctypes.c_void_p] * 3)
    STATE.memory_capsule = new_capsule(ctypes.addressof(handler), cpython_layout.c_string("mem_handler"), None)

    flags = cpython_layout.METH_FASTCALL | cpython_layout.METH_KEYWORDS
    STATE.entry_method = cpython_layout.PyMethodDef(
        cpython_layout.c_string("call"), library[calls.jc_entry.name], flags
    )
    STATE.unexpected_result = cpython_layout.immortal(UnexpectedResult)
    STATE.memory_error = cpython_layout.immortal(_memory_error)
    STATE.pack_arguments = cpython_layout.immortal(_pack_arguments)
    add_pending_call = cpython_layout.python_function("Py_AddPendingCall", ctypes.c_int, *[ctypes.c_void_p] * 2)
    add_pending_call(library[context.jc_note_main_thread.name], None)
    return library


def _memory_error(size: int) -> MemoryError:
    amount = f"{size:,} bytes" if size >= 0 else "more bytes than there are addresses"
    return MemoryError(f"unable to allocate {amount} for an array")


def _pack_arguments(*args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return args, kwargs
