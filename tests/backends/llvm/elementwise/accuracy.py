"""Measures errors against higher precision.

`python -m tests.backends.llvm.elementwise.accuracy` prints the table in docs/internals/math.md.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import mpmath
import numpy as np

from tests.backends.llvm.elementwise.harness import Array, edge_values, evaluate, operation, random_bits, ulp_errors

Sampler = Callable[[np.random.Generator, str, int], list[Array]]


def spread(rng: np.random.Generator, dtype: str, count: int) -> Array:
    """All magnitudes, with most of the samples where functions have their features."""
    near = rng.choice([-1, 1], count) * 2 ** rng.uniform(-12, 0, count)
    limit = math.log(np.finfo(dtype).max)
    parts = [near, 1 + near, near - 1, *(rng.uniform(-size, size, count) for size in (1, 4, 30, 1.6 * limit))]
    return np.concatenate([random_bits(rng, dtype, count), *parts, edge_values(dtype)], dtype=dtype)


def one(rng: np.random.Generator, dtype: str, count: int) -> list[Array]:
    return [spread(rng, dtype, count)]


def two(rng: np.random.Generator, dtype: str, count: int) -> list[Array]:
    x, y = spread(rng, dtype, count // 2), spread(rng, dtype, count // 2)
    similar = x * rng.uniform(-3, 3, len(x)).astype(dtype)
    return [np.concatenate([x, x]), np.concatenate([rng.permutation(y), similar])]


def angles(rng: np.random.Generator, dtype: str, count: int) -> list[Array]:
    """Adds the floats nearest to multiples of pi / 2, where the reduction cancels."""
    turns = np.rint(2 ** rng.uniform(0, np.finfo(dtype).nmant, count)).astype(np.longdouble)
    hardest = [math.ldexp(6381956970095103, 797), math.ldexp(16367173, 72)]
    parts = [spread(rng, dtype, count), turns * np.arccos(np.longdouble(0)), 2 ** rng.uniform(0, 45, count), hardest]
    return [np.concatenate(parts, dtype=dtype)]


def powers(rng: np.random.Generator, dtype: str, count: int) -> list[Array]:
    """Adds exponents that take the result across the whole range, and so magnify the logarithm's error."""
    x, y = two(rng, dtype, count // 2)
    base = abs(spread(rng, dtype, count // 2))
    exponent = rng.uniform(-1.05, 1, len(base)) * math.log(np.finfo(dtype).max) / np.log(base)
    return [np.concatenate([x, base]), np.concatenate([y, exponent], dtype=dtype)]


def _by_mpmath(name: str) -> Callable[[Array], Array]:
    def exact(x: float) -> np.longdouble:
        if math.isnan(x) or x == 0 or abs(x) > 30:
            return np.longdouble(getattr(math, name)(x))
        with mpmath.workprec(80):
            return np.longdouble(mpmath.nstr(getattr(mpmath, name)(x), 24))

    return lambda xs: np.array([exact(float(x)) for x in xs])


@dataclass(frozen=True)
class Function:
    name: str
    limit: float  # in ULP
    sampler: Sampler = one

    def sample(self, dtype: str, count: int) -> tuple[list[Array], Array]:
        """Arguments, and the results in extended precision."""
        slow = not hasattr(np, self.name)
        reference = _by_mpmath(self.name) if slow else getattr(np, self.name)
        with np.errstate(all="ignore"):
            args = self.sampler(np.random.default_rng(0), dtype, count // 20 if slow else count)
            return args, reference(*(arg.astype(np.longdouble) for arg in args))


FUNCTIONS = [
    *(Function(name, 1.5) for name in ["exp", "exp2", "log", "log1p", "cbrt"]),
    Function("power", 1.5, powers),
    Function("hypot", 1.5, two),
    *(Function(name, 2.5) for name in ["log2", "log10", "expm1", "cosh", "arcsin", "arccos", "arctan"]),
    Function("arctan2", 2.5, two),
    *(Function(name, 3, angles) for name in ["sin", "cos", "tan"]),
    *(Function(name, 3) for name in ["sinh", "tanh", "arcsinh", "arccosh", "arctanh", "erf", "erfc"]),
]


def main() -> None:
    for function in FUNCTIONS:
        cells = []
        for dtype in "fd":
            args, exact = function.sample(dtype, 250_000)
            cells.append(f"{ulp_errors(evaluate(operation(function.name), *args), exact).max():.2f}")
        print(f"| `{function.name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
