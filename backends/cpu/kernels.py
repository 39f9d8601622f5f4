"""The code that gets functions of its own: threaded loops, whose tasks the thread pool runs, and long serial ones.

LLVM's time grows faster than a function's size, equal functions are compiled once, and threads compile them at once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from jitcore.backends.cpu.simd import SimdEmitter
from jitcore.backends.llvm.serial import iterations
from jitcore.backends.llvm.values import Buffer, load_number, store_number
from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import buffer_of
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.analysis.structure import structure_up_to_arrays
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.types import ArrayType
from jitcore.ir.values import INT64, Var, product, static
from jitcore.passes.analysis.cost import WORK_PER_NANOSECOND
from jitcore.passes.analysis.loops import counter, is_counted, trip_count
from jitcore.toolchain.builder import Val
from jitcore.toolchain.types import F64, I32, I64, PTR, Type

_LONG = 1 << 11  # iterations, beside which a call costs nothing
_MOST_IN_A_TILE = 1 << 24  # iterations. A higher bound is that of an unknown extent, which may well be short.
_LARGE = 24  # ops
_SHORT = 64  # elements
_MOST_WORK = 2**60  # that an estimate may come to, so that it fits an integer
_NOT_IN_CODE = {"threads", "share", "linger", "loop", "apart", "scalar", "serial"}  # for the launch, and for reports


class TaskEmitter(SimdEmitter):
    shares_stages = False  # whether the large stages of a task get functions too, since other tasks may have the same
    stages: Collection[Op] = ()  # those of the task that is being emitted

    @functools.cached_property
    def functions(self) -> dict[Hashable, list[str]]:
        """The name of each loop's function and of those that it calls, by all that their code depends on."""
        return {}

    @functools.cached_property
    def callees(self) -> dict[Op, list[str]]:
        """The same by the loops themselves, which come again with each invocation of a subroutine."""
        return {}

    @functools.cached_property
    def captured(self) -> Callable[[Op], list[Var]]:
        return functools.cache(_captured)

    def on_kernel(self, op: Op) -> Any:
        results = super().on_kernel(op)
        self.finish_streaming()
        self.kernel = None
        return results

    def on_thread_count(self, op: Op) -> Any:
        return self.fn.call("jc_thread_count", I64)

    def is_called(self, loop: Op) -> bool:
        """Whether a serial loop gets a function."""
        return loop in self.stages

    def on_for(self, op: Op) -> Any:
        return self.call_loop(op) if self.is_called(op) else super().on_for(op)

    def on_forall(self, op: Op) -> Any:
        if "threads" not in op.attrs:
            return self.call_loop(op) if self.is_called(op) else super().on_forall(op)
        fn, threshold, lanes = self.fn, op.attrs["threads"], op.attrs.get("lanes", 1)
        captured = self.captured(op)
        environment, task = self.environment(captured), self.task(op, captured)
        count = self.get(trip_count(op))

        def shared(work: Val | int) -> None:
            team = work // op.attrs.get("share", threshold) + 1
            job = count, lanes, team, work // WORK_PER_NANOSECOND, "linger" in op.attrs
            self.support("jc_parallel", fn.symbol(task), environment, *(fn.value(I64, x) for x in job))

        def here() -> None:
            self.support(task, environment, fn.const(I64, 0), count)

        trips, each = static(trip_count(op)), static(op.operands[2])
        if trips is None or each is None:
            total = count.to(F64) * self.get(op.operands[2]).intrinsic("smax", 1).to(F64)
            fn.either(total >= threshold, lambda: shared(total.intrinsic("minnum", float(_MOST_WORK)).to(I64)), here)
        elif trips * max(each, 1) >= threshold:
            shared(min(trips * max(each, 1), _MOST_WORK))
        else:
            here()
        return []

    def task(self, loop: Op, captured: Sequence[Var]) -> str:
        """A function for a range of the loop's iterations, which are counted from zero."""

        def body(inner: TaskEmitter, environment: Val, begin: Val, end: Val) -> None:
            start, inner.stages = inner.get(loop.operands[0]), _stages(loop) if self.shares_stages else ()
            inner.forall_between(loop, start + begin, start + end)

        return self.outlined(loop, captured, [I64, I64], body)

    def call_loop(self, loop: Op) -> list[Any]:
        """Run a serial loop in a function of its own, which leaves the results in the environment."""
        captured = self.captured(loop)

        def body(inner: TaskEmitter, environment: Val) -> None:
            for k, result in enumerate(inner.region(Region(ops=[loop], yields=loop.results)), len(captured)):
                store_number(_slot(environment, k), result)

        environment = self.environment(captured, len(loop.results))
        self.support(self.outlined(loop, captured, [], body), environment)
        self.spend(_most_iterations(loop))  # the function's own count starts afresh on each call
        return [load_number(_slot(environment, k), x.scalar) for k, x in enumerate(loop.results, len(captured))]

    def environment(self, captured: Sequence[Var], results: int = 0) -> Val:
        environment = self.fn.stack(f"[{len(captured) + results} x [2 x i64]]")
        for k, variable in enumerate(captured):
            held = self.get(variable)
            store_number(_slot(environment, k), held.pointer if isinstance(held, Buffer) else held)
        return environment

    def outlined(self, loop: Op, captured: Sequence[Var], params: Sequence[Type], body: Callable[..., None]) -> str:
        """The name of the loop's function. That of an equal loop serves, as in an unrolled loop over statements."""
        if loop not in self.callees:
            stem = self.kernel.attrs["name"] if self.kernel else "stage" if self.stages else "task"
            counters = [x for x in captured if x.owner is not None and is_counted(x.owner) and x is counter(x.owner)]
            key = stem, *params, structure_up_to_arrays(loop, captured, _NOT_IN_CODE, counters)
            if key not in self.functions:
                self.functions[key] = self.define(stem, captured, params, body)
            self.callees[loop] = self.functions[key]
        if self.kernel is not None:
            self.tasks.setdefault(self.kernel, []).extend(self.callees[loop])
        return self.callees[loop][0]

    def define(
        self, stem: str, captured: Sequence[Var], params: Sequence[Type], body: Callable[..., None]
    ) -> list[str]:
        """The name of `i32 f(context, environment, params...)`, which `body` fills, and then those of its stages.

        The function gives 1 after an error.
        """
        module = self.fn.module
        name = f"{stem}.{len(module.functions)}"
        fn = module.define(name, I32, [PTR, PTR, *params], export=True, attributes="noinline")
        inner = TaskEmitter(fn, self.target, fastmath=self.fastmath)
        inner.functions = self.functions
        for k, variable in enumerate(captured):
            word = _slot(fn.args[1], k)
            is_array = isinstance(variable.type, ArrayType)
            inner.env[variable] = (
                Buffer(fn.const(PTR, 0), word.load(PTR)) if is_array else load_number(word, variable.scalar)
            )
        body(inner, *fn.args[1:])
        inner.finish_streaming()
        fn.ret(0)
        fn.begin(inner.exit)
        fn.ret(1)
        stages = dict.fromkeys(name for names in inner.callees.values() for name in names)
        return [module.merge_with_twin(fn), *stages]  # loops that differ in the IR may still give one text


