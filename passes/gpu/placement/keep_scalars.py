"""Leaves the result of a reduction on the device where only other kernels need it, so that the host need not wait."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.elementwise import Libm, Pure
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ONE, Value, Var, const, dense
from jitcore.passes.analysis.loops import chain, has_loops
from jitcore.passes.gpu.placement._slices import Slicer
from jitcore.passes.options import Options

_THREADS = 256  # of the block that finishes a reduction


def keep_scalars(function: Function, options: Options) -> Function:
    """Such a kernel stores its results. The others load them, and repeat the arithmetic that the host did with them.

    A loop without library calls is left alone: `persist_loops` keeps its scalars on the device with fewer barriers.
    """
    keeper = _Keeper()
    for region in _host_regions(function.body):
        for position, op in enumerate(region.ops):
            is_plain = "device" in op.attrs and not has_loops(chain(op.body.ops[0])[-1].body)
            if is_plain and op.results and not ops.effects_of(op) & ops.Effects.RAISES:
                keeper.consider(op, region.ops[position + 1 :], region.yields)
    return keeper.run(function) if keeper.producers else function


def _host_regions(region: Region) -> Iterator[Region]:
    yield region
    for op in region.ops:
        may_persist = op.kind.is_loop and not any(inner.kind in (ops.MATMUL, ops.LAPACK) for inner in op.walk())
        for inner in () if op.kind is ops.KERNEL or may_persist else op.regions:
            yield from _host_regions(inner)


def _can_load(op: Op) -> bool:
    """A nest that was built for one way of mapping it must stay as it is."""
    return "device" in op.attrs and not any("wants" in inner.attrs for inner in op.walk())


class _Keeper(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.producers: set[Op] = set()
        self.kept: set[Var] = set()  # their results, and what is computed from those
        self.needs: dict[Region, list[Var]] = {}  # by the body of a nest
        self.cells: dict[Var, Value] = {}

    def consider(self, kernel: Op, later: Sequence[Op], yields: Sequence[Value]) -> None:
        derived, needs = set(kernel.results), dict[Region, list[Var]]()
        for op in later:
            if not (used := [x for x in op.free_variables() if x in derived]):
                continue
            if isinstance(op.kind, Pure) and not isinstance(op.kind, Libm):
                derived.add(op.result)
            elif _can_load(op) and all(x.scalar.kind in "bfc" for x in used):
                needs[chain(op.body.ops[0])[-1].body] = used  # integers may be bounds, which the host must know
            else:
                return
        if needs and not any(x in derived for value in yields for x in value.variables()):
            self.producers.add(kernel)
            self.kept |= derived
            self.needs |= {body: self.needs.get(body, []) + used for body, used in needs.items()}

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.producers:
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
        self.cells.update(zip(kernel.results, cells, strict=True))

    def inline(self, region: Region, args: Iterable[Value] = ()) -> list[Value]:
        if needed := self.needs.get(region):
            slicer = Slicer(self, self.kept, lambda _, variable: self.b.load(self.cells[variable], [0]))
            self.bind(needed, slicer.values([*needed]) or ())
        return super().inline(region, args)
