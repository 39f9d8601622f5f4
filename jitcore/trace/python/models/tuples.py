"""Tuples whose length is known only at run time, as those of `zip(*rows)` are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from jitcore.trace.core.models import Export, Model
from jitcore.trace.python.models.primitives import leave_to_python, require_statically


class Tuple(Model):
    stands_for = tuple
    export = Export(tuple, ("_items",))

    def __init__(self, items: list[Any]) -> None:
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, key: int | slice) -> Any:
        return Tuple(self._items[key]) if isinstance(key, slice) else self._items[key]

    def __contains__(self, item: Any) -> bool:
        return item in self._items

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)


def transposed(rows: list[Any]) -> Iterator[Tuple]:
    if not rows:
        leave_to_python("zip(*rows) has no rows, and so no columns")
    if isinstance(rows[0], tuple):
        return iter(tuple(Tuple([row[k] for row in rows]) for k in range(len(rows[0]))))
    require_statically(
        isinstance(rows[0], list), "zip(*rows) on rows that are not tuples or lists", "transpose an array"
    )
    return _columns(list(rows))


def _columns(rows: list[Any]) -> Iterator[Tuple]:
    """Yield each column when its turn comes, since the loop may change the rows."""
    k = 0
    while True:
        column = []
        for row in rows:
            if k >= len(row):
                return
            column.append(row[k])
        yield Tuple(column)
        k += 1
