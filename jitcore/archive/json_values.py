"""Python values as tagged JSON: constants, state, guards and the templates of sites.

None, bools, ints and strings stand for themselves. Anything else is a list that starts with its tag.
What has an identity lives in a table and is named by `["ref", n]`, which keeps sharing and cycles.
"""

from __future__ import annotations

import collections
import dataclasses
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import NDArray

from jitcore.archive import allowed_names, classes
from jitcore.archive.arrays import plain_dtype
from jitcore.ir.location import Origin
from jitcore.runtime.calling import abi, guards, sites

MAX_NESTING = 128

Json = Any

# Fields are saved by name, so a record may gain one that has a default without a new format.
RECORDS: dict[str, Any] = {
    cls.__name__: cls
    for module in (abi, classes, guards, sites)
    for cls in vars(module).values()
    if dataclasses.is_dataclass(cls) and isinstance(cls, type)
}
_FIELD_TYPES: dict[str, Any] = {"int": int, "str": str, "bool": bool, "Path": guards.Path, "Leaf": abi.Leaf}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Unsavable(Exception):
    """The message is a noun phrase for what an archive cannot hold."""


@dataclasses.dataclass(eq=False)
class Snapshot:
    """An object with some of its attributes. Only a `whole` one is loaded as an instance of the user's own class."""

    cls: type | None  # None for a SimpleNamespace
    whole: bool
    attributes: dict[str, Any]


