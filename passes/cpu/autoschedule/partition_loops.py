"""Splits a loop into a middle, where the conditions marked `likely` hold and need no test, and its two ends."""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.passes.analysis.loops import contains
from jitcore.passes.options import Options
from jitcore.passes.schedule.apply import decide, step
from jitcore.passes.schedule.names import loops_in
from jitcore.passes.schedule.steps import Step
from jitcore.passes.schedule.transform import Scope
from jitcore.passes.schedule.verbs.partition import edge_tests


def partition_loops(function: Function, options: Options) -> Function:
    """The middle of `np.roll`, `np.pad` or `a[i - 1]` then reads contiguous memory, and vectorises."""
    return decide(function, options, _choose) if contains(function, ops.LIKELY) else function


def _choose(scope: Scope) -> Iterator[Step]:
    for loop in reversed(scope.loops.values()):  # inner loops first, while there is one copy of each
        if loop.kind is ops.FORALL and _is_worth_having_twice(loop) and edge_tests(loop):
            yield step("partition", loop)


def _is_worth_having_twice(loop: Op) -> bool:
    """Whether no loop inside writes. Partitioning copies the body, so only the innermost loop that stores gets it."""
    return not any(ops.effects_of(inner) & ops.Effects.WRITES for inner, _ in loops_in(loop.body))
