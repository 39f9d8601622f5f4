"""The facts in a report, gathered by running the pipeline."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jitcore.driver.compiler import Compiler
from jitcore.explain import gpu
from jitcore.ir import ops
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import Location, Origin, fuse
from jitcore.ir.verifier import verify
from jitcore.passes.cpu.share_kernels import unshare_kernels
from jitcore.passes.pipeline import format_stage
from jitcore.passes.schedule.names import kernels_in, name_loops
from jitcore.passes.schedule.syntax import format_kernel, outline
from jitcore.passes.versions import general_ops, versions_in
from jitcore.runtime.program import HOST
from jitcore.toolchain import target
from jitcore.trace.numpy.elementwise.error_modes import REPORT
from jitcore.utils import locks

INTERPRETED = "interpreted"  # the name of the calls that stand for CPython's statements in a forecast


@dataclass(frozen=True)
class Interpreted:
    """A statement that CPython runs. `fix` is empty where there is no particular advice."""

    file: str
    line: int
    reason: str
    fix: str = ""


@dataclass(frozen=True)
class PassOutput:
    """The IR as text, after the pass called `name`. Each compiled region of a function is a `func` in it."""

    name: str
    ir: str = field(repr=False)


class _Code:
    """A module's LLVM IR and, once someone asks, its assembly."""

    def __init__(self, functions: dict[str, str], text: str, machine: target.Target) -> None:
        self.functions, self.text, self.machine = functions, text, machine

    @locks.cached_property
    def assembly(self) -> str:
        return target.compile_assembly(self.text, self.machine)

    def assembly_of(self, symbol: str) -> str:
        flags, name = re.MULTILINE | re.DOTALL, re.escape(symbol)
        if ptx := re.search(rf"^\.visible \.entry {name}\(.*?^}}\n", self.assembly, flags):
            return ptx.group()
        found = re.search(rf"^{name}:.*?^\.Lfunc_end\d+:", self.assembly, flags)
        return found.group().rpartition("\n")[0] + "\n" if found else ""


