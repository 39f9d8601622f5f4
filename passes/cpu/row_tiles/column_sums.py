"""Reductions down columns, a tile of rows at a time: each is added to the partial results of its chunk."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.ir.graph import Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ZERO, Value
from jitcore.passes.analysis.column_reductions import column_reductions
from jitcore.passes.analysis.dependence import renamed, shared_accesses
from jitcore.passes.analysis.loops import backward_slice, chain, counter, defined_in, trip_count
from jitcore.passes.cpu._partial_results import CHUNKS, ROWS, PartialResults, Strip, affordable_chunks
from jitcore.passes.cpu.row_tiles.statements import RowTile, Statement
from jitcore.passes.loop.nest_results import result_shape

_TILES_PER_CHUNK = 4


class Columns(Statement):
    """Only the reductions run in the tiles. The rest of their nest runs after the last one."""

    least_rows = row_multiple = ROWS
    is_repeatable = False

    def __init__(self, op: Op, reductions: Sequence[Op]) -> None:
        first, body, private = reductions[0], chain(op)[-1].body, defined_in(op)
        accesses = [
            renamed(access, counter(reduction), counter(first))
            for reduction in reductions
            for access in shared_accesses([*backward_slice(body, reduction.free_variables()), reduction], private)
        ]
        tiled = (inner for reduction in reductions for inner in reduction.walk())
        super().__init__(op, [counter(first)], [trip_count(first)], accesses, tiled)
        if any(len(chain(reduction)) > 1 for reduction in reductions):
            self.least_rows = self.row_multiple = 1  # the blocks are cut from an inner axis
        self.reductions = reductions
        self.partials: dict[Op, PartialResults] = {}

    @classmethod
    def of(cls, op: Op) -> Columns | None:
        reductions = column_reductions(op)
        return cls(op, reductions) if len(set(map(trip_count, reductions))) == 1 else None

    def limit_chunks(self, copier: Rewriter, wanted: Value) -> Value:
        """The other statements need threads too, so a wide result may have as many partials as its rows can pay for."""
        b = copier.b
        paid_for = b.apply("minimum", b.ceil_divide(wanted, _TILES_PER_CHUNK), CHUNKS)
        return b.apply("maximum", affordable_chunks(b, result_shape(copier, self.op), wanted), paid_for)

    def prepare(self, copier: Rewriter, chunks: Value, tiles: Value) -> None:
        self.partials = {op: PartialResults(copier, self.op, op, chunks) for op in self.reductions}

    def begin_chunk(self, copier: Rewriter, chunk: Value) -> None:
        self.each_strip(copier, chunk, PartialResults.clear)

    def run(self, copier: Rewriter, tile: RowTile) -> None:
        bottom = tile.top + tile.height
        self.each_strip(copier, tile.chunk, lambda partials, strip: partials.add_rows(strip, tile.top, bottom))

    def finish(self, copier: Rewriter, tiles: Value) -> Sequence[Value]:
        return _SecondPhase(copier, self.partials).copy(self.op)

    def each_strip(self, copier: Rewriter, chunk: Value, action: Callable[[PartialResults, Strip], None]) -> None:
        *outer, columns = result_shape(copier, self.op)

        def strip(*leading: Value) -> None:
            for partials in self.partials.values():
                action(partials, Strip(chunk, leading, ZERO, columns))

        copier.b.nest(outer, strip)


class _SecondPhase(Rewriter):
    def __init__(self, copier: Rewriter, partials: dict[Op, PartialResults]) -> None:
        super().__init__(copier.b)
        self.mapping, self.partials = copier.mapping, partials

    def visit(self, op: Op) -> Sequence[Value]:
        return self.partials[op].totals() if op in self.partials else self.copy(op)
