"""Each scalar derivative rule, to the second order, against SymPy and against finite differences."""

import math

import numpy as np
import pytest
import sympy as sp
from scipy import special

import jitcore
from jitcore.autodiff.derivatives import RULES
from jitcore.ir import ops
from jitcore.ir.ops.elementwise import Libm
from tests.autodiff.differences import check_gradient
from tests.support.interpreted import interpreted

X, Y = sp.symbols("x y", real=True)
LARGER, SMALLER = sp.Piecewise((X, X > Y), (Y, True)), sp.Piecewise((X, X < Y), (Y, True))
STEP_FUNCTIONS = ["sign", "floor", "ceil", "trunc", "rint", "floor_divide", "heaviside"]
FORMULAS = {
    "add": X + Y,
    "subtract": X - Y,
    "multiply": X * Y,
    "divide": X / Y,
    "power": X**Y,
    "remainder": X + Y * sp.Piecewise((-2, X > 0), (1, True)),  # with the quotients at the points below
    "fmod": X - Y * sp.Piecewise((2, X > 0), (0, True)),
    "copysign": sp.sqrt(X**2) * sp.sqrt(Y**2) / Y,
    "hypot": sp.sqrt(X**2 + Y**2),
    "arctan2": sp.atan2(X, Y),
    "logaddexp": sp.log(sp.exp(X) + sp.exp(Y)),
    "logaddexp2": sp.log(2**X + 2**Y, 2),
    **dict.fromkeys(["maximum", "fmax"], LARGER),
    **dict.fromkeys(["minimum", "fmin"], SMALLER),
    **dict.fromkeys(["positive", "conjugate", "nextafter"], X),
    **dict.fromkeys(["absolute", "fabs"], sp.sqrt(X**2)),
    **dict.fromkeys(["deg2rad", "radians"], X * sp.pi / 180),
    **dict.fromkeys(["rad2deg", "degrees"], X * 180 / sp.pi),
    **dict.fromkeys(STEP_FUNCTIONS, sp.S.Zero),
    **{name: getattr(sp, name)(X) for name in ["sqrt", "cbrt", "exp", "log", "erf", "erfc"]},
    **{name: getattr(sp, name)(X) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{f"arc{name}": getattr(sp, f"a{name}")(X) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{name: getattr(sp, name)(X) for name in ["gamma", "digamma", "erfinv"]},
    **{f"j{n}": sp.besselj(n, X) for n in (0, 1)},
    **{f"i{n}": sp.besseli(n, X) for n in (0, 1)},
    **{f"i{n}e": sp.besseli(n, X) * sp.exp(-sp.sqrt(X**2)) for n in (0, 1)},
    "gammaln": sp.loggamma(X),
    "betaln": sp.loggamma(X) + sp.loggamma(Y) - sp.loggamma(X + Y),
    "erfcx": sp.erfc(X) * sp.exp(X**2),
    "erfcinv": sp.erfinv(1 - X),
    "log_ndtr": sp.log(sp.erfc(-X / sp.sqrt(2)) / 2),
    "ndtri": sp.sqrt(2) * sp.erfinv(2 * X - 1),
    "negative": -X,
    "expit": 1 / (1 + sp.exp(-X)),
    "square": X**2,
    "reciprocal": 1 / X,
    "exp2": 2**X,
    "expm1": sp.exp(X) - 1,
    "log2": sp.log(X, 2),
    "log10": sp.log(X, 10),
    "log1p": sp.log(1 + X),
}
POINTS = [(0.7, 0.3), (-0.4, 0.9)]
DOMAINS = {
    **dict.fromkeys(["sqrt", "cbrt", "log", "log2", "log10", "power"], ((0.7, 0.3), (1.4, -2.0))),
    "copysign": [(0.7, -0.3), (-0.4, 0.9)],
    "arccosh": [(1.7, 0.3)],
    **dict.fromkeys(["erfinv", "erfcinv", "ndtri"], ((0.7, 0.3),)),
}


def binary(name):
    function = getattr(np, name) if isinstance(getattr(np, name, None), np.ufunc) else getattr(special, name)
    return (lambda x, y: function(x, y)) if getattr(function, "nin", 1) == 2 else lambda x, y: function(x)


def test_every_op_on_floats_has_a_rule_and_a_formula():
    on_floats = {name for name, kind in ops.UFUNCS.items() if "f" in kind.kinds and not isinstance(kind, Libm)}
    giving_floats = {name for name in on_floats if {"d->d", "dd->d"} & set(ops.UFUNCS[name].ufunc.types)}
    assert (
        giving_floats - {"scalar_multiply", "gate", "trigamma"}
        == set(FORMULAS)
        == set(RULES) - {"select", "scalar_multiply", "gate", "trigamma"}
    )


@pytest.mark.parametrize("name", FORMULAS)
def test_rule(name):
    fn, formula = binary(name), FORMULAS[name]
    first = jitcore.grad(fn, (0, 1))

    def derivatives(x, y):
        second = [jitcore.grad(lambda x, y, k=k: first(x, y)[k], (0, 1))(x, y) for k in (0, 1)]
        return [*first(x, y), *second[0], *second[1]]

    expected = [formula.diff(*symbols) for symbols in ([X], [Y], [X, X], [X, Y], [Y, X], [Y, Y])]
    for x, y in DOMAINS.get(name, POINTS):
        exact = [float(slope.subs({X: x, Y: y})) for slope in expected]
        np.testing.assert_allclose(interpreted(derivatives)(x, y), exact, rtol=1e-13, atol=1e-14)
        check_gradient(fn, x, y, run=interpreted)


def test_the_higher_derivatives_of_gammaln():
    third = jitcore.grad(jitcore.grad(jitcore.grad(special.gammaln)))
    x = np.array([0.01, 1, 30, 1e6, -2.3])
    found = interpreted(lambda x: (jitcore.vmap(third)(x), jitcore.vmap(jitcore.grad(third))(x)))(x)
    np.testing.assert_allclose(found, special.polygamma([[2], [3]], x), rtol=1e-13)


@pytest.mark.parametrize(
    ("fn", "x", "expected"),
    [
        (lambda x: np.abs(x).sum(), [0, -1], [0, -1]),
        (lambda x: np.maximum(x, 0).sum(), [0, 1, -1], [0.5, 1, 0]),
        (lambda x: np.fmax(x[0], x[1]), [math.nan, 1], [0, 1]),
        (lambda x: x.max(), [2, 1, 2], [0.5, 0, 0.5]),
        (lambda x: x.max(), [2, math.nan], [math.nan, math.nan]),
        (lambda x: x.prod(), [2, 0, 3], [0, 6, 0]),
        (lambda x: x.prod(), [0, 0, 3], [0, 0, 0]),
        (lambda x: np.sum(x**0 + x**1 + x**2 + x**3), [0], [1]),
        (lambda x: np.sum(np.zeros(1) ** x), [2], [0]),
        (lambda x: np.heaviside(0.0, x).sum(), [2], [1]),
        (lambda x: np.sqrt(x).sum(), [0], [math.inf]),
        (lambda x: np.where(x > 0, np.sqrt(np.where(x > 0, x, 1)), 0).sum(), [-1, 4], [0, 0.25]),
        (lambda x: np.interp(x, [0.0, 1.0, 2.0], [0.0, 2.0, 5.0]).sum(), [-1, 0, 1, 3], [0, 2, 3, 0]),
        (lambda x: x[:0].sum(), [1, 2], [0, 0]),
    ],
)
def test_special_points(fn, x, expected):
    np.testing.assert_array_equal(jitcore.grad(fn)(np.array(x, float)), expected)
