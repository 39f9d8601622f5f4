"""Finds what would serve a call, and reports on that."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from jitcore import errors
from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.fallback import Declined
from jitcore.driver.programs import compiler_for
from jitcore.driver.routes.router import Routes
from jitcore.explain.report import Report, make_report
from jitcore.ir import ops
from jitcore.ir.values import FALSE, static
from jitcore.runtime.calling import sites
from jitcore.trace import tracer
from jitcore.trace.core.signals import NoDerivative
from jitcore.utils.compile_lock import holds_compile_lock
from jitcore.utils.locks import IMPORTING


@holds_compile_lock
def explain_call(dispatcher: Dispatcher, args: tuple[Any, ...], keywords: dict[str, Any]) -> Report:
    routes = dispatcher.router if isinstance(dispatcher.router, Routes) else None
    calls = routes and routes.for_arguments(args, keywords)
    if calls and (report := calls.inspect(explain_call, args, keywords)):
        return report
    try:
        traced = dispatcher.adapter.trace(args, keywords, dispatcher.sizes.copy()).traced
    except tracer.Refused as refused:
        calls = routes and routes.for_state(refused.examples, args, keywords)
        if calls and (report := calls.inspect(explain_call, args, keywords)):
            return report
        reason = refused.reason
    else:
        compiler, remarks = compiler_for(dispatcher.settings), list(_certain_error(traced))
        return make_report(traced.function.name, [traced.function], compiler, dispatcher.recompilations, (), remarks)
    if dispatcher.settings.strict or isinstance(reason, NoDerivative):
        raise dispatcher.fallback.warner.cannot_compile(Declined.because(reason).message)
    with IMPORTING:
        from jitcore.explain.mixed import explain_refusal

    return explain_refusal(dispatcher, reason, args, keywords)


def _certain_error(traced: tracer.TraceResult) -> Iterator[str]:
    """Tracing stops at such an error, so the report would otherwise be empty with no word of why."""
    for op in traced.function.body.ops[-1:]:
        if op.kind is ops.CHECK and op.operands[0] == FALSE:
            site, details = traced.sites[op.attrs["site"]], [static(x) for x in op.operands[1:]]
            what = op.attrs["error"]
            # Making an exception of the user's own class would run their code.
            maker = site.template.function if isinstance(site.template, sites.Apply) else None
            if None not in details and (maker is sites.make_error or getattr(maker, "__module__", "") == "builtins"):
                what += f": {site(*details)}"
            yield errors.describe(f"with these arguments it ends in {what}", site.origin)
