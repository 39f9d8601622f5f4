"""Products of a few rows with a wide matrix, in a loop: our own threads share the columns."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import F32, F64, ArrayType
from jitcore.ir.values import ONE, ZERO, Value, static
from jitcore.passes.analysis.loops import outermost
from jitcore.passes.cpu.row_tiles.matmul_microkernel import Block, Matrix, Microkernel, best_block
from jitcore.passes.cpu.row_tiles.products import FEW_ROWS, MANY_ROWS
from jitcore.passes.options import Options

_TILE_COLUMNS = 48  # which share each piece of the left factor while it is in the cache
_WIDE = 512  # columns, which make enough tiles for the threads


def tile_columns(function: Function, options: Options) -> Function:
    """BLAS does such a product as quickly. But its threads then spin, on the cores that the loop's other kernels need.

    So it is all of a loop's products or none. Runs after `fuse_bands`, which has taken those with more rows.
    """
    chosen = list[Op]()
    for loop in outermost(function.body, lambda op: op.kind.is_loop):
        products = [op for op in loop.walk() if op.kind is ops.MATMUL]
        chosen += products * all(_is_wide(op, options) for op in products)
    return _Tiler({op: _block(op.result.array, options) for op in chosen}).run(function)


def _is_wide(op: Op, options: Options) -> bool:
    left, result = op.operands[0].array, op.result.array
    if result.rank != 2 or result.element not in (F32, F64) or not left.strides[1] == result.strides[1] == ONE:
        return False
    rows, columns = (interval(n)[1] for n in result.shape)
    return FEW_ROWS < rows < MANY_ROWS and columns >= options.at_scale(_WIDE)


def _block(result: ArrayType, options: Options) -> Block:
    return best_block(static(result.shape[0]), None, result.element.dtype.itemsize, options)


class _Tiler(Replacer[Block]):
    def replace(self, op: Op, block: Block) -> Sequence[Value]:
        b, (left, right) = self.b, self.values(op.operands)
        result, (depth, columns) = b.alloc(op.result.array.map(self.value)), right.array.shape

        shape = result.array.shape

        def element(*at: Value) -> None:
            b.store(ops.MATMUL.element(b, left, right, at), result, at)

        def either() -> None:
            has_blocks = b.all([b.apply("greater", depth, 0), b.apply("greater_equal", columns, block.lanes)])
            b.branch(has_blocks, lambda: self.in_tiles(left, right, result, block), lambda: b.nest(shape, element))

        b.kernel(either)
        return [result]

    def in_tiles(self, left: Value, right: Value, result: Value, block: Block) -> None:
        b, (rows, columns), panel = self.b, result.array.shape, block.vectors * block.lanes
        panels = b.apply("maximum", b.apply("floor_divide", columns, panel), 1)
        tiles = b.ceil_divide(panels, max(_TILE_COLUMNS // panel, 1))

        def tile(number: Value) -> None:
            # The last one takes the columns that fill no panel too, so that its blocks have room to step back.
            first, end = (b.apply("floor_divide", k * panels, tiles) * panel for k in (number, number + 1))
            count = b.select(b.apply("equal", number, tiles - 1), columns, end) - first
            kernel = Microkernel(b, block, result.array.element, left.array.shape[1], count)
            packed = kernel.pack([], lambda k, j: b.load(right, [k, first + j]), by_rows=right.array.strides[1] == ONE)
            part = b.view(result, [rows, count], (0, 1), lambda i, j: [i, first + j])
            kernel.multiply(lambda i, k: b.load(left, [i, k]), Matrix(packed, []), Matrix(part, []), ZERO, rows)

        b.forall(0, tiles, tile)
