"""`partition`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from jitcore.ir import combiners, ops
from jitcore.ir.analysis.ranges import fits_int64
from jitcore.ir.graph import Op
from jitcore.ir.ops.scalar import margins_of
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ONE, TRUE, Value, Var
from jitcore.passes.analysis.loops import counter, defined_in, is_free_of
from jitcore.passes.schedule.names import name_of
from jitcore.passes.schedule.transform import (
    Edit,
    Illegal,
    Scope,
    Transform,
    loop_like,
    require_independent,
    require_same_error,
)

Limits = list[tuple[bool, Value]]  # on a counter: (True, first) and (False, last)


def edge_tests(loop: Op) -> dict[Op, Limits]:
    """The conditions marked `likely` that hold wherever the loop's counter is within some limits."""
    hints = [op for op in loop.body.walk() if op.kind is ops.LIKELY]
    inside = defined_in(loop) if hints else set()
    return {hint: limits for hint in hints if (limits := _limits(hint, loop, inside))}


def _limits(hint: Op, loop: Op, inside: set[Var]) -> Limits:
    limits = []
    for margin in margins_of(hint.operands[0]):
        parts = margin.split(counter(loop))
        if not parts or parts[0] not in (ONE, -ONE) or not is_free_of(parts[1], inside) or not fits_int64(parts[1] * 2):
            return []
        limits.append((True, -parts[1]) if parts[0] == ONE else (False, parts[1]))
    return limits


class Partition(Transform):
    """The loop keeps its middle, which needs no tests for the edges of arrays. `i.ends` does the rest, afterwards."""

    usage = "partition LOOP"

    def __init__(self, scope: Scope, loop: Op) -> None:
        require_independent(loop)
        require_same_error(loop)
        self.loop, self.tests, self.in_middle = loop, edge_tests(loop), False
        if not self.tests:
            raise Illegal(f"nothing in {name_of(loop)} tests for the edge of an array")

    def rewrite(self) -> dict[Op, Edit]:
        return {self.loop: self.build} | {test: functools.partial(self.test, test) for test in self.tests}

    def test(self, op: Op, r: Rewriter) -> Sequence[Value]:
        return [TRUE] if self.in_middle else r.copy(op)

    def build(self, r: Rewriter) -> Sequence[Value]:
        b, loop, (start, stop) = r.b, self.loop, r.values(self.loop.operands)
        stop = b.apply("maximum", start, stop)
        first, end = start, stop
        for is_first, limit in (limit for limits in self.tests.values() for limit in limits):
            if is_first:
                first = b.apply("maximum", first, r.value(limit))
            else:
                end = b.apply("minimum", end, r.value(limit) + 1)
        first = b.apply("minimum", first, stop)
        end = b.apply("maximum", end, first)

        def at_an_end(k: Value) -> list[Value]:
            return r.inline(loop.body, [b.select(b.apply("less", k, first), k, k + end - first)])

        self.in_middle = True
        middle = loop_like(b, loop, name_of(loop), first, end, lambda i: r.inline(loop.body, [i]))
        self.in_middle = False
        ends = loop_like(b, loop, f"{name_of(loop)}.ends", start, stop - (end - first), at_an_end)
        return combiners.combine(loop.attrs.get("combine", ()), b.apply, middle, ends, in_order=False)
