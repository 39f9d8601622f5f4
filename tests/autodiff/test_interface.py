"""How gradients are asked for, and what is refused."""

import collections
import dataclasses
import inspect
import os
import pickle
import runpy
import traceback
from pathlib import Path

import numpy as np
import pytest

import jitcore
from tests.autodiff.differences import sample
from tests.support.interpreted import interpreted

Layer = collections.namedtuple("Layer", "weight bias")


def cubes(x, scale=1.0):
    return scale * np.sum(x**3)


def test_argnums():
    x = sample(3)
    np.testing.assert_allclose(jitcore.grad(cubes)(x, scale=2), 6 * x**2)
    assert jitcore.grad(cubes, -1)(x, 2.0) == pytest.approx(cubes(x))
    value, (by_scale, by_x) = jitcore.value_and_grad(cubes, [1, 0])(x, 2.0)
    np.testing.assert_allclose([value, by_scale, *by_x], [cubes(x, 2), cubes(x), *6 * x**2])


def test_parameters_in_containers():
    def loss(p):
        return np.sum(p["layers"][0].weight * p["layers"][1].bias) * p["scale"][0]

    a, b = sample(3), sample(3, seed=1)
    gradient = jitcore.grad(loss)({"layers": [Layer(a, None), Layer(a, b)], "scale": (2.0,)})
    assert type(gradient["layers"][0]) is Layer
    expected = {"layers": [Layer(2 * b, None), Layer(0 * a, 2 * a)], "scale": (np.sum(a * b),)}
    np.testing.assert_equal(gradient, expected)


@pytest.mark.parametrize(
    "x",
    [
        np.float32(2),
        np.array(2.0),
        sample(3).astype(np.float16),
        sample(3, 4).astype(np.float32).T,
        sample(3, 4)[::-1, ::2],
        np.broadcast_to(sample(3), (2, 3)),
        np.empty((0, 2)),
    ],
)
def test_a_gradient_is_like_its_argument(x):
    gradient = jitcore.grad(lambda x: np.sum(x * x * np.float64(2)))(x)
    assert (type(gradient), gradient.dtype, gradient.shape) == (type(x), x.dtype, x.shape)
    np.testing.assert_array_equal(gradient, 4 * x)


@dataclasses.dataclass
class Model:
    layer: Layer
    scale: float

    def loss(self):
        return np.sum(self.layer.weight**2) * self.scale


def test_a_dataclass_of_parameters():
    assert interpreted(jitcore.grad(Model.loss))(Model(Layer(3.0, 1.0), 2.0)) == Model(Layer(12.0, 0.0), 9.0)


@dataclasses.dataclass(frozen=True)
class Dense:
    weight: float
    power: int = 3
    activation: object = np.sin
    name: str = "dense"


@dataclasses.dataclass
class Derived:
    weight: float

    def __post_init__(self):
        self.twice = 2 * self.weight


def test_settings_among_the_parameters():
    gradient = interpreted(jitcore.grad(lambda p: p.activation(p.weight) + p.weight**p.power))(Dense(0.0))
    assert gradient == Dense(1.0)


def test_an_outer_derivative_sees_through_aux():
    def inner(x):
        gradient, aux = jitcore.grad(lambda y: (y * y, np.array([3 * y])), has_aux=True)(x)
        return gradient + aux[0]

    assert interpreted(jitcore.grad(inner))(1.0) == 5
    assert interpreted(jitcore.jacobian(inner))(1.0) == 5


def test_containers_are_updated_in_copies():
    def fn(parameters, state):
        parameters["w"] = parameters["w"] * 2
        state["layers"][0].weight[:] += parameters["w"]
        return np.sum(state["layers"][0].weight ** 2)

    parameters, state = {"w": np.ones(2)}, {"layers": [Model(None, 1.0)]}
    state["layers"][0].weight = np.ones(2)
    np.testing.assert_equal(interpreted(jitcore.grad(fn))(parameters, state), {"w": [12, 12]})
    np.testing.assert_equal([parameters["w"], state["layers"][0].weight], np.ones((2, 2)))


def test_has_aux():
    def fn(x):
        total = 0
        for item in x:
            total += item * item
        return total, {"total": total, "order": np.argsort(x), "inverse": np.linalg.cond(np.diag(x)), "name": "fit"}

    x = np.array([2.0, 1.0])
    np.testing.assert_equal(interpreted(jitcore.value_and_grad(fn, has_aux=True))(x), (fn(x), 2 * x))
    np.testing.assert_equal(interpreted(lambda x: jitcore.grad(fn, has_aux=True)(x))(x), (2 * x, fn(x)[1]))


