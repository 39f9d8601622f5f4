"""`explain`: what the compiler made of a function."""

from __future__ import annotations

import functools
import linecache
import re
from dataclasses import dataclass, field

from jitcore.compiler import Compiler
from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.ir.location import Origin
from jitcore.ir.printer import format_function
from jitcore.ir.verifier import verify
from jitcore.native import target
from jitcore.runtime.program import HOST


@dataclass(frozen=True)
class Stage:
    """The IR as text, after the pass called `name`."""

    name: str
    ir: str = field(repr=False)


class _Code:
    """A module's LLVM IR and, once someone asks, its assembly."""

    def __init__(self, functions: dict[str, str], text: str, machine: target.Target) -> None:
        self.functions, self.text, self.machine = functions, text, machine

    @functools.cached_property
    def assembly(self) -> str:
        return target.compile_assembly(self.text, self.machine)

    def assembly_of(self, symbol: str) -> str:
        found = re.search(rf"^{re.escape(symbol)}:.*?^\.Lfunc_end\d+:", self.assembly, re.MULTILINE | re.DOTALL)
        return found.group().rpartition("\n")[0] + "\n" if found else ""


@dataclass(frozen=True)
class Kernel:
    """A fused loop nest. One that is too small for threads is inlined, and shows the host function's code."""

    name: str
    origins: tuple[Origin, ...]
    notes: tuple[str, ...]
    _symbols: tuple[str, ...] = field(repr=False)
    _code: _Code = field(repr=False)

    @property
    def llvm(self) -> str:
        return "\n".join(self._code.functions[symbol] for symbol in self._symbols)

    @property
    def assembly(self) -> str:
        return "\n".join(map(self._code.assembly_of, self._symbols))


@dataclass(frozen=True)
class Report:
    name: str
    stages: list[Stage] = field(repr=False)
    kernels: list[Kernel]
    library_calls: list[str]

    def __str__(self) -> str:
        calls = ", ".join(self.library_calls) or "none"
        lines = [f"{self.name}: {len(self.kernels)} kernel{'s' * (len(self.kernels) != 1)}; library calls: {calls}"]
        for number, kernel in enumerate(self.kernels, 1):
            lines += ["", f"kernel {number}: {kernel.name}", *(f"  {note}" for note in kernel.notes)]
            places: dict[tuple[str, int], dict[str, None]] = {}
            for origin in kernel.origins:
                places.setdefault((origin.file, origin.line), {})[origin.op] = None
            for (file, line), names in sorted(places.items()):
                source = linecache.getline(file, line).strip()
                lines += [f"  {file}:{line}: {', '.join(names)}"] + [f"      {source}"] * bool(source)
        return "\n".join(lines)


def report(function: Function, compiler: Compiler) -> Report:
    stages: list[Stage] = []

    def observe(name: str, stage: Function) -> None:
        verify(stage)
        stages.append(Stage(name, format_function(stage)))

    scheduled, emitted = compiler.lower(function, observe)
    module = emitted.module
    code = _Code({name: str(fn) for name, fn in module.functions.items()}, str(module), compiler.target)
    kernels = [
        Kernel(op.attrs["name"], op.loc, _notes(op), tuple(emitted.tasks.get(op, [HOST])), code)
        for op in scheduled.body.walk()
        if op.kind is ops.KERNEL
    ]
    calls = [
        ops.MATMUL.library_name(op) if op.kind is ops.MATMUL else op.attrs["name"]
        for op in scheduled.body.walk()
        if op.kind in (ops.MATMUL, ops.CALL)
    ]
    return Report(function.name, stages, kernels, calls)


def _notes(kernel: Op) -> tuple[str, ...]:
    """What the passes recorded about their choices."""
    wording = {
        "lanes": "vectorised in {} lanes",
        "threads": "threaded when it is large enough",
        "scalar": "not vectorised: {}",
        "serial": "serial: {}",
        "apart": "not fused with the kernel before: {}",
    }
    return tuple(
        dict.fromkeys(
            text.format(op.attrs[key]) for key, text in wording.items() for op in kernel.walk() if key in op.attrs
        )
    )
