"""The caller's mutable state: its dicts, objects, cells and globals, as the trace reads and writes them.

Each is read and written a key at a time. An object's `__dict__` and a module's globals are dicts like any other, so a
write through one name is seen through the others.
"""

from __future__ import annotations

import functools
import itertools
import operator
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any, overload

from jitcore.ir.graph import Region
from jitcore.ir.location import Origin
from jitcore.runtime.calling import guards, outside_objects, sites
from jitcore.runtime.calling.guards import Attribute, Item, Known, Path
from jitcore.trace.boundary import exits, other_code
from jitcore.trace.boundary.bulk import sharing
from jitcore.trace.boundary.bulk.changes import Read
from jitcore.trace.boundary.bulk.groups import Element, Use
from jitcore.trace.boundary.constants import is_plain_key
from jitcore.trace.boundary.identity import Identities
from jitcore.trace.boundary.outside_lists import (
    MAX_ITEMS,
    SHORT_LIST,
    SHORT_TABLE,
    UNREAD,
    Contents,
    OutsideList,
    OutsideLists,
)
from jitcore.trace.boundary.places import WHOLE, Location, Namespace, Place, Reached
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.control import flow
from jitcore.trace.core.context import Trace, current
from jitcore.trace.core.hints import Hints
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import Container, DictValue, Entries, Instance, ListValue, Slot
from jitcore.trace.core.values import UNBOUND, Traced, may_be
from jitcore.utils import cells

__all__ = ["MAX_ITEMS", "SHORT_LIST", "OutsideState"]


