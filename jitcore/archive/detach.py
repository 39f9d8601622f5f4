"""Cuts a trace loose from the process that made it.

Guards that start at an argument stay, except that an object of the user's need only resemble the example. The rest
start at globals, cells or `self`. What the program only reads there becomes a constant. An object that it may change
is replaced by a snapshot, which holds what the program can see of it and carries that from call to call.
"""

from __future__ import annotations

import contextlib
import dataclasses
import types
from collections.abc import Iterator
from typing import Any

from jitcore.archive import allowed_names, classes
from jitcore.archive.json_values import Encoder, Snapshot, Unsavable
from jitcore.ir import ops
from jitcore.ir.types import OBJECT
from jitcore.runtime.calling import abi
from jitcore.runtime.calling import guards as g
from jitcore.trace.tracer import TraceResult

_STEPS = g.Attribute | g.Item | g.Cell | g.Converted  # the paths that go on from another
_CONSTRUCTING = frozenset({"__new__", "__init__", "__post_init__", "__del__", "__abstractmethods__"})
_IMPLICIT = frozenset({"__bool__", "__len__", "__getattribute__"})  # a built-in class has no guards on these


def detach(traced: TraceResult) -> tuple[g.Guard, ...]:
    """Guards that refer to no object of the user's, and that read the same words."""
    traced = _without_idle_objects(traced)
    cutter = _Cutter(traced)
    kept = [new for guard in traced.guards if (new := cutter.portable(guard)) is not None]
    for guard in kept:
        for path in _paths_of(guard).values():
            cutter.state.note_read(path)
    return tuple(dict.fromkeys(map(cutter.state.on_snapshots, kept)))


def _without_idle_objects(traced: TraceResult) -> TraceResult:
    """A captured object that only guards consult, such as a cache or a context variable, is not state."""
    body = traced.function.body
    used = {x for op in body.walk() for group in (op.operands, *(inner.yields for inner in op.regions)) for x in group}
    words = zip(body.args, traced.function.attrs["words"], strict=True)
    idle = {word for x, word in words if x.type is OBJECT and x not in used}

    def detached(guard: g.Guard) -> g.Guard:
        if isinstance(guard, g.Read) and guard.word in idle and _is_captured(guard.path):
            return dataclasses.replace(guard, path=g.Known(None))
        return guard

    return dataclasses.replace(traced, guards=tuple(map(detached, traced.guards)))


def guards_on_state(traced: TraceResult) -> Iterator[g.Guard]:
    """The guards on what the program itself may change."""
    state = _State(traced)
    for guard in traced.guards:
        path = getattr(guard, "path", None)
        if path and _is_captured(path) and not isinstance(state.shorten(path), g.Known):
            yield guard


def _paths_of(x: Any) -> dict[str, g.Path]:
    """Those in a guard, or the one that a path goes on from."""
    return {name: value for name, value in vars(x).items() if isinstance(value, g.Path)}


def _is_captured(path: g.Path) -> bool:
    return _is_captured(path.of) if isinstance(path, _STEPS) else isinstance(path, g.Known)


def _steps(path: g.Path) -> Iterator[g.Path]:
    while isinstance(path, _STEPS):
        yield path
        path = path.of


def _holds_attributes(cls: Any) -> bool:
    is_plain = classes.is_made_in_python(cls) and cls.__new__ is object.__new__
    return is_plain or cls in (object, types.SimpleNamespace, types.CellType)


