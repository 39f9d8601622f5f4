"""Decides which kernels run on the device."""

from __future__ import annotations

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import accesses_in, buffer_of
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.control import Flow
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.values import product
from jitcore.passes.analysis.loops import defined_in, is_counted, static_trips
from jitcore.passes.options import Options
from jitcore.passes.schedule.names import kernels_in

_TINY = 1024  # elements, or iterations, that the host gets through in the time of a launch


def choose_device(function: Function, options: Options) -> Function:
    """A kernel gets the attribute `device`, or else `host` with the reason."""
    _choose_within(function.body, keeps_tiny=False)
    return function


def _choose_within(region: Region, *, keeps_tiny: bool) -> None:
    for op in region.ops:
        if op.kind is ops.KERNEL:
            reason = _obstacle(op, keeps_tiny)
            op.attrs |= {"host": reason} if reason else {"device": True}
        else:
            for inner in op.regions:
                _choose_within(inner, keeps_tiny=not _belongs_on_device(op) if op.kind.is_loop else keeps_tiny)


def _belongs_on_device(loop: Op) -> bool:
    """Whether it has large kernels and no serial ones, so that tiny ones would be all that the host waits for."""
    kernels = list(kernels_in(loop.body))
    return not any(_obstacle(op, False) for op in kernels) and not all(_obstacle(op, True) for op in kernels)


def passes_scalars(op: Op) -> bool:
    """Whether it is arithmetic, or control flow whose results are all numbers."""
    return isinstance(op.kind, Pure | Flow) and op.gives_scalars


def _obstacle(kernel: Op, keeps_tiny: bool) -> str | None:
    if [op.kind for op in kernel.body.ops] != [ops.FORALL]:
        return "its outer loop is serial"
    inside = defined_in(kernel)
    for op in kernel.body.walk():
        if not (passes_scalars(op) or op.kind.runs_on_device):
            return "it needs Python or reference counts"
        if op.kind is ops.ALLOC and not inside.isdisjoint(op.result.type.variables):
            return "its iterations allocate arrays of different sizes"
    arrays = {buffer_of(access.array) for access in accesses_in([kernel])}
    is_tiny = _iterations(kernel) <= _TINY and all(interval(product(x.array.shape))[1] <= _TINY for x in arrays)
    if keeps_tiny and is_tiny:
        return "it is in a loop, and smaller than a launch"
    return None


def _iterations(op: Op) -> float:
    inner = max((_iterations(x) for region in op.regions for x in region.ops if x.regions), default=1)
    trips = static_trips(op) if is_counted(op) else None if op.kind.is_loop else 1
    return float("inf") if trips is None else max(trips, 1) * inner
