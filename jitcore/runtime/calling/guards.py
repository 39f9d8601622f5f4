"""Guards: the conditions, as data, under which a compiled program may serve a call.

A path names a value, and a guard states a fact about it. Guards run in order. A path that cannot be read
fails its guard and never raises. The functions at the end are Python twins of the native checks.
"""

from __future__ import annotations

import builtins
import enum
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime.calling.abi import DTYPES, EXTENT_LIMIT, Array, Leaf, NumpyScalar, PythonScalar
from jitcore.utils.records import Record

TPFLAGS_IMMUTABLETYPE, TPFLAGS_HEAPTYPE = 1 << 8, 1 << 9
NPY_ARRAY_WRITEABLE = 0x400

# Paths


class Path(Record):
    """A way to reach a value at the time of a call."""


class Argument(Path):
    """An index into the call's flat arguments: the positional ones, then the keywords' values."""

    index: int


class Known(Path, eq=False):
    """A fixed object, compared by identity."""

    obj: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Known) and other.obj is self.obj

    def __hash__(self) -> int:
        return id(self.obj)


class Attribute(Path):
    of: Path
    name: str


class Member(Attribute):
    """What the first class in a `Known` class's MRO has under the name, as it is: no descriptor runs.

    Where no class has the name, `Is(member, MISSING)` holds.
    """


MISSING = object()


class Item(Path):
    """An item of an exact dict, an exact list or any tuple. Negative indices count from the end."""

    of: Path
    key: Hashable


class Cell(Path):
    """The contents of a function's closure cell."""

    of: Path
    index: int


class Converted(Path):
    """`convert(value, *args)`, afresh on each call."""

    of: Path
    convert: Callable[..., object]
    args: tuple[Hashable, ...] = ()


class Pair(Path):
    """A tuple of two values, for a conversion that needs both."""

    a: Path
    b: Path


# Guards on objects


class Guard(Record):
    """A condition on a call."""


class Is(Guard, eq=False):
    path: Path
    obj: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Is) and other.path == self.path and other.obj is self.obj

    def __hash__(self) -> int:
        return hash((self.path, id(self.obj)))


class TypeIs(Guard):
    path: Path
    type: builtins.type


class Equals(Guard, eq=False):
    """The value is `alike` this one."""

    path: Path
    obj: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Equals) and other.path == self.path and alike(other.obj, self.obj)

    def __hash__(self) -> int:
        return hash((self.path, type(self.obj)))


class Length(Guard):
    path: Path
    n: int


class Keys(Guard):
    """An exact dict with these keys, in this order."""

    path: Path
    keys: tuple[Hashable, ...]


class Absent(Guard):
    """An exact dict that lacks this key."""

    path: Path
    key: Hashable


class Same(Guard):
    a: Path
    b: Path


class Different(Guard):
    a: Path
    b: Path


class Read(Guard):
    """The value is one that `leaf` describes. It is unboxed into the words from `word` on, and kept alive."""

    path: Path
    leaf: Leaf
    word: int


class ReadExactly(Read):
    """It does not accept the other dtype of the same kind and size, as `longlong` is to `long`."""


class Unreadable(Guard):
    """The value is an exact int or an exact ndarray that `Read` refuses, whatever the leaf."""

    path: Path


class FloatErrors(Guard):
    """Whether one of NumPy's error modes raises, calls, prints or logs."""

    trapped: bool


# Guards on words that were read. An array is named by its first word.


class Packing(enum.Enum):
    DENSE = 0  # contiguous in the given order of axes
    UNIT = 1  # not dense, but the last axis of the order has stride 1
    STRIDED = 2  # neither


class Layout(Guard):
    """`order` lists the axes from the largest absolute stride to the smallest.

    Axes of extent 1 are ignored, and an empty array is dense in every order.
    """

    word: int
    rank: int
    order: tuple[int, ...]
    packing: Packing


class Writeable(Guard):
    word: int
    expected: bool


class SelfOverlap(Guard):
    word: int
    rank: int
    expected: bool


class Overlap(Guard):
    word_a: int
    leaf_a: Array
    word_b: int
    leaf_b: Array
    expected: bool


class WordIs(Guard):
    """The unused bytes of a word that was read are zero."""

    word: int
    value: int


class WordAtLeast(Guard):
    word: int
    value: int


class WordAtMost(Guard):
    word: int
    value: int


class WordsEqual(Guard):
    a: int
    b: int


# Python twins

