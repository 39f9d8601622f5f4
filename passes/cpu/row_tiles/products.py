"""A matrix product as a statement of a row tile, and the sizes at which that beats BLAS."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops import Access
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import F32, F64, I64
from jitcore.ir.values import FALSE, ONE, TRUE, ZERO, Value, Var, product, static
from jitcore.passes.cpu.row_tiles.matmul_microkernel import Matrix, Microkernel, Reader, best_block
from jitcore.passes.cpu.row_tiles.statements import RowTile, Statement, for_each
from jitcore.passes.options import Options

_SMALL_BYTES = 64 << 10  # a right factor up to this size needs none of BLAS's blocking for the caches
_SKINNY_BYTES = 512 << 10  # nor does one up to this size, under a left factor with very many or very few rows
_THIN = 128  # with a side this short, the other factor or the result takes as long to store as to compute
_TALL = 4  # rows, as a multiple of the other two extents
FEW_ROWS = 16  # packing the right factor, as BLAS does, would cost more than it saves
_ROWS_PER_PACK = 128  # that repay the packing of a large right factor
MANY_ROWS = 512  # in all, to give each thread some tiles. With fewer, BLAS does better: it also shares the columns.
_ENTRY_BYTES = 256 << 10  # a larger entry of a stack is itself cut into tiles
_MAX_DEPTH = 1024  # of a small product
_REUSE = 8  # blocks that share a panel while it is in the nearest cache


def stack_axes(op: Op) -> list[int]:
    """Those of extent 1 are left out, since the statements around the product have no loops for them."""
    return [axis for axis, n in enumerate(op.result.array.shape[:-2]) if n != ONE]


class Setting(NamedTuple):
    """What bears on a product besides its own extents."""

    options: Options
    may_test: bool  # it may be left to the run to tell whether tiles pay
    beside_blas: bool  # another product goes to BLAS, whose threads then spin for a while and slow ours


class Product(Statement):
    """Its rows are those of each matrix or, in a stack of small ones, the entries of the stack's first axis."""

    def __init__(self, op: Op, level: int, setting: Setting) -> None:
        self.setting, options = setting, setting.options
        type, self.rank, self.axes = op.result.array, op.result.array.rank, stack_axes(op)
        (*stack, rows, columns), depth = type.shape, op.operands[0].array.shape[-1]
        *counters, i, k, j = (Var(I64) for _ in range(len(self.axes) + 3))
        places = zip([*op.operands, op.result], ([i, k], [k, j], [i, j]), strict=True)
        accesses = [Access(*Builder.resolve(x, [*self.entry(counters), *at]), x is op.result) for x, at in places]
        extents = [*(stack[axis] for axis in self.axes), rows]
        super().__init__(op, [*counters, i][: level + 1], extents[: level + 1], accesses, [op])
        self.itemsize, self.has_matrix_rows = type.element.dtype.itemsize, level == len(self.axes)
        self.block = best_block(static(rows), static(columns), self.itemsize, options)
        if self.has_matrix_rows:
            self.least_rows, self.row_multiple = _REUSE * self.block.rows, self.block.rows
        used = {variable for index in accesses[1].at or () for variable in index.variables()}
        self.right_axes = [axis for axis, counter in zip(self.axes, counters, strict=True) if counter in used]
        fewest, most = interval(columns)
        size = interval(depth)[1] * most * self.itemsize
        is_resident, self.is_far = size <= options.machine.l1_bytes // 2, size > options.machine.l2_bytes
        is_reloaded = interval(rows)[1] > FEW_ROWS and not is_resident
        self.by_rows = op.operands[1].array.strides[-1] == ONE
        self.packs = (
            fewest == most < self.block.lanes
            or not self.by_rows
            or (is_reloaded and most > self.block.vectors * self.block.lanes)
        )
        self.packs_once = self.packs and (self.has_matrix_rows or not self.right_axes)
        if self.packs_once:
            self.touches[1] = self.touches[1]._replace(axis=None)  # it is read before the first tile
        self.packed: Value | None = None

    @classmethod
    def of(cls, op: Op, level: int, setting: Setting) -> Product | None:
        type = op.result.array
        if type.element not in (F32, F64) or type.strides[-1] != ONE or level not in (0, len(stack_axes(op))):
            return None
        statement = cls(op, level, setting)
        pays = statement.condition(Rewriter(Builder(Region())))
        return statement if pays == TRUE or (setting.may_test and pays != FALSE) else None

    @functools.cached_property
    def is_small(self) -> bool:
        """Whether it is known to beat BLAS even with nothing fused into it."""
        *_, rows, columns = self.op.result.array.shape
        depth = self.op.operands[0].array.shape[-1]
        return bool(static(depth) and static(columns)) and self.small(Builder(Region()), rows, depth, columns) == TRUE

    def condition(self, copier: Rewriter) -> Value:
        b, left, options = copier.b, self.op.operands[0], self.setting.options
        (*stack, rows, columns), depth = copier.values(self.op.result.array.shape), copier.value(left.array.shape[-1])
        if not self.has_matrix_rows:
            entry = static(product(stack[self.axes[0] + 1 :]) * rows * (depth + columns) * self.itemsize) or 1
            return TRUE if self.is_small and entry <= options.at_scale(_ENTRY_BYTES) else FALSE
        if self.is_small:
            return TRUE
        sharing = product(n for axis, n in enumerate(stack) if axis not in self.right_axes) * rows
        pays = _at_most(b, b.apply("minimum", depth, columns), _THIN)
        if not self.setting.beside_blas:
            size = depth * columns * self.itemsize
            is_cached = _at_most(b, size, options.machine.l3_bytes // 2)  # each tile reads all of it
            repays_packing = _at_most(b, depth, sharing)  # a longer sum leaves the epilogue less of the time
            pays = b.apply("logical_or", pays, b.all([is_cached, repays_packing]))
        large = [
            TRUE if left.array.strides[-1] == ONE else FALSE,
            _at_most(b, options.at_scale(FEW_ROWS), rows),
            _at_most(b, options.at_scale(_ROWS_PER_PACK), sharing),
            _at_most(b, options.at_scale(MANY_ROWS), product(stack) * rows),
            pays,
        ]
        fills_a_block = [
            _at_most(b, 1, depth),
            _at_most(b, 1 if static(columns) else self.block.lanes, columns),
            _at_most(b, 1 if static(rows) else self.block.rows, rows),
        ]
        return b.all([*fills_a_block, b.apply("logical_or", self.small(b, rows, depth, columns), b.all(large))])

    def small(self, b: Builder, rows: Value, depth: Value, columns: Value) -> Value:
        size = depth * columns * self.itemsize
        is_tall = _at_most(b, _TALL * b.apply("maximum", depth, columns), rows)
        is_flat = FALSE if self.packs else _at_most(b, rows, FEW_ROWS)
        is_skinny = b.all([b.apply("logical_or", is_tall, is_flat), _at_most(b, size, _SKINNY_BYTES)])
        fits = b.apply("logical_or", _at_most(b, size, _SMALL_BYTES), is_skinny)
        return b.all([_at_most(b, depth, _MAX_DEPTH), fits])

    def prepare(self, copier: Rewriter, chunks: Value, tiles: Value) -> None:
        def right(*at: Value) -> Value:
            return self.reader(copier, 1, self.entry(at[:-2], self.right_axes))(*at[-2:])

        if self.packs_once:
            stack = copier.values(self.op.result.array.shape[axis] for axis in self.right_axes)
            self.packed = self.microkernel(copier).pack(stack, right, by_rows=self.by_rows)

    def run(self, copier: Rewriter, tile: RowTile) -> None:
        b, kernel, shape = copier.b, self.microkernel(copier), copier.values(self.op.result.array.shape)

        def factors(counters: Sequence[Value]) -> tuple[Reader, Reader | Matrix, Matrix]:
            entry = self.entry(counters)
            right: Reader | Matrix = (unpacked := self.reader(copier, 1, entry))
            if self.packed:
                right = Matrix(self.packed, [entry[axis] for axis in self.right_axes], self.is_far)
            elif self.packs:
                right = Matrix(kernel.pack([], unpacked, by_rows=self.by_rows), [])
            return self.reader(copier, 0, entry), right, Matrix(copier.value(self.op.result), entry)

        def matrix(i: Value, *rest: Value) -> None:
            operands, rows, height = factors([tile.top + i, *rest]), shape[-2], _REUSE * self.block.rows

            def group(k: Value) -> None:
                kernel.multiply(*operands, k * height, b.apply("minimum", rows - k * height, height))

            for_each(b, b.ceil_divide(rows, height), group)

        if self.has_matrix_rows:
            kernel.multiply(*factors(tile.leading), tile.top, tile.height)
        else:
            inner = [shape[axis] for axis in self.axes[1:]]
            for_each(b, tile.height, lambda i: b.nest(inner, functools.partial(matrix, i)))

    def microkernel(self, copier: Rewriter) -> Microkernel:
        depth, columns = copier.values(x.array.shape[-1] for x in (self.op.operands[0], self.op.result))
        return Microkernel(copier.b, self.block, self.op.result.array.element, depth, columns)

    def entry(self, counters: Sequence[Value], axes: Sequence[int] | None = None) -> list[Value]:
        """An index for each axis of the stack, from those of some of them."""
        given = dict(zip(self.axes if axes is None else axes, counters, strict=True))
        return [given.get(axis, ZERO) for axis in range(self.rank - 2)]

    def reader(self, copier: Rewriter, operand: int, entry: Sequence[Value]) -> Reader:
        """Through the operand's base, which may have become scratch since the view of it was made."""
        placeholders = [Var(I64) for _ in range(self.rank)]
        base, at = Builder.resolve(self.op.operands[operand], placeholders)

        def read(row: Value, column: Value) -> Value:
            copier.bind(placeholders, [*entry, row, column])
            return copier.b.load(copier.value(base), copier.values(at))

        return read


def _at_most(b: Builder, small: Value | int, large: Value | int) -> Value:
    return b.apply("less_equal", small, large)
