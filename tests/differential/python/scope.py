"""The objects in reach while a program is being written.

Source is run on a scratch copy of the program's state as soon as it is proposed, and is rejected if it raises. That
copy sees both arms of a branch and one trip of a loop, so it is only a guide: a call may still end in an error.
"""

import contextlib
import enum
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tests.differential.program import MODULE, Statement
from tests.differential.python.program import IMPORTS
from tests.differential.rules import Choices, Rejected, require

# There are few, so that instances, classes, bases and descriptors compete for them.
NUMBER_ATTRIBUTES = ("x", "y", "z")
ATTRIBUTES = (*NUMBER_ATTRIBUTES, "data", "peer")
KEYS = ("'x'", "'y'", "'z'", "0")
READ_ONLY = ("n", "s", "self", "k")


class Place(NamedTuple):
    """A variable, an attribute or an item, and the value that it has."""

    text: str
    value: object

    def __str__(self) -> str:
        return self.text


def kind_of(value: object) -> str:
    cls = type(value)
    if issubclass(cls, enum.Enum):
        return "member"
    if issubclass(cls, int | float | np.number):
        return "number"
    if issubclass(cls, type):
        return "class"
    if issubclass(cls, types.FunctionType | types.MethodType | types.BuiltinMethodType) or cls.__name__ == "partial":
        return "function"
    for base in (list, dict):
        if issubclass(cls, base):
            return base.__name__
    if cls is types.SimpleNamespace or cls.__module__ == MODULE:
        return "object"
    return cls.__name__


@dataclass
class Scope(Choices):
    namespace: dict[str, object] = field(default_factory=dict)  # holds globals and locals, whose names all differ
    offers: dict[str, list[str]] = field(default_factory=dict)  # what has been defined, by what it is good for
    depth: int = 0
    exits: tuple[str, ...] = ()  # the statements that may end a block early

    def restart(self, statements: list[Statement]) -> None:
        """Forget what proposals have done to the state."""
        self.namespace.clear()
        self.namespace["__name__"] = MODULE
        self.run("\n".join([*IMPORTS.values(), *map(str, statements)]))

    def nested(self, *names: str, **changes: object) -> "Scope":
        """The scope of an indented block, whose variables are not used after it."""
        return replace(self, names=[*self.names, *names], **{"depth": self.depth + 1} | changes)

    def offer(self, purpose: str, text: str) -> None:
        self.offers.setdefault(purpose, []).append(text)

    def offered(self, purpose: str) -> str:
        require(self.offers.get(purpose))
        return self.rng.choice(self.offers[purpose])

    def evaluate(self, text: str) -> object:
        try:
            return eval(text, self.namespace)
        except Exception as error:
            raise Rejected from error

    def run(self, *lines: str | Statement) -> list[Statement]:
        """Run the lines as one piece, and return them as statements."""
        try:
            exec("\n".join(map(str, lines)), self.namespace)
        except Exception as error:
            raise Rejected from error
        return [Statement(line) if isinstance(line, str) else line for line in lines]

    def define(self, prefix: str, value: object) -> list[Statement]:
        name = self.fresh(prefix)
        statements = self.run(f"{name} = {value}")
        self.names.append(name)
        return statements

    def place(self, *kinds: str, where: Callable[[Place], object] = lambda place: True) -> Place:
        """A place that holds one of these kinds of value. Recent variables are favoured, so that statements meet."""
        names = [*self.names, *self.names[-3:] * 2]
        self.rng.shuffle(names)
        for name in dict.fromkeys(names):
            places = _reachable(Place(name, self.namespace.get(name)), 2)
            if found := [place for place in places if kind_of(place.value) in kinds and where(place)]:
                return self.rng.choice(found)
        raise Rejected

    def target(self, *kinds: str) -> Place:
        """A place that may be assigned to."""
        return self.place(*kinds, where=lambda place: place.text not in READ_ONLY and not place.text.startswith("i"))


def _reachable(place: Place, depth: int) -> Iterator[Place]:
    yield place
    text, value = place
    parts = []
    match kind_of(value) if depth else None:
        case "list" | "tuple" if [*value]:
            parts = [Place(f"{text}[{index}]", [*value][index]) for index in (0, -1)]
        case "dict":
            parts = [Place(f"{text}[{key!r}]", item) for key, item in value.items() if repr(key) in KEYS]
        case "ndarray":
            parts = [Place(f"{text}[{index}]", value[index]) for index in (0, -1)]
        case "object" | "class" | "member" | "function":
            for name in ATTRIBUTES:
                with contextlib.suppress(Exception):
                    parts.append(Place(f"{text}.{name}", getattr(value, name)))
    for part in parts:
        yield from _reachable(part, depth - 1)