@dataclass(frozen=True)
class Kernel:
    """A fused loop nest. A short one is inlined, and shows the host function's code."""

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
    """`str()` gives the annotated source. A notebook shows the page that `save_html` writes."""

    name: str
    stages: list[PassOutput] = field(repr=False)
    kernels: list[Kernel]
    library_calls: list[str]
    interpreted: list[Interpreted]
    recompilations: list[str]  # why each program after the first was needed
    schedule: str = field(repr=False)  # the steps of each kernel, as `jit` takes them
    _call_origins: list[Location] = field(repr=False)  # of each library call
    _remarks: list[str] = field(repr=False)  # on serial loops around kernels, copies, and what has not been seen
    _traced: Location = field(repr=False)  # every origin, also those that were optimised away

    # The renderers are imported on first use, since every `jit` imports this module.

    def __str__(self) -> str:
        with locks.IMPORTING:
            from jitcore.explain.text import render

        return render(self)

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page, on which a click links the source, each pass's IR and the assembly."""
        with locks.IMPORTING:
            from jitcore.explain.page import render

        Path(path).write_text(render(self), encoding="utf-8")

    def _repr_html_(self) -> str:
        with locks.IMPORTING:
            from jitcore.explain.page import render_inline

        return render_inline(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def make_report(
    name: str,
    functions: Sequence[Function],
    compiler: Compiler,
    recompilations: Sequence[str] = (),
    interpreted: Sequence[Interpreted] = (),
    remarks: Sequence[str] = (),
) -> Report:
    """`functions` are the traces of its compiled regions, or the one trace of it all. They are used up."""
    traced = fuse(op.loc for function in functions for op in function.body.walk())
    programs = [_Lowered(function, compiler) for function in functions]
    stages = [
        PassOutput(alike[0].name, "\n".join(stage.ir for stage in alike))
        for alike in zip(*(program.stages for program in programs), strict=True)
    ]
    calls = [op for program in programs for op in general_ops(program.scheduled.body) if _is_library_call(op)]
    return Report(
        name,
        stages,
        [kernel for program in programs for kernel in program.kernels()],
        [ops.MATMUL.library_name(op) if op.kind is ops.MATMUL else op.attrs["name"] for op in calls],
        list(interpreted),
        list(recompilations),
        "" if interpreted else programs[0].schedule(),  # a schedule is for a function that compiles whole
        [op.loc for op in calls],
        list(dict.fromkeys([*(remark for program in programs for remark in program.remarks()), *remarks])),
        traced,
    )


class _Lowered:
    """One program, with what each pass made of it."""

    def __init__(self, function: Function, compiler: Compiler) -> None:
        self.stages: list[PassOutput] = []
        self._outlines: dict[str, list[str]] = {}
        self._compiler = compiler
        function, self._emitted = compiler.lower(function, self._observe)
        self.scheduled = unshare_kernels(function)
        _note_separating_calls(self.scheduled.body)

    def _observe(self, name: str, stage: Function) -> None:
        text = format_stage(name, stage)
        if not self.stages or text != self.stages[-1].ir:
            verify(stage)
        self.stages.append(PassOutput(name, text))
        if name == name_loops.__name__:
            self._outlines.update((op.attrs["label"], list(outline(op))) for op in kernels_in(stage.body))

    def kernels(self) -> list[Kernel]:
        codes = [
            _Code({name: str(fn) for name, fn in module.functions.items()}, str(module), machine)
            for module, machine in self._compiler.modules(self._emitted).values()
        ]
        return [
            Kernel(
                op.attrs["name"],
                op.loc,
                _notes(op, op.attrs.get("label") in self._compiler.options.schedule),
                tuple(self._emitted.tasks.get(op, [HOST])),
                codes["device" in op.attrs],
            )
            for op in self._kernels()
        ]

    def _kernels(self) -> list[Op]:
        """The first copy of each: a loop on the GPU may have more, for the iterations that the host runs."""
        first: dict[str, Op] = {}
        for op in general_ops(self.scheduled.body):
            if op.kind is ops.KERNEL:
                first.setdefault(op.attrs["label"], op)
        return list(first.values())

    def remarks(self) -> list[str]:
        body = self.scheduled.body
        hidden = (op for op in versions_in(body) if not any("layout" in inner.attrs for inner in op.walk()))
        versions = [f"it also has a version for {op.attrs['version']}, not shown here" for op in hidden]
        return [*versions, *_serial_loops(body), *gpu.persistent_loops(body), *gpu.copies(self.scheduled)]

    def schedule(self) -> str:
        return "".join(format_kernel(op, self._outlines.get(op.attrs["label"], ())) for op in self._kernels())


def _is_library_call(op: Op) -> bool:
    """The empty dict in which a call's results keep their identities is none of the user's."""
    if op.kind is not ops.CALL:
        return op.kind is ops.MATMUL
    return op.attrs["name"] not in (INTERPRETED, REPORT) and (op.attrs["name"] != "dict" or bool(op.operands))


def _note_separating_calls(region: Region) -> None:
    """Fusion never considers such a pair of kernels, and so has recorded no reason."""
    steps = [op for op in general_ops(region) if op.kind in (ops.KERNEL, ops.MATMUL, ops.CALL)]
    for before, op in itertools.pairwise(itertools.dropwhile(lambda op: op.kind is not ops.KERNEL, steps)):
        if op.kind is ops.KERNEL and before.kind is not ops.KERNEL:
            if not _is_library_call(before):
                op.attrs["apart"] = "Python runs between them"
            op.attrs.setdefault("apart", "a library call runs between them")


def _serial_loops(region: Region) -> Iterator[str]:
    for op in region.ops:
        if op.kind is not ops.KERNEL:
            if "serial" in op.attrs:
                yield _in_order(op)
            for inner in op.regions["version" in op.attrs :]:
                yield from _serial_loops(inner)


def _notes(kernel: Op, by_user: bool) -> tuple[str, ...]:
    """What the passes recorded about their choices."""
    inner = list(kernel.walk())

    def recorded(key: str) -> list[Op]:
        return [op for op in inner if key in op.attrs]

    notes = ["follows the schedule that was given"] * by_user
    if lanes := sorted({op.attrs["lanes"] for op in recorded("lanes")}):
        notes.append(f"vectorised in {' and '.join(map(str, lanes))} lanes")
    notes += [op.attrs["tiles"] for op in recorded("tiles")]
    scalar = [op for op in recorded("scalar") if not _is_negligible(op)]
    notes += [f"a loop of line {op.loc[0].line} is not vectorised: {op.attrs['scalar']}" for op in scalar]
    if placement := gpu.placement(kernel):
        notes += placement
    elif recorded("threads"):
        notes.append("threaded when it is large enough")
    elif by_user:
        notes.append("not threaded")
    elif any(op.kind is ops.FORALL for op in inner):
        notes.append("not threaded: it has too little work to share at these sizes")
    else:
        notes.append("neither vectorised nor threaded: each iteration must follow the one before")
    notes += [_in_order(op) for op in recorded("serial")]
    if "apart" in kernel.attrs:
        notes.append(f"not fused with the kernel before: {kernel.attrs['apart']}")
    return tuple(dict.fromkeys(notes))


def _is_negligible(loop: Op) -> bool:
    """It has one iteration, or those at an array's edges that `partition` has set aside."""
    return loop.attrs.get("trips") == 1 or loop.attrs.get("loop", "").endswith(".ends")


def _in_order(loop: Op) -> str:
    return f"a loop of line {loop.loc[0].line} runs in order: {loop.attrs['serial']}"
