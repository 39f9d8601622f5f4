"""SSA values: variables, constants and index expressions.

Constants and index expressions belong to no op, like LLVM's constant expressions. An index expression is a
polynomial over 64-bit variables, kept in a normal form so that equal polynomials compare equal. It stands for
the mathematical value: whoever builds one from the user's integers must have ruled out overflow.
"""

from __future__ import annotations

import itertools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jitcore.ir.types import BOOL, I64, ArrayType, ScalarType, Type

if TYPE_CHECKING:
    from jitcore.ir.graph import Op

Interval = tuple[int, int]  # both ends included
INT64: Interval = (-(2**63), 2**63 - 1)
EXTENT: Interval = (0, 2**48)  # the entry point and the allocator refuse anything longer

Monomial = tuple["Var", ...]
Terms = Mapping[Monomial, int]


class Value:
    """`+`, `-` and `*` are for 64-bit integers, and build index expressions."""

    __slots__ = ()
    type: Type

    @property
    def scalar(self) -> ScalarType:
        assert isinstance(self.type, ScalarType), f"expected a scalar, not {self.type}"
        return self.type

    @property
    def array(self) -> ArrayType:
        assert isinstance(self.type, ArrayType), f"expected an array, not {self.type}"
        return self.type

    def terms(self) -> Terms:
        raise NotImplementedError

    def variables(self) -> tuple[Var, ...]:
        raise NotImplementedError

    def substitute(self, mapping: Mapping[Var, Value]) -> Value:
        raise NotImplementedError

    def split(self, variable: Var) -> tuple[Value, Value] | None:
        """(a, b) such that this is `a * variable + b`, or None where it is not linear in the variable."""
        return (ONE, ZERO) if self is variable else (ZERO, self)

    def slope(self, variable: Var) -> Value | None:
        """The `a` of `split`."""
        parts = self.split(variable)
        return parts[0] if parts else None

    def static_slope(self, variable: Var) -> int | None:
        """The slope, if it is known now. This builds no polynomials."""
        terms = self.terms()
        for monomial in terms:
            if len(monomial) > 1 and variable in monomial:
                return None
        return terms.get((variable,), 0)

    def __add__(self, other: Value | int) -> Value:
        return self._plus(other, 1)

    def __sub__(self, other: Value | int) -> Value:
        return self._plus(other, -1)

    def _plus(self, other: Value | int, sign: int) -> Value:
        if type(other) is Const:
            other = other.value
        if isinstance(other, int):
            if type(self) is Const:
                return _INTEGERS[self.value + sign * other]
            if not other:
                return self
            terms = dict(self.terms())
            terms[()] = terms.get((), 0) + sign * other
        elif self is ZERO and sign == 1 and other.type is I64:
            return other
        else:
            terms = dict(self.terms())
            _accumulate(terms, other, sign)
        return polynomial(terms)

    def __mul__(self, other: Value | int) -> Value:
        if type(other) is Const:
            other = other.value
        if isinstance(other, int):
            if other == 1:
                return self
            if type(self) is Const:
                return _INTEGERS[self.value * other]
            return polynomial({m: c * other for m, c in self.terms().items()})
        if type(self) is Const and other.type is I64:
            return other * self
        terms: dict[Monomial, int] = {}
        for (left, a), (right, b) in itertools.product(self.terms().items(), other.terms().items()):
            monomial = tuple(sorted(left + right, key=age)) if left and right else left + right
            terms[monomial] = terms.get(monomial, 0) + a * b
        return polynomial(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: int) -> Value:
        return self * -1 + other

    def __neg__(self) -> Value:
        return self * -1


class Var(Value):
    """A parameter, a region's argument or an op's result."""

    __slots__ = ("declared", "id", "interval", "owner", "type")
    _ids = itertools.count()

    def __init__(self, type: Type, owner: Op | None = None, declared: Interval | None = None) -> None:
        self.type = type
        self.owner = owner  # the op that has this as a result or as an argument of a region
        self.declared = declared  # a range that the definition alone does not show
        self.interval: Interval | None = None  # cached by `ranges.interval`
        self.id = next(Var._ids)

    def __repr__(self) -> str:
        return f"%v{self.id}"

    def terms(self) -> Terms:
        return {(self,): 1}

    def variables(self) -> tuple[Var, ...]:
        return (self,)

    def substitute(self, mapping: Mapping[Var, Value]) -> Value:
        return mapping.get(self, self)


