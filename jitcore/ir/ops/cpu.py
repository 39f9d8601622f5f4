"""Ops that only the CPU's late passes make, for what its code generator does with constant tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jitcore.ir.analysis.aliasing import Access
from jitcore.ir.attributes import INTEGER, Schema, required, tuple_of
from jitcore.ir.graph import Op
from jitcore.ir.ops.base import Effects, OpKind
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.types import BOOL, I64, ScalarType, scalar_type
from jitcore.ir.values import ONE, Value

if TYPE_CHECKING:
    from jitcore.ir.interpreter import Machine


class SetPositions(OpKind):
    """`set_positions mask, first, length, out` gives how many of `length` elements from `first` on are set.

    It lists them in `out`, as distances from `first`, and may write anything to the `SPARE` elements after those.
    """

    POSITION = scalar_type("uint16")
    SPARE = 8

    effects = Effects.READS | Effects.WRITES
    keeps_operands = False
    cost = 500

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return I64

    def verify(self, op: Op) -> str | None:
        layouts = [(x.array.element, x.array.strides) for x in op.operands[::3]]
        fits = layouts == [(BOOL, (ONE,)), (self.POSITION, (ONE,))]
        return None if fits else "needs contiguous vectors of bool and of u16"

    def accesses(self, op: Op) -> list[Access]:
        return [Access(op.operands[0], None, writes=False), Access(op.operands[3], None, writes=True)]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        (mask, out), (first, length) = map(machine.python, op.operands[::3]), operands[1:3]
        positions = np.flatnonzero(mask[first : first + length])
        out[: len(positions)] = positions
        return [np.int64(len(positions))]


class Lookup(Pure):
    """The entry of the attribute `table` that the low bits of an integer number."""

    schema = Schema(table=required(tuple_of(INTEGER)))
    cost = 5

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return I64

    def verify(self, op: Op) -> str | None:
        fits = op.operands[0].type is I64 and len(op.attrs["table"]).bit_count() == 1
        return None if fits else "needs an i64, and a table whose length is a power of two"

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        return attrs["table"][operands[0] % len(attrs["table"])]


SET_POSITIONS, LOOKUP = SetPositions("set_positions"), Lookup("lookup")
