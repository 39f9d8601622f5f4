"""Runs a `forall` that has the attribute `lanes` in SIMD lanes, one iteration in each.

Values that do not depend on the counter stay scalars. Where lanes take different paths, every path runs under a
mask. The last iterations run under a mask too, or overlap the ones before them, or run one by one.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from jitcore.backends.cpu import compaction, vector_memory
from jitcore.backends.cpu.vector_memory import Active, first_lane, iota, lane_bits
from jitcore.backends.llvm.serial import SerialEmitter
from jitcore.backends.llvm.values import (
    Cell,
    Held,
    assemble,
    each_part,
    lanes_of,
    part_types,
    parts,
    stored_type,
    widen,
)
from jitcore.ir import combiners, ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops.elementwise import Libm, Pure
from jitcore.ir.ops.memory import address
from jitcore.ir.values import ONE, ZERO, Const, Value, Var, is_multiple, static
from jitcore.passes.analysis.lanes import (
    along_lanes,
    diverges,
    interleaved_stores,
    mask_reductions,
    piecewise_stores,
    stride_of,
    varying_in,
)
from jitcore.passes.analysis.loops import counter, has_loops, is_free_of, trip_count
from jitcore.passes.analysis.searches import decisive_item
from jitcore.toolchain.builder import Function, Val, Variable
from jitcore.toolchain.target import Target
from jitcore.toolchain.types import BOOL, I32, I64, VOID

_CACHE_LINE = 64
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


class SimdEmitter(SerialEmitter):
    def __init__(self, fn: Function, target: Target, *, fastmath: bool) -> None:
        super().__init__(fn, target, fastmath=fastmath)
        self.lanes = 1
        self.has_streamed = False
        self.varying: set[Var] = set()
        self.interleaved: dict[Op, list[Op]] = {}
        self.piecewise: dict[Op, tuple[Value, Op]] = {}
        self.active: Active | None = None
        self.first: tuple[Var, Val] | None = None  # the vectorised loop's counter, and its value in lane 0
        self._retry: _Retry | None = None
        self._exits: dict[Op, tuple[bool, str]] = {}  # of searches: the item that decides, and the label after the loop

    def region(self, region: Region, args: Iterable[Held] = ()) -> list[Any]:
        self.piecewise |= piecewise_stores(region)
        return super().region(region, args)

    def lanes_for(self, variable: Var) -> int:
        return self.lanes if variable in self.varying else 1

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
            bits = lane_bits(widen(self.get(condition), self.lanes))
            bits = ~bits if name == "logical_and" else bits
            bits = bits if counted is None else bits & lane_bits(counted)
            items[position] = (
                bits.intrinsic("ctpop").to(I64)
                if name == "add"
                else bits.eq(0)
                if name == "logical_and"
                else bits.ne(0)
            )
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
        if (
            all(isinstance(x.kind, Pure) for x in region.ops)
            and sum(x.kind.cost for x in region.ops) <= _CHEAPER_THAN_A_TEST
        ):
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

    # Memory

    def placement(self, op: Op) -> tuple[Val, Value | None]:
        """Where an access goes, in elements: lane 0's offset and the stride, or every lane's offset and None."""
        (access,) = op.kind.accesses(op)
        assert self.first is not None and access.at is not None
        offset, (i, first) = address(access.array, access.at), self.first
        if access.array in self.varying:  # scratch, with the lanes' copies of each element side by side
            if is_free_of(offset, self.varying):
                return self.get(offset * self.lanes), ONE
            return self.get(offset * self.lanes) + iota(self.fn, self.lanes), None
        if (line := along_lanes(offset, i, self.varying)) is None:
            return self.get(offset), None
        stride, start = line
        shift = start.terms().get((), 0)  # last, so that the neighbours in a stencil share all the rest
        return first * self.get(stride) + self.get(start - shift) + shift, stride

    def by_stride(self, stride: Value, move: Callable[[Val], object]) -> None:
        """A stride that is known only at run time gets a fast path, if it may well be 1."""
        step = self.get(stride)
        low, high = interval(stride)
        if isinstance(stride, Const) or not low <= 1 <= high:
            move(step)
        else:
            other = self.fn.const(I64, 0) if (low, high) == (0, 1) else step  # an axis that may be broadcast
            self.fn.either(step.eq(1), lambda: move(self.fn.const(I64, 1)), lambda: move(other))

    def on_load(self, op: Op) -> Any:
        if op.result not in self.varying:
            return super().on_load(op)
        array, types = op.operands[0], part_types(op.result.type, self.lanes)
        offset, stride = self.placement(op)
        if len(types) == 2 and stride is None:
            start = self.get(array).pointer
            return assemble(op.result.type, vector_memory.gather_pairs(start, types[0], offset * 2, self.active))
        if len(types) == 2 and stride == ONE and self.active is None:
            return assemble(op.result.type, vector_memory.load_pairs(self.element_pointer(array, offset), types[0]))
        loaded = []
        for k, type in enumerate(types):
            stored, start = stored_type(type), self.get(array).pointer.at(k, stored_type(type).element)
            position = offset * len(types)
            if stride is None:
                vector = vector_memory.gather(start, stored, position, self.active, self.target)
            elif isinstance(stride, Const):
                pointer, step = start.at(position, stored.element), self.get(stride * len(types))
                vector = vector_memory.load(pointer, stored, step, self.active, self.target)
            else:
                result, pointer = Variable(self.fn, stored), start.at(position, stored.element)
                self.by_stride(
                    stride * len(types),
                    lambda step: result.set(vector_memory.load(pointer, stored, step, self.active, self.target)),  # noqa: B023
                )
                vector = result.get()
            loaded.append(vector.to(type))
        return assemble(op.result.type, loaded)

    def on_set_positions(self, op: Op) -> Any:
        mask, first, length, out = map(self.get, op.operands)
        return compaction.set_positions(mask.pointer.at(first), length, out.pointer)

    def on_lookup(self, op: Op) -> Any:
        fn, table = self.fn, op.attrs["table"]
        name = f"lookup.{hashlib.sha256(repr(table).encode()).hexdigest()[:32]}"
        fn.module.table(name, I64, table)
        return fn.symbol(name).at(self.get(op.operands[0]) & len(table) - 1, I64).load(I64)

    def on_prefetch(self, op: Op) -> Any:
        assert self.first is not None
        (i, first), (array, *index) = self.first, op.operands
        start = self.element_pointer(array, self.get(address(array, index).substitute({i: ZERO})) + first)
        for offset in range(0, self.lanes * array.array.element.dtype.itemsize, _CACHE_LINE):
            hints = (self.fn.const(I32, hint) for hint in (0, 3, 1))  # for reading, into every level, as data
            self.fn.call("llvm.prefetch.p0", VOID, start.at(offset), *hints)

    def finish_streaming(self) -> None:
        """Streamed stores are not ordered with the others, so another thread could miss them."""
        if self.has_streamed:
            self.fn.call("llvm.x86.sse.sfence", VOID)
        self.has_streamed = False

    def stored_vectors(self, store: Op) -> list[Val]:
        return [part.to(stored_type(part.type)) for part in parts(widen(self.get(store.operands[0]), self.lanes))]

    def store_group(self, group: list[Op]) -> None:
        vectors, array = [part for op in group for part in self.stored_vectors(op)], group[0].operands[1]
        self.element_pointer(array, self.placement(group[0])[0]).store(vector_memory.interleave(vectors))

    def store_scalar(self, op: Op) -> None:
        """Store the pieces of one number as a whole. LLVM merges such loads by itself, but not always the stores."""
        whole, first = self.piecewise.get(op, (None, None))
        if whole is None or not all(x in self.env for x in whole.variables()):  # a task may have only the pieces
            super().on_store(op)
        elif op is first:
            _, array, *index = op.operands
            pointer = self.element_pointer(array, self.get(address(array, index)))
            self.fn.do(f"store {self.get(whole)}, {pointer}, align 1")

    def on_store(self, op: Op) -> Any:
        if self.lanes == 1:
            return self.store_scalar(op)
        if op in self.interleaved and self.active is None:
            return self.store_group(self.interleaved[op]) if op is self.interleaved[op][0] else None
        array, vectors = op.operands[1], self.stored_vectors(op)
        (offset, stride), element = self.placement(op), vectors[0].type.element
        position, start = offset * len(vectors), self.get(array).pointer
        if "streams" in op.attrs and stride == ONE and self.target.has("avx2"):
            self.fn.do(f"store {vectors[0]}, {start.at(position, element)}, align 64, !nontemporal !{{i32 1}}")
            self.has_streamed = True
            return None
        if len(vectors) == 2 and stride == ONE and self.active is None:
            start.at(position, element).store(vector_memory.interleave(vectors))
            return None
        for k, vector in enumerate(vectors):
            if stride is None:
                vector_memory.scatter(start.at(k, element), vector, position, self.active)
            else:
                pointer = start.at(position + k, element)
                self.by_stride(
                    stride * len(vectors),
                    lambda step: vector_memory.store(pointer, vector, step, self.active, self.target),  # noqa: B023
                )
        return None
