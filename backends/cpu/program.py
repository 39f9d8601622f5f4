"""A whole program for the CPU."""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import Any

from jitcore.backends.cpu.kernels import TaskEmitter, is_worth_a_call
from jitcore.backends.llvm.lapack import call_lapack
from jitcore.backends.llvm.program import Emitted, ProgramEmitter
from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.subroutines import invocations
from jitcore.ir.values import INT64, product
from jitcore.passes.analysis.loops import is_counted, trip_count
from jitcore.runtime.program import LOOP_DATA, lapack_symbol
from jitcore.toolchain.builder import Val
from jitcore.toolchain.routines import symbol
from jitcore.toolchain.target import Target
from jitcore.toolchain.types import I32, PTR

_LONG_HOST = 256  # statements, from which LLVM takes longer over the host function than over a large kernel
_GLUE = 1 << 12  # ops in loops' functions for each of the host's, which unoptimised may cost as much as fifty of those


def emit_program(function: Function, target: Target, *, fastmath: bool) -> Emitted:
    """The function must have been through the CPU's whole pipeline."""
    emitter = HostEmitter(function, target, fastmath=fastmath)
    module = emitter.emit(function)
    emitter.fn.is_cold = len(function.body.ops) >= _LONG_HOST and _is_glue(function.body, emitter.callees)
    return Emitted(module, emitter.tasks)


def _is_glue(body: Region, called: Collection[Op]) -> bool:
    """Whether the host function surely runs next to none of the ops, beside the functions of the `called` loops."""
    subroutines = dict(invocations(body))

    @functools.cache
    def ops_run(region: Region, upper: bool) -> int:
        """At most, in the host function itself. Or at least, with the functions that it calls."""
        total = len(region.ops)
        for op in region.ops:
            if op.regions and op.kind is not ops.SUBROUTINE and not (upper and op in called):
                once = (max if upper else min)(ops_run(inner, upper) for inner in subroutines.get(op, op).regions)
                trips = interval(trip_count(op)) if is_counted(op) else (1, INT64[1] if op.kind.is_loop else 1)
                total += once * max(trips[upper], 0)
        return total

    return ops_run(body, True) * _GLUE <= ops_run(body, False)


class HostEmitter(ProgramEmitter, TaskEmitter):
    """A host function whose loops may run in SIMD lanes and on threads."""

    def __init__(self, function: Function, target: Target, *, fastmath: bool) -> None:
        super().__init__(function, target, fastmath=fastmath)
        self.subroutines: dict[str, Region] = {}
        self.slots: dict[tuple[Op, int], Val] = {}
        self.is_invoked, self.shares_stages = False, any(invocations(function.body))

    def on_subroutine(self, op: Op) -> Any:
        self.subroutines[op.attrs["label"]] = op.body

    def on_invoke(self, op: Op) -> Any:
        """Inline, since it is little more than calls of the functions of its loops."""
        self.is_invoked = True
        results = self.region(self.subroutines[op.attrs["callee"]], map(self.get, op.operands))
        self.is_invoked = False
        return results

    def stack_slot(self, alloc: Op, size: int) -> Val:
        """All invocations of a subroutine use the same, since its scratch was planned only once."""
        if not self.is_invoked or (alloc, size) not in self.slots:
            self.slots[alloc, size] = super().stack_slot(alloc, size)
        return self.slots[alloc, size]

    def is_called(self, loop: Op) -> bool:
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
