"""Lowers `search` and `nonzero`, which earlier passes recognise by name, to loops."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64, scalar_type
from jitcore.ir.values import FALSE, ONE, ZERO, Value, const, dense
from jitcore.passes.analysis.loops import contains
from jitcore.passes.options import Options


def lower_searches(function: Function, options: Options) -> Function:
    """Leaves no `search` or `nonzero`, so it must follow the passes that match them, such as `compact_masks`."""
    return _Lowering(has_lanes=True).run(function)


def lower_searches_for_gpu(function: Function, options: Options) -> Function:
    """The same, for a target whose arithmetic takes twice the instructions on 64 bits."""
    return _Lowering(has_lanes=False).run(function)


class _Lowering(Rewriter):
    def __init__(self, *, has_lanes: bool) -> None:
        super().__init__()
        self.has_lanes = has_lanes

    def run(self, function: Function) -> Function:
        return super().run(function) if contains(function, ops.SEARCH, ops.NONZERO) else function

    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.SEARCH:
            array, key = self.values(op.operands)
            return [self.search(array, key, op.attrs["side"])]
        return [self.nonzero(*self.values(op.operands))] if op.kind is ops.NONZERO else self.copy(op)

    def search(self, array: Value, key: Value, side: str) -> Value:
        """A binary search with no branch on the data. Every key takes the same steps, so the lanes keep together."""
        b, n = self.b, array.array.shape[0]
        is_nan, comparison = b.apply("not_equal", key, key), "less" if side == "left" else "less_equal"
        if key.scalar.kind == "f" and side == "left":
            # NaN sorts last. With the key moved to the largest value before it, one comparison a step handles that.
            below = b.select(b.apply("equal", key, -math.inf), math.nan, b.apply("nextafter", key, -math.inf))
            key, is_nan, comparison = b.select(is_nan, math.inf, below), FALSE, "less_equal"
        is_wide = self.has_lanes and key.scalar.dtype.itemsize >= 8  # positions as wide as the keys share their masks
        type = I64 if is_wide or interval(n)[1] >= 2**31 else scalar_type("int32")

        def advanced(first: Value, by: Value) -> Value:
            further = b.apply("add", first, b.cast(by, type))
            return b.select(b.apply(comparison, b.load(array, [b.cast(further, I64) - 1]), key), further, first)

        def halve(step: Value, first: Value, length: Value) -> list[Value]:
            half = b.apply("right_shift", length, 1)
            return [advanced(first, half), length - half]

        def among_some() -> list[Value]:
            below = n - 1
            for shift in (1, 2, 4, 8, 16, 32):
                below = b.apply("bitwise_or", below, b.apply("right_shift", below, shift))
            steps = b.cast(b.apply("bitwise_count", b.cast(below, scalar_type("uint64"))), I64)
            first, _ = b.serial(0, steps, halve, [const(0, type), n])
            return [b.select(is_nan, n, b.cast(advanced(first, ONE), I64))]

        return b.branch(b.apply("greater", n, 0), among_some, lambda: [ZERO])[0]

    def nonzero(self, mask: Value, count: Value) -> Value:
        """Each index is stored, and kept only if its element is set: there is no branch to mispredict."""
        b, shape = self.b, mask.array.shape
        rank = const(len(shape))
        table = b.alloc(dense(I64, [count + 1, rank]))

        def step(*state: Value) -> list[Value]:
            *index, found = state
            row = b.apply("minimum", found, count)  # in case another thread changes the mask
            for axis, i in enumerate(index):
                b.store(i, table, [row, axis])
            return [found + b.cast(b.load(mask, index), I64)]

        b.serial_nest(shape, step, [ZERO])
        return b.view(table, [count, rank], [0, 1], lambda *at: at)
