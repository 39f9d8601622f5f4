"""Bit-exact scalar expressions, and the operators that arrays share with them."""

import numpy as np

from tests.differential.arrays.conversions import PYTHON_INT_MODULUS, cast, python_int, real, same_type
from tests.differential.arrays.parameters import REAL_DTYPES
from tests.differential.arrays.scope import Expr, Scope
from tests.differential.rules import Rules, require

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
LITERALS = ("1", "2", "3", "7", "0", "(-1)", "100", "0.5", "0.1", "2.0", "(-1.5)", "(-0.0)", "1e30", "True", "np.inf")
OPERATORS = {
    "b": ("&", "|", "^", "+", "*"),
    "i": ("+", "-", "*", "+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>", "/"),
    "f": ("+", "-", "*", "/", "+", "-", "*", "+", "-", "*", "//", "%"),
    "c": ("+", "-"),  # a complex product rounds differently from one NumPy loop to the next
}

SCALARS = Rules()


def scalar(scope: Scope, depth: int) -> Expr:
    return SCALARS.apply(scope, depth - 1) if depth > 0 and scope.chance(0.8) else _leaf(scope)


def condition(scope: Scope, depth: int = 1) -> str:
    left, right = real(scope, scalar(scope, depth)), real(scope, scalar(scope, 0))
    test = f"{left} {scope.one_of(*COMPARISONS)} {right}"
    if depth > 0 and scope.chance(0.3):
        return f"({test} {scope.one_of('and', 'or', 'and not')} {condition(scope, depth - 1)})"
    return f"({test})"


def operator_for(scope: Scope, x: Expr, y: Expr) -> str:
    kinds = {x.kind, y.kind}
    widest = "c" if "c" in kinds else "f" if "f" in kinds else "b" if kinds == {"b"} else "i"
    return scope.rng.choice(OPERATORS[widest])


def combine(scope: Scope, x: Expr, y: Expr) -> Expr:
    """A binary operator applied to scalars or arrays."""
    operator = operator_for(scope, x, y)
    if x.is_python and y.is_python and "f" not in (x.kind, y.kind) and operator in ("*", "<<"):
        right = f"({y} & 7)" if operator == "<<" else y
        return scope.expr(f"(({x} {operator} {right}) % {PYTHON_INT_MODULUS})")
    return scope.expr(f"({x} {operator} {y})")


def index(scope: Scope, x: Expr, axis: int) -> str:
    """A position along an axis of `x`, in terms of a loop counter if there is one."""
    extent = f"{x}.shape[{axis}]"
    if scope.counters and scope.chance(0.85):
        i = scope.rng.choice(scope.counters)
        options = (i, i, i, i, i, f"{i} - 1", f"{i} + 1", f"-1 - {i}", f"{i} // 2")
        fitting = [option for option in options if all(scope.evaluate(f"-{extent} <= {option} < {extent}"))]
        return scope.one_of(*fitting, f"({i} * 3 + k) % {extent}")
    if scope.chance(0.5):
        return f"{python_int(scope, scalar(scope, 0))} % {extent}"
    return scope.one_of("0", "-1", "1", "k", f"{extent} // 2")


def element(scope: Scope, x: Expr) -> Expr:
    return scope.expr(f"{x}[{', '.join(index(scope, x, axis) for axis in range(x.ndim)) or '()'}]")


def _leaf(scope: Scope) -> Expr:
    if scope.chance(0.3):
        return scope.expr(scope.rng.choice(LITERALS))
    if scope.counters and scope.chance(0.5):
        return _load(scope, 0)
    x = scope.variable(lambda v: v.ndim == 0)
    return scope.expr(f"{x}[()]") if x.type is np.ndarray else x


@SCALARS.add(5)
def _load(scope: Scope, depth: int) -> Expr:
    return element(scope, scope.variable(lambda v: v.ndim))


@SCALARS.add(10)
def _binary(scope: Scope, depth: int) -> Expr:
    return combine(scope, scalar(scope, depth), scalar(scope, depth))


@SCALARS.add(2)
def _unary(scope: Scope, depth: int) -> Expr:
    x = real(scope, scalar(scope, depth))
    forms = ("(-{})", "abs({})", "(not {})", "float({})", "math.sqrt(abs({}))", "math.isnan({})", "np.floor({})")
    return scope.expr(scope.rng.choice(forms).format(x))


@SCALARS.add(2)
def _conversion(scope: Scope, depth: int) -> Expr:
    x = scalar(scope, depth)
    return python_int(scope, x) if scope.chance(0.5) else cast(scope, x, np.dtype(scope.rng.choice(REAL_DTYPES)))


@SCALARS.add(3)
def _selection(scope: Scope, depth: int) -> Expr:
    x = real(scope, scalar(scope, depth))
    y = same_type(scope, scalar(scope, depth), x)
    require(x.type is y.type)
    return scope.expr(scope.one_of(f"min({x}, {y})", f"max({x}, {y})", f"({x} if {condition(scope, 0)} else {y})"))


@SCALARS.add(1)
def _comparison(scope: Scope, depth: int) -> Expr:
    return scope.expr(condition(scope, 0))


@SCALARS.add(1)
def _extent(scope: Scope, depth: int) -> Expr:
    x = scope.variable(lambda v: v.ndim)
    return scope.expr(scope.one_of(f"len({x})", f"{x}.size", f"{x}.shape[-1]"))
