"""NumPy's ufuncs, casts and selection, on one element. None of them can trap."""

from __future__ import annotations

import functools
import importlib
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jitcore.ir.analysis.ranges import Bounds, fits_int64, interval
from jitcore.ir.attributes import Schema, one_of, required
from jitcore.ir.graph import Op, producer
from jitcore.ir.ops.base import Effects, OpKind
from jitcore.ir.types import BOOL, F64, I64, SCALAR_TYPES, ScalarType, scalar_type
from jitcore.ir.values import FALSE, INT64, ONE, TRUE, ZERO, Const, Value, Var, const, is_multiple, polynomial, static

if TYPE_CHECKING:
    from jitcore.ir.builder import Builder
    from jitcore.ir.interpreter import Machine

_FOLDING_DEPTH = 12  # how many ops may lie between constants and a whole number that is folded from them
_ROUNDING = ("floor", "ceil", "trunc", "rint", "floor_divide")


class Pure(OpKind):
    """A function of scalars."""

    effects = Effects.NONE
    runs_in_lanes = True

    def approximates(self, kind: str) -> bool:
        """Whether generated code may round otherwise than `compute` does, for this kind of number."""
        return False

    def is_discrete(self, operands: Sequence[Value], attrs: dict[str, Any]) -> bool:
        """Whether the result is a whole number, whatever the operands."""
        type = self.result_type(operands, attrs)
        return self.name in _ROUNDING or (type is not None and type.kind in "biu")

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        raise NotImplementedError

    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        """Folding for operands that are not all constants."""
        return None

    def fold(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        """An approximation of a constant is left to run time, so that `np.log(x) / np.log(3)` is 1 where x is 3.

        A whole number that is made from one, such as `int(np.log2(1000))`, is folded: it may decide a shape.
        """
        for x in operands:
            if not isinstance(x, Const) or (x.type is I64 and not -(2**63) <= x.value < 2**63):
                constants = _as_constants(operands, _FOLDING_DEPTH)
                if constants and self.is_discrete(operands, attrs):
                    return _folded(self, constants, tuple(attrs.items()))
                return self.simplify(b, operands, attrs)
        result = _folded(self, tuple(operands), tuple(attrs.items()))
        return None if self.approximates(operands[0].scalar.kind) and not _is_small_integer(result.value) else result

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return [op.result.scalar.dtype.type(self.compute(op.attrs, *operands))]


def _is_small_integer(x: complex) -> bool:
    return all(abs(part) <= 2**20 and part % 1 == 0 for part in (x.real, x.imag))


def _as_constants(values: Sequence[Value], depth: int) -> tuple[Const, ...]:
    """The values as constants, evaluated by NumPy. Empty unless all are computed from constants alone."""
    constants = []
    for x in values:
        op = x.owner if isinstance(x, Var) and depth and x.scalar.kind in "fc" else None
        if op is not None and isinstance(op.kind, Pure) and (inner := _as_constants(op.operands, depth - 1)):
            constants.append(_folded(op.kind, inner, tuple(op.attrs.items())))
        elif isinstance(x, Const) and (x.type is not I64 or fits_int64(x)):
            constants.append(x)
        else:
            return ()
    return tuple(constants)


@functools.lru_cache(maxsize=4096)
def _folded(kind: Pure, constants: tuple[Const, ...], items: tuple[tuple[str, Any], ...]) -> Const:
    attrs = dict(items)
    type = kind.result_type(constants, attrs)
    assert type is not None
    with np.errstate(all="ignore"):
        return const(kind.compute(attrs, *(x.scalar.dtype.type(x.value) for x in constants)), type)


class Ufunc(Pure):
    """Operands have the input types of one of the ufunc's loops: the tracer has made every cast explicit."""

    def __init__(self, name: str, cost: int = 1, *, kinds: str = "biufc", like: np.ufunc | None = None) -> None:
        super().__init__(name)
        self.ufunc: np.ufunc = like or getattr(np, name)
        self.cost, self.kinds = cost, kinds
        UFUNCS[name] = self

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return _loop(self.ufunc, tuple(map(_type_of, operands)))[-1]

    def verify(self, op: Op) -> str | None:
        types = tuple(operand.scalar for operand in op.operands)
        if len(types) != self.ufunc.nin or _loop(self.ufunc, types)[:-1] != types or types[0].kind not in self.kinds:
            return f"has no loop for {types}"
        return None

    def approximates(self, kind: str) -> bool:
        return kind in _APPROXIMATED.get(self.name, "")

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        return self.ufunc(*operands)


_type_of = operator.attrgetter("type")


@functools.cache
def _loop(ufunc: np.ufunc, inputs: tuple[ScalarType, ...]) -> tuple[ScalarType, ...]:
    return tuple(map(scalar_type, ufunc.resolve_dtypes((*(type.dtype for type in inputs), None))))


class Custom(Ufunc):
    """A function that NumPy has no ufunc for, with the type rule of one that it has."""

    def __init__(self, name: str, cost: int, kinds: str, like: np.ufunc, function: Callable[..., Any]) -> None:
        super().__init__(name, cost, kinds=kinds, like=like)
        self.function = function

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        return self.function(*operands)


class Special(Ufunc):
    """A function of `scipy.special`. A program may have one without SciPy, so constants are left to run time."""

    def __init__(self, name: str, cost: int, like: np.ufunc = np.exp) -> None:
        super().__init__(name, cost, kinds="f", like=like)

    def fold(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        return None

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        special = importlib.import_module("scipy.special")
        return special.polygamma(1, *operands) if self.name == "trigamma" else getattr(special, self.name)(*operands)


class Libm(Ufunc):
    """A function with CPython's bits, which are the C library's. Vectors and GPUs run the op `vector` instead."""

    def __init__(self, vector: str, function: Callable[..., float], name: str = "") -> None:
        self.vector, self.function = UFUNCS[vector], function
        super().__init__(name or f"scalar_{vector}", self.vector.cost, kinds="f", like=self.vector.ufunc)

    def approximates(self, kind: str) -> bool:
        return self.name.startswith("lanewise_")  # a GPU has no C library, and must not mix the two logarithms

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        try:
            return self.function(*operands)
        except (ValueError, OverflowError):  # where C gives NaN or infinity
            return math.inf if isinstance(self.vector, Special) else self.ufunc(*operands)


class Norm(Libm):
    """`math.hypot`, of two or more float64s. CPython has an algorithm of its own for it."""

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return F64

    def verify(self, op: Op) -> str | None:
        return None if op.operands[1:] and all(x.type is F64 for x in op.operands) else "needs two or more float64s"


class Gate(Custom):
    """`gate g, x` is zero where g is, and otherwise x. Unlike a `select`, it has the derivative of x everywhere."""

    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        g, x = operands
        if isinstance(g, Const):
            return x if g.value else const(0, x.scalar)
        return None


class Power(Ufunc):
    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        base, exponent = operands
        return 0 if exponent.dtype.kind == "i" and exponent < 0 else base**exponent  # a check precedes the op


class Arithmetic(Ufunc):
    """add, subtract, multiply and negative. On integers that cannot wrap, they fold to an index expression."""

    def __init__(self, name: str, operator: Callable[..., Value]) -> None:
        super().__init__(name)
        self.operator = operator

    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        if operands[0].type is I64 and is_small(result := self.operator(*operands)) and fits_int64(result):
            return result
        return None


def is_small(index: Value) -> bool:
    """Whether a polynomial is worth keeping in normal form. Repeated products would grow without bound."""
    terms = index.terms()
    return len(terms) <= 6 and all(len(m) <= 3 and abs(c) < 2**62 for m, c in terms.items())


class Division(Ufunc):
    """floor_divide and remainder."""

    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        x, divisor = operands
        if x.type is not I64:
            return None
        is_remainder = self.name == "remainder"
        if (n := static(divisor)) and n > 0 and is_multiple(x, n):
            return ZERO if is_remainder else polynomial({m: c // n for m, c in x.terms().items()})
        if b.facts.nonnegative(x) and b.facts.at_most(x + 1, divisor):
            return x if is_remainder else ZERO
        return None

    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        (low, high), (least, most) = map(interval, op.operands)
        if least < 0:
            return []
        if self.name == "remainder":  # dividing by zero gives zero
            return [[op.operands[1] - 1] if least else [op.operands[1] - 1, ZERO]] if upper else [[ZERO]]
        if least == most > 0:
            return [[const((high if upper else low) // least)]] + [[op.operands[0]]] * (upper and low >= 0)
        return [[op.operands[0] if upper else ZERO]] if low >= 0 else []


class Extremum(Ufunc):
    """maximum and minimum."""

    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        x, y = operands
        if x.type is I64:
            for small, large in ((x, y), (y, x)):
                if b.facts.at_most(small, large):
                    return large if self.name == "maximum" else small
        return x if x == y else None

    def choices(self, op: Op) -> list[Value]:
        return op.operands

    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        return [op.operands] if upper == (self.name == "maximum") else [[operand] for operand in op.operands]


class BitwiseAnd(Ufunc):
    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        return [[operand if upper else ZERO] for operand in op.operands if interval(operand)[0] >= 0]


class BitwiseOr(Ufunc):
    """bitwise_or and bitwise_xor, which set no bit above those of their operands."""

    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        lows, highs = zip(*map(interval, op.operands), strict=True)
        fits = min(lows) >= 0 and max(highs) <= INT64[1]
        return [[const((1 << max(highs).bit_length()) - 1) if upper else ZERO]] if fits else []


class RightShift(Ufunc):
    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        x, distance = op.operands[0], static(op.operands[1]) or 0
        return [[const(interval(x)[upper] >> distance)]] if distance > 0 and fits_int64(x) else []


class Ordering(Ufunc):
    """On integers, `x <op> y` says that `sign * (y - x) - gap` is not negative."""

    def __init__(self, name: str, sign: int, gap: int) -> None:
        super().__init__(name, kinds="biuf")
        self.sign, self.gap = sign, gap

    def _slack(self, operands: Sequence[Value]) -> Value | None:
        x, y = operands
        return (y - x) * self.sign - self.gap if x.type is y.type is I64 else None

    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        if (slack := self._slack(operands)) is None:
            return None
        return TRUE if b.facts.nonnegative(slack) else FALSE if b.facts.nonnegative(-1 - slack) else None

    def implied(self, op: Op, truth: bool) -> list[Value]:
        slack = self._slack(op.operands)
        return [] if slack is None else [slack if truth else -1 - slack]


class Equality(Ufunc):
    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        x, y = operands
        if x.type is y.type is I64:
            if x == y:
                return const(self.name == "equal", BOOL)
            if b.facts.at_most(x + 1, y) or b.facts.at_most(y + 1, x):
                return const(self.name != "equal", BOOL)
            for choice, other in ((x, y), (y, x)):  # as in the test of a union's tag
                if (op := producer(choice, SELECT)) and all(isinstance(v, Const) for v in (*op.operands[1:], other)):
                    return b.select(op.operands[0], *(b.apply(self.name, v, other) for v in op.operands[1:]))
        return None

    def implied(self, op: Op, truth: bool) -> list[Value]:
        x, y = op.operands
        return [x - y, y - x] if x.type is y.type is I64 and truth == (self.name == "equal") else []


class Connective(Ufunc):
    """logical_and and logical_or. One operand equal to `decisive` decides the result."""

    def __init__(self, name: str, decisive: bool) -> None:
        super().__init__(name)
        self.decisive = decisive

    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        for x, y in (operands, operands[::-1]):
            if isinstance(x, Const) and x.type is BOOL:
                return x if x.value == self.decisive else y
        return None

    def implied(self, op: Op, truth: bool) -> list[Value]:
        return [] if truth == self.decisive else [fact for x in op.operands for fact in implied_by(x, truth)]


class Not(Ufunc):
    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        inner = producer(operands[0], self)
        return inner.operands[0] if inner and inner.operands[0].type is BOOL else None

    def implied(self, op: Op, truth: bool) -> list[Value]:
        return implied_by(op.operands[0], not truth)


def implied_by(condition: Value, truth: bool) -> list[Value]:
    if isinstance(condition, Var) and condition.type is BOOL and condition.owner is not None:
        return condition.owner.kind.implied(condition.owner, truth)
    return []


class Cast(Pure):
    """`astype` to the dtype named by the attribute `to`."""

    schema = Schema(to=required(one_of(*(dtype.name for dtype in SCALAR_TYPES))))

    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return scalar_type(attrs["to"])

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        (x,) = operands
        return (x if np.dtype(attrs["to"]).kind in "bc" else x.real).astype(attrs["to"])

    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        source = op.operands[0].scalar
        if source.kind in "biu" and source.dtype.itemsize < 8:
            return [[const(interval(op.operands[0])[upper])]]
        return []


class Select(Pure):
    def result_type(self, operands: Sequence[Value], attrs: dict[str, Any]) -> ScalarType:
        return operands[1].scalar

    def verify(self, op: Op) -> str | None:
        condition, yes, no = op.operands
        return None if condition.type is BOOL and yes.type is no.type else "needs a bool and two values of one type"

    def compute(self, attrs: dict[str, Any], *operands: Any) -> Any:
        return operands[1] if operands[0] else operands[2]

    def simplify(self, b: Builder, operands: Sequence[Value], attrs: dict[str, Any]) -> Value | None:
        condition, yes, no = operands
        if isinstance(condition, Const):
            return yes if condition.value else no
        if (yes, no) == (TRUE, FALSE):
            return condition
        if (yes, no) == (FALSE, TRUE):
            return b.apply("logical_not", condition)
        return yes if yes == no else None

    def choices(self, op: Op) -> list[Value]:
        return op.operands[1:]

    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        return [self.choices(op)]


class Absolute(Ufunc):
    def bounds(self, op: Op, variable: Var, *, upper: bool) -> Bounds:
        (x,) = op.operands
        if not fits_int64(x - ONE):  # the least integer is its own absolute value
            return []
        return [[x, -x]] if upper else [[ZERO]]


def _division_multiplier(divisor: np.unsignedinteger[Any]) -> int:
    """The bits after the point of p / divisor, for the next power of two p, plus one in the last place."""
    d = max(int(divisor), 1)
    return (((1 << (d - 1).bit_length()) - d) << 8 * divisor.itemsize) // d + 1


UFUNCS: dict[str, Ufunc] = {}
CAST, SELECT = Cast("cast"), Select("select")

Arithmetic("add", lambda x, y: x + y)
Arithmetic("subtract", lambda x, y: x - y)
Arithmetic("multiply", lambda x, y: x * y)
Arithmetic("negative", lambda x: -x)
Division("floor_divide", 12, kinds="iuf")
Division("remainder", 12, kinds="iuf")
Extremum("maximum", kinds="biuf")
Extremum("minimum", kinds="biuf")
BitwiseAnd("bitwise_and")
BitwiseOr("bitwise_or", kinds="biu")
BitwiseOr("bitwise_xor", kinds="biu")
RightShift("right_shift", kinds="biu")
Ordering("less", 1, 1)
Ordering("less_equal", 1, 0)
Ordering("greater", -1, 1)
Ordering("greater_equal", -1, 0)
Equality("equal")
Equality("not_equal")
Connective("logical_and", decisive=False)
Connective("logical_or", decisive=True)
Not("logical_not")
Absolute("absolute")
Power("power", 60)
Custom("erf", 40, "f", np.exp, math.erf)
Custom("erfc", 40, "f", np.exp, math.erfc)
Custom("expit", 26, "f", np.exp, lambda x: 1 / (1 + np.exp(-x)))
Gate("gate", 1, "f", np.copysign, lambda g, x: x if g else 0)
Custom("scalar_multiply", 4, "fc", np.multiply, lambda x, y: x * y)  # the product without FMA
Custom("bit_length", 1, "u", np.positive, lambda x: int(x).bit_length())
Custom("multiply_high", 3, "u", np.multiply, lambda x, y: int(x) * int(y) >> 8 * x.itemsize)
Custom("division_multiplier", 200, "u", np.positive, _division_multiplier)
Special("betaln", 200, np.hypot)
for _names in ("gamma gammaln digamma trigamma", "erfcx log_ndtr erfinv erfcinv ndtri", "i0 i0e i1 i1e j0 j1"):
    for _name in _names.split():
        Special(_name, 70)

for _names, _cost, _kinds in [
    ("positive conjugate square sign isnan isinf isfinite logical_xor", 1, "biufc"),
    ("fabs fmax fmin copysign signbit heaviside floor ceil trunc rint deg2rad rad2deg radians degrees", 1, "biuf"),
    ("invert left_shift bitwise_count", 1, "biu"),
    ("divide reciprocal sqrt", 6, "iufc"),
    ("fmod nextafter hypot gcd lcm", 15, "iuf"),
    ("exp log", 20, "fc"),
    ("exp2 expm1 log2 log10 log1p cbrt sin cos tan sinh cosh tanh arcsin arccos arctan", 25, "f"),
    ("arctan2 arcsinh arccosh arctanh logaddexp logaddexp2", 40, "f"),
]:
    for _name in _names.split():
        Ufunc(_name, _cost, kinds=_kinds)

# The ops that generated code computes with its own algorithm, each with the kinds of operand to which that applies.
_APPROXIMATED = {name: "fc" for name, kind in UFUNCS.items() if kind.cost >= 20 or name == "hypot"}
_APPROXIMATED |= dict.fromkeys(["absolute", "sign", "sqrt"], "c")

for _name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf", "erfc"):
    Libm(_name, getattr(math, _name))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    Libm(_name, getattr(math, _name))
    Libm(f"arc{_name}", getattr(math, f"a{_name}"))
Libm("gamma", math.gamma)
Libm("gammaln", math.lgamma)
Libm("arctan2", math.atan2)
Libm("power", operator.pow)  # of NumPy's scalars, which call `pow` or `powf`
Libm("square", lambda x: x**2)
Libm("hypot", lambda x, y: abs(complex(x, y)))
for _name in ("log", "log1p", "exp"):
    Libm(_name, getattr(math, _name), f"lanewise_{_name}")  # the C library's in vectors too, one lane at a time
Norm("hypot", math.hypot, "scalar_norm")
