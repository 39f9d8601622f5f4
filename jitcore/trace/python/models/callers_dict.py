"""A dict of the caller's that is large, or gets keys at run time. Its keys and values arrive as two lists."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from jitcore.runtime.calling import bulk
from jitcore.trace.core.models import Export
from jitcore.trace.python.models.dicts import Dict
from jitcore.trace.python.models.hash_table import Table
from jitcore.trace.python.models.primitives import (
    ask_for_index,
    hash_code,
    is_surely_same,
    publish_export,
    require_statically,
)


class CallersDict(Dict):
    export = Export(bulk.assign_items, ("_original", "_keys", "_written", "_values"))

    def __init__(self, original: dict[Any, Any], keys: list[Any], values: list[Any], is_indexed: bool) -> None:
        Table.__init__(self)
        self._original, self._keys, self._values, self._size = original, keys, values, len(keys)
        self._written = np.zeros(len(keys) + 1, np.bool_)
        self._latest: tuple[Any, int] | None = None  # the key that an iteration has got to, and its entry
        self._is_indexed = is_indexed
        if is_indexed:
            self._codes = [hash_code(key) for key in keys]
            self._index()

    def _search(self, key: Hashable, code: int) -> tuple[int, int]:
        if not self._is_indexed:
            ask_for_index(self._original)
        return Table._search(self, key, code)

    def _find(self, key: Hashable) -> int:
        """`for key in table: table[key]` needs no search."""
        latest = self._latest
        return latest[1] if is_surely_same(latest, key) and latest else Table._find(self, key)

    def _put(self, key: Hashable, value: Any) -> int:
        entry = Table._put(self, key, value)
        if entry == len(self._written):
            self._written = np.concatenate((self._written, np.zeros(entry, np.bool_)))
        self._written[entry] = True
        publish_export(self)
        return entry

    def _entries(self) -> Iterator[int]:
        size, arrivals = self._size, self._arrivals
        for entry in range(size):
            yield entry
            self._require_unchanged(size, arrivals)

    def __iter__(self) -> Iterator[Any]:
        for entry in self._entries():
            key = self._keys[entry]
            self._latest = key, entry
            yield key
            self._latest = None

    def _remove(self, entry: int) -> None:
        require_statically(False, "removing keys from a large dict of the caller's", "make a new dict")

    def clear(self) -> None:
        self._remove(0)
