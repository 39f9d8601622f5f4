"""Code for one thread of the host, on every target: checks, allocation, and polling in long loops."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from jitcore.backends.llvm.elementwise import Number
from jitcore.backends.llvm.emitter import Emitter
from jitcore.backends.llvm.values import Buffer, Cell, parts, store_number, words_of
from jitcore.ir import ops
from jitcore.ir.analysis.ranges import fits_int64, interval
from jitcore.ir.graph import Op, producer
from jitcore.ir.ops.memory import address
from jitcore.ir.ops.scalar import USUALLY
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, byte_size, static
from jitcore.passes.analysis.loops import counter, defined_in, is_counted, is_free_of, static_trips, trip_count
from jitcore.runtime.calling.abi import OWNER_BYTES
from jitcore.runtime.program import sort_symbol
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.target import Target
from jitcore.toolchain.types import F64, I32, I64, PTR, VOID

_POLL_INTERVAL = 1 << 16  # iterations between two looks at the GIL and at Ctrl-C
_BRIEF = 1 << 10  # iterations of a nest that is over before it would matter


class SerialEmitter(Emitter):
    """The function's first argument is the context. After an error it jumps to `exit`, and frees nothing."""

    has_libm = True

    def __init__(self, fn: Function, target: Target, *, fastmath: bool) -> None:
        super().__init__(fn, fastmath=fastmath)
        self.target = target
        self.context, self.exit = fn.args[0], fn.label()
        self.budget = fn.variable(fn.const(I64, _POLL_INTERVAL))
        self._charged: set[Op] = set()  # inside the nests that have been charged as a whole
        self.kernel: Op | None = None  # the one being emitted
        self.tasks: dict[Op, list[str]] = {}  # for each kernel, the functions that hold its parallel loops

    def on_kernel(self, op: Op) -> Any:
        self.kernel = op
        return super().on_kernel(op)

    def leave_if(self, condition: Val) -> None:
        onward = self.fn.label()
        self.fn.branch(condition, self.exit, onward, rarely=True)
        self.fn.begin(onward)

    def support(self, name: str, *args: Val) -> None:
        """Call a function of the runtime's, and leave if it reports an error."""
        self.leave_if(self.fn.call(name, I32, self.context, *args).ne(0))

    # Checks

    def on_check(self, op: Op) -> Any:
        with self.fn.when(~self.get(op.operands[0]), rarely=True), self.scope():
            self.fail(op, self.get)

    def fail(self, check: Op, read: Callable[[Value], Number]) -> None:
        """Raise the error of a check. `read` gives the value of each of its details."""
        fn, details = self.fn, check.operands[1:]
        payload, word = fn.stack(f"[{words_of(details)} x i64]"), 0
        for detail in details:
            store_number(payload.at(word, I64), read(detail))
            word += words_of([detail])
        fn.call("jc_fail", VOID, self.context, fn.const(I64, check.attrs["site"]), payload, fn.const(I64, word))
        fn.jump(self.exit)

    # Memory

    def bytes_of(self, type: ArrayType) -> Val:
        """The size of a new array, or -1 if it overflows."""
        fn, exact = self.fn, byte_size(type)
        size: Val = self.get(exact)
        if not fits_int64(exact):
            estimate = math.prod(
                (self.get(n).to(F64) for n in type.shape), start=fn.const(F64, type.element.dtype.itemsize)
            )
            size = (estimate < 2.0**62).select(size, -1)
        return size

    def allocate(self, type: ArrayType) -> Buffer:
        return self._buffer(self.fn.call("jc_allocate", PTR, self.context, self.bytes_of(type)))

    def _allocate_zeros(self, type: ArrayType, above: int) -> Buffer:
        fn, size, owner = self.fn, self.bytes_of(type), self.fn.variable(self.fn.const(PTR, 0))
        fn.either(
            size > above,
            lambda: owner.set(fn.call("jc_allocate_zeros", PTR, self.context, size)),
            lambda: owner.set(fn.call("jc_allocate", PTR, self.context, size)),
        )
        return self._buffer(owner.get())

    def _buffer(self, owner: Val) -> Buffer:
        self.leave_if(owner.eq(0))
        return Buffer(owner, owner.at(OWNER_BYTES))

    def on_alloc(self, op: Op) -> Any:
        type = op.result.array
        if "stack" not in op.attrs:
            above = op.attrs.get("zero_above")
            return self.allocate(type) if above is None else self._allocate_zeros(type, above)
        size = (static(byte_size(type)) or 0) * self.lanes_for(op.result)
        return Buffer(self.fn.const(PTR, 0), self.stack_slot(op, size))

    def stack_slot(self, alloc: Op, size: int) -> Val:
        return self.fn.stack(f"[{size} x i8]", 64 if size >= 64 else 16)

    def owner(self, value: Value) -> Val:
        return parts(self.get(value))[0]

    def on_retain(self, op: Op) -> Any:
        self.fn.call("jc_retain", VOID, self.owner(op.operands[0]))

    def on_release(self, op: Op) -> Any:
        self.fn.call("jc_release", VOID, self.context, self.owner(op.operands[0]))

    # Sorts

    def on_sort_in_place(self, op: Op) -> Any:
        fn, values = self.fn, op.operands[0].array
        symbol = sort_symbol(values.element.dtype, indirect=len(op.operands) > 1, stable=bool(op.attrs.get("stable")))
        n, pointers = self.get(values.shape[0]), [self.get(x).pointer for x in op.operands]
        self.spend(n * op.kind.cost)
        with fn.when(n > 1), fn.when(fn.call(symbol, I32, *pointers, n, fn.const(PTR, 0)) < 0, rarely=True):
            self.support("jc_out_of_memory", n * values.element.dtype.itemsize)

    # Polling

    def spend(self, count: Val | int) -> None:
        left = self.budget.get() - count
        self.budget.set(left)
        with self.fn.when(left < 0, rarely=True):
            self.support("jc_poll")
            self.budget.set(_POLL_INTERVAL)

    def before_loop(self, op: Op, count: Val) -> None:
        if op in self._charged:
            return
        if (length := _mean_row_length(op)) is not None:
            self._charged.update(op.body.walk())
            self.spend((count * (self.get(length) + 1)).intrinsic("smax", 1))
        elif _must_poll(op) and _is_charged_at_once(op):
            self.spend(count.intrinsic("smax", 1))

    def each_iteration(self, op: Op) -> None:
        if op not in self._charged and _must_poll(op) and _mean_row_length(op) is None and not _is_charged_at_once(op):
            self.spend(1 + int(_uncharged_inside(op)))

    def each_step(self, op: Op, carried: Sequence[Cell]) -> None:
        super().each_step(op, carried)
        if "whole_steps" in op.attrs:
            with self.fn.when(self.fn.call("jc_end_step", I32, self.context).ne(0), rarely=True), self.scope():
                self.bring_home(dict(zip(carried, op.operands[len(op.operands) - len(carried) :], strict=True)))
                self.fn.jump(self.exit)

    def bring_home(self, initial: dict[Cell, Value]) -> None:
        """An interrupted loop may have left an array of the caller's in its spare buffer."""
        spares = [x for x in initial.values() if (alloc := producer(x, ops.ALLOC)) and "spare" in alloc.attrs]
        for spare, (cell, home) in itertools.product(spares, initial.items()):
            if home.type == spare.type and home not in spares:
                with self.fn.when(cell.get().pointer.eq(away := self.get(spare).pointer)), self.scope():
                    self.fn.call("memcpy", PTR, self.get(home).pointer, away, self.get(byte_size(home.array)))

    @contextmanager
    def deferring_signals(self, loop: Op) -> Iterator[None]:
        """Around a loop. If it has `whole_steps`, polls inside leave signals for the end of an iteration."""
        fn = self.fn
        if "whole_steps" in loop.attrs:
            fn.call("jc_defer_signals", VOID, self.context, fn.const(I64, 1))
        yield
        if "whole_steps" in loop.attrs:
            fn.call("jc_defer_signals", VOID, self.context, fn.const(I64, -1))

    def on_for(self, op: Op) -> Any:
        with self.deferring_signals(op):
            self.before_loop(op, self.get(trip_count(op)))
            return super().on_for(op)

    def on_loop(self, op: Op) -> Any:
        with self.deferring_signals(op):
            return super().on_loop(op)

    def forall_between(self, op: Op, start: Val, stop: Val) -> list[Any]:
        self.before_loop(op, stop - start)
        return super().forall_between(op, start, stop)


