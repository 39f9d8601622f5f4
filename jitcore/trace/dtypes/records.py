"""Structured arrays, record arrays and their rows."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from jitcore.ir.types import DType
from jitcore.ir.values import Value, const
from jitcore.runtime.calling import abi, guards, record_words, sites
from jitcore.runtime.calling.sites import Template
from jitcore.trace.boundary import python_calls
from jitcore.trace.boundary.boxing import Boxer
from jitcore.trace.control.iteration import Indexed
from jitcore.trace.core import abstract
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import evaluate, fail
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Opaque, Traced, class_of, is_among, is_integer, number
from jitcore.trace.core.wrappers import unwraps
from jitcore.trace.dtypes import words
from jitcore.trace.dtypes.base import ArrayLike
from jitcore.trace.dtypes.unaligned import Unaligned, stored_type, typed
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.subscripts import Selection

_WITH_ATTRIBUTES = (np.recarray, np.record)  # their fields are attributes too
_CLASSES = (np.ndarray, np.void, *_WITH_ATTRIBUTES)


class Run(NamedTuple):
    """Bytes that an assignment copies from each record to another."""

    target: int
    source: int
    length: int


@dataclass(eq=False)
class Records(ArrayLike):
    """Records of this dtype, at a byte `offset` in each row of `words`. A single record is a view too.

    `origin` is the real array, where this is all of one. Python makes the new ones, which then own their memory.
    """

    words: Array
    dtype: DType
    kind: type
    offset: int = 0
    origin: Opaque | None = None

    @property
    def cls(self) -> type:
        return self.kind

    @property
    def label(self) -> tuple[DType, type, int, type, int]:
        return self.dtype, self.kind, self.offset, self.dtype.type, words.width(self.words)

    @property
    def parts(self) -> tuple[Traced, ...]:
        return self.words, self.origin

    @classmethod
    def from_parts(cls, label: tuple[DType, type, int, type, int], parts: Sequence[Any]) -> Self:
        return cls(parts[0], *label[:3], parts[1])

    @property
    def view(self) -> Array | None:
        return None if self.is_row or self.origin is not None else self.words

    @property
    def extents(self) -> Sequence[Value]:
        return self.words.extents[:-1]

    @property
    def is_row(self) -> bool:
        return issubclass(self.kind, np.void)

    def box(self, boxer: Boxer) -> Template:
        if self.origin is not None:  # the words go along, so that the passes know that they are seen
            return boxer.apply(sites.choose, 0, self.origin, self.words)
        return boxer.apply(record_words.from_words, self.words, self.offset, self.dtype, self.kind)

    # Fields

    def _sample(self) -> Any:
        """A real array or record of this type, to ask for the class and dtype of a field, or for the error."""
        array = np.zeros(1, self.dtype)
        return array[0] if self.is_row else array.view(self.kind)

    def _names(self, key: Traced) -> str | list[str] | None:
        """The field or the fields that a key names, if it does."""
        if class_of(key) in (str, np.str_):
            return str(static_value(key, "the name of a field"))
        if isinstance(key, list) and key and all(class_of(item) is str for item in key):
            return [str(static_value(item, "the name of a field")) for item in key]
        if self.is_row and is_integer(key) and class_of(key) is not bool:
            position = static_value(key, "the position of a field")
            evaluate(operator.getitem, self._sample(), position)
            return str(evaluate(operator.getitem, self.dtype.names, position))
        return None

    def _field(self, names: str | list[str], find: Callable[[Any, Any], Any] = operator.getitem) -> Traced:
        """A view, which has no axes for a number in a row."""
        found = evaluate(find, self._sample(), names)
        dtype, offset = (self.dtype, 0) if isinstance(names, list) else _entry(self.dtype, names)
        offset += self.offset
        if dtype.names is not None:
            return Records(self.words.viewed(self.words.value), found.dtype, type(found), offset)
        element, size = stored_type(dtype.base), dtype.base.itemsize
        if (piece := words.piece_size(self.words, offset, size)) == size:
            return typed(words.part(self.words, offset, element, dtype.shape), dtype.base)
        return Unaligned(
            words.part(self.words, offset, words.unsigned(piece), [*dtype.shape, size // piece]), dtype.base
        )

    def _key_for_all(self, field: Traced) -> Traced:
        """What stands for the value of a field: its only element, if it is a number in a row."""
        is_number = self.is_row and not isinstance(field, Records) and abstract.get_attribute(field, "ndim") == 0
        return () if is_number else ...

    def _read(self, field: Traced) -> Traced:
        return field if self._key_for_all(field) is ... else abstract.get_item(field, ())

    def _write(self, field: Traced, value: Traced) -> None:
        if current().differentiating:
            raise Unsupported("writing to records in a function that is differentiated", "keep the fields apart")
        if isinstance(field, Records):
            field.assign(words.select(field.words, () if field.is_row else ...), value)
        else:
            abstract.set_item(field, self._key_for_all(field), value)

    def _is_field(self, attribute: str) -> bool:
        is_hidden = guards.member_of(self.kind, attribute) is not guards.MISSING
        return self.kind in _WITH_ATTRIBUTES and attribute in (self.dtype.fields or ()) and not is_hidden

    def attribute(self, name: str) -> Traced:
        return self._read(self._field(name, getattr)) if self._is_field(name) else super().attribute(name)

    def set_attribute(self, name: str, value: Traced) -> None:
        self._write(self._field(name), value) if self._is_field(name) else super().set_attribute(name, value)

    def length(self) -> Traced:
        return len(_fields(self.dtype)) if self.is_row else super().length()

    def items(self) -> Indexed:
        if self.is_row:
            return Indexed(const(len(_fields(self.dtype))), lambda i: self.get_item(number(i, int)), mixed=True)
        return super().items()

    # Records

    def _with(self, selected: Array, *, is_row: bool) -> Records:
        return replace(self, words=selected, kind=self.dtype.type if is_row else self.kind, origin=None)

    def row(self, i: Value) -> Records:
        return self._with(words.row_of(self.words, i), is_row=len(self.extents) == 1)

    def _select(self, key: Traced) -> Selection:
        if self.is_row or (isinstance(key, list | tuple) and any(class_of(item) is str for item in key)):
            raise refuse("indexing records with a", key)
        return words.select(self.words, key)

    def get_item(self, key: Traced) -> Traced:
        if (names := self._names(key)) is not None:
            return self._read(self._field(names))
        selection = self._select(key)
        if selection.is_view or selection.is_element:
            return self._with(words.view_of(self.words, selection), is_row=selection.is_element)
        order = selection.order(words.firsts(self.words))
        return self.gather(selection.shape, order, selection.source(), self.kind)

    def gather(
        self, shape: Sequence[Value], order: Sequence[int], source: Callable[..., Sequence[Value]], kind: type
    ) -> Records:
        """A new array, whose record at some index is the one at `source(*index)`."""
        result, size = allocate(np.empty, shape, order, self.dtype, kind), self.dtype.itemsize
        piece = words.piece_size(self.words, self.offset, size)
        old, new = (words.part(x.words, x.offset, words.unsigned(piece), [size // piece]) for x in (self, result))
        arrays.fill(new, lambda *at: arrays.load(old, [*source(*at[:-1]), at[-1]]))
        return result

    def set_item(self, key: Traced, value: Traced) -> None:
        arrays.require_writeable(self.words)
        if (names := self._names(key)) is not None:
            self._write(self._field(names), value)
        else:
            self.assign(self._select(key), value)

    def assign(self, selection: Selection, value: Traced) -> None:
        arrays.require_writeable(self.words)
        if isinstance(value, tuple) and selection.is_element:
            self._with(words.view_of(self.words, selection), is_row=True).assign_fields(value)
            return
        if not isinstance(value, Records) or len(value.extents) > len(selection.shape):
            raise refuse("assigning to records a", value)
        arrays.require_broadcast(value.extents, selection.shape)
        runs, pairs = _merged(_runs(self.dtype, value.dtype, self.offset, value.offset)), []
        for run in runs:
            piece = min(words.piece_size(x.words, *run) for x in (self, value))
            type, shape = words.unsigned(piece), [run.length // piece]
            target, source = (
                words.part(self.words, run.target, type, shape),
                words.part(value.words, run.source, type, shape),
            )
            pairs.append((target, arrays.copy(source) if runs[1:] else source))  # one run may overwrite another
        for target, source in pairs:
            words.scatter(target, selection, source)

    def assign_fields(self, values: tuple[Traced, ...]) -> None:
        if len(values) != len(_fields(self.dtype)):
            fail(
                ValueError,
                f"could not assign tuple of length {len(values)} to structure with {len(_fields(self.dtype))} fields.",
            )
        for position, value in enumerate(values):
            abstract.set_item(self, position, value)


def _entry(dtype: DType, name: str) -> tuple[DType, int]:
    """The dtype and the offset of the field with this name or title."""
    assert dtype.fields is not None
    return dtype.fields[name][:2]


def _fields(dtype: DType) -> list[tuple[DType, int]]:
    return [_entry(dtype, name) for name in dtype.names or ()]


def _runs(target: DType, source: DType, to: int, start: int) -> Iterator[Run]:
    """Fields go by position. The bytes between them may belong to fields that a view leaves out."""
    if target.names and len(target.names) == len(_fields(source)):
        for (new, i), (old, j) in zip(_fields(target), _fields(source), strict=True):
            yield from _runs(new, old, to + i, start + j)
    elif target == source and target.base.names is None:
        yield Run(to, start, target.itemsize)
    else:
        raise Unsupported("assigning records whose fields have other dtypes")


def _merged(runs: Iterator[Run]) -> list[Run]:
    merged: list[Run] = []
    for run in runs:
        last = merged[-1] if merged else None
        if last and run.target - last.target == run.source - last.source == last.length:
            merged[-1] = last._replace(length=last.length + run.length)
        else:
            merged.append(run)
    return merged


def is_structured(dtype: DType) -> bool:
    """Whether the dtype has fields, and holds no Python objects."""
    return bool(dtype.names and dtype.itemsize) and dtype.kind == "V" and not dtype.hasobject and not dtype.metadata


def allocate(
    make: Callable[..., object], shape: Sequence[Value], order: Sequence[int], dtype: DType, kind: type
) -> Records:
    """A new array from `np.empty` or `np.zeros`."""
    boxer, result, word = Boxer(), python_calls.Result(), words.word_for(dtype)
    origin = result.object(guards.Item(python_calls.RESULT, 0), kind)
    extents = [*shape, const(dtype.itemsize // word.itemsize)]
    made = result.array(guards.Item(python_calls.RESULT, 1), word, extents, [*order, len(shape)], packed=True)
    sizes = tuple(number(n, int) for n in shape)
    template = boxer.apply(record_words.new_records, make, sizes, tuple(order), dtype, word, kind)
    result.emit(boxer, template, make.__name__)
    return Records(made, dtype, kind, 0, origin)


@unwraps
def _unwrap(value: Any, path: guards.Path) -> Records | None:
    cls, inputs = type(value), current().inputs
    if not is_among(cls, _CLASSES) or not is_structured(value.dtype):
        return None
    dtype = copy.deepcopy(value.dtype)
    candidates = (record_words.ToWords(dtype, words.word_for(dtype, alignment)) for alignment in (8, 4, 2, 1))
    convert = next((convert for convert in candidates if guards.leaf_of(convert(value))), None)
    if convert is None or (cls is np.recarray and vars(value)):
        return None
    inputs.guard(guards.TypeIs(path, cls))
    inputs.guard(guards.Equals(guards.Attribute(path, "dtype"), value.dtype))
    if cls is np.recarray:  # an attribute of its own would hide a field
        inputs.guard(guards.Length(guards.Attribute(path, "__dict__"), 0))
    source = guards.Converted(path, convert)
    inputs.hints.fixed.add((source, value.ndim))  # the width of a record
    unboxed = inputs.unbox(convert(value), source, abi.Array(convert.word, value.ndim + 1))
    origin = None if issubclass(cls, np.void) else inputs.handle(value, path)
    return Records(arrays.as_ndarray(unboxed), dtype, cls, 0, origin)
