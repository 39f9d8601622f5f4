"""Loads object code into this process."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping

import llvmlite.binding as llvm

from jitcore.toolchain import soft_float
from jitcore.toolchain.builder import Module
from jitcore.toolchain.routines import Routine
from jitcore.toolchain.target import compile_verbatim, host, machine
from jitcore.utils.locks import COMPILING

_library_numbers = itertools.count()


@functools.cache
def _engine() -> llvm.LLJIT:
    return llvm.create_lljit_compiler(machine(host()), use_jit_link=True)


class Library:
    """Linked code, which is unloaded when this object dies. Other symbols come from the process itself."""

    def __init__(self, code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        exports = list(exports)
        called = [x for x in soft_float.ROUTINES if x.name not in exports and x.name.encode() in code]
        for name, address in {**{x.name: _linked(x)[x.name] for x in called}, **(imports or {})}.items():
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
