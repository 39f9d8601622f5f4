"""Reads the world outside the function, and records a guard for each thing that the trace relies on.

Numbers and arrays become parameters of the IR function. Only structure is guarded by value.
"""

from __future__ import annotations

import enum
import functools
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from jitcore.ir.graph import Region
from jitcore.ir.types import OBJECT
from jitcore.runtime.calling import abi, guards, list_packing, site_helpers
from jitcore.runtime.calling.guards import Attribute, Item, Known, Path
from jitcore.trace.boundary import python_calls
from jitcore.trace.boundary.parameters import Parameters
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.control import join_types
from jitcore.trace.core.callables import Bound, Method, OuterFunction
from jitcore.trace.core.context import Hints, current
from jitcore.trace.core.registry import FUNCTIONS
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
from jitcore.trace.core.values import NUMBER_TYPES, UNBOUND, Array, Marker, Opaque, Scalar, Traced
from jitcore.trace.lists import packed_inputs
from jitcore.trace.numpy.library_calls.tables import qualified_name

MAX_ITEMS = 1024  # of a tuple, list or dict: each item is checked on every call
MAX_READS = 10_000  # of items, attributes and variables in all
SHORT_LIST = 16  # a longer list of numbers is copied into an array, so that one program serves all lengths
SHORT_TABLE = 64  # so is a longer list of tuples or rows
SHORT_TEXT = 64  # a longer string that is passed in is data, and not an option
APPENDED = Marker("appended to")  # a caller's list that has grown unread
UNREAD = Marker("unread")  # the contents of a caller's list or dict that nothing has looked at yet

_BY_VALUE = (bool, str, bytes, np.str_, range, frozenset, np.dtype)
_BY_IDENTITY = (
    type,
    types.NoneType,
    types.EllipsisType,
    types.NotImplementedType,
    types.ModuleType,
    np.ufunc,
    enum.Enum,
    np.finfo,
    np.iinfo,
    type(sys.float_info),
    types.UnionType,
)
_CONSTANT_MODULES = ("math", "cmath", "numpy", "sys")

# For an array of another library that the trace may read, gives the function that makes an ndarray of it.
Adapter = Callable[[Any], Callable[[Any], object] | None]


def belongs_to_numpy(x: object) -> bool:
    module = getattr(x, "__module__", None) or type(x).__module__
    return isinstance(module, str) and module.partition(".")[0] == "numpy"


def is_scipy_function(x: object) -> bool:
    name = qualified_name(x) if callable(x) and not isinstance(x, type) else None
    return name is not None and name.startswith("scipy.")


