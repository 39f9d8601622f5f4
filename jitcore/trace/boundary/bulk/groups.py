"""The objects, dicts or rows in a collection of the caller's. The program refers to one by its index among them.

Each attribute or key that it uses is a column. It assigns to the column, and marks what is to be written back on exit.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import buffer_of
from jitcore.ir.graph import Op, Region
from jitcore.ir.types import BOOL, I64
from jitcore.ir.values import EXTENT, FALSE, TRUE, ZERO, Value, Var, dense
from jitcore.runtime.calling import bulk, guards
from jitcore.runtime.calling.guards import Path
from jitcore.trace.boundary import boxing, exits, python_calls
from jitcore.trace.boundary.bulk import columns as copying
from jitcore.trace.boundary.bulk.copies import part
from jitcore.trace.boundary.classes import is_plain_class
from jitcore.trace.boundary.places import WHOLE, Reached
from jitcore.trace.control.join_types import Fixed, JoinType, Make, join
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import BEFORE_THE_CALL, Columns, Container, DictValue, Entries, Instance, ListValue, Slot
from jitcore.trace.core.value_tree import NEVER
from jitcore.trace.core.values import UNBOUND, Array, Reference, Text, Traced, may_be, number
from jitcore.trace.lists import elements, growable

_MAX_KEYS = 64  # of dicts that are used as a whole, or searched from one end


@dataclass(frozen=True)
class ReferenceJoin(JoinType):
    """One of the objects in the list at `path`. It outlives a trace in the hints, so it does not hold their group."""

    path: Path
    cls: type
    is_address = True

    @staticmethod
    def among(objects: Reached, cls: type) -> ReferenceJoin:
        current().hints.converted[objects.path] = objects.obj
        return ReferenceJoin(objects.path, cls)

    @property
    def objects(self) -> Reached:
        return Reached(current().hints.converted[self.path], self.path)

    def key(self) -> Hashable:
        return self.path

    def leaves(self, value: Traced) -> list[Value]:
        assert isinstance(value, Reference)
        return [value.index]

    def rebuild(self, make: Make) -> Traced:
        kinds: dict[type, type[Item]] = {list: Row, dict: Record, str: String, bytes: String}
        return kinds.get(self.cls, Member if is_plain_class(self.cls) else Item)(self, make(I64, EXTENT))

    def row_type(self) -> JoinType | None:
        return group_of(self).cells.values.element if self.cls is list else None


class Item(Reference):
    """A reference to an object in a collection. Without a subclass it can only be passed on, as a date can."""

    joined: ReferenceJoin

    def __init__(self, joined: ReferenceJoin, index: Value) -> None:
        self.joined, self.index, self.cls = joined, index, joined.cls

    @property
    def objects(self) -> Reached:
        return self.joined.objects


class String(Item, Text):
    """The code points of all the strings are copied only if those of one are read."""

    @property
    def codes(self) -> Array:  # type: ignore[override]
        copies = current().inputs.copies
        text = copies.step(self.objects, bulk.code_points, self.cls)
        codes = copies.array(part(text, 0), copies.count(part(text, 0)))
        starts = copies.array(part(text, 1), copies.count(self.objects) + 1)
        return Array(_pieces([codes], starts, self.index)[0], whole=FALSE, readonly=True)


class Element(Item, Container):
    path: Path

    def __init__(self, joined: ReferenceJoin, index: Value) -> None:
        super().__init__(joined, index)
        self.path, self.allocation_sites = joined.path, frozenset([joined.path])

    @property
    def group(self) -> Group:
        return group_of(self.joined)

    @property
    def slot(self) -> Slot:  # type: ignore[override]
        """A fresh slot with the element's present contents."""
        return Slot(self.group.contents(self.index), BEFORE_THE_CALL)


class Member(Element, Instance):
    pass


class Record(Element, DictValue):
    cls = dict


class Row(Element, ListValue):
    cls = list


