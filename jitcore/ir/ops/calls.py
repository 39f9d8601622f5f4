"""Ops that talk to Python. The attribute `site` picks the entry of the program's site table that says how.

IR that is written by hand has no such table, so `site` is optional until code is emitted.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jitcore.ir.analysis.aliasing import Access, Alias
from jitcore.ir.attributes import BOOLEAN, INTEGER, STRING, Schema, one_of, required, tuple_of
from jitcore.ir.graph import Op
from jitcore.ir.ops.base import Effects, OpKind
from jitcore.ir.types import BOOL, ArrayType

if TYPE_CHECKING:
    from jitcore.ir.interpreter import Machine


class Check(OpKind):
    """`check condition, details...` raises the attribute `error` unless the condition holds.

    One that is `unordered` fails too seldom to keep the iterations of a loop in order for.
    """

    schema = Schema(site=INTEGER, error=STRING, unordered=BOOLEAN)
    effects = Effects.RAISES
    runs_on_device = runs_in_lanes = True

    def verify(self, op: Op) -> str | None:
        return None if op.operands[0].type is BOOL else "needs a bool"

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        if not operands[0]:
            raise machine.host.failure(op, operands[1:])
        return []


class Handover(OpKind):
    """Gives its operands to Python, which may read all of them."""

    schema = Schema(site=INTEGER)

    def accesses(self, op: Op) -> list[Access]:
        written = op.attrs.get("writes", ())
        return [Access(x, None, i in written) for i, x in enumerate(op.operands) if isinstance(x.type, ArrayType)]


class Call(Handover):
    """A library call, under the attribute `name`. `writes` lists the operands that it may change.

    Its results are new arrays, unless `views` is set. `outside` says that the caller could notice a second run.
    The results of an array are followed by whatever integers its type needs; `words` says where each is found.
    A `transfer` only moves values, "out" to Python or "in" from the caller's objects, and so cannot fail.
    """

    schema = Handover.schema.extended(
        name=required(STRING),
        words=tuple_of(INTEGER),
        writes=tuple_of(INTEGER),
        views=BOOLEAN,
        outside=BOOLEAN,
        transfer=one_of("in", "out"),
    )
    calls_library = True

    def alias_of(self, op: Op) -> Alias:
        return Alias.OPERANDS if op.attrs.get("views") else Alias.FRESH

    def is_observable(self, op: Op) -> bool:
        return bool(op.attrs.get("outside"))

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return machine.host.call(op, [machine.python(operand) for operand in op.operands])


class Return(Handover):
    """Leaves the function, from any depth."""

    hands_to_caller = True

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        machine.finish(op, [machine.python(operand) for operand in op.operands])


class Publish(Handover):
    """Notes a value for a place of the caller's. The last note for each `slot` is written back on every exit."""

    schema = Handover.schema.extended(slot=required(INTEGER))
    hands_to_caller = True

    def is_observable(self, op: Op) -> bool:
        return True

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        machine.published[op.attrs["slot"]] = op, [machine.python(operand) for operand in op.operands]
        return []


class Flush(OpKind):
    """Writes back all that has been published, now and not again."""

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        machine.write_back()
        return []


class Clock(OpKind):
    """`time.perf_counter_ns()`. Only the profiler adds it, after the last pass."""

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return [np.int64(time.perf_counter_ns())]


class CoarseClock(Clock):
    """The monotonic clock as of the last poll or call to Python. Reading it costs one load."""

    effects = Effects.READS | Effects.WRITES


CLOCK, COARSE_CLOCK, FLUSH = Clock("clock"), CoarseClock("coarse_clock"), Flush("flush")
CHECK, CALL, RETURN, PUBLISH = Check("check"), Call("call"), Return("return"), Publish("publish")