class Inputs(Parameters):
    def __init__(self, body: Region, sizes: SizeHistory, hints: Hints, adapter: Adapter | None) -> None:
        super().__init__(body, sizes, hints)
        self.adapter = adapter
        self.assigned: list[Slot] = []  # the slots of the caller's that are written back
        self.exposes_objects = False  # whether Python code gets to look into one of the caller's objects
        self._texts: dict[int, Path] = {}
        self._lifted: dict[Path, Traced] = {}
        self._handles: dict[Path, Opaque] = {}
        self._slots: dict[Hashable, Slot] = {}
        self._containers: dict[int, tuple[Container, Any]] = {}
        self._originals: dict[Container, Any] = {}
        self._cells: dict[int, Path] = {}
        self.packed: dict[Path, int] = {}  # the lists that arrive as arrays, each with the count of guards before it
        self.changed: dict[Container, None] = {}  # the caller's objects that the function writes to

    def lift(self, value: Any, path: Path) -> Traced:
        """The traced value for the object at `path`. What cannot be compiled is `Opaque`, and fails if it is used."""
        if path not in self._lifted:
            if len(self._lifted) >= MAX_READS:
                raise Unsupported(f"more than {MAX_READS:,} values from outside", "pass an array instead")
            self._lifted[path] = self._lift(value, path)
        return self._lifted[path]

    def _lift(self, value: Any, path: Path) -> Traced:
        cls = type(value)
        if isinstance(value, _BY_IDENTITY) or self._is_library_function(value):
            self.guard(guards.Is(path, value))
            return value
        if cls in (str, bytes) and _is_passed_in(path) and path not in self.hints.fixed:
            if len(value) > SHORT_TEXT or path in self.hints.texts:
                self.guard(guards.TypeIs(path, cls))
                text = self.handle(value, path)
                self.fixable[text.value.variables()[0]] = path
                return text
            self._texts[id(value)] = path
        if isinstance(value, _BY_VALUE) or (cls in NUMBER_TYPES and self._is_constant(path)):
            self.guard(guards.Equals(path, value))
            return value
        if leaf := guards.leaf_of(value):
            word = self._read(path, leaf)
            if isinstance(leaf, abi.Array):
                return self._array(value, path, word)
            parameter = self._parameter(NUMBER_TYPES[cls], word, value)
            self.fixable[parameter] = path
            return Scalar(parameter, cls)
        self.guard(guards.Unreadable(path) if cls in (int, np.ndarray) else guards.TypeIs(path, cls))
        return self._structure(value, path)

    @staticmethod
    def _is_library_function(value: Any) -> bool:
        if id(value) in FUNCTIONS or (type(value) is types.FunctionType and is_scipy_function(value)):
            return True
        if isinstance(value, types.BuiltinFunctionType):
            return isinstance(value.__self__, types.ModuleType | types.NoneType | np.ufunc)
        if isinstance(getattr(value, "__self__", None), np.random.Generator):
            return False
        is_function = callable(value) and hasattr(value, "__name__") and not isinstance(value, np.vectorize)
        return (is_function or type(value).__module__.endswith("_index_tricks_impl")) and belongs_to_numpy(value)

    def _is_constant(self, path: Path) -> bool:
        owner = path.of.obj if isinstance(path, Attribute) and isinstance(path.of, Known) else None
        return path in self.hints.fixed or getattr(owner, "__name__", None) in _CONSTANT_MODULES

    def _structure(self, value: Any, path: Path) -> Traced:
        cls = type(value)

        def attribute(name: str) -> Traced:
            return self.lift(getattr(value, name), Attribute(path, name))

        if cls is types.FunctionType:
            self.guard(guards.Is(Attribute(path, "__code__"), value.__code__))
            self.guard(guards.Is(Attribute(path, "__globals__"), value.__globals__))
            return OuterFunction(value, path)
        if wrapped := getattr(cls, "_jitcore_wraps", "py_func" if cls.__module__.startswith("numba.core") else None):
            return attribute(wrapped)
        if _is_native_method(value):
            return Method(attribute("__self__"), attribute("__name__"))
        if cls is types.MethodType:
            return Bound(attribute("__func__"), (attribute("__self__"),))
        if cls is functools.partial:
            keywords = self.contents(attribute("keywords")).values
            return Bound(attribute("func"), attribute("args"), keywords)
        if (
            cls is np.vectorize
            and attribute("signature") is None
            and attribute("cache") is False
            and not value.excluded
        ):
            self.guard(guards.Length(Attribute(path, "excluded"), 0))
            return FUNCTIONS[id(np.vectorize)].handler(attribute("pyfunc"), attribute("otypes"))
        if cls is slice:
            return slice(attribute("start"), attribute("stop"), attribute("step"))
        if (cls is tuple or hasattr(cls, "_fields")) and isinstance(value, tuple) and len(value) <= MAX_ITEMS:
            return tuple.__new__(cls, self._items(value, path))
        if cls is list or cls is dict or _is_plain_class(cls):
            return self._container(value, path)
        if convert := self.adapter and self.adapter(value):
            return self.lift(convert(value), guards.Converted(path, convert))
        return self.handle(value, path)

    def _items(self, value: Any, path: Path) -> tuple[Traced, ...]:
        self.guard(guards.Length(path, len(value)))
        return tuple(self.lift(item, Item(path, i)) for i, item in enumerate(value))

    def scans_text(self, text: str | bytes) -> None:
        """The characters of a constant string are read. If it was passed in, later calls may well bring others."""
        if (path := self._texts.get(id(text))) is not None:
            self.extents[path, "text"] = 0
            if len(text) > SHORT_LIST or (path, "text") in self.sizes.seen or not self.sizes.enabled:
                self.hints.texts.add(path)
                raise Retrace

    def handle(self, value: Any, path: Path) -> Opaque:
        """The object itself, for passing on."""
        if path not in self._handles:
            parameter = self._parameter(OBJECT, self._read(path, abi.Object()), value)
            self._handles[path] = Opaque(parameter, type(value), value)
        return self._handles[path]

    def handle_of(self, x: Traced, what: str) -> Opaque:
        """The same, for an instance that has been lifted."""
        if not isinstance(x, Instance) or x.path is None:
            raise Unsupported(f"{what} that is made in the function", "make it outside the function")
        return self.handle(self.original(x), x.path)

    def path_of(self, x: Opaque | Array) -> Path | None:
        """Where the object was found, if it is one of the caller's."""
        found = self._handles if isinstance(x, Opaque) else self._lifted
        return next((path for path, known in found.items() if type(known) is type(x) and known.value is x.value), None)

    # Mutable objects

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

    def is_mirrored(self, container: Container) -> bool:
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
        if not all(map(_is_plain_key, value)):
            raise Unsupported("a dict whose keys are not numbers, strings or tuples")
        self.guard(guards.Keys(path, tuple(value)))
        return Entries({key: self.lift(item, Item(path, key)) for key, item in value.items()})

    def _numbers(self, items: list[Any], path: Path, cls: type) -> Columns:
        for position in (0, SHORT_LIST, -1):
            self.guard(guards.TypeIs(Item(path, position), cls))
        dtype, handle = NUMBER_TYPES[cls].dtype, self.handle(items, path)
        array = python_calls.call_vector(dtype, None, "array", site_helpers.number_array, handle, cls)
        self.fixable[array.extents[0].variables()[0]] = path
        return Columns(join_types.NumberForm(cls), (array.value,), array.extents[0])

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


def _is_native_method(value: Any) -> bool:
    """The functions of some extension modules look like methods too, of an object that does not have them."""
    if type(value) is types.BuiltinMethodType:
        return hasattr(value.__self__, value.__name__)
    return type(value) is types.MethodType and belongs_to_numpy(value.__self__)


def _all_fit(numbers: list[Any]) -> bool:
    ends = (min(numbers), max(numbers)) if type(numbers[0]) is int else numbers[:1]
    return all(map(guards.leaf_of, ends))


def _is_passed_in(path: Path) -> bool:
    return _is_passed_in(path.of) if isinstance(path, Attribute | Item) else isinstance(path, guards.Argument)


def _is_plain_key(key: object) -> bool:
    if type(key) is tuple:
        return all(map(_is_plain_key, key))
    return type(key) in NUMBER_TYPES or isinstance(key, _BY_VALUE + _BY_IDENTITY)


def _is_plain_class(cls: type) -> bool:
    """Whether instances are only their attributes, which can be read without running any code."""
    immutable_type, heap_type = 1 << 8, 1 << 9
    return cls is types.SimpleNamespace or (
        cls is not object
        and not belongs_to_numpy(cls)
        and all(base.__flags__ & (immutable_type | heap_type) == heap_type for base in cls.__mro__[:-1])
        and not any("__getattribute__" in vars(base) for base in cls.__mro__[:-1])
        and not hasattr(cls, "__array__")
    )
