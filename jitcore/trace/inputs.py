"""Reads the world outside the function, and records a guard for each thing that the trace relies on.

Numbers and arrays become parameters of the IR function. Only structure is guarded by value.
"""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.ir.graph import Region
from jitcore.ir.types import I64, OBJECT, ArrayType, Type, scalar_type
from jitcore.ir.values import EXTENT, ONE, Interval, Value, Var, const, dense
from jitcore.runtime import abi, guards
from jitcore.runtime.guards import Attribute, Item, Known, Packing, Path
from jitcore.trace.callables import Bound, Method, OuterFunction
from jitcore.trace.context import Hints
from jitcore.trace.signals import Unsupported
from jitcore.trace.sizes import Extent, SizeHistory
from jitcore.trace.state import BEFORE_THE_CALL, Container, DictValue, Entries, Instance, Items, ListValue, Slot
from jitcore.trace.values import NUMBER_TYPES, UNBOUND, Array, Marker, Opaque, Scalar, Traced

MAX_ITEMS = 1024  # of a tuple, list or dict: each item is checked on every call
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
)
_CONSTANT_MODULES = ("math", "cmath", "numpy", "sys")
_SMALL: Interval = (0, 2**31)
_FIRST_ID = -(2**40)  # parameters are older than every op, whenever they are discovered


def belongs_to_numpy(x: object) -> bool:
    module = getattr(x, "__module__", None) or type(x).__module__
    return isinstance(module, str) and module.partition(".")[0] == "numpy"


