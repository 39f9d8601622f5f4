"""Windows."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterator, Sequence
from ctypes import byref, c_size_t, c_uint32, c_void_p

from jitcore.runtime.platform.systems.base import STACK_BYTES, System
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import extern
from jitcore.toolchain.types import I32, I64, PTR
from jitcore.utils.machine import Cache

_INFINITE, _MOST_POSTS = -1, 2**31 - 1
_STACK_SIZE_IS_A_RESERVATION = 0x10000
_THIS_PROCESS = c_void_p(-1)
_DYNAMIC_CODE_POLICY, _PROHIBITED = 2, 1
_PROCESSOR_INFORMATION = struct.Struct("<QI4xBxHII4x")  # processors, relation; a cache's level, line, size and type
_RELATION_CACHE, _INSTRUCTION_CACHE = 2, 1

_QueryPerformanceCounter = extern("QueryPerformanceCounter", I32, PTR)
_QueryPerformanceFrequency = extern("QueryPerformanceFrequency", I32, PTR)
_SwitchToThread = extern("SwitchToThread", I32)
_CreateThread = extern("CreateThread", PTR, PTR, I64, PTR, PTR, I32, PTR)
_CloseHandle = extern("CloseHandle", I32, PTR)
_CreateSemaphore = extern("CreateSemaphoreW", PTR, PTR, I32, I32, PTR)
_ReleaseSemaphore = extern("ReleaseSemaphore", I32, PTR, I32, PTR)
_WaitForSingleObject = extern("WaitForSingleObject", I32, PTR, I32)


def _kernel() -> ctypes.CDLL:
    return ctypes.CDLL("kernel32")


class Windows(System):
    cuda_driver = "nvcuda.dll"

    def command_line(self, words: Sequence[str]) -> str:
        return " ".join(f'"{word}"' if " " in word else word for word in words)

    def usable_cpus(self) -> int:
        """A mask covers one group of at most 64, so it tells something only if it leaves some of them out."""
        allowed, present = c_size_t(), c_size_t()
        _kernel().GetProcessAffinityMask(_THIS_PROCESS, byref(allowed), byref(present))
        return allowed.value.bit_count() if 0 < allowed.value < present.value else super().usable_cpus()

    def caches(self) -> Iterator[Cache]:
        query, length = _kernel().GetLogicalProcessorInformation, c_uint32()
        query(None, byref(length))
        records = ctypes.create_string_buffer(length.value)
        query(records, byref(length))
        for cpus, relation, level, line, size, type in _PROCESSOR_INFORMATION.iter_unpack(records.raw):
            if relation == _RELATION_CACHE and type != _INSTRUCTION_CACHE and cpus & 1:
                yield Cache(level, size, line, cpus.bit_count())

    def may_generate_code(self) -> bool:
        """Arbitrary Code Guard forbids it."""
        flags = c_uint32()
        _kernel().GetProcessMitigationPolicy(_THIS_PROCESS, _DYNAMIC_CODE_POLICY, byref(flags), c_size_t(4))
        return not flags.value & _PROHIBITED

    def nanoseconds(self, fn: Function) -> Val:
        counter, frequency = fn.stack("i64"), fn.stack("i64")
        _QueryPerformanceCounter(fn, counter)
        _QueryPerformanceFrequency(fn, frequency)
        ticks, each_second = counter.load(I64), frequency.load(I64)
        return ticks // each_second * 10**9 + ticks % each_second * 10**9 // each_second  # one product would overflow

    def yield_core(self, fn: Function) -> None:
        _SwitchToThread(fn)

    def nap(self, fn: Function, microseconds: int) -> None:
        """The shortest sleep lasts until the timer's next tick, which may be 15 ms away."""
        self.yield_core(fn)

    def start_thread(self, fn: Function, main: Val, argument: Val) -> Val:
        """Ctrl-C needs no mask: its handler gets a thread of its own."""
        thread = _CreateThread(fn, 0, STACK_BYTES, main, argument, _STACK_SIZE_IS_A_RESERVATION, 0)
        with fn.when(thread.ne(0)):
            _CloseHandle(fn, thread)
        return thread.ne(0)

    def make_semaphore(self, fn: Function, semaphore: Val) -> Val:
        handle = _CreateSemaphore(fn, 0, 0, _MOST_POSTS, 0)
        semaphore.store(handle)
        return handle.ne(0)

    def post(self, fn: Function, semaphore: Val) -> None:
        _ReleaseSemaphore(fn, semaphore.load(PTR), 1, 0)

    def wait(self, fn: Function, semaphore: Val) -> None:
        _WaitForSingleObject(fn, semaphore.load(PTR), _INFINITE)
