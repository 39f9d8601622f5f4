"""The processor that code is made for, and LLVM's route from IR text to object code for it."""

from __future__ import annotations

import ctypes
import functools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm

from jitcore.utils.locks import COMPILING, await_at_fork
from jitcore.utils.records import Record

# A fork waits for COMPILING, which is held while code is generated. But llvmlite's own lock is also taken without that:
# any thread may drop a function and so unload its code, and Numba shares it.
await_at_fork(llvm.ffi.lib._lock)


class Target(Record):
    triple: str
    cpu: str
    features: str
    vector_bits: int

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0].replace("arm64", "aarch64")

    @property
    def is_windows(self) -> bool:
        return "-windows-" in self.triple

    @property
    def vector_registers(self) -> int:
        return 32 if self.architecture == "aarch64" or self.vector_bits == 512 else 16


AVX2 = Target("x86_64-unknown-linux-gnu", "x86-64-v3", "+avx2,+fma,+f16c", 256)
AVX512 = Target("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx2,+fma,+f16c,+avx512f,-prefer-256-bit", 512)
AARCH64 = Target("aarch64-unknown-linux-gnu", "generic", "+neon", 128)


@functools.cache
def host() -> Target:
    features = llvm.get_host_cpu_features()
    bits = 512 if features.get("avx512bw") else 256 if features.get("avx2") else 128
    flags = features.flatten() + (",-prefer-256-bit" if bits == 512 else "")
    # LLVM's linker for COFF needs sections in an order that its allocator does not keep, so Windows gets ELF too.
    triple = llvm.get_process_triple().replace("-windows-msvc", "-windows-msvc-elf")
    return Target(triple, llvm.get_host_cpu_name(), flags, bits)


@functools.cache
def _register_targets() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def new_machine(target: Target, effort: int = 2) -> llvm.TargetMachine:
    """`effort` is LLVM's code generation level, from 0 to 3."""
    _register_targets()
    # Without JITLink, which Windows lacks, a section may land further from another than 32 bits reach.
    reloc, model = ("static", "large") if target.is_windows else ("pic", "small")
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=effort, reloc=reloc, codemodel=model
    )


_idle_machines: dict[tuple[Target, int], list[llvm.TargetMachine]] = defaultdict(list)


@contextmanager
def _machine(target: Target, effort: int = 2) -> Iterator[llvm.TargetMachine]:
    """One has state, so it serves one module at a time. It is kept, since its first use takes milliseconds longer."""
    idle = _idle_machines[target, effort]
    try:
        machine = idle.pop()
    except IndexError:
        machine = new_machine(target, effort)
    yield machine
    idle.append(machine)


class _Module(llvm.ModuleRef):  # type: ignore[misc]
    def _dispose(self) -> None:
        """A context frees its modules. In a cycle, such as a traceback's, the collector may have closed it first."""
        self._context.close()


def _parse(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """In a context of its own, which dies with the module. The global one keeps every type and constant for ever."""
    context = llvm.create_context()
    with llvm.ffi.OutputString() as problem:
        module = _Module(_unlocked("LLVMPY_ParseAssembly")(context, text.encode(), problem), context)
        if problem:
            raise RuntimeError(str(problem))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    with llvm.ffi.OutputString() as problem:
        if _unlocked("LLVMPY_VerifyModule")(module, problem):
            raise RuntimeError(str(problem))
    return module


class _Passes(llvm.ModulePassManager):  # type: ignore[misc]
    _dispose = llvm.NewPassManager._dispose  # llvmlite's order of base classes hides it, so each manager would leak


def optimize(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """Parse IR and tidy it. Loops arrive vectorised and unrolled, so a short pipeline is enough."""
    module = _parse(text, machine)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    manager = _Passes()
    manager.add_always_inliner_pass()
    manager.add_sroa_pass()
    manager.add_instruction_combine_pass()
    manager.add_simplify_cfg_pass()
    manager.add_loop_rotate_pass()
    _unlocked("LLVMPY_RunNewModulePassManager")(manager, module, builder)
    return module


def _emit_object(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> bytes:
    library = llvm.ffi.lib
    with llvm.ffi.OutputString() as problem:
        if not (buffer := _unlocked("LLVMPY_TargetMachineEmitToMemory")(machine, module, 1, problem)):
            raise RuntimeError(str(problem))
    try:
        return ctypes.string_at(library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer))
    finally:
        library.LLVMPY_DisposeMemoryBuffer(buffer)


def _unlocked(name: str) -> Any:
    """A function of llvmlite's without its global lock. LLVM needs none between different contexts and machines."""
    return getattr(llvm.ffi.lib, name)._cfn


def compile_part(text: str, target: Target, effort: int = 2) -> bytes:
    """Machine code for IR text, on any thread, while this one or another that waits for it holds COMPILING.

    With no effort, no passes run either.
    """
    with _machine(target, effort) as machine:
        return _emit_object((optimize if effort else _parse)(text, machine), machine)


def compile_object(text: str, target: Target, effort: int = 2) -> bytes:
    with COMPILING:
        return compile_part(text, target, effort)


def compile_verbatim(text: str, target: Target) -> bytes:
    """Machine code for IR text in the least time: with no passes, and no effort in code generation."""
    return compile_object(text, target, 0)


def compile_assembly(text: str, target: Target) -> str:
    with COMPILING, _machine(target) as machine:
        return str(machine.emit_assembly(optimize(text, machine)))
