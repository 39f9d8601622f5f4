"""Loop distribution: undoes the fusion of a row's stages, where one group of threads for each row would be too few.

A row keeps one block at most, whose threads go along its outermost stages. That leaves the device idle if rows are few
and long, as when an image is normalised by channel, and it scatters the accesses of a stage that has rows of its own.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Replacer, Rewriter
from jitcore.ir.types import ScalarType
from jitcore.ir.values import FALSE, TRUE, Value, Var, dense, product
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import chain, defined_in
from jitcore.passes.gpu.mapping._access_patterns import runs_across, runs_along, varies_with
from jitcore.passes.gpu.mapping._launches import Space, count_of
from jitcore.passes.gpu.mapping._stages import (
    FEW_ROWS,
    LONG_ROW,
    has_fixed_bounds,
    leaves_device_idle,
    points_in,
    stages_of,
)
from jitcore.passes.gpu.placement._host_loops import on_the_host
from jitcore.passes.options import Options

_WIDE = 16  # elements of an inner row, from which neighbouring threads would share no cache line
_LARGE = 1 << 18  # elements in all, below which further launches cost more than scattered accesses
_MAX_TABLE = 1 << 28  # elements


@dataclass
class _Plan:
    loops: list[Op]
    pieces: list[list[Op]]  # each becomes a nest
    apart: set[Op]  # the stages that are pieces by themselves, and whose loops join those of the rows
    long_ones: list[Op]  # if only their length is the reason, those stages


def distribute_rows(function: Function, options: Options) -> Function:
    """Scratch arrays, and scalars that pass between the new nests, get an axis for the rows. Arithmetic is repeated."""
    aliases = Aliases(function)
    nests = (op for op in on_the_host(function.body) if op.kind is ops.FORALL)
    return _Distributor({nest: plan for nest in nests if (plan := _plan(nest, aliases))}).run(function)


def _plan(nest: Op, aliases: Aliases) -> _Plan | None:
    loops = chain(nest)
    body, inside = loops[-1].body, defined_in(nest)
    stages = [op for op in body.ops if op.kind is ops.FORALL and has_fixed_bounds(chain(op), inside)]
    deep = [stage for stage in stages if _has_rows(stage, loops, inside)]
    long_ones = [x for x in stages if not x.results and leaves_device_idle(count_of(loops), count_of(chain(x)))]
    if not (deep or long_ones) or not _can_distribute(loops, deep, inside):
        return None
    apart, written = {*deep, *long_ones}, written_by([nest])
    kept = [
        op
        for op in body.ops
        if not (isinstance(op.kind, Pure) or op.kind is ops.ALLOC)
        if op.kind is not ops.LOAD or aliases.may_any_alias(read_by([op]), written)
    ]
    pieces = [list(run) for _, run in itertools.groupby(kept, lambda op: op if op in apart else None)]
    return _Plan(loops, pieces, apart, [] if deep else long_ones)


def _has_rows(stage: Op, loops: Sequence[Op], inside: set[Var]) -> bool:
    """Whether each of its iterations walks along a stretch of memory that is its own."""
    own = chain(stage)
    return any(
        runs_along(access, chain(inner)[-1])
        and varies_with(access, own[-1])
        and (access.array in inside or any(varies_with(access, loop) for loop in loops))
        for inner in stages_of(own[-1].body)
        if (points_in(inner) or _WIDE) >= _WIDE and not runs_across(inner, own[-1])
        if interval(count_of([*loops, *own, *chain(inner)]))[1] >= _LARGE
        for access in accesses_in([inner])
    )


def _can_distribute(loops: Sequence[Op], deep: Sequence[Op], inside: set[Var]) -> bool:
    """Which error comes first must not change, and a nest that was built for one mapping stays as it is."""
    if ops.may_raise(loops[0]) or any("wants" in op.attrs for op in loops[0].walk()):
        return False
    sizes = [count_of(chain(stage)) for stage in deep if stage.results]
    for op in loops[-1].body.ops:
        if op.kind is ops.ALLOC and inside.isdisjoint(op.result.type.variables):
            sizes.append(product(op.result.array.shape))
        elif not op.gives_scalars:
            return False
    rows = count_of(loops)  # a few have their scratch all at once anyway
    return interval(rows)[1] <= FEW_ROWS or all(interval(rows * size)[1] <= _MAX_TABLE for size in sizes)


class _Distributor(Replacer[_Plan]):
    def replace(self, op: Op, plan: _Plan) -> Sequence[Value]:
        b, pays = self.b, FALSE if plan.long_ones else TRUE
        for stage in plan.long_ones:
            pays = b.apply("logical_or", pays, b.apply("greater_equal", self.value(count_of(chain(stage))), LONG_ROW))
        return b.branch(pays, _Pieces(self, plan).build, lambda: self.copy(op))


class _Pieces(Rewriter):
    def __init__(self, parent: Rewriter, plan: _Plan) -> None:
        super().__init__(parent.b, parent.mapping)
        self.plan, self.body = plan, plan.loops[-1].body
        self.rows, self.tables = Space(self, plan.loops), dict[Var, Value]()
        self.makers = {x: op for op in self.body.ops for x in op.results}

    def build(self) -> Sequence[Value]:
        b, plan = self.b, self.plan
        for array in (op.result for op in self.body.ops if op.kind is ops.ALLOC):
            type, outer = array.array.map(self.value), len(plan.loops)
            order = [*range(outer), *(outer + axis for axis in type.order)]
            self.tables[array] = b.alloc(dense(type.element, [*self.rows.extents, *type.shape], order))
        for piece in plan.pieces:
            b.loc = piece[0].loc
            results = [x for op in piece for x in op.results]
            compute = self.spread(*piece) if piece[0] in plan.apart else functools.partial(self.run_ops, piece)
            if results or piece[0] not in plan.apart:
                self.tables.update(zip(results, self.rows.tabulate(results, compute), strict=True))
        if not plan.loops[0].results:
            return []
        items = self.body.yields
        return self.rows.nest(lambda *_: self.run_ops([], items), plan.loops[0].attrs["combine"])

    def spread(self, stage: Op) -> Callable[[], Sequence[Value]]:
        """Run the stage's iterations for all rows. Gives a way to reduce the items of one row."""
        loops = chain(stage)
        space, body = Space(self, [*self.plan.loops, *loops]), loops[-1].body
        tables = space.tabulate(stage.results, lambda: self.run_ops(body.ops, body.yields))

        def items(*offsets: Value) -> list[Value]:
            return [self.b.load(table, [*self.rows.offsets(), *offsets]) for table in tables]

        return functools.partial(Space(self, loops).nest, items, stage.attrs.get("combine", ()))

    def run_ops(self, sequence: Sequence[Op], wanted: Sequence[Value] | None = None) -> list[Value]:
        """Gives the `wanted` values, or else the ops' results."""
        wanted = [x for op in sequence for x in op.results] if wanted is None else wanted
        known = set[Var]()
        for op in sequence:
            self.restore(op.free_variables(), known)
            self.rewrite([op])
            known.update(op.results)
        self.restore((x for value in wanted for x in value.variables()), known)
        return self.values(wanted)

    def restore(self, variables: Iterable[Var], known: set[Var]) -> None:
        """Bind those that the row defines, from their tables or by computing them again."""
        for x in variables:
            if x in known or x not in self.makers:
                continue
            known.add(x)
            if x not in self.tables:
                self.restore(self.makers[x].free_variables(), known)
                self.rewrite([self.makers[x]])
            elif isinstance(x.type, ScalarType):
                loaded = self.mapping[x] = self.b.load(self.tables[x], self.rows.offsets())
                assert isinstance(loaded, Var)
                loaded.declared = x.declared
            else:
                type, row = x.array.map(self.value), self.rows.offsets()
                self.mapping[x] = self.b.view(self.tables[x], type.shape, type.order, lambda *at, row=row: [*row, *at])
