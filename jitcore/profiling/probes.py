"""Puts probes around the kernels and library calls of a scheduled function."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import gpu
from jitcore.ir.ops.calls import CLOCK
from jitcore.ir.types import I64, ArrayType
from jitcore.ir.values import ONE, ZERO, Value, Var, product
from jitcore.passes.cpu.share_kernels import unshare_kernels
from jitcore.profiling import events
from jitcore.runtime.calling import abi
from jitcore.runtime.calling.sites import Apply, Payload, SiteInfo


def insert_probes(function: Function, sites: list[SiteInfo]) -> None:
    """It runs after the last pass, so that the kernels are those of the plain build. Probes are added to `sites`."""
    _probe_region(unshare_kernels(function).body, sites)


def _probe_region(region: Region, sites: list[SiteInfo]) -> None:
    b = Builder(region)
    original, region.ops = region.ops, []

    def call(handler: Callable[..., Any], *values: Value) -> None:
        template = Apply(handler, [Payload(k) for k in range(len(values))])
        sites.append(SiteInfo(b.loc[0], (abi.PythonScalar(int),) * len(values), template))
        b.emit(ops.CALL, values, name="probe", site=len(sites) - 1, words=())

    for op in original:
        if not (op.kind in (ops.KERNEL, gpu.PERSISTENT) or op.kind.calls_library):
            for inner in op.regions:
                _probe_region(inner, sites)
            b.append(op)
            continue
        b.loc = op.loc
        kind: events.Kind = "kernel" if op.regions else "library"
        call(functools.partial(events.begin, kind, _name(op), _shares(op)))
        start = b.emit(CLOCK, types=[I64]).result
        b.append(op)
        stop = b.emit(CLOCK, types=[I64]).result
        call(events.end, start, stop, _kernel_bytes(b, op) if op.regions else _bytes(op))


def _name(op: Op) -> str:
    if op.kind is gpu.PERSISTENT:
        return " + ".join(dict.fromkeys(inner.attrs["name"] for inner in op.walk() if inner.kind is ops.KERNEL))
    return ops.MATMUL.library_name(op) if op.kind is ops.MATMUL else str(op.attrs["name"])


def _shares(op: Op) -> tuple[events.Share, ...]:
    """Fused lines cannot be timed apart, so each gets a share by the estimated cost of its ops."""
    costs = Counter[tuple[str, int]]()
    for inner in [x for x in op.walk() if x.kind is not ops.KERNEL and (x.results or not x.regions)] or [op]:
        costs.update({(origin.file, origin.line): max(inner.kind.cost, 1) for origin in inner.loc})
    return tuple(events.Share(*place, cost / costs.total()) for place, cost in costs.items())


def _bytes(call: Op) -> Value:
    arrays = [x.type for x in (*call.operands, *call.results) if isinstance(x.type, ArrayType)]
    return sum((product(type.shape) * type.element.dtype.itemsize for type in arrays), ZERO)


def _kernel_bytes(b: Builder, kernel: Op) -> Value:
    """Each outside array counts once if it is read and once if it is written, but no more than its accesses do."""
    inside = {variable for op in kernel.walk() for variable in op.definitions()}
    counts: dict[tuple[Value, bool], list[Value | None]] = {}
    for access, count in _accesses(kernel.body.ops, ONE, inside):
        if inside.isdisjoint([*access.array.variables(), *access.array.type.variables]):
            counts.setdefault((access.array, access.writes), []).append(count)
    total = ZERO
    for (array, _), each in counts.items():
        elements, known = product(array.array.shape), [count for count in each if count is not None]
        if len(known) == len(each):
            elements = b.clamp(sum(known, ZERO), 0, elements)
        total += elements * array.array.element.dtype.itemsize
    return total


def _accesses(body: Sequence[Op], count: Value | None, inside: set[Var]) -> Iterator[tuple[ops.Access, Value | None]]:
    """Each access with how often it runs at most, or None where that cannot be said from outside the kernel."""
    for op in body:
        yield from ((access, None if access.at is None else count) for access in op.kind.accesses(op))
        trips = [n for _, n in op.kind.trip_counts(op)]
        repeats = op.kind.is_loop or op.kind is gpu.LAUNCH
        is_known = (trips or not repeats) and all(inside.isdisjoint(n.variables()) for n in trips)
        inner = count * product(trips) if count is not None and is_known else None
        for region in op.regions:
            yield from _accesses(region.ops, inner, inside)
