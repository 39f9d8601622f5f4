"""`custom_vjp` and `stop_gradient`."""

import numpy as np
import pytest
from scipy import special

import jitcore
from jitcore.trace.tracer import Refused
from tests.autodiff.differences import check_both_modes, sample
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


def test_stop_gradient():
    def fn(x):
        frozen = jitcore.stop_gradient({"x": x, "rounded": np.linalg.cond(np.diag(x)), "n": 2})
        return np.sum(x * x * frozen["x"]) + frozen["rounded"].sum() * frozen["n"]

    x = sample(3)
    np.testing.assert_allclose(interpreted(jitcore.grad(fn))(x), 2 * x * x)
    np.testing.assert_allclose(interpreted(jitcore.hessian(fn))(x), np.diag(2 * x))
    assert jitcore.stop_gradient(x) is x
