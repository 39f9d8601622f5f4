"""What site templates call to turn containers and text into the arrays of compiled code, and back."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime.calling.sites import NeedsPython


def overwrite(target: list[Any] | dict[Any, Any], contents: Any) -> None:
    target.clear()
    target.extend(contents) if isinstance(target, list) else target.update(contents)


def compare(name: str, left: list[Any], right: list[Any]) -> bool:
    return bool(getattr(operator, name)(left, right))


def sorting_order(ranks: list[Any], reverse: bool) -> NDArray[np.int64]:
    return np.array(sorted(range(len(ranks)), key=ranks.__getitem__, reverse=reverse), np.int64)


def set_order(items: list[Any]) -> NDArray[np.int64]:
    """The positions of distinct items, in the order of a set that gets them one by one."""
    positions = {item: position for position, item in enumerate(items)}
    return np.array([positions[item] for item in set(items)], np.int64)


def replay_set(history: tuple[tuple[Any, ...], ...]) -> set[Any]:
    """Each step is the name of a method and its operands. Where that gives a set, the next step applies to that."""
    items: set[Any] = set()
    for name, *operands in history:
        result = vars(set)[name](items, *(set_operand(kind, x) for kind, x in operands))
        items = result if isinstance(result, set) else items
    return items


def set_operand(kind: str, x: Any) -> Any:
    """A set makes room at once for the items of a set or a dict, which can change its order."""
    return replay_set(x) if kind == "set" else dict.fromkeys(x) if kind == "dict" else x


def deque_of_ring(ring: list[Any], first: int, count: int, maxlen: int | None) -> collections.deque[Any]:
    return collections.deque((ring[first:] + ring[:first])[:count], maxlen)


def set_of_table(keys: list[Any], codes: list[int]) -> set[Any]:
    """The set that a hash table holds. In every table, a negative code marks a removed entry."""
    return {key for key, code in zip(keys, codes, strict=True) if code >= 0}


def dict_of_table(keys: list[Any], values: list[Any], codes: list[int]) -> dict[Any, Any]:
    return {key: value for key, value, code in zip(keys, values, codes, strict=True) if code >= 0}


def counter_of_table(*table: list[Any]) -> collections.Counter[Any]:
    return collections.Counter(dict_of_table(*table))


def defaultdict_of_table(factory: Callable[[], Any] | None, *table: list[Any]) -> collections.defaultdict[Any, Any]:
    return collections.defaultdict(factory, dict_of_table(*table))


def number_array(items: list[Any], cls: type) -> NDArray[Any]:
    """A caller's list, of which the guards have seen only that it starts with numbers of this class."""
    if not set(map(type, items)) <= {cls}:
        raise NeedsPython("a list holds items of other types than it did before")
    try:
        return np.array(items, cls)
    except OverflowError:
        raise NeedsPython("a Python int needs more than 64 bits") from None


def numbers_again(items: list[Any], cls: type) -> tuple[bool, NDArray[Any]]:
    """Whether a list that another thread may be changing still fits an array of this class, and that array."""
    try:
        return True, number_array(items.copy(), cls)
    except NeedsPython:
        return False, np.empty(0, cls)


def code_points(text: str | bytes) -> NDArray[Any]:
    if isinstance(text, bytes):
        return np.frombuffer(text, np.uint8)
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def code_point_at(text: str, index: int) -> int:
    return ord(text[index])


def text_of(codes: NDArray[Any]) -> str | bytes:
    return codes.tobytes() if codes.itemsize == 1 else codes.tobytes().decode("utf-32-le", "surrogatepass")


def cut_text(text: str | bytes, ends: NDArray[np.int64]) -> list[str | bytes]:
    return [text[start:end] for start, end in itertools.pairwise([0, *ends.tolist()])]
