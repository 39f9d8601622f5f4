"""Makes loops parallel whose iterations meet only where they write at indices that come from data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, buffer_of
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import gpu
from jitcore.ir.rewriter import Replacer, Rewriter
from jitcore.ir.types import BOOL
from jitcore.ir.values import FALSE, Value, byte_size
from jitcore.passes.analysis.dependence import conflicts, crosses_iterations, distinct_accesses, written_by
from jitcore.passes.analysis.loops import counter, defined_in
from jitcore.passes.analysis.scatters import Write, stores_indirectly, writes_to
from jitcore.passes.gpu.mapping._launches import Space
from jitcore.passes.gpu.mapping._stages import has_fixed_bounds, points_in, stages_of
from jitcore.passes.gpu.placement._host_loops import SHORT, outermost_serial
from jitcore.passes.gpu.placement._sparse_access import LARGE
from jitcore.passes.gpu.placement.choose_device import passes_scalars
from jitcore.passes.gpu.restructure._write_conflicts import (
    MAX_ADDENDS,
    FloatExtrema,
    FloatSums,
    IntegerTotals,
    LastWins,
    Resolution,
    Step,
)
from jitcore.passes.options import Options


@dataclass
class _Scatter:
    loops: list[Op]  # a perfect nest
    writes: dict[Op, Write]  # the stores that may collide


def spread_scatters(function: Function, options: Options) -> Function:
    """Stores, extrema and integer updates give what the serial loop gives. Sums of floats are at least as accurate."""
    loops = [op for op in outermost_serial(function.body) if op.kind is ops.FOR and not op.results]
    found = {loop: _as_scatter(loop, Aliases(function)) for loop in loops if stores_indirectly(loop)}
    return _Spreader({loop: scatter for loop, scatter in found.items() if scatter}).run(function)


def _as_scatter(loop: Op, aliases: Aliases) -> _Scatter | None:
    inner, written = list(loop.body.walk()), written_by([loop])
    if not all(passes_scalars(op) or op.kind.moves_element or op.kind in (ops.CHECK, ops.SEARCH) for op in inner):
        return None
    if any(op.kind is ops.CHECK for op in inner) and any(map(aliases.is_visible, written)):
        return None  # the caller would see which writes came before the error
    loops, varying, accesses = _serial_chain(loop), defined_in(loop), distinct_accesses([loop])
    pairs = [
        (a, b)
        for a, b in conflicts(accesses, accesses, aliases)
        if any(crosses_iterations(a, b, counter(level), varying) for level in loops)
    ]
    targets = {a.array for a, _ in pairs}
    writes = writes_to(loop, targets)
    # The loop will run several times, so it must read nothing that it writes, apart from what it updates.
    updated = {write.load for write in writes.values()}
    read = {buffer_of(op.operands[0]) for op in inner if op.kind in (ops.LOAD, ops.SEARCH) and op not in updated}
    if not writes or any(a.array is not b.array for a, b in pairs) or aliases.may_any_alias(read, written):
        return None
    ways = {(store.operands[1], write.combine) for store, write in writes.items()}
    # A sum of floats has room for a limited number of addends, which an inner serial loop would make hard to count.
    repeated = {x for op in loops[-1].body.walk() if op.kind.is_sequential for x in op.walk()}
    uncounted = any(store in repeated and x.rounds for store, x in writes.items())
    return _Scatter(loops, writes) if len(ways) == len(targets) and not uncounted else None


def _serial_chain(loop: Op) -> list[Op]:
    loops, inside = [loop], defined_in(loop)
    while len(body := loops[-1].body.ops) == 1 and body[0].kind is ops.FOR and not body[0].results:
        if not has_fixed_bounds(body, inside):
            break
        loops += body
    return loops


class _Spreader(Replacer[_Scatter]):
    def replace(self, op: Op, scatter: _Scatter) -> Sequence[Value]:
        b, space, body = self.b, Space(self, scatter.loops), scatter.loops[-1].body
        width = max((points_in(stage) or SHORT for stage in stages_of(body)), default=1)
        most = MAX_ADDENDS // len(scatter.writes)
        pays = b.apply("greater_equal", space.count, -(-SHORT // width))
        if not any(x.rounds for x in scatter.writes.values()):
            # A short one is spread too, rather than fetch a large array. Short sums of floats keep their order.
            for target in dict.fromkeys(self.value(store.operands[1]) for store in scatter.writes):
                if (is_large := b.apply("greater_equal", byte_size(target.array), LARGE)) != FALSE:
                    is_there = b.emit(gpu.ON_DEVICE, [target], [BOOL]).result
                    pays = b.apply("logical_or", pays, b.all([is_large, is_there]))
        pays = b.all([pays, b.apply("less", space.count, most)])
        return b.branch(pays, lambda: self.spread(scatter, space), lambda: self.copy(op))

    def spread(self, scatter: _Scatter, space: Space) -> None:
        ways = {store.operands[1]: write.combine for store, write in scatter.writes.items()}
        resolutions = {target: _resolution(self.b, self.value(target), way) for target, way in ways.items()}
        for left in range(max(len(x.steps) for x in resolutions.values()), 0, -1):
            steps = {target: x.steps[-left] for target, x in resolutions.items() if left <= len(x.steps)}
            self.b.nest(space.extents, _Run(self, scatter, space, steps, is_last=left == 1).iteration)
        for resolution in resolutions.values():
            resolution.finish()


def _resolution(b: Builder, target: Value, combine: str | None) -> Resolution:
    if combine is None:
        return LastWins(b, target)
    if target.array.element.kind != "f":
        return IntegerTotals(b, target, combine)
    return FloatSums(b, target) if combine == "add" else FloatExtrema(b, target, combine)


class _Run(Rewriter):
    """One run over the loop. Stores that cannot collide happen in the last."""

    def __init__(
        self, parent: Rewriter, scatter: _Scatter, space: Space, steps: dict[Value, Step], *, is_last: bool
    ) -> None:
        super().__init__(parent.b, parent.mapping)
        self.scatter, self.space, self.steps, self.is_last = scatter, space, steps, is_last

    def iteration(self, *offsets: Value) -> None:
        self.number = self.space.position(offsets)
        self.mapping |= self.space.at(offsets)
        self.rewrite(self.scatter.loops[-1].body.ops)

    def visit(self, op: Op) -> Sequence[Value]:
        if (write := self.scatter.writes.get(op)) is None:
            return self.copy(op) if op.kind is not ops.STORE or self.is_last else []
        if step := self.steps.get(op.operands[1]):
            value = self.value(write.value)
            step(self.number, self.values(op.operands[2:]), self.b.apply("negative", value) if write.negated else value)
        return []
