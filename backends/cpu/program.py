"""A whole program for the CPU."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from jitcore.backends.cpu.kernels import TaskEmitter, is_worth_a_call
from jitcore.backends.llvm.lapack import call_lapack
from jitcore.backends.llvm.program import Emitted, ProgramEmitter
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.values import INT64, product
from jitcore.passes.analysis.loops import is_counted, trip_count
from jitcore.runtime.program import LOOP_DATA, lapack_symbol
from jitcore.toolchain.routines import symbol
from jitcore.toolchain.target import Target
from jitcore.toolchain.types import I32, PTR

_LONG_HOST = 256  # statements, from which LLVM takes longer over the host function than over a large kernel
_GLUE = 1 << 12  # ops in loops' functions for each of the host's, which unoptimised may cost as much as fifty of those


def emit_program(function: Function, target: Target, *, fastmath: bool) -> Emitted:
    """The function must have been through the CPU's whole pipeline."""
    emitter = HostEmitter(function, target, fastmath=fastmath)
    module = emitter.emit(function)
    emitter.fn.is_cold = len(function.body.ops) >= _LONG_HOST and _is_glue(function.body, emitter.called)
    return Emitted(module, emitter.tasks)


def _is_glue(body: Region, called: Collection[Op]) -> bool:
    """Whether the host function surely runs next to none of the ops, beside the functions of the `called` loops."""
    return _ops_run(body, called, upper=True) * _GLUE <= _ops_run(body, (), upper=False)


def _ops_run(region: Region, skipped: Collection[Op], *, upper: bool) -> int:
    """A bound on how many ops the region runs, if each loop that is `skipped` counts as one."""
    total = len(region.ops)
    for op in region.ops:
        if op.regions and op not in skipped:
            once = (max if upper else min)(_ops_run(inner, skipped, upper=upper) for inner in op.regions)
            trips = interval(trip_count(op)) if is_counted(op) else (1, INT64[1] if op.kind.is_loop else 1)
            total += once * max(trips[upper], 0)
    return total


class HostEmitter(ProgramEmitter, TaskEmitter):
    """A host function whose loops may run in SIMD lanes and on threads."""

    def on_for(self, op: Op) -> Any:
        return self.call_loop(op) if self.leaves_host(op) else super().on_for(op)

    def on_forall(self, op: Op) -> Any:
        return self.call_loop(op) if self.leaves_host(op) else super().on_forall(op)

    def leaves_host(self, loop: Op) -> bool:
        return self.kernel is not None and self.lanes == 1 and is_worth_a_call(loop)

    def on_lapack(self, op: Op) -> Any:
        name = lapack_symbol(op.attrs["name"], op.operands[0].array.element.dtype)
        call_lapack(self, op, symbol(self.fn, name + LOOP_DATA))
        self.support("jc_check_error")

    def on_partition_in_place(self, op: Op) -> Any:
        kth, values, *positions = op.operands
        type, fn = values.array, self.fn
        extents, axis = [type.shape[k] for k in type.order], type.order.index(op.attrs["axis"])
        box = [self.get(n) for n in (product(extents[:axis]), extents[axis], product(extents[axis + 1 :]))]
        out = self.get(positions[0]).pointer if positions else fn.const(PTR, 0)
        dtype = fn.const(I32, type.element.dtype.num)
        self.spend(self.get(product(extents)) * op.kind.cost)
        self.support("jc_partition", self.get(values).pointer, dtype, self.words(box), self.get(kth), out)
