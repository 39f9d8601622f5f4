"""`scattered_product`: each entry of a sparse matrix adds to the row of the result that its index names."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.ops.sparse import Compressed
from jitcore.ir.types import I64
from jitcore.ir.values import ONE, ZERO, Value, const, dense
from jitcore.passes.routines.lowering import Lowering

_MOST_BLOCKS = 8
_ENTRIES_PER_ROW = 4  # in each block, which pay for clearing its result and adding that to the others
_FEWEST_ENTRIES = 2**14  # in a block


def lower_scattered_product(low: Lowering) -> Sequence[Value]:
    *arrays, factor = low.rewriter.values(low.op.operands[:4])
    matrix = Compressed(low.b, arrays, low.result_type().shape[0])
    return [_by_entries(low, matrix, factor) if low.on_gpu else _by_blocks(low, matrix, factor)]


def _zeros(low: Lowering, *shape: Value) -> Value:
    element = low.result_type().element
    return low.b.map(dense(element, shape), lambda *at: const(0, element))


def _by_blocks(low: Lowering, matrix: Compressed, factor: Value) -> Value:
    """Threads share blocks of columns, each with a result of its own. The sum of those fuses with what follows."""
    b, type, columns = low.b, low.result_type(), factor.array.shape[0]
    each = b.apply("maximum", type.shape[0] * _ENTRIES_PER_ROW, _FEWEST_ENTRIES)
    blocks = b.clamp(b.apply("floor_divide", matrix.room, each), 1, _MOST_BLOCKS)
    if blocks == ONE:
        out = _zeros(low, *type.shape)
        b.serial(0, columns, lambda j: matrix.add_line(j, factor, out))
        return out
    partial, size = _zeros(low, blocks, *type.shape), b.ceil_divide(columns, blocks)

    def add_column(k: Value, j: Value) -> None:
        b.branch(b.apply("less", j, columns), lambda: matrix.add_line(j, factor, partial, k))

    def block(k: Value) -> None:
        """All have one length, from which the work that threads would share can be estimated."""
        b.serial(0, size, lambda j: add_column(k, k * size + j))

    def total(*at: Value) -> Value:
        first = b.load(partial, [ZERO, *at])
        return b.serial(1, blocks, lambda k, so_far: [b.apply("add", so_far, b.load(partial, [k, *at]))], [first])[0]

    b.forall(0, blocks, block)
    return b.map(type, total)


def _by_entries(low: Lowering, matrix: Compressed, factor: Value) -> Value:
    """One flat loop, which `spread_scatters` gives a thread for each entry."""
    b, type, columns = low.b, low.result_type(), factor.array.shape[0]
    first, element = matrix.start(ZERO), matrix.indptr.array.element
    count = b.select(b.apply("greater", columns, 0), b.apply("maximum", matrix.start(columns) - first, 0), 0)

    def column_of(k: Value) -> Value:
        after = b.emit(ops.SEARCH, [matrix.indptr, b.cast(first + k, element)], [I64], side="right").result
        return b.clamp(after - 1, 0, columns - 1)

    lines, out = b.map(dense(I64, [count]), column_of), _zeros(low, *type.shape)
    b.serial(0, count, lambda k: matrix.add_entry(first + k, factor, b.load(lines, [k]), out))
    return out
