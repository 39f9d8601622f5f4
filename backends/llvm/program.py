"""The host function, on every target: a whole program's parameters, library calls, published state and results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jitcore.backends.llvm.serial import SerialEmitter
from jitcore.backends.llvm.values import Buffer, load_number, store_number, words_of
from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.calls import Handover
from jitcore.ir.types import ArrayType, ScalarType, Type
from jitcore.ir.values import ONE, ZERO, Value, product
from jitcore.runtime.native.state import Context
from jitcore.runtime.platform import systems
from jitcore.runtime.program import HOST, matmul_symbol
from jitcore.toolchain import builder
from jitcore.toolchain.builder import Module, Val
from jitcore.toolchain.routines import Ref
from jitcore.toolchain.target import Target
from jitcore.toolchain.types import I32, I64, PTR, VOID

_MULTIPLICATIONS_PER_ITERATION = 16  # how BLAS's time counts towards the next poll


@dataclass
class Emitted:
    module: Module
    tasks: dict[Op, list[str]]  # for each kernel, its functions. One that has none is part of the host function.


def _unbox(words: Val, type: Type) -> Any:
    if isinstance(type, ScalarType):
        return load_number(words, type)
    return Buffer(words.load(PTR), words.at(1, I64).load(PTR)) if isinstance(type, ArrayType) else words.load(PTR)


class _Notes:
    """The last value published for one slot: its site, its payload, and the owners that keep that alive."""

    def __init__(self, fn: builder.Function, publishers: Sequence[Op]) -> None:
        self.site = fn.variable(fn.const(I64, -1))
        self.payload = fn.stack(f"[{max(words_of(op.operands) for op in publishers)} x i64]")
        most = max(sum(not isinstance(x.type, ScalarType) for x in op.operands) for op in publishers)
        self.owners = [fn.variable(fn.const(PTR, 0)) for _ in range(most)]


class ProgramEmitter(SerialEmitter):
    """Fills the host function of a new module. A target's subclass adds how kernels run."""

    def __init__(self, function: Function, target: Target, *, fastmath: bool) -> None:
        fn = Module().define(HOST, VOID, [PTR, PTR], export=True)
        super().__init__(fn, target, fastmath=fastmath)
        calls = [op for op in function.body.walk() if isinstance(op.kind, Handover)]
        self.payload = fn.stack(f"[{max((words_of(op.operands) for op in calls), default=0)} x i64]")
        ends = (
            word + words_of([x]) for op in calls for x, word in zip(op.results, op.attrs.get("words", ()), strict=True)
        )
        self.returned = fn.stack(f"[{max(ends, default=0)} x i64]")
        slots = sorted({op.attrs["slot"] for op in calls if op.kind is ops.PUBLISH})
        self.notes = {slot: _Notes(fn, [op for op in calls if op.attrs.get("slot") == slot]) for slot in slots}

    def emit(self, function: Function) -> Module:
        self.region(function.body, self.parameters(function))
        self.finish()
        return self.fn.module

    def parameters(self, function: Function) -> list[Any]:
        places = zip(function.body.args, function.attrs["words"], strict=True)
        return [_unbox(self.fn.args[1].at(word, I64), param.type) for param, word in places]

    def finish(self) -> None:
        """Every way out leads here, so attributes are written back after an error too."""
        self.fn.begin(self.exit)
        self.write_back()
        self.fn.ret()

    def write_back(self) -> Val:
        """Run the notes and drop them. Gives whether any failed."""
        failed = self.fn.variable(self.fn.const(I32, 0))
        for notes in self.notes.values():
            with self.fn.when(notes.site.get() >= 0):
                status = self.fn.call("jc_call", I32, self.context, notes.site.get(), notes.payload, self.returned)
                failed.set(failed.get() | status)
                notes.site.set(-1)
        return failed.get().ne(0)

    def on_flush(self, op: Op) -> Any:
        self.leave_if(self.write_back())

    def box(self, words: Val, values: Sequence[Value]) -> Val:
        start = words
        for value in values:
            held = self.get(value)
            if isinstance(value.type, ArrayType):
                for k, part in enumerate([*held, *map(self.get, value.type.shape + value.type.strides)]):
                    words.at(k, I64).store(part)
            else:
                store_number(words, held)
            words = words.at(words_of([value]), I64)
        return start

    def site(self, op: Op) -> Val:
        return self.fn.const(I64, op.attrs["site"])

    def on_call(self, op: Op) -> Any:
        self.support("jc_call", self.site(op), self.box(self.payload, op.operands), self.returned)
        return [
            _unbox(self.returned.at(word, I64), x.type) for x, word in zip(op.results, op.attrs["words"], strict=True)
        ]

    def on_return(self, op: Op) -> Any:
        self.fn.call("jc_return", I32, self.context, self.site(op), self.box(self.payload, op.operands))
        self.fn.jump(self.exit)

    def on_publish(self, op: Op) -> Any:
        self.note(op, [self.owner(x) for x in op.operands if not isinstance(x.type, ScalarType)])

    def note(self, op: Op, owners: Sequence[Val]) -> None:
        """Keep what a `publish` hands over, and let go of what the last one for its slot did."""
        fn, notes = self.fn, self.notes[op.attrs["slot"]]
        for k, held in enumerate(notes.owners):
            owner = owners[k] if k < len(owners) else fn.const(PTR, 0)
            with fn.when(owner.ne(held.get()), rarely=True):  # a loop mostly publishes the same arrays again
                fn.call("jc_retain", VOID, owner)
                fn.call("jc_release", VOID, self.context, held.get())
                held.set(owner)
        notes.site.set(self.site(op))
        self.box(notes.payload, op.operands)

    def on_clock(self, op: Op) -> Any:
        return systems.HOST.nanoseconds(self.fn)

    def on_coarse_clock(self, op: Op) -> Any:
        return Ref(Context, self.context)["time"]

    def on_volatile_load(self, op: Op) -> Any:
        return self.on_load(op)

    def on_pin(self, op: Op) -> Any:
        array, *place = op.operands
        self.on_retain(op)
        if place:
            holder, index = place
            self.pin(self.owner(holder), self.get(holder.array.shape[0]), self.get(index), self.owner(array))
        return [part.to(I64) for part in self.get(array)]

    def pin(self, holder: Val, count: Val, index: Val, owner: Val) -> None:
        self.support("jc_pin", holder, count, index, owner)

    def on_unpin(self, op: Op) -> Any:
        return Buffer(*(self.get(word).to(PTR) for word in op.operands[:2]))

    def on_matmul(self, op: Op) -> Any:
        result = self.env[op.result] = self.allocate(op.result.array)
        self.matrix_product(op, self.fn.const(PTR, 0))
        return result

    def matrix_product(self, op: Op, data: Val) -> None:
        """Through the inner loop of `np.matmul`, which picks the BLAS routine and takes one batch axis itself."""
        fn, type = self.fn, op.result.array
        arrays, size = [*op.operands, op.result], type.element.dtype.itemsize
        *batch, rows, columns = type.shape
        left, right, result = (array.array.strides for array in arrays)
        # Matrices that lie one below the other and share a right factor are one taller matrix.
        while batch and right[k := len(batch) - 1] == ZERO and all(s[k] == rows * s[-2] for s in (left, result)):
            rows *= batch.pop()
        depth = op.operands[0].array.shape[-1]
        self.spend(self.get(product(type.shape) * depth) // _MULTIPLICATIONS_PER_ITERATION)
        outer = [strides[len(batch) - 1] if batch else ZERO for strides in (left, right, result)]
        steps = self.words([self.get(s * size) for s in outer + [s for x in arrays for s in x.array.strides[-2:]]])
        dimensions = self.words([self.get(n) for n in (batch[-1] if batch else ONE, rows, depth, columns)])

        def multiply(axis: int, pointers: list[Val]) -> None:
            if axis >= len(batch) - 1:
                fn.call(matmul_symbol(type.element.dtype), VOID, self.words(pointers), dimensions, steps, data)
                self.support("jc_check_error")
                return
            with fn.count(0, self.get(batch[axis])) as i, self.scope():
                multiply(
                    axis + 1,
                    [p.at(i * self.get(x.array.strides[axis] * size)) for p, x in zip(pointers, arrays, strict=True)],
                )

        multiply(0, [self.get(array).pointer for array in arrays])

    def words(self, values: Sequence[Val]) -> Val:
        words = self.fn.stack(f"[{len(values)} x i64]")
        for k, value in enumerate(values):
            words.at(k, I64).store(value)
        return words
