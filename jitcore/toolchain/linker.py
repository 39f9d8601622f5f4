"""Loads object code into this process."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence

import llvmlite.binding as llvm

from jitcore.toolchain import elf, soft_float
from jitcore.toolchain.builder import Module
from jitcore.toolchain.routines import Routine
from jitcore.toolchain.target import compile_verbatim, host, new_machine
from jitcore.utils.locks import COMPILING

_SYSTEM_DLLS = ("ucrtbase", "kernel32", "ntdll")  # the last has `__chkstk`, which probes a large frame page by page
_INLINE_IN_HEADERS = {"hypotf": "_hypotf"}

_library_numbers = itertools.count()


@functools.cache
def _engine() -> llvm.LLJIT:
    has_jit_link = not host().is_windows  # llvmlite has none there
    return llvm.create_lljit_compiler(new_machine(host()), use_jit_link=has_jit_link)


class Library:
    """Linked code, which is unloaded when this object dies. Other symbols come from the process itself.

    `code` is one object file, or several that may use each other's exports.
    """

    def __init__(
        self, code: bytes | Sequence[bytes], exports: Iterable[str], imports: Mapping[str, int] | None = None
    ) -> None:
        objects, exports = [code] if isinstance(code, bytes) else code, list(exports)
        builder = llvm.JITLibraryBuilder().add_current_process()
        for each in objects:
            builder.add_object_img(each)
        called = [
            x for x in soft_float.ROUTINES if x.name not in exports and any(x.name.encode() in y for y in objects)
        ]
        from_system = _from_dlls(objects) if host().is_windows else {}
        for name, address in {**from_system, **{x.name: _linked(x)[x.name] for x in called}, **(imports or {})}.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        with COMPILING:
            self._tracker = builder.link(_engine(), f"jitcore{next(_library_numbers)}")

    def __getitem__(self, name: str) -> int:
        return int(self._tracker[name])


@functools.cache
def _linked(routine: Routine) -> Library:
    module = Module()
    routine.define(module)
    return Library(compile_verbatim(str(module), host()), [routine.name])


def _from_dlls(objects: Sequence[bytes]) -> dict[str, int]:
    """LLVM would take a name from any loaded DLL, and `ntdll` and `msvcrt` have a `sin` that is not Python's."""
    symbols = [symbol for code in objects for symbol in elf.global_symbols(code)]
    needed = {x.name for x in symbols} - {x.name for x in symbols if x.is_defined}
    return {name: address for name in needed if (address := _dll_export(name))}


@functools.cache
def _dll_export(name: str) -> int | None:
    dlls = (ctypes.pythonapi, *map(ctypes.CDLL, _SYSTEM_DLLS))
    exported = _INLINE_IN_HEADERS.get(name, name)
    return next((ctypes.cast(dll[exported], ctypes.c_void_p).value for dll in dlls if hasattr(dll, exported)), None)
