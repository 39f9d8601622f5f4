"""Results that the contract leaves slightly open. They are returned, and never computed with."""

import numpy as np

from tests.differential.arrays.conversions import cast, real, small_whole
from tests.differential.arrays.expressions import array, partner, reduction_axes, some_axis
from tests.differential.arrays.scope import Expr, Scope
from tests.differential.program import Statement
from tests.differential.rules import Rules
from tests.support.compare import Tolerance

ROUNDED, SUMMED = "rounded", "summed"  # prefixes of variable names
FUNCTIONS = (
    *("exp", "log", "sin", "cos", "tan", "tanh", "arcsin", "arccos", "arctan"),
    *("log1p", "expm1", "exp2", "log2", "log10", "sinh", "cosh", "cbrt"),
)

INEXACT = Rules()


def tolerance_at(path: str) -> Tolerance:
    """How closely a part of a program's result or arguments must match."""
    return Tolerance.TIGHT if ROUNDED in path else Tolerance.LOOSE if SUMMED in path else Tolerance.EXACT


def _output(scope: Scope, prefix: str, text: str) -> list[Statement]:
    name = scope.fresh(prefix)
    return [Statement(f"{name} = {scope.expr(text)}", defines=(name,))]


def _moderate(scope: Scope) -> Expr:
    """Floats in [0.5, 50], whose sums neither cancel nor overflow."""
    x = cast(scope, array(scope, 1), np.dtype(scope.one_of("float64", "float32")))
    return scope.expr(f"np.fmin(np.abs({x}) + 0.5, 50)")


@INEXACT.add(4)
def _function(scope: Scope) -> list[Statement]:
    return _output(scope, ROUNDED, f"np.{scope.rng.choice(FUNCTIONS)}({real(scope, array(scope, 2))})")


@INEXACT.add(1)
def _function_of_two(scope: Scope) -> list[Statement]:
    x = real(scope, array(scope, 1))
    y = real(scope, partner(scope, x, 1))
    return _output(scope, ROUNDED, scope.one_of(f"np.arctan2({x}, {y})", f"np.hypot({x}, {y})", f"np.abs({x}) ** {y}"))


@INEXACT.add(1)
def _complex_arithmetic(scope: Scope) -> list[Statement]:
    x = _moderate(scope)
    z = f"({x} + 2j)"
    return _output(scope, ROUNDED, scope.one_of(f"{z} * (3 - 1j * {x})", f"{x} / {z}", f"np.abs({z})"))


@INEXACT.add(3)
def _sum(scope: Scope) -> list[Statement]:
    x = _moderate(scope)
    return _output(scope, SUMMED, f"{x}.{scope.one_of('sum', 'mean')}({reduction_axes(scope, x)})")


@INEXACT.add(2)
def _spread(scope: Scope) -> list[Statement]:
    x = small_whole(scope, array(scope, 1))
    # Adding one makes the tolerance absolute where the spread is close to zero.
    return _output(scope, SUMMED, f"1 + {x}.{scope.one_of('var', 'std')}({reduction_axes(scope, x)})")


@INEXACT.add(1)
def _softmax(scope: Scope) -> list[Statement]:
    x = _moderate(scope)
    weights = f"np.exp(-{x})"
    return _output(scope, SUMMED, f"{weights} / {weights}.sum(axis={some_axis(scope, x)}, keepdims=True)")
