"""The derivative of each scalar op.

A rule has one formula for each operand. It takes the adjoint `g` of the result, the result `r` and the operands,
and gives what the operand's adjoint gains. None stands for a result that is piecewise constant in that operand.
Given that operand's tangent as `g`, the same formula gives what the result's tangent gains. That holds for complex
numbers too, since an adjoint `g` stands for the linear function `(g * tangent).real`, with no conjugate, as in JAX.
Formulas are themselves differentiated, so one must not test a value unless it is right on both sides of the test.

An adjoint of zero gains the operands exactly zero, even where the slope is infinite or NaN. So what is overwritten,
masked out or not selected has no say in the gradient.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar

from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op
from jitcore.ir.ops.elementwise import Libm, Norm
from jitcore.ir.terms import Term
from jitcore.ir.types import ScalarType
from jitcore.ir.values import Const, Value

Formula = Callable[..., Term]

# While a NaN is being looked for: what builds a check that a condition holds, at the op being differentiated.
NanCheck = Callable[[Value], None]
nan_check: ContextVar[NanCheck | None] = ContextVar("nan_check", default=None)


def _by_base(g: Term, r: Term, x: Term, y: Term) -> Term:
    if isinstance(y.value, Const) and y.value.value.real < 0:
        return g * y * (r / x)  # cheaper than a second power, but for a positive exponent it would be 0 / 0 at 0
    both_zero = y.equal(0).logical_and(x.equal(0))  # 0 ** 0 is 1, like its neighbours
    return g * y * x.power(both_zero.select(1, y - 1))


def _by_exponent(g: Term, r: Term, x: Term, y: Term) -> Term:
    return g * r * x.equal(0).select(1, x).log()


def _by_divisor(g: Term, r: Term, x: Term, y: Term) -> Term:
    return g * ((r - x) / y).rint()


def _extreme(loses: Callable[[Term, Term], Term]) -> tuple[Formula, Formula]:
    """The operand that wins gets everything, and a tie is split evenly."""

    def share(g: Term, x: Term, other: Term) -> Term:
        return loses(x, other).select(0, x.equal(other).select(g * 0.5, g))

    return lambda g, r, x, y: share(g, x, y), lambda g, r, x, y: share(g, y, x)


def _by_coordinate(g: Term, r: Term, x: Term) -> Term:
    return g * (x / r.equal(0).select(1, r))  # zero at the origin, as for `abs`


def _share_of_sum(x: Term, other: Term, scale: float = 1) -> Term:
    """exp(x) over the sum of both exponentials. Equal infinities share it evenly."""
    return (x.equal(other).logical_and(x.isinf()).select(0, x - other) * scale).expit()


def _sech_squared(x: Term) -> Term:
    """`1 - tanh(x) ** 2` would lose all its digits as tanh nears 1."""
    return x.cosh().reciprocal().square()


def _over_argument(r: Term, x: Term) -> Term:
    """For a Bessel function of order 1, which starts as x / 2."""
    return x.equal(0).select(0.5, r / x)


def _erfcx_slope(r: Term, x: Term) -> Term:
    """For a large x the two terms of the usual formula cancel, and the start of the asymptotic series is better."""
    z = (x * x).reciprocal()
    series = z * (z * (1.5 - z * (3.75 - z * 13.125)) - 1)
    return (x > 100).select(series, x * r * (2 * math.sqrt(math.pi)) - 2) / math.sqrt(math.pi)


def _tetragamma(x: Term) -> Term:
    """A negative x is reflected. Ten steps of the recurrence then reach where the asymptotic series has all digits."""
    is_negative = x < 0
    start = is_negative.select(1 - x, x)
    w, series = (start + 10).reciprocal(), x.like(0)
    for coefficient in (-35 / 2, 691 / 210, -5 / 6, 3 / 10, -1 / 6, 1 / 6, -1 / 2):
        series = (series + coefficient) * w * w
    total = (series - w - 1) * w * w
    for step in reversed(range(10)):
        inverse = (start + step).reciprocal()
        total = total - inverse * inverse * inverse * 2
    angle = (x - x.rint()) * math.pi
    return is_negative.select(total - angle.cos() / angle.sin().power(3) * (2 * math.pi**3), total)


def _real(z: Term) -> Term:
    return Term(z.b, z.b.pure(ops.REAL, z.value)) if z.type.kind == "c" else z


def _imag(z: Term) -> Term:
    return Term(z.b, z.b.pure(ops.IMAG, z.value))


def _complex(real: Term, imag: Term) -> Term:
    return Term(real.b, real.b.pure(ops.COMPLEX, real.value, imag.value))


def _times_i(x: Term) -> Term:
    return _complex(x.like(0), x)


def _converted(g: Term, type: ScalarType) -> Term:
    return (g if type.kind == "c" else _real(g)).cast(type)


_LN2, _LN10 = math.log(2), math.log(10)

_RULES: dict[str, Sequence[Formula | None]] = {
    "add": (lambda g, r, x, y: g, lambda g, r, x, y: g),
    "subtract": (lambda g, r, x, y: g, lambda g, r, x, y: -g),
    "multiply scalar_multiply": (lambda g, r, x, y: g * y, lambda g, r, x, y: g * x),
    "divide": (lambda g, r, x, y: g / y, lambda g, r, x, y: -(g / y * r)),
    "remainder fmod": (lambda g, r, x, y: g, _by_divisor),
    "power": (_by_base, _by_exponent),
    "positive": (lambda g, r, x: g,),
    "conjugate": (lambda g, r, x: g.conjugate(),),
    "negative": (lambda g, r, x: -g,),
    "absolute fabs": (lambda g, r, x: g * x.sign(),),
    "copysign": (lambda g, r, x, y: g * x.sign() * r.sign(), None),
    "nextafter": (lambda g, r, x, y: g, None),
    "heaviside": (None, lambda g, r, x, y: x.equal(0).select(g, 0)),
    "sign floor ceil trunc rint": (None,),
    "floor_divide": (None, None),
    "maximum": _extreme(lambda x, y: x.less(y)),
    "minimum": _extreme(lambda x, y: x.greater(y)),
    "fmax": _extreme(lambda x, y: x.less(y).logical_or(x.isnan())),
    "fmin": _extreme(lambda x, y: x.greater(y).logical_or(x.isnan())),
    "select": (None, lambda g, r, c, x, y: c.select(g, 0), lambda g, r, c, x, y: c.select(0, g)),
    "gate": (None, lambda g, r, x, y: g),
    "square": (lambda g, r, x: g * (x + x),),
    "reciprocal": (lambda g, r, x: -(g * r * r),),
    "sqrt": (lambda g, r, x: g / (r + r),),
    "cbrt": (lambda g, r, x: g / (r * r * 3),),
    "hypot": (lambda g, r, x, y: _by_coordinate(g, r, x), lambda g, r, x, y: _by_coordinate(g, r, y)),
    "exp": (lambda g, r, x: g * r,),
    "exp2": (lambda g, r, x: g * r * _LN2,),
    "expit": (lambda g, r, x: g * r * (-x).expit(),),
    "expm1": (lambda g, r, x: g * x.exp(),),
    "log": (lambda g, r, x: g / x,),
    "log2": (lambda g, r, x: g / (x * _LN2),),
    "log10": (lambda g, r, x: g / (x * _LN10),),
    "log1p": (lambda g, r, x: g / (x + 1),),
    "logaddexp": (lambda g, r, x, y: g * _share_of_sum(x, y), lambda g, r, x, y: g * _share_of_sum(y, x)),
    "logaddexp2": (
        lambda g, r, x, y: g * _share_of_sum(x, y, _LN2),
        lambda g, r, x, y: g * _share_of_sum(y, x, _LN2),
    ),
    "deg2rad radians": (lambda g, r, x: g.radians(),),
    "rad2deg degrees": (lambda g, r, x: g.degrees(),),
    "sin": (lambda g, r, x: g * x.cos(),),
    "cos": (lambda g, r, x: -(g * x.sin()),),
    "tan": (lambda g, r, x: g * (r * r + 1),),
    "arcsin": (lambda g, r, x: g / ((1 - x) * (x + 1)).sqrt(),),
    "arccos": (lambda g, r, x: -g / ((1 - x) * (x + 1)).sqrt(),),
    "arctan": (lambda g, r, x: g / (x * x + 1),),
    "arctan2": (
        lambda g, r, y, x: g * (x / x.hypot(y) / x.hypot(y)),
        lambda g, r, y, x: -g * (y / x.hypot(y) / x.hypot(y)),
    ),
    "sinh": (lambda g, r, x: g * x.cosh(),),
    "cosh": (lambda g, r, x: g * x.sinh(),),
    "tanh": (lambda g, r, x: g * _sech_squared(x),),
    "arcsinh": (lambda g, r, x: g / x.hypot(1),),
    "arccosh": (lambda g, r, x: g / ((x - 1).sqrt() * (x + 1).sqrt()),),
    "arctanh": (lambda g, r, x: g / ((1 - x) * (x + 1)),),
    "erf": (lambda g, r, x: g * (-x * x).exp() * (2 / math.sqrt(math.pi)),),
    "erfc": (lambda g, r, x: g * (-x * x).exp() * (-2 / math.sqrt(math.pi)),),
    "erfcx": (lambda g, r, x: g * _erfcx_slope(r, x),),
    "log_ndtr": (lambda g, r, x: g * math.sqrt(2 / math.pi) / (x * -math.sqrt(0.5)).erfcx(),),
    "erfinv": (lambda g, r, x: g * (r * r).exp() * (math.sqrt(math.pi) / 2),),
    "erfcinv": (lambda g, r, x: g * (r * r).exp() * (-math.sqrt(math.pi) / 2),),
    "ndtri": (lambda g, r, x: g * (r * r * 0.5).exp() * math.sqrt(2 * math.pi),),
    "gamma": (lambda g, r, x: g * r * x.digamma(),),
    "gammaln": (lambda g, r, x: g * x.digamma(),),
    "digamma": (lambda g, r, x: g * x.trigamma(),),
    "trigamma": (lambda g, r, x: g * _tetragamma(x),),
    "betaln": (
        lambda g, r, x, y: g * (x.digamma() - (x + y).digamma()),
        lambda g, r, x, y: g * (y.digamma() - (x + y).digamma()),
    ),
    "i0": (lambda g, r, x: g * x.i1(),),
    "i0e": (lambda g, r, x: g * (x.i1e() - x.sign() * r),),
    "i1": (lambda g, r, x: g * (x.i0() - _over_argument(r, x)),),
    "i1e": (lambda g, r, x: g * (x.i0e() - _over_argument(r, x) - x.sign() * r),),
    "j0": (lambda g, r, x: -(g * x.j1()),),
    "j1": (lambda g, r, x: g * (x.j0() - _over_argument(r, x)),),
}
RULES = {name: formulas for names, formulas in _RULES.items() for name in names.split()}
# The ops that change the type of number or are not holomorphic, with formulas for tangents and then for adjoints.
_TWO_WAY: dict[str, tuple[Sequence[Formula], Sequence[Formula]]] = {
    "cast": ([lambda t, r, x: _converted(t, r.type)], [lambda g, r, x: _converted(g, x.type)]),
    "real": ([lambda t, r, z: _real(t)], [lambda g, r, z: g.cast(z.type)]),
    "imag": ([lambda t, r, z: _imag(t)], [lambda g, r, z: _times_i(-g)]),
    "complex": (
        [lambda t, r, x, y: t.cast(r.type), lambda t, r, x, y: _times_i(t)],
        [lambda g, r, x, y: _real(g), lambda g, r, x, y: -_imag(g)],
    ),
    "absolute": (
        [lambda t, r, z: _by_coordinate(_real(t), r, _real(z)) + _by_coordinate(_imag(t), r, _imag(z))],
        [lambda g, r, z: _complex(_by_coordinate(g, r, _real(z)), -_by_coordinate(g, r, _imag(z)))],
    ),
    "sign": ([lambda t, r, z: _times_i(_imag(t / z)) * r], [lambda g, r, z: _times_i(_imag(g * r)) / z]),
}
_LINEAR = (
    "add", "subtract", "positive", "conjugate", "negative", "select", "gate", "cast", "deg2rad", "radians", "rad2deg",
    "degrees", "real", "imag", "complex",
)  # fmt: skip
_UNGATED = (*_LINEAR, "nextafter", "heaviside", "maximum", "minimum", "fmax", "fmin")  # their slopes are finite
_GUARDS = ("equal", "not_equal", "isnan", "isinf", "isfinite")  # these only keep a formula from making NaN


def formulas_of(op: Op, *, forward: bool = False) -> Sequence[Formula | None]:
    """One for each operand, or none at all for an op that has no rule."""
    if isinstance(op.kind, Norm):
        return [lambda g, r, *xs, k=k: _by_coordinate(g, r, xs[k]) for k in range(len(op.operands))]
    if op.kind.name in _TWO_WAY and (op.kind.name not in RULES or op.operands[0].scalar.kind == "c"):
        return _TWO_WAY[op.kind.name][not forward]
    return RULES.get(op.kind.vector.name if isinstance(op.kind, Libm) else op.kind.name, ())


def is_linear(op: Op, positions: Sequence[int]) -> bool:
    """Whether the op may be part of a linear function of the operands at these positions."""
    if op.kind.name in ("multiply", "scalar_multiply"):
        return len(positions) == 1
    return list(positions) == [0] if op.kind.name == "divide" else op.kind.name in _LINEAR + _GUARDS


def gate(b: Builder, g: Value, x: Value) -> Value:
    """The op of this name, for real and complex numbers."""
    size, gated = Term(b, g), Term(b, x)
    if size.type.kind == "c":
        size = _real(size).absolute() + _imag(size).absolute()
    if gated.type.kind == "c":
        return _complex(size.gate(_real(gated)), size.gate(_imag(gated))).value
    return size.gate(gated).value


def contribution(
    b: Builder,
    op: Op,
    position: int,
    adjoint: Value,
    result: Value,
    operands: Sequence[Value],
    *,
    is_alone: bool,
    forward: bool = False,
) -> Value:
    """What the adjoint of the operand at `position` gains, or with `forward` what its tangent adds to the result's.

    `is_alone` says that no other operand has a derivative.
    """
    formula = formulas_of(op, forward=forward)[position]
    assert formula is not None
    gain = formula(*(Term(b, value) for value in (adjoint, result, *operands))).value
    gain = _gated(b, op, position, adjoint, gain, operands, is_alone=is_alone)
    if check := nan_check.get():
        check((Term(b, result).isnan() | ~Term(b, gain).isnan()).value)
    return gain


def _gated(
    b: Builder, op: Op, position: int, adjoint: Value, gain: Value, operands: Sequence[Value], *, is_alone: bool
) -> Value:
    if op.kind.name in _UNGATED:
        return gain
    if op.kind.name == "multiply" or (op.kind.name == "divide" and position == 0):
        factor = operands[1 - position]
        if isinstance(factor, Const) and 0 < abs(factor.value) < math.inf:
            return gain
        if op.kind.name == "multiply" and is_alone:  # by a mask, whose zeros stop even an infinite adjoint
            gain = gate(b, factor, gain)
    return gate(b, adjoint, gain)
