"""From traced IR to object code."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from jitcore.backends.cpu.program import emit_program
from jitcore.backends.llvm.program import Emitted
from jitcore.driver.disk_cache import DiskCache
from jitcore.driver.tuning import tuned_for
from jitcore.ir.graph import Function
from jitcore.ir.text.printer import format_function
from jitcore.ir.verifier import verify
from jitcore.passes.cpu.pipeline import CPU_PIPELINE
from jitcore.passes.options import Options
from jitcore.passes.pipeline import Pass, format_stage, run_passes
from jitcore.runtime.calling.sites import SiteInfo
from jitcore.runtime.program import Program, join_objects
from jitcore.runtime.threads import get_num_threads
from jitcore.toolchain import parallel
from jitcore.toolchain import target as targets
from jitcore.toolchain.builder import Module

Observer = Callable[[str, Function], None]

_dump_numbers = itertools.count(1)


@dataclass(frozen=True)
class Compiler:
    """Everything besides the IR that the object code depends on."""

    options: Options
    target: targets.Target

    @classmethod
    def for_target(cls, target: targets.Target, options: Options) -> Compiler:
        return cls(tuned_for(target, options), target)

    # What differs between devices

    def passes(self) -> list[Pass]:
        return CPU_PIPELINE

    def emit(self, function: Function) -> Emitted:
        return emit_program(function, self.target, fastmath=self.options.fastmath)

    def modules(self, emitted: Emitted) -> dict[str, tuple[Module, targets.Target]]:
        """Each LLVM module and its target, by the prefix of its files in a dump."""
        return {"": (emitted.module, self.target)}

    def assemble(self, emitted: Emitted) -> bytes:
        return join_objects(parallel.compile_objects(emitted.module, self.target, get_num_threads()))

    def load(self, code: bytes) -> Program:
        return Program(code)

    def add_warnings(self, function: Function, sites: list[SiteInfo]) -> None:
        """Make the sites that are slow on this device say so when they run."""

    # What they share

    def key(self, function: Function) -> str:
        """Without locations and the function's name, so that an edited comment recompiles nothing."""
        return f"{self}\n{format_function(Function('', function.body, function.attrs), locations=False)}"

    def lower(self, function: Function, observe: Observer | None = None) -> tuple[Function, Emitted]:
        """The scheduled IR and its LLVM module. The argument is used up."""
        if observe is not None:
            observe("trace", function)
        function = run_passes(function, self.passes(), self.options, observe)
        verify(function)
        return function, self.emit(function)

    def object_code(self, function: Function, key: str, cache: DiskCache | None) -> bytes:
        if folder := os.environ.get("JITCORE_DUMP"):
            emitted = self._lower_and_dump(function, Path(folder))
        elif cache is not None and (code := cache.get(key)) is not None:
            return code
        else:
            emitted = self.lower(function)[1]
        code = self.assemble(emitted)
        if cache is not None:
            cache.put(key, code, function.name)
        return code

    def _lower_and_dump(self, function: Function, folder: Path) -> Emitted:
        """Write a numbered file for each pass, then the LLVM IR and the assembly."""
        prefix = f"{re.sub(r'[^A-Za-z0-9_]', '_', function.name)[:80]}.{os.getpid()}-{next(_dump_numbers)}"
        steps = itertools.count()

        def write(name: str, text: str) -> None:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                (folder / f"{prefix}.{next(steps):02}-{name}").write_text(text, encoding="utf-8")
            except OSError as error:
                raise DumpError(f"JITCORE_DUMP names a directory that cannot be written: {error}") from None

        _, emitted = self.lower(function, lambda name, stage: write(f"{name}.ir", format_stage(name, stage)))
        for side, (module, target) in self.modules(emitted).items():
            write(f"{side}llvm.ll", str(module))
            write(f"{side}assembly.s", targets.compile_assembly(str(module), target))
        return emitted


class DumpError(OSError):
    """The user's setting is at fault, so this is neither a compiler's bug nor a reason to fall back."""
