"""Math functions against higher precision, and the results that must be exact."""

from __future__ import annotations

import functools

import numpy as np
import pytest

from jitcore.backends.llvm.elementwise import constant_power, sin_and_cos
from jitcore.toolchain.target import AVX2, host
from tests.backends.llvm.elementwise.accuracy import FUNCTIONS, Function, spread
from tests.backends.llvm.elementwise.harness import (
    Array,
    Loops,
    assert_all,
    evaluate,
    identical,
    join,
    operation,
    ulp_errors,
)

pytestmark = [
    pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="the reference needs an extended long double"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.parametrize("dtype", "fd"),
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_error_is_small_and_the_same_at_every_width(function: Function, dtype: str) -> None:
    args, exact = function.sample(dtype, 4000)
    bits = 8 * np.dtype(dtype).itemsize
    on_host, on_avx2 = Loops(), Loops(AVX2 if host().has("avx2") else host())
    shapes = [(on_host, 1, True), (on_host, 2 * host().vector_bits // bits, True), (on_avx2, 256 // bits, False)]
    runs = [
        loops.add(operation(function.name, inline=inline), dtype * len(args), dtype, lanes)
        for loops, lanes, inline in shapes
    ]
    scalar, *vectors = (run(*args) for run in runs)
    errors = ulp_errors(scalar, exact)
    assert_all(errors <= function.limit, function.name, *args, scalar, errors)
    for vector in vectors:
        assert_all(identical(vector, scalar), "vector against scalar", *args, vector, scalar)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sine_and_cosine_together(name: str, dtype: str) -> None:
    function, loops = next(function for function in FUNCTIONS if function.name == name), Loops()
    (x,), exact = function.sample(dtype, 4000)
    runs = [loops.add(lambda x: sin_and_cos(x)[name == "cos"], dtype, dtype, lanes) for lanes in (1, 16)]
    scalar, vector = (run(x) for run in runs)
    assert_all(ulp_errors(scalar, exact) <= function.limit, name, x, scalar, exact)
    assert_all(identical(vector, scalar), "vector against scalar", x, vector, scalar)


def test_constant_powers(dtype: str) -> None:
    rng, loops = np.random.default_rng(0), Loops()
    exponents = [
        *np.arange(-9, 9.5, 0.5).tolist(),
        -16.5,
        -16,
        -12,
        12,
        13.5,
        15,
        16,
        -0.25,
        0.25,
        0.75,
        0.3,
        np.inf,
        np.nan,
    ]
    runs = [
        [loops.add(functools.partial(constant_power, exponent=exponent), dtype, dtype, lanes) for lanes in (1, 16)]
        for exponent in exponents
    ]
    for exponent, (scalar, vector) in zip(exponents, runs, strict=True):
        limits = np.finfo(dtype)
        # These give results on either side of overflow and underflow.
        borders = [np.longdouble(edge) ** (1 / (exponent or 1)) for edge in (limits.max, limits.tiny)]
        x = np.concatenate([spread(rng, dtype, 1000), np.outer(borders, rng.uniform(0.2, 3, 500)).ravel()], dtype=dtype)
        wide = x.astype(np.longdouble)
        exact = np.sqrt(wide) if exponent == 0.5 else np.power(wide, np.full(len(x), exponent, dtype))
        actual = vector(x)
        assert_all(ulp_errors(actual, exact) <= 3.5, exponent, x, actual, exact)
        assert_all(identical(actual, scalar(x)), f"{exponent} in one lane", x)
        if exponent in (-1, 0, 0.5, 1, 2):
            assert_all(identical(actual, x**exponent), exponent, x)
        if exponent % 0.5 == 0:
            fours = 4.0 ** np.arange(-3, 4)
            assert vector(fours).tolist() == (fours**exponent).tolist()


def assert_exact(name: str, dtype: str, expected: object, *args: object) -> None:
    arrays = [np.array(arg, dtype, ndmin=1) for arg in args]
    actual, wanted = evaluate(operation(name), *arrays), np.array(expected, dtype, ndmin=1)
    assert_all(identical(actual, wanted), name, *arrays, actual, wanted)


def test_powers_of_the_base_are_exact(dtype: str) -> None:
    limits = np.finfo(dtype)
    n = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    assert_exact("exp2", dtype, np.ldexp(1.0, n), n)
    assert_exact("log2", dtype, n, np.ldexp(1.0, n))
    assert_exact("power", dtype, np.ldexp(1.0, n), np.full(len(n), 2), n)
    decades = range(-37, 39) if dtype == "f" else range(-307, 309)
    assert_exact("log10", dtype, list(decades), [float(f"1e{n}") for n in decades])


def test_representable_results_are_exact(dtype: str) -> None:
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    cases = [(base, n, base**n) for base in range(-3000, 3000) for n in range(40) if abs(base**n) < limit]
    bases, exponents, powers = zip(*cases, strict=True)
    assert_exact("power", dtype, powers, bases, exponents)
    n = np.arange(1, 256)
    assert_exact("power", dtype, [*n, *n**3], [*n**2, *n**2], np.repeat([0.5, 1.5], len(n)))
    assert_exact("cbrt", dtype, -n, -(n**3))
    assert_exact("hypot", dtype, n * n + 1, n * n - 1, 2 * n)


def test_landmarks_are_exact(dtype: str) -> None:
    pi = np.pi
    assert_exact("cos", dtype, [1, -1, 1, -1], [0, pi, 2 * pi, 3 * pi])
    assert_exact("sin", dtype, [1, -1, 1], [pi / 2, 3 * pi / 2, 5 * pi / 2])
    assert_exact("arcsin", dtype, [pi / 2, -pi / 2], [1, -1])
    assert_exact("arccos", dtype, [0, pi / 2, pi], [1, 0, -1])
    assert_exact("arctan", dtype, [pi / 4, pi / 2], [1, np.inf])
    assert_exact("arctan2", dtype, [pi / 4, pi / 2, pi, -pi], [2, 1, 0, -0.0], [2, 0, -1, -1])
    assert_exact("tanh", dtype, [1, -1], [20, -np.inf])
    assert_exact("erf", dtype, [1, -1], [6, -np.inf])
    assert_exact("erfc", dtype, [1, 0, 2], [0, np.inf, -np.inf])
    assert_exact("exp", dtype, 1, 0)
    assert_exact("cosh", dtype, 1, 0)


@pytest.mark.parametrize(
    ("name", "low", "high"), [("sin", 1.57, 1.572), ("cos", 0, 1e-3), ("tanh", 5, 25), ("erf", 3, 7)]
)
def test_bounded_functions_do_not_exceed_one(name: str, low: float, high: float, dtype: str) -> None:
    assert evaluate(operation(name), np.linspace(low, high, 100_000, dtype=dtype)).max() <= 1


@pytest.mark.parametrize("name", ["absolute", "sign", "sqrt", "exp", "log"])
def test_complex_functions(name: str, dtype: str) -> None:
    rng = np.random.default_rng(0)
    z: Array = join(spread(rng, dtype, 1000), rng.permutation(spread(rng, dtype, 1000)))
    z = np.concatenate([z, np.exp(1j * rng.uniform(-4, 4, 1000)) * rng.normal(1, 1e-3, 1000)], dtype=z.dtype)
    z = z[np.isfinite(z)]
    actual = evaluate(operation(name), z, output=dtype if name == "absolute" else z.dtype)
    exact = getattr(np, name)(z.astype(np.clongdouble))
    errors = np.maximum(ulp_errors(actual.real, exact.real), ulp_errors(actual.imag, exact.imag))
    assert_all(errors <= 4, name, z, actual, errors)
