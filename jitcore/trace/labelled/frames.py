"""pandas' DataFrame, as a source of columns. Each is read on entry, and nothing can be assigned to it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from jitcore.runtime.calling import guards, labelled
from jitcore.runtime.calling.guards import Attribute, Converted, Item
from jitcore.runtime.calling.sites import Template
from jitcore.trace.boundary.boxing import Boxer
from jitcore.trace.core import lookup
from jitcore.trace.core.context import current, fail, static_value
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import UNBOUND, Opaque, Traced, class_of, number
from jitcore.trace.core.wrappers import Wrapper, unwraps
from jitcore.trace.labelled import base, indexes, series
from jitcore.trace.labelled.series import Accessor, Series


@dataclass(eq=False)
class Frame(Wrapper):
    """With an `accessor`, it stands for the frame's `.at` or `.loc`. Frames from different places are never joined."""

    path: guards.Path
    origin: Opaque
    accessor: str = ""

    @property
    def cls(self) -> type:
        return type(getattr(self._example, self.accessor)) if self.accessor else self.origin.cls

    @property
    def label(self) -> tuple[guards.Path, str]:
        return self.path, self.accessor

    @property
    def parts(self) -> tuple[Traced, ...]:
        return (self.origin,)

    @classmethod
    def from_parts(cls, label: tuple[guards.Path, str], parts: Sequence[Any]) -> Self:
        return cls(label[0], parts[0], label[1])

    @property
    def _example(self) -> Any:
        inputs = current().inputs
        return inputs.examples[inputs.handle(None, self.path).value.variables()[0]]

    def _axis(self, k: int) -> guards.Path:
        return Item(Attribute(Attribute(self.path, "_mgr"), "axes"), 1 - k)

    def box(self, boxer: Boxer) -> Template:
        return super().box(boxer) if self.accessor else boxer.box(self.origin)

    def length(self) -> Traced:
        return super().length() if self.accessor else indexes.read_index(self._example.index, self._axis(0)).count

    def contains(self, item: Traced) -> Traced:
        return super().contains(item) if self.accessor else self._has(self._key(item))

    def attribute(self, name: str) -> Traced:
        if self.accessor:
            return super().attribute(name)
        match name:
            case "__class__":
                return self.cls
            case "index":
                return indexes.read_index(self._example.index, self._axis(0))
            case "shape":
                return self.length(), indexes.read_index(self._example.columns, self._axis(1)).count
            case "at" | "loc":
                return dataclasses.replace(self, accessor=name)
        if name.startswith("_") or lookup.member(self.cls, name) or name in vars(self._example):
            return super().attribute(name)
        current().inputs.guard(guards.Absent(Attribute(self.path, "__dict__"), name))
        return self._column(name) if self._has(self._key(name)) else UNBOUND

    def get_item(self, key: Traced) -> Traced:
        if not self.accessor:
            return self._column(self._key(key))
        if type(key) is not tuple or len(key) != 2:
            raise refuse("indexing a DataFrame with", key)
        return Accessor(self._column(self._key(key[1])), "loc").get_item(key[0])

    def _key(self, key: Traced) -> str | int:
        """Other kinds of columns convert a key, or give several columns for one."""
        columns = self._example.columns
        current().inputs.guard(guards.TypeIs(self._axis(1), type(columns)))
        if class_of(key) not in (str, int) or not indexes.is_class(type(columns), "Index", "RangeIndex"):
            raise refuse("indexing a DataFrame with", key)
        known = static_value(key, "the name of a column")
        assert isinstance(known, str | int)
        return known

    def _has(self, key: str | int) -> bool:
        return base.passes(labelled.HasColumn(key), self._example, self.path)

    def _column(self, key: str | int) -> Series:
        inputs, frame = current().inputs, self._example
        if key not in frame.columns and not self._has(key):
            fail(KeyError, key)  # type: ignore[arg-type]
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


@unwraps
def _unwrap(value: Any, path: guards.Path) -> Frame | None:
    if not indexes.is_class(type(value), "DataFrame"):
        return None
    current().inputs.guard(guards.TypeIs(path, type(value)))
    return Frame(path, base.handle(value, path))
