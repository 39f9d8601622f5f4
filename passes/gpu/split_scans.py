"""Makes running totals parallel, and with them the positions of a mask's set elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.aliasing import Aliases
from jitcore.ir.combiners import COMBINERS
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import ONE, ZERO, Value, Var, dense, product, static
from jitcore.passes.analysis.dependence import conflicts, crosses_iterations, distinct_accesses
from jitcore.passes.analysis.loops import backward_slice, chain, counter, defined_in, is_free_of, static_trips
from jitcore.passes.gpu.access import is_straight
from jitcore.passes.gpu.grid import rounded_up, unravel
from jitcore.passes.gpu.serial_loops import SHORT, outermost_serial
from jitcore.passes.options import Options

_CHUNKS, _LEAST_CHUNK = 1 << 15, 64


def split_scans(function: Function, options: Options) -> Function:
    """A long scan takes three steps: the total of each chunk, a scan of those, and a thread for each chunk.

    A scan down the columns of an array gets a thread for each column instead, and keeps its order.
    """
    candidates = set(outermost_serial(function.body))
    return _Splitter(candidates, Aliases(function)).run(function) if candidates else function


def _increment(loop: Op) -> tuple[str, Value] | None:
    """The combiner and the item, where each iteration combines the one carried value with something of its own."""
    total, following = loop.body.args[1], loop.body.yields[0]
    if total.type is I64 and (parts := following.split(total)) and parts[0] == ONE:
        name, item = "add", parts[1]
    elif isinstance(following, Var) and (step := following.owner) and step.kind.name in COMBINERS:
        name, item = step.kind.name, step.operands[step.operands[0] is total]
        if total not in step.operands or total.scalar.name == "f16":
            return None
    else:
        return None
    used = [x for op in backward_slice(loop.body, item.variables()) for x in op.uses()]
    return None if total in (*item.variables(), *used) else (name, item)


class _Splitter(Rewriter):
    def __init__(self, candidates: set[Op], aliases: Aliases) -> None:
        super().__init__()
        self.candidates, self.aliases = candidates, aliases

    def visit(self, op: Op) -> Sequence[Value]:
        if op not in self.candidates:
            return self.copy(op)
        if op.kind is ops.NONZERO:
            is_short = (static(product(op.operands[0].array.shape)) or SHORT) < SHORT
            return self.copy(op) if is_short else [self.nonzero(*self.values(op.operands))]
        if len(op.results) == 1 and is_straight(op.body) and (static_trips(op) or SHORT) >= SHORT:
            stores = any(inner.kind is ops.STORE for inner in op.body.ops)
            if stores and self.is_independent(op, op) and (increment := _increment(op)):
                return [self.running_total(op, *increment)]
        if not op.results and [inner.kind for inner in op.body.ops if not isinstance(inner.kind, Pure)] == [ops.FORALL]:
            columns, inside = chain(next(inner for inner in op.body.ops if inner.regions)), defined_in(op)
            rectangular = all(is_free_of(x, inside) for loop in columns for x in loop.operands)
            raises = ops.effects_of(op) & ops.Effects.RAISES
            if (
                rectangular
                and not raises
                and not columns[0].results
                and all(self.is_independent(op, loop) for loop in columns)
            ):
                return self.by_columns(op, columns)
        return self.copy(op)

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
            else:
                self.b.serial(start, stop, step)

        nest(0)
        return []

    def running_total(self, loop: Op, name: str, item: Value) -> Value:
        start, stop, initial = self.values(loop.operands)

        def item_at(k: Value) -> Value:
            self.mapping[counter(loop)] = start + k
            self.rewrite(backward_slice(loop.body, item.variables()))
            return self.value(item)

        count = self.b.apply("maximum", stop - start, 0)
        return self.scan(count, name, initial, item_at, lambda k, total: self.inline(loop.body, [start + k, total])[0])

    def nonzero(self, mask: Value, count: Value) -> Value:
        b, shape = self.b, mask.array.shape
        table = b.alloc(dense(I64, [count, ZERO + len(shape)]))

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
            identity = COMBINERS[name].identity(initial.scalar)
            (total,) = b.serial(0, length(chunk), lambda k, x: [b.apply(name, x, item(chunk * size + k))], identity)
            b.store(total, totals, [chunk])

        def accumulate(chunk: Value, before: Value) -> list[Value]:
            after = b.apply(name, before, b.load(totals, [chunk]))
            b.store(before, totals, [chunk])
            return [after]

        def finish(chunk: Value) -> None:
            b.serial(0, length(chunk), lambda k, total: [step(chunk * size + k, total)], [b.load(totals, [chunk])])

        b.forall(0, chunks, add_up)
        (total,) = b.serial(0, chunks, accumulate, [initial])
        b.forall(0, chunks, finish)
        return total
