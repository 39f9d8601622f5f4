"""The derivatives of branches, counted loops and values that bring their own."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.custom import CUSTOM
from jitcore.autodiff.refusal import NotDifferentiable, refuse_side_effects
from jitcore.autodiff.reverse.sweep import Reversal
from jitcore.autodiff.reverse.tapes import Journal, Tape
from jitcore.ir import ops
from jitcore.ir.graph import Op, Region
from jitcore.ir.types import I64, OBJECT
from jitcore.ir.values import ZERO, Value, Var, const


class Pullback(Reversal):
    def backward(self) -> None:
        op, results = self.op, self.primal.values(self.op.results)
        adjoints = list(map(self.sweep.finished, op.results))
        if op.regions and any(adjoints):
            given = [x or statements.zeros_like(self.b, result) for x, result in zip(adjoints, results, strict=True)]
            with self.primal.for_the_first_time():
                gains = self.primal.inline(op.body, [*results, *given])
            for value, gain in zip(CUSTOM.inputs(op), gains, strict=True):
                self.sweep.add(value, gain)


class Branch(Reversal):
    def backward(self) -> None:
        sweep, op = self.sweep, self.op
        refuse_side_effects(op.walk(), "in a loop or a branch")
        seeds = [sweep.finished(result) for result in op.results]
        numbers, arrays = sweep.inputs_of(op)
        if sweep.leaf is not None:
            numbers, arrays = numbers + [sweep.leaf] * (sweep.leaf in buffers.local_to(op)), []
        sweep.settle(arrays)
        copied = [buffer for buffer in buffers.written(op) if buffer not in sweep.journals]

        def arm(region: Region) -> list[Value]:
            self.primal.bind(copied, [statements.copy(self.b, sweep.before(op, buffer)) for buffer in copied])
            return sweep.replay(region, lambda: seeds, numbers, arrays)

        yes, no = op.regions
        gains = self.b.branch(self.primal.value(op.operands[0]), lambda: arm(yes), lambda: arm(no))
        self.primal.bind(copied, [sweep.before(op, buffer) for buffer in copied])
        for number, gain in zip(numbers, gains, strict=True):
            sweep.add(number, gain)


class Loop(Reversal):
    """Records the state at the start of each iteration, and then replays and reverses them from last to first."""

    def forward(self) -> None:
        op, primal, local = self.op, self.primal, buffers.local_to(self.op)
        refuse_side_effects(op.walk(), "in a loop or a branch")
        carried = ops.FOR.carried(op)
        if any(variable.type is OBJECT for variable in carried):
            raise NotDifferentiable(op, "a loop that passes on a Python object", "keep only numbers and arrays")
        self.own = [buffer for buffer in buffers.written(op) if buffer not in self.sweep.journals]
        journals = (Journal(primal, op, buffer, local) for buffer in self.own)
        self.journals = {journal.buffer: journal for journal in journals if journal.is_possible()}
        self.tapes = [Tape(primal, op, x, local) for x in (*carried, *self.own) if x not in self.journals]
        hooks = [hook for journal in self.journals.values() for hook in journal.open()]
        primal.hooks = [*hooks, *((op.body, tape.record) for tape in self.tapes)]
        primal.rewrite([op])
        primal.hooks = []

    def rewind(self) -> None:
        """Each iteration is rewound in its turn, on a copy: if nothing reads that, the journal is dead code too."""
        for buffer in self.journals:
            self.primal.mapping[buffer] = statements.copy(self.b, self.primal.value(buffer))

    def backward(self) -> None:
        sweep, op = self.sweep, self.op
        carried = ops.FOR.carried(op)
        active = [k for k, x in enumerate(carried) if x in sweep.activity or op.results[k] in sweep.activity]
        extents = [k for k, x in enumerate(carried) if any(x in carried[j].type.variables for j in active)]
        numbers, arrays = sweep.inputs_of(op)
        initial = [self.primal.value(op.results[k]) for k in extents]
        initial += [sweep.finished_or_zero(op.results[k]) for k in active] + [const(0, x.scalar) for x in numbers]
        sweep.settle(arrays)
        start, stop = self.primal.values(op.operands[:2])
        first, end = len(extents), len(extents) + len(active)

        def iteration(k: Value, *state: Value) -> list[Value]:
            self._return_to(stop - 1 - k)
            seeds = dict(zip(active, state[first:end], strict=True))
            wanted = [carried[j] for j in active] + numbers
            found = sweep.replay(op.body, lambda: [seeds.get(j) for j in range(len(carried))], wanted, arrays)
            sums = (self.b.apply("add", *pair) for pair in zip(state[end:], found[len(active) :], strict=True))
            return [*self.primal.values(carried[j] for j in extents), *found[: len(active)], *sums]

        loop = self.b.create(ops.FOR, [ZERO, stop - start, *initial])
        models = [carried[k] for k in extents + active]
        region = self.b.add_region(loop, [I64])
        region.args += self._define(models, numbers, loop)
        sweep.journals |= self.journals
        self.b.fill(loop, region, iteration)
        for buffer in self.journals:
            del sweep.journals[buffer]
        loop.results = self._define(models, numbers, loop)
        self.b.append(loop)
        self.primal.bind(self.own, [sweep.before(op, buffer) for buffer in self.own])
        for value, gain in zip([op.operands[2 + k] for k in active] + [*numbers], loop.results[first:], strict=True):
            sweep.add(value, gain)

    def _define(self, models: Sequence[Var], numbers: Sequence[Var], owner: Op) -> list[Var]:
        """What the reversed loop carries: extents that change, then adjoints, then the sums for outer numbers."""
        return self.primal.define(models, owner) + [Var(number.type, owner) for number in numbers]

    def _return_to(self, i: Value) -> None:
        """Put the primal back in its state at the start of this iteration."""
        self.primal.mapping[self.op.body.args[0]] = i
        for tape in self.tapes:
            tape.restore()
        for buffer in buffers.written(self.op):
            if buffer in self.sweep.journals:
                self.sweep.journals[buffer].undo(self.op.body.ops)
