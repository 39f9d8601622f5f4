"""The op that gives values a derivative other than that of the ops which computed them."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.autodiff import buffers
from jitcore.ir.attributes import MARK, STRING, Schema
from jitcore.ir.graph import Op
from jitcore.ir.ops.array import WholeArrays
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
    def visit(self, op: Op) -> Sequence[Value]:
        return without_rule(self, op) if op.kind is CUSTOM else self.copy(op)


def without_rule(rewriter: Rewriter, op: Op) -> list[Value]:
    return buffers.copies(rewriter.b, rewriter.values(op.operands[: len(op.results)]))
