"""What the support module exports, and its LLVM IR. A process that finds it in the cache imports none of this."""

from __future__ import annotations

from jitcore.runtime.native import allocator, calls, context, partition, pending_errors, thread_pool
from jitcore.toolchain.builder import Module

EXPORTS = (
    # For programs
    context.jc_allocate,
    context.jc_allocate_zeros,
    context.jc_retain,
    context.jc_release,
    context.jc_pin,
    context.jc_fail,
    context.jc_defer_signals,
    context.jc_end_step,
    calls.jc_call,
    calls.jc_return,
    partition.jc_partition,
    pending_errors.jc_check_error,
    pending_errors.jc_out_of_memory,
    thread_pool.jc_poll,
    thread_pool.jc_parallel,
    thread_pool.jc_thread_count,
    # For NumPy
    allocator.jc_data_malloc,
    allocator.jc_data_calloc,
    allocator.jc_data_realloc,
    allocator.jc_data_free,
    # For Python
    calls.jc_entry,
    allocator.jc_empty_pool,
    context.jc_note_main_thread,
)


def text() -> str:
    module = Module()
    for export in EXPORTS:
        export.define(module)
    return str(module)
