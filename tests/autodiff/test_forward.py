"""Forward mode, and the Jacobians that are made from either mode."""

import dataclasses

import numpy as np
import pytest

import jitcore
from tests.autodiff.differences import STEP, check_both_modes, compiled, sample, symbolic
from tests.autodiff.programs import PROGRAMS
from tests.support.interpreted import interpreted


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_modes_agree(name):
    fn, (x, *rest) = PROGRAMS[name]
    check_both_modes(lambda x: fn(x, *rest), x)


def mixture(a, b):
    c = np.tanh(a @ b)
    c[1:] *= c[:-1].max(axis=0)
    return c.reshape(-1)[::2], np.prod(a, axis=0), np.cumsum(b.T)


@pytest.mark.parametrize("run", [compiled, symbolic])
def test_arrays(run):
    check_both_modes(mixture, sample(5, 6) / 4, sample(7, 6).T / 4, run=run)


def on_complex_numbers(z, x):
    w = np.exp(z * x) / (z + 2) + np.sqrt(z).conj() * np.log(z) + (x + 1j * x**2) ** 2 - z**2.5
    return w, np.abs(w) + np.angle(z), w.real * w.imag, np.sign(z), np.outer(z, w) @ np.outer(w, z).real / 100


def test_complex_numbers():
    check_both_modes(on_complex_numbers, sample(5) + 1j * sample(5, seed=1), sample(5, seed=2))


def test_complex_gradients_follow_jax():
    assert interpreted(jitcore.grad(lambda z: z.real**2 + z.imag**2))(3 + 4j) == 6 - 8j


@pytest.mark.parametrize(
    ("fn", "expected"),
    [
        (lambda x: np.max(x * [1, 1, 0]), 1.5),
        (lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)), 1.5),
        (lambda x: np.sqrt(x)[0], 0.5),
    ],
)
def test_ties_and_unselected_elements(fn, expected):
    with np.errstate(all="ignore"):
        slope = interpreted(lambda x, t: jitcore.jvp(fn, (x,), (t,))[1])(np.array([1.0, 1, -1]), np.arange(1.0, 4))
    assert slope == expected


def differences(fn, x):
    steps = STEP * np.eye(x.size).reshape(-1, *x.shape)
    columns = [(fn(x + step) - fn(x - step)) / (2 * STEP) for step in steps]
    return np.moveaxis(columns, 0, -1).reshape(np.shape(columns[0]) + x.shape)


def tall(x):
    return np.sin(np.outer(x, x[::-1]))


def wide(x):
    return np.array([x.sum(), x.prod()]) * x.ravel()[1]


def stepping(x):
    y = x.copy()
    while y.sum() < 30:
        y[1:] += np.sin(y[:-1]) + 2
    return y


@pytest.mark.parametrize("run", [interpreted, symbolic])
@pytest.mark.parametrize(
    ("fn", "x"),
    [(tall, sample(3)), (wide, sample(2, 3)), (stepping, sample(3)), (lambda x: stepping(x)[1:3], sample(4))],
)
def test_jacobian(fn, x, run):
    np.testing.assert_allclose(run(jitcore.jacobian(fn))(x), differences(fn, x), rtol=1e-6, atol=1e-8, strict=True)


@pytest.mark.parametrize("fn", [tall, wide, stepping])
def test_hessian(fn):
    x = sample(3)
    expected = differences(interpreted(jitcore.jacobian(fn)), x)
    np.testing.assert_allclose(compiled(jitcore.hessian(fn))(x), expected, rtol=1e-6, atol=1e-7, strict=True)


def test_a_jacobian_has_the_tree_of_the_result_and_then_of_the_arguments():
    x = sample(2)
    found = interpreted(jitcore.jacobian(lambda p, s: {"a": p["x"] * s, "b": s * s}, (0, 1)))({"x": x}, 3.0)
    np.testing.assert_equal(found, {"a": ({"x": 3 * np.eye(2)}, x), "b": ({"x": np.zeros(2)}, 6.0)})


def test_any_order_in_any_mix():
    def slope(fn):
        return lambda x: jitcore.jvp(fn, (x,), (1.0,))[1]

    def fourth(x):
        return slope(jitcore.grad(jitcore.jacobian(slope(lambda x: x**5))))(x), jitcore.hessian(slope(np.sin))(x)

    assert interpreted(fourth)(2.0) == pytest.approx((240, -np.cos(2)))


def test_a_jacobian_draws_once():
    found = interpreted(jitcore.jacobian(lambda x, rng: x * rng.gamma(2, size=3)))(sample(3), np.random.default_rng(0))
    np.testing.assert_array_equal(found, np.diag(np.random.default_rng(0).gamma(2, size=3)))


@dataclasses.dataclass(frozen=True)
class Line:
    slope: np.ndarray
    offset: float


def test_jvp_from_python():
    for scale in (2.0, 3.0):
        value, tangent = jitcore.jvp(
            lambda p, s=scale: p.slope * p.offset * s, [Line(np.ones(2), 2.0)], [Line(np.ones(2), 1)]
        )
        np.testing.assert_array_equal([value, tangent], [[2 * scale] * 2, [3 * scale] * 2])


