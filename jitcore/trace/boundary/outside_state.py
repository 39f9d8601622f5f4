# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""The caller's mutable state: its lists, dicts, objects, cells and globals, as the trace reads and writes them."""

from __future__ import annotations

import abc
import types
from collections.abc import Callable, Hashable
from typing import Any

from jitcore.ir.graph import Region
from jitcore.runtime.calling import guards, list_packing, site_helpers
from jitcore.runtime.calling.guards import Attribute, Item, Path
from jitcore.trace.boundary import python_calls
from jitcore.trace.boundary.constants import is_plain_key
from jitcore.trace.boundary.parameters import Parameters
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.control import join_types
from jitcore.trace.core.context import Hints, current
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import (
    BEFORE_THE_CALL,
    Columns,
    Container,
    DictValue,
    Entries,
    Instance,
    Items,
    ListValue,
    Slot,
)
from jitcore.trace.core.untyped import Traced
from jitcore.trace.core.values import NUMBER_TYPES, UNBOUND, Marker, Opaque
from jitcore.trace.lists import packed_inputs

MAX_ITEMS = 1024  # of a tuple, list or dict: each item is checked on every call
SHORT_LIST = 16  # a longer list of numbers is copied into an array, so that one program serves all lengths
SHORT_TABLE = 64  # so is a longer list of tuples or rows
APPENDED = Marker("appended to")  # a caller's list that has grown unread
UNREAD = Marker("unread")  # the contents of a caller's list or dict that nothing has looked at yet


