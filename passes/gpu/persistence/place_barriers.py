"""Orders the launches and the scalar accesses inside a persistent launch, with as few barriers as it can."""

from __future__ import annotations

import enum
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import gpu
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.values import Var
from jitcore.passes.analysis.loops import defined_in
from jitcore.passes.options import Options


class _Reach(enum.IntEnum):
    """Which threads must meet before they can rely on an access."""

    ORDERED = 0  # it was the first block's, whose threads have met since
    BLOCK = 1
    GRID = 2


class _Access(NamedTuple):
    buffer: Var
    writes: bool
    reach: _Reach


_Pending = frozenset[_Access]  # since the last barrier across the grid


def place_barriers(function: Function, options: Options) -> Function:
    """A `sync` goes before each op that may touch what an earlier one is still reading or writing.

    The first block alone runs small launches, which get the attribute `solo`, and stores to single elements. Between
    those only its own threads need to meet. All blocks meet after a launch that may fail, to stop if it has.
    """
    for op in function.body.walk():
        if op.kind is gpu.PERSISTENT:
            _Placer(op, Aliases(function)).place(op.body)
    return function


def _needed_by_all(region: Region, needed: set[Var]) -> None:
    """Adds the variables that do more than end up in stores, which one thread makes."""
    needed.update(x for value in region.yields for x in value.variables())
    for op in reversed(region.ops):
        if op.kind is gpu.LAUNCH:
            needed.update(op.free_variables())
        elif op.kind is ops.STORE and not gpu.is_private(op.operands[1]):
            needed.update(x for value in op.operands[1:] for x in value.variables())
        elif not isinstance(op.kind, Pure) or op.result in needed:
            for inner in op.regions:
                _needed_by_all(inner, needed)
            needed.update(op.uses())


class _Placer:
    def __init__(self, persistent: Op, aliases: Aliases) -> None:
        self.aliases, self.inside = aliases, defined_in(persistent)
        self.needed: set[Var] = set()
        self.before: dict[Op, _Reach] = {}
        _needed_by_all(persistent.body, self.needed)
        threads = persistent.attrs["threads"]
        for op in persistent.body.walk():
            if op.kind is gpu.LAUNCH and gpu.fits_one_block(threads, op):
                op.attrs["solo"] = True
        self.follow(persistent.body, frozenset())

    def accesses(self, op: Op) -> set[_Access]:
        is_solo = "solo" in op.attrs or op.kind is ops.STORE or (op.kind is ops.LOAD and op.result not in self.needed)
        return {
            _Access(buffer, access.writes, _Reach.BLOCK if is_solo else _Reach.GRID)
            for access in accesses_in([op])
            for buffer in gpu.buffers_of(access.array, self.inside)
            if not gpu.in_mailbox(buffer)  # only the host reads that, after the launch
        }

    def follow(self, region: Region, pending: _Pending) -> _Pending:
        for op in region.ops:
            if op.kind is gpu.LEAVE:
                pending = frozenset()
            elif op.kind.is_sequential:
                while not (after := self.follow(op.body, pending)) <= pending:
                    pending |= after
                pending = after if op.kind is ops.LOOP or interval(op.operands[1] - op.operands[0])[0] > 0 else pending
            elif op.kind in (ops.IF, ops.KERNEL):
                pending = frozenset().union(*(self.follow(inner, pending) for inner in op.regions))
            elif accesses := self.accesses(op):
                pending = self.wait(op, accesses, pending) | accesses
            if op.kind is gpu.LAUNCH and gpu.can_fail(op):
                pending = frozenset()
        return pending

    def wait(self, op: Op, accesses: set[_Access], pending: _Pending) -> _Pending:
        reaches = (
            _Reach.GRID if new.reach is _Reach.GRID else old.reach
            for new in accesses
            for old in pending
            if (new.writes or old.writes) and self.aliases.may_alias(new.buffer, old.buffer)
        )
        reach = self.before[op] = max(self.before.get(op, _Reach.ORDERED), max(reaches, default=_Reach.ORDERED))
        if reach is _Reach.BLOCK:
            return frozenset(x._replace(reach=_Reach.ORDERED) if x.reach is reach else x for x in pending)
        return frozenset() if reach is _Reach.GRID else pending

    def place(self, region: Region) -> None:
        placed = []
        for op in region.ops:
            if reach := self.before.get(op):
                placed.append(Op(gpu.SYNC, [], {"among": reach.name.lower()}, op.loc[:1]))
            placed.append(op)
            if op.kind is not gpu.LAUNCH:
                for inner in op.regions:
                    self.place(inner)
            elif gpu.can_fail(op):
                placed.append(Op(gpu.SYNC, [], {"among": "grid"}, op.loc[:1]))
        region.ops = placed