class Column:
    """The values of one attribute or key in a group, or all the cells of its rows.

    `origin` is a function that lists them afresh, the holders that it takes, and any key.
    """

    def __init__(self, source: Reached, values: Columns, *origin: Any) -> None:
        trace, count = current(), values.count
        self.path, self.values, self.origin = source.path, values, origin
        self.may_be_absent = bulk.NoEntry in map(type, source.obj)
        if (wider := trace.hints.assigned.get(self.path)) is not None:
            first, element = self.values, join(self.values.element, wider)
            self.values = trace.at_entry(
                self, lambda: growable.generate(element, count, lambda i: growable.read(first, i))
            )
        trace.inputs.copies.unwatched.update(map(buffer_of, self.values.arrays))
        self.notes: list[Op] = []
        self._arrays: dict[Array, Value] = {}  # those that were read, each with its index

    def read(self, index: Value) -> Traced:
        value = growable.read(self.values, index)
        if isinstance(value, Array):
            self._arrays[value] = index
        return value

    def has_already(self, index: Value, value: Traced) -> bool:
        """Whether the value is the array that was read from this index, as in `self.state += step`."""
        return (
            self.path not in current().hints.assigned and isinstance(value, Array) and self._arrays.get(value) == index
        )

    def write(self, index: Value, value: Traced) -> None:
        hints, values = current().hints, self.values
        if any(exits.own_containers(value)) or may_be(value, UNBOUND):
            raise Unsupported("this change to an item of a long list or dict", "assign numbers, tuples or arrays")
        element = join(values.element, elements.as_element(Fixed(value), NEVER))
        needs_copy = values.in_order or growable.holds_arrays(values)
        if element != values.element or (needs_copy and self.path not in hints.assigned):
            hints.assigned[self.path] = element
            raise Retrace
        growable.write(values, index, value)

    @property
    def can_wait(self) -> bool:
        """Whether assignments may be written back on exit, and not one by one."""
        return not (growable.holds_arrays(self.values) or current().hints.writes_through)

    def publish(self, index: Value, write_back: Callable[..., None], *target: Traced) -> None:
        """`write_back(*target, written, values)` runs on exit."""
        trace = current()

        def prepare() -> tuple[Value, Slot, list[Value], int]:
            written = builder().map(dense(BOOL, [self.values.count]), lambda i: FALSE)
            boxer = boxing.Boxer(slot := Slot(None, BEFORE_THE_CALL))
            site = boxer.site(boxer.apply(write_back, *target, Array(written), self.values))
            return written, slot, boxer.payload, site

        written, slot, payload, site = trace.at_entry((self, "written"), prepare)
        trace.b.store(TRUE, written, [index])
        note = trace.inputs.assigned.setdefault(slot, len(trace.inputs.assigned))
        self.notes.append(trace.b.emit(ops.PUBLISH, payload, site=site, slot=note))


@dataclass
class Use:
    """Which keys of some dicts, slots of some objects, or all of some lists, are read and written."""

    holders: Reached
    read: set[Hashable] = field(default_factory=set)
    written: set[Hashable] = field(default_factory=set)


