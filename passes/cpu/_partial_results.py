"""A reduction down columns as rows of partial results, one for each chunk of the rows that it reduces."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jitcore.ir import combiners
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import F32, F64
from jitcore.ir.values import ZERO, Value, dense, product
from jitcore.passes.analysis.loops import backward_slice, chain, counter, trip_count
from jitcore.passes.loop.nest_results import result_shape

ROWS = 8  # that are reduced in registers between two updates of the partial results
_NARROW = 64  # with no more columns than this, many more rows fit the nearest cache
CHUNKS = 32
_MAX_PARTIALS = 1 << 16


class Strip(NamedTuple):
    """Adjacent partial results: those of one chunk, at one index of the leading axes."""

    chunk: Value
    leading: Sequence[Value]
    left: Value
    right: Value


def affordable_chunks(b: Builder, shape: Sequence[Value], wanted: Value) -> Value:
    """Enough chunks for threads to share, unless their partial results would be many."""
    return b.clamp(b.apply("minimum", wanted, b.apply("floor_divide", _MAX_PARTIALS, product(shape))), 1, CHUNKS)


class PartialResults:
    """For one reduction in the innermost loop of a nest."""

    def __init__(self, copier: Rewriter, nest: Op, reduction: Op, chunks: Value) -> None:
        self.copier, self.b, self.reduction, self.chunks = copier, copier.b, reduction, chunks
        self.outputs, self.rows, self.names = chain(nest), chain(reduction), reduction.attrs["combine"]
        self.inputs = backward_slice(self.outputs[-1].body, reduction.free_variables())
        self.shape = result_shape(copier, nest)
        # Wider partial sums keep float32 as accurate as pairwise summation would.
        only_sums = set(self.names) == {"add"}
        self.types = [F64 if x.type is F32 and only_sums else x.scalar for x in reduction.results]
        self.arrays = [self.b.alloc(dense(type, [chunks, *self.shape])) for type in self.types]

    def clear(self, strip: Strip) -> None:
        identities = combiners.identities(self.names, self.types)
        self.b.forall(strip.left, strip.right, lambda j: self._store(strip, j, identities))

    def add_rows(self, strip: Strip, top: Value, bottom: Value) -> None:
        """Take in a range of the reduction's outermost loop."""
        b, further = self.b, self.copier.values(map(trip_count, self.rows[1:]))
        if not further:
            self._add_blocks(strip, [], top, bottom)
            return

        def plane(i: Value) -> None:
            b.serial_nest(further[:-1], lambda *rest: self._add_blocks(strip, [i, *rest], ZERO, further[-1]))

        b.serial(top, bottom, plane)

    def totals(self) -> list[Value]:
        """The reduction's results, where the nest is being copied."""
        b, at = self.b, self.copier.values(map(counter, self.outputs))
        totals = b.forall(0, self.chunks, lambda chunk: [b.load(x, [chunk, *at]) for x in self.arrays], self.names)
        return [b.cast(total, result.scalar) for total, result in zip(totals, self.reduction.results, strict=True)]

    def _add_blocks(self, strip: Strip, slow: Sequence[Value], start: Value, stop: Value) -> None:
        b, height = self.b, ROWS * (8 if interval(self.shape[-1])[1] <= _NARROW else 1)

        def block(k: Value) -> None:
            begin = start + k * height
            end = begin + b.apply("minimum", stop - begin, height)
            b.forall(strip.left, strip.right, lambda j: self._update(strip, j, slow, begin, end))

        b.serial(0, b.ceil_divide(stop - start, height), block)

    def _update(self, strip: Strip, j: Value, slow: Sequence[Value], start: Value, stop: Value) -> None:
        b, copier = self.b, self.copier
        copier.bind(map(counter, [*self.outputs, *self.rows[:-1]]), [*strip.leading, j, *slow])
        copier.rewrite(self.inputs)
        block = b.forall(start, stop, lambda i: copier.inline(self.rows[-1].body, [i]), self.names)
        old = [b.load(array, [strip.chunk, *strip.leading, j]) for array in self.arrays]
        new = list(map(b.cast, block, self.types))
        self._store(strip, j, combiners.combine(self.names, b.apply, old, new, in_order=True))

    def _store(self, strip: Strip, j: Value, values: Sequence[Value]) -> None:
        for value, array in zip(values, self.arrays, strict=True):
            self.b.store(value, array, [strip.chunk, *strip.leading, j])
