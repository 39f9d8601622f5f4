"""Surprises: where a run may meet what only Python can follow, such as an int beyond 64 bits.

Until the caller can have seen anything, Python simply starts the call again. A later surprise needs a deoptimisation
exit, which hands Python the state of the call. Those cost time, so a function is traced again only if it needs any.
"""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Alias, Aliases
from jitcore.ir.analysis.restartable import repeatable_sites
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import Origin
from jitcore.ir.types import ArrayType
from jitcore.trace.boundary.counters import tests_a_counter
from jitcore.trace.core.context import Trace
from jitcore.trace.core.signals import NoExit, Retrace, Unsupported


def refusal(origin: Origin | None = None) -> Unsupported:
    what = "a value that may not fit compiled code, where Python could not take over"
    reason = NoExit(what, "compute it in a statement of its own, or with NumPy's integers")
    reason.origin = origin
    return reason


def settle(function: Function, trace: Trace) -> None:
    """Returns only if Python can take over at every surprise that it has to."""
    _drop_counter_checks(function.body)
    if not trace.surprises and not trace.restarts:
        return
    if not trace.inputs.copies.array_tables:
        _mark_own_items(function)
    unsafe = (trace.surprises | trace.restarts.keys()) - repeatable_sites(function)
    late = [(op, loop) for op, loop in _with_outermost_loop(function.body) if op.attrs.get("site") in unsafe]
    aliases = Aliases(function)
    for op, loop in late:
        site = op.attrs["site"]
        if site not in trace.surprises or trace.sites[site].origin in trace.hints.late:
            _leave_to_library(trace, trace.sites[site].origin)
            raise trace.restarts.get(site) or refusal(trace.sites[site].origin)
        if loop and not any(map(aliases.has_visible_effect, loop.walk())):
            _leave_to_library(trace, loop.loc[0])
            raise refusal(loop.loc[0])  # an exit would keep it serial. In a region of its own, it can start again.
    if late:
        trace.hints.late |= {trace.sites[op.attrs["site"]].origin for op, _ in late}
        raise Retrace


def _leave_to_library(trace: Trace, origin: Origin) -> None:
    """Start again if the place is in a library's function that was traced into. As one call, that has no surprises."""
    frames = {(frame.file, frame.function) for frame in origin.stack()}
    for function, before in trace.hints.library_only.items():
        if before and (function.__code__.co_filename, function.__code__.co_name) in frames:
            trace.hints.library_only[function] = None
            raise Retrace


def _mark_own_items(function: Function) -> None:
    """An array from a list is none of the caller's, unless one of those is put into some list."""
    found = list(function.body.walk())
    unknown = [op for op in found if op.kind is ops.UNPIN and op.kind.alias_of(op) is Alias.ANY]
    for op in unknown:
        op.attrs["own"] = True
    aliases, callers = Aliases(function), [x for x in function.body.args if isinstance(x.type, ArrayType)]
    pinned = (op.operands[0] for op in found if op.kind is ops.PIN)
    kept = [x for x in pinned if any(aliases.may_alias(x, array) for array in callers)]
    for op in unknown if kept else ():
        del op.attrs["own"]


def _with_outermost_loop(region: Region) -> Iterator[tuple[Op, Op | None]]:
    for op in region.ops:
        if op.kind.is_loop:
            yield from ((inner, op) for inner in op.walk())
        else:
            yield op, None
            for inner_region in op.regions:
                yield from _with_outermost_loop(inner_region)


def _drop_counter_checks(region: Region) -> None:
    region.ops = [op for op in region.ops if op.kind is not ops.CHECK or not tests_a_counter(op.operands[0])]
    for op in region.ops:
        for inner in op.regions:
            _drop_counter_checks(inner)
