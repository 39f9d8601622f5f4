"""The structs that Python, host code and kernels share."""

from __future__ import annotations

import enum
from ctypes import Structure, c_int8, c_int32, c_int64, c_void_p

from jitcore.ir.ops.gpu import MAILBOX_SLOTS, SLOT_ITEMS
from jitcore.runtime.calling.abi import FAILURE_WORDS

SLOT_BYTES = SLOT_ITEMS * 16  # room for the widest element
NO_FAILURE = -1
SIZE_CLASSES, SPARES_PER_CLASS = 13, 16  # of small blocks
QUARANTINED_BLOCKS = SPARES_PER_CLASS - 1  # they leave together with one more
DEVICE_SYMBOL, CUBLAS_SYMBOL = "jc_cuda_device", "jc_cuda_cublas"


class Side(enum.IntEnum):
    """Bits, so that data can be current on both."""

    NEITHER = 0
    HOST = 1
    DEVICE = 2


class BufferPair(Structure):
    """The owner of an array in a program for the GPU. The array's pointer is then an offset, valid on either side.

    Each side's memory is allocated when it is first needed. Arrays from Python that share memory have a pair each,
    and all but the owners is read from the one `root`.
    """

    _fields_ = (
        ("count", c_int64),
        ("object", c_void_p),  # a capsule that has taken over `allocation`; with `count`, this makes it a `Slot`
        ("root", c_void_p),
        ("host_owner", c_void_p),
        ("device_owner", c_void_p),  # of an argument that was on the device already
        ("host", c_void_p),
        ("device", c_void_p),
        ("allocation", c_void_p),  # a block of device memory of our own
        ("skew", c_int64),  # how far into that the data starts
        ("size", c_int64),
        ("current", c_int64),  # the sides that hold the data
        ("home", c_int64),  # the side on which Python can see it, which must be current in the end
        ("visits", c_int64),  # how many single elements a loop on the host has reached on the device
        ("pins", c_void_p),  # a block that lists the pairs which this one keeps alive
        ("next", c_void_p),
        ("link", c_void_p),
    )


class Session(Structure):
    """One call's use of the device."""

    _fields_ = (
        ("context", c_void_p),
        ("pairs", c_void_p),
        ("mailbox", c_void_p),
        ("resident", c_int64),  # whether some argument is on the device, so that the results stay there too
        ("deferred", c_int64),  # whether a launch that may have failed has not been waited for
    )


class Claim(Structure):
    """Device memory by which failing threads agree that the lowest of them reports. It rests with all bits set."""

    _fields_ = (
        ("thread", c_int64),
        ("unlocked", c_int64),
        ("barrier", c_int64),  # at which the blocks of a persistent launch meet. Its top bit may rest either way.
    )


class Mailbox(Structure):
    """Host memory that kernels write to directly, which spares a copy after the wait."""

    _fields_ = (
        ("claim", c_void_p),
        ("started", c_int32),  # set by a guarded launch, which shows that the one before it has ended
        ("site", c_int64),  # of a failed check
        ("words", c_int64 * FAILURE_WORDS),
        ("slots", c_int8 * (MAILBOX_SLOTS * SLOT_BYTES)),
    )


class Loans(Structure):
    """The memory that other libraries have been given. They may let go of it while their streams still read it."""

    _fields_ = (
        ("exist", c_int64),
        ("returned", c_int64),  # a count of the blocks that have come back and left the quarantine
        ("awaited", c_int64),  # that count, when the default stream last waited for all the others
    )


LOANS = Loans()


class Device(Structure):
    """What native code needs to know of the process's GPU."""

    _fields_ = (
        ("context", c_void_p),
        ("pool", c_void_p),
        ("loans", c_void_p),
        ("record_context", c_void_p),  # `cuCtxRecordEvent`, which drivers have from CUDA 12.5 on
        ("event", c_void_p),
        ("spare_mailbox", c_int64),
        ("spare_blocks", c_int64 * (SIZE_CLASSES * SPARES_PER_CLASS)),
        ("quarantine", c_int64 * QUARANTINED_BLOCKS),
        ("quarantined_bytes", c_int64),
        ("quarantine_limit", c_int64),
        ("capsule_name", c_void_p),
        ("memory_type", c_void_p),  # the class of the base of a device view
        ("make_error", c_void_p),  # a Python callable, from a status to an exception
    )


class Cublas(Structure):
    """What native code needs to multiply matrices. The two callbacks are inner loops, which leave an error pending."""

    _fields_ = (
        ("open", c_void_p),  # fills in `handle`, and then `gemm`
        ("fail", c_void_p),  # raises the error for the status that it finds in its data
        ("lock", c_void_p),
        ("handle", c_void_p),
        ("gemm", c_void_p),
    )