class Inputs:
    def __init__(self, body: Region, sizes: SizeHistory, hints: Hints) -> None:
        self.body, self.sizes, self.hints = body, sizes, hints
        self.guards: dict[guards.Guard, None] = {}
        self.words: list[int] = []  # for each parameter, where the guards put it
        self.examples: dict[Var, Any] = {}  # for each parameter, its value in this call
        self.fixable: dict[Var, Hashable] = {}  # the parameters that could be constants, with their keys in the hints
        self.extents: dict[Hashable, int] = {}
        self.published = 0  # how many slots of the caller's have been assigned
        self._next_word = 0
        self._lifted: dict[Path, Traced] = {}
        self._handles: dict[Path, Opaque] = {}
        self._slots: dict[Hashable, Slot] = {}
        self._containers: dict[int, tuple[Container, Any]] = {}
        self._cells: dict[int, Path] = {}
        self.changed: dict[Container, None] = {}  # the caller's objects that the function writes to
        self._long: list[tuple[Hashable, Var]] = []

    def guard(self, guard: guards.Guard) -> None:
        self.guards[guard] = None

    def lift(self, value: Any, path: Path) -> Traced:
        """The traced value for the object at `path`. What cannot be compiled is `Opaque`, and fails if it is used."""
        if path not in self._lifted:
            self._lifted[path] = self._lift(value, path)
        return self._lifted[path]

    def _lift(self, value: Any, path: Path) -> Traced:
        cls = type(value)
        if isinstance(value, _BY_IDENTITY) or self._is_library_function(value):
            self.guard(guards.Is(path, value))
            return value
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
        if isinstance(value, types.BuiltinFunctionType):
            return isinstance(value.__self__, types.ModuleType | types.NoneType | np.ufunc)
        if isinstance(getattr(value, "__self__", None), np.random.Generator):
            return False
        return (callable(value) or type(value).__module__.endswith("_index_tricks_impl")) and belongs_to_numpy(value)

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
        if cls in (types.MethodType, types.BuiltinMethodType) and (
            cls is types.BuiltinMethodType or belongs_to_numpy(value.__self__)
        ):
            return Method(attribute("__self__"), attribute("__name__"))
        if cls is types.MethodType:
            return Bound(attribute("__func__"), (attribute("__self__"),))
        if cls is functools.partial:
            keywords = self.contents(attribute("keywords")).values
            return Bound(attribute("func"), attribute("args"), keywords)
        if cls is slice:
            return slice(attribute("start"), attribute("stop"), attribute("step"))
        if (cls is tuple or hasattr(cls, "_fields")) and isinstance(value, tuple) and len(value) <= MAX_ITEMS:
            return tuple.__new__(cls, self._items(value, path))
        if cls is list or cls is dict or _is_plain_class(cls):
            return self._container(value, path)
        return self.handle(value, path)

    def _items(self, value: Any, path: Path) -> tuple[Traced, ...]:
        self.guard(guards.Length(path, len(value)))
        return tuple(self.lift(item, Item(path, i)) for i, item in enumerate(value))

    # Parameters

    def _read(self, path: Path, leaf: abi.Leaf) -> int:
        word, self._next_word = self._next_word, self._next_word + leaf.words
        self.guard(guards.Read(path, leaf, word))
        return word

    def _parameter(self, type: Type, word: int, example: Any, declared: Interval | None = None) -> Var:
        parameter = Var(type, None, declared)
        parameter.id = _FIRST_ID + len(self.words)
        self.body.args.append(parameter)
        self.words.append(word)
        self.examples[parameter] = example
        return parameter

    def word_of(self, parameter: Var) -> int:
        return self.words[parameter.id - _FIRST_ID]

    def handle(self, value: Any, path: Path) -> Opaque:
        """The object itself, for passing on."""
        if path not in self._handles:
            parameter = self._parameter(OBJECT, self._read(path, abi.Object()), value)
            self._handles[path] = Opaque(parameter, type(value), value)
        return self._handles[path]

    def _array(self, array: NDArray[Any], path: Path, word: int) -> Array:
        order, packing = guards.layout_of(array)
        self.guard(guards.Layout(word, array.ndim, order, packing))
        self.guard(guards.Writeable(word, array.flags.writeable))
        shape = [self._extent((path, axis), n, word + 2 + axis) for axis, n in enumerate(array.shape)]
        type = dense(scalar_type(array.dtype), shape, order)
        if packing is not Packing.DENSE:
            strides = [
                ONE
                if packing is Packing.UNIT and axis == order[-1] and array.shape[axis] > 1
                else self._parameter(I64, word + 2 + array.ndim + axis, stride // array.itemsize)
                for axis, stride in enumerate(array.strides)
            ]
            type = ArrayType(type.element, type.shape, tuple(strides), order)
        return Array(self._parameter(type, word, array), readonly=not array.flags.writeable)

    def _extent(self, key: Hashable, extent: int, word: int) -> Value:
        self.extents[key] = extent
        kind = Extent.STATIC if key in self.hints.fixed else self.sizes.classify(key, extent)
        if kind is Extent.STATIC:
            self.guard(guards.WordIs(word, extent))
            return const(extent)
        if kind is Extent.LONG:
            for other, parameter in self._long:
                if self.extents[other] == extent and self.sizes.always_equal(key, other):
                    self.guard(guards.WordsEqual(word, self.word_of(parameter)))
                    return parameter
            self.guard(guards.WordAtLeast(word, 2))
        parameter = self._parameter(I64, word, extent, (2, EXTENT[1]) if kind is Extent.LONG else EXTENT)
        self.fixable[parameter] = key
        if kind is Extent.LONG:
            self._long.append((key, parameter))
        return parameter

    def expect_size(self, value: Value) -> None:
        """The value bounds a slice, a loop or a shape. Guard that the ints in it stay small and not negative."""
        if not self.sizes.speculates:
            return
        for variable in value.variables():
            if variable in self.fixable and variable.declared is None and variable.type is I64:
                key, small = (self.fixable[variable], "small"), _SMALL[0] <= self.examples[variable] <= _SMALL[1]
                self.extents[key] = small
                if small and False not in self.sizes.seen.get(key, ()):
                    variable.declared, variable.interval = _SMALL, None
                    self.guard(guards.WordAtLeast(self.word_of(variable), _SMALL[0]))
                    self.guard(guards.WordAtMost(self.word_of(variable), _SMALL[1]))

    # Mutable objects

    def _container(self, value: Any, path: Path) -> Container:
        if id(value) in self._containers:
            container = self._containers[id(value)][0]
            assert container.path is not None
            self.guard(guards.Same(container.path, path))
            return container
        cls = type(value)
        container = {list: ListValue, dict: DictValue}.get(cls, functools.partial(Instance, cls))(UNREAD, path)
        self._containers[id(value)] = container, value
        return container

    def original(self, container: Container) -> Any:
        return next(value for known, value in self._containers.values() if known is container)

    def contents(self, container: Container) -> Traced:
        """What a list or dict holds now. The caller's are read when they are first needed."""
        if container.slot.value is UNREAD:
            value, path = self.original(container), container.path
            assert path is not None
            if len(value) > MAX_ITEMS:
                raise Unsupported(f"a {container.cls.__name__} of more than {MAX_ITEMS} items", "pass an array instead")
            if isinstance(value, list):
                container.slot.value = Items(self._items(value, path))
            else:
                self.guard(guards.Keys(path, tuple(value)))
                container.slot.value = Entries({key: self.lift(item, Item(path, key)) for key, item in value.items()})
        return container.slot.value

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
        for key, path in self._cells.items():
            if self._slots[key].write_back is not None:
                self.guards |= {guards.Different(path, other): None for other in self._cells.values() if other != path}
        for container in self.changed:
            for other, _ in self._containers.values():
                if other is not container and other.cls is container.cls and container.path and other.path:
                    self.guard(guards.Different(container.path, other.path))


def _is_plain_class(cls: type) -> bool:
    """Whether instances are only their attributes, which can be read without running any code."""
    heap_type = 1 << 9
    return cls is types.SimpleNamespace or (
        cls is not object
        and not belongs_to_numpy(cls)
        and all(base.__flags__ & heap_type for base in cls.__mro__[:-1])
        and cls.__getattribute__ is object.__getattribute__
        and not hasattr(cls, "__array__")
    )
