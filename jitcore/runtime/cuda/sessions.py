"""Native routines for one call's use of the device: its context, its launches and what those report back."""

from __future__ import annotations

import ctypes

from jitcore.runtime.calling.abi import FAILURE_WORDS
from jitcore.runtime.cuda import allocator, coherence
from jitcore.runtime.cuda.allocator import device
from jitcore.runtime.cuda.coherence import require
from jitcore.runtime.cuda.structs import NO_FAILURE, Claim, Mailbox, Session
from jitcore.runtime.native import context
from jitcore.runtime.platform import libc
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import Ref, atomic_load, atomic_update, extern, minimum, return_if, routine
from jitcore.toolchain.types import I8, I32, I64, PTR, VOID

_PORTABLE_AND_MAPPED = 3
_MULTIPROCESSOR_COUNT = 16
_NOT_READY = 600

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


@routine(I32, Session, export=True)
def jc_cuda_defer(fn: Function, session: Ref) -> None:
    """The next `jc_cuda_collect` waits only until a guarded launch starts."""
    Ref(Mailbox, session["mailbox"])["started"] = 0
    session["deferred"] = 1
    fn.ret(0)


@routine(I32, Session, export=True)
def jc_cuda_wait(fn: Function, session: Ref) -> None:
    context.release_gil(fn, session["context"])
    require(session, cuStreamSynchronize(fn, 0))
    fn.ret(0)


@routine(I32, Session, export=True)
def jc_cuda_collect(fn: Function, session: Ref) -> None:
    """Wait for the kernels, so that the mailbox can be read, and take over a failed check."""
    mailbox, deferred = Ref(Mailbox, session["mailbox"]), session["deferred"]
    session["deferred"] = 0
    context.release_gil(fn, session["context"])
    with fn.when(deferred.eq(0)):
        require(session, cuStreamSynchronize(fn, 0))
    with fn.when(deferred.ne(0)), fn.loop() as continue_if:  # an event between the two launches would part them
        continue_if(atomic_load(mailbox.address("started")).eq(0))
        status = cuStreamQuery(fn, 0)
        continue_if(status.ne(0))
        require(session, status.eq(_NOT_READY).select(0, status))
    return_if(mailbox["site"].eq(NO_FAILURE), 0)
    jc_fail(fn, session["context"], mailbox["site"], mailbox.address("words"), FAILURE_WORDS)
    _clear(fn, mailbox)
    fn.ret(1)
