"""Copies a caller's list of numbers, tuples or rows into arrays. A guard does so on each call."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime.calling.guards import SCALAR_LEAVES

_MAX_FIELDS = 16
_MIXABLE = (bool, int, float, np.int64, np.float64)


class Packed(NamedTuple):
    """An entry is a number or a tuple of numbers. The list holds entries, or rows of them.

    A field that has several classes is a column that says which, and then one column for each dtype among them.
    """

    record: type | None  # the class of the tuples
    classes: tuple[tuple[type, ...], ...]  # of each field
    columns: tuple[NDArray[Any], ...]
    starts: NDArray[np.int64] | None  # of each row, and then where the last one ends


def pack_list(items: list[Any]) -> Packed | None:
    """None unless all entries are alike."""
    starts = record = None
    found = set(map(type, items))
    if found == {list}:
        starts = np.fromiter(itertools.accumulate(map(len, items), initial=0), np.int64, len(items) + 1)
        items = list(itertools.chain.from_iterable(items))
        found = set(map(type, items))
    fields, classes = [items], [_numbers(found)]
    if len(found) == 1 and issubclass(cls := found.pop(), tuple) and (cls is tuple or hasattr(cls, "_fields")):
        width = len(items[0])
        if not 0 < width <= _MAX_FIELDS or set(map(len, items)) != {width}:
            return None
        flat = list(itertools.chain.from_iterable(items))
        record, fields = cls, [flat[k::width] for k in range(width)]
        classes = [_numbers(set(map(type, field))) for field in fields]
    if not all(classes):
        return None
    try:
        columns = tuple(itertools.chain.from_iterable(map(_columns, fields, classes)))
    except OverflowError:
        return None
    return Packed(record, tuple(classes), columns, starts)


def _numbers(classes: set[type]) -> tuple[type, ...]:
    """The classes in a fixed order, or none if one field cannot hold them."""
    if len(classes) == 1:
        return tuple(classes & SCALAR_LEAVES.keys())
    return tuple(cls for cls in _MIXABLE if cls in classes) if classes.issubset(_MIXABLE) else ()


def _columns(field: list[Any], classes: tuple[type, ...]) -> list[NDArray[Any]]:
    """A column of floats holds the other numbers too, converted, as the tracer's unions do."""
    if len(classes) == 1:
        return [np.fromiter(field, classes[0], len(field))]
    dtypes = {cls: np.dtype(cls) for cls in classes}
    columns: list[NDArray[Any]] = [np.fromiter(map(classes.index, map(type, field)), np.int64, len(field))]
    for dtype in dict.fromkeys(dtypes.values()):
        held = {cls for cls in classes if dtype.kind == "f" or dtypes[cls] == dtype}
        columns.append(np.array([x if type(x) in held else 0 for x in field], dtype))
    return columns
