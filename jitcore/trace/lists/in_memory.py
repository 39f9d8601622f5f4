"""Lists that live in memory, so that they can be the items of other lists, as the rows of a table are.

Such a list is a header that holds its length, its capacity and its pinned columns. All lists from one expression
share a form for their items, which the hints keep. When that form has to widen, tracing starts again.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NoReturn

from jitcore.ir import ops
from jitcore.ir.types import I64, ArrayType
from jitcore.ir.values import EXTENT, TRUE, Value, Var, const, dense
from jitcore.trace.control import join_types, list_join_types
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import Columns, Items, ListValue, Slot, StoredList, now
from jitcore.trace.core.value_tree import NEVER
from jitcore.trace.lists import growable

_COUNT, _CAPACITY, _PINS = range(3)


class _InMemory(StoredList):
    @property
    def slot(self) -> Slot:  # type: ignore[override]
        b, element = builder(), _element(self.allocation_sites)
        words = [b.load(self.header, [k]) for k in range(_PINS + 2 * len(list_join_types.column_types(element)))]
        for word in words[:_PINS]:
            assert isinstance(word, Var)
            word.declared = EXTENT
        arrays = tuple(
            b.emit(ops.UNPIN, [*words[_PINS + 2 * k :][:2], self.header], [dense(type, [words[_CAPACITY]])]).result
            for k, type in enumerate(list_join_types.column_types(element))
        )
        return Slot(Columns(element, arrays, words[_COUNT]), now())

    def store(self, contents: Items | Columns, moved: Value = TRUE) -> None:
        b, new = builder(), growable.to_columns(contents, _element(self.allocation_sites))
        _element(self.allocation_sites, new.element)

        def pin() -> None:
            b.store(new.arrays[0].array.shape[0], self.header, [_CAPACITY])
            for k, array in enumerate(new.arrays):
                first = _PINS + 2 * k
                for position, word in enumerate(
                    b.emit(ops.PIN, [array, self.header, const(first)], [I64, I64]).results, first
                ):
                    b.store(word, self.header, [position])

        b.store(new.count, self.header, [_COUNT])
        b.branch(moved, pin)


def _element(allocation_sites: frozenset[Hashable], *wanted: join_types.JoinType) -> join_types.JoinType:
    """The form of the items of lists from these places, which must all agree and cover `wanted`."""
    stored = current().hints.stored
    element: join_types.JoinType = join_types.NOTHING
    for form in (
        *(stored[place] for place in allocation_sites),
        *(list_join_types.as_element(form, NEVER) for form in wanted),
    ):
        element = join_types.join(element, form)
    if any(stored[place] != element for place in allocation_sites):
        stored.update(dict.fromkeys(allocation_sites, element))
        raise Retrace
    return element


def element_of(form: list_join_types.StoredJoin) -> join_types.JoinType:
    return _element(form.allocation_sites)


def header_type(allocation_sites: frozenset[Hashable]) -> ArrayType:
    return dense(I64, [const(_PINS + 2 * len(list_join_types.column_types(_element(allocation_sites))))])


def behind(header: Value, allocation_sites: frozenset[Hashable]) -> StoredList:
    return _InMemory(header, allocation_sites)


def move_to_memory(x: ListValue) -> StoredList:
    stored = behind(builder().alloc(header_type(x.allocation_sites)), x.allocation_sites)
    stored.store(x.slot.value)
    return stored


def request(allocation_sites: frozenset[Hashable]) -> NoReturn:
    """Start again, with the lists from these places in memory."""
    stored = current().hints.stored
    if allocation_sites <= stored.keys():
        raise Unsupported("this list as an item of a list that grows", "copy it with list() first")
    stored.update(dict.fromkeys(allocation_sites - stored.keys(), join_types.NOTHING))
    raise Retrace
