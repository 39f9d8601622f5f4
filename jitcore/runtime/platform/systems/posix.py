"""What Linux, macOS and the other Unix systems have in common."""

from __future__ import annotations

import ctypes
import mmap
import time
from ctypes import Structure, c_int64

from jitcore.runtime.platform.systems.base import STACK_BYTES, System
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import Ref, extern
from jitcore.toolchain.types import I32, I64, PTR

_OPAQUE = "[16 x i64]"  # room for a set of signals, or for the attributes of a thread

_clock_gettime = extern("clock_gettime", I32, I32, PTR)
_usleep = extern("usleep", I32, I32)
_sched_yield = extern("sched_yield", I32)
_sem_init = extern("sem_init", I32, PTR, I32, I32)
_sem_post = extern("sem_post", I32, PTR)
_sem_wait = extern("sem_wait", I32, PTR)
_sigfillset = extern("sigfillset", I32, PTR)
_pthread_sigmask = extern("pthread_sigmask", I32, I32, PTR, PTR)
_pthread_attr_init = extern("pthread_attr_init", I32, PTR)
_pthread_attr_setstacksize = extern("pthread_attr_setstacksize", I32, PTR, I64)
_pthread_attr_destroy = extern("pthread_attr_destroy", I32, PTR)
_pthread_create = extern("pthread_create", I32, PTR, PTR, PTR, PTR)
_pthread_detach = extern("pthread_detach", I32, I64)


class _Timespec(Structure):
    _fields_ = (("seconds", c_int64), ("nanoseconds", c_int64))


class Posix(System):
    @property
    def monotonic_clock(self) -> int:
        return time.CLOCK_MONOTONIC

    @property
    def set_mask(self) -> int:
        import signal  # which is slow to import, and not needed once the support module is cached

        return signal.SIG_SETMASK

    def may_generate_code(self) -> bool:
        """systemd's MemoryDenyWriteExecute forbids it, and so may SELinux and macOS's hardened runtime."""
        protect = ctypes.CDLL(None)["mprotect"]
        with mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) as page:
            address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
            return not protect(address, ctypes.c_size_t(mmap.PAGESIZE), mmap.PROT_READ | mmap.PROT_EXEC)

    def nanoseconds(self, fn: Function) -> Val:
        now = Ref.local(fn, _Timespec)
        _clock_gettime(fn, self.monotonic_clock, now)
        return now["seconds"] * 10**9 + now["nanoseconds"]

    def yield_core(self, fn: Function) -> None:
        _sched_yield(fn)

    def nap(self, fn: Function, microseconds: int) -> None:
        _usleep(fn, microseconds)

    def start_thread(self, fn: Function, main: Val, argument: Val) -> Val:
        """It inherits a mask that leaves all signals to Python's threads."""
        everything, before, attributes, thread = (fn.stack(type) for type in (_OPAQUE, _OPAQUE, _OPAQUE, "i64"))
        _sigfillset(fn, everything)
        _pthread_attr_init(fn, attributes)
        _pthread_attr_setstacksize(fn, attributes, STACK_BYTES)
        _pthread_sigmask(fn, self.set_mask, everything, before)
        started = _pthread_create(fn, thread, attributes, main, argument).eq(0)
        _pthread_sigmask(fn, self.set_mask, before, 0)
        _pthread_attr_destroy(fn, attributes)
        with fn.when(started):
            _pthread_detach(fn, thread.load(I64))
        return started

    def make_semaphore(self, fn: Function, semaphore: Val) -> Val:
        return _sem_init(fn, semaphore, 0, 0).eq(0)

    def post(self, fn: Function, semaphore: Val) -> None:
        _sem_post(fn, semaphore)

    def wait(self, fn: Function, semaphore: Val) -> None:
        _sem_wait(fn, semaphore)
