"""Native routines that keep each array's memory on the host and on the device in step.

Each takes the session first. A nonzero status, or a null pointer, says that an error is pending.
Everything runs on the default stream, so memory can be freed as soon as its last use has been queued.
"""

from __future__ import annotations

import ctypes
import functools

from jitcore.runtime.calling.abi import OWNER_BYTES
from jitcore.runtime.cuda.allocator import device, free_block, jc_cuda_new_capsule, jc_cuda_take_block, start_of
from jitcore.runtime.cuda.structs import BufferPair, Session, Side
from jitcore.runtime.native import context
from jitcore.runtime.native.state import Slot
from jitcore.runtime.platform import cpython_api as py
from jitcore.runtime.platform import libc
from jitcore.runtime.platform.cpython_layout import PyArray
from jitcore.toolchain.builder import Function, Operand, Val
from jitcore.toolchain.routines import Ref, extern, load_word, return_if, routine, store_word
from jitcore.toolchain.types import BOOL, I32, I64, PTR, U64, VOID

# Reaching one element takes about as long as copying 64 KB. A loop may spend a quarter of a copy's time that way.
_BYTES_PER_VISIT, _FREE_VISITS = 256 << 10, 4

cuMemcpyHtoD = extern("cuMemcpyHtoD_v2", I32, PTR, PTR, I64)
cuMemcpyDtoH = extern("cuMemcpyDtoH_v2", I32, PTR, PTR, I64)

calloc = extern("calloc", PTR, I64, I64)
jc_allocate = extern("jc_allocate", PTR, PTR, I64)
jc_release = extern("jc_release", VOID, PTR, PTR)


def root_of(pair: Ref) -> Ref:
    return Ref(BufferPair, pair["root"])


# Errors


@routine(I32, Session, I64, export=True)
def jc_cuda_check(fn: Function, session: Ref, status: Val) -> None:
    return_if(status.eq(0), 0)
    context.take_gil(fn, session["context"])
    number, exception = py.PyLong_FromLongLong(fn, status), fn.variable(fn.const(PTR, 0))
    with fn.when(number.ne(0)):
        exception.set(py.PyObject_CallOneArg(fn, device(fn)["make_error"], number))
        py.decref(fn, number)
    fn.ret(context.record_exception(fn, session["context"], context.NO_SITE, exception.get()))


def require(session: Ref, status: Val, otherwise: Operand | None = 1) -> None:
    """Return from the routine unless the driver's call succeeded."""
    with status.fn.when(status.ne(0), rarely=True):
        jc_cuda_check(status.fn, session, status.to(I64))
        status.fn.ret(otherwise)


def _no_memory(fn: Function, session: Ref) -> None:
    """Leave a MemoryError pending, by asking for what nobody has."""
    jc_allocate(fn, session["context"], -1)
    fn.ret(0)


# Beginnings


@routine(PTR, Session, I64, export=True)
def jc_cuda_new(fn: Function, session: Ref, size: Val) -> None:
    with fn.when(size < 0, rarely=True):
        _no_memory(fn, session)
    pair, following = Ref(BufferPair, calloc(fn, 1, ctypes.sizeof(BufferPair))), Ref(BufferPair, session["pairs"])
    with fn.when(pair.eq(0), rarely=True):
        _no_memory(fn, session)
    pair["count"], pair["root"], pair["size"] = 1, pair, size
    pair["next"], pair["link"] = following, session.address("pairs")
    session["pairs"] = pair
    with fn.when(following.ne(0)):
        following["link"] = pair.address("next")
    fn.ret(pair)


@routine(BOOL, Slot)
def is_resident(fn: Function, owner: Ref) -> None:
    """Whether an argument is a device view, whose address is on the device."""
    base = Ref(PyArray, owner["object"])["base"]
    return_if(base.eq(0), False)
    fn.ret(py.type_of(base).eq(device(fn)["memory_type"]))


@routine(PTR, Session, Slot, PTR, I64, I64, export=True)
def jc_cuda_adopt(fn: Function, session: Ref, owner: Ref, origin: Val, size: Val, skew: Val) -> None:
    """A buffer pair for an argument."""
    pair = Ref(BufferPair, jc_cuda_new(fn, session, size))
    return_if(pair.eq(0), 0)
    with fn.when(is_resident(fn, owner)):
        pair["device_owner"], pair["device"], session["resident"] = owner, origin, 1
        pair["current"] = pair["home"] = Side.DEVICE
        fn.ret(pair)
    pair["host_owner"], pair["host"], pair["skew"] = owner, origin, skew
    pair["current"] = pair["home"] = Side.HOST
    fn.ret(pair)


