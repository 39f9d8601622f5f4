"""Checks gradients against central differences of the uncompiled function."""

import numpy as np

import jitcore
from tests.support.interpreted import interpreted

STEP = 1e-6


def sample(*shape, low=0.5, high=1.5, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape)


def central_differences(fn, args, position):
    x = np.array(args[position], dtype=float)
    slopes = np.empty_like(x)
    for index in np.ndindex(x.shape):
        values = []
        for step in (STEP, -STEP):
            moved = x.copy()
            moved[index] += step
            argument = moved if isinstance(args[position], np.ndarray) else float(moved)
            values.append(fn(*args[:position], argument, *args[position + 1 :]))
        slopes[index] = (values[0] - values[1]) / (2 * STEP)
    return slopes


def float_positions(args):
    return tuple(k for k, x in enumerate(args) if np.asarray(x).dtype.kind == "f")


def compiled(fn, **options):
    return jitcore.jit(fn, strict=True, cache=False, **options)


def symbolic(fn):
    """Before any pass, and with no extent known."""
    return interpreted(fn, size_optimizations=False)


def check_gradient(fn, *args, run=compiled):
    """By every floating-point argument."""
    positions, before = float_positions(args), [np.copy(x) for x in args]
    value, gradients = run(jitcore.value_and_grad(fn, positions))(*args)
    np.testing.assert_allclose(value, fn(*args), rtol=1e-11, atol=1e-12)
    for position, gradient in zip(positions, gradients, strict=True):
        assert type(gradient) is type(args[position])
        expected = central_differences(fn, args, position)
        np.testing.assert_allclose(np.asarray(gradient), expected, rtol=1e-5, atol=1e-6 * (1 + abs(value)), strict=True)
    np.testing.assert_equal(list(args), before)


def check_both_modes(fn, *args, run=interpreted):
    """`fn` may give any tuple of arrays, real or complex. Compares `jvp` with differences, and `vjp` with `jvp`."""

    def like(x, seed):
        real, imag = (sample(*np.shape(x), low=-1, seed=k) for k in (seed, seed + 100))
        return (real + 1j * imag if np.iscomplexobj(x) else real)[()]

    def outputs(*args):
        result = fn(*args)
        return tuple(result) if isinstance(result, tuple) else (result,)

    def both(args, tangents, cotangents):
        return jitcore.jvp(outputs, args, tangents), jitcore.vjp(outputs, *args)[1](cotangents)

    def pairing(xs, ys):
        return sum(np.sum(x * y).real for x, y in zip(xs, ys, strict=True))

    expected = outputs(*args)
    tangents, cotangents = (
        tuple(like(x, k) for k, x in enumerate(xs, seed)) for xs, seed in ((args, 1), (expected, 9))
    )
    (values, pushed), pulled = run(both)(args, tangents, cotangents)
    above, below = (outputs(*(x + h * t for x, t in zip(args, tangents, strict=True))) for h in (STEP, -STEP))
    for value, slope, exact, high, low in zip(values, pushed, expected, above, below, strict=True):
        np.testing.assert_allclose(value, exact, rtol=1e-10, atol=1e-12)
        tolerance = 1e-7 * (1 + np.abs(exact).max(initial=0))
        np.testing.assert_allclose(slope, (high - low) / (2 * STEP), rtol=1e-5, atol=tolerance, strict=True)
    np.testing.assert_allclose(pairing(pulled, tangents), pairing(cotangents, pushed), rtol=1e-9, atol=1e-12)


def check_second_derivative(fn, x, *rest, run=compiled):
    """A product of the Hessian by the first argument with a vector, against differences of the gradient."""
    gradient, direction = jitcore.grad(fn), sample(*np.shape(x), seed=7)

    def slope(x, *rest):
        return np.sum(gradient(x, *rest) * direction)

    first = run(gradient)
    expected = (first(x + STEP * direction, *rest) - first(x - STEP * direction, *rest)) / (2 * STEP)
    tolerance = 1e-6 * (1 + np.abs(first(x, *rest)).max())
    np.testing.assert_allclose(run(jitcore.grad(slope))(x, *rest), expected, rtol=1e-5, atol=tolerance)
