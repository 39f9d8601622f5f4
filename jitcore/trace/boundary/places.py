"""The places outside the function that hold a value: entries of dicts, attributes and cells."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jitcore.runtime.calling.guards import Path
from jitcore.trace.core.slots import BEFORE_THE_CALL, Slot
from jitcore.trace.core.values import UNBOUND, Marker, Traced

WHOLE = Marker("whole")  # in place of a key: all of a list, or which keys a dict has


class Reached(NamedTuple):
    """An object of the caller's, and how the guards get to it."""

    obj: Any
    path: Path


@dataclass(frozen=True, eq=False)
class Place:
    """`holder[key]` or `holder.key`. An entry of an object's `__dict__` is written through that object, its `owner`."""

    holder: Reached
    key: Any
    path: Path  # of the value
    owner: Reached

    @property
    def address(self) -> Hashable:
        """A key for the place that does not depend on the path by which it was reached."""
        return id(self.holder.obj), self.key


class Location(Slot):
    """What a place holds as the trace goes on."""

    __slots__ = ("is_new", "place")

    def __init__(self, place: Place, value: Traced) -> None:
        super().__init__(value, BEFORE_THE_CALL)
        self.place = place
        self.is_new = value is UNBOUND  # so that an assignment decides where its key comes among the others


@dataclass
class Namespace:
    """The locations in one holder."""

    holder: Reached
    locations: dict[Hashable, Location] = field(default_factory=dict)
    written: set[Hashable] = field(default_factory=set)
    is_read_whole: bool = False
    lost: set[Hashable] = field(default_factory=set)  # the keys that are deleted somewhere

    def meets(self, other: Namespace) -> bool:
        """Whether the other would see a write to this one, if the two were one object."""
        shares_keys = (self.written and other.is_read_whole) or not self.written.isdisjoint(other.locations)
        return bool(shares_keys) and type(self.holder.obj) is type(other.holder.obj)


class Watch(NamedTuple):
    """The places that a `while` loop reads again as it runs. It `waits` if one of them alone decides an exit."""

    places: tuple[Place, ...]
    waits: bool
    results: tuple[Place, ...] = ()  # the places that the loop reads on its way out
    compares: bool = False  # whether it may be waiting for an item of a list or dict that is copied
    lists: tuple[Place, ...] = ()  # those that it waits on, if it waits on nothing else and loads none of their items
