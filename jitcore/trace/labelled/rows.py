"""The rows of a DataFrame, as `itertuples`, `iterrows`, `apply` and `.iloc` give them.

A row is only a position, and each field is loaded from its column when it is used. The first row of the real frame
shows which class pandas gives it, since that depends on all the other columns.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from jitcore.ir.values import Value, const
from jitcore.runtime.calling import labelled
from jitcore.runtime.calling.guards import Converted
from jitcore.trace.control.iteration import Indexed, Iterator
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.context import Operands, current
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.models import Unknown
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import NUMBER_TYPES, Array, Number, Traced, class_of, number, value_of
from jitcore.trace.core.wrappers import Wrapper
from jitcore.trace.labelled import base, indexes, series
from jitcore.trace.numpy.core import arrays, subscripts

if TYPE_CHECKING:
    from jitcore.trace.labelled.frames import Frame


class Form(NamedTuple):
    """What all the rows of one kind have in common."""

    cls: type
    names: tuple[str | int, ...]  # of the columns
    classes: tuple[type | None, ...]  # of their fields: `str` for text, and None for what is not modelled
    starts_with_label: bool = False
    may_lose_nan: bool = False  # pandas takes a row of dates and NaNs for dates, and turns the NaNs into NaT


class _Unread(Wrapper):
    """A field that is not modelled. It can be unpacked, as long as nothing uses it."""

    cls, label, parts, description = Unknown, None, (), "a field that is neither a number nor a string"

    @classmethod
    def from_parts(cls, label: None, parts: Sequence[Any]) -> Self:
        return cls()


@dataclass(eq=False)
class Row(Wrapper):
    """A row of a frame: a Series, or a tuple from `itertuples`."""

    form: Form
    frame: Frame
    position: Number

    description = "a row of a DataFrame"

    @property
    def cls(self) -> type:
        return self.form.cls

    @property
    def label(self) -> Form:
        return self.form

    @property
    def parts(self) -> tuple[Traced, ...]:
        return self.frame, self.position

    @classmethod
    def from_parts(cls, label: Form, parts: Sequence[Any]) -> Self:
        return cls(label, *parts)

    @property
    def _is_tuple(self) -> bool:
        return issubclass(self.cls, tuple)

    def length(self) -> int:
        return len(self.form.names) + self.form.starts_with_label

    def items(self) -> Indexed:
        if not self._is_tuple:
            return super().items()

        def item(k: Value) -> Traced:
            return self.get_item(number(k, int))

        return Indexed(const(self.length()), item, mixed=True)

    def attribute(self, name: str) -> Traced:
        if name in (fields := getattr(self.cls, "_fields", ())):
            return self._field(fields.index(name))
        if name == "name" and not self._is_tuple:
            return self.frame.index.label_at(value_of(self.position))
        is_column = not self._is_tuple and name in self.form.names and not name.startswith("_")
        return self.get_item(name) if is_column and not lookup.member(self.cls, name) else super().attribute(name)

    def get_item(self, key: Traced) -> Traced:
        known = static_value(key, "the name of a column") if class_of(key) in (str, int) else None
        if self._is_tuple and type(known) is int:
            return self._field(evaluate(range(self.length()).__getitem__, known))
        return (
            self._field(self.form.names.index(known))
            if not self._is_tuple and known in self.form.names
            else super().get_item(key)
        )

    def _field(self, k: int) -> Traced:
        trace, frame, position = current(), self.frame, value_of(self.position)
        if (k := k - self.form.starts_with_label) < 0:
            return frame.index.label_at(position)
        if not self._is_tuple:
            trace.note_operands(Operands.LABELLED)
        name, cls = self.form.names[k], self.form.classes[k]
        if cls is None:
            return _Unread()
        if cls is str:
            read = labelled.ColumnItems(name)
            return abstract.get_item(trace.inputs.lift(read(frame.example), Converted(frame.path, read)), self.position)
        values = frame.column(name).numbers
        trace.inputs.snapshots.add(values.value)
        element = arrays.load(values, [position])
        if self.form.may_lose_nan:
            base.expect(trace.b.apply("equal", element, element), "a NaN in a row that may also hold dates")
        return series.as_class(number(element), cls)


def _form(frame: Frame, first_row: Callable[[Any], Any], *, starts_with_label: bool = False) -> Form:
    example, names = frame.example, frame.column_names()
    if not base.passes(labelled.has_rows, example, frame.path) or len(set(names)) < len(names) or not names:
        raise Unsupported("the rows of a DataFrame that is empty, or has two columns of one name")
    if not indexes.copies_on_write():
        raise Unsupported("the rows of a DataFrame without copy-on-write")
    series.has_python_scalars()  # guards the option, which decides the classes
    row = first_row(example.iloc[:1])
    is_tuple, dtypes = isinstance(row, tuple), list(example.dtypes)
    fields = row[starts_with_label:] if is_tuple else [row[name] for name in names]
    are_numbers = [isinstance(x, np.dtype) and x.kind in "biuf" for x in dtypes]
    are_text = [str(x) == "str" or (is_tuple and x == np.dtype(object)) for x in dtypes]
    classes = [
        type(x) if is_number and type(x) in NUMBER_TYPES else str if is_text else None
        for x, is_number, is_text in zip(fields, are_numbers, are_text, strict=True)
    ]
    may_lose_nan = not is_tuple and None in classes
    if may_lose_nan and any(x != x for x in fields if type(x) is not type(indexes.pandas().NA)):
        raise Unsupported("a NaN in a row that may also hold dates")
    return Form(
        type(row),
        names,
        tuple(None if may_lose_nan and x is str else x for x in classes),
        starts_with_label,
        may_lose_nan,
    )


def _rows(frame: Frame, form: Form) -> Indexed:
    return Indexed(value_of(frame.index.count), lambda i: Row(form, frame, number(i, int)))


def at_position(frame: Frame, position: Value) -> Row:
    """`frame.iloc[position]`."""
    form, message = _form(frame, lambda head: head.iloc[0]), "single positional indexer is out-of-bounds"
    return Row(form, frame, number(subscripts.checked_index(position, value_of(frame.index.count), message), int))


def _itertuples(frame: Frame, index: Traced = True, name: Traced = "Pandas") -> Traced:
    options = static_value((index, name), "an option of `itertuples`")
    if type(options[0]) is not bool or not (options[1] is None or (type(name) is str and name.isidentifier())):
        raise refuse("`itertuples` with", index, name)
    form = _form(frame, lambda head: next(head.itertuples(*options)), starts_with_label=options[0])
    return Iterator(object, _rows(frame, form))


def _iterrows(frame: Frame) -> Traced:
    rows = _rows(frame, _form(frame, lambda head: next(head.iterrows())[1]))
    return Iterator(object, Indexed(rows.count, lambda i: (frame.index.label_at(i), rows.item(i))))


def _apply(frame: Frame, func: Traced, axis: Traced = 0, *, args: Traced = ()) -> Traced:
    if static_value(axis, "`axis`") not in (1, "columns") or not series.is_bare(frame.example, frame.path):
        raise Unsupported("`apply` to the columns of a DataFrame, or to one that has `attrs` or flags")
    are_views: list[bool] = []

    def first_row(head: Any) -> Any:
        seen: list[Any] = []
        are_views.append(head.apply(lambda row: seen.append(row.copy()), axis=1).index is not head.index)
        return seen[0]

    rows = _rows(frame, _form(frame, first_row))

    def to_series(values: Array) -> series.Series:
        return series.made(values, dataclasses.replace(frame.index, is_view=are_views[0]), None)

    return series.results_of(func, rows, args, to_series)


METHODS: dict[str, Callable[..., Traced]] = {"itertuples": _itertuples, "iterrows": _iterrows, "apply": _apply}
