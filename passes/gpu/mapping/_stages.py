"""Questions about a nest's rows and their stages: the loops inside a row, which a group of threads can share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op, Region
from jitcore.ir.values import Value, Var, static
from jitcore.passes.analysis.loops import chain, defined_in, is_free_of
from jitcore.passes.gpu.mapping._launches import count_of
from jitcore.passes.gpu.mapping._warp_scan import is_scan

FEW_ROWS, LONG_ROW = 128, 1 << 15  # fewer than there are multiprocessors, and points that outlast a few launches
_BEYOND_THE_CACHE = 1 << 18  # points of a row, whose stages then gain nothing from being together


def is_stage(op: Op) -> bool:
    return op.kind is ops.FORALL or is_scan(op)


def stages_of(region: Region) -> Iterator[Op]:
    """The outermost `forall`s and scans inside."""
    for op in region.ops:
        if is_stage(op):
            yield op
        else:
            for inner in op.regions:
                yield from stages_of(inner)


def points_in(stage: Op) -> int | None:
    return static(count_of(chain(stage)))


def leaves_device_idle(rows: Value, length: Value) -> bool:
    """Whether a block for each row may be too few, by enough to be worth further launches."""
    if interval(rows)[1] <= FEW_ROWS:
        return interval(length)[1] >= LONG_ROW
    return interval(rows)[0] <= FEW_ROWS and interval(length)[0] >= _BEYOND_THE_CACHE


def has_fixed_bounds(loops: Iterable[Op], varying: set[Var]) -> bool:
    return all(is_free_of(bound, varying) for loop in loops for bound in loop.operands)


def has_unknown_length(loops: Sequence[Op]) -> bool:
    """Whether the host learns how long the rows are, but only at run time."""
    stages = list(stages_of(loops[-1].body))
    inner = [loop for stage in stages for loop in chain(stage)]
    if any(is_scan(loop) or "chunk" in loop.attrs for loop in inner):
        return False
    return has_fixed_bounds(inner, defined_in(loops[0])) and None in map(points_in, stages)
