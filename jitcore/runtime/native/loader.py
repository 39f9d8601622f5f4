"""Compiles the support module, or takes it from a cache, and links it: once in a process."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Mapping
from typing import Any, Protocol

from jitcore.errors import CompileError
from jitcore.runtime.calling.abi import UnexpectedResult
from jitcore.runtime.native.state import STATE, STATE_SYMBOL
from jitcore.runtime.platform import cpython_layout, selfcheck
from jitcore.toolchain.linker import Library
from jitcore.toolchain.target import compile_verbatim, host
from jitcore.utils.locks import COMPILING, IMPORTING

_exports: Mapping[str, int] | None = None


class Cache(Protocol):
    """A store of object code. It must give back exactly what this version of jitcore put, or None."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, data: bytes, name: str) -> object: ...


def loaded() -> Mapping[str, int] | None:
    return _exports


def load(cache: Cache | None = None) -> Mapping[str, int]:
    """The address of each export."""
    global _exports
    if _exports is None:
        with COMPILING:
            if _exports is None:
                if problems := selfcheck.problems():
                    raise CompileError("; ".join(problems))
                _exports = _link(object_code(cache))
    return _exports


def object_code(cache: Cache | None) -> bytes:
    """The names of the exports, a null byte, and an object file."""
    if cache is None:
        with IMPORTING:
            from jitcore.runtime.native import support_module

        names = " ".join(export.name for export in support_module.EXPORTS)
        # Optimising would save a quarter of a small call's time, and make every cold start 120 ms longer.
        return names.encode() + b"\0" + compile_verbatim(support_module.text(), host())
    key = f"support {host()} {mmap.PAGESIZE}"
    code = cache.get(key)
    if code is None:
        code = object_code(None)
        cache.put(key, code, "(jitcore's runtime)")
    return code


def _link(code: bytes) -> dict[str, int]:
    imports = {**cpython_layout.numpy_api(), STATE_SYMBOL: ctypes.addressof(STATE)}
    listed, _, code = code.partition(b"\0")
    library = Library(code, names := listed.decode().split(), imports)
    cpython_layout.immortal(library)

    handler = STATE.memory_handler
    handler.name, handler.version = b"jitcore", 1
    for field in ("malloc", "calloc", "realloc", "free"):
        setattr(handler, field, library[f"jc_data_{field}"])
    new_capsule = cpython_layout.python_function("PyCapsule_New", ctypes.c_void_p, *[ctypes.c_void_p] * 3)
    STATE.memory_capsule = new_capsule(ctypes.addressof(handler), cpython_layout.c_string("mem_handler"), None)

    flags = cpython_layout.METH_FASTCALL | cpython_layout.METH_KEYWORDS
    STATE.entry_method = cpython_layout.PyMethodDef(cpython_layout.c_string("call"), library["jc_entry"], flags)
    STATE.unexpected_result = cpython_layout.immortal(UnexpectedResult)
    STATE.memory_error = cpython_layout.immortal(_memory_error)
    STATE.pack_arguments = cpython_layout.immortal(_pack_arguments)
    add_pending_call = cpython_layout.python_function("Py_AddPendingCall", ctypes.c_int, *[ctypes.c_void_p] * 2)
    add_pending_call(library["jc_note_main_thread"], None)
    return {name: library[name] for name in names}


def _memory_error(size: int) -> MemoryError:
    amount = f"{size:,} bytes" if size >= 0 else "more bytes than there are addresses"
    return MemoryError(f"unable to allocate {amount} for an array")


def _pack_arguments(*args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return args, kwargs
