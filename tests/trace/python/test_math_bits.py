"""`math`, `cmath` and `**` have CPython's bits in scalar code, and constants agree with run time."""

import cmath
import itertools
import math
import operator

import numpy as np
import pytest

import jitcore
from tests.support.compare import Tolerance, assert_matches, assert_same_call, assert_same_value
from tests.support.forced import forced, thread_count

RNG = np.random.default_rng(0)
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -3.0, 709.9, 1e-200, 5e-324, 1e200, 1.7e308, math.inf, -math.inf, math.nan]
REALS = [*EDGES, *RNG.uniform(-1, 1, 150).tolist(), *(RNG.normal(size=150) * 30).tolist()]
PAIRS = [*itertools.product(EDGES, EDGES), *zip(REALS, REALS[::-1], strict=True)]
COMPLEXES = list(itertools.starmap(complex, PAIRS))
FINITE = [z for z in COMPLEXES if cmath.isfinite(z)]
UNARY = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt erf erfc sin cos tan sinh cosh tanh degrees radians"
INVERSES = "asin acos atan asinh acosh atanh"


def outcome(function, *args):
    try:
        return repr(function(*args))
    except (ArithmeticError, ValueError) as error:
        return type(error).__name__


def assert_same_bits(functions, calls):
    """One program serves all the functions."""

    def chosen(k, *args):
        for position, function in enumerate(functions):
            if k == position:
                return function(*args)
        return None

    compiled = jitcore.jit(chosen, strict=True)
    for (k, function), args in itertools.product(enumerate(functions), calls):
        assert outcome(compiled, k, *args) == outcome(function, *args), (k, function, args)


def test_functions_of_one_float():
    assert_same_bits([getattr(math, name) for name in f"{UNARY} {INVERSES}".split()], [(x,) for x in REALS])