class _Cutter:
    def __init__(self, traced: TraceResult) -> None:
        self.guards, self.state = traced.guards, _State(traced)
        self.class_at = {x.path: x.type for x in self.guards if isinstance(x, g.TypeIs)}
        self.steps = {step for guard in self.guards for path in _paths_of(guard).values() for step in _steps(path)}

    def portable(self, guard: Any) -> g.Guard | None:
        if isinstance(guard, g.Same | g.Different):
            return self._identity(guard)
        if not hasattr(guard, "path"):
            return guard  # type: ignore[no-any-return]
        path = self._shortened(guard.path)
        if _is_captured(path):
            return self._on_state(dataclasses.replace(guard, path=path))
        if isinstance(path, g.Attribute) and path.name == "__code__":
            raise Unsavable("a function that is passed as an argument (bind it first, with functools.partial)")
        if isinstance(guard, g.TypeIs) and (
            guard.type is types.SimpleNamespace or not allowed_names.name_of(guard.type)
        ):
            return self._resemblance(guard.path, guard.type)
        return dataclasses.replace(guard, path=path)  # type: ignore[no-any-return]

    def _shortened(self, path: g.Path) -> g.Path:
        return self.state.shorten(path) if _is_captured(path) else self._by_attribute(path)

    def _by_attribute(self, path: g.Path) -> g.Path:
        """The path without detours through `__dict__`, so that it suits objects with slots too."""
        match path:
            case g.Item(g.Attribute(of, "__dict__"), str(name)) if not self._has_descriptor(of, name):
                return g.Attribute(self._by_attribute(of), name)
        return dataclasses.replace(path, of=self._by_attribute(path.of)) if isinstance(path, _STEPS) else path

    def _has_descriptor(self, path: g.Path, name: str) -> bool:
        return classes.is_data_descriptor(g.member_of(self.class_at.get(path, object), name))

    def _identity(self, guard: g.Same | g.Different) -> g.Guard | None:
        a, b = self._shortened(guard.a), self._shortened(guard.b)
        if isinstance(guard, g.Same) and _is_captured(a) != _is_captured(b):
            raise Unsavable("an argument that is also one of the function's own objects")
        is_settled = all(isinstance(x, g.Known) for x in (a, b)) or (
            _is_captured(a) != _is_captured(b) and any(map(self.state.is_frozen, (a, b)))
        )
        return None if is_settled else type(guard)(a, b)

    def _on_state(self, guard: Any) -> g.Guard | None:
        """What the program may replace is checked on every call, even if it is code that has been inlined."""
        if self.state.is_frozen(guard.path) and not isinstance(guard, g.Read):
            return None
        if isinstance(guard, g.TypeIs) and not allowed_names.name_of(guard.type):
            if _holds_attributes(guard.type) or issubclass(guard.type, tuple):
                return classes.Resembles(guard.path, (guard.type.__name__,), exact=True)
            guard = g.Is(guard.path, g.follow(guard.path))
        if isinstance(guard, g.Is):
            self.state.needs_only_identity(guard.obj)
        return guard  # type: ignore[no-any-return]

    def _resemblance(self, path: g.Path, cls: type) -> classes.Resembles:
        known, entries = g.Known(cls), g.Attribute(path, "__dict__")
        in_dict = {str(x.key) for x in self.steps if isinstance(x, g.Item) and x.of == entries}
        held = {name for name in in_dict if not self._has_descriptor(path, name)}
        held |= {x.name for x in self.steps if isinstance(x, g.Attribute) and x.of == path}
        looked_up = {x.name for x in self.steps if isinstance(x, g.Member) and x.of == known} - _CONSTRUCTING
        looked_up |= {str(x.key) for x in self.guards if isinstance(x, g.Absent) and x.path == entries}
        looked_up |= _IMPLICIT if cls is types.SimpleNamespace else set()
        fields = getattr(cls, "_fields", None) if issubclass(cls, tuple) else None
        is_handed_on = any(isinstance(x, g.Read) and x.path == path for x in self.guards)
        return classes.Resembles(
            self._by_attribute(path),
            classes.names_in(cls),
            exact=g.Attribute(known, "__name__") in self.steps or not (fields or _holds_attributes(cls)),
            uses_super=g.Attribute(known, "__mro__") in self.steps,
            fields=fields,
            assigned=tuple(sorted(held - {"__dict__"})) if is_handed_on else (),
            **classes.describe_members(cls, looked_up - held - {"__dict__", *(fields or ())}),
        )


def _shown(traced: TraceResult) -> Iterator[object]:
    """The objects that the program hands to Python for anything but to assign to them."""
    objects = dict(zip(traced.function.body.args, traced.examples, strict=True))
    for op in traced.function.body.walk():
        assigns = op.kind is ops.PUBLISH or op.attrs.get("name") in ("setattr", "__setattr__")
        target = op.operands[:1] if assigns else []
        yield from (objects[x] for x in op.uses() if x in objects and x.type is OBJECT and x not in target)


