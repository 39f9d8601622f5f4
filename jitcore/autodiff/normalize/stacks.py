"""Stacks of numbers that grow as a program runs, and that loops and branches pass on."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from jitcore.autodiff import buffers, statements
from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64, ArrayType, ScalarType, Type
from jitcore.ir.values import EXTENT, ONE, ZERO, Const, Value, Var, dense, product, static


class Stack(NamedTuple):
    top: Value
    room: Value  # an array of one axis

    def leaves(self) -> list[Value]:
        return [self.top, self.room.array.shape[0], self.room]


def size_of(type: Type) -> Value:
    return product(type.shape) if isinstance(type, ArrayType) else ONE


def element_of(value: Value) -> ScalarType:
    return value.array.element if buffers.is_array(value) else value.scalar


def enlarged(b: Builder, array: Value, used: Value, capacity: Value) -> Value:
    """A new array of one axis, which starts with so many elements of the old one."""
    new = b.alloc(dense(array.array.element, [capacity]))
    statements.scatter(b, new, [used], lambda i: [b.load(array, [i]), i])
    return new


def _reshaped(b: Builder, array: Value, shape: Sequence[Value]) -> Value:
    """Arrays go on and off a stack flat, so that the derivative of either move is a slice."""
    if array.array.rank == len(shape):
        return array
    source = statements.copy(b, array, dense(array.array.element, array.array.shape))
    return b.emit(ops.REINTERPRET, [source], [dense(array.array.element, shape)]).result


class StackRewriter(Rewriter):
    """Keeps a stack for each type of element. The loops and branches in `through` pass all of them on."""

    def __init__(self, b: Builder | None = None, through: Collection[Op] = ()) -> None:
        super().__init__(b)
        self.through, self.stacks = through, dict[ScalarType, Stack]()

    def open(self, types: Iterable[ScalarType]) -> None:
        self.stacks = {type: Stack(ZERO, self.b.alloc(dense(type, [ZERO]))) for type in dict.fromkeys(types)}

    def push(self, value: Value) -> Value:
        """Gives the position of a copy of the number or array."""
        b, size = self.b, size_of(value.type)
        top, room = self.stacks[element_of(value)]
        room = self._with_room(top, room, size)
        if buffers.is_array(value):
            flat = _reshaped(b, value, [size])
            statements.scatter(b, room, [size], lambda i: [b.load(flat, [i]), top + i])
        else:
            b.store(value, room, [top])
        self.stacks[element_of(value)] = Stack(top + size, room)
        return top

    def read(self, model: Var, position: Value) -> Value:
        """What was pushed there, as a value for this variable."""
        b, room = self.b, self.stacks[element_of(model)].room
        if not buffers.is_array(model):
            number = b.load(room, [position])
            assert isinstance(number, Var)
            number.declared = model.declared
            return number
        type = buffers.packed(model.array.map(self.value))
        flat = b.map(dense(type.element, [size_of(type)]), lambda i: b.load(room, [position + i]))
        array = _reshaped(b, flat, type.shape)
        return array if array.type == type else statements.copy(b, array, type)

    def _with_room(self, top: Value, room: Value, size: Value) -> Value:
        b, (capacity,) = self.b, room.array.shape

        def grow() -> list[Value]:
            larger = top + b.apply("floor_divide", top, 2) + size
            return [larger, enlarged(b, room, top, larger)]

        if isinstance(is_full := b.apply("greater", top + size, capacity), Const):
            return grow()[1] if is_full.value else room
        op = b.create(ops.IF, [is_full], grows=static(size) or 0)
        b.fill(op, b.add_region(op), grow)
        b.fill(op, b.add_region(op), lambda: [capacity, room])
        op.results = _new_room(room, op)
        return b.append(op).results[1]

    def visit(self, op: Op) -> Sequence[Value]:
        return self.pass_through(op) if op in self.through else self.copy(op)

    def pass_through(self, op: Op) -> Sequence[Value]:
        """Copy a loop or branch, which now passes on the stacks after its own values."""
        b, count, before, is_loop = self.b, len(op.results), self.stacks, op.kind.is_loop
        new = b.create(op.kind, [*self.values(op.operands), *self._leaves() * is_loop], **op.attrs)

        def body(region: Region) -> list[Value]:
            self.rewrite(region.ops)
            yields = self.values(region.yields)
            return [*yields[:count], *self._leaves(), *yields[count:]]

        for region in op.regions:
            self.stacks = dict(before)
            new.regions.append(Region(self.define(region.args, new) + (self._renew(new) if is_loop else [])))
            b.fill(new, new.regions[-1], lambda *_, region=region: body(region))
        new.results = self.define(op.results, new) + self._renew(new)
        return b.append(new).results[:count]

    def _leaves(self) -> list[Value]:
        return [leaf for stack in self.stacks.values() for leaf in stack.leaves()]

    def _renew(self, owner: Op) -> list[Var]:
        """Give the stacks variables of this op."""
        leaves = {type: [Var(I64, owner, EXTENT), *_new_room(x.room, owner)] for type, x in self.stacks.items()}
        self.stacks = {type: Stack(top, room) for type, (top, _, room) in leaves.items()}
        return [leaf for group in leaves.values() for leaf in group]


def _new_room(model: Value, owner: Op) -> list[Var]:
    capacity = Var(I64, owner, EXTENT)
    return [capacity, Var(dense(model.array.element, [capacity]), owner)]


def around(sequence: Iterable[Op], chosen: Collection[Op]) -> set[Op] | None:
    """The ops with a chosen one inside, or None if one of them could not pass a stack on."""
    found = {op for outer in sequence for op in outer.walk() if any(x in chosen and x is not op for x in op.walk())}
    return found if all(map(buffers.passes_values_on, found)) else None