def test_arguments_are_updated_in_copies():
    def fn(x, state):
        x[1:] *= x[:-1]
        state += x
        return np.sum(state**2)

    x, state = np.array([2.0, 3.0]), np.ones(4)
    np.testing.assert_array_equal(interpreted(lambda x, s: jitcore.grad(fn)(x, s[::2]))(x, state), [48, 28])
    np.testing.assert_equal([x, state], [[2, 3], [1] * 4])


def test_gradients_are_separate_arrays():
    x = sample(3)
    first, second = jitcore.grad(lambda x, y: np.sum(x + y), (0, 1))(x, x)
    assert not np.shares_memory(first, second)
    np.testing.assert_array_equal([first, second], np.ones((2, 3)))


def test_inside_a_jitted_function():
    def descend(x, steps):
        gradient = jitcore.grad(lambda y: np.sum(y * y * x))  # the closure's `x` is a constant
        for _ in range(steps):
            x -= 0.25 * gradient(x)
        return x

    expected = sample(3)
    for _ in range(4):
        expected -= 0.5 * expected**2
    np.testing.assert_allclose(jitcore.jit(descend, strict=True)(sample(3), 4), expected)


def test_nested_gradients_do_not_confuse_their_variables():
    assert jitcore.grad(lambda x: x * jitcore.grad(lambda y: x + y)(x))(3.0) == 1
    assert jitcore.grad(jitcore.grad(jitcore.grad(lambda x: x**4)))(2.0) == 48


def test_under_jit_with_options():
    gradient = jitcore.jit(jitcore.grad(jitcore.jit(cubes)), size_optimizations=False, fastmath=True)
    for n in (1, 5, 40):
        np.testing.assert_allclose(gradient(sample(n)), 3 * sample(n) ** 2)
    assert gradient.compilations == 1


def test_it_is_a_jitted_function():
    gradient = jitcore.grad(cubes)
    assert (gradient.__name__, inspect.signature(gradient)) == ("grad(cubes)", inspect.signature(cubes))
    assert len(gradient.explain(sample(100)).kernels) == 1
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(gradient))(np.ones(2)), [3, 3])


def test_side_effects_happen_once(capsys):
    def noisy(x, rng):
        print("called")
        return np.sum(x * rng.normal(size=3))

    gradient = jitcore.grad(noisy)(sample(3), np.random.default_rng(0))
    np.testing.assert_array_equal(gradient, np.random.default_rng(0).normal(size=3))
    assert capsys.readouterr().out == "called\n"


def test_draws_and_prints_in_a_loop(capsys):
    def walk(x, rng, steps):
        for step in range(steps):
            x = np.sin(x) + x[0] * rng.normal(size=2)
            if x[1] > 0:
                x[0] *= rng.gamma(2, size=100).mean()
                print(step)
        return x

    x, generators = sample(2), [np.random.default_rng(1) for _ in range(3)]
    expected = np.array([walk(x + 1e-100j * unit, np.random.default_rng(1), 4).imag * 1e100 for unit in np.eye(2)]).T
    capsys.readouterr()
    walk(x, generators[0], 4)
    printed = capsys.readouterr().out
    gradient = interpreted(jitcore.grad(lambda *args: walk(*args)[0]))(x, generators[1], 4)
    assert capsys.readouterr().out == printed != ""
    np.testing.assert_allclose(gradient, expected[0])
    np.testing.assert_allclose(interpreted(jitcore.jacobian(walk))(x, generators[2], 4), expected)
    assert len({rng.random() for rng in generators}) == 1


