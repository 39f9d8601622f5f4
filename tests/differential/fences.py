"""Moves arrays up against unreadable pages, so that an access just past their edge faults."""

import ctypes
import mmap

import numpy as np
from numpy.lib.array_utils import byte_bounds

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def fenced_bytes(size: int, *, at_end: bool) -> np.ndarray:
    """Memory between two unreadable pages, that touches the later one or else the earlier."""
    page = mmap.PAGESIZE
    room = -(-size // page) * page
    whole = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        if _libc.mprotect(whole.ctypes.data + offset, page, 0):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    start = page + (room - size if at_end else 0)
    return whole[start : start + size]


def fenced(arguments: tuple, *, at_end: bool = True) -> tuple:
    """The same arguments, with each array that shares memory with no other moved behind a fence."""
    arrays = [x for x in arguments if isinstance(x, np.ndarray)]

    def move(x):
        if not isinstance(x, np.ndarray) or not x.size or sum(np.may_share_memory(x, y) for y in arrays) > 1:
            return x
        low, high = byte_bounds(x)
        memory = fenced_bytes(high - low, at_end=at_end)
        ctypes.memmove(memory.ctypes.data, low, high - low)
        moved = np.ndarray(x.shape, x.dtype, memory, x.ctypes.data - low, x.strides)
        moved.flags.writeable = x.flags.writeable
        return moved

    return tuple(map(move, arguments))
