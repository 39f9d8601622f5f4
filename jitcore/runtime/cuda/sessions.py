"""Native routines for one call's use of the device: its context, its launches and what those report back."""

from __future__ import annotations

import ctypes

from jitcore.runtime.calling.abi import FAILURE_WORDS
from jitcore.runtime.cuda import allocator, coherence
from jitcore.runtime.cuda.allocator import device
from jitcore.runtime.cuda.coherence import require
from jitcore.runtime.cuda.structs import NO_FAILURE, Claim, Mailbox, Session
from jitcore.runtime.native import context
from jitcore.runtime.platform import libc, processor
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import Ref, atomic_update, extern, minimum, return_if, routine
from jitcore.toolchain.types import I8, I32, I64, PTR, VOID

_PORTABLE_AND_MAPPED = 3
_MULTIPROCESSOR_COUNT = 16
_NOT_READY = 600
_UNWRITTEN = 0x7FB5A5A7  # a signalling NaN in float32, and an unlikely part of any other number
_SPINS_PER_QUERY = 1024
_MOST_WATCHED = 256  # words. Marking and reading more would take longer than it saves.

cuLaunchKernel = extern("cuLaunchKernel", I32, PTR, *[I32] * 7, PTR, PTR, PTR)
cuLaunchCooperativeKernel = extern("cuLaunchCooperativeKernel", I32, PTR, *[I32] * 7, PTR, PTR)
cuCtxGetDevice = extern("cuCtxGetDevice", I32, PTR)
cuDeviceGetAttribute = extern("cuDeviceGetAttribute", I32, PTR, I32, I32)
cuStreamQuery = extern("cuStreamQuery", I32, PTR)
cuStreamSynchronize = extern("cuStreamSynchronize", I32, PTR)
cuMemHostAlloc = extern("cuMemHostAlloc", I32, PTR, I64, I32)
cuMemFreeHost = extern("cuMemFreeHost", I32, PTR)
cuMemAlloc = extern("cuMemAlloc_v2", I32, PTR, I64)
cuMemFree = extern("cuMemFree_v2", I32, PTR)
cuMemsetD8 = extern("cuMemsetD8_v2", I32, PTR, I8, I64)

jc_fail = extern("jc_fail", VOID, PTR, I64, PTR, I64)


@routine(I32, Session, PTR, export=True)
def jc_cuda_open(fn: Function, session: Ref, ctx: Val) -> None:
    libc.memset(fn, session, 0, ctypes.sizeof(Session))
    session["context"] = ctx
    require(session, allocator.cuCtxPushCurrent(fn, device(fn)["context"]))
    fn.ret(0)


@routine(VOID, Session, export=True)
def jc_cuda_close(fn: Function, session: Ref) -> None:
    """Every way out comes here, so the caller sees what was written before an error too."""
    with fn.when(session["deferred"].ne(0)):
        jc_cuda_collect(fn, session)
    with fn.loop() as continue_if:
        continue_if(session["pairs"].ne(0))
        coherence.dispose_pair(fn, session, session["pairs"])
    with fn.when(session["mailbox"].ne(0)):
        surplus = atomic_update("xchg", device(fn).address("spare_mailbox"), session["mailbox"].to(I64))
        with fn.when(surplus.ne(0)):
            cuStreamSynchronize(fn, 0)  # a kernel may still be using it
            cuMemFree(fn, Ref(Mailbox, surplus.to(PTR))["claim"])
            cuMemFreeHost(fn, surplus.to(PTR))
    allocator.cuCtxPopCurrent(fn, fn.stack("ptr"))


def _clear(fn: Function, mailbox: Ref) -> Val:
    mailbox["site"] = NO_FAILURE
    return cuMemsetD8(fn, mailbox["claim"], -1, ctypes.sizeof(Claim))


@routine(PTR, Session, export=True)
def jc_cuda_mailbox(fn: Function, session: Ref) -> None:
    """Pinning memory is slow, so one mailbox waits between calls."""
    with fn.when(session["mailbox"].eq(0)):
        session["mailbox"] = atomic_update("xchg", device(fn).address("spare_mailbox"), 0).to(PTR)
    return_if(session["mailbox"].ne(0), session["mailbox"])
    address = fn.stack("ptr")
    require(session, cuMemHostAlloc(fn, address, ctypes.sizeof(Mailbox), _PORTABLE_AND_MAPPED), 0)
    mailbox = Ref(Mailbox, address.load(PTR))
    status = cuMemAlloc(fn, mailbox.address("claim"), ctypes.sizeof(Claim))
    with fn.when(status.ne(0)):
        cuMemFreeHost(fn, mailbox)
    require(session, status, 0)
    session["mailbox"] = mailbox
    require(session, _clear(fn, mailbox), 0)
    fn.ret(mailbox)


