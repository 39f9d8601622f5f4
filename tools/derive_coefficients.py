"""Derives the polynomials and constants in the two `coefficients.py` under backends/llvm/math.

Run `python tools/derive_coefficients.py [elementary] [special]` after changing a fit. It prints each fit's worst error.
"""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp

mp.mp.prec = 300

MATH = Path(__file__).resolve().parent.parent / "backends/llvm/math"
PRECISION = {32: 24, 64: 53}
GRID_POINTS = 300
Curve = Callable[[mp.mpf], mp.mpf]


@dataclass(frozen=True)
class Fit:
    """P(v) ~ target(v), where `weight` turns an error in P into a relative error in the final result."""

    name: str
    meaning: str
    target: Curve
    weight: Curve
    shapes: dict[int, tuple[float, float, int]]  # float width -> (lowest v, highest v, number of terms)
    refits: int = 99  # the rounding of later coefficients than these is not made up for


def shapes(low: float, high: float, single: int | None, double: int | None) -> dict[int, tuple[float, float, int]]:
    return {bits: (low, high, terms) for bits, terms in [(32, single), (64, double)] if terms}


def odd(name: str, spelling: str, function: Curve, sizes: dict[int, tuple[float, float, int]]) -> Fit:
    """A fit for an odd function of slope 1, on magnitudes of x."""
    return Fit(
        name,
        f"{spelling} = x + x^3 P(x^2)",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        {bits: (0, high**2, terms) for bits, (_, high, terms) in sizes.items()},
    )


def twice_atanh_half(x: mp.mpf) -> mp.mpf:
    return 2 * mp.atanh(x / 2)


def scaled_erfc(t: mp.mpf) -> mp.mpf:
    q = (t + 1) / 2
    x = 3 * q / (1 - q)
    return (mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x) - 1) / q


