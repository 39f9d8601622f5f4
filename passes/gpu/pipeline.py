"""The passes for a GPU, in order."""

from __future__ import annotations

from jitcore.passes.array.alias_analysis import alias_analysis
from jitcore.passes.array.bound_streams import bound_streams
from jitcore.passes.array.fold_reshapes import fold_reshapes
from jitcore.passes.array.fuse_add_matmul import fuse_add_matmul
from jitcore.passes.array.fuse_producers import fuse_producers
from jitcore.passes.array.updates_to_maps import updates_to_maps
from jitcore.passes.array.version_sizes import version_sizes
from jitcore.passes.gpu.mapping.map_to_threads import map_to_threads
from jitcore.passes.gpu.persistence.persist_loops import persist_loops
from jitcore.passes.gpu.persistence.place_barriers import place_barriers
from jitcore.passes.gpu.placement.choose_device import choose_device
from jitcore.passes.gpu.placement.defer_checks import defer_checks
from jitcore.passes.gpu.placement.hoist_bounds import hoist_bounds
from jitcore.passes.gpu.placement.keep_scalars import keep_scalars
from jitcore.passes.gpu.placement.place_copies import place_copies
from jitcore.passes.gpu.restructure.distribute_rows import distribute_rows
from jitcore.passes.gpu.restructure.fuse_epilogues import fuse_epilogues
from jitcore.passes.gpu.restructure.fuse_variances import fuse_variances
from jitcore.passes.gpu.restructure.gather_reads import gather_reads
from jitcore.passes.gpu.restructure.inline_products import inline_products
from jitcore.passes.gpu.restructure.pack_operands import pack_operands
from jitcore.passes.gpu.restructure.perfect_stages import perfect_stages
from jitcore.passes.gpu.restructure.split_checks import split_checks
from jitcore.passes.gpu.restructure.split_reductions import split_reductions
from jitcore.passes.gpu.restructure.split_scans import split_scans
from jitcore.passes.gpu.restructure.spread_scatters import spread_scatters
from jitcore.passes.loop.block_sums import block_sums
from jitcore.passes.loop.carry_stores import carry_stores
from jitcore.passes.loop.collapse_loops import collapse_loops
from jitcore.passes.loop.contract_arrays import contract_arrays
from jitcore.passes.loop.find_parallel import find_parallel
from jitcore.passes.loop.fuse_loops import fuse_loops_for_gpu
from jitcore.passes.loop.split_column_nests import split_column_nests
from jitcore.passes.loop.unroll import unroll
from jitcore.passes.lower.lower_searches import lower_searches_for_gpu
from jitcore.passes.lower.lower_streams import lower_streams_for_gpu
from jitcore.passes.lower.lower_to_loops import lower_to_loops
from jitcore.passes.lower.outline_kernels import outline_kernels
from jitcore.passes.lower.predicate_masks import predicate_masks
from jitcore.passes.memory.plan_buffers import plan_buffers
from jitcore.passes.pipeline import Pass
from jitcore.passes.routines.lower_routines import lower_routines_for_gpu
from jitcore.passes.schedule.apply import follow_schedule
from jitcore.passes.schedule.names import name_loops
from jitcore.passes.simplify.cse import cse
from jitcore.passes.simplify.dce import dce
from jitcore.passes.simplify.hoist_checks import hoist_checks
from jitcore.passes.simplify.licm import licm
from jitcore.passes.simplify.peel_invariants import peel_invariants
from jitcore.passes.simplify.peephole import peephole
from jitcore.passes.simplify.simplify_control import simplify_control

GPU_PIPELINE: list[Pass] = [
    # Whole arrays
    dce,
    simplify_control,
    version_sizes,
    inline_products,
    pack_operands,
    updates_to_maps,
    peel_invariants,
    fold_reshapes,
    cse,  # before fusion, so that a mean computed twice is seen to be one
    dce,
    lower_routines_for_gpu,  # before fusion too, which their loops take part in
    bound_streams,  # likewise, since a map with a check in it does not fuse
    alias_analysis,  # only shows its findings, here where fusion is about to rely on them
    fuse_producers,
    cse,
    dce,
    fuse_add_matmul,
    licm,  # what a loop does not change must be outside it before its checks and dependences are looked at
    hoist_checks,
    # Loops
    lower_to_loops,  # array statements and the user's scalar loops are the same from here on
    dce,
    predicate_masks,
    find_parallel,
    unroll,
    split_column_nests,
    dce,
    fuse_loops_for_gpu,
    contract_arrays,
    unroll,  # the short loops that were left to collapse, where fusion has now ruled that out
    cse,  # forwards what fusion stores and loads again at once
    peephole,
    dce,
    lower_streams_for_gpu,  # once all that reads one has become a single loop
    # Forms that many threads can run. Reductions need no reordering: a thread for each column reads row by row.
    perfect_stages,
    fuse_variances,
    distribute_rows,
    spread_scatters,
    split_scans,  # while `nonzero` is still one op
    split_checks,
    gather_reads,  # for the loops that are still serial
    fuse_epilogues,
    dce,
    lower_searches_for_gpu,
    outline_kernels,
    # The schedule of each kernel
    name_loops,
    follow_schedule,
    carry_stores,
    collapse_loops,
    hoist_bounds,
    choose_device,
    keep_scalars,
    split_reductions,
    dce,
    map_to_threads,
    licm,  # only now, since what it hoists would break up the nests that are spread over threads
    block_sums,
    # What the host need not wait for
    persist_loops,
    dce,
    place_barriers,
    defer_checks,
    # Memory
    place_copies,
    plan_buffers,
]