@routine(I32, Session, PTR, I64, I32, PTR, export=True)
def jc_cuda_launch(fn: Function, session: Ref, kernel: Val, blocks: Val, threads: Val, arguments: Val) -> None:
    with fn.when(blocks > 0):
        require(session, cuLaunchKernel(fn, kernel, blocks.to(I32), 1, 1, threads, 1, 1, 0, 0, arguments, 0))
    fn.ret(0)


@routine(I32, Session, PTR, I64, I32, PTR, export=True)
def jc_cuda_persist(fn: Function, session: Ref, kernel: Val, blocks: Val, threads: Val, arguments: Val) -> None:
    """Its blocks wait for each other, so all must run at once: at most one on each multiprocessor."""
    answer = fn.stack("i32")
    require(session, cuCtxGetDevice(fn, answer))
    require(session, cuDeviceGetAttribute(fn, answer, _MULTIPROCESSOR_COUNT, answer.load(I32)))
    count = minimum(blocks, answer.load(I32).to(I64)).to(I32)
    require(session, cuLaunchCooperativeKernel(fn, kernel, count, 1, 1, threads, 1, 1, 0, 0, arguments))
    fn.ret(0)


# Waiting


@routine(I32, Session, export=True)
def jc_cuda_wait(fn: Function, session: Ref) -> None:
    context.release_gil(fn, session["context"])
    require(session, cuStreamSynchronize(fn, 0))
    fn.ret(0)


@routine(VOID, Session, PTR, I64, export=True)
def jc_cuda_expect(fn: Function, session: Ref, words: Val, count: Val) -> None:
    """Mark 32-bit words of the mailbox, each of which a launch is about to write once."""
    with fn.when(count <= _MOST_WATCHED), fn.count(0, count) as k:
        words.at(k, I32).store(fn.const(I32, _UNWRITTEN))


@routine(I32, Session, PTR, I64, export=True)
def jc_cuda_receive(fn: Function, session: Ref, words: Val, count: Val) -> None:
    """Wait until those words have changed, which shows sooner than that the launch has ended.

    One that is written with the mark itself never changes, so the end of the stream's work ends the wait too.
    """
    with fn.when(count > _MOST_WATCHED):
        fn.ret(jc_cuda_wait(fn, session))
    context.release_gil(fn, session["context"])
    spins = fn.variable(fn.const(I64, 0))
    with fn.count(0, count) as k, fn.loop() as continue_if:
        continue_if(fn.emit(I32, f"load atomic i32, {words.at(k, I32)} acquire, align 4").eq(_UNWRITTEN))
        processor.pause(fn)
        spins.set(spins.get() + 1)
        with fn.when((spins.get() % _SPINS_PER_QUERY).eq(0), rarely=True):
            status = cuStreamQuery(fn, 0)
            return_if(status.eq(0), 0)
            require(session, status.eq(_NOT_READY).select(0, status))
    fn.ret(0)


@routine(I32, Session, export=True)
def jc_cuda_defer(fn: Function, session: Ref) -> None:
    """The next `jc_cuda_collect` waits only until a guarded launch starts. An event between the two would part them."""
    jc_cuda_expect(fn, session, Ref(Mailbox, session["mailbox"]).address("started"), 1)
    session["deferred"] = 1
    fn.ret(0)


@routine(I32, Session, export=True)
def jc_cuda_collect(fn: Function, session: Ref) -> None:
    """Wait for the kernels, so that the mailbox can be read, and take over a failed check."""
    mailbox, deferred = Ref(Mailbox, session["mailbox"]), session["deferred"]
    session["deferred"] = 0
    fn.either(
        deferred.ne(0),
        lambda: return_if(jc_cuda_receive(fn, session, mailbox.address("started"), 1).ne(0), 1),
        lambda: return_if(jc_cuda_wait(fn, session).ne(0), 1),
    )
    return_if(mailbox["site"].eq(NO_FAILURE), 0)
    jc_fail(fn, session["context"], mailbox["site"], mailbox.address("words"), FAILURE_WORDS)
    _clear(fn, mailbox)
    fn.ret(1)