def iterations(op: Op) -> float:
    """How often the innermost bodies of an op run in all, or infinity where that is not known."""
    inner = sum(iterations(x) for region in op.regions for x in region.ops if x.regions)
    if not op.kind.is_loop:
        return inner
    trips = static_trips(op) if is_counted(op) else None
    return math.inf if trips is None else max(trips, 1) * max(inner, 1)


def _must_poll(loop: Op) -> bool:
    """Otherwise the loop around it is charged for it. A poll is three more blocks for LLVM, so few are better."""
    return _own_iterations(loop) > _BRIEF


def _own_iterations(loop: Op) -> float:
    """An upper bound, for the loop together with those inside it that do not poll."""
    trips = interval(trip_count(loop))[1] if is_counted(loop) else math.inf
    return max(trips, 1) * max(_uncharged_inside(loop), 1)


def _uncharged_inside(op: Op) -> float:
    total = 0.0
    for inner in (x for region in op.regions for x in region.ops if x.regions):
        if not inner.kind.is_loop:
            total += _uncharged_inside(inner)
        elif (count := _own_iterations(inner)) <= _BRIEF:
            total += count
    return total


def _mean_row_length(loop: Op) -> Value | None:
    """For a loop over ragged rows, such as a sparse matrix's. Together they are one walk through an array."""
    if loop.kind is not ops.FORALL:
        return None
    inner = [op for op in loop.body.walk() if op.kind.is_loop and not (is_counted(op) and static_trips(op) == 1)]
    if len(inner) != 1 or inner[0].kind is not ops.FOR:
        return None
    hint = producer(trip_count(inner[0]), USUALLY)
    is_known = hint is not None and is_free_of(hint.operands[1], defined_in(loop))
    return hint.operands[1] if hint and is_known and _is_charged_at_once(inner[0]) else None


def _is_charged_at_once(loop: Op) -> bool:
    """An innermost loop that walks through an array ends soon enough, so it needs no test inside."""
    if not is_counted(loop) or any(iterations(op) > 64 for op in loop.body.ops if op.regions):
        return False
    accesses = (access for op in loop.body.walk() for access in op.kind.accesses(op) if access.at is not None)
    return any(counter(loop) in address(access.array, access.at or ()).variables() for access in accesses)
