"""Emits the region of a launch as an NVVM kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from jitcore.backends.llvm.emitter import Emitter
from jitcore.backends.llvm.values import Buffer, assemble, each_part, part_types, store_number, stored_type, words_of
from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in, buffer_of
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op
from jitcore.ir.ops import gpu
from jitcore.ir.ops.memory import address
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, Var, byte_size, static
from jitcore.runtime.cuda.structs import NO_FAILURE, Claim, Mailbox
from jitcore.toolchain.builder import Function, Module, Val
from jitcore.toolchain.routines import Ref, maximum, return_if
from jitcore.toolchain.target import Target
from jitcore.toolchain.types import BOOL, I32, I64, PTR, U32, U64, VOID, Type, of

# The driver compiles PTX for the GPU that it finds, so one target serves Turing and everything since.
NVPTX = Target("nvptx64-nvidia-cuda", "sm_75", "", 32)

_NARROW = 2**31
_UNROLL, _MAX_STEP = 16, 24  # steps of a recurrence, and the ops of one


def captured_by(launch: Op) -> list[Var]:
    """The kernel's parameters. After them come the mailbox and the claim, if it `takes_mailbox`."""
    inside = Op(ops.KERNEL, [], {}, launch.loc)
    inside.regions = launch.regions
    return list(dict.fromkeys(v for x in inside.free_variables() for v in (x, *x.type.variables)))


def takes_mailbox(launch: Op) -> bool:
    return launch.kind is gpu.PERSISTENT or "guarded" in launch.attrs or gpu.can_fail(launch)


def _parameter_types(variable: Var) -> list[Type]:
    return [PTR] if isinstance(variable.type, ArrayType) else list(map(stored_type, part_types(variable.type)))


