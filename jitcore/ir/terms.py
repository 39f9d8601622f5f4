"""Scalars with Python's operators, for formulas that would be hard to read as calls to a builder."""

from __future__ import annotations

from collections.abc import Callable

from jitcore.ir import ops
from jitcore.ir.builder import Builder, Number
from jitcore.ir.types import ScalarType
from jitcore.ir.values import Value, const


class Term:
    """`x.cos()` and `x.less(y)` apply the op of that name. A Python number takes the type of the value beside it."""

    def __init__(self, b: Builder, value: Value) -> None:
        self.b, self.value = b, value

    @property
    def type(self) -> ScalarType:
        return self.value.scalar

    def like(self, number: float) -> Term:
        return Term(self.b, const(number, self.type))

    def apply(self, name: str, *others: Operand) -> Term:
        return Term(self.b, self.b.apply(name, self.value, *(x.value if isinstance(x, Term) else x for x in others)))

    def __getattr__(self, name: str) -> Callable[..., Term]:
        return lambda *others: self.apply(name, *others)

    def cast(self, type: ScalarType) -> Term:
        return Term(self.b, self.b.cast(self.value, type))

    def bitcast(self, type: ScalarType) -> Term:
        return Term(self.b, self.b.pure(ops.BITCAST, self.value, to=type.dtype.name, part=0))

    def branch(self, yes: Callable[[], Term], no: Callable[[], Term]) -> Term:
        """`yes() if self else no()`. Unlike with `select`, only the chosen side runs."""
        return Term(self.b, self.b.branch(self.value, lambda: [yes().value], lambda: [no().value])[0])

    def __neg__(self) -> Term:
        return self.apply("negative")

    def __add__(self, other: Operand) -> Term:
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> Term:
        return self.apply("subtract", other)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Term:
        return self.apply("multiply", other)

    def __truediv__(self, other: Operand) -> Term:
        return self.apply("divide", other)

    def __and__(self, other: Operand) -> Term:
        return self.apply("logical_and" if self.type.kind == "b" else "bitwise_and", other)

    def __or__(self, other: Operand) -> Term:
        return self.apply("logical_or" if self.type.kind == "b" else "bitwise_or", other)

    def __invert__(self) -> Term:
        return self.apply("logical_not" if self.type.kind == "b" else "invert")

    def __lt__(self, other: Operand) -> Term:
        return self.apply("less", other)

    def __le__(self, other: Operand) -> Term:
        return self.apply("less_equal", other)

    def __gt__(self, other: Operand) -> Term:
        return self.apply("greater", other)

    def __ge__(self, other: Operand) -> Term:
        return self.apply("greater_equal", other)

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth value while IR is built: use `select` or `branch`")


Operand = Term | Number