class Encoder:
    def __init__(self) -> None:
        self.table: list[Json] = []
        self.arrays: list[NDArray[Any]] = []
        self._seen: dict[int, tuple[int, object]] = {}  # holds each object, so that no id is used again
        self._depth = 0

    def encode(self, value: Any) -> Json:
        if value is None or type(value) in (bool, int, str):
            return value
        if self._depth >= MAX_NESTING // 2:  # a reference adds a level for the decoder
            raise Unsavable(f"values that nest more than {MAX_NESTING // 2} deep")
        self._depth += 1
        try:
            return self._immutable(value) or self._reference(value)
        finally:
            self._depth -= 1

    def _each(self, values: Iterable[Any]) -> list[Json]:
        return [self.encode(value) for value in values]

    def _immutable(self, value: Any) -> Json:
        cls = type(value)
        match value:
            case np.generic():
                return ["scalar", self._dtype(value.dtype), value.tobytes().hex()]
            case np.dtype():
                return ["dtype", self._dtype(value)]
            case float() | complex() if cls in (float, complex):
                return [cls.__name__, np.array(value).tobytes().hex()]
            case bytes() if cls is bytes:
                return ["bytes", value.hex()]
            case slice() | range():
                return [cls.__name__, *self._each([value.start, value.stop, value.step])]
            case Origin():
                return ["origin", *(self._each(frame[:-1]) for frame in value.stack())]
            case tuple() | frozenset() if cls in (tuple, frozenset):
                return [cls.__name__, *self._each(value)]
            case tuple() if hasattr(cls, "_fields"):
                return ["instance", self.encode(cls), *self._each(value)]
            case guards.Packing():
                return ["packing", value.name]
            case types.BuiltinMethodType(__self__=str(text), __name__="format"):
                return ["formatter", text]
        if RECORDS.get(cls.__name__) is cls and cls is not sites.Apply:
            return self._record(value)
        return ["name", name] if (name := allowed_names.name_of(value)) else None

    @staticmethod
    def _dtype(dtype: np.dtype[Any]) -> str:
        try:
            return plain_dtype(dtype.str).str
        except ValueError:
            raise Unsavable(f"a value of dtype {dtype}") from None

    def _record(self, value: Any) -> Json:
        fields = {field.name: self.encode(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return ["record", type(value).__name__, fields]

    def _reference(self, value: Any) -> Json:
        if id(value) not in self._seen:
            number = len(self.table)
            self._seen[id(value)] = number, value
            self.table.append(None)
            self.table[number] = self._identified(value)
        return ["ref", self._seen[id(value)][0]]

    def _identified(self, value: Any) -> Json:
        cls = type(value)
        if cls is sites.Apply:
            return self._record(value)
        if cls is list:
            return ["list", *self._each(value)]
        if cls is dict:
            return ["dict", *map(self._each, value.items())]
        if cls is Snapshot and value.cls:
            return ["snapshot", self.encode(value.cls), value.whole, *map(self._each, value.attributes.items())]
        if cls in (Snapshot, types.SimpleNamespace):
            return ["object", *map(self._each, (value.attributes if cls is Snapshot else vars(value)).items())]
        if cls is np.ndarray:
            self._dtype(value.dtype)
            self.arrays.append(value)
            return ["array", len(self.arrays) - 1]
        if cls is np.random.Generator:
            return ["generator", self.encode(value.bit_generator)]
        if cls is np.random.RandomState:
            return ["legacy generator", *self._each([value._bit_generator, value.get_state(legacy=False)])]
        if cls.__name__ in _BIT_GENERATORS and cls is getattr(np.random, cls.__name__):
            return ["bit generator", *self._each([value.state, value.seed_seq])]
        if cls is np.random.SeedSequence:
            return ["seed sequence", self.encode(value.state)]
        if isinstance(value, type):
            return self._class(value)
        name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
        raise Unsavable(f"the {cls.__name__} {name}" if name else f"an object of type {cls.__name__}")

    def _class(self, cls: type) -> Json:
        """The user's module may not be there, so a class is saved with what it takes to make a look-alike."""
        base = next(base for base in cls.__mro__ if allowed_names.name_of(base))
        if not (base is object or (base is tuple and hasattr(cls, "_fields")) or issubclass(base, BaseException)):
            raise Unsavable(f"the class {cls.__name__}")
        return ["class", cls.__module__, cls.__name__, self.encode(base), *getattr(cls, "_fields", ())]


class Decoder:
    """Raises ValueError, TypeError or LookupError for JSON that no encoder wrote. It calls nothing that JSON names."""

    def __init__(self, table: Sequence[Json], arrays: Sequence[NDArray[Any]]) -> None:
        self._table, self._arrays = table, arrays
        self._made: dict[int, Any] = {}
        self._depth = 0

    def decode(self, data: Json, number: int | None = None) -> Any:
        """`number` is the value's place in the table, if it has one."""
        if data is None or type(data) in (bool, int, str):
            return data
        if self._depth >= MAX_NESTING:
            raise ValueError(f"its values nest deeper than the limit of {MAX_NESTING}")
        self._depth += 1
        try:
            return self._tagged(data, number)
        finally:
            self._depth -= 1

    def _each(self, items: Iterable[Json]) -> list[Any]:
        return [self.decode(item) for item in items]

    def _tagged(self, data: Json, number: int | None) -> Any:
        match data:
            case ["ref", int(entry)]:
                if entry not in self._made:
                    self._made[entry] = self.decode(self._table[entry], entry)
                return self._made[entry]
            case ["list" | "dict" | "object" as tag, *items] if number is not None:
                return self._container(tag, items, number)
            case ["tuple" | "frozenset" as tag, *items] if number is None:
                return (tuple if tag == "tuple" else frozenset)(self._each(items))
            case ["slice" | "range" as tag, *items]:
                return (slice if tag == "slice" else range)(*self._each(items))
            case ["instance", cls, *items] if number is None:
                return tuple.__new__(self.decode(cls), self._each(items))
            case ["float" | "complex" as tag, str(bits)]:
                return np.frombuffer(bytes.fromhex(bits), tag).item()
            case ["scalar", str(dtype), str(bits)]:
                return np.frombuffer(bytes.fromhex(bits), plain_dtype(dtype))[0]
            case ["dtype", str(dtype)]:
                return plain_dtype(dtype)
            case ["bytes", str(digits)]:
                return bytes.fromhex(digits)
            case ["array", int(index)]:
                return self._arrays[index]
            case ["name", str(name)]:
                return allowed_names.resolve(name)
            case ["formatter", str(text)]:
                return text.format
            case ["packing", str(name)]:
                return guards.Packing[name]
            case ["origin", *frames] if 0 < len(frames) <= MAX_NESTING:
                return self._origin(frames)
            case ["record", str(name), dict(fields)] if name in RECORDS and (number is None or name == "Apply"):
                return self._record(RECORDS[name], fields)
            case ["seed sequence", state]:
                return np.random.SeedSequence(**self.decode(state))
            case ["bit generator", state, seeds]:
                return _bit_generator(self.decode(state), self.decode(seeds))
            case ["generator", bits]:
                return np.random.Generator(self.decode(bits))
            case ["legacy generator", bits, state]:
                return _legacy_generator(self.decode(bits), self.decode(state))
            case ["random", bool(is_generator), state]:  # as the first release wrote them, with no seeds
                bits = _bit_generator(state := self.decode(state), None)
                return np.random.Generator(bits) if is_generator else _legacy_generator(bits, state)
            case ["snapshot", cls, bool(whole), *attributes] if number is not None:
                return self._snapshot(self.decode(cls), whole, attributes, number)
            case ["class", str(module), str(name), base, *fields]:
                return _class(module, name, self.decode(base), tuple(fields))
        raise ValueError(f"it has a value of unknown form: {data!s:.80}")

    def _container(self, tag: str, items: list[Json], number: int) -> Any:
        """It is entered in the table while it is still empty, since what it holds may refer back to it."""
        makers: dict[str, Callable[[], Any]] = {"list": list, "dict": dict, "object": types.SimpleNamespace}
        container = self._made[number] = makers[tag]()
        if tag == "list":
            container += self._each(items)
        else:
            (container if tag == "dict" else vars(container)).update(map(self._each, items))
        return container

    def _snapshot(self, cls: Any, whole: bool, attributes: list[Json], number: int) -> Any:
        cls = cls if whole else _look_alike(cls.__module__, cls.__name__, object)
        made = self._made[number] = cls.__new__(cls)
        for name, value in map(self._each, attributes):
            slot = guards.member_of(cls, name)
            slot.__set__(made, value) if isinstance(slot, types.MemberDescriptorType) else vars(made).update(
                {name: value}
            )
        return made

    def _origin(self, frames: list[Json]) -> Origin | None:
        origin = None
        for frame in frames:
            match self._each(frame):
                case [str(op), str(file), int(line), str(function), None | (int(), int(), int()) as span]:
                    origin = Origin(op, file, line, function, span, origin)
                case _:
                    raise ValueError("it has a malformed source location")
        return origin

    def _record(self, cls: Any, fields: dict[str, Json]) -> Any:
        record = cls(**{name: self.decode(data) for name, data in fields.items()})
        for field in dataclasses.fields(cls):
            if not isinstance(getattr(record, field.name), _FIELD_TYPES.get(str(field.type), object)):
                raise TypeError(f"the {field.name} of a {cls.__name__} must be a {field.type}")
        return record


class _UnknownSeed(ISeedSequence):
    """With it, `spawn` raises TypeError, as for any generator that has no seed sequence."""

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> NDArray[Any]:
        return np.ones(n_words, dtype)


def _bit_generator(state: dict[str, Any], seeds: np.random.SeedSequence | None) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError("it has a random generator of unknown kind")
    bits = getattr(np.random, state["bit_generator"])(seeds or _UnknownSeed())
    bits.state = state
    return bits


def _legacy_generator(bits: Any, state: dict[str, Any]) -> np.random.RandomState:
    legacy = np.random.RandomState(bits)
    legacy.set_state(state)  # it also holds a normal number that was left over
    return legacy


def _class(module: str, name: str, base: type, fields: tuple[str, ...]) -> Any:
    """The user's own class if its module has been imported already, and otherwise a look-alike."""
    if base not in (object, tuple) and not issubclass(base, BaseException):
        raise TypeError(f"a saved class cannot derive from {base.__name__}")
    own: Any = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    is_alike = isinstance(own, type) and issubclass(own, base) and getattr(own, "_fields", ()) == fields
    if is_alike and (base is not object or own.__new__ is object.__new__):
        return own
    if base is tuple:
        return collections.namedtuple(name, fields, rename=True, module=module)
    return _look_alike(module, name, base)


def _look_alike(module: str, name: str, base: type) -> type:
    return type(name, (types.SimpleNamespace if base is object else base,), {"__module__": module})
