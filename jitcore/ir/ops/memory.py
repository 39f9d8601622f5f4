"""Buffers, views of them, and access to single elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jitcore.ir.analysis.aliasing import Access, Alias, buffer_of
from jitcore.ir.attributes import INTEGER, MARK, Schema
from jitcore.ir.graph import Op
from jitcore.ir.ops.base import Effects, OpKind
from jitcore.ir.types import I64, ScalarType
from jitcore.ir.values import ZERO, Value, dot

if TYPE_CHECKING:
    from jitcore.ir.interpreter import Machine


def address(array: Value, index: Sequence[Value]) -> Value:
    """How many elements past the array's pointer an element lies."""
    return dot(index, array.array.strides)


def check_index(array: Value, index: Sequence[Value]) -> str | None:
    fits = len(index) == array.array.rank and all(i.type is I64 for i in index)
    return None if fits else f"needs {array.array.rank} indices of type i64"


class Alloc(OpKind):
    """Uninitialised memory of the result's type."""

    schema = Schema(
        stack=MARK,  # it has no owner, and lives in the frame
        spare=MARK,  # a loop keeps another array's values here, in some of its steps
        zero_above=INTEGER,  # it holds zeros if it has more bytes than this
        mailbox=INTEGER,  # it is this slot of the host memory that a GPU can write to
    )
    effects = Effects.NONE
    alias = Alias.FRESH
    runs_on_device = True

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        pointer = machine.allocate(op.result.array)
        if pointer.memory.size > op.attrs.get("zero_above", math.inf):
            pointer.memory[:] = 0
        return [pointer]


class Load(OpKind):
    """`load array, indices...`. The indices are in range: a check has run, or was proved away."""

    effects = Effects.READS
    keeps_operands = False
    moves_element = runs_on_device = runs_in_lanes = True

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return operands[0].array.element

    def verify(self, op: Op) -> str | None:
        return check_index(op.operands[0], op.operands[1:])

    def accesses(self, op: Op) -> list[Access]:
        return [Access(op.operands[0], op.operands[1:], writes=False)]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return [machine.element(op.operands[0], operands[1:])[()]]


class VolatileLoad(Load):
    """A load of an element that another thread may change. It is never moved, merged or run in parallel."""

    effects = Effects.READS | Effects.OUTSIDE


class Store(OpKind):
    """`store value, array, indices...`."""

    schema = Schema(streams=MARK)  # it may bypass the cache
    effects = Effects.WRITES
    keeps_operands = False
    moves_element = runs_on_device = runs_in_lanes = True

    def verify(self, op: Op) -> str | None:
        value, array, *index = op.operands
        return check_index(array, index) if value.type is array.array.element else "stores a value of another type"

    def accesses(self, op: Op) -> list[Access]:
        return [Access(op.operands[1], op.operands[2:], writes=True)]

    def written(self, op: Op) -> list[Value]:
        return op.operands[1:2]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        machine.element(op.operands[1], operands[2:])[()] = operands[0]
        return []


class Prefetch(OpKind):
    """`prefetch array, indices...` says that the element will soon be read. It may be out of range."""

    effects = Effects.WRITES  # to the cache alone, but that is what it is kept for
    keeps_operands = False
    runs_on_device = runs_in_lanes = True

    def verify(self, op: Op) -> str | None:
        return check_index(op.operands[0], op.operands[1:])

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return []


class View(OpKind):
    """An array that shares its operand's memory. The region maps indices linearly. The operand is never a view."""

    effects = Effects.NONE
    alias = Alias.VIEW
    cost = 0
    runs_on_device = True
    gives_reference = False

    def verify(self, op: Op) -> str | None:
        return "has ops in its index map" if op.body.ops else check_index(op.operands[0], op.body.yields)

    @staticmethod
    def index(op: Op, index: Sequence[Value]) -> list[Value]:
        mapping = dict(zip(op.body.args, index, strict=True))
        return [value.substitute(mapping) for value in op.body.yields]

    def offset(self, op: Op) -> Value:
        return address(op.operands[0], self.index(op, [ZERO] * len(op.body.args)))

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return [operands[0].moved(machine.integer(self.offset(op)) * op.result.array.element.dtype.itemsize)]


class Reinterpret(OpKind):
    """The operand's pointer with another type, for views that no linear index map describes, such as `ravel`."""

    schema = Schema(
        parts=MARK,  # of complex numbers, as pairs along a new last axis
        rows=MARK,  # only the last axis is divided otherwise, so an index on the others names the same memory
    )
    effects = Effects.NONE
    alias = Alias.VIEW
    cost = 0
    runs_on_device = True
    gives_reference = False

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return operands


class Pin(OpKind):
    """`pin array, holder, index` keeps an array alive, and gives its owner and pointer as integers, for a list.

    That lasts until another array is pinned to the same element of `holder`, or until `holder` dies.
    With no holder, it lasts until the call ends.
    """

    effects = Effects.READS | Effects.WRITES
    needs_calling_thread = True

    def verify(self, op: Op) -> str | None:
        return check_index(op.operands[1], op.operands[2:]) if len(op.operands) > 1 else None

    def accesses(self, op: Op) -> list[Access]:
        return [Access(array, None, writes=k > 0) for k, array in enumerate(op.operands[:2])]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        machine.pinned.append(operands[0])
        return [I64.dtype.type(len(machine.pinned) - 1)] * 2


class Unpin(OpKind):
    """The array for the two integers that `pin` gave. A third operand is the holder that keeps it alive.

    A holder that is a parameter came with its pins, and stands for all of those arrays in alias analysis.
    """

    schema = Schema(own=MARK)  # the array is no parameter, and no view of one
    effects = Effects.READS
    needs_calling_thread = True
    gives_reference = False

    def alias_of(self, op: Op) -> Alias:
        if "own" in op.attrs:
            return Alias.OWN
        return Alias.OPERANDS if any(buffer_of(holder).owner is None for holder in op.operands[2:]) else Alias.ANY

    def accesses(self, op: Op) -> list[Access]:
        return [Access(holder, None, writes=False) for holder in op.operands[2:]]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return [machine.pinned[owner] if (owner := operands[0]) < len(machine.pinned) else machine.host.array(owner)]


class ReferenceCount(OpKind):
    """retain and release: one reference more or fewer to an array's or object's owner."""

    effects = Effects.WRITES

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return []


ALLOC, LOAD, STORE = Alloc("alloc"), Load("load"), Store("store")
PREFETCH, VOLATILE_LOAD = Prefetch("prefetch"), VolatileLoad("volatile_load")
VIEW, REINTERPRET = View("view"), Reinterpret("reinterpret")
PIN, UNPIN = Pin("pin"), Unpin("unpin")
RETAIN, RELEASE = ReferenceCount("retain"), ReferenceCount("release")
