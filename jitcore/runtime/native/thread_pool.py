"""The thread pool that runs parallel jobs.

A job is cut into pieces, and each worker gets a contiguous share of them. A thread claims from the front of its own
share, then from the back of the others'. The job is over when all pieces are reported, whoever ran them, so the
caller never waits for a worker that has claimed nothing. A worker that comes late may claim a piece of the next
job instead. That is harmless, because it reads the job only after it has claimed.
"""

from __future__ import annotations

import ctypes

from jitcore.runtime.calling.abi import FAILURE_WORDS
from jitcore.runtime.native import context
from jitcore.runtime.native.state import Context, Error, ErrorKind, Worker, process_state
from jitcore.runtime.platform import libc, processor, systems
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import (
    Ref,
    atomic_load,
    atomic_store,
    atomic_update,
    compare_and_swap,
    maximum,
    minimum,
    return_if,
    routine,
)
from jitcore.toolchain.types import I32, I64, PTR, U64, VOID

# A ticket is (piece + 1, worker) and a launch is (serial number, threads), each with the second part in the low bits.
_WORKER_BITS = 16
_WORKER_MASK = 2**_WORKER_BITS - 1
_ALL_TICKETS, _NO_TICKETS = 2**63 - 1, 0
_SHARE_END = 2**32  # the unit of a share's high half

_MIN_PIECES, _MAX_PIECES = 4, 64  # in a share: enough to even out the load, and to notice Ctrl-C in a long job
_GRAINS_PER_EXTRA_PIECE = 256
_WAKE_FAN_OUT = 4  # a wake-up is a system call, so woken workers pass it on
_SPINS = 128  # between looks at the clock
_SPIN_NANOSECONDS = 100_000  # it bridges the serial part of a time step, and then leaves the cores to BLAS
_NAP_MICROSECONDS = 30


def _pool(fn: Function) -> Ref:
    return process_state(fn).part("thread_pool")


def _worker(fn: Function, index: Val) -> Ref:
    return Ref(Worker, _pool(fn).address("workers")).nth(index)


@routine(I32, Context, export=True)
def jc_poll(fn: Function, ctx: Ref) -> None:
    with fn.when(ctx["ticket"].eq(0)):
        fn.ret(context.poll_call(fn, ctx))
    with fn.when(ctx["caller"].ne(0)):
        poll_for_job(fn, ctx["caller"])
    fn.ret((ctx["ticket"] > atomic_load(_pool(fn).address("last_ticket"))).to(I32))


@routine(VOID, Context)
def poll_for_job(fn: Function, caller: Ref) -> None:
    with fn.when(context.poll_call(fn, caller).ne(0), rarely=True):
        atomic_store(_pool(fn).address("last_ticket"), _NO_TICKETS)


# Pieces