@routine(PTR, Session, Slot, BufferPair, export=True)
def jc_cuda_alias(fn: Function, session: Ref, owner: Ref, root: Ref) -> None:
    """A buffer pair for an array from Python that lies within another."""
    pair = Ref(BufferPair, jc_cuda_new(fn, session, 0))
    return_if(pair.eq(0), 0)
    pair["root"] = root
    root["count"] += 1
    is_on_device = is_resident(fn, owner)
    pair["device_owner"], pair["host_owner"] = is_on_device.select(owner, 0), is_on_device.select(0, owner)
    fn.ret(pair)


@routine(PTR, Session, Slot, PTR, I64, PTR, I64, export=True)
def jc_cuda_adopt_result(fn: Function, session: Ref, owner: Ref, origin: Val, size: Val, viewed: Val, n: Val) -> None:
    """A buffer pair for the result of a library call, which may be a view of one of `n` operands."""
    with fn.count(0, n) as k:
        root = root_of(Ref(BufferPair, load_word(viewed, k, PTR)))
        with fn.when((origin.to(U64) - root["host"].to(U64)) < root["size"]):
            fn.ret(jc_cuda_alias(fn, session, owner, root))
    pair = Ref(BufferPair, jc_cuda_adopt(fn, session, owner, origin, size, origin.to(I64) & 15))
    with fn.when(pair.ne(0)):
        pair["home"] = Side.NEITHER
    fn.ret(pair)


# Copies


@routine(I32, Session, BufferPair, I64)
def make_room(fn: Function, session: Ref, root: Ref, side: Val) -> None:
    with fn.when(side.eq(Side.HOST) & root["host"].eq(0)):
        block = root["host_owner"] = jc_allocate(fn, session["context"], root["size"])
        return_if(block.eq(0), 1)
        root["host"] = block.at(OWNER_BYTES)
    with fn.when(side.eq(Side.DEVICE) & root["device"].eq(0)):
        taken = fn.stack("ptr")
        require(session, jc_cuda_take_block(fn, root["size"] + root["skew"], taken))
        root["allocation"] = taken.load(PTR)
        root["device"] = start_of(root["allocation"]).at(root["skew"])
    fn.ret(0)


@routine(I32, Session, BufferPair, I64, BOOL, export=True)
def jc_cuda_move(fn: Function, session: Ref, pair: Ref, side: Val, writes: Val) -> None:
    return_if(pair.eq(0), 0)
    root = root_of(pair)
    with fn.when((root["current"] & side).eq(0)):
        return_if(make_room(fn, session, root, side).ne(0), 1)
        with fn.when(root["current"].ne(Side.NEITHER) & root["size"].ne(0)):
            context.release_gil(fn, session["context"])
            fn.either(
                side.eq(Side.HOST),
                lambda: require(session, cuMemcpyDtoH(fn, root["host"], root["device"], root["size"])),
                lambda: require(session, cuMemcpyHtoD(fn, root["device"], root["host"], root["size"])),
            )
    root["current"], root["visits"] = writes.select(side, root["current"] | side), 0
    fn.ret(0)


