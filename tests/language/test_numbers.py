"""Python's numbers, `math` and `random`."""

import cmath
import math
import random

from tests.language.checking import X, matches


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
