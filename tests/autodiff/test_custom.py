"""`custom_vjp` and `stop_gradient`."""

import numpy as np
import pytest
from scipy import optimize, sparse, special
from scipy.sparse.linalg import splu

import jitcore
from jitcore.trace.tracer import Refused
from tests.autodiff.differences import check_both_modes, check_gradient, sample
from tests.support.interpreted import interpreted


@jitcore.custom_vjp
def lambert(x):
    return special.lambertw(x).real


def lambert_forward(x):
    w = lambert(x)
    return w, (x, w)


def lambert_backward(residuals, g):
    x, w = residuals
    return (g * w / (x * (1 + w)),)


lambert.defvjp(lambert_forward, lambert_backward)


def repeated(x):
    for _ in range(3):
        x = lambert(x * 2) if x[0] > 0.7 else lambert(x) + 1
    return x


def test_a_rule_for_a_library_call():
    check_both_modes(repeated, sample(3))


def test_a_rule_is_differentiated_in_its_turn():
    w = special.lambertw(2.0).real
    second = -(w**2) * (w + 2) / (4 * (1 + w) ** 3)
    found = interpreted(lambda x: (jitcore.grad(jitcore.grad(lambert))(x), jitcore.hessian(lambert)(x)))(2.0)
    assert found == pytest.approx((second, second))


@jitcore.custom_vjp
def clipped(limit, times, p):
    return {"y": p["x"] * times}


clipped.defvjp(
    lambda limit, times, p: (clipped(limit, times, p), limit),
    lambda limit, g: (None, None, {"x": np.clip(g["y"], -limit, limit)}),
)


def test_a_rule_replaces_the_derivative_under_vmap_too():
    def loss(x, limit):
        return np.sum(jitcore.vmap(lambda x: clipped(limit, 2, {"x": x})["y"] ** 2)(x))

    np.testing.assert_equal(interpreted(jitcore.grad(loss, (0, 1)))(np.array([0.1, 5]), 1.0), ([0.4, 1], 0))
    assert clipped(1.0, 2, {"x": 3}) == interpreted(lambda x: clipped(1.0, 2, {"x": x}))(3) == {"y": 6}


def with_rules(forward, backward):
    fn = jitcore.custom_vjp(lambda x: x)
    fn.defvjp(forward, backward)
    return fn


@pytest.mark.parametrize(
    ("fn", "error", "message"),
    [
        (jitcore.custom_vjp(np.sin), TypeError, "before `defvjp`"),
        (with_rules(lambda x: x, lambda _, g: (g,)), TypeError, "`forward` must give a pair"),
        (with_rules(lambda x: (x, None), lambda _, g: g), TypeError, "`backward` must be a tuple"),
        (with_rules(lambda x: (x, None), lambda _, g: (g[1:],)), ValueError, r"`backward`\[0\] must have the shape"),
    ],
)
def test_bad_rules(fn, error, message):
    with pytest.raises(error, match=message):
        interpreted(jitcore.grad(lambda x: fn(x).sum()))(sample(3))


def test_what_a_rule_does_not_cover_is_refused():
    apply = jitcore.custom_vjp(lambda f, x: f(x))
    apply.defvjp(lambda f, x: (f(x), None), lambda _, g: (None, g))
    with pytest.raises(Refused, match="not among its arguments"):
        interpreted(jitcore.grad(lambda a: apply(lambda x: x * a, 2.0)))(3.0)


def test_a_rule_that_is_made_in_the_function_and_gets_its_defaults():
    def fn(x):
        @jitcore.custom_vjp
        def reversed_slope(y, rate=2.0):
            return y

        reversed_slope.defvjp(lambda y, rate: (y, rate), lambda rate, g: (-rate * g, None))
        return reversed_slope(x) + reversed_slope(rate=5.0, y=x)

    assert interpreted(jitcore.value_and_grad(fn))(1.0) == (fn(1.0), -7)


@jitcore.custom_vjp
def cube_root(a):
    return optimize.brentq(lambda x: x**3 - a, 1, 10, xtol=1e-15)  # it raises for the first numbers that are made up


cube_root.defvjp(lambda a: (x := cube_root(a), x), lambda x, g: (g / (3 * x * x),))