@routine(I32, Session, BufferPair, BOOL, export=True)
def jc_cuda_visit(fn: Function, session: Ref, pair: Ref, writes: Val) -> None:
    """Count an access to an element on the device, and after many bring the array to the host."""
    root = root_of(pair)
    visits = root["visits"] = root["visits"] + 1
    return_if(visits <= _FREE_VISITS + root["size"] // _BYTES_PER_VISIT, 0)
    fn.ret(jc_cuda_move(fn, session, root, Side.HOST, writes))


@routine(I32, Session, BufferPair, I64, PTR, I64, export=True)
def jc_cuda_load(fn: Function, session: Ref, pair: Ref, offset: Val, element: Val, size: Val) -> None:
    """Read one element from wherever it is current."""
    root = root_of(pair)
    with fn.when(root["current"].eq(Side.DEVICE)):
        context.release_gil(fn, session["context"])
        require(session, cuMemcpyDtoH(fn, element, root["device"].at(offset), size))
    with fn.when((root["current"] & Side.HOST).ne(0)):
        libc.memcpy(fn, element, root["host"].at(offset), size)
    fn.ret(0)


@routine(I32, Session, BufferPair, I64, PTR, I64, export=True)
def jc_cuda_store(fn: Function, session: Ref, pair: Ref, offset: Val, element: Val, size: Val) -> None:
    """Write one element wherever it is current."""
    root = root_of(pair)
    with fn.when(root["current"].eq(Side.NEITHER)):
        return_if(jc_cuda_move(fn, session, root, Side.HOST, True).ne(0), 1)
    with fn.when((root["current"] & Side.DEVICE).ne(0)):
        require(session, cuMemcpyHtoD(fn, root["device"].at(offset), element, size))
    with fn.when((root["current"] & Side.HOST).ne(0)):
        libc.memcpy(fn, root["host"].at(offset), element, size)
    fn.ret(0)


# Handing out


@routine(I32, Session, BufferPair, PTR, I64, export=True)
def jc_cuda_locate(fn: Function, session: Ref, pair: Ref, located: Val, side: Val) -> None:
    """Give the owner and the origin on one side."""
    with fn.when(pair.eq(0)):
        for k in range(2):
            store_word(located, k, pair)
        fn.ret(0)
    root, on_host = root_of(pair), side.eq(Side.HOST)
    host_owner = pair["host_owner"].ne(0).select(pair["host_owner"], root["host_owner"])
    device_owner = pair["device_owner"].ne(0).select(pair["device_owner"], root["device_owner"])
    store_word(located, 0, on_host.select(host_owner, device_owner.ne(0).select(device_owner, root)))
    store_word(located, 1, on_host.select(root["host"], root["device"]))
    fn.ret(0)


@routine(VOID, Session, BufferPair, export=True)
def jc_cuda_expose(fn: Function, session: Ref, pair: Ref) -> None:
    """Python may keep the array's host memory, so later writes must reach that."""
    return_if(pair.eq(0))
    root = root_of(pair)
    root["home"] |= Side.HOST


@routine(I32, Session, export=True)
def jc_cuda_show_all(fn: Function, session: Ref) -> None:
    """Refresh whatever Python can see on the host. None counts as current there, since a loop may write it again."""
    cursor = fn.variable(session["pairs"])
    with fn.loop() as continue_if:
        pair = Ref(BufferPair, cursor.get())
        continue_if(pair.ne(0))
        with fn.when((pair["home"] & Side.HOST).ne(0) & pair["current"].eq(Side.DEVICE)):
            return_if(jc_cuda_move(fn, session, pair, Side.HOST, False).ne(0), 1)
            pair["current"] = Side.DEVICE
        cursor.set(pair["next"])
    fn.ret(0)


@routine(I32, Session, BufferPair, PTR, export=True)
def jc_cuda_hand_over(fn: Function, session: Ref, pair: Ref, located: Val) -> None:
    """Locate a result where the arguments are. Device memory then belongs to a capsule, the base of its device view."""
    with fn.when(pair.eq(0)):
        store_word(located, 0, pair)
        fn.ret(0)
    root = root_of(pair)
    stays = session["resident"].ne(0) & root["home"].ne(Side.HOST)
    side = stays.select(fn.const(I64, Side.DEVICE), Side.HOST)
    return_if(jc_cuda_move(fn, session, root, side, False).ne(0), 1)
    with fn.when(stays & root["allocation"].ne(0)):
        context.take_gil(fn, session["context"])
        root["object"] = jc_cuda_new_capsule(fn, root["allocation"], root["size"])
        with fn.when(root["object"].eq(0), rarely=True):
            fn.ret(context.record_exception(fn, session["context"], context.NO_SITE, 0))
        root["allocation"] = 0
    fn.ret(jc_cuda_locate(fn, session, pair, located, side))


# Ends


@routine(VOID, Session, BufferPair)
def dispose_pair(fn: Function, session: Ref, pair: Ref) -> None:
    for side in (Side.HOST, Side.DEVICE):
        with fn.when((pair["home"] & side).ne(0)):
            jc_cuda_move(fn, session, pair, side, False)
    following = Ref(BufferPair, pair["next"])
    pair["link"].store(following)
    with fn.when(following.ne(0)):
        following["link"] = pair["link"]
    with fn.when(pair["allocation"].ne(0)):
        free_block(fn, pair["allocation"])
    with fn.when(pair["object"].ne(0)):
        context.take_gil(fn, session["context"])
        py.decref(fn, pair["object"])
    jc_release(fn, session["context"], pair["host_owner"])
    libc.free(fn, pair)


@routine(VOID, Session, BufferPair, export=True)
def jc_cuda_release(fn: Function, session: Ref, pair: Ref) -> None:
    return_if(pair.eq(0))
    count = pair["count"] = pair["count"] - 1
    return_if(count.ne(0))
    with fn.when(pair["pins"].ne(0)):
        with context.each_pin(fn, pair["pins"]) as pinned:
            jc_cuda_release(fn, session, pinned)
        jc_release(fn, session["context"], pair["pins"])
    root = root_of(pair)
    dispose_pair(fn, session, pair)
    with fn.when(root.ne(pair)):
        jc_cuda_release(fn, session, root)


@routine(I32, Session, BufferPair, I64, I64, PTR, export=True)
def jc_cuda_pin(fn: Function, session: Ref, holder: Ref, count: Val, index: Val, pair: Val) -> None:
    """As `jc_pin`, for buffer pairs."""
    allocate = functools.partial(jc_allocate, fn, session["context"])
    jc_cuda_release(fn, session, context.swap_pin(fn, holder.address("pins"), allocate, count, index, pair))
    fn.ret(0)
