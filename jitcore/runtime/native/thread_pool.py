"""The thread pool that runs parallel jobs.

A job is cut into pieces, and each thread of its team gets a contiguous share of them: the same one each time, so that
its data stays in its cache. A thread claims from the front of its own share, then from the back of the others'. The job
is over when all pieces are reported, whoever ran them, so the caller never waits for a worker that has claimed nothing.

A worker watches, claims and reports on one cache line of its own, so a short job costs a large team hardly more than
a small one. A worker that comes late may claim a piece of the next job instead. That is harmless, because it reads the
job only after it has claimed.
"""

from __future__ import annotations

import ctypes

from jitcore.runtime.calling.abi import FAILURE_WORDS
from jitcore.runtime.native import context
from jitcore.runtime.native.state import WORKER_BITS, WORKER_MASK, Context, Error, ErrorKind, Worker, process_state
from jitcore.runtime.platform import libc, processor, systems
from jitcore.toolchain.builder import Function, Operand, Val
from jitcore.toolchain.routines import (
    Ref,
    atomic_load,
    atomic_store,
    atomic_update,
    compare_and_swap,
    fence,
    log2,
    maximum,
    minimum,
    return_if,
    routine,
)
from jitcore.toolchain.types import BOOL, I32, I64, PTR, U64, VOID

_ALL_TICKETS, _NO_TICKETS = 2**63 - 1, 0
_SHARE_END = 2**32  # the unit of a share's high half

# A share has a few pieces, to even out the load, if none is shorter than the first time. For each further piece, by
# which Ctrl-C is noticed, it must take the second. A job's time is an estimate from its extents, and never measured.
_FEW_PIECES, _MAX_PIECES = 4, 64
_SHORT_PIECE_NANOSECONDS, _LONG_PIECE_NANOSECONDS = 3_000, 150_000
_WAKE_FAN_OUT = 4  # a wake-up is a system call, so woken workers pass it on
_WAKE_NANOSECONDS = 20_000  # of jobs, for each worker that is woken
_SPINS = 128  # between looks at the clock
_SPIN_NANOSECONDS = 100_000  # it bridges two calls, and then leaves the cores to BLAS
_LINGER_NANOSECONDS = 1_000_000  # it bridges the serial part of a time step
_NAP_MICROSECONDS = 30


def _pool(fn: Function) -> Ref:
    return process_state(fn).part("thread_pool")


def _worker(fn: Function, index: Val) -> Ref:
    return Ref(Worker, _pool(fn).address("workers")).nth(index)


def _peek(fn: Function, field: str) -> Val:
    """A field of the current job or of a later one."""
    return atomic_load(_pool(fn).address(field), "monotonic")


def _announce(fn: Function, **fields: Operand) -> None:
    for field, value in fields.items():
        atomic_store(_pool(fn).address(field), value, "monotonic")


@routine(I64, export=True)
def jc_thread_count(fn: Function) -> None:
    fn.ret(maximum(process_state(fn)["threads"], 1))


@routine(I32, Context, export=True)
def jc_poll(fn: Function, ctx: Ref) -> None:
    with fn.when(ctx["ticket"].eq(0)):
        fn.ret(context.poll_call(fn, ctx))
    with fn.when(ctx["caller"].ne(0)), fn.count(_peek(fn, "wanted_awake"), _peek(fn, "threads")) as index:
        wake(fn, _worker(fn, index))  # a piece that polls is a long one, whatever the estimate was
    fn.ret(is_abandoned(fn, ctx).to(I32))


@routine(BOOL, Context)
def is_abandoned(fn: Function, ctx: Ref) -> None:
    with fn.when(ctx["caller"].ne(0)):
        poll_for_job(fn, ctx["caller"])
    fn.ret(ctx["ticket"] > atomic_load(_pool(fn).address("last_ticket")))


