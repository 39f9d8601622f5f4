"""Chooses the loops to share among threads."""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.memory import address
from jitcore.ir.values import product, static
from jitcore.passes.analysis.cost import expected_trips, work
from jitcore.passes.analysis.loops import chain, counter, defined_in, has_loops, trip_count
from jitcore.passes.cpu.verbs.parallel import CHUNKS, Parallel
from jitcore.passes.cpu.verbs.registry import CPU_VERBS
from jitcore.passes.options import Options
from jitcore.passes.schedule.apply import decide, refuse_other_targets, step
from jitcore.passes.schedule.steps import Step
from jitcore.passes.schedule.transform import Scope

_FEW = 8  # a loop shorter than this leaves the threads to the loops inside it, if those have most of its work
_SHARED_BYTES = 256  # threads that divide so few among them write to the same cache lines


def parallelize(function: Function, options: Options) -> Function:
    """Give threads to the outermost loops that may have enough work. The generated code tests the actual amount."""
    refuse_other_targets(function, options, CPU_VERBS, "it is for a GPU")
    return decide(function, options, lambda scope: _choose(scope.kernel.body, scope), Parallel)


def _choose(region: Region, scope: Scope) -> Iterator[Step]:
    for op in region.ops:
        if op.kind is ops.FORALL and (loops := _shared_loops(op, scope)):
            yield step("parallel", *loops)
        elif "lanes" not in op.attrs:
            for inner in op.regions:
                yield from _choose(inner, scope)


def _shared_loops(loop: Op, scope: Scope) -> list[Op]:
    each, threshold = work(loop), scope.options.thread_threshold
    if interval(each * trip_count(loop))[1] < threshold:
        return []
    if "lanes" in loop.attrs:
        return [loop]
    if _interleaves_writes(loop):
        return []
    loops = [loop] if loop.results else _enough_iterations(loop)
    few = (static(product(map(trip_count, loops))) or _FEW) < _FEW
    inner = (interval(work(op) * trip_count(op))[1] for op in loop.body.ops if op.kind is ops.FORALL)
    return [] if few and 4 * threshold <= interval(each)[0] <= 2 * sum(inner) else loops


def _interleaves_writes(loop: Op) -> bool:
    """Whether the iterations fill the same cache lines, as in `for k in ...: a[..., k] = ...`: false sharing."""
    private, trips = defined_in(loop), interval(trip_count(loop))[1]
    for inner in (op for op in loop.body.walk() if op.kind is ops.FORALL):
        for store in (op for op in inner.body.ops if op.kind is ops.STORE and op.operands[1] not in private):
            offset = address(store.operands[1], store.operands[2:]) * store.operands[0].scalar.dtype.itemsize
            stride = offset.static_slope(counter(loop))
            if stride and abs(stride) * trips <= _SHARED_BYTES and expected_trips(inner) > trips:
                return True
    return False


def _enough_iterations(loop: Op) -> list[Op]:
    """The outer loops to merge so that threads have enough iterations. The innermost and a vectorised one stay out."""
    loops = [loop]
    for inner in chain(loop)[1:]:
        count = static(product(map(trip_count, loops)))
        if (count is not None and count >= CHUNKS) or "lanes" in inner.attrs or not has_loops(inner.body):
            break
        loops.append(inner)
    return loops
