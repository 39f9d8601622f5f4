"""Takes a long sum of squared deviations in the same pass over memory as the mean that it needs.

For any pivot c, with d = x - c and e = m - c, the sum of (x - m)**2 is sum(d**2) - e * (2 * sum(d) - n * e). The sums
of d need no m. The formula cancels unless c is near m, so c is the mean of a sample, and where more than two bits
cancel all the same, the original loop runs after all.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in
from jitcore.ir.graph import Function, Op, Region, producer
from jitcore.ir.location import fuse
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value, Var, as_value, const, dense, static
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import backward_slice, chain, counter, defined_in, is_free_of, regions_of, trip_count
from jitcore.passes.gpu.mapping._access_patterns import is_straight, runs_across
from jitcore.passes.gpu.mapping._launches import Space, unravel
from jitcore.passes.gpu.mapping._stages import points_in
from jitcore.passes.options import Options

_SAMPLES = 8
_MAX_CANCELLATION = 4.0
_LONG_ROW, _LONG_COLUMN = 1 << 14, 256  # shorter ones are read again from registers or the cache


@dataclass(eq=False)
class _Reduction:
    """A nest that reduces, directly within the nest `outer`, which is at `position` in its region."""

    outer: list[Op]
    loops: list[Op]
    position: int

    @property
    def counters(self) -> list[Var]:
        return [counter(loop) for loop in self.outer + self.loops]

    def reads(self, counters: Sequence[Var]) -> set[tuple[Value, ...]]:
        """The elements that it reads, in terms of these counters."""
        names = dict(zip(self.counters, counters, strict=True))
        return {(x.array, *(i.substitute(names) for i in x.at or ())) for x in accesses_in(self.loops[:1])}


@dataclass(eq=False)
class _Variance:
    """`late` sums `(item - center)**2`, and `early` has read all that `item` needs."""

    early: _Reduction
    late: _Reduction
    item: Value
    center: Value


def fuse_variances(function: Function, options: Options) -> Function:
    found = [variance for region in regions_of(function.body) for variance in _variances(function, region)]
    return _Fuser(found).run(function) if found else function


def _reductions(region: Region) -> Iterator[_Reduction]:
    for position, op in enumerate(region.ops):
        if op.kind is ops.FORALL and not op.results and points_in(op):
            outer = chain(op)
            for inner in outer[-1].body.ops:
                if inner.kind is ops.FORALL and inner.results and is_straight(chain(inner)[-1].body):
                    length = _LONG_COLUMN if runs_across(inner, outer[-1]) else _LONG_ROW
                    if (points_in(inner) or 0) > length and not written_by([inner]):
                        yield _Reduction(outer, chain(inner), position)


def _variances(function: Function, region: Region) -> Iterator[_Variance]:
    earlier: list[_Reduction] = []
    for late in _reductions(region):
        if (deviation := _deviation(late)) is not None:
            for early in earlier:
                if _can_share(function, region, early, late, deviation[0]):
                    earlier.remove(early)
                    yield _Variance(early, late, *deviation)
                    break
        else:
            earlier.append(late)


def _deviation(reduction: _Reduction) -> tuple[Value, Value] | None:
    """The item and the center."""
    first, body = reduction.loops[0], reduction.loops[-1].body
    if list(first.attrs["combine"]) != ["add"] or first.result.scalar.name not in ("f32", "f64"):
        return None
    square = producer(body.yields[0], ops.UFUNCS["multiply"]) or producer(body.yields[0], ops.UFUNCS["square"])
    if square is None or len(set(square.operands)) != 1:
        return None
    difference = producer(square.operands[0], ops.UFUNCS["subtract"])
    if difference is None or not is_free_of(difference.operands[1], defined_in(first)):
        return None
    return difference.operands[0], difference.operands[1]


def _can_share(function: Function, region: Region, early: _Reduction, late: _Reduction, item: Value) -> bool:
    def bounds(reduction: _Reduction) -> list[list[list[Value]]]:
        return [[loop.operands for loop in loops] for loops in (reduction.outer, reduction.loops)]

    if bounds(early) != bounds(late) or not late.reads(early.counters) <= early.reads(early.counters):
        return False
    between, work = (
        region.ops[early.position : late.position + 1],
        backward_slice(late.loops[-1].body, item.variables()),
    )
    needed = {x for op in work for x in op.uses()}.union(item.variables())
    needed -= {x for op in work for x in op.results}.union(late.counters)
    too_late = {x for op in between for inner in op.walk() for x in inner.definitions()}
    return needed.isdisjoint(too_late) and not Aliases(function).may_any_alias(read_by(work), written_by(between))


class _Fuser(Rewriter):
    def __init__(self, found: Sequence[_Variance]) -> None:
        super().__init__()
        self.early, self.late = {x.early.loops[0]: x for x in found}, {x.late.loops[0]: x for x in found}
        self.apart = [x for x in found if x.early.outer != x.late.outer]
        self.tables: dict[_Variance, list[Var]] = {}
        self.moments: dict[_Variance, Sequence[Value]] = {}  # the pivot, and the sums of d and of d**2

    def visit(self, op: Op) -> Sequence[Value]:
        for variance in self.apart:
            if op is variance.early.outer[0]:
                type = dense(variance.item.scalar, [trip_count(loop) for loop in variance.early.outer])
                self.tables[variance] = [self.b.alloc(type) for _ in range(3)]
        if op in self.early:
            return self.take_moments(self.early[op])
        return self.from_moments(self.late[op]) if op in self.late else self.copy(op)

    def output(self, reduction: _Reduction) -> list[Value]:
        return self.values(counter(loop) - loop.operands[0] for loop in reduction.outer)

    def take_moments(self, variance: _Variance) -> Sequence[Value]:
        b, early, late = self.b, variance.early, variance.late
        outer, space, body = (
            Space(self, late.outer).at(self.output(early)),
            Space(self, late.loops),
            early.loops[-1].body,
        )
        b.loc = fuse([b.loc, late.loops[0].loc])

        def item(offsets: Sequence[Value]) -> Value:
            copier = Rewriter(b, self.mapping | outer | space.at(offsets))
            copier.rewrite(backward_slice(late.loops[-1].body, variance.item.variables()))
            return copier.value(variance.item)

        def items(*offsets: Value) -> list[Value]:
            self.mapping |= Space(self, early.loops).at(offsets)
            self.rewrite(body.ops)
            d = b.apply("subtract", item(offsets), pivot)
            return [*self.values(body.yields), d, b.apply("multiply", d, d)]

        # Steps of the golden ratio keep clear of any period in the data.
        places = [int((static(space.count) or 0) * math.fmod(k * (5**0.5 - 1) / 2, 1)) for k in range(1, _SAMPLES + 1)]
        samples = [item(unravel(b, as_value(place), space.extents)) for place in places]
        pivot = b.apply("divide", functools.reduce(functools.partial(b.apply, "add"), samples), float(_SAMPLES))
        *results, linear, squares = b.nest(space.extents, items, [*early.loops[0].attrs["combine"], "add", "add"])
        self.moments[variance] = pivot, linear, squares
        for value, table in zip(self.moments[variance], self.tables.get(variance, ()), strict=False):
            b.store(value, table, self.output(early))
        return results

    def from_moments(self, variance: _Variance) -> Sequence[Value]:
        b, late, center = self.b, variance.late, self.value(variance.center)
        stored = [b.load(table, self.output(late)) for table in self.tables.get(variance, ())]
        pivot, linear, squares = stored or self.moments[variance]
        shift, count = b.apply("subtract", center, pivot), const(points_in(late.loops[0]) or 0, center.scalar)
        slope = b.apply("subtract", b.apply("add", linear, linear), b.apply("multiply", count, shift))
        total = b.apply("subtract", squares, b.apply("multiply", shift, slope))
        is_accurate = b.apply("less_equal", squares, b.apply("multiply", total, _MAX_CANCELLATION))
        holds = b.apply("logical_or", b.all([is_accurate, b.apply("isfinite", total)]), b.apply("isnan", center))
        return b.branch(holds, lambda: [total], lambda: self.copy(late.loops[0]))
