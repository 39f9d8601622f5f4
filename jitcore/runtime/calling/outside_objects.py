"""What site templates call to bring the caller's objects up to date, and to read them again."""

from __future__ import annotations

import collections
import contextlib
import operator
import sys
import types
from collections.abc import Hashable, Sequence
from typing import Any

from numpy.typing import NDArray

from jitcore.runtime.calling import guards
from jitcore.runtime.calling.sites import Absent

WRITTEN = -1  # in place of the position that an item of a list came from

Known = dict[Hashable, Any]  # the objects that one call has handed to Python, by their identity in compiled code


def edit_list(target: list[Any], length: int, origins: Sequence[int], values: Sequence[object]) -> None:
    """The list had `length` items. Each item now has the position that it came from, or is one of `values`.

    What has not moved is not touched, and what another thread has appended stays.
    """
    start, end = 0, min(length, len(origins))
    while start < end and origins[start] in (start, WRITTEN):
        start += 1
    moved = zip(origins[start:], values[start:], strict=True)
    rest = [value if origin == WRITTEN else target[origin] for origin, value in moved]
    for k in range(start):
        if origins[k] == WRITTEN:
            target[k] = values[k]
    if start < length:
        target[start:length] = rest
    else:
        target += rest


def discard_entry(owner: Any, key: Any) -> None:
    """Delete a key or an attribute, which may have been made by the function and never written back."""
    with contextlib.suppress(KeyError, AttributeError):
        operator.delitem(owner, key) if type(owner) is dict else object.__delattr__(owner, key)


def read_entry(holder: Any, key: Any) -> Any:
    try:
        return holder[key] if type(holder) in (dict, list) else object.__getattribute__(holder, key)
    except (AttributeError, LookupError, ValueError):  # the last is that of an empty cell
        return Absent


def read_again(holder: object, key: object, old: object, cls: type) -> tuple[bool, int, Any]:
    """Whether the entry is still `old` or of that class, then 1 and its value if it is new, or else 0 and a value."""
    value = read_entry(holder, key)
    is_new = not is_same(value, old)
    if is_new and type(value) is cls and (cls is str or guards.leaf_of(value)):
        return True, 1, value
    return not is_new, 0, old if type(old) is cls else cls()


def is_same(a: object, b: object) -> bool:
    return guards.alike(a, b) if isinstance(a, Hashable) else a is b


def instance_with_dict(cls: Any, attributes: dict[str, Any]) -> Any:
    """An instance with these entries in its slots or its `__dict__`. No descriptor of the user's runs."""
    instance = cls.__new__(cls)
    for name, value in attributes.items():
        member = guards.member_of(cls, name)
        if isinstance(member, types.MemberDescriptorType | types.GetSetDescriptorType):  # such as an exception's `args`
            member.__set__(instance, value)
        else:
            vars(instance)[name] = value
    return instance


def same_object(known: Known, identity: int, made: object) -> Any:
    """`made`, or the object that was handed out with that identity before, which then gets the contents of `made`."""
    first = _remembered(known, identity, made) if identity else made
    if first is not made:
        _take_contents(first, made)
    return first


def same_view(known: Known, identity: int, view: NDArray[Any]) -> Any:
    """One identity serves all the views that a loop makes in one place, so where each lies is part of the key."""
    return _remembered(known, (identity, view.__array_interface__["data"], view.shape, view.strides), view)


def same_holder(known: Known, values: NDArray[Any], made: object) -> Any:
    """`made`, or the object, such as a Series, that was handed out earlier around the same array of values."""
    return _remembered(known, (same_holder, id(values)), made)


def _remembered(known: Known, key: Hashable, made: object) -> Any:
    """An object that nothing else refers to is forgotten, since a new one cannot be told from it."""
    if len(known) > known.get(None, 0):
        known[None] = object()
        unused = sys.getrefcount(known[None])
        for dead in [other for other in known if sys.getrefcount(known[other]) == unused]:
            del known[dead]
        known[None] = 2 * len(known) + 2
    return known.setdefault(key, made)


def _take_contents(target: Any, source: Any) -> None:
    if isinstance(target, list):
        target[:] = source
    elif isinstance(target, dict):
        for key in target.keys() - source.keys():
            del target[key]
        dict.update(target, source)
    elif isinstance(target, set):
        target &= source
        target |= source
    elif isinstance(target, collections.deque):
        target.clear()
        target += source
    else:
        state: Any = object.__getstate__(source)
        entries, slots = state if isinstance(state, tuple) else (state, {})
        _take_contents(getattr(target, "__dict__", {}), entries or {})
        for name, value in slots.items():
            object.__setattr__(target, name, value)
