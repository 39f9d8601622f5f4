"""`vmap`, against a loop in Python."""

import numpy as np
import pytest

import jitcore
from jitcore.ir import ops
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace
from tests.autodiff.differences import check_both_modes, compiled, sample, symbolic
from tests.autodiff.programs import PROGRAMS
from tests.support.interpreted import interpreted


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    fn, (x, *rest) = PROGRAMS[name]
    batch = np.array([x * scale for scale in (1, 0.7, 1.2)])
    found = interpreted(jitcore.vmap(fn, (0, *[None] * len(rest))))(batch, *rest)
    np.testing.assert_allclose(found, [fn(item, *rest) for item in batch], rtol=1e-12)


def newton(a):
    x = a
    while abs(x * x - a) > 1e-12:
        x = (x + a / x) / 2
    return x if a > 1 else -x


def layer(w, x):
    return np.tanh(w @ x)


def loss(w, x):
    return np.sum(layer(w.T, layer(w, x)).reshape(-1, 1) ** 2)


def sandwich(w, m):
    return (m @ w).T @ m


@pytest.mark.parametrize("run", [compiled, symbolic])
def test_loops_products_and_gradients(run):
    def everything(a, w, xs, ms):
        shared = (None, 0)
        return (
            jitcore.vmap(newton)(a),
            jitcore.vmap(loss, shared)(w, xs),
            jitcore.vmap(jitcore.grad(loss), shared)(w, xs[:2]),
            jitcore.vmap(sandwich, shared)(w, ms),
        )

    a, w, xs, ms = sample(40), sample(10, 9) / 9, sample(11, 9), sample(2, 20, 10)
    gradient = interpreted(jitcore.grad(loss))
    expected = (
        [*map(newton, a)],
        [loss(w, x) for x in xs],
        [gradient(w, x) for x in xs[:2]],
        [sandwich(w, m) for m in ms],
    )
    for found, exact in zip(run(everything)(a, w, xs, ms), expected, strict=True):
        np.testing.assert_allclose(found, exact, rtol=1e-12)


def test_products_with_a_shared_matrix_become_one():
    traced = trace(jitcore.vmap(loss, (None, 0)), (sample(20, 30), sample(40, 30)), {}, SizeHistory(True))
    first, _ = (op for op in traced.function.body.ops if op.kind is ops.MATMUL)
    assert first.operands[0] in traced.function.body.args  # and not a copy of the batch


def test_derivatives_of_a_batch():
    check_both_modes(batched_layer, sample(3, 2), sample(4, 2))


def batched_layer(w, xs):
    return jitcore.vmap(layer, (None, 0))(w, xs), jitcore.vmap(newton)(xs[0])


def test_axes_and_containers():
    def fn(p, scale, *, shift):
        return {"sum": p["a"] + p["b"] * scale + shift, "same": p["b"], "name": "kept", "one": 1}

    a, b, shift = sample(2, 3, 4), sample(2, 4), sample(3)
    found = interpreted(jitcore.vmap(fn, ({"a": 1, "b": None}, None), {"sum": -1, "same": 0, "name": 0, "one": 0}))(
        {"a": a, "b": b}, 2, shift=shift
    )
    total = np.stack([a[:, k] + b * 2 + shift[k] for k in range(3)], -1)
    np.testing.assert_equal(found, {"sum": total, "same": np.array([b] * 3), "name": "kept", "one": np.ones(3, int)})


@pytest.mark.parametrize("count", [0, 3])
def test_a_result_that_is_the_same_for_every_item(count):
    x, w = sample(count), sample(2)
    found = interpreted(jitcore.vmap(lambda x, w: (x * w, np.sin(w), w[0]), (0, None), (0, None, None)))(x, w)
    np.testing.assert_equal(found, (np.outer(x, w), np.sin(w), w[0]))


def test_nested_and_empty():
    outer = interpreted(jitcore.vmap(jitcore.vmap(lambda x, y: x - y, (None, 0)), (0, None)))
    for x in (sample(3), sample(0)):
        np.testing.assert_array_equal(outer(x, sample(2)), x[:, None] - sample(2), strict=True)


def test_effects_happen_for_each_item_in_order(capsys):
    def fn(row, total, rng):
        total += 1
        row *= total[0]
        print(total[0])
        return rng.gamma(2)

    x, total = np.ones((2, 2)), np.zeros(1)
    found = interpreted(jitcore.vmap(fn, (0, None, None)))(x, total, np.random.default_rng(0))
    np.testing.assert_equal([found, x], [np.random.default_rng(0).gamma(2, size=2), np.array([[1, 1], [2, 2]])])
    assert capsys.readouterr().out == "1.0\n2.0\n"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: jitcore.vmap(np.add)(x, x[1:]), ValueError, "3 in argument 0 and 2 in argument 1"),
        (lambda x: jitcore.vmap(np.add)(x, 1.0), ValueError, "cannot map argument 1, which is 'float'"),
        (lambda x: jitcore.vmap(np.add, (0,))(x, x), ValueError, "an item for each of the 2"),
        (lambda x: jitcore.vmap(np.sin, 1)(x), ValueError, "in_axes names axis 1 of argument 0"),
        (lambda x: jitcore.vmap(np.sin, 0, 1)(x), ValueError, "out_axes names axis 1 of the result"),
        (lambda x: jitcore.vmap(np.sin, 0, None)(x), ValueError, "out_axes is None for the result, which may differ"),
        (lambda x: jitcore.vmap(np.sin, None)(x), ValueError, "needs an array to map"),
        (lambda x: jitcore.vmap(np.sin, "0")(x), TypeError, "in_axes must have an int for argument 0"),
        (lambda x: jitcore.vmap(lambda k: x[k])(np.arange(4)), IndexError, "index 3 is out of bounds"),
        (lambda x: jitcore.vmap(lambda y: x[5])(x), IndexError, "index 5 is out of bounds"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        interpreted(call)(sample(3))


def powers(x, count):
    found = [x]
    for _ in range(count):
        found.append(found[-1] * x)
    return np.array(found)


def test_shapes_that_only_a_run_can_show():
    x, k = sample(2, 1), np.arange(1, 5)[:, None]
    found = interpreted(jitcore.vmap(lambda x, n: (powers(x, n), jitcore.jacobian(powers)(x, n)), (0, None)))(x, 3)
    np.testing.assert_allclose(found[0], x[:, None] ** k)
    np.testing.assert_allclose(found[1][..., 0], k * x[:, None] ** (k - 1))
    with pytest.raises(ValueError, match=r"different shapes: \(1,\) and \(2,\)"):
        interpreted(jitcore.vmap(lambda x: x[x > 0]))(np.tri(2))


def test_such_shapes_are_refused_beside_side_effects():
    with pytest.raises(jitcore.CompileError, match=r"shape depends on the data.*\n.*\n.*x\[x > 1\]"):
        jitcore.vmap(lambda x: x[x > 1] * np.random.gamma(2))(sample(3, 4))
