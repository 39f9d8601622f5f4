"""Lets threads share updates to a large table, such as a gather's gradient: each row has one owner."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Access, Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.elementwise import Libm, Pure
from jitcore.ir.ops.scalar import THREAD_COUNT
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import BOOL, I64, scalar_type
from jitcore.ir.values import FALSE, ONE, ZERO, Value, byte_size, const, dense, dot, product
from jitcore.passes.analysis.dependence import conflicts_among, crosses_iterations, read_by, shared_accesses, written_by
from jitcore.passes.analysis.loops import backward_slice, chain, counter, defined_in, is_free_of, trip_count
from jitcore.passes.cpu.scatters._statements import plan_scatters
from jitcore.passes.options import Options
from jitcore.passes.simplify.licm import hoist_from

_MOST_OWNERS = 32
_OWNER, _HASH = scalar_type("uint8"), scalar_type("uint32")
_GOLDEN = 0x9E3779B9  # Fibonacci hashing deals neighbouring groups out evenly, among any number of owners
_GROUP = 256  # neighbouring elements with one owner, so that few cache lines have two
_BLOCK = 2048  # iterations, whose positions stay in the nearest cache
_SAMPLE = 256  # iterations that show whether the owners would share the work
_LEAST_UPDATES = 1 << 18  # of single elements
_LONG_ROW, _LEAST_LONG_ROWS = 32, 256  # such a row is work enough for a thread even where the table is in the cache
# The more threads, the smaller a table they gain on: its size, times so many threads at most, must fill so many caches.
_MOST_THREADS, _LEAST_CACHES = 8, 6


class _Plan(NamedTuple):
    loops: list[Op]  # a perfect nest, each of whose iterations updates one row
    prologue: list[Op]  # the ops that find the row, and the checks
    table: Value
    axis: int
    row: Value
    width: Value  # how many elements an iteration updates
    writes_elsewhere: bool  # to an array in which the elements of different owners lie side by side


def partition_scatters(function: Function, options: Options) -> Function:
    """An inspector finds the owner of each iteration's row. Each owner then picks out its own, and runs them in order.

    So every element gets its updates as it would from the plain loop, and even sums of floats keep their bits, however
    many owners there are.
    """
    aliases = Aliases(function)
    plans = plan_scatters(function.body, lambda loop: _plan(loop, aliases, options), in_kernels=True)
    return _Partitioner(dict(plans), options).run(function)


def _plan(loop: Op, aliases: Aliases, options: Options) -> _Plan | None:
    loops, varying, written = [loop], defined_in(loop), written_by([loop])
    while [op.kind for op in loops[-1].body.ops] == [ops.FOR]:
        loops += loops[-1].body.ops
    body = loops[-1].body
    _hoist_from_rows(body, aliases)
    head = list(takewhile(lambda op: isinstance(op.kind, Pure) or op.kind in (ops.LOAD, ops.CHECK), body.ops))
    raises_later = any(map(ops.may_raise, body.ops[len(head) :]))
    if raises_later or any(op.results for op in loops) or not _runs_on_any_thread(loop):
        return None
    width = next((product(map(trip_count, chain(op))) for op in body.ops if op.kind is ops.FORALL), None)
    if not all(is_free_of(x, varying) for x in (width or ONE, *(bound for op in loops for bound in op.operands))):
        return None
    if ops.may_raise(loop) and any(map(aliases.is_visible, written)):
        return None  # the caller would see which writes came before the error
    accesses = shared_accesses([loop], varying)
    for row, (table, axis) in _owning_indices(loops, head, accesses, aliases).items():
        finding = backward_slice(body, row.variables())
        checks = [op for op in head if ops.may_raise(op)]
        needed = {*finding, *checks, *backward_slice(body, (x for op in checks for x in op.uses()))}
        prologue = [op for op in head if op in needed]
        is_repeatable = all(_is_repeatable(op, options) for op in prologue)
        if is_repeatable and not aliases.may_any_alias(read_by(prologue), written):
            stores = [access for access in accesses if access.writes]
            elsewhere = any(row not in (store.at or ()) for store in stores)
            plan = _Plan(loops, prologue, table, axis, row, width or const(len(stores)), elsewhere)
            return plan if any(map(_may_reach, _thresholds(plan, const(_MOST_THREADS), options))) else None
    return None


def _hoist_from_rows(region: Region, aliases: Aliases) -> None:
    """`table[keys] = rows` is lowered with the key loaded for each element."""
    for nest in [op for op in region.ops if op.kind is ops.FORALL]:
        _hoist_from_rows(nest.body, aliases)
        hoist_from(nest, region, aliases)


def _runs_on_any_thread(loop: Op) -> bool:
    return not ops.needs_calling_thread(loop) and all(op.gives_scalars for op in loop.walk() if op.regions)


def _is_repeatable(op: Op, options: Options) -> bool:
    """The inspector works in vectors, and the owner must come to the same row without them."""
    if not isinstance(op.kind, Pure) or (kind := op.result.scalar.kind) not in "fc":
        return True
    return not (options.fastmath or isinstance(op.kind, Libm) or op.kind.approximates(kind))


def _owning_indices(
    loops: Sequence[Op], head: Sequence[Op], accesses: Sequence[Access], aliases: Aliases
) -> dict[Value, tuple[Value, int]]:
    """The indices that two iterations must have in common to meet in memory, each with an array and its axis."""
    varying, known = defined_in(loops[0]), {result for op in head for result in op.results}
    later = varying - known - set(map(counter, loops))
    found: dict[Value, tuple[Value, int]] | None = None
    for a, b in conflicts_among(accesses, aliases):
        if any(crosses_iterations(a, b, counter(loop), varying) for loop in loops):
            if a.array is not b.array or a.array in varying or a.at is None or b.at is None:
                return {}
            shared = {a.at[k]: (a.array, k) for k in a.array.array.order if a.at[k] == b.at[k]}
            found = {i: place for i, place in (shared if found is None else found).items() if i in shared}
    return {i: place for i, place in (found or {}).items() if is_free_of(i, later) and not is_free_of(i, known)}


_Thresholds = list[tuple[Value, int]]  # sizes, each with its least value


def _thresholds(plan: _Plan, threads: Value, options: Options) -> Iterator[_Thresholds]:
    """The cases in which threads pay: long rows, or else short ones that would miss the cache of one core."""
    table, trips = plan.table.array, [trip_count(loop) for loop in plan.loops]
    updates = product(trips) * plan.width
    long_rows = [(plan.width, _LONG_ROW), (table.shape[plan.axis], _LEAST_LONG_ROWS)]
    cases = [[*long_rows, (updates * threads, 4 * _LEAST_UPDATES)]]  # they are updated in vectors, so are soon done
    if not plan.writes_elsewhere:
        cases.append([(byte_size(table) * threads, _LEAST_CACHES * options.machine.l2_bytes)])
    counts = [(count, 1) for count in trips]  # two negative ones must not make a positive product
    for sizes in cases:
        yield [(n, max(options.at_scale(least), 1)) for n, least in (*sizes, (updates, _LEAST_UPDATES))] + counts


def _may_reach(thresholds: _Thresholds) -> bool:
    return all(interval(size)[1] >= least for size, least in thresholds)


class _Partitioner(Replacer[_Plan]):
    def __init__(self, plans: dict[Op, _Plan], options: Options) -> None:
        super().__init__(plans)
        self.options, self.block = options, min(max(options.at_scale(_BLOCK), 4), _BLOCK)

    def replace(self, loop: Op, plan: _Plan) -> Sequence[Value]:
        return self.b.kernel(lambda: self.choose(loop, plan))

    def choose(self, loop: Op, plan: _Plan) -> None:
        b = self.b
        threads, is_large = b.emit(THREAD_COUNT, types=[I64]).result, FALSE
        for sizes in _thresholds(plan, b.apply("minimum", threads, _MOST_THREADS), self.options):
            reached = b.all(b.apply("greater_equal", self.value(size), least) for size, least in sizes)
            is_large = b.apply("logical_or", is_large, reached)
        # Every owner draws most of the keys through its cache. Only long rows can afford more owners than threads.
        is_long = b.apply("greater_equal", self.value(plan.width), _LONG_ROW)
        owners = b.select(is_long, const(_MOST_OWNERS), b.apply("minimum", threads, _MOST_OWNERS))
        may_pay = b.all([is_large, b.apply("greater", threads, 1)])
        (pays,) = b.branch(may_pay, lambda: [self.is_spread(plan, owners)], lambda: [FALSE])
        b.branch(pays, lambda: self.execute(plan, self.inspect(plan, owners), owners), lambda: self.copy(loop))

    def extents(self, plan: _Plan) -> list[Value]:
        return self.values(map(trip_count, plan.loops))

    def enter(self, plan: _Plan, offsets: Sequence[Value], body: Sequence[Op]) -> None:
        starts = self.values(loop.operands[0] for loop in plan.loops)
        self.bind(map(counter, plan.loops), [start + i for start, i in zip(starts, offsets, strict=True)])
        self.rewrite(body)

    def owner(self, plan: _Plan, offsets: Sequence[Value], owners: Value) -> Value:
        b, stride = self.b, self.value(plan.table.array.strides[plan.axis])
        self.enter(plan, offsets, plan.prologue)
        shift = max(self.options.at_scale(_GROUP), 1).bit_length() - 1
        group = b.cast(b.apply("right_shift", self.value(plan.row) * stride, shift), _HASH)
        fraction = b.apply("right_shift", b.apply("multiply", group, _GOLDEN), 16)
        return b.cast(b.apply("right_shift", b.apply("multiply", fraction, b.cast(owners, _HASH)), 16), _OWNER)

    def is_spread(self, plan: _Plan, owners: Value) -> Value:
        """Whether the owner changes often in a sample. Where one has nearly all the rows, the plain loop is quicker."""
        b, extents, size = self.b, self.extents(plan), self.options.at_scale(_SAMPLE)
        in_order = any(map(ops.may_raise, plan.prologue))  # so that the first check to fail is the plain loop's first
        step = ONE if in_order else b.apply("floor_divide", product(extents), max(size, 1))

        def visit(k: Value, previous: Value, changes: Value) -> list[Value]:
            owner = b.cast(self.owner(plan, b.unravel(k * step, extents), owners), I64)
            return [owner, changes + b.cast(b.apply("not_equal", owner, previous), I64)]

        _, changes = b.serial(0, b.apply("minimum", product(extents), size), visit, [ZERO, ZERO])
        return b.apply("greater_equal", 3 * changes, size)

    def inspect(self, plan: _Plan, owners: Value) -> Value:
        """The owner of each iteration."""
        b, extents = self.b, self.extents(plan)
        found, strides = b.alloc(dense(_OWNER, [product(extents)])), dense(_OWNER, extents).strides
        b.nest(extents, lambda *at: b.store(self.owner(plan, at, owners), found, [dot(at, strides)]))
        return found

    def execute(self, plan: _Plan, owner_of: Value, owners: Value) -> None:
        b, kind, extents = self.b, ops.SET_POSITIONS, self.extents(plan)
        count, block = product(extents), const(self.block)

        def run(owner: Value) -> None:
            is_own, positions = b.alloc(dense(BOOL, [block])), b.alloc(dense(kind.POSITION, [block + kind.SPARE]))
            own = b.cast(owner, _OWNER)

            def run_block(first: Value) -> None:
                def iteration(k: Value) -> None:
                    number = first + b.cast(b.load(positions, [k]), I64)
                    self.enter(plan, b.unravel(number, extents), plan.loops[-1].body.ops)

                length = b.apply("minimum", count - first, block)
                b.forall(
                    0, length, lambda k: b.store(b.apply("equal", b.load(owner_of, [first + k]), own), is_own, [k])
                )
                found = b.emit(kind, [is_own, ZERO, length, positions], [I64]).result
                found.declared = 0, self.block
                b.serial(0, found, iteration)

            b.serial(0, b.ceil_divide(count, block), lambda number: run_block(number * block))

        b.forall(0, owners, run)
