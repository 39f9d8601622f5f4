# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""The forms of lists whose length is known only at run time, and of their items."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable
from dataclasses import dataclass, replace

from jitcore.ir.types import I64, ScalarType
from jitcore.ir.values import EXTENT, Value, Var, dense
from jitcore.trace.control.join_types import (
    NOTHING,
    ArrayJoin,
    Fixed,
    JoinType,
    Make,
    NodeJoin,
    NumberJoin,
    UnionJoin,
    general,
    join,
    leaf_types,
    opened,
)
from jitcore.trace.core.context import current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Columns, Container, Items, ListValue, StoredList
from jitcore.trace.core.untyped import Traced
from jitcore.trace.core.value_tree import ALWAYS, predates
from jitcore.trace.core.values import is_static
from jitcore.trace.lists import growable, in_memory


@dataclass(frozen=True)
class ColumnsJoin(JoinType):
    element: JoinType

    def key(self) -> Hashable:
        return Items

    def merge(self, other: JoinType) -> JoinType:
        element = self.element
        for form in other.children if isinstance(other, NodeJoin) else [other.element]:  # type: ignore[attr-defined]
            element = join(element, as_element(form))
        return ColumnsJoin(element)

    def leaves(self, value: Traced) -> list[Value]:
        items = growable.to_columns(value, self.element)
        return [items.count, items.arrays[0].array.shape[0], *items.arrays]

    def rebuild(self, make: Make) -> Traced:
        count, capacity = make(I64, EXTENT), make(I64, EXTENT)
        arrays = tuple(make(dense(type, [capacity]), None) for type in column_types(self.element))
        return Columns(self.element, arrays, count)


@dataclass(frozen=True)
class StoredJoin(JoinType):
    """A list that lives in memory."""

    allocation_sites: frozenset[Hashable]

    def key(self) -> Hashable:
        return StoredList

    def merge(self, other: StoredJoin) -> JoinType:
        return StoredJoin(self.allocation_sites | other.allocation_sites)

    def leaves(self, value: Traced) -> list[Value]:
        return [value.header]

    def rebuild(self, make: Make) -> Traced:
        return in_memory.behind(make(in_memory.header_type(self.allocation_sites), None), self.allocation_sites)


def as_element(form: JoinType, time: int = 0) -> JoinType:
    """The form in which a growing list keeps such values. It depends on no value made after `time`."""
    if isinstance(form, Fixed) and isinstance(form.value, Container) and not isinstance(form.value, StoredList):
        if form.value.path is not None:
            raise Unsupported("a caller's object in a list that grows or is indexed at run time", "use arrays")
        if not isinstance(form.value, ListValue):
            current().freeze(form.value)
        form = opened(form.value, Fixed, ALWAYS, set())
    form = general(form)
    if isinstance(form, ArrayJoin):
        shape, strides = (
            tuple(x if x is not None and predates(x, time) else None for x in xs) for xs in (form.shape, form.strides)
        )
        return replace(form, shape=shape, strides=strides)
    if isinstance(form, UnionJoin):
        return functools.reduce(join, (as_element(option, time) for option in form.options))
    if isinstance(form, NodeJoin):
        if form.label[0] is ListValue:
            in_memory.request(form.allocation_sites)
        inner = replace(form, children=tuple(as_element(child, time) for child in form.children))
        if issubclass(form.label[0], Container):
            # Each read gives a copy. Even one of unknown origin needs a mark, so that a change to it is noticed.
            inner = replace(inner, allocation_sites=form.allocation_sites | {form.label})
            current().freeze(inner.rebuild(lambda type, declared: Var(type)))
        return inner
    if isinstance(form, NumberJoin | StoredJoin) or form == NOTHING:
        return form
    if isinstance(form, Fixed) and is_static(form.value):
        return form
    raise Unsupported("a list of strings or other objects that grows or is indexed at run time", "keep numbers in it")


def column_types(element: JoinType) -> list[ScalarType]:
    """An array in a list takes two integer columns. There is always one column, whose extent is the capacity."""
    words = ([type] if isinstance(type, ScalarType) else [I64, I64] for type in leaf_types(element))
    return list(itertools.chain.from_iterable(words)) or [I64]
