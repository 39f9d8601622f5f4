"""What a context does for running code: it tracks owners, holds the first error and lets go of the GIL."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jitcore.runtime.calling.abi import FAILURE_WORDS, OWNER_BYTES, WORD_BYTES
from jitcore.runtime.native import allocator
from jitcore.runtime.native.state import (
    NO_DATA,
    SMALL_CLASSES,
    WORKER_MASK,
    Context,
    Error,
    ErrorKind,
    Owner,
    process_state,
)
from jitcore.runtime.platform import cpython_api as py
from jitcore.runtime.platform import libc, systems
from jitcore.runtime.platform.cpython_layout import FREE_THREADED
from jitcore.toolchain.builder import Function, Operand, Val
from jitcore.toolchain.routines import Ref, compare_and_swap, load_word, minimum, return_if, routine
from jitcore.toolchain.types import BOOL, I32, I64, PTR, VOID

NO_SITE = -1
_SIGNAL_CHECK_NANOSECONDS = 40_000_000  # each check may wait 5 ms for the GIL, if another thread is busy
_DEFERRAL_NANOSECONDS = 1_000_000_000  # a step may never end

# The GIL


def _forget_generator(fn: Function, ctx: Ref) -> None:
    if FREE_THREADED:
        with fn.when(ctx["generator"].ne(0)):
            fn.call("PyCriticalSection_End", VOID, ctx.address("critical_section"))
            raised = [fn.stack("ptr") for _ in range(3)]  # an inner loop of NumPy's may have left an exception
            py.PyErr_Fetch(fn, *raised)
            py.decref(fn, py.PyObject_Vectorcall(fn, ctx["generator_unlock"], 0, 0, 0))
            py.decref(fn, ctx["generator_unlock"])
            py.PyErr_Restore(fn, *(part.load(PTR) for part in raised))
    ctx["generator"] = 0


@routine(VOID, Context)
def take_gil(fn: Function, ctx: Ref) -> None:
    """Whatever runs Python code calls this first, also if it holds the GIL."""
    _forget_generator(fn, ctx)
    with fn.when(ctx["thread_state"].ne(0)):
        py.PyEval_RestoreThread(fn, ctx["thread_state"])
        ctx["thread_state"] = 0


@routine(VOID, Context)
def release_gil(fn: Function, ctx: Ref) -> None:
    with fn.when(ctx["thread_state"].eq(0)):
        _forget_generator(fn, ctx)
        ctx["thread_state"] = py.PyEval_SaveThread(fn)


# Errors


def has_error(ctx: Ref) -> Val:
    return ctx.part("error")["kind"].ne(ErrorKind.NONE)


@routine(BOOL, Context, I64, I64, PTR, I64)
def record_error(fn: Function, ctx: Ref, kind: Val, site: Val, words: Val, word_count: Val) -> None:
    """Make this the pending error unless there is one, and say whether it was the first."""
    error = ctx.part("error")
    return_if(~compare_and_swap(error.address("kind"), ErrorKind.NONE, kind), False)
    error["site"] = site
    libc.memcpy(fn, error.address("words"), words, minimum(word_count, FAILURE_WORDS) * WORD_BYTES)
    fn.ret(True)


def _record_word(fn: Function, ctx: Ref, kind: ErrorKind, site: Operand, value: Val) -> Val:
    word = fn.stack(value.type.text)
    word.store(value)
    return record_error(fn, ctx, kind, site, word, 1)


@routine(VOID, Context, I64, PTR, I64, export=True)
def jc_fail(fn: Function, ctx: Ref, site: Val, payload: Val, word_count: Val) -> None:
    record_error(fn, ctx, ErrorKind.FAILED_CHECK, site, payload, word_count)


@routine(PTR, PTR)
def or_raised(fn: Function, exception: Val) -> None:
    """`exception`, or if that is null the exception that Python is raising, which then stops being raised."""
    return_if(exception.ne(0), exception)
    kind, value, traceback = (fn.stack("ptr") for _ in range(3))
    py.PyErr_Fetch(fn, kind, value, traceback)
    py.PyErr_NormalizeException(fn, kind, value, traceback)
    with fn.when(traceback.load(PTR).ne(0)):
        py.PyException_SetTraceback(fn, value.load(PTR), traceback.load(PTR))
    py.decref(fn, kind.load(PTR))
    py.decref(fn, traceback.load(PTR))
    fn.ret(value.load(PTR))


@routine(I32, Context, I64, PTR)
def record_exception(fn: Function, ctx: Ref, site: Val, exception: Val) -> None:
    """Take over `exception`, or the one being raised if that is null, and give the status for an error."""
    exception = or_raised(fn, exception)
    with fn.when(~_record_word(fn, ctx, ErrorKind.EXCEPTION, site, exception)):
        py.decref(fn, exception)
    fn.ret(1)


@routine(I32, PTR, export=True)
def jc_note_main_thread(fn: Function, unused: Val) -> None:
    """A pending call, which CPython runs on its main thread. `threading` cannot tell which that is under gevent."""
    process_state(fn)["main_thread"] = py.thread_ident(fn)
    fn.ret(0)


@routine(I32, Context)
def poll_call(fn: Function, ctx: Ref) -> None:
    release_gil(fn, ctx)
    now, due = systems.HOST.nanoseconds(fn), ctx["next_signal_check"]
    ctx["time"] = now
    return_if(now < due, 0)
    with fn.when(ctx["deferrals"].ne(0) & (now - due < _DEFERRAL_NANOSECONDS)):
        ctx["is_check_deferred"] = 1
        fn.ret(0)
    ctx["next_signal_check"], ctx["is_check_deferred"] = now + _SIGNAL_CHECK_NANOSECONDS, 0
    # Python handles signals on its main thread alone. Others must not even take the GIL here: at exit that ends
    # a daemon thread, while workers may still be reading its stack.
    return_if(due.eq(0) | py.thread_ident(fn).ne(process_state(fn)["main_thread"]), 0)
    take_gil(fn, ctx)
    status = py.PyErr_CheckSignals(fn).ne(0)
    with fn.when(status):
        record_exception(fn, ctx, NO_SITE, 0)
    release_gil(fn, ctx)
    fn.ret(status.to(I32))


@routine(VOID, Context, I64, export=True)
def jc_defer_signals(fn: Function, ctx: Ref, change: Val) -> None:
    """Called with 1 before a loop and with -1 after it. Polls in between leave signals to `jc_end_step`."""
    ctx["deferrals"] += change


@routine(I32, Context, export=True)
def jc_end_step(fn: Function, ctx: Ref) -> None:
    return_if(ctx["is_check_deferred"].eq(0), 0)
    deferrals, ctx["deferrals"] = ctx["deferrals"], 0
    status = poll_call(fn, ctx)
    ctx["deferrals"] = deferrals
    fn.ret(status)


# Owners


def _spares(ctx: Ref, size_class: Val) -> Val:
    return ctx.address("spares").at(size_class, PTR)


@routine(PTR, Context, I64)
def new_owner(fn: Function, ctx: Ref, size: Val) -> None:
    fn.ret(track(fn, ctx, allocator.take_block(fn, size, ctx["ticket"] & WORKER_MASK), size))


@routine(PTR, Context, Owner, I64)
def track(fn: Function, ctx: Ref, owner: Ref, size: Val) -> None:
    """Make a block the context's. Null stands for one of this size that could not be had."""
    with fn.when(owner.eq(0), rarely=True):
        _record_word(fn, ctx, ErrorKind.NO_MEMORY, NO_SITE, size)
        fn.ret(0)
    following = Ref(Owner, ctx["blocks"])
    owner["count"], owner["object"], owner["companion"] = 1, 0, 0
    owner["next"], owner["link"] = following, ctx.address("blocks")
    ctx["blocks"] = owner
    with fn.when(following.ne(0)):
        following["link"] = owner.address("next")
    fn.ret(owner)


