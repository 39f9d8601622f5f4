"""Where blocks come from and go to: malloc, a process-wide pool of large ones, and NumPy's view of both.

The pool takes no lock, so a fork at any moment leaves it usable. A thread owns an entry once it has swapped it out.
"""

from __future__ import annotations

from jitcore.runtime.calling.abi import OWNER_BYTES
from jitcore.runtime.native.state import POOL_BYTES, POOL_SLOTS, SMALL_CLASSES, Owner, process_state
from jitcore.runtime.platform import libc, systems
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import (
    Ref,
    atomic_load,
    atomic_store,
    atomic_update,
    compare_and_swap,
    log2,
    maximum,
    minimum,
    return_if,
    routine,
)
from jitcore.toolchain.types import BOOL, I64, PTR, U64, VOID

_MAX_BYTES = 2**56  # more than any address space, and far from overflow
_HUGE_PAGES_FROM = 4 * 2**20  # as in NumPy
_CLASS_BITS = OWNER_BYTES - 1  # alignment leaves these bits of an owner's address free

# A load waits for a recent store to the same offset in any 4 KB page. Large blocks from malloc all start at the
# same offset, so `out[i] = a[i] + 1` would hit that at every step. Ours start at a rotating multiple of this.
_STAGGER = 512
_PAGE = 4096


def size_class(size: Val) -> Val:
    """Classes count in units of 64 bytes, with four to each doubling, so at most a fifth of a block is unused."""
    units = (maximum(size, 1) - 1) >> 6
    exponent = log2(units | 4) - 2
    return exponent * 4 + (units >> exponent)


def _capacity(size_class: Val) -> Val:
    exponent = maximum(size_class >> 2, 1) - 1
    return (size_class - exponent * 4 + 1) << (exponent + 6)


def is_possible(size: Val) -> Val:
    return size.to(U64) <= _MAX_BYTES


def count(fn: Function, **amounts: Val | int) -> None:
    counters = process_state(fn).part("counters")
    with fn.when(counters["watchers"].ne(0), rarely=True):
        for name, amount in amounts.items():
            atomic_update("add", counters.address(name), amount)


def _pool(fn: Function) -> Ref:
    return process_state(fn).part("pool")


@routine(VOID, Owner)
def return_to_system(fn: Function, owner: Ref) -> None:
    count(fn, frees=1)
    libc.free(fn, owner["allocation"])


@routine(BOOL)
def evict_oldest(fn: Function) -> None:
    """Free the entry that has waited longest, and say whether there was one."""
    pool = _pool(fn)
    oldest, oldest_stamp = fn.variable(fn.const(I64, -1)), fn.variable(fn.const(I64, 2**63 - 1))
    with fn.count(0, POOL_SLOTS) as slot:
        stamp = atomic_load(pool.address("stamps").at(slot, I64))
        with fn.when(atomic_load(pool.address("entries").at(slot, I64)).ne(0) & (stamp < oldest_stamp.get())):
            oldest.set(slot)
            oldest_stamp.set(stamp)
    return_if(oldest.get() < 0, False)
    entry = atomic_update("xchg", pool.address("entries").at(oldest.get(), I64), 0)
    with fn.when(entry.ne(0)):
        owner = Ref(Owner, (entry & ~_CLASS_BITS).to(PTR))
        atomic_update("sub", pool.address("bytes"), _capacity(owner["size_class"]))
        return_to_system(fn, owner)
    fn.ret(True)


@routine(VOID, export=True)
def jc_empty_pool(fn: Function) -> None:
    with fn.loop() as continue_if:
        continue_if(evict_oldest(fn))


@routine(PTR, I64, I64, BOOL)
def take_from_system(fn: Function, capacity: Val, stagger: Val, is_zeroed: Val) -> None:
    """A block whose data starts `stagger` bytes into a page, or anywhere if that is zero."""
    alignment = stagger.ne(0).select(fn.const(I64, _PAGE), OWNER_BYTES)
    length = capacity + OWNER_BYTES + alignment
    given = fn.variable(fn.const(PTR, 0))
    fn.either(is_zeroed, lambda: given.set(libc.calloc(fn, 1, length)), lambda: given.set(libc.malloc(fn, length)))
    allocation = given.get()
    return_if(allocation.eq(0), 0)
    count(fn, mallocs=1)
    start = allocation.to(I64)
    with fn.when(capacity >= _HUGE_PAGES_FROM):
        systems.HOST.advise_huge_pages(fn, allocation, length)
    owner = Ref(Owner, allocation.at((stagger - OWNER_BYTES - start) & (alignment - 1)))
    owner["allocation"] = allocation
    fn.ret(owner)


