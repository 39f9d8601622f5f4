"""The passes for the CPU, in order."""

from __future__ import annotations

from jitcore.passes.array.alias_analysis import alias_analysis
from jitcore.passes.array.block_vector_products import block_vector_products
from jitcore.passes.array.bound_streams import bound_streams
from jitcore.passes.array.fold_reshapes import fold_reshapes
from jitcore.passes.array.fuse_add_matmul import fuse_add_matmul
from jitcore.passes.array.fuse_producers import fuse_producers
from jitcore.passes.array.peel_sweeps import peel_sweeps
from jitcore.passes.array.transpose_short_rows import transpose_short_rows
from jitcore.passes.array.updates_to_maps import updates_to_maps
from jitcore.passes.array.version_sizes import version_sizes
from jitcore.passes.cpu.autoschedule.jam_rows import jam_rows
from jitcore.passes.cpu.autoschedule.parallelize import parallelize
from jitcore.passes.cpu.autoschedule.partition_loops import partition_loops
from jitcore.passes.cpu.autoschedule.split_quotients import split_quotients
from jitcore.passes.cpu.autoschedule.tile_transposes import tile_transposes
from jitcore.passes.cpu.autoschedule.vectorize import vectorize
from jitcore.passes.cpu.compact_masks import compact_masks
from jitcore.passes.cpu.interchange_sweeps import interchange_sweeps
from jitcore.passes.cpu.reorder_reductions import reorder_reductions
from jitcore.passes.cpu.roll_buffers import roll_buffers
from jitcore.passes.cpu.row_tiles.fuse_bands import fuse_bands
from jitcore.passes.cpu.row_tiles.tile_columns import tile_columns
from jitcore.passes.cpu.scatters.distribute_scatters import distribute_scatters
from jitcore.passes.cpu.scatters.partition_scatters import partition_scatters
from jitcore.passes.cpu.scatters.privatize_scatters import privatize_scatters
from jitcore.passes.cpu.share_kernels import share_kernels
from jitcore.passes.cpu.time_loops.defer_signals import defer_signals
from jitcore.passes.cpu.time_loops.join_statements import join_statements
from jitcore.passes.cpu.time_loops.rotate_buffers import rotate_buffers
from jitcore.passes.cpu.time_loops.split_boundaries import split_boundaries
from jitcore.passes.cpu.time_loops.tile_time import tile_time
from jitcore.passes.cpu.tune.exit_early import exit_early
from jitcore.passes.cpu.tune.group_stores import group_stores
from jitcore.passes.cpu.tune.multiply_to_divide import multiply_to_divide
from jitcore.passes.cpu.tune.prefetch_rows import prefetch_rows
from jitcore.passes.cpu.tune.prefetch_tiles import prefetch_tiles
from jitcore.passes.cpu.tune.skip_zeroing import skip_zeroing
from jitcore.passes.cpu.tune.stream_stores import stream_stores
from jitcore.passes.cpu.tune.tabulate_bits import tabulate_bits
from jitcore.passes.cpu.tune.weigh_transfers import weigh_transfers
from jitcore.passes.loop.block_sums import block_sums
from jitcore.passes.loop.carry_stores import carry_stores
from jitcore.passes.loop.collapse_loops import collapse_loops
from jitcore.passes.loop.contract_arrays import contract_arrays
from jitcore.passes.loop.find_parallel import find_parallel
from jitcore.passes.loop.fuse_loops import fuse_loops
from jitcore.passes.loop.split_column_nests import split_column_nests
from jitcore.passes.loop.unroll import unroll
from jitcore.passes.lower.lower_searches import lower_searches
from jitcore.passes.lower.lower_streams import lower_streams
from jitcore.passes.lower.lower_to_loops import lower_to_loops
from jitcore.passes.lower.outline_kernels import outline_kernels
from jitcore.passes.lower.predicate_masks import predicate_masks
from jitcore.passes.memory.plan_buffers import plan_buffers
from jitcore.passes.pipeline import Pass
from jitcore.passes.routines.lower_routines import lower_routines
from jitcore.passes.schedule.apply import follow_schedule
from jitcore.passes.schedule.names import name_loops
from jitcore.passes.simplify.cse import cse
from jitcore.passes.simplify.dce import dce
from jitcore.passes.simplify.eliminate_range_checks import eliminate_range_checks
from jitcore.passes.simplify.hoist_checks import hoist_checks
from jitcore.passes.simplify.licm import licm
from jitcore.passes.simplify.peel_invariants import peel_invariants
from jitcore.passes.simplify.peephole import peephole
from jitcore.passes.simplify.simplify_control import simplify_control

CPU_PIPELINE: list[Pass] = [
    # Whole arrays
    dce,
    simplify_control,
    peel_sweeps,
    version_sizes,
    updates_to_maps,
    peel_invariants,
    fold_reshapes,
    cse,  # before fusion, so that a mean computed twice is seen to be one
    dce,
    lower_routines,  # before fusion too, which their loops take part in
    bound_streams,  # likewise, since a map with a check in it does not fuse
    block_vector_products,
    alias_analysis,  # only shows its findings, here where fusion is about to rely on them
    fuse_producers,
    transpose_short_rows,
    cse,
    dce,
    fuse_add_matmul,
    licm,  # what a loop does not change must be outside it before its checks and dependences are looked at
    hoist_checks,
    eliminate_range_checks,
    rotate_buffers,
    roll_buffers,
    # Loops
    lower_to_loops,  # array statements and the user's scalar loops are the same from here on
    dce,
    predicate_masks,
    find_parallel,
    unroll,
    split_column_nests,
    dce,
    fuse_loops,
    contract_arrays,
    unroll,  # the short loops that were left to collapse, where fusion has now ruled that out
    cse,  # forwards what fusion stores and loads again at once
    peephole,
    dce,
    lower_streams,  # once all that reads one has become a single loop
    interchange_sweeps,
    split_boundaries,
    defer_signals,
    tile_time,
    fuse_bands,
    tile_columns,
    skip_zeroing,
    reorder_reductions,
    privatize_scatters,
    partition_scatters,
    compact_masks,
    join_statements,  # after the passes that look for plain nests
    lower_searches,
    distribute_scatters,
    outline_kernels,
    exit_early,
    # The schedule of each kernel
    licm,
    name_loops,
    follow_schedule,  # the user's steps. For the other kernels, the next passes choose them.
    share_kernels,
    jam_rows,
    collapse_loops,
    tile_transposes,
    split_quotients,
    partition_loops,
    multiply_to_divide,
    carry_stores,  # only now, since a loop that carries a value cannot be reordered
    dce,
    group_stores,
    vectorize,
    tabulate_bits,  # in the loops that have stayed scalar
    prefetch_rows,
    parallelize,
    weigh_transfers,
    block_sums,
    stream_stores,
    prefetch_tiles,  # what is not streamed
    # Memory
    plan_buffers,  # last, so that arrays which were fused away get no memory
]
