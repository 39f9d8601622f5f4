"""Scalar ops that are not ufuncs: the parts of complex numbers, a step of a product, and the tests behind checks."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jitcore.ir.analysis.aliasing import Alias
from jitcore.ir.analysis.ranges import Bounds, fits_int64
from jitcore.ir.attributes import INTEGER, Schema, one_of, required
from jitcore.ir.graph import Op, producer
from jitcore.ir.ops.base import Effects, OpKind
from jitcore.ir.ops.elementwise import Cast, Ordering, Pure, implied_by
from jitcore.ir.types import BOOL, I64, ScalarType, scalar_type
from jitcore.ir.values import INT64, TRUE, Value, Var, const
from jitcore.utils.machine import MAX_THREADS

if TYPE_CHECKING:
    from jitcore.ir.builder import Builder
    from jitcore.ir.interpreter import Machine


class MakeComplex(Pure):
    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return scalar_type(np.result_type(operands[0].scalar.dtype, np.complex64))

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        return complex(*operands)


class ComplexPart(Pure):
    """real and imag."""

    cost = 0

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return scalar_type(np.finfo(operands[0].scalar.dtype).dtype)

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        return getattr(operands[0], self.name)

    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        whole = producer(operands[0], COMPLEX)
        return whole.operands[self.name == "imag"] if whole else None


class Bitcast(Pure):
    """The bytes of its operands, in the order of memory, as an array of the real type `to`: gives element `part`.

    It joins the pieces of a number that is not aligned, or splits one. Scalar code moves them all at once.
    """

    schema = Cast.schema.extended(part=required(INTEGER))
    cost = 0

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return scalar_type(attrs["to"])

    def verify(self, op: Op) -> str | None:
        old, new = op.operands[0].scalar, op.result.scalar
        total = old.dtype.itemsize * len(op.operands)
        is_real = {old.kind, new.kind} <= set("iuf") and all(x.type is old for x in op.operands)
        fits = total in (1, 2, 4, 8) and 0 <= op.attrs["part"] < total // new.dtype.itemsize
        return None if is_real and fits else "needs real operands of one type, of at most 8 bytes, that hold the part"

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        return np.array(operands).view(attrs["to"])[attrs["part"]]

    def fold(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        """A constant does not keep the bits of a NaN, so none is made."""
        whole = self.joined(operands)
        return whole if whole is not None and whole.scalar.dtype == attrs["to"] else None

    def joined(self, pieces: Sequence[Value]) -> Value | None:
        """The value that was split into just these pieces."""
        splits = [op for k, x in enumerate(pieces) if (op := producer(x, self)) and op.attrs["part"] == k]
        if len(splits) < len(pieces) or any(op.operands != splits[0].operands[:1] for op in splits):
            return None
        (whole,) = splits[0].operands
        return whole if whole.scalar.dtype.itemsize == sum(x.scalar.dtype.itemsize for x in pieces) else None


class MultiplyAdd(Pure):
    """x * y + z on real floats, rounded once or twice as the processor prefers. Only for sums of products."""

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return operands[0].scalar

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        return operands[0] * operands[1] + operands[2]


class Predicate(Pure):
    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return BOOL


class Within(Predicate):
    """0 <= x < n, for an n that is not negative: one unsigned comparison."""

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        return 0 <= operands[0] < operands[1]

    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        x, n = operands
        return TRUE if b.facts.at_most(x + 1, n) and b.facts.nonnegative(x) else None

    def implied(self, op: Op, truth: bool) -> list[Value]:
        x, n = op.operands
        return [x, n - x - 1] if truth else []


class Exact(Predicate):
    """Whether the operation `of`, applied to two 64-bit integers, does not overflow."""

    schema = Schema(of=required(one_of("add", "sub", "mul")))

    @staticmethod
    def outcome(operands: Sequence[Any], attrs: dict[str, Any]) -> Any:
        return getattr(operator, attrs["of"])(*operands)

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        return INT64[0] <= self.outcome([int(x) for x in operands], attrs) <= INT64[1]

    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        result = self.outcome(operands, attrs)
        fits = fits_int64(result) or (b.facts.nonnegative(INT64[1] - result) and b.facts.nonnegative(result - INT64[0]))
        return TRUE if fits else None


class Likely(Predicate):
    """A branch hint: the operand is false only near the ends of a loop, as where an index wraps around."""

    cost = 0

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        return operands[0]

    def implied(self, op: Op, truth: bool) -> list[Value]:
        return implied_by(op.operands[0], truth)


class Usually(Pure):
    """`usually x, guess` is the integer x. Cost models take it to be about `guess`, which may be known much earlier."""

    cost = 0

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return I64

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        return operands[0]

    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        return [op.operands[:1]]


class ThreadCount(OpKind):
    """How many threads may share a loop. It may decide how work is divided, but never what is computed."""

    effects = Effects.NONE

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return I64

    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        return [[const(MAX_THREADS if upper else 1)]]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return [np.int64(3)]  # as good as any, and divides few extents


class Undefined(OpKind):
    """An array or object that is never used, for the path of a join on which a variable holds none."""

    effects = Effects.NONE
    alias = Alias.FRESH
    cost = 0
    is_undefined = True
    gives_reference = False

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return [None]


def margins_of(condition: Value) -> list[Value]:
    """The index expressions that are all non-negative exactly when an integer comparison holds."""
    test = condition.owner if isinstance(condition, Var) else None
    return test.kind.implied(test, True) if test and isinstance(test.kind, Within | Ordering) else []


COMPLEX, REAL, IMAG = MakeComplex("complex"), ComplexPart("real"), ComplexPart("imag")
WITHIN, EXACT, LIKELY = Within("within"), Exact("exact"), Likely("likely")
BITCAST, MULTIPLY_ADD = Bitcast("bitcast"), MultiplyAdd("multiply_add")
USUALLY, THREAD_COUNT, UNDEFINED = Usually("usually"), ThreadCount("thread_count"), Undefined("undefined")
