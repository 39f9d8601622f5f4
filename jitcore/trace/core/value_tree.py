"""Looks into traced values: their parts, and whether those were made before some time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jitcore.ir.values import Value
from jitcore.runtime.calling.guards import alike
from jitcore.trace.core.callables import Bound, LocalFunction
from jitcore.trace.core.slots import Columns, Container, Entries, Instance, Items, Range, StoredList
from jitcore.trace.core.values import (
    Array,
    Character,
    Deferred,
    Opaque,
    Reference,
    Scalar,
    Text,
    Traced,
    Union,
    is_number,
    is_static,
)
from jitcore.trace.core.wrappers import Wrapper

NEVER, ALWAYS = -(2**62), 2**62  # times before and after everything


def take_apart(value: Traced) -> tuple[tuple[Any, ...], Sequence[Traced]] | None:
    match value:
        case tuple():
            return (tuple, type(value)), value
        case slice():
            return (slice,), (value.start, value.stop, value.step)
        case Range():
            return (type(value),), (value.start, value.stop, value.step)
        case Items():
            return (Items,), value.values
        case Entries():
            return (Entries, tuple(value.values)), tuple(value.values.values())
        case Character():
            return (Character,), (value.code,)
        case Wrapper():
            return (type(value), value.label), value.parts
        case Container():
            return (type(value), value.cls), (value.slot.value,)
    return None


def put_together(label: tuple[Any, ...], children: list[Traced]) -> Traced:
    kind, *details = label
    if kind is tuple:
        record: tuple[Traced, ...] = tuple.__new__(details[0], children)
        return record
    if issubclass(kind, Wrapper):
        wrapper: Wrapper = kind.from_parts(details[0], children)
        return wrapper
    if kind is Items:
        return Items(tuple(children))
    if kind is Entries:
        return Entries(dict(zip(details[0], children, strict=True)))
    made: Traced = kind(*details, *children) if kind is Instance else kind(*children)
    return made


def held(value: Traced, time: int) -> Iterator[Value | int]:
    """The IR values in a value, and the times at which the slots that it refers to were made."""
    match value:
        case Scalar() | Array() | Opaque():
            yield value.value
        case Reference():
            yield value.index
        case Text():
            yield from held((value.codes, value.buffer), time)
        case Columns():
            yield from (value.count, value.start, *value.arrays)
        case StoredList():
            yield value.header
        case Container():
            yield value.slot.born
        case Deferred():
            yield from held(value.args, time)
        case LocalFunction():
            yield value.parent.born
            yield from held(tuple(value.defaults.values()), time)
        case Bound():
            yield from held((value.function, *value.args, *value.keywords.values()), time)
        case Union():
            yield value.tag
            yield from held(value.options, time)
        case _ if parts := take_apart(value):
            for child in parts[1]:
                yield from held(child, time)
        case _ if not is_static(value):
            yield getattr(value, "born", NEVER)


def predates(x: Value | int, time: int) -> bool:
    return x < time if isinstance(x, int) else all(variable.id < time for variable in x.variables())


def same(a: Traced, b: Traced) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return a.cls is b.cls and a.value == b.value
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if is_number(a):
        return repr(a) == repr(b) and (type(a) is not float or a == a)  # a NaN is found by its identity
    return isinstance(a, str | bytes | range | np.dtype) and alike(a, b)
