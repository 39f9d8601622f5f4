"""Code that may run on any thread: checks, scratch memory, polling, and the launch of threaded loops."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from jitcore.backends.cpu.simd import SimdEmitter
from jitcore.backends.cpu.vector_memory import first_lane, lane_bits
from jitcore.backends.llvm.values import Buffer, each_part, lanes_of, load_number, parts, store_number
from jitcore.ir.analysis.ranges import fits_int64
from jitcore.ir.graph import Op
from jitcore.ir.ops.memory import address
from jitcore.ir.types import ArrayType, ScalarType
from jitcore.ir.values import Value, Var, product, static, type_variables
from jitcore.passes.analysis.loops import counter, is_counted, static_trips, trip_count
from jitcore.runtime.calling.abi import OWNER_BYTES
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.target import Target
from jitcore.toolchain.types import F64, I32, I64, PTR, VOID

_POLL_INTERVAL = 1 << 16  # iterations between two looks at the GIL and at Ctrl-C
_BRIEF = 1 << 10  # iterations of a nest that is over before it would matter
_PIECES = 4  # a thread takes at least this fraction of the threshold's work at a time


def words_of(values: Iterable[Value]) -> int:
    """The size of a payload, as `runtime.abi` lays it out."""
    return sum(
        2 + 2 * x.type.rank
        if isinstance(x.type, ArrayType)
        else 1 + (isinstance(x.type, ScalarType) and x.type.name == "c128")
        for x in values
    )


class TaskEmitter(SimdEmitter):
    """The function's first argument is the context. After an error it jumps to `exit`, and frees nothing."""

    def __init__(self, fn: Function, target: Target, *, fastmath: bool) -> None:
        super().__init__(fn, target, fastmath=fastmath)
        self.context, self.exit = fn.args[0], fn.label()
        self.budget = fn.variable(fn.const(I64, _POLL_INTERVAL))
        self.tasks: dict[Op, list[str]] = {}  # for each kernel, the functions that hold its threaded loops
        self._kernel: Op | None = None

    def leave_if(self, condition: Val) -> None:
        onward = self.fn.label()
        self.fn.branch(condition, self.exit, onward, rarely=True)
        self.fn.begin(onward)

    def support(self, name: str, *args: Val) -> None:
        """Call a function of the runtime's, and leave if it reports an error."""
        self.leave_if(self.fn.call(name, I32, self.context, *args).ne(0))

    # Checks

    def on_check(self, op: Op) -> Any:
        fn, (condition, *details) = self.fn, op.operands
        failed = ~self.get(condition)
        failed = self.among_active(failed) if lanes_of(failed) > 1 else failed
        with fn.when(failed.any(), rarely=True), self.scope():
            # Under a mask, a detail is read from an active lane even where the condition is the same for all.
            culprits = failed if lanes_of(failed) > 1 else self.active.mask if self.active else None
            lane = 0 if culprits is None else first_lane(lane_bits(culprits))
            payload, word = fn.stack(f"[{words_of(details)} x i64]"), 0
            for detail in details:
                store_number(payload.at(word, I64), each_part(lambda part: part.lane(lane), self.get(detail)))
                word += words_of([detail])
            fn.call("jc_fail", VOID, self.context, fn.const(I64, op.attrs["site"]), payload, fn.const(I64, word))
            fn.jump(self.exit)

    # Memory

    def bytes_of(self, type: ArrayType) -> Val:
        """The size of a new array, or -1 if it overflows."""
        fn, exact = self.fn, product(type.shape) * type.element.dtype.itemsize
        size: Val = self.get(exact)
        if not fits_int64(exact):
            estimate = math.prod(
                (self.get(n).to(F64) for n in type.shape), start=fn.const(F64, type.element.dtype.itemsize)
            )
            size = (estimate < 2.0**62).select(size, -1)
        return size

    def allocate(self, type: ArrayType) -> Buffer:
        owner = self.fn.call("jc_allocate", PTR, self.context, self.bytes_of(type))
        self.leave_if(owner.eq(0))
        return Buffer(owner, owner.at(OWNER_BYTES))

    def on_alloc(self, op: Op) -> Any:
        type = op.result.array
        if "stack" not in op.attrs:
            return self.allocate(type)
        size = (static(product(type.shape)) or 0) * type.element.dtype.itemsize * self.lanes
        return Buffer(self.fn.const(PTR, 0), self.fn.stack(f"[{size} x i8]", 64 if size >= 64 else 16))

    def owner(self, value: Value) -> Val:
        return parts(self.get(value))[0]

    def on_retain(self, op: Op) -> Any:
        self.fn.call("jc_retain", VOID, self.owner(op.operands[0]))

    def on_release(self, op: Op) -> Any:
        self.fn.call("jc_release", VOID, self.context, self.owner(op.operands[0]))

    # Polling

    def spend(self, iterations: Val | int) -> None:
        left = self.budget.get() - iterations
        self.budget.set(left)
        with self.fn.when(left < 0, rarely=True):
            self.support("jc_poll")
            self.budget.set(_POLL_INTERVAL)

    def before_loop(self, op: Op, count: Val) -> None:
        if _is_charged_at_once(op) and _iterations(op) > _BRIEF:
            self.spend(count.intrinsic("smax", 1))

    def each_iteration(self, op: Op) -> None:
        super().each_iteration(op)
        if not _is_charged_at_once(op) and _iterations(op) > _BRIEF:
            brief = [n for inner in op.body.ops if (n := _iterations(inner)) <= _BRIEF]
            self.spend(1 + int(sum(brief)))

    def on_for(self, op: Op) -> Any:
        self.before_loop(op, self.get(trip_count(op)))
        return super().on_for(op)

    def forall_between(self, op: Op, start: Val, stop: Val) -> list[Any]:
        self.before_loop(op, stop - start)
        return super().forall_between(op, start, stop)

    # Threads

    def on_kernel(self, op: Op) -> Any:
        self._kernel = op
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
        name = f"{self._kernel.attrs['name'] if self._kernel else 'task'}.{len(module.functions)}"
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
        if self._kernel is not None:
            self.tasks.setdefault(self._kernel, []).append(name)
        return name


def _iterations(op: Op) -> float:
    """How often the innermost bodies of an op run in all, or infinity where that is not known."""
    inner = sum(_iterations(x) for region in op.regions for x in region.ops if x.regions)
    if not op.kind.is_loop:
        return inner
    trips = static_trips(op) if is_counted(op) else None
    return math.inf if trips is None else max(trips, 1) * max(inner, 1)


def _is_charged_at_once(loop: Op) -> bool:
    """An innermost loop that walks through an array ends soon enough, so it needs no test inside."""
    if not is_counted(loop) or any(_iterations(op) > 64 for op in loop.body.ops if op.regions):
        return False
    accesses = (access for op in loop.body.walk() for access in op.kind.accesses(op) if access.at is not None)
    return any(counter(loop) in address(access.array, access.at or ()).variables() for access in accesses)
