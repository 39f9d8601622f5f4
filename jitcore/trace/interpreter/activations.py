"""Runs the body of an inlined function or generator in its frame."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext

from jitcore.ir.values import FALSE
from jitcore.trace.control import flow, iteration
from jitcore.trace.core.context import current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Keywords, Traced
from jitcore.trace.interpreter import checkpoints, frames, statements, unwinding


def run_frame(frame: frames.Frame, arguments: Keywords) -> Traced:
    trace = current()
    for name, value in arguments.items():
        frame.slots[name].value = value
    checkpoints.enter(frame)
    is_recursive = any(map(frame.runs_same_function, trace.calls))
    outer, trace.calls = trace.calls, [*trace.calls, frame]
    try:
        with trace.repeating(2) if is_recursive else nullcontext(), trace.user_code(frame.position):
            return statements.run_function(frame)
    finally:
        trace.calls = outer


class Generator:
    """What a call to a generator function gives. Its body runs with the consuming code in place of each `yield`."""

    def __init__(self, enter: Callable[[], frames.Frame], arguments: Keywords) -> None:
        self.enter, self.arguments = enter, arguments

    def __call__(self, consume: iteration.Consumer, stop: iteration.Stop | None) -> None:
        self.run(consume, stop, throws=False)

    def run(self, consume: iteration.Consumer, stop: iteration.Stop | None, *, throws: bool) -> None:
        """Trace the generator's body. With `throws`, the consumer's errors are raised at the `yield`."""
        trace, frame = current(), self.enter()
        position, calls, scopes = trace.position, trace.calls, unwinding.scopes()

        def on_yield(item: Traced) -> None:
            own = [scope for scope in unwinding.scopes() if scope not in scopes]
            if not throws and any(not scope.allows_yield() for scope in own):
                raise Unsupported("a `yield` with a cleanup that would run when the generator is closed")
            inner, trace.calls = trace.calls, calls
            try:
                with trace.user_code(position), unwinding.inside(next(iter((own if throws else []) + scopes), None)):
                    consume(item)
            finally:
                trace.calls = inner

        def run() -> None:
            run_frame(frame, self.arguments)

        frame.on_yield, frame.abandoned = on_yield, stop
        flow.branch(stop() if stop else FALSE, lambda: None, run)
