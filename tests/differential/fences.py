"""Moves arrays up against unreadable pages, so that an access just past their edge faults."""

import contextlib
import ctypes
import mmap
import sys
from collections.abc import Callable, Iterator
from unittest import mock

import numpy as np
from numpy.lib.array_utils import byte_bounds

from jitcore.backends.cpu.kernels import TaskEmitter
from jitcore.backends.cpu.program import HostEmitter
from jitcore.backends.llvm.values import Buffer
from jitcore.runtime.calling.abi import OWNER_BYTES
from jitcore.toolchain.types import I64, PTR
from tests.support.cloning import overlapping_groups

_MAX_FENCED = 1000  # of the arrays that one call makes: the system limits the mappings of a process


def _make_unreadable(address: int, size: int) -> None:
    region = ctypes.c_void_p(address), ctypes.c_size_t(size)
    if sys.platform == "win32":
        no_access = 1
        done = ctypes.windll.kernel32.VirtualProtect(*region, no_access, ctypes.byref(ctypes.c_uint32()))
    else:
        done = ctypes.CDLL(None).mprotect(*region, 0) == 0
    if not done:
        raise OSError("a page could not be made unreadable")


def fenced_bytes(size: int, *, at_end: bool) -> np.ndarray:
    """Memory between two unreadable pages, that touches the later one or else the earlier."""
    page = mmap.PAGESIZE
    room = -(-size // page) * page
    whole = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        _make_unreadable(whole.ctypes.data + offset, page)
    start = page + (room - size if at_end else 0)
    return whole[start : start + size]


def fenced(arguments: tuple, *, at_end: bool = True) -> tuple:
    """The same arguments, with their arrays moved behind fences. Arrays that overlap move together."""
    moved = {}
    for group in overlapping_groups([x for x in arguments if isinstance(x, np.ndarray) and x.size]):
        low, high = min(byte_bounds(x)[0] for x in group), max(byte_bounds(x)[1] for x in group)
        memory = fenced_bytes(high - low, at_end=at_end)
        ctypes.memmove(memory.ctypes.data, low, high - low)
        for x in group:
            moved[id(x)] = np.ndarray(x.shape, x.dtype, memory, x.ctypes.data - low, x.strides)
            moved[id(x)].flags.writeable = x.flags.writeable
    return tuple(moved.get(id(x), x) for x in arguments)


class Fences:
    """Fences a call's arguments, and the results, temporaries and scratch arrays that its native code makes."""

    def __init__(self) -> None:
        self._at_end = True
        self._blocks: list[np.ndarray] = []
        self._callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)(self._allocate)

    def place(self, arguments: tuple, *, at_end: bool) -> tuple:
        """Start a call. The results of the one before must no longer be in use."""
        self._at_end, self._blocks = at_end, []
        return fenced(arguments, at_end=at_end)

    def around(self, compiled: Callable) -> Callable:
        """Whatever the function compiles while it is called takes its arrays' memory from here."""

        def call(*arguments):
            with self._emitting():
                return compiled(*arguments)

        return call

    def _allocate(self, size: int) -> int:
        if not 0 < size < 2**30 or len(self._blocks) >= _MAX_FENCED:
            return 0
        block = fenced_bytes(size, at_end=self._at_end)
        block.fill(0xA5)  # fresh pages hold zeros, which would hide a missing store
        self._blocks.append(block)
        return block.ctypes.data

    @contextlib.contextmanager
    def _emitting(self) -> Iterator[None]:
        parameters, streamed = HostEmitter.parameters, set()
        on_alloc, address = TaskEmitter.on_alloc, ctypes.cast(self._callback, ctypes.c_void_p).value

        def begin(emitter, function):
            streamed.update(op.operands[1] for op in function.body.walk() if "streams" in op.attrs)
            return parameters(emitter, function)

        def on_fenced_alloc(emitter, op):
            fn, usual = emitter.fn, on_alloc(emitter, op)
            size = emitter.bytes_of(op.result.array) * emitter.lanes
            if op.result in streamed:  # only these stores rely on a block's alignment
                size = (size + OWNER_BYTES - 1) & -OWNER_BYTES
            pointer = fn.call(fn.const(I64, address).to(PTR), PTR, size)
            return Buffer(usual.owner, pointer.eq(0).select(usual.pointer, pointer))

        with (
            mock.patch.object(HostEmitter, "parameters", begin),
            mock.patch.object(TaskEmitter, "on_alloc", on_fenced_alloc),
        ):
            yield
