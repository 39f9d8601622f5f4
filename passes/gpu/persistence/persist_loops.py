"""Moves loops of small launches to the device, with their scalars, branches and exit tests."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import gpu
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import BOOL, I64
from jitcore.ir.values import FALSE, TRUE, Value, Var, as_value
from jitcore.passes.analysis.loops import counter, trip_count
from jitcore.passes.gpu.persistence._planning import ROUND, Plan, Unfit, launches_in
from jitcore.passes.gpu.persistence._round import Round, either, has_notes
from jitcore.passes.gpu.persistence._work import Estimate
from jitcore.passes.options import Options

_FEW = 8  # launches, which take no longer than a persistent one and the wait for it


def persist_loops(function: Function, options: Options) -> Function:
    """The host's loop then starts `persistent` launches, each of which runs a few milliseconds' worth of iterations.

    Kernels keep their mapping to threads, so results do not depend on how many blocks the device has room for. A
    branch that needs the host, such as one that prints or returns, ends the launch, and the host takes over there.
    The launches of a loop that stays on the host get the reason, as their attribute `apart`.
    """
    return _Persister().run(function) if any(map(_repeats_launches, function.body.walk())) else function


def _repeats_launches(op: Op) -> bool:
    return op.kind.is_sequential and bool(launches_in(op.body))


class _Persister(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is gpu.LAUNCH or not _repeats_launches(op):
            return self.copy(op)
        try:
            plan = Plan(op)
            if op.kind is ops.FOR and interval(trip_count(op))[1] * plan.steps < _FEW:
                raise Unfit("the loop is short")
            estimate = Estimate(self, plan)
            if (is_small := estimate.is_small()) == FALSE:
                raise Unfit("the kernels take longer than their launches")
        except Unfit as reason:
            for launch in launches_in(op.body):
                launch.attrs["apart"] = str(reason)
            return self.copy(op)
        for launch in launches_in(op.body):
            launch.attrs.pop("apart", None)
        if op.kind is ops.LOOP:
            return self.rounds(estimate, is_small)
        start, stop, *initial = self.values(op.operands)
        runs = self.b.apply("less", start, stop)
        return either(self, runs, lambda: self.rounds(estimate, is_small), lambda: initial, op.results)

    def rounds(self, estimate: Estimate, is_small: Value) -> Sequence[Value]:
        """A `loop` on the host, each pass of which is a round on the device or one iteration as it was."""
        b, plan, loop, r = self.b, estimate.plan, estimate.plan.loop, self.fork()
        is_counted, most = loop.kind is ops.FOR, as_value(ROUND // plan.steps)
        operands = self.values(loop.operands)
        # It carries the counter too, and whether it is the host's turn to look for the changes of other threads.
        new = b.create(ops.LOOP, [*(operands[2:] + operands[:1] if is_counted else operands), FALSE])
        counters = [Var(I64, declared=interval(counter(loop)))] if is_counted else []
        new.regions.append(Region(r.define([*plan.carried, *counters, Var(BOOL)], new)))
        ends = [Var(I64, declared=(x.declared[0], x.declared[1] + 1)) for x in counters if x.declared]
        outcome = [*loop.results, *(ends or [Var(BOOL)])]

        def one_pass(*args: Value) -> list[Value]:
            pays, count = b.all([is_small, b.apply("logical_not", args[-1]) if plan.polls else TRUE]), most
            if is_counted:
                r.mapping[counter(loop)] = args[-2]
                count = b.clamp(left := operands[1] - args[-2], 1, most)
                if has_notes(plan) and interval(trip_count(loop))[0] * plan.steps < _FEW:
                    pays = b.all([pays, b.apply("greater_equal", left, -(-_FEW // plan.steps))])
            pays = b.all([pays, estimate.has_room(r)])

            def on_host() -> list[Value]:
                return [*r.fork().inline(loop.body, r.values(loop.body.args)), *(i + 1 for i in args[-2:-1] if ends)]

            *carried, last = either(r, pays, lambda: Round(r, plan, count, outcome).run(), on_host, outcome)
            return [*carried, last, pays, b.apply("less", last, operands[1])] if is_counted else [*carried, pays, last]

        b.fill(new, new.body, one_pass)
        new.results = self.fork().define([*loop.results, *ends, Var(BOOL)], new)
        return b.append(new).results[: len(loop.results)]
