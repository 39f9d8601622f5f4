"""Makes Python objects of words. Each routine gives a new reference, or null with an exception raised."""

from __future__ import annotations

from jitcore.runtime.calling.abi import OWNER_BYTES
from jitcore.runtime.native.arrays import ArrayWords, Bounds, axis_of, measure
from jitcore.runtime.native.state import Owner, Slot, process_state
from jitcore.runtime.native.variant_records import LeafKind, LeafRecord
from jitcore.runtime.platform import cpython_api as py
from jitcore.runtime.platform.cpython_layout import ARRAY_OWNDATA, ARRAY_WRITEABLE, MAX_RANK, PyArray, PyDtype
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import Ref, load_word, return_if, routine, store_word, symbol
from jitcore.toolchain.types import BOOL, F64, I32, I64, PTR, U8


@routine(PTR, ArrayWords, LeafRecord, I64, I32)
def new_array(fn: Function, words: Ref, leaf: Ref, rank: Val, flags: Val) -> None:
    """An ndarray over memory that it does not keep alive."""
    strides = fn.stack(f"[{MAX_RANK} x i64]")
    with fn.count(0, rank) as axis:
        store_word(strides, axis, axis_of(words, rank, axis)[1] * leaf["itemsize"])
    ndarray, dtype = symbol(fn, "PyArray_Type"), py.new_reference(leaf["dtype"])
    extents = words.address("extents")
    fn.ret(py.PyArray_NewFromDescr(fn, ndarray, dtype, rank.to(I32), extents, strides, words["data"], flags, 0))


@routine(BOOL, Owner, ArrayWords, LeafRecord, I64)
def hand_over(fn: Function, owner: Ref, words: Ref, leaf: Ref, rank: Val) -> None:
    """Make the ndarray that owns a block from now on, in place of any that did before."""
    array = Ref(PyArray, new_array(fn, words, leaf, rank, ARRAY_WRITEABLE))
    return_if(array.eq(0), False)
    array["flags"] |= ARRAY_OWNDATA
    array["memory_handler"] = py.new_reference(process_state(fn)["memory_capsule"])
    previous = Ref(PyArray, owner["object"])
    owner["object"] = array
    with fn.when(previous.ne(0)):
        previous["flags"] &= ~ARRAY_OWNDATA
        py.decref(fn, previous)
    fn.ret(True)


@routine(BOOL, PyArray, ArrayWords, LeafRecord)
def is_same_array(fn: Function, array: Ref, words: Ref, leaf: Ref) -> None:
    """Strides that never take a step are not compared, as code for dense arrays works out its own."""
    return_if(~py.has_type(array, "PyArray_Type"), False)
    rank, dtype, wanted = leaf["rank"], Ref(PyDtype, array["dtype"]), Ref(PyDtype, leaf["dtype"])
    same_dtype = dtype["kind"].eq(wanted["kind"]) & dtype["itemsize"].eq(leaf["itemsize"])
    return_if(~(same_dtype & array["data"].eq(words["data"]) & array["rank"].to(I64).eq(rank)), False)
    empty, same_steps = fn.variable(fn.const(BOOL, False)), fn.variable(fn.const(BOOL, True))
    with fn.count(0, rank) as axis:
        extent, stride = axis_of(words, rank, axis)
        return_if(extent.ne(load_word(array["extents"], axis)), False)
        empty.set(empty.get() | extent.eq(0))
        same_step = (stride * leaf["itemsize"]).eq(load_word(array["strides"], axis))
        same_steps.set(same_steps.get() & (extent.eq(1) | same_step))
    fn.ret(empty.get() | same_steps.get())


def _covers(fn: Function, owner: Ref, words: Ref, leaf: Ref) -> Val:
    bounds = Ref.local(fn, Bounds)
    measure(fn, words, leaf, bounds)
    size, data = owner["size"], owner.at(OWNER_BYTES)
    reaches_end = size.eq(0) | bounds["high"].eq(data.at(size))
    return words["data"].eq(data) & bounds["size"].eq(size) & reaches_end


