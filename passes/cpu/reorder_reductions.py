"""Reductions down the columns of an array: walk it row by row, into a row of partial results."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import LocalReplacer
from jitcore.ir.values import ONE, ZERO, Value
from jitcore.passes.analysis.column_reductions import column_reductions
from jitcore.passes.analysis.loops import chain, outermost, trip_count
from jitcore.passes.cpu._partial_results import PartialResults, Strip, affordable_chunks
from jitcore.passes.loop.nest_results import result_shape
from jitcore.passes.options import Options

_COLUMNS = 4096  # of the partial results that are in use at once: shorter pieces of rows defeat the prefetchers
_CHUNK_ROWS = 128


def reorder_reductions(function: Function, options: Options) -> Function:
    """Both phases form one `kernel`, which later passes fuse no further. The chunks depend on extents alone."""
    nests = (op for op in outermost(function.body, lambda op: op.kind.forms_kernel) if op.kind is ops.FORALL)
    chosen = {op: found for op in nests if (found := column_reductions(op))}
    return _Reorderer(chosen).run(function)


class _Reorderer(LocalReplacer[list[Op]]):
    def __init__(self, chosen: dict[Op, list[Op]]) -> None:
        super().__init__(chosen)
        self.partials: dict[Op, PartialResults] = {}

    def visit(self, op: Op) -> Sequence[Value]:
        return self.partials[op].totals() if op in self.partials else super().visit(op)

    def replace(self, op: Op, reductions: list[Op]) -> Sequence[Value]:
        def both_phases() -> None:
            for reduction in reductions:
                self.partials[reduction] = self.first_phase(op, reduction)
            self.copy(op)

        return self.b.kernel(both_phases, **op.attrs)

    def first_phase(self, nest: Op, reduction: Op) -> PartialResults:
        b = self.b
        *outer, columns = shape = result_shape(self, nest)
        first, *further = self.values(map(trip_count, chain(reduction)))
        chunks = affordable_chunks(b, shape, first if further else b.ceil_divide(first, _CHUNK_ROWS))
        chunk_rows, strips = b.ceil_divide(first, chunks), b.ceil_divide(columns, _COLUMNS)
        partials = PartialResults(self, nest, reduction, chunks)

        def task(chunk: Value, *leading_and_strip: Value) -> None:
            (*leading, k), left, right = leading_and_strip, ZERO, columns
            if strips != ONE:
                left, right = k * _COLUMNS, b.apply("minimum", (k + 1) * _COLUMNS, columns)
            strip, bottom = Strip(chunk, leading, left, right), b.apply("minimum", (chunk + 1) * chunk_rows, first)
            partials.clear(strip)
            partials.add_rows(strip, chunk * chunk_rows, bottom)

        b.nest([chunks, *outer, strips], task)
        return partials
