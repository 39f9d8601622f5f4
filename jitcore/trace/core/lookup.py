"""Looks names up on classes, as Python does before it runs any of their code, and guards the answers."""

from __future__ import annotations

import enum
import sys
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from jitcore.runtime.calling import guards
from jitcore.runtime.calling.guards import MISSING, Attribute, Known
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Instance
from jitcore.trace.core.values import Traced, class_of, is_static

TEXT_METHODS = ("__repr__", "__str__", "__format__")
_CONVERSIONS = ("bool", "len", "index", "int", "float", "complex", "round", "trunc", "floor", "ceil")
_IMPLICIT = (*TEXT_METHODS, *(f"__{name}__" for name in (*_CONVERSIONS, "hash", "eq", "ne", "lt", "le", "gt", "ge")))
_NATIVE_METHODS = (types.WrapperDescriptorType, types.MethodDescriptorType)
_SUBCLASSED = (tuple, str, bytes, enum.Enum, type, types.ModuleType)  # whose instances stand for themselves


@dataclass(frozen=True, eq=False)
class Member:
    """What `cls` has under a name, before any descriptor has run. Where no class has it, `raw` is MISSING."""

    cls: type
    name: str
    raw: Any
    owner: type | None

    def __bool__(self) -> bool:
        return self.raw is not MISSING

    @property
    def path(self) -> guards.Path:
        return guards.Member(Known(self.cls), self.name)

    @property
    def is_built_in(self) -> bool:
        """Whether the member exists and is Python's or NumPy's, counting those copied into enums and named tuples."""
        if self.owner is None or is_built_in(self.owner):
            return self.owner is not None
        function = self.raw.__func__ if type(self.raw) in (classmethod, staticmethod) else self.raw
        home = function.__globals__.get("__name__") if type(function) is types.FunctionType else None
        if issubclass(self.cls, enum.Enum):
            return home == "enum" or type(function) in _NATIVE_METHODS
        if issubclass(self.cls, tuple):
            return home == "collections"
        return self.raw is vars(object).get(self.name, MISSING)

    @property
    def is_users(self) -> bool:
        return bool(self) and not self.is_built_in

    def lift(self, *attributes: str) -> Traced:
        """The member's traced value, or that of a chain of its attributes."""
        value, path = self.raw, self.path
        for name in attributes:
            value, path = getattr(value, name), Attribute(path, name)
        return current().inputs.lift(value, path)

    def pin(self) -> None:
        """Guard that the member stays this very object, and not merely one of its type."""
        if not is_built_in(self.cls):
            current().inputs.guard(guards.Is(self.path, self.raw))


def is_immutable(cls: type) -> bool:
    """Whether the class's attributes cannot be assigned, as is possible only for one written in C."""
    return bool(cls.__flags__ & guards.TPFLAGS_IMMUTABLETYPE)


def is_built_in(cls: type) -> bool:
    """Whether the class is taken not to change: it is written in C, or belongs to NumPy or to `enum`."""
    return is_immutable(cls) or str(cls.__module__).partition(".")[0] in ("numpy", "enum")


def is_library_class(cls: object, module: str, name: str) -> bool:
    """Whether `cls` is `module.name`. The module is never imported to find out."""
    found = isinstance(cls, type) and cls.__name__ == name and cls is getattr(sys.modules.get(module), name, None)
    if found and current().inputs.sizes.only_program:  # it would be bound to this version of the library
        raise Unsupported(f"{module}.{name} in a program that is saved or sent away", "pass its values instead")
    return found


def has_python_class(x: Traced) -> bool:
    """Whether `x` is an object whose class may have methods to inline."""
    return isinstance(x, Instance) or (isinstance(x, _SUBCLASSED) and not is_immutable(type(x)))


def member(cls: type, name: str) -> Member:
    """Later calls must find the same sort of thing, or again nothing."""
    owner = next((base for base in cls.__mro__ if name in vars(base)), None)
    found = Member(cls, name, MISSING if owner is None else vars(owner)[name], owner)
    if not found.is_users or type(found.raw) is types.MemberDescriptorType:
        found.pin()
    else:
        current().inputs.guard(guards.TypeIs(found.path, type(found.raw)))
    return found


def special(x: Traced, name: str) -> Member:
    """The member of the class of `x`, which is where operators look."""
    cls = class_of(x)
    if isinstance(x, type | types.ModuleType) and cls is not type:  # they are guarded by identity, which is not enough
        current().inputs.guard(guards.TypeIs(Known(x), cls))
    return member(cls, name)


def member_after(cls: type, after: type, name: str) -> Member:
    """What `super(after, cls)` finds."""
    order = mro(cls)
    for base in order[order.index(after) + 1 :]:
        found = member(base, name)
        if found.owner is base:
            if type(found.raw) is not types.FunctionType:
                found.pin()
            return found
        found.pin()  # it would come too early if this class got one of its own
    return Member(cls, name, MISSING, None)


def mro(cls: type) -> tuple[type, ...]:
    if not is_built_in(cls):
        current().inputs.guard(guards.Is(Attribute(Known(cls), "__mro__"), cls.__mro__))
    return cls.__mro__


def overrides(x: Traced, names: Iterable[str]) -> bool:
    """Whether the user has defined one of the methods, for `x` or for a constant inside it."""
    if has_python_class(x) and any(special(x, name).is_users for name in names):
        return True
    items: Iterable[Any] = x if isinstance(x, tuple | frozenset) else ()
    return any(overrides(item, names) for item in items)


def can_fold(x: Traced, names: Iterable[str] = _IMPLICIT) -> bool:
    """Whether `x` is a constant that Python may work on now, without running any code of the user's."""
    return is_static(x) and not overrides(x, names)


def fold(function: Callable[..., object], /, *args: Traced, **keywords: Traced) -> Traced:
    """Call a pure function on constants now, for another constant."""
    result: Traced = evaluate(function, *args, **keywords)
    return result
