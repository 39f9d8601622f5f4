"""The derivatives of matrix products."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from jitcore.autodiff import statements
from jitcore.autodiff.derivatives import gate
from jitcore.autodiff.reverse.sweep import Reversal
from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, dense


class Matmul(Reversal):
    def backward(self) -> None:
        if (adjoint := self.sweep.finished(self.op.result)) is None:
            return
        left, right = self.op.operands
        if left in self.sweep.activity:
            self._add_product(left, [adjoint, self._transposed(right)], 0)
        if right in self.sweep.activity:
            self._add_product(right, [self._transposed(left), adjoint], 1)

    def _transposed(self, operand: Value) -> Value:
        x = self.primal.value(operand)
        axes = [*range(x.array.rank - 2), x.array.rank - 1, x.array.rank - 2]
        shape, order = [x.array.shape[axis] for axis in axes], [axes[axis] for axis in x.array.order]
        return self.b.view(x, shape, order, lambda *at: [at[axis] for axis in axes])

    def _add_product(self, operand: Value, factors: Sequence[Value], adjoint: int) -> None:
        type = dense(operand.array.element, self.primal.values(operand.array.shape))
        self.sweep.add(operand, gated_product(self.b, type, factors, adjoint))


def gated_product(b: Builder, type: ArrayType, factors: Sequence[Value], gating: int) -> Value:
    """A matrix product in which a zero in `factors[gating]` stops even an infinity."""
    (left, right), product = factors, b.emit(ops.MATMUL, factors, [type]).result

    def term(at: Sequence[Value], k: Value) -> Value:
        *batch, row, column = at
        pair = b.load(left, [*batch, row, k]), b.load(right, [*batch, k, column])
        return gate(b, pair[gating], b.apply("multiply", *pair))

    def element(*at: Value) -> Value:
        return statements.sum_over(b, type.element, left.array.shape[-1:], functools.partial(term, at))

    return statements.redo_if_nan(b, product, element)
