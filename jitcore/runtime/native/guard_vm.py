"""The native interpreter of guard programs.

An object that a path reaches gets the next slot, with a reference of its own: a later guard may run Python
code, and the call itself may release the GIL, so nothing can be borrowed.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import Structure, c_void_p

from jitcore.runtime.calling.abi import WORD_BYTES
from jitcore.runtime.native import arrays, bulk
from jitcore.runtime.native.state import ENDLESS_COUNT, Slot
from jitcore.runtime.native.variant_records import Instruction, MemberRecord, Opcode, Verdict
from jitcore.runtime.platform import cpython_api as py
from jitcore.runtime.platform import libc
from jitcore.runtime.platform.cpython_layout import (
    ARRAY_WRITEABLE,
    FREE_THREADED,
    MAX_RANK,
    PY_EQ,
    TPFLAGS_TUPLE_SUBCLASS,
    PyArray,
    PyBytes,
    PyFunction,
    PyList,
    PyModule,
    PyScalar,
    PyTuple,
    PyType,
)
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import (
    Ref,
    Routine,
    extern,
    load_word,
    minimum,
    routine,
    stack_bytes,
    store_word,
    symbol,
)
from jitcore.toolchain.types import BOOL, I32, I64, PTR, U64, VOID

_PyContextVar_Get = extern("PyContextVar_Get", I32, PTR, PTR, PTR)


class Frame(Structure):
    """The slots that a guard program has filled: those from `first` up to `end`."""

    _fields_ = (("first", c_void_p), ("end", c_void_p))


def open_frame(fn: Function, slot_count: Val) -> Ref:
    frame = Ref.local(fn, Frame)
    frame["first"] = frame["end"] = stack_bytes((slot_count + 1) * ctypes.sizeof(Slot))
    Ref(Slot, frame["first"])["object"] = 0  # every step loads a slot, even before one is filled
    return frame


@routine(VOID, Frame)
def close_frame(fn: Function, frame: Ref) -> None:
    cursor = fn.variable(frame["first"])
    with fn.loop() as continue_if:
        slot = Ref(Slot, cursor.get())
        continue_if(slot.ne(frame["end"]))
        py.decref(fn, slot["object"])
        cursor.set(slot.nth(1))


@routine(I32, Instruction, PTR, Frame, PTR)
def run_guards(fn: Function, program: Ref, arguments: Val, frame: Ref, words: Val) -> None:
    _Interpreter(fn, program, arguments, frame, words).write()


class _Interpreter:
    """Writes the dispatch loop. The method named after an opcode writes its case, which ends by jumping."""

    def __init__(self, fn: Function, program: Ref, arguments: Val, frame: Ref, words: Val) -> None:
        self.fn, self.arguments, self.frame, self.all_words = fn, arguments, frame, words
        self.next, self.rejected, self.borrowed, self.owned, self.any_attribute = (fn.label() for _ in range(5))
        self.slots = Ref(Slot, frame["first"])
        self.found = fn.variable(fn.const(PTR, 0))
        cursor = fn.variable(program)
        fn.begin(self.next)
        self.step = Ref(Instruction, cursor.get())
        cursor.set(self.step.nth(1))
        self.slot = self.slots.nth(self.step["slot"])
        constant = self.step["constant"]
        self.subject = constant.ne(0).select(constant, self.slot["object"])
        self.words = words.at(self.step["word"], I64)

    def write(self) -> None:
        fn = self.fn
        labels = {opcode: fn.label() for opcode in Opcode}
        cases = " ".join(f"i64 {opcode.value}, label %{label}" for opcode, label in labels.items())
        fn.terminate(f"switch {self.step['opcode']}, label %{self.rejected} [{cases}]")
        for opcode, label in labels.items():
            fn.begin(label)
            case: Callable[[], None] = getattr(self, f"on_{opcode.name.lower()}")
            case()
        self._write_shared_endings()

    def _write_shared_endings(self) -> None:
        fn = self.fn
        fn.begin(self.any_attribute)
        self.keep(py.PyObject_GetAttr(fn, self.subject, self.step["object"]))

        fn.begin(self.borrowed)
        with fn.when(self.step["expected"].ne(0)):
            self.conclude(self._found_as_expected())
        py.incref(fn, self.found.get())
        fn.begin(self.owned)
        with fn.when(self.step["expected"].ne(0)):
            py.decref(fn, self.found.get())
            self.conclude(self._found_as_expected())
        self.require(self.found.get().ne(0))
        slot = Ref(Slot, self.frame["end"])
        slot["count"], slot["object"] = ENDLESS_COUNT, self.found.get()
        self.frame["end"] = slot.nth(1)
        fn.jump(self.next)

        fn.begin(self.rejected)
        with fn.when(py.PyErr_Occurred(fn).ne(0), rarely=True):
            with fn.when(py.PyErr_ExceptionMatches(fn, symbol(fn, "PyExc_Exception").load(PTR)).eq(0)):
                fn.ret(Verdict.INTERRUPTED)
            py.PyErr_Clear(fn)
        fn.ret(Verdict.REJECTED)

    def _found_as_expected(self) -> Val:
        return self.found.get().to(I64).eq(self.step["expected"])

    def require(self, condition: Val) -> None:
        rest = self.fn.label()
        self.fn.branch(condition, rest, self.rejected)
        self.fn.begin(rest)

    def require_type(self, type_symbol: str) -> None:
        self.require(py.has_type(self.subject, type_symbol))

    def conclude(self, condition: Val) -> None:
        self.fn.branch(condition, self.next, self.rejected)

    def conclude_as_expected(self, condition: Val) -> None:
        self.conclude(condition.to(I64).eq(self.step["expected"]))

    def keep(self, new_reference: Val) -> None:
        """Put an object in the next slot. Null rejects the call."""
        self.found.set(new_reference)
        self.fn.jump(self.owned)

    def borrow(self, obj: Val) -> None:
        self.found.set(obj)
        self.fn.jump(self.borrowed)

    def hold(self, found: Val) -> None:
        """For what `cpython_api` has found in a dict, a list, a cell or a class."""
        (self.keep if FREE_THREADED else self.borrow)(found)

    def on_accept(self) -> None:
        self.fn.ret(Verdict.ACCEPTED)

    def on_reject(self) -> None:
        self.fn.jump(self.rejected)

    # Paths

    def on_argument(self) -> None:
        self.borrow(load_word(self.arguments, self.step["number"], PTR))

    def on_known(self) -> None:
        self.borrow(self.step["object"])

    def on_attribute(self) -> None:
        self.fn.jump(self.any_attribute)

    def on_module_attribute(self) -> None:
        with self.fn.when(py.has_type(self.subject, "PyModule_Type")):
            value = py.dict_item(Ref(PyModule, self.subject)["dict"], self.step["object"])
            with self.fn.when(value.ne(0)):
                self.hold(value)
            self.require(py.PyErr_Occurred(self.fn).eq(0))
        self.fn.jump(self.any_attribute)  # which tries the module's own `__getattr__`

    def on_function_attribute(self) -> None:
        """Without the GIL too, these fields are read with no lock, as CPython reads them."""
        with self.fn.when(py.has_type(self.subject, "PyFunction_Type")):
            value = self.subject.at(self.step["number"]).load(PTR)
            self.borrow(value.eq(0).select(py.none(self.fn), value))
        self.fn.jump(self.any_attribute)

    def on_member(self) -> None:
        self.hold(py.class_member(self.subject, self.step["object"]))

    def on_item(self) -> None:
        fn, subject = self.fn, self.subject
        with fn.when(py.has_type(subject, "PyDict_Type")):
            self.hold(py.dict_item(subject, self.step["object"]))
        with fn.when(py.has_type(subject, "PyList_Type")):
            self.hold(py.list_item(subject, self._index(Ref(PyList, subject)["size"])))
        self.require((py.PyType_GetFlags(fn, py.type_of(subject)) & TPFLAGS_TUPLE_SUBCLASS).ne(0))
        self.borrow(self._element(Ref(PyTuple, subject)))

    def on_cell(self) -> None:
        self.require_type("PyFunction_Type")
        cells = Ref(PyTuple, Ref(PyFunction, self.subject)["closure"])
        self.require(cells.ne(0))
        self.hold(py.cell_contents(self._element(cells)))

    def on_keys(self) -> None:
        self.require_type("PyDict_Type")
        self.keep(py.PySequence_Tuple(self.fn, self.subject))

    def on_convert(self) -> None:
        self.keep(py.PyObject_CallOneArg(self.fn, self.step["object"], self.subject))

    def on_pair(self) -> None:
        pair = py.PyTuple_New(self.fn, 2)
        self.require(pair.ne(0))
        for k, item in enumerate([self.subject, self.slots.nth(self.step["other"])["object"]]):
            store_word(py.tuple_items(pair), k, py.new_reference(item))
        self.keep(pair)

    def on_all_alike(self) -> None:
        self._over_list(bulk.alike)

    def on_all_numbers(self) -> None:
        self._over_list(bulk.numbers)

    def on_all_cells(self) -> None:
        self._over_list(bulk.flattened)

    def on_all_arrays(self) -> None:
        self._over_list(bulk.array_words)

    def _over_list(self, step: Routine) -> None:
        self.require_type("PyList_Type")
        self.keep(step(self.fn, self.subject, self.step))

    def _index(self, size: Val) -> Val:
        index = self.step["number"]
        return (index < 0).select(index + size, index)

    def _element(self, items: Ref) -> Val:
        index = self._index(items["size"])
        self.require(index.to(U64) < items["size"])
        return load_word(py.tuple_items(items), index, PTR)

    # Tests of objects

    def on_is(self) -> None:
        self.conclude(self.subject.eq(self.step["object"]))

    def on_type_is(self) -> None:
        self.conclude(py.type_of(self.subject).eq(self.step["object"]))

    def on_equals(self) -> None:
        self.conclude(self._is_equal())

    def on_alike(self) -> None:
        fn = self.fn
        with fn.when(self.subject.eq(self.step["object"])):
            fn.jump(self.next)
        self.require(self._is_equal())
        pair = fn.stack("[2 x ptr]")
        store_word(pair, 0, self.subject)
        store_word(pair, 1, self.step["object"])
        answer = py.PyObject_Vectorcall(fn, self.step["other"].to(PTR), pair, 2, 0)
        py.decref(fn, answer)  # only its address matters
        self.conclude(answer.eq(symbol(fn, "_Py_TrueStruct")))

    def _is_equal(self) -> Val:
        self.require(py.type_of(self.subject).eq(py.type_of(self.step["object"])))
        return py.PyObject_RichCompareBool(self.fn, self.subject, self.step["object"], PY_EQ).eq(1)

    def on_equal_bits(self) -> None:
        self.require(py.type_of(self.subject).eq(py.type_of(self.step["object"])))
        actual, wanted = (Ref(PyScalar, obj).address("first") for obj in (self.subject, self.step["object"]))
        self.conclude(libc.memcmp(self.fn, actual, wanted, self.step["number"]).eq(0))

    def on_length(self) -> None:
        length = py.PyObject_Size(self.fn, self.subject)
        self.conclude((length >= 0) & length.eq(self.step["number"]))

    def on_absent(self) -> None:
        self.require_type("PyDict_Type")
        found = py.dict_item(self.subject, self.step["object"])
        py.let_go(found)  # only its address matters
        self.require(found.eq(0))
        self.conclude(py.PyErr_Occurred(self.fn).eq(0))

    def on_same(self) -> None:
        self.conclude_as_expected(self.subject.eq(self.slots.nth(self.step["other"])["object"]))

    def on_class(self) -> None:
        """While the class keeps a version that has passed, there is nothing to look up."""
        fn, step, cls = self.fn, self.step, Ref(PyType, self.subject)
        version = cls["version"].to(I64)
        with fn.when(version.ne(0) & version.eq(step["expected"])):
            fn.jump(self.next)
        self.require(step["other"].eq(0) | cls["mro"].to(I64).eq(step["other"]))
        with fn.count(0, step["number"]) as k:
            member = Ref(MemberRecord, step["object"]).nth(k)
            found = py.class_member(cls, member["name"])
            matches = fn.variable(member["type"].eq(0) & found.eq(member["object"]))
            with fn.when(member["type"].ne(0) & found.ne(0)):
                matches.set(py.type_of(found).eq(member["type"]))
            py.let_go(found)
            self.require(matches.get())
        step["expected"] = version  # not the latest, which may stand for a change that came after the look-ups
        fn.jump(self.next)

    def on_float_errors(self) -> None:
        fn, found = self.fn, self.fn.stack("ptr")
        self.require(_PyContextVar_Get(fn, self.subject, 0, found).eq(0))
        modes = found.load(PTR)
        py.decref(fn, modes)  # the context, or the variable for its default, holds another reference
        with fn.when(modes.to(I64).eq(self.step["other"])):
            self.conclude(self.step["expected"].eq(0))
        answer = py.PyObject_CallOneArg(fn, self.step["object"], modes)
        self.require(answer.ne(0))
        py.decref(fn, answer)  # only its address matters
        self.conclude_as_expected(answer.eq(symbol(fn, "_Py_TrueStruct")))

    def on_unreadable(self) -> None:
        with self.fn.when(py.has_type(self.subject, "PyArray_Type")):
            scratch = self.fn.stack(f"[{2 + 2 * MAX_RANK} x i64]")
            self.conclude(~arrays.read_array(self.fn, self.subject, self.step["number"], scratch))
        _, fits = self._integer()
        self.conclude(~fits)

    # Unboxing

    def on_read_bool(self) -> None:
        self.require_type("PyBool_Type")
        self.words.store(self.subject.eq(symbol(self.fn, "_Py_TrueStruct")).to(I64))
        self.fn.jump(self.next)

    def on_read_int(self) -> None:
        value, fits = self._integer()
        self.words.store(value)
        self.conclude(fits)

    def on_read_bits(self) -> None:
        type, scalar, size = py.type_of(self.subject), Ref(PyScalar, self.subject), self.step["number"]
        self.require(type.eq(self.step["object"]) | type.to(I64).eq(self.step["other"]))
        # Objects are padded to whole words, so the load is safe and the mask clears the padding.
        self.words.store(scalar["first"] & (self.fn.const(U64, -1) >> (64 - minimum(size, WORD_BYTES) * 8)))
        with self.fn.when(size > WORD_BYTES):
            store_word(self.words, 1, scalar["second"])
        self.fn.jump(self.next)

    def on_read_array(self) -> None:
        self.require_type("PyArray_Type")
        self.require(Ref(PyArray, self.subject)["rank"].to(I64).eq(self.step["rank"]))
        self.words.store(self.slot)
        self.conclude(arrays.read_array(self.fn, self.subject, self.step["number"], self.words))

    def on_read_object(self) -> None:
        self.words.store(self.slot)
        self.fn.jump(self.next)

    def _integer(self) -> tuple[Val, Val]:
        """The value of an exact int, and whether it fits in a word."""
        self.require_type("PyLong_Type")
        overflow = self.fn.stack("i32")
        value = py.PyLong_AsLongLongAndOverflow(self.fn, self.subject, overflow)
        return value, overflow.load(I32).eq(0)

    # Tests of words

    def on_layout(self) -> None:
        order = Ref(PyBytes, self.step["object"]).address("data")
        self.conclude(arrays.has_layout(self.fn, self.words, self.step["rank"], order, self.step["expected"]))

    def on_writeable(self) -> None:
        array = Ref(PyArray, Ref(Slot, self.words.load(PTR))["object"])
        self.conclude_as_expected((array["flags"] & ARRAY_WRITEABLE).to(BOOL))

    def on_self_overlap(self) -> None:
        self.conclude_as_expected(arrays.self_overlaps(self.fn, self.words, self.step["rank"]))

    def on_overlap(self) -> None:
        self.conclude_as_expected(arrays.overlap(self.fn, self.all_words, self.step["object"]))

    def on_word_is(self) -> None:
        self.conclude(self.words.load(I64).eq(self.step["number"]))

    def on_word_at_least(self) -> None:
        self.conclude(self.words.load(I64) >= self.step["number"])

    def on_word_at_most(self) -> None:
        self.conclude(self.words.load(I64) <= self.step["number"])

    def on_words_equal(self) -> None:
        self.conclude(self.words.load(I64).eq(load_word(self.all_words, self.step["other"])))
