"""Finds the user's Python code behind an object, such as a replaced `sys.stdout`, and what that code may change.

It follows names and runs nothing: of each object that it meets, it visits the attributes which some code names.
"""

from __future__ import annotations

import collections
import dis
import functools
import itertools
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jitcore.trace.boundary.places import WHOLE, Place
from jitcore.utils import cells

_MAX_OBJECTS = 2000
_MAX_ITEMS = 64  # of one container
_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy"}
_DATA = (str, bytes, int, float, complex, types.NoneType, np.generic)

# What the standard library looks up in a stream, a logger and its helpers, or a value that it turns into text.
_ENTRY_POINTS = frozenset(
    [
        "write",
        "flush",
        "handle",
        "emit",
        "filter",
        "filters",
        "format",
        "formatter",
        "formatTime",
        "formatMessage",
        "stream",
        "target",
        "makeRecord",
        "isEnabledFor",
        "callHandlers",
        "acquire",
        "release",
        "__call__",
        "__getattr__",
        "__str__",
        "__repr__",
        "__format__",
        "__index__",
        "__int__",
        "__float__",
        "__bool__",
        "__len__",
        "__iter__",
        "__getitem__",
        "__setitem__",
        "__setattr__",
    ]
)
_MUTATORS = frozenset(
    [
        "append",
        "extend",
        "insert",
        "pop",
        "popitem",
        "remove",
        "clear",
        "sort",
        "reverse",
        "update",
        "setdefault",
        "setitem",
        "heappush",
        "heappop",
        "insort",
        "fill",
        "put",
        "copyto",
        "at",
        "out",
    ]
)
_ON_REQUEST = frozenset({"__annotate_func__", "__replace__"})  # special methods that no operator runs
_ANY_ATTRIBUTE = frozenset({"setattr", "delattr", "__setattr__", "vars", "__dict__"})


class _Summary(NamedTuple):
    names: frozenset[str]
    stored: frozenset[str]  # attributes, globals and cells
    mutates: bool  # some list, dict or array


@functools.lru_cache(_MAX_OBJECTS)
def _summary(code: types.CodeType) -> _Summary:
    names, stored, mutates = set(code.co_names), set[str](), False
    for instruction in dis.get_instructions(code):
        verb, _, noun = instruction.opname.partition("_")
        if verb in ("STORE", "DELETE") and noun in ("ATTR", "GLOBAL", "DEREF"):
            stored.add(instruction.argval)
        mutates |= verb in ("STORE", "DELETE") and noun in ("SUBSCR", "SLICE")
        mutates |= instruction.opname == "BINARY_OP" and instruction.argrepr.endswith("=")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner = _summary(constant)
            names, stored, mutates = names | inner.names, stored | inner.stored, mutates or inner.mutates
        names.update(x for x in (constant if isinstance(constant, tuple) else [constant]) if isinstance(x, str))
    return _Summary(frozenset(names), frozenset(stored), mutates or not _MUTATORS.isdisjoint(names))


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


