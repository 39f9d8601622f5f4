"""Reads an ndarray into words, and answers questions about the memory that such words describe."""

from __future__ import annotations

from ctypes import Structure, c_int64, c_void_p

from jitcore.runtime.calling.abi import EXTENT_LIMIT
from jitcore.runtime.calling.guards import Packing
from jitcore.runtime.native.variant_records import LeafRecord
from jitcore.runtime.platform.cpython_layout import ARRAY_ALIGNED, PyArray, PyDtype
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import Ref, absolute, load_word, log2, maximum, minimum, return_if, routine, store_word
from jitcore.toolchain.types import BOOL, I64, PTR, U8, U64, VOID


class ArrayWords(Structure):
    """The words of an `abi.Array`. The strides follow the extents."""

    _fields_ = (("owner", c_void_p), ("data", c_void_p), ("extents", c_int64 * 0))


class Bounds(Structure):
    """The addresses that an array reaches, from `low` up to `high`, and its size in bytes if it were dense."""

    _fields_ = (("low", c_void_p), ("high", c_void_p), ("size", c_int64))


def axis_of(words: Ref, rank: Val, axis: Val) -> tuple[Val, Val]:
    """The extent and the stride of an axis."""
    extents = words.address("extents")
    return load_word(extents, axis), load_word(extents, rank + axis)


@routine(BOOL, PyArray, I64, ArrayWords)
def read_array(fn: Function, array: Ref, dtype_mask: Val, words: Ref) -> None:
    """Fill all words but the owner, unless native code cannot address this array or its dtype is not in the mask."""
    dtype = Ref(PyDtype, array["dtype"])
    number = minimum(dtype["number"].to(U64), 63)  # no mask has that bit
    usable = dtype["byteorder"].ne(ord(">")) & (array["flags"] & ARRAY_ALIGNED).ne(0)
    return_if(~usable | ((dtype_mask >> number) & 1).eq(0), False)
    rank, itemsize = array["rank"].to(I64), dtype["itemsize"]
    words["data"] = array["data"]
    with fn.count(0, rank) as axis:
        extent, stride = load_word(array["extents"], axis), load_word(array["strides"], axis)
        return_if((extent >= EXTENT_LIMIT) | ((extent > 1) & (stride & (itemsize - 1)).ne(0)), False)
        store_word(words.address("extents"), axis, extent)
        store_word(words.address("extents"), rank + axis, stride >> log2(itemsize))
    fn.ret(True)


@routine(VOID, ArrayWords, LeafRecord, Bounds)
def measure(fn: Function, words: Ref, leaf: Ref, bounds: Ref) -> None:
    itemsize = leaf["itemsize"]
    bounds["low"], bounds["high"], bounds["size"] = words["data"], words["data"].at(itemsize), itemsize
    with fn.count(0, leaf["rank"]) as axis:
        extent, stride = axis_of(words, leaf["rank"], axis)
        reach = (extent - 1) * stride * itemsize
        bounds["low"] = bounds["low"].at(minimum(reach, 0))
        bounds["high"] = bounds["high"].at(maximum(reach, 0))
        bounds["size"] *= extent


@routine(BOOL, PTR, LeafRecord)
def overlap(fn: Function, all_words: Val, leaves: Ref) -> None:
    """The native twin of `guards.overlap`, for a pair of leaves."""
    a, b = Ref.local(fn, Bounds), Ref.local(fn, Bounds)
    for leaf, bounds in ((leaves, a), (leaves.nth(1), b)):
        measure(fn, all_words.at(leaf["word"], I64), leaf, bounds)
    fn.ret(a["size"].ne(0) & b["size"].ne(0) & (a["low"] < b["high"]) & (b["low"] < a["high"]))


@routine(BOOL, ArrayWords, I64)
def self_overlaps(fn: Function, words: Ref, rank: Val) -> None:
    """The native twin of `guards.self_overlaps`. Ranks are small, so it compares all pairs and does not sort."""
    found = fn.variable(fn.const(BOOL, False))
    with fn.count(0, rank) as axis:
        extent, stride = axis_of(words, rank, axis)
        return_if(extent.eq(0), False)
        step, span = absolute(stride), fn.variable(fn.const(I64, 0))
        with fn.count(0, rank) as other:
            other_extent, other_stride = axis_of(words, rank, other)
            other_step = absolute(other_stride)
            span.set(span.get() + (other.ne(axis) & (other_step <= step)).select(other_step * (other_extent - 1), 0))
        found.set(found.get() | ((extent > 1) & (step <= span.get())))
    fn.ret(found.get())


@routine(BOOL, ArrayWords, I64, PTR, I64)
def has_layout(fn: Function, words: Ref, rank: Val, order: Val, packing: Val) -> None:
    """The native twin of `guards.layout_of`. It walks from the innermost axis outwards."""
    ordered, dense, unit = (fn.variable(fn.const(BOOL, True)) for _ in range(3))
    elements, previous = fn.variable(fn.const(I64, 1)), fn.variable(fn.const(I64, 0))
    with fn.count(0, rank) as depth:
        extent, stride = axis_of(words, rank, order.at(rank - 1 - depth).load(U8).to(I64))
        return_if(extent.eq(0), packing.eq(Packing.DENSE.value))
        with fn.when(extent > 1):
            ordered.set(ordered.get() & (absolute(stride) >= previous.get()))
            dense.set(dense.get() & stride.eq(elements.get()))
            unit.set(elements.get().eq(1).select(stride.eq(1), unit.get()))
            previous.set(absolute(stride))
            elements.set(elements.get() * extent)
    sparse = unit.get().select(fn.const(I64, Packing.UNIT.value), Packing.STRIDED.value)
    fn.ret(ordered.get() & dense.get().select(Packing.DENSE.value, sparse).eq(packing))
