"""One partition for the statements of a step: each band of rows goes through several of them on one thread."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from jitcore.ir import combiners, ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import fuse
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value, Var
from jitcore.passes.analysis.dependence import written_by
from jitcore.passes.cpu.time_loops.bands import FAR, Band, run_in_band
from jitcore.passes.cpu.time_loops.statements import Grid, Statement, distances, edge_height, group_ops
from jitcore.passes.cpu.time_loops.steps import arms_of, nests_of, time_loops
from jitcore.passes.options import Options

_MAX_STATEMENTS = 24
_LEAST_THRESHOLDS = 4  # of work, before it is vectorised: statements with less stay on one thread anyway
_LEAST_BANDS = 4


@dataclass
class _Run:
    grid: Grid
    lags: dict[Statement, int] = field(default_factory=dict)  # by how many rows each trails the bounds of a band


def join_statements(function: Function, options: Options) -> Function:
    """For time loops that cannot be tiled, such as those with a test of convergence.

    Sweeps over slightly different rows, boundary conditions and reductions then need no barrier between them, and
    none takes its data to the calling thread. Bands depend on extents alone, so the bits of a reduction do too.
    """
    aliases, runs = Aliases(function), dict[Op, _Run]()
    for loop in time_loops(function.body):
        for run in _Planner(loop, aliases, options).runs():
            runs |= {op: run for statement in run.lags for op in statement.ops}
    return _Joiner(runs, options).run(function)


class _Planner:
    def __init__(self, loop: Op, aliases: Aliases, options: Options) -> None:
        self.loop, self.aliases, self.options, self.written = loop, aliases, options, written_by([loop])
        self.grid = Grid(loop, list(filter(_can_move, nests_of(loop))), self.field_of)

    def field_of(self, array: Value) -> Var | None:
        assert isinstance(array, Var)
        return array if any(self.aliases.may_alias(array, other) for other in self.written) else None

    def is_statement(self, op: Op) -> bool:
        return bool(op.regions) or any(self.field_of(access.array) for access in op.kind.accesses(op))

    def runs(self) -> Iterator[_Run]:
        for region in arms_of(self.loop.body) if self.grid.sweeps else ():
            yield from filter(self.pays, self.runs_in(region))

    def runs_in(self, region: Region) -> Iterator[_Run]:
        """Each runs where its last op stood, so what stands between its ops must not depend on them."""
        for stretch, used_later in _stretches(region):
            run = _Run(self.grid)
            for group in group_ops(stretch, self.is_statement):
                statement = self.grid.statement(group)
                escapes = not used_later.isdisjoint(x for op in group for x in op.results)
                if statement and not statement.sweep and escapes:
                    statement = None
                if not statement or not self.add(run, statement):
                    yield run
                    run = _Run(self.grid, {statement: 0} if statement else {})
            yield run

    def add(self, run: _Run, statement: Statement) -> bool:
        """Whether the statement meets those of the run only within a band."""
        lags = set()
        for earlier, lag in run.lags.items():
            pairs = ((a, b) for a in earlier.touches for b in statement.touches if a.writes or b.writes)
            if any(a.array is not b.array and self.aliases.may_alias(a.array, b.array) for a, b in pairs):
                return False
            if (found := distances(earlier, statement, self.aliases.may_alias)) is None:
                return False
            lags |= {lag + distance for distance in found}
        if len(lags) > 1 or len(run.lags) == _MAX_STATEMENTS:
            return False
        run.lags[statement] = max(lags, default=0)
        return True

    def pays(self, run: _Run) -> bool:
        statements, grid = list(run.lags), self.grid
        if len(statements) < 2 or interval(grid.rows)[1] < _LEAST_BANDS * edge_height(statements):
            return False
        most = interval(grid.rows * grid.row_work(statements))[1]
        return most >= _LEAST_THRESHOLDS * self.options.thread_threshold


def _can_move(op: Op) -> bool:
    """Whether the op may run in any band, or before the statements around it."""
    if op.kind is ops.KERNEL or ops.may_raise(op) or ops.needs_calling_thread(op):
        return False
    if op.regions and not op.gives_scalars:
        return False
    # The first band has the last rows too, so a combiner that tells where it found something would be misled.
    is_unordered = len(list(combiners.groups(op.attrs.get("combine", ())))) == len(op.results)
    has_statements = op.kind is not ops.FORALL and any(x.kind.forms_kernel for x in op.walk())
    is_plain = all(x.kind.moves_element or not x.kind.effects for x in op.walk())
    return is_plain and not has_statements and (op.kind is not ops.FORALL or is_unordered)


def _stretches(region: Region) -> Iterator[tuple[list[Op], set[Var]]]:
    """Ops that can move and do not use each other's reductions, each time with the variables that are used later."""
    cuts, start, totals = [], 0, set[Var]()
    for k, op in enumerate(region.ops):
        if not (movable := _can_move(op)) or not totals.isdisjoint(op.free_variables()):
            cuts.append((start, k))
            start, totals = k + (not movable), set()
        totals.update(op.results if op.kind is ops.FORALL else ())
    for first, end in (*cuts, (start, len(region.ops))):
        if any(op.kind is ops.FORALL for op in region.ops[first:end]):
            later = {x for op in region.ops[end:] for x in op.free_variables()}
            yield region.ops[first:end], later.union(*(value.variables() for value in region.yields))


class _Joiner(Replacer[_Run]):
    def __init__(self, runs: dict[Op, _Run], options: Options) -> None:
        super().__init__(runs)
        self.options = options

    def replace(self, op: Op, run: _Run) -> Sequence[Value]:
        statements = list(run.lags)
        if op is statements[-1].ops[-1]:
            self.b.loc = fuse(x.ops[-1].loc for x in statements)
            self.bind(
                [x for statement in statements if statement.sweep for x in statement.ops[0].results], self.build(run)
            )
        return self.values(op.results)

    def build(self, run: _Run) -> Sequence[Value]:
        b, grid, statements, unit = self.b, run.grid, list(run.lags), run.grid.unit(self.options)
        rows, row_work = self.values([grid.rows, grid.row_work(statements)])
        fitting = b.apply("floor_divide", self.options.thread_threshold, b.apply("maximum", row_work, 1))
        height = b.ceil_divide(b.clamp(fitting, 1, self.options.band_rows), unit) * unit
        # The first band has the edges, and half of the usual number of rows at each end if that is more.
        least = edge_height(statements) + max(map(abs, run.lags.values()))
        edge = b.ceil_divide(b.apply("maximum", b.apply("floor_divide", height, 2), least), unit) * unit

        def band(k: Value) -> list[Value]:
            has_edges, totals = b.apply("equal", k, 0), list[Value]()
            first = b.select(has_edges, -FAR, edge + (k - 1) * height)
            end = b.select(has_edges, edge, b.apply("minimum", edge + k * height, rows - edge))
            for statement, lag in run.lags.items():
                totals += run_in_band(
                    self, statement, Band(first - lag, end - lag, has_edges, rows - edge - lag, height)
                )
            return totals

        names = [name for x in statements if x.sweep for name in x.ops[0].attrs.get("combine", ())]
        results = b.forall(0, b.ceil_divide(b.apply("maximum", rows - edge * 2, 0), height) + 1, band, names)
        b.region.ops[-1].attrs |= {key: x for key, x in statements[0].ops[0].attrs.items() if key == "apart"}
        b.region.ops[-1].attrs["tiles"] = "takes each band of rows through several statements"
        return results
