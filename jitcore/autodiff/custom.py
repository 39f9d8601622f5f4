"""The op that gives values a derivative other than that of the ops which computed them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from jitcore.autodiff import buffers, statements
from jitcore.ir.attributes import MARK, STRING, Schema
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops.array import WholeArrays
from jitcore.ir.ops.routines import Routine
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value


class Custom(WholeArrays):
    """`custom values..., inputs..., others...` gives copies of the values, which depend on the inputs alone.

    Its region is the pullback: it takes the results and then their adjoints, and yields the adjoints of the inputs.
    With no region the results are constants. `others` went into the values too, but the pullback does not cover them:
    `what` and `fix` word the refusal to differentiate by one. The op lasts until the outermost derivative is built,
    or if it is `auxiliary` only until the next, so that one further out sees through it.
    """

    schema = Schema(what=STRING, fix=STRING, auxiliary=MARK)

    @staticmethod
    def inputs(op: Op) -> list[Value]:
        return op.operands[len(op.results) :][: len(op.body.yields)] if op.regions else []

    def others(self, op: Op) -> list[Value]:
        return op.operands[len(op.results) + len(self.inputs(op)) :]


CUSTOM = Custom("custom")


class WithoutRules(Rewriter):
    """A routine's result is not copied, so that the passes still know a Cholesky factor, say, for what it is."""

    def __init__(self, b: Builder, region: Region) -> None:
        super().__init__(b)
        self.spare: set[Value] = set()  # arrays that a routine makes for one op beside it
        regions = [region, *(inner for op in region.walk() for inner in op.regions)]
        uses = Counter(
            [*(x for op in region.walk() for x in op.operands), *(x for each in regions for x in each.yields)]
        )
        for inner in regions:
            made = {x for op in inner.ops if isinstance(op.kind, Routine) for x in op.results if uses[x] == 1}
            self.spare |= made.intersection(x for op in inner.ops if op.kind is CUSTOM for x in op.operands)

    def visit(self, op: Op) -> Sequence[Value]:
        return without_rule(self, op, self.spare) if op.kind is CUSTOM else self.copy(op)


def without_rule(rewriter: Rewriter, op: Op, spare: Collection[Value] = ()) -> list[Value]:
    def result(value: Value, model: Value) -> Value:
        is_ready = not buffers.is_array(value) or (value in spare and value.type == model.type)
        return rewriter.value(value) if is_ready else statements.copy(rewriter.b, rewriter.value(value))

    return list(map(result, op.operands, op.results))
