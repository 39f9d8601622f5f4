"""Describes everything that can be reached from some objects, without running any of their code."""

import collections
import contextlib
import functools
import linecache
import re
import traceback
import types
from collections.abc import Iterator

import numpy as np

from tests.differential.program import MODULE, is_generated

SCALARS = (bool, int, float, complex, str, range, types.NoneType, np.generic)
IMMUTABLE = (tuple, frozenset, types.MethodType, types.BuiltinMethodType)  # Python may or may not share these


class Heap:
    """Names each object after the path on which it was first seen, and keeps that name from one snapshot to the next.

    So two snapshots are equal only if the same objects are shared, were replaced, and were changed in place.
    """

    def __init__(self) -> None:
        self._seen: dict[int, tuple[str, object]] = {}  # holding an object keeps its id from being reused

    def snapshot(self, roots: dict[str, object], moment: str) -> dict[str, str]:
        """What is at each path. It covers the objects of earlier snapshots too, even if nothing refers to them now."""
        facts, pending = {}, collections.deque(self._seen.values())

        def note(path: str, value: object) -> None:
            if issubclass(type(value), SCALARS):
                facts[path] = f"{type(value).__name__} {without_addresses(repr(value))}"
            elif issubclass(type(value), IMMUTABLE):
                expand(path, value)
            else:
                if id(value) not in self._seen:
                    self._seen[id(value)] = entry = f"<{path} {moment}>", value
                    pending.append(entry)
                facts[path] = self._seen[id(value)][0]

        def expand(path: str, value: object) -> None:
            parts = dict(_parts(value))
            facts[path] = f"{_type_name(type(value))} with {' '.join(parts) or 'nothing'}"
            for step, part in parts.items():
                note(path + step, part)

        for path, value in roots.items():
            note(path, value)
        while pending:
            expand(*pending.popleft())
        return facts


def without_addresses(text: str) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", text)


def _type_name(cls: type) -> str:
    """jitcore may raise a subclass of its own."""
    return next(base for base in cls.__mro__ if not base.__module__.startswith("jitcore")).__qualname__


def _parts(value: object) -> Iterator[tuple[str, object]]:
    cls = type(value)
    if issubclass(cls, type):
        if value.__module__ == MODULE:
            yield from ((f".{name}", part) for name, part in vars(value).items() if not name.startswith("_"))
        return
    for base in (list, tuple, collections.deque):
        if issubclass(cls, base):
            yield from ((f"[{index}]", item) for index, item in enumerate(base.__iter__(value)))
    if issubclass(cls, dict):
        yield from ((f"[{without_addresses(repr(key))}]", item) for key, item in dict.items(value))
    if cls in (set, frozenset):
        yield ".members", str(sorted(map(repr, value)))
    if cls is np.ndarray:
        yield ".elements", f"{value.dtype} {value.tolist()}"
    if issubclass(cls, BaseException):
        yield from ((f".{name}", getattr(value, name)) for name in ("__cause__", "__context__", "__suppress_context__"))
        # CPython 3.11 fuses a store with the load on the next line, and may then blame the line of the store.
        frames = traceback.walk_tb(None if cls is UnboundLocalError else value.__traceback__)
        yield ".__traceback__", str([(f.f_code.co_name, line) for f, line in frames if _is_kept(f.f_code, line)])
        if cls.__module__ == MODULE:
            yield ".args", value.args
    if cls is types.FunctionType and value.__module__ == MODULE:
        yield from _function_parts(value)
    if cls in (types.MethodType, types.BuiltinMethodType):
        yield from ((".__name__", value.__name__), (".__self__", value.__self__))
    if cls is functools.partial:
        yield from ((".func", value.func), (".args", value.args))
    if cls is types.GeneratorType:
        yield ".is_finished", value.gi_frame is None
    if cls is types.SimpleNamespace or cls.__module__ == MODULE:
        yield from _attributes(value)


def _is_kept(code: types.CodeType, line: int) -> bool:
    """Compiled code has no frame for a comprehension, for each level of a recursion, or for a manager's `yield`."""
    text = linecache.getline(code.co_filename, line).strip()
    is_passed = f"{code.co_name}(" in text or (text.startswith("yield") and code.co_name.lower().startswith("manage"))
    return is_generated(code) and not is_passed and not code.co_name.endswith(("comp>", "<genexpr>"))


def _function_parts(function: types.FunctionType) -> Iterator[tuple[str, object]]:
    yield ".__defaults__", function.__defaults__
    yield from ((f".{name}", part) for name, part in vars(function).items())
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            yield f".<cell {name}>", cell.cell_contents


def _attributes(instance: object) -> Iterator[tuple[str, object]]:
    for base in type(instance).__mro__:
        for name in vars(base).get("__slots__", ()):
            with contextlib.suppress(AttributeError, KeyError):
                if isinstance(slot := vars(base)[name], types.MemberDescriptorType):
                    yield f".{name}", slot.__get__(instance)
    with contextlib.suppress(AttributeError):
        yield ".__dict__", object.__getattribute__(instance, "__dict__")
