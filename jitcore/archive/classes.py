"""Which classes may take the place of the one that an object had when its program was saved.

The class itself is not in the archive. What the trace looked up on it is, and another class must agree on that.
"""

from __future__ import annotations

import enum
import functools
import hashlib
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from jitcore.runtime.calling import guards as g

_HEAP_TYPE = 1 << 9  # in the flags of a class that was made by a `class` statement
_DEPTH = 6  # to which a member is described
_NATIVE = (types.WrapperDescriptorType, types.MethodDescriptorType, types.BuiltinFunctionType)
_GENERIC = ("__getattribute__", "__setattr__", "__delattr__", "__new__", "__init__")  # alike in every built-in base


def is_made_in_python(cls: type) -> bool:
    return bool(cls.__flags__ & _HEAP_TYPE)


def names_in(cls: type) -> tuple[str, ...]:
    return tuple(base.__name__ for base in cls.__mro__)


class Resembles(g.Guard):
    """The object's class agrees with the saved one. Native code never sees this guard, only its `pins`."""

    path: g.Path
    ancestry: tuple[str, ...]  # the names at the start of the saved class's MRO
    exact: bool = False  # the program has asked what the class is
    uses_super: bool = False
    fields: tuple[str, ...] | None = None  # of a named tuple
    assigned: tuple[str, ...] = ()  # attributes that a descriptor must not intercept
    members: tuple[tuple[str, str, str], ...] = ()  # each name, and its digests without and with bytecode
    methods: tuple[str, ...] = ()  # the members that a class may lack, since the saved ones are then used
    python: str = ""  # whose bytecode that is

    def pins(self, cls: type) -> list[g.Guard] | None:
        """Guards that hold while the object has this class and that stays as it is, or None if it does not agree."""
        if not self._is_related(cls) or any(_intercepts(g.member_of(cls, name)) for name in self.assigned):
            return None
        pins: list[g.Guard] = [g.TypeIs(self.path, cls)]
        with_code = self.python == sys.implementation.cache_tag
        for name, *digests in self.members:
            found = g.member_of(cls, name)
            if name in self.methods and _lacks(cls, name):
                pins += [g.Absent(g.Attribute(self.path, "__dict__"), name)] if cls.__dictoffset__ else []
            elif digest(cls, name, with_code) != digests[with_code]:
                return None
            pins.append(g.Is(g.Member(g.Known(cls), name), found))
        return pins + [g.Is(g.Member(g.Known(cls), name), g.member_of(cls, name)) for name in self.assigned]

    def _is_related(self, cls: type) -> bool:
        names = names_in(cls)
        if self.fields is not None:
            if not issubclass(cls, tuple) or getattr(cls, "_fields", self.fields) != self.fields:
                return False
        elif not self.exact and (issubclass(cls, enum.Enum) or not _is_users_or_bare(cls)):
            return False  # the trace has taken the object not to be None, a number or the like
        if self.exact:
            return names[: len(self.ancestry)] == self.ancestry
        return not (self.uses_super and self.ancestry[0] in names) or names[-len(self.ancestry) :] == self.ancestry


def _is_users_or_bare(cls: type) -> bool:
    return is_made_in_python(cls) or cls in (object, types.SimpleNamespace)


def _lacks(cls: type, name: str) -> bool:
    found = g.member_of(cls, name)
    return isinstance(found, _NATIVE) or (found is g.MISSING and g.member_of(cls, "__getattr__") is g.MISSING)


def _intercepts(member: object) -> bool:
    return is_data_descriptor(member) and not isinstance(member, types.MemberDescriptorType)


def is_data_descriptor(member: object) -> bool:
    return hasattr(type(member), "__set__") or hasattr(type(member), "__delete__")


def describe_members(cls: type, names: Iterable[str]) -> dict[str, Any]:
    """The fields of `Resembles` for what a trace has looked up on a class."""
    found = {name: g.member_of(cls, name) for name in sorted(names)}
    return {
        "members": tuple((name, digest(cls, name, False), digest(cls, name, True)) for name in found),
        "methods": tuple(name for name, x in found.items() if hasattr(type(x), "__get__") and not _lacks(cls, name)),
        "python": sys.implementation.cache_tag,
    }


def digest(cls: type, name: str, with_code: bool) -> str:
    member = g.member_of(cls, name)
    if member is g.MISSING or (name in _GENERIC and isinstance(member, _NATIVE)):
        return ""
    return hashlib.sha256(ascii(_described(member, with_code, _DEPTH)).encode()).hexdigest()[:16]


def _described(x: Any, with_code: bool, depth: int) -> object:
    """Plain data that is the same in any process for the same definition."""

    def each(*parts: object) -> list[object]:
        return [type(x).__name__, *(_described(part, with_code, depth - 1) for part in parts if depth)]

    match x:
        case np.ndarray() | np.generic() if not x.dtype.hasobject:
            return x.dtype.str, x.shape, type(x).__name__, hashlib.sha256(x.tobytes()).hexdigest()
        case None | int() | float() | complex() | str() | bytes() | range() | slice() | np.dtype() | enum.Enum():
            return repr(x)
        case tuple() | list():
            return each(*x)
        case dict():
            return each(*x, *x.values())
        case set() | frozenset():
            return sorted(map(ascii, each(*x)))
        case types.CodeType():
            return each(x.co_code, x.co_names, *x.co_consts)
        case types.CellType():
            return each(x.cell_contents) if x != types.CellType() else None
        case types.FunctionType():
            definition = [x.__code__] if with_code else []
            return each(x.__qualname__, x.__defaults__, x.__kwdefaults__, *(x.__closure__ or ()), *definition)
        case property():
            return each(x.fget, x.fset)
        case functools.partial():
            return each(x.func, x.args, x.keywords)
        case classmethod() | staticmethod():
            return each(x.__func__)
    name = getattr(x, "__qualname__", None) or getattr(x, "__name__", None)
    state = {} if isinstance(x, type | types.ModuleType | np.ufunc) else getattr(x, "__dict__", {})
    return each(name, {key: value for key, value in state.items() if key not in ("__module__", "lock")})
