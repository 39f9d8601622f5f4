"""Turns each nest of a device kernel into a launch."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.aliasing import Aliases, accesses_in
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value, product, static
from jitcore.passes.analysis.loops import chain, trip_count
from jitcore.passes.gpu.access import Memory, runs_across, runs_along, varies_with
from jitcore.passes.gpu.groups import map_rows, points_in, stages_of
from jitcore.passes.gpu.sweep import map_points
from jitcore.passes.gpu.transposes import find_transpose, map_tiles
from jitcore.passes.options import Options

_MAX_FRAME = 512  # bytes of one array that a thread keeps to itself
_TOO_SHORT = 4  # a loop that is not worth sharing
_MANY_COLUMNS, _MANY_ROWS = 1 << 12, 1 << 16  # enough for a thread each


def map_to_threads(function: Function, options: Options) -> Function:
    """Needs `split_reductions`: the only nests with results are its last steps, which stay on the host."""
    kernels = [op for op in function.body.walk() if op.kind is ops.KERNEL and "device" in op.attrs]
    nests = {op for kernel in kernels for op in kernel.body.ops if op.kind is ops.FORALL and not op.results}
    return _Mapper(function, nests).run(function) if nests else function


class _Mapper(Rewriter):
    def __init__(self, function: Function, nests: set[Op]) -> None:
        super().__init__()
        self.function, self.nests, self.aliases = function, nests, Aliases(function)

    def visit(self, op: Op) -> Sequence[Value]:
        if op not in self.nests:
            return self.copy(op)
        loops, memory = chain(op), Memory(self.function, self.aliases, op)
        stages = list(stages_of(loops[-1].body))
        large = [inner for inner in op.walk() if inner.kind is ops.ALLOC and not _keep_in_frame(inner)]
        alone = (
            not _is_worth_sharing(loops, stages)
            or any(alloc in stage.walk() for stage in stages for alloc in large)
            or _error_could_spread(op, memory)
        )
        if large or not alone:
            map_rows(self, memory, loops, alone=alone)
        elif transpose := find_transpose(memory, loops):
            map_tiles(self, memory, loops, transpose)
        else:
            map_points(self, memory, loops)
        return []


def _keep_in_frame(alloc: Op) -> bool:
    type = alloc.result.array
    size = static(product(type.shape) * type.element.dtype.itemsize)
    if size is not None and size <= _MAX_FRAME:
        alloc.attrs["stack"] = True
    return "stack" in alloc.attrs


def _is_worth_sharing(loops: Sequence[Op], stages: Sequence[Op]) -> bool:
    """Whether the threads should go along the stages, and not each take a row of its own."""
    stages = [stage for stage in stages if (points_in(stage) or _TOO_SHORT + 1) > _TOO_SHORT]
    rows = static(product(map(trip_count, loops)))
    if not stages:
        return False
    if any(runs_across(stage, loops[-1]) for stage in stages):
        return rows is not None and rows < _MANY_COLUMNS and not any("chunk" in stage.attrs for stage in stages)
    streams = any(
        runs_along(access, chain(stage)[-1]) and any(varies_with(access, loop) for loop in loops)
        for stage in stages
        for access in accesses_in([stage])
    )
    return streams or rows is None or rows < _MANY_ROWS


def _error_could_spread(nest: Op, memory: Memory) -> bool:
    """A thread that fails a check stops. Its group must not go on to compute addresses from what it left undone."""
    inner = list(nest.walk())
    if not any(op.kind is ops.CHECK for op in inner):
        return False
    integers = {x for op in inner if op.kind is ops.FORALL for x in op.results if x.scalar.kind not in "fc"}
    operands = [x for op in inner for x in (op.operands[1:] if op.kind is ops.STORE else op.operands)]
    operands += [x for op in inner if op.kind is not ops.FORALL for region in op.regions for x in region.yields]
    uses = (variable for x in operands for variable in x.variables())
    rereads = any(not access.writes and not memory.is_constant(access.array) for access in accesses_in([nest]))
    return rereads or not integers.isdisjoint(uses)
