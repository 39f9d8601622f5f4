"""The functions on Python's numbers that take a loop. Their callers leave to Python what could overflow here."""

from __future__ import annotations

import math

NEVER_OVERFLOWS = True

MAX_FACTORIAL = 20
MAX_BINOMIAL = 60  # 30 * comb(60, 30) fits in 63 bits
MAX_MODULUS = math.isqrt(2**63)


def perm(n: int, k: int) -> int:
    if k > n:
        return 0
    result = 1
    for factor in range(n - k + 1, n + 1):
        result *= factor
    return result


def comb(n: int, k: int) -> int:
    result = int(k <= n)
    for i in range(min(k, n - k)):
        result = result * (n - i) // (i + 1)
    return result


def modular_power(base: int, exponent: int, modulus: int) -> int:
    result, base = 1 % modulus, base % modulus
    while exponent:
        if exponent & 1:
            result = result * base % modulus
        base, exponent = base * base % modulus, exponent >> 1
    return result


def fsum(values: list[float]) -> float:
    """The exact sum, rounded once, or else NaN if a value or a partial sum is not finite.

    By Shewchuk's method: the sum so far is a list of floats of rising magnitude, whose bits do not overlap.
    """
    parts = [0.0]
    count = 0
    for value in values:
        total, kept = float(value), 0
        for k in range(count):
            total, error = _two_sum(total, parts[k])
            if error:
                parts[kept] = error
                kept += 1
        if not math.isfinite(total):
            return math.nan
        if kept == len(parts):
            parts.append(0.0)
        parts[kept], count = total, kept + (total != 0)
    return _rounded(parts, count)


def _two_sum(x: float, y: float) -> tuple[float, float]:
    """The rounded sum, and what it has lost."""
    larger, smaller = (x, y) if abs(x) >= abs(y) else (y, x)
    total = larger + smaller
    return total, smaller - (total - larger)


def _rounded(parts: list[float], count: int) -> float:
    total = error = 0.0
    while count and not error:
        count -= 1
        total, error = _two_sum(total, parts[count])
    # What looked like a tie is none, if the parts that remain lie on the side of the error.
    if count and (error < 0) == (parts[count - 1] < 0) and (total + 2 * error) - total == 2 * error:
        return total + 2 * error
    return total
