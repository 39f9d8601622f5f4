"""Native routines for device memory. Small blocks wait here for reuse: the driver's pool is as slow as a launch.

A block is its address, with its size class in the low bits. All our work is on one stream, so a block can be given
out again as soon as its last use has been queued. After another library has had it, that stream waits for all others.
That wait holds up the device for as long as a launch, so such blocks gather in a quarantine, and one wait serves all.
"""

from __future__ import annotations

from jitcore.runtime.cuda.driver import OUT_OF_MEMORY, RELAXED_CAPTURE
from jitcore.runtime.cuda.structs import (
    DEVICE_SYMBOL,
    QUARANTINED_BLOCKS,
    SIZE_CLASSES,
    SPARES_PER_CLASS,
    Device,
    Loans,
)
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

PyCapsule_New = extern("PyCapsule_New", PTR, PTR, PTR, PTR)
PyCapsule_GetPointer = extern("PyCapsule_GetPointer", PTR, PTR, PTR)
PyCapsule_SetContext = extern("PyCapsule_SetContext", I32, PTR, PTR)
PyCapsule_GetContext = extern("PyCapsule_GetContext", PTR, PTR)


def device(fn: Function) -> Ref:
    return Ref(Device, symbol(fn, DEVICE_SYMBOL))


def start_of(block: Val) -> Val:
    return (block.to(I64) & ~CLASS_BITS).to(PTR)


def _spares(size_class: Val) -> Val:
    return device(size_class.fn).address("spare_blocks").at(size_class * SPARES_PER_CLASS, I64)


def _loans(fn: Function) -> Ref:
    return Ref(Loans, device(fn)["loans"])


# Shelves: words that each hold a block or zero, and that any thread may use


@routine(BOOL, PTR, I64, PTR)
def shelve(fn: Function, shelf: Val, length: Val, block: Val) -> None:
    """Whether there was room."""
    with fn.count(0, length) as k, fn.when(atomic_load(shelf.at(k, I64)).eq(0)):
        return_if(compare_and_swap(shelf.at(k, I64), 0, block.to(I64)), True)
    fn.ret(False)


@routine(PTR, PTR, I64)
def unshelve(fn: Function, shelf: Val, length: Val) -> None:
    """A block, or null."""
    with fn.count(0, length) as k, fn.when(atomic_load(shelf.at(k, I64)).ne(0)):
        block = atomic_update("xchg", shelf.at(k, I64), 0)
        return_if(block.ne(0), block.to(PTR))
    fn.ret(0)


# Taking


@routine(I32)
def await_readers(fn: Function) -> None:
    """Gives the driver's status.

    Nobody says which streams read a block. Waiting when it comes back would not do: that may happen at any time,
    and the driver ends any capture into a graph that is under way.
    """
    returned = atomic_load(_loans(fn).address("returned"))
    return_if(returned.eq(atomic_load(_loans(fn).address("awaited"))), 0)
    status, record, event = fn.variable(fn.const(I32, 0)), device(fn)["record_context"], device(fn)["event"]
    with fn.when(record.eq(0)):
        status.set(cuCtxSynchronize(fn))
    with fn.when(record.ne(0)):
        status.set(fn.call(record, I32, device(fn)["context"], event))
        return_if(status.get().ne(0), status.get())
        status.set(cuStreamWaitEvent(fn, 0, event, 0))
    with fn.when(status.get().eq(0)):
        atomic_store(_loans(fn).address("awaited"), returned)
    fn.ret(status.get())


@routine(I32, I64, PTR)
def find_block(fn: Function, size: Val, out: Val) -> None:
    """Gives the driver's status."""
    size_class = maximum(log2(maximum(size - 1, 1)) + 1 - _LEAST_POWER, 1)
    with fn.when(size_class >= SIZE_CLASSES):
        fn.ret(cuMemAllocFromPoolAsync(fn, out, maximum(size, 1), device(fn)["pool"], 0))
    out.store(spare := unshelve(fn, _spares(size_class), SPARES_PER_CLASS))
    return_if(spare.ne(0), 0)
    status = cuMemAllocFromPoolAsync(fn, out, fn.const(I64, 1 << _LEAST_POWER) << size_class, device(fn)["pool"], 0)
    out.store(out.load(I64) | size_class)
    fn.ret(status)


@routine(I32, I64, PTR, export=True)
def jc_cuda_take_block(fn: Function, size: Val, out: Val) -> None:
    """A block that the default stream may use. Gives the driver's status."""
    found = fn.variable(find_block(fn, size, out))
    with fn.when(found.get().eq(OUT_OF_MEMORY), rarely=True):
        empty_quarantine(fn)
        found.set(find_block(fn, size, out))
    return_if(found.get().ne(0), found.get())
    status = await_readers(fn)
    with fn.when(status.ne(0), rarely=True):
        free_block(fn, out.load(PTR))
    fn.ret(status)


# Giving back


@routine(VOID, PTR)
def free_block(fn: Function, block: Val) -> None:
    """A result dies on any thread, which may have no current context, or be capturing a graph."""
    size_class = block.to(I64) & CLASS_BITS
    with fn.when(size_class.ne(0)):
        return_if(shelve(fn, _spares(size_class), SPARES_PER_CLASS, block))
    with fn.when(cuCtxPushCurrent(fn, device(fn)["context"]).eq(0)):
        mode = fn.stack("i32")
        mode.store(fn.const(I32, RELAXED_CAPTURE))
        cuThreadExchangeStreamCaptureMode(fn, mode)
        cuMemFreeAsync(fn, start_of(block), 0)
        cuThreadExchangeStreamCaptureMode(fn, mode)
        cuCtxPopCurrent(fn, fn.stack("ptr"))


def _free_lent_block(fn: Function, block: Val) -> None:
    atomic_update("add", _loans(fn).address("returned"), 1)
    free_block(fn, block)


@routine(VOID)
def empty_quarantine(fn: Function) -> None:
    atomic_store(device(fn).address("quarantined_bytes"), 0)
    with fn.loop() as continue_if:
        block = unshelve(fn, device(fn).address("quarantine"), QUARANTINED_BLOCKS)
        continue_if(block.ne(0))
        _free_lent_block(fn, block)


@routine(VOID, PTR)
def free_capsule(fn: Function, capsule: Val) -> None:
    state, size = device(fn), PyCapsule_GetContext(fn, capsule).to(I64)
    block = PyCapsule_GetPointer(fn, capsule, state["capsule_name"])
    with fn.when(_loans(fn)["exist"].eq(0)):
        free_block(fn, block)
        fn.ret()
    with fn.when(atomic_update("add", state.address("quarantined_bytes"), size) + size <= state["quarantine_limit"]):
        return_if(shelve(fn, state.address("quarantine"), QUARANTINED_BLOCKS, block))
    empty_quarantine(fn)
    _free_lent_block(fn, block)


@routine(PTR, PTR, I64, export=True)
def jc_cuda_new_capsule(fn: Function, block: Val, size: Val) -> None:
    """A Python object that takes the block over, or null with an exception."""
    capsule = PyCapsule_New(fn, block, device(fn)["capsule_name"], free_capsule.pointer(fn))
    with fn.when(capsule.ne(0)):
        PyCapsule_SetContext(fn, capsule, size.to(PTR))
    fn.ret(capsule)