class KernelEmitter(Emitter):
    """Fills a new kernel of the module."""

    def __init__(self, module: Module, name: str, launch: Op, aliases: Aliases, *, fastmath: bool) -> None:
        captured = captured_by(launch)
        params = [type for x in captured for type in _parameter_types(x)] + [PTR, PTR] * takes_mailbox(launch)
        attributes = f'nounwind "nvvm.maxntid"="{launch.attrs["threads"]}"'
        if resident := launch.attrs.get("resident", int(launch.kind is gpu.PERSISTENT)):
            attributes += f' "nvvm.minctasm"="{resident}"'
        fn = module.functions[name] = Function(module, name, VOID, params, "ptx_kernel", attributes)
        super().__init__(fn, fastmath=fastmath)
        self.aliases, self.written = aliases, {buffer_of(x.array) for x in accesses_in([launch]) if x.writes}
        args, null = iter(fn.args), fn.const(PTR, 0)
        for variable in captured:
            if isinstance(variable.type, ArrayType):
                self.env[variable] = Buffer(null, next(args))
            else:
                self.env[variable] = assemble(variable.type, [next(args).to(x) for x in part_types(variable.type)])
        self.mailbox, self.claim = Ref(Mailbox, next(args, null)), Ref(Claim, next(args, null))
        self.thread = self.register("tid")
        self.failed, self.site, self.rank = fn.label(), fn.variable(fn.const(I64, 0)), fn.variable(fn.const(I64, 0))
        self.words = max((words_of(op.operands[1:]) for op in launch.walk() if op.kind is ops.CHECK), default=0)
        self.details = fn.stack(f"[{self.words} x i64]")

    def emit(self, launch: Op) -> None:
        self.body(launch)
        self.fn.ret()
        if gpu.can_fail(launch):
            self.report_failure()

    def body(self, launch: Op) -> None:
        if "guarded" in launch.attrs:
            with self.fn.when((self.register("ctaid") | self.thread).eq(0)):
                self.mailbox["started"] = 1
            return_if(self.claim["thread"].ne(NO_FAILURE))
        self.run_block(launch, self.register("ctaid"))

    def run_block(self, launch: Op, number: Val) -> None:
        block, thread = (x.to(U64).to(I64) for x in (number, self.thread))
        self.rank.set(block * launch.attrs["threads"] + thread)
        self.region(launch.body, [block, thread])

    def register(self, name: str) -> Val:
        return self.fn.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", U32)

    # Indices

    def narrow(self, value: Value) -> Val:
        """The low 32 bits of an index expression, computed in 32 bits: wider arithmetic takes several instructions."""
        total = self.fn.const(I32, 0)
        for monomial, coefficient in sorted(value.terms().items(), key=lambda term: [v.id for v in term[0]]):
            total += math.prod((self.get(v).to(I32) for v in monomial), start=self.fn.const(I32, coefficient))
        return total

    def on_quotient(self, op: Op) -> Any:
        fits = all(interval(operand)[1] < _NARROW for operand in op.operands)
        x, divisor = (self.narrow(x).to(U32) if fits else self.get(x).to(U64) for x in op.operands)
        return (x // divisor.intrinsic("umax", 1)).to(U64).to(I64)

    # Loops

    def on_for(self, op: Op) -> Any:
        """A long recurrence is unrolled, so that the loads of several steps are under way together."""
        steps = op.body.ops
        streams = {ops.LOAD, ops.STORE} <= {x.kind for x in steps} and not any(x.regions for x in steps)
        if not streams or len(steps) > _MAX_STEP or interval(op.operands[1] - op.operands[0])[1] < 4 * _UNROLL:
            return super().on_for(op)
        fn, cells, (start, stop) = self.fn, self.cells(op.results, op.operands[2:]), map(self.get, op.operands[:2])
        rest = maximum(start, stop - ((stop - start) & (_UNROLL - 1)))
        for first, end, count in ((start, rest, _UNROLL), (rest, stop, 1)):
            with fn.count(first, end, count) as i:
                for k in range(count):
                    self.region_into(cells, op.body, [i + k, *(cell.get() for cell in cells)])
        return [cell.get() for cell in cells]

    # Memory

    def pointer_to(self, array: Value, index: Sequence[Value]) -> Val:
        """The constant part of an offset stays apart, since the instruction can hold it."""
        offset, type = address(array, index), array.array
        fixed = offset.terms().get((), 0)
        reach = sum(max(map(abs, interval(n * stride))) for n, stride in zip(type.shape, type.strides, strict=True))
        moving = self.narrow(offset - fixed).to(I64) if reach + abs(fixed) < _NARROW else self.get(offset - fixed)
        return self.element_pointer(array, moving).at(fixed * type.element.dtype.itemsize)

    def read(self, array: Value, pointer: Val, type: Type) -> Val:
        """The driver may move a load ahead of stores, as in a scan, only if it knows that the array never changes."""
        is_constant = not self.aliases.may_any_alias([buffer_of(array)], self.written)
        mark = ", !invariant.load !{}" * is_constant
        return self.fn.emit(type, f"load {type}, {pointer}, align {type.bits * type.lanes // 8}{mark}")

    def on_load(self, op: Op) -> Any:
        (array, *index), types = op.operands, part_types(op.result.type)
        pointer = self.pointer_to(array, index)
        found = [self.read(array, pointer.at(k, x), stored_type(x)).to(x) for k, x in enumerate(types)]
        return assemble(op.result.type, found)

    def on_store(self, op: Op) -> Any:
        store_number(self.pointer_to(op.operands[1], op.operands[2:]), self.get(op.operands[0]))

    def on_prefetch(self, op: Op) -> Any:
        pointer = self.pointer_to(op.operands[0], op.operands[1:])
        self.fn.do(f'call void asm sideeffect "prefetch.L2 [$0];", "l"({pointer})')

    def on_atomic(self, op: Op) -> Any:
        value, name = self.get(op.operands[0]), op.attrs["combine"].removeprefix("bitwise_")
        if name in ("maximum", "minimum"):
            name = "u" * (value.type.kind != "i") + name[:3]
        pointer, bits = self.pointer_to(op.operands[1], op.operands[2:]), value.bitcast(of("u", value.type.bits, 1))
        self.fn.emit(bits.type, f'atomicrmw {name} {pointer}, {bits} syncscope("device") monotonic')

    def on_load_pack(self, op: Op) -> Any:
        (element,) = part_types(op.results[0].type)
        (array, *index), type = op.operands, stored_type(element).with_lanes(len(op.results))
        pack = self.read(array, self.pointer_to(array, index), type)
        return [pack.lane(k).to(element) for k in range(type.lanes)]

    def on_store_pack(self, op: Op) -> Any:
        array, end = op.operands[0], 1 + op.operands[0].array.rank
        values = [self.get(value) for value in op.operands[end:]]
        type = stored_type(values[0].type).with_lanes(len(values))
        pack = self.fn.poison(type)
        for k, value in enumerate(values):
            pack = pack.insert(k, value.to(type.element))
        self.fn.do(f"store {pack}, {self.pointer_to(array, op.operands[1:end])}, align {type.bits * type.lanes // 8}")

    @staticmethod
    def size_of(op: Op) -> int:
        return static(byte_size(op.result.array)) or 0

    def on_alloc(self, op: Op) -> Any:
        return Buffer(self.fn.const(PTR, 0), self.fn.stack(f"[{self.size_of(op)} x i8]", gpu.PACK_BYTES))

    def on_shared(self, op: Op) -> Any:
        return self.shared_memory(self.size_of(op))

    def shared_memory(self, size: int) -> Buffer:
        fn, name = self.fn, f"shared_{len(self.fn.module.globals)}"
        fn.module.globals[name] = f"@{name} = internal addrspace(3) global [{size} x i8] undef, align 16"
        return Buffer(fn.const(PTR, 0), fn.emit(PTR, f"addrspacecast ptr addrspace(3) @{name} to ptr"))

    # Threads together

    def members(self, width: int) -> Val:
        """The mask of this thread's group within its warp."""
        return self.fn.const(U32, (1 << width) - 1) << (self.thread & (gpu.WARP - width))

    def on_barrier(self, op: Op) -> Any:
        if op.attrs["width"] <= gpu.WARP:
            self.fn.call("llvm.nvvm.bar.warp.sync", VOID, self.members(op.attrs["width"]))
        else:
            self.block_barrier()

    def block_barrier(self) -> None:
        self.fn.call("llvm.nvvm.barrier.cta.sync.aligned.all", VOID, self.fn.const(I32, 0))

    def on_shuffle(self, op: Op) -> Any:
        return [self.shuffle(self.get(x), "bfly", op.attrs["distance"], op.attrs["width"]) for x in op.operands]

    def shuffle(self, number: Any, mode: str, lane: int, width: int) -> Any:
        fn, members = self.fn, self.members(width)
        route = fn.const(U32, lane), fn.const(U32, gpu.WARP - 1)

        def word(bits: Val) -> Val:
            return fn.call(f"llvm.nvvm.shfl.sync.{mode}.i32", U32, members, bits.to(U32), *route).to(bits.type)

        def exchange(part: Val) -> Val:
            if part.type is BOOL:
                return word(part.to(U32)).to(BOOL)
            bits = part.bitcast(of("u", part.type.bits, 1))
            return (word(bits) | (word(bits >> 32) << 32) if part.type.bits == 64 else word(bits)).bitcast(part.type)

        return each_part(exchange, number)

    # Checks

    def on_check(self, op: Op) -> Any:
        condition, *details = op.operands
        with self.fn.when(~self.get(condition), rarely=True), self.scope():
            self.site.set(op.attrs["site"])
            for k, detail in enumerate(details):
                store_number(self.details.at(words_of(details[:k]), I64), self.get(detail))
            self.fn.jump(self.failed)

    def report_failure(self) -> None:
        """The thread ends here. Only one that is lower than all before it writes, so the lowest is left."""
        fn, mailbox, claim = self.fn, self.mailbox, self.claim
        fn.begin(self.failed)
        thread = self.rank.get()

        def atomic(operation: str, field: str, value: Val | int) -> Val:
            return fn.emit(U64, f"atomicrmw {operation} {claim.address(field)}, {fn.value(I64, value)} monotonic")

        with fn.when(atomic("umin", "thread", thread) > thread):
            with fn.loop() as continue_if:
                continue_if(atomic("xchg", "unlocked", 0).eq(0))
            fn.call("llvm.nvvm.membar.sys", VOID)
            with fn.when(atomic("umin", "thread", thread).eq(thread)):
                mailbox["site"] = self.site.get()
                for k in range(self.words):
                    mailbox.address("words").at(k, I64).store(self.details.at(k, I64).load(I64))
            fn.call("llvm.nvvm.membar.sys", VOID)
            atomic("xchg", "unlocked", -1)
        self.stop()

    def stop(self) -> None:
        """Ends a thread that has failed."""
        self.fn.ret()
