"""pandas' DataFrame, as a source of columns. Each is read on entry, and only single cells can be assigned to."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jitcore.runtime.calling import guards, labelled
from jitcore.runtime.calling.guards import Attribute, Converted, Item
from jitcore.runtime.calling.sites import Template
from jitcore.trace.boundary.boxing import Boxer
from jitcore.trace.control import flow
from jitcore.trace.core import lookup
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import UNBOUND, Opaque, Traced, class_of, number
from jitcore.trace.core.wrappers import Wrapper, unwraps
from jitcore.trace.labelled import base, indexes, rows, series
from jitcore.trace.labelled.series import Indexer, Series
from jitcore.trace.numpy.core import arrays


@dataclass(eq=False)
class Frame(Wrapper):
    """A DataFrame of the caller's, or its `indexer` such as `.loc`. Frames from different paths never join."""

    path: guards.Path
    origin: Opaque
    indexer: str = ""

    @property
    def cls(self) -> type:
        return type(getattr(self.example, self.indexer)) if self.indexer else self.origin.cls

    @property
    def label(self) -> tuple[guards.Path, str]:
        return self.path, self.indexer

    @property
    def parts(self) -> tuple[Traced, ...]:
        return (self.origin,)

    @classmethod
    def from_parts(cls, label: tuple[guards.Path, str], parts: Sequence[Any]) -> Self:
        return cls(label[0], parts[0], label[1])

    @property
    def example(self) -> Any:
        inputs = current().inputs
        return inputs.examples[inputs.handle(None, self.path).value.variables()[0]]

    def _axis(self, k: int) -> guards.Path:
        return Item(Attribute(Attribute(self.path, "_mgr"), "axes"), 1 - k)

    @property
    def index(self) -> indexes.Index:
        return indexes.read_index(self.example.index, self._axis(0))

    def box(self, boxer: Boxer) -> Template:
        return super().box(boxer) if self.indexer else boxer.box(self.origin)

    def length(self) -> Traced:
        return super().length() if self.indexer else self.index.count

    def contains(self, item: Traced) -> Traced:
        return super().contains(item) if self.indexer else self._has(self._key(item))

    def attribute(self, name: str) -> Traced:
        if self.indexer:
            return super().attribute(name)
        match name:
            case "__class__":
                return self.cls
            case "index":
                return self.index
            case "shape":
                return self.length(), indexes.read_index(self.example.columns, self._axis(1)).count
            case "at" | "loc" | "iat" | "iloc":
                return dataclasses.replace(self, indexer=name)
            case _ if name in rows.METHODS:
                lookup.member(self.cls, name).pin()
                return Intrinsic(name, functools.partial(rows.METHODS[name], self), plain=True)
        if name.startswith("_") or lookup.member(self.cls, name) or name in vars(self.example):
            return super().attribute(name)
        current().inputs.guard(guards.Absent(Attribute(self.path, "__dict__"), name))
        return self._series(name) if self._has(self._key(name)) else UNBOUND

    def get_item(self, key: Traced) -> Traced:
        if not self.indexer:
            return self._series(self._key(key))
        if self.indexer == "iloc" and class_of(key) in (int, np.int64):
            return rows.at_position(dataclasses.replace(self, indexer=""), arrays.as_index(key))
        row, name = self._cell(key)
        return Indexer(self.column(name), self.indexer).get_item(row)

    def set_item(self, key: Traced, value: Traced) -> None:
        if not self.indexer or not indexes.copies_on_write():
            return super().set_item(key, value)
        (row, name), hints = self._cell(key), current().hints
        if not self._has(name) or not base.passes(labelled.OwnsColumn(name), self.example, self.path):
            raise Unsupported("assigning to a column that is new, or shares its values", "assign to a copy")
        if (id(self.example), name) not in hints.written_columns:
            hints.written_columns.add((id(self.example), name))
            raise Retrace
        if (column := self.column(name)).numbers.readonly:
            return super().set_item(key, value)
        flow.split(value, lambda x: Indexer(column, self.indexer).store(column.numbers, row, x))

    def _cell(self, key: Traced) -> tuple[Traced, str | int]:
        """The row as the indexer has it, and the name of the column."""
        if type(key) is not tuple or len(key) != 2:
            raise refuse("indexing a DataFrame with", key)
        if not self.indexer.startswith("i"):
            return key[0], self._key(key[1])
        names, position = self.column_names(), static_value(key[1], "the position of a column")
        if type(position) is not int or not -len(names) <= position < len(names):
            raise refuse("indexing a DataFrame with", key[1])
        return key[0], names[position]

    def column_names(self) -> tuple[str | int, ...]:
        """The names of the columns, after guarding them and their dtypes."""
        schema = labelled.HasSchema.like(self.example)
        base.passes(schema, self.example, self.path)
        return tuple(map(self._key, schema.names))

    def _key(self, key: Traced) -> str | int:
        """Other kinds of columns convert a key, or give several columns for one."""
        columns = self.example.columns
        current().inputs.guard(guards.TypeIs(self._axis(1), type(columns)))
        if class_of(key) not in (str, int) or not indexes.is_class(type(columns), "Index", "RangeIndex"):
            raise refuse("indexing a DataFrame with", key)
        known = static_value(key, "the name of a column")
        assert isinstance(known, str | int)
        return known

    def _has(self, key: str | int) -> bool:
        return base.passes(labelled.HasColumn(key), self.example, self.path)

    def _series(self, key: str | int) -> Wrapper:
        is_written = (id(self.example), key) in current().hints.written_columns
        return _WrittenColumn(self.column(key), current().executed) if is_written else self.column(key)

    def column(self, key: str | int) -> Series:
        inputs, frame = current().inputs, self.example
        if key not in frame.columns and not self._has(key):
            evaluate({}.__getitem__, key)  # raises the KeyError
        if type(frame.columns.get_loc(key)) is not int:
            raise Unsupported(f"the name {key!r}, which several columns have")
        if not indexes.copies_on_write():
            column = inputs.lift(frame[key], Converted(self.path, labelled.CachedColumn(key)))
            if isinstance(column, Series):
                return column
        else:
            read = labelled.Column(key)
            (array, label), found = read(frame), Converted(self.path, read)
            modelled = base.passes(labelled.is_modelled, array, Item(found, 0), [guards.TypeIs(found, tuple)])
            if modelled and (values := series.read_values(array, Item(found, 0))) is not None:
                index = indexes.read_index(frame.index, self._axis(0), number(values.extents[0], int))
                name = key if type(key) is str else Opaque(base.handle(label, Item(found, 1)).value, object)
                index = dataclasses.replace(index, is_view=frame[key].index is not frame.index)
                return Series(values, index, (name,), self.origin, key, series.is_bare(frame, self.path))
        raise Unsupported(f"the column {key!r}, of dtype {frame[key].dtype}")


@dataclass(eq=False)
class _WrittenColumn(Wrapper):
    """A column that the function assigns to, or an indexer of it, for use within one statement.

    In pandas, a Series that is kept has the old values after an assignment to its frame.
    """

    inner: Wrapper
    statement: int

    description = "a column that is also assigned to"

    @property
    def cls(self) -> type:
        return self.inner.cls

    @property
    def label(self) -> int:
        return self.statement

    @property
    def parts(self) -> tuple[Traced, ...]:
        return (self.inner,)

    @classmethod
    def from_parts(cls, label: int, parts: Sequence[Any]) -> Self:
        return cls(parts[0], label)

    def attribute(self, name: str) -> Traced:
        inner = self.inner.attribute(name)
        return _WrittenColumn(inner, self.statement) if isinstance(inner, Indexer) else super().attribute(name)

    def get_item(self, key: Traced) -> Traced:
        return self.inner.get_item(key) if self.statement == current().executed else super().get_item(key)


@unwraps
def _unwrap(value: Any, path: guards.Path) -> Frame | None:
    if not indexes.is_class(type(value), "DataFrame"):
        return None
    current().inputs.guard(guards.TypeIs(path, type(value)))
    return Frame(path, base.handle(value, path))
