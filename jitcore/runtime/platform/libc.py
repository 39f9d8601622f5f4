"""The functions of Linux's C library that native code calls: memory, the clock and threads."""

from __future__ import annotations

import time
from ctypes import Structure, c_int64

from jitcore.toolchain.builder import Function
from jitcore.toolchain.routines import Ref, extern, routine
from jitcore.toolchain.types import I32, I64, PTR, VOID

malloc = extern("malloc", PTR, I64)
calloc = extern("calloc", PTR, I64, I64)
free = extern("free", VOID, PTR)
memcpy = extern("memcpy", PTR, PTR, PTR, I64)
memset = extern("memset", PTR, PTR, I32, I64)
memcmp = extern("memcmp", I32, PTR, PTR, I64)
madvise = extern("madvise", I32, PTR, I64, I32)
clock_gettime = extern("clock_gettime", I32, I32, PTR)
usleep = extern("usleep", I32, I32)
sched_getaffinity = extern("sched_getaffinity", I32, I32, I64, PTR)
cpu_count = extern("__sched_cpucount", I32, I64, PTR)  # what the macro CPU_COUNT calls
sched_yield = extern("sched_yield", I32)
sem_init = extern("sem_init", I32, PTR, I32, I32)
sem_post = extern("sem_post", I32, PTR)
sem_wait = extern("sem_wait", I32, PTR)
sigfillset = extern("sigfillset", I32, PTR)
pthread_sigmask = extern("pthread_sigmask", I32, I32, PTR, PTR)
pthread_create = extern("pthread_create", I32, PTR, PTR, PTR, PTR)
pthread_detach = extern("pthread_detach", I32, I64)


class _Timespec(Structure):
    _fields_ = (("seconds", c_int64), ("nanoseconds", c_int64))


@routine(I64)
def nanoseconds(fn: Function) -> None:
    now = Ref.local(fn, _Timespec)
    clock_gettime(fn, time.CLOCK_MONOTONIC, now)
    fn.ret(now["seconds"] * 10**9 + now["nanoseconds"])
