"""The structs that describe a variant to native code. `encoding` writes them."""

from __future__ import annotations

import enum
from ctypes import Structure, c_int64, c_void_p


class Opcode(enum.IntEnum):
    """The steps of a guard program. Each comment names the fields of `Instruction` that the step reads.

    A step's subject is `constant`, or if that is null the object in `slot`.
    """

    ACCEPT = 0
    REJECT = enum.auto()

    # These put an object in the next free slot. If `expected` is not zero, they only check that it has that address.
    ARGUMENT = enum.auto()  # number
    KNOWN = enum.auto()  # object
    ATTRIBUTE = enum.auto()  # object: the name
    MODULE_ATTRIBUTE = enum.auto()  # the same, with a shortcut for modules
    FUNCTION_ATTRIBUTE = enum.auto()  # the same, with a shortcut for functions; number: the field's offset
    MEMBER = enum.auto()  # object: the name
    ITEM = enum.auto()  # object: the key, number: the key as an index
    CELL = enum.auto()  # number
    KEYS = enum.auto()
    CONVERT = enum.auto()  # object: the function
    PAIR = enum.auto()  # other: a slot
    ALL_ALIKE = enum.auto()  # object: the class, number: the length of tuples, or -1
    ALL_NUMBERS = enum.auto()  # object: the class, other: its dtype; word: dict or a tuple class, number: the key
    ALL_CELLS = enum.auto()  # other: the dtype of words
    ALL_ARRAYS = enum.auto()  # object: an `ArrayFormRecord`, rank, other: the dtype of words

    # These test the subject.
    IS = enum.auto()  # object
    TYPE_IS = enum.auto()  # object
    EQUALS = enum.auto()  # object
    ALIKE = enum.auto()  # object, other: the function that says so of two equal objects
    EQUAL_BITS = enum.auto()  # object, number: the size of its value
    LENGTH = enum.auto()  # number
    ABSENT = enum.auto()  # object
    SAME = enum.auto()  # other: a slot, expected
    CLASS = enum.auto()  # object: `MemberRecord`s, number: how many, other: the MRO, expected: a version that passed
    FLOAT_ERRORS = enum.auto()  # of a context variable; other: its default, object: the test of other values, expected
    UNREADABLE = enum.auto()  # number: a mask of dtype numbers

    # These unbox the subject to the words from `word` on. Those that give an owner need it in a slot.
    READ_BOOL = enum.auto()
    READ_INT = enum.auto()
    READ_BITS = enum.auto()  # object and other: the types that pass, number: the size of the value
    READ_ARRAY = enum.auto()  # rank, number: a mask of dtype numbers
    READ_OBJECT = enum.auto()

    # These test the words from `word` on.
    LAYOUT = enum.auto()  # rank, object: the order as bytes, expected: the packing
    WRITEABLE = enum.auto()  # expected
    SELF_OVERLAP = enum.auto()  # rank, expected
    OVERLAP = enum.auto()  # object: two `LeafRecord`s, expected
    WORD_IS = enum.auto()  # number
    WORD_AT_LEAST = enum.auto()  # number
    WORD_AT_MOST = enum.auto()  # number
    WORDS_EQUAL = enum.auto()  # other: a word


class Instruction(Structure):
    _fields_ = (
        ("opcode", c_int64),
        ("slot", c_int64),
        ("constant", c_void_p),
        ("word", c_int64),
        ("object", c_void_p),
        ("number", c_int64),
        ("rank", c_int64),
        ("other", c_int64),
        ("expected", c_int64),
    )


class MemberRecord(Structure):
    """A class must have this `object` under the name, or else any object of this `type`. Null stands for none."""

    _fields_ = (("name", c_void_p), ("object", c_void_p), ("type", c_void_p))


class ArrayFormRecord(Structure):
    _fields_ = (
        ("dtypes", c_int64),  # a mask of dtype numbers
        ("extents", c_void_p),  # negative where any will do
        ("order", c_void_p),  # as bytes, or null unless the arrays must be dense
        ("writeable", c_int64),
    )


class Verdict(enum.IntEnum):
    REJECTED = 0
    ACCEPTED = 1
    INTERRUPTED = 2  # by an exception that must not be swallowed, such as KeyboardInterrupt in a property


class LeafKind(enum.IntEnum):
    ARRAY = 0
    BOOL = enum.auto()
    INT = enum.auto()
    FLOAT = enum.auto()
    COMPLEX = enum.auto()
    NUMPY_SCALAR = enum.auto()
    OBJECT = enum.auto()


class LeafRecord(Structure):
    _fields_ = (
        ("kind", c_int64),
        ("word", c_int64),  # where its words start
        ("position", c_int64),  # among the handler's arguments
        ("dtype", c_void_p),
        ("itemsize", c_int64),
        ("rank", c_int64),
        ("whole", c_int64),
        ("readonly", c_int64),
    )


class SiteRecord(Structure):
    _fields_ = (
        ("leaves", c_void_p),
        ("leaf_count", c_int64),
        ("handler", c_void_p),  # null for a shortcut
        ("as_tuple", c_int64),  # if unset, the value is the one leaf, or None if there is none
        ("guards", c_void_p),
        ("slot_count", c_int64),
        ("owner_words", c_void_p),  # the result words that hold owners
        ("owner_count", c_int64),
        ("native", c_void_p),  # null, or the code of an `entry.NativeCall`
        ("native_data", c_void_p),
    )


class Tally(Structure):
    """A variant accepts calls until it has served `limit` of them."""

    _fields_ = (("served", c_int64), ("limit", c_int64), ("is_watched", c_int64))


class VariantRecord(Structure):
    _fields_ = (
        ("positional", c_int64),
        ("keywords", c_void_p),
        ("guards", c_void_p),
        ("slot_count", c_int64),
        ("word_count", c_int64),
        ("code", c_void_p),
        ("python", c_void_p),
        ("sites", c_void_p),
        ("recover", c_void_p),
        ("tally", c_void_p),
        ("watcher", c_void_p),
    )
