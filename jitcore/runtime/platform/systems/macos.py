"""macOS. Its constants are written out, so that its code can be generated and inspected on any system."""

from __future__ import annotations

import ctypes

from jitcore.runtime.platform.systems.posix import Posix
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import extern, symbol
from jitcore.toolchain.types import I32, PTR
from jitcore.utils.machine import Cache

_CLOCK_UPTIME_RAW, _SIG_SETMASK, _SYNC_POLICY_FIFO = 8, 3, 0

# Mach's own, since `sem_init` is a stub that fails, and libdispatch may not be used after a fork.
_semaphore_create = extern("semaphore_create", I32, I32, PTR, I32, I32)
_semaphore_signal = extern("semaphore_signal", I32, I32)
_semaphore_wait = extern("semaphore_wait", I32, I32)


class MacOS(Posix):
    monotonic_clock = _CLOCK_UPTIME_RAW  # CLOCK_MONOTONIC counts whole microseconds
    set_mask = _SIG_SETMASK

    def caches(self) -> list[Cache]:
        """Those of a performance core. Its second level is the last, and a cluster of cores shares it."""
        names = ("l1dcachesize", "l2cachesize", "cpusperl2")
        first, second, sharers = (_sysctl(f"hw.perflevel0.{name}") for name in names)
        line = _sysctl("hw.cachelinesize")
        return [Cache(1, first, line, 1), Cache(2, second, line, sharers)]

    def make_semaphore(self, fn: Function, semaphore: Val) -> Val:
        task = symbol(fn, "mach_task_self_").load(I32)  # what the macro `mach_task_self` reads
        return _semaphore_create(fn, task, semaphore, _SYNC_POLICY_FIFO, 0).eq(0)

    def post(self, fn: Function, semaphore: Val) -> None:
        _semaphore_signal(fn, semaphore.load(I32))

    def wait(self, fn: Function, semaphore: Val) -> None:
        _semaphore_wait(fn, semaphore.load(I32))


def _sysctl(name: str) -> int:
    """A number of 32 or 64 bits, or zero if this Mac does not have it."""
    value, size = ctypes.c_uint64(), ctypes.c_size_t(8)
    ctypes.CDLL(None)["sysctlbyname"](name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t())
    return value.value
