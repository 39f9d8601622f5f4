"""Which statements share a loop over tiles, which arrays become scratch, and how far each statement reaches."""

from __future__ import annotations

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, buffer_of
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.types import ArrayType
from jitcore.ir.values import ZERO, Interval, Value, Var, product
from jitcore.passes.analysis.dependence import Footprint
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.cpu.row_tiles.column_sums import Columns
from jitcore.passes.cpu.row_tiles.products import Product, Setting, stack_axes
from jitcore.passes.cpu.row_tiles.statements import MAX_REACH, Rows, Statement, Touch
from jitcore.passes.options import Options

_MAX_STATEMENTS = 12
_ROWS_PER_REPEAT = 8  # a tile has this many rows for each that its neighbour computes too
_MIN_TILES = 8  # with fewer, threads would have too little to share
_CACHED = 2  # arrays up to this multiple of a core's own cache are near enough: no row is worth repeating
_UNCACHED = 5 / 8  # and those above this share of the last level do not stay in any


@dataclass
class Plan:
    statements: list[Statement]
    stretch: Sequence[Op]  # from the first of them to the last
    before: list[Op]  # the ops from among the statements that run first, where a product stands for its allocation
    after: list[Op]
    halos: dict[Statement, Interval]  # how many rows a statement's tile begins and ends after the nominal one
    scratch: dict[Var, Touch]  # the axes that are cut, and the same for its rows
    row_bytes: Value
    options: Options
    insets: dict[Statement, Interval] = field(default_factory=dict)  # the rows at a tile's ends that wait for a seam
    seam: int = 0  # how far the rows of one seam, and those that they touch, can lie apart

    def height(self, b: Builder, row_bytes: Value) -> Value:
        repeated = max(self.seam, *(high - low for low, high in self.halos.values()))
        least = max(_ROWS_PER_REPEAT * repeated, *(statement.least_rows for statement in self.statements))
        multiple = min(max(statement.row_multiple for statement in self.statements), self.options.band_rows)
        # What the statements hand to each other takes half of the nearest cache.
        fitting = b.apply("floor_divide", self.options.machine.l1_bytes // 2, b.apply("maximum", row_bytes, 1))
        return b.ceil_divide(b.clamp(fitting, least, max(self.options.band_rows, self.seam)), multiple) * multiple


@dataclass
class _Late:
    """What is not done until the last tile is. Most ops are pure, and those are not compared in pairs."""

    results: set[Var] = field(default_factory=set)
    impure: list[Footprint] = field(default_factory=list)

    def add(self, footprint: Footprint) -> None:
        self.results |= footprint.results
        self.impure += [footprint] * (not footprint.is_pure)

    def holds_up(self, footprint: Footprint, aliases: Aliases) -> bool:
        if not footprint.uses.isdisjoint(self.results):
            return True
        return not footprint.is_pure and any(footprint.must_follow(other, aliases) for other in reversed(self.impure))


class Planner:
    def __init__(self, function: Function, options: Options) -> None:
        self.aliases, self.usage, self.options = Aliases(function), Usage(function), options
        self.footprints: dict[Op, Footprint] = {}

    def plans(self, region: Region, setting: Setting) -> Iterator[Plan]:
        """Each covers a stretch of the region, and no two overlap."""

        def statements(level: int) -> dict[Op, Statement]:
            return {op: statement for op in region.ops if (statement := self.statement(op, level, setting))}

        outermost, start = statements(0), 0
        deeper = {len(stack_axes(op)) for op in region.ops if op.kind is ops.MATMUL and op not in outermost}
        levels = [outermost, *map(statements, sorted(deeper - {0}))]
        positions = {op: k for k, op in enumerate(region.ops)}
        for op, position in positions.items():
            if position >= start and (candidates := [_from(op, level) for level in levels if op in level]):
                found = (self.longest_plan(statements, region, positions) for statements in candidates)
                if plan := max(filter(None, found), key=lambda plan: len(plan.statements), default=None):
                    start = positions[plan.statements[-1].op] + 1
                    yield plan

    def longest_plan(self, candidates: Sequence[Statement], region: Region, positions: dict[Op, int]) -> Plan | None:
        linked = _connected(candidates)

        def stretch(count: int) -> list[Op]:
            return region.ops[positions[linked[0].op] : positions[linked[count - 1].op] + 1]

        # Whether a statement can join depends only on what comes before it, so one look finds where a plan may end.
        joined = self.arrange(linked, stretch(len(linked)))[0]
        counts = [linked.index(statement) + 1 for statement in reversed(joined)]
        for make, count in itertools.product((self.plan, self.seamed_plan), counts):
            if plan := make(linked[:count], stretch(count), region):
                return plan
        return None

    def statement(self, op: Op, level: int, setting: Setting) -> Statement | None:
        """`level` counts the loops around its rows."""
        if op.kind is ops.MATMUL:
            return Product.of(op, level, setting)
        if op.kind is not ops.FORALL or ops.may_raise(op):
            return None
        columns = Columns.of(op)
        return (None if level else columns) if columns else Rows.of(op, level)

    def plan(self, linked: Sequence[Statement], stretch: Sequence[Op], region: Region) -> Plan | None:
        if len(linked) == 1 and not (isinstance(linked[0], Product) and linked[0].is_small):
            return None
        statements, before, after = self.arrange(linked, stretch)
        if statements[-1] is not linked[-1] or len(_connected(statements)) < len(statements):
            return None
        touches = _by_array(statements)
        tiled = set[Op]().union(*(statement.tiled for statement in statements))
        private = {array for array, found in touches.items() if self.is_private(array, found, tiled, region)}
        if (halos := self.halos(statements, private)) is None:
            return None
        scratch = {array: _extent(found, halos) for array, found in touches.items() if array in private}
        has_product = any(isinstance(statement, Product) for statement in statements)
        kept = [found[0][1] for found in touches.values() if has_product or len({s for s, _ in found}) > 1]
        plan = Plan(statements, stretch, before, after, halos, scratch, _row_bytes(kept), self.options)
        return plan if has_product or (not statements[0].stack and self.pays(plan)) else None

    def seamed_plan(self, linked: Sequence[Statement], stretch: Sequence[Op], region: Region) -> Plan | None:
        """It saves only trips to memory, so the arrays must be known to outgrow the caches."""
        row_bytes = _row_bytes(found[0][1] for found in _by_array(linked).values())
        uncached = self.options.at_scale(int(self.options.machine.l3_bytes * _UNCACHED))
        are_plain = all(isinstance(s, Rows) and not (s.op.results or s.stack) for s in linked)
        if len(linked) == 1 or not are_plain or interval(linked[0].rows * row_bytes)[0] < uncached:
            return None
        statements, before, after = self.arrange(linked, stretch)
        if statements != linked:
            return None
        halos, (insets, seam) = dict.fromkeys(statements, (0, 0)), self.insets(statements)
        plan = Plan(statements, stretch, before, after, halos, {}, row_bytes, self.options, insets, seam)
        return plan if seam and _has_enough_tiles(plan) else None

    def insets(self, statements: Sequence[Statement]) -> tuple[dict[Statement, Interval], int]:
        """A row waits for a seam if it conflicts with an earlier statement's row that waits, or is another tile's."""
        insets, furthest = dict.fromkeys(statements, (0, 0)), 0
        for earlier, later in itertools.combinations(statements, 2):
            for low, high in itertools.starmap(_distances, self.conflicts(earlier, later)):
                (top, bottom), (their_top, their_bottom) = insets[later], insets[earlier]
                insets[later] = max(top, their_top - low), max(bottom, their_bottom + high)
                furthest = max(furthest, -low, high)
        tops, bottoms = zip(*insets.values(), strict=True)
        return insets, max(tops) + max(bottoms) + furthest

    def pays(self, plan: Plan) -> bool:
        if not _has_enough_tiles(plan):
            return False
        if any(isinstance(statement, Columns) for statement in plan.statements):
            return True
        most_bytes = interval(plan.statements[-1].rows * plan.row_bytes)[1]
        return bool(plan.scratch) and most_bytes >= self.options.at_scale(self.options.machine.l2_bytes * _CACHED)

    def arrange(self, linked: Sequence[Statement], stretch: Sequence[Op]) -> tuple[list[Statement], list[Op], list[Op]]:
        """The statements that can run together, and the ops that must run before and after them."""
        statements, before, after = list[Statement](), list[Op](), list[Op]()
        candidates = {statement.op: statement for statement in linked}
        late = _Late()
        for op in stretch:
            footprint, statement = self.footprint(op), candidates.get(op)
            waits = late.holds_up(footprint, self.aliases)
            if statement and not waits and all(self.can_follow(statement, earlier) for earlier in statements):
                statements.append(statement)
                before += [op] * isinstance(statement, Product)
                if isinstance(statement, Columns):
                    late.add(footprint)
            elif (
                waits
                or _passes_on(op, statements)
                or any(footprint.must_follow(self.in_tiles(s), self.aliases) for s in statements)
            ):
                after.append(op)
                late.add(footprint)
            else:
                before.append(op)
        return statements, before, after

    def footprint(self, op: Op) -> Footprint:
        if op not in self.footprints:
            self.footprints[op] = Footprint.of(op, self.aliases)
        return self.footprints[op]

    def in_tiles(self, statement: Statement) -> Footprint:
        """A product's result is allocated first, so that others may name it before it is written."""
        footprint = self.footprint(statement.op)
        if not isinstance(statement, Product):
            return footprint
        return dataclasses.replace(footprint, results=set(), writes={statement.op.result})

    def can_follow(self, later: Statement, earlier: Statement) -> bool:
        if not self.footprint(later.op).uses.isdisjoint(self.in_tiles(earlier).results):
            return False
        return all(_are_neighbours(a, b) for a, b in self.conflicts(earlier, later))

    def conflicts(self, earlier: Statement, later: Statement) -> Iterator[tuple[Touch, Touch]]:
        for a, b in itertools.product(earlier.touches, later.touches):
            if (a.access.writes or b.access.writes) and self.aliases.may_alias(a.access.array, b.access.array):
                yield a, b

    def is_private(
        self, array: Var, touches: Sequence[tuple[Statement, Touch]], tiled: set[Op], region: Region
    ) -> bool:
        """Whether the array is made here, and nothing but the tiles ever uses it."""
        if array.owner not in tiled and (array.owner not in region.ops or array.owner.kind is not ops.ALLOC):
            return False
        alike = all(touch.access.array is array and _are_neighbours(touch, touches[0][1]) for _, touch in touches)
        return alike and array not in self.usage.escaping and tiled.issuperset(self.usage.users[array])

    def halos(self, statements: Sequence[Statement], private: set[Var]) -> dict[Statement, Interval] | None:
        """None if tiles would have to wait for each other, as they do where an update in place reads its neighbours."""
        halos = dict.fromkeys(statements, (0, 0))
        exact = {s for s in statements if any(t.access.writes and t.access.array not in private for t in s.touches)}
        for later, earlier in itertools.combinations(statements[::-1], 2):
            for a, b in self.conflicts(earlier, later):
                low, high = _distances(a, b)
                if a.access.array not in private:
                    exact |= {earlier, later}
                    if (low, high) != (0, 0):
                        return None
                elif a.access.writes and not b.access.writes:
                    halos[earlier] = _hull([halos[earlier], (halos[later][0] + low, halos[later][1] + high)])
        for statement, (low, high) in halos.items():
            if high - low > (MAX_REACH if statement.is_repeatable and statement not in exact else 0):
                return None
        return halos


def _passes_on(op: Op, statements: Sequence[Statement]) -> bool:
    """Whether the op, which is more than a view, names a product. Which array that is may depend on the version."""
    products = {statement.op.result for statement in statements if isinstance(statement, Product)}
    if not products or op.kind.alias is ops.Alias.VIEW:
        return False
    return any(isinstance(x.type, ArrayType) and buffer_of(x) in products for x in op.free_variables())


def _has_enough_tiles(plan: Plan) -> bool:
    height = plan.height(Builder(Region()), plan.row_bytes)
    return interval(plan.statements[-1].rows)[1] >= _MIN_TILES * interval(height)[0]


def _distances(earlier: Touch, later: Touch) -> Interval:
    """Where the two meet, the earlier statement's row minus the later one's."""
    return later.reach[0] - earlier.reach[1], later.reach[1] - earlier.reach[0]


def _are_neighbours(a: Touch, b: Touch) -> bool:
    return a.access.array is b.access.array and a.axis is not None and (a.axis, a.leading) == (b.axis, b.leading)


def _from(first: Op, statements: dict[Op, Statement]) -> list[Statement]:
    """As many as one plan may have, beginning with the op's."""
    following = itertools.dropwhile(lambda statement: statement.op is not first, statements.values())
    return list(itertools.islice(following, _MAX_STATEMENTS))


def _connected(statements: Sequence[Statement]) -> list[Statement]:
    """The first statement, and those that are linked with it by walking along the rows of one array."""
    walked = {s: {(s.stack, t.access.array, t.axis) for t in s.touches if t.axis is not None} for s in statements}
    found, pending = {statements[0]}, [statements[0]]
    while pending:
        ours = walked[pending.pop()]
        new = [
            statement for statement in statements if statement not in found and not ours.isdisjoint(walked[statement])
        ]
        found.update(new)
        pending += new
    return [statement for statement in statements if statement in found]


def _by_array(statements: Sequence[Statement]) -> dict[Var, list[tuple[Statement, Touch]]]:
    touches = defaultdict(list)
    for statement in statements:
        for touch in statement.touches:
            touches[buffer_of(touch.access.array)].append((statement, touch))
    return touches


def _hull(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return min(lows), max(highs)


def _extent(touches: Sequence[tuple[Statement, Touch]], halos: dict[Statement, Interval]) -> Touch:
    reach = _hull((halos[s][0] + touch.reach[0], halos[s][1] + touch.reach[1]) for s, touch in touches)
    return touches[0][1]._replace(reach=reach)


def _row_bytes(touches: Iterable[Touch]) -> Value:
    total = ZERO
    for access, axis, _, leading in touches:
        if axis is not None:
            type = access.array.array
            inner = type.order[type.order.index(axis) + 1 :]
            total += product(type.shape[k] for k in inner if k not in leading) * type.element.dtype.itemsize
    return total
