"""The two sweeps over a region: forward, keeping what will be needed, and backward, building the adjoints.

On the way back the primal's buffers are rewound op by op, so each op's derivative sees memory as the op did.
Values inside a loop or a branch are not kept. They are computed again, one iteration or arm at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.autodiff import buffers, derivatives, statements
from jitcore.autodiff.activity import Activity
from jitcore.autodiff.reverse.adjoints import Adjoint
from jitcore.autodiff.reverse.primal import Primal
from jitcore.autodiff.reverse.tapes import Journal
from jitcore.autodiff.reverse.transpose import Read
from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.values import FALSE, Value, Var, const

Seeds = Callable[[], Sequence[Value | None]]  # the adjoints of a region's yields, asked for once it has been replayed


class Reversal:
    """How one kind of op is differentiated. An instance serves one run of one active op."""

    def __init__(self, sweep: Sweep, op: Op) -> None:
        self.sweep, self.op, self.primal, self.b = sweep, op, sweep.primal, sweep.b

    def forward(self) -> None:
        self.primal.rewrite([self.op])

    def rewind(self) -> None:
        self.sweep.rewind(self.op)

    def backward(self) -> None:
        """Pass the adjoints of what the op gave or wrote on to what it read. It has been rewound."""
        raise NotImplementedError


class Sweep:
    """Adjoints are keyed by the variables of the original region. `primal` maps those to what has been built."""

    def __init__(self, b: Builder, activity: Activity, reversals: dict[ops.OpKind, type[Reversal]]) -> None:
        self.b, self.primal, self.activity, self.reversals = b, Primal(b), activity, reversals
        self.journals: dict[Var, Journal] = {}  # of the loops that are being reversed
        self.leaf: Var | None = None  # within one element of a nest: the one value whose adjoint is wanted
        self._numbers: dict[Var, Value] = {}
        self._arrays: dict[Var, Adjoint] = {}
        self._before: dict[tuple[Op, Var], Value] = {}

    # Adjoints

    def adjoint(self, buffer: Value) -> Adjoint:
        assert isinstance(buffer, Var)
        if buffer not in self._arrays:
            self._arrays[buffer] = Adjoint(self.b, buffer.array.map(self.primal.value))
        return self._arrays[buffer]

    def add(self, value: Value, gain: Value | None) -> None:
        """Add a number or an array to the adjoint of a value."""
        if gain is None or value not in self.activity:
            return
        assert isinstance(value, Var)
        if view := producer(value, ops.VIEW):
            self._add_through(view, gain)
        elif buffers.is_array(value):
            self.adjoint(value).terms.append(gain)
        else:
            known = self._numbers.get(value)
            self._numbers[value] = gain if known is None else self.b.apply("add", known, gain)

    def _add_through(self, view: Op, gain: Value) -> None:
        counters, type = [counter for counter, _ in _axes(view)], view.result.array
        read = self.read(view.operands[0], view.body.yields, dict(_axes(view)))

        def element(*point: Value) -> Value:
            return self.b.load(gain, [point[counters.index(view.body.args[axis])] for axis in range(type.rank)])

        (read.transpose if read.is_transposable() else read.scatter_add)(self.adjoint(view.operands[0]), element)

    def read(self, buffer: Value, index: Sequence[Value], box: dict[Var, Value], conditional: bool = False) -> Read:
        self.primal.bind(box, box)
        extents = {counter: self.primal.value(extent) for counter, extent in box.items()}
        return Read(self.b, self.primal.values(buffer.array.shape), self.primal.values(index), extents, conditional)

    def finished(self, variable: Var) -> Value | None:
        """The adjoint of a variable whose definition has been reached, or None if nothing was added to it."""
        if not buffers.is_array(variable):
            return self._numbers.get(variable)
        return self._arrays.pop(variable).total() if variable in self._arrays else None

    def finished_or_zero(self, variable: Var) -> Value:
        if buffers.is_array(variable):
            self.adjoint(variable)
        return self.finished(variable) or const(0, variable.scalar)

    # The sweeps

    def forward(self, region: Region) -> dict[Op, Reversal]:
        """Build the region's ops, whose arguments are bound already."""
        steps = {}
        for op in region.ops:
            self.b.loc = op.loc
            for buffer in buffers.written(op):
                if buffer not in self.journals:
                    self._before[op, buffer] = statements.copy(self.b, self.primal.value(buffer))
            if self.activity.affects(op) and op.kind in self.reversals:
                steps[op] = self.reversals[op.kind](self, op)
                steps[op].forward()
            else:
                self.primal.rewrite([op])
        return steps

    def has_nan(self, variable: Var) -> Value:
        """Whether the adjoint so far does."""
        adjoint = self._arrays[variable].total() if variable in self._arrays else self._numbers.get(variable)
        return statements.has_nan(self.b, adjoint) if adjoint else FALSE

    def backward(self, sequence: Sequence[Op], steps: dict[Op, Reversal]) -> None:
        for op in reversed(sequence):
            self.b.loc = op.loc
            if op in steps:
                steps[op].rewind()
                steps[op].backward()
                continue
            self.rewind(op)
            if isinstance(op.kind, Pure):
                self._apply_rule(op)
            elif op.kind is not ops.VIEW:  # nothing flows further back, as from an `alloc`
                for result in op.results:
                    self._arrays.pop(result, None)

    def _apply_rule(self, op: Op) -> None:
        if (adjoint := self.finished(op.result)) is None:
            return
        result, operands = self.primal.value(op.result), self.primal.values(op.operands)
        active = [
            k for k, formula in enumerate(derivatives.formulas_of(op)) if formula and op.operands[k] in self.activity
        ]
        for k in active:
            gain = derivatives.contribution(self.b, op, k, adjoint, result, operands, is_alone=len(active) == 1)
            self.add(op.operands[k], gain)

    def rewind(self, op: Op) -> None:
        """Give the buffers that the op wrote the contents that they had before it."""
        for buffer in buffers.written(op):
            if buffer in self.journals:
                self.journals[buffer].undo([op])
            else:
                self.primal.mapping[buffer] = self.before(op, buffer)

    def before(self, op: Op, buffer: Var) -> Value:
        return self._before[op, buffer]

    # Inner regions

    def inputs_of(self, op: Op) -> tuple[list[Var], list[Var]]:
        """The active numbers and buffers that the op's regions take from outside."""
        local = buffers.local_to(op)
        used = [v for region in op.regions for inner in region.walk() for v in inner.uses()]
        used += [v for region in op.regions for value in region.yields for v in value.variables()]
        found = [x for x in dict.fromkeys(map(buffers.base, used)) if x not in local and x in self.activity]
        return [x for x in found if not buffers.is_array(x)], [x for x in found if buffers.is_array(x)]

    def settle(self, arrays: Sequence[Var]) -> None:
        """Adjoints that a region adds to must be in memory before it starts and when it ends."""
        for buffer in arrays:
            self.adjoint(buffer).in_memory()

    def replay(self, region: Region, seeds: Seeds, wanted: Sequence[Var], arrays: Sequence[Var] = ()) -> list[Value]:
        """Run both sweeps over an inner region. Gives the adjoints of `wanted`, and adds to those of `arrays`."""
        outer, self._numbers, loc = self._numbers, {}, self.b.loc
        steps = self.forward(region)
        self.b.loc = loc
        for value, seed in zip(region.yields, seeds(), strict=False):
            self.add(value, seed)
        self.backward(region.ops, steps)
        self.b.loc = loc
        self.settle(arrays)
        found = [self.finished_or_zero(variable) for variable in wanted]
        self._numbers = outer
        return found


def _axes(view: Op) -> list[tuple[Var, Value]]:
    type = view.result.array
    return [(view.body.args[axis], type.shape[axis]) for axis in type.order]
