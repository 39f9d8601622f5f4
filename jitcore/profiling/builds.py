"""The second build of a function, which serves its calls while a profile is open."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from jitcore.archive.loading import Runner
from jitcore.backends.cpu.host import emit_program
from jitcore.compiler import Compiler
from jitcore.dispatch import Dispatcher
from jitcore.ir.graph import Function
from jitcore.native.target import compile_object
from jitcore.passes.pipeline import PIPELINE, run_passes
from jitcore.profiling import events
from jitcore.profiling.probes import insert_probes
from jitcore.runtime.program import Program
from jitcore.runtime.sites import SiteInfo
from jitcore.trace.tracer import Traced

_building = threading.RLock()


def serve(owner: Dispatcher | Runner, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    with events.span("call", owner.name):
        return (owner.profiled or _build(owner))(*args, **keywords)


def _build(owner: Dispatcher | Runner) -> Callable[..., Any]:
    with _building:
        if owner.profiled is None:
            twin = _ProbedDispatcher(owner) if isinstance(owner, Dispatcher) else _probed_runner(owner)
            twin.entry.never_divert()
            owner.profiled = twin.entry.call
        return owner.profiled


def _probed_program(function: Function, sites: list[SiteInfo], compiler: Compiler) -> Program:
    """It bypasses the disk cache, which holds no record of what each probe stands for."""
    scheduled = run_passes(function, PIPELINE, compiler.options)
    insert_probes(scheduled, sites)
    module = emit_program(scheduled, compiler.target, fastmath=compiler.options.fastmath).module
    return Program(compile_object(str(module), compiler.target))


def _probed_runner(plain: Runner) -> Runner:
    archive, sites = plain.archive, list(plain.archive.sites)
    with events.span("compile", "compiling"):
        return Runner(archive, _probed_program(archive.function(), sites, archive.compiler()), sites)


class _ProbedDispatcher(Dispatcher):
    def __init__(self, plain: Dispatcher) -> None:
        super().__init__(plain.function, plain.settings)
        self.sizes = plain.sizes.copy()  # so that it specialises as the plain build has
        self._warned = plain._warned

    def _add_variant(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        with events.span("compile", "compiling"):
            super()._add_variant(args, keywords)

    def _program(self, traced: Traced) -> Program:
        return _probed_program(traced.function, traced.sites, self.settings.compiler())
