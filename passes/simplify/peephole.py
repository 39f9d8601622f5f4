"""Algebraic rewrites that give the same bits for every input, and constant folding by way of the builder."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Function, Op, producer
from jitcore.ir.location import fuse
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.terms import Term
from jitcore.ir.types import BOOL, ScalarType
from jitcore.ir.values import Const, Value
from jitcore.passes.options import Options

_MARGIN_ULPS = 32  # well above the rounding errors of a sum of squares and of a modulus together


class Match:
    """What a rule sees. Each op that it looks into is added to the location of whatever it builds."""

    def __init__(self, b: Builder, type: ScalarType, options: Options) -> None:
        self.b, self.type, self.options = b, type, options

    def operands_of(self, value: Value, kind: str) -> Sequence[Value] | None:
        op = producer(value, ops.KINDS[kind])
        if op is not None:
            self.b.loc = fuse([op.loc, self.b.loc])
        return op.operands if op else None


Rule = Callable[..., Value | None]
_RULES: dict[ops.OpKind, list[Rule]] = defaultdict(list)


def rule(kind: str, *, commutes: bool = False) -> Callable[[Rule], None]:
    def register(function: Rule) -> None:
        _RULES[ops.KINDS[kind]] += [function, lambda m, x, y: function(m, y, x)] if commutes else [function]

    return register


def _is(value: Value, number: float) -> bool:
    return isinstance(value, Const) and value.scalar.kind != "c" and value.value == number


@rule("add", commutes=True)
def add_of_negation(m: Match, a: Value, negated: Value) -> Value | None:
    """a + (-y)  ->  a - y"""
    inner = m.operands_of(negated, "negative")
    return m.b.apply("subtract", a, inner[0]) if inner else None


@rule("negative")
def double_negation(m: Match, x: Value) -> Value | None:
    inner = m.operands_of(x, "negative")
    return inner[0] if inner else None


@rule("add", commutes=True)
def add_zero(m: Match, x: Value, zero: Value) -> Value | None:
    """Not for floats: -0.0 + 0.0 is 0.0."""
    return x if _is(zero, 0) and m.type.kind in "iu" else None


@rule("multiply", commutes=True)
def multiply_by_unit(m: Match, x: Value, factor: Value) -> Value | None:
    """x * 1  ->  x, and for integers x * 0  ->  0"""
    return x if _is(factor, 1) else factor if _is(factor, 0) and m.type.kind in "iu" else None


@rule("divide")
def divide_by_constant(m: Match, x: Value, divisor: Value) -> Value | None:
    """A power of two has an exact reciprocal. Any other needs `fastmath`."""
    if isinstance(divisor, Const) and m.type.kind == "f" and 2**-14 <= abs(divisor.value) <= 2**14:
        exact = abs(math.frexp(divisor.value)[0]) == 0.5
        return m.b.apply("multiply", x, 1 / divisor.value) if exact or m.options.fastmath else None
    return None


@rule("power")
def small_power(m: Match, x: Value, exponent: Value) -> Value | None:
    return x if _is(exponent, 1) else m.b.apply("multiply", x, x) if _is(exponent, 2) else None


@rule("cast")
def cast_of_widening(m: Match, x: Value) -> Value | None:
    """A cast that loses nothing need not be made on the way to another."""
    inner = m.operands_of(x, "cast")
    if inner is None:
        return None
    source, middle = inner[0].scalar, x.scalar
    same_family = source is BOOL or source.kind == middle.kind or source.kind + middle.kind == "ui"
    return m.b.cast(inner[0], m.type) if same_family and np.can_cast(source.dtype, middle.dtype) else None


@rule("select")
def select_of_extreme(m: Match, condition: Value, yes: Value, no: Value) -> Value | None:
    """x if x > y else y  ->  maximum(x, y), for integers"""
    for name, in_order, crossed in (("greater", "maximum", "minimum"), ("less", "minimum", "maximum")):
        if m.type.kind in "iu" and (compared := m.operands_of(condition, name)) and {yes, no} == set(compared):
            return m.b.apply(in_order if yes == compared[0] else crossed, yes, no)
    return None


def compare_modulus(name: str, m: Match, modulus: Value, limit: Value) -> Value | None:
    """abs(z) < c  ->  re*re + im*im < c*c, which needs no root, except where rounding or a NaN could decide it"""
    inner, b = m.operands_of(modulus, "absolute"), m.b
    if not (inner and inner[0].scalar.kind == "c" and isinstance(limit, Const) and 2**-30 <= limit.value <= 2**30):
        return None
    real, imag = (Term(b, b.pure(part, inner[0])) for part in (ops.REAL, ops.IMAG))
    excess = real * real + imag * imag - limit.value**2
    is_clear: Term = excess.absolute() > limit.value**2 * _MARGIN_ULPS * float(np.finfo(modulus.scalar.dtype).eps)

    return is_clear.branch(lambda: excess.apply(name, 0), lambda: real.hypot(imag).apply(name, limit)).value


for _name in ("less", "less_equal", "greater", "greater_equal"):
    rule(_name)(functools.partial(compare_modulus, _name))


def peephole(function: Function, options: Options) -> Function:
    """Fold constants, decide what the ranges of integers decide, and apply the rules above."""
    return _Peephole(options).run(function)


class _Peephole(Rewriter):
    proves_again = True

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options

    def visit(self, op: Op) -> Sequence[Value]:
        operands = self.values(op.operands)
        for apply in _RULES.get(op.kind, ()):
            replacement = apply(Match(self.b, op.result.scalar, self.options), *operands)
            self.b.loc = op.loc
            if replacement is not None:
                return [replacement]
        return self.copy(op, operands)
