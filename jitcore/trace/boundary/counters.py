"""Finds the overflow tests of counters, which no program lives to fail.

An int that starts within 2**62 of zero, and only ever moves by a few at a time, needs 2**59 steps to leave 64 bits.
Each step waits for the last, so that takes years.
"""

from __future__ import annotations

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.ops.control import Flow
from jitcore.ir.values import Value, Var

MAX_START, MAX_STEP = 2**62, 8


def tests_a_counter(condition: Value) -> bool:
    test = condition.owner if isinstance(condition, Var) else None
    if test is None or test.kind is not ops.EXACT or test.attrs["of"] == "mul":
        return False
    pending, seen = [_stepped(*test.operands)], set[Value]()
    while pending:
        if (value := pending.pop()) is None:
            return False
        if value not in seen and not _is_within(value, MAX_START):
            seen.add(value)
            pending += _predecessors(value)
    return True


def _is_within(value: Value, bound: int) -> bool:
    return max(map(abs, interval(value))) <= bound


def _stepped(x: Value, y: Value) -> Value | None:
    """The term of a sum that the other, small one merely steps, or None if neither is small."""
    return x if _is_within(y, MAX_STEP) else y if _is_within(x, MAX_STEP) else None


def _predecessors(value: Value) -> list[Value | None]:
    """The values that this one may have been stepped from, up to its sign. None stands for an unknown value."""
    if not isinstance(value, Var):
        terms = (term for variable in value.variables() for term in (variable, -variable))
        return [next((term.variables()[0] for term in terms if _is_within(value - term, MAX_STEP)), None)]
    op = value.owner
    if op is None:
        return [None]
    if isinstance(op.kind, Flow) and op.kind is not ops.FORALL:
        joined = op.results if value in op.results else op.kind.carried(op)
        return list(op.kind.sources(op, joined.index(value))) if value in joined else [None]
    if choices := op.kind.choices(op):
        return list(choices)
    return [_stepped(*op.operands) if op.kind.name in ("add", "subtract") else None]
