"""`unroll` and `jam`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from jitcore.ir import combiners, ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ZERO, Value
from jitcore.passes.analysis.loops import counter, static_trips, trip_count
from jitcore.passes.schedule.lockstep import Lockstep
from jitcore.passes.schedule.names import name_of
from jitcore.passes.schedule.transform import (
    Edit,
    Illegal,
    Scope,
    Transform,
    can_run_twice,
    iterations,
    loop_like,
    pieces,
    require_between,
    require_independent,
    require_same_error,
)

_MAX_COPIES = 64  # also the most additions in a row that a sum may have, to stay accurate
_MAX_OPS = 10_000  # in all the copies


def unrolled(r: Rewriter, loop: Op, trips: int) -> Sequence[Value]:
    """The results of a loop that runs so many times, with no loop left."""
    start, _, *initial = r.values(loop.operands)
    return _in_turn(r, loop, (start + k for k in range(trips)), initial)


def _in_turn(r: Rewriter, loop: Op, indices: Iterable[Value], carried: Sequence[Value]) -> Sequence[Value]:
    if loop.kind is ops.FORALL:
        return _combined(r, loop, ops.FORALL.identities(loop), (r.inline(loop.body, [i]) for i in indices))
    for i in indices:
        carried = r.inline(loop.body, [i, *carried])
    return carried


def _combined(r: Rewriter, loop: Op, totals: Sequence[Value], items: Iterable[Sequence[Value]]) -> Sequence[Value]:
    for item in items:
        totals = combiners.combine(loop.attrs.get("combine", ()), r.b.apply, totals, item, in_order=True)
    return totals


class Unroll(Transform):
    """Unroll by `count`, with a remainder loop named `i.rest`. With no count, unroll completely."""

    usage = "unroll LOOP [COUNT]"

    def __init__(self, scope: Scope, loop: Op, count: int | None = None) -> None:
        self.loop, self.is_whole, trips = loop, count is None, static_trips(loop)
        if count is not None:
            require_between("count", count, 2, _MAX_COPIES)
            if (most := interval(trip_count(loop))[1]) < count:
                raise Illegal(f"{name_of(loop)} has no more than {most} iterations")
        elif trips is None or trips > _MAX_COPIES:
            raise Illegal(f"it needs a count, unless {name_of(loop)} has a fixed length of at most {_MAX_COPIES}")
        self.count = count or trips or 0
        if self.count * sum(1 for _ in loop.body.walk()) > _MAX_OPS:
            raise Illegal(f"the copies would have more than {_MAX_OPS} operations")
        self.is_even = trips is not None and trips % max(self.count, 1) == 0

    def rewrite(self) -> dict[Op, Edit]:
        return {self.loop: self.whole if self.is_whole else self.build}

    def whole(self, r: Rewriter) -> Sequence[Value]:
        start, _, *initial = r.values(self.loop.operands)
        return self.group(r, [start + k for k in range(self.count)], initial)

    def group(self, r: Rewriter, indices: Sequence[Value], carried: Sequence[Value]) -> Sequence[Value]:
        return _in_turn(r, self.loop, indices, carried)

    def build(self, r: Rewriter) -> Sequence[Value]:
        b, loop, count, name = r.b, self.loop, self.count, name_of(self.loop)
        start, stop, *initial = r.values(loop.operands)
        groups = b.apply("floor_divide", b.apply("maximum", iterations(b, start, stop), 0), count)

        def group(k: Value, *carried: Value) -> Sequence[Value]:
            return self.group(r, [start + k * count + n for n in range(count)], carried)

        totals = loop_like(b, loop, name, ZERO, groups, group, initial)
        if self.is_even:
            return totals
        first = start + groups * count
        rest = loop_like(b, loop, f"{name}.rest", first, stop, lambda *args: r.inline(loop.body, args), totals)
        return rest if loop.kind is ops.FOR else _combined(r, loop, totals, [rest])


class Jam(Unroll):
    """Unroll-and-jam: the copies run in step, so they share the loops inside and what those load."""

    usage = "jam LOOP [COUNT]"

    def __init__(self, scope: Scope, loop: Op, count: int | None = None) -> None:
        super().__init__(scope, loop, count)
        require_independent(loop)
        require_same_error(loop)
        self.repeats = not self.is_even and not loop.results and can_run_twice(loop, scope.aliases)

    def group(self, r: Rewriter, indices: Sequence[Value], carried: Sequence[Value]) -> Sequence[Value]:
        copies = Lockstep(r, [{counter(self.loop): i} for i in indices])
        copies.run(self.loop.body.ops)
        return _combined(r, self.loop, ops.FORALL.identities(self.loop), copies.each(self.loop.body.yields))

    def build(self, r: Rewriter) -> Sequence[Value]:
        if not self.repeats:
            return super().build(r)
        b, count, (start, stop) = r.b, self.count, r.values(self.loop.operands)

        def group(k: Value) -> Sequence[Value]:  # past the end, the last iteration is done again
            return self.group(r, [b.apply("minimum", start + k * count + n, stop - 1) for n in range(count)], ())

        return loop_like(b, self.loop, name_of(self.loop), ZERO, pieces(b, iterations(b, start, stop), count), group)
