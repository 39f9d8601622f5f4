"""`lambdify` against `sympy.lambdify`."""

import pickle

import numpy as np
import pytest
import sympy as sp
from sympy.utilities.lambdify import implemented_function

import jitcore
from tests.support.compare import Tolerance, assert_same_call, assert_same_value

pytestmark = pytest.mark.filterwarnings("error::jitcore.FallbackWarning")

x, y, k = sp.symbols("x y k")
X, Y = np.linspace(-2, 2, 40), np.linspace(0.5, 3, 40)
EXPRESSIONS = [
    sp.sin(x * y) ** 2 + sp.exp(-x * y) / sp.sqrt(y) + sp.Rational(1, 3) * sp.pi,
    [x**-2, (sp.Abs(x), sp.sign(x), 7), sp.atan2(x, y) + sp.floor(x) + sp.Mod(x, y) + sp.E],
    sp.Piecewise((x**2, (x < 0) & (y > 1)), (sp.log(y), (x > 1) | (y < 0.7)), (1, True)),
    sp.Piecewise((x, x > 0)),
    [sp.Max(x, y, 1), sp.Min(x, y), sp.Heaviside(x), sp.sinc(x), sp.cot(y)],
    [sp.exp(sp.I * x) * y, sp.re(x), sp.conjugate(x + sp.I)],
    [sp.erf(x), sp.gamma(y), sp.besselj(1, y)],
    sp.Matrix([[x * y, x + y], [sp.cos(x * y), y]]),
    sp.Array([x, x * y]),
    sp.Sum(sp.sin(x * k) * sp.cos(x * k), (k, 0, 3)),
    (x, x * y, [y + 1, sp.Matrix([x, y])]),
    implemented_function("twice", lambda a: 2 * a)(x) + y,
]


@pytest.mark.parametrize("expressions", EXPRESSIONS, ids=lambda e: str(e)[:30])
def test_it_agrees_with_sympy(expressions):
    ours, theirs = jitcore.lambdify((x, y), expressions), sp.lambdify((x, y), expressions)
    assert_same_call(ours, theirs, lambda: (X, Y), Tolerance.LOOSE)
    assert_same_call(ours, theirs, lambda: (0.3, 1.5), Tolerance.LOOSE)


def test_the_conventions_for_arguments():
    assert jitcore.lambdify(x, x + 1)(2) == 3
    assert jitcore.lambdify([x, y], x - y)(y=1, x=5) == 4
    assert jitcore.lambdify([k, (x, y)], k * x - y)(2, np.array([3.0, 1.0])) == 5
    f, odd = sp.Function("f")(x), sp.Symbol(r"\alpha'")
    assert jitcore.lambdify([f, f.diff(x), odd], f * f.diff(x) + odd)(2, 3, 4) == 10


def test_symbols_may_have_the_names_of_functions_and_temporaries():
    e, sin, x0 = sp.symbols("e sin x0")
    f = jitcore.lambdify([e, sin, x0], [e + sp.E, sp.sin(sin + 1) * (sin + 1)])
    np.testing.assert_allclose(f(1.0, 2.0, 9.0), [1 + np.e, 3 * np.sin(3)])


def test_matrix_symbols():
    a = sp.MatrixSymbol("A", 2, 2)
    value = np.array([[1.0, 2.0], [3.0, 5.0]])
    np.testing.assert_allclose(jitcore.lambdify(a, a * a.T + a.I)(value), value @ value.T + np.linalg.inv(value))


def test_a_jacobian_is_one_kernel_and_broadcasts_its_constants():
    jacobian = sp.Matrix([sp.exp(x * y), x + 2 * y, sp.sin(x * y)]).jacobian([x, y])
    f, args = jitcore.lambdify((x, y), jacobian), (X.astype(np.float32), Y.astype(np.float32)[:, None])
    entries = [sp.lambdify((x, y), entry)(*args) for entry in jacobian]
    want = np.array(np.broadcast_arrays(*entries), np.float32).reshape(3, 2, 40, 40)
    assert_same_value(f(*args), want, Tolerance.LOOSE)
    assert_same_value(f.__wrapped__(*args), want, Tolerance.LOOSE)
    (kernel,) = f.explain(*args).kernels
    assert sum(origin.op == "exp" for origin in kernel.origins) == 1


def test_a_list_is_one_kernel():
    shared = sp.exp(x * y)
    f = jitcore.lambdify((x, y), [sp.sin(shared + n) for n in range(1, 13)])
    assert len(f.explain(X, Y).kernels) == 1


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        (sp.Function("mystery")(x), "mystery"),
        (sp.meijerg([[], []], [[0], []], x), "meijerg"),
        (sp.Integral(sp.exp(-k * k), (k, 0, x)), "Integral"),
        (sp.Derivative(sp.Function("g")(x), x), "Derivative"),
    ],
)
def test_what_cannot_be_compiled_is_named(expression, name):
    with pytest.raises(jitcore.CompileError, match=f"SymPy function {name}"):
        jitcore.lambdify(x, 1 + expression)


def test_a_symbol_that_is_no_argument_is_named():
    with pytest.raises(ValueError, match=r"\by\b"):
        jitcore.lambdify(x, x + y)


def test_it_pickles():
    data = pickle.dumps(jitcore.lambdify((x, y), sp.Matrix([x * y, 1])))
    assert_same_value(pickle.loads(data)(X, Y), np.array([[X * Y], [np.ones(40)]]))


def test_a_symbol_may_have_the_name_of_a_module_or_a_builtin():
    a, b, c, d, index = sp.symbols("numpy scipy abs builtins range")
    table = sp.IndexedBase("math")
    expressions = [sp.sin(a) * sp.Abs(c) + sp.erf(b), sp.Matrix([a, 1]), sp.Sum(d * table[index], (index, 0, 2))]
    got = jitcore.lambdify([a, [b, c], d, table], expressions)(X, (Y, -Y), builtins=2.0, math=Y)
    assert_same_value(got[0], sp.lambdify([x, y], sp.sin(x) * y + sp.erf(y))(X, Y), Tolerance.LOOSE)
    assert (got[1][0, 0] == X).all() and got[2] == pytest.approx(2 * Y[:3].sum())
