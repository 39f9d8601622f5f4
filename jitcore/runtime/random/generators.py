"""Gives native code the state of a generator, for as long as no other thread can be using it."""

from __future__ import annotations

import ctypes
import functools
import random
import struct
import threading
from collections.abc import Callable
from ctypes import Structure, c_double, c_int32, c_void_p
from typing import Any

import numpy as np

from jitcore.runtime.native import context
from jitcore.runtime.native.state import Context
from jitcore.runtime.native.variant_records import Verdict
from jitcore.runtime.platform import cpython_api as py
from jitcore.runtime.platform.cpython_layout import FREE_THREADED
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import Ref, load_word, return_if, routine, symbol
from jitcore.toolchain.types import I64, PTR, VOID

# Any other may be written in Python, and so let another thread in.
_NATIVE = (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64)


class LegacyState(Structure):
    """Inside a RandomState: its `bitgen_t`, and the second of a pair of normal numbers."""

    _fields_ = (("bits", c_void_p), ("has_spare", c_int32), ("spare", c_double))


def locate(generator: Any) -> tuple[int, Callable[[bool], bool], Callable[[], None]] | None:
    """The address of its state, such as a Generator's `bitgen_t`, and the two methods of its lock."""
    bits: Any
    if type(generator) is np.random.Generator and type(bits := generator.bit_generator) in _NATIVE:
        return bits.ctypes.bit_generator.value, bits.lock.acquire, bits.lock.release
    if type(generator) is np.random.RandomState and type(bits := generator._bit_generator) in _NATIVE:
        offset = _legacy_offset()
        return None if offset is None else (id(generator) + offset, bits.lock.acquire, bits.lock.release)
    if type(generator) is random.Random:  # it has no lock that Python code could take
        lock = threading.Lock()
        return id(generator) + object.__basicsize__, lock.acquire, lock.release
    return None


@functools.cache
def _legacy_offset() -> int | None:
    """NumPy does not publish the layout, so this looks for a marked number, and for the right pointer before it."""
    bits, marker = np.random.MT19937(0), 0.123456789
    probe, size = np.random.RandomState(bits), np.random.RandomState.__basicsize__
    probe.set_state({**bits.state, "has_gauss": 1, "gauss": marker})
    offset = ctypes.string_at(id(probe), size).find(struct.pack("d", marker)) - LegacyState.spare.offset
    if offset < 0:
        return None
    state = LegacyState.from_address(id(probe) + offset)
    is_inside = state.has_spare == 1 and 0 < (state.bits or 0) - id(probe) < offset
    return offset if is_inside and c_void_p.from_address(state.bits).value == bits.ctypes.state_address else None


@routine(I64, Context, PTR, PTR)
def claim(fn: Function, ctx: Ref, generator: Val, locator: Val) -> None:
    """Make this the context's generator, unless its lock is taken. `locator` is `locate`.

    A thread needs the GIL to begin a draw. So if the lock is free now, the state is ours until we let go of the GIL or
    run Python code, and both make the context forget it. That is why the lock is tried here, and not in `locate`.
    Free-threaded Python keeps the lock until then, and a critical section too, which is what `random.Random` takes.
    """
    context.take_gil(fn, ctx)
    found = py.PyObject_CallOneArg(fn, locator, generator)
    return_if(found.eq(0), Verdict.INTERRUPTED)
    verdict = fn.variable(fn.const(I64, Verdict.REJECTED))
    with fn.when(found.ne(py.none(fn))):
        address, acquire, release = (load_word(py.tuple_items(found), k, PTR) for k in range(3))
        is_free = py.PyObject_CallOneArg(fn, acquire, symbol(fn, "_Py_FalseStruct"))
        with fn.when(is_free.eq(symbol(fn, "_Py_TrueStruct"))):
            if FREE_THREADED:
                ctx["generator_unlock"] = py.new_reference(release)
                fn.call("PyCriticalSection_Begin", VOID, ctx.address("critical_section"), generator)
            else:
                py.decref(fn, py.PyObject_Vectorcall(fn, release, 0, 0, 0))
            ctx["generator"], ctx["generator_state"] = generator, py.PyLong_AsVoidPtr(fn, address)
            verdict.set(Verdict.ACCEPTED)
        py.decref(fn, is_free)
    py.decref(fn, found)
    fn.ret(py.PyErr_Occurred(fn).eq(0).select(verdict.get(), Verdict.INTERRUPTED))
