"""What a kind of op declares about itself."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from jitcore.ir.analysis.ranges import Bounds
from jitcore.ir.attributes import Schema
from jitcore.ir.graph import Op
from jitcore.ir.types import ScalarType
from jitcore.ir.values import Value, Var

if TYPE_CHECKING:
    from jitcore.ir.builder import Builder
    from jitcore.ir.interpreter import Machine


class Effects:
    """Bit flags. They are plain integers because every pass tests them on every op."""

    NONE = 0
    READS = 1
    WRITES = 2
    RAISES = 4  # may leave the function, or never finish
    OUTSIDE = 8  # the caller can tell that it ran
    UNKNOWN = READS | WRITES | RAISES | OUTSIDE


class Alias(enum.Enum):
    """What memory an op's array results may share."""

    FRESH = "none that existed before"
    VIEW = "that of its first operand"
    OPERANDS = "that of any operand"
    FLOW = "that of the values which its regions yield"
    ANY = "any"


class Access(NamedTuple):
    """A read or write of one element, or of the whole array where `at` is None."""

    array: Value
    at: Sequence[Value] | None
    writes: bool


class OpKind:
    """The defaults are the safe ones: an op that declares nothing is never removed, merged or moved."""

    schema = Schema()  # of its attributes
    effects = Effects.UNKNOWN  # its own, apart from those of the ops in its regions
    alias = Alias.ANY
    cost = 1  # about how many instructions one execution takes
    keeps_operands = True  # an array operand may be reachable afterwards, through a result or from Python
    is_loop = False  # its regions may run many times

    def __init__(self, name: str) -> None:
        self.name = name
        KINDS[name] = self

    def __repr__(self) -> str:
        return self.name

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType | None:
        """The type of a scalar op's one result. None for kinds whose builder states their result types."""
        return None

    def verify(self, op: Op) -> str | None:
        """What is wrong with the op, if anything."""
        return None

    def fold(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        """A simpler value that equals the result."""
        return None

    def accesses(self, op: Op) -> list[Access]:
        return []

    def alias_of(self, op: Op) -> Alias:
        return self.alias

    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        """Inclusive bounds on a 64-bit integer that the op defines."""
        return []

    def implied(self, op: Op, truth: bool) -> list[Value]:
        """Index expressions that are not negative when the op's boolean result equals `truth`."""
        return []

    def trip_counts(self, op: Op) -> list[tuple[Var, Value]]:
        """The counters of a loop, outermost first, each with its number of iterations."""
        return []

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        """The op's meaning, for the reference interpreter."""
        raise NotImplementedError


KINDS: dict[str, OpKind] = {}


def effects_of(op: Op) -> int:
    """The effects of an op and of everything inside it."""
    effects = op.kind.effects
    for region in op.regions:
        for inner in region.ops:
            effects |= effects_of(inner) if inner.regions else inner.kind.effects
    return effects
