"""Makes a program that copies the caller's collections add up, as it runs, the time that it saves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from jitcore.driver.cost_model import copies
from jitcore.driver.cost_model.work import ARRAY_OP, BUILT_IN_CALL, ELEMENT, PLAIN_OP, WorkModel
from jitcore.driver.exactness import is_serial
from jitcore.ir import ops
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import ONE, ZERO, Value, const, dense
from jitcore.runtime.calling import abi, sites
from jitcore.trace.tracer import TraceResult

# A report takes about a microsecond. So a call makes one only if it loses, or is too long to notice. In nanoseconds:
NEGLIGIBLE_COST = 1000
LARGE_COST, LARGE_SAVING = 30_000, 500_000


def metered(traced: TraceResult) -> tuple[TraceResult, int | None]:
    """The trace, and the site at which it now reports its savings and its copies before it returns, if it has any."""
    if not traced.copied and not copies.encodings(traced):
        return traced, None
    site, origin = len(traced.sites), traced.function.body.ops[0].loc[0]
    report = sites.SiteInfo(origin, (abi.PythonScalar(int),) * 2, sites.Constant(None))
    return replace(traced, function=_Meter(traced, site).run(traced.function), sites=[*traced.sites, report]), site


class _Tariff(WorkModel):
    """What one run of each region saves, without the loops and the branches inside it."""

    scalar_op = PLAIN_OP

    def __init__(self, traced: TraceResult) -> None:
        super().__init__(traced, 1)
        self.prices: dict[Region, float] = {}
        body = traced.function.body
        self.prices[body] = self.gain(Region(ops=body.ops[traced.prepared :]), certain=True)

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
        self.prices |= {x.body: copies.step_of(x) or ELEMENT for x in op.walk() if x.kind.trip_counts(x)}
        return BUILT_IN_CALL if self.is_built_in(op) else ARRAY_OP


class _Meter(Rewriter):
    """A serial loop counts each step. Any other is counted before it starts, and so keeps its threads and vectors."""

    def __init__(self, traced: TraceResult, site: int) -> None:
        super().__init__()
        self._traced, self._site, self._prices = traced, site, _Tariff(traced).prices
        self._is_counted = False  # whether the present op is inside a loop that has been

    def inline(self, region: Region, args: Iterable[Value] = ()) -> list[Value]:
        if region is self._traced.function.body:
            self.b.loc = region.ops[0].loc
            self._saved = self.b.alloc(dense(I64, [ONE]))
            self.b.store(ZERO, self._saved, [0])
        if not self._is_counted:
            self._add(const(int(self._prices.get(region, 0))))
        return super().inline(region, args)

    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.RETURN:
            self._report()
        if self._is_counted or not op.kind.is_loop or is_serial(op):
            return self.copy(op)
        self._add(self._at_most(op, ONE))
        self._is_counted = True
        results = self.copy(op)
        self._is_counted = False
        return results

    def _add(self, nanoseconds: Value) -> None:
        if nanoseconds != ZERO:
            self.b.store(self.b.apply("add", self.b.load(self._saved, [0]), nanoseconds), self._saved, [0])

    def _at_most(self, op: Op, runs: Value) -> Value:
        """What so many runs of the op save. A loop whose length is not yet known is taken to go through all items."""
        b, total = self.b, ZERO
        regions = [region for region in op.regions if region in self._prices]
        for count in ([n for _, n in op.kind.trip_counts(op)] or [None]) if regions and op.kind.is_loop else ():
            if count is None or not all(x in self.mapping for x in count.variables()):
                runs = b.apply("multiply", runs, self._items())
            else:
                runs = b.apply("multiply", runs, b.apply("maximum", self.value(count), 0))
        for region in regions:
            total = b.apply("add", total, self._times(runs, self._prices[region]))
            for inner in region.ops:
                total = b.apply("add", total, self._at_most(inner, runs))
        return total

    def _report(self) -> None:
        b, cost = self.b, ZERO
        for length, _, nanoseconds in self._copies():
            cost = b.apply("add", cost, self._times(length, nanoseconds))
        saved = b.load(self._saved, [0])
        is_news = b.apply("logical_or", b.apply("less", saved, cost), b.apply("greater", saved, LARGE_SAVING))

        def call() -> None:
            b.emit(ops.CALL, [saved, cost], name="report", site=self._site, words=(), transfer="out")

        b.branch(b.apply("greater", cost, b.select(is_news, NEGLIGIBLE_COST, LARGE_COST)), call)

    def _copies(self) -> Iterator[tuple[Value, float, float]]:
        """The length of each in this call. Then, for each unit of that, its items at any depth and its price."""
        for root in self._traced.copied:
            yield self.value(root.count), root.items / max(root.length, 1), root.nanoseconds / max(root.length, 1)
        for call in copies.encodings(self._traced):
            yield self.value(call.results[-1].array.shape[0]), 1, copies.ENCODING

    def _items(self) -> Value:
        total = ZERO
        for length, items, _ in self._copies():
            total = self.b.apply("add", total, self._times(length, items))
        return total

    def _times(self, count: Value, factor: float) -> Value:
        return self.b.apply("right_shift", self.b.apply("multiply", count, round(16 * factor)), 4)
