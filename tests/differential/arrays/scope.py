"""The variables in reach while a program is being written, with their value in each call.

Source is run under NumPy as soon as it is proposed. The generator thus needs no type or shape
rules of its own: what NumPy refuses is rejected, and something else is tried.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tests.differential.rules import Choices, Rejected, require
from tests.support.compare import memory_order

MAX_ELEMENTS = 16_000
MAX_WORK = 200_000  # elements of one expression, times the iterations of the loops around it
REFUSALS = (ArithmeticError, IndexError, TypeError, ValueError)


@dataclass(frozen=True)
class Expr:
    """Source text that binds as tightly as a name does, and its value in each call."""

    text: str
    values: tuple

    def __str__(self) -> str:
        return self.text

    @property
    def type(self) -> type:
        return type(self.values[0])

    @property
    def dtype(self) -> np.dtype:
        return np.asarray(self.values[0]).dtype

    @property
    def kind(self) -> str:
        return self.dtype.kind

    @property
    def ndim(self) -> int:
        return np.ndim(self.values[0])

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [np.shape(value) for value in self.values]

    @property
    def is_python(self) -> bool:
        return self.type in (bool, int, float)

    @property
    def is_writeable(self) -> bool:
        return self.type is np.ndarray and all(value.flags.writeable for value in self.values)

    def broadcast_shapes(self, other: "Expr") -> list[tuple[int, ...]] | None:
        """The shapes of an element-wise operation with `other`, if there is one of moderate size."""
        try:
            shapes = [np.broadcast_shapes(*pair) for pair in zip(self.shapes, other.shapes, strict=True)]
        except ValueError:
            return None
        return shapes if max(map(math.prod, shapes)) <= MAX_ELEMENTS else None


@dataclass
class Scope(Choices):
    namespaces: list[dict[str, object]]  # one for each call that gets here
    order: str | None  # the memory order that every array must have, if any
    counters: tuple[str, ...] = ()  # of the enclosing loops
    trips: int = 1
    depth: int = 0
    may_return: bool = False

    def nested(self, **changes: object) -> "Scope":
        """The scope of an indented block, whose variables are not used after it."""
        copies = {"namespaces": [dict(namespace) for namespace in self.namespaces], "names": list(self.names)}
        return replace(self, depth=self.depth + 1, **copies | changes)

    def evaluate(self, text: str) -> tuple:
        code = compile(text, "<proposal>", "eval")
        try:
            return tuple(eval(code, namespace) for namespace in self.namespaces)
        except REFUSALS as error:
            raise Rejected from error

    def execute(self, text: str) -> None:
        code = compile(text, "<proposal>", "exec")
        try:
            for namespace in self.namespaces:
                exec(code, namespace)
        except REFUSALS as error:
            raise Rejected from error

    def expr(self, text: str) -> Expr:
        """Evaluate an expression, which must have the same type in every call and be cheap to run."""
        values = self.evaluate(text)
        require(len({(type(value), np.asarray(value).dtype, np.ndim(value)) for value in values}) == 1)
        for value in values:
            require(np.ndim(value) <= 4 and np.size(value) <= min(MAX_ELEMENTS, MAX_WORK // self.trips))
            if self.order and isinstance(value, np.ndarray):
                axes = memory_order(value)
                require(list(axes) == sorted(axes, reverse=self.order == "F"))
        return Expr(text, values)

    def variable(self, wanted: Callable[[Expr], object]) -> Expr:
        """A variable that is `wanted`. Recent ones are favoured, so that statements form chains."""
        everything = (Expr(name, tuple(namespace[name] for namespace in self.namespaces)) for name in self.names)
        found = list(filter(wanted, everything))
        require(found)
        return self.rng.choice(found + found[-2:])
