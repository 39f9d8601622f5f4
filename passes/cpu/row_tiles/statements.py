"""Statements that can run a tile of their rows at a time, and the plainest of them: a loop over rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.builder import Body, Builder
from jitcore.ir.graph import Op
from jitcore.ir.ops import Access
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ONE, TRUE, ZERO, Interval, Value, Var, dense
from jitcore.passes.analysis.dependence import shared_accesses
from jitcore.passes.analysis.loops import chain, counter, defined_in, has_loops, is_free_of, outermost

MAX_REACH = 16  # in rows: what lies further from a statement's own row is not a neighbour
_SIDE_BY_SIDE = 32  # rows with a recurrence along each, whose lanes can only go across the rows


class RowTile(NamedTuple):
    """The rows of one statement that run now."""

    chunk: Value
    number: Value
    top: Value
    height: Value
    leading: Sequence[Value] = ()  # the counters of the loops around the rows


class Touch(NamedTuple):
    """An access of a statement. Along `axis` it lies within `reach` of the statement's row; with no axis, anywhere.

    The counters of the loops around the rows are its indices on the axes `leading`.
    """

    access: Access
    axis: int | None
    reach: Interval
    leading: tuple[int, ...] = ()


class Statement:
    """Its methods build code, and are called in the order of their definition."""

    least_rows = 1  # that a tile needs to be efficient
    row_multiple = 1
    is_repeatable = True  # a row may run in several tiles, provided that it writes only to scratch

    def __init__(
        self, op: Op, counters: Sequence[Var], extents: Sequence[Value], accesses: Iterable[Access], tiled: Iterable[Op]
    ) -> None:
        """The last counter is that of the rows. Any others are of loops around them, of which a tile is one iteration.

        `tiled` are the ops whose work is done in the tiles, and `accesses` are theirs.
        """
        self.op, self.stack, self.rows, self.tiled = op, tuple(extents[:-1]), extents[-1], set(tiled)
        self.touches = [_touch(access, counters) for access in accesses]

    def condition(self, copier: Rewriter) -> Value:
        """Whether the extents suit tiles."""
        return TRUE

    def limit_chunks(self, copier: Rewriter, wanted: Value) -> Value:
        """The tiles of one chunk run in order, on one thread."""
        return wanted

    def prepare(self, copier: Rewriter, chunks: Value, tiles: Value) -> None:
        pass

    def begin_chunk(self, copier: Rewriter, chunk: Value) -> None:
        pass

    def run(self, copier: Rewriter, tile: RowTile) -> None:
        raise NotImplementedError

    def finish(self, copier: Rewriter, tiles: Value) -> Sequence[Value]:
        """The scalars that the statement gives."""
        return ()


def for_each(b: Builder, count: Value, body: Body, combine: Sequence[str] = ()) -> Sequence[Value]:
    """A `forall`, or its body alone for a tile of one row. Folding the loop later would take a copy of all inside."""
    return (body(ZERO) or ()) if count == ONE and not combine else b.forall(0, count, body, combine)


def _touch(access: Access, counters: Sequence[Var]) -> Touch:
    *outer, row = counters
    if access.at and all(i in access.at for i in outer):
        for axis in access.array.array.order:
            if (parts := access.at[axis].split(row)) and parts[0] == ONE:
                low, high = interval(parts[1])
                if low >= -MAX_REACH and high <= MAX_REACH:
                    return Touch(access, axis, (low, high), tuple(map(access.at.index, outer)))
    return Touch(access, None, (0, 0))


class Rows(Statement):
    """A `forall` over rows. If it reduces, each tile stores a total, and those are combined at the end."""

    def __init__(self, loops: Sequence[Op]) -> None:
        op, self.loops = loops[0], loops
        extents = [loop.operands[1] for loop in loops]
        super().__init__(op, list(map(counter, loops)), extents, shared_accesses([op], defined_in(op)), op.walk())
        self.is_repeatable = not op.results
        self.totals: list[Var] = []
        inner = outermost(loops[-1].body, lambda x: x.kind.is_loop)
        if any(loop.kind.is_sequential and not has_loops(loop.body) for loop in inner):
            self.least_rows = self.row_multiple = _SIDE_BY_SIDE

    @classmethod
    def of(cls, op: Op, level: int) -> Rows | None:
        """The rows are the iterations of the loop that has `level` others of the nest around it."""
        loops = chain(op)[: level + 1]
        if len(loops) <= level or any(loop.operands[0] != ZERO for loop in loops):
            return None
        statement, inner = cls(loops), defined_in(op).difference(map(counter, loops))
        for access, axis, *_ in statement.touches:
            order = access.array.array.order
            if access.at and axis == order[-1] and not all(is_free_of(access.at[k], inner) for k in order[:-1]):
                return None  # it walks down an array's columns, and a tile would use little of each cache line
        return statement

    def prepare(self, copier: Rewriter, chunks: Value, tiles: Value) -> None:
        self.totals = [copier.b.alloc(dense(result.scalar, [tiles])) for result in self.op.results]

    def run(self, copier: Rewriter, tile: RowTile) -> None:
        b, names = copier.b, self.op.attrs.get("combine", ())
        copier.bind(map(counter, self.loops[:-1]), tile.leading)
        totals = for_each(b, tile.height, lambda i: copier.inline(self.loops[-1].body, [tile.top + i]), names)
        for total, array in zip(totals, self.totals, strict=True):
            b.store(total, array, [tile.number])

    def finish(self, copier: Rewriter, tiles: Value) -> Sequence[Value]:
        b, names = copier.b, self.op.attrs.get("combine", ())
        return b.forall(0, tiles, lambda k: [b.load(array, [k]) for array in self.totals], names) if names else ()
