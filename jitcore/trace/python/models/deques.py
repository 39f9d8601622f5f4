"""`collections.deque`, as a ring in a list."""

from __future__ import annotations

import collections
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from jitcore.runtime.calling import container_helpers
from jitcore.trace.core.models import Export, Model

NEVER_OVERFLOWS = True


class Deque(Model):
    stands_for = collections.deque
    export = Export(container_helpers.deque_of_ring, ("_ring", "_first", "_count", "maxlen"))

    def __init__(self, iterable: Iterable[Any] = (), maxlen: int | None = None) -> None:
        if maxlen is not None and not isinstance(maxlen, int):
            raise TypeError("an integer is required")
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        self._ring: list[Any] = []  # its length is 0 or a power of two
        self._first = self._count = self._changes = 0
        self.maxlen = None if maxlen is None else int(maxlen)
        self.extend(iterable)

    def _place(self, offset: int) -> int:
        return (self._first + offset) & (len(self._ring) - 1)

    def _make_room(self, filler: Any) -> None:
        """Count one more item. A full ring is doubled by appending it to itself, which keeps the items in order."""
        self._changes += 1
        if not self._ring:
            self._ring.append(filler)
        elif self._count == len(self._ring):
            self._ring.extend(self._ring)
        self._count += 1

    def append(self, item: Any, /) -> None:
        self._make_room(item)
        self._ring[self._place(self._count - 1)] = item
        if self.maxlen is not None and self._count > self.maxlen:
            self.popleft()

    def appendleft(self, item: Any, /) -> None:
        self._make_room(item)
        self._first = self._place(-1)
        self._ring[self._first] = item
        if self.maxlen is not None and self._count > self.maxlen:
            self.pop()

    def pop(self) -> Any:
        if not self._count:
            raise IndexError("pop from an empty deque")
        self._count -= 1
        self._changes += 1
        return self._ring[self._place(self._count)]

    def popleft(self) -> Any:
        if not self._count:
            raise IndexError("pop from an empty deque")
        item = self._ring[self._first]
        self._first = self._place(1)
        self._count -= 1
        self._changes += 1
        return item

    def extend(self, iterable: Iterable[Any], /) -> None:
        for item in list(self) if iterable is self else iterable:
            self.append(item)

    def extendleft(self, iterable: Iterable[Any], /) -> None:
        for item in list(self) if iterable is self else iterable:
            self.appendleft(item)

    def rotate(self, n: int = 1, /) -> None:
        turns = operator.index(n)
        if self._count > 1:
            self._changes += 1
            steps = turns % self._count
            for _ in range(min(steps, self._count - steps)):
                self.appendleft(self.pop()) if 2 * steps <= self._count else self.append(self.popleft())

    def clear(self) -> None:
        self._changes += self._count
        self._count = 0

    def copy(self) -> Deque:
        return Deque(self, self.maxlen)

    def _position(self, index: int) -> int:
        offset = operator.index(index)
        if not -self._count <= offset < self._count:
            raise IndexError("deque index out of range")
        return self._place(offset + self._count if offset < 0 else offset)

    def __getitem__(self, index: int) -> Any:
        return self._ring[self._position(index)]

    def __setitem__(self, index: int, item: Any) -> None:
        self._ring[self._position(index)] = item

    def __len__(self) -> int:
        return self._count

    def __contains__(self, item: Any) -> bool:
        return item in iter(self)

    def _require_unchanged(self, changes: int) -> None:
        if self._changes != changes:
            raise RuntimeError("deque mutated during iteration")

    def _forwards(self, count: int, changes: int) -> Iterator[Any]:
        for offset in range(count):
            self._require_unchanged(changes)
            yield self._ring[self._place(offset)]
        self._require_unchanged(changes)

    def _backwards(self, count: int, changes: int) -> Iterator[Any]:
        """Iterate in reverse. As in CPython, a change after the last item goes unnoticed in this direction."""
        for offset in range(count - 1, -1, -1):
            self._require_unchanged(changes)
            yield self._ring[self._place(offset)]

    def __iter__(self) -> Iterator[Any]:
        return self._forwards(self._count, self._changes)

    def __reversed__(self) -> Iterator[Any]:
        return self._backwards(self._count, self._changes)
