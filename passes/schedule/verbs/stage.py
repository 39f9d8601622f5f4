"""`stage`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op
from jitcore.ir.ops.memory import address
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ONE, ZERO, Value, const, dense
from jitcore.passes.analysis.dependence import written_by
from jitcore.passes.analysis.loops import counter, defined_in, is_free_of, trip_count
from jitcore.passes.schedule.names import name_of
from jitcore.passes.schedule.perfect_nest import PerfectNest
from jitcore.passes.schedule.transform import Edit, Illegal, Scope, Transform, require_independent

LONG_ROW = 48  # below this many elements, the lines that a loop leaves stay in the cache until it is back
_MAX_ARRAYS = 4
_MAX_TILE = 1 << 16  # elements


def loads_across(slow: Op, fast: Op, aliases: Aliases) -> list[Op]:
    """The loads in the inner loop, of arrays that it does not write, which are contiguous along the outer one."""
    computed, written = defined_in(slow) - {counter(slow), counter(fast)}, written_by([fast])

    def stride(load: Op, loop: Op) -> Value:
        return address(load.operands[0], load.operands[1:]).slope(counter(loop)) or ZERO

    return [
        op
        for op in fast.body.ops
        if op.kind is ops.LOAD and all(is_free_of(x, computed) for x in op.operands)
        if stride(op, slow) == ONE and interval(stride(op, fast))[1] >= LONG_ROW
        if not aliases.may_any_alias(op.operands[0].variables(), written)
    ][:_MAX_ARRAYS]


class StageTile(Transform):
    """What a tile of two loops reads across rows is first copied to scratch row by row, by `j.stage` and `i.stage`.

    Its columns are then read from the nearest cache, where a row length that is a power of two can no longer make
    them evict each other.
    """

    usage = "stage LOOP LOOP"

    def __init__(self, scope: Scope, slow: Op, fast: Op) -> None:
        self.nest = PerfectNest([slow, fast], scope.aliases)
        self.nest.require_bounds_known(fast, [])
        for loop in (slow, fast):
            require_independent(loop)
        if ops.may_raise(slow):
            raise Illegal("it may raise, so the elements are not known to exist")
        self.slow, self.fast, self.loads = slow, fast, loads_across(slow, fast, scope.aliases)
        self.shape = [max(interval(trip_count(loop))[1], 1) for loop in (fast, slow)]
        if not self.loads:
            raise Illegal(f"{name_of(fast)} reads no array across its rows")
        if self.shape[0] * self.shape[1] > _MAX_TILE:
            raise Illegal(f"the tile may have more than {_MAX_TILE} elements, so split the loops first")
        self.scratch: dict[Op, Value] = {}

    def rewrite(self) -> dict[Op, Edit]:
        return {self.slow: self.build} | {load: functools.partial(self.staged, load) for load in self.loads}

    def place(self, r: Rewriter) -> list[Value]:
        return r.values(counter(loop) - loop.operands[0] for loop in (self.fast, self.slow))

    def staged(self, load: Op, r: Rewriter) -> Sequence[Value]:
        return [r.b.load(self.scratch[load], self.place(r))]

    def build(self, r: Rewriter) -> Sequence[Value]:
        self.nest.bounds(r, self.fast)  # outside both nests, so that they are perfect
        self.scratch = {load: r.b.alloc(dense(load.result.scalar, [*map(const, self.shape)])) for load in self.loads}
        self.copy_in(r, [self.fast, self.slow])
        return r.copy(self.slow)

    def copy_in(self, r: Rewriter, loops: Sequence[Op]) -> None:
        if not loops:
            for load, array in self.scratch.items():
                r.b.store(r.copy(load)[0], array, self.place(r))
            return

        def body(i: Value) -> None:
            r.mapping[counter(loops[0])] = i
            self.copy_in(r, loops[1:])

        start, stop = self.nest.bounds(r, loops[0])
        r.b.forall(start, stop, body)
        r.b.region.ops[-1].attrs["loop"] = f"{name_of(loops[0]).removesuffix('.inner')}.stage"
