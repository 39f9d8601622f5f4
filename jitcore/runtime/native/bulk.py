"""The native twins of the steps in `calling.bulk` that unbox. Each gives a new reference, or null if an item is unfit.

Their lists are made by earlier steps, so no other code can change them.
"""

from __future__ import annotations

from jitcore.runtime.calling.abi import WORD_BYTES
from jitcore.runtime.calling.guards import Packing
from jitcore.runtime.native import arrays
from jitcore.runtime.native.state import ENDLESS_COUNT, Slot
from jitcore.runtime.native.variant_records import ArrayFormRecord, Instruction
from jitcore.runtime.platform import cpython_api as py
from jitcore.runtime.platform import libc
from jitcore.runtime.platform.cpython_layout import (
    ARRAY_WRITEABLE,
    MAX_RANK,
    PyArray,
    PyDtype,
    PyList,
    PyScalar,
    PyTuple,
)
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import Ref, load_word, return_if, routine, store_word, symbol
from jitcore.toolchain.types import BOOL, I32, I64, PTR, U8


def _empty(fn: Function, dtype: Val, *extents: Val) -> Ref:
    shape = fn.stack(f"[{len(extents)} x i64]")
    for axis, extent in enumerate(extents):
        store_word(shape, axis, extent)
    ndarray = symbol(fn, "PyArray_Type")
    made = py.PyArray_NewFromDescr(fn, ndarray, py.new_reference(dtype), len(extents), shape, 0, 0, 0, 0)
    return_if(made.eq(0), 0)
    return Ref(PyArray, made)


def _require(condition: Val, result: Val) -> None:
    with condition.fn.when(~condition, rarely=True):
        py.decref(condition.fn, result)
        condition.fn.ret(0)


@routine(PTR, PyList, Instruction)
def alike(fn: Function, items: Ref, step: Ref) -> None:
    cls, length = step["object"], step["number"]
    with fn.count(0, items["size"]) as k:
        item = Ref(PyTuple, load_word(items["items"], k, PTR))
        return_if(py.type_of(item).ne(cls), 0)
        with fn.when(length >= 0):
            return_if(item["size"].ne(length), 0)
    fn.ret(py.new_reference(items))


@routine(PTR, PyList, Instruction)
def numbers(fn: Function, items: Ref, step: Ref) -> None:
    cls, record, key = step["object"], step["word"].to(PTR), step["number"]
    dtype, overflow = Ref(PyDtype, step["other"].to(PTR)), fn.stack("i32")
    result, size = _empty(fn, dtype, items["size"]), dtype["itemsize"]
    data, is_int, is_bool = result["data"], cls.eq(symbol(fn, "PyLong_Type")), cls.eq(symbol(fn, "PyBool_Type"))
    with fn.count(0, items["size"]) as k:
        found, target = fn.variable(load_word(items["items"], k, PTR)), data.at(k * size)
        in_dict, fits = fn.variable(fn.const(PTR, 0)), fn.variable(fn.const(BOOL, True))

        def entry() -> None:
            in_dict.set(py.dict_item(found.get(), key.to(PTR)))
            found.set(in_dict.get())
            _require(found.get().ne(0), result)

        def field() -> None:
            _require(key < Ref(PyTuple, found.get())["size"], result)
            found.set(load_word(py.tuple_items(found.get()), key, PTR))

        with fn.when(record.ne(0)):
            _require(py.type_of(found.get()).eq(record), result)
            fn.either(record.eq(symbol(fn, "PyDict_Type")), entry, field)
        item = Ref(PyScalar, found.get())
        fits.set(py.type_of(item).eq(cls))

        def integer() -> None:
            target.store(py.PyLong_AsLongLongAndOverflow(fn, item, overflow))
            fits.set(overflow.load(I32).eq(0))

        def narrow_or_wide() -> None:
            is_true = item.eq(symbol(fn, "_Py_TrueStruct"))
            fn.either(
                is_bool,
                lambda: target.store(is_true.to(U8)),
                lambda: libc.memcpy(fn, target, item.address("first"), size),
            )

        def bits() -> None:
            fn.either(size.eq(WORD_BYTES), lambda: target.store(item["first"]), narrow_or_wide)

        with fn.when(fits.get()):
            fn.either(is_int, integer, bits)
        py.let_go(in_dict.get())
        _require(fits.get(), result)
    fn.ret(result)


@routine(PTR, PyList, Instruction)
def flattened(fn: Function, rows: Ref, step: Ref) -> None:
    starts = _empty(fn, step["other"].to(PTR), rows["size"] + 1)
    result = py.PyTuple_New(fn, 2)
    _require(result.ne(0), starts)
    store_word(py.tuple_items(result), 1, starts)
    items = Ref(PyList, py.PyList_New(fn, 0))
    _require(items.ne(0), result)
    store_word(py.tuple_items(result), 0, items)
    store_word(starts["data"], 0, items["size"])
    with fn.count(0, rows["size"]) as k:
        same = py.PySequence_InPlaceConcat(fn, items, load_word(rows["items"], k, PTR))
        _require(same.ne(0), result)
        py.decref(fn, same)
        store_word(starts["data"], k + 1, items["size"])
    fn.ret(result)


@routine(PTR, PyList, Instruction)
def array_words(fn: Function, items: Ref, step: Ref) -> None:
    form, rank, count = Ref(ArrayFormRecord, step["object"]), step["rank"], items["size"]
    result = _empty(fn, step["other"].to(PTR), 4 + 2 * rank, count)
    table, words = result["data"], Ref(arrays.ArrayWords, fn.stack(f"[{2 + 2 * MAX_RANK} x i64]"))
    owners = Ref(Slot, table.at((2 + 2 * rank) * count, I64))
    with fn.count(0, count) as k:
        array, owner = Ref(PyArray, load_word(items["items"], k, PTR)), owners.nth(k)
        _require(py.has_type(array, "PyArray_Type"), result)
        _require(array["rank"].to(I64).eq(rank), result)
        _require((array["flags"] & ARRAY_WRITEABLE).to(BOOL).to(I64).eq(form["writeable"]), result)
        _require(arrays.read_array(fn, array, form["dtypes"], words), result)
        fn.either(
            form["order"].ne(0),
            lambda: _require(arrays.has_layout(fn, words, rank, form["order"], Packing.DENSE.value), result),
            lambda: _require(~arrays.self_overlaps(fn, words, rank), result),
        )
        with fn.count(0, rank) as axis:
            known = load_word(form["extents"], axis)
            _require((known < 0) | known.eq(arrays.axis_of(words, rank, axis)[0]), result)
        owner["count"], owner["object"], words["owner"] = ENDLESS_COUNT, array, owner
        with fn.count(0, 2 + 2 * rank) as row:
            store_word(table, row * count + k, load_word(words, row))
    fn.ret(result)