@routine(VOID, Context)
def poll_for_job(fn: Function, caller: Ref) -> None:
    with fn.when(context.poll_call(fn, caller).ne(0), rarely=True):
        atomic_store(_pool(fn).address("last_ticket"), _NO_TICKETS)


# Pieces


@routine(I64, I64, I64, I64)
def piece_count(fn: Function, grains: Val, threads: Val, nanoseconds: Val) -> None:
    each = nanoseconds // threads
    few = minimum(maximum(each // _SHORT_PIECE_NANOSECONDS, 1), _FEW_PIECES)
    fn.ret(minimum(minimum(maximum(each // _LONG_PIECE_NANOSECONDS, few), _MAX_PIECES) * threads, grains))


@routine(I64, I64, I64, I64, I64, I64)
def piece_start(fn: Function, piece: Val, pieces: Val, grains: Val, grain: Val, count: Val) -> None:
    first_grain = piece * (grains // pieces) + piece * (grains % pieces) // pieces  # the plain product may overflow
    fn.ret(minimum((first_grain * grain).to(U64), count))


def _has_pieces(share: Val) -> Val:
    return (share & _SHARE_END - 1) < share >> 32


@routine(I64, Worker, BOOL)
def claim(fn: Function, worker: Ref, is_own: Val) -> None:
    """A piece of this worker's share, or -1."""
    with fn.loop():
        share = atomic_load(worker.address("share"), "monotonic")
        return_if(~_has_pieces(share), -1)
        rest, piece = is_own.select(share + 1, share - _SHARE_END), is_own.select(share, (share >> 32) - 1)
        return_if(compare_and_swap(worker.address("share"), share, rest), piece & _SHARE_END - 1)


@routine(VOID, Context, I64, I64)
def run_piece(fn: Function, ctx: Ref, piece: Val, index: Val) -> None:
    pool = _pool(fn)
    ctx["ticket"] = ((piece + 1) << WORKER_BITS) | index
    return_if(is_abandoned(fn, ctx))
    job = pool["pieces"], pool["grains"], pool["grain"], pool["count"]
    fn.call(pool["task"], I32, ctx, pool["environment"], piece_start(fn, piece, *job), piece_start(fn, piece + 1, *job))
    with fn.when(context.has_error(ctx), rarely=True):
        # From here on this thread runs only lower pieces, so its record always holds its lowest error.
        libc.memcpy(fn, _worker(fn, index).address("error"), ctx.address("error"), ctypes.sizeof(Error))
        atomic_update("min", pool.address("last_ticket"), ctx["ticket"])
        ctx.part("error")["kind"] = ErrorKind.NONE


@routine(VOID, Worker)
def wake(fn: Function, worker: Ref) -> None:
    sleeping = worker.address("sleeping")
    with fn.when(atomic_load(sleeping).ne(0)), fn.when(compare_and_swap(sleeping, 1, 0)):
        systems.HOST.post(fn, worker.address("semaphore"))


@routine(VOID, I64)
def wake_followers(fn: Function, index: Val) -> None:
    first = index * _WAKE_FAN_OUT + 1
    with fn.count(first, minimum(first + _WAKE_FAN_OUT, _peek(fn, "wanted_awake"))) as follower:
        wake(fn, _worker(fn, follower))


@routine(VOID, I64, I64, PTR)
def run_share(fn: Function, index: Val, owner: Val, caller: Val) -> None:
    """Run what is left of the owner's share. Reporting it only at the end keeps the job in place meanwhile."""
    worker, claimed = _worker(fn, owner), fn.variable(fn.const(I64, 0))
    piece = fn.variable(claim(fn, worker, owner.eq(index)))
    return_if(piece.get() < 0)
    ctx = context.open_context(fn)
    ctx["caller"] = caller
    with fn.when(caller.eq(0)):
        # Results must not depend on which thread runs a piece, even if the caller flushes subnormals.
        processor.set_float_mode(fn, _pool(fn)["float_mode"])
    with fn.loop() as continue_if:
        run_piece(fn, ctx, piece.get(), index)
        claimed.set(claimed.get() + 1)
        piece.set(claim(fn, worker, owner.eq(index)))
        continue_if(piece.get() >= 0)
    context.close_context(fn, ctx)
    atomic_update("sub", worker.address("unfinished"), claimed.get(), "release")


@routine(VOID, I64, I64, PTR)
def run_shares(fn: Function, index: Val, threads: Val, caller: Val) -> None:
    """Its own first, then those of the other threads."""
    with fn.count(index, index + threads) as other:
        run_share(fn, index, (other < threads).select(other, other - threads), caller)


# Workers


@routine(VOID, Worker)
def await_share(fn: Function, worker: Ref) -> None:
    """Spin, then sleep, until the worker has a piece to claim."""
    with fn.loop():
        deadline = systems.HOST.nanoseconds(fn) + _peek(fn, "patience")
        with fn.loop() as continue_if:
            with fn.count(0, _SPINS):
                return_if(_has_pieces(atomic_load(worker.address("share"), "acquire")))
                processor.pause(fn)
            continue_if(systems.HOST.nanoseconds(fn) < deadline)
            systems.HOST.yield_core(fn)  # the thread that we wait for may need this very core
        # Either this look sees the share, or the launcher sees the flag. If both, one later sleep is cut short.
        atomic_store(worker.address("sleeping"), 1)
        with fn.when(~_has_pieces(atomic_load(worker.address("share")))):
            systems.HOST.wait(fn, worker.address("semaphore"))
        atomic_store(worker.address("sleeping"), 0)


@routine(PTR, PTR)
def worker_main(fn: Function, argument: Val) -> None:
    index = argument.to(I64)
    with fn.loop():
        await_share(fn, _worker(fn, index))
        wake_followers(fn, index)
        threads, steals = maximum(_peek(fn, "threads"), index + 1), _peek(fn, "is_uneven").ne(0)
        fn.either(steals, lambda: run_shares(fn, index, threads, 0), lambda: run_share(fn, index, index, 0))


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


@routine(VOID, Context, Worker)
def await_report(fn: Function, ctx: Ref, worker: Ref) -> None:
    deadline = fn.variable(fn.const(I64, 0))
    with fn.loop():
        with fn.count(0, _SPINS):
            return_if(atomic_load(worker.address("unfinished"), "acquire").eq(0))
            processor.pause(fn)
        now = systems.HOST.nanoseconds(fn)
        deadline.set(deadline.get().eq(0).select(now + _peek(fn, "patience"), deadline.get()))
        with fn.when(now > deadline.get()):
            poll_for_job(fn, ctx)
            systems.HOST.nap(fn, _NAP_MICROSECONDS)
        systems.HOST.yield_core(fn)  # the worker may need this very core


@routine(BOOL, I64, I64)
def choose_who_wakes(fn: Function, threads: Val, nanoseconds: Val) -> None:
    """Gives whether any of the team is asleep.

    A short job would be over before a worker is up, so it only counts towards waking one for later jobs.
    """
    pool, asleep, wanted = _pool(fn), fn.variable(fn.const(I64, 0)), fn.variable(fn.const(I64, 1))
    credit = pool["credit"] + nanoseconds
    pool["credit"], affordable = credit % _WAKE_NANOSECONDS, credit // _WAKE_NANOSECONDS
    with fn.count(1, threads) as index:
        asleep.set(asleep.get() + atomic_load(_worker(fn, index).address("sleeping"), "monotonic"))
        wanted.set(wanted.get() + (asleep.get() <= affordable).to(I64))
    _announce(fn, wanted_awake=wanted.get())
    fn.ret(asleep.get().ne(0))


@routine(VOID, Context, I64, I64)
def launch_job(fn: Function, ctx: Ref, wanted_threads: Val, nanoseconds: Val) -> None:
    """Run the job that the pool's fields describe, and pass the error of its lowest failing piece to `ctx`."""
    pool = _pool(fn)
    with fn.when(pool["started"] + 1 < wanted_threads, rarely=True):
        start_workers(fn, wanted_threads)
    threads = minimum(wanted_threads, pool["started"] + 1)
    pieces = pool["pieces"] = piece_count(fn, pool["grains"], threads, nanoseconds)
    # Where each is awake and has one piece, a worker's look at the others' shares would only slow them down.
    is_uneven = choose_who_wakes(fn, threads, nanoseconds) | (pieces > threads)
    _announce(fn, threads=threads, is_uneven=is_uneven.to(I64))
    pool["float_mode"] = processor.get_float_mode(fn)
    with fn.when(pool["last_ticket"].ne(_ALL_TICKETS)):  # a needless store would take the line from every core
        pool["last_ticket"] = _ALL_TICKETS
    with fn.count(0, threads) as done:
        index = threads - 1 - done  # so that a worker's followers have their shares when it wakes them
        worker, first, end = _worker(fn, index), index * pieces // threads, (index + 1) * pieces // threads
        atomic_store(worker.address("unfinished"), end - first, "monotonic")
        atomic_store(worker.address("share"), end * _SHARE_END + first, "release")
    fence(fn)  # between the shares and the looks at who is asleep
    wake_followers(fn, 0)

    run_shares(fn, 0, threads, ctx)
    with fn.count(0, threads) as index:
        await_report(fn, ctx, _worker(fn, index))
    ticket = pool["last_ticket"]
    with fn.when(ticket.ne(_ALL_TICKETS) & ticket.ne(_NO_TICKETS), rarely=True):
        error = _worker(fn, ticket & WORKER_MASK).part("error")
        context.record_error(fn, ctx, error["kind"], error["site"], error.address("words"), FAILURE_WORDS)


@routine(I32, Context, PTR, PTR, I64, I64, I64, I64, I64, export=True)
def jc_parallel(
    fn: Function, ctx: Ref, task: Val, environment: Val, count: Val, grain: Val, team: Val, nanoseconds: Val, more: Val
) -> None:
    """Pieces start at multiples of `grain`. The job is worth `team` threads, and would take one so many nanoseconds.

    `more` says that further jobs will follow before any library runs.
    """
    return_if(count <= 0, 0)
    with fn.when(ctx["ticket"].ne(0)):
        fn.ret(fn.call(task, I32, ctx, environment, fn.const(I64, 0), count))
    context.release_gil(fn, ctx)
    pool, grain = _pool(fn), maximum(grain, 1)
    grains = (count - 1) // grain + 1
    # With few sizes to choose from, loops that want about the same team get the same, and so the same shares.
    most = process_state(fn)["threads"]
    threads = minimum((team < most).select(fn.const(I64, 1) << log2(maximum(team, 1)), most), grains)
    with fn.when(threads > 1), fn.when(compare_and_swap(pool.address("busy"), 0, 1)):
        pool["task"], pool["environment"] = task, environment
        pool["count"], pool["grain"], pool["grains"] = count, grain, grains
        _announce(fn, patience=more.ne(0).select(fn.const(I64, _LINGER_NANOSECONDS), _SPIN_NANOSECONDS))
        launch_job(fn, ctx, threads, nanoseconds)
        atomic_store(pool.address("busy"), 0, "release")
        fn.ret(context.has_error(ctx).to(I32))
    pieces = piece_count(fn, grains, 1, nanoseconds)
    with fn.count(0, pieces) as piece:
        return_if(context.poll_call(fn, ctx).ne(0), 1)
        begin, end = (piece_start(fn, i, pieces, grains, grain, count) for i in (piece, piece + 1))
        return_if(fn.call(task, I32, ctx, environment, begin, end).ne(0) | context.has_error(ctx), 1)
    fn.ret(0)