FITS = [
    Fit(
        "EXPM1",
        "exp(x) - 1 = x + x^2 P(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / abs(mp.expm1(x)),
        shapes(-0.3467, 0.3467, 5, 10),
    ),
    Fit(
        "LOG1P",
        "log(1 + x) = x + x^2 P(x)",
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / abs(mp.log1p(x)),
        shapes(-0.2929, 0.4143, 8, None),
    ),
    odd("LOG", "2 atanh(x / 2)", twice_atanh_half, shapes(0, 0.3432, None, 7)),
    odd("LOG_SHORT", "2 atanh(x / 2)", twice_atanh_half, shapes(0, 0.3432, None, 4)),
    Fit(
        "LOG_LONG",
        "2 atanh(x / 2) = x + x^3 / 12 + x^5 P(x^2)",
        lambda z: (twice_atanh_half(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 12) / z**2,
        lambda z: z**2,
        shapes(0, 0.3432**2, None, 7),
    ),
    odd("TANH", "tanh(x)", mp.tanh, shapes(0, 0.1734, 3, 6)),
    odd("SIN_WIDE", "sin(x)", mp.sin, {32: (0, 1.583, 4), 64: (0, 1.572, 8)}),
    odd("SIN", "sin(x)", mp.sin, {32: (0, 0.792, 3), 64: (0, 0.786, 6)}),
    Fit(
        "COS",
        "cos(x) = 1 + x^2 P(x^2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        {32: (0, 0.792**2, 4), 64: (0, 0.786**2, 7)},
    ),
    odd("ASIN", "asin(x)", mp.asin, shapes(0, 0.5, 5, 12)),
    odd("ATAN", "atan(x)", mp.atan, shapes(0, 0.5, 5, 12)),
    Fit("CBRT", "cbrt(1 + x) ~ P(x)", lambda x: mp.cbrt(1 + x), lambda x: 1, shapes(-0.2929, 0.4143, 4, 6)),
    Fit("RSQRT", "1 / sqrt(x) ~ P(x)", lambda x: 1 / mp.sqrt(x), mp.sqrt, shapes(0.7499, 0.8438, 3, 4)),
    Fit(
        "ERF",
        "erf(x) = 1 - exp(-x - x P(x))",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        {32: (0, 4, 8), 64: (0, 6, 23)},
    ),
    Fit(
        "ERFC",
        "erfc(x) = exp(-x^2) (1 + q P(2q - 1)) / (1 + 2x), where q = x / (x + 3)",
        scaled_erfc,
        lambda t: (t + 1) / 2,
        {32: (-1, 7.1 / 13.1, 10), 64: (-1, 24.3 / 30.3, 22)},
    ),
]


def relative(name: str, meaning: str, target: Curve, low: float, high: float, terms: int) -> Fit:
    """A fit in float64 for a factor of the result."""
    target = functools.cache(target)
    return Fit(name, meaning, target, lambda v: 1 / abs(target(v)), shapes(low, high, None, terms), refits=3)


def absolute(name: str, meaning: str, target: Curve, high: float, terms: int, weight: Curve = lambda v: 1) -> Fit:
    """A fit in float64, from zero on, for a term that is added to about 1."""
    return Fit(name, meaning, target, weight, shapes(0, high, None, terms), refits=3)


def of_root(function: Curve) -> Curve:
    return lambda z: function(mp.sqrt(z))


def of_inverse_root(function: Curve) -> Curve:
    return lambda z: function(1 / mp.sqrt(z))


def of_inverse_successor(function: Curve) -> Curve:
    return lambda w: function(1 / w - 1)


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


def stirling_rest(x: mp.mpf) -> mp.mpf:
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def digamma_rest(x: mp.mpf) -> mp.mpf:
    return (mp.digamma(x) - mp.log(x / DIGAMMA_ROOT)) * x / (x - DIGAMMA_ROOT)


def erfinv_ratio(w: mp.mpf) -> mp.mpf:
    """erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.findroot(lambda y: mp.log(mp.erfc(y) * (1 + x)) + w, mp.sqrt(w) * 0.95) / x


def hankel(order: int, x: mp.mpf) -> mp.mpc:
    """P + iQ, where the Bessel function is (P cos a - Q sin a) sqrt(2 / (pi x)) and a = x - (2 order + 1) pi / 4."""
    z = mp.mpc(0, -2 * x)
    return z ** (order + 0.5) * mp.hyperu(order + 0.5, 2 * order + 1, z)


def bessel_fits(n: int) -> list[Fit]:
    root, power = mp.besseljzero(n, 1), "x " * n
    waves = functools.cache(functools.partial(hankel, n))
    return [
        absolute(
            f"I{n}_NEAR",
            f"I{n}(x) = {'x / 2 ' * n}(1 + x^2 P(x^2))",
            of_root(lambda x: (mp.besseli(n, x) * (2 / x) ** n - 1) / x**2),
            64,
            14,
            of_root(lambda x: x**2 / mp.besseli(n, x) * (x / 2) ** n),
        ),
        relative(
            f"I{n}_FAR",
            f"I{n}(x) = exp(x) P(1 / x) / sqrt(x)",
            lambda w: mp.besseli(n, 1 / w) * mp.exp(-1 / w) / mp.sqrt(w),
            0,
            1 / 8,
            23,
        ),
        relative(
            f"J{n}_NEAR",
            f"J{n}(x) = {power}(r^2 - x^2) P(x^2), where r is its first positive zero",
            of_root(lambda x: mp.besselj(n, x) / x**n / (root**2 - x**2)),
            0,
            16,
            12,
        ),
        absolute(
            f"J{n}_COSINE",
            f"Hankel's P for J{n}(x) = 1 + P(1 / x^2) / x^2",
            of_inverse_root(lambda x: (waves(x).real - 1) * x**2),
            1 / 16,
            21,
            lambda z: z,
        ),
        absolute(
            f"J{n}_SINE",
            f"Hankel's Q for J{n}(x) = P(1 / x^2) / x",
            of_inverse_root(lambda x: waves(x).imag * x),
            1 / 16,
            21,
            mp.sqrt,
        ),
    ]


SPECIAL_FITS = [
    relative(
        "LOG_GAMMA",
        "log gamma(2 + x) = x (x + 1) P(x)",
        lambda x: mp.loggamma(2 + x) / (x * (x + 1)),
        -0.875,
        0.125,
        20,
    ),
    absolute(
        "STIRLING",
        "log gamma(x) = (x - 1/2) log x - x + log(2 pi) / 2 + P(1 / x^2) / x",
        of_inverse_root(stirling_rest),
        1 / 64,
        7,
        mp.sqrt,
    ),
    relative(
        "DIGAMMA",
        "digamma(x) = log(x / r) + P(1 / (x + 1)) (x - r) / x, where r is its zero",
        of_inverse_successor(digamma_rest),
        0,
        0.5,
        19,
    ),
    relative(
        "TRIGAMMA",
        "trigamma(x) = 1 / x + P(1 / (x + 1)) / x^2",
        of_inverse_successor(lambda x: mp.psi(1, x) * x**2 - x),
        0,
        0.5,
        19,
    ),
    Fit(
        "ERFCX",
        "erfcx(x) = (1 + q P(2q - 1)) / (1 + 2x), where q = x / (x + 3)",
        scaled_erfc,
        lambda t: (t + 1) / 2,
        shapes(-1, 1, None, 25),
        refits=3,
    ),
    relative(
        "ERFINV_CENTER",
        "erfinv(x) = x P(w - 2), where w = -log(1 - x^2)",
        lambda v: erfinv_ratio(v + 2),
        -2,
        4.25,
        25,
    ),
    relative(
        "ERFINV_TAIL",
        "erfinv(x) = x P(sqrt(w) - 4)",
        lambda v: erfinv_ratio((v + 4) ** 2),
        -1.5,
        2,
        28,
    ),
    relative(
        "ERFINV_FAR_TAIL",
        "erfinv(x) = x sqrt(w) P(log(w) - 5)",
        lambda v: erfinv_ratio(mp.exp(v + 5)) / mp.exp((v + 5) / 2),
        -1.42,
        1.62,
        18,
    ),
    *bessel_fits(0),
    *bessel_fits(1),
]
SPECIAL_CONSTANTS = {
    "DIGAMMA_ROOT": DIGAMMA_ROOT,
    "HALF_LOG_TWO_PI": mp.log(2 * mp.pi) / 2,
    "J0_ROOT": mp.besseljzero(0, 1),
    "J1_ROOT": mp.besseljzero(1, 1),
}

# Name, value, number of parts, rounding. Rounding down ("d") makes every part positive, so that an
# infinite multiple of the constant is not a NaN.
SPLIT_CONSTANTS = [
    ("LN2", mp.ln2, 2, "d"),
    ("LOG10_2", mp.log10(2), 2, "d"),
    ("LOG2_E", 1 / mp.ln2, 2, "n"),
    ("LOG10_E", 1 / mp.ln10, 2, "n"),
    ("PI", mp.pi, 3, "n"),
]


def rounded(value: mp.mpf, bits: int, direction: str = "n") -> float:
    return float(mp.mpf(value, prec=PRECISION[bits], rounding=direction))


def alternating_peaks(errors: Sequence[mp.mpf], count: int, level: mp.mpf) -> list[int]:
    """The indices of `count` extremes of alternating sign. None is below `level`, so each exchange makes progress."""
    large = [i for i, error in enumerate(errors) if abs(error) > 0.999999 * abs(level)]
    runs = itertools.groupby(large, key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(grid: list[mp.mpf], values: list[mp.mpf], weights: list[mp.mpf], terms: int) -> list[mp.mpf]:
    """The polynomial with the least weighted error on the grid, lowest power first."""
    nodes = [round((i + 0.6) * len(grid) / (terms + 1)) for i in range(terms + 1)]
    while True:
        rows = [[grid[i] ** p for p in range(terms)] + [(-1) ** row / weights[i]] for row, i in enumerate(nodes)]
        *polynomial, level = mp.lu_solve(mp.matrix(rows), mp.matrix([values[i] for i in nodes]))
        errors = [(mp.polyval(polynomial[::-1], v) - y) * w for v, y, w in zip(grid, values, weights, strict=True)]
        if max(map(abs, errors)) < 1.01 * abs(level):
            return polynomial
        nodes = alternating_peaks(errors, terms + 1, level)


def solve(fit: Fit, bits: int) -> tuple[float, ...]:
    """Round one coefficient at a time, so that the later ones can make up for it."""
    low, high, terms = fit.shapes[bits]
    grid = [low + (high - low) * mp.sin(mp.pi * (i + 0.5) / (2 * GRID_POINTS)) ** 2 for i in range(GRID_POINTS)]
    values, weights = [fit.target(v) for v in grid], [fit.weight(v) for v in grid]
    coefficients: list[float] = []
    best: list[mp.mpf] = []
    for remaining in range(terms, 0, -1):
        best = remez(grid, values, weights, remaining) if len(coefficients) < fit.refits else best[1:]
        coefficients.append(rounded(best[0], bits))
        values = [(y - coefficients[-1]) / v for v, y in zip(grid, values, strict=True)]
        weights = [w * abs(v) for v, w in zip(grid, weights, strict=True)]
    worst = max(abs(y * w) for y, w in zip(values, weights, strict=True))
    print(f"{fit.name:10} float{bits} {terms:2} terms: {float(worst * 2 ** PRECISION[bits]):.2g} ULP at most")
    return tuple(coefficients)


def split(value: mp.mpf, bits: int, count: int, direction: str) -> tuple[float, ...]:
    parts: list[float] = []
    for _ in range(count):
        parts.append(rounded(value - mp.fsum(parts), bits, direction))
    return tuple(parts)


def two_over_pi_words(count: int) -> list[int]:
    with mp.workprec(64 * count + 64):
        digits = int(mp.ldexp(2 / mp.pi, 64 * (count - 1)))
    return [(digits >> 64 * i) % 2**64 for i in reversed(range(count))]


def elementary() -> Iterator[str]:
    yield "Table = dict[int, tuple[float, ...]]  # by the width of the float\n"
    yield "# fmt: off\n"
    yield "# Constants as unevaluated sums, largest part first."
    for name, value, count, direction in SPLIT_CONSTANTS:
        yield from table(name, {bits: split(value, bits, count, direction) for bits in PRECISION})
    yield "\n# The binary digits of 2 / pi, with the point after the first word."
    yield "TWO_OVER_PI = ("
    yield from wrapped([f"0x{word:016X}" for word in two_over_pi_words(20)], indent=4)
    yield ")"
    yield from polynomials(FITS)


def special() -> Iterator[str]:
    yield "from jitcore.backends.llvm.math.coefficients import Table\n"
    yield "# fmt: off\n"
    yield "# Constants as unevaluated sums, largest part first."
    for name, value in SPECIAL_CONSTANTS.items():
        yield f"{name} = {split(value, 64, 2, 'n')}"
    yield from polynomials(SPECIAL_FITS)


def polynomials(fits: Sequence[Fit]) -> Iterator[str]:
    for fit in fits:
        yield f"\n# {fit.meaning}"
        yield from table(fit.name, {bits: solve(fit, bits) for bits in fit.shapes})


def table(name: str, rows: dict[int, tuple[float, ...]]) -> Iterator[str]:
    yield f"{name}: Table = {{"
    for bits, row in rows.items():
        if len(row) <= 4:
            yield f"    {bits}: {row},"
        else:
            yield from [f"    {bits}: (", *wrapped(list(map(repr, row)), indent=8), "    ),"]
    yield "}"


def wrapped(items: list[str], indent: int) -> Iterator[str]:
    for start in range(0, len(items), 4):
        yield " " * indent + ", ".join(items[start : start + 4]) + ","


if __name__ == "__main__":
    for lines, folder in ((elementary, MATH), (special, MATH / "special")):
        if lines.__name__ in sys.argv or not sys.argv[1:]:
            header = '"""Written by tools/derive_coefficients.py: change that script, not this file."""\n'
            (folder / "coefficients.py").write_text("\n".join([header, *lines()]) + "\n")
