"""`heapq` and `bisect`. Items move as they do there, because the order of the list can be seen."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

NEVER_OVERFLOWS = True

Key = Callable[[Any], Any] | None


def _rise(heap: list[Any], item: Any, position: int, top: int) -> None:
    while position > top and item < heap[(position - 1) >> 1]:
        heap[position] = heap[(position - 1) >> 1]
        position = (position - 1) >> 1
    heap[position] = item


def _settle(heap: list[Any], item: Any, top: int) -> None:
    """Put the item in place of the one at `top`. The gap goes all the way down, and the item rises from there."""
    gap = top
    while 2 * gap + 1 < len(heap):
        child = 2 * gap + 1
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[gap] = heap[child]
        gap = child
    _rise(heap, item, gap, top)


def heappush(heap: list[Any], item: Any, /) -> None:
    heap.append(item)
    _rise(heap, item, len(heap) - 1, 0)


def heapreplace(heap: list[Any], item: Any, /) -> Any:
    smallest = heap[0]
    _settle(heap, item, 0)
    return smallest


def heappop(heap: list[Any], /) -> Any:
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


def heappushpop(heap: list[Any], item: Any, /) -> Any:
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap: list[Any], /) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _settle(heap, heap[top], top)


def bisect_left(a: Sequence[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Key = None) -> int:
    return _first(a, lambda item: not (item if key is None else key(item)) < x, lo, hi)


def bisect_right(a: Sequence[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Key = None) -> int:
    return _first(a, lambda item: x < (item if key is None else key(item)), lo, hi)


def _first(items: Sequence[Any], is_beyond: Callable[[Any], bool], start: int, stop: int | None) -> int:
    low = operator.index(start)
    high = len(items) if stop is None or stop == -1 else operator.index(stop)
    if low < 0:
        raise ValueError("lo must be non-negative")
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if is_beyond(items[middle]) else (middle + 1, high)
    return low


def insort_left(a: list[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Key = None) -> None:
    a.insert(bisect_left(a, x if key is None else key(x), lo, hi, key=key), x)


def insort_right(a: list[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Key = None) -> None:
    a.insert(bisect_right(a, x if key is None else key(x), lo, hi, key=key), x)
