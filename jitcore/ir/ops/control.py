"""Structured control flow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jitcore.ir import combiners
from jitcore.ir.analysis.ranges import Bounds, interval
from jitcore.ir.graph import Op
from jitcore.ir.ops.base import Alias, Effects, OpKind
from jitcore.ir.types import BOOL, I64, ArrayType, Type
from jitcore.ir.values import Value, Var, const

if TYPE_CHECKING:
    from jitcore.ir.interpreter import Machine


class Flow(OpKind):
    """An op whose results are values that flowed out of its regions."""

    effects = Effects.NONE
    alias = Alias.FLOW

    def sources(self, op: Op, position: int) -> list[Value]:
        """The values that may become the result, or the carried argument, at `position`."""
        return [region.yields[position] for region in op.regions]

    def carried(self, op: Op) -> list[Var]:
        """The region arguments that hold the results' values between iterations."""
        return []

    def verify(self, op: Op) -> str | None:
        for position, result in enumerate(op.results):
            values = self.sources(op, position) + self.carried(op)[position : position + 1]
            if any(_outline(value.type) != _outline(result.type) for value in values):
                return f"joins different types in result {position}"
        return None


def _outline(type: Type) -> object:
    return (type.element, type.rank) if isinstance(type, ArrayType) else type


class If(Flow):
    def verify(self, op: Op) -> str | None:
        return (
            super().verify(op)
            if op.operands[0].type is BOOL and len(op.regions) == 2
            else "needs a bool and two regions"
        )

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return machine.run(op.regions[0 if operands[0] else 1], [])


class Kernel(Flow):
    """Runs its region once. It marks a fused loop nest, with the attribute `name`, as a unit of generated code."""

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return machine.run(op.body, [])


class Counted(Flow):
    """A loop whose first two operands are the start and the stop of its first argument."""

    is_loop = True

    def trip_counts(self, op: Op) -> list[tuple[Var, Value]]:
        return [(op.body.args[0], op.operands[1] - op.operands[0])]

    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        if variable is not op.body.args[0]:
            return []
        if not upper:
            return [[op.operands[0]]]
        return [[op.operands[1] - 1], [const(min(interval(op.operands[1])[1], 2**63 - 1) - 1)]]

    def verify(self, op: Op) -> str | None:
        counted = all(value.type is I64 for value in (*op.operands[:2], op.body.args[0]))
        return super().verify(op) if counted else "needs bounds and a counter of type i64"


class For(Counted):
    """`for start, stop, initial...`. The region takes the counter and the carried values, and yields the next ones."""

    def sources(self, op: Op, position: int) -> list[Value]:
        return [op.operands[2 + position], op.body.yields[position]]

    def carried(self, op: Op) -> list[Var]:
        return op.body.args[1:]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        carried = operands[2:]
        for i in range(operands[0], operands[1]):
            carried = machine.run(op.body, [np.int64(i), *carried])
        return carried


class ForAll(Counted):
    """A loop whose iterations are independent, and whose yields are combined in any order.

    The attribute `combine` names the combiners. Scheduling adds `lanes` and `threads`, which change only speed;
    with `threads` comes a third operand, the estimated work of one iteration.
    """

    def identities(self, op: Op) -> list[Value]:
        return combiners.identities(op.attrs.get("combine", ()), [result.scalar for result in op.results])

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        names = op.attrs.get("combine", ())
        items = [machine.run(op.body, [np.int64(i)]) for i in range(operands[0], operands[1])]
        items.insert(0, [machine.get(value) for value in self.identities(op)])
        while len(items) > 1:  # pairwise, for the accuracy that the contract promises
            pairs = zip(items[::2], items[1::2], strict=False)
            odd = items[len(items) // 2 * 2 :]
            items = [combiners.combine(names, machine.apply, a, b, in_order=True) for a, b in pairs] + odd
        return items[0]


class Loop(Flow):
    """`loop initial...`. The region yields the next carried values, and last whether to run again."""

    effects = Effects.RAISES
    is_loop = True

    def sources(self, op: Op, position: int) -> list[Value]:
        return [op.operands[position], op.body.yields[position]]

    def carried(self, op: Op) -> list[Var]:
        return op.body.args

    def verify(self, op: Op) -> str | None:
        return super().verify(op) if op.body.yields[-1].type is BOOL else "must yield a bool last"

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        again = True
        while again:
            *operands, again = machine.run(op.body, operands)
        return operands


IF, KERNEL, FOR, FORALL, LOOP = If("if"), Kernel("kernel"), For("for"), ForAll("forall"), Loop("loop")
