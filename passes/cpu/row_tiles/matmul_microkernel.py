"""Small and skinny matrix products by our own loops, a block of the result in registers at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op
from jitcore.ir.ops import Access
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import F32, F64, I64
from jitcore.ir.values import ONE, ZERO, Value, Var, const, dense, static
from jitcore.passes.analysis.loops import is_free_of
from jitcore.passes.cpu.row_tiles.statements import RowTile, Statement
from jitcore.passes.options import Options

_SMALL_BYTES = 64 << 10  # a right factor up to this size needs none of BLAS's blocking for the caches
_SKINNY_BYTES = 512 << 10  # nor does one up to this size, under a left factor with very many or very few rows
_TALL = 4  # rows, as a multiple of the other two extents
_FEW_ROWS = 16  # packing the right factor, as BLAS does, would cost more than it saves
_MAX_DEPTH = 1024
_RUN = 256  # products that are added up in a row, as in BLAS
_MAX_BLOCK_ROWS = 8  # each needs a register for its address
_BUSY = 8  # independent sums that keep two multipliers busy, at a latency of four cycles
_REUSE = 8  # blocks that share a panel while it is in the nearest cache
_RESIDENT_BYTES = 16 << 10  # a right factor up to this size stays there as it is, without packing

Factor = Callable[[Value], Iterable[Value]]


class Block(NamedTuple):
    """Its width is `vectors` registers of `lanes` columns each."""

    rows: int
    vectors: int
    lanes: int


def best_block(rows: int | None, columns: int, itemsize: int, options: Options) -> Block:
    """The block that covers the result in the fewest steps, counting its multiplications and its loads."""
    lanes = options.vector_bits // 8 // itemsize
    registers, vectors = 32 if options.vector_bits == 512 else 16, math.ceil(columns / lanes)

    def cost(block: Block) -> float:
        down = math.ceil(rows / block.rows) if rows else 1 / block.rows
        loads = block.rows + block.vectors
        return down * math.ceil(vectors / block.vectors) * (max(block.rows * block.vectors, loads, _BUSY) + loads / 4)

    shapes = ((down, across) for down in range(1, _MAX_BLOCK_ROWS + 1) for across in range(1, 5))
    return min((Block(down, across, lanes) for down, across in shapes if (down + 1) * across < registers), key=cost)


class Product(Statement):
    """Its rows are those of the result or, for a stack of products, the entries of the stack's first axis.

    A panel is the columns of the right factor that one block needs. At the edges of the result a block steps back, and
    computes some elements again, so no access needs a mask.
    """

    def __init__(self, op: Op, depth: int, columns: int, options: Options) -> None:
        type = op.result.array
        *stack, i, k, j = (Var(I64) for _ in range(type.rank + 1))
        places = zip([*op.operands, op.result], ([i, k], [k, j], [i, j]), strict=True)
        accesses = [Access(*Builder.resolve(x, [*stack, *at]), writes=x is op.result) for x, at in places]
        super().__init__(op, [*stack, i][0], type.shape[0], accesses, [op])
        self.depth, self.columns, self.element = depth, columns, type.element
        rows, itemsize, right = static(type.shape[-2]), type.element.dtype.itemsize, accesses[1]
        self.block = best_block(rows, columns, itemsize, options)
        self.panels = math.ceil(columns / (self.block.vectors * self.block.lanes))
        if not stack:
            self.least_rows, self.row_multiple = _REUSE * self.block.rows, self.block.rows
        self.is_narrow = columns < self.block.lanes
        is_reloaded = (rows is None or rows > _FEW_ROWS) and depth * columns * itemsize > _RESIDENT_BYTES
        self.packs = self.is_narrow or op.operands[1].array.strides[-1] != ONE or (is_reloaded and self.panels > 1)
        self.packs_once = self.packs and all(is_free_of(index, set(stack)) for index in right.at or ())
        if self.packs_once:
            self.touches[1] = self.touches[1]._replace(axis=None)  # it is read before the first tile
        self.packed: Value | None = None

    @classmethod
    def of(cls, op: Op, options: Options) -> Product | None:
        if op.kind is not ops.MATMUL or (type := op.result.array).element not in (F32, F64):
            return None
        rows, depth, columns = map(static, (type.shape[-2], op.operands[0].array.shape[-1], type.shape[-1]))
        if not depth or not columns or depth > _MAX_DEPTH or rows == 0 or type.strides[-1] != ONE:
            return None
        size = depth * columns * type.element.dtype.itemsize
        is_tall = rows is not None and rows >= _TALL * max(depth, columns)
        is_flat = rows is not None and rows <= _FEW_ROWS and op.operands[1].array.strides[-1] == ONE
        fits = size <= (_SKINNY_BYTES if is_tall or is_flat else _SMALL_BYTES)
        return cls(op, depth, columns, options) if fits else None

    def prepare(self, copier: Rewriter, chunks: Value, tiles: Value) -> None:
        if self.packs_once:
            self.packed = self.pack(copier, [ZERO] * (self.op.result.array.rank - 2))

    def run(self, copier: Rewriter, tile: RowTile) -> None:
        b, (*stack, rows, _) = copier.b, copier.values(self.op.result.array.shape)
        if not stack:
            self.multiply(copier, [], self.packed, tile.top, tile.height)
            return

        def matrix(i: Value, *rest: Value) -> None:
            at, height = [tile.top + i, *rest], _REUSE * self.block.rows
            packed = self.packed or (self.pack(copier, at) if self.packs else None)

            def group(k: Value) -> None:
                self.multiply(copier, at, packed, k * height, b.apply("minimum", rows - k * height, height))

            b.forall(0, b.ceil_divide(rows, height), group)

        b.nest([tile.height, *stack[1:]], matrix)

    def read(self, copier: Rewriter, operand: int, index: Sequence[Value]) -> Value:
        """Through the operand's base, which may have become scratch since the view of it was made."""
        view = self.op.operands[operand]
        placeholders = [Var(I64) for _ in index]
        base, at = Builder.resolve(view, placeholders)
        copier.bind(placeholders, index)
        return copier.b.load(copier.value(base), copier.values(at))

    def first_column(self, b: Builder, panel: Value, vector: Value | int) -> Value:
        _, vectors, lanes = self.block
        return b.apply("minimum", (panel * vectors + vector) * lanes, max(self.columns - lanes, 0))

    def pack(self, copier: Rewriter, stack: Sequence[Value]) -> Value:
        """A copy of the right factor, in the order that the blocks read it."""
        b, shape = copier.b, list(map(const, (self.panels, self.depth, self.block.vectors, self.block.lanes)))
        packed = b.alloc(dense(self.element, shape))

        def element(panel: Value, k: Value, vector: Value, lane: Value) -> None:
            column = b.apply("minimum", self.first_column(b, panel, vector) + lane, self.columns - 1)
            b.store(self.read(copier, 1, [*stack, k, column]), packed, [panel, k, vector, lane])

        b.nest(shape, element)
        return packed

    def multiply(
        self, copier: Rewriter, stack: Sequence[Value], packed: Value | None, top: Value, count: Value
    ) -> None:
        b, result = copier.b, copier.value(self.op.result)

        def block(panel: Value, t: Value) -> None:
            rows = [top + b.apply("minimum", t * self.block.rows + r, count - 1) for r in range(self.block.rows)]
            columns = [self.first_column(b, panel, vector) for vector in range(self.block.vectors)]

            def left(k: Value) -> Iterator[Value]:
                return (self.read(copier, 0, [*stack, i, k]) for i in rows)

            def right(k: Value, lane: Value) -> list[Value]:
                if packed is not None:
                    return [b.load(packed, [panel, k, vector, lane]) for vector in range(len(columns))]
                return [self.read(copier, 1, [*stack, k, column + lane]) for column in columns]

            starts = [[*stack, i, column] for i in rows for column in columns]
            self.store(b, result, starts, lambda lane: self.sums(b, left, lambda k: right(k, lane)))

        b.serial_nest([const(self.panels), b.ceil_divide(count, self.block.rows)], block)

    def store(self, b: Builder, result: Value, starts: list[list[Value]], in_lane: Factor) -> None:
        """A row that is narrower than a register goes through the stack, since masked stores are slow."""
        lanes = const(self.block.lanes)
        padded = b.alloc(dense(self.element, [const(len(starts)), lanes])) if self.is_narrow else None

        def lane(j: Value) -> None:
            for k, (total, (*leading, column)) in enumerate(zip(in_lane(j), starts, strict=True)):
                b.store(total, padded or result, [k, j] if padded else [*leading, column + j])

        b.forall(0, lanes, lane)
        if padded:
            for (k, (*leading, _)), j in itertools.product(enumerate(starts), range(self.columns)):
                b.store(b.load(padded, [k, j]), result, [*leading, j])

    def sums(self, b: Builder, left: Factor, right: Factor) -> Sequence[Value]:
        """The sums over the inner axis of each of `left`'s values times each of `right`'s."""
        zeros = [const(0, self.element)] * (self.block.rows * self.block.vectors)

        def step(k: Value, *totals: Value) -> list[Value]:
            ys, old = list(right(k)), iter(totals)
            return [b.pure(ops.MULTIPLY_ADD, x, y, next(old)) for x in left(k) for y in ys]

        runs = math.ceil(self.depth / _RUN)
        if runs == 1:
            return b.serial(0, const(self.depth), step, zeros)
        length = math.ceil(self.depth / runs)

        def run(r: Value, *totals: Value) -> list[Value]:
            parts = b.serial(r * length, b.apply("minimum", (r + 1) * length, self.depth), step, zeros)
            return [b.apply("add", total, part) for total, part in zip(totals, parts, strict=True)]

        return b.serial(0, const(runs), run, zeros)
