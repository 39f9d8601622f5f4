"""Lets threads share a histogram: each chunk of the data is counted in a table of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jitcore.ir import combiners, ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Replacer, Rewriter
from jitcore.ir.values import ZERO, Value, Var, dense, dot, product
from jitcore.passes.analysis.dependence import conflicts_among, crosses_iterations, distinct_accesses, written_by
from jitcore.passes.analysis.loops import counter, defined_in, is_counted, is_free_of, trip_count
from jitcore.passes.analysis.scatters import SMALL_TABLE, writes_to
from jitcore.passes.cpu.scatters._statements import plan_scatters
from jitcore.passes.options import Options

_CHUNKS = 16
_PADDING = 128  # bytes between the tables of two chunks, so that they have no cache line in common
_WORK_PER_UPDATE = 100
_THRESHOLD_PER_VISIT = 25_000  # by default, then, a chunk makes 17 updates for each element that it clears and merges


class _Plan(NamedTuple):
    combines: dict[Value, str]  # for each table
    updates: Value  # about how many the loop makes
    least: Value  # that pay for one chunk


def privatize_scatters(function: Function, options: Options) -> Function:
    """For long loops whose iterations meet only to update small tables that the caller cannot see.

    The order must not matter, so sums of floats need `fastmath` or the mark `reduces`.
    The chunks depend on extents alone.
    """
    aliases = Aliases(function)
    return _Privatizer(dict(plan_scatters(function.body, lambda loop: _plan(loop, aliases, options)))).run(function)


def _plan(loop: Op, aliases: Aliases, options: Options) -> _Plan | None:
    if not all(map(_is_plain, loop.body.walk())):
        return None
    if ops.may_raise(loop) and any(map(aliases.is_visible, written_by([loop]))):
        return None  # the caller would see which writes came before the error
    varying, accesses = defined_in(loop), distinct_accesses([loop])
    pairs = [pair for pair in conflicts_among(accesses, aliases) if crosses_iterations(*pair, counter(loop), varying)]
    tables = {access.array for pair in pairs for access in pair}
    if not tables or any(a.array is not b.array for a, b in pairs) or any(map(aliases.is_visible, tables)):
        return None
    writes = writes_to(loop, tables)
    combines = {store.operands[1]: write.combine or "" for store, write in writes.items()}
    loads = {op for op in loop.walk() if any(x.array in tables and not x.writes for x in op.kind.accesses(op))}
    only_updates = loads == {write.load for write in writes.values()}
    if not only_updates or any(write.combine != combines[store.operands[1]] for store, write in writes.items()):
        return None
    if not (options.fastmath or "reduces" in loop.attrs) and any(write.rounds for write in writes.values()):
        return None
    size, threshold = sum(map(_size, combines), ZERO), options.thread_threshold
    updates = _updates(loop, next(iter(writes)), varying)
    least = size * (1 + threshold // _THRESHOLD_PER_VISIT) + 1 + threshold // _WORK_PER_UPDATE
    may_pay = interval(size)[0] <= SMALL_TABLE and interval(updates)[1] >= 2 * interval(least)[0]
    return _Plan(combines, updates, least) if may_pay else None


def _is_plain(op: Op) -> bool:
    if op.regions:
        return op.kind is not ops.LOOP and op.gives_scalars
    return isinstance(op.kind, Pure) or op.kind in (ops.LOAD, ops.STORE, ops.CHECK, ops.SEARCH)


def _size(table: Value) -> Value:
    return product(table.array.shape)


def _updates(loop: Op, store: Op, varying: set[Var]) -> Value:
    around = (trip_count(op) for op in loop.walk() if is_counted(op) and store in op.walk())
    return product(trips for trips in around if is_free_of(trips, varying))


class _Privatizer(Replacer[_Plan]):
    def replace(self, loop: Op, plan: _Plan) -> Sequence[Value]:
        b, size = self.b, self.value(sum(map(_size, plan.combines), ZERO))
        chunks = b.clamp(b.apply("floor_divide", self.value(plan.updates), self.value(plan.least)), 1, _CHUNKS)
        pays = b.all([b.apply("greater", chunks, 1), b.apply("less_equal", size, SMALL_TABLE)])
        return b.kernel(lambda: b.branch(pays, lambda: self.privatize(loop, plan, chunks), lambda: self.copy(loop)))

    def privatize(self, loop: Op, plan: _Plan, chunks: Value) -> None:
        b, (start, stop) = self.b, self.values(loop.operands)
        length, copies = b.ceil_divide(stop - start, chunks), {}
        for table in plan.combines:
            type = table.array.element
            copies[table] = b.alloc(dense(type, [chunks, self.value(_size(table)) + _PADDING // type.dtype.itemsize]))

        def count(chunk: Value) -> None:
            for table, name in plan.combines.items():
                _fill(b, copies[table], chunk, *combiners.identities([name], [table.array.element]))
            first, inner = start + chunk * length, _Redirector(self, copies, chunk)
            inner.copy(loop, [first, b.apply("minimum", first + length, stop)])

        b.forall(0, chunks, count)
        for table, name in plan.combines.items():
            _merge(b, self.value(table), copies[table], name)


def _fill(b: Builder, copies: Value, chunk: Value, identity: Value) -> None:
    b.forall(0, copies.array.shape[1], lambda i: b.store(identity, copies, [chunk, i]))


def _merge(b: Builder, table: Value, copies: Value, name: str) -> None:
    def element(chunk: Value, *at: Value) -> None:
        b.store(b.apply(name, b.load(table, at), b.load(copies, [chunk, _flat(table, at)])), table, at)

    b.serial(0, copies.array.shape[0], lambda chunk: b.nest(table.array.shape, lambda *at: element(chunk, *at)))


def _flat(table: Value, at: Sequence[Value]) -> Value:
    return dot(at, dense(table.array.element, table.array.shape).strides)


class _Redirector(Rewriter):
    """Copies a loop with its tables replaced by those of one chunk."""

    def __init__(self, parent: Rewriter, copies: dict[Value, Var], chunk: Value) -> None:
        super().__init__(parent.b, parent.mapping)
        self.copies, self.chunk = copies, chunk

    def visit(self, op: Op) -> Sequence[Value]:
        position = int(op.kind is ops.STORE)
        if not op.kind.moves_element or (table := op.operands[position]) not in self.copies:
            return self.copy(op)
        operands = self.values(op.operands)
        place = [self.copies[table], self.chunk, _flat(operands[position], operands[position + 1 :])]
        return self.copy(op, [*operands[:position], *place])
