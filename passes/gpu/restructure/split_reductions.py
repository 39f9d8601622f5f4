"""Cuts reductions that have too few outputs to fill the device into chunks, and combines those in a second step."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import Effects
from jitcore.ir.ops.gpu import MAILBOX_SLOTS, SLOT_ITEMS
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ZERO, Value, as_value, const, dense, product, static
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import backward_slice, chain, counter, defined_in
from jitcore.passes.gpu.mapping._access_patterns import runs_across
from jitcore.passes.gpu.mapping._launches import BLOCK, Space, count_of, rounded_up
from jitcore.passes.gpu.mapping._stages import LONG_ROW, has_fixed_bounds, leaves_device_idle, points_in, stages_of
from jitcore.passes.options import Options

_BLOCKS, _BLOCK_POINTS = SLOT_ITEMS, 4096  # where a block takes a chunk: how many to aim for, and the least for each
_THREADS, _THREAD_POINTS = 1 << 18, 32  # the same where a thread does
_FEW_BLOCKS, _LEAST_POINTS = 128, 512  # a short reduction takes smaller chunks, rather than leave the device idle
_HUGE = 1 << 24  # points, from which 4 times the blocks, of twice the size, keep the memory busy nearer to the end
_LONG_COLUMN = 256
_MAILED_ITEMS = 512  # sending more to the host, one by one, takes longer than a launch that combines them


def split_reductions(function: Function, options: Options) -> Function:
    """Chunks depend on extents alone and nothing is atomic, so the results are the same from run to run.

    The partial results of a reduction to scalars go straight into host memory, the `mailbox`, and are combined there.
    If they are many, they are cut into chunks once more.
    """
    nests = {op.body.ops[0] for op in function.body.walk() if op.kind is ops.KERNEL and "device" in op.attrs}
    return _Splitter(nests, Aliases(function)).run(function) if nests else function


class _Splitter(Rewriter):
    def __init__(self, nests: set[Op], aliases: Aliases) -> None:
        super().__init__()
        self.nests, self.aliases = nests, aliases
        self.finished: dict[Op, Callable[[], Sequence[Value]]] = {}

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.finished:
            return self.finished[op]()
        if op not in self.nests:
            return self.copy(op)
        loops = chain(op)
        if op.results:
            return self.to_scalars(loops)
        for reduction in (chosen := self.worth_splitting(loops)):
            self.finished[reduction] = self.split(loops, reduction)
            if reduction is not chosen[-1]:
                self.finished[reduction] = self.stored(loops, reduction)
        return self.copy(op)

    def worth_splitting(self, outputs: Sequence[Op]) -> list[Op]:
        body, inside = outputs[-1].body, defined_in(outputs[0])
        count, chosen = static(count_of(outputs)), list[Op]()
        for position, op in enumerate(body.ops):
            if op.kind is ops.FORALL and op.results and "chunk" not in op.attrs:
                length = points_in(op)
                if runs_across(op, outputs[-1]):
                    pays = (count or 0) < _THREADS // 2 and (length or _LONG_COLUMN) >= _LONG_COLUMN
                else:
                    pays = leaves_device_idle(count_of(outputs), count_of(chain(op)))
                inputs = backward_slice(body, op.free_variables())
                cheap = all(x in chosen or not (x.regions or x.kind is ops.ALLOC) for x in inputs)
                overtakes = self.aliases.may_any_alias(written_by([op]), read_by(body.ops[:position]))
                if pays and has_fixed_bounds(chain(op), inside) and cheap and not overtakes:
                    chosen.append(op)
                    continue
            if ops.effects_of(op) > Effects.READS:
                break  # a later reduction could not run before it
        return chosen

    def to_scalars(self, loops: Sequence[Op]) -> Sequence[Value]:
        if not any(stages_of(loops[-1].body)):
            return self.split([], loops[0])()
        # The loops inside may be where the threads should go, so first each iteration's items are computed.
        b, body, names = self.b, loops[-1].body, loops[0].attrs["combine"]

        def items() -> list[Value]:
            self.rewrite(body.ops)
            return self.values(body.yields)

        space = Space(self, loops)
        tables = space.tabulate(loops[0].results, items)
        space.nest(lambda *offsets: [b.load(table, offsets) for table in tables], names)
        return self.split([], b.region.ops.pop())()

    def offsets(self, loops: Sequence[Op]) -> list[Value]:
        return self.values(counter(loop) - loop.operands[0] for loop in loops)

    def stored(self, outputs: Sequence[Op], reduction: Op) -> Callable[[], Sequence[Value]]:
        """Finish the reduction for all outputs now, and give a way to load the current one's results."""
        tables = Space(self, outputs).tabulate(reduction.results, self.finished[reduction])
        return lambda: [self.b.load(table, self.offsets(outputs)) for table in tables]

    def split(self, outputs: Sequence[Op], reduction: Op) -> Callable[[], Sequence[Value]]:
        """Build the first step, and give a way to build the second for the current output."""
        b, loops, names = self.b, chain(reduction), reduction.attrs["combine"]
        space, box = Space(self, outputs), Space(self, loops)
        across = bool(outputs) and runs_across(reduction, outputs[-1])
        scale = 2 if not outputs and (static(box.count) or 0) >= _HUGE else 1
        axis, size = self.chunk_size(box, space.count, across, scale)
        chunks = rounded_up(b, box.extents[axis], size)
        known = 0 if outputs else static(chunks) or 0
        is_long = scale > 1 or (known > _FEW_BLOCKS and known * len(names) > _MAILED_ITEMS)
        if outputs or is_long or len(reduction.results) > MAILBOX_SLOTS:
            tables = [b.alloc(dense(result.scalar, [*space.extents, chunks])) for result in reduction.results]
        else:
            length = b.apply("minimum", chunks, SLOT_ITEMS)  # `chunks` itself, with a bound that later passes can see
            types = [dense(result.scalar, [length]) for result in reduction.results]
            tables = [b.emit(ops.ALLOC, (), [type], stack=True, mailbox=k).result for k, type in enumerate(types)]

        def reduce(chunk: Value, depth: int = 0) -> Sequence[Value]:
            if depth == len(loops):
                self.rewrite(loops[-1].body.ops)
                return self.values(loops[-1].body.yields)
            first = chunk * size if depth == axis else ZERO
            count = b.apply("minimum", size, box.extents[axis] - first) if depth == axis else box.extents[depth]

            def step(k: Value) -> Sequence[Value]:
                self.mapping[box.counters[depth]] = box.starts[depth] + first + k
                return reduce(chunk, depth + 1)

            totals = b.forall(0, count, step, names)
            b.region.ops[-1].attrs["chunk"] = True
            return totals

        def first_step(chunk: Value, *offsets: Value) -> None:
            self.mapping |= space.at(offsets)
            if outputs:
                self.rewrite(backward_slice(outputs[-1].body, reduction.free_variables()))
            if axis > 0:  # its count is computed outside the outer loops, so that they stay a perfect nest
                b.apply("minimum", size, box.extents[axis] - chunk * size)
            for total, table in zip(reduce(chunk), tables, strict=True):
                b.store(total, table, [*offsets, chunk])

        def second_step() -> Sequence[Value]:
            totals = b.forall(0, chunks, lambda k: [b.load(x, [*self.offsets(outputs), k]) for x in tables], names)
            return self.split([], b.region.ops.pop())() if is_long else totals

        b.nest([chunks, *space.extents], first_step)
        if scale > 1:
            b.region.ops[-1].attrs["wants"] = scale * BLOCK
        return second_step

    def chunk_size(self, box: Space, outputs: Value, across: bool, scale: int) -> tuple[int, Value]:
        """Which loop of a reduction to cut, and into pieces of what length."""
        b, extents = self.b, box.extents
        axis = max(range(len(extents)), key=lambda k: (static(extents[k]) or LONG_ROW, -k))
        workers, points = _THREADS, as_value(_THREAD_POINTS)
        if not across:
            shares = rounded_up(b, box.count * outputs, _FEW_BLOCKS * _LEAST_POINTS)
            workers = scale**2 * _BLOCKS
            points = scale * _LEAST_POINTS * b.clamp(shares, 1, _BLOCK_POINTS // _LEAST_POINTS)
        chunks = rounded_up(b, const(workers), b.apply("maximum", outputs, 1))
        if axis == len(extents) - 1 and not across:  # whole tiles, which also keep the packs aligned
            return axis, b.apply("maximum", rounded_up(b, extents[axis], chunks * points), 1) * points
        others = b.apply("maximum", product(n for k, n in enumerate(extents) if k != axis), 1)
        return axis, b.apply("maximum", rounded_up(b, extents[axis], chunks), rounded_up(b, points, others))
