"""In-place stencils keep a few new rows aside, instead of a copy of the whole result."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Const, Value, const, dense, product
from jitcore.passes.analysis.dependence import endangered_reads
from jitcore.passes.analysis.loops import defined_in, is_free_of
from jitcore.passes.options import Options

_MAX_REACH = 4  # rows above or below the one being written
_TILES, _TILE_ROWS = 32, 32  # the most tiles, and the rows that make one worthwhile
_ELEMENTS_PER_WORK = 8  # a result with fewer elements than the thread threshold over this stays in the cache anyway


def roll_buffers(function: Function, options: Options) -> Function:
    """In `u[1:-1] += f(u)`, a new row is written back as soon as the last row that reads the old one is done.

    Threads take tiles of rows. The rows at the edges of a tile, which its neighbours read, wait until all are done.
    """
    aliases, least = Aliases(function), options.thread_threshold // _ELEMENTS_PER_WORK
    assigns = (op for op in function.body.walk() if op.kind is ops.ASSIGN and len(op.body.args) > 1)
    large = (op for op in assigns if op.attrs.get("distinct") and interval(product(op.operands[1:]))[1] >= least)
    chosen = {op: reach for op in large if (reach := _reach(op, aliases))}
    return _Roller(chosen).run(function)


def _reach(op: Op, aliases: Aliases) -> int:
    """How many rows away from the one it writes the `assign` reads its target, or 0 if that has no small bound."""
    target, row, index = op.operands[0], op.body.args[0], op.body.yields[1:]
    inside, reads = defined_in(op), endangered_reads(op, aliases)
    axis = next((k for k, i in enumerate(index) if is_free_of(i - row, inside)), None)
    linear = all(is_free_of(i, inside.difference(op.body.args)) for i in index)
    if not reads or axis is None or not linear or ops.may_raise(op):
        return 0
    if any(read.kind is not ops.LOAD or read.operands[0] is not target for read in reads):
        return 0
    gaps = [read.operands[1 + axis] - index[axis] for read in reads]
    if not all(isinstance(gap, Const) and abs(gap.value) <= _MAX_REACH for gap in gaps):
        return 0
    return max(1, *(abs(interval(gap)[0]) for gap in gaps))


class _Roller(Replacer[int]):
    def replace(self, op: Op, reach: int) -> Sequence[Value]:
        b, (target, rows, *rest) = self.b, self.values(op.operands)
        tiles = b.clamp(b.apply("floor_divide", rows, _TILE_ROWS), 1, _TILES)
        height = b.ceil_divide(rows, tiles)
        # A tile's first rows each have a slot of their own. The others share a ring.
        kept = b.alloc(dense(target.array.element, [tiles, const(2 * reach + 1), *rest]))

        def slot(r: Value) -> Value:
            return b.select(b.apply("less", r, reach), r, b.apply("remainder", r, reach + 1) + reach)

        def length(tile: Value) -> Value:
            return b.apply("minimum", height, rows - tile * height)

        def write_back(tile: Value, r: Value, wanted: Value) -> None:
            def element(*at: Value) -> None:
                self.bind(op.body.args, [tile * height + r, *at])
                b.store(b.load(kept, [tile, place, *at]), target, self.values(op.body.yields[1:]))

            place = slot(r)
            b.branch(wanted, lambda: b.nest(rest, element))

        def sweep(tile: Value, r: Value) -> None:
            place = slot(r)
            b.nest(
                rest, lambda *at: b.store(self.inline(op.body, [tile * height + r, *at])[0], kept, [tile, place, *at])
            )
            write_back(tile, r - reach, b.apply("greater_equal", r, 2 * reach))

        def finish(tile: Value, k: Value) -> None:
            at_top = b.apply("less", k, reach)
            r = b.select(at_top, k, length(tile) - 2 * reach + k)
            write_back(tile, r, b.select(at_top, b.apply("less", r, length(tile)), b.apply("greater_equal", r, reach)))

        def both_phases() -> None:
            b.forall(0, tiles, lambda tile: b.serial(0, length(tile), lambda r: sweep(tile, r)))
            b.forall(0, tiles, lambda tile: b.serial(0, const(2 * reach), lambda k: finish(tile, k)))

        return b.kernel(both_phases)
