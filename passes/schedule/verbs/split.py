"""`split`."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ZERO, Value, const, is_multiple
from jitcore.passes.analysis.loops import trip_count
from jitcore.passes.schedule.names import name_of
from jitcore.passes.schedule.transform import (
    Edit,
    Illegal,
    Scope,
    Transform,
    iterations,
    loop_like,
    pieces,
    require_between,
)


class Split(Transform):
    """`i` becomes `i.outer` around `i.inner`, whose last run may be shorter. The iterations keep their order."""

    usage = "split LOOP SIZE"

    def __init__(self, scope: Scope, loop: Op, size: int) -> None:
        require_between("size", size, 2, 1 << 30)
        if (most := interval(trip_count(loop))[1]) <= size:
            raise Illegal(f"{name_of(loop)} has no more than {most} iterations")
        self.loop, self.size = loop, size

    def rewrite(self) -> dict[Op, Edit]:
        return {self.loop: self.build}

    def build(self, r: Rewriter) -> Sequence[Value]:
        b, loop, size, name = r.b, self.loop, self.size, name_of(self.loop)
        start, stop, *initial = r.values(loop.operands)
        count = iterations(b, start, stop)
        even = is_multiple(count, size)

        def piece(k: Value, *carried: Value) -> Sequence[Value]:
            def body(i: Value, *carried: Value) -> Sequence[Value]:
                return r.inline(loop.body, [start + k * size + i, *carried])

            length = const(size) if even else b.apply("minimum", size, count - k * size)
            return loop_like(b, loop, f"{name}.inner", ZERO, length, body, carried)

        return loop_like(b, loop, f"{name}.outer", ZERO, pieces(b, count, size), piece, initial)
