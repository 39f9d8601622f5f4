"""The caller's lists. Each is used in one of two ways, and the hints say which.

A *tracked* list is copied in. Beside each item the trace keeps the position that it came from, so that only what the
function wrote or moved is written back. A *direct* list is never copied: appends and stores go to the list itself, and
its length and the items at its ends are inputs. That serves a history which grows from call to call.
"""

from __future__ import annotations

import abc
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from jitcore.ir.graph import Region
from jitcore.ir.types import I64
from jitcore.ir.values import EXTENT, Value
from jitcore.runtime.calling import abi, guards, outside_objects
from jitcore.runtime.calling.guards import Item, Path
from jitcore.trace.boundary import exits, python_calls
from jitcore.trace.boundary.bulk import columns
from jitcore.trace.boundary.bulk.copies import Copies
from jitcore.trace.boundary.parameters import Parameters
from jitcore.trace.boundary.places import WHOLE, Place, Reached
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.control.join_types import NumberJoin
from jitcore.trace.core.context import current
from jitcore.trace.core.hints import Hints
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import BEFORE_THE_CALL, Columns, Items, ListValue, Slot
from jitcore.trace.core.values import NUMBER_TYPES, UNBOUND, Marker, Opaque, Traced, number
from jitcore.trace.lists import growable

MAX_ITEMS = 1024  # of a tuple, list or dict: each item is checked on every call
SHORT_LIST = 16  # a longer list or dict is copied into arrays, so that one program serves all lengths
SHORT_TABLE = 64  # the same limit where the items or keys are strings, which are most likely names
UNREAD = Marker("unread")  # the contents of a caller's list or object that nothing has looked at yet

Contents = Items | Columns


class OutsideList(ListValue):
    path: Path

    def __init__(self, original: list[Any], path: Path) -> None:
        super().__init__(UNREAD, path)
        self.original = original
        self.place = Place(Reached(original, path), WHOLE, path, Reached(original, path))
        self.first: Contents | None = None  # of a tracked list
        self.edits: Edits | None = None
        self.direct: Direct | None = None

    @property
    def is_changed(self) -> bool:
        return self.edits is not None or (self.direct is not None and self.direct.is_changed)


@dataclass
class Direct:
    appended: list[Traced] | None = field(default_factory=list)  # None once that depends on the path taken
    length: Value | None = None  # when the call began
    is_changed: bool = False


class Edits:
    """How a tracked list differs from the real one: that one's length, and each item's position in it."""

    def __init__(self, x: OutsideList, first: Contents) -> None:
        self.list = x
        self.length = Slot(number(growable.length(first), int), BEFORE_THE_CALL)
        self.origins = Slot(current().at_entry(x, lambda: _positions(first)), BEFORE_THE_CALL)
        x.slot.write_back = self._publish

    def _publish(self, contents: Traced) -> None:
        origins = self.origins.value
        if isinstance(contents, Items) and isinstance(origins, Items):
            pairs = zip(origins.values, contents.values, strict=True)
            contents = Items(tuple(None if _is_there_already(k, item) else item for k, item in pairs))
        exits.publish(self.list.slot, outside_objects.edit_list, self.list, self.length.value, origins, contents)

    def settle(self) -> None:
        """Record that the edits have been written back, so that the real list matches the traced one."""
        journal, contents = current().journal, self.list.contents
        journal.set(self.length, number(growable.length(contents), int))
        journal.set(self.origins, _positions(contents))


def _is_there_already(origin: Traced, item: Traced) -> bool:
    """A container of the function's own may have changed since it was written back."""
    return isinstance(origin, int) and origin >= 0 and not any(exits.own_containers(item))


def _positions(contents: Contents) -> Contents:
    if isinstance(contents, Items):
        return Items(tuple(range(len(contents.values))))
    return growable.generate(NumberJoin(int), contents.count, lambda i: number(i, int))


