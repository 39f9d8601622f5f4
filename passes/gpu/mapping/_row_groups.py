"""Gives each row of a nest to a group of threads, which share the loops inside it: its stages.

All the threads of a group run what lies between the stages, so they agree on every value and every branch there.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from jitcore.ir import combiners, ops
from jitcore.ir.analysis.aliasing import accesses_in
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops import Access, gpu
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ZERO, Value, byte_size, const, dense, is_multiple, product, static
from jitcore.passes.analysis.dependence import conflicts
from jitcore.passes.analysis.loops import chain, counter
from jitcore.passes.gpu.mapping._access_patterns import Memory, is_straight, weight, widest_element
from jitcore.passes.gpu.mapping._flat import Sweep
from jitcore.passes.gpu.mapping._jam import Registers
from jitcore.passes.gpu.mapping._launches import (
    BLOCK,
    Space,
    launch,
    power_of_two_from,
    quotient,
    rounded_up,
    shared,
)
from jitcore.passes.gpu.mapping._stages import is_stage, points_in, stages_of
from jitcore.passes.gpu.mapping._warp_scan import is_scan, scan_by_warp
from jitcore.utils import formatting

_MAX_GROUP = 1024
_MAX_RESIDENT_GROUP = 512  # a larger block leaves each thread too few registers to hold its part of a row
_ROW_BYTES, _ROW_POINTS = 128, 32  # the most that one thread holds of a row
_ROOM = 4  # it holds that much less where a block has the threads, since fewer registers mean more rows under way
_MAX_UNROLLED_WEIGHT = 2500
_MAX_LONE_WEIGHT = 200  # of a stage that has no other to keep its row for
_LINE_PACKS = 8  # threads that together read a cache line
_ENOUGH_THREADS = 1 << 16
_GROUP_FOR_ANY_LENGTH = 128
# For rows of unknown length: the sizes of groups, each with its longest row.
_FITTED_POINTS = 8  # in the registers of each thread
_FITTED_GROUPS = {size: size * _FITTED_POINTS for size in (8, gpu.WARP, _MAX_GROUP)}
_LOOPING_GROUPS = {8: 128, gpu.WARP: 1024}
_SHARED_BYTES = 47 << 10  # of scratch in a nest that was sized for blocks. Reductions may need the last KiB.
_MAX_SLOTS, _MAX_SLOT_THREADS = 1 << 14, 1 << 18  # groups that have scratch memory at once, and their threads


def map_rows(parent: Rewriter, memory: Memory, loops: Sequence[Op], size: int) -> None:
    _Group(parent, memory, loops, size).launch()


def fit_rows(parent: Rewriter, memory: Memory, loops: Sequence[Op]) -> None:
    """A few versions, of which the length picks one. The last serves any.

    The others keep rows in registers, if several stages of one length only load, compute and store.
    """
    b, stages = parent.b, list(stages_of(loops[-1].body))
    lengths = list(dict.fromkeys(Space(parent, chain(stage)).count for stage in stages))
    length = functools.reduce(functools.partial(b.apply, "maximum"), lengths)
    holds = len(stages) > len(lengths) == 1
    holds &= all(_can_unroll(stage, _FITTED_POINTS, _MAX_UNROLLED_WEIGHT) for stage in stages)
    groups = _FITTED_GROUPS if holds else _LOOPING_GROUPS

    def fitted(size: int, *larger: int) -> None:
        if larger:
            is_longer = b.apply("greater", length, groups[size])
            b.branch(is_longer, lambda: fitted(*larger), functools.partial(fitted, size))
        elif not holds:
            map_rows(parent, memory, loops, size)
        else:
            warps = b.clamp(rounded_up(b, length, gpu.WARP * _FITTED_POINTS), 1, size // gpu.WARP)
            _Group(parent, memory, loops, size, warps * gpu.WARP if size > gpu.WARP else const(size)).launch()

    most = max(groups.values())
    general = functools.partial(map_rows, parent, memory, loops, _GROUP_FOR_ANY_LENGTH)
    versions = b.create(ops.IF, [b.apply("less_equal", length, most)], version=f"rows of at most {most} elements")
    for build in (lambda: fitted(*groups), general):
        b.fill(versions, b.add_region(versions), build)
    b.append(versions)


def _can_unroll(stage: Op, each: int, budget: int) -> bool:
    body = chain(stage)[-1].body
    return not is_scan(stage) and is_straight(body) and each * weight(body) <= budget


def _width(memory: Memory, stages: Sequence[Op]) -> int:
    return min((memory.width(chain(stage)) for stage in stages), default=1)


def group_size(memory: Memory, loops: Sequence[Op]) -> int:
    """How many threads should share the stages of each row."""
    stages = list(stages_of(loops[-1].body))
    rows, width = static(Space(Rewriter(), loops).count), _width(memory, stages)
    if any(map(is_scan, stages)):
        return gpu.WARP
    if any("chunk" in loop.attrs for stage in stages for loop in chain(stage)):
        return BLOCK
    lengths = [points_in(stage) for stage in stages]
    if None in lengths:
        return _GROUP_FOR_ANY_LENGTH
    longest = max(length or 1 for length in lengths)
    packs = power_of_two_from(longest // width)
    size = max(power_of_two_from(-(-longest // _points_held(stages))), min(packs, _LINE_PACKS))
    if size > _MAX_RESIDENT_GROUP:
        # Larger groups mean fewer rows under way, so that a later stage may find its row still in the cache.
        return _MAX_GROUP if len(stages) > 1 else BLOCK
    if len(stages) > 1:
        size = max(size, min(power_of_two_from(longest * _ROOM // _points_held(stages)), packs, BLOCK))
    while rows is not None and rows * size < _ENOUGH_THREADS and size < min(packs, _MAX_RESIDENT_GROUP):
        size *= 2
    return size


def _points_held(stages: Sequence[Op]) -> int:
    return min(_ROW_BYTES // widest_element(stages), _ROW_POINTS)


def _shareable(arrays: Sequence[Value]) -> list[Value]:
    """As many as fit shared memory."""
    chosen, room = [], _SHARED_BYTES
    for array in arrays:
        size = static(byte_size(array.array))
        if size is not None and size <= room:
            chosen.append(array)
            room -= size
    return chosen


class _Group(Rewriter):
    """A group has `size` threads, or else `fitted` many, which are enough to hold a row of unknown length."""

    def __init__(
        self, parent: Rewriter, memory: Memory, loops: Sequence[Op], size: int, fitted: Value | None = None
    ) -> None:
        super().__init__(parent.b, parent.mapping)
        self.memory = memory
        self.rows, self.body = Space(parent, loops), loops[-1].body
        stages = list(stages_of(self.body)) if size > 1 else []
        self.size, self.threads, self.width = size, fitted or const(size), _width(memory, stages)
        if fitted and not is_multiple(Space(parent, chain(stages[0])).count, self.width):
            self.width = 1
        budget = _MAX_UNROLLED_WEIGHT if len(stages) > 1 else _MAX_LONE_WEIGHT
        self.is_fitted = fitted is not None
        self.unrolled = {stage for stage in stages if fitted or self.can_unroll(stage, _points_held(stages), budget)}
        scratch = [op.result for op in self.body.walk() if op.kind is ops.ALLOC]
        self.registers: Registers = {x: [] for x in scratch if x.owner in self.body.ops and self.fits_registers(x)}
        self.spilled = [
            array
            for array in scratch
            if array not in self.registers and array.owner is not None
            if "stack" not in array.owner.attrs or (self.size > 1 and not any(array.owner in x.walk() for x in stages))
        ]
        self.in_block = _shareable(self.spilled) if loops[-1].attrs.get("wants") == size > gpu.WARP else []
        self.spilled = [array for array in self.spilled if array not in self.in_block]
        self.workspaces: dict[Value, Value] = {}
        self.slot, self.lane = ZERO, ZERO
        self.unordered: list[Access] = []  # what other threads may still be doing
        self.unordered_at: dict[Region, list[Access]] = {}
        self.backwards = False

    def can_unroll(self, stage: Op, held: int, budget: int) -> bool:
        count = points_in(stage) or 0
        each = -(-count // self.size)
        return 0 < each <= held and count % self.width == 0 and _can_unroll(stage, each, budget)

    def fits_registers(self, array: Value) -> bool:
        """Whether each element is only ever touched by one thread, at the same round of unrolled stages."""
        users = [op for op in self.body.ops if array in op.free_variables()]
        return all(op in self.unrolled for op in users) and all(
            [loop.operands for loop in chain(op)] == [[ZERO, array.array.shape[axis]] for axis in array.array.order]
            and [(access.at or ())[axis] for axis in array.array.order] == list(map(counter, chain(op)))
            for op in users
            for access in accesses_in([op])
            if access.array is array
        )

    def launch(self) -> None:
        b, rows, threads = self.b, self.rows, max(self.size, BLOCK) if self.size <= gpu.WARP else self.size
        slots = rows.count
        if self.spilled:
            slots = b.apply("minimum", slots, min(_MAX_SLOTS, _MAX_SLOT_THREADS // self.size))
        for array in self.spilled:
            length = self.value(product(array.array.shape))
            self.workspaces[array] = b.alloc(dense(array.array.element, [slots, length]))

        def row(number: Value) -> None:
            self.mapping |= rows.point(number)
            self.rewrite(self.body.ops)

        def one_round(k: Value) -> None:
            row(self.slot + k * slots)
            self.barrier()

        def work() -> None:
            if slots == rows.count:
                row(self.slot)
            else:
                b.serial(0, rounded_up(b, rows.count - self.slot, slots), one_round)

        def body(block: Value, thread: Value) -> None:
            group = quotient(b, thread, self.size)
            self.slot = block * (threads // self.size) + group
            self.lane = thread if self.size == threads else b.apply("bitwise_and", thread, self.size - 1)
            b.branch(b.apply("less", self.slot, slots), work)

        layout = f"each row has {'up to ' * bool(self.threads.variables())}{formatting.count(self.size, 'thread')}"
        layout += ", in registers" * bool(self.unrolled)
        blocks = rounded_up(b, slots, threads // self.size)
        launch(b, blocks, self.threads if self.size > gpu.WARP else threads, body, layout)

    def visit(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op.kind is ops.ALLOC and op.result in self.in_block:
            return [shared(b, op.result.array.map(self.value))]
        if op.kind is ops.ALLOC and op.result in self.workspaces:
            workspace = self.workspaces[op.result]
            own = b.view(workspace, workspace.array.shape[1:], [0], lambda k: [self.slot, k])
            return b.emit(ops.REINTERPRET, [own], [op.result.array.map(self.value)]).results
        if self.size == 1:
            return self.copy(op)
        accesses = [access for access in accesses_in([op]) if access.array not in self.registers]
        if op.regions and not is_stage(op):
            during = self.unordered + accesses  # an earlier iteration may have left any of them under way
            self.unordered_at |= dict.fromkeys(op.regions, during)
            backwards, results = self.backwards, self.copy(op)
            self.unordered, self.backwards = during, backwards
            return results
        if conflicts(accesses, self.unordered, self.memory.aliases):
            self.barrier()
        self.unordered = self.unordered + accesses
        if op.kind is ops.STORE:
            return b.branch(b.apply("equal", self.lane, 0), lambda: self.copy(op))
        if is_scan(op):
            return [scan_by_warp(self, op, self.lane)]
        return self.stage(op) if op.kind is ops.FORALL else self.copy(op)

    def inline(self, region: Region, args: Iterable[Value] = ()) -> list[Value]:
        self.unordered = self.unordered_at.get(region, self.unordered)
        return super().inline(region, args)

    def barrier(self) -> None:
        if self.size > 1:
            self.b.emit(gpu.BARRIER, width=self.size)
        self.unordered = []

    def stage(self, op: Op) -> Sequence[Value]:
        sweep, names = Sweep(self, self.memory, chain(op), self.size, self.width), op.attrs.get("combine", ())
        if self.is_fitted:
            return self.reduce(names, sweep.masked(self.lane, _FITTED_POINTS, self.registers))
        if op in self.unrolled:
            return self.reduce(names, sweep.unrolled(self.lane, self.registers))
        # Each stage starts where the last one ended, which is what the cache still holds. Ties need the order.
        backwards = self.backwards and not any(name in ("argmax", "argmin") for name in names)
        self.backwards = not backwards
        return self.reduce(names, sweep.looped(self.lane, backwards=backwards))

    def reduce(self, names: Sequence[str], totals: Sequence[Value]) -> Sequence[Value]:
        """Combine the threads' partial results, in a fixed order, and give every thread the outcome."""
        if not names:
            return []
        b, warps = self.b, self.size // gpu.WARP
        totals = self.butterfly(names, totals, min(self.size, gpu.WARP))
        if warps <= 1:
            return totals
        tables = [shared(b, dense(total.scalar, [const(warps)])) for total in totals]

        def offer() -> None:
            for total, table in zip(totals, tables, strict=True):
                b.store(total, table, [quotient(b, self.lane, gpu.WARP)])

        b.branch(b.apply("equal", b.apply("bitwise_and", self.lane, gpu.WARP - 1), 0), offer)
        self.barrier()
        warp = b.apply("bitwise_and", self.lane, warps - 1)
        nothing = combiners.identities(names, [total.scalar for total in totals])
        exists = b.apply("less", warp * gpu.WARP, self.threads)
        offered = [b.select(exists, b.load(table, [warp]), x) for table, x in zip(tables, nothing, strict=True)]
        self.barrier()  # in a loop, the tables are written again
        return self.butterfly(names, offered, warps)

    def butterfly(self, names: Sequence[str], totals: Sequence[Value], span: int) -> Sequence[Value]:
        b, width = self.b, min(self.size, gpu.WARP)
        while (span := span // 2) > 0:
            others = b.emit(gpu.SHUFFLE, totals, [x.type for x in totals], distance=span, width=width).results
            totals = combiners.combine(names, b.apply, totals, list[Value](others), in_order=False)
        return totals
