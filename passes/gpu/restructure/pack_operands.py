"""Gives matrix products operands that cuBLAS can address."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import Facts
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import ArrayType
from jitcore.ir.values import ONE, Value, dense
from jitcore.passes.analysis.loops import contains
from jitcore.passes.options import Options


def pack_operands(function: Function, options: Options) -> Function:
    """Afterwards each matrix has contiguous rows or columns that do not overlap. Any other is copied."""
    return _Packer().run(function) if contains(function, ops.MATMUL) else function


def _is_addressable(type: ArrayType) -> bool:
    return any(
        type.strides[fast] == ONE and Facts().at_most(type.shape[fast], type.strides[slow])
        for slow, fast in ((-2, -1), (-1, -2))
    )


class _Packer(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is not ops.MATMUL:
            return self.copy(op)
        return self.copy(op, [self.packed(matrix) for matrix in self.values(op.operands)])

    def packed(self, matrix: Value) -> Value:
        type = matrix.array
        if _is_addressable(type):
            return matrix
        return self.b.map(dense(type.element, type.shape), functools.partial(self.element, matrix))

    def element(self, matrix: Value, *index: Value) -> Value:
        return self.b.load(matrix, index)
