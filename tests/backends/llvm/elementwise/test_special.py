"""The special functions against mpmath, and against SciPy at their edges.

`python -m tests.backends.llvm.elementwise.test_special` prints the errors for the table in docs/internals/math.md.
"""

import functools
import math

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from jitcore.backends.llvm.math.special import lanczos
from tests.backends.llvm.elementwise.harness import Loops, assert_all, identical, operation

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def between(*bounds):
    """As many numbers between each bound and the next."""
    return lambda rng, n: [rng.uniform(bounds[:-1], bounds[1:], (n // (len(bounds) - 1), len(bounds) - 1)).ravel()]


def magnitudes(low, high):
    return lambda rng, n: [10 ** rng.uniform(low, high, n)]


def pairs(rng, n):
    return list(10 ** rng.uniform(-2, [2, 7], (n, 2)).T)


def inverse_erfc(y):
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / y), float(special.erfcinv(float(y))) + 1e-9)


def betaln(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def gammaln(x):
    return mp.log(abs(mp.gamma(x)))


def bessel(function, order, scale=0):
    return lambda x: function(order, x) * mp.exp(-scale * abs(x))


def envelope(x):
    return min(1, abs(x) ** -0.5) / 2


# Name, reference, arguments, the error that is allowed in ULP, and a size below which the ULP is that of the size.
CASES = [
    ("gammaln", gammaln, between(0, 0.9, 1.3, 2.3, 8, 30), 4, None),
    ("gammaln", gammaln, magnitudes(-300, 300), 4, None),
    ("gammaln", gammaln, between(-200, -10, -1, 0), 4, lambda x: 4),
    ("gamma", mp.gamma, between(-0.8, 2, 8, 171), 4, None),
    ("gamma", mp.gamma, between(-170, -8, -0.8), 7, None),
    ("digamma", mp.digamma, between(0, 1, 1.4, 1.5, 4, 50), 4, None),
    ("digamma", mp.digamma, magnitudes(-300, 300), 4, None),
    ("digamma", mp.digamma, between(-100, -1, 0), 6, lambda x: 4),
    ("trigamma", functools.partial(mp.psi, 1), between(0, 1, 4, 1000), 4, None),
    ("trigamma", functools.partial(mp.psi, 1), between(-20, 0), 10, None),
    ("betaln", betaln, pairs, 6, lambda a, b: 16),
    ("erfcx", lambda x: mp.erfc(x) * mp.exp(x * x), between(-26, -1, 0, 1, 10, 1e4), 4, None),
    ("log_ndtr", lambda x: mp.log(mp.ncdf(x)), between(-1e4, -40, -2, 0), 4, None),
    ("log_ndtr", lambda x: mp.log1p(-mp.ncdf(-x)), between(0, 2, 37), 6, None),
    ("erfinv", mp.erfinv, between(-1, 0, 0.99, 1 - 1e-8, 1), 4, None),
    ("erfcinv", inverse_erfc, magnitudes(-300, 0), 4, None),
    ("ndtri", lambda p: -mp.sqrt(2) * inverse_erfc(2 * p), between(0, 1e-12, 1e-3, 0.5, 1), 5, None),
    *((f"i{n}", bessel(mp.besseli, n), between(-3, 4, 8, 20, 700), 4, None) for n in (0, 1)),
    *((f"i{n}e", bessel(mp.besseli, n, 1), between(-3, 4, 8, 20, 1e5), 5, None) for n in (0, 1)),
    *((f"j{n}", bessel(mp.besselj, n), between(-1, 3), 5, None) for n in (0, 1)),
    *((f"j{n}", bessel(mp.besselj, n), between(3, 5, 30, 1e9), 5, envelope) for n in (0, 1)),
]
NAMES = list(dict.fromkeys(case[0] for case in CASES))


@functools.cache
def compiled():
    """For each function: scalar and vector code for float64, and vector code for float32."""
    loops, forms = Loops(), [("d", 1), ("d", 8), ("f", 8)]
    runs = {
        name: [loops.add(operation(name), dtype * (1 + (name == "betaln")), dtype, lanes) for dtype, lanes in forms]
        for name in NAMES
    }
    return runs | {
        f: loops.add(getattr(lanczos, f"cpython_{f.__name__}"), "d", "d", 1) for f in (math.gamma, math.lgamma)
    }


def errors(name, reference, sample, floor, count):
    args = sample(np.random.default_rng(0), count)
    found = []
    with mp.workprec(130):
        for actual, *point in zip(compiled()[name][0](*args).tolist(), *(x.tolist() for x in args), strict=True):
            exact = reference(*map(mp.mpf, point))
            found.append(float(abs(actual - exact) / math.ulp(max(abs(float(exact)), floor(*point) if floor else 0))))
    return args, np.array(found)


@pytest.mark.parametrize(("name", "reference", "sample", "limit", "floor"), CASES, ids=[case[0] for case in CASES])
def test_error_is_small_and_the_same_at_every_width(name, reference, sample, limit, floor):
    args, found = errors(name, reference, sample, floor, 40)
    assert_all(found <= limit, name, *args, found)
    scalar, vector, narrow = compiled()[name]
    assert_all(identical(vector(*args), scalar(*args)), "vector against scalar", *args)
    singles = [x.astype("f") for x in args]
    assert_all(identical(narrow(*singles), scalar(*(x.astype("d") for x in singles)).astype("f")), "float32", *args)


EDGES = [np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -0.5, 1, -1, 2, -2, -2.5, -3, 5, 9, 1e-300, -1e-300, -200.5, 1e12]


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("trigamma", "gamma", "gammaln")])
def test_edges_are_scipys(name):
    args = [grid.ravel() for grid in np.meshgrid(EDGES[:-4], EDGES[:-4])] if name == "betaln" else [np.array(EDGES)]
    actual, expected = compiled()[name][1](*args), getattr(special, name)(*args)
    close = np.isclose(actual, expected, 1e-4 if name[0] == "j" else 1e-13, 1e-15, equal_nan=True)
    assert_all(close, name, *args, actual, expected)


@pytest.mark.parametrize("name", ["erfinv", "erfcinv", "ndtri"])
def test_inverses_are_nan_far_outside_their_domain(name):
    assert np.isnan(compiled()[name][1](np.outer([1, -1], [1e100, 1e200, 5e307, 1.7e308]).ravel())).all()


def test_whole_results_are_exact():
    def run(name, *x):
        return compiled()[name][1](np.array(x, float)).tolist()

    assert run("gamma", *range(1, 24)) == [math.factorial(n) for n in range(23)]
    assert identical(np.array(run("gammaln", 1, 2) + run("ndtri", 0.5)), np.zeros(3)).all()
    assert [run(name, 0) for name in ("i0", "i0e", "j0", "erfcx")] == [[1]] * 4


@pytest.mark.parametrize("function", [math.gamma, math.lgamma])
def test_scalar_code_has_cpythons_bits(function):
    (x,) = between(-210, -140, -6, 0, 1e-19, 5, 140, 171)(np.random.default_rng(0), 7000)
    x = np.concatenate([x, np.arange(1, 170), np.arange(-9, 9) + 0.5, [np.inf, np.nan]])
    assert_all(identical(compiled()[function](x), np.array([*map(function, x)])), function, x)


if __name__ == "__main__":
    for name, reference, sample, _, floor in CASES:
        args, found = errors(name, reference, sample, floor, 1500)
        print(f"{name:9} from {args[0].min():9.2g} to {args[0].max():9.2g}: {found.max():.1f}")