@routine(I64, I64, I64)
def piece_count(fn: Function, grains: Val, threads: Val) -> None:
    each = minimum(maximum(grains // (threads * _GRAINS_PER_EXTRA_PIECE), _MIN_PIECES), _MAX_PIECES)
    fn.ret(minimum(each * threads, grains))


@routine(I64, I64, I64, I64, I64, I64)
def piece_start(fn: Function, piece: Val, pieces: Val, grains: Val, grain: Val, count: Val) -> None:
    first_grain = piece * (grains // pieces) + piece * (grains % pieces) // pieces  # the plain product may overflow
    fn.ret(minimum((first_grain * grain).to(U64), count))


@routine(I64, Worker, I64)
def claim(fn: Function, worker: Ref, distance: Val) -> None:
    """A piece of this worker's share, or -1. The thread is that worker if `distance` is zero."""
    with fn.loop():
        share = atomic_load(worker.address("share"))
        first, end, own = share % _SHARE_END, share // _SHARE_END, distance.eq(0)
        return_if(first >= end, -1)
        rest = own.select(share + 1, share - _SHARE_END)
        return_if(compare_and_swap(worker.address("share"), share, rest), own.select(first, end - 1))


@routine(VOID, Context, I64, I64)
def run_piece(fn: Function, ctx: Ref, piece: Val, index: Val) -> None:
    pool = _pool(fn)
    ctx["ticket"] = ((piece + 1) << _WORKER_BITS) | index
    return_if(jc_poll(fn, ctx).ne(0))
    job = pool["pieces"], pool["grains"], pool["grain"], pool["count"]
    fn.call(pool["task"], I32, ctx, pool["environment"], piece_start(fn, piece, *job), piece_start(fn, piece + 1, *job))
    with fn.when(context.has_error(ctx), rarely=True):
        # From here on this thread runs only lower pieces, so its record always holds its lowest error.
        libc.memcpy(fn, _worker(fn, index).address("error"), ctx.address("error"), ctypes.sizeof(Error))
        atomic_update("min", pool.address("last_ticket"), ctx["ticket"])
        ctx.part("error")["kind"] = ErrorKind.NONE


@routine(VOID, I64, I64)
def wake_followers(fn: Function, index: Val, threads: Val) -> None:
    first = index * _WAKE_FAN_OUT + 1
    with fn.count(first, minimum(first + _WAKE_FAN_OUT, threads)) as follower:
        worker = _worker(fn, follower)
        sleeping = worker.address("sleeping")
        with fn.when(atomic_load(sleeping).ne(0)), fn.when(compare_and_swap(sleeping, 1, 0)):
            systems.HOST.post(fn, worker.address("semaphore"))


@routine(VOID, I64, I64, PTR)
def take_part(fn: Function, index: Val, threads: Val, caller: Val) -> None:
    """Run pieces until none is left. Reporting them only at the end keeps the job in place meanwhile."""
    wake_followers(fn, index, threads)
    pool, ctx, claimed = _pool(fn), context.open_context(fn), fn.variable(fn.const(I64, 0))
    ctx["caller"] = caller
    with fn.count(0, threads) as distance:
        other = index + distance
        worker = _worker(fn, (other < threads).select(other, other - threads))
        with fn.loop() as continue_if:
            piece = claim(fn, worker, distance)
            continue_if(piece >= 0)
            with fn.when(claimed.get().eq(0) & caller.eq(0)):
                # Results must not depend on which thread runs a piece, even if the caller flushes subnormals.
                processor.set_float_mode(fn, pool["float_mode"])
            claimed.set(claimed.get() + 1)
            run_piece(fn, ctx, piece, index)
    context.close_context(fn, ctx)
    with fn.when(claimed.get().ne(0)):
        atomic_update("sub", pool.address("unfinished"), claimed.get())


# Workers


@routine(I64, I64, I64)
def await_launch(fn: Function, index: Val, seen: Val) -> None:
    """Spin, then sleep, until there is a new launch that includes this worker."""
    worker = _worker(fn, index)

    def look() -> tuple[Val, Val]:
        launch = atomic_load(_pool(fn).address("launch"))
        return launch.ne(seen) & (index < (launch & _WORKER_MASK)), launch

    with fn.loop():
        deadline = systems.HOST.nanoseconds(fn) + _SPIN_NANOSECONDS
        with fn.loop() as continue_if:
            with fn.count(0, _SPINS):
                return_if(*look())
                processor.pause(fn)
            continue_if(systems.HOST.nanoseconds(fn) < deadline)
            systems.HOST.yield_core(fn)  # the thread that we wait for may need this very core
        # Either this look sees the launch, or the launcher sees the flag. If both, one later sleep is cut short.
        atomic_store(worker.address("sleeping"), 1)
        with fn.when(~look()[0]):
            systems.HOST.wait(fn, worker.address("semaphore"))
        atomic_store(worker.address("sleeping"), 0)


@routine(PTR, PTR)
def worker_main(fn: Function, argument: Val) -> None:
    index, launch = argument.to(I64), fn.variable(fn.const(I64, 0))
    with fn.loop():
        launch.set(await_launch(fn, index, launch.get()))
        take_part(fn, index, launch.get() & _WORKER_MASK, 0)


@routine(VOID, I64)
def start_workers(fn: Function, wanted_threads: Val) -> None:
    """Start as many as the system allows."""
    state, pool = process_state(fn), _pool(fn)
    with fn.when(state["follows_affinity"].ne(0)):
        # A process may be pinned after the default was worked out, as the workers of a pool often are.
        state["threads"] = systems.HOST.cap_at_affinity(fn, state["threads"])
    threads = minimum(wanted_threads, state["threads"])
    with fn.loop() as continue_if:
        index = pool["started"] + 1
        continue_if(index < threads)
        worker = _worker(fn, index)
        with fn.when(worker["has_semaphore"].eq(0)):  # it may be a handle, which each further attempt would leak
            return_if(~systems.HOST.make_semaphore(fn, worker.address("semaphore")))
            worker["has_semaphore"] = 1
        continue_if(systems.HOST.start_thread(fn, worker_main.pointer(fn), index.to(PTR)))
        pool["started"] = index


# The caller


@routine(VOID, Context)
def await_pieces(fn: Function, ctx: Ref) -> None:
    unfinished, deadline = _pool(fn).address("unfinished"), fn.variable(fn.const(I64, 0))
    with fn.loop():
        with fn.count(0, _SPINS):
            return_if(atomic_load(unfinished).eq(0))
            processor.pause(fn)
        now = systems.HOST.nanoseconds(fn)
        deadline.set(deadline.get().eq(0).select(now + _SPIN_NANOSECONDS, deadline.get()))
        with fn.when(now > deadline.get()):
            poll_for_job(fn, ctx)
            systems.HOST.nap(fn, _NAP_MICROSECONDS)


@routine(VOID, Context, I64)
def launch_job(fn: Function, ctx: Ref, wanted_threads: Val) -> None:
    """Run the job that the pool's fields describe, and pass the error of its lowest failing piece to `ctx`."""
    pool = _pool(fn)
    with fn.when(pool["started"] + 1 < wanted_threads, rarely=True):
        start_workers(fn, wanted_threads)
    threads = minimum(wanted_threads, pool["started"] + 1)
    pieces = pool["pieces"] = pool["unfinished"] = piece_count(fn, pool["grains"], threads)
    pool["float_mode"] = processor.get_float_mode(fn)
    with fn.when(pool["last_ticket"].ne(_ALL_TICKETS)):  # a needless store would take the line from every core
        pool["last_ticket"] = _ALL_TICKETS
    with fn.count(0, threads) as index:
        first, end = index * pieces // threads, (index + 1) * pieces // threads
        atomic_store(_worker(fn, index).address("share"), end * _SHARE_END + first, "release")
    atomic_store(pool.address("launch"), (pool["launch"] | _WORKER_MASK) + 1 + threads)

    take_part(fn, 0, threads, ctx)
    await_pieces(fn, ctx)
    ticket = pool["last_ticket"]
    with fn.when(ticket.ne(_ALL_TICKETS) & ticket.ne(_NO_TICKETS), rarely=True):
        error = _worker(fn, ticket & _WORKER_MASK).part("error")
        context.record_error(fn, ctx, error["kind"], error["site"], error.address("words"), FAILURE_WORDS)


@routine(I32, Context, PTR, PTR, I64, I64, export=True)
def jc_parallel(fn: Function, ctx: Ref, task: Val, environment: Val, count: Val, grain: Val) -> None:
    return_if(count <= 0, 0)
    with fn.when(ctx["ticket"].ne(0)):
        fn.ret(fn.call(task, I32, ctx, environment, fn.const(I64, 0), count))
    context.release_gil(fn, ctx)
    pool, grain = _pool(fn), maximum(grain, 1)
    grains = (count - 1) // grain + 1
    threads = minimum(process_state(fn)["threads"], grains)
    with fn.when(threads > 1), fn.when(compare_and_swap(pool.address("busy"), 0, 1)):
        pool["task"], pool["environment"] = task, environment
        pool["count"], pool["grain"], pool["grains"] = count, grain, grains
        launch_job(fn, ctx, threads)
        atomic_store(pool.address("busy"), 0, "release")
        fn.ret(context.has_error(ctx).to(I32))
    pieces = piece_count(fn, grains, 1)
    with fn.count(0, pieces) as piece:
        return_if(context.poll_call(fn, ctx).ne(0), 1)
        begin, end = (piece_start(fn, i, pieces, grains, grain, count) for i in (piece, piece + 1))
        return_if(fn.call(task, I32, ctx, environment, begin, end).ne(0) | context.has_error(ctx), 1)
    fn.ret(0)
