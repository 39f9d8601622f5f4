"""Python's numbers, `math` and `random`."""

import cmath
import itertools
import math
import random

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_matches
from tests.trace.python.checking import X, matches


@matches((2.5, 3), (-2.5, 0), (0.0, -1), (math.nan, 2), (math.inf, 2), (1e15, 40))
def test_arithmetic(a, n):
    integers = divmod(n, 2), n**2, 2**-n, abs(n), n / 3, -n // 2, True + n, ~n, n.bit_length()
    reals = a // 2, a % -2, max(a, n), min(n, a), a == n, round(a, 1), math.modf(a), math.frexp(a), math.isclose(a, n)
    return integers, reals, round(a) if a == a else 0


@matches((3,), (20,), (-1,))
def test_rare_functions(n):
    exact = math.factorial(n), math.comb(n, 2), pow(n, 5, 7), math.isqrt(n), math.lcm(n, 6)
    return exact, math.gamma(n), math.fsum(v for v in X), cmath.exp(1j * n), cmath.polar(1j * n)


@matches((0.0,), (-1.0,), (1e3,), (0.5,))
def test_domain_and_range_errors(a):
    return math.log(a), math.exp(a), math.asin(a)


@matches((4,))
def test_the_random_module(seed):
    random.seed(seed)
    return [random.random() + random.randint(0, seed) for _ in range(30)]


def test_a_quotient_of_large_ints_is_rounded_once():
    def quotients(numerators, divisors):
        return np.array([int(x) / int(y) for x, y in zip(numerators, divisors, strict=True)])

    draw = random.Random(0)
    pairs = [
        [draw.getrandbits(draw.choice((63, bits))) * draw.choice((1, -1)) or 1 for _ in "xy"] for bits in range(64)
    ]
    near_ties = [((2**53 + 1) * y + offset, y) for y in (1, 3, 1000) for offset in (-1, 0, 1)]
    edges = itertools.product((-(2**63), 2**63 - 1, 0, 1), (-(2**63), 2**63 - 1, -1, 3))
    assert_matches(quotients, *np.array([*pairs, *near_ties, *edges]).T, exact=True)


def test_sum_rounds_as_this_version_of_python_does():
    def sums(x, k):
        values = [float(v) for v in x]
        mixed = sum(v if v < 0.5 else k for v in values), sum([1e16, 1.0, k, -1e16, np.float64(1), 1.0])
        return sum(values), sum(values, 0.5), sum(complex(v, -3 * v) for v in values), sum([-0.0], -0.0), mixed

    spread = X * 10.0 ** np.arange(-8, 16)
    assert_matches(sums, lambda: (spread, 3), lambda: (np.append(X, np.inf), 3), lambda: (X[:0], 3), exact=True)


@matches((X > 0, 2), (X > 0, 3))
def test_the_dtype_of_a_power_of_a_mask_depends_on_the_exponent(mask, n):
    return mask**n


@matches(*((np.array([-np.inf, 2j, np.inf]), y) for y in (0.5, -1, 2)))
def test_some_complex_powers_are_other_functions(z, y):
    return z**y


@matches((2.0**64, 2**62 + 1, True), (0.5, 3, False))
def test_literals_beyond_64_bits(a, n, flag):
    compared = a == 2**64 + 1, a < 2**64 + 1, a >= 2**64, a < 10**400
    return compared, n / (10**30 + 7), n / 10**20, 10**20 / n, n / 2**64, flag % 2**64, flag.conjugate()


@pytest.mark.filterwarnings("ignore::jitcore.errors.FallbackWarning")
@pytest.mark.parametrize("program", [lambda n: math.gcd(n, 0), lambda n: n == complex(n + 1)])
def test_ints_that_machine_arithmetic_would_get_wrong(program):
    compiled = jitcore.jit(program)
    assert [compiled(n) for n in (-(2**63), 2**53 + 1)] == [program(n) for n in (-(2**63), 2**53 + 1)]
