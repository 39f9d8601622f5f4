"""Estimates, before a loop runs, how large the launches of a typical iteration will be."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import sources
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops import gpu
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import F64
from jitcore.ir.values import ZERO, Value, Var, const
from jitcore.passes.analysis.cost import OPEN_LOOP_TRIPS
from jitcore.passes.analysis.loops import counter, is_counted, trip_count
from jitcore.passes.gpu.persistence._planning import Plan
from jitcore.passes.gpu.placement._slices import Slicer

_SMALL = 2.0**25  # instructions of all the threads of a launch. A larger one hides the time that it takes to start.
_ROOM = 2.0**21  # elements
_ELEMENT = 4  # instructions that moving one counts for


class Estimate:
    """Counters are taken to be halfway, and carried values as they start. Floats, unlike integers, cannot overflow."""

    def __init__(self, parent: Rewriter, plan: Plan) -> None:
        self.b, self.plan, self.slicer = parent.b, plan, Slicer(parent, plan.inside, self._typical)

    def is_small(self) -> Value:
        b, plan = self.b, self.plan
        work = [
            self._product([self._blocks(op), const(op.attrs["threads"] * times), self._work(op.body)])
            for op, times in plan.launches.items()
        ]
        work += [self._product(plan.extents(self.slicer, array)) for array in plan.capacities]
        return b.apply("less_equal", self._sum(work), _SMALL * plan.steps)

    def has_room(self, host: Rewriter) -> Value:
        """Whether the arrays that may grow are still small, at the start of an iteration where `host` stands."""
        slicer, arrays = self.plan.from_start(host), dict.fromkeys(array for array, _ in self.plan.unbounded)
        return self.b.all(self.b.apply("less", self._product(self.plan.extents(slicer, x)), _ROOM) for x in arrays)

    def _typical(self, slicer: Slicer, variable: Var) -> Value | None:
        op = variable.owner
        assert op is not None
        if op.kind is gpu.LAUNCH:
            return ZERO
        if is_counted(op) and variable is counter(op):
            ends = slicer.values(op.operands[:2])
            return None if ends is None else ends[0] + self.b.apply("floor_divide", ends[1] - ends[0], 2)
        return slicer.value(sources(variable)[0]) if op.kind.is_sequential or op.kind is ops.IF else None

    def _blocks(self, launch: Op) -> Value:
        return self.slicer.value(launch.operands[0]) or const(min(interval(launch.operands[0])[1], 2**31))

    def _work(self, region: Region) -> Value:
        """Of one thread."""
        own, inner = 0, []
        for op in region.ops:
            elements = max(len(op.results), 1) if op.kind.accesses(op) else 0
            own += op.kind.cost + _ELEMENT * elements
            if op.kind is ops.IF:
                arms, condition = map(self._work, op.regions), self.slicer.value(op.operands[0])
                inner.append(self.b.select(condition, *arms) if condition else self.b.apply("maximum", *arms))
            elif op.regions:
                inner.append(self._product([self._trips(op), self._work(op.body)]))
        return self._sum([const(own, F64), *inner])

    def _trips(self, op: Op) -> Value:
        trips = self.slicer.value(trip_count(op)) if is_counted(op) else None
        return trips or const(OPEN_LOOP_TRIPS if op.kind.is_loop else 1)

    def _product(self, factors: Iterable[Value]) -> Value:
        b = self.b
        floats = (b.apply("maximum", b.cast(x, F64), 0.0) for x in factors)
        return functools.reduce(functools.partial(b.apply, "multiply"), [const(1, F64), *floats])

    def _sum(self, terms: Iterable[Value]) -> Value:
        return functools.reduce(functools.partial(self.b.apply, "add"), terms)
