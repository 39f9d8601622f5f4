"""Spells out the small matrix products of a loop, which then fuse with their neighbours and can stay on the device."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value, byte_size
from jitcore.passes.options import Options

# Measured on an H200: a product this small takes 2 to 17 us, and a call of cuBLAS with the kernel after it 14 to 25.
_MAX_BYTES, _MAX_DEPTH = 1 << 25, 1024  # of all the terms, and terms in each sum


def inline_products(function: Function, options: Options) -> Function:
    """Each becomes a `map` of sums. The extents must be known to be small."""
    repeated = (inner for op in function.body.walk() if op.kind.is_sequential for inner in op.walk())
    return _Inliner(dict.fromkeys(op for op in repeated if op.kind is ops.MATMUL and _is_small(op))).run(function)


def _is_small(op: Op) -> bool:
    depth = op.operands[0].array.shape[-1]
    return interval(depth)[1] <= _MAX_DEPTH and interval(byte_size(op.result.array) * depth)[1] <= _MAX_BYTES


class _Inliner(Replacer[None]):
    def replace(self, op: Op, _: None) -> Sequence[Value]:
        b, (left, right) = self.b, self.values(op.operands)
        return [b.map(op.result.array.map(self.value), lambda *at: ops.MATMUL.element(b, left, right, at))]
