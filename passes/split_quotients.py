"""Cuts a loop that divides its counter by a constant into runs, in each of which the quotient is the same."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.ir.ranges import interval
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import ONE, ZERO, Value, static
from jitcore.passes.analysis.loops import counter, defined_in, is_free_of, trip_count
from jitcore.passes.licm import licm
from jitcore.passes.options import Options

_LONG_RUN = 64  # fewer iterations would not fill enough vectors
_DIVISIONS = ("floor_divide", "remainder")

Split = tuple[Value, int]  # what is added to the counter, and the divisor


def split_quotients(function: Function, options: Options) -> Function:
    """Within a run, `a[i // n]` is invariant and `b[i % n]` is contiguous, where both were gathers."""
    splits = {op: split for op in function.body.walk() if op.kind is ops.FORALL and (split := _split_of(op))}
    return licm(_Splitter(splits).run(function), options) if splits else function


def _split_of(loop: Op) -> Split | None:
    if interval(trip_count(loop))[1] < _LONG_RUN:
        return None
    for op in loop.body.walk():
        if op.kind.name in _DIVISIONS and op.result.type is I64 and (parts := op.operands[0].split(counter(loop))):
            (slope, offset), divisor = parts, static(op.operands[1]) or 0
            fits = interval(loop.operands[0] + offset)[0] >= 0  # below zero, the start of a run might overflow
            if slope == ONE and divisor >= _LONG_RUN and fits and is_free_of(offset, defined_in(loop)):
                return offset, divisor
    return None


class _Splitter(Rewriter):
    def __init__(self, splits: dict[Op, Split]) -> None:
        super().__init__()
        self.splits = splits
        self.known: dict[tuple[Value, ...], tuple[Value, Value]] = {}  # for a division's operands, both results

    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind.name in _DIVISIONS and (results := self.known.get(tuple(self.values(op.operands)))):
            return [results[_DIVISIONS.index(op.kind.name)]]
        if op not in self.splits:
            return self.copy(op)
        b, (offset, divisor), combine = self.b, self.splits[op], op.attrs.get("combine", ())
        offset = self.value(offset)
        start, stop = self.values(op.operands)
        least, most = start + offset, stop - 1 + offset  # these dividends fit in 64 bits, if the loop runs at all

        def run(quotient: Value) -> Sequence[Value]:
            base = quotient * divisor

            def body(remainder: Value) -> Sequence[Value]:
                self.known[base + remainder, ONE * divisor] = quotient, remainder
                return self.inline(op.body, [base + remainder - offset])

            first = ZERO if least == ZERO else b.apply("maximum", least - base, 0)
            return b.forall(first, b.apply("minimum", most - base, divisor - 1) + 1, body, combine)

        first_run, last_run = (b.apply("floor_divide", dividend, divisor) for dividend in (least, most))
        return b.forall(first_run, b.select(b.apply("less", start, stop), last_run + 1, first_run), run, combine)
