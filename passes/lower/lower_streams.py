"""Strip-mines a `stream` together with the loops that read it, so that only one slab of its rows is ever stored."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import stream
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import ONE, ZERO, Value, Var, const, dense, product
from jitcore.passes.analysis.loops import backward_slice, chain, contains, counter, regions_of
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.lower._stream_readers import Readers, readers_of, row_of
from jitcore.passes.options import Options

_FEWEST_ROWS = 256  # in a slab, for lanes and threads to share

_MakeSlab = Callable[[Value], tuple[Value, Value]]  # from its number to its first row, and how many it has


def lower_streams(function: Function, options: Options) -> Function:
    """Leaves no `stream`. One whose readers cannot take it in slabs is computed whole, where it stood."""
    return _lower(function, options.at_scale(stream.SLAB), lambda loop: True)


def lower_streams_for_gpu(function: Function, options: Options) -> Function:
    """The same, with slabs that are worth the launches."""
    return _lower(function, options.at_scale(stream.GPU_SLAB), _has_parallel_work)


def _has_parallel_work(loop: Op) -> bool:
    """Any other loop, such as a scan, must stay whole for later passes to spread it over threads."""
    return loop.kind is ops.FORALL or any(op.kind is ops.FORALL and not op.results for op in loop.body.ops)


def _lower(function: Function, slab: int, may_cut: Callable[[Op], bool]) -> Function:
    if not contains(function, stream.STREAM):
        return function
    usage, aliases, chosen = Usage(function), Aliases(function), list[Readers]()
    for region in regions_of(function.body):
        for source in (op for op in region.ops if op.kind is stream.STREAM):
            if interval(product(source.result.array.shape))[1] > 2 * slab:
                chosen += [x for x in readers_of(source, region, usage, aliases) if may_cut(x.last)][-1:]
    return _Lowerer(chosen, slab).run(function)


class _Lowerer(Rewriter):
    def __init__(self, chosen: Sequence[Readers], slab: int) -> None:
        super().__init__()
        self.slab, self.readers = slab, {x.last: x for x in chosen}
        self.postponed = {op for x in chosen for op in (*x.stages, *(array.owner for array in x.arrays))}
        self.overtaken = {check: x.source for x in chosen for check in x.checks}  # the stream that each now precedes
        self.slabs: dict[Value, tuple[Value, Value]] = {}  # the rows at hand of each array, and where they start
        self.totals: dict[Op, Callable[[], Sequence[Value]]] = {}  # how to finish a reduction from its slabs' results

    def visit(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op in self.postponed:
            return op.results
        if op in self.totals:
            return self.totals[op]()
        if op in self.readers:
            return self._by_slabs(self.readers[op])
        if op.kind is stream.STREAM:
            return self.inline(op.body, [self.value(op.result.array.shape[0])])
        if op.kind.moves_element and op.operands[at := int(op.kind is ops.STORE)] in self.slabs:
            (rows, first), operands = self.slabs[op.operands[at]], self.values(op.operands)
            return self.copy(op, [*operands[:at], rows, operands[at + 1] - first, *operands[at + 2 :]])
        if source := self.overtaken.get(op):
            b.branch(b.apply("logical_not", self.value(op.operands[0])), lambda: self.inline(source.regions[1]))
        return self.copy(op)

    def _by_slabs(self, readers: Readers) -> Sequence[Value]:
        b, source, last = self.b, readers.source, readers.last
        rows = self.value(source.result.array.shape[0])
        widths = (product(self.values(array.array.shape[1:])) for array in readers.arrays)
        width = functools.reduce(functools.partial(b.apply, "maximum"), widths, ONE)
        fewest = _FEWEST_ROWS if readers.stages or last.kind is ops.FORALL else 1
        height = b.apply("maximum", b.apply("floor_divide", const(self.slab), width), fewest)
        count = b.apply("maximum", b.ceil_divide(rows, height), 1)  # even an empty draw checks its parameters

        def make_slab(number: Value) -> tuple[Value, Value]:
            first = number * height
            (made,) = self.inline(source.body, [own := b.clamp(rows - first, 0, height)])
            self.slabs[source.result] = made, first
            for stage, array in zip(readers.stages, readers.arrays[1:], strict=True):
                self.slabs[array] = (
                    b.alloc(dense(array.array.element, [own, *self.values(array.array.shape[1:])])),
                    first,
                )
                self._part(stage, first, own)
            return first, own

        if last.kind is ops.FORALL:
            return self._combined(last, readers.over_rows, count, make_slab)
        row = next(row_of(op) for op in last.walk() if readers.arrays[-1] in op.operands)
        return self._continued(source, last, row - counter(last), count, make_slab)

    def _part(self, loop: Op, first: Value, count: Value) -> Sequence[Value]:
        """So many iterations of a `forall`."""
        b, outer = self.b, self.b.loc
        b.loc = loop.loc
        totals = b.forall(0, count, lambda i: self.inline(loop.body, [first + i]), loop.attrs.get("combine", ()))
        b.region.ops[-1].attrs |= loop.attrs
        b.loc = outer
        return totals

    def _combined(self, nest: Op, over_rows: Sequence[Op], count: Value, make_slab: _MakeSlab) -> Sequence[Value]:
        """A `forall` for each slab, and one over their partial results. Around both may be loops over columns."""
        b, columns = self.b, [] if nest in over_rows else chain(nest)
        shape = [b.apply("maximum", self.value(loop.operands[1]), 0) for loop in columns]
        partials = {x: b.alloc(dense(x.scalar, [count, *shape])) for loop in over_rows for x in loop.results}

        def one_column(number: Value, first: Value, own: Value, *at: Value) -> None:
            self.bind(map(counter, columns), at)
            if columns:
                self.rewrite(backward_slice(columns[-1].body, [x for op in over_rows for x in op.free_variables()]))
            for loop in over_rows:
                for x, total in zip(loop.results, self._part(loop, first, own), strict=True):
                    b.store(total, partials[x], [number, *at])

        def total(loop: Op) -> Sequence[Value]:
            at, names = self.values(map(counter, columns)), loop.attrs.get("combine")
            if not names:
                return []
            return b.forall(0, count, lambda k: [b.load(partials[x], [k, *at]) for x in loop.results], names)

        b.serial(0, count, lambda number: b.nest(shape, functools.partial(one_column, number, *make_slab(number))))
        self.totals |= {loop: functools.partial(total, loop) for loop in over_rows}
        return self.copy(nest) if columns else total(nest)

    def _continued(self, source: Op, loop: Op, offset: Value, count: Value, make_slab: _MakeSlab) -> Sequence[Value]:
        """A `for` for each slab, which goes on from the last. Its counter plus `offset` is the row that it reads."""
        b, (start, stop, *initial) = self.b, self.values(loop.operands)

        def one(number: Value, *carried: Value) -> Sequence[Value]:
            first, own = make_slab(number)
            span = b.apply("maximum", start, first - offset), b.apply("minimum", stop, first + own - offset)
            return self.copy(loop, [*span, *carried])

        outer = b.create(ops.FOR, [ZERO, count, *initial])
        outer.loc = source.loc  # it is not one of the user's loops
        outer.regions.append(Region([Var(I64, outer), *self.define(loop.body.args[1:], outer)]))
        b.fill(outer, outer.body, one)
        outer.results = self.define(loop.results, outer)
        return b.append(outer).results
