"""Computes values from inside a loop ahead of it, with only the arithmetic that they depend on."""

from __future__ import annotations

from collections.abc import Callable

from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value, Var


class Slicer:
    """`leaf` stands in for the variables of `inside` that are not arithmetic, or gives None where it cannot.

    What is built may run where the original would not have, so it keeps no declared ranges.
    """

    def __init__(self, parent: Rewriter, inside: set[Var], leaf: Callable[[Slicer, Var], Value | None]) -> None:
        self.parent, self.inside, self.leaf = parent, inside, leaf
        self.known: dict[Var, Value | None] = {}

    def value(self, value: Value) -> Value | None:
        found = {x: new for x in value.variables() if (new := self._variable(x)) is not None}
        return value.substitute(found) if len(found) == len(value.variables()) else None

    def values(self, values: list[Value]) -> list[Value] | None:
        found = [new for value in values if (new := self.value(value)) is not None]
        return found if len(found) == len(values) else None

    def _variable(self, variable: Var) -> Value | None:
        if variable not in self.inside:
            return self.parent.value(variable)
        if variable not in self.known:
            op = variable.owner
            if op is None or not isinstance(op.kind, Pure):
                self.known[variable] = self.leaf(self, variable)
            else:
                operands = self.values(op.operands)
                self.known[variable] = None if operands is None else self.parent.b.pure(op.kind, *operands, **op.attrs)
        return self.known[variable]
