"""`parallel`."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op
from jitcore.ir.ops.scalar import USUALLY
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ZERO, Value, const, dense
from jitcore.passes.analysis.cost import work
from jitcore.passes.analysis.loops import static_trips
from jitcore.passes.schedule.names import name_of
from jitcore.passes.schedule.transform import Edit, Illegal, Scope, Transform, require_independent
from jitcore.passes.schedule.verbs.merge import Merge

CHUNKS = 64  # iterations for threads to share evenly, and the most chunks that a reduction is cut into


class Parallel(Transform):
    """Threads share the iterations of the loop, or of several nested ones taken as one.

    Sets `threads` to the least work that is worth sharing, and a run-time test compares the loop's work with it. A
    reduction is cut into chunks that depend on its extent alone, so any number of threads gives the same bits.
    """

    usage = "parallel LOOP..."
    reshapes = False

    def __init__(self, scope: Scope, *loops: Op) -> None:
        for loop in loops:
            require_independent(loop)
        self.loops, self.merge, self.threshold = loops, Merge(scope, *loops), scope.options.thread_threshold
        around = scope.around(loops[0])
        if other := next((op for op in (*around, *loops[0].walk()) if "threads" in op.attrs), None):
            raise Illegal(f"{name_of(other)} is parallel already, and threads do not nest")
        if other := next((op for op in (*around, *loops * (len(loops) > 1)) if "lanes" in op.attrs), None):
            raise Illegal(f"{name_of(other)} is vectorised, so threads can share only that loop itself or outer ones")
        if len(loops) > 1 and loops[0].results:
            raise Illegal("the loops of a reduction must be merged first")

    def rewrite(self) -> dict[Op, Edit]:
        loop = self.loops[0]
        if (
            len(self.loops) == 1
            and not loop.results
            and loop.operands[0] == ZERO
            and interval(loop.operands[1])[0] >= 0
        ):
            self.mark(loop, work(loop))  # it is as the threads need it, which saves a copy of the function
            return {}
        return {loop: self.reduction if loop.results else self.independent}

    def mark(self, loop: Op, each: Value) -> None:
        loop.operands.append(each)
        loop.attrs |= {"threads": self.threshold, "loop": name_of(self.loops[0])}

    def independent(self, r: Rewriter) -> Sequence[Value]:
        each = r.value(work(self.loops[-1], self.loops[0]))
        self.merge.divided(r)
        self.mark(r.b.region.ops[-1], each)
        return []

    def reduction(self, r: Rewriter) -> Sequence[Value]:
        b, (loop,) = r.b, self.loops
        (start, stop), each = r.values(loop.operands), r.value(work(loop))
        count, lanes = b.apply("maximum", stop - start, 0), loop.attrs.get("lanes", 1)
        least = max(1, self.threshold // 8 // (max(interval(each)[0], 1) * lanes))
        size = b.apply("maximum", b.ceil_divide(count, CHUNKS * lanes), least) * lanes
        chunks = b.ceil_divide(count, size)
        partials = [b.alloc(dense(result.scalar, [const(CHUNKS)])) for result in loop.results]

        def chunk(k: Value) -> None:
            first = start + k * size
            even = static_trips(loop) is not None and b.apply("remainder", count, size) == ZERO
            length = size if even else b.pure(USUALLY, b.apply("minimum", size, stop - first), size)
            totals = r.copy(loop, [first, first + length])
            for total, array in zip(totals, partials, strict=True):
                b.store(total, array, [k])

        b.forall(0, chunks, chunk)
        self.mark(r.b.region.ops[-1], each * size)
        return b.forall(0, chunks, lambda k: [b.load(array, [k]) for array in partials], loop.attrs["combine"])
