"""Matrix products by our own loops, a block of the result in registers at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.types import ScalarType
from jitcore.ir.values import ONE, ZERO, Value, const, dense, static
from jitcore.passes.options import Options

_RUN = 256  # products that are added up in a row, as in BLAS. So much of a panel stays in the nearest cache.
_MAX_BLOCK_ROWS = 8  # each needs a register for its address
_BUSY = 8  # independent sums that keep two multipliers busy, at a latency of four cycles

Reader = Callable[[Value, Value], Value]  # loads the element of a matrix at a row and a column


class Block(NamedTuple):
    """Its width is `vectors` registers of `lanes` columns each."""

    rows: int
    vectors: int
    lanes: int


class Matrix(NamedTuple):
    """An array, and the indices that pick one entry of its stack."""

    array: Value
    entry: Sequence[Value]
    is_far: bool = False  # it may outgrow a core's own cache


def best_block(rows: int | None, columns: int | None, itemsize: int, options: Options) -> Block:
    """The block that covers the result in the fewest steps, counting its multiplications and its loads."""
    lanes = options.machine.vector_bits // 8 // itemsize
    registers = options.machine.vector_registers

    def cost(block: Block) -> float:
        down = math.ceil(rows / block.rows) if rows else 1 / block.rows
        across = math.ceil(columns / (block.vectors * lanes)) if columns else 1 / block.vectors
        loads = block.rows + block.vectors
        return down * across * (max(block.rows * block.vectors, loads, _BUSY) + loads / 4)

    widths = range(1, 5) if columns else [2]  # any wider, and a few columns would fill little of it
    shapes = itertools.product(range(1, _MAX_BLOCK_ROWS + 1), widths)
    return min((Block(down, across, lanes) for down, across in shapes if (down + 1) * across < registers), key=cost)


class Microkernel:
    """A panel is the columns of the right factor that one block needs.

    At the edges of the result a block steps back, and computes some elements again, so no access needs a mask.
    The depth must not be 0, and columns that are not a constant must fill a register.
    """

    def __init__(self, b: Builder, block: Block, element: ScalarType, depth: Value, columns: Value) -> None:
        self.b, self.block, self.element, self.depth, self.columns = b, block, element, depth, columns
        self.panels = b.ceil_divide(columns, block.vectors * block.lanes)

    def first_column(self, panel: Value, vector: Value | int) -> Value:
        b, (_, vectors, lanes) = self.b, self.block
        return b.apply("minimum", (panel * vectors + vector) * lanes, b.apply("maximum", self.columns - lanes, 0))

    @property
    def narrow_columns(self) -> int:
        """How many there are, if they do not fill a register."""
        columns = static(self.columns) or 0
        return columns if columns < self.block.lanes else 0

    def pack(self, stack: Sequence[Value], right: Callable[..., Value], *, by_rows: bool) -> Value:
        """A copy of a stack of right factors, each in the order that the blocks read it. `by_rows` is their own."""
        b, panel_row = self.b, [const(self.block.vectors), const(self.block.lanes)]
        packed = b.alloc(dense(self.element, [*stack, self.panels, self.depth, *panel_row]))

        def element(*at: Value) -> None:
            *entry, outer, inner, vector, lane = at
            k, panel = (outer, inner) if by_rows else (inner, outer)
            column = self.first_column(panel, vector) + lane
            column = b.apply("minimum", column, self.columns - 1) if self.narrow_columns else column
            b.store(right(*entry, k, column), packed, [*entry, panel, k, vector, lane])

        b.nest([*stack, *([self.depth, self.panels] if by_rows else [self.panels, self.depth]), *panel_row], element)
        return packed

    def multiply(self, left: Reader, right: Reader | Matrix, result: Matrix, top: Value, count: Value) -> None:
        """Some rows of the result. A right factor that is a `Matrix` is a packed one."""
        b, (height, vectors, lanes) = self.b, self.block
        blocks, runs = b.ceil_divide(count, height), b.ceil_divide(self.depth, _RUN)
        length = b.ceil_divide(self.depth, runs)
        # The result cannot hold the sums so far: where blocks overlap, they would add to it twice.
        shape = [self.panels, blocks, const(height * vectors), const(lanes)]
        partial = None if runs == ONE else b.alloc(dense(self.element, shape))

        def block(run: Value, panel: Value, t: Value) -> None:
            rows = [top + b.apply("minimum", t * height + r, count - 1) for r in range(height)]
            columns = [self.first_column(panel, vector) for vector in range(vectors)]
            first, is_last = run * length, b.apply("equal", run, runs - 1)
            starts = [[*result.entry, i, column] for i in rows for column in columns]
            wraps, part = b.apply("equal", panel + 1, self.panels), b.apply("remainder", t, vectors)
            following, skip = b.select(wraps, ZERO, panel + 1), b.select(wraps, length, ZERO)
            # A row that is narrower than a register goes through the stack, since masked stores are slow.
            padded = b.alloc(dense(self.element, shape[2:])) if self.narrow_columns else None

            def lane(j: Value) -> None:
                def step(k: Value, *totals: Value) -> list[Value]:
                    if isinstance(right, Matrix):
                        ys = [b.load(right.array, [*right.entry, panel, k, vector, j]) for vector in range(vectors)]
                        if right.is_far:  # each block fetches a part of the next panel
                            b.emit(ops.PREFETCH, [right.array, *right.entry, following, k + skip, part, j])
                    else:
                        ys = [right(k, column + j) for column in columns]
                    xs, old = (left(i, k) for i in rows), iter(totals)
                    return [b.pure(ops.MULTIPLY_ADD, x, y, next(old)) for x in xs for y in ys]

                def finish() -> None:
                    for n, (total, (*leading, column)) in enumerate(zip(sums, starts, strict=True)):
                        b.store(total, padded or result.array, [n, j] if padded else [*leading, column + j])

                stop = b.apply("minimum", first + length, self.depth)
                sums = b.serial(first, stop, step, [const(0, self.element)] * len(starts))
                if partial is None:
                    return finish()
                places = [[panel, t, const(n), j] for n in range(len(sums))]
                sums = self.added(sums, partial, places, b.apply("greater", run, 0))
                b.branch(is_last, finish, lambda: self.store(sums, partial, places))

            def unpad() -> None:
                for (n, (*leading, _)), j in itertools.product(enumerate(starts), range(self.narrow_columns)):
                    b.store(b.load(padded or ZERO, [n, j]), result.array, [*leading, j])

            b.forall(0, const(lanes), lane)
            if padded:
                b.branch(is_last, unpad)

        def nest(extents: Sequence[Value], *at: Value) -> None:
            if not extents:
                block(*at)
            elif extents[0] == ONE:
                nest(extents[1:], *at, ZERO)
            else:
                b.serial(0, extents[0], lambda i: nest(extents[1:], *at, i))

        nest([runs, self.panels, blocks])

    def added(self, sums: Sequence[Value], array: Value, places: list[list[Value]], when: Value) -> Sequence[Value]:
        b, pairs = self.b, list(zip(sums, places, strict=True))
        return b.branch(when, lambda: [b.apply("add", b.load(array, at), x) for x, at in pairs], lambda: sums)

    def store(self, sums: Sequence[Value], array: Value, places: list[list[Value]]) -> None:
        for total, at in zip(sums, places, strict=True):
            self.b.store(total, array, at)
