"""The support module's mutable data: owners, the context of a call, and the one state of the process.

The state is allocated here and not in object code, so settings and counters work before anything is compiled.
"""

from __future__ import annotations

import ctypes
import enum
from ctypes import Structure, c_int8, c_int64, c_size_t, c_void_p

from jitcore.runtime.calling.abi import FAILURE_WORDS, OWNER_BYTES
from jitcore.runtime.platform.cpython_layout import PyDataMemHandler, PyMethodDef, python_function
from jitcore.runtime.platform.systems.base import SEMAPHORE_WORDS
from jitcore.toolchain.builder import Function
from jitcore.toolchain.routines import Ref, symbol
from jitcore.utils.locks import at_fork
from jitcore.utils.machine import MAX_THREADS

CACHE_LINE = 64
SMALL_CLASSES = 32  # the size classes up to 32 KB, which contexts recycle
WORKER_BITS = 16  # a ticket is (piece + 1, worker), with the second part in these low bits
WORKER_MASK = 2**WORKER_BITS - 1
POOL_SLOTS = 64
POOL_BYTES = 256 * 2**20
ENDLESS_COUNT = 2**62  # of references to a slot
NO_DATA = -1  # the size of an owner that only holds a Python object


def _rest_of_line(used_words: int) -> type[ctypes.Array[c_int8]]:
    """Padding that keeps words which different threads write on different cache lines."""
    return c_int8 * (-8 * used_words % CACHE_LINE)


class Slot(Structure):
    """An object that guards have reached. It doubles as the object's owner, with a count that never runs out."""

    _fields_ = (("count", c_int64), ("object", c_void_p))


class Owner(Structure):
    """The header of a block. Once it is boxed, `object` is the ndarray that will free it."""

    _fields_ = (
        *Slot._fields_,
        ("size", c_int64),  # as requested
        ("size_class", c_int64),
        ("allocation", c_void_p),  # what malloc returned
        ("next", c_void_p),  # among all the blocks of a context
        ("link", c_void_p),  # the pointer in that list that points here
        ("companion", c_void_p),  # while it is in use, its table of pins if it has one; afterwards, the next spare
    )


assert ctypes.sizeof(Owner) == OWNER_BYTES


class ErrorKind(enum.IntEnum):
    NONE = 0
    EXCEPTION = enum.auto()  # the first word is the exception
    FAILED_CHECK = enum.auto()  # the words are the site's payload
    NO_MEMORY = enum.auto()  # the first word is the size


class Error(Structure):
    _fields_ = (("kind", c_int64), ("site", c_int64), ("words", c_int64 * FAILURE_WORDS))


class Context(Structure):
    """One call, or one thread's part in a parallel job."""

    _fields_ = (
        ("blocks", c_void_p),  # live and spare alike
        ("sites", c_void_p),
        ("result", c_void_p),
        ("thread_state", c_void_p),  # set while the GIL is released
        ("next_signal_check", c_int64),
        ("deferrals", c_int64),  # the running loops that want signals to wait for the end of a step
        ("is_check_deferred", c_int64),
        ("time", c_int64),  # in nanoseconds, as of the last poll or call to Python
        ("ticket", c_int64),  # in a job, the piece that is running and the worker that runs it; otherwise zero
        ("caller", c_void_p),  # in a job, on the thread that launched it, the context of the call
        ("generator", c_void_p),  # the one that `random.generators.claim` found free, until other code may have run
        ("generator_state", c_void_p),
        ("generator_unlock", c_void_p),  # in free-threaded Python, where this and the next keep other threads from it
        ("critical_section", c_void_p * 2),
        ("spares", c_void_p * SMALL_CLASSES),
        ("error", Error),
    )


class Counters(Structure):
    _fields_ = (
        ("watchers", c_int64),
        ("allocations", c_int64),
        ("bytes", c_int64),
        ("mallocs", c_int64),
        ("frees", c_int64),
        ("padding", _rest_of_line(5)),
    )


