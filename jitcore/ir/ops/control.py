"""Structured control flow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jitcore.ir import combiners
from jitcore.ir.analysis.aliasing import Alias
from jitcore.ir.analysis.ranges import Bounds, interval
from jitcore.ir.attributes import INTEGER, MARK, STRING, Schema, one_of, required, tuple_of
from jitcore.ir.graph import Op
from jitcore.ir.ops.base import Effects, OpKind
from jitcore.ir.types import BOOL, I64, ArrayType, Type
from jitcore.ir.values import Value, Var, const

if TYPE_CHECKING:
    from jitcore.ir.interpreter import Machine


class Flow(OpKind):
    """An op whose results are values that flowed out of its regions."""

    effects = Effects.NONE
    alias = Alias.FLOW
    runs_in_lanes = True

    def sources(self, op: Op, position: int) -> list[Value]:
        return [region.yields[position] for region in op.regions]

    def verify(self, op: Op) -> str | None:
        for position, result in enumerate(op.results):
            values = self.sources(op, position) + self.carried(op)[position : position + 1]
            if any(_without_layout(value.type) != _without_layout(result.type) for value in values):
                return f"joins different types in result {position}"
        return None


def _without_layout(type: Type) -> object:
    return (type.element, type.rank) if isinstance(type, ArrayType) else type


class If(Flow):
    schema = Schema(
        deopt=MARK,  # it is a check: its first region is empty, and its second hands the call over to Python
        copies=MARK,  # its first region gives a copy of the elements that its second gives as a view
        version=STRING,  # for which extents its first region, a quicker form of its second, is taken
        usual=MARK,  # most calls take that version
        rare=MARK,  # hardly any call runs its first region
        # Its first region moves full arrays to more room, before so many elements are added (0 if that varies).
        # It then gives their capacity and the arrays. Only derivatives need to know that.
        grows=INTEGER,
    )

    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        return [[const(interval(source)[upper]) for source in self.sources(op, op.results.index(variable))]]

    def verify(self, op: Op) -> str | None:
        return (
            super().verify(op)
            if op.operands[0].type is BOOL and len(op.regions) == 2
            else "needs a bool and two regions"
        )

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return machine.run(op.regions[0 if operands[0] else 1], [])


class Kernel(Flow):
    """Runs its region once. It marks a fused loop nest as a unit of generated code."""

    schema = Schema(
        name=STRING,
        label=STRING,  # what a schedule calls it: the name, numbered where several kernels have one
        steps=tuple_of(STRING),  # of the schedule that it has been given so far
        flat=MARK,  # loops have been merged, so an index may run past its axis
        apart=STRING,  # why it is not fused with the kernel before
        rare=MARK,  # hardly any call runs it, so it is not worth more code
        device=MARK,  # it runs on the GPU
        host=STRING,  # why it does not, in a program for one
    )
    forms_kernel = True

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return machine.run(op.body, [])


class Counted(Flow):
    """A loop whose first two operands are the start and the stop of its first argument."""

    schema = Schema(
        loop=STRING,  # what a schedule calls it
        trips=INTEGER,  # how many iterations it makes on average, where its bounds do not tell
    )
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

    schema = Counted.schema.extended(
        serial=STRING,  # why it is not a `forall`
        checked=MARK,  # it seldom runs, as the version of a loop that keeps its checks does
        stages=MARK,  # the nests inside are kernels of their own, as in a loop over array statements
        reduces=MARK,  # it is one of NumPy's reductions, so its sums of floats may be reordered
        scan=MARK,  # a running total that a warp can share
        whole_steps=MARK,  # signals wait for the end of an iteration
    )
    is_sequential = True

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

    Of its attributes only `combine`, which names the combiners, bears on its meaning.
    """

    schema = Counted.schema.extended(
        combine=tuple_of(one_of(*combiners.COMBINERS)),
        apart=STRING,  # why it is not fused with the nest before
        tiles=STRING,  # what it does, where its iterations are parts of several of the user's loops
        wants=INTEGER,  # the lanes, or the threads of a block, that whoever built it has sized its body for
        lanes=INTEGER,  # how many iterations run at once in SIMD lanes
        width=INTEGER,  # how many of those fit one register
        overlap=MARK,  # the last vector may step back to fit
        retry=MARK,  # if some lanes take very long, those before them run again alone
        scalar=STRING,  # why it has no lanes
        threads=INTEGER,  # the least work that threads share. A third operand estimates that of one iteration.
        share=INTEGER,  # the work that is worth one more of them
        linger=MARK,  # they stay awake afterwards, since more work will follow
        chunk=MARK,  # one piece of a reduction that has been split for a GPU
    )
    forms_kernel = True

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

    schema = Schema(whole_steps=MARK)  # as for a `for`
    effects = Effects.RAISES
    is_loop = is_sequential = True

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


class Recursive(OpKind):
    """`recursive arguments...` runs its region as a function, which a `recurse` op inside calls again.

    For deoptimisation, `callers x` runs the region of each `recurse` op that has not returned, the oldest first, on `x`
    and the values of that op's own call. All three last only until the function is traced, and lowered to a `loop`.
    """

    schema = Schema(function=required(INTEGER))  # the same for a `recursive` op and the ops that refer to it

    def is_observable(self, op: Op) -> bool:
        return True


RECURSIVE, RECURSE, CALLERS = Recursive("recursive"), Recursive("recurse"), Recursive("callers")
IF, KERNEL, FOR, FORALL, LOOP = If("if"), Kernel("kernel"), For("for"), ForAll("forall"), Loop("loop")
