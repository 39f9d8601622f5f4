"""NumPy's own partitions. Unlike its sorts, it exports them only as functions of ndarrays."""

from __future__ import annotations

import numpy as np

from jitcore.runtime.calling.abi import WORD_BYTES
from jitcore.runtime.native import context
from jitcore.runtime.native.state import Context
from jitcore.runtime.platform import cpython_api as py
from jitcore.runtime.platform import libc
from jitcore.runtime.platform.cpython_layout import ARRAY_WRITEABLE, PyArray
from jitcore.toolchain.builder import Function, Operand, Val
from jitcore.toolchain.routines import Ref, extern, load_word, routine, symbol
from jitcore.toolchain.types import BOOL, I32, I64, PTR

_PyArray_DescrFromType = extern("PyArray_DescrFromType", PTR, I32)
_PyArray_Partition = extern("PyArray_Partition", I32, PTR, PTR, I32, I32)
_PyArray_ArgPartition = extern("PyArray_ArgPartition", PTR, PTR, PTR, I32, I32)
_RANK, _AXIS = 3, 1
_INTROSELECT = 0


def _wrapped(fn: Function, data: Val, type_number: Operand, rank: int, extents: Operand) -> Val:
    """An ndarray in C order over memory that it does not own, or null."""
    dtype = _PyArray_DescrFromType(fn, type_number)
    return py.PyArray_NewFromDescr(fn, symbol(fn, "PyArray_Type"), dtype, rank, extents, 0, data, ARRAY_WRITEABLE, 0)


@routine(BOOL, PTR, PTR, PTR, PTR)
def partition_array(fn: Function, array: Val, kth: Val, extents: Val, positions: Val) -> None:
    with fn.when(positions.eq(0)):
        fn.ret(_PyArray_Partition(fn, array, kth, _AXIS, _INTROSELECT) >= 0)
    found = _PyArray_ArgPartition(fn, array, kth, _AXIS, _INTROSELECT)
    with fn.when(found.ne(0)):
        count = load_word(extents, 0) * load_word(extents, 1) * load_word(extents, 2)
        libc.memcpy(fn, positions, Ref(PyArray, found)["data"], count * WORD_BYTES)
        py.decref(fn, found)
    fn.ret(found.ne(0))


@routine(I32, Context, PTR, I32, PTR, I64, PTR, export=True)
def jc_partition(fn: Function, ctx: Ref, values: Val, type_number: Val, extents: Val, kth: Val, positions: Val) -> None:
    """Along the second of three axes. Unless `positions` is null, it fills those and leaves the values alone."""
    context.take_gil(fn, ctx)
    word, is_done = fn.stack("i64"), fn.variable(fn.const(BOOL, False))
    word.store(kth)
    array = _wrapped(fn, values, type_number, _RANK, extents)
    with fn.when(array.ne(0)):
        rank = _wrapped(fn, word, np.dtype(np.intp).num, 0, 0)
        with fn.when(rank.ne(0)):
            is_done.set(partition_array(fn, array, rank, extents, positions))
        py.decref(fn, rank)
        py.decref(fn, array)
    with fn.when(~is_done.get(), rarely=True):
        fn.ret(context.record_exception(fn, ctx, context.NO_SITE, 0))
    fn.ret(0)
