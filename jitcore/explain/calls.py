"""Finds what would serve a call, and reports on that."""

from __future__ import annotations

from typing import Any

from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.fallback import Declined
from jitcore.driver.programs import compiler_for
from jitcore.driver.routes.router import Routes
from jitcore.explain.report import Report, make_report
from jitcore.trace import tracer
from jitcore.utils.compile_lock import holds_compile_lock


@holds_compile_lock
def explain_call(dispatcher: Dispatcher, args: tuple[Any, ...], keywords: dict[str, Any]) -> Report:
    routes = dispatcher.router if isinstance(dispatcher.router, Routes) else None
    calls = routes and routes.for_arguments(args, keywords)
    if calls and (report := calls.inspect(explain_call, args, keywords)):
        return report
    try:
        traced = dispatcher.adapter.trace(args, keywords, dispatcher.sizes.copy())
    except tracer.Refused as refused:
        calls = routes and routes.for_state(refused.examples, args, keywords)
        if calls and (report := calls.inspect(explain_call, args, keywords)):
            return report
        raise dispatcher.fallback.warner.cannot_compile(Declined.because(refused.reason).message) from None
    return make_report(traced.function, compiler_for(dispatcher.settings), dispatcher.recompilations)
