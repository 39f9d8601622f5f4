"""Threaded loops: each becomes a task, a function for a range of its iterations, which the thread pool runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jitcore.backends.cpu.simd import SimdEmitter
from jitcore.backends.llvm.values import Buffer, load_number, store_number
from jitcore.ir.graph import Op
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Var, type_variables
from jitcore.passes.analysis.loops import trip_count
from jitcore.toolchain.types import F64, I32, I64, PTR

_PIECES = 4  # a thread takes at least this fraction of the threshold's work at a time


class TaskEmitter(SimdEmitter):
    def on_kernel(self, op: Op) -> Any:
        results = super().on_kernel(op)
        self.finish_streaming()
        return results

    def on_forall(self, op: Op) -> Any:
        if "threads" not in op.attrs:
            return super().on_forall(op)
        fn, threshold, lanes = self.fn, op.attrs["threads"], op.attrs.get("lanes", 1)
        captured = list(dict.fromkeys(v for x in op.free_variables() for v in (x, *type_variables(x.type))))
        environment = fn.stack(f"[{len(captured)} x [2 x i64]]")
        for k, variable in enumerate(captured):
            held = self.get(variable)
            store_number(environment.at(2 * k, I64), held.pointer if isinstance(held, Buffer) else held)
        task = self.task(op, captured)
        count, each = self.get(trip_count(op)), self.get(op.operands[2]).intrinsic("smax", 1)

        def shared() -> None:
            grain = (fn.const(I64, threshold // _PIECES) // each + lanes) & -lanes
            self.support("jc_parallel", fn.symbol(task), environment, count, grain)

        def here() -> None:
            self.support(task, environment, fn.const(I64, 0), count)

        fn.either(count.to(F64) * each.to(F64) >= threshold, shared, here)
        return []

    def task(self, loop: Op, captured: Sequence[Var]) -> str:
        """A function for a range of the loop's iterations, which are counted from zero."""
        module = self.fn.module
        name = f"{self.kernel.attrs['name'] if self.kernel else 'task'}.{len(module.functions)}"
        fn = module.define(name, I32, [PTR, PTR, I64, I64], export=True, attributes="noinline")
        _, environment, begin, end = fn.args
        inner = TaskEmitter(fn, self.target, fastmath=self.fastmath)
        for k, variable in enumerate(captured):
            word = environment.at(2 * k, I64)
            is_array = isinstance(variable.type, ArrayType)
            inner.env[variable] = (
                Buffer(fn.const(PTR, 0), word.load(PTR)) if is_array else load_number(word, variable.scalar)
            )
        start = inner.get(loop.operands[0])
        inner.forall_between(loop, start + begin, start + end)
        inner.finish_streaming()
        fn.ret(0)
        fn.begin(inner.exit)
        fn.ret(1)
        name = module.merge_with_twin(fn)  # as in an unrolled loop over statements
        if self.kernel is not None:
            self.tasks.setdefault(self.kernel, []).append(name)
        return name