def test_vjp_from_python():
    x, weights = np.ones(2), np.array([2.0, 3.0])
    value, pullback = jitcore.vjp(lambda x, s: x * x * weights * s, x, 2.0)
    np.testing.assert_array_equal(value, [4, 6])
    x[:] = value[:] = 0
    np.testing.assert_equal(pullback(np.array([1.0, 2.0])), (np.array([8.0, 24.0]), 8.0))
    weights += 1
    with pytest.raises(RuntimeError, match="has changed since"):
        pullback(np.ones(2))


def noisy_steps(x, rng, steps):
    y = rng.normal(x, x[0])
    for _ in range(steps):
        y = np.sin(y) * (rng.random(len(x)) < 0.9) + x * rng.normal(size=rng.integers(2, 5)).sum()
    return y


@pytest.mark.parametrize("is_inside", [True, False], ids=["inside jit", "from Python"])
def test_a_pullback_sees_the_draws_of_the_value(is_inside):
    def twice(x, rng, steps):
        value, pullback = jitcore.vjp(lambda x: noisy_steps(x, rng, steps), x)
        return value, pullback(np.array([1.0, 0]))[0], pullback(np.array([0, 1.0]))[0]

    x, rng, reference = sample(2), np.random.default_rng(0), np.random.default_rng(0)
    value, *rows = (interpreted(twice) if is_inside else twice)(x, rng, 3)
    np.testing.assert_allclose(value, noisy_steps(x, reference, 3))
    np.testing.assert_allclose(rows, differences(lambda x: noisy_steps(x, np.random.default_rng(0), 3), x), rtol=1e-6)
    assert rng.random() == reference.random()


@pytest.mark.parametrize("changed", [[40, 1.0], [2, 3.0]], ids=["more draws", "other values"])
def test_draws_do_not_hide_a_change_since_vjp(changed):
    rng, settings = np.random.default_rng(0), np.array([2, 1.0])
    pullback = jitcore.vjp(lambda x: x * settings[1] * rng.random(int(settings[0])).sum(), 1.0)[1]
    settings[:] = changed
    with pytest.raises(RuntimeError, match="has changed since"):
        pullback(1.0)


def test_a_pullback_from_python_can_be_batched():
    x = sample(3)
    (rows,) = jitcore.vmap(jitcore.vjp(np.cumprod, x)[1])(np.eye(3))
    np.testing.assert_allclose(rows, differences(np.cumprod, x), atol=1e-8)


def test_a_pullback_is_differentiated_in_its_turn():
    def fn(x):
        pullback = jitcore.vjp(np.fft.rfft, x)[1]
        return jitcore.hessian(lambda g: np.sum(pullback(g + 0j)[0] ** 2))(x[:2])

    np.testing.assert_allclose(interpreted(fn)(sample(3)), np.diag([6, 3]), atol=1e-14)


def test_a_result_whose_order_depends_on_the_path():
    check_both_modes(lambda a: a.T * a.T if a[0, 0] > 1 else np.sin(a), sample(2, 2))


def test_a_compiled_pullback_does_not_see_later_writes(capsys):
    def noisy(x, w):
        print("called")
        return x * x * w[::-1]

    def run(x, w):
        value, pullback = jitcore.vjp(lambda x: noisy(x, w), x)
        x[:] = w[:] = value[:] = 0
        return pullback(np.ones(2))[0]

    np.testing.assert_array_equal(interpreted(run)(np.ones(2), np.array([2.0, 3.0])), [6, 4])
    assert capsys.readouterr().out == "called\n"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: jitcore.jvp(np.sin, x, x), TypeError, "primals must be a tuple"),
        (lambda x: jitcore.jvp(np.sin, (x,), (x, x)), TypeError, "tangents must have length 1, not length 2"),
        (
            lambda x: jitcore.jvp(np.sin, (x,), (x[1:],)),
            ValueError,
            r"tangents\[0\] must have the shape \(3,\), not \(2,",
        ),
        (
            lambda x: jitcore.jvp(np.sin, (x,), (1.0,)),
            ValueError,
            r"tangents\[0\] must have the shape \(3,\), not \(\)",
        ),
        (lambda x: jitcore.jvp(np.sin, (x,), (x * 1j,)), TypeError, r"tangents\[0\] must be like .* float64"),
        (lambda x: jitcore.jvp(len, ({"a": x},), ({"b": x},)), TypeError, r"tangents\[0\] must have the keys \['a'\]"),
        (lambda x: jitcore.jvp(len, ([x, x],), (x,)), TypeError, r"tangents\[0\] must be a list"),
        (lambda x: jitcore.vjp(np.sin, x)[1](x[1:]), ValueError, "the cotangent must have the shape"),
        (lambda x: jitcore.jacobian(np.argsort)(x), TypeError, "floating-point results"),
        (lambda x: jitcore.jacobian(np.sin)(x * 1j), TypeError, "by real numbers"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        interpreted(call)(sample(3))