@routine(VOID, Context, Owner)
def dispose(fn: Function, ctx: Ref, owner: Ref) -> None:
    following, obj = Ref(Owner, owner["next"]), owner["object"]
    owner["link"].store(following)
    with fn.when(following.ne(0)):
        following["link"] = owner["link"]
    with fn.when(obj.eq(0) | owner["size"].eq(NO_DATA)):  # a boxed block is for its ndarray to free
        allocator.give_block(fn, owner, ctx["ticket"] & WORKER_MASK)
    with fn.when(obj.ne(0)):
        take_gil(fn, ctx)
        py.decref(fn, obj)


@routine(PTR, Context, I64, export=True)
def jc_allocate(fn: Function, ctx: Ref, size: Val) -> None:
    allocator.count(fn, allocations=1, bytes=size)
    wanted = allocator.size_class(size)
    with fn.when((size >= 0) & (wanted < SMALL_CLASSES)):
        spares = _spares(ctx, wanted)
        spare = Ref(Owner, spares.load(PTR))
        with fn.when(spare.ne(0)):
            spares.store(spare["companion"])
            spare["count"], spare["size"], spare["companion"] = 1, size, 0
            fn.ret(spare)
    fn.ret(new_owner(fn, ctx, size))


@routine(PTR, Context, I64, export=True)
def jc_allocate_zeros(fn: Function, ctx: Ref, size: Val) -> None:
    allocator.count(fn, allocations=1, bytes=size)
    fn.ret(track(fn, ctx, allocator.take_zeros(fn, size), size))


