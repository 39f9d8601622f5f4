"""Whether a time loop can be tiled across its steps, and how its statements must then trail each other."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, sources
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.ops import Effects
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.types import ArrayType, ScalarType
from jitcore.ir.values import FALSE, Value, Var
from jitcore.passes.analysis.loops import defined_in
from jitcore.passes.cpu.time_loops.statements import Grid, Statement, distances, group_ops
from jitcore.passes.options import Options

_MAX_STATEMENTS = 48
_MAX_SLOPE = 24  # rows a step, or whole vectors on a line
_MAX_AGE = 4  # steps for which an array that one of them makes may stay in use


class Skew(NamedTuple):
    """In step `t`, a statement stays `t * slope + insets[statement]` rows away from one end of a tile."""

    slope: int
    insets: dict[Statement, int]


@dataclass
class Plan:
    grid: Grid
    statements: list[Statement]
    exits: set[Op]  # the checks, and the branches that leave the function. They do not depend on any field.
    buffers: dict[Op, int]  # for each `alloc`, how many of its arrays may be in use at once
    top: Skew
    bottom: Skew


class _Conflict(NamedTuple):
    earlier: Statement
    later: Statement
    steps: int  # between them
    distances: list[int]


class Coupled(Exception):
    """Every row of a step may have to wait for every row of the one before."""


def _require(condition: object) -> None:
    if not condition:
        raise Coupled


def plan_tiles(loop: Op, aliases: Aliases, options: Options) -> Plan:
    step = _Step(loop, aliases)
    grid = Grid(loop, [group[0] for group in step.groups if [x.kind for x in group] == [ops.FORALL]], step.field_of)
    _require(grid.sweeps and len(step.groups) <= _MAX_STATEMENTS)
    statements, unit = list(filter(None, map(grid.statement, step.groups))), grid.unit(options)
    _require(len(statements) == len(step.groups))
    conflicts = list(_conflicts(statements, step, aliases))
    top, bottom = (_least_skew(statements, conflicts, unit, sign) for sign in (-1, 1))
    return Plan(grid, statements, step.exits, {op: step.lifetime(op.result) + 1 for op in step.allocs}, top, bottom)


def _conflicts(statements: list[Statement], step: _Step, aliases: Aliases) -> Iterator[_Conflict]:
    """Within a step, and from one to the next. No slope is negative, so those that span more steps follow."""
    for (k, earlier), (m, later) in itertools.product(enumerate(statements), repeat=2):
        for steps in (0, 1) if k < m else (1,):
            found = distances(earlier, later, step.are_one_field if steps else aliases.may_alias)
            _require(found is not None)
            if found:
                yield _Conflict(earlier, later, steps, found)


def _least_skew(statements: list[Statement], conflicts: list[_Conflict], unit: int, sign: int) -> Skew:
    """The insets are the longest paths through the conflicts, by Bellman and Ford.

    Too small a slope leaves a positive cycle. `sign` is that of the direction in which the tile's end lies.
    """
    lags = [-(-max(sign * x for x in conflict.distances) // unit) * unit for conflict in conflicts]
    for slope in range(0, _MAX_SLOPE * unit + 1, unit):
        insets = dict.fromkeys(statements, 0)
        for _ in range(len(statements) + 1):
            before = dict(insets)
            for (earlier, later, steps, _), lag in zip(conflicts, lags, strict=True):
                insets[later] = max(insets[later], insets[earlier] + lag - steps * slope)
            if insets == before:
                return Skew(slope, insets)
    raise Coupled


def leaving_arm(op: Op) -> int | None:
    """For an `if` that either does nothing or ends the call, the number of the branch that ends it."""
    for k, arm in enumerate(op.regions if op.kind is ops.IF and not op.results else ()):
        ends = any(x.kind is ops.RETURN or (x.kind is ops.CHECK and x.operands[0] == FALSE) for x in arm.ops)
        if ends and not op.regions[1 - k].ops:
            return k
    return None


class _Step:
    """The body of a time loop, sorted into statements and the control that is the same for every row."""

    def __init__(self, loop: Op, aliases: Aliases) -> None:
        self.loop, self.inside = loop, defined_in(loop)
        self.groups: list[list[Op]] = []
        self.exits: set[Op] = set()
        self.allocs: list[Op] = []
        self.flows: dict[Value, list[Var]] = defaultdict(list)  # the names that each array gets next
        self.leaders: dict[Value, Var] = {}
        control = list(self.control(loop.body))
        for op in (loop, *(op for op in control if op.kind is ops.IF and op not in self.exits)):
            self.note_flows(op)
        work = [x for op in control if op not in self.exits for x in ([op] if op.kind is ops.IF else op.walk())]
        self.fields = {self.leader(x.array) for op in work for x in op.kind.accesses(op) if x.writes}
        outer = [x for x in loop.free_variables() if isinstance(x.type, ArrayType)]
        for a, b in itertools.combinations(outer, 2):
            _require(not (self.field_of(a) or self.field_of(b)) or not aliases.may_alias(a, b))
        self.sort(loop.body)

    def control(self, region: Region) -> Iterator[Op]:
        """The ops of the step and of its branches."""
        for op in region.ops:
            yield op
            if op.kind is ops.CHECK or leaving_arm(op) is not None:
                self.exits.add(op)
            elif op.kind is ops.IF:
                for arm in op.regions:
                    yield from self.control(arm)

    # Arrays

    def note_flows(self, op: Op) -> None:
        for name in (x for x in op.kind.carried(op) or op.results if not isinstance(x.type, ScalarType)):
            _require(isinstance(name.type, ArrayType) and self.inside.isdisjoint(name.type.variables))
            for source in sources(name):
                _require(source.type == name.type)
                self.leaders[self.leader(source)] = self.leader(name)
            for source in self.continuing(name):
                self.flows[source].append(name)

    def continuing(self, name: Var) -> list[Value]:
        """The sources of a name, without those from a branch after which the loop ends."""
        test = self.loop.body.yields[-1] if self.loop.kind is ops.LOOP else FALSE
        if isinstance(test, Var) and producer(test, ops.IF) and test.owner is name.owner:
            return [
                x
                for x, again in zip(sources(name), sources(test), strict=True)
                if again != FALSE or x not in self.loop.body.args
            ]
        return sources(name)

    def leader(self, array: Value) -> Var:
        """One name for all that may hold the same buffer in some step."""
        while self.leaders.get(array, array) is not array:
            array = self.leaders[array]
        assert isinstance(array, Var)
        return array

    def field_of(self, array: Value) -> Var | None:
        return leader if (leader := self.leader(array)) in self.fields else None

    def are_one_field(self, a: Value, b: Value) -> bool:
        return self.leader(a) is self.leader(b)

    def lifetime(self, array: Var, age: int = 0) -> int:
        """In how many later steps the array may still have a name."""
        _require(age <= _MAX_AGE)
        return max((self.lifetime(x, age + (x.owner is self.loop)) for x in self.flows[array]), default=age)

    # Ops

    def is_statement(self, op: Op) -> bool:
        if op in self.exits or op.kind is ops.PUBLISH or self.is_branch(op):
            return False
        return any(x.kind.is_loop or any(self.field_of(y.array) for y in x.kind.accesses(x)) for x in op.walk())

    def is_branch(self, op: Op) -> bool:
        """Whether it is an `if` around statements, and not a part of one."""
        if op.kind is not ops.IF or op in self.exits:
            return False
        has_arrays = not all(inner.gives_scalars for inner in op.walk())
        return has_arrays or any(x.kind is ops.FORALL or x in self.exits for x in op.walk())

    def sort(self, region: Region) -> None:
        groups = {group[-1]: group for group in group_ops(region.ops, self.is_statement)}
        members = {op for group in groups.values() for op in group}
        control = [op for op in region.ops if op not in members]
        _require(_results(members).isdisjoint(x for op in control for x in op.free_variables()))
        _require(_results(members).isdisjoint(x for value in region.yields for x in value.variables()))
        has_begun = has_written = False  # of a statement that is not over, and will run as a whole where it ends
        for op in region.ops:
            if op in members:
                self.check_member(op)
                has_begun = op not in groups
                has_written = has_begun and (has_written or bool(ops.effects_of(op) & Effects.WRITES))
                self.groups += [groups[op]] if op in groups else []
                _require(op.kind is not ops.FORALL or not op.results)
            elif op in self.exits:
                _require(not has_written)
            elif self.is_branch(op):
                _require(not has_begun)
                for arm in op.regions:
                    self.sort(arm)
            else:
                self.check_control(op)

    @staticmethod
    def check_member(op: Op) -> None:
        _require(not ops.may_raise(op) and not ops.needs_calling_thread(op))
        for inner in op.walk():
            is_scratch = inner.kind is ops.ALLOC and inner is not op
            _require(is_scratch or inner.gives_scalars)
            _require(inner.kind is not ops.KERNEL and all(x.at is not None for x in inner.kind.accesses(inner)))

    def check_control(self, op: Op) -> None:
        if op.kind is ops.ALLOC:
            type = op.result.array
            _require(self.inside.isdisjoint(type.variables) and all(interval(n)[0] >= 0 for n in type.shape))
            self.allocs.append(op)
        elif op.kind is ops.PUBLISH:  # an array that Python is left with must not be one that a later step reuses
            made = [x for x in op.operands if x in self.inside and isinstance(x.type, ArrayType)]
            _require(not made or (op in self.loop.body.ops and all(x in self.loop.body.yields for x in made)))
        else:
            _require(all(isinstance(x.kind, Pure) or x.kind in (ops.LOAD, ops.IF) for x in op.walk()))


def _results(sequence: Iterable[Op]) -> set[Var]:
    return {x for op in sequence for x in op.results}
