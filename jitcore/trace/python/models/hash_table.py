"""The hash table behind the models of dicts and sets."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from jitcore.trace.core.models import Model
from jitcore.trace.python.models.primitives import hash_code, leave_to_python, note_search

NEVER_OVERFLOWS = True

NONE = -1  # in place of an entry's number, or of the code of an entry that was removed
_FIRST_SLOTS = 8


class Table(Model):
    """Entries are kept in the order of their arrival, and found through slots that are at most half full."""

    def __init__(self) -> None:
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._codes: list[int] = []
        self._slots = np.full(_FIRST_SLOTS, NONE)
        self._size = self._arrivals = 0
        self._has_lost_entries = False  # in most programs a constant, which spares compiling what deals with that

    def _search(self, key: Hashable, code: int) -> tuple[int, int]:
        """The key's slot and entry, or else a free slot and NONE."""
        mask = len(self._slots) - 1
        slot = code & mask
        while True:
            entry = int(self._slots[slot])
            if entry < 0 or (self._codes[entry] == code and self._keys[entry] == key):
                break
            slot = (slot + 1) & mask
        return slot, entry

    def _find(self, key: Hashable) -> int:
        note_search()
        return self._search(key, hash_code(key))[1]

    def _put(self, key: Hashable, value: Any) -> int:
        """Store the value under the key, and give the number of its entry."""
        code = hash_code(key)
        slot, entry = self._search(key, code)
        if entry >= 0:
            self._values[entry] = value
            return entry
        self._slots[slot] = len(self._keys)
        self._keys.append(key)
        self._values.append(value)
        self._codes.append(code)
        self._size += 1
        self._arrivals += 1
        if 2 * len(self._keys) > len(self._slots):
            if self._has_lost_entries:
                self._compact()
            self._index()
        return len(self._keys) - 1

    def _remove(self, entry: int) -> None:
        """Leave a tombstone: the slot stays taken, so that searches still probe the slots after it."""
        self._codes[entry] = NONE
        self._size -= 1
        self._has_lost_entries = True

    def _compact(self) -> None:
        kept = 0
        for entry in range(len(self._keys)):
            if self._codes[entry] != NONE:
                self._keys[kept], self._values[kept] = self._keys[entry], self._values[entry]
                self._codes[kept] = self._codes[entry]
                kept += 1
        while len(self._keys) > self._size:
            for column in (self._keys, self._values, self._codes):
                column.pop()

    def _index(self) -> None:
        # NumPy's shift has no check for overflow, at which Python could not take over.
        slots = np.full(max(_FIRST_SLOTS, int(np.left_shift(1, (3 * len(self._keys)).bit_length()))), NONE)
        for entry in range(len(self._codes)):
            slot = self._codes[entry] & (len(slots) - 1)
            while slots[slot] != NONE:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot] = entry
        self._slots = slots

    def _require_unchanged(self, size: int, arrivals: int) -> None:
        if self._size != size:
            raise RuntimeError("a dict or set changed size during iteration")
        if self._arrivals != arrivals:
            leave_to_python("the keys of a dict or set change while it is iterated")

    def _entries(self) -> Iterator[int]:
        size, arrivals = self._size, self._arrivals
        for entry in range(len(self._codes)):
            if self._codes[entry] != NONE:
                yield entry
                self._require_unchanged(size, arrivals)

    def clear(self) -> None:
        for column in (self._keys, self._values, self._codes):
            column.clear()
        self._slots, self._size = np.full(_FIRST_SLOTS, NONE), 0

    def __len__(self) -> int:
        return self._size

    def __contains__(self, key: Hashable) -> bool:
        return self._find(key) >= 0