@routine(VOID, Owner, export=True)
def jc_retain(fn: Function, owner: Ref) -> None:
    with fn.when(owner.ne(0)):
        owner["count"] += 1


@routine(VOID, Context, Owner, export=True)
def jc_release(fn: Function, ctx: Ref, owner: Ref) -> None:
    return_if(owner.eq(0))
    count = owner["count"] = owner["count"] - 1
    return_if(count.ne(0))
    with fn.when(owner["companion"].ne(0), rarely=True):
        with each_pin(fn, owner["companion"]) as pinned:
            jc_release(fn, ctx, pinned)
        jc_release(fn, ctx, owner["companion"])
    with fn.when(owner["object"].eq(0) & (owner["size_class"] < SMALL_CLASSES)):
        spares = _spares(ctx, owner["size_class"])
        owner["companion"] = spares.load(PTR)
        spares.store(owner)
        fn.ret()
    dispose(fn, ctx, owner)


# Pins. An array of words may keep one other array alive for each of its elements, in a table of their owners.


@contextmanager
def each_pin(fn: Function, table: Val) -> Iterator[Val]:
    with fn.count(0, Ref(Owner, table)["size"] // WORD_BYTES) as i:
        yield load_word(table.at(OWNER_BYTES), i, PTR)


def swap_pin(fn: Function, table: Val, allocate: Callable[[Val], Val], count: Val, index: Val, owner: Val) -> Val:
    """Put an owner in the table at the address `table`, and give the one that it replaces. It may return an error."""
    with fn.when(table.load(PTR).eq(0)):
        made = allocate(count * WORD_BYTES)
        return_if(made.eq(0), 1)
        libc.memset(fn, made.at(OWNER_BYTES), 0, count * WORD_BYTES)
        table.store(made)
    entry = table.load(PTR).at(OWNER_BYTES).at(index, I64)
    replaced = entry.load(PTR)
    entry.store(owner)
    return replaced


@routine(I32, Context, Owner, I64, I64, PTR, export=True)
def jc_pin(fn: Function, ctx: Ref, holder: Ref, count: Val, index: Val, owner: Val) -> None:
    """The holder has `count` elements, and takes over a reference to `owner`."""
    table = holder.address("companion")
    jc_release(fn, ctx, swap_pin(fn, table, lambda size: jc_allocate(fn, ctx, size), count, index, owner))
    fn.ret(0)


# Beginning and end


def open_context(fn: Function) -> Ref:
    ctx = Ref.local(fn, Context)
    libc.memset(fn, ctx, 0, Context.error.offset + Error.words.offset)
    return ctx


@routine(VOID, Context)
def close_context(fn: Function, ctx: Ref) -> None:
    """Free whatever the code did not release. That is why it needs no clean-up on its error paths."""
    with fn.loop() as continue_if:
        continue_if(ctx["blocks"].ne(0))
        dispose(fn, ctx, ctx["blocks"])
