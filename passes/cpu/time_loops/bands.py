"""Runs a statement on some of its rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jitcore.ir.graph import Op
from jitcore.ir.ops.scalar import USUALLY
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value, const
from jitcore.passes.cpu.time_loops.statements import Statement, Sweep

FAR = const(1 << 50)  # beyond every row


class Band(NamedTuple):
    """The positions from `first` up to `end`.

    The band that has the edges has those at both ends, so its second part is all that lies from `resume` on.
    """

    first: Value
    end: Value
    has_edges: Value
    resume: Value
    height: Value  # about how many positions that makes


def run_in_band(copier: Rewriter, statement: Statement, band: Band) -> Sequence[Value]:
    """Gives the band's part of a reduction."""
    b, outer, inner = copier.b, copier.b.loc, _Clipper(copier)
    b.loc = statement.ops[-1].loc
    if statement.sweep:
        results = inner.in_parts(statement.ops[0], statement.sweep, band)
    else:
        runs = band.has_edges
        if statement.row is not None:
            row = copier.value(statement.row)
            in_first = b.all([b.apply("greater_equal", row, band.first), b.apply("less", row, band.end)])
            runs = b.apply("logical_or", in_first, b.all([runs, b.apply("greater_equal", row, band.resume)]))
        results = b.branch(runs, lambda: inner.rewrite(statement.ops))
    b.loc = outer
    return results


class _Clipper(Rewriter):
    def __init__(self, copier: Rewriter) -> None:
        super().__init__(copier.b)
        self.mapping = copier.mapping
        self.ranges: dict[Op, tuple[Value, Value]] = {}  # for a sweep's loop, its first iteration and their number

    def in_parts(self, nest: Op, sweep: Sweep, band: Band) -> Sequence[Value]:
        """A loop over the band's one or two parts, so that there is one copy of the nest."""
        b, resume = self.b, self.b.apply("maximum", band.resume, band.end)
        start, stop, origin = self.values([*sweep.loop.operands, sweep.first])

        def part(number: Value) -> Sequence[Value]:
            is_first = b.apply("equal", number, 0)
            low, high = b.select(is_first, band.first, resume), b.select(is_first, band.end, FAR)
            first = b.apply("maximum", b.ceil_divide(low - origin, sweep.stride), start)
            end = b.apply("minimum", b.ceil_divide(high - origin, sweep.stride), stop)
            self.ranges[sweep.loop] = first, b.pure(USUALLY, end - first, b.ceil_divide(band.height, sweep.stride))
            return self.visit(nest)

        results = b.forall(0, b.select(band.has_edges, 2, 1), part, nest.attrs.get("combine", ()))
        b.region.ops[-1].attrs["trips"] = 1
        return results

    def visit(self, op: Op) -> Sequence[Value]:
        if op not in self.ranges:
            return self.copy(op)
        first, count = self.ranges[op]
        return self.b.forall(0, count, lambda i: self.inline(op.body, [first + i]), op.attrs.get("combine", ()))
