"""Makes a program add up, as it runs, the time that it saves, where only a run can tell whether it saves any.

That is so if it copies collections or strings in, hands lists back, or calls Python on some paths through a loop.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from jitcore.driver.cost_model import boxing, copies
from jitcore.driver.cost_model.work import (
    ARRAY_OP,
    BUILT_IN_CALL,
    ELEMENT,
    FEW,
    PLAIN_OP,
    SCALAR_OP,
    WorkModel,
    is_on_whole_arrays,
    leaves,
)
from jitcore.driver.exactness import is_serial
from jitcore.ir import ops
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64, ArrayType
from jitcore.ir.values import ONE, ZERO, Value, const, dense
from jitcore.runtime.calling import abi, sites
from jitcore.trace.tracer import TraceResult

# A report takes about a microsecond. So a call makes one only if it loses, or is too long to notice. In nanoseconds:
NEGLIGIBLE_LOSS = 1000
LARGE_COST, LARGE_SAVING = 30_000, 2_000_000
MANY = 10_000  # steps, at least, of a loop that cannot be counted. A guess must not drive a program to Python.


def metered(traced: TraceResult) -> tuple[TraceResult, int | None]:
    """The trace, and the site at which it now reports its savings and its copies before it returns, if it has one."""
    body = traced.function.body
    has_copies = bool(traced.copied or copies.encodings(traced) or WorkModel(traced, 1).setup)
    if not has_copies and not _calls_in_a_loop(body):
        return traced, None
    tariff, site = _Tariff(traced), len(traced.sites)
    if not has_copies and not tariff.may_lose(body, in_loop=False):
        return traced, None
    report = sites.SiteInfo(body.ops[0].loc[0], (abi.PythonScalar(int),) * 2, sites.Constant(None))
    return replace(traced, function=_Meter(tariff, site).run(traced.function), sites=[*traced.sites, report]), site


def _calls_in_a_loop(region: Region) -> bool:
    return any(
        any(map(_is_call, op.walk())) if op.kind.is_loop else any(map(_calls_in_a_loop, op.regions))
        for op in region.ops
    )


def _is_call(op: Op) -> bool:
    """To Python, other than a `while` loop's rare look at what other threads have done."""
    return op.kind is ops.CALL and op.attrs.get("transfer") != "in"


class _Tariff(WorkModel):
    """What one run of each region saves, without the loops and the branches inside it."""

    def __init__(self, traced: TraceResult) -> None:
        super().__init__(traced, 1)
        takes_arrays = not traced.copied and any(isinstance(x.type, ArrayType) for x in traced.function.body.args)
        self.scalar_op = SCALAR_OP if takes_arrays else PLAIN_OP
        self.prices: dict[Region, float] = {}
        self._statements: set[Op] = set()  # on whole arrays
        self._seen: set[Region] = set()
        work = Region(ops=traced.function.body.ops[traced.prepared :])
        self.prices[traced.function.body] = self.gain(work, certain=True)
        for region in (x for op in work.walk() for x in op.regions if x not in self._seen):  # within one operation
            if calls := [op for op in region.ops if _is_call(op) and not self.is_native_draw(op)]:
                self.prices[region] = self.prices.get(region, 0) - sum(self.call_time(op, FEW) for op in calls)

    def gain(self, region: Region, *, certain: bool) -> float:
        self._seen.add(region)
        return super().gain(region, certain=certain)

    def call_time(self, call: Op, unknown: int) -> float:
        return super().call_time(call, unknown) + boxing.helpers_in(self.traced.sites[call.attrs["site"]].template)

    def loop(self, op: Op, certain: bool) -> float:
        self.prices[op.body] = self.iteration(op)
        return 0

    def branch(self, op: Op, certain: bool) -> float:
        for arm in op.regions:
            self.prices[arm] = self.gain(arm, certain=True)
        return 0

    def operation(self, op: Op) -> float:
        if op.kind is ops.LOOP:  # a search within one operation, such as a look-up
            return PLAIN_OP
        self._statements |= {op} if is_on_whole_arrays(op) else set()
        self.prices |= {x.body: copies.step_of(x) or ELEMENT for x in op.walk() if x.kind.trip_counts(x)}
        return BUILT_IN_CALL if self.is_built_in(op) else ARRAY_OP

    def is_opaque(self, op: Op) -> bool:
        """Whether it is a loop that must stay as it is, for the passes to give it threads, vectors or time tiles."""
        if not op.kind.is_loop or any(x.kind is ops.RETURN or x.kind is ops.PIN for x in op.walk()):
            return False
        return not is_serial(op) or not self._statements.isdisjoint(op.walk())

    def may_lose(self, region: Region, *, in_loop: bool) -> bool:
        inner = ((x, op.kind.is_loop) for op in region.ops if not self.is_opaque(op) for x in op.regions)
        in_loop = in_loop and not leaves(region)
        is_loss = in_loop and self.prices.get(region, 0) < 0
        return is_loss or any(self.may_lose(x, in_loop=in_loop or repeats) for x, repeats in inner)


