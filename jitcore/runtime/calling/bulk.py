"""Steps that guards apply to all the items of a list at once, to copy a caller's collection into arrays.

A step raises where an item does not fit, which fails its guard. None runs any code of the user's. Native code has its
own version of the first three, and the ones here give the tracer its examples.
"""

from __future__ import annotations

import collections
import itertools
import operator
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime.calling import container_helpers, guards, sites

Indices = NDArray[np.int64]


class NoEntry:
    """The class of the marker for a key that a dict lacks."""


_NO_ENTRY = NoEntry()


def _require(condition: bool) -> None:
    if not condition:
        raise TypeError("the items are not alike")


def alike(items: list[Any], cls: type, length: int | None = None) -> list[Any]:
    """The list itself, if all its items have exactly this class. Tuples must also have this length."""
    _require(set(map(type, items)) <= {cls} and (length is None or set(map(len, items)) <= {length}))
    return items


def numbers(items: list[Any], cls: type, record: type | None = None, key: object = 0) -> NDArray[Any]:
    """An array of the items, which are numbers of this class, or of one field of these tuples or dicts."""
    values = items if record is None else parts(alike(items, record), key)
    return np.fromiter(alike(values, cls), cls, len(values))


class ArrayForm(NamedTuple):
    """What arrays have in common. An extent that is None may differ, and so may strides unless they are `dense`."""

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    order: tuple[int, ...]
    dense: bool
    writeable: bool

    def fits(self, array: NDArray[Any]) -> bool:
        leaf = guards.leaf_of(array)
        return (
            type(array) is np.ndarray
            and getattr(leaf, "dtype", None) == self.dtype
            and array.ndim == len(self.shape)
            and all(known in (None, n) for known, n in zip(self.shape, array.shape, strict=True))
            and guards.is_writeable(array) == self.writeable
            and (array.transpose(self.order).flags.c_contiguous if self.dense else not guards.self_overlaps(array))
        )


