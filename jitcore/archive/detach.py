"""Cuts a trace loose from the process that made it.

Guards that start at an argument stay, except those on the user's classes: any object with the same attributes will
do. The rest start at globals, cells or `self`. What the program only reads there becomes a constant. An object that
it may change is replaced by a snapshot, which holds just what the program reads and carries that from call to call.
"""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Iterable, Sequence
from typing import Any

from jitcore.archive import allowed_names
from jitcore.archive.json_values import Unsavable
from jitcore.runtime.calling import abi
from jitcore.runtime.calling import guards as g

_HEAP_TYPE = 1 << 9  # in the flags of a class that was made by a `class` statement


def detach(guards: Sequence[g.Guard]) -> tuple[g.Guard, ...]:
    """Guards that refer to no object of the user's, and that read the same words."""
    handles = [x for x in guards if isinstance(x, g.Read) and isinstance(x.leaf, abi.Object)]
    state = _State(g.follow(x.path) for x in handles if _is_captured(x.path))
    kept = [new for guard in guards if (new := _portable(guard, state)) is not None]
    for guard in kept:
        state.note_read(getattr(guard, "path", None))
    return tuple(dict.fromkeys(map(state.on_snapshots, kept)))


def _is_captured(path: g.Path) -> bool:
    return _is_captured(path.of) if isinstance(path, g.Attribute | g.Item | g.Cell) else isinstance(path, g.Known)


def _by_attribute(path: g.Path) -> g.Path:
    """The path without detours through `__dict__`, so that it suits objects with slots too."""
    match path:
        case g.Item(g.Attribute(of, "__dict__"), str(name)):
            return g.Attribute(_by_attribute(of), name)
        case g.Attribute() | g.Item() | g.Cell():
            return dataclasses.replace(path, of=_by_attribute(path.of))
    return path


def _portable(guard: Any, state: _State) -> g.Guard | None:
    if isinstance(guard, g.Same | g.Different):
        captured = {_is_captured(guard.a), _is_captured(guard.b)}
        if isinstance(guard, g.Same) and len(captured) == 2:
            raise Unsavable("an argument that is also one of the function's own objects")
        return None if True in captured else guard
    if not hasattr(guard, "path"):
        return guard  # type: ignore[no-any-return]
    if isinstance(guard, g.TypeIs) and (guard.type is types.SimpleNamespace or not allowed_names.name_of(guard.type)):
        return None
    path = _by_attribute(guard.path)
    if _is_captured(path):
        path = state.shorten(path)
        is_frozen = isinstance(path, g.Known) and id(path.obj) not in state.changeable
        is_code = isinstance(guard, g.Is) and guard.obj is not None and not allowed_names.name_of(guard.obj)
        if (is_frozen or is_code) and not isinstance(guard, g.Read):
            return None
    elif isinstance(path, g.Attribute) and path.name == "__code__":
        raise Unsavable("a function that is passed as an argument (bind it first, with functools.partial)")
    return dataclasses.replace(guard, path=path)  # type: ignore[no-any-return]


def _holds_attributes(value: object) -> bool:
    cls = type(value)
    is_plain = bool(cls.__flags__ & _HEAP_TYPE) and cls.__new__ is object.__new__
    return is_plain or cls in (object, types.SimpleNamespace, types.CellType)


class _State:
    """The captured objects. The `changeable` ones are those that the program hands to Python."""

    def __init__(self, changeable: Iterable[object]) -> None:
        self.changeable = {id(value): value for value in changeable}
        self._read: dict[int, dict[Any, Any]] = {}  # for each object, the attributes or items that guards read
        self._snapshots: dict[int, Any] = {}

    def shorten(self, path: g.Path) -> g.Path:
        """The path from the first changeable object on it, or from its own value if there is none."""
        if isinstance(path, g.Cell):
            path = g.Attribute(g.Known(g.follow(path.of).__closure__[path.index]), "cell_contents")
        if not isinstance(path, g.Attribute | g.Item):
            return path
        of, owner = self.shorten(path.of), g.follow(path.of)
        may_change = not isinstance(of, g.Known) or id(owner) in self.changeable
        if may_change and (isinstance(path, g.Item) or _holds_attributes(owner)):
            return dataclasses.replace(path, of=of)
        return g.Known(g.follow(path))

    def note_read(self, path: g.Path | None) -> None:
        while isinstance(path, g.Attribute | g.Item) and _is_captured(path):
            if (key := path.name if isinstance(path, g.Attribute) else path.key) != "__dict__":
                self._read.setdefault(id(g.follow(path.of)), {})[key] = g.follow(path)
            path = path.of

    def on_snapshots(self, x: Any) -> Any:
        """A guard or a path, with a snapshot at its start."""
        if isinstance(x, g.Known):
            return g.Known(self._snapshot(x.obj))
        field = next((name for name in ("path", "of") if hasattr(x, name)), None)
        return dataclasses.replace(x, **{field: self.on_snapshots(getattr(x, field))}) if field else x

    def _snapshot(self, value: Any) -> Any:
        if id(value) in self._snapshots:
            return self._snapshots[id(value)]
        read, cls = self._read.get(id(value), {}), type(value)
        if isinstance(value, tuple):
            return tuple.__new__(cls, map(self._snapshot, value))
        made: Any
        if cls is list:
            made = self._snapshots[id(value)] = []
            made += map(self._snapshot, value)
        elif cls is dict:
            made = self._snapshots[id(value)] = {}
            made |= {key: self._snapshot(x) for key, x in (read if "__builtins__" in value else value).items()}
        elif _holds_attributes(value) or (callable(value) and self._is_only_inlined(value)):
            made = self._snapshots[id(value)] = types.SimpleNamespace()
            vars(made).update({name: self._snapshot(x) for name, x in read.items()})
        else:
            return value
        return made

    def _is_only_inlined(self, function: object) -> bool:
        return id(function) not in self.changeable and not allowed_names.name_of(function)