@routine(PTR, I64, I64, I64)
def take_large(fn: Function, size: Val, wanted: Val, worker: Val) -> None:
    """A first round looks only at the blocks that this worker gave back, which are still in its cache."""
    pool = _pool(fn)
    capacity = (size <= POOL_BYTES).select(_capacity(wanted), size)
    with fn.count(0, 2) as round, fn.count(0, POOL_SLOTS) as slot:
        address = pool.address("entries").at(slot, I64)
        entry = atomic_load(address)
        fits = entry.ne(0) & (entry & _CLASS_BITS).eq(wanted - SMALL_CLASSES)
        is_near = atomic_load(pool.address("givers").at(slot, I64), "monotonic").eq(worker)
        with fn.when(fits & (is_near | round.ne(0))), fn.when(compare_and_swap(address, entry, 0)):
            atomic_update("sub", pool.address("bytes"), capacity)
            fn.ret((entry & ~_CLASS_BITS).to(PTR))
    fn.ret(take_new_pages(fn, capacity, False))


@routine(PTR, I64, BOOL)
def take_new_pages(fn: Function, capacity: Val, is_zeroed: Val) -> None:
    stagger = (atomic_update("add", _pool(fn).address("clock"), 1) % (_PAGE // _STAGGER - 1) + 1) * _STAGGER
    with fn.loop() as continue_if:
        owner = take_from_system(fn, capacity, stagger, is_zeroed)
        return_if(owner.ne(0), owner)
        continue_if(evict_oldest(fn))
    fn.ret(0)


@routine(PTR, I64, I64)
def take_block(fn: Function, size: Val, worker: Val) -> None:
    """A block that no context tracks yet, or null. Outside the thread pool, `worker` is 0."""
    return_if(~is_possible(size), 0)
    wanted = size_class(size)
    block = fn.variable(fn.const(PTR, 0))
    fn.either(
        wanted < SMALL_CLASSES,
        lambda: block.set(take_from_system(fn, _capacity(wanted), 0, False)),
        lambda: block.set(take_large(fn, size, wanted, worker)),
    )
    owner = Ref(Owner, block.get())
    with fn.when(owner.ne(0)):
        owner["size"] = size
        owner["size_class"] = wanted
    fn.ret(owner)


@routine(PTR, I64)
def take_zeros(fn: Function, size: Val) -> None:
    """Like `take_block`, for a size so large that its pages are new, and cost nothing until they are touched."""
    return_if(~is_possible(size), 0)
    owner = Ref(Owner, take_new_pages(fn, size, True))
    with fn.when(owner.ne(0)):
        owner["size"] = size
        owner["size_class"] = size_class(maximum(size, POOL_BYTES + 1))  # one that the pool does not keep
    fn.ret(owner)


@routine(VOID, Owner, I64)
def give_block(fn: Function, owner: Ref, worker: Val) -> None:
    """Keep a large block for later, at the expense of older ones. malloc is quick enough for the small."""
    pool = _pool(fn)
    large_class = owner["size_class"] - SMALL_CLASSES
    with fn.when((large_class >= 0) & ((capacity := _capacity(owner["size_class"])) <= POOL_BYTES)):
        atomic_update("add", pool.address("bytes"), capacity)
        with fn.loop() as continue_if:
            with fn.when(atomic_load(pool.address("bytes")) <= POOL_BYTES), fn.count(0, POOL_SLOTS) as slot:
                address = pool.address("entries").at(slot, I64)
                entry = owner.to(I64) | large_class
                with fn.when(atomic_load(address).eq(0)), fn.when(compare_and_swap(address, 0, entry)):
                    stamp = atomic_update("add", pool.address("clock"), 1)
                    atomic_store(pool.address("stamps").at(slot, I64), stamp, "monotonic")
                    atomic_store(pool.address("givers").at(slot, I64), worker, "monotonic")
                    fn.ret()
            continue_if(evict_oldest(fn))
        atomic_update("sub", pool.address("bytes"), capacity)
    return_to_system(fn, owner)


# NumPy calls these four for arrays that own a block of ours. Each ignores the handler's context.


@routine(PTR, PTR, I64, export=True)
def jc_data_malloc(fn: Function, _: Val, size: Val) -> None:
    owner = take_block(fn, size, 0)
    fn.ret(owner.eq(0).select(owner, owner.at(OWNER_BYTES)))


@routine(PTR, PTR, I64, I64, export=True)
def jc_data_calloc(fn: Function, _: Val, items: Val, itemsize: Val) -> None:
    return_if(items.to(U64) > fn.const(U64, _MAX_BYTES) // maximum(itemsize.to(U64), 1), 0)
    data = jc_data_malloc(fn, 0, items * itemsize)
    return_if(data.eq(0), 0)
    fn.ret(libc.memset(fn, data, 0, items * itemsize))


@routine(VOID, PTR, PTR, I64, export=True)
def jc_data_free(fn: Function, _: Val, data: Val, _size: Val) -> None:
    with fn.when(data.ne(0)):
        give_block(fn, data.at(-OWNER_BYTES), 0)


@routine(PTR, PTR, PTR, I64, export=True)
def jc_data_realloc(fn: Function, _: Val, old: Val, size: Val) -> None:
    new = jc_data_malloc(fn, 0, size)
    with fn.when(new.ne(0) & old.ne(0)):
        owner = Ref(Owner, old.at(-OWNER_BYTES))
        libc.memcpy(fn, new, old, minimum(owner["size"], size))
        give_block(fn, owner, 0)
    fn.ret(new)
