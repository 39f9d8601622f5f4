"""Gives long floating-point sums the accuracy of pairwise summation, or better."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import combiners, ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import LocalReplacer
from jitcore.ir.values import Value, const
from jitcore.passes.analysis.loops import has_loops, static_trips, trip_count
from jitcore.passes.options import Options

_RUN = 64  # additions in a row into one accumulator


def block_sums(function: Function, options: Options) -> Function:
    """Blocks are summed plainly, in lanes. Their sums are added with compensation, which costs next to nothing."""
    chosen = {op: _float_sums(op) for op in function.body.walk() if _is_long_sum(op)}
    return _Blocker(chosen).run(function)


def _float_sums(op: Op) -> list[bool]:
    groups = combiners.groups(op.attrs.get("combine", ()))
    return [combiner.name == "add" and op.results[at.start].scalar.kind in "fc" for combiner, at in groups]


def _is_long_sum(op: Op) -> bool:
    return (
        op.kind is ops.FORALL and any(_float_sums(op)) and interval(trip_count(op))[1] > _RUN * op.attrs.get("lanes", 1)
    )


class _Blocker(LocalReplacer[list[bool]]):
    def replace(self, op: Op, float_sums: list[bool]) -> Sequence[Value]:
        b, (start, stop) = self.b, self.values(op.operands)
        lanes, trips = op.attrs.get("lanes", 1), static_trips(op)
        size = lanes * (1 if has_loops(op.body) and lanes == 1 else _RUN)
        parts = list(zip(combiners.groups(op.attrs["combine"]), float_sums, strict=True))

        def block(k: Value) -> list[Value]:
            first = start + k * size
            even = size == 1 or (trips is not None and trips % size == 0)
            sums = self.copy(op, [first, first + size if even else b.apply("minimum", first + size, stop)])
            return [x for (_, at), is_sum in parts for x in [*sums[at], *[const(0, sums[at.start].scalar)] * is_sum]]

        names = ["compensated" if is_sum else combiner.name for (combiner, _), is_sum in parts]
        totals, results = b.forall(0, b.ceil_divide(stop - start, size), block, names), list[Value]()
        for combiner, at in combiners.groups(names):
            if combiner.name == "compensated":
                total, error = totals[at]  # beside an infinite sum the error is NaN
                results.append(b.select(b.apply("isfinite", error), b.apply("add", total, error), total))
            else:
                results += totals[at]
        return results