class OutsideLists(Parameters, abc.ABC):
    def __init__(self, body: Region, sizes: SizeHistory, hints: Hints) -> None:
        super().__init__(body, sizes, hints)
        self.lists: list[OutsideList] = []
        self.copies = Copies(self)
        self.has_waited = Slot(False, BEFORE_THE_CALL)  # for another thread, which may have left a value of any type
        self.is_stale = Slot(False, BEFORE_THE_CALL)  # whether other code may have run since the call began

    @abc.abstractmethod
    def lift(self, value: object, path: Path) -> Traced:
        """The traced value for the object at `path`."""

    @abc.abstractmethod
    def handle(self, value: object, path: Path) -> Opaque:
        """The object itself, for passing on."""

    def _items(self, value: Any, path: Path) -> tuple[Traced, ...]:
        self.guard(guards.Length(path, len(value)))
        return tuple(self.lift(item, Item(path, i)) for i, item in enumerate(value))

    # Tracked lists

    def track(self, x: OutsideList) -> Contents:
        if x.direct is not None:
            self._retrace_tracked(x)
        if x.first is None:
            x.slot.value = x.first = self._copied(x.original, x.path) or self._itemized(x.original, x.path)
        return x.contents

    def edits_of(self, x: OutsideList) -> Edits:
        if x.edits is None:
            self.track(x)
            assert x.first is not None
            x.edits = Edits(x, x.first)
        return x.edits

    def _retrace_tracked(self, x: OutsideList) -> NoReturn:
        self.hints.read.add(x.path)
        raise Retrace

    def prefer_items(self, x: OutsideList) -> None:
        """Each item is about to get code of its own, which is shorter and quicker if it knows that item's shapes."""
        is_copied = isinstance(x.first, Columns) and x.path not in self.hints.itemized
        if is_copied and len(x.original) <= SHORT_TABLE and not set(map(type, x.original)) <= NUMBER_TYPES.keys():
            self.hints.itemized.add(x.path)
            raise Retrace

    def _itemized(self, items: list[Any], path: Path) -> Items:
        if len(items) > MAX_ITEMS:
            raise Unsupported(f"a list of more than {MAX_ITEMS} items", "pass an array instead")
        return Items(self._items(items, path))

    def _copied(self, items: list[Any], path: Path) -> Columns | None:
        """The list copied into columns, or None if it is better read item by item, or must be."""
        if len(items) <= SHORT_LIST or path in self.hints.itemized:
            return None
        classes = set(map(type, items))
        is_vector = len(classes) == 1 and classes <= NUMBER_TYPES.keys()
        are_names = classes <= {str} and len(items) <= SHORT_TABLE
        if are_names or (self.sizes.only_program and not is_vector):
            return None
        snapshot = self.copies.open(Reached(items, path), current().position.origin(""))
        try:
            return columns.copy_in(snapshot, self.copies.count(snapshot))
        except Unsupported:
            if len(items) > MAX_ITEMS:
                raise
            self.hints.itemized.add(path)
            raise Retrace from None

    # Direct lists

    def _direct(self, x: OutsideList) -> Direct | None:
        if x.first is None and x.path not in self.hints.read and x.path not in self.hints.fixed:
            x.direct = x.direct or Direct()
        return x.direct

    def append_directly(self, x: OutsideList, item: Traced) -> bool:
        trace = current()
        if x.first is not None and x.path not in self.hints.read | self.hints.growing and not self.sizes.only_program:
            self.hints.growing.add(x.path)  # the next call would meet another length
            raise Retrace
        if (direct := self._direct(x)) is None:
            return False
        if trace.region_depth or direct.appended is None:
            direct.appended = None
        else:
            direct.appended.append(item)
        for container in exits.own_containers(item):
            trace.freeze(container)
        self._change(direct, list.append, x, item)
        return True

    def store_directly(self, x: OutsideList, index: Traced, item: Traced) -> bool:
        """One store needs no copy of the list, nor guards on the slots that other threads are filling."""
        is_worth_it = len(x.original) > SHORT_LIST or not isinstance(index, int)
        if not is_worth_it or current().loop_depth or self.sizes.only_program or any(exits.own_containers(item)):
            return False
        if (direct := self._direct(x)) is None:
            return False
        direct.appended = None
        self._change(direct, operator.setitem, x, index, item)
        return True

    @staticmethod
    def _change(direct: Direct, function: Callable[..., None], *args: Traced) -> None:
        direct.is_changed = True
        python_calls.call_keeping(function, *args)

    def _ends(self, x: OutsideList) -> list[Traced] | None:
        """What has been appended so far, if the list can be read without a copy."""
        is_worth_it = x.direct is not None or x.path in self.hints.growing or len(x.original) > SHORT_LIST
        if not is_worth_it or current().loop_depth or self.is_stale.value is not False or self.sizes.only_program:
            return None
        direct = self._direct(x)
        return None if direct is None else direct.appended

    def length_directly(self, x: OutsideList) -> Value | None:
        if (appended := self._ends(x)) is None or x.direct is None:
            return None
        if x.direct.length is None:
            word = self.read(guards.Converted(x.path, len), abi.PythonScalar(int))
            x.direct.length = parameter = self.parameter(I64, word, len(x.original), EXTENT)
            self.fixable[parameter] = x.path
        return x.direct.length + len(appended)

    def item_directly(self, x: OutsideList, index: int) -> Traced:
        """The item, or UNBOUND if the list must be tracked for that."""
        if (appended := self._ends(x)) is None:
            return UNBOUND
        if -len(appended) <= index < 0:
            return appended[index]
        index += len(appended) * (index < 0)
        is_there = -len(x.original) <= index < len(x.original)
        return self.lift(x.original[index], Item(x.path, index)) if is_there else UNBOUND

    def _keep_lists_apart(self) -> None:
        for x in (x for x in self.lists if x.is_changed):
            self.guards |= {guards.Different(x.path, other.path): None for other in self.lists if other is not x}
