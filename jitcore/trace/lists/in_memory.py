"""Lists that live in memory, so that they can be the items of other lists, as the rows of a table are.

Such a list is a header that holds its length, its capacity, its identity and its pinned columns. All lists from one
allocation site share a join type for their items, which the hints keep. When that has to widen, tracing starts again.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from jitcore.ir import ops
from jitcore.ir.types import I64, ArrayType
from jitcore.ir.values import EXTENT, TRUE, ZERO, Value, Var, const, dense
from jitcore.trace.control import join_types
from jitcore.trace.control.join_types import NOTHING, JoinType, Make
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.signals import Retrace
from jitcore.trace.core.slots import Columns, Items, ListValue, Slot, StoredList, now
from jitcore.trace.core.value_tree import NEVER
from jitcore.trace.core.values import Traced
from jitcore.trace.lists import elements, growable

_COUNT, _CAPACITY, _IDENTITY, _PINS = range(4)


class _InMemory(StoredList):
    @property
    def slot(self) -> Slot:  # type: ignore[override]
        b, element = builder(), _element(self.allocation_sites)
        count, capacity = b.load(self.header, [_COUNT]), b.load(self.header, [_CAPACITY])
        assert isinstance(count, Var) and isinstance(capacity, Var)
        count.declared = capacity.declared = EXTENT
        arrays = []
        for k, type in enumerate(elements.column_types(element)):
            words = [b.load(self.header, [_PINS + 2 * k + half]) for half in range(2)]
            arrays.append(b.emit(ops.UNPIN, [*words, self.header], [dense(type, [capacity])]).result)
        return Slot(Columns(element, tuple(arrays), count), now())

    def load_identity(self) -> Value:
        return builder().load(self.header, [_IDENTITY])

    def store(self, contents: Items | Columns, moved: Value = TRUE) -> None:
        b, new = builder(), growable.to_columns(contents, _element(self.allocation_sites))
        _element(self.allocation_sites, new.element)
        new = growable.from_start(new)

        def pin() -> None:
            b.store(new.arrays[0].array.shape[0], self.header, [_CAPACITY])
            for k, array in enumerate(new.arrays):
                first = _PINS + 2 * k
                words = b.emit(ops.PIN, [array, self.header, const(first)], [I64, I64]).results
                for position, word in enumerate(words, first):
                    b.store(word, self.header, [position])

        b.store(new.count, self.header, [_COUNT])
        b.branch(moved, pin)


@dataclass(frozen=True)
class StoredJoin(JoinType):
    """A list that lives in memory."""

    allocation_sites: frozenset[Hashable]
    is_address = True

    def key(self) -> Hashable:
        return StoredList

    def merge(self, other: JoinType) -> JoinType:
        assert isinstance(other, StoredJoin)
        return StoredJoin(self.allocation_sites | other.allocation_sites)

    def leaves(self, value: Traced) -> list[Value]:
        assert isinstance(value, StoredList)
        return [value.header]

    def rebuild(self, make: Make) -> StoredList:
        return _InMemory(make(_header_type(self.allocation_sites), None), self.allocation_sites)

    def row_type(self) -> JoinType:
        return _element(self.allocation_sites)


join_types.stored_type.implementation(StoredJoin)


def _element(allocation_sites: frozenset[Hashable], *wanted: JoinType) -> JoinType:
    """The type of the items of lists from these sites, which must all agree and cover `wanted`."""
    stored = current().hints.stored
    element: JoinType = NOTHING
    for joined in (*(stored[site] for site in allocation_sites), *(elements.as_element(x, NEVER) for x in wanted)):
        element = join_types.join(element, joined)
    if any(stored[site] != element for site in allocation_sites):
        stored.update(dict.fromkeys(allocation_sites, element))
        raise Retrace
    return element


def _header_type(allocation_sites: frozenset[Hashable]) -> ArrayType:
    return dense(I64, [const(_PINS + 2 * len(elements.column_types(_element(allocation_sites))))])


def move_to_memory(x: ListValue) -> StoredList:
    b = builder()
    stored = _InMemory(b.alloc(_header_type(x.allocation_sites)), x.allocation_sites)
    b.store(ZERO if x.identity is None else x.identity, stored.header, [_IDENTITY])
    stored.store(x.contents)
    return stored
