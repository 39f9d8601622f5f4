"""Chooses how each nest of a device kernel is bound to blocks and threads."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in
from jitcore.ir.graph import Function, Op
from jitcore.ir.values import static
from jitcore.passes.analysis.loops import chain
from jitcore.passes.gpu.mapping._access_patterns import Memory, runs_across, runs_along, varies_with
from jitcore.passes.gpu.mapping._flat import pointwise_shape
from jitcore.passes.gpu.mapping._launches import count_of
from jitcore.passes.gpu.mapping._row_groups import group_size
from jitcore.passes.gpu.mapping._stages import has_unknown_length, points_in, stages_of
from jitcore.passes.gpu.mapping._tiled_product import find_product
from jitcore.passes.gpu.mapping._tiled_transpose import find_transpose
from jitcore.passes.gpu.mapping.bind import GPU_VERBS, large_scratch, obstacle_to_sharing
from jitcore.passes.options import Options
from jitcore.passes.schedule.apply import apply_given, apply_steps, refuse_other_targets, step
from jitcore.passes.schedule.names import kernels_in, name_loops, rename_copies
from jitcore.passes.schedule.steps import Step

_TOO_SHORT = 4  # a loop that is not worth sharing
_MANY_COLUMNS, _MANY_ROWS = 1 << 12, 1 << 16  # enough for a thread each


def map_to_threads(function: Function, options: Options) -> Function:
    """The user's steps bind some nests, and a cost model the rest. The user's steps for a CPU are refused.

    Needs `split_reductions`: the only nests with results are its last steps, which stay on the host. The nests that it
    adds are named `partials` here.
    """
    for kernel in kernels_in(name_loops(function, options).body):
        for nest in _unbound(kernel):
            nest.attrs.setdefault("loop", "partials")
        rename_copies(kernel)
    refuse_other_targets(function, options, GPU_VERBS, "it is for the CPU, and this program is for a GPU")
    function = apply_given(function, options, GPU_VERBS)
    aliases = Aliases(function)
    chosen = {
        kernel.attrs["label"]: [_choose(nest, Memory(function, aliases, nest)) for nest in _unbound(kernel)]
        for kernel in kernels_in(function.body)
    }
    function = apply_steps(function, options, chosen, GPU_VERBS)
    assert not any(map(_unbound, kernels_in(function.body))), "a nest must not be left on the host"
    return function


def _unbound(kernel: Op) -> list[Op]:
    return [op for op in kernel.body.ops if "device" in kernel.attrs and op.kind is ops.FORALL and not op.results]


def _choose(nest: Op, memory: Memory) -> Step:
    loops = chain(nest)
    if (found := find_product(memory, loops)) and "wants" in found.sum.attrs:
        return step("bind_product", nest)
    if "wants" in loops[-1].attrs and not obstacle_to_sharing(nest, memory):
        return step("bind_rows", nest, loops[-1].attrs["wants"])
    if _is_worth_sharing(loops, list(stages_of(loops[-1].body))) and not obstacle_to_sharing(nest, memory):
        if has_unknown_length(loops):
            return step("fit_rows", nest)
        return step("bind_rows", nest, group_size(memory, loops))
    if large_scratch(nest):
        return step("bind_rows", nest, 1)
    if find_transpose(memory, loops):
        return step("bind_tiles", nest)
    return step("bind_points", nest, *pointwise_shape(memory, loops))


def _is_worth_sharing(loops: Sequence[Op], stages: Sequence[Op]) -> bool:
    """Whether the threads should go along the stages, and not each take a row of its own."""
    stages = [stage for stage in stages if (points_in(stage) or _TOO_SHORT + 1) > _TOO_SHORT]
    rows = static(count_of(loops))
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
