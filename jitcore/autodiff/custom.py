"""The op that gives values a derivative other than that of the ops which computed them."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.autodiff import buffers
from jitcore.ir.attributes import STRING, Schema
from jitcore.ir.graph import Op
from jitcore.ir.ops.array import WholeArrays
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value


class Custom(WholeArrays):
    """`custom values..., inputs..., others...` gives copies of the values, which depend on the inputs alone.

    Its region is the pullback: it takes the results and then their adjoints, and yields the adjoints of the inputs.
    With no region the results are constants. `others` went into the values too, but the pullback does not cover them:
    `what` and `fix` word the refusal to differentiate by one. The op lasts until the outermost derivative is built.
    """

    schema = Schema(what=STRING, fix=STRING)

    @staticmethod
    def inputs(op: Op) -> list[Value]:
        return op.operands[len(op.results) :][: len(op.body.yields)] if op.regions else []

    def others(self, op: Op) -> list[Value]:
        return op.operands[len(op.results) + len(self.inputs(op)) :]


CUSTOM = Custom("custom")


class WithoutRules(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is not CUSTOM:
            return self.copy(op)
        values = self.values(op.operands[: len(op.results)])
        return [buffers.copy(self.b, x) if buffers.is_array(x) else x for x in values]