class UserCode:
    def __init__(self, roots: Iterable[object]) -> None:
        self.exists = self.mutates = False
        self.names, self.stored = set(_ENTRY_POINTS), set[str]()
        self.reached: dict[int, object] = {}
        self._assigned: set[tuple[int, str]] = set()  # the addresses of globals and cells
        pending = collections.deque(roots)
        while pending and len(self.reached) < _MAX_OBJECTS:
            while pending and len(self.reached) < _MAX_OBJECTS:
                if id(x := pending.popleft()) not in self.reached and not issubclass(type(x), _DATA):
                    self.reached[id(x)] = x
                    pending += self._parts(x)
            named = itertools.chain.from_iterable(map(self._attributes, self.reached.values()))
            pending += (x for x in named if id(x) not in self.reached and not issubclass(type(x), _DATA))

    def _parts(self, x: Any) -> Iterable[object]:
        cls = type(x)
        if cls is types.FunctionType:
            return self._enter(x)
        if cls is types.BuiltinMethodType and x.__name__ in _MUTATORS:
            self.exists = self.mutates = True
        if cls in (list, tuple, set, dict):
            return list(itertools.islice(x.values() if cls is dict else x, _MAX_ITEMS))
        fields = {
            types.MethodType: ("__func__", "__self__"),
            types.BuiltinMethodType: ("__self__",),
            functools.partial: ("func", "args", "keywords"),
            property: ("fget", "fset"),
            staticmethod: ("__func__",),
            classmethod: ("__func__",),
        }
        return [getattr(x, name) for name in fields.get(cls, ())]

    def _enter(self, function: types.FunctionType) -> Iterator[object]:
        code, scope, closure = function.__code__, function.__globals__, cells.of(function)
        # A library's wrapper may close over a function of the user's.
        yield from (cell.cell_contents for cell in closure.values() if not cells.is_empty(cell))
        if not _is_library(scope.get("__name__")):
            names, stored, mutates = _summary(code)
            self.exists, self.mutates = True, self.mutates or mutates
            self.names |= names
            self.stored |= stored
            self._assigned |= {(id(closure[x]), "cell_contents") if x in closure else (id(scope), x) for x in stored}
            yield from (function.__defaults__, function.__kwdefaults__, *map(scope.get, names))

    def _attributes(self, x: object) -> Iterator[object]:
        if type(x) is types.ModuleType and _is_library(vars(x).get("__name__")):
            return
        is_class = isinstance(x, type) if issubclass(type(x), type) else False
        classes = x.__mro__ if is_class and isinstance(x, type) else type(x).__mro__
        members = [vars(cls)[name] for cls in classes for name in self.names.intersection(vars(cls))]
        if self.exists:  # the user's code runs descriptors and operators without naming them
            members += _special_methods(classes, makes_instances=is_class)
        for member in members:
            is_slot = type(member) is types.MemberDescriptorType and not is_class
            yield _slot_value(member, x) if is_slot else member
        if type(x).__dictoffset__ and not is_class:
            entries = object.__getattribute__(x, "__dict__")
            yield from (entries[name] for name in self.names.intersection(entries))

    def may_assign(self, place: Place) -> bool:
        """Whether the code may assign to the place, judged by the objects that it can reach now."""
        holder, owner = place.holder.obj, place.owner.obj
        if place.address in self._assigned or (
            self.mutates and id(holder) in self.reached and holder is owner and type(holder) in (list, dict)
        ):
            return True
        modules = (x for x in self.reached.values() if type(x) is types.ModuleType)
        is_reached = id(owner) in self.reached or any(vars(module) is holder for module in modules)
        return is_reached and place.key is not WHOLE and self.may_assign_attribute(place.key)

    def may_assign_attribute(self, name: object) -> bool:
        return name in self.stored or (name in self.names and not _ANY_ATTRIBUTE.isdisjoint(self.names - _ENTRY_POINTS))

    @property
    def is_complete(self) -> bool:
        """Whether the search for what it can reach came to an end."""
        return len(self.reached) < _MAX_OBJECTS

    def may_write(self, array: object) -> bool:
        arrays = (x for x in self.reached.values() if type(x) is np.ndarray)
        return self.mutates and any(np.may_share_memory(x, array) for x in arrays)


def _special_methods(classes: Iterable[type], *, makes_instances: bool) -> Iterator[types.FunctionType]:
    for cls in classes:
        for name, member in () if _is_library(vars(cls).get("__module__", "builtins")) else vars(cls).items():
            is_special = type(member) is types.FunctionType and name.startswith("__") and name not in _ON_REQUEST
            if is_special and (makes_instances or name not in ("__init__", "__post_init__")):
                yield member


def _slot_value(member: types.MemberDescriptorType, x: object) -> object:
    try:
        return member.__get__(x)
    except AttributeError:
        return None
