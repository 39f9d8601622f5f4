"""Native routines for device memory. Small blocks wait here for reuse: the driver's pool is as slow as a launch.

A block is its address, with its size class in the low bits. All our work is on one stream, so a block can be given
out again as soon as its last use has been queued. After another library has had it, that stream waits for all others.
"""

from __future__ import annotations

from jitcore.runtime.cuda.driver import RELAXED_CAPTURE
from jitcore.runtime.cuda.structs import DEVICE_SYMBOL, SIZE_CLASSES, SPARES_PER_CLASS, Device, Loans
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import (
    Ref,
    atomic_load,
    atomic_store,
    atomic_update,
    compare_and_swap,
    extern,
    log2,
    maximum,
    return_if,
    routine,
    symbol,
)
from jitcore.toolchain.types import BOOL, I32, I64, PTR, VOID

CLASS_BITS = 15
_LEAST_POWER = 8  # class k holds 2**(k + 8) bytes, and class 0 is for larger blocks

cuCtxPushCurrent = extern("cuCtxPushCurrent_v2", I32, PTR)
cuCtxPopCurrent = extern("cuCtxPopCurrent_v2", I32, PTR)
cuMemAllocFromPoolAsync = extern("cuMemAllocFromPoolAsync", I32, PTR, I64, PTR, PTR)
cuMemFreeAsync = extern("cuMemFreeAsync", I32, PTR, PTR)
cuThreadExchangeStreamCaptureMode = extern("cuThreadExchangeStreamCaptureMode", I32, PTR)
cuCtxSynchronize = extern("cuCtxSynchronize", I32)
cuStreamWaitEvent = extern("cuStreamWaitEvent", I32, PTR, PTR, I32)


def device(fn: Function) -> Ref:
    return Ref(Device, symbol(fn, DEVICE_SYMBOL))


def start_of(block: Val) -> Val:
    return (block.to(I64) & ~CLASS_BITS).to(PTR)


def _spare(size_class: Val, k: Val) -> Val:
    return device(k.fn).address("spare_blocks").at(size_class * SPARES_PER_CLASS + k, I64)


def loans(fn: Function) -> Ref:
    return Ref(Loans, device(fn)["loans"])


@routine(I32)
def await_readers(fn: Function) -> None:
    """Call this after taking a block and before using it. Gives the driver's status.

    Nobody says which streams read a block. Waiting when it comes back would not do: that may happen at any time,
    and the driver ends any capture into a graph that is under way.
    """
    returned = atomic_load(loans(fn).address("returned"))
    return_if(returned.eq(atomic_load(loans(fn).address("awaited"))), 0)
    status, record, event = fn.variable(fn.const(I32, 0)), device(fn)["record_context"], device(fn)["event"]
    with fn.when(record.eq(0)):
        status.set(cuCtxSynchronize(fn))
    with fn.when(record.ne(0)):
        status.set(fn.call(record, I32, device(fn)["context"], event))
        return_if(status.get().ne(0), status.get())
        status.set(cuStreamWaitEvent(fn, 0, event, 0))
    with fn.when(status.get().eq(0)):
        atomic_store(loans(fn).address("awaited"), returned)
    fn.ret(status.get())


@routine(I32, I64, PTR)
def take_block(fn: Function, size: Val, out: Val) -> None:
    """Gives the driver's status."""
    size_class = maximum(log2(maximum(size - 1, 1)) + 1 - _LEAST_POWER, 1)
    with fn.when(size_class >= SIZE_CLASSES):
        fn.ret(cuMemAllocFromPoolAsync(fn, out, size, device(fn)["pool"], 0))
    with fn.count(0, SPARES_PER_CLASS) as k:
        out.store(spare := atomic_update("xchg", _spare(size_class, k), 0))
        return_if(spare.ne(0), 0)
    status = cuMemAllocFromPoolAsync(fn, out, fn.const(I64, 1 << _LEAST_POWER) << size_class, device(fn)["pool"], 0)
    out.store(out.load(I64) | size_class)
    fn.ret(status)


@routine(BOOL, PTR)
def keep_block(fn: Function, block: Val) -> None:
    size_class = block.to(I64) & CLASS_BITS
    with fn.when(size_class.ne(0)), fn.count(0, SPARES_PER_CLASS) as k:
        return_if(compare_and_swap(_spare(size_class, k), 0, block.to(I64)), True)
    fn.ret(False)


@routine(VOID, PTR)
def free_block(fn: Function, block: Val) -> None:
    """A result dies on any thread, which may have no current context, or be capturing a graph."""
    return_if(keep_block(fn, block))
    with fn.when(cuCtxPushCurrent(fn, device(fn)["context"]).eq(0)):
        mode = fn.stack("i32")
        mode.store(fn.const(I32, RELAXED_CAPTURE))
        cuThreadExchangeStreamCaptureMode(fn, mode)
        cuMemFreeAsync(fn, start_of(block), 0)
        cuThreadExchangeStreamCaptureMode(fn, mode)
        cuCtxPopCurrent(fn, fn.stack("ptr"))
