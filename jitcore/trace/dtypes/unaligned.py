"""Views of a field that is not aligned, as in most packed records.

Indexing and assignment go to the records' memory. NumPy's functions get a copy, which is fused into them, and which
is stored back if they write to it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jitcore.ir.analysis.aliasing import accesses_in, origins
from jitcore.ir.types import I64, ArrayType, DType, ScalarType
from jitcore.ir.values import Value
from jitcore.runtime.calling import record_words
from jitcore.runtime.calling.sites import Template
from jitcore.trace.boundary.boxing import Boxer
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Container
from jitcore.trace.core.value_tree import NEVER, held, take_apart
from jitcore.trace.core.values import (
    Array,
    Keywords,
    Operand,
    Traced,
    element_type,
    is_among,
    is_number,
    is_operand,
    number,
)
from jitcore.trace.core.wrappers import DECLINED, as_arrays, overrides, wrappers_in
from jitcore.trace.dtypes import base, words
from jitcore.trace.dtypes.base import ArrayLike
from jitcore.trace.dtypes.dates import Dates, assigned_ticks, is_date
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import walk
from jitcore.trace.numpy.core.subscripts import Selection
from jitcore.trace.numpy.elementwise import error_modes

_ABOUT_MEMORY = (np.shares_memory, np.may_share_memory, np.lib.array_utils.byte_bounds)


def stored_type(dtype: DType) -> ScalarType:
    return I64 if is_date(dtype) else element_type(dtype)


def typed(x: Operand, dtype: DType) -> Traced:
    """What is stored as `x`, as the user's code sees it."""
    return Dates(x, dtype) if is_date(dtype) else x


@dataclass(eq=False)
class Unaligned(ArrayLike):
    """The last axis of `pieces` runs through one element."""

    pieces: Array
    dtype: DType

    @property
    def cls(self) -> type:
        return np.ndarray

    @property
    def label(self) -> DType:
        return self.dtype

    @property
    def parts(self) -> tuple[Traced, ...]:
        return (self.pieces,)

    @classmethod
    def from_parts(cls, label: DType, parts: Sequence[Any]) -> Self:
        return cls(parts[0], label)

    @property
    def view(self) -> Array:
        return self.pieces

    @property
    def extents(self) -> Sequence[Value]:
        return self.pieces.extents[:-1]

    def box(self, boxer: Boxer) -> Template:
        return boxer.apply(record_words.from_words, self.pieces, 0, self.dtype, np.ndarray)

    def as_array(self) -> Traced:
        return self._gather(self.extents, lambda *at: at, words.record_order(self.pieces))

    def _gather(self, shape: Sequence[Value], source: Callable[..., Sequence[Value]], order: Sequence[int]) -> Traced:
        copy = arrays.generate(stored_type(self.dtype).dtype, shape, lambda *at: self._load(source(*at)), order)
        return typed(copy, self.dtype)

    def _load(self, index: Sequence[Value]) -> Value:
        return words.load(self.pieces, index, stored_type(self.dtype))

    def row(self, i: Value) -> Traced:
        if len(self.extents) == 1:
            return typed(number(self._load([i])), self.dtype)
        return Unaligned(words.row_of(self.pieces, i), self.dtype)

    def get_item(self, key: Traced) -> Traced:
        selection = words.select(self.pieces, key)
        if selection.is_element:
            return typed(number(self._load(selection.starts)), self.dtype)
        if selection.is_view:
            return Unaligned(words.view_of(self.pieces, selection), self.dtype)
        source, order = selection.source(), selection.order(words.firsts(self.pieces))
        return self._gather(selection.shape, source, order)

    def set_item(self, key: Traced, value: Traced) -> None:
        arrays.require_writeable(self.pieces)
        selection, type = words.select(self.pieces, key), stored_type(self.dtype)
        value = assigned_ticks(value, self.dtype) if is_date(self.dtype) else as_arrays(value)
        source = value if is_operand(value) else arrays.asarray(value, type.dtype)
        if len(arrays.extents_of(source)) > len(selection.shape):
            raise Unsupported("assigning an array with more axes than its destination")
        arrays.require_broadcast(arrays.extents_of(source), selection.shape)
        checked = is_number(source) and not selection.advanced
        self._store(selection, arrays.reader(source, selection.shape, type, checked=checked))
        error_modes.check_store(type.dtype, source)

    def _store(self, selection: Selection, element: arrays.Element) -> None:
        shape, target = selection.shape, selection.source()
        order = selection.order(words.firsts(self.pieces), advanced_in_c_order=True)
        values = arrays.result(stored_type(self.dtype).dtype, shape, element, order)  # all are read before any write
        read = arrays.reader(values, shape)

        def store(*at: Value) -> None:
            words.store(read(*at), self.pieces, target(*at))

        walk(shape, order, store) if selection.distinct else builder().serial_nest(shape, store)

    def truth(self) -> Traced:
        return number(abstract.truth(self.as_array()), bool)

    def binary(self, name: str, x: Traced, y: Traced) -> Traced:
        return abstract.binary(name, *(self.as_array() if z is self else z for z in (x, y)))


@overrides
def _on_copies(function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
    fields = [x for x in wrappers_in([*args, *keywords.values()]) if isinstance(x, Unaligned)]
    if not fields:
        return DECLINED
    if is_among(function, _ABOUT_MEMORY):
        raise refuse(f"{function.__name__} of an unaligned", fields[0])
    only_converts = (function is np.asarray or function is np.asanyarray) and len(args) == 1 and not keywords
    if only_converts and args[0] is fields[0]:
        return args[0]
    dtype = base.requested_dtype(function, args, keywords) if function is np.ndarray.view else None
    if dtype is not None and dtype.itemsize == fields[0].dtype.itemsize and stored_type(dtype).kind in "iuf":
        return Unaligned(fields[0].pieces.viewed(fields[0].pieces.value), dtype)
    copies, region = {field: field.as_array() for field in fields}, builder().region
    start = len(region.ops)

    def replaced(x: Traced) -> Traced:
        if isinstance(x, Unaligned):
            return copies[x]
        return type(x)(map(replaced, x)) if type(x) is tuple or type(x) is list else x

    result = base.call(function, list(map(replaced, args)), {name: replaced(x) for name, x in keywords.items()})
    written = set(origins(access.array for access in accesses_in(region.ops[start:]) if access.writes))
    changed = {field: copy for field, copy in copies.items() if not written.isdisjoint(_arrays_in(copy))}
    result = next((field for field, copy in changed.items() if copy is result), result)
    if not set(origins(_arrays_in(result))).isdisjoint(_arrays_in(tuple(copies.values()))):
        raise Unsupported(f"{function.__name__} of a field that is not aligned", "give the dtype align=True")
    for field, copy in changed.items():
        field.set_item(..., copy)
    return result


def _arrays_in(x: Traced) -> Iterator[Value]:
    for part in held(x, NEVER):
        if isinstance(part, Value):
            yield from [part] if isinstance(part.type, ArrayType) else []
        elif not (isinstance(x, Container) and (contents := take_apart(x))):
            raise refuse("a function of an unaligned field that gives a", x)
        else:
            yield from _arrays_in(tuple(contents[1]))
