"""Emits a persistent launch: all threads run its scalar code alike, and share the blocks of the launches inside it."""

from __future__ import annotations

from typing import Any

from jitcore.backends.cuda.kernels import KernelEmitter
from jitcore.backends.llvm.values import Buffer
from jitcore.ir import combiners, ops
from jitcore.ir.graph import Op
from jitcore.ir.ops import gpu
from jitcore.passes.analysis.loops import has_loops
from jitcore.toolchain.builder import Val
from jitcore.toolchain.types import BOOL, I32, I64, U32, U64, VOID

# Each meeting takes 2**63 off `Claim.barrier`, and so flips its top bit, with the arrival of the last block.
# The two lowest bits are cleared by a thread that fails: one of them for each value of the top bit.
_ARRIVAL, _PARITY = 4, 63


class PersistentEmitter(KernelEmitter):
    def body(self, op: Op) -> None:
        fn = self.fn
        self.threads, self.blocks, self.block = op.attrs["threads"], self.register("nctaid"), self.register("ctaid")
        self.word, self.can_fail = self.global_address(self.claim.address("barrier")), gpu.can_fail(op)
        self.parity = fn.variable(self.read_word("relaxed") >> _PARITY)  # it cannot change until this block arrives
        self.group: Val | None = None  # inside a launch: which of its blocks this is, among those that share ours
        self.launch = op
        self.region(op.body)

    def on_leave(self, op: Op) -> Any:
        self.fn.ret()

    def on_store(self, op: Op) -> Any:
        if self.group is not None or gpu.is_private(op.operands[1]):
            return super().on_store(op)
        with self.fn.when((self.block | self.thread).eq(0)), self.scope():
            super().on_store(op)

    def on_forall(self, op: Op) -> Any:
        """Each warp takes the last step of a reduction for itself."""
        if self.group is not None or has_loops(op.body):
            return super().on_forall(op)
        names, cells = op.attrs["combine"], self.cells(op.results, ops.FORALL.identities(op))
        start, stop = map(self.get, op.operands)
        with self.fn.count(start + (self.thread & (gpu.WARP - 1)).to(I64), stop, gpu.WARP) as i:
            self.accumulate(op, cells, self.region(op.body, [i]))
        totals = [cell.get() for cell in cells]
        for bit in range(gpu.WARP.bit_length() - 1):
            others = [self.shuffle(total, "bfly", 1 << bit, gpu.WARP) for total in totals]
            totals = combiners.combine(names, self.apply, totals, others, in_order=False)
        return [self.shuffle(total, "idx", 0, gpu.WARP) for total in totals]  # lanes may differ in the sign of a zero

    # The launches inside

    def on_launch(self, op: Op) -> Any:
        fn, own, size = self.fn, self.thread, op.attrs["threads"]
        groups, blocks = gpu.blocks_within(self.threads, op), self.get(op.operands[0])
        self.launch, self.group, self.thread = op, own // size, own % size
        takes_part = self.group < groups
        if "solo" in op.attrs:
            takes_part, first, step = takes_part & self.block.eq(0), self.group, fn.const(U32, groups)
        else:
            first, step = self.group * self.blocks + self.block, self.blocks * groups
        number = fn.variable(first)
        with fn.when(takes_part), fn.loop() as continue_if:
            continue_if((block := number.get()).to(I64) < blocks)
            self.run_block(op, block)
            if any(inner.kind is gpu.SHARED for inner in op.walk()):
                self.block_barrier()  # the next block has the same shared memory
            number.set(block + step)
        self.group, self.thread = None, own

    def on_shared(self, op: Op) -> Any:
        assert self.group is not None
        size = -(-self.size_of(op) // gpu.PACK_BYTES) * gpu.PACK_BYTES
        owner, pointer = self.shared_memory(size * gpu.blocks_within(self.threads, self.launch))
        return Buffer(owner, pointer.at((self.group * size).to(I64)))

    def block_barrier(self) -> None:
        size = self.launch.attrs["threads"]
        if self.group is None or size == self.threads:
            super().block_barrier()
        else:
            number = self.group + gpu.first_barrier(self.launch)
            for _ in range(2):  # one is enough, but compute-sanitizer's racecheck now and then overlooks a single one
                self.fn.call("llvm.nvvm.barrier.cta.sync.aligned.count", VOID, number, self.fn.const(U32, size))

    # Barriers

    def global_address(self, pointer: Val) -> Val:
        """Through a generic address, an atomic would have to wait to hear which kind of memory it has reached."""
        return self.fn.emit(U64, f'call i64 asm "cvta.to.global.u64 $0, $1;", "=l,l"({pointer})')

    def read_word(self, order: str) -> Val:
        return self.fn.emit(
            U64, f'call i64 asm sideeffect "ld.{order}.gpu.global.b64 $0, [$1];", "=l,l,~{{memory}}"({self.word})'
        )

    def change_word(self, operation: str, value: Val) -> None:
        text = f'"red.release.gpu.global.{operation} [$0], $1;", "l,l,~{{memory}}"'
        self.fn.do(f"call void asm sideeffect {text}({self.word}, {value})")

    def on_sync(self, op: Op) -> Any:
        fn = self.fn
        self.block_barrier()
        if op.attrs["among"] == "block":
            return
        with fn.when(fn.const(BOOL, True) if self.can_fail else self.blocks > 1):
            parity, is_sound = self.parity.get(), fn.variable(fn.const(BOOL, False))
            with fn.when(self.thread.eq(0)):
                rest = fn.const(U64, 1 << _PARITY) - (self.blocks - 1).to(U64) * _ARRIVAL
                self.change_word("add.u64", -self.block.eq(0).select(rest, _ARRIVAL))
                with fn.loop() as continue_if:
                    word = self.read_word("acquire")
                    is_sound.set(((word >> parity) & 1).ne(0) if self.can_fail else True)
                    continue_if((word >> _PARITY).eq(parity) & is_sound.get())
            self.parity.set(parity ^ 1)
            if self.can_fail:  # the block's first thread may be the one that has failed, and so says nothing
                goes_on = fn.call("llvm.nvvm.barrier.cta.red.or.aligned.all", BOOL, fn.const(I32, 0), is_sound.get())
                with fn.when(~goes_on, rarely=True):
                    fn.ret()
            else:
                self.block_barrier()

    def stop(self) -> None:
        """The other blocks must hear of it before this one's arrival."""
        self.change_word("and.b64", ~(self.fn.const(U64, 1) << self.parity.get()))
        self.fn.call("llvm.nvvm.membar.gl", VOID)
        super().stop()
