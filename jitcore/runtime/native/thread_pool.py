"""The thread team that runs parallel jobs.

A job is cut into pieces, and each seat gets a contiguous share of them. A thread claims from the front of its own
share, then from the back of the others'. The job is over when all pieces are reported, whoever ran them, so the
caller never waits for a worker that has claimed nothing. A worker that comes late may claim a piece of the next
job instead. That is harmless, because it reads the job only after it has claimed.
"""

from __future__ import annotations

import ctypes
import signal

from jitcore.runtime.calling.abi import FAILURE_WORDS
from jitcore.runtime.native import context
from jitcore.runtime.native.state import Context, Error, ErrorKind, Seat
from jitcore.runtime.platform import externs as c
from jitcore.runtime.platform import processor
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

# A ticket is (piece + 1, seat) and a launch is (serial number, threads), each with the second part in the low bits.
_SEAT_BITS = 16
_SEAT_MASK = 2**_SEAT_BITS - 1
_ALL_TICKETS, _NO_TICKETS = 2**63 - 1, 0
_SHARE_END = 2**32  # the unit of a share's high half

_MIN_PIECES, _MAX_PIECES = 4, 64  # in a share: enough to even out the load, and to notice Ctrl-C in a long job
_GRAINS_PER_EXTRA_PIECE = 256
_WAKE_FAN_OUT = 4  # a wake-up is a system call, so woken workers pass it on
_SPINS = 128  # between looks at the clock
_SPIN_NANOSECONDS = 100_000  # it bridges the serial part of a time step, and then leaves the cores to BLAS
_NAP_MICROSECONDS = 30
_SET_WORDS = 16  # of a set of signals or of CPUs
_SET = f"[{_SET_WORDS} x i64]"


def _team(fn: Function) -> Ref:
    return c.process_state(fn).part("team")


def _seat(fn: Function, index: Val) -> Ref:
    return Ref(Seat, _team(fn).address("seats")).nth(index)


@routine(I32, Context, export=True)
def jc_poll(fn: Function, ctx: Ref) -> None:
    with fn.when(ctx["ticket"].eq(0)):
        fn.ret(context.poll_call(fn, ctx))
    with fn.when(ctx["caller"].ne(0)):
        poll_for_job(fn, ctx["caller"])
    fn.ret((ctx["ticket"] > atomic_load(_team(fn).address("last_ticket"))).to(I32))


@routine(VOID, Context)
def poll_for_job(fn: Function, caller: Ref) -> None:
    with fn.when(context.poll_call(fn, caller).ne(0), rarely=True):
        atomic_store(_team(fn).address("last_ticket"), _NO_TICKETS)


# Pieces


