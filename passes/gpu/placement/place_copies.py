"""Says where each array must be current, on the host or on the device, before it is used there."""

from __future__ import annotations

from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, buffer_of
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import gpu
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Var, byte_size
from jitcore.passes.analysis.loops import defined_in
from jitcore.passes.gpu.placement._sparse_access import accesses_to, may_be_sparse
from jitcore.passes.options import Options

_ON_DEVICE = (gpu.LAUNCH, gpu.PERSISTENT, ops.MATMUL, ops.LAPACK)
_REMOTE = {ops.LOAD: gpu.REMOTE_LOAD, ops.STORE: gpu.REMOTE_STORE}
_ELEMENT_BYTES = 64 << 10  # that a copy moves in the time of fetching one element
_SMALL = 4 << 10  # bytes


class _Use(NamedTuple):
    buffer: Var
    side: str | None  # None for a single element, which the host can reach wherever it is
    writes: bool
    is_remote: bool = False  # it brings the array to the host by itself, once that pays


def place_copies(function: Function, options: Options) -> Function:
    """A `transfer` goes before the outermost loop in which its buffer is used on one side only.

    The runtime knows which side is current, so a transfer copies only when the array was last written on the other.
    A loop on the host that may touch little of a large array gets none, and reaches the elements remotely.
    """
    _reach_remotely(function.body)
    _place(function.body, Aliases(function), set())
    return function


def _reach_remotely(region: Region) -> None:
    for op in region.ops:
        if not (op.kind.is_loop or "host" in op.attrs) or any(inner.kind in _ON_DEVICE for inner in op.walk()):
            for body in op.regions if op.kind not in _ON_DEVICE else ():
                _reach_remotely(body)
            continue
        users: dict[Var, list[Op]] = {}
        for inner in op.walk():
            for x in (*inner.operands, *(value for region in inner.regions for value in region.yields)):
                if isinstance(x.type, ArrayType) and not gpu.in_mailbox(x):
                    users.setdefault(buffer_of(x), []).append(inner)
        inside = defined_in(op)
        for buffer, each in users.items():
            is_plain = buffer not in inside and all(x.kind in _REMOTE or x.kind.alias is ops.Alias.VIEW for x in each)
            if is_plain and may_be_sparse(accesses_to(buffer, op), buffer, _ELEMENT_BYTES):
                for user in each:
                    user.kind = _REMOTE.get(user.kind, user.kind)


def _runs_on_one_side(op: Op) -> bool:
    return op.kind in _ON_DEVICE or (op.kind is ops.KERNEL and "device" not in op.attrs) or not op.regions


def _side_of(op: Op) -> str | None:
    """A small array comes over whole in the time of one element, and later loads then need not wait for the device."""
    if op.kind is ops.LOAD and interval(byte_size(buffer_of(op.operands[0]).array))[1] <= _SMALL:
        return "host"
    return None if op.kind.moves_element else "device" if op.kind in _ON_DEVICE else "host"


def _uses(op: Op) -> list[_Use]:
    if _runs_on_one_side(op):
        side = _side_of(op)
        inside = defined_in(op) if op.kind is gpu.PERSISTENT else set()
        uses = [
            _Use(buffer, side, access.writes, inner.kind in _REMOTE.values())
            for inner in (() if op.kind.hands_to_caller or op.kind is ops.PIN else op.walk())
            for access in inner.kind.accesses(inner)
            for buffer in gpu.buffers_of(access.array, inside)
        ]
        return [use for use in uses if not gpu.in_mailbox(use.buffer)]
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
            for buffer in dict.fromkeys(use.buffer for use in uses if use.buffer not in inside and not use.is_remote):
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