_CANONICAL = {dtype.num: np.dtype(dtype.str) for dtype in DTYPES}
SCALAR_LEAVES: dict[type, Leaf] = {
    **{type: PythonScalar(type) for type in (bool, int, float, complex)},
    **{dtype.type: NumpyScalar(_CANONICAL[dtype.num]) for dtype in DTYPES},
}


def follow(path: Path, arguments: Sequence[object] = ()) -> Any:
    """The value at a path. Unlike a guard, this raises where there is none."""
    match path:
        case Argument(index):
            return arguments[index]
        case Member(of, name):
            return member_of(follow(of, arguments), name)
        case Attribute(of, name):
            return getattr(follow(of, arguments), name)
        case Item(of, key):
            return follow(of, arguments)[key]
        case Cell(of, index):
            return follow(of, arguments).__closure__[index].cell_contents
        case Converted(of, convert, args):
            return convert(follow(of, arguments), *args)
        case Pair(a, b):
            return follow(a, arguments), follow(b, arguments)
    assert isinstance(path, Known)
    return path.obj


def member_of(cls: type, name: str) -> object:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), MISSING)


def alike(a: Any, b: Any) -> bool:
    """Whether only `is` could tell two immutable values apart.

    Being equal is not enough: code made for 0.0 is wrong for -0.0, and `range(0, 10, 3) == range(0, 12, 3)`.
    """
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple | frozenset):  # a program can see the order of a set
        return len(a) == len(b) and all(map(alike, a, b))
    if isinstance(a, float | complex | np.inexact):
        return _bits(complex(a)) == _bits(complex(b))
    if isinstance(a, range):
        return (a.start, a.stop, a.step) == (b.start, b.stop, b.step)
    if isinstance(a, np.dtype):
        return a == b and a.byteorder == b.byteorder and a.metadata is b.metadata is None and _alike_fields(a, b)
    return not has_identity(a) and bool(a == b)


def has_identity(value: object) -> bool:
    """Whether the value must be compared by identity, since its class may add attributes or override `==`."""
    return bool(type(value).__flags__ & TPFLAGS_HEAPTYPE) and not isinstance(value, tuple | np.dtype)


def leaf_of(value: Any) -> Leaf | None:
    """The leaf with which `Read` accepts this scalar or array, if there is one."""
    if type(value) is np.ndarray:
        return Array(_CANONICAL[value.dtype.num], value.ndim) if _is_readable(value) else None
    if type(value) is int and not -(2**63) <= value < 2**63:
        return None
    return SCALAR_LEAVES.get(type(value))


def layout_of(array: NDArray[Any]) -> tuple[tuple[int, ...], Packing]:
    """The order and packing with which `Layout` accepts this array: C order where it fits, then Fortran order."""
    order = list(range(array.ndim))
    if array.size == 0:
        return tuple(order), Packing.DENSE
    long_axes = [axis for axis in order if array.shape[axis] > 1]
    by_stride = sorted(long_axes, key=lambda axis: -abs(array.strides[axis]))
    if by_stride != long_axes and by_stride == long_axes[::-1]:
        order.reverse()
    else:
        for position, axis in zip(long_axes, by_stride, strict=True):
            order[position] = axis
    if array.transpose(order).flags.c_contiguous:
        return tuple(order), Packing.DENSE
    return tuple(order), Packing.UNIT if array.strides[by_stride[-1]] == array.itemsize else Packing.STRIDED


def is_writeable(array: NDArray[Any]) -> bool:
    """`flags.writeable` would give a warning for a result of `np.broadcast_arrays`."""
    return bool(array.flags.num & NPY_ARRAY_WRITEABLE)


def self_overlaps(array: NDArray[Any]) -> bool:
    """Whether two indices might name one element: some stride does not clear the span of the smaller ones."""
    if array.size == 0:
        return False
    span = 0
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride <= span:
            return True
        span += stride * (extent - 1)
    return False


def overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Whether the memory bounds of two arrays intersect."""
    return bool(np.may_share_memory(a, b))


def _is_readable(array: NDArray[Any]) -> bool:
    return (
        array.dtype.num in _CANONICAL
        and array.dtype.byteorder != ">"
        and array.flags.aligned
        and all(
            extent < EXTENT_LIMIT and (extent <= 1 or stride % array.itemsize == 0)
            for extent, stride in zip(array.shape, array.strides, strict=True)
        )
    )


def _bits(number: complex) -> bytes:
    return struct.pack("dd", number.real, number.imag)


def _alike_fields(a: np.dtype[Any], b: np.dtype[Any]) -> bool:
    return a.isalignedstruct == b.isalignedstruct and all(alike(a[name], b[name]) for name in a.names or ())
