"""Turns guards and leaves into the records that native code reads."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from jitcore.runtime.calling import bulk, float_errors
from jitcore.runtime.calling import guards as g
from jitcore.runtime.calling.abi import DTYPES, Array, Leaf, NumpyScalar, Object, PythonScalar
from jitcore.runtime.native.variant_records import (
    ArrayFormRecord,
    Instruction,
    LeafKind,
    LeafRecord,
    MemberRecord,
    Opcode,
)
from jitcore.runtime.platform.cpython_layout import FUNCTION_FIELDS, PyBytes, PyFunction

_PYTHON_KINDS = {bool: LeafKind.BOOL, int: LeafKind.INT, float: LeafKind.FLOAT, complex: LeafKind.COMPLEX}
_FLOAT_SIZES: dict[type, int] = {float: 8, complex: 16, **{d.type: d.itemsize for d in DTYPES if d.kind in "fc"}}
_NOT_AN_INDEX = sys.maxsize  # beyond the end of any sequence


class Arena:
    """Keeps alive whatever records point to. The records hold bare addresses, so the collector sees it here."""

    def __init__(self) -> None:
        self._kept: list[object] = []

    def keep(self, obj: object) -> int:
        self._kept.append(obj)
        return id(obj)

    def array(self, items: Iterable[ctypes.Structure | ctypes.c_int64 | bytes]) -> int:
        return self.keep(b"".join(map(bytes, items))) + PyBytes.data.offset


def encode_leaves(leaves: Sequence[Leaf], arena: Arena) -> int:
    """Whole arrays are boxed first, so that a block goes to the array that its views should have as their base."""
    records, word = [], 0
    for position, leaf in enumerate(leaves):
        records.append(_leaf_record(leaf, word, position, arena))
        word += leaf.words
    return arena.array(sorted(records, key=lambda record: not record.whole))


def _leaf_record(leaf: Leaf, word: int, position: int, arena: Arena) -> LeafRecord:
    match leaf:
        case Array(dtype, rank, whole, readonly):
            return LeafRecord(LeafKind.ARRAY, word, position, arena.keep(dtype), dtype.itemsize, rank, whole, readonly)
        case NumpyScalar(dtype):
            return LeafRecord(LeafKind.NUMPY_SCALAR, word, position, arena.keep(dtype))
        case PythonScalar(type):
            return LeafRecord(_PYTHON_KINDS[type], word, position)
        case Object():
            return LeafRecord(LeafKind.OBJECT, word, position)
    raise TypeError(f"not a leaf: {leaf!r}")


def _alike(dtype: np.dtype[Any]) -> list[np.dtype[Any]]:
    if dtype.kind in "mM":
        return [dtype]
    alike = [other for other in DTYPES if (other.kind, other.itemsize) == (dtype.kind, dtype.itemsize)]
    if not alike:
        raise TypeError(f"native code cannot read values of dtype {dtype}")
    return alike


def _as_index(key: object) -> int:
    return int(key) if isinstance(key, int | np.integer) and abs(int(key)) < _NOT_AN_INDEX else _NOT_AN_INDEX


def _mask(dtypes: Iterable[np.dtype[Any]]) -> int:
    return sum(1 << dtype.num for dtype in dtypes)


class _KeysOf(g.Path):
    """The tuple of a dict's keys."""

    of: g.Path


def _class_in(guard: g.Guard) -> g.Path | None:
    """The class, if this guard can fail only when that gets a new version."""
    match guard:
        case g.Is(g.Member(cls)) | g.TypeIs(g.Member(cls)) | g.Is(g.Attribute(g.Known(type()) as cls, "__mro__")):
            return cls
    return None


