"""Keeps the device busy while the host waits to hear whether a kernel has failed a check."""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import accesses_in
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import gpu
from jitcore.ir.ops.elementwise import Pure
from jitcore.passes.options import Options


def defer_checks(function: Function, options: Options) -> Function:
    """A launch that may fail is `deferred` if the next thing to do is one that cannot, which is then `guarded`."""
    _defer_within(function.body)
    return function


def _in_order(region: Region) -> Iterator[Op]:
    for op in region.ops:
        yield from _in_order(op.body) if "device" in op.attrs else [op]


def _defer_within(region: Region) -> None:
    waiting = None
    for op in _in_order(region):
        if op.kind is gpu.LAUNCH:
            is_read_by_host = any(gpu.in_mailbox(access.array) for access in accesses_in([op]))
            if waiting and not (is_read_by_host or gpu.can_fail(op)):
                waiting.attrs["deferred"] = op.attrs["guarded"] = True
            waiting = op if gpu.can_fail(op) and not is_read_by_host else None
        elif not (isinstance(op.kind, Pure) or op.kind is ops.ALLOC or op.kind.alias is ops.Alias.VIEW):
            waiting = None
            for inner in op.regions if op.kind is not gpu.PERSISTENT else ():
                _defer_within(inner)