def test_the_functions_own_errors_are_raised():
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        jitcore.grad(lambda x, at: x[at].sum())(sample(3), np.array([7]))
    with pytest.raises(ValueError, match="broadcast"):
        jitcore.grad(lambda x: np.sum(x + x[1:]))(sample(3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jitcore.grad(3), TypeError, "needs a function"),
        (lambda: jitcore.grad(cubes, "x"), TypeError, "argnums must be an int"),
        (lambda: jitcore.grad(cubes, 1)(1.0), TypeError, "names argument 1, but the call has 1"),
        (lambda: jitcore.grad(cubes, (0, 0))(1.0), ValueError, "twice"),
        (lambda: jitcore.grad(cubes)(2), TypeError, "not by 'int' in argument 0"),
        (lambda: jitcore.grad(len)({"w": [1.0, 2]}), TypeError, r"not by 'int' in argument 0\['w'\]\[1\]"),
        (lambda: jitcore.grad(lambda p: p.twice)(Derived(1.0)), TypeError, "argument 0.twice must be a field"),
        (lambda: jitcore.grad(cubes)(np.ones(2, complex)), TypeError, "one real number, not 'complex128'"),
        (lambda: jitcore.grad(cubes, has_aux=True)(1.0), TypeError, "must give a pair"),
        (lambda: jitcore.grad(lambda x: x * 2)(np.ones(2)), TypeError, "one real number, not a 1-dimensional array"),
        (lambda: jitcore.grad(lambda x: x.argmax())(np.ones(2)), TypeError, "one real number, not 'int64'"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def library_call(x):
    y = np.spacing(x)  # here
    return y.sum()


def bit_pattern(x):
    bits = x.view(np.int64)  # here
    return np.sum((bits + 0).view(np.float64))


STATE, OWNER = np.zeros(3), Model(None, 1.0)


def write_to_global(x):
    STATE[0] = x[0]  # here
    return STATE.sum()


def write_under_two_names(x):
    y = x * 2
    either = y if x[0] > 1 else STATE
    y[0] = 0  # here
    return either.sum()


def arrays_in_a_list(x):
    states = []
    for _ in range(int(x[0] * 100)):
        x = x * 2
        states.append(x)  # here
        x += 1
    return states[-1].sum()


def write_to_an_item(x):
    weights, kept = np.ones(3), []
    for _ in range(40):
        kept.append(weights)
        weights[0] += 1  # here
    return sum((item * x).sum() for item in kept)


def table_of_lists(x):
    table = [[0.0] * 3 for _ in range(int(x[0] * 100))]
    for row in range(len(table)):
        table[row][1] = x[0]  # here
    return sum(map(sum, table))


def assignment_to_an_attribute(x):
    OWNER.scale = x[0]  # here
    return x.sum()


def draws_in_a_loop(x):
    while x[0] < 100:
        np.random.shuffle(order := np.arange(3))  # here
        x = x[order] * 2
    return x.sum()


@pytest.mark.parametrize(
    ("fn", "what"),
    [
        (library_call, "spacing, which has no derivative rule"),
        (bit_pattern, "a view as another dtype"),
        (write_to_global, "an array that the function did not make"),
        (write_under_two_names, "under another shape or name"),
        (arrays_in_a_list, "a growing list"),
        (write_to_an_item, "that a growing list holds"),
        (table_of_lists, "or list that a growing list holds"),
        (assignment_to_an_attribute, "outside itself"),
        (draws_in_a_loop, "a call with side effects"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda gradient: gradient, jitcore.jit], ids=["directly", "under jit"])
def test_refusals_name_the_line(fn, what, wrap):
    with pytest.raises(jitcore.CompileError, match=rf"{what}.*\n.*, in {fn.__name__}\n.*# here\n  fix: "):
        wrap(jitcore.grad(fn))(sample(3))


def test_what_needs_python_gets_advice_for_a_derivative():
    with pytest.raises(jitcore.CompileError, match=r"needs Python for a call to getpid(?s:.*)fix: .* `custom_vjp`"):
        jitcore.grad(lambda x: x * os.getpid())(1.0)


@jitcore.grad
def with_nans(x):
    root = np.sqrt(x)  # value
    return np.sum(np.arctan2(root, root))  # slope


@pytest.mark.parametrize(
    ("x", "what", "message"), [(-1, "value", "in sqrt"), (0, "slope", "the derivative of arctan2")]
)
def test_finding_a_nan(x, what, message):
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError, match=message) as caught:
        with_nans(np.array([1.0, x]))
    assert any(f"# {what}" in frame.line for frame in traceback.extract_tb(caught.tb))
    with np.errstate(invalid="ignore", over="raise"):
        assert np.isnan(with_nans(np.array([1.0, x]))[1])


def test_finding_infinite_slopes_that_cancel():
    def fn(x):
        first = np.sqrt(x)
        return np.sum(first - np.cbrt(x))

    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError, match="the derivative of sqrt"):
        interpreted(jitcore.grad(fn))(np.zeros(2))


def test_nothing_may_escape():
    def leaky(x):
        kept = {}

        def loss(y):
            kept["square"] = y * y
            return y.sum()

        return jitcore.grad(loss)(x), kept

    with pytest.raises(jitcore.CompileError, match="outside itself"):
        jitcore.jit(leaky)(sample(3))


def test_with_compilation_disabled(monkeypatch):
    monkeypatch.setenv("JITCORE_DISABLE", "1")
    with pytest.raises(jitcore.CompileError, match="must be compiled"):
        jitcore.grad(cubes)(1.0)


def test_example():
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "gradients.py"), run_name="__main__")
