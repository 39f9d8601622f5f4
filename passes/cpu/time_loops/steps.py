"""Finds time loops, and the statements of their steps."""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.graph import Op, Region


def arms_of(region: Region) -> list[Region]:
    """The region, and the branches in it that no further loop encloses."""
    return [region, *(x for op in region.ops if op.kind is ops.IF for arm in op.regions for x in arms_of(arm))]


def nests_of(loop: Op) -> list[Op]:
    return [op for arm in arms_of(loop.body) for op in arm.ops if op.kind is ops.FORALL]


def time_loops(region: Region) -> Iterator[Op]:
    """The sequential loops around `forall`s that no parallel loop encloses, outermost first."""
    for op in (op for arm in arms_of(region) for op in arm.ops if op.kind.is_sequential):
        if nests_of(op):
            yield op
        yield from time_loops(op.body)
