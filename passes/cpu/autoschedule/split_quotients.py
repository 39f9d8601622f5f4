"""Cuts a loop that divides its counter by a constant into runs, in each of which the quotient is the same."""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function
from jitcore.passes.analysis.loops import trip_count
from jitcore.passes.options import Options
from jitcore.passes.schedule.apply import decide, step
from jitcore.passes.schedule.steps import Step
from jitcore.passes.schedule.transform import Scope
from jitcore.passes.schedule.verbs.split_quotient import divisions_of_counter

_LONG_RUN = 64  # fewer iterations would not fill enough vectors


def split_quotients(function: Function, options: Options) -> Function:
    """Within a run, `a[i // n]` is invariant and `b[i % n]` is contiguous, where both were gathers."""
    return decide(function, options, _choose)


def _choose(scope: Scope) -> Iterator[Step]:
    for loop in scope.loops.values():
        if loop.kind is ops.FORALL and interval(trip_count(loop))[1] >= _LONG_RUN:
            divisors = (divisor for _, divisor in divisions_of_counter(loop) if divisor >= _LONG_RUN)
            if divisor := next(divisors, None):
                yield step("split_quotient", loop, divisor)
