"""Joining, comparing and searching text, given as arrays of code points."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

NEVER_OVERFLOWS = True

Codes = NDArray[Any]

NOT_FOUND = -1
_MOST_IN_USE = 2**32 - 1


def joined(buffer: Codes, a: Codes, b: Codes) -> Codes:
    """A buffer that holds `a + b` from its second element on. Its first says how much is in use.

    If `buffer` has room, it starts with `a`. Unless something has been added to that since, `b` is added in place.
    """
    start = len(a) + 1
    end = start + len(b)
    if end > len(buffer) or buffer[0] != start:
        buffer = np.empty(2 * end, a.dtype)
        buffer[1:start] = a
    buffer[start:end] = b
    buffer[0] = min(end, _MOST_IN_USE)
    return buffer


def equal(a: Codes, b: Codes) -> bool:
    return len(a) == len(b) and _is_at(a, b, 0)


def order(a: Codes, b: Codes) -> int:
    """A number that compares with zero as `a` does with `b`."""
    for k in range(min(len(a), len(b))):
        if a[k] != b[k]:
            return int(a[k]) - int(b[k])
    return len(a) - len(b)


def _is_at(text: Codes, part: Codes, position: int) -> bool:
    for k in range(len(part)):  # noqa: SIM110 - a loop takes less tracing than a generator
        if text[position + k] != part[k]:
            return False
    return True


def _window(text: Codes, start: int | None, end: int | None) -> tuple[int, int]:
    """As for a slice, except that the start may lie past the end. Not even an empty string is found there."""
    first = 0 if start is None else max(start + len(text), 0) if start < 0 else min(start, len(text) + 1)
    return first, len(text[:end])


def startswith(text: Codes, part: Codes, start: int | None = None, end: int | None = None) -> bool:
    first, stop = _window(text, start, end)
    return stop - first >= len(part) and _is_at(text, part, first)


def endswith(text: Codes, part: Codes, start: int | None = None, end: int | None = None) -> bool:
    first, stop = _window(text, start, end)
    return stop - first >= len(part) and _is_at(text, part, stop - len(part))


def find(text: Codes, part: Codes, start: int | None = None, end: int | None = None) -> int:
    first, stop = _window(text, start, end)
    for position in range(first, stop - len(part) + 1):
        if _is_at(text, part, position):
            return position
    return NOT_FOUND


def rfind(text: Codes, part: Codes, start: int | None = None, end: int | None = None) -> int:
    first, stop = _window(text, start, end)
    for position in range(stop - len(part), first - 1, -1):
        if _is_at(text, part, position):
            return position
    return NOT_FOUND


def index(text: Codes, part: Codes, start: int | None = None, end: int | None = None) -> int:
    return _found(find(text, part, start, end))


def rindex(text: Codes, part: Codes, start: int | None = None, end: int | None = None) -> int:
    return _found(rfind(text, part, start, end))


def _found(position: int) -> int:
    if position == NOT_FOUND:
        raise ValueError("substring not found")
    return position


def count(text: Codes, part: Codes, start: int | None = None, end: int | None = None) -> int:
    """Occurrences do not overlap."""
    first, stop = _window(text, start, end)
    found, free = 0, first
    for position in range(first, stop - len(part) + 1):
        if position >= free and _is_at(text, part, position):
            found, free = found + 1, position + len(part)
    return found
