"""The tracer's entry point."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from jitcore.ir.graph import Function
from jitcore.ir.location import Origin
from jitcore.ir.values import Value
from jitcore.runtime.calling import guards
from jitcore.runtime.calling.guards import Guard
from jitcore.runtime.calling.sites import SiteInfo
from jitcore.trace import handlers  # noqa: F401 - importing the handlers registers them
from jitcore.trace.boundary import exits, overlaps, surprises
from jitcore.trace.boundary.bulk import dicts as copied_dicts
from jitcore.trace.boundary.bulk.copies import Root
from jitcore.trace.boundary.inputs import Adapter, Inputs
from jitcore.trace.boundary.outside_state import MAX_ITEMS
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.calls import dispatch
from jitcore.trace.core import abstract
from jitcore.trace.core.budget import Budget, OverBudget
from jitcore.trace.core.callables import Bound, OuterFunction
from jitcore.trace.core.context import Operands, Position, Trace, tracing
from jitcore.trace.core.hints import Hints
from jitcore.trace.core.signals import NoExit, Retrace, Unreachable, Unsupported
from jitcore.trace.core.slots import Instance
from jitcore.trace.interpreter import checkpoints, regions
from jitcore.trace.python.models.callers_dict import CallersDict
from jitcore.trace.source.definitions import Definition
from jitcore.utils.compile_lock import holds_compile_lock


@dataclass
class TraceResult:
    """A program in array IR, which is right for every call that passes its guards."""

    function: Function
    guards: tuple[guards.Guard, ...]
    sites: list[SiteInfo]
    examples: list[Any]  # this call's value for each parameter
    layout_uses: list[tuple[Value, Value | None]]  # as in `Trace`
    operands: dict[Origin, Operands]  # as in `Trace`
    statements: int  # how many were traced
    cheap_guards: tuple[Guard, ...]  # the guards that copy nothing, for a call that Python is to run after all
    copied: list[Root]  # the collections that the other guards copy
    prepared: int  # how many of the first ops only make ready what the user's code needs
    uses_hashes: bool  # as in `Trace`
    searches_tables: bool  # as in `Trace`


class Refused(Exception):
    """The function cannot be compiled, for any call that passes `guards`. `examples` are what it had read."""

    def __init__(self, reason: Unsupported, guards: tuple[guards.Guard, ...], examples: list[Any]) -> None:
        super().__init__(reason.what)
        self.reason, self.guards, self.examples = reason, guards, examples


@holds_compile_lock
def trace(
    function: Callable[..., object],
    args: Sequence[object],
    keywords: Mapping[str, object],
    sizes: SizeHistory,
    adapter: Adapter | None = None,
    budget: Budget | None = None,
    rewrite: Callable[[Definition], Definition] | None = None,
) -> TraceResult:
    """A `budget` says that Python can do what would take too long to compile, and can take over at a surprise.

    `rewrite` gives what to inline in place of each function.
    """
    hints = Hints(rewrite=rewrite)
    while True:
        state = Trace(_start_of(function), hints, budget)
        state.function, state.inputs = function, Inputs(state.body, sizes, hints, adapter)
        try:
            with suppress(Retrace):
                return _attempt(state, function, args, keywords)
        finally:  # both are in cycles, which would keep the call's arguments alive until the collector next runs
            state.inputs.forget()
            vars(state).clear()


def _attempt(
    state: Trace, function: Callable[..., object], args: Sequence[object], keywords: Mapping[str, object]
) -> TraceResult:
    flat = [*args, *keywords.values()]
    inputs, hints, budget, sizes = state.inputs, state.hints, state.budget, state.inputs.sizes
    state.checkpoints = progress = checkpoints.Checkpoints() if hints.late else None
    if budget:
        budget.restart()
    name = state.position.function
    prepared = 0
    try:
        with tracing(state), state.user_code(state.position), suppress(Unreachable):
            copied_dicts.copy_in(CallersDict)
            prepared = len(state.body.ops)
            if isinstance(function, regions.Region):
                assert isinstance(args[0], FunctionType)
                function(inputs.function(args[0], guards.Argument(0)))
            values = [inputs.lift(x, guards.Argument(i)) for i, x in enumerate(flat)]
            positional, named = values[: len(args)], dict(zip(keywords, values[len(args) :], strict=True))
            callee = inputs.lift(function, guards.Known(function))
            if isinstance(callee, Instance):
                callee = abstract.special_method(callee, "__call__") or callee
            if isinstance(callee, Bound):
                positional, named = [*callee.args, *positional], callee.keywords | named
                callee = callee.function
            if isinstance(callee, OuterFunction):
                exits.leave(dispatch.inline(callee, positional, named, outermost=True))
            exits.leave(abstract.call(callee, positional, named))
        with tracing(state):
            inputs.finish(state)
        state.body.ops[:0] = state.entry.ops
        result = Function(name, state.body, {"words": tuple(inputs.words)})
        surprises.settle(result, state)
        if progress:
            progress.confirm()
        overlaps.guard_parameters(result, inputs)
        overlaps.guard_written_views(result, state.sites)
    except (Unsupported, RecursionError) as error:
        if not isinstance(error, OverBudget) and _is_worth_another_try(error, state):
            raise Retrace from None
        reason = error if isinstance(error, Unsupported) else Unsupported("code or data that is nested too deeply")
        for kept in filter(None, (reason, hints.table_refused)):  # for long, and their frames hold the call's arguments
            kept.__traceback__ = kept.__context__ = kept.__cause__ = None
        if budget:
            reason.effort, reason.own_effort = budget.spent, budget.spent_on_statement
        sizes.record(inputs.extents | hints.short)
        checked = tuple(inputs.copies.split_guards()[0])  # plain Python needs no copies
        raise Refused(hints.table_refused or reason, checked, list(inputs.examples.values())) from None
    if sizes.record(inputs.extents | hints.short):
        raise Retrace
    cheap, costly = inputs.copies.split_guards()
    examples, copied = list(inputs.examples.values()), list(inputs.copies.roots.values())
    return TraceResult(
        result,
        (*cheap, *costly),
        state.sites,
        examples,
        state.layout_uses,
        state.operands,
        state.executed,
        tuple(cheap),
        copied,
        len(state.entry.ops) + prepared,
        state.uses_hashes,
        state.searches_tables,
    )


def _is_worth_another_try(error: Exception, state: Trace) -> bool:
    """Changes the hints, if other ones might get past the refusal."""
    hints, inputs = state.hints, state.inputs
    if inputs.narrow():
        return True
    may_raise_instead = not state.budget and inputs.copies.are_compared_in_nest and hints.resumes_inner_waits
    if isinstance(error, NoExit) and may_raise_instead:
        hints.resumes_inner_waits, hints.late = False, set()
        return True
    if hints.keeps_nans and not state.budget:
        hints.keeps_nans, hints.stored, hints.assigned = False, {}, {}
        return True
    if short := {path for path, root in inputs.copies.roots.items() if root.length <= MAX_ITEMS}:
        kept = Hints(itemized=hints.itemized | short, library_only=hints.library_only, rewrite=hints.rewrite)
        vars(hints).update(vars(kept))  # the rest was learnt from those arrays
        return True
    if hints.tables and isinstance(error, Unsupported):
        hints.tables, hints.table_refused = set(), error  # guards and unrolling may yet make the keys constants
        return True
    # What compiles for constant sizes, such as a recursion on halves, is worth a guard.
    extents = {key for key in inputs.fixable.values() if key in inputs.extents} - hints.fixed
    hints.fixed |= extents
    return bool(extents)


def _start_of(function: Callable[..., object]) -> Position:
    if isinstance(function, regions.Region):
        return function.position()
    name, code = getattr(function, "__name__", "function"), getattr(function, "__code__", None)
    return Position(code.co_filename if code else "<unknown>", name, code.co_firstlineno if code else 0, None)
