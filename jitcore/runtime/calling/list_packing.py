"""Copies a caller's list of tuples or of rows into arrays. A guard does so on each call, and checks the result."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime.calling.guards import SCALAR_LEAVES

_MAX_FIELDS = 16


class Packed(NamedTuple):
    """An entry is a number or a tuple of numbers. The list holds entries, or rows of them."""

    record: type | None  # the class of the tuples
    classes: tuple[type, ...]  # of each field
    columns: tuple[NDArray[Any], ...]  # of each field
    starts: NDArray[np.int64] | None  # of each row, and then where the last one ends


def pack(items: list[Any]) -> Packed | None:
    """None unless all entries are alike."""
    starts = record = None
    if _class_of_all(items) is list:
        starts = np.fromiter(itertools.accumulate(map(len, items), initial=0), np.int64, len(items) + 1)
        items = list(itertools.chain.from_iterable(items))
    fields, classes = [items], [_class_of_all(items)]
    if (cls := classes[0]) and issubclass(cls, tuple) and (cls is tuple or hasattr(cls, "_fields")):
        width = len(items[0])
        if not 0 < width <= _MAX_FIELDS or set(map(len, items)) != {width}:
            return None
        flat = list(itertools.chain.from_iterable(items))
        record, fields = cls, [flat[k::width] for k in range(width)]
        classes = list(map(_class_of_all, fields))
    numbers = tuple(cls for cls in classes if cls is not None and cls in SCALAR_LEAVES)
    if len(numbers) < len(fields):
        return None
    try:
        return Packed(record, numbers, tuple(map(np.fromiter, fields, numbers)), starts)
    except OverflowError:
        return None


def _class_of_all(items: list[Any]) -> type | None:
    classes = set(map(type, items))
    return classes.pop() if len(classes) == 1 else None
