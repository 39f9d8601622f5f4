"""Takes random draws out of loops and branches, since a derivative runs those more than once.

A rehearsal makes the draws and logs them, and the loop itself reads the log. Whatever the draws do not depend on is
dead code in the rehearsal.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jitcore.autodiff import buffers
from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import OBJECT
from jitcore.ir.values import Value, dense, type_variables


def _draws(op: Op, loops: Sequence[Op] = ()) -> Iterator[tuple[Op, Sequence[Op]]]:
    """Each with the loops around it."""
    if op.attrs.get("outside") and not buffers.only_reports(op):
        yield op, loops
    for region in op.regions:
        for inner in region.ops:
            yield from _draws(inner, loops if op.kind is ops.IF else [*loops, op])


def _can_log(draw: Op, loops: Sequence[Op], outermost: Op) -> bool:
    if not draw.results or draw.attrs.get("writes") or any(x.type is OBJECT for x in draw.results):
        return False
    sizes = [x for result in draw.results for x in type_variables(result.type)]
    sizes += [x for loop in loops for _, count in loop.kind.trip_counts(loop) for x in count.variables()]
    return all(loop.kind is ops.FOR for loop in loops) and buffers.local_to(outermost).isdisjoint(sizes)


class _Logged(Rewriter):
    loops: dict[Op, Sequence[Op]]
    logs: dict[Value, Value]

    def row(self, draw: Op) -> list[Value]:
        return self.values(loop.body.args[0] - loop.operands[0] for loop in self.loops[draw])


class _Rehearsal(_Logged):
    def visit(self, op: Op) -> Sequence[Value]:
        results = [] if buffers.only_reports(op) else self.copy(op)
        for old, new in zip(op.results, results, strict=True) if op in self.loops else ():
            is_array = buffers.is_array(new)
            buffers.fill(
                self.b, self.logs[old], lambda *at, x=new, a=is_array: self.b.load(x, at) if a else x, self.row(op)
            )
        return results


class HoistDraws(_Logged):
    """Those whose number or shape is not known beforehand stay where they are."""

    def __init__(self) -> None:
        super().__init__()
        self.loops, self.logs, self.is_inside = {}, {}, False

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.loops:
            return [self._logged(result, self.row(op)) for result in op.results]
        if self.is_inside or not op.regions:
            return self.copy(op)
        found = dict(_draws(op))
        if found and all(_can_log(draw, loops, op) for draw, loops in found.items()):
            self.loops = found
            self._rehearse(op)
        self.is_inside = True
        results = self.copy(op)
        self.is_inside = False
        return results

    def _rehearse(self, op: Op) -> None:
        b, rehearsal = self.b, _Rehearsal(self.b)
        for draw, loops in self.loops.items():
            trips = [b.apply("maximum", self.value(loop.operands[1] - loop.operands[0]), 0) for loop in loops]
            for x in draw.results:
                element, shape = (x.array.element, x.array.shape) if buffers.is_array(x) else (x.scalar, ())
                self.logs[x] = b.alloc(dense(element, [*trips, *self.values(shape)]))
        rehearsal.loops, rehearsal.logs, rehearsal.mapping = self.loops, self.logs, dict(self.mapping)
        buffers.use_copies(rehearsal, buffers.written(op), op.free_variables())
        rehearsal.copy(op, [buffers.copy(b, x) if buffers.is_array(x) else x for x in rehearsal.values(op.operands)])

    def _logged(self, result: Value, row: Sequence[Value]) -> Value:
        b, log = self.b, self.logs[result]
        if buffers.is_array(result):
            return b.map(result.array.map(self.value), lambda *at: b.load(log, [*row, *at]))
        return b.load(log, row)
