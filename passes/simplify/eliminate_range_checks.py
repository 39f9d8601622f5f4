"""Range check elimination for recurrences over whole arrays, which are too large to have in two versions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import fits_int64
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import Effects
from jitcore.ir.ops.array import Nest
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.ops.scalar import margins_of
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value, Var
from jitcore.passes.analysis.dependence import conflicts_among, crosses_iterations, shared_accesses
from jitcore.passes.analysis.loops import backward_slice, counter, defined_in, is_free_of
from jitcore.passes.options import Options


class _Plan(NamedTuple):
    checks: list[Op]
    inputs: list[Op]  # what computes their operands
    limits: list[Value]  # the counter must stay below each


def eliminate_range_checks(function: Function, options: Options) -> Function:
    """The loop ends before the first step that would fail a check, and that step's checks follow it.

    In `for t in range(n): x[:, t + 1] = x[:, t] + dw[:, t]`, nothing then keeps the statements apart or in their order.
    """
    loops = [op for op in function.body.walk() if op.kind is ops.FOR and _has_checked_statements(op)]
    if not loops:
        return function
    aliases = Aliases(function)
    return _Shortener({loop: plan for loop in loops if (plan := _plan(loop, aliases))}).run(function)


def _has_checked_statements(loop: Op) -> bool:
    kinds = {op.kind for op in loop.body.ops}
    return ops.CHECK in kinds and any(isinstance(kind, Nest) for kind in kinds)


def _plan(loop: Op, aliases: Aliases) -> _Plan | None:
    """The step that fails is cut down to its checks, so nothing else that it would have done by then may show."""
    body, t = loop.body.ops, counter(loop)
    checks = [op for op in body if op.kind is ops.CHECK]
    for op in (op for op in body[: body.index(checks[-1])] if op.kind is not ops.CHECK):
        if ops.effects_of(op) & (Effects.RAISES | Effects.OUTSIDE) or any(map(aliases.has_visible_effect, op.walk())):
            return None
    inputs = backward_slice(loop.body, (x for op in checks for x in op.uses()))
    carried = set(loop.kind.carried(loop))
    if not all(isinstance(op.kind, Pure) for op in inputs):
        return None
    if not all(carried.isdisjoint(op.uses()) for op in (*inputs, *checks)):
        return None
    inside, limits = defined_in(loop), list[Value]()
    for condition in (op.operands[0] for op in checks if op.operands[0] in inside):
        if not (margins := margins_of(condition)):
            return None
        for margin in margins:
            slope = margin.static_slope(t)
            if slope is None or slope < -1 or not is_free_of(margin - t * slope, inside):
                return None
            limits += [margin + t + 1] if slope == -1 else []  # any other holds in every step if it does in the first
    pays = bool(limits) and _is_recurrence(loop, inside, aliases)
    return _Plan(checks, inputs, limits) if pays and all(map(fits_int64, limits)) else None


def _is_recurrence(loop: Op, inside: set[Var], aliases: Aliases) -> bool:
    """Independent steps gain nothing. Threads would share them, and not their statements, however few they are."""
    pairs = conflicts_among(shared_accesses([loop], inside), aliases)
    return bool(loop.results) or any(crosses_iterations(a, b, counter(loop), inside) for a, b in pairs)


class _Shortener(Replacer[_Plan]):
    def __init__(self, plans: dict[Op, _Plan]) -> None:
        super().__init__(plans)
        self.eliminated = {op for plan in plans.values() for op in plan.checks}

    def visit(self, op: Op) -> Sequence[Value]:
        return [] if op in self.eliminated else super().visit(op)

    def replace(self, loop: Op, plan: _Plan) -> Sequence[Value]:
        b, (start, stop, *initial), outside = self.b, self.values(loop.operands), self.fork()
        outside.bind([counter(loop)], [start])
        outside.rewrite(plan.inputs)
        end = b.select(b.all(outside.value(op.operands[0]) for op in plan.checks), stop, start)
        for limit in (stop, *self.values(plan.limits)):
            end = b.apply("minimum", end, limit)
        results = self.copy(loop, [start, end, *initial])
        failing = b.apply("maximum", start, end)
        outside.bind([counter(loop)], [failing])
        b.branch(b.apply("less", failing, stop), lambda: outside.rewrite([*plan.inputs, *plan.checks]))
        return results