def test_functions_of_several_floats():
    functions = [math.atan2, math.pow, math.log, math.hypot, lambda x, y: math.hypot(x, y, x + y), math.fmod]
    assert_same_bits([*functions, lambda x, y: abs(x) ** y], PAIRS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_known_exponents_round_as_the_c_library_does(dtype):
    def powers(xs):
        """The running count keeps the loop from being vectorised."""
        out, row = np.empty((len(xs), 9), xs.dtype), 0
        for x in xs:
            out[row] = x**2, x**3, x**-1, x**0.5, x**-1.5, x**7.5, x**-8, x**0.3, (-x) ** 5
            row += 1 if x > 0 else 0
        return out

    xs = np.exp(RNG.normal(size=10_000) * np.repeat([1, 15], 5000)).astype(dtype)
    assert_matches(powers, xs, exact=True)


def test_complex_functions():
    assert_same_bits([abs, cmath.exp, cmath.sqrt], [(z,) for z in FINITE])
    assert_same_bits(
        [cmath.phase, abs, lambda z: z**2, lambda z: z**-3], [(z,) for z in COMPLEXES if abs(z.imag) > 1e-100]
    )


def test_complex_functions_of_infinities_raise_where_cpython_does():
    compiled = jitcore.jit(lambda z: (cmath.sqrt(z), cmath.exp(z)), strict=True)
    for z in set(COMPLEXES) - set(FINITE):
        assert_same_call(compiled, compiled.__wrapped__, lambda z=z: (z,))


def test_complex_quotients_and_powers():
    exponents = itertools.cycle([0j, 1 + 0j, -1 + 0j, 7 + 0j, 100 + 0j, 101 + 0j, 0.5 + 0j, -0.5 + 0j, 1j])
    calls = [*zip(FINITE, FINITE[::-1], strict=True), *zip(FINITE, exponents, strict=False)]
    assert_same_bits([operator.truediv, operator.pow], calls)


def test_zeros_and_infinities_in_complex_arithmetic():
    """Python 3.14 has other rules for them, above all where one operand is real."""
    parts = [0.0, -0.0, 2.0, -1e200, math.inf, -math.inf, math.nan]
    numbers = [*parts, 0, 3, *itertools.starmap(complex, itertools.product(parts, parts))]
    pairs = [pair for pair in itertools.product(numbers, numbers) if complex in map(type, pair)]
    assert_same_bits([operator.add, operator.sub, operator.mul, operator.truediv], pairs)


def test_arguments_are_checked():
    functions = [lambda x: math.isclose(1, 1, abs_tol=x), lambda x: math.log(10**400, x)]
    assert_same_bits(functions, [(-1.0,), (10.0,), (1.0,)])
    assert_matches(lambda x: math.sin(x, x), 1.0)
    assert_matches(lambda x: math.trunc(x), np.float32(1))


def test_the_distance_from_a_point_to_itself():
    def angle(a, b):
        return math.acos(math.cos(a) * math.cos(b) + math.sin(a) * math.sin(b))

    assert_same_bits([angle], [(float(a), float(a)) for a in range(200)])


def test_whole_logarithms_are_cpythons_in_vectors_too():
    def digits(n):
        out = np.empty(len(n))
        for i in range(len(n)):
            out[i] = math.log(n[i], 3)
        return out

    n, compiled = 3.0 ** np.arange(34), forced(digits)
    assert "vectorize" in compiled.explain(n).schedule
    assert_same_call(compiled, digits, lambda: (n,), Tolerance.EXACT)
    assert jitcore.jit(lambda n: int(math.log(n, 3)), strict=True)(3) == 1


def test_loops_over_math_functions_are_vectorised_alike_on_any_number_of_threads():
    def loop(x):
        out = np.empty(len(x))
        for i in range(len(x)):
            out[i] = math.hypot(math.sin(x[i]), math.cos(x[i]), x[i] ** 2) + abs(x[i]) ** 0.5
        return out

    x, compiled = RNG.normal(size=1003), forced(loop)
    assert "vectorize" in jitcore.jit(loop).explain(x).schedule
    assert_same_call(compiled, loop, lambda: (x,))
    results = []
    for count in (1, 2, 3):
        with thread_count(count):
            results.append(compiled(x).tobytes())
    assert len(set(results)) == 1


def test_the_overflow_of_a_complex_number_does_not_keep_a_loop_serial():
    def escape(out, points):
        for i in range(len(points)):
            z = complex(points[i])
            out[i] = abs(z**2 + cmath.exp(z))

    out, points = np.zeros(500), RNG.normal(size=1000).view(complex)
    assert "vectorize" in assert_matches(escape, out, points).explain(out, points).schedule
    assert_matches(escape, out, points * 0 + 1e200j)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_ufunc_of_a_constant_equals_that_of_a_variable(dtype):
    ufuncs = [np.exp, np.log, np.log10, np.sin, np.tanh, np.arctan, np.cbrt, np.arcsinh]
    constants = tuple(RNG.uniform(0.1, 9, 5).astype(dtype))

    def both_ways(x):
        return [(f(x), np.array([f(c) for c in constants]), f(x[0])) for f in ufuncs]

    for vector, folded, scalar in jitcore.jit(both_ways, strict=True)(np.array(constants)):
        assert_same_value(vector, folded, Tolerance.EXACT)
        assert scalar == folded[0]


def test_whole_numbers_made_from_ufuncs_of_constants_are_constants():
    def shapes(x):
        axis, rank = int(np.log(1000) / np.log(10)) - 2, int(np.ceil(np.log2(len(x))))
        return x.sum(axis=axis), np.zeros((1,) * rank), "large" if np.exp(1.0) > 2 else eval("0")

    assert_matches(shapes, np.ones((5, 2)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_small_integer_results_of_arrays_are_exact(dtype):
    def whole(n, k):
        roots = np.cbrt(n * n * n), (n * n) ** 0.5, (k * k * k * k) ** 0.25, (k * k) ** 1.5, (1 / 4**k) ** -0.5
        logarithms = np.log10(10 ** (k - 1)), np.log2(2**k), np.logaddexp2(n, n), np.log(n) / np.log(n)
        return *roots, *logarithms, np.exp2(k), n**3, np.hypot(3 * n, 4 * n), np.abs(3 * n + 4j * n)

    n, k = np.arange(2, 13), np.arange(1, 6)
    expected = [n, n, k, k**3, 2**k, k - 1, k, n + 1, n * 0 + 1, 2**k, n**3, 5 * n, 5 * n]
    results = jitcore.jit(whole, strict=True)(n.astype(dtype), k.astype(dtype))
    assert [x.tolist() for x in results] == [x.tolist() for x in expected]
