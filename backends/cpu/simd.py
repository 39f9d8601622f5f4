"""Runs a `forall` that has the attribute `lanes` in SIMD lanes, one iteration in each.

Values that do not depend on the counter stay scalars. Where lanes take different paths, every path runs under a
mask. The last iterations run under a mask too, or overlap the ones before them, or run one by one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from jitcore.backends.cpu.simd_memory import SimdMemoryEmitter
from jitcore.backends.cpu.vector_memory import Active, first_lane, iota, lane_bits
from jitcore.backends.llvm.values import Cell, assemble, each_part, lanes_of, part_types, widen
from jitcore.ir import combiners, ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops.elementwise import Libm, Pure
from jitcore.ir.values import ZERO, Var, is_multiple, static
from jitcore.passes.analysis.lanes import diverges, interleaved_stores, mask_reductions, stride_of, varying_in
from jitcore.passes.analysis.loops import counter, has_loops, trip_count
from jitcore.passes.analysis.searches import decisive_item
from jitcore.toolchain.builder import Function, Val, Variable
from jitcore.toolchain.target import Target
from jitcore.toolchain.types import BOOL, I32, I64

_CHEAPER_THAN_A_TEST = 12  # an arm of pure ops up to this cost runs without asking whether any lane needs it
_PATIENCE = 1 << 22  # iterations of open loops for which a lane waits for later ones
_SHORT_SEARCH = 64  # iterations that are over sooner than a mispredicted exit
_SHORT_BODY = 40  # the cost up to which scalar iterations beat a vector that is moved lane by lane


class _Retry(NamedTuple):
    """How a vector of iterations is given up: set how many lanes to run instead, and jump."""

    patience: Variable
    width: Variable
    label: str


def _prefers_scalar_remainder(loop: Op, varying: set[Var]) -> bool:
    """Whether the body is short and has strided or complex accesses, which no instruction moves under a mask."""
    body = loop.body.ops
    is_plain = all(
        (isinstance(op.kind, Pure) and not isinstance(op.kind, Libm)) or op.kind.moves_element for op in body
    )
    if loop.results or not is_plain or sum(op.kind.cost for op in body) > _SHORT_BODY:
        return False
    accesses = [access for op in body for access in op.kind.accesses(op)]
    strides = (static(stride_of(access, counter(loop), varying) or ZERO) or 0 for access in accesses)
    return any(
        stride not in (0, 1) or (stride and access.array.array.element.kind == "c")
        for access, stride in zip(accesses, strides, strict=True)
    )


def _reduce_mask(combiner: str, mask: Val, counted: Val | None) -> Val:
    """How many of the counted lanes are set, or whether all are, or any."""
    bits = ~lane_bits(mask) if combiner == "logical_and" else lane_bits(mask)
    bits = bits if counted is None else bits & lane_bits(counted)
    if combiner == "add":
        return bits.intrinsic("ctpop").to(I64)
    return bits.eq(0) if combiner == "logical_and" else bits.ne(0)


class SimdEmitter(SimdMemoryEmitter):
    def __init__(self, fn: Function, target: Target, *, fastmath: bool) -> None:
        super().__init__(fn, target, fastmath=fastmath)
        self._retry: _Retry | None = None
        self._exits: dict[Op, tuple[bool, str]] = {}  # of searches: the item that decides, and the label after the loop

    @contextmanager
    def only(self, active: Active | None) -> Iterator[None]:
        outer, self.active = self.active, active
        yield
        self.active = outer

    def among_active(self, mask: Val) -> Val:
        return mask if self.active is None else mask & self.active.mask

    # The vectorised loop

    def forall_between(self, op: Op, start: Val, stop: Val) -> list[Any]:
        fn, decisive = self.fn, decisive_item(op) if self.lanes == 1 else None
        if decisive is not None and (has_loops(op.body) or interval(trip_count(op))[1] > _SHORT_SEARCH):
            self._exits[op] = decisive, fn.label()
        elif "lanes" not in op.attrs:
            return super().forall_between(op, start, stop)
        self.before_loop(op, stop - start)
        lanes = op.attrs.get("lanes", 1)
        scalars = range(len(op.results)) if op in self._exits else mask_reductions(op)
        cells = [Cell(fn, x.type, 1 if k in scalars else lanes) for k, x in enumerate(op.results)]
        for cell, identity in zip(cells, ops.FORALL.identities(op), strict=True):
            cell.set(self.get(identity))
        if lanes == 1:
            self.one_by_one(op, cells, start, stop)
        else:
            self.in_vectors(op, cells, start, stop)
        if op in self._exits:
            fn.begin(self._exits.pop(op)[1])
        return self.across_lanes(op, [cell.get() for cell in cells])

    def in_vectors(self, op: Op, cells: list[Cell], start: Val, stop: Val) -> None:
        fn, lanes, trips = self.fn, op.attrs["lanes"], trip_count(op)
        self.lanes, self.varying = lanes, varying_in(op)
        self.interleaved = interleaved_stores(op, self.varying)
        overlaps = op.attrs.get("overlap")
        if "retry" in op.attrs:
            self.retrying(op, cells, start, stop)
        elif is_multiple(trips, lanes):
            with fn.count(start, stop, lanes) as i:
                self.iterations(op, cells, i)
        elif overlaps and not op.results:
            with fn.count(start, stop, lanes) as i:
                self.iterations(op, cells, i.intrinsic("smin", stop - lanes))
        else:
            rest, has_full = (stop - start).intrinsic("smax", 0) & (lanes - 1), interval(trips)[1] >= lanes
            if has_full:
                with fn.count(start, stop - rest, lanes) as i:
                    self.iterations(op, cells, i)
            with fn.when(rest.ne(0)):
                self.inline_math = not has_full  # the remainder is not worth a second copy of each function
                if overlaps:
                    self.iterations(op, cells, stop - lanes, counted=~self.prefix(lanes - rest))
                elif _prefers_scalar_remainder(op, self.varying):
                    self.lanes, self.varying = 1, set()
                    self.one_by_one(op, cells, stop - rest, stop)
                else:
                    with self.only(Active(mask := self.prefix(rest), rest)):
                        self.iterations(op, cells, stop - rest, counted=mask)
                self.inline_math = True
        self.lanes, self.varying, self.first = 1, set(), None

    def one_by_one(self, op: Op, cells: list[Cell], start: Val, stop: Val) -> None:
        with self.fn.count(start, stop) as i:
            self.each_iteration(op)
            self.accumulate(op, cells, self.region(op.body, [i]))

    def retrying(self, op: Op, cells: list[Cell], start: Val, stop: Val) -> None:
        """A lane that is about to raise must not wait for ever for a later one, which Python would never start."""
        fn = self.fn
        position, patience, width = fn.variable(start), fn.variable(start), fn.variable(fn.const(I64, self.lanes))
        self._retry = _Retry(patience, width, fn.label())
        with fn.loop() as continue_if:
            first = position.get()
            continue_if(first < stop)
            count = (stop - first).intrinsic("smin", width.get())
            patience.set(_PATIENCE)
            with self.only(Active(mask := self.prefix(count), count)):
                self.iterations(op, cells, first, counted=mask)
            position.set(first + count)
            width.set(self.lanes)
            fn.begin(self._retry.label)
        self._retry = None

    def each_iteration(self, op: Op) -> None:
        if self._retry is not None and self.active is not None and op.kind is ops.LOOP:
            self.count_patience(self._retry, self.active)
        super().each_iteration(op)

    def count_patience(self, retry: _Retry, active: Active) -> None:
        """Count an iteration of a `while` loop. After `_PATIENCE` of them, the lanes that wait are retried alone."""
        fn, (patience, width, label) = self.fn, retry
        patience.set(patience.get() - 1)
        with fn.when(patience.get() < 0, rarely=True):
            patience.set(_PATIENCE)
            waiting = first_lane(lane_bits(active.mask))
            with fn.when(waiting > 0):
                width.set(waiting)
                fn.jump(label)

    def prefix(self, count: Val) -> Val:
        """A mask of the first lanes. Narrow numbers are enough to compare, and take fewer registers."""
        return iota(self.fn, self.lanes).to(I32) < count.to(I32).splat(self.lanes)

    def iterations(self, op: Op, cells: list[Cell], first: Val, counted: Val | None = None) -> None:
        """One vector of iterations. Only the lanes in `counted` add to the results."""
        self.first = counter(op), first
        self.each_iteration(op)
        items = self.region(op.body, [first.splat(self.lanes) + iota(self.fn, self.lanes)])
        if counted is not None:
            idle = map(self.get, ops.FORALL.identities(op))
            items = [self.apply("select", counted, item, other) for item, other in zip(items, idle, strict=True)]
        for position, (name, condition) in mask_reductions(op).items() if op not in self._exits else ():
            items[position] = _reduce_mask(name, widen(self.get(condition), self.lanes), counted)
        self.accumulate(op, cells, items)

    def accumulate(self, op: Op, cells: Sequence[Cell], items: Sequence[Any]) -> None:
        """Combine an iteration's items into the cells. A search instead leaves at its first hit, with that lane's."""
        if op not in self._exits:
            super().accumulate(op, cells, items)
            return
        decisive, label = self._exits[op]
        hits = widen(items[0] if decisive else ~items[0], self.lanes)
        with self.fn.when(hits.any(), rarely=True):
            lane = first_lane(lane_bits(hits)) if self.lanes > 1 else 0
            for cell, item in zip(cells, items, strict=True):
                cell.set(item.lane(lane))
            self.fn.jump(label)

    def across_lanes(self, op: Op, totals: list[Any]) -> list[Any]:
        results = []
        for combiner, at in combiners.groups(op.attrs.get("combine", ())):
            state = totals[at]
            while half := lanes_of(state[0]) // 2:
                low, high = (
                    [each_part(lambda part, chosen=chosen: part.shuffle(chosen), x) for x in state]
                    for chosen in (range(half), range(half, 2 * half))
                )
                state = combiner.combine(self.apply, low, high, in_order=False)
            results += state
        return results

    # Control flow that differs between lanes

    def on_if(self, op: Op) -> Any:
        if not diverges(op, self.varying):
            return super().on_if(op)
        condition = widen(self.get(op.operands[0]), self.lanes)
        arms = [
            self.masked_arm(op, region, mask) for region, mask in zip(op.regions, (condition, ~condition), strict=True)
        ]
        return [self.apply("select", condition, yes, no) for yes, no in zip(*arms, strict=True)]

    def masked_arm(self, op: Op, region: Region, condition: Val) -> list[Any]:
        is_pure = all(isinstance(x.kind, Pure) for x in region.ops)
        if is_pure and sum(x.kind.cost for x in region.ops) <= _CHEAPER_THAN_A_TEST:
            return self.region(region)
        cells, mask = self.cells(op.results), self.among_active(condition)
        for cell in cells:
            cell.set(assemble(cell.type, [self.fn.const(part, 0) for part in part_types(cell.type)]))
        with self.fn.when(mask.any()), self.only(Active(mask)):
            self.region_into(cells, region)
        return [cell.get() for cell in cells]

    def on_loop(self, op: Op) -> Any:
        if not diverges(op, self.varying):
            return super().on_loop(op)
        cells = self.cells(op.results, op.operands)
        running = self.fn.variable(self.among_active(self.fn.const(BOOL.with_lanes(self.lanes), True)))
        with self.fn.loop() as continue_if:
            mask, carried = running.get(), [cell.get() for cell in cells]
            with self.only(Active(mask)):
                self.each_iteration(op)
                *following, again = self.region(op.body, carried)
            for cell, new, old in zip(cells, following, carried, strict=True):
                cell.set(self.apply("select", mask, new, old))
            mask &= widen(again, self.lanes)
            running.set(mask)
            continue_if(mask.any())
        return [cell.get() for cell in cells]

    def on_check(self, op: Op) -> Any:
        failed = ~self.get(op.operands[0])
        failed = self.among_active(failed) if lanes_of(failed) > 1 else failed
        with self.fn.when(failed.any(), rarely=True), self.scope():
            # Under a mask, a detail is read from an active lane even where the condition is the same for all.
            culprits = failed if lanes_of(failed) > 1 else self.active.mask if self.active else None
            lane = 0 if culprits is None else first_lane(lane_bits(culprits))
            self.fail(op, lambda detail: each_part(lambda part: part.lane(lane), self.get(detail)))
