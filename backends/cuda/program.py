"""The host function of a program for the GPU.

An array's owner is a buffer pair here, and its pointer an offset. Code that touches elements first turns the two into
an address on its own side, and is otherwise as on any target.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from jitcore.backends.cuda.kernels import KernelEmitter, captured_by, takes_mailbox
from jitcore.backends.cuda.persistent import PersistentEmitter
from jitcore.backends.llvm.lapack import call_lapack
from jitcore.backends.llvm.program import Emitted, ProgramEmitter
from jitcore.backends.llvm.serial import SerialEmitter
from jitcore.backends.llvm.values import Buffer, load_number, parts, store_number, stored_type, words_of
from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in, buffer_of
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import gpu
from jitcore.ir.ops.memory import address
from jitcore.ir.types import OBJECT, ArrayType
from jitcore.ir.values import Value, Var, is_dense
from jitcore.runtime.cuda import coherence, sessions
from jitcore.runtime.cuda.structs import SLOT_BYTES, BufferPair, Mailbox, Session, Side
from jitcore.toolchain.builder import Module, Operand, Val
from jitcore.toolchain.routines import Ref, Routine, extern, maximum, minimum, symbol
from jitcore.toolchain.target import Target
from jitcore.toolchain.types import I32, I64, PTR, VOID

_LAUNCH_ITERATIONS = 1 << 10  # how a launch counts towards the next poll
_BRIEF_STEPS = 256  # of a persistent launch
_WORD_BYTES = 4  # of the words that the host watches in the mailbox


@dataclass
class EmittedForGpu(Emitted):
    """`tasks` names the functions of `device` that each kernel launches."""

    device: Module


def emit_program(function: Function, target: Target, *, fastmath: bool) -> EmittedForGpu:
    """The function must have been through the GPU's whole pipeline."""
    emitter = _Launcher(function, target, fastmath=fastmath)
    module = emitter.emit(function)
    # The host only directs, so where it has no loops of its own to run, compiling it quickly matters more.
    emitter.fn.is_cold = not any("host" in op.attrs or "mailbox" in op.attrs for op in function.body.walk())
    return EmittedForGpu(module, emitter.tasks, emitter.device)


def _is_paired(value: Value) -> bool:
    """Arrays in the frame or in the mailbox are plain pointers."""
    if not isinstance(value.type, ArrayType):
        return False
    definition = buffer_of(value).owner
    return definition is None or "stack" not in definition.attrs


def _in_mailbox(captured: Iterable[Var]) -> list[Var]:
    return [x for x in captured if isinstance(x.type, ArrayType) and gpu.in_mailbox(x)]


def _groups(overlaps: Iterable[Sequence[int]]) -> dict[int, list[int]]:
    """For each parameter that overlaps another, all that it is connected to."""
    groups: dict[int, list[int]] = {}
    for overlap in overlaps:
        joined = sorted({k for member in overlap for k in groups.get(member, [member])})
        groups |= dict.fromkeys(joined, joined)
    return groups


class _Serial(SerialEmitter):
    """Emits a kernel that stays on the host. Its arrays are plain buffers, but for those that it reaches remotely."""

    session: Ref
    element: Val  # room for one, on its way to or from the runtime

    def call(self, routine: Routine, *args: Operand) -> Val:
        """Call a routine of the device runtime, which is linked and not part of this module."""
        types = [PTR if isinstance(param, type) else param for param in routine.params]
        return extern(routine.name, routine.result, *types)(self.fn, self.session, *args)

    def attempt(self, routine: Routine, *args: Operand) -> Val:
        """The same, but leave if it reports an error: with a status, or with a null pointer."""
        result = self.call(routine, *args)
        self.leave_if(result.eq(0) if routine.result is PTR else result.ne(0))
        return result

    def on_quotient(self, op: Op) -> Any:
        x, divisor = map(self.get, op.operands)
        return x // maximum(divisor, 1)

    def on_atomic(self, op: Op) -> Any:
        value, array, *index = op.operands
        pointer = self.element_pointer(array, self.get(address(array, index)))
        store_number(pointer, self.apply(op.attrs["combine"], load_number(pointer, value.scalar), self.get(value)))

    # Single elements of buffer pairs

    def offset(self, op: Op) -> Val:
        ((array, index, _),) = op.kind.accesses(op)
        return self.element_pointer(array, self.get(address(array, index or ()))).to(I64)

    def root(self, array: Value) -> Ref:
        return coherence.root_of(Ref(BufferPair, self.owner(array)))

    def fetch(self, load: Op) -> Any:
        type = load.result.scalar
        arguments = self.owner(load.operands[0]), self.offset(load), self.element, type.dtype.itemsize
        self.attempt(coherence.jc_cuda_load, *arguments)
        return load_number(self.element, type)

    def send(self, store: Op) -> None:
        value, array, *_ = store.operands
        store_number(self.element, self.get(value))
        arguments = self.owner(array), self.offset(store), self.element, value.scalar.dtype.itemsize
        self.attempt(coherence.jc_cuda_store, *arguments)

    def on_remote_load(self, op: Op) -> Any:
        root, offset, (cell,) = self.root(op.operands[0]), self.offset(op), self.cells(op.results)

        def remotely() -> None:
            self.attempt(coherence.jc_cuda_visit, root, False)
            cell.set(self.fetch(op))

        is_here = (root["current"] & Side.HOST).ne(0)
        self.fn.either(is_here, lambda: cell.set(load_number(root["host"].at(offset), op.result.scalar)), remotely)
        return cell.get()

    def on_remote_store(self, op: Op) -> Any:
        value, root, offset = self.get(op.operands[0]), self.root(op.operands[1]), self.offset(op)

        def remotely() -> None:
            self.attempt(coherence.jc_cuda_visit, root, True)
            self.send(op)

        self.fn.either(root["current"].eq(Side.HOST), lambda: store_number(root["host"].at(offset), value), remotely)