class Const(Value):
    """Equal constants are one object, so comparing and hashing them runs no Python. Build one with `const`."""

    __slots__ = ("__weakref__", "type", "value")

    def __init__(self, value: Any, type: ScalarType) -> None:
        self.type = type
        self.value = value

    def __repr__(self) -> str:
        return repr(self.value)

    def terms(self) -> Terms:
        return {(): self.value}

    def variables(self) -> tuple[Var, ...]:
        return ()

    def substitute(self, mapping: Mapping[Var, Value]) -> Value:
        return self


_CONSTANTS: weakref.WeakValueDictionary[tuple[ScalarType, Any], Const] = weakref.WeakValueDictionary()


def _interned(value: Any, type: ScalarType) -> Const:
    # As text, NaN equals NaN and 0.0 differs from -0.0.
    key = type, (repr(value), math.copysign(1, value.real)) if type.kind in "fc" else value
    return _CONSTANTS.get(key) or _CONSTANTS.setdefault(key, Const(value, type))


class _Integers(dict[int, Const]):
    """The latest constants of type i64, kept alive since index arithmetic makes the same ones again and again."""

    def __missing__(self, value: int) -> Const:
        if len(self) >= _KEPT:
            self.clear()
        found = self[value] = _interned(int(value), I64)
        return found


_KEPT = 1 << 14
_INTEGERS = _Integers()


class Index(Value):
    """A polynomial that is neither a constant nor a lone variable. Build one with the operators."""

    __slots__ = ("_terms", "_variables")
    type = I64

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._variables: tuple[Var, ...] | None = None  # most polynomials are steps on the way to another

    def __repr__(self) -> str:
        return self.format(repr)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self._terms == other._terms

    def __hash__(self) -> int:
        return hash(frozenset(self._terms.items()))

    def terms(self) -> Terms:
        return self._terms

    def variables(self) -> tuple[Var, ...]:
        if self._variables is None:
            self._variables = tuple(dict.fromkeys(itertools.chain.from_iterable(self._terms)))
        return self._variables

    def split(self, variable: Var) -> tuple[Value, Value] | None:
        slope: dict[Monomial, int] = {}
        rest: dict[Monomial, int] = {}
        for monomial, coefficient in self._terms.items():
            if variable not in monomial:
                rest[monomial] = coefficient
            elif len(monomial) == 1:
                slope[()] = coefficient
            elif monomial.count(variable) == 1:
                at = monomial.index(variable)
                slope[monomial[:at] + monomial[at + 1 :]] = coefficient
            else:
                return None
        return (polynomial(slope), polynomial(rest)) if slope else (ZERO, self)

    def sorted_terms(self) -> list[tuple[Monomial, int]]:
        """Oldest variables first, so that the terms of outer loops come before those of inner ones."""
        return sorted(self._terms.items(), key=lambda term: [v.id for v in reversed(term[0])] or [math.inf])

    def substitute(self, mapping: Mapping[Var, Value]) -> Value:
        if mapping.keys().isdisjoint(itertools.chain.from_iterable(self._terms)):
            return self
        terms: dict[Monomial, int] = {}
        for monomial, coefficient in self._terms.items():
            factor = mapping.get(monomial[0], monomial[0]) if monomial else ONE
            if len(monomial) > 1:
                factor = product(mapping.get(variable, variable) for variable in monomial)
            _accumulate(terms, factor, coefficient)
        return polynomial(terms)

    def format(self, name: Callable[[Var], str]) -> str:
        text = ""
        for monomial, coefficient in self.sorted_terms():
            factors = [str(abs(coefficient))] * (abs(coefficient) != 1 or not monomial) + [*map(name, monomial)]
            text += (" - " if coefficient < 0 else " + ") + "*".join(factors)
        return text[3:] if text[1] == "+" else "-" + text[3:]


# Greater for a younger variable. A definition is younger than everything that it uses.
age: Callable[[Var], int] = operator.attrgetter("id")