def array_words(items: list[Any], form: ArrayForm) -> Indices:
    """Column k has the words of the k-th array. Two more rows hold the owners, to which the first row points."""
    _require(all(map(form.fits, items)))
    table = np.empty((4 + 2 * len(form.shape), len(items)), np.int64)
    owners = table[-2:].reshape(-1, 2)
    owners[:] = np.array([(2**62, id(x)) for x in items]).reshape(-1, 2)
    table[0] = owners.ctypes.data + owners.strides[0] * np.arange(len(items))
    words = [(x.ctypes.data, *x.shape, *(stride // x.itemsize for stride in x.strides)) for x in items]
    table[1:-2] = np.array(words).reshape(len(items), len(table) - 3).T
    return table


# Parts of the items


def namespaces(objects: list[Any]) -> list[Any]:
    return list(map(vars, objects))


def parts(holders: list[Any], key: Any) -> list[Any]:
    """What tuples have at a position, dicts under a key, or objects in the slot that `key` is the descriptor of."""
    if isinstance(key, types.MemberDescriptorType):
        return list(map(key.__get__, holders))
    if holders and isinstance(holders[0], tuple):
        return list(map(tuple.__getitem__, holders, itertools.repeat(key)))
    return list(map(dict.get, holders, itertools.repeat(key), itertools.repeat(_NO_ENTRY)))


def with_keys(dicts: list[Any], keys: tuple[str, ...]) -> list[Any]:
    """The list itself, if each dict has these keys in this order."""
    _require(all(map(keys.__eq__, map(tuple, dicts))))
    return dicts


def dict_values(mapping: dict[Any, Any]) -> list[Any]:
    return list(mapping.values())


def flattened(rows: list[Any]) -> tuple[list[Any], Indices]:
    """All the items of lists or keys of dicts, then where each row starts among them and where the last one ends."""
    items: list[Any] = []
    starts = np.fromiter(itertools.chain([0], map(len, map(items.__iadd__, rows))), np.int64, len(rows) + 1)
    return items, starts


def flattened_items(dicts: list[Any]) -> tuple[list[Any], Indices, list[Any]]:
    """What `flattened` gives for the keys of these dicts, followed by all their values."""
    (keys, starts), (values, same) = flattened(dicts), flattened(list(map(dict.values, dicts)))
    _require(np.array_equal(starts, same))
    return keys, starts, values


def code_points(strings: list[Any], cls: type) -> tuple[NDArray[Any], Indices]:
    """The code points of all the strings or bytes, and the offset at which each starts."""
    starts = np.fromiter(itertools.accumulate(map(len, strings), initial=0), np.int64, len(strings) + 1)
    return container_helpers.code_points(cls().join(strings)), starts


def are_short(starts: Indices, longest: int) -> bool:
    return bool(np.diff(starts).max(initial=0) <= longest)


# Items of unlike classes


def by_class(items: list[Any], classes: tuple[type, ...]) -> tuple[tuple[list[Any], Indices], ...]:
    """For each class, its items and their positions."""
    codes = _codes(map(id, map(type, items)), map(id, classes))
    chosen = [codes == k for k in range(len(classes))]
    return tuple((list(itertools.compress(items, mask.tolist())), np.flatnonzero(mask)) for mask in chosen)


def by_identity(pair: tuple[list[Any], list[Any]]) -> Indices:
    """Where in the second list each item of the first is."""
    return _codes(map(id, pair[0]), map(id, pair[1]))


def _codes(keys: Iterable[Hashable], known: Iterable[Hashable]) -> Indices:
    return np.fromiter(map(dict(zip(known, itertools.count())).__getitem__, keys), np.int64)


# Identity


def item_at(items: list[Any], index: int) -> Any:
    """Where a union holds another option, the index is 0 even if there is no such item."""
    return items[index] if items else None


def alone(item: object) -> list[Any]:
    return [item]


def united(pair: tuple[list[Any], list[Any]]) -> list[Any]:
    """Each object of the two lists, once."""
    items = pair[0] + pair[1]
    return list(dict(zip(map(id, items), items, strict=True)).values())


def are_distinct(items: list[Any]) -> bool:
    return bool(np.diff(np.sort(_addresses(items))).all())


def are_disjoint(pair: tuple[list[Any], list[Any]]) -> bool:
    return not np.isin(_addresses(pair[0]), _addresses(pair[1])).any()


def _addresses(items: list[Any]) -> Indices:
    """What `id` gives, at a fraction of the time: an array of objects holds their addresses."""
    return np.frombuffer(np.fromiter(items, object, len(items)).tobytes(), np.int64)


# Changes by other threads


def cells(rows: list[Any]) -> list[Any]:
    return list(itertools.chain.from_iterable(rows))


def cell_values(dicts: list[Any]) -> list[Any]:
    return cells(list(map(dict.values, dicts)))


def is_unchanged(copy: list[Any], items_of: Callable[..., list[Any]], *args: object) -> bool:
    try:
        items = [sites.Absent if x is _NO_ENTRY else x for x in items_of(*args)]
    except AttributeError:  # a slot has been emptied
        return False
    if (classes := list(map(type, items))) != list(map(type, copy)):
        return False
    return (set(classes) <= guards.SCALAR_LEAVES.keys() and items == copy) or all(map(guards.alike, items, copy))


# Writing back. `written` marks the values that the function has assigned. The marks are cleared, since a later
# write-back must not undo what another thread has done meanwhile.


def _take_marks(written: NDArray[np.bool_]) -> list[bool]:
    marks: list[bool] = written.tolist()
    written.fill(False)
    return marks


def assign_entry(holders: list[Any], index: int, key: Hashable, value: object) -> None:
    holder = holders[index]
    key.__set__(holder, value) if isinstance(key, types.MemberDescriptorType) else operator.setitem(holder, key, value)


def assign_entries(holders: list[Any], key: Hashable, written: NDArray[np.bool_], values: list[Any]) -> None:
    mask = _take_marks(written)
    chosen, new = itertools.compress(holders, mask), itertools.compress(values, mask)
    if isinstance(key, types.MemberDescriptorType):
        _exhaust(map(key.__set__, chosen, new))
    else:
        _exhaust(map(operator.setitem, chosen, itertools.repeat(key), new))


def assign_cells(rows: list[Any], starts: Indices, written: NDArray[np.bool_], values: list[Any]) -> None:
    chosen = np.flatnonzero(written)
    row = np.searchsorted(starts, chosen, "right") - 1
    new = itertools.compress(values, _take_marks(written))
    _exhaust(map(operator.setitem, map(rows.__getitem__, row.tolist()), (chosen - starts[row]).tolist(), new))


def assign_items(
    target: dict[Any, Any], keys: list[Any], written: NDArray[np.bool_], values: list[Any]
) -> dict[Any, Any]:
    target.update(itertools.compress(zip(keys, values, strict=False), _take_marks(written)))
    return target


def _exhaust(calls: Iterable[object]) -> None:
    collections.deque(calls, maxlen=0)
