"""`split_quotient`."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op
from jitcore.ir.ops.elementwise import Division
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import ONE, ZERO, Value, static
from jitcore.passes.analysis.loops import counter, defined_in, is_free_of
from jitcore.passes.schedule.names import name_of
from jitcore.passes.schedule.transform import Edit, Illegal, Scope, Transform, loop_like, require_independent


def divisions_of_counter(loop: Op) -> Iterator[tuple[Op, int]]:
    """The ops that divide the counter, plus something fixed, by a constant, each with that divisor."""
    for op in loop.body.walk():
        if isinstance(op.kind, Division) and op.result.type is I64 and (parts := op.operands[0].split(counter(loop))):
            (slope, offset), divisor = parts, static(op.operands[1]) or 0
            fits = interval(loop.operands[0] + offset)[0] >= 0  # below zero, the start of a run might overflow
            if slope == ONE and divisor > 1 and fits and is_free_of(offset, defined_in(loop)):
                yield op, divisor


class SplitQuotient(Transform):
    """Like `split`, but `i.outer` is the quotient and `i.inner` the remainder of a division that the loop makes."""

    usage = "split_quotient LOOP DIVISOR"

    def __init__(self, scope: Scope, loop: Op, divisor: int) -> None:
        require_independent(loop)
        found = [op for op, theirs in divisions_of_counter(loop) if theirs == divisor]
        if not found:
            raise Illegal(f"nothing divides {name_of(loop)} by {divisor}")
        self.loop, self.divisor, self.hoists_from = loop, divisor, f"{name_of(loop)}.inner"
        self.offset = found[0].operands[0] - counter(loop)
        self.divisions = [op for op in found if op.operands == found[0].operands]
        self.known: dict[str, Value] = {}

    def rewrite(self) -> dict[Op, Edit]:
        return {self.loop: self.build} | {op: functools.partial(self.divide, op) for op in self.divisions}

    def divide(self, op: Op, r: Rewriter) -> Sequence[Value]:
        return [self.known[op.kind.name]]

    def build(self, r: Rewriter) -> Sequence[Value]:
        b, loop, divisor, offset = r.b, self.loop, self.divisor, r.value(self.offset)
        start, stop = r.values(loop.operands)
        least, most = start + offset, stop - 1 + offset  # these dividends fit in 64 bits, if the loop runs at all

        def run(quotient: Value) -> Sequence[Value]:
            base = quotient * divisor

            def body(remainder: Value) -> Sequence[Value]:
                self.known = {"floor_divide": quotient, "remainder": remainder}
                return r.inline(loop.body, [base + remainder - offset])

            first = ZERO if least == ZERO else b.apply("maximum", least - base, 0)
            end = b.apply("minimum", most - base, divisor - 1) + 1
            return loop_like(b, loop, f"{name_of(loop)}.inner", first, end, body)

        first_run, last_run = (b.apply("floor_divide", dividend, divisor) for dividend in (least, most))
        end = b.select(b.apply("less", start, stop), last_run + 1, first_run)
        return loop_like(b, loop, f"{name_of(loop)}.outer", first_run, end, run)