class OutsideState(OutsideLists):
    def __init__(self, body: Region, sizes: SizeHistory, hints: Hints) -> None:
        super().__init__(body, sizes, hints)
        self.assigned: dict[Slot, int] = {}  # the slots that are written back, each with the number of its note
        self.identities = Identities()
        self.reads: list[tuple[Read, Origin]] | None = None  # a log, while a `while` loop is traced
        self.widened: dict[Path, bool] = {}  # the constants that were read again, and whether each decides an exit
        self.finishers: list[Callable[[Trace], None]] = []  # for what can be done only once all inputs are known
        self._stale_reads: dict[Hashable, Place] = {}
        self._namespaces: dict[int, Namespace] = {}
        self._containers: dict[int, Container] = {}
        self._originals: dict[Container, Any] = {}

    @property
    def is_as_on_entry(self) -> bool:
        """Whether no callback can have changed the caller's objects, and no loop may be waiting for that."""
        return self.is_stale.value is False and self.reads is None

    # Containers

    def _container(self, value: object, path: Path) -> Container:
        if copied := self.copies.dicts.get(id(value)):
            self._compare(True, copied.source.path, path)
            return copied.model
        if id(value) in self.hints.members:
            return sharing.as_element(Reached(value, path))
        if (container := self._containers.get(id(value))) is not None:
            assert container.path is not None
            self.guard(guards.Same(container.path, path))
            return container
        if type(value) is list:
            self.lists.append(container := OutsideList(value, path))
        elif type(value) is dict:
            container = DictValue(Entries({}), path)  # its own slot has the order of the keys that the function adds
        else:
            container = Instance(type(value), UNREAD, path)
        self._containers[id(value)], self._originals[container] = container, value
        return container

    def original(self, container: Container) -> Any:
        if isinstance(container, Element):
            raise Unsupported(f"this use of a {container.cls.__name__} in a long list or dict")
        return self._originals[container]

    def reached(self, container: Container) -> Reached:
        assert container.path is not None
        return Reached(self.original(container), container.path)

    @staticmethod
    def is_tracked(container: Container) -> bool:
        """Whether the trace can say what this object of the caller's holds as a whole."""
        if isinstance(container, Element):
            return False
        return container.direct is None if isinstance(container, OutsideList) else isinstance(container, DictValue)

    @overload
    def contents(self, container: ListValue) -> Contents: ...
    @overload
    def contents(self, container: DictValue | Instance) -> Entries: ...
    def contents(self, container: Container) -> Traced:
        """What a list or dict holds now. The caller's are read when they are first needed."""
        if isinstance(container, OutsideList):
            self.note_read(container.place)
            return self.track(container)
        if isinstance(container, DictValue) and container.path is not None and not isinstance(container, Element):
            return self._entries(container)
        for copied in self.copies.dicts.values():
            if copied.model is container:
                self.log_read(copied)
        return container.slot.value

    def list_at(self, place: Place) -> OutsideList:
        x = self.lift(*place.holder)
        assert isinstance(x, OutsideList)
        return x

    def _entries(self, x: DictValue) -> Entries:
        holder, added = self.reached(x), x.slot.value
        namespace, keys = self._namespace(holder), tuple(holder.obj)
        if not namespace.is_read_whole:
            if len(keys) > (SHORT_TABLE if all(type(key) is str for key in keys) else SHORT_LIST):
                self.ask_for_copy(x)
            if len(keys) > MAX_ITEMS:
                raise Unsupported(f"a dict of more than {MAX_ITEMS} items", "pass an array instead")
            if not all(map(is_plain_key, keys)):
                raise Unsupported("a dict whose keys are not numbers, strings or tuples")
            self.guard(guards.Keys(holder.path, keys))
            namespace.is_read_whole = True
        assert isinstance(added, Entries)
        if budget := current().budget:
            budget.count_entries(len(keys))
        self.note_read(Place(holder, WHOLE, holder.path, holder))
        order = [key for key in dict.fromkeys([*keys, *namespace.locations]) if key not in added.values]
        values = {key: self.entry_slot(*holder, key).value for key in [*order, *added.values]}
        return Entries({key: value for key, value in values.items() if value is not UNBOUND})

    def ask_for_copy(self, x: DictValue) -> None:
        """Start again with the caller's dict copied into a hash table, unless that has been tried."""
        if not (isinstance(x, Element) or x.path in self.hints.itemized or self.sizes.only_program):
            copied = self.hints.copied_dicts
            if tried := [key for key, (source, _) in copied.items() if source.path == x.path]:
                del copied[tried[0]]  # the path makes a new dict each time, as it does for a subclass
                self.hints.itemized.add(x.path)
            else:
                copied[id(self.original(x))] = self.reached(x), current().position.origin("")
            raise Retrace

    def item(self, x: DictValue, key: Hashable) -> Traced:
        """`x[key]`, or UNBOUND."""
        if isinstance(x, Element):
            return x.group.read(key, x.index)
        if x.path is None:
            return self.contents(x).values.get(key, UNBOUND)
        return self.entry_slot(*self.reached(x), key).value

    def store_item(self, x: DictValue, key: Hashable, value: Traced) -> None:
        """`x[key] = value`, or with UNBOUND `del x[key]`."""
        if isinstance(x, Element):
            x.group.write(key, x.index, value)
            return
        journal, entries = current().journal, x.slot.value
        assert isinstance(entries, Entries)
        if x.path is not None:
            location = self.location(_entry(self.reached(x), key))
            changes_order = value is UNBOUND or location.value is UNBOUND or key in entries.values
            self.assign(location, value)
            if not changes_order:
                return
            value = value if value is UNBOUND else None
        values = entries.values | {key: value}
        if value is UNBOUND:
            del values[key]
        journal.set(x.slot, Entries(values))
        exits.note_change(x)

    # Locations

    def entry_slot(self, namespace: dict[Any, Any], path: Path, key: Hashable) -> Location:
        """An entry of a dict of the caller's, such as a global. It holds UNBOUND where the key is absent."""
        known = self._namespaces.get(id(namespace))
        location = known.locations.get(key) if known and known.holder.path is path else None
        return self._used(location or self.location(_entry(Reached(namespace, path), key)))

    def attribute_slot(self, x: Instance, name: str) -> Location:
        """An attribute that the caller's object holds itself: in a slot of that name, or else in its `__dict__`."""
        owner = self.reached(x)
        member = guards.member_of(x.cls, name)
        if isinstance(member, types.MemberDescriptorType):
            path: Path = Attribute(owner.path, name)
            if hasattr(x.cls, "__getattr__"):  # which `getattr` would run, if the slot is empty in a later call
                path = guards.Converted(owner.path, member.__get__)
            return self._used(self.location(Place(owner, name, path, owner)))
        holder = Reached(vars(owner.obj), Attribute(owner.path, "__dict__"))
        is_intercepted = hasattr(type(member), "__set__") or hasattr(type(member), "__delete__")
        return self._used(
            self.location(Place(holder, name, Item(holder.path, name), holder if is_intercepted else owner))
        )

    def cell_slot(self, function: types.FunctionType, path: Path, name: str) -> Location:
        """A variable in the closure of the function at `path`."""
        index = function.__code__.co_freevars.index(name)
        cell = Reached((function.__closure__ or ())[index], Item(Attribute(path, "__closure__"), index))
        return self._used(self.location(Place(cell, "cell_contents", guards.Cell(path, index), cell)))

    def assign(self, location: Location, value: Traced) -> None:
        if may_be(location.value, UNBOUND) and self._may_overtake(location):
            flow.split(location.value, lambda old: exits.flush() if old is UNBOUND else None)
        current().journal.assign(location, value)

    def _may_overtake(self, location: Location) -> bool:
        """Whether its key might be written back before one that was added earlier. Notes run by their numbers."""
        note = self.assigned.get(location, len(self.assigned))
        added = (x for x in self._namespace(location.place.holder).locations.values() if x.is_new)
        return any(x.value is not UNBOUND and self.assigned.get(x, note) > note for x in added)

    def _used(self, location: Location) -> Location:
        self.note_read(location.place)
        return location

    def _namespace(self, holder: Reached) -> Namespace:
        namespace = self._namespaces.setdefault(id(holder.obj), Namespace(holder))
        self._compare(True, namespace.holder.path, holder.path)
        return namespace

    def location(self, place: Place) -> Location:
        namespace = self._namespace(place.holder)
        if (location := namespace.locations.get(place.key)) is None:
            location = namespace.locations[place.key] = Location(place, self._first_value(place))
            location.write_back = functools.partial(self._write_back, namespace, location)
        return location

    def _first_value(self, place: Place) -> Traced:
        holder, path = place.holder
        if type(holder) is dict:
            return self.entry(holder, path, place.key)
        if type(holder) is types.CellType and cells.is_empty(holder):
            self.guard(guards.Equals(path, types.CellType()))
            return UNBOUND
        if (value := outside_objects.read_entry(holder, place.key)) is sites.Absent:
            raise Unsupported(f"the slot {place.key!r}, which has no value yet", "set it in __init__")
        return self.lift(value, place.path)

    def entry(self, namespace: dict[Any, Any], path: Path, key: Hashable) -> Traced:
        """What a dict held when the call began, or UNBOUND."""
        if key in namespace:
            return self.lift(namespace[key], Item(path, key))
        self.guard(guards.Absent(path, key))
        return UNBOUND

    def _write_back(self, namespace: Namespace, location: Location, value: Traced) -> None:
        place = location.place
        namespace.written.add(place.key)
        owner = self.handle(*place.owner)
        if value is UNBOUND:
            namespace.lost.add(place.key)
            exits.publish(location, outside_objects.discard_entry, owner, place.key)
            return
        returns = place.key in namespace.lost  # a key that comes back goes last, and notes run in a fixed order
        if returns:
            exits.flush()
        exits.publish_value(location, value, _setter(place.owner.obj), owner, place.key)
        if returns:
            exits.flush()

    # Changes by other code

    def note_read(self, place: Place) -> None:
        if self.has_waited.value is not False and other_code.is_data(place):
            raise Unsupported("a value that another thread may have changed while a loop waited")
        if self.is_stale.value is not False:
            self._stale_reads.setdefault(place.address, place)
        self.log_read(place)

    def log_read(self, read: Read) -> None:
        if self.reads is not None:
            self.reads.append((read, current().position.origin("")))

    def is_written(self, place: Place) -> bool:
        """Whether the code that has been traced so far changes it."""
        if isinstance(place.holder.obj, list):
            return self.list_at(place).is_changed
        written = self._namespace(place.holder).written
        return bool(written) if place.key is WHOLE else place.key in written

    def narrow(self) -> bool:
        """After a refusal, make constants again of what was read anew, the flags last. Says if there was any."""
        self.hints.fixed |= {path for path, decides in self.widened.items() if not decides} or self.widened.keys()
        return bool(self.widened)

    def _forget(self, holders: list[Traced]) -> None:
        """Let go of the caller's objects. What the trace made of them may be in cycles."""
        for namespace in self._namespaces.values():
            for location in namespace.locations.values():
                location.write_back = None
        for x in (*holders, *self.lists, *self._namespaces.values(), self.copies, self):
            vars(x).clear()

    # Identity

    def same_object(self, same: bool, a: Path, b: Path) -> bool:
        self.guard(guards.Same(a, b) if same else guards.Different(a, b))
        return same

    def _compare(self, same: bool, a: Path, b: Path) -> None:
        if a is not b and a != b and not (isinstance(a, Known) and isinstance(b, Known)):
            self.same_object(same, a, b)

    def finish(self, trace: Trace) -> None:
        if not self._stale_reads.keys() <= self.hints.reread.keys():
            self.hints.reread |= self._stale_reads
            raise Retrace
        if not self.assigned:
            exits.drop_flushes(trace.body)
        for finish in self.finishers:
            finish(trace)
        self._keep_lists_apart()
        self._keep_namespaces_apart()
        sharing.keep_apart(self._uses())
        for group in self.copies.groups.values():
            group.finish(trace.body)

    def _uses(self) -> Iterator[Use]:
        for x in self._namespaces.values():
            yield Use(x.holder, {WHOLE} if x.is_read_whole else set(x.locations), x.written)
        for items in self.lists:
            if items.first is not None or items.direct is not None:
                yield Use(items.place.holder, {WHOLE}, {WHOLE} if items.is_changed else set())

    def _keep_namespaces_apart(self) -> None:
        """Guard that no object which the function changes is also reached by a path that was traced as another."""
        namespaces = list(self._namespaces.values())
        for a, b in itertools.product([x for x in namespaces if x.written], namespaces):
            if a.meets(b):
                self._compare(False, *(self._identified_by(x) for x in (a, b)))

    def _identified_by(self, namespace: Namespace) -> Path:
        """A saved program may be given objects with slots in place of those with a `__dict__`."""
        path = namespace.holder.path
        return path.of if self.sizes.only_program and isinstance(path, Attribute) and path.name == "__dict__" else path


def _entry(holder: Reached, key: Hashable) -> Place:
    return Place(holder, key, Item(holder.path, key), holder)


def _setter(owner: object) -> Callable[[Any, Any, Any], None]:
    """What stores a value, and runs none of the user's code."""
    if type(owner) is dict:
        return operator.setitem
    return setattr if isinstance(type(owner).__setattr__, types.WrapperDescriptorType) else object.__setattr__
