"""The order of the passes for a GPU."""

from __future__ import annotations

from jitcore.passes.cpu.reorder_reductions import reorder_reductions
from jitcore.passes.gpu.mapping.map_to_threads import map_to_threads
from jitcore.passes.gpu.placement.choose_device import choose_device
from jitcore.passes.gpu.placement.hoist_bounds import hoist_bounds
from jitcore.passes.gpu.placement.place_copies import place_copies
from jitcore.passes.gpu.restructure.fuse_variances import fuse_variances
from jitcore.passes.gpu.restructure.pack_operands import pack_operands
from jitcore.passes.gpu.restructure.split_checks import split_checks
from jitcore.passes.gpu.restructure.split_reductions import split_reductions
from jitcore.passes.gpu.restructure.split_scans import split_scans
from jitcore.passes.gpu.restructure.spread_scatters import spread_scatters
from jitcore.passes.loop.block_sums import block_sums
from jitcore.passes.loop.collapse_loops import collapse_loops
from jitcore.passes.memory.plan_buffers import plan_buffers
from jitcore.passes.pipeline import OPTIMIZE, Pass
from jitcore.passes.schedule.apply import follow_schedule
from jitcore.passes.schedule.names import name_loops
from jitcore.passes.simplify.dce import dce
from jitcore.passes.simplify.licm import licm

SCHEDULE_FOR_GPU: list[Pass] = [
    name_loops,
    follow_schedule,
    collapse_loops,
    hoist_bounds,
    choose_device,
    split_reductions,
    dce,
    map_to_threads,
    licm,  # only now, since what it hoists would break up the nests that are spread over threads
    block_sums,
    dce,
    place_copies,
    plan_buffers,
]

# A thread for each column reads an array row by row as it is, so reductions need no reordering. These take that pass's
# place, after fusion and while `nonzero` is still one op.
RESTRUCTURE: list[Pass] = [fuse_variances, spread_scatters, split_scans, split_checks, dce]

GPU_PIPELINE: list[Pass] = [
    pack_operands,
    *(step for shared in OPTIMIZE for step in (RESTRUCTURE if shared is reorder_reductions else [shared])),
    *SCHEDULE_FOR_GPU,
]
