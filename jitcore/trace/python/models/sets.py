"""`set`.

Python iterates a set in the order of its own hash table, and a program's results can depend on that. The order can be
found only for a set that got all its items one by one and lost none, by making the same set in Python.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from jitcore.runtime.calling import container_helpers
from jitcore.trace.core.models import Export
from jitcore.trace.python.models.hash_table import Table
from jitcore.trace.python.models.primitives import require_statically


class Set(Table):
    stands_for = set
    export = Export(container_helpers.set_of_table, ("_keys", "_codes"))

    def __init__(self, iterable: Iterable[Any] = (), /) -> None:
        Table.__init__(self)
        self._has_known_order = True
        self.update(iterable)

    def add(self, item: Hashable, /) -> None:
        self._put(item, None)

    def update(self, *others: Iterable[Any]) -> None:
        for other in others:
            if isinstance(other, (set, frozenset, dict)):  # Python makes room for all of these at once
                self._has_known_order = False
            for item in in_any_order(other):
                self._put(item, None)

    def discard(self, item: Hashable, /) -> None:
        self._has_known_order = False
        if (entry := self._find(item)) >= 0:
            self._remove(entry)

    def remove(self, item: Hashable, /) -> None:
        if item not in self:
            raise KeyError(item)
        self.discard(item)

    def copy(self) -> Set:
        return Set(self)

    def _members(self) -> Iterator[Any]:
        for entry in self._entries():
            yield self._keys[entry]

    def __iter__(self) -> Iterator[Any]:
        what = "the order of a set that has lost items or was made from another"
        require_statically(self._has_known_order, what, "iterate over sorted() of it")
        size, arrivals = self._size, self._arrivals
        for entry in container_helpers.set_order(self._keys):
            yield self._keys[entry]
            self._require_unchanged(size, arrivals)

    def union(self, *others: Iterable[Any]) -> Set:
        result = self.copy()
        result.update(*others)
        return result

    def difference(self, *others: Iterable[Any]) -> Set:
        result = self.copy()
        for other in others:
            for item in in_any_order(other):
                result.discard(item)
        return result

    def __and__(self, other: Any) -> Any:
        if not isinstance(other, set):
            return NotImplemented
        result = Set()
        result._has_known_order = False
        # Of two equal items, such as 1 and 1.0, Python keeps the one from the smaller set.
        if len(other) > len(self):
            result.update(item for item in self._members() if item in other)
        else:
            result.update(item for item in in_any_order(other) if item in self)
        return result

    def __or__(self, other: Any) -> Any:
        return self.union(other) if isinstance(other, set) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return self.difference(other) if isinstance(other, set) else NotImplemented

    def __ior__(self, other: Any) -> Any:
        if not isinstance(other, set):
            return NotImplemented
        self.update(other)
        return self

    def __isub__(self, other: Any) -> Any:
        if not isinstance(other, set):
            return NotImplemented
        for item in list(in_any_order(other)):
            self.discard(item)
        return self

    def __iand__(self, other: Any) -> Any:
        if not isinstance(other, set):
            return NotImplemented
        common = self & other
        self.clear()
        self.update(common)
        return self

    def __le__(self, other: Any) -> Any:
        return all(item in other for item in self._members()) if isinstance(other, set) else NotImplemented

    def __eq__(self, other: Any) -> Any:
        return len(self) == len(other) and self <= other if isinstance(other, set) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return not self == other if isinstance(other, set) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return all(item in self for item in in_any_order(other)) if isinstance(other, set) else NotImplemented

    def intersection(self, *others: Iterable[Any]) -> Any:
        result = self
        for other in others:
            result = result._common(other)
        return result if others else self.copy()

    def _common(self, other: Iterable[Any]) -> Any:
        if isinstance(other, (set, frozenset)):
            return self & Set(other)
        return Set(item for item in other if item in self)

    def issubset(self, other: Iterable[Any], /) -> Any:
        return self <= Set(other)

    def isdisjoint(self, other: Iterable[Any], /) -> bool:
        return not any(item in self for item in in_any_order(other))


def in_any_order(iterable: Any) -> Any:
    """The iterable's items, for a use that does not depend on their order."""
    return iterable._members() if isinstance(iterable, set) else iterable  # type: ignore[attr-defined]
