"""Ops of programs that are scheduled for a GPU: launches, what the threads of a block do together, and copies."""

from __future__ import annotations

import collections
import contextlib
import copy
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jitcore.ir.analysis.aliasing import Access, Alias, buffer_of, sources
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.attributes import BOOLEAN, INTEGER, MARK, STRING, Schema, one_of, required
from jitcore.ir.graph import Op
from jitcore.ir.ops.base import Effects, OpKind
from jitcore.ir.ops.calls import CHECK
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.ops.memory import Load, Store, check_index
from jitcore.ir.types import BOOL, I64, ScalarType
from jitcore.ir.values import ONE, ZERO, Const, Value, Var, is_multiple, polynomial

if TYPE_CHECKING:
    from jitcore.ir.builder import Builder
    from jitcore.ir.interpreter import Machine

WARP = 32
PACK_BYTES = 16  # the widest access, and the alignment of every allocation
# An `alloc` with the attribute `mailbox` is one of these slots of host memory, which kernels can write to.
MAILBOX_SLOTS, SLOT_ITEMS = 16, 1024
_BARRIER_THREADS = 512  # a block has 15 barriers besides its own: one for each aligned 64, 128, 256 and 512 of these
ATOMIC_COMBINERS = ("add", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor")


class _Block:
    """One block in the interpreter. Each of its threads is a Python thread, and one runs until it has to wait."""

    running = threading.local()  # `block` and `thread`

    def __init__(self, threads: int) -> None:
        self.shared: dict[Op, Any] = {}
        self.threads = threads
        self.errors: dict[int, Exception] = {}
        self._ready = collections.deque(range(threads))
        self._waiting: dict[tuple[int, int], dict[int, Any]] = {}  # by the width and the number of their group
        self._gates = [threading.Lock() for _ in range(threads)]  # each is open only to let its thread go on
        for gate in self._gates:
            gate.acquire()

    def wait(self, thread: int, width: int, offer: Any = None) -> dict[int, Any]:
        """Gives what each thread of the group has offered."""
        group = self._waiting.setdefault((width, thread // width), {})
        group[thread] = offer
        if len(group) == width:
            self._ready += self._waiting.pop((width, thread // width))
        self.switch()
        self._gates[thread].acquire()
        if self.errors:
            raise threading.BrokenBarrierError
        return group

    def switch(self) -> None:
        """Let the next thread run. Those that wait for one that has ended are woken to an error."""
        if not self._ready and self._waiting:
            self._ready += self._waiting.popitem()[1]
            self.errors = self.errors or {0: RuntimeError("some threads of a group never reach its barrier")}
        if self._ready:
            self._gates[self._ready.popleft()].release()

    def run(self, machine: Machine, launch: Op, number: int, thread: int) -> None:
        self._gates[thread].acquire()
        self.running.block, self.running.thread = self, thread
        own = copy.copy(machine)
        own.values = dict(machine.values)
        try:
            with np.errstate(all="ignore"):
                own.run(launch.body, [np.int64(number), np.int64(thread)])
        except threading.BrokenBarrierError:
            pass  # another thread has the error
        except Exception as error:
            self.errors[thread] = error
        finally:
            self.switch()


class Launch(OpKind):
    """`launch blocks` runs its region in `threads` threads of each block. The region takes the numbers of both.

    A second operand gives a smaller number of threads, at run time.
    """

    schema = Schema(
        threads=required(INTEGER),
        layout=STRING,  # tells the user what each thread does
        resident=INTEGER,  # how many blocks a multiprocessor should have registers for
        apart=STRING,  # why the loop around it is not a persistent launch
        solo=MARK,  # the first block of the persistent launch around it runs all of it
        deferred=MARK,  # the host hears of a failed check only after it has queued the next launch,
        guarded=MARK,  # which then does nothing
    )
    effects = Effects.NONE

    def verify(self, op: Op) -> str | None:
        fits = len(op.operands) in (1, 2) and len(op.body.args) == 2 and op.attrs["threads"] % WARP == 0
        fits &= all(value.type is I64 for value in (*op.operands, *op.body.args))
        return None if fits else "needs a number of blocks, and whole warps"

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        threads = range(operands[1] if operands[1:] else op.attrs["threads"])
        waits = any(inner.kind in (BARRIER, SHUFFLE) for inner in op.walk())
        for number in range(operands[0]):
            block = _Block(len(threads))
            block.switch()
            if waits:
                workers = [threading.Thread(target=block.run, args=(machine, op, number, k)) for k in threads]
                for worker in workers:
                    worker.start()
                for worker in workers:
                    worker.join()
            else:
                for k in threads:
                    block.run(machine, op, number, k)
            if block.errors:
                raise block.errors[min(block.errors)]
        return []


def can_fail(launch: Op) -> bool:
    return any(op.kind is CHECK for op in launch.walk())


def has_block_barrier(launch: Op) -> bool:
    return any(op.kind is SHARED or (op.kind is BARRIER and op.attrs["width"] > WARP) for op in launch.walk())


class _Left(Exception):
    pass


class Persistent(OpKind):
    """`persistent blocks, steps` runs its region on the device, in one launch that stands for about `steps` others.

    It means what the region would on the host. Up to `blocks` blocks of `threads` threads run at once. All compute the
    region's scalars, one makes its stores, and they share the blocks of each `launch` inside.
    """

    schema = Schema(threads=required(INTEGER))
    effects = Effects.NONE

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        with contextlib.suppress(_Left):
            machine.run(op.body, [])
        return []


class Leave(OpKind):
    """Ends the persistent launch around it."""

    effects = Effects.RAISES

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        raise _Left


class Sync(OpKind):
    """Between the launches of a persistent one: waits for the threads of the block or of the grid, and their writes."""

    schema = Schema(among=required(one_of("block", "grid")))

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return []


def blocks_within(threads: int, launch: Op) -> int:
    """How many blocks of a launch run side by side in one block of a persistent launch."""
    size: int = launch.attrs["threads"]
    return max((min(threads, _BARRIER_THREADS) if has_block_barrier(launch) else threads) // size, 1)


def first_barrier(launch: Op) -> int:
    """The barrier of the first of those blocks. The others follow, so each number always serves the same threads."""
    size: int = launch.attrs["threads"]
    return _BARRIER_THREADS // size


def fits_one_block(threads: int, launch: Op) -> bool:
    return interval(launch.operands[0])[1] <= blocks_within(threads, launch)


def in_mailbox(array: Value) -> bool:
    owner = buffer_of(array).owner
    return owner is not None and "mailbox" in owner.attrs


def is_private(array: Value) -> bool:
    """Whether each thread of a persistent launch has its own."""
    owner = buffer_of(array).owner
    return owner is not None and "stack" in owner.attrs and not in_mailbox(array)


def buffers_of(array: Value, inside: set[Var]) -> list[Var]:
    """The buffers from outside a launch that one of its arrays may be. Those `inside` are chosen among, or its own."""
    buffer = buffer_of(array)
    if buffer not in inside:
        return [buffer]
    is_chosen = buffer.owner is not None and buffer.owner.kind.alias is Alias.FLOW
    return [x for source in sources(buffer) for x in buffers_of(source, inside)] if is_chosen else []


class Barrier(OpKind):
    """Waits for an aligned group of `width` threads, which is part of a warp or the whole block, and their writes."""

    schema = Schema(width=required(INTEGER))

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        block = _Block.running.block
        block.wait(_Block.running.thread, min(op.attrs["width"], block.threads))
        return []


class Shuffle(OpKind):
    """The operands of the thread whose number is this one's xor `distance`. All `width` of the group take part."""

    schema = Schema(distance=required(INTEGER), width=required(INTEGER))

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        block, thread = _Block.running.block, _Block.running.thread
        taken: list[Any] = block.wait(thread, op.attrs["width"], operands)[thread ^ op.attrs["distance"]]
        return taken


class Shared(OpKind):
    """Uninitialised memory of a fixed size, which all the threads of a block see."""

    schema = Schema(stack=MARK)  # as for `alloc`
    effects = Effects.NONE
    alias = Alias.FRESH

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return [_Block.running.block.shared.setdefault(op, machine.allocate(op.result.array))]


class Packed(OpKind):
    """One access to neighbouring elements, from the indexed one on. Its address is a multiple of its size."""

    keeps_operands = False

    @staticmethod
    def elements(machine: Machine, array: Value, index: Sequence[Any], count: int) -> Any:
        first, pointer = machine.element(array, index), machine.get(array)
        start = first.ctypes.data - pointer.memory.ctypes.data
        assert (start - pointer.offset) % (count * first.itemsize) == 0, "a pack that is not aligned"
        return np.ndarray(count, first.dtype, pointer.memory, start)


class LoadPack(Packed):
    """`load_pack array, indices...`, with a result for each element."""

    effects = Effects.READS

    def verify(self, op: Op) -> str | None:
        return check_index(op.operands[0], op.operands[1:])

    def accesses(self, op: Op) -> list[Access]:
        return [Access(op.operands[0], None, writes=False)]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return list(self.elements(machine, op.operands[0], operands[1:], len(op.results)))


class StorePack(Packed):
    """`store_pack array, indices..., values...`."""

    effects = Effects.WRITES

    def accesses(self, op: Op) -> list[Access]:
        return [Access(op.operands[0], None, writes=True)]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        end = 1 + op.operands[0].array.rank
        self.elements(machine, op.operands[0], operands[1:end], len(operands) - end)[:] = operands[end:]
        return []


class Atomic(Store):
    """`atomic value, array, indices...` sets an element of 32 or 64 bits to `combine` of it and the value, in one step.

    Of floats it can only take the maximum, and their sign bits must be clear: they are then ordered as integers are.
    """

    schema = Schema(combine=required(one_of(*ATOMIC_COMBINERS)))
    effects = Effects.READS | Effects.WRITES
    moves_element = runs_in_lanes = False  # it also combines
    _lock = threading.Lock()

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        element = machine.element(op.operands[1], operands[2:])
        with self._lock:
            element[()] = getattr(np, op.attrs["combine"])(element, operands[0])
        return []


class Quotient(Pure):
    """Division of a position by an extent. Neither is negative, and where the extent is zero nothing uses it."""

    cost = 4

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return I64

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        return operands[0] // max(operands[1], 1)

    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        x, divisor = operands
        if divisor == ONE:
            return x
        if isinstance(divisor, Const) and divisor.value > 0 and is_multiple(x, divisor.value):
            return polynomial({monomial: c // divisor.value for monomial, c in x.terms().items()})
        return ZERO if b.facts.at_most(x + 1, divisor) else None


class Transfer(OpKind):
    """Makes an array's buffer current `to` the "host" or the "device", by a copy unless it is so already.

    With `writes`, what follows may change it there, so the other side's copy goes out of date.
    """

    schema = Schema(to=required(one_of("host", "device")), writes=required(BOOLEAN))

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return []


class OnDevice(OpKind):
    """Whether an array is current on the device alone. Only the speed of a program may depend on it."""

    effects = Effects.READS
    keeps_operands = False

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return BOOL

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return [np.True_]


# A loop on the host reaches an element wherever it is. Once it has reached many, they bring the whole array over.
REMOTE_LOAD, REMOTE_STORE = Load("remote_load"), Store("remote_store")
PERSISTENT, LEAVE, SYNC, ON_DEVICE = Persistent("persistent"), Leave("leave"), Sync("sync"), OnDevice("on_device")
LAUNCH, BARRIER, SHUFFLE, SHARED = Launch("launch"), Barrier("barrier"), Shuffle("shuffle"), Shared("shared")
LOAD_PACK, STORE_PACK = LoadPack("load_pack"), StorePack("store_pack")
ATOMIC, QUOTIENT, TRANSFER = Atomic("atomic"), Quotient("quotient"), Transfer("transfer")
