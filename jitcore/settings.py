"""The options of one jitted function, and the compiler that they choose."""

from __future__ import annotations

from dataclasses import dataclass, field

from jitcore.driver.compiler import Compiler
from jitcore.passes.options import Options
from jitcore.toolchain import target
from jitcore.utils.locks import IMPORTING


@dataclass(frozen=True)
class Settings:
    device: str | None = None
    strict: bool = False
    size_optimizations: bool = True
    cache: bool = True
    options: Options = field(default_factory=Options)
    target: target.Target | None = None  # the host's, if none is given

    def compiler(self) -> Compiler:
        cls = Compiler
        if self.device == "cuda":
            with IMPORTING:
                from jitcore.driver.gpu_compiler import GpuCompiler  # only those who use a GPU wait for its import

            cls = GpuCompiler
        return cls.for_target(self.target or target.host(), self.options)
