"""Calls to a numerical library that involve no Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jitcore.ir.analysis.aliasing import Access
from jitcore.ir.attributes import INTEGER, STRING, Schema, required, tuple_of
from jitcore.ir.graph import Op
from jitcore.ir.ops.base import Effects, OpKind
from jitcore.ir.types import ArrayType

if TYPE_CHECKING:
    from jitcore.ir.interpreter import Machine


class Lapack(OpKind):
    """`lapack arrays..., integers...` runs the routine `name`, which has the signature of a gufunc's inner loop.

    The first `stack` axes of every array are contiguous, and number the matrices. `writes` lists those that change.
    A routine may fail, and shows that in those arrays. The program then makes the library call that it stands for.
    The routine "fft" is no part of LAPACK, and does not fail. It transforms rows in place, forwards or backwards.
    """

    schema = Schema(name=required(STRING), stack=required(INTEGER), writes=required(tuple_of(INTEGER)))
    effects = Effects.READS | Effects.WRITES | Effects.RAISES
    keeps_operands = False
    needs_calling_thread = True

    def accesses(self, op: Op) -> list[Access]:
        arrays = (x for x in op.operands if isinstance(x.type, ArrayType))
        return [Access(x, None, k in op.attrs["writes"]) for k, x in enumerate(arrays)]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        """Here it fails if it can, which leaves the meaning to that library call."""
        if op.attrs["name"] == "fft":
            rows = machine.ndarray(operands[0], op.operands[0].array)
            rows[...] = np.fft.ifft(rows, norm="forward") if operands[2] else np.fft.fft(rows)
            return []
        for k in op.attrs["writes"]:
            written = machine.ndarray(operands[k], op.operands[k].array)
            written[...] = -1 if written.dtype.kind == "i" else np.nan
        return []


LAPACK = Lapack("lapack")
