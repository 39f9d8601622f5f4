"""Says where each array must be current, on the host or on the device, before it is used there."""

from __future__ import annotations

from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in, buffer_of
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import gpu
from jitcore.ir.values import Var
from jitcore.passes.analysis.loops import defined_in
from jitcore.passes.options import Options

_ON_DEVICE = (gpu.LAUNCH, ops.MATMUL, ops.LAPACK)


class _Use(NamedTuple):
    buffer: Var
    side: str | None  # None for a single element, which the host can reach wherever it is
    writes: bool


def place_copies(function: Function, options: Options) -> Function:
    """A `transfer` goes before the outermost loop in which its buffer is used on one side only.

    The runtime knows which side is current, so a transfer copies only when the array was last written on the other.
    """
    _place(function.body, Aliases(function), set())
    return function


def _runs_on_one_side(op: Op) -> bool:
    return op.kind is gpu.LAUNCH or (op.kind is ops.KERNEL and "device" not in op.attrs) or not op.regions


def _uses(op: Op) -> list[_Use]:
    if _runs_on_one_side(op):
        side = None if op.kind.moves_element else "device" if op.kind in _ON_DEVICE else "host"
        accesses = () if op.kind in (ops.RETURN, ops.PUBLISH, ops.PIN) else accesses_in([op])
        uses = [_Use(buffer_of(access.array), side, access.writes) for access in accesses]
        return [use for use in uses if use.buffer.owner is None or "mailbox" not in use.buffer.owner.attrs]
    uses = list(dict.fromkeys(use for region in op.regions for inner in region.ops for use in _uses(inner)))
    if op.kind.is_loop and all(use.side != "device" for use in uses):
        return [use._replace(side="host") for use in uses]  # one copy is cheaper than fetching elements one by one
    return uses


def _place(region: Region, aliases: Aliases, settled: set[Var]) -> None:
    placed: list[Op] = []
    for op in region.ops:
        moved = set[Var]()
        if _runs_on_one_side(op) or op.kind.is_loop:
            uses, inside = [use for use in _uses(op) if use.side], defined_in(op)
            # A flush may make the other side current too, and each later write must undo that.
            flushes = any(inner.kind is ops.FLUSH for inner in op.walk())
            for buffer in dict.fromkeys(use.buffer for use in uses if use.buffer not in inside):
                related = [use for use in uses if aliases.may_alias(buffer, use.buffer)] or uses
                sides = {use.side for use in related}
                writes = any(use.writes for use in related)
                if buffer not in settled and len(sides) == 1 and not (writes and flushes):
                    placed.append(Op(gpu.TRANSFER, [buffer], {"to": sides.pop(), "writes": writes}, op.loc[:1]))
                    moved.add(buffer)
        if not _runs_on_one_side(op):
            for inner in op.regions:
                _place(inner, aliases, settled | moved)
        placed.append(op)
    region.ops = placed
