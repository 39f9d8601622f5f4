"""Gives native code the state of a generator, for as long as no other thread can be using it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import operator
import random
import struct
import sys
import types
from collections.abc import Iterator
from ctypes import Structure, c_double, c_int32, c_void_p

import numpy as np

from jitcore.runtime.native import context
from jitcore.runtime.native.state import Context
from jitcore.runtime.native.variant_records import Verdict
from jitcore.runtime.platform import cpython_api as py
from jitcore.runtime.platform.cpython_layout import FREE_THREADED
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import Ref, return_if, routine, store_word, symbol
from jitcore.toolchain.types import I8, I64, PTR, VOID

# Any other may be written in Python, and so let another thread in.
_NATIVE = (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64)
_NAMES = {name: sys.intern(name) for name in ("_bit_generator", "capsule", "lock", "acquire", "release")}


class LegacyState(Structure):
    """Inside a RandomState: its `bitgen_t`, and the second of a pair of normal numbers."""

    _fields_ = (("bits", c_void_p), ("has_spare", c_int32), ("spare", c_double))


@functools.cache
def legacy_offset() -> int | None:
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


@routine(I64, Context, PTR)
def claim(fn: Function, ctx: Ref, generator: Val) -> None:
    """Make this the context's generator, unless it is of an unknown kind or its lock is taken.

    A thread needs the GIL to begin a draw. So if the lock is free now, the state is ours until we let go of the GIL or
    run Python code, and both make the context forget it. Free-threaded Python keeps the lock until then, and a critical
    section too, which is all that `random.Random` takes.
    """
    context.take_gil(fn, ctx)

    def take(state: Val) -> None:
        if FREE_THREADED:
            fn.call("PyCriticalSection_Begin", VOID, ctx.address("critical_section"), generator)
        ctx["generator"], ctx["generator_state"] = generator, state

    with fn.when(has_class(generator, random.Random)):
        if FREE_THREADED:
            ctx["generator_unlock"] = py.new_reference(_address(fn, types.NoneType))  # calling it does nothing
        take(generator.at(object.__basicsize__, I8))
        fn.ret(Verdict.ACCEPTED)
    offset = legacy_offset()
    known = [np.random.Generator] if offset is None else [np.random.Generator, np.random.RandomState]
    return_if(~has_class(generator, *known), Verdict.REJECTED)
    with _attribute(generator, "_bit_generator") as bits, fn.when(has_class(bits, *_NATIVE)):
        state = fn.variable(generator.at(offset or 0, I8))
        with fn.when(has_class(generator, np.random.Generator)):
            state.set(fn.const(PTR, 0))
            with _attribute(bits, "capsule") as capsule:  # of its `bitgen_t`
                state.set(py.PyCapsule_GetPointer(fn, capsule, py.PyCapsule_GetName(fn, capsule)))
        with fn.when(state.get().ne(0)), _attribute(bits, "lock") as lock:
            if FREE_THREADED:
                with _attribute(lock, "release") as release, fn.when(_acquire(lock)):
                    ctx["generator_unlock"] = py.new_reference(release)
                    take(state.get())
            else:
                with fn.when(_acquire(lock)):
                    _call_method(lock, "release")
                    take(state.get())
    return_if(py.PyErr_Occurred(fn).ne(0), Verdict.INTERRUPTED)
    fn.ret(ctx["generator"].ne(0).select(fn.const(I64, Verdict.ACCEPTED), Verdict.REJECTED))


def has_class(obj: Val, *classes: type) -> Val:
    return functools.reduce(operator.or_, [py.type_of(obj).eq(_address(obj.fn, cls)) for cls in classes])


def _address(fn: Function, obj: object) -> Val:
    """Of an object that lives as long as the process. Samplers are never stored, so they may hold it."""
    return fn.const(I64, id(obj)).to(PTR)


@contextlib.contextmanager
def _attribute(obj: Val, name: str) -> Iterator[Val]:
    """The body is skipped if the attribute cannot be read."""
    found = py.PyObject_GetAttr(obj.fn, obj, _address(obj.fn, _NAMES[name]))
    with obj.fn.when(found.ne(0)):
        yield found
        py.decref(obj.fn, found)


def _acquire(lock: Val) -> Val:
    """Whether the lock was free. It does not wait."""
    return _call_method(lock, "acquire", symbol(lock.fn, "_Py_FalseStruct")).eq(symbol(lock.fn, "_Py_TrueStruct"))


def _call_method(obj: Val, name: str, *args: Val) -> Val:
    """Gives no reference, so the result can only be compared with a constant."""
    fn, vector = obj.fn, obj.fn.stack(f"[{1 + len(args)} x ptr]")
    for k, x in enumerate([obj, *args]):
        store_word(vector, k, x)
    answer = py.PyObject_VectorcallMethod(fn, _address(fn, _NAMES[name]), vector, 1 + len(args), 0)
    py.decref(fn, answer)
    return answer
