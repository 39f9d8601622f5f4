"""Reductions down the columns of an array: walk it row by row, into a row of partial results."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import combiners, ops
from jitcore.ir.aliasing import Aliases, accesses_in
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import Effects
from jitcore.ir.ranges import interval
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import F32, F64
from jitcore.ir.values import ONE, ZERO, Value, dense, product
from jitcore.passes.analysis.columns import column_reductions
from jitcore.passes.analysis.dependence import conflicts, crosses_iterations, distinct_accesses, renamed
from jitcore.passes.analysis.loops import backward_slice, chain, counter, defined_in, regions_of, trip_count
from jitcore.passes.options import Options

_ROWS = 8  # that are reduced in registers between two updates of the partial results
_NARROW = 64  # with no more columns than this, many more rows fit the nearest cache
_COLUMNS = 1024  # of the partial results that are in use at once
_CHUNKS, _CHUNK_ROWS, _MAX_PARTIALS = 32, 128, 1 << 16  # chunks of rows, for threads to share


def reorder_reductions(function: Function, options: Options) -> Function:
    """Both phases form one `kernel`, which later passes fuse no further. The chunks depend on extents alone."""
    chosen: dict[Op, list[Op]] = {}
    inner: set[Op] = set()
    for op in function.body.walk():
        if op.kind is ops.FORALL and op not in inner:
            inner.update(op.walk())
            if found := column_reductions(op):
                chosen[op] = found
    if not chosen:
        return function
    aliases, companions = Aliases(function), dict[Op, Op]()
    for region in regions_of(function.body):
        for nest in [op for op in region.ops if op in chosen]:
            taken = {*chosen, *companions.values()}
            if companion := _find_companion(region, nest, chosen[nest], taken, aliases):
                companions[nest] = companion
    return _Reorderer(chosen, companions).run(function)


def _find_companion(region: Region, nest: Op, reductions: list[Op], taken: set[Op], aliases: Aliases) -> Op | None:
    """A neighbouring loop over the rows of the same matrix, as in `(a @ x) @ a`, that can share the pass over it.

    One that follows the nest is moved before it.
    """
    if len(reductions) > 1 or len(chain(nest)) > 1 or len(chain(reductions[0])) > 1:
        return None
    (reduction,), busy = reductions, [op for op in region.ops if op.regions or op.kind.effects]
    at, matrices = busy.index(nest), {a.array for a in accesses_in(reductions) if len(a.at or ()) > 1}
    for other in busy[max(at - 1, 0) : at] + busy[at + 1 : at + 2]:
        if other in taken or other.kind is not ops.FORALL or other.results or other.operands != reduction.operands:
            continue
        theirs = distinct_accesses([other])
        if ops.effects_of(other) & Effects.RAISES or matrices.isdisjoint(access.array for access in theirs):
            continue
        if busy.index(other) > at:
            if not conflicts(theirs, distinct_accesses([nest]), aliases) and not ops.effects_of(nest) & Effects.RAISES:
                region.ops.remove(nest)
                region.ops.insert(region.ops.index(other) + 1, nest)
                return other
            continue
        early = backward_slice(nest.body, reduction.free_variables())
        row, varying = counter(other), defined_in(other) | defined_in(nest)
        ours = [renamed(access, counter(reduction), row) for access in distinct_accesses([*early, reduction])]
        if not any(crosses_iterations(a, b, row, varying) for a, b in conflicts(theirs, ours, aliases)):
            return other
    return None


class _Reorderer(Rewriter):
    def __init__(self, chosen: dict[Op, list[Op]], companions: dict[Op, Op]) -> None:
        super().__init__()
        self.chosen, self.companions = chosen, companions
        self.partials: dict[Op, tuple[Sequence[Op], list[Value]]] = {}

    def visit(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op.kind is ops.FORALL and op in self.companions.values():
            return []
        if op in self.chosen:

            def both_phases() -> None:
                for reduction in self.chosen[op]:
                    self.partials[reduction] = chain(op), self.first_phase(chain(op), reduction)
                self.copy(op)

            return b.kernel(both_phases, **op.attrs)
        if op not in self.partials:
            return self.copy(op)
        outputs, arrays = self.partials[op]
        at = self.values(map(counter, outputs))
        totals = b.forall(
            0, arrays[0].array.shape[0], lambda c: [b.load(x, [c, *at]) for x in arrays], op.attrs["combine"]
        )
        return [b.cast(total, result.scalar) for total, result in zip(totals, op.results, strict=True)]

    def first_phase(self, outputs: Sequence[Op], reduction: Op) -> list[Value]:
        b, rows, names = self.b, chain(reduction), reduction.attrs["combine"]
        *outer, columns = shape = [b.apply("maximum", n, 0) for n in self.values(map(trip_count, outputs))]
        first, *further = self.values(map(trip_count, rows))
        affordable = b.apply("floor_divide", _MAX_PARTIALS, product(shape))
        chunks = b.clamp(
            b.apply("minimum", first if further else b.ceil_divide(first, _CHUNK_ROWS), affordable), 1, _CHUNKS
        )
        companion = self.companions.get(outputs[0])
        chunk_rows, strips = b.ceil_divide(first, chunks), ONE if companion else b.ceil_divide(columns, _COLUMNS)
        height = _ROWS * (8 if interval(columns)[1] <= _NARROW else 1)
        # Wider partial sums keep float32 as accurate as pairwise summation would.
        types = [F64 if x.type is F32 and names == ("add",) else x.scalar for x in reduction.results]
        arrays: list[Value] = [b.alloc(dense(type, [chunks, *shape])) for type in types]
        inputs = backward_slice(outputs[-1].body, reduction.free_variables())

        def task(chunk: Value, strip: Value, *leading: Value) -> None:
            left, right = ZERO, columns
            if strips != ONE:
                left, right = strip * _COLUMNS, b.apply("minimum", (strip + 1) * _COLUMNS, columns)
            top, bottom = chunk * chunk_rows, b.apply("minimum", (chunk + 1) * chunk_rows, first)

            def store(j: Value, values: Sequence[Value]) -> None:
                for value, array in zip(values, arrays, strict=True):
                    b.store(value, array, [chunk, *leading, j])

            def update(j: Value, slow: Sequence[Value], start: Value, stop: Value) -> None:
                self.bind(map(counter, [*outputs, *rows[:-1]]), [*leading, j, *slow])
                self.rewrite(inputs)
                block = b.forall(start, stop, lambda i: self.inline(rows[-1].body, [i]), names)
                old = [b.load(array, [chunk, *leading, j]) for array in arrays]
                store(j, combiners.combine(names, b.apply, old, list(map(b.cast, block, types)), in_order=True))

            def blocks(slow: Sequence[Value], start: Value, stop: Value) -> None:
                def block(k: Value) -> None:
                    begin = start + k * height
                    end = begin + b.apply("minimum", stop - begin, height)
                    if companion:
                        self.copy(companion, [begin, end])
                    b.forall(left, right, lambda j: update(j, slow, begin, end))

                b.serial(0, b.ceil_divide(stop - start, height), block)

            b.forall(left, right, lambda j: store(j, combiners.identities(names, types)))
            if further:
                b.serial(
                    top, bottom, lambda i: b.serial_nest(further[:-1], lambda *r: blocks([i, *r], ZERO, further[-1]))
                )
            else:
                blocks([], top, bottom)

        b.nest([chunks, *outer, strips], lambda chunk, *rest: task(chunk, rest[-1], *rest[:-1]))
        return arrays
