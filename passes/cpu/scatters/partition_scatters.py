"""Lets threads share updates to the rows of a large table, such as an embedding's gradient: each row has one owner."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, buffer_of
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import Effects
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import I64, ScalarType
from jitcore.ir.values import ONE, ZERO, Value, Var, dense, product
from jitcore.passes.analysis.dependence import (
    any_alias,
    conflicts,
    crosses_iterations,
    distinct_accesses,
    read_by,
    written_by,
)
from jitcore.passes.analysis.loops import chain, counter, defined_in, is_free_of, trip_count
from jitcore.passes.cpu.scatters._statements import plan_scatters
from jitcore.passes.options import Options
from jitcore.passes.simplify.licm import hoist_from

_PARTS = 32
_GROUP = 3  # 2**3 neighbouring rows have one owner, so that few cache lines have two
_LEAST_WIDTH = 32  # elements of a row: one thread sorts the updates, which must cost much less than making them
_LEAST_ROWS = 256
_LEAST_ELEMENTS = 1 << 18  # that are updated in all


class _Plan(NamedTuple):
    loops: list[Op]  # a perfect nest, each of whose iterations updates one row
    prologue: list[Op]  # the ops that find the row
    row: Value
    rows: Value  # of the table
    width: Value


def partition_scatters(function: Function, options: Options) -> Function:
    """An inspector sorts the iterations by the owner of their row, and each owner then runs its own in their order.

    So every element gets its updates as it would from the plain loop, and even sums of floats keep their bits.
    """
    aliases = Aliases(function)
    plans = plan_scatters(function.body, lambda loop: _plan(loop, aliases, options))
    return _Partitioner(dict(plans), options).run(function)


def _plan(loop: Op, aliases: Aliases, options: Options) -> _Plan | None:
    loops, varying, written = [loop], defined_in(loop), written_by([loop])
    while [op.kind for op in loops[-1].body.ops] == [ops.FOR]:
        loops += loops[-1].body.ops
    _hoist_from_rows(loops[-1].body, aliases)
    body = loops[-1].body.ops
    prologue = list(takewhile(lambda op: isinstance(op.kind, Pure) or op.kind in (ops.LOAD, ops.CHECK), body))
    nests = [op for op in body if op.kind is ops.FORALL]
    if not nests or any(op.results for op in loops) or not _runs_on_any_thread(loop):
        return None
    width = product(map(trip_count, chain(nests[0])))
    if not all(is_free_of(x, varying) for x in (width, *(bound for op in loops for bound in op.operands))):
        return None
    if any_alias(read_by(prologue), written, aliases) or any(map(_may_raise, body[len(prologue) :])):
        return None
    if _may_raise(loop) and any(map(aliases.is_visible, written)):
        return None  # the caller would see which writes came before the error
    if (owner := _owning_index(loops, prologue, aliases)) is None:
        return None
    plan = _Plan(loops, prologue, *owner, width)
    return plan if all(interval(size)[1] >= least for size, least in _sizes(plan, options)) else None


def _hoist_from_rows(region: Region, aliases: Aliases) -> None:
    """`table[keys] = rows` is lowered with the key loaded for each element."""
    for nest in [op for op in region.ops if op.kind is ops.FORALL]:
        _hoist_from_rows(nest.body, aliases)
        hoist_from(nest, region, aliases)


def _may_raise(op: Op) -> bool:
    return bool(ops.effects_of(op) & Effects.RAISES)


def _runs_on_any_thread(loop: Op) -> bool:
    joins = (result for op in loop.walk() if op.regions for result in op.results)
    return not ops.needs_calling_thread(loop) and all(isinstance(x.type, ScalarType) for x in joins)


def _owning_index(loops: Sequence[Op], prologue: Sequence[Op], aliases: Aliases) -> tuple[Value, Value] | None:
    """An index that two iterations must have in common to meet in memory, and the length of its axis."""
    varying, known = defined_in(loops[0]), {result for op in prologue for result in op.results}
    accesses = [access for access in distinct_accesses(loops[:1]) if buffer_of(access.array) not in varying]
    candidates: dict[Value, Value] | None = None
    for a, b in conflicts([access for access in accesses if access.writes], accesses, aliases):
        if any(crosses_iterations(a, b, counter(loop), varying) for loop in loops):
            if a.array is not b.array or a.array in varying or a.at is None or b.at is None:
                return None
            axes = zip(a.at, b.at, a.array.array.shape, strict=True)
            shared = {i: n for i, j, n in axes if i == j and isinstance(i, Var) and i in known}
            candidates = {i: n for i, n in shared.items() if candidates is None or i in candidates}
    return next(iter((candidates or {}).items()), None)


def _sizes(plan: _Plan, options: Options) -> list[tuple[Value, int]]:
    """What must be large for threads to pay, each with its least value."""
    elements = product(map(trip_count, plan.loops)) * plan.width
    sizes = [(plan.width, _LEAST_WIDTH), (plan.rows, _LEAST_ROWS), (elements, _LEAST_ELEMENTS)]
    sizes += [(trip_count(loop), 0) for loop in plan.loops]  # two negative counts must not make a positive one
    return [(size, max(options.at_scale(least), 1)) for size, least in sizes]


class _Partitioner(Replacer[_Plan]):
    def __init__(self, plans: dict[Op, _Plan], options: Options) -> None:
        super().__init__(plans)
        self.options = options

    def replace(self, loop: Op, plan: _Plan) -> Sequence[Value]:
        b, sizes = self.b, _sizes(plan, self.options)
        pays = b.all(b.apply("greater_equal", self.value(size), least) for size, least in sizes)
        return b.branch(pays, lambda: self.partition(plan), lambda: self.copy(loop))

    def partition(self, plan: _Plan) -> None:
        b, starts = self.b, self.values(loop.operands[0] for loop in plan.loops)
        extents = self.values(map(trip_count, plan.loops))
        count = product(extents)
        owners, ends = b.alloc(dense(I64, [count])), b.alloc(dense(I64, [ZERO + _PARTS + 1]))
        order = b.alloc(dense(I64, [count]))

        def enter(k: Value, body: Sequence[Op]) -> None:
            point = b.unravel(k, extents)
            self.bind(map(counter, plan.loops), [start + i for start, i in zip(starts, point, strict=True)])
            self.rewrite(body)

        def advance(at: Value, by: Value) -> Value:
            before = b.load(ends, [at])
            b.store(before + by, ends, [at])
            return before

        def inspect(k: Value) -> None:
            enter(k, plan.prologue)
            part = b.apply("bitwise_and", b.apply("right_shift", self.value(plan.row), _GROUP), _PARTS - 1)
            b.store(part, owners, [k])
            advance(part + 1, ONE)

        def accumulate(part: Value, total: Value) -> list[Value]:
            own = b.load(ends, [part + 1])
            b.store(total, ends, [part + 1])
            return [total + own]

        def execute(part: Value) -> None:
            first, last = (b.load(ends, [part + side]) for side in (0, 1))
            b.serial(first, last, lambda at: enter(b.load(order, [at]), plan.loops[-1].body.ops))
            b.region.ops[-1].attrs["trips"] = _LEAST_ELEMENTS // _LEAST_WIDTH  # `pays` has decided on threads

        b.forall(0, ends.array.shape[0], lambda part: b.store(ZERO, ends, [part]))
        b.serial(0, count, inspect)
        b.serial(0, ZERO + _PARTS, accumulate, [ZERO])
        b.serial(0, count, lambda k: b.store(k, order, [advance(b.load(owners, [k]) + 1, ONE)]))
        b.forall(0, ZERO + _PARTS, execute)