class Group:
    def __init__(self, objects: Reached, cls: type, count: Value) -> None:
        self.objects, self.cls, self.count = objects, cls, count
        self.columns: dict[Hashable, Column] = {}
        self.uses: dict[Path, Use] = {}
        self.is_compared = False  # by identity

    def _use(self, holders: Reached) -> Use:
        return self.uses.setdefault(holders.path, Use(holders))

    def contents(self, index: Value) -> Columns | Entries:
        if self.cls not in (list, dict):
            raise Unsupported(f"this use of a {self.cls.__name__} in a long list or dict")
        return self._row(index, self.cells.values) if self.cls is list else self._entries(index)

    # Objects and dicts

    def _place(self, key: Hashable) -> tuple[Reached, Any]:
        """What holds the key, and what the steps call it."""
        if self.cls is dict:
            return self.objects, key
        if isinstance(member := guards.member_of(self.cls, str(key)), types.MemberDescriptorType):
            return self.objects, member
        copies = current().inputs.copies
        return copies.step(copies.step(self.objects, bulk.namespaces), bulk.alike, dict), key

    def _keyed(self, key: Hashable) -> Column:
        holders, name = self._place(key)
        self._use(holders).read.add(key)
        if key not in self.columns:
            source = current().inputs.copies.step(holders, bulk.parts, name, is_needed=False)
            self.columns[key] = Column(source, copying.copy_parts(holders, name, self.count), bulk.parts, holders, name)
        current().inputs.log_read(self.columns[key])
        return self.columns[key]

    def read(self, key: Hashable, index: Value) -> Traced:
        """The attribute or item, or UNBOUND."""
        return self._keyed(key).read(index)

    def write(self, key: Hashable, index: Value, value: Traced) -> None:
        column, (holders, name) = self._keyed(key), self._place(key)
        if column.has_already(index, value):
            return
        self._use(holders).written.add(key)
        column.write(index, value)
        handle = current().inputs.handle(*holders)
        if column.can_wait and (self._added() in ([], [key]) or not column.may_be_absent):
            column.publish(index, bulk.assign_entries, handle, name)
        else:
            python_calls.call_keeping(bulk.assign_entry, handle, number(index, int), name, value)

    def _added(self) -> list[Hashable]:
        """The keys that the function gives to holders which lack them."""
        return [key for use in self.uses.values() for key in use.written if self.columns[key].may_be_absent]

    def _entries(self, index: Value) -> Entries:
        copies, keys = current().inputs.copies, tuple(self.objects.obj[0])
        if self.is_ragged:
            raise Unsupported("this use of the dicts in a long list or dict", "look up keys, or iterate")
        copies.require(copies.step(self.objects, bulk.with_keys, keys))
        self._use(self.objects).read.add(WHOLE)
        return Entries({key: self.read(key, index) for key in keys})

    # Rows

    @property
    def cells(self) -> Column:
        copies = current().inputs.copies
        self._use(self.objects).read.add(WHOLE)
        if WHOLE not in self.columns:
            cells = part(self._flattened, 0)
            self.columns[WHOLE] = Column(cells, copying.copy_in(cells, copies.count(cells)), bulk.cells, self.objects)
        current().inputs.log_read(self.columns[WHOLE])
        return self.columns[WHOLE]

    @property
    def _flattened(self) -> Reached:
        copies = current().inputs.copies
        return copies.step(self.objects, bulk.flattened_items if self.cls is dict else bulk.flattened)

    @property
    def _starts(self) -> Value:
        copies = current().inputs.copies
        return copies.array(part(self._flattened, 1), self.count + 1)

    def _row(self, index: Value, cells: Columns) -> Columns:
        views = _pieces(cells.arrays, self._starts, index)
        return Columns(cells.element, views, views[0].array.shape[0])

    @functools.cached_property
    def is_ragged(self) -> bool:
        """Whether the group holds dicts whose keys are data, such as the neighbours of each node in a graph."""
        keys = tuple(self.objects.obj[0]) if self.cls is dict else ()
        are_names = all(type(key) is str for key in keys) and len(keys) <= _MAX_KEYS
        return self.cls is dict and not (are_names and all(map(keys.__eq__, map(tuple, self.objects.obj))))

    def keys_and_values(self, index: Value) -> tuple[Columns, Columns]:
        """The keys and the values of one ragged dict, as two lists."""
        keys = self.cells.values
        if dict.values not in self.columns:
            values = part(self._flattened, 2)
            self.columns[dict.values] = Column(
                values, copying.copy_in(values, keys.count), bulk.cell_values, self.objects
            )
        current().inputs.log_read(self.columns[dict.values])
        return self._row(index, keys), self._row(index, self.columns[dict.values].values)

    def require_short(self) -> None:
        """Guard that the ragged dicts are short, since only then is a linear search as fast as hashing."""
        copies = current().inputs.copies
        if not (answer := copies.step(part(self._flattened, 1), bulk.are_short, _MAX_KEYS)).obj:
            raise Unsupported("looking up keys in the large dicts of a long list or dict", "iterate over their items")
        copies.require(answer)

    def write_cell(self, index: Value, position: Value, value: Traced) -> None:
        column, cell = self.cells, _start(self._starts, index) + position
        self._use(self.objects).written.add(WHOLE)
        column.write(cell, value)
        handle = current().inputs.handle(*self.objects)
        if column.can_wait:
            column.publish(cell, bulk.assign_cells, handle, Array(self._starts))
        else:
            python_calls.call_keeping(bulk.assign_entry, handle, number(index, int), number(position, int), value)

    def append(self, row: Row, item: Traced) -> None:
        """Append to the caller's row itself, which is correct as long as the program reads no row."""
        self._use(self.objects).written |= {WHOLE, list.append}
        for container in exits.own_containers(item):
            current().freeze(container)
        python_calls.call_keeping(list.append, row, item)

    def finish(self, body: Region) -> None:
        trace = current()
        if self.cls is list and any(use.read and list.append in use.written for use in self.uses.values()):
            raise Unsupported("reading the rows of a long list and changing their lengths", "use arrays")
        if self.cls is dict and WHOLE in self.columns and any(use.written for use in self.uses.values()):
            raise Unsupported("changing the dicts in a long list, and iterating over them", "make new ones")
        added = [] if self.cls is list else self._added()
        if added and any(WHOLE in use.read for use in self.uses.values()):
            raise Unsupported("adding keys to the dicts in a long list, and using all their keys", "add them first")
        # Notes run in a fixed order, and a dict remembers the order in which its keys came.
        if any(x.notes for x in self.columns.values()) and (len(added) > 1 or trace.inputs.copies.is_shown_in_loop):
            trace.hints.writes_through = True
            raise Retrace
        for column in self.columns.values():
            _hoist(set(column.notes), body)


def group_of(joined: ReferenceJoin, count: Value | None = None) -> Group:
    copies = current().inputs.copies
    if joined.path not in copies.groups:
        copies.groups[joined.path] = Group(joined.objects, joined.cls, count or copies.count(joined.objects))
    return copies.groups[joined.path]


def _start(starts: Value, index: Value) -> Value:
    start = builder().load(starts, [index])
    assert isinstance(start, Var)
    start.declared = EXTENT
    return start


def _pieces(arrays: Sequence[Value], starts: Value, index: Value) -> tuple[Value, ...]:
    """The part of each array from one start to the next."""
    b, start = builder(), _start(starts, index)
    length = b.apply("maximum", _start(starts, index + 1) - start, ZERO)
    return tuple(b.view(array, [length], [0], lambda k: [start + k]) for array in arrays)


def _hoist(notes: set[Op], region: Region) -> None:
    """The notes of a column all say the same, and the marks say which items they cover. One before a loop will do."""
    for op in list(region.ops) if notes else ():
        inner = [x for x in op.walk() if x in notes and x is not op]
        if inner and op.kind.is_loop and all(x.kind is not ops.FLUSH for x in op.walk()):
            for nested in (nested for x in list(op.walk()) for nested in x.regions):
                nested.ops[:] = [x for x in nested.ops if x not in notes]
            region.ops.insert(region.ops.index(op), inner[0])
        elif inner:
            for nested in op.regions:
                _hoist(notes, nested)