class _Launcher(ProgramEmitter, _Serial):
    def __init__(self, function: Function, target: Target, *, fastmath: bool) -> None:
        super().__init__(function, target, fastmath=fastmath)
        fn = self.fn
        self.device, self.session, self.aliases = Module(), Ref.local(fn, Session), Aliases(function)
        self.element = fn.stack("[2 x i64]")
        # One for each site: a pass may have copied the op, and its note must be handed over only once.
        self.publishers = {op.attrs["site"]: op for op in function.body.walk() if op.kind is ops.PUBLISH}
        self.noted = {slot: [fn.variable(fn.const(PTR, 0)) for _ in notes.owners] for slot, notes in self.notes.items()}
        self.attempt(sessions.jc_cuda_open, self.context)

    def finish(self) -> None:
        self.fn.begin(self.exit)
        self.write_back()
        self.call(sessions.jc_cuda_close)
        self.fn.ret()

    def write_back(self) -> Val:
        for op in self.publishers.values():
            self.hand_over_notes(op)
        return super().write_back()

    # Arrays from Python

    def bounds(self, array: Var) -> tuple[Val, Val]:
        """The addresses that an array from Python reaches."""
        type, size = array.array, array.array.element.dtype.itemsize
        low = first = self.get(array).pointer.to(I64)
        high, shortest = first + size, self.fn.const(I64, 1)
        for extent, stride in zip(type.shape, type.strides, strict=True):
            reach = self.get((extent - 1) * stride * size)
            low, high = low + minimum(reach, 0), high + maximum(reach, 0)
            shortest = minimum(shortest, self.get(extent))
        return shortest.eq(0).select(first, low), shortest.eq(0).select(first, high)

    def paired(self, held: Buffer, pair: Val, origin: Val) -> Buffer:
        return Buffer(pair, (held.pointer.to(I64) - origin).to(PTR))

    def parameters(self, function: Function) -> list[Any]:
        """Arrays that overlap share one copy on the device, so that they overlap there too."""
        params, plain = function.body.args, super().parameters(function)
        self.env.update(zip(params, plain, strict=True))
        groups, held = _groups(function.attrs.get("overlaps", ())), list(plain)
        for k, param in enumerate(params):
            if isinstance(param.type, ArrayType) and (group := groups.get(k, [k]))[0] == k:
                lows, highs = zip(*(self.bounds(params[member]) for member in group), strict=True)
                low, high = functools.reduce(minimum, lows), functools.reduce(maximum, highs)
                skew = 0 if len(group) == 1 and is_dense(param.array) else low & 15
                root = self.attempt(coherence.jc_cuda_adopt, plain[k].owner, low.to(PTR), high - low, skew)
                for member in group:
                    pair = root if member == k else self.attempt(coherence.jc_cuda_alias, plain[member].owner, root)
                    held[member] = self.paired(plain[member], pair, low)
        return held

    def on_call(self, op: Op) -> Any:
        if op.attrs.get("outside") or any(result.type is OBJECT for result in op.results):
            self.expose(op.operands)
        if any(operand.type is OBJECT for operand in op.operands):  # it may hold one of the caller's arrays
            self.attempt(coherence.jc_cuda_show_all)
        with self.located(op.operands, Side.HOST):
            results = super().on_call(op)
        self.env.update(zip(op.results, results, strict=True))
        return [self.adopt_result(op, x) if isinstance(x.type, ArrayType) else self.get(x) for x in op.results]

    def adopt_result(self, call: Op, result: Var) -> Buffer:
        held, (low, high) = self.get(result), self.bounds(result)
        viewed = [self.owner(x) for x in call.operands if _is_paired(x) and call.attrs.get("views")]
        arguments = held.owner, low.to(PTR), high - low, self.words(viewed), len(viewed)
        pair = self.attempt(coherence.jc_cuda_adopt_result, *arguments)
        if call.attrs.get("outside"):
            self.call(coherence.jc_cuda_expose, pair)
        return self.paired(held, pair, Ref(BufferPair, Ref(BufferPair, pair)["root"])["host"].to(I64))

    # Arrays to Python

    @contextmanager
    def rebound(self, buffers: dict[Var, Buffer]) -> Iterator[None]:
        before = {variable: self.env[variable] for variable in buffers}
        self.env.update(buffers)
        yield
        self.env.update(before)

    def filled_by(self, routine: Routine, values: Iterable[Value], *args: Operand) -> dict[Var, Buffer]:
        """The owner and the pointer of each array, from a routine that gives an owner and an origin."""
        found = {}
        for array in dict.fromkeys(filter(_is_paired, values)):
            assert isinstance(array, Var)
            held, out = self.get(array), self.element
            self.attempt(routine, held.owner, out, *args)
            found[array] = Buffer(out.load(PTR), out.at(1, I64).load(PTR).at(held.pointer.to(I64)))
        return found

    def located(self, values: Iterable[Value], side: Side) -> Any:
        """Within this, the arrays are plain buffers on one side."""
        return self.rebound(self.filled_by(coherence.jc_cuda_locate, values, side))

    def expose(self, values: Iterable[Value]) -> None:
        for array in filter(_is_paired, values):
            self.call(coherence.jc_cuda_expose, self.owner(array))

    def on_publish(self, op: Op) -> Any:
        """Arrays are noted as buffer pairs, so that they move once, at the exit."""
        arrays = [self.owner(x) for x in op.operands if _is_paired(x)]
        for pair in arrays:
            self.fn.call("jc_retain", VOID, pair)
        for k, held in enumerate(self.noted[op.attrs["slot"]]):
            self.call(coherence.jc_cuda_release, held.get())
            held.set(arrays[k] if k < len(arrays) else 0)
        self.note(op, [self.owner(x) for x in op.operands if x.type is OBJECT])

    def hand_over_notes(self, op: Op) -> None:
        fn, notes = self.fn, self.notes[op.attrs["slot"]]
        for position in (k for k, x in enumerate(op.operands) if _is_paired(x)):
            words, out = notes.payload.at(words_of(op.operands[:position]), I64), self.element
            with fn.when(notes.site.get().eq(self.site(op))):
                status = self.call(coherence.jc_cuda_hand_over, words.load(PTR), out)
                notes.site.set(status.eq(0).select(self.site(op), -1))
                words.store(out.load(PTR))
                words.at(1, I64).store(out.at(1, I64).load(I64) + words.at(1, I64).load(I64))

    def on_return(self, op: Op) -> Any:
        with self.rebound(self.filled_by(coherence.jc_cuda_hand_over, op.operands)):
            super().on_return(op)

    # Memory

    def allocate(self, type: ArrayType) -> Buffer:
        return Buffer(self.attempt(coherence.jc_cuda_new, self.bytes_of(type)), self.fn.const(PTR, 0))

    def on_alloc(self, op: Op) -> Any:
        if "mailbox" not in op.attrs:
            return super().on_alloc(op)
        slots = Ref(Mailbox, self.attempt(sessions.jc_cuda_mailbox)).address("slots")
        return Buffer(self.fn.const(PTR, 0), slots.at(op.attrs["mailbox"] * SLOT_BYTES))

    def on_release(self, op: Op) -> Any:
        if isinstance(op.operands[0].type, ArrayType):
            self.call(coherence.jc_cuda_release, self.owner(op.operands[0]))
        else:
            super().on_release(op)

    def pin(self, holder: Val, count: Val, index: Val, owner: Val) -> None:
        self.attempt(coherence.jc_cuda_pin, holder, count, index, owner)

    def on_transfer(self, op: Op) -> Any:
        self.move(op.operands[0], Side[op.attrs["to"].upper()], writes=op.attrs["writes"])

    def move(self, array: Value, side: Side, *, writes: bool) -> None:
        self.attempt(coherence.jc_cuda_move, self.owner(array), side, writes)

    def on_load(self, op: Op) -> Any:
        return self.fetch(op) if _is_paired(op.operands[0]) else super().on_load(op)

    def on_store(self, op: Op) -> Any:
        return self.send(op) if _is_paired(op.operands[1]) else super().on_store(op)

    def on_on_device(self, op: Op) -> Any:
        return self.root(op.operands[0])["current"].eq(Side.DEVICE)

    # Kernels

    def on_kernel(self, op: Op) -> Any:
        if "device" in op.attrs:
            return super().on_kernel(op)
        serial = _Serial(self.fn, self.target, fastmath=self.fastmath)
        serial.exit, serial.budget, serial.session, serial.element = self.exit, self.budget, self.session, self.element
        reached = accesses_in(inner for inner in op.walk() if inner.kind in (gpu.REMOTE_LOAD, gpu.REMOTE_STORE))
        remote = {buffer_of(access.array) for access in reached}
        with self.located((x for x in op.free_variables() if _is_paired(x) and buffer_of(x) not in remote), Side.HOST):
            serial.env = dict(self.env)
        return serial.on_kernel(op)

    def on_clock(self, op: Op) -> Any:
        self.attempt(sessions.jc_cuda_wait)
        return super().on_clock(op)

    def on_launch(self, op: Op) -> Any:
        assert self.kernel is not None
        self.spend(_LAUNCH_ITERATIONS)
        self.launch(op, KernelEmitter, [self.kernel], sessions.jc_cuda_launch)

    def on_persistent(self, op: Op) -> Any:
        """The host does not run far ahead of long ones, since Ctrl-C could not take back what it has queued."""
        steps, kernels = self.get(op.operands[1]), [inner for inner in op.walk() if inner.kind is ops.KERNEL]
        self.spend(steps * _LAUNCH_ITERATIONS)
        self.launch(op, PersistentEmitter, kernels, sessions.jc_cuda_persist)
        if not (gpu.can_fail(op) or _in_mailbox(captured_by(op))):
            with self.fn.when(steps > _BRIEF_STEPS):
                self.attempt(sessions.jc_cuda_wait)

    def launch(self, op: Op, emitter: type[KernelEmitter], kernels: Sequence[Op], start: Routine) -> None:
        name, captured = f"{kernels[0].attrs['name']}_{len(self.device.functions)}", captured_by(op)
        emitter(self.device, name, op, self.aliases, fastmath=self.fastmath).emit(op)
        for kernel in kernels:
            self.tasks.setdefault(kernel, []).append(name)
        values: list[Val] = []
        with self.located(captured, Side.DEVICE):
            for held in map(self.get, captured):
                values += (
                    [held.pointer] if isinstance(held, Buffer) else [x.to(stored_type(x.type)) for x in parts(held)]
                )
        if takes_mailbox(op):
            mailbox = Ref(Mailbox, self.attempt(sessions.jc_cuda_mailbox))
            values += [mailbox, mailbox["claim"]]
        words = self.words(values)
        pointers = self.words([words.at(k, I64) for k in range(len(values))])
        threads = self.get(op.operands[1]).to(I32) if op.kind is gpu.LAUNCH and op.operands[1:] else op.attrs["threads"]
        with self.awaiting(op, captured):
            self.attempt(start, symbol(self.fn, name), self.get(op.operands[0]), threads, pointers)

    @contextmanager
    def awaiting(self, launch: Op, captured: Sequence[Var]) -> Iterator[None]:
        """Around a launch. Of one that only fills tables in the mailbox, the host waits for just their elements."""
        tables, may_fail = _in_mailbox(captured), gpu.can_fail(launch) or "guarded" in launch.attrs
        has_words = all(x.array.element.dtype.itemsize >= _WORD_BYTES for x in tables)
        only_fills = launch.kind is gpu.LAUNCH and has_words and not may_fail
        spans = [(self.get(x).pointer, self.bytes_of(x.array) // _WORD_BYTES) for x in tables if only_fills]
        for span in spans:
            self.call(sessions.jc_cuda_expect, *span)
        yield
        for span in spans:
            self.attempt(sessions.jc_cuda_receive, *span)
        if may_fail or (tables and not only_fills):
            self.attempt(sessions.jc_cuda_defer if "deferred" in launch.attrs else sessions.jc_cuda_collect)

    # Libraries

    @contextmanager
    def library_call(self, arrays: Iterable[Value]) -> Iterator[Val]:
        """Gives the data for an inner loop that calls one: whether TF32 is allowed, and room for its status."""
        data = self.words([self.fn.const(I64, self.fastmath), self.fn.const(I64, 0)])
        with self.located(arrays, Side.DEVICE):
            yield data
        self.attempt(coherence.jc_cuda_check, data.at(1, I64).load(I64))

    def on_matmul(self, op: Op) -> Any:
        result = self.env[op.result] = self.allocate(op.result.array)
        self.move(op.result, Side.DEVICE, writes=True)
        with self.library_call([*op.operands, op.result]) as data:
            self.matrix_product(op, data)
        return result

    def on_lapack(self, op: Op) -> Any:
        with self.library_call(op.operands) as data:
            call_lapack(self, op, data)