def _accumulate(terms: dict[Monomial, int], value: Value, scale: int) -> None:
    """`terms += scale * value`, without a polynomial for each step."""
    if type(value) is Var:
        monomial: Monomial = (value,)
        terms[monomial] = terms.get(monomial, 0) + scale
    elif type(value) is Const:
        if value is not ZERO:
            terms[()] = terms.get((), 0) + scale * value.value
    else:
        for monomial, coefficient in value.terms().items():
            terms[monomial] = terms.get(monomial, 0) + scale * coefficient


def polynomial(terms: Terms) -> Value:
    if 0 in terms.values():
        terms = {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}
    if len(terms) > 1:
        return Index(terms)
    if not terms:
        return ZERO
    ((monomial, coefficient),) = terms.items()
    if not monomial:
        return _INTEGERS[coefficient]
    return monomial[0] if coefficient == 1 and len(monomial) == 1 else Index(terms)


def multiply_add(a: Value, b: Value, c: Value) -> Value:
    """`a * b + c`, without a polynomial for the product where `a` is a constant."""
    if type(a) is not Const:
        return a * b + c
    terms = dict(c.terms())
    _accumulate(terms, b, a.value)
    return polynomial(terms)


def const(value: Any, type: ScalarType = I64) -> Const:
    """A constant, rounded to `type`."""
    if type is I64:
        return _INTEGERS[int(value)]
    if type is BOOL:
        return _interned(bool(value), type)
    with np.errstate(all="ignore"):
        return _interned(type.dtype.type(value).item(), type)


def as_value(value: Value | int) -> Value:
    return value if isinstance(value, Value) else _INTEGERS[int(value)]


def static(value: Value) -> int | None:
    """The value of an integer that is known now."""
    return int(value.value) if isinstance(value, Const) else None


def product(factors: Iterable[Value]) -> Value:
    result: Value | None = None
    for factor in factors:
        result = factor if result is None else result * factor
    return ONE if result is None else result


def is_multiple(value: Value, factor: int) -> bool:
    """Whether that shows term by term."""
    return all(coefficient % factor == 0 for coefficient in value.terms().values())


def exact_quotient(total: Value, part: Value) -> Value | None:
    """The index expression that gives `total` when multiplied by `part`, where that shows term by term."""
    if len(part.terms()) != 1 or part == ZERO:
        return None
    ((factors, scale),) = part.terms().items()
    terms = {}
    for monomial, coefficient in total.terms().items():
        rest = list(monomial)
        for factor in factors:
            if factor in rest:
                rest.remove(factor)
        terms[tuple(rest)] = coefficient // scale
    return polynomial(terms) if polynomial(terms) * part == total else None


def dot(left: Iterable[Value], right: Iterable[Value]) -> Value:
    terms: dict[Monomial, int] = {}
    for a, b in zip(left, right, strict=True):
        if type(b) is Const:
            _accumulate(terms, a, b.value)
        else:
            _accumulate(terms, a * b, 1)
    return polynomial(terms)


def dense(element: ScalarType, shape: Sequence[Value], order: Sequence[int] | None = None) -> ArrayType:
    """The type of a contiguous array, in C order unless another is given."""
    order = tuple(range(len(shape)) if order is None else order)
    strides: list[Value] = [ONE] * len(shape)
    step: Value = ONE
    for axis in reversed(order):
        strides[axis] = step
        step = step * shape[axis]
    return ArrayType(element, tuple(shape), tuple(strides), order)


def byte_size(type: ArrayType) -> Value:
    """Of all the array's elements together."""
    return product(type.shape) * type.element.dtype.itemsize


def is_dense(type: ArrayType, order: Sequence[int] | None = None) -> bool:
    """Whether the array is provably contiguous, in its own order unless another is given."""
    expected = dense(type.element, type.shape, type.order if order is None else order).strides
    return all(n == ONE or a == b for n, a, b in zip(type.shape, type.strides, expected, strict=True))


ZERO: Value = const(0)
ONE: Value = const(1)
TRUE: Value = const(True, BOOL)
FALSE: Value = const(False, BOOL)