def is_worth_a_call(loop: Op) -> bool:
    """Whether to outline a loop: it is serial, is known to be long, and loses nothing outside the host function."""
    return _LONG <= iterations(loop) < 2**62 and _loses_nothing(loop)


def _stages(task: Op) -> list[Op]:
    """The long loops of many ops, such as a product's, among those that run one after another in each tile."""
    loops = [op for op in task.body.ops if op.kind.is_loop and "lanes" not in task.attrs]
    if len(loops) == 1:
        return _stages(loops[0])
    long = (loop for loop in loops if _LONG <= _most_iterations(loop) <= _MOST_IN_A_TILE)
    return [loop for loop in long if len(list(loop.walk())) >= _LARGE and _loses_nothing(loop)]


def _most_iterations(op: Op) -> int:
    """Like `iterations`, where the lengths may have only bounds, as those of the last tile do."""
    inner = sum(_most_iterations(x) for region in op.regions for x in region.ops if x.regions)
    trips = interval(trip_count(op))[1] if is_counted(op) else INT64[1]
    return max(trips, 1) * max(inner, 1) if op.kind.is_loop else inner


def _loses_nothing(loop: Op) -> bool:
    return all(map(_may_leave_host, loop.walk())) and not any(map(_may_be_in_registers, loop.free_variables()))


def _may_leave_host(op: Op) -> bool:
    """Whether the op can be outlined. An outlined function gets no owners, so it cannot yield an outer array."""
    is_known = isinstance(op.kind, ops.Ufunc) or hasattr(TaskEmitter, f"on_{op.kind.name}")
    joins_arrays = op.kind.alias is ops.Alias.FLOW and not op.gives_scalars
    return is_known and not joins_arrays and "threads" not in op.attrs and op.kind is not ops.KERNEL


def _may_be_in_registers(variable: Var) -> bool:
    """Whether it is a short array on the stack, which LLVM keeps in registers unless its address goes to a call."""
    allocation = producer(buffer_of(variable), ops.ALLOC) if isinstance(variable.type, ArrayType) else None
    if allocation is None or "stack" not in allocation.attrs:
        return False
    return (static(product(allocation.result.array.shape)) or 0) <= _SHORT


def _captured(op: Op) -> list[Var]:
    return list(dict.fromkeys(v for x in op.free_variables() for v in (x, *x.type.variables)))


def _slot(environment: Val, k: int) -> Val:
    """The address of the environment's `k`th value. A slot is two words, to hold a complex number."""
    return environment.at(2 * k, I64)
