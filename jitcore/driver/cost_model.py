"""Estimates the time that a trace saves over plain Python. It counts operations, and never reads a clock."""

from __future__ import annotations

import math
from dataclasses import dataclass

from jitcore.ir import ops
from jitcore.ir.graph import Op, Region
from jitcore.ir.location import Origin
from jitcore.ir.values import FALSE, Value, Var, const, static
from jitcore.runtime.random.site_matching import native_draw
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.tracer import Refused, TraceResult

# Nanoseconds that CPython and NumPy take, and compiled code does not:
SCALAR_OP = 50
STATEMENT = 30
ARRAY_OP = 700
DRAW = 200  # of one random number
ELEMENT = 0.5  # of an array that is fused away
# Nanoseconds that compiled code adds:
ENTRY = 1500  # to a region, and back
GUARD = 12
PYTHON_CALL = 700

UNKNOWN_COUNT = 200  # of iterations or elements
FEW = 2  # iterations, where a wrong guess would be paid for again and again

_WHOLE_ARRAYS = (ops.MAP, ops.ASSIGN, ops.FORALL, ops.MATMUL, ops.NONZERO, ops.SEARCH)


@dataclass(frozen=True)
class Estimate:
    gain: float
    per_iteration: float  # of the first loop
    overhead: float  # of each call


def estimate(traced: TraceResult, unknown_count: int = UNKNOWN_COUNT) -> Estimate:
    """Raises `Refused` if a loop spends more on calls to Python than its other work saves."""
    model = _Model(traced, unknown_count)
    gain = model.gain(traced.function.body, certain=True) + STATEMENT * traced.statements
    unfused = ELEMENT * model.largest  # one pass over the data remains
    overhead = ENTRY + GUARD * len(traced.guards)
    return Estimate(gain - unfused - overhead, model.per_iteration or 0, overhead)


class _Model:
    def __init__(self, traced: TraceResult, unknown_count: int) -> None:
        self.traced, self.unknown_count, self.largest = traced, unknown_count, 0
        self.per_iteration: float | None = None
        examples = zip(traced.function.body.args, traced.examples, strict=True)
        self.examples: dict[Var, Value] = {x: const(example) for x, example in examples if type(example) is int}

    def count(self, value: Value, unknown: int = UNKNOWN_COUNT) -> int:
        known = static(value.substitute(self.examples))
        return unknown if known is None else max(known, 0)

    def gain(self, region: Region, *, certain: bool) -> float:
        """Ops with one origin are one operation of the user's. A call under a condition is taken to be rare."""
        saved: dict[Origin, float] = {}
        total = 0.0
        for op in region.ops:
            origin, own = op.loc[0], 0.0
            if isinstance(op.kind, ops.Call) and self.is_native_draw(op):
                own = DRAW
            elif isinstance(op.kind, ops.Call):
                total -= PYTHON_CALL * certain
            elif op.kind is ops.IF:
                is_test = origin.op == "while"
                arms = [arm for arm in op.regions if arm.ops or not is_test]
                total += max((self.gain(arm, certain=certain and is_test) for arm in arms), default=0)
            elif op.kind in _WHOLE_ARRAYS or (op.kind.is_loop and all(x.loc[0] == origin for x in op.walk())):
                own = ARRAY_OP + ELEMENT * self.elements(op)
            elif op.kind.is_loop:
                total += self.loop(op, certain)
            elif op.kind is not ops.CHECK:
                own = SCALAR_OP
            saved[origin] = max(saved.get(origin, 0), own)
        return total + sum(saved.values())

    def is_native_draw(self, call: Op) -> bool:
        return "site" in call.attrs and native_draw(self.traced.sites[call.attrs["site"]]) is not None

    def elements(self, op: Op) -> int:
        """Those that it computes from others. Filling an array takes compiled code as long as NumPy."""
        nest = [inner for inner in op.walk() if inner.kind.is_loop]
        if not any(inner.kind is ops.LOAD for inner in op.walk()):
            return 0
        count = math.prod(self.count(n) for inner in nest[:2] for _, n in inner.kind.trip_counts(inner))
        self.largest = max(self.largest, count)
        return count

    def loop(self, op: Op, certain: bool) -> float:
        is_first, self.per_iteration = self.per_iteration is None, self.per_iteration or 0
        each = SCALAR_OP + self.gain(op.body, certain=True)
        self.per_iteration = each if is_first else self.per_iteration
        never_repeats = any(x.kind is ops.RETURN for x in op.body.ops) or op.body.yields[-1:] == [FALSE]
        trips = [self.count(n, self.unknown_count) for _, n in op.kind.trip_counts(op)] or [self.unknown_count]
        if each < 0 and not never_repeats:
            reason = Unsupported("a call to Python in each iteration of a loop that does little else", "use numbers")
            reason.origin = next((x.loc[0] for x in op.walk() if isinstance(x.kind, ops.Call)), op.loc[0])
            raise Refused(reason, self.traced.guards, [])
        return each * (1 if never_repeats else trips[0])
