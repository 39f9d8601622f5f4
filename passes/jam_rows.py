"""Unroll-and-jam for products: several rows at a time share each load of the other factor."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.aliasing import Aliases
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import Effects
from jitcore.ir.ops.memory import address
from jitcore.ir.ranges import interval
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import ONE, Value
from jitcore.passes.analysis.dependence import any_alias, read_by, written_by
from jitcore.passes.analysis.loops import counter, defined_in, has_loops, is_free_of, static_trips, trip_count
from jitcore.passes.cse import cse
from jitcore.passes.fuse_loops import fuse_loops
from jitcore.passes.options import Options

_ROWS = 4
_LEAST_DEPTH = 32  # a shorter sum is better left to vectors across the rows
_MAX_COST = 40  # of the loop's body: with more arithmetic, loads are not what it waits for


def jam_rows(function: Function, options: Options) -> Function:
    """The rows' sums are also independent chains of additions, and separate streams for the prefetchers.

    The body is repeated for each row, and loop fusion joins the copies of its inner loops.
    """
    aliases = Aliases(function)
    loops = (op for op in function.body.walk() if op.kind is ops.FORALL and _shares_a_factor(op))
    chosen = {op: _ROWS for op in loops if (static_trips(op) or 1) % _ROWS == 0 or _can_repeat(op, aliases)}
    for op in list(chosen):
        for inner in op.body.walk():
            chosen.pop(inner, None)
    return cse(fuse_loops(_Jammer(chosen).run(function), options), options) if chosen else function


def _can_repeat(loop: Op, aliases: Aliases) -> bool:
    return not any_alias(read_by([loop]), written_by([loop]), aliases)


def _shares_a_factor(loop: Op) -> bool:
    """Whether a sum inside walks along one row of its own, and along something that all rows have in common."""
    sums = [op for op in loop.body.walk() if op.attrs.get("combine") == ("add",) and not has_loops(op.body)]
    if not sums or loop.results or ops.effects_of(loop) & Effects.RAISES or interval(trip_count(loop))[1] < 2 * _ROWS:
        return False
    row, inside = counter(loop), defined_in(loop)
    inner = list(loop.body.walk())
    rectangular = all(is_free_of(x, inside) for op in inner if op.kind.is_loop for x in op.operands)
    if not rectangular or sum(op.kind.cost for op in inner) > _MAX_COST or any(op.kind is ops.ALLOC for op in inner):
        return False
    for total in (op for op in sums if interval(trip_count(op))[1] >= _LEAST_DEPTH):
        offsets = [address(op.operands[0], op.operands[1:]) for op in total.body.ops if op.kind is ops.LOAD]
        moving = [offset for offset in offsets if counter(total) in offset.variables()]
        own = [offset for offset in moving if row in offset.variables()]
        along_rows = all(_step(offset, total) == ONE != _step(offset, loop) for offset in own)
        if own and len(own) < len(moving) and along_rows:
            return True
    return False


def _step(offset: Value, loop: Op) -> Value | None:
    parts = offset.split(counter(loop))
    return parts[0] if parts else None


class _Jammer(Replacer[int]):
    def replace(self, op: Op, rows: int) -> Sequence[Value]:
        b, (start, stop) = self.b, self.values(op.operands)

        def group(k: Value) -> None:
            for row in range(rows):  # past the end, the last row is done again
                self.inline(op.body, [b.apply("minimum", start + k * rows + row, stop - 1)])

        return b.forall(0, b.ceil_divide(stop - start, rows), group)