class _State:
    """The captured objects. The changeable ones are those that the program hands to Python."""

    def __init__(self, traced: TraceResult) -> None:
        handles = [x.path for x in traced.guards if isinstance(x, g.Read) and isinstance(x.leaf, abi.Object)]
        self._changeable = {id(value): value for value in map(g.follow, filter(_is_captured, handles))}
        self._shown = _reachable(list(_shown(traced)))
        self._read: dict[int, dict[Any, Any]] = {}  # for each object, the attributes or items that guards read
        self._tokens: dict[int, object] = {}
        self._snapshots: dict[int, Any] = {}

    def is_frozen(self, path: g.Path) -> bool:
        return isinstance(path, g.Known) and id(path.obj) not in self._changeable

    def shorten(self, path: g.Path) -> g.Path:
        """The path from the first changeable object on it, or from its own value if there is none."""
        if isinstance(path, g.Cell):
            path = g.Attribute(g.Known(g.follow(path.of).__closure__[path.index]), "cell_contents")
        if not isinstance(path, g.Attribute | g.Item | g.Converted):
            return path
        of = self.shorten(path.of)
        if self.is_frozen(of) or (isinstance(path, g.Attribute) and not _holds_attributes(type(g.follow(path.of)))):
            return g.Known(g.follow(path))
        return dataclasses.replace(path, of=of)

    def note_read(self, path: g.Path) -> None:
        for step in _steps(path) if _is_captured(path) else ():
            match step:
                case g.Item(g.Attribute(of, "__dict__"), key) | g.Item(of, key) | g.Attribute(of, key):
                    if key != "__dict__":
                        self._read.setdefault(id(g.follow(of)), {})[key] = g.follow(step)

    def needs_only_identity(self, value: object) -> None:
        """An empty object will do for one that cannot be saved, such as a function or a member of an enum."""
        if id(value) not in self._changeable and not _is_savable(value):
            self._tokens.setdefault(id(value), types.SimpleNamespace())

    def on_snapshots(self, x: Any) -> Any:
        """A guard or a path, with a snapshot at its start."""
        if isinstance(x, g.Known):
            return g.Known(self._snapshot(x.obj))
        changes: dict[str, Any] = {name: self.on_snapshots(path) for name, path in _paths_of(x).items()}
        if isinstance(x, g.Is) and _is_captured(x.path):
            changes["obj"] = self._snapshot(x.obj)
        return dataclasses.replace(x, **changes)

    def _snapshot(self, value: Any) -> Any:
        key, cls = id(value), type(value)
        whole, read = key in self._shown, self._read.get(key, {})
        if key in self._snapshots:
            return self._snapshots[key]
        if key in self._tokens:
            return self._tokens[key]
        if isinstance(value, tuple):
            return tuple.__new__(cls, [self._snapshot(x) for x in value])
        made: Any
        if cls is list:
            made = self._snapshots[key] = []
            made += [self._snapshot(x) for x in value]
        elif cls is dict:
            made = self._snapshots[key] = {}
            made |= {k: self._snapshot(x) for k, x in (read if "__builtins__" in value else value).items()}
        elif _holds_attributes(cls):
            made = self._snapshots[key] = Snapshot(cls if classes.is_made_in_python(cls) else None, whole, {})
            made.attributes |= {name: self._snapshot(x) for name, x in read.items()}
            for name, x in _attributes(value).items() if whole else ():
                if name not in read and _is_savable(extra := self._snapshot(x)):
                    made.attributes[name] = extra
        else:
            return value
        return made


def _reachable(pending: list[Any]) -> set[int]:
    """The identities of these objects and of all that they hold."""
    found: set[int] = set()
    while pending:
        if id(x := pending.pop()) not in found:
            found.add(id(x))
            if isinstance(x, dict | list | tuple):
                pending += x.values() if isinstance(x, dict) else x
            elif _holds_attributes(type(x)):
                pending += _attributes(x).values()
    return found


def _attributes(value: object) -> dict[str, Any]:
    found = dict(getattr(value, "__dict__", {}))
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if classes.is_made_in_python(base) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return found


def _is_savable(value: object) -> bool:
    try:
        Encoder().encode(value)
    except Unsavable:
        return False
    return True
