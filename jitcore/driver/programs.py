"""Turns traces into loaded programs, and keeps them."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from jitcore.driver.compiler import Compiler
from jitcore.driver.disk_cache import DiskCache
from jitcore.runtime.program import Program
from jitcore.settings import Settings
from jitcore.toolchain import target
from jitcore.trace.tracer import TraceResult
from jitcore.utils.locks import IMPORTING


def compiler_for(settings: Settings) -> Compiler:
    cls = Compiler
    if settings.device == "cuda":
        with IMPORTING:
            from jitcore.driver.gpu_compiler import GpuCompiler  # only those who use a GPU wait for its import

        cls = GpuCompiler
    return cls.for_target(settings.target or target.host(), settings.options)


class Programs:
    """The programs of one jitted function, on every device. Traces that give the same IR share one."""

    def __init__(self) -> None:
        self.loaded: dict[str, Program] = {}

    def compiling(self) -> AbstractContextManager[object]:
        """Encloses all the work for a new kind of call, tracing included."""
        return nullcontext()

    def key_of(self, program: Program) -> str | None:
        """Under which the disk cache has it."""
        return next((key for key, loaded in self.loaded.items() if loaded is program), None)

    def get(self, traced: TraceResult, settings: Settings) -> Program:
        compiler = compiler_for(settings)
        key = compiler.key(traced.function)
        if key not in self.loaded:
            cache = DiskCache() if settings.cache else None
            self.loaded[key] = compiler.load(compiler.object_code(traced.function, key, cache))
        return self.loaded[key]
