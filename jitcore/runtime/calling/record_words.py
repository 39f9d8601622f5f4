"""Converts between arrays of records and their words: the same memory as unsigned integers, along a new last axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

DType = np.dtype[Any]


@dataclass(frozen=True)
class ToWords:
    """Gives None for records of another dtype. Fields can be renamed in place, so the same object may be another."""

    dtype: DType
    word: DType

    def __call__(self, records: object) -> NDArray[Any] | None:
        array = np.asarray(records)
        fits = array.dtype == self.dtype and array.dtype.type is self.dtype.type
        return array[..., None].view(self.word) if fits else None


def from_words(words: NDArray[Any], offset: int, dtype: DType, cls: type) -> Any:
    """A view of what lies at a byte offset in each record."""
    array = words.view(np.uint8)[..., offset : offset + dtype.itemsize].view(dtype)[..., 0]
    return array.view(cls) if issubclass(cls, np.ndarray) else array[()]


def new_records(
    make: Callable[..., NDArray[Any]], shape: Sequence[int], order: Sequence[int], dtype: DType, word: DType, cls: type
) -> tuple[Any, Any]:
    """An array whose axes lie in memory in this order, and its words."""
    if list(order) == sorted(order):
        array = make(shape, dtype)
    else:
        array = make([shape[axis] for axis in order], dtype).transpose(np.argsort(order))
    return array if cls is np.ndarray else array.view(cls), array[..., None].view(word)
