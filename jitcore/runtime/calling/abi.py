"""How values cross between Python and native code: as consecutive 8-byte words, described by leaves.

An *owner* is a reference-counted header that keeps memory alive: either a block of ours, whose data starts
`OWNER_BYTES` after the header, or a Python object. A null owner is allowed everywhere and is ignored.
"""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

from jitcore.utils.records import Record

WORD_BYTES = 8
OWNER_BYTES = 64  # also the alignment of a block's data
FAILURE_WORDS = 32  # the most that `jc_fail` records
EXTENT_LIMIT = 2**48  # extents of arrays that are read stay below this, so index arithmetic has room

# By type character: 'l' and 'q' are distinct dtypes of one kind and size, and either passes for the other.
DTYPES: tuple[np.dtype[Any], ...] = tuple(np.dtype(character) for character in "?bBhHiIlLqQefdFD")


class Leaf(Record):
    """The description of one value's words."""

    @property
    def words(self) -> int:
        raise NotImplementedError


class PythonScalar(Leaf):
    """A bool (one byte), an int (int64), a float (double) or a complex (two doubles)."""

    type: builtins.type

    @property
    def words(self) -> int:
        return 2 if self.type is complex else 1


class NumpyScalar(Leaf):
    """A NumPy scalar, in its natural C type at the start of the word."""

    dtype: np.dtype[Any]

    @property
    def words(self) -> int:
        return 2 if self.dtype.itemsize > WORD_BYTES else 1


class Array(Leaf):
    """Owner, data pointer, `rank` extents, then `rank` strides in elements.

    With `whole`, boxing gives the owner's own ndarray if that has this very data, shape, strides and dtype.
    Otherwise it gives a view, which is writeable if the owner's object is and `readonly` is unset.
    """

    dtype: np.dtype[Any]
    rank: int
    whole: bool = False
    readonly: bool = False

    @property
    def words(self) -> int:
        return 2 + 2 * self.rank


class Object(Leaf):
    """An owner that holds any Python object. A null owner boxes as None."""

    @property
    def words(self) -> int:
        return 1


class UnexpectedResult(TypeError):
    """A library call returned a value that the compiled code after it was not made for."""

    def __init__(self, value: object) -> None:
        super().__init__(value)
        self.value = value

    def __str__(self) -> str:
        value = self.value
        found = f"a {value.ndim}-d {value.dtype} array" if isinstance(value, np.ndarray) else type(value).__name__
        return f"a library call returned an unexpected result: {found}"
