"""Leaves a reduction's result or an array's element on the device if only kernels need it, which spares a wait."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, buffer_of
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.elementwise import Libm, Pure
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ONE, ZERO, Value, Var, byte_size, const, dense
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import chain, has_loops
from jitcore.passes.gpu.placement._slices import Slicer
from jitcore.passes.options import Options

_SMALL = 64 << 10  # bytes, which go to the device in the time that one element takes to come from it
_MAX_COST = 40  # of what every thread would compute from an element
_THREADS = 256  # of the block that finishes a reduction


def keep_scalars(function: Function, options: Options) -> Function:
    """A reduction stores its results. The kernels load the numbers, and repeat the host's arithmetic with them.

    A loop without library calls is left alone: `persist_loops` keeps its scalars on the device with fewer barriers.
    """
    keeper = _Keeper(Aliases(function))
    for region in (x for x in _host_regions(function.body) if any(map(_can_load, x.ops))):
        for position, op in enumerate(region.ops):
            is_plain = "device" in op.attrs and not has_loops(chain(op.body.ops[0])[-1].body)
            if op.kind is ops.LOAD or (is_plain and op.results and not ops.may_raise(op)):
                keeper.consider(op, region.ops[position + 1 :], region.yields)
    return keeper.run(function) if keeper.producers else function


def _host_regions(region: Region) -> Iterator[Region]:
    yield region
    for op in region.ops:
        may_persist = op.kind.is_loop and not any(inner.kind.has_device_library for inner in op.walk())
        for inner in () if op.kind is ops.KERNEL or may_persist else op.regions:
            yield from _host_regions(inner)


def _can_load(op: Op) -> bool:
    """A nest that was built for one way of mapping it must stay as it is."""
    return "device" in op.attrs and not any("wants" in inner.attrs for inner in op.walk())


class _Keeper(Rewriter):
    def __init__(self, aliases: Aliases) -> None:
        super().__init__()
        self.aliases, self.producers = aliases, set[Op]()
        self.kept: set[Var] = set()  # their results, and what is computed from those
        self.needs: dict[Region, list[Var]] = {}  # by the body of a nest
        self.places: dict[Var, tuple[Value, Sequence[Value]]] = {}  # the array and the index of each result

    def consider(self, producer: Op, later: Sequence[Op], yields: Sequence[Value]) -> None:
        derived, needs, last = set(producer.results), dict[Region, list[Var]](), 0
        for position, op in enumerate(later, 1):
            if not (used := [x for x in op.free_variables() if x in derived]):
                continue
            if isinstance(op.kind, Pure) and not isinstance(op.kind, Libm):
                derived.add(op.result)
            elif _can_load(op) and all(x.scalar.kind in "bfc" for x in used):
                needs[chain(op.body.ops[0])[-1].body] = used  # integers may be bounds, which the host must know
                last = position
            else:
                return
        if not needs or (producer.kind is ops.LOAD and not self.can_wait(producer, later[:last], derived)):
            return
        if not any(x in derived for value in yields for x in value.variables()):
            self.producers.add(producer)
            self.kept |= derived
            self.needs |= {body: self.needs.get(body, []) + used for body, used in needs.items()}

    def can_wait(self, load: Op, until: Sequence[Op], derived: set[Var]) -> bool:
        """Whether the element stays as it is, and both its array and its arithmetic are cheap on the device."""
        if sum(op.kind.cost for op in until if not derived.isdisjoint(op.results)) > _MAX_COST:
            return False
        array, kernels = read_by([load]), [op for op in until if "device" in op.attrs]
        is_cheap = interval(byte_size(buffer_of(load.operands[0]).array))[1] <= _SMALL or array <= read_by(kernels)
        calls_out = any(ops.effects_of(op) & ops.Effects.OUTSIDE for op in until)
        return is_cheap and not calls_out and not self.aliases.may_any_alias(array, written_by(until))

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.producers and op.kind is ops.LOAD:
            self.places[op.result] = self.value(op.operands[0]), self.values(op.operands[1:])
        elif op in self.producers:
            self.store_results(op)
        elif not (op.results and op.results[0] in self.kept):
            return self.copy(op)
        return [const(0, x.scalar) for x in op.results]  # which nothing on the host uses

    def store_results(self, kernel: Op) -> None:
        b = self.b
        cells = [b.alloc(dense(x.scalar, [ONE])) for x in kernel.results]

        def finish(_: Value) -> None:
            for total, cell in zip(self.inline(kernel.body), cells, strict=True):
                b.store(total, cell, [0])

        def nest() -> None:
            b.forall(0, ONE, finish)
            b.region.ops[-1].attrs["wants"] = _THREADS

        b.kernel(nest, **kernel.attrs)
        self.places |= {x: (cell, [ZERO]) for x, cell in zip(kernel.results, cells, strict=True)}

    def inline(self, region: Region, args: Iterable[Value] = ()) -> list[Value]:
        if needed := self.needs.get(region):
            slicer = Slicer(self, self.kept, lambda _, variable: self.b.load(*self.places[variable]))
            self.bind(needed, slicer.values([*needed]) or ())
        return super().inline(region, args)
