"""Calls to pandas. A Series or a DataFrame can be made of values that need no alignment or conversion."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jitcore.runtime.calling import guards, labelled
from jitcore.runtime.calling.sites import Template
from jitcore.trace.boundary.boxing import Boxer
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.libraries import belongs_to_pandas
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Keywords, Traced, class_of, is_number, is_static, number, value_of
from jitcore.trace.core.wrappers import DECLINED, Wrapper, overrides, unwraps
from jitcore.trace.labelled import base, indexes, series
from jitcore.trace.labelled.indexes import Index
from jitcore.trace.labelled.series import Series
from jitcore.trace.numpy.core import arrays


@overrides
def _construct(function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
    if not isinstance(function, type) or str(function.__module__).partition(".")[0] != "pandas":
        return DECLINED
    if indexes.is_class(function, "Series", "DataFrame"):
        make = _new_series if function.__name__ == "Series" else _new_frame
        return abstract.call(Intrinsic(function.__name__, make, plain=True), args, keywords)
    if issubclass(function, BaseException):
        return DECLINED
    raise Unsupported(f"making a {function.__name__}")  # it would take long to find that in pandas' own source


@unwraps
def _function(value: Any, path: guards.Path) -> Traced:
    """pandas' own functions are not traced: that takes long, and always ends at its native code."""
    if not belongs_to_pandas(value):
        return None
    current().inputs.guard(guards.Is(path, value))

    def call(*args: Traced, **keywords: Traced) -> Traced:
        if value.__qualname__ in ("isna", "notna") and not keywords and [*map(type, args)] == [Series]:
            return abstract.call(abstract.get_attribute(args[0], value.__name__), [], {})
        raise Unsupported(f"a call to pandas' {value.__qualname__}")

    return Intrinsic(value.__name__, call)


def _on_rows(data: Traced, index: Index | None) -> tuple[Array, Index]:
    """The values of a Series, a vector, or one number for all the rows, and their index."""
    if isinstance(data, Series):
        if index:
            index.expect_same(data.index)
        return data.numbers, index or data.index
    if is_number(data) and index:
        data = abstract.call(np.full, [index.count, data], {})
    if not isinstance(data, Array) or data.ndim != 1 or not labelled.is_modelled(data):
        raise refuse("making a Series of", data)
    index = index or Index(None, number(data.extents[0], int), is_default=True)
    base.expect(builder().apply("equal", value_of(index.count), data.extents[0]), "an index of another length")
    return data, index


def _new_series(
    data: Traced, index: Traced = None, dtype: Traced = None, name: Traced = None, copy: Traced = None
) -> Series:
    if not isinstance(index, Index | None) or not series.is_plain_name(name) or not is_static(copy):
        raise Unsupported("making a Series with these arguments")
    values, labels = _on_rows(data, index)
    if dtype is not None and arrays.as_dtype(dtype) != values.dtype:
        raise Unsupported("making a Series with a dtype that its values do not have")
    if isinstance(data, Series):
        if not indexes.copies_on_write():
            raise Unsupported("a Series that shares the values of another")
        own = index or dataclasses.replace(labels, is_view=True)
        return series.made(arrays.copy(values), own, *(data.names if name is None else [name]))
    if copy or (copy is None and indexes.copies_on_write()):
        return series.made(arrays.copy(values), labels, name)
    series.note_use("viewed")
    return series.made(values.viewed(values.value), labels, name)


@dataclass(eq=False)
class NewFrame(Wrapper):
    """A DataFrame that the function has made, and whose columns can be read."""

    columns: dict[str, Series]

    @property
    def cls(self) -> type:
        cls: type = indexes.pandas().DataFrame
        return cls

    @property
    def label(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @property
    def parts(self) -> tuple[Traced, ...]:
        return tuple(self.columns.values())

    @classmethod
    def from_parts(cls, label: tuple[str, ...], parts: Sequence[Any]) -> Self:
        return cls(dict(zip(label, parts, strict=True)))

    @property
    def index(self) -> Index:
        return next(iter(self.columns.values())).index

    @property
    def own_array(self) -> Array | None:
        return next(iter(self.columns.values())).own_array

    def box(self, boxer: Boxer) -> Template:
        return boxer.apply(labelled.make_frame, self.label, self.index, *(x.values for x in self.columns.values()))

    def length(self) -> Traced:
        return self.index.count

    def attribute(self, name: str) -> Traced:
        if name in self.columns and not name.startswith("_") and not lookup.member(self.cls, name):
            return self.get_item(name)
        return self.index if name == "index" else self.cls if name == "__class__" else super().attribute(name)

    def get_item(self, key: Traced) -> Traced:
        """A copy of the column. It is refused without copy-on-write, where it would be a view."""
        if type(key) is not str or key not in self.columns or not indexes.copies_on_write():
            return super().get_item(key)
        return series.made(arrays.copy(self.columns[key].numbers), dataclasses.replace(self.index, is_view=True), key)


def _new_frame(data: Traced, index: Traced = None, columns: Traced = None, dtype: Traced = None) -> Traced:
    if class_of(data) is not dict or not isinstance(index, Index | None) or columns is not None or dtype is not None:
        raise Unsupported("making a DataFrame with these arguments")
    keys = iteration.unpack(data)
    names = [key for key in keys if type(key) is str]
    if not names or len(names) < len(keys):
        raise Unsupported("making a DataFrame whose columns are not named by strings")

    def of(*items: Traced) -> NewFrame:
        rows = index or next((x.index for x in items if isinstance(x, Series)), None)
        rows = rows or _on_rows(next((x for x in items if isinstance(x, Array)), None), None)[1]
        copies = [arrays.copy(_on_rows(x, rows)[0]) for x in items]
        return NewFrame({key: Series(x, rows, (key,)) for key, x in zip(names, copies, strict=True)})

    return flow.split_all([abstract.get_item(data, key) for key in names], of)
