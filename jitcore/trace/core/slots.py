"""Everything that the user's code can assign to, kept in slots whose history can be undone.

A branch or a loop body is traced, its changes are noted, and the state is rolled back for the next attempt.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from jitcore.ir.types import BOOL
from jitcore.ir.values import TRUE, ZERO, Value, Var, const
from jitcore.runtime.calling.guards import Path
from jitcore.trace.core.values import Int, Symbolic, Traced

if TYPE_CHECKING:
    from jitcore.trace.control.join_types import JoinType


def now() -> int:
    """Slots and IR variables are dated by one clock, which tells what was made inside a region."""
    return Var(BOOL).id


class Slot:
    """`write_back`, for a slot that the caller can see, is told of each assignment."""

    __slots__ = ("born", "value", "write_back")

    def __init__(self, value: Traced, born: int, write_back: Callable[[Traced], None] | None = None) -> None:
        self.value, self.born, self.write_back = value, born, write_back


BEFORE_THE_CALL = -1


class Mark(NamedTuple):
    position: int
    time: int


class Journal:
    def __init__(self) -> None:
        self._entries: list[tuple[Slot, Traced]] = []
        self.loop_start = BEFORE_THE_CALL  # what is younger than this is made anew in each iteration of the open loops
        self._identities = itertools.count(-1, -1)
        self.history: list[Slot] = []  # each slot that was ever set, in order, whether that was undone or not

    def set(self, slot: Slot, value: Traced) -> None:
        self.history.append(slot)
        self._entries.append((slot, slot.value))
        slot.value = value

    def assign(self, slot: Slot, value: Traced) -> None:
        """An assignment of the user's, as opposed to the tracer's own bookkeeping."""
        self.set(slot, value)
        if slot.write_back is not None:
            slot.write_back(value)

    def new_identity(self) -> Value:
        """A constant identity. These are negative, and the ones counted out at run time are positive."""
        return const(next(self._identities))

    def mark(self) -> Mark:
        return Mark(len(self._entries), now())

    def changed_since(self, mark: Mark) -> dict[Slot, Traced]:
        """The slots older than the mark that have been set since, each with the value that it had then."""
        first: dict[Slot, Traced] = {}
        for slot, old in self._entries[mark.position :]:
            if slot.born < mark.time:
                first.setdefault(slot, old)
        return first

    def rollback(self, mark: Mark) -> dict[Slot, Traced]:
        """Undo the changes to slots older than the mark, and return the values that those had reached."""
        reached: dict[Slot, Traced] = {}
        while len(self._entries) > mark.position:
            slot, old = self._entries.pop()
            if slot.born < mark.time:
                reached.setdefault(slot, slot.value)
                slot.value = old
        return {slot: value for slot, value in reversed(reached.items()) if value is not slot.value}


# The contents of containers. They are immutable: a change puts new contents in the container's slot.


@dataclass(frozen=True, eq=False)
class Items(Symbolic):
    """A list's items, where their number is known."""

    values: tuple[Traced, ...]


@dataclass(frozen=True, eq=False)
class Columns(Symbolic):
    """A list's items, where their number or an index is not known: one growing array for each leaf of `element`."""

    element: JoinType
    arrays: tuple[Value, ...]
    count: Value
    in_order: bool = False  # the only column holds 0, 1, 2 and so on, and has not been written to
    start: Value = ZERO  # where the first item is. A list that is used as a queue leaves room before it.


@dataclass(frozen=True, eq=False)
class Entries(Symbolic):
    """A dict's items, or the attributes of an object that the traced code made."""

    values: dict[Hashable, Traced]


UNKNOWN_SITE: frozenset[Hashable] = frozenset(["unknown site"])


class Container(Symbolic):
    """A mutable object. One that the caller can see has the `path` by which it was reached."""

    cls: type
    allocation_sites: frozenset[Hashable] = frozenset()  # the expressions that may have made it
    identity: Value | None = None  # tells it from equal objects, where it may be handed to Python twice

    def __init__(self, contents: Traced, path: Path | None = None) -> None:
        self.slot = Slot(contents, now() if path is None else BEFORE_THE_CALL)
        self.path = path


class ListValue(Container):
    cls = list
    resizes = 0  # how many of the statements traced so far may change its length

    @property
    def contents(self) -> Items | Columns:
        """The items. A list of the caller's must have been read by `Inputs` first."""
        contents = self.slot.value
        assert isinstance(contents, Items | Columns)
        return contents


class StoredList(ListValue):
    """A list whose contents are in memory, behind `header`. Each read of its `slot` loads them afresh."""

    def __init__(self, header: Value, allocation_sites: frozenset[Hashable]) -> None:
        self.header, self.allocation_sites, self.path = header, allocation_sites, None

    def load_identity(self) -> Value:
        raise NotImplementedError

    def store(self, contents: Items | Columns, moved: Value = TRUE) -> None:
        """`moved` says whether the columns may be other arrays than before."""
        raise NotImplementedError


class DictValue(Container):
    cls = dict


class Instance(Container):
    """An object of a class written in Python. The caller's objects are read an attribute at a time, by `Inputs`."""

    def __init__(self, cls: type, contents: Traced, path: Path | None = None) -> None:
        super().__init__(contents, path)
        self.cls = cls


@dataclass(eq=False)
class Range(Symbolic):
    start: Int
    stop: Int
    step: Int
    cls = range


class Accessor(Symbolic):
    """A built-in object such as `x.flat`, with those of its attributes and special methods that can be compiled."""

    def __init__(self, cls: type, members: dict[str, Traced]) -> None:
        self.cls, self.members, self.born = cls, members, now()


def new_list(values: Iterable[Traced]) -> ListValue:
    return ListValue(Items(tuple(values)))


def new_dict(values: dict[Hashable, Traced]) -> DictValue:
    return DictValue(Entries(values))
