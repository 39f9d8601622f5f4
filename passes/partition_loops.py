"""Splits a loop into a middle, where the conditions marked `likely` hold and need no test, and its two ends."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import combiners, ops
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.scalar import margins_of
from jitcore.ir.ranges import fits_int64
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ONE, TRUE, Value, Var
from jitcore.passes.analysis.loops import contains, counter, defined_in, is_free_of
from jitcore.passes.options import Options


def partition_loops(function: Function, options: Options) -> Function:
    """The middle of `np.roll`, `np.pad` or `a[i - 1]` then reads contiguous memory, and vectorises."""
    return _Partitioner().run(function) if contains(function, ops.LIKELY) else function


def _margins(hint: Op, loop: Op, inside: set[Var]) -> list[tuple[bool, Value]] | None:
    """The condition as limits on the counter: (True, first) and (False, last)."""
    limits = []
    for margin in margins_of(hint.operands[0]):
        parts = margin.split(counter(loop))
        if not parts or parts[0] not in (ONE, -ONE) or not is_free_of(parts[1], inside) or not fits_int64(parts[1] * 2):
            return None
        limits.append((True, -parts[1]) if parts[0] == ONE else (False, parts[1]))
    return limits or None


class _Partitioner(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.certain: set[Op] = set()

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.certain:
            return [TRUE]
        if op.kind is not ops.FORALL or not _may_partition(op):
            return self.copy(op)
        b, inside = self.b, defined_in(op)
        hints = {x: limits for x in op.body.walk() if x.kind is ops.LIKELY and (limits := _margins(x, op, inside))}
        if not hints:
            return self.copy(op)
        start, stop = self.values(op.operands)
        stop = b.apply("maximum", start, stop)
        first, end = start, stop
        for is_first, limit in (limit for limits in hints.values() for limit in limits):
            if is_first:
                first = b.apply("maximum", first, self.value(limit))
            else:
                end = b.apply("minimum", end, self.value(limit) + 1)
        first = b.apply("minimum", first, stop)
        end, names = b.apply("maximum", end, first), op.attrs.get("combine", ())

        def at_an_end(k: Value) -> list[Value]:
            return self.inline(op.body, [b.select(b.apply("less", k, first), k, k + end - first)])

        self.certain |= set(hints)
        middle = b.forall(first, end, lambda i: self.inline(op.body, [i]), names)
        self.certain -= set(hints)
        ends = b.forall(start, stop - (end - first), at_an_end, names)
        return combiners.combine(names, b.apply, middle, ends, in_order=False)


def _may_partition(loop: Op) -> bool:
    """Only the innermost loop that stores is worth having twice.

    Its ends run out of turn, so it may raise only one kind of error.
    """
    errors = {op.attrs.get("error") for op in loop.body.walk() if op.kind is ops.CHECK}
    inner = [op for op in loop.body.walk() if op.kind.is_loop]
    return len(errors) < 2 and not any(ops.effects_of(op) & ops.Effects.WRITES for op in inner)
