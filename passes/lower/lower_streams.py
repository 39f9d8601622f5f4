"""Strip-mines a `stream` together with the loop that reads it, so that only one slab of its rows is ever stored."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import Effects, stream
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import I64
from jitcore.ir.values import ZERO, Const, Value, Var, const, dense, product
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import counter, is_counted
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

_FEWEST_ROWS = 256  # in a slab, for lanes and threads to share

_MakeSlab = Callable[[Value], tuple[Value, Value]]  # from its number to its first row, and how many it has


def lower_streams(function: Function, options: Options) -> Function:
    """Leaves no `stream`. One that is not read by a single loop over its rows is computed whole, where it stood."""
    return _lower(function, options.at_scale(stream.SLAB), lambda loop: True)


def lower_streams_for_gpu(function: Function, options: Options) -> Function:
    """The same, with slabs that are worth the launches."""
    return _lower(function, options.at_scale(stream.GPU_SLAB), _has_parallel_work)


def _has_parallel_work(loop: Op) -> bool:
    """Any other loop, such as a scan, must stay whole for later passes to spread it over threads."""
    return loop.kind is ops.FORALL or any(op.kind is ops.FORALL and not op.results for op in loop.body.ops)


def _lower(function: Function, slab: int, may_cut: Callable[[Op], bool]) -> Function:
    streams = [op for op in function.body.walk() if op.kind is stream.STREAM]
    if not streams:
        return function
    readers = dict[Op, Op]()
    for source, loop in _pairs(function.body, Usage(function), Aliases(function)):
        if may_cut(loop) and interval(product(source.result.array.shape))[1] > 2 * slab:
            readers.setdefault(loop, source)
    return _Lowerer(streams, readers, slab).run(function)


def _pairs(region: Region, usage: Usage, aliases: Aliases) -> Iterator[tuple[Op, Op]]:
    for position, op in enumerate(region.ops):
        for inner in op.regions:
            yield from _pairs(inner, usage, aliases)
        if op.kind is stream.STREAM and (loop := _reader(op, region.ops[position + 1 :], usage, aliases)):
            yield op, loop


def _reader(source: Op, following: Sequence[Op], usage: Usage, aliases: Aliases) -> Op | None:
    """The loop to fuse the stream into. No op before it may raise, have a visible effect or change the inputs."""
    array, loads = source.result, set(usage.users[source.result])
    if array in usage.written or not usage.only_elements(array):
        return None
    inputs = read_by([source]) & set(source.free_variables())
    for op in following:
        written = written_by([op])
        if ops.effects_of(op) & (Effects.RAISES | Effects.OUTSIDE) or aliases.may_any_alias(inputs, written):
            return None
        if inside := loads.intersection(op.walk()):
            return op if inside == loads and _reads_in_order(op, loads, array.array.shape[0]) else None
        if any(map(aliases.is_visible, written)):
            return None
    return None


def _reads_in_order(loop: Op, loads: Iterable[Op], rows: Value) -> bool:
    """Whether each iteration reads one row, and the next iteration the next. A `forall` must read them all."""
    if not is_counted(loop):
        return False
    offsets = {load.operands[1] - counter(loop) for load in loads}
    if loop.kind is ops.FORALL:
        return offsets == {ZERO} and loop.operands == [ZERO, rows]
    return len(offsets) == 1 and isinstance(offsets.pop(), Const)


class _Lowerer(Replacer[None]):
    def __init__(self, streams: Sequence[Op], readers: dict[Op, Op], slab: int) -> None:
        loads = [x for loop, source in readers.items() for x in loop.walk() if source.result in x.operands]
        super().__init__(dict.fromkeys([*streams, *readers, *loads]))
        self.readers, self.slab = readers, slab
        self.slabs: dict[Value, tuple[Value, Value]] = {}  # the rows at hand of each array, and where they start

    def replace(self, op: Op, plan: None) -> Sequence[Value]:
        if op.kind is ops.LOAD:
            (rows, first), (row, *rest) = self.slabs[op.operands[0]], self.values(op.operands[1:])
            return [self.b.load(rows, [row - first, *rest])]
        if op in self.readers:
            return self._by_slabs(self.readers[op], op)
        if op in self.readers.values():
            return op.results
        return self.inline(op.body, [self.value(op.result.array.shape[0])])

    def _by_slabs(self, source: Op, loop: Op) -> Sequence[Value]:
        b, (rows, *others) = self.b, self.values(source.result.array.shape)
        height = b.apply("floor_divide", const(self.slab), b.apply("maximum", product(others), 1))
        height = b.apply("maximum", height, _FEWEST_ROWS if loop.kind is ops.FORALL else 1)
        count = b.apply("maximum", b.ceil_divide(rows, height), 1)  # even an empty draw checks its parameters

        def make_slab(number: Value) -> tuple[Value, Value]:
            first = number * height
            (made,) = self.inline(source.body, [own := b.clamp(rows - first, 0, height)])
            self.slabs[source.result] = made, first
            return first, own

        if loop.kind is ops.FORALL:
            return self._combined(loop, count, make_slab)
        row = next(op.operands[1] for op in loop.walk() if source.result in op.operands)
        return self._continued(source, loop, row - counter(loop), count, make_slab)

    def _combined(self, loop: Op, count: Value, make_slab: _MakeSlab) -> Sequence[Value]:
        """A `forall` for each slab, and one over their partial results."""
        b, names = self.b, loop.attrs.get("combine", ())
        partials = [b.alloc(dense(x.scalar, [count])) for x in loop.results]

        def one(number: Value) -> None:
            first, own = make_slab(number)
            totals = b.forall(0, own, lambda i: self.inline(loop.body, [first + i]), names)
            b.region.ops[-1].attrs |= loop.attrs
            for total, array in zip(totals, partials, strict=True):
                b.store(total, array, [number])

        b.serial(0, count, one)
        return b.forall(0, count, lambda k: [b.load(x, [k]) for x in partials], names) if names else []

    def _continued(self, source: Op, loop: Op, offset: Value, count: Value, make_slab: _MakeSlab) -> Sequence[Value]:
        """A `for` for each slab, which goes on from the last. Its counter plus `offset` is the row that it reads."""
        b, (start, stop, *initial) = self.b, self.values(loop.operands)

        def one(number: Value, *carried: Value) -> Sequence[Value]:
            first, own = make_slab(number)
            span = b.apply("maximum", start, first - offset), b.apply("minimum", stop, first + own - offset)
            return self.copy(loop, [*span, *carried])

        outer = b.create(ops.FOR, [ZERO, count, *initial])
        outer.loc = source.loc  # it is not one of the user's loops
        outer.regions.append(Region([Var(I64, outer), *self.define(loop.body.args[1:], outer)]))
        b.fill(outer, outer.body, one)
        outer.results = self.define(loop.results, outer)
        return b.append(outer).results
