"""From traced IR to PTX and the host code that launches it."""

from __future__ import annotations

from dataclasses import dataclass

from jitcore.backends.cuda import ptx_fixups
from jitcore.backends.cuda.constant_pool import pool_constants
from jitcore.backends.cuda.kernels import NVPTX
from jitcore.backends.cuda.program import EmittedForGpu, emit_program
from jitcore.backends.llvm.program import Emitted
from jitcore.driver import host_trips
from jitcore.driver.compiler import Compiler
from jitcore.ir.graph import Function
from jitcore.passes.gpu.pipeline import GPU_PIPELINE
from jitcore.passes.pipeline import Pass
from jitcore.runtime.calling.sites import SiteInfo
from jitcore.runtime.cuda.program import GpuProgram, join_code
from jitcore.runtime.program import Program
from jitcore.toolchain import target as targets
from jitcore.toolchain.builder import Module


@dataclass(frozen=True)
class GpuCompiler(Compiler):
    """`target` is the host's. Only `load` needs a GPU."""

    def passes(self) -> list[Pass]:
        return GPU_PIPELINE

    def emit(self, function: Function) -> Emitted:
        return emit_program(function, self.target, fastmath=self.options.fastmath)

    def modules(self, emitted: Emitted) -> dict[str, tuple[Module, targets.Target]]:
        assert isinstance(emitted, EmittedForGpu)
        return super().modules(emitted) | {"device-": (emitted.device, NVPTX)}

    def assemble(self, emitted: Emitted) -> bytes:
        assert isinstance(emitted, EmittedForGpu)
        ptx = targets.compile_assembly(str(emitted.device), NVPTX)
        return join_code(pool_constants(ptx_fixups.mend(ptx)), super().assemble(emitted))

    def load(self, code: bytes) -> Program:
        return GpuProgram(code)

    def add_warnings(self, function: Function, sites: list[SiteInfo]) -> None:
        host_trips.add_warnings(function, sites)