class OutsideState(Parameters, abc.ABC):
    def __init__(self, body: Region, sizes: SizeHistory, hints: Hints) -> None:
        super().__init__(body, sizes, hints)
        self.assigned: list[Slot] = []  # the slots of the caller's that are written back
        self._slots: dict[Hashable, Slot] = {}
        self._containers: dict[int, tuple[Container, Any]] = {}
        self._originals: dict[Container, Any] = {}
        self._cells: dict[int, Path] = {}
        self.packed: dict[Path, int] = {}  # the lists that arrive as arrays, each with the count of guards before it
        self.changed: dict[Container, None] = {}  # the caller's objects that the function writes to

    @abc.abstractmethod
    def lift(self, value: Any, path: Path) -> Traced:
        """The traced value for the object at `path`."""

    @abc.abstractmethod
    def handle(self, value: Any, path: Path) -> Opaque:
        """The object itself, for passing on."""

    def _items(self, value: Any, path: Path) -> tuple[Traced, ...]:
        self.guard(guards.Length(path, len(value)))
        return tuple(self.lift(item, Item(path, i)) for i, item in enumerate(value))

    def _container(self, value: Any, path: Path) -> Container:
        if id(value) in self._containers:
            container = self._containers[id(value)][0]
            assert container.path is not None
            self.guard(guards.Same(container.path, path))
            return container
        cls = type(value)
        container = (
            (ListValue if cls is list else DictValue)(UNREAD, path)
            if cls in (list, dict)
            else Instance(cls, UNREAD, path)
        )
        self._containers[id(value)] = container, value
        self._originals[container] = value
        return container

    def original(self, container: Container) -> Any:
        return self._originals[container]

    def is_tracked(self, container: Container) -> bool:
        """Whether the trace keeps the contents of this object of the caller's as a whole."""
        return not isinstance(container, Instance) and container.slot.value is not APPENDED

    def contents(self, container: Container) -> Traced:
        """What a list or dict holds now. The caller's are read when they are first needed."""
        contents, path = container.slot.value, container.path
        if contents is APPENDED:
            self.hints.read.add(path)
            raise Retrace
        if contents is UNREAD and path is not None:
            contents = container.slot.value = self._read_contents(self.original(container), path)
        return contents

    def _read_contents(self, value: Any, path: Path) -> Items | Columns | Entries:
        if isinstance(value, list) and len(value) > SHORT_LIST and path not in self.hints.fixed:
            cls = type(value[0])
            if cls in NUMBER_TYPES and set(map(type, value)) == {cls} and _all_fit(value):
                return current().at_entry(path, lambda: self._numbers(value, path, cls))
        if isinstance(value, list) and len(value) > SHORT_TABLE and (table := self._packed(value, path)):
            return table
        if len(value) > MAX_ITEMS:
            raise Unsupported(f"a {type(value).__name__} of more than {MAX_ITEMS} items", "pass an array instead")
        if isinstance(value, list):
            return Items(self._items(value, path))
        if not all(map(is_plain_key, value)):
            raise Unsupported("a dict whose keys are not numbers, strings or tuples")
        self.guard(guards.Keys(path, tuple(value)))
        return Entries({key: self.lift(item, Item(path, key)) for key, item in value.items()})

    def _numbers(self, items: list[Any], path: Path, cls: type) -> Columns:
        for position in (0, SHORT_LIST, -1):
            self.guard(guards.TypeIs(Item(path, position), cls))
        dtype, handle = NUMBER_TYPES[cls].dtype, self.handle(items, path)
        array = python_calls.call_vector(dtype, None, "array", site_helpers.number_array, handle, cls)
        self.fixable[array.extents[0].variables()[0]] = path
        return Columns(join_types.NumberJoin(cls), (array.value,), array.extents[0])

    def _packed(self, items: list[Any], path: Path) -> Columns | None:
        if path in self.hints.itemized or path in self.hints.fixed or self.sizes.only_program:
            return None
        if (packed := list_packing.pack(items)) is None:
            return None
        self.packed[path] = len(self.guards)
        return packed_inputs.contents(self.lift(packed, guards.Converted(path, list_packing.pack)), path)

    def slot(self, key: Hashable, first: Callable[[], Traced]) -> Slot:
        """The slot for a global, a cell or an attribute of the caller's, which starts out as `first()`."""
        if key not in self._slots:
            self._slots[key] = Slot(first(), BEFORE_THE_CALL)
        return self._slots[key]

    @staticmethod
    def cell_path(function: Path, index: int) -> Path:
        return Item(Attribute(function, "__closure__"), index)

    def shared_cell(self, cell: types.CellType, function: Path, index: int, first: Callable[[], Traced]) -> Slot:
        """The slot for a closure cell, which several functions may reach."""
        path = self.cell_path(function, index)
        if self._cells.setdefault(id(cell), path) != path:
            self.guard(guards.Same(self._cells[id(cell)], path))
        return self.slot(id(cell), first)

    def entry(self, namespace: dict[str, Any], path: Path, name: str) -> Traced:
        """An entry of a dict of globals or attributes, or UNBOUND."""
        if name in namespace:
            return self.lift(namespace[name], Item(path, name))
        self.guard(guards.Absent(path, name))
        return UNBOUND

    def same_object(self, same: bool, a: Path, b: Path) -> bool:
        self.guard(guards.Same(a, b) if same else guards.Different(a, b))
        return same

    def keep_apart(self) -> None:
        """Guard that no object which the function changes is also reached by a path that was traced as another."""
        if self.hints.stored.keys() & self.packed.keys() and any(x.cls is list for x in self.changed):
            raise Unsupported("changing one of the caller's lists while reading a long list of lists", "use arrays")
        for key, path in self._cells.items():
            if self._slots[key].write_back is not None:
                self.guards |= {guards.Different(path, other): None for other in self._cells.values() if other != path}
        for container in self.changed:
            for other, _ in self._containers.values():
                if other is not container and other.cls is container.cls and container.path and other.path:
                    self.guard(guards.Different(container.path, other.path))


def _all_fit(numbers: list[Any]) -> bool:
    ends = (min(numbers), max(numbers)) if type(numbers[0]) is int else numbers[:1]
    return all(map(guards.leaf_of, ends))