def test_a_function_that_needs_python():
    def fn(a):
        return jitcore.hessian(cube_root)(a[0] * 1), jitcore.vmap(jitcore.grad(cube_root))(a)

    np.testing.assert_allclose(np.hstack(jitcore.jit(fn, strict=True)(np.array([8.0, 27]))), [-1 / 144, 1 / 12, 1 / 27])


def factorized(p, b):
    factors = splu(sparse.csc_array(np.diag(p["diagonal"]) + np.eye(len(b), k=1)))
    x = factors.solve(b)
    b[:] = 0
    return x, {"factors": factors, "x": x}


def through_factors(saved, g):
    by_b = saved["factors"].solve(g, "T")
    return {"diagonal": -by_b * saved["x"], "unused": None}, by_b


sparse_solve = jitcore.custom_vjp(lambda p, b: factorized(p, b.copy())[0])
sparse_solve.defvjp(factorized, through_factors)


def implicit_steps(diagonal, u):
    for _ in range(STEPS[0]):
        u = sparse_solve({"diagonal": diagonal, "unused": u[0]}, np.sin(u)) + u
    return u


STEPS = np.array([3])


def test_rules_that_need_python():
    check_gradient(lambda d, u: implicit_steps(d, u).sum(), sample(3), sample(3, seed=1))
    found = interpreted(jitcore.jacobian(lambda b: sparse_solve({"diagonal": np.ones(2), "unused": 0.0}, b)))(
        np.ones(2)
    )
    np.testing.assert_array_equal(found, [[1, -1], [0, 1]])
    with pytest.raises(Refused, match="through_factors, which has no derivative rule"):
        interpreted(lambda d: jitcore.jvp(implicit_steps, (d, d), (d, d)))(sample(3))


def in_python(fn):
    return lambda *args: eval("fn(*args)", {"fn": fn, "args": args})


@pytest.mark.parametrize(
    ("forward", "backward", "error", "message"),
    [
        (lambda x: (x, 1 / 0), lambda _, g: (g,), Refused, "a trial of that raised ZeroDivisionError"),
        (
            lambda x: (x if x[0] < 0.9 else 1.0, 0),
            lambda _, g: (g,),
            TypeError,
            r"\[0\] must be of one kind in all calls",
        ),
        (lambda x: (x, 0), lambda _, g: g, TypeError, "`backward` must be a tuple"),
        (lambda x: (x, 0), lambda _, g: (), TypeError, "`backward` must have 0 in it"),
        (lambda x: (x, 0), lambda _, g: (g[1:],), ValueError, r"`backward`\[0\] must have the shape \(3,\)"),
        (lambda x: (x, 0), lambda _, g: (g * 1j,), TypeError, r"`backward`\[0\] must be like .* float64"),
    ],
)
def test_bad_rules_in_python(forward, backward, error, message):
    fn = with_rules(in_python(forward), in_python(backward))
    with pytest.raises(error, match=message):
        interpreted(jitcore.grad(lambda x: fn(x + 1).sum()))(sample(3))


def test_stop_gradient():
    def fn(x):
        frozen = jitcore.stop_gradient({"x": x, "rounded": np.linalg.cond(np.diag(x)), "n": 2})
        return np.sum(x * x * frozen["x"]) + frozen["rounded"].sum() * frozen["n"]

    x = sample(3)
    np.testing.assert_allclose(interpreted(jitcore.grad(fn))(x), 2 * x * x)
    np.testing.assert_allclose(interpreted(jitcore.hessian(fn))(x), np.diag(2 * x))
    assert jitcore.stop_gradient(x) is x


@pytest.mark.parametrize("limit", [lambda g: np.clip(g, -1, 1), np.sign, lambda g: np.where(g > 1, 1, g)])
def test_a_backward_rule_that_is_not_linear_has_no_transpose(limit):
    identity = jitcore.custom_vjp(lambda x: x)
    identity.defvjp(lambda x: (x, None), lambda _, g: (limit(g),))
    x = np.ones(2)
    np.testing.assert_array_equal(interpreted(jitcore.jacobian(lambda x: 5 * identity(x)))(x), np.eye(2))
    with pytest.raises(jitcore.CompileError, match="not linear in its cotangent"):
        jitcore.jvp(identity, (x,), (x,))
