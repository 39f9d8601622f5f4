"""Object code for systems other than the one that runs the tests: what it calls, and that LLVM can link it."""

import contextlib
import functools
import re
import struct
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

from jitcore.api import self_test_cases
from jitcore.driver.programs import compiler_for
from jitcore.profiling.probes import insert_probes
from jitcore.runtime.native import support_module
from jitcore.runtime.platform import processor, systems
from jitcore.runtime.program import HOST
from jitcore.settings import Settings
from jitcore.toolchain import elf
from jitcore.toolchain.target import AARCH64, Target, compile_assembly, compile_object, new_machine
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace

APPLE = Target("arm64-apple-darwin23.0.0", "apple-m1", "", 128)
WINDOWS = Target("x86_64-pc-windows-msvc-elf", "x86-64-v3", "+avx2,+fma,+f16c", 256)
SYSTEMS = {APPLE: "darwin", WINDOWS: "win32", AARCH64: "linux"}

STANDARD_C = {"calloc", "free", "malloc", "memcmp", "memcpy", "memset", "pow", "sin"}
POSIX = {"clock_gettime", "sched_yield", "sigfillset", "usleep", "pthread_create", "pthread_detach", "pthread_sigmask"}
POSIX |= {"pthread_attr_init", "pthread_attr_setstacksize", "pthread_attr_destroy"}
MACH = {"mach_task_self_", "semaphore_create", "semaphore_signal", "semaphore_wait"}
WIN32 = {"CloseHandle", "CreateSemaphoreW", "CreateThread", "ReleaseSemaphore", "SwitchToThread", "WaitForSingleObject"}
WIN32 |= {"QueryPerformanceCounter", "QueryPerformanceFrequency"}


@contextlib.contextmanager
def as_if_on(target):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(processor, "host", lambda: target)
        patch.setattr(systems, "HOST", systems.SUPPORTED[SYSTEMS[target]]())
        yield


@functools.cache
def support(target):
    with as_if_on(target):
        return support_module.text()


def profiled(case, target):
    compiler = compiler_for(Settings(target=target))
    function, _ = compiler.lower(trace(case, (np.ones((300, 1001)),), {}, SizeHistory(enabled=True)).function)
    insert_probes(function, [])
    with as_if_on(target):
        return str(compiler.emit(function).module)


@functools.cache
def modules(target):
    """The support module, and programs that use threads, vectors, the C library, a large frame and the clock."""
    cases = self_test_cases.vectors_on_threads, self_test_cases.c_library_and_a_large_frame
    return [support(target), *(profiled(case, target) for case in cases)]


@functools.cache
def objects(target):
    return [compile_object(text, target) for text in modules(target)]


def from_the_system(names):
    return {name for name in names if not re.match("_?Py|jc_", name)}


def undefined_in_mach_o(code):
    magic, cpu, commands = struct.unpack_from("<II8xI", code)
    assert (magic, cpu) == (0xFEEDFACF, 0x0100000C)  # 64 bits, Arm
    at, symbol_table, undefined_external = 32, 2, 1
    for _ in range(commands):
        command, size = struct.unpack_from("<II", code, at)
        if command == symbol_table:
            start, count, strings = struct.unpack_from("<III", code, at + 8)
            for name, type in struct.iter_unpack("<IB11x", code[start : start + 16 * count]):
                if type == undefined_external:
                    yield code[strings + name + 1 : code.index(0, strings + name)].decode()  # after its underscore
        at += size


def test_macos_code_calls_only_what_macos_has():
    called = from_the_system(name for code in objects(APPLE) for name in undefined_in_mach_o(code))
    assert MACH <= called <= STANDARD_C | POSIX | MACH | {"bzero"}


def test_macos_code_leaves_the_reserved_register_alone():
    assembly = "".join(compile_assembly(text, APPLE) for text in modules(APPLE)[1:])
    assert re.search(r"\bx17\b", assembly) and not re.search(r"\b[wx]18\b", assembly)


@pytest.mark.skipif(sys.platform == "win32", reason="llvmlite has no JITLink there")
def test_macos_code_links_to_functions_beyond_the_reach_of_a_branch():
    """An engine for macOS starts only there, but the format of each object picks the linker."""
    engine = llvm.create_lljit_compiler(new_machine(AARCH64), use_jit_link=True)
    for k, (code, export) in enumerate(zip(objects(APPLE), ["jc_entry", HOST, HOST], strict=True)):
        builder = llvm.JITLibraryBuilder().add_object_img(code).export_symbol(f"_{export}")
        for name in undefined_in_mach_o(code):
            builder.import_symbol(f"_{name}", 4096)
        assert builder.link(engine, f"library{k}")[f"_{export}"]


def test_windows_code_probes_its_stack_and_calls_only_what_windows_has():
    called = from_the_system(x.name for code in objects(WINDOWS) for x in elf.global_symbols(code) if not x.is_defined)
    assert WIN32 | {"__chkstk"} <= called <= STANDARD_C | WIN32 | {"__chkstk"}


@pytest.mark.skipif(sys.platform == "win32", reason="Linux's constants come from Python's modules")
def test_no_atomic_of_the_runtime_needs_a_library_on_arm():
    called = {x.name for x in elf.global_symbols(compile_object(support(AARCH64), AARCH64)) if not x.is_defined}
    assert "sem_wait" in called and not any(name.startswith(("__aarch64", "__atomic", "__sync")) for name in called)
