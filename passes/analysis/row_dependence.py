"""How far the rows of a function's arrays depend on each other, so that it may run on overlapping slabs of them.

One variable stands for the number of rows, and an array has rows if one of its extents is that plus a constant. The
proof is an induction over the statements. When the function runs on a slab, each array with rows holds the same slab of
what it would have held, except in its `Margins` at an end where the slab was cut. Every other value is unchanged,
unless it is computed from the first or the last rows, and then it may flow only into those.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region, producer
from jitcore.ir.ops import Access, Effects
from jitcore.ir.ops.control import Flow
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64, ArrayType
from jitcore.ir.values import EXTENT, ZERO, Value, Var, const, is_dense, static
from jitcore.passes.analysis.loops import chain, is_counted, is_free_of

_ROUNDS = 8  # within which the margins must settle, in a loop whose number of iterations is not known


class Margins(NamedTuple):
    """In a slab of `n` rows, the rows from `before` up to `n - after` hold the values that the whole would."""

    before: int
    after: int

    def __or__(self, other: Margins) -> Margins:
        return Margins(max(self.before, other.before), max(self.after, other.after))

    def read_at(self, low: int, high: int) -> Margins:
        """The margins of an array whose row `i` is computed from this one's rows `i + low` to `i + high`."""
        return Margins(self.before - low, self.after + high)


class Overlap(NamedTuple):
    margins: Margins  # the rows that a chunk needs of its neighbours
    least: int  # rows in a chunk, so that what is wrong at one end does not reach the other


class Coupled(Exception):
    """Raised for an op through which a row may depend on distant rows, on its own position or on their number."""

    def __init__(self, op: Op) -> None:
        self.op = op


def first_visible_effect(function: Function) -> Op | None:
    """The first op by which the caller could tell how often the function ran, and on which copy of its arguments."""
    return next(filter(Aliases(function).has_visible_effect, function.body.walk()), None)


def row_axis(x: Value, rows: Var) -> int | None:
    extents = x.type.shape if isinstance(x.type, ArrayType) else ()
    return next((axis for axis, n in enumerate(extents) if static(n - rows) is not None), None)


def row_counters(op: Op, rows: Var) -> dict[Var, int]:
    """The op's own counters that run over the rows, each with how many more iterations it has than there are rows."""
    if is_counted(op) and op.operands[0] != ZERO:
        return {}
    return {counter: more for counter, count in op.kind.trip_counts(op) if (more := static(count - rows)) is not None}


def reduction_of(statement: Op, rows: Var) -> Op | None:
    """The product or the `forall` that combines all the rows: the statement itself, or a loop directly in its `map`."""
    if any(row_axis(x, rows) is not None for x in statement.results) or ops.effects_of(statement) & Effects.WRITES:
        return None
    if statement.kind is ops.MATMUL:
        return statement if static(statement.operands[0].array.shape[-1] - rows) is not None else None
    for op in statement.body.ops if statement.kind is ops.MAP else [statement]:
        if op.kind is ops.FORALL and op.results and any(row_counters(loop, rows) for loop in chain(op)):
            return op
    return None


def overlap(function: Function, rows: Var, *, edge: int = 0, limit: int = 0) -> Overlap:
    """Raises `Coupled` unless each row depends on no more than `limit` others on either side.

    The function must be in array IR, with no dead code. What its outermost reductions give is taken to be right. A loop
    may treat its first and last `edge` rows in a way of their own, as `np.gradient` does.
    """
    proof = _Proof(function, rows, edge, limit)
    proof.follow(function.body)
    return Overlap(proof.needed, sum(proof.widest) + proof.farthest)


class _Touch(NamedTuple):
    """An access to the rows from `low` to `high` past some row."""

    array: Value
    low: int
    high: int
    writes: bool


