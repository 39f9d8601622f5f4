"""Runs a statement on some of its rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jitcore.ir.graph import Op
from jitcore.ir.ops.scalar import USUALLY
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ZERO, Value, const
from jitcore.passes.cpu.time_loops.statements import Statement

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
    b, inner, outer = copier.b, _Clipped(copier, statement), copier.b.loc
    b.loc, results = statement.ops[-1].loc, list[Value]()
    if statement.position is None:
        b.branch(band.has_edges, lambda: inner.rewrite(statement.ops))
    elif statement.loop is None:
        row = copier.value(statement.position)
        in_first = b.all([b.apply("greater_equal", row, band.first), b.apply("less", row, band.end)])
        in_second = b.all([band.has_edges, b.apply("greater_equal", row, band.resume)])
        b.branch(b.apply("logical_or", in_first, in_second), lambda: inner.rewrite(statement.ops))
    else:
        (nest,), resume = statement.ops, b.apply("maximum", band.resume, band.end)

        def part(number: Value) -> Sequence[Value]:
            is_first = b.apply("equal", number, 0)
            inner.band = band._replace(
                first=b.select(is_first, band.first, resume), end=b.select(is_first, band.end, FAR)
            )
            return inner.visit(nest)

        results += b.forall(0, b.select(band.has_edges, 2, 1), part, nest.attrs.get("combine", ()))
        b.region.ops[-1].attrs["trips"] = 1
    b.loc = outer
    return results


class _Clipped(Rewriter):
    band: Band

    def __init__(self, copier: Rewriter, statement: Statement) -> None:
        super().__init__(copier.b)
        self.mapping, self.statement = copier.mapping, statement

    def visit(self, op: Op) -> Sequence[Value]:
        if op is not self.statement.loop:
            return self.copy(op)
        b, (start, stop, position) = self.b, self.values([*op.operands, self.statement.position or ZERO])
        first, end = (
            b.apply("maximum", self.band.first - position, start),
            b.apply("minimum", self.band.end - position, stop),
        )
        count = b.pure(USUALLY, end - first, self.band.height)
        return b.forall(0, count, lambda i: self.inline(op.body, [first + i]), op.attrs.get("combine", ()))
