"""A rewriter for passes that add mutable state to loops and branches, and so must carry it through them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import Value, Var


class Carrier(Rewriter):
    """The state is a list of variables. To assign to one, bind it anew."""

    def choose(self, model: Op, state: Sequence[Var]) -> list[Value]:
        """Copy an `if` whose branches may assign to the state, and give its own results."""
        b, before = self.b, self.values(state)
        op = b.create(ops.IF, self.values(model.operands), **model.attrs)
        for arm in model.regions:
            self.bind(state, before)
            b.fill(op, b.add_region(op), lambda arm=arm: self.inline(arm) + self.values(state))
        op.results = self.define([*model.results, *state], op)
        b.append(op)
        return self.values(model.results)

    def count(self, start: Value, stop: Value, state: Sequence[Var], step: Callable[[Value], object]) -> None:
        """A `for` that carries the state."""
        op = self.b.create(ops.FOR, [start, stop, *self.values(state)])

        def body(counter: Value, *_: Value) -> list[Value]:
            step(counter)
            return self.values(state)

        self._close(op, [Var(I64, op)], state, body)

    def repeat(self, state: Sequence[Var], step: Callable[[], Value]) -> None:
        """A `loop` that carries the state. `step` gives whether to run again."""

        def body(*_: Value) -> list[Value]:
            again = step()
            return [*self.values(state), again]

        self._close(self.b.create(ops.LOOP, self.values(state)), [], state, body)

    def _close(self, op: Op, counters: list[Var], state: Sequence[Var], body: Callable[..., list[Value]]) -> None:
        op.regions.append(Region(counters + self.define(state, op)))
        self.b.fill(op, op.body, body)
        op.results = self.define(state, op)
        self.b.append(op)

    def enter(self, loop: Op) -> list[Var]:
        """Make state of what a loop carries, with its initial values."""
        carried = loop.kind.carried(loop)
        for variable, result in zip(carried, loop.results, strict=True):
            if variable.declared != result.declared:  # as state, it stands for both
                variable.declared = None
        self.bind(carried, self.values(loop.operands[len(loop.operands) - len(carried) :]))
        return carried

    def step(self, loop: Op, *counter: Value) -> list[Value]:
        """Copy the body of a loop that has been entered. Gives the test of a `loop`, and nothing for a `for`."""
        carried = loop.kind.carried(loop)
        yields = self.inline(loop.body, [*counter, *self.values(carried)])
        self.bind(carried, yields[: len(carried)])
        return yields[len(carried) :]