class _AtRow(Rewriter):
    """A statement as it is in one iteration of its loop over rows, with the branches folded that the row decides."""

    proves_again = True

    def __init__(self, loop: Op, counter: Var, row: Value) -> None:
        super().__init__()
        self.loop, self.row = loop, [row if x is counter else x for x in loop.body.args]
        self.yields: list[Value] = []

    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.LIKELY:
            return self.values(op.operands)
        if op.kind is ops.WITHIN:
            x, n = self.values(op.operands)
            return [self.b.all([self.b.apply("greater_equal", x, 0), self.b.apply("less", x, n)])]
        if op is not self.loop:
            return self.copy(op)
        self.yields = self.inline(op.body, self.row)
        if op.kind is ops.ASSIGN:
            self.b.store(self.yields[0], op.operands[0], self.yields[1:])
            self.yields = []
        return op.results


class _Proof:
    def __init__(self, function: Function, rows: Var, edge: int, limit: int) -> None:
        self.rows, self.edge, self.limit, self.aliases = rows, edge, limit, Aliases(function)
        self.reductions = {op for op in function.body.ops if reduction_of(op, rows)}
        self.changing = {rows}  # the scalars that differ in a slab: row numbers, and what follows from their count
        self.near: dict[Value, set[Var]] = {ZERO: set(), rows: set()}  # what is computed from the rows at each end
        self.margins = {x: Margins(0, 0) for x in function.body.args if self.has_rows(x)}
        self.needed = self.widest = Margins(0, 0)
        self.farthest = 0  # of the rows that are named by their distance from an end
        self.sweeps: dict[Op, tuple[int, list[_Touch]]] = {}

    def has_rows(self, x: Value) -> bool:
        return row_axis(x, self.rows) is not None

    def are_fixed(self, values: Iterable[Value], end: Value | None = None) -> bool:
        varying = self.changing.union(*(found for other, found in self.near.items() if other != end))
        return all(is_free_of(value, varying) for value in values)

    def follow(self, region: Region) -> None:
        for op in region.ops:
            for x in op.definitions():
                moving = [n for n in x.array.shape if not self.are_fixed([n])] if isinstance(x.type, ArrayType) else []
                _require(op, len(moving) == self.has_rows(x))
            if op.kind is ops.MATMUL and any(map(self.has_rows, op.operands)):
                self.product(op)
            elif op in self.reductions or row_counters(op, self.rows):
                self.sweep(op)
            elif isinstance(op.kind, Flow) and op.kind is not ops.FORALL:
                self.flow(op)
            elif op.kind is ops.RETURN:
                _require(op, self.are_fixed(op.operands))
                self.needed |= self.joined(op.operands)
            elif any(map(self.has_rows, op.results)):
                self.define(op)
            else:
                self.single(op)

    # The margins of arrays

    def joined(self, values: Iterable[Value]) -> Margins:
        found = [self.margins_of(x) for x in values if self.has_rows(x)]
        return functools.reduce(operator.or_, found) if found else Margins(0, 0)

    def margins_of(self, x: Value) -> Margins:
        assert isinstance(x, Var)
        own = self.margins.get(x) or Margins(0, -interval(x.array.shape[row_axis(x, self.rows) or 0] - self.rows)[0])
        if (view := producer(x, ops.VIEW)) and (window := self.window(view)):
            return own | self.margins_of(window.array).read_at(window.low, window.high)
        return own

    def widen(self, op: Op, array: Value, margins: Margins) -> None:
        """Widen the margins of the array and its aliases. They number their rows alike, which `is_aligned` ensures."""
        _require(op, max(margins) <= self.limit)
        self.widest |= margins
        for other in self.margins:
            if self.aliases.may_alias(array, other):
                self.margins[other] |= margins

    def window(self, view: Op, row: Value | None = None, end: Value | None = None) -> _Touch | None:
        """The rows of its base that a view shows, counted from its own row if it has rows, and else from `row`."""
        type, axis = view.result.array, row_axis(view.result, self.rows)
        index: list[Value] = [Var(I64, None, (0, max(interval(n)[1] - 1, 0))) for n in type.shape]
        if axis is not None:
            row = index[axis] = self.rows
        at = ops.VIEW.index(view, index)
        return self.touch(view, Access(view.operands[0], at, writes=False), row, end)

    def is_aligned(self, x: Value) -> bool:
        view = producer(x, ops.VIEW)
        return not (view and self.has_rows(x)) or self.window(view) == _Touch(view.operands[0], 0, 0, False)

    # Statements

    def define(self, op: Op) -> None:
        """Follow an op that gives an array with rows, but has no loop over them: a view or an allocation."""
        _require(op, op.kind in (ops.VIEW, ops.REINTERPRET, ops.ALLOC, ops.UNDEFINED) and self.are_fixed(op.operands))
        if op.kind is ops.VIEW:
            self.window(op)
            return
        if op.kind is ops.REINTERPRET:
            old, new = op.operands[0].array, op.result.array
            _require(op, old.shape[:1] == new.shape[:1] and row_axis(op.result, self.rows) == 0)
            _require(op, self.is_aligned(op.operands[0]) and all(is_dense(x, range(x.rank)) for x in (old, new)))
        self.margins.pop(op.result, None)
        self.margins[op.result] = self.joined([op.result, *op.operands])

    def product(self, op: Op) -> None:
        _require(op, self.are_fixed(op.operands))
        if op in self.reductions:
            self.needed |= self.joined(op.operands)
        else:  # the rows must be a batch axis or an outer axis, and not the one that is summed
            _require(op, self.are_fixed([op.operands[0].array.shape[-1]]))
            self.margins[op.result] = self.joined(op.operands)

    def flow(self, op: Op) -> None:
        """Follow a branch, or a loop not over rows, such as a time loop, until its margins reach a fixed point."""
        assert isinstance(op.kind, Flow)
        carried, counts = op.kind.carried(op), op.kind.trip_counts(op)
        sources = [op.kind.sources(op, k) for k in range(len(op.results))]
        most = interval(counts[0][1])[1] if counts else EXTENT[1] if op.kind.is_loop else 1
        self.margins |= {x: self.joined(new[:1]) for x, new in zip(carried, sources, strict=False) if self.has_rows(x)}
        for done in range(max(most, 1)):
            _require(op, self.are_fixed(op.operands) and (done < _ROUNDS or most <= EXTENT[1] // 2))
            before = dict(self.margins)
            for region in op.regions:
                self.follow(region)
                _require(op, self.are_fixed(region.yields))
            for result, values in zip(op.results, sources, strict=True):
                _require(op, all(row_axis(x, self.rows) == row_axis(result, self.rows) for x in values))
                _require(op, all(map(self.is_aligned, values)))
            for names in (op.results, carried):
                self.margins |= {
                    x: self.joined(new) for x, new in zip(names, sources, strict=False) if self.has_rows(x)
                }
            if self.margins == before:
                break

    def single(self, op: Op) -> None:
        """Follow a statement with no loop over rows. It may work on one end, as a boundary condition does."""
        used, indices = op.free_variables(), [i for access in accesses_in([op]) for i in access.at or ()]
        end = next((end for end, found in self.near.items() if not found.isdisjoint(used)), None)
        if end is None and any(map(self.has_rows, used)):
            indices += op.body.yields if op.kind is ops.VIEW else []
            end = self.rows if any(self.rows in i.variables() for i in indices) else ZERO
        for touch in self.touches(op, [op], end, end):
            self.farthest = max(self.farthest, touch.high + 1, -touch.low)
            if touch.writes:
                wrong = Margins(touch.high + 1, 0) if end is ZERO else Margins(0, -touch.low)
                self.widen(op, touch.array, wrong)
        if end is not None:
            _require(op, not ops.may_raise(op))
            self.near[end].update(op.results)

    def sweep(self, op: Op) -> None:
        """Follow a statement with one loop over rows."""
        found = [(loop, *counter) for loop in op.walk() for counter in row_counters(loop, self.rows).items()]
        _require(op, len(found) == 1 and not (is_counted(op) and op.results and op not in self.reductions))
        ((loop, counter, more),) = found
        if op not in self.sweeps:
            try:
                self.sweeps[op] = 0, self.iterations(op, loop, counter, more, 0)
            except Coupled:
                self.sweeps[op] = self.edge, self.iterations(op, loop, counter, more, self.edge)
        edge, touches = self.sweeps[op]
        right = Margins(edge, edge - more)
        for touch in (touch for touch in touches if not touch.writes):
            right |= self.margins_of(touch.array).read_at(touch.low, touch.high)
        # What is computed in a margin is not used, but must not raise an error either.
        _require(op, right == (0, -more) or not ops.may_raise(op))
        _require(op, max(right) <= self.limit)
        self.widest |= right
        for touch in (touch for touch in touches if touch.writes):
            offsets = {(x.low, x.high) for x in touches if self.aliases.may_alias(x.array, touch.array)}
            _require(op, op.kind is ops.ASSIGN or offsets == {(touch.low, touch.low)})  # or else it is a recurrence
            self.widen(op, touch.array, right.read_at(-touch.high, -touch.low))
        if op in self.reductions:
            self.needed |= right
        elif op.kind is ops.MAP:
            self.margins[op.result] = right

    def iterations(self, op: Op, loop: Op, counter: Var, more: int, edge: int) -> list[_Touch]:
        """The accesses of any iteration that is not within `edge` of an end, and of each of the others."""
        inner, count = Var(I64, None, (edge, EXTENT[1])), self.rows + more
        self.changing.add(inner)
        extents = [n for other, n in loop.kind.trip_counts(loop) if other is not counter]
        touches = []
        for row in (inner, *map(const, range(edge)), *(count - 1 - k for k in range(edge))):
            copy = _AtRow(loop, counter, row)
            copy.b.facts.assume_nonnegative(count - 1 - edge - inner)
            copy.rewrite([op])
            touches += self.touches(op, copy.b.region.ops, row, None)
            _require(op, self.are_fixed(copy.yields + extents))
        return touches

    # Accesses

    def touches(self, statement: Op, sequence: list[Op], row: Value | None, end: Value | None) -> list[_Touch]:
        """The accesses to rows. Nothing else may depend on a row's number, or carry a row's values to other rows."""
        outer = [x for x in statement.free_variables() if isinstance(x.type, ArrayType)]
        found: list[_Touch | None] = []
        inside = list(Region(ops=sequence).walk())
        for op in inside:  # first, since an op yields what those inside it compute
            if isinstance(op.kind, Pure) and not self.are_fixed(op.operands, end):
                self.changing.update(op.results)
        for op in (op for op in inside if not isinstance(op.kind, Pure)):
            if op.kind is ops.CHECK:  # a slab needs no more memory than the whole
                _require(op, self.are_fixed(op.operands[:1], end) or op.attrs.get("error") == "MemoryError")
                continue
            values = [*op.operands, *(value for region in op.regions for value in region.yields)]
            if op.kind is ops.VIEW:
                found.append(self.window(op, row, end))
                values = [x for x in op.operands if not self.has_rows(x)]
            for access in op.kind.accesses(op):
                if touch := self.touch(op, access, row, end):
                    found.append(touch)
                    for value in (access.array, *(access.at or ())):
                        values.remove(value)
                elif access.writes and row is not None:
                    _require(op, not any(self.aliases.may_alias(access.array, x) for x in outer))
            values += [n for x in op.definitions() if isinstance(x.type, ArrayType) for n in x.type.shape]
            _require(op, self.are_fixed(values, end) and not any(map(self.has_rows, values)))
            _require(op, op.kind not in (ops.PIN, ops.UNPIN, ops.RETURN))
        return [touch for touch in found if touch]

    def touch(self, op: Op, access: Access, row: Value | None, end: Value | None) -> _Touch | None:
        index, axis = list(access.at or ()), row_axis(access.array, self.rows)
        if axis is None:
            _require(op, self.are_fixed(index, end))
            return None
        if access.at is None or row is None:
            raise Coupled(op)
        index[axis] -= row
        low, high = interval(index[axis])
        _require(op, self.are_fixed(index, end) and -self.limit <= low <= high <= self.limit)
        return _Touch(access.array, low, high, access.writes)


def _require(op: Op, condition: bool) -> None:
    if not condition:
        raise Coupled(op)