def _flat_words(fn: Function, owner: Ref, leaf: Ref) -> Ref:
    """The words of a one-dimensional array over a whole block."""
    words = Ref(ArrayWords, fn.stack("[4 x i64]"))
    words["data"] = owner.at(OWNER_BYTES)
    store_word(words.address("extents"), 0, owner["size"] // leaf["itemsize"])
    store_word(words.address("extents"), 1, fn.const(I64, 1))
    return words


@routine(PTR, ArrayWords, LeafRecord)
def box_array(fn: Function, words: Ref, leaf: Ref) -> None:
    owner, rank, writeable = Ref(Owner, words["owner"]), leaf["rank"], leaf["readonly"].eq(0)
    flags = writeable.select(fn.const(I32, ARRAY_WRITEABLE), 0)
    with fn.when(owner.eq(0)):
        fn.ret(new_array(fn, words, leaf, rank, flags))

    held = Ref(PyArray, owner["object"])
    unclaimed = fn.variable(held.eq(0))
    with fn.when(held.ne(0)):
        with fn.when(leaf["whole"].ne(0)), fn.when(is_same_array(fn, held, words, leaf)):
            fn.ret(py.new_reference(held))
        # A block that was boxed for a library call, which kept no reference, can still become a plain result.
        with fn.when(py.has_one_reference(held) & py.has_type(held, "PyArray_Type")):
            unclaimed.set(held["data"].eq(owner.at(OWNER_BYTES)) & (held["flags"] & ARRAY_OWNDATA).ne(0))
    with fn.when(unclaimed.get() & writeable), fn.when(_covers(fn, owner, words, leaf)):
        return_if(~hand_over(fn, owner, words, leaf, rank), 0)
        fn.ret(py.new_reference(owner["object"]))
    with fn.when(held.eq(0)):
        return_if(~hand_over(fn, owner, _flat_words(fn, owner, leaf), leaf, 1), 0)

    base, allowed = Ref(PyArray, owner["object"]), fn.variable(flags)
    with fn.when(py.has_type(base, "PyArray_Type")):
        allowed.set(flags & base["flags"])
    view = new_array(fn, words, leaf, rank, allowed.get())
    with fn.when(view.ne(0)), fn.when(py.PyArray_SetBaseObject(fn, view, py.new_reference(base)).ne(0)):
        py.decref(fn, view)
        fn.ret(0)
    fn.ret(view)


@routine(PTR, PTR, LeafRecord)
def box(fn: Function, payload: Val, leaf: Ref) -> None:
    words, kind = payload.at(leaf["word"], I64), leaf["kind"]
    with fn.when(kind.eq(LeafKind.ARRAY)):
        fn.ret(box_array(fn, words, leaf))
    with fn.when(kind.eq(LeafKind.NUMPY_SCALAR)):
        fn.ret(py.PyArray_Scalar(fn, words, leaf["dtype"], 0))
    with fn.when(kind.eq(LeafKind.FLOAT)):
        fn.ret(py.PyFloat_FromDouble(fn, words.load(F64)))
    with fn.when(kind.eq(LeafKind.INT)):
        fn.ret(py.PyLong_FromLongLong(fn, words.load(I64)))
    with fn.when(kind.eq(LeafKind.BOOL)):
        fn.ret(py.new_bool(words.load(U8)))
    with fn.when(kind.eq(LeafKind.COMPLEX)):
        fn.ret(py.PyComplex_FromDoubles(fn, words.load(F64), load_word(words, 1, F64)))
    owner = Ref(Slot, words.load(PTR))
    with fn.when(owner.ne(0)), fn.when(owner["object"].ne(0)):
        fn.ret(py.new_reference(owner["object"]))
    fn.ret(py.new_reference(py.none(fn)))
