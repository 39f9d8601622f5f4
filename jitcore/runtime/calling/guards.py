"""Guards: the conditions, as data, under which a compiled program may serve a call.

A path names a value, and a guard states a fact about it. Guards run in order. A path that cannot be read
fails its guard and never raises. The functions at the end are Python twins of the native checks.
"""

from __future__ import annotations

import builtins
import enum
import struct
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime.calling.abi import DTYPES, EXTENT_LIMIT, Array, Leaf, NumpyScalar, PythonScalar

# Paths


@dataclass(frozen=True)
class Path:
    """A way to reach a value at the time of a call."""


@dataclass(frozen=True)
class Argument(Path):
    """An index into the call's flat arguments: the positional ones, then the keywords' values."""

    index: int


@dataclass(frozen=True, eq=False)
class Known(Path):
    """A fixed object, compared by identity."""

    obj: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Known) and other.obj is self.obj

    def __hash__(self) -> int:
        return id(self.obj)


@dataclass(frozen=True)
class Attribute(Path):
    of: Path
    name: str


@dataclass(frozen=True)
class Item(Path):
    """An item of an exact dict, an exact list or any tuple. Negative indices count from the end."""

    of: Path
    key: Hashable


@dataclass(frozen=True)
class Cell(Path):
    """The contents of a function's closure cell."""

    of: Path
    index: int


@dataclass(frozen=True)
class Converted(Path):
    """What a Python function makes of the value, afresh on each call."""

    of: Path
    convert: Callable[[Any], object]


# Guards on objects


@dataclass(frozen=True)
class Guard:
    """A condition on a call."""


@dataclass(frozen=True, eq=False)
class Is(Guard):
    path: Path
    obj: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Is) and other.path == self.path and other.obj is self.obj

    def __hash__(self) -> int:
        return hash((self.path, id(self.obj)))


@dataclass(frozen=True)
class TypeIs(Guard):
    path: Path
    type: builtins.type


@dataclass(frozen=True, eq=False)
class Equals(Guard):
    """The same exact type, and equal, also for each item of a tuple.

    Floating-point numbers compare by their bits: code made for 0.0 is wrong for -0.0, and right for the same NaN.
    """

    path: Path
    obj: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Equals) and other.path == self.path and _exact(other.obj) == _exact(self.obj)

    def __hash__(self) -> int:
        return hash((self.path, type(self.obj)))


@dataclass(frozen=True)
class Length(Guard):
    path: Path
    n: int


@dataclass(frozen=True)
class Keys(Guard):
    """An exact dict with these keys, in this order."""

    path: Path
    keys: tuple[Hashable, ...]


@dataclass(frozen=True)
class Absent(Guard):
    """An exact dict that lacks this key."""

    path: Path
    key: Hashable


@dataclass(frozen=True)
class Same(Guard):
    a: Path
    b: Path


@dataclass(frozen=True)
class Different(Guard):
    a: Path
    b: Path


@dataclass(frozen=True)
class Read(Guard):
    """The value is one that `leaf` describes. It is unboxed into the words from `word` on, and kept alive."""

    path: Path
    leaf: Leaf
    word: int


@dataclass(frozen=True)
class Unreadable(Guard):
    """The value is an exact int or an exact ndarray that `Read` refuses, whatever the leaf."""

    path: Path


# Guards on words that were read. An array is named by its first word.


class Packing(enum.Enum):
    DENSE = 0  # contiguous in the given order of axes
    UNIT = 1  # not dense, but the last axis of the order has stride 1
    STRIDED = 2  # neither


@dataclass(frozen=True)
class Layout(Guard):
    """`order` lists the axes from the largest absolute stride to the smallest.

    Axes of extent 1 are ignored, and an empty array is dense in every order.
    """

    word: int
    rank: int
    order: tuple[int, ...]
    packing: Packing


@dataclass(frozen=True)
class Writeable(Guard):
    word: int
    expected: bool


@dataclass(frozen=True)
class SelfOverlap(Guard):
    word: int
    rank: int
    expected: bool


@dataclass(frozen=True)
class Overlap(Guard):
    word_a: int
    leaf_a: Array
    word_b: int
    leaf_b: Array
    expected: bool


@dataclass(frozen=True)
class WordIs(Guard):
    """The unused bytes of a word that was read are zero."""

    word: int
    value: int


@dataclass(frozen=True)
class WordAtLeast(Guard):
    word: int
    value: int


@dataclass(frozen=True)
class WordAtMost(Guard):
    word: int
    value: int


@dataclass(frozen=True)
class WordsEqual(Guard):
    a: int
    b: int


# Python twins

_CANONICAL = {dtype.num: np.dtype(dtype.str) for dtype in DTYPES}
SCALAR_LEAVES: dict[type, Leaf] = {
    **{type: PythonScalar(type) for type in (bool, int, float, complex)},
    **{dtype.type: NumpyScalar(_CANONICAL[dtype.num]) for dtype in DTYPES},
}


def follow(path: Path, arguments: Sequence[Any] = ()) -> Any:
    """The value at a path. Unlike a guard, this raises where there is none."""
    match path:
        case Argument(index):
            return arguments[index]
        case Attribute(of, name):
            return getattr(follow(of, arguments), name)
        case Item(of, key):
            return follow(of, arguments)[key]
        case Cell(of, index):
            return follow(of, arguments).__closure__[index].cell_contents
        case Converted(of, convert):
            return convert(follow(of, arguments))
    assert isinstance(path, Known)
    return path.obj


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


def _exact(value: object) -> object:
    """A stand-in for `value` whose `==` is the comparison that `Equals` makes."""
    if type(value) is tuple:
        return tuple(map(_exact, value))
    if isinstance(value, float | complex | np.inexact):
        number = complex(value)
        return type(value), struct.pack("dd", number.real, number.imag)
    return [type(value), value]
