"""The functions on Python's numbers that have loops or short cuts of their own, against CPython's bits."""

import itertools
import math

import numpy as np

import jitcore
from jitcore.trace.python.models import arithmetic
from tests.support.python_calls import calls_of
from tests.trace.interpreter.outcomes import compiles, table


def test_exact_sums():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        values = (rng.integers(-3, 4, 6) * 2.0 ** rng.choice([-106, -54, -53, -52, 0, 1, 53], 6)).tolist()
        assert arithmetic.fsum(values).hex() == math.fsum(values).hex(), values


def test_counts_stay_within_64_bits():
    assert math.factorial(arithmetic.MAX_FACTORIAL) < 2**63 and (arithmetic.MAX_MODULUS - 1) ** 2 < 2**63
    for k in range(arithmetic.MAX_BINOMIAL + 1):
        assert arithmetic.comb(arithmetic.MAX_BINOMIAL, k) == math.comb(arithmetic.MAX_BINOMIAL, k)
        assert min(k, arithmetic.MAX_BINOMIAL - k) * math.comb(arithmetic.MAX_BINOMIAL, k) < 2**63


@table(
    lambda n, x: [(math.comb(n, k), math.comb(n + 59, k), math.perm(n, k), math.factorial(k)) for k in range(n + 3)],
    lambda n, x: (math.perm(n), math.comb(np.int64(n), 2), math.factorial(n + 15)),
    lambda n, x: math.comb(n, -n),
    lambda n, x: math.factorial(-n),
    lambda n, x: [(pow(-i, n + i, 7), pow(i, 0, 1), pow(2**40 + i, n, 2**61 - 1), pow(3, -i, -7)) for i in range(n)],
    lambda n, x: pow(n, 2, n - 5),
    lambda n, x: (
        math.fsum([1e100, x, -1e100, n]),
        math.fsum(x / (i + 1) for i in range(n * 4)),
        math.fsum([-0.0 * x]),
    ),
    lambda n, x: (math.fsum(np.arange(n) * x), math.fsum(range(n - 5)), math.fsum([math.inf * x, 1.0])),
    lambda n, x: math.fsum([1.7e308, x * 1e308, 1.7e308]),
    lambda n, x: math.fsum([math.inf * x, -math.inf]),
    lambda n, x: (math.dist((x, n), [1, 2.5]), math.dist(np.arange(3) * x, (1, n, 3)), math.dist([x] * n, [1] * n)),
    lambda n, x: (math.dist([x] * (n - 2), [1.5] * (n - 2)), math.dist((x,), (n,))),
    lambda n, x: math.dist((x, n), (1, 2, 3)),
    lambda n, x: [(round(i * 0.005, 2), round(i / 8, 2), round(-i * x, 0), round(i * 1e300, 9)) for i in range(n * 8)],
    lambda n, x: (round(np.float64(x) * 26.75, 2), round(np.float32(x), 3), round(x * math.nan, 1), round(-x, 0)),
    lambda n, x: (
        1j * np.float64(x),
        np.float64(x) * 1j,
        x * 1j + np.ones(n).sum(),
        x * 1j == np.float64(n),
        1j * np.float32(x),
    ),
    lambda n, x: 1j / np.float64(n - 5),
    lambda n, x: [bin(i).count("1") for i in range(-n, n)],
)
def test_as_cpython(fn):
    compiles(fn, 5, 0.1)


def test_a_loop_over_them_calls_no_python():
    def mixture(points):
        total = 0.0
        for i, (p, q) in enumerate(itertools.pairwise(points)):
            total += round(math.dist(p, q), 3) + math.comb(i, 2) + pow(i, 5, 7) + math.fsum(p) + bin(i).count("1")
        return total

    compiled, points = jitcore.jit(mixture, strict=True), np.random.default_rng(0).random((30, 2))
    assert compiled(points) == mixture(points)
    assert not calls_of(compiled, points)


def strided(n, step, new):
    items = list(range(n))
    items[1::step] = new
    return items


@table(
    lambda n: list(itertools.permutations(range(n))),
    lambda n: list(itertools.permutations(np.arange(6) / n, 3)),
    lambda n: [sum(column) for column in zip(*[[i * j for j in range(9 - i)] for i in range(n)])],  # noqa: B905
    lambda n: (strided(n * 4, n, [0.5] * 4), strided(n * 4, -1, (7, 8)), strided(n, 1, [n])),
    lambda n: strided(n * 4, n, [0] * 3),
)
def test_arrangements(fn):
    compiles(fn, 5)
