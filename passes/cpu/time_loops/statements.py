"""Which rows of its arrays each statement of a step touches.

A *field* is an array that the step writes, and each field has one axis of rows. A statement is a sweep over rows, or
works at one fixed row, or works only on the rows at either end: the *edges*.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import accesses_in, buffer_of, sources
from jitcore.ir.analysis.ranges import Facts, interval
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.ops import Access
from jitcore.ir.ops.scalar import margins_of
from jitcore.ir.values import ONE, ZERO, Interval, Value, Var, const, product, static
from jitcore.passes.analysis.cost import expected_trips, guess, work
from jitcore.passes.analysis.dependence import distinct_accesses
from jitcore.passes.analysis.loops import chain, counter, defined_in, is_free_of, static_trips
from jitcore.passes.options import Options

_REACH = 16  # in rows: what lies further from a statement's own row is no neighbour, and from an end no edge
_SHORT = 8  # a loop with fewer iterations runs over components, such as the directions of a lattice
_LIGHT = 8  # a loop with this fraction of the heaviest one's work does not decide which axis has the rows
_LIGHT_WORK = 1 << 13  # and one with this little is light beside any
_STRIDES = (1, 2)  # the second is that of red-black ordering


class Reach(enum.Enum):
    EDGES = "only rows at the edges, and only from there"
    ANY = "any row"


class Touch(NamedTuple):
    array: Value
    reach: Interval | Reach  # the rows, counted from the statement's position
    writes: bool


class Sweep(NamedTuple):
    """A loop whose iteration `i` is at the position `first + stride * i`."""

    loop: Op
    first: Value
    stride: int

    def position(self, i: Value) -> Value:
        return self.first + i * self.stride

    def overhang(self, rows: Value) -> int | None:
        """How far it may run past either end of the rows."""
        start, stop = self.loop.operands
        ends = _excess(-self.position(start)), _excess(self.position(stop - 1) + 1 - rows)
        return None if None in ends else max(filter(None, ends), default=0)


@dataclass(eq=False)
class Statement:
    """With neither a sweep nor a row, it is at the edges."""

    ops: list[Op]
    sweep: Sweep | None = None
    row: Value | None = None
    touches: list[Touch] = field(default_factory=list)
    edge_rows: int = 0  # how many at either end its touches of the edges may reach

    @property
    def is_at_edges(self) -> bool:
        return self.sweep is None and self.row is None

    @property
    def reach(self) -> int:
        return max((max(-x.reach[0], x.reach[1]) for x in self.touches if isinstance(x.reach, tuple)), default=0)


def edge_height(statements: Sequence[Statement]) -> int:
    """At positions this far from both ends, no statement meets a touch of the edges."""
    edge_rows = max(x.edge_rows for x in statements)
    return edge_rows and edge_rows + max(x.reach for x in statements)


def distances(earlier: Statement, later: Statement, meet: Callable[[Value, Value], bool]) -> list[int] | None:
    """Where one writes what the other touches, away from the edges: the earlier's position minus the later's.

    None if that has no bound. `meet` says whether two arrays may be the same.
    """
    if (earlier.is_at_edges and later.is_at_edges) or (earlier is later and not earlier.sweep):
        return []  # those stay in order, since they are always in the same band
    found = []
    for a, b in itertools.product(earlier.touches, later.touches):
        if (a.writes or b.writes) and meet(a.array, b.array):
            if Reach.ANY in (a.reach, b.reach):
                return None
            if isinstance(a.reach, tuple) and isinstance(b.reach, tuple):
                found += [b.reach[0] - a.reach[1], b.reach[1] - a.reach[0]]
    return found


def group_ops(sequence: Sequence[Op], is_statement: Callable[[Op], bool]) -> list[list[Op]]:
    """A statement takes in the ops that use its scalars, and the statements between. Reductions stand alone."""
    groups: list[list[Op]] = []
    holders: dict[Var, int] = {}
    for op in sequence:
        first = min((holders[x] for x in op.free_variables() if x in holders), default=None) if holders else None
        if first is not None or is_statement(op):
            first = len(groups) if first is None else first
            groups[first:] = [[*itertools.chain(*groups[first:]), op]]
            holders |= {x: first for member in groups[first] for x in member.results if member.kind is not ops.FORALL}
    return groups


class Grid:
    """The rows of the fields of one time loop."""

    def __init__(self, loop: Op, nests: Sequence[Op], field_of: Callable[[Value], Var | None]) -> None:
        """`field_of` gives the same answer for all names of a field, and None for an array that is only read."""
        self.loop, self.inside, self.field_of = loop, defined_in(loop), field_of
        self.axes: dict[Var, int] = {}
        self.sweeps: dict[Op, Sweep] = {}  # of each nest over rows
        self.rows: Value = ZERO  # about how many each field has
        self.line_itemsize = 0  # where the rows are neighbouring elements, the size of one
        self.heaviest = max(map(_weight, nests), default=0)
        for op in sorted(nests, key=_weight, reverse=True):
            self.adopt(op)

    def is_light(self, group: Sequence[Op]) -> bool:
        """Whether it matters little that one thread does all of it."""
        return sum(map(_weight, group)) <= max(self.heaviest // _LIGHT, _LIGHT_WORK)

    def accesses(self, sequence: Sequence[Op]) -> Iterator[tuple[Access, Var]]:
        """Those to fields, the writes first."""
        for access in sorted(distinct_accesses(sequence), key=lambda x: not x.writes):
            if key := self.field_of(access.array):
                yield access, key

    def adopt(self, nest: Op) -> None:
        """Take a nest as a sweep, if it runs along the rows of the fields that are known so far."""
        loop = next((x for x in chain(nest) if expected_trips(x) >= _SHORT), nest)
        own, sweep, axes = defined_in(nest), None, dict[Var, int]()
        accesses = [(access, key) for access, key in self.accesses([nest]) if buffer_of(access.array) not in own]
        for access, key in accesses:
            for axis, index in enumerate(access.at or ()):
                slope, first = index.split(counter(loop)) or (ZERO, ZERO)
                strides = (sweep.stride,) if sweep else _STRIDES
                if self.axes.get(key, axis) == axis and static(slope) in strides and is_free_of(first, own):
                    axes.setdefault(key, axis)
                    if not sweep:
                        sweep, type, row_axis = Sweep(loop, first, static(slope) or 1), access.array.array, axis
        if not sweep or not _streams(nest, loop) or self.slides(sweep, type.shape[row_axis]):
            return
        if not self.sweeps:
            if not is_free_of(type.shape[row_axis], self.inside) or _weight(nest) * _LIGHT < self.heaviest:
                return
            self.rows = type.shape[row_axis]
            self.line_itemsize = type.element.dtype.itemsize * (type.strides[row_axis] == ONE)
        elif known := {key for _, key in accesses if key in self.axes}:
            if known.isdisjoint(axes):
                return
        elif _weight(nest) * _LIGHT < self.heaviest or sweep.overhang(self.rows) is None:
            return  # it has fields of its own, and one thread would get all that lies beyond the rows
        self.axes |= axes
        self.sweeps[nest] = sweep

    def slides(self, sweep: Sweep, rows: Value) -> bool:
        """Whether both its ends may move far, as a window's do. In each step most tiles would have nothing to do."""
        far = max(_REACH, interval(rows)[0] // 4)

        def moves(end: Value) -> bool:
            low, high = interval(end - end.substitute(dict.fromkeys(self.inside.intersection(end.variables()), ZERO)))
            return high - low > far

        start, stop = map(sweep.position, sweep.loop.operands)
        return moves(start) and moves(stop) and _excess(rows - stop) is None

    def statement(self, group: list[Op]) -> Statement | None:
        """None for much work that is no sweep."""
        own = {x for op in group for inner in op.walk() for x in inner.definitions()}
        if len(group) == 1 and group[0] in self.sweeps:
            return _Touches(self, group[0], own).statement
        if not self.is_light(group):
            return None
        accesses = [access for access, _ in self.accesses(group) if buffer_of(access.array) not in own]
        rows = [self.row(access) for access in accesses]
        depths = [self.depth(row) for row in rows if row is not None]
        position = next((row for row in rows if row is not None and is_free_of(row, self.inside)), None)
        if None not in depths or position is None:
            reaches = [Reach.ANY if row is None or self.depth(row) is None else Reach.EDGES for row in rows]
            touches = [Touch(x.array, reach, x.writes) for x, reach in zip(accesses, reaches, strict=True)]
            return Statement(group, touches=touches, edge_rows=max(filter(None, depths), default=0))
        near = [(row is not None and _near(row - position)) or Reach.ANY for row in rows]
        return Statement(
            group, None, position, [Touch(x.array, n, x.writes) for x, n in zip(accesses, near, strict=True)]
        )

    def row(self, access: Access) -> Value | None:
        key = self.field_of(access.array)
        return access.at[self.axes[key]] if access.at and key in self.axes else None

    def depth(self, row: Value) -> int | None:
        """How many rows at one of the ends include this one."""
        return min((x for x in (_excess(row + 1), _excess(self.rows - row)) if x is not None), default=None)

    def unit(self, options: Options) -> int:
        """Bands of a line are cut at multiples of this, so that they consist of whole vectors."""
        return (
            min(options.machine.vector_bits // 4 // self.line_itemsize, options.band_rows) if self.line_itemsize else 1
        )

    def row_work(self, statements: Sequence[Statement]) -> Value:
        """Of all the sweeps together, before they are vectorised."""
        total = ZERO
        for nest, loop in ((x.ops[0], x.sweep.loop) for x in statements if x.sweep):
            around = chain(nest)[: chain(nest).index(loop)]
            total += work(loop, self.loop) * product(const(expected_trips(op)) for op in around)
        return total

    def row_bytes(self, statements: Sequence[Statement]) -> Value:
        """What the sweeps touch of one row of all their arrays."""
        parts: dict[object, Value] = {}
        for nest, loop in ((x.ops[0], x.sweep.loop) for x in statements if x.sweep):
            own = defined_in(nest)
            for access in accesses_in([nest]):
                type, at = access.array.array, access.at or ()
                axis = next((k for k, i in enumerate(at) if counter(loop) in i.variables()), None)
                others = [(i, n) for k, (i, n) in enumerate(zip(at, type.shape, strict=False)) if k != axis]
                size = product(n for i, n in others if not is_free_of(i, own)) * type.element.dtype.itemsize
                if axis is not None and is_free_of(size, self.inside):
                    parts[access.array, *(i if is_free_of(i, own) else None for i, _ in others)] = size
        return sum(parts.values(), ZERO)


def _weight(op: Op) -> int:
    return guess(work(op)) * (expected_trips(op) if op.kind.is_loop else 1) if op.regions else 1


def _streams(nest: Op, loop: Op) -> bool:
    """Whether a few of its rows run as well as many. They do not if lanes or cache lines lie across the rows."""
    inner = [op for op in loop.body.walk() if op.kind.is_loop]
    totals = {x for op in (loop, *inner) if op.results for x in op.body.yields}
    for op in inner:
        is_plain = op.kind is ops.FORALL and totals.issuperset(op.results)
        if not is_plain and not (op.kind is not ops.LOOP and (static_trips(op) or _SHORT) < _SHORT):
            return False
    counters = {counter(op) for op in inner}
    for access in accesses_in([nest]):
        *slower, fastest = [access.at[axis] for axis in access.array.array.order] if access.at else [ZERO]
        if counter(loop) in fastest.variables() and not all(is_free_of(i, counters) for i in slower):
            return False
    return True


def _excess(value: Value) -> int | None:
    """The least small number, from zero up, that the value provably never exceeds."""
    if (known := static(value)) is not None:
        return max(known, 0) if known <= _REACH else None
    if not Facts().at_most(value, const(_REACH)):
        return None
    return next(bound for bound in range(_REACH + 1) if Facts().at_most(value, const(bound)))


def _near(offset: Value) -> Interval | None:
    if (known := static(offset)) is not None:
        return (known, known) if abs(known) <= _REACH else None
    below, above = _excess(-offset), _excess(offset)
    return None if below is None or above is None else (-below, above)


class _Touches:
    """Finds the touches of a nest over rows. Near one end an index may go to the other, as with `np.roll`."""

    def __init__(self, grid: Grid, nest: Op, own: set[Var]) -> None:
        sweep = grid.sweeps[nest]
        self.grid, self.own, self.counter = grid, own, counter(sweep.loop)
        self.statement, self.position = Statement([nest], sweep), sweep.position(self.counter)
        self.overhang = sweep.overhang(grid.rows) if sweep.stride == 1 else None
        self.visit(nest.body, None)
        self.statement.touches = list(dict.fromkeys(self.statement.touches))

    def visit(self, region: Region, depth: int | None) -> None:
        """With a `depth`, the region runs only at positions that are so near to an end."""
        for op in region.ops:
            for access in op.kind.accesses(op):
                if self.grid.field_of(access.array) and buffer_of(access.array) not in self.own:
                    row = self.grid.row(access)
                    reaches = [Reach.ANY] if row is None else self.reaches(row, depth)
                    self.statement.touches += [Touch(access.array, reach, access.writes) for reach in reaches]
            for inner in op.regions:
                is_otherwise = op.kind is ops.IF and inner is op.regions[1] and depth is None
                self.visit(inner, self.edge_test(op.operands[0]) if is_otherwise else depth)

    def reaches(self, row: Value, depth: int | None) -> list[Interval | Reach]:
        for variable in row.variables() if depth is None else ():
            op = producer(variable, ops.SELECT) or producer(variable, ops.IF)
            if op and (tested := self.edge_test(op.operands[0])) is not None:
                usual, rare = (row.substitute({variable: x}) for x in _cases(variable))
                return self.reaches(usual, None) + self.reaches(rare, tested)
        if near := _near(row - self.position):
            return [near]
        if depth is None or (slack := self.slack(row)) is None:
            return [Reach.ANY]
        self.statement.edge_rows = max(self.statement.edge_rows, depth + slack + 1)
        return [Reach.EDGES]

    def in_positions(self, value: Value) -> tuple[int | None, Value]:
        """The value as a multiple of the position, and the rest."""
        slope = value.static_slope(self.counter)
        return slope, value - self.position * (slope or 0)

    def edge_test(self, condition: Value) -> int | None:
        """If the condition holds at all positions that are some way from both ends, how far that is."""
        hint = producer(condition, ops.LIKELY)
        margins, depths = margins_of(hint.operands[0] if hint else condition), [self.overhang]
        for slope, rest in map(self.in_positions, margins):
            depths.append(_excess(-rest) if slope == 1 else _excess(self.grid.rows - rest) if slope == -1 else None)
        return max(filter(None, depths), default=0) if margins and None not in depths else None

    def slack(self, row: Value) -> int | None:
        """For a row that is near an end whenever the position is, how much further from it that may be."""
        for variable in (x for x in row.variables() if x in self.own and x is not self.counter):
            op, cases, extra = variable.owner, _cases(variable), 0
            if op and op.kind.name == "remainder" and (gap := _near(op.operands[1] - self.grid.rows)):
                cases, extra = op.operands[:1], 4 * max(-gap[0], gap[1])  # for each time that it may go round
            slacks = [self.slack(row.substitute({variable: case})) for case in cases]
            is_unit = row.static_slope(variable) in (1, -1)
            return max(filter(None, slacks), default=0) + extra if is_unit and slacks and None not in slacks else None
        slope, rest = self.in_positions(row)
        gaps = [max(map(abs, interval(rest - self.grid.rows * turns))) for turns in range(-2, 3)]
        return min(gaps) if slope in (-1, 0, 1) and min(gaps) <= _REACH else None


def _cases(variable: Var) -> Sequence[Value]:
    """The values of which the variable is one, if it is a choice."""
    if producer(variable, ops.IF):
        return sources(variable)
    op = variable.owner
    return op.kind.choices(op) if op else ()