class _Meter(Rewriter):
    """A region adds its price as it ends, with those of its opaque loops. So nothing comes between nests that fuse."""

    def __init__(self, tariff: _Tariff, site: int) -> None:
        super().__init__()
        self._tariff, self._traced, self._site = tariff, tariff.traced, site
        self._pending: list[Value] | None = []  # for each open region. It is None inside an opaque loop.

    def inline(self, region: Region, args: Iterable[Value] = ()) -> list[Value]:
        if region is self._traced.function.body:
            self.b.loc = region.ops[0].loc
            self._saved = self.b.alloc(dense(I64, [ONE]))
            self.b.store(ZERO, self._saved, [0])
        if (pending := self._pending) is None:
            return super().inline(region, args)
        pending.append(const(int(self._tariff.prices.get(region, 0))))
        yields = super().inline(region, args)
        if (price := pending.pop()) != ZERO and not leaves(region):
            self.b.store(self._total([price]), self._saved, [0])
        return yields

    def visit(self, op: Op) -> Sequence[Value]:
        pending = self._pending
        if pending and op.kind is ops.RETURN:
            self._report(op, self._total(pending))
        elif pending and self._tariff.is_opaque(op):
            pending[-1], self._pending = self.b.apply("add", pending[-1], self._at_most(op, ONE)), None
        results = self.copy(op)
        self._pending = pending
        return results

    def _total(self, pending: Iterable[Value]) -> Value:
        return self._sum([self.b.load(self._saved, [0]), *pending])

    def _at_most(self, op: Op, runs: Value) -> Value:
        """What so many runs of the op save. A loop whose length is not yet known is taken to go through all items."""
        b, prices = self.b, self._tariff.prices
        regions = [region for region in op.regions if region in prices]
        counts: list[Value | None] = [None] if op.kind is ops.LOOP else [n for _, n in op.kind.trip_counts(op)]
        for count in counts if regions else ():
            if count is None or not all(x in self.mapping for x in count.variables()):
                items = self._sum(self._times(length, items) for length, items, _ in self._copies())
                runs = b.apply("multiply", runs, b.apply("maximum", items, MANY))
            else:
                runs = b.apply("multiply", runs, b.apply("maximum", self.value(count), 0))
        own = [self._times(runs, max(prices[region], 0)) for region in regions]
        return self._sum([*own, *(self._at_most(inner, runs) for region in regions for inner in region.ops)])

    def _report(self, end: Op, saved: Value) -> None:
        b, rows = self.b, boxing.rows_in(self._traced.sites[end.attrs["site"]].template)
        boxed = [self._times(self.value(end.operands[x.column]).array.shape[0], x.nanoseconds) for x in rows]
        copied = [self._times(length, nanoseconds) for length, _, nanoseconds in self._copies()]
        cost = self._sum([const(int(self._tariff.setup)), *boxed, *copied])
        is_long = b.apply("logical_or", b.apply("greater", cost, LARGE_COST), b.apply("greater", saved, LARGE_SAVING))
        is_loss = b.apply("greater", b.apply("subtract", cost, saved), NEGLIGIBLE_LOSS)

        def call() -> None:
            b.emit(ops.CALL, [saved, cost], name="report", site=self._site, words=(), transfer="out")

        b.branch(b.apply("logical_or", is_long, is_loss), call)

    def _copies(self) -> Iterator[tuple[Value, float, float]]:
        """The length of each in this call. Then, for each unit of that, its items at any depth and its price."""
        for root in self._traced.copied:
            yield self.value(root.count), root.items / max(root.length, 1), root.nanoseconds / max(root.length, 1)
        for call in copies.encodings(self._traced):
            yield self.value(call.results[-1].array.shape[0]), 1, copies.ENCODING

    def _sum(self, values: Iterable[Value]) -> Value:
        return functools.reduce(functools.partial(self.b.apply, "add"), values, ZERO)

    def _times(self, count: Value, factor: float) -> Value:
        if factor % 1 == 0:
            return self.b.apply("multiply", count, int(factor))
        return self.b.apply("right_shift", self.b.apply("multiply", count, round(16 * factor)), 4)
