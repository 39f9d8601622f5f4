"""Merges nested loops that walk memory as one: an (n, 3) array is then a single long row."""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.passes.analysis.loops import collapses
from jitcore.passes.options import Options
from jitcore.passes.schedule.apply import decide, step
from jitcore.passes.schedule.steps import Step
from jitcore.passes.schedule.transform import Scope


def collapse_loops(function: Function, options: Options) -> Function:
    """Leaves indices that run past their axis into the next, so no pass that tests dependences may follow."""
    return decide(function, options, _choose)


def _choose(scope: Scope) -> Iterator[Step]:
    taken: set[Op] = set()
    for loop in scope.loops.values():
        if loop.kind is ops.FORALL and loop not in taken:
            loops = [loop]
            while collapses(loops[-1]):
                loops.append(loops[-1].body.ops[0])
            if len(loops) > 1:
                taken.update(loops)
                yield step("merge", *loops)
