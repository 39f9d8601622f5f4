"""Ops on whole arrays. All of NumPy that fuses is written with these few and `forall`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jitcore.ir.analysis.aliasing import Access, Alias
from jitcore.ir.analysis.ranges import Bounds
from jitcore.ir.attributes import BOOLEAN, MARK, Schema, one_of, required
from jitcore.ir.graph import Op
from jitcore.ir.ops.base import Effects, OpKind
from jitcore.ir.ops.memory import check_index
from jitcore.ir.types import I64, ScalarType
from jitcore.ir.values import ZERO, Value, Var

if TYPE_CHECKING:
    from jitcore.ir.builder import Builder
    from jitcore.ir.interpreter import Machine


class Nest(OpKind):
    """Runs its region once for each point of a box, in any order."""

    is_loop = True

    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        return [[count - 1 if upper else ZERO] for counter, count in self.trip_counts(op) if counter is variable]


class Map(Nest):
    """A new array, whose region gives the element at each index."""

    effects = Effects.NONE
    alias = Alias.FRESH

    def trip_counts(self, op: Op) -> list[tuple[Var, Value]]:
        type = op.result.array
        return [(op.body.args[axis], type.shape[axis]) for axis in type.order]

    def verify(self, op: Op) -> str | None:
        if [value.type for value in op.body.yields] != [op.result.array.element]:
            return "must yield one element of its result"
        return check_index(op.result, op.body.args)

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        result = machine.allocate(op.result.array)
        out = machine.ndarray(result, op.result.array)
        for index in np.ndindex(out.shape):
            (out[index],) = machine.run(op.body, map(np.int64, index))
        return [result]


class Assign(Nest):
    """`assign array, extents...`. The region yields a value and the index to store it at.

    As in NumPy, every value is computed before any is stored. Stores are in order, so the last of several to one
    index wins, unless the attribute `distinct` promises that there are no two such.
    """

    schema = Schema(distinct=BOOLEAN)
    effects = Effects.WRITES
    keeps_operands = False

    def trip_counts(self, op: Op) -> list[tuple[Var, Value]]:
        return list(zip(op.body.args, op.operands[1:], strict=True))

    def verify(self, op: Op) -> str | None:
        value, *index = op.body.yields
        return check_index(op.operands[0], index) if value.type is op.operands[0].array.element else "has another type"

    def accesses(self, op: Op) -> list[Access]:
        return [Access(op.operands[0], op.body.yields[1:], writes=True)]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        for value, *index in [machine.run(op.body, map(np.int64, point)) for point in np.ndindex(*operands[1:])]:
            machine.element(op.operands[0], index)[()] = value
        return []


class WholeArrays(OpKind):
    """Reads all of each array operand, so those are computed first and give no hint for the order of loops."""

    effects = Effects.READS
    keeps_operands = False
    alias = Alias.FRESH

    def accesses(self, op: Op) -> list[Access]:
        return [Access(x, None, writes=False) for x in op.operands if not isinstance(x.type, ScalarType)]


class Matmul(WholeArrays):
    """A stack of matrix products by BLAS."""

    schema = Schema(addmm=MARK)  # a later statement turns the result, in place, into a sum of which it is a term
    needs_calling_thread = calls_library = has_device_library = True

    def verify(self, op: Op) -> str | None:
        return None if len(op.operands) == 2 else "needs two factors"

    @staticmethod
    def library_name(op: Op) -> str:
        return "addmm" if "addmm" in op.attrs else "matmul"

    @staticmethod
    def element(b: Builder, left: Value, right: Value, at: Sequence[Value]) -> Value:
        """One element of the product, as a sum."""

        def term(k: Value) -> list[Value]:
            return [b.apply("multiply", b.load(left, [*at[:-1], k]), b.load(right, [*at[:-2], k, at[-1]]))]

        return b.forall(0, left.array.shape[-1], term, ["add"])[0]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        left, right = (machine.python(operand) for operand in op.operands)
        result = machine.allocate(op.result.array)
        machine.ndarray(result, op.result.array)[...] = left @ right
        return [result]


class Nonzero(WholeArrays):
    """`nonzero mask, count`: row k of the result is the index of the k-th set element, of `count` in all."""

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        result = machine.allocate(op.result.array)
        machine.ndarray(result, op.result.array)[...] = np.argwhere(machine.python(op.operands[0]))
        return [result]


class Search(WholeArrays):
    """`search sorted, key`: `np.searchsorted` for one key, with the attribute `side`."""

    schema = Schema(side=required(one_of("left", "right")))
    cost = 40

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return I64

    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        return [[op.operands[0].array.shape[0] if upper else ZERO]]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return [np.searchsorted(machine.python(op.operands[0]), operands[1], side=op.attrs["side"])]


MAP, ASSIGN, MATMUL, NONZERO, SEARCH = (
    Map("map"),
    Assign("assign"),
    Matmul("matmul"),
    Nonzero("nonzero"),
    Search("search"),
)
