"""The loads and stores of a vectorised loop. Each moves its lanes in the cheapest way that its stride allows."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

from jitcore.backends.cpu import compaction, vector_memory
from jitcore.backends.cpu.vector_memory import Active, iota
from jitcore.backends.llvm.serial import SerialEmitter
from jitcore.backends.llvm.values import Held, assemble, part_types, parts, stored_type, widen
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops.memory import address
from jitcore.ir.values import ONE, ZERO, Const, Value, Var
from jitcore.passes.analysis.lanes import PIECE, adjacent_loads, along_lanes, piecewise_stores
from jitcore.passes.analysis.loops import is_free_of
from jitcore.toolchain.builder import Function, Val, Variable
from jitcore.toolchain.target import Target
from jitcore.toolchain.types import I32, I64, VOID

_CACHE_LINE = 64


class SimdMemoryEmitter(SerialEmitter):
    """A subclass runs the loop, and says here which values vary and which lanes are active."""

    def __init__(self, fn: Function, target: Target, *, fastmath: bool) -> None:
        super().__init__(fn, target, fastmath=fastmath)
        self.has_streamed = False
        self.varying: set[Var] = set()
        self.interleaved: dict[Op, list[Op]] = {}
        self.piecewise: dict[Op, tuple[Value, Op]] = {}
        self.adjacent: dict[Op, list[Op]] = {}
        self.ahead: dict[Op, Val] = {}  # of those loads, the ones that have run with an earlier one
        self.active: Active | None = None
        self.first: tuple[Var, Val] | None = None  # the vectorised loop's counter, and its value in lane 0

    def region(self, region: Region, args: Iterable[Held] = ()) -> list[Any]:
        self.piecewise |= piecewise_stores(region)
        if self.first is not None and self.lanes >= PIECE:
            self.adjacent |= adjacent_loads(region, self.first[0], self.varying)
        return super().region(region, args)

    def lanes_for(self, variable: Var) -> int:
        return self.lanes if variable in self.varying else 1

    def placement(self, op: Op) -> tuple[Val, Value | None]:
        """Where an access goes, in elements: lane 0's offset and the stride, or every lane's offset and None."""
        (access,) = op.kind.accesses(op)
        assert self.first is not None and access.at is not None
        offset, (i, first) = address(access.array, access.at), self.first
        if access.array in self.varying:  # scratch, with the lanes' copies of each element side by side
            if is_free_of(offset, self.varying):
                return self.get(offset * self.lanes), ONE
            return self.get(offset * self.lanes) + iota(self.fn, self.lanes), None
        if (line := along_lanes(offset, i, self.varying)) is None:
            return self.get(offset), None
        stride, start = line
        shift = start.terms().get((), 0)  # last, so that the neighbours in a stencil share all the rest
        return first * self.get(stride) + self.get(start - shift) + shift, stride

    def by_stride(self, stride: Value, move: Callable[[Val], object]) -> None:
        """A stride that is known only at run time gets a fast path, if it may well be 1."""
        step = self.get(stride)
        low, high = interval(stride)
        if isinstance(stride, Const) or not low <= 1 <= high:
            move(step)
        else:
            other = self.fn.const(I64, 0) if (low, high) == (0, 1) else step  # an axis that may be broadcast
            self.fn.either(step.eq(1), lambda: move(self.fn.const(I64, 1)), lambda: move(other))

    def on_load(self, op: Op) -> Any:
        if op.result not in self.varying:
            return super().on_load(op)
        if op in self.adjacent and (self.active is None or self.active.leading is not None):
            return self.load_adjacent(op)
        array, types = op.operands[0], part_types(op.result.type, self.lanes)
        offset, stride = self.placement(op)
        if len(types) == 2 and stride is None:
            start = self.get(array).pointer
            return assemble(op.result.type, vector_memory.gather_pairs(start, types[0], offset * 2, self.active))
        if len(types) == 2 and stride == ONE and self.active is None:
            return assemble(op.result.type, vector_memory.load_pairs(self.element_pointer(array, offset), types[0]))
        loaded = []
        for k, type in enumerate(types):
            stored, start = stored_type(type), self.get(array).pointer.at(k, stored_type(type).element)
            position = offset * len(types)
            if stride is None:
                vector = vector_memory.gather(start, stored, position, self.active, self.target)
            elif isinstance(stride, Const):
                pointer, step = start.at(position, stored.element), self.get(stride * len(types))
                vector = vector_memory.load(pointer, stored, step, self.active, self.target)
            else:
                result, pointer = Variable(self.fn, stored), start.at(position, stored.element)
                self.by_stride(
                    stride * len(types),
                    lambda step: result.set(vector_memory.load(pointer, stored, step, self.active, self.target)),  # noqa: B023
                )
                vector = result.get()
            loaded.append(vector.to(type))
        return assemble(op.result.type, loaded)

    def load_adjacent(self, op: Op) -> Val:
        """The first of a group to run loads a piece of each lane's row, and transposes those."""
        if op not in self.ahead:
            group, (offset, stride) = self.adjacent[op], self.placement(op)
            assert stride is not None
            start, (type,) = offset - group.index(op), part_types(op.result.type, self.lanes)
            pointer, leading = self.element_pointer(op.operands[0], start), self.active.leading if self.active else None
            vectors = vector_memory.load_pieces(pointer, type, self.get(stride), len(group), leading)
            self.ahead.update(zip(group, vectors, strict=True))
        return self.ahead.pop(op)

    def on_set_positions(self, op: Op) -> Any:
        mask, first, length, out = map(self.get, op.operands)
        return compaction.set_positions(mask.pointer.at(first), length, out.pointer)

    def on_lookup(self, op: Op) -> Any:
        fn, table = self.fn, op.attrs["table"]
        name = f"lookup.{hashlib.sha256(repr(table).encode()).hexdigest()[:32]}"
        fn.module.table(name, I64, table)
        return fn.symbol(name).at(self.get(op.operands[0]) & len(table) - 1, I64).load(I64)

    def on_prefetch(self, op: Op) -> Any:
        assert self.first is not None
        (i, first), (array, *index) = self.first, op.operands
        start = self.element_pointer(array, self.get(address(array, index).substitute({i: ZERO})) + first)
        for offset in range(0, self.lanes * array.array.element.dtype.itemsize, _CACHE_LINE):
            hints = (self.fn.const(I32, hint) for hint in (0, 3, 1))  # for reading, into every level, as data
            self.fn.call("llvm.prefetch.p0", VOID, start.at(offset), *hints)

    def finish_streaming(self) -> None:
        """Streamed stores are not ordered with the others, so another thread could miss them."""
        if self.has_streamed:
            self.fn.call("llvm.x86.sse.sfence", VOID)
        self.has_streamed = False

    def stored_vectors(self, store: Op) -> list[Val]:
        return [part.to(stored_type(part.type)) for part in parts(widen(self.get(store.operands[0]), self.lanes))]

    def store_group(self, group: list[Op]) -> None:
        vectors, array = [part for op in group for part in self.stored_vectors(op)], group[0].operands[1]
        self.element_pointer(array, self.placement(group[0])[0]).store(vector_memory.interleave(vectors))

    def store_scalar(self, op: Op) -> None:
        """Store the pieces of one number as a whole. LLVM merges such loads by itself, but not always the stores."""
        whole, first = self.piecewise.get(op, (None, None))
        if whole is None or not all(x in self.env for x in whole.variables()):  # a task may have only the pieces
            super().on_store(op)
        elif op is first:
            _, array, *index = op.operands
            pointer = self.element_pointer(array, self.get(address(array, index)))
            self.fn.do(f"store {self.get(whole)}, {pointer}, align 1")

    def on_store(self, op: Op) -> Any:
        if self.lanes == 1:
            return self.store_scalar(op)
        if op in self.interleaved and self.active is None:
            return self.store_group(self.interleaved[op]) if op is self.interleaved[op][0] else None
        array, vectors = op.operands[1], self.stored_vectors(op)
        (offset, stride), element = self.placement(op), vectors[0].type.element
        position, start = offset * len(vectors), self.get(array).pointer
        if "streams" in op.attrs and stride == ONE and self.target.has("avx2"):
            self.fn.do(f"store {vectors[0]}, {start.at(position, element)}, align 64, !nontemporal !{{i32 1}}")
            self.has_streamed = True
            return None
        if len(vectors) == 2 and stride == ONE and self.active is None:
            start.at(position, element).store(vector_memory.interleave(vectors))
            return None
        for k, vector in enumerate(vectors):
            if stride is None:
                vector_memory.scatter(start.at(k, element), vector, position, self.active)
            else:
                pointer = start.at(position + k, element)
                self.by_stride(
                    stride * len(vectors),
                    lambda step: vector_memory.store(pointer, vector, step, self.active, self.target),  # noqa: B023
                )
        return None
