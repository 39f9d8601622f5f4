"""What a kind of op declares about itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jitcore.ir.analysis.aliasing import Access, Alias
from jitcore.ir.analysis.ranges import Bounds
from jitcore.ir.attributes import Schema
from jitcore.ir.graph import Op
from jitcore.ir.types import ScalarType
from jitcore.ir.values import ONE, Value, Var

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


class OpKind:
    """The defaults are the safe ones: an op that declares nothing is never removed, merged or moved."""

    schema = Schema()  # of its attributes
    effects = Effects.UNKNOWN  # its own, apart from those of the ops in its regions
    alias = Alias.ANY
    cost = 1  # about how many instructions one execution takes
    keeps_operands = True  # an array operand may be reachable afterwards, through a result or from Python
    is_undefined = False  # its result is never used, and so shares memory with nothing
    is_loop = False  # its regions may run many times
    is_sequential = False  # and then in order, each run passing values on to the next
    moves_element = False  # all that it does is load or store one element
    needs_calling_thread = False  # no worker may run it. `Effects.OUTSIDE` implies that too.
    runs_on_device = False  # a GPU's thread can run it, as it can all arithmetic and control flow on scalars
    runs_in_lanes = False  # a loop that contains it can be vectorised
    forms_kernel = False  # it is a kernel, or will be one unless a kernel encloses it
    calls_library = False  # all its work is done by code that is not ours
    has_device_library = False  # and a GPU has a library of its own for that
    hands_to_caller = False  # its operands are the caller's once the call ends
    gives_reference = True  # each array or object among its results comes with a reference, to be released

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

    def cost_units(self, op: Op) -> Value:
        """How many times one execution takes its `cost`."""
        return ONE

    def accesses(self, op: Op) -> list[Access]:
        return []

    def written(self, op: Op) -> list[Value]:
        """The arrays of the accesses that write."""
        return [access.array for access in self.accesses(op) if access.writes]

    def alias_of(self, op: Op) -> Alias:
        return self.alias

    def is_observable(self, op: Op) -> bool:
        """Whether the caller can tell that the op ran, and may keep its operands, although the function goes on."""
        return False

    def sources(self, op: Op, position: int) -> list[Value]:
        """With `Alias.FLOW`: the values that may become the result, or the carried argument, at `position`."""
        return []

    def choices(self, op: Op) -> list[Value]:
        """If its one result is always one of some operands, those."""
        return []

    def carried(self, op: Op) -> list[Var]:
        """The region arguments that hold the results' values between iterations."""
        return []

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


def may_raise(op: Op) -> bool:
    """Whether the op, or one inside it, may leave the function or never finish."""
    return bool(effects_of(op) & Effects.RAISES)


def needs_calling_thread(op: Op) -> bool:
    """Whether the op, or one inside it, must run on the thread that called the function."""
    return any(inner.kind.needs_calling_thread or inner.kind.effects & Effects.OUTSIDE for inner in op.walk())
