"""Makes running totals parallel, and with them the positions of a mask's set elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import ZERO, Value, const, dense, product, static
from jitcore.passes.analysis.dependence import conflicts, crosses_iterations, distinct_accesses, written_by
from jitcore.passes.analysis.loops import (
    backward_slice,
    chain,
    contains,
    counter,
    defined_in,
    static_trips,
    trip_count,
)
from jitcore.passes.gpu.mapping._access_patterns import is_straight, runs_along
from jitcore.passes.gpu.mapping._launches import rounded_up, unravel
from jitcore.passes.gpu.mapping._stages import has_fixed_bounds
from jitcore.passes.gpu.mapping._warp_scan import increment, item_at
from jitcore.passes.gpu.placement._host_loops import SHORT, on_the_host, outermost_serial
from jitcore.passes.options import Options

_CHUNKS, _LEAST_CHUNK = 1 << 13, 1 << 10
_LONG_ROW = 256


def split_scans(function: Function, options: Options) -> Function:
    """A long scan takes two steps: the total of each chunk, and a scan of each that starts from those before it.

    Those last, and scans along long rows, get the attribute `scan`, so that a warp can share them. A scan down the
    columns of an array gets a thread for each column instead, and keeps its order.
    """
    if not contains(function, ops.FOR, ops.NONZERO):
        return function
    splitter = _Splitter(set(outermost_serial(function.body)), Aliases(function))
    for nest in (op for op in on_the_host(function.body) if op.kind is ops.FORALL):
        for op in chain(nest)[-1].body.ops:
            if op.kind is ops.FOR and (static_trips(op) or 0) >= _LONG_ROW and splitter.as_scan(op):
                op.attrs |= {"scan": True} if any(runs_along(x, op) for x in accesses_in([op])) else {}
    return splitter.run(function)


class _Splitter(Rewriter):
    proves_again = True

    def __init__(self, candidates: set[Op], aliases: Aliases) -> None:
        super().__init__()
        self.candidates, self.aliases = candidates, aliases

    def visit(self, op: Op) -> Sequence[Value]:
        if op not in self.candidates:
            return self.copy(op)
        if op.kind is ops.NONZERO:
            is_short = (static(product(op.operands[0].array.shape)) or SHORT) < SHORT
            return self.copy(op) if is_short else [self.nonzero(*self.values(op.operands))]
        if (static_trips(op) or SHORT) >= SHORT and (found := self.as_scan(op)):
            is_long = self.b.apply("greater_equal", self.value(trip_count(op)), SHORT)
            return self.b.branch(is_long, lambda: [self.running_total(op, *found)], lambda: self.copy(op))
        if columns := self.columns_of(op):
            return self.by_columns(op, columns)
        return self.copy(op)

    def as_scan(self, loop: Op) -> tuple[str, Value] | None:
        stores = len(loop.results) == 1 and is_straight(loop.body) and written_by([loop])
        return increment(loop) if stores and self.is_independent(loop, loop) else None

    def columns_of(self, rows: Op) -> list[Op]:
        """The nest that is all of a loop's work, if each of its points depends only on itself in earlier iterations."""
        work = [op for op in rows.body.ops if not isinstance(op.kind, Pure)]
        if rows.results or [op.kind for op in work] != [ops.FORALL] or work[0].results or ops.may_raise(rows):
            return []
        columns = chain(work[0])
        fits = has_fixed_bounds(columns, defined_in(rows)) and all(self.is_independent(rows, x) for x in columns)
        return columns if fits else []

    def is_independent(self, nest: Op, loop: Op) -> bool:
        """Whether different iterations of the loop never meet in memory, anywhere in the nest."""
        accesses, varying = distinct_accesses([nest]), defined_in(nest)
        pairs = conflicts(accesses, accesses, self.aliases)
        return not any(crosses_iterations(a, b, counter(loop), varying) for a, b in pairs)

    def by_columns(self, rows: Op, columns: Sequence[Op]) -> Sequence[Value]:
        def step(i: Value) -> None:
            self.mapping[counter(rows)] = i
            self.rewrite(backward_slice(rows.body, columns[0].free_variables()))
            self.rewrite(columns[-1].body.ops)

        def nest(depth: int) -> None:
            def body(j: Value) -> None:
                self.mapping[counter(columns[depth])] = j
                nest(depth + 1)

            start, stop = self.values((columns[depth] if depth < len(columns) else rows).operands)
            if depth < len(columns):
                self.b.forall(start, stop, body)
            elif any(op.kind is ops.IF for op in columns[-1].body.ops):
                # Without its first row, a running total needs no branch, and can keep its last value in a register.
                self.b.branch(self.b.apply("less", start, stop), lambda: step(start))
                self.b.serial(start + 1, stop, step)
            else:
                self.b.serial(start, stop, step)

        nest(0)
        return []

    def running_total(self, loop: Op, name: str, item: Value) -> Value:
        start, stop, initial = self.values(loop.operands)
        count = self.b.apply("maximum", stop - start, 0)

        def step(k: Value, total: Value) -> Value:
            return self.inline(loop.body, [start + k, total])[0]

        return self.scan(count, name, initial, lambda k: item_at(self, loop, item, start + k), step)

    def nonzero(self, mask: Value, count: Value) -> Value:
        b, shape = self.b, mask.array.shape
        table = b.alloc(dense(I64, [count, const(len(shape))]))

        def step(k: Value, found: Value) -> Value:
            def store() -> None:
                for axis, i in enumerate(index):
                    b.store(i, table, [found, axis])

            index = unravel(b, k, shape)
            is_set = b.load(mask, index)
            b.branch(b.all([is_set, b.apply("less", found, count)]), store)  # in case the mask has been changed
            return found + b.cast(is_set, I64)

        self.scan(product(shape), "add", ZERO, lambda k: b.cast(b.load(mask, unravel(b, k, shape)), I64), step)
        return table

    def scan(
        self, count: Value, name: str, initial: Value, item: Callable[[Value], Value], step: Callable[..., Value]
    ) -> Value:
        """`step` takes a position and the total before it, does that position's work and gives the next total."""
        b = self.b
        size = b.apply("maximum", rounded_up(b, count, _CHUNKS * _LEAST_CHUNK), 1) * _LEAST_CHUNK
        chunks = rounded_up(b, count, size)
        totals = b.alloc(dense(initial.scalar, [chunks]))

        def length(chunk: Value) -> Value:
            return b.apply("minimum", size, count - chunk * size)

        def add_up(chunk: Value) -> None:
            (total,) = b.forall(0, length(chunk), lambda k: [item(chunk * size + k)], [name])
            b.region.ops[-1].attrs["chunk"] = True
            b.store(total, totals, [chunk])

        def before(chunk: Value) -> Value:
            """Adding the totals up again for each chunk is quicker than a kernel that scans them."""
            return b.apply(name, initial, *b.forall(0, chunk, lambda k: [b.load(totals, [k])], [name]))

        def finish(chunk: Value) -> None:
            b.serial(0, length(chunk), lambda k, total: [step(chunk * size + k, total)], [before(chunk)])
            b.region.ops[-1].attrs["scan"] = True

        b.forall(0, chunks, add_up)
        b.forall(0, chunks, finish)
        return before(chunks)