class BlockPool(Structure):
    _fields_ = (
        ("bytes", c_int64),
        ("clock", c_int64),
        ("padding", _rest_of_line(2)),
        ("entries", c_int64 * POOL_SLOTS),  # an owner's address, with its size class in the low bits
        ("stamps", c_int64 * POOL_SLOTS),  # the clock when each was put there
        ("givers", c_int64 * POOL_SLOTS),  # and the worker that put it
    )


class Worker(Structure):
    """What belongs to one thread of the pool. Worker 0 is the calling thread."""

    _fields_ = (
        ("share", c_int64),  # the first unclaimed piece in the low half, the end in the high half
        ("unfinished", c_int64),  # the pieces of that share that have not been reported
        ("padding_0", _rest_of_line(2)),
        ("sleeping", c_int64),
        ("has_semaphore", c_int64),
        ("semaphore", c_int64 * SEMAPHORE_WORDS),
        ("error", Error),
        ("padding_1", _rest_of_line(ctypes.sizeof(Error) // 8)),
    )


class ThreadPool(Structure):
    """The worker threads and their one job. A thread may read the job only while it holds a piece."""

    _fields_ = (
        ("threads", c_int64),  # that have a share. This and the next three may be read at any time.
        ("wanted_awake", c_int64),  # the first so many of them are worth waking
        ("patience", c_int64),  # nanoseconds for which a worker then spins
        ("is_uneven", c_int64),  # so workers steal
        ("task", c_void_p),
        ("environment", c_void_p),
        ("count", c_int64),
        ("grain", c_int64),
        ("grains", c_int64),
        ("pieces", c_int64),
        ("float_mode", c_int64),
        ("last_ticket", c_int64),  # pieces with a higher ticket are abandoned
        ("padding_0", _rest_of_line(4)),
        ("busy", c_int64),
        ("started", c_int64),  # the number of threads, besides the caller
        ("credit", c_int64),  # nanoseconds of jobs that have not yet paid for waking a worker
        ("padding_1", _rest_of_line(3)),
        ("workers", Worker * MAX_THREADS),
    )


class State(Structure):
    _fields_ = (
        ("counters", Counters),
        ("pool", BlockPool),
        ("thread_pool", ThreadPool),
        ("threads", c_int64),  # zero until the default is worked out
        ("follows_affinity", c_int64),  # nobody has chosen the count, so it shrinks to the CPUs that workers may use
        ("main_thread", c_int64),
        ("memory_capsule", c_void_p),
        ("unexpected_result", c_void_p),  # this and the next two are Python callables
        ("memory_error", c_void_p),
        ("pack_arguments", c_void_p),
        ("memory_handler", PyDataMemHandler),
        ("entry_method", PyMethodDef),
    )


def process_state(fn: Function) -> Ref:
    """The state, as native code sees it."""
    return Ref(State, symbol(fn, STATE_SYMBOL))


def _allocate_state() -> State:
    """It is never freed: workers and results outlast the interpreter."""
    address = python_function("PyMem_RawCalloc", c_void_p, c_size_t, c_size_t)(1, ctypes.sizeof(State) + CACHE_LINE)
    return State.from_address(address + -address % CACHE_LINE)


def _reset_after_fork() -> None:
    """Only the forking thread exists in the child, so the next job starts new workers."""
    workers = min(STATE.thread_pool.started + 2, MAX_THREADS)  # the caller, and one that may have failed to start
    used = ThreadPool.workers.offset + workers * ctypes.sizeof(Worker)
    ctypes.memset(ctypes.addressof(STATE.thread_pool), 0, used)
    STATE.main_thread = python_function("PyThread_get_thread_ident", c_int64)()


STATE = _allocate_state()
STATE_SYMBOL = "jc_state"
at_fork(after_in_child=_reset_after_fork)
