"""Calls to a numerical library that involve no Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jitcore.ir.analysis.aliasing import Access
from jitcore.ir.attributes import BOOLEAN, INTEGER, STRING, Schema, required, tuple_of
from jitcore.ir.graph import Op
from jitcore.ir.ops.base import Effects, OpKind
from jitcore.ir.types import I64, ArrayType
from jitcore.ir.values import ONE, Value, dense, product
from jitcore.utils.gufuncs import POCKETFFT, gufunc

if TYPE_CHECKING:
    from jitcore.ir.interpreter import Machine


class Lapack(OpKind):
    """`lapack arrays..., integers...` runs the routine `name`, which has the signature of a gufunc's inner loop.

    The first `stack` axes of every array are contiguous, and number the matrices. `writes` lists those that change.
    A routine may fail, and shows that in those arrays. The program then makes the library call that it stands for.
    Fourier transforms come the same way, and do not fail. "fft" transforms rows in place, forwards or backwards, and
    those that start with "pocketfft_" are the gufuncs beneath `numpy.fft`.
    """

    schema = Schema(name=required(STRING), stack=required(INTEGER), writes=required(tuple_of(INTEGER)))
    effects = Effects.READS | Effects.WRITES | Effects.RAISES
    keeps_operands = False
    needs_calling_thread = calls_library = has_device_library = True

    def accesses(self, op: Op) -> list[Access]:
        arrays = (x for x in op.operands if isinstance(x.type, ArrayType))
        return [Access(x, None, k in op.attrs["writes"]) for k, x in enumerate(arrays)]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        """Here it fails if it can, which leaves the meaning to that library call."""
        if op.attrs["name"] == "fft":
            rows = machine.ndarray(operands[0], op.operands[0].array)
            rows[...] = np.fft.ifft(rows, norm="forward") if operands[2] else np.fft.fft(rows)
            return []
        if op.attrs["name"].startswith(POCKETFFT) and (transform := gufunc(op.attrs["name"])):
            rows, factor, out = (
                machine.ndarray(x, value.array) for x, value in zip(operands, op.operands[:3], strict=False)
            )
            transform(rows, factor, out=out)
            return []
        for k in op.attrs["writes"]:
            written = machine.ndarray(operands[k], op.operands[k].array)
            written[...] = -1 if written.dtype.kind == "i" else np.nan
        return []


class SortInPlace(OpKind):
    """`sort_in_place values` sorts a vector by NumPy's own routine. Any thread may run it.

    `sort_in_place values, positions` sorts the positions by the values at them, and leaves those as they are.
    """

    schema = Schema(stable=BOOLEAN)
    effects = Effects.READS | Effects.WRITES
    keeps_operands = False
    cost = 40

    def verify(self, op: Op) -> str | None:
        values, *positions = (x.array for x in op.operands)
        fits = all(x.element is I64 and x.shape == values.shape for x in positions)
        return None if fits and all(x.strides == (ONE,) for x in (values, *positions)) else "needs contiguous vectors"

    def cost_units(self, op: Op) -> Value:
        return op.operands[0].array.shape[0]

    def accesses(self, op: Op) -> list[Access]:
        return [*(Access(x, None, writes=False) for x in op.operands), Access(op.operands[-1], None, writes=True)]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        values, *positions = (machine.ndarray(x, value.array) for x, value in zip(operands, op.operands, strict=True))
        if positions:
            positions[0][:] = positions[0][np.argsort(values[positions[0]], stable=op.attrs.get("stable"))]
        else:
            values.sort(stable=op.attrs.get("stable"))
        return []


class PartitionInPlace(OpKind):
    """`partition_in_place kth, values` partitions a dense array along `axis` by NumPy's own routine, under the GIL.

    `partition_in_place kth, values, positions` stores the positions instead, which are laid out as the values are.
    """

    schema = Schema(axis=required(INTEGER))
    effects = Effects.READS | Effects.WRITES | Effects.RAISES
    keeps_operands = False
    needs_calling_thread = True
    cost = 10

    def verify(self, op: Op) -> str | None:
        values, *positions = (x.array for x in op.operands[1:])
        wanted = [dense(element, values.shape, values.order) for element in (values.element, I64)]
        return None if [values, *positions] == wanted[: 1 + len(positions)] else "needs dense arrays of one layout"

    def cost_units(self, op: Op) -> Value:
        return product(op.operands[1].array.shape)

    def accesses(self, op: Op) -> list[Access]:
        return [Access(op.operands[1], None, writes=False), Access(op.operands[-1], None, writes=True)]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        values, *positions = (machine.ndarray(x, y.array) for x, y in zip(operands[1:], op.operands[1:], strict=True))
        if positions:
            positions[0][...] = values.argpartition(operands[0], op.attrs["axis"])
        else:
            values.partition(operands[0], op.attrs["axis"])
        return []


LAPACK, SORT_IN_PLACE = Lapack("lapack"), SortInPlace("sort_in_place")
PARTITION_IN_PLACE = PartitionInPlace("partition_in_place")
