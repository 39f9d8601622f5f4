"""What guards and sites call to take pandas' and xarray's objects apart, and to build them again.

A trace names these only after it has met such an object, so the library has been imported.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

_PLAIN_NAMES = (str, int, type(None))


def is_modelled(values: Any) -> bool:
    """Whether the array behind a Series holds bools, integers, floats of 32 or 64 bits, or dates with no time zone."""
    dtype = values.dtype
    return isinstance(dtype, np.dtype) and dtype.isnative and (dtype.kind in "biumM" or dtype.char in "fd")


def has_modelled_values(series: Any) -> bool:
    return is_modelled(series._values)


def is_bare(x: Any) -> bool:
    """Whether a Series or a frame has only the default `attrs` and flags."""
    return not x.attrs and x.flags.allows_duplicate_labels


def is_default(index: Any) -> bool:
    """Whether a RangeIndex numbers the rows from zero, and has no name."""
    return index.start == 0 and index.step == 1 and index.name is None


def is_sole_owner(series: Any) -> bool:
    """Whether an assignment would change the Series' own memory, and do nothing else."""
    is_derived = getattr(series, "_is_copy", None) is not None or "_cacher" in vars(series)
    return not (is_derived or series._mgr.blocks[0].refs.has_reference())


def same_index(a: Any, b: Any) -> bool:
    return a is b or bool(a.identical(b))


@dataclass(frozen=True)
class Column:
    """Gives a frame's column as an array, and its label, in a fraction of the time that making a Series takes."""

    key: str | int

    def __call__(self, frame: Any) -> tuple[Any, Any]:
        position = frame.columns.get_loc(self.key)
        if type(position) is not int:
            raise KeyError(self.key)
        return frame._get_column_array(position), self.key if type(self.key) is str else frame.columns[position]


class CachedColumn(Column):
    """Reads a column without copy-on-write, where a frame caches the Series and the user may have changed it."""

    def __call__(self, frame: Any) -> Any:
        return frame[self.key]


class HasColumn(Column):
    def __call__(self, frame: Any) -> Any:
        return self.key in frame.columns


class OwnsColumn(Column):
    """Whether an assignment would change the column's own memory, and do nothing else."""

    def __call__(self, frame: Any) -> Any:
        return frame._mgr._has_no_reference(frame.columns.get_loc(self.key))


class ColumnItems(Column):
    def __call__(self, frame: Any) -> Any:
        return frame[self.key].tolist()


@dataclass(frozen=True)
class HasSchema:
    """Whether a frame has columns of these names and dtypes in this order."""

    names: tuple[Any, ...]
    dtypes: tuple[Any, ...]

    @classmethod
    def like(cls, frame: Any) -> HasSchema:
        return cls(tuple(frame.columns.tolist()), tuple(frame._mgr.get_dtypes()))

    def __call__(self, frame: Any) -> bool:
        return self.like(frame) == self


def has_rows(frame: Any) -> bool:
    return len(frame) > 0


def has_unique_labels(index: Any) -> bool:
    """Whether each of its labels leads back to its own row. Bools and tuples would be taken for masks and keys."""
    return bool((index.dtype.kind in "iuM" or index.inferred_type == "string") and index.is_unique)


def label_at(index: Any, position: int) -> Any:
    """The label at a position, with the class that iterating over the index would give it."""
    return next(iter(index[position : position + 1]))


def make_index(index: Any, length: int, is_view: bool) -> Any:
    return sys.modules["pandas"].RangeIndex(length) if index is None else index.view() if is_view else index


def make_series(values: Any, index: Any, *names: Any) -> Any:
    """A Series of these values. It is named only if all the operands' `names` agree."""
    pandas = sys.modules["pandas"]
    name = names[0]
    for other in names[1:]:
        if type(name) in _PLAIN_NAMES and type(other) in _PLAIN_NAMES:
            name = name if name == other else None
        else:
            name = (pandas.Series(name=name, dtype=float) + pandas.Series(name=other, dtype=float)).name
    if values.dtype.kind in "mM":
        return pandas.Series(values, index, name=name, copy=False)
    # As pandas' own methods do it. The constructor takes longer than the quickest of those.
    manager = pandas.core.internals.managers.SingleBlockManager.from_array(values, index)
    series = pandas.Series._from_mgr(manager, manager.axes)
    object.__setattr__(series, "_name", name)
    return series


def make_frame(names: tuple[str, ...], index: Any, *columns: Any) -> Any:
    return sys.modules["pandas"].DataFrame(dict(zip(names, columns, strict=True)), index.view(), copy=False)


def describe_data_array(x: Any) -> tuple[Any, ...]:
    """All that decides the name and the attributes of a result."""
    return x.dims, x.name, tuple(x.attrs.items())


def is_plain_data_array(x: Any) -> bool:
    """Whether a DataArray has dimensions, and names and attributes that a guard can compare."""
    parts = (*x.dims, x.name, *x.attrs, *x.attrs.values())
    return x.ndim > 0 and all(type(part) in (*_PLAIN_NAMES, float, bool) for part in parts)


def same_coordinates(a: Any, b: Any) -> bool:
    return a.shape == b.shape and bool(a.coords.identical(b.coords))


def make_data_array(values: Any, like: Any, name: Any, attrs: tuple[tuple[Any, Any], ...]) -> Any:
    """A DataArray like another, built as xarray's operators build one: several times as fast as its constructor."""
    variable = sys.modules["xarray"].Variable(like.dims, values, dict(attrs), fastpath=True)
    return like._replace(variable, coords=dict(like._coords), name=name, indexes=dict(like._indexes))
