"""Time tiling: a band of rows goes through several steps while it is in the cache, and on one thread.

For each block of steps the rows are cut into tiles. A tile narrows from step to step, by the rows that depend on its
neighbours. A second phase fills in the seams between the tiles, which widen. So threads meet twice in a block, and
not after each statement. The first seam joins the two ends, and does all that happens at the edges.

    step 3    s s s . . . . s s s s s s . . . . s s s
    step 2    s s . . . . . . s s s s . . . . . . s s
    step 1    s . . . . . . . . s s . . . . . . . . s      rows of two tiles (.) and two seams (s)

A tile runs as a wavefront: a few rows go through all the steps, each step trailing the one before, then the next few.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.scalar import THREAD_COUNT
from jitcore.ir.rewriter import Replacer, Rewriter
from jitcore.ir.types import BOOL, I64
from jitcore.ir.values import ONE, TRUE, ZERO, Value, Var, const
from jitcore.passes.analysis.loops import is_counted, trip_count
from jitcore.passes.cpu.time_loops.bands import FAR, Band, run_in_band
from jitcore.passes.cpu.time_loops.carrier import Carrier
from jitcore.passes.cpu.time_loops.skew import Coupled, Plan, leaving_arm, plan_tiles
from jitcore.passes.cpu.time_loops.statements import Statement, edge_height
from jitcore.passes.cpu.time_loops.steps import time_loops
from jitcore.passes.options import Options
from jitcore.passes.schedule.transform import iterations
from jitcore.passes.simplify.dce import dce

_LEAST_STEPS = 6  # in a block, even if long rows then stay only in the last cache
_MOST_STEPS = 64
_WAVE_ROWS = 8  # that a wave has if the second cache allows, for the sake of statements on single columns
_SHORT_LOOP = 3  # steps
_ROWS_PER_HALO_ROW = 8  # a row takes about this much longer to reach another core than to compute
_TILE_THRESHOLDS = 16  # the least work of a tile in a full block, before it is vectorised, in thread thresholds
_TILES_PER_SEAM = 16  # a thread gets more than one tile, to even out the load, if they are this much taller than a seam
_MOST_TILES = 8  # for each thread


def tile_time(function: Function, options: Options) -> Function:
    """Each element is computed once, from the same operands as before, so no result depends on the tiles."""
    aliases = Aliases(function)
    plans = {loop: plan for loop in time_loops(function.body) if (plan := _plan(loop, aliases, options))}
    return dce(_Tiler(plans, options).run(function), options) if plans else function


def _plan(op: Op, aliases: Aliases, options: Options) -> Plan | None:
    if is_counted(op) and (interval(trip_count(op))[1] < _SHORT_LOOP or "reduces" in op.attrs):
        return None
    with contextlib.suppress(Coupled):
        plan = plan_tiles(op, aliases, options)
        if interval(plan.grid.rows * plan.grid.row_bytes(plan.statements))[1] > _least_bytes(options):
            return plan
    return None


def _least_bytes(options: Options) -> int:
    return options.at_scale(2 * options.machine.l1_bytes)


class _Tiler(Replacer[Plan]):
    def __init__(self, plans: dict[Op, Plan], options: Options) -> None:
        super().__init__(plans)
        self.options = options

    def replace(self, loop: Op, plan: Plan) -> Sequence[Value]:
        return _Blocks(self, loop, plan, _Tiles(self, plan, self.options)).build()


class _Tiles:
    """The sizes, which are worked out before the loop."""

    def __init__(self, copier: Rewriter, plan: Plan, options: Options) -> None:
        b, grid, machine = copier.b, plan.grid, options.machine
        self.b, self.unit = b, grid.unit(options)
        self.slope = plan.top.slope + plan.bottom.slope
        inset = max(plan.top.insets[x] + plan.bottom.insets[x] for x in plan.statements) + self.unit - 1
        rows, row_work = copier.values([grid.rows, grid.row_work(plan.statements)])
        row_bytes = b.apply("maximum", copier.value(grid.row_bytes(plan.statements)), 1)
        # Where everything about fits the nearest cache, there are no tiles, and the one seam has all the rows.
        self.is_cut = b.apply("greater", rows, self.divide(const(_least_bytes(options)), row_bytes))
        self.edge = const(-(-edge_height(plan.statements) // self.unit) * self.unit)
        self.span = b.apply("maximum", rows - self.edge * 2, 0)

        near, far = (self.divide(const(size), row_bytes) for size in (machine.l1_bytes * 3 // 4, machine.l2_bytes // 4))
        wave = b.apply("maximum", near, b.apply("minimum", far, _WAVE_ROWS))
        self.wave = self.whole(b.clamp(wave, self.unit, options.band_rows))
        cached = self.divide(const(machine.l2_bytes // 2 // max(plan.bottom.slope, 1)), row_bytes)
        steps = b.clamp(cached, _LEAST_STEPS, _MOST_STEPS)

        busy = self.divide(const(_TILE_THRESHOLDS * options.thread_threshold // _MOST_STEPS), row_work)
        least = b.apply("maximum", busy, inset + 1 + min(_ROWS_PER_HALO_ROW, options.band_rows) * self.slope)
        threads = b.emit(THREAD_COUNT, types=[I64]).result
        roomy = b.apply("maximum", steps * (_TILES_PER_SEAM * self.slope), least * _TILES_PER_SEAM)
        each = b.clamp(self.divide(self.divide(self.span, threads), roomy), 1, _MOST_TILES)
        most = threads * b.select(b.apply("equal", threads, 1), ONE, each)
        self.count = b.clamp(self.divide(self.span, least), 1, most)
        height = self.divide(self.span, self.count)
        self.waves = b.ceil_divide(height + self.unit, self.wave)

        # A tile must not narrow to less than nothing, or else the seams on its two sides would meet.
        fitting = b.clamp(self.divide(height - inset, const(self.slope)) + 1, 1, steps) if self.slope else steps
        self.steps = b.select(self.is_cut, fitting, _MOST_STEPS)
        self.seam = b.select(self.is_cut, self.divide(self.steps * self.slope, const(2)) + inset + 1, rows)

    def divide(self, x: Value, y: Value) -> Value:
        return self.b.apply("floor_divide", x, self.b.apply("maximum", y, 1))

    def whole(self, rows: Value) -> Value:
        return self.divide(rows, const(self.unit)) * self.unit

    def cut(self, k: Value) -> Value:
        """Where tile `k` begins."""
        return self.edge + self.whole(self.divide(k * self.span, self.count))


class _Blocks(Carrier):
    """Builds the loop over blocks.

    Each tile and seam runs the block's control for itself, and stops where the call would end. Then the calling thread
    runs it once more without the statements, to carry values on to the next block, and to take such an exit.
    """

    def __init__(self, copier: Rewriter, loop: Op, plan: Plan, tiles: _Tiles) -> None:
        super().__init__(copier.b)
        self.mapping, self.loop, self.plan, self.tiles = copier.mapping, loop, plan, tiles
        self.members = {op: statement for statement in plan.statements for op in statement.ops}
        self.rings = {op: [Var(op.result.type) for _ in range(count)] for op, count in plan.buffers.items()}
        self.state = self.enter(loop) + [x for ring in self.rings.values() for x in ring]
        self.alive, self.again, self.time = Var(BOOL), Var(BOOL), Var(I64)  # the last counts the steps of a block
        self.band: Callable[[Statement], Band] | None = None  # set inside a tile or a seam
        self.bounds: list[Value] = []  # of the block's counter, in a `for`

    def build(self) -> list[Value]:
        b, loop, size = self.b, self.loop, self.tiles.steps
        for op, ring in self.rings.items():
            self.bind(ring, [self.copy(op)[0] for _ in ring])
        if loop.kind is ops.FOR:
            start, stop = self.values(loop.operands[:2])
            count = iterations(b, start, stop)

            def block(k: Value) -> None:
                first = start + k * size
                self.bounds = [first, b.apply("minimum", size, count - k * size)]
                self.block()

            self.count(ZERO, self.tiles.divide(b.apply("maximum", count, 0) - 1, size) + 1, self.state, block)
        else:
            self.repeat(self.state, self.block)
        b.region.ops[-1].attrs |= {key: x for key, x in loop.attrs.items() if key == "whole_steps"}
        return self.values(loop.kind.carried(loop))

    def block(self) -> Value:
        b, tiles, before = self.b, self.tiles, self.values(self.state)

        def phase(number: Value) -> None:
            is_seam = b.apply("equal", number, 1)
            waves, height = b.select(is_seam, ONE, tiles.waves), b.select(is_seam, tiles.seam, tiles.wave)
            count = b.select(tiles.is_cut, tiles.count, ONE)
            b.forall(0, count, lambda k: self.piece(k, is_seam, waves, height))
            b.region.ops[-1].attrs["tiles"] = "takes each tile of rows through several steps"

        b.serial(b.select(tiles.is_cut, ZERO, ONE), const(2), phase)
        self.bind(self.state, before)
        self.band = None
        return self.steps()

    def piece(self, k: Value, is_seam: Value, waves: Value, height: Value) -> None:
        """Tile `k`, or the seam above it."""
        b, tiles, plan = self.b, self.tiles, self.plan
        top, bottom = b.select(tiles.is_cut, tiles.cut(k), FAR), tiles.cut(k + 1)
        has_edges, resume = b.all([is_seam, b.apply("equal", k, 0)]), tiles.cut(tiles.count)
        floor, ceiling = b.select(is_seam, -FAR, top), b.select(is_seam, top, FAR)

        def wave(w: Value) -> None:
            front = b.select(has_edges, -FAR, top + w * tiles.wave)
            back = b.select(is_seam, FAR, b.apply("minimum", top + (w + 1) * tiles.wave, bottom))

            def band(statement: Statement) -> Band:
                t, alive = self.values([self.time, self.alive])
                down, up = (t * skew.slope + skew.insets[statement] for skew in (plan.top, plan.bottom))
                first, end = b.apply("maximum", floor + down, front - up), b.apply("minimum", ceiling + down, back - up)
                return Band(first, b.select(alive, end, -FAR), b.all([has_edges, alive]), resume - up, height)

            self.band = band
            self.steps()

        b.serial(0, waves, wave)

    def steps(self) -> Value:
        """The steps of one block. Gives whether a `loop` goes on after them."""
        b = self.b
        self.bind([self.alive, self.again, self.time], [TRUE, TRUE, ZERO])

        def step(*counter: Value) -> list[Value]:
            test = self.step(self.loop, *counter)
            for ring in self.rings.values():
                self.bind(ring, self.values(ring[1:] + ring[:1]))
            return test

        def counted(t: Value) -> None:
            self.bind([self.time], [t])
            step(self.bounds[0] + t)

        def tested() -> Value:
            (again,), time = step(), self.value(self.time) + 1
            self.bind([self.again, self.time], [again, time])
            return b.all([again, self.value(self.alive), b.apply("less", time, self.tiles.steps)])

        if self.loop.kind is ops.FOR:
            self.count(ZERO, self.bounds[1], self.state + self.liveness, counted)
        else:
            self.repeat([*self.state, *self.liveness, self.again, self.time], tested)
        return self.value(self.again)

    @property
    def liveness(self) -> list[Var]:
        return [self.alive] if self.band and self.plan.exits else []

    def visit(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op in self.rings:
            return self.values(self.rings[op][:1])
        if statement := self.members.get(op):
            if self.band and op is statement.ops[-1]:
                run_in_band(self, statement, self.band(statement))
            return op.results
        if not self.band:
            return self.copy(op)
        alive, b.loc = self.value(self.alive), self.loop.loc  # repeated control must not show in the kernel's name
        if op in self.plan.exits:
            condition = self.value(op.operands[0])
            stays = b.apply("logical_not", condition) if leaving_arm(op) == 0 else condition
            self.bind([self.alive], [b.all([alive, stays])])
            return []
        if op.kind is ops.IF:
            return self.choose(op, self.liveness)
        if op.kind is ops.LOAD:  # a check that has failed may have been the one for its index
            return b.branch(alive, lambda: self.copy(op), lambda: [const(0, op.result.scalar)])
        return [] if op.kind is ops.PUBLISH else self.copy(op)