@routine(I64, I64, I64)
def piece_count(fn: Function, grains: Val, threads: Val) -> None:
    each = minimum(maximum(grains // (threads * _GRAINS_PER_EXTRA_PIECE), _MIN_PIECES), _MAX_PIECES)
    fn.ret(minimum(each * threads, grains))


@routine(I64, I64, I64, I64, I64, I64)
def piece_start(fn: Function, piece: Val, pieces: Val, grains: Val, grain: Val, count: Val) -> None:
    first_grain = piece * (grains // pieces) + piece * (grains % pieces) // pieces  # the plain product may overflow
    fn.ret(minimum((first_grain * grain).to(U64), count))


@routine(I64, Seat, I64)
def claim(fn: Function, seat: Ref, distance: Val) -> None:
    """A piece of this seat's share, or -1. The seat is the thread's own if `distance` is zero."""
    with fn.loop():
        share = atomic_load(seat.address("share"))
        first, end, own = share % _SHARE_END, share // _SHARE_END, distance.eq(0)
        return_if(first >= end, -1)
        rest = own.select(share + 1, share - _SHARE_END)
        return_if(compare_and_swap(seat.address("share"), share, rest), own.select(first, end - 1))


@routine(VOID, Context, I64, I64)
def run_piece(fn: Function, ctx: Ref, piece: Val, index: Val) -> None:
    team = _team(fn)
    ctx["ticket"] = ((piece + 1) << _SEAT_BITS) | index
    return_if(jc_poll(fn, ctx).ne(0))
    job = team["pieces"], team["grains"], team["grain"], team["count"]
    fn.call(team["task"], I32, ctx, team["environment"], piece_start(fn, piece, *job), piece_start(fn, piece + 1, *job))
    with fn.when(context.has_error(ctx), rarely=True):
        # From here on this thread runs only lower pieces, so its seat always holds its lowest error.
        c.memcpy(fn, _seat(fn, index).address("error"), ctx.address("error"), ctypes.sizeof(Error))
        atomic_update("min", team.address("last_ticket"), ctx["ticket"])
        ctx.part("error")["kind"] = ErrorKind.NONE


@routine(VOID, I64, I64)
def wake_followers(fn: Function, index: Val, threads: Val) -> None:
    first = index * _WAKE_FAN_OUT + 1
    with fn.count(first, minimum(first + _WAKE_FAN_OUT, threads)) as follower:
        seat = _seat(fn, follower)
        sleeping = seat.address("sleeping")
        with fn.when(atomic_load(sleeping).ne(0)), fn.when(compare_and_swap(sleeping, 1, 0)):
            c.sem_post(fn, seat.address("semaphore"))


@routine(VOID, I64, I64, PTR)
def take_part(fn: Function, index: Val, threads: Val, caller: Val) -> None:
    """Run pieces until none is left. Reporting them only at the end keeps the job in place meanwhile."""
    wake_followers(fn, index, threads)
    team, ctx, claimed = _team(fn), context.open_context(fn), fn.variable(fn.const(I64, 0))
    ctx["caller"] = caller
    with fn.count(0, threads) as distance:
        other = index + distance
        seat = _seat(fn, (other < threads).select(other, other - threads))
        with fn.loop() as continue_if:
            piece = claim(fn, seat, distance)
            continue_if(piece >= 0)
            with fn.when(claimed.get().eq(0) & caller.eq(0)):
                # Results must not depend on which thread runs a piece, even if the caller flushes subnormals.
                processor.set_float_mode(fn, team["float_mode"])
            claimed.set(claimed.get() + 1)
            run_piece(fn, ctx, piece, index)
    context.close_context(fn, ctx)
    with fn.when(claimed.get().ne(0)):
        atomic_update("sub", team.address("unfinished"), claimed.get())


# Workers


@routine(I64, I64, I64)
def await_launch(fn: Function, index: Val, seen: Val) -> None:
    """Spin, then sleep, until there is a new launch that includes this seat."""
    seat = _seat(fn, index)

    def look() -> tuple[Val, Val]:
        launch = atomic_load(_team(fn).address("launch"))
        return launch.ne(seen) & (index < (launch & _SEAT_MASK)), launch

    with fn.loop():
        deadline = c.nanoseconds(fn) + _SPIN_NANOSECONDS
        with fn.loop() as continue_if:
            with fn.count(0, _SPINS):
                return_if(*look())
                processor.pause(fn)
            continue_if(c.nanoseconds(fn) < deadline)
            c.sched_yield(fn)  # the thread that we wait for may need this very core
        # Either this look sees the launch, or the launcher sees the flag. If both, one later sleep is cut short.
        atomic_store(seat.address("sleeping"), 1)
        with fn.when(~look()[0]):
            c.sem_wait(fn, seat.address("semaphore"))
        atomic_store(seat.address("sleeping"), 0)


@routine(PTR, PTR)
def worker(fn: Function, argument: Val) -> None:
    index, launch = argument.to(I64), fn.variable(fn.const(I64, 0))
    with fn.loop():
        launch.set(await_launch(fn, index, launch.get()))
        take_part(fn, index, launch.get() & _SEAT_MASK, 0)


@routine(VOID)
def follow_affinity(fn: Function) -> None:
    """A process may be pinned after the default was worked out, as the workers of a pool often are."""
    state, allowed = c.process_state(fn), fn.stack(_SET)
    with fn.when(state["follows_affinity"].ne(0)), fn.when(c.sched_getaffinity(fn, 0, 8 * _SET_WORDS, allowed).eq(0)):
        state["threads"] = minimum(state["threads"], c.cpu_count(fn, 8 * _SET_WORDS, allowed).to(I64))


@routine(VOID, I64)
def start_workers(fn: Function, wanted_threads: Val) -> None:
    """Start as many as the system allows. They inherit a mask that leaves all signals to Python's threads."""
    follow_affinity(fn)
    threads = minimum(wanted_threads, c.process_state(fn)["threads"])
    team, everything, before, thread = _team(fn), fn.stack(_SET), fn.stack(_SET), fn.stack("i64")
    c.sigfillset(fn, everything)
    c.pthread_sigmask(fn, signal.SIG_SETMASK, everything, before)
    with fn.loop() as continue_if:
        index = team["workers"] + 1
        continue_if(index < threads)
        continue_if(c.sem_init(fn, _seat(fn, index).address("semaphore"), 0, 0).eq(0))
        continue_if(c.pthread_create(fn, thread, 0, worker.pointer(fn), index.to(PTR)).eq(0))
        c.pthread_detach(fn, thread.load(I64))
        team["workers"] = index
    c.pthread_sigmask(fn, signal.SIG_SETMASK, before, 0)


# The caller


@routine(VOID, Context)
def await_pieces(fn: Function, ctx: Ref) -> None:
    unfinished, deadline = _team(fn).address("unfinished"), fn.variable(fn.const(I64, 0))
    with fn.loop():
        with fn.count(0, _SPINS):
            return_if(atomic_load(unfinished).eq(0))
            processor.pause(fn)
        now = c.nanoseconds(fn)
        deadline.set(deadline.get().eq(0).select(now + _SPIN_NANOSECONDS, deadline.get()))
        with fn.when(now > deadline.get()):
            poll_for_job(fn, ctx)
            c.usleep(fn, _NAP_MICROSECONDS)


@routine(VOID, Context, I64)
def launch_job(fn: Function, ctx: Ref, wanted_threads: Val) -> None:
    """Run the job that the team's fields describe, and pass the error of its lowest failing piece to `ctx`."""
    team = _team(fn)
    with fn.when(team["workers"] + 1 < wanted_threads, rarely=True):
        start_workers(fn, wanted_threads)
    threads = minimum(wanted_threads, team["workers"] + 1)
    pieces = team["pieces"] = team["unfinished"] = piece_count(fn, team["grains"], threads)
    team["float_mode"] = processor.get_float_mode(fn)
    with fn.when(team["last_ticket"].ne(_ALL_TICKETS)):  # a needless store would take the line from every core
        team["last_ticket"] = _ALL_TICKETS
    with fn.count(0, threads) as index:
        first, end = index * pieces // threads, (index + 1) * pieces // threads
        atomic_store(_seat(fn, index).address("share"), end * _SHARE_END + first, "release")
    atomic_store(team.address("launch"), (team["launch"] | _SEAT_MASK) + 1 + threads)

    take_part(fn, 0, threads, ctx)
    await_pieces(fn, ctx)
    ticket = team["last_ticket"]
    with fn.when(ticket.ne(_ALL_TICKETS) & ticket.ne(_NO_TICKETS), rarely=True):
        error = _seat(fn, ticket & _SEAT_MASK).part("error")
        context.record_error(fn, ctx, error["kind"], error["site"], error.address("words"), FAILURE_WORDS)


@routine(I32, Context, PTR, PTR, I64, I64, export=True)
def jc_parallel(fn: Function, ctx: Ref, task: Val, environment: Val, count: Val, grain: Val) -> None:
    return_if(count <= 0, 0)
    with fn.when(ctx["ticket"].ne(0)):
        fn.ret(fn.call(task, I32, ctx, environment, fn.const(I64, 0), count))
    context.release_gil(fn, ctx)
    team, grain = _team(fn), maximum(grain, 1)
    grains = (count - 1) // grain + 1
    threads = minimum(c.process_state(fn)["threads"], grains)
    with fn.when(threads > 1), fn.when(compare_and_swap(team.address("busy"), 0, 1)):
        team["task"], team["environment"] = task, environment
        team["count"], team["grain"], team["grains"] = count, grain, grains
        launch_job(fn, ctx, threads)
        atomic_store(team.address("busy"), 0, "release")
        fn.ret(context.has_error(ctx).to(I32))
    pieces = piece_count(fn, grains, 1)
    with fn.count(0, pieces) as piece:
        return_if(context.poll_call(fn, ctx).ne(0), 1)
        begin, end = (piece_start(fn, i, pieces, grains, grain, count) for i in (piece, piece + 1))
        return_if(fn.call(task, I32, ctx, environment, begin, end).ne(0) | context.has_error(ctx), 1)
    fn.ret(0)