class GuardProgram:
    """Guards as instructions. A path is read where it is first needed, so earlier guards protect it.

    Most guards say that a global, or an attribute of one, is still the same object. Each of those takes one
    instruction and no slot, and later instructions name the object as a constant. All the guards on one
    class share one instruction, which stands in for the first of them.
    """

    def __init__(self, guards: Iterable[g.Guard], argument_count: int, arena: Arena) -> None:
        self._arena, self._argument_count = arena, argument_count
        self._instructions: list[Instruction] = []
        self._slots: dict[g.Path, int] = {}
        self._constants: dict[g.Path, int] = {}
        self.word_count = 0
        self.owner_words: set[int] = set()
        groups: dict[g.Path | int, list[g.Guard]] = {}
        for position, guard in enumerate(guards):
            groups.setdefault(_class_in(guard) or position, []).append(guard)
        for key, group in groups.items():
            self._class(key, group) if isinstance(key, g.Path) else self._guard(*group)
        self._emit(Opcode.ACCEPT)
        self.slot_count = len(self._slots)
        self.address = arena.array(self._instructions)

    def _emit(self, opcode: Opcode, **fields: int) -> None:
        self._instructions.append(Instruction(opcode, **fields))

    def _test(self, opcode: Opcode, path: g.Path, **fields: int) -> None:
        if constant := self._constant(path):
            self._emit(opcode, constant=constant, **fields)
        else:
            self._emit(opcode, slot=self._slot(path), **fields)

    def _constant(self, path: g.Path) -> int | None:
        return self._arena.keep(path.obj) if isinstance(path, g.Known) else self._constants.get(path)

    def _slot(self, path: g.Path) -> int:
        if path not in self._slots:
            self._path(path)
            self._slots[path] = len(self._slots)
        return self._slots[path]

    def _path(self, path: g.Path, expected: int = 0) -> None:
        if constant := self._constant(path):
            self._emit(Opcode.KNOWN, object=constant, expected=expected)
            return
        match path:
            case g.Argument(index):
                opcode = Opcode.ARGUMENT if 0 <= index < self._argument_count else Opcode.REJECT
                self._emit(opcode, number=index, expected=expected)
            case g.Member(of, name):
                self._test(Opcode.MEMBER, of, object=self._key(name), expected=expected)
            case g.Attribute(of, name) if name in FUNCTION_FIELDS:
                offset = getattr(PyFunction, FUNCTION_FIELDS[name]).offset
                self._test(Opcode.FUNCTION_ATTRIBUTE, of, object=self._key(name), number=offset, expected=expected)
            case g.Attribute(of, name):
                # Only special names, such as `__dict__`, can take precedence over a module's own dict.
                opcode = Opcode.ATTRIBUTE if name.startswith("__") else Opcode.MODULE_ATTRIBUTE
                self._test(opcode, of, object=self._key(name), expected=expected)
            case g.Item(of, key):
                self._test(Opcode.ITEM, of, object=self._key(key), number=_as_index(key), expected=expected)
            case g.Cell(of, index):
                self._test(Opcode.CELL, of, number=index, expected=expected)
            case g.Converted(of, convert, args):
                opcode, fields = self._conversion(convert, args)
                self._test(opcode, of, expected=expected, **fields)
            case g.Pair(a, b):
                self._emit(Opcode.PAIR, slot=self._slot(a), other=self._slot(b), expected=expected)
            case _KeysOf(of):
                self._test(Opcode.KEYS, of)
            case _:
                raise TypeError(f"not a path: {path!r}")

    def _conversion(self, convert: Callable[..., object], args: tuple[Any, ...]) -> tuple[Opcode, dict[str, int]]:
        keep, array = self._arena.keep, self._arena.array
        match convert, args:
            case bulk.alike, (type() as cls,):
                return Opcode.ALL_ALIKE, {"object": keep(cls), "number": -1}
            case bulk.alike, (type() as cls, int(length)) if issubclass(cls, tuple):
                return Opcode.ALL_ALIKE, {"object": keep(cls), "number": length}
            case bulk.numbers, (cls,) if cls in g.SCALAR_LEAVES:
                return Opcode.ALL_NUMBERS, {"object": keep(cls), "other": keep(np.dtype(cls))}
            case bulk.numbers, (cls, record, int(k)) if issubclass(record, tuple) and k >= 0:
                return Opcode.ALL_NUMBERS, self._conversion(convert, (cls,))[1] | {"word": keep(record), "number": k}
            case bulk.numbers, (cls, record, str(name)) if record is dict:
                return Opcode.ALL_NUMBERS, self._conversion(convert, (cls,))[1] | {
                    "word": keep(dict),
                    "number": self._key(name),
                }
            case bulk.flattened, ():
                return Opcode.ALL_CELLS, {"other": keep(np.dtype("i8"))}
            case bulk.array_words, (bulk.ArrayForm(dtype, shape, order, dense, writeable),):
                extents = array(ctypes.c_int64(-1 if n is None else n) for n in shape)
                form = ArrayFormRecord(_mask(_alike(dtype)), extents, array([bytes(order)]) if dense else 0, writeable)
                return Opcode.ALL_ARRAYS, {"object": array([form]), "rank": len(shape), "other": keep(np.dtype("i8"))}
        return Opcode.CONVERT, {"object": keep((lambda value: convert(value, *args)) if args else convert)}

    def _key(self, key: object) -> int:
        """Dicts find an interned string by its address, with no comparison of text."""
        return self._arena.keep(sys.intern(key) if type(key) is str else key)

    def _class(self, cls: g.Path, guards: Sequence[g.Guard]) -> None:
        keep, members, mro = self._arena.keep, [], 0
        for guard in guards:
            match guard:
                case g.TypeIs(g.Member(_, name), type):
                    members.append(MemberRecord(self._key(name), None, keep(type)))
                case g.Is(g.Member(_, name), obj):
                    members.append(MemberRecord(self._key(name), None if obj is g.MISSING else keep(obj)))
                case g.Is(_, obj):
                    mro = keep(obj)
        self._test(Opcode.CLASS, cls, object=self._arena.array(members), number=len(members), other=mro)

    def _guard(self, guard: g.Guard) -> None:
        keep = self._arena.keep
        match guard:
            case g.Read(path, leaf, word):
                self._read(path, leaf, word, isinstance(guard, g.ReadExactly))
            case g.Is(path, obj) if path in self._slots:
                self._test(Opcode.IS, path, object=keep(obj))
            case g.Is(path, obj):
                self._path(path, expected=keep(obj))
                self._constants[path] = id(obj)
            case g.TypeIs(path, type):
                self._test(Opcode.TYPE_IS, path, object=keep(type))
            case g.Equals(path, obj):
                self._equals(path, obj)
            case g.Length(path, n):
                self._test(Opcode.LENGTH, path, number=n)
            case g.Keys(path, keys):
                self._equals(_KeysOf(path), tuple(keys))
            case g.Absent(path, key):
                self._test(Opcode.ABSENT, path, object=self._key(key))
            case g.Same(a, b) | g.Different(a, b):
                self._emit(Opcode.SAME, slot=self._slot(a), other=self._slot(b), expected=isinstance(guard, g.Same))
            case g.FloatErrors(trapped):
                fields = {"other": keep(float_errors.DEFAULT), "object": keep(float_errors.traps), "expected": trapped}
                self._test(Opcode.FLOAT_ERRORS, g.Known(float_errors.VARIABLE), **fields)
            case g.Unreadable(path):
                self._test(Opcode.UNREADABLE, path, number=_mask(DTYPES))
            case g.Layout(word, rank, order, packing):
                self._emit(Opcode.LAYOUT, word=word, rank=rank, object=keep(bytes(order)), expected=packing.value)
            case g.Writeable(word, expected):
                self._emit(Opcode.WRITEABLE, word=word, expected=bool(expected))
            case g.SelfOverlap(word, rank, expected):
                self._emit(Opcode.SELF_OVERLAP, word=word, rank=rank, expected=bool(expected))
            case g.Overlap(word_a, leaf_a, word_b, leaf_b, expected):
                pair = _leaf_record(leaf_a, word_a, 0, self._arena), _leaf_record(leaf_b, word_b, 1, self._arena)
                self._emit(Opcode.OVERLAP, object=self._arena.array(pair), expected=bool(expected))
            case g.WordIs(word, value):
                self._emit(Opcode.WORD_IS, word=word, number=value)
            case g.WordAtLeast(word, value):
                self._emit(Opcode.WORD_AT_LEAST, word=word, number=value)
            case g.WordAtMost(word, value):
                self._emit(Opcode.WORD_AT_MOST, word=word, number=value)
            case g.WordsEqual(a, b):
                self._emit(Opcode.WORDS_EQUAL, word=a, other=b)
            case _:
                raise TypeError(f"not a guard: {guard!r}")

    def _equals(self, path: g.Path, obj: object) -> None:
        if type(obj) is tuple:
            self._guard(g.TypeIs(path, tuple))
            self._guard(g.Length(path, len(obj)))
            for index, item in enumerate(obj):
                self._equals(g.Item(path, index), item)
        elif g.has_identity(obj):
            self._guard(g.Is(path, obj))
        elif type(obj) is range:
            self._guard(g.TypeIs(path, range))
            for name in ("start", "stop", "step"):
                self._equals(g.Attribute(path, name), getattr(obj, name))
        elif isinstance(obj, frozenset | np.dtype):
            self._test(Opcode.ALIKE, path, object=self._arena.keep(obj), other=self._arena.keep(g.alike))
        elif type(obj) in _FLOAT_SIZES:
            self._test(Opcode.EQUAL_BITS, path, object=self._arena.keep(obj), number=_FLOAT_SIZES[type(obj)])
        else:
            self._test(Opcode.EQUALS, path, object=self._key(obj))

    def _read(self, path: g.Path, leaf: Leaf, word: int, is_exact: bool) -> None:
        self.word_count = max(self.word_count, word + leaf.words)
        if isinstance(leaf, Array | NumpyScalar) and leaf.dtype.kind in "mM":  # all units share one type number
            self._guard(g.TypeIs(path, np.ndarray if isinstance(leaf, Array) else leaf.dtype.type))
            self._equals(g.Attribute(g.Attribute(path, "dtype"), "str"), leaf.dtype.str)
        match leaf:
            case Array(dtype, rank):
                accepted = _mask([dtype] if is_exact else _alike(dtype))
                self._emit(Opcode.READ_ARRAY, slot=self._slot(path), word=word, rank=rank, number=accepted)
                self.owner_words.add(word)
            case Object():
                self._emit(Opcode.READ_OBJECT, slot=self._slot(path), word=word)
                self.owner_words.add(word)
            case NumpyScalar(dtype):
                types = [id(alike.type) for alike in ([dtype] if is_exact else _alike(dtype))]
                self._test(Opcode.READ_BITS, path, word=word, object=types[0], other=types[-1], number=dtype.itemsize)
            case PythonScalar(type) if type in _FLOAT_SIZES:
                self._test(Opcode.READ_BITS, path, word=word, object=id(type), number=_FLOAT_SIZES[type])
            case PythonScalar(type):
                self._test({bool: Opcode.READ_BOOL, int: Opcode.READ_INT}[type], path, word=word)
            case _:
                raise TypeError(f"not a leaf: {leaf!r}")
