"""Integer division by a number that a loop does not change becomes a multiplication, which vectors can do.

The method is that of Granlund and Montgomery, "Division by Invariant Integers using Multiplication" (1994).
"""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.elementwise import Division
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import I64, scalar_type
from jitcore.ir.values import EXTENT, Const, Value, Var
from jitcore.passes.analysis.loops import defined_in, is_free_of, outermost, trip_count
from jitcore.passes.options import Options

_LEAST_TRIPS = 32  # finding the multiplier costs about as much as this many divisions


def multiply_to_divide(function: Function, options: Options) -> Function:
    """Runs after the passes that reason about quotients. LLVM does the same for most constant divisors."""
    nests = outermost(function.body, lambda op: op.kind is ops.FORALL)
    chosen = {op: found for op in nests if (found := _invariant_divisions(op))}
    return _Multiplier(chosen).run(function)


def _invariant_divisions(loop: Op) -> list[Op]:
    is_long = interval(trip_count(loop))[1] >= _LEAST_TRIPS
    repeated = [loop] if is_long else outermost(loop.body, lambda op: op.kind.is_loop)
    found = [
        op
        for nest in repeated
        for op in nest.body.walk()
        if isinstance(op.kind, Division) and op.result.scalar.kind in "iu"
        if not _is_left_to_llvm(*op.operands)
    ]
    if not found:
        return []
    inside = defined_in(loop)
    return [op for op in found if is_free_of(op.operands[1], inside)]


def _is_left_to_llvm(x: Value, divisor: Value) -> bool:
    """It multiplies numbers of 64 bits one lane at a time. Quotients of indices are for later passes to see."""
    if not isinstance(divisor, Const):
        return False
    is_index = x.type is I64 and max(map(abs, interval(x))) <= EXTENT[1]
    return x.scalar.dtype.itemsize < 8 or is_index or abs(divisor.value).bit_count() <= 1


class _Divisor:
    """Building one does the work that depends on the divisor alone."""

    def __init__(self, b: Builder, value: Value) -> None:
        self.b, self.value = b, value
        self.unsigned = scalar_type(f"u{max(value.scalar.dtype.itemsize, 2)}")  # x86 cannot multiply or shift bytes
        is_negative, widened = b.apply("less", value, 0), b.cast(value, self.unsigned)
        self.sign, self.nonzero = self.mask(is_negative), self.mask(b.apply("not_equal", value, 0))
        self.least_unflipped = b.cast(is_negative, value.scalar)
        magnitude = b.apply("maximum", b.select(is_negative, b.apply("negative", widened), widened), 1)
        bits = b.apply("bit_length", b.apply("subtract", magnitude, 1))
        self.multiplier = b.apply("division_multiplier", magnitude)
        self.first_shift = b.apply("minimum", bits, 1)
        self.second_shift = b.apply("subtract", bits, self.first_shift)

    def mask(self, condition: Value) -> Value:
        return self.b.apply("negative", self.b.cast(condition, self.unsigned))

    def unsigned_quotient(self, x: Value) -> Value:
        b = self.b
        high = b.apply("multiply_high", x, self.multiplier)
        half = b.apply("right_shift", b.apply("subtract", x, high), self.first_shift)
        return b.apply("right_shift", b.apply("add", half, high), self.second_shift)

    def quotient(self, x: Value) -> Value:
        """For a positive d, x // d is ~(~x // d). For a negative one it is -x // -d, and -x is ~(x - 1)."""
        b, widened = self.b, self.b.cast(x, self.unsigned)
        if x.scalar.kind == "u":
            return self.unsigned_quotient(widened)
        flip = self.mask(b.apply("less", x, self.least_unflipped))
        quotient = self.unsigned_quotient(b.apply("bitwise_xor", b.apply("add", widened, self.sign), flip))
        return b.apply("bitwise_xor", quotient, b.apply("bitwise_xor", flip, self.sign))

    def apply(self, name: str, x: Value) -> Value:
        b, result = self.b, self.quotient(x)
        if name == "remainder":
            taken = b.apply("multiply", result, b.cast(self.value, self.unsigned))
            result = b.apply("subtract", b.cast(x, self.unsigned), taken)
        return b.cast(b.apply("bitwise_and", result, self.nonzero), x.scalar)  # dividing by zero gives zero


class _Multiplier(Replacer[list[Op]]):
    def __init__(self, chosen: dict[Op, list[Op]]) -> None:
        super().__init__(chosen)
        self.divisors: dict[Op, _Divisor] = {}

    def replace(self, loop: Op, divisions: list[Op]) -> Sequence[Value]:
        self.divisors |= {op: _Divisor(self.b, self.value(op.operands[1])) for op in divisions}
        return self.copy(loop)

    def visit(self, op: Op) -> Sequence[Value]:
        if op not in self.divisors:
            return super().visit(op)
        result = self.divisors[op].apply(op.kind.name, self.value(op.operands[0]))
        if isinstance(result, Var) and result.type is I64:
            result.declared = interval(op.result)
        return [result]
