"""Linux."""

from __future__ import annotations

import contextlib
import mmap
import os
from collections.abc import Iterator
from pathlib import Path

from jitcore.runtime.platform.systems import cgroups
from jitcore.runtime.platform.systems.posix import Posix
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import extern, minimum
from jitcore.toolchain.types import I32, I64, PTR
from jitcore.utils.machine import Cache

_CPU_SET_WORDS = 16
_MADV_HUGEPAGE = 14  # `mmap` lacks the name in a Python that was built with old headers

_madvise = extern("madvise", I32, PTR, I64, I32)
_sched_getaffinity = extern("sched_getaffinity", I32, I32, I64, PTR)
_cpu_count = extern("__sched_cpucount", I32, I64, PTR)  # what the macro CPU_COUNT calls


class Linux(Posix):
    @property
    def is_tested_on_hardware(self) -> bool:
        return os.uname().machine == "x86_64"

    def usable_cpus(self) -> int:
        return min([len(os.sched_getaffinity(0)), *cgroups.cpu_quotas()])

    def caches(self, folder: Path = Path("/sys/devices/system/cpu/cpu0/cache")) -> Iterator[Cache]:
        names = ("type", "level", "size", "coherency_line_size", "shared_cpu_map")
        for entry in folder.glob("index*"):
            with contextlib.suppress(OSError, ValueError):  # on Arm, firmware may not have told the kernel the size
                type, level, size, line, cpus = ((entry / name).read_text().strip() for name in names)
                if type != "Instruction":
                    sharers = int(cpus.replace(",", ""), 16).bit_count()
                    yield Cache(int(level), int(size.removesuffix("K")) << 10, int(line), sharers)

    def cap_at_affinity(self, fn: Function, threads: Val) -> Val:
        allowed, size, capped = fn.stack(f"[{_CPU_SET_WORDS} x i64]"), 8 * _CPU_SET_WORDS, fn.variable(threads)
        with fn.when(_sched_getaffinity(fn, 0, size, allowed).eq(0)):
            capped.set(minimum(threads, _cpu_count(fn, size, allowed).to(I64)))
        return capped.get()

    def advise_huge_pages(self, fn: Function, start: Val, length: Val) -> None:
        skipped = -start.to(I64) & (mmap.PAGESIZE - 1)
        _madvise(fn, start.at(skipped), length - skipped, _MADV_HUGEPAGE)
