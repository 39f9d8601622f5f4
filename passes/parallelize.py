"""Chooses the loops to share among threads."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.ir.ranges import interval
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ZERO, Value, dense, product, static
from jitcore.passes.analysis.cost import work
from jitcore.passes.analysis.loops import chain, counter, has_loops, static_trips, trip_count
from jitcore.passes.options import Options

_ENOUGH = 64  # iterations for threads to share evenly, and the most chunks that a reduction is cut into
_FEW = 8  # a loop shorter than this leaves the threads to the loops inside it


def parallelize(function: Function, options: Options) -> Function:
    """Sets `threads` to the least work that is worth sharing. A run-time test compares the loop's work with it.

    A reduction is cut into chunks that depend on its extent alone, so any number of threads gives the same bits.
    """
    return _Parallelizer(options).run(function)


class _Parallelizer(Rewriter):
    def __init__(self, options: Options) -> None:
        super().__init__()
        self.threshold = options.thread_threshold
        self.inside = False

    def visit(self, op: Op) -> Sequence[Value]:
        if self.inside or op.kind is not ops.FORALL:
            return self.copy(op)
        each = work(op)
        loops = self.shared_loops(op)
        few = (static(product(map(trip_count, loops))) or _FEW) < _FEW and "lanes" not in op.attrs
        if interval(each * trip_count(op))[1] < self.threshold or (
            few and interval(each)[0] >= 4 * self.threshold and self.has_inner(op)
        ):
            self.inside = "lanes" in op.attrs
            results = self.copy(op)
        else:
            self.inside = True
            results = self.reduction(op, self.value(each)) if op.results else self.independent(loops)
        self.inside = False
        return results

    @staticmethod
    def has_inner(op: Op) -> bool:
        return any(inner.kind is ops.FORALL for inner in op.body.ops)

    @staticmethod
    def shared_loops(op: Op) -> list[Op]:
        """The outer loops that together have enough iterations. The one that runs in lanes stays as it is."""
        loops = [op]
        for inner in [] if op.results or "lanes" in op.attrs else chain(op)[1:]:
            count = static(product(map(trip_count, loops)))
            if (count is not None and count >= _ENOUGH) or "lanes" in inner.attrs or not has_loops(inner.body):
                break
            loops.append(inner)
        return loops

    def mark(self, each: Value) -> None:
        loop = self.b.region.ops[-1]
        loop.operands.append(each)
        loop.attrs["threads"] = self.threshold

    def independent(self, loops: Sequence[Op]) -> Sequence[Value]:
        b, counts = self.b, [self.b.apply("maximum", n, 0) for n in self.values(map(trip_count, loops))]
        outer = {counter(loop): ZERO for loop in loops}
        each = self.value(work(loops[-1]).substitute(outer))

        def body(k: Value) -> None:
            for loop, count in zip(loops[:0:-1], counts[:0:-1], strict=True):
                quotient = b.apply("floor_divide", k, count)
                self.mapping[counter(loop)] = self.value(loop.operands[0]) + k - quotient * count
                k = quotient
            self.mapping[counter(loops[0])] = self.value(loops[0].operands[0]) + k
            self.rewrite(loops[-1].body.ops)

        b.forall(0, product(counts), body)
        b.region.ops[-1].attrs |= loops[-1].attrs
        self.mark(each)
        return []

    def reduction(self, op: Op, each: Value) -> Sequence[Value]:
        b, (start, stop), names = self.b, self.values(op.operands), op.attrs["combine"]
        count, lanes = b.apply("maximum", stop - start, 0), op.attrs.get("lanes", 1)
        least = max(1, self.threshold // 8 // (max(interval(each)[0], 1) * lanes))
        size = b.apply("maximum", b.ceil_divide(count, _ENOUGH * lanes), least) * lanes
        chunks = b.ceil_divide(count, size)
        partials = [b.alloc(dense(result.scalar, [ZERO + _ENOUGH])) for result in op.results]

        def chunk(k: Value) -> None:
            first = start + k * size
            even = static_trips(op) is not None and b.apply("remainder", count, size) == ZERO
            totals = self.copy(op, [first, first + size if even else b.apply("minimum", first + size, stop)])
            for total, array in zip(totals, partials, strict=True):
                b.store(total, array, [k])

        b.forall(0, chunks, chunk)
        self.mark(each * size)
        return b.forall(0, chunks, lambda k: [b.load(array, [k]) for array in partials], names)
