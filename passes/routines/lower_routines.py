"""Chooses how each routine runs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.rewriter import Replacer, Rewriter
from jitcore.ir.values import Value
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options
from jitcore.passes.routines.cufft import lower_by_cufft
from jitcore.passes.routines.fourier import lower_fft
from jitcore.passes.routines.linalg.on_cpu import lower_on_cpu
from jitcore.passes.routines.linalg.on_gpu import lower_on_gpu
from jitcore.passes.routines.lowering import Lowering
from jitcore.passes.routines.numpy_sorts import partition_by_numpy
from jitcore.passes.routines.sorts import lower_sort
from jitcore.passes.routines.sparse import lower_scattered_product
from jitcore.passes.routines.uniques import lower_isin, lower_unique
from jitcore.passes.simplify.dce import dce

_LOWERINGS: Mapping[ops.OpKind, Callable[[Lowering], Sequence[Value]]] = {
    ops.SORT: lower_sort,
    ops.ARGSORT: lower_sort,
    ops.PARTITION: partition_by_numpy,
    ops.ARGPARTITION: partition_by_numpy,
    ops.UNIQUE: lower_unique,
    ops.ISIN: lower_isin,
    ops.FFT: lambda low: lower_by_cufft(low) if low.on_gpu and "lengths" not in low.op.attrs else lower_fft(low),
    ops.LINALG: lambda low: lower_on_gpu(low) if low.on_gpu else lower_on_cpu(low),
    ops.SCATTERED_PRODUCT: lower_scattered_product,
}


def lower_routines(function: Function, options: Options) -> Function:
    """Afterwards each is loops, or the `call` that it held, or a choice between the two at run time."""
    return _Lowerer(function, options, on_gpu=False).run(function)


def lower_routines_for_gpu(function: Function, options: Options) -> Function:
    """There a call takes the data to the host, so loops are chosen at any size."""
    return _Lowerer(function, options, on_gpu=True).run(function)


def _routines(region: Region, *, is_repeated: bool) -> Iterator[tuple[Op, bool]]:
    for op in region.ops:
        if isinstance(op.kind, ops.Routine):
            yield op, is_repeated
        for inner in op.regions:
            yield from _routines(inner, is_repeated=is_repeated or op.kind.is_loop)


class _Lowerer(Replacer[bool]):
    def __init__(self, function: Function, options: Options, *, on_gpu: bool) -> None:
        super().__init__(dict(_routines(function.body, is_repeated=False)))
        self.options, self.on_gpu = options, on_gpu
        self.usage = Usage(function) if self.chosen else None
        self.body, self.tables = self.b.region, dict[Hashable, Value]()

    def run(self, function: Function) -> Function:
        lowered = super().run(function)
        lowered = Rewriter().run(lowered) if self.tables else lowered  # the copy puts the variables' ages back in order
        # Loops read through a view, which fusion must not then find left over.
        return dce(lowered, self.options) if self.chosen else lowered

    def replace(self, op: Op, is_repeated: bool) -> Sequence[Value]:
        assert self.usage is not None
        lowering = Lowering(self, op, self.usage, self.options, self.on_gpu, self.table, is_repeated)
        return _LOWERINGS.get(op.kind, Lowering.library)(lowering)

    def table(self, key: Hashable, build: Callable[[Builder], Value]) -> Value:
        """An op joins the body only when its regions are complete, so this comes before any loop that is open."""
        if key not in self.tables:
            self.tables[key] = build(Builder(self.body, self.b.loc))
        return self.tables[key]
