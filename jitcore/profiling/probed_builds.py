"""The second build of a function, which serves its calls while a profile is open."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from jitcore.archive.loading import Runner
from jitcore.driver.compiler import Compiler
from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.mixed.region import RegionAdapter
from jitcore.driver.programs import Programs, compiler_for
from jitcore.ir.graph import Function
from jitcore.passes.pipeline import run_passes
from jitcore.profiling import events
from jitcore.profiling.probes import insert_probes
from jitcore.runtime.calling.sites import SiteInfo
from jitcore.runtime.program import Program
from jitcore.settings import Settings
from jitcore.trace.tracer import TraceResult
from jitcore.utils.compile_lock import holds_compile_lock


def serve(owner: Dispatcher | Runner, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    region = owner.adapter if isinstance(owner, Dispatcher) and isinstance(owner.adapter, RegionAdapter) else None
    with events.span(
        "call",
        f"{region.owner.outline.definition.name} from line {region.site.statement.node.lineno}"
        if region
        else owner.name,
    ):
        return (owner.profiled or _build(owner))(*args, **keywords)


@holds_compile_lock
def _build(owner: Dispatcher | Runner) -> Callable[..., Any]:
    if owner.profiled is None:
        twin = _probed_dispatcher(owner) if isinstance(owner, Dispatcher) else _probed_runner(owner)
        twin.entry.never_divert()
        owner.profiled = twin.entry.call
    return owner.profiled


def _probed_program(function: Function, sites: list[SiteInfo], compiler: Compiler) -> Program:
    """It bypasses the disk cache, which holds no record of what each probe stands for."""
    scheduled = run_passes(function, compiler.passes(), compiler.options)
    insert_probes(scheduled, sites)
    return compiler.load(compiler.assemble(compiler.emit(scheduled)))


def _probed_runner(plain: Runner) -> Runner:
    archive, sites = plain.archive, list(plain.archive.sites)
    with events.span("compile", "compiling"):
        return Runner(archive, _probed_program(archive.function(), sites, archive.compiler()), sites)


def _probed_dispatcher(plain: Dispatcher) -> Dispatcher:
    twin = Dispatcher(plain.adapter, plain.settings, _ProbedPrograms(), plain.fallback)
    twin.router, twin.sizes = plain.router, plain.sizes.copy()  # so that it specialises as the plain build has
    return twin


class _ProbedPrograms(Programs):
    def compiling(self) -> AbstractContextManager[object]:
        return events.span("compile", "compiling")

    def get(self, traced: TraceResult, settings: Settings) -> Program:
        return _probed_program(traced.function, traced.sites, compiler_for(settings))
