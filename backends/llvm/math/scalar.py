"""Scalar code that gives CPython's bits where one call to the C library would not, or would be slow."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from jitcore.backends.llvm.math.floats import (
    at_least,
    bits_of,
    by_width,
    choose,
    exact_product,
    exact_sum,
    fabs,
    fma,
    is_inf,
    is_outside_binades,
    power_of_two,
    sqrt,
)
from jitcore.toolchain.builder import Val
from jitcore.toolchain.types import F64, I32

_MAX_EXPANDED_EXPONENT = 8
_MARGIN = 1.045  # the `pow` of glibc and musl errs by less than 0.52 ULP in the range below, and 0.5 / 0.48 is less


def call_libm(name: str, *args: Val) -> Val:
    """`nobuiltin` stops LLVM from replacing the call, as it would `pow(x, 2)` with a product."""
    type = args[0].type
    return args[0].fn.call(name + "f" * (type.bits == 32), type, *args, attributes="nobuiltin")


def log2_by_parts(x: Val) -> Val:
    """The exponent, plus the logarithm of the significand. Those two never differ in sign, so nothing cancels."""
    exponent, is_large = x.fn.stack("i32"), x >= 1
    significand = x.fn.call("frexp", F64, x, exponent, attributes="nobuiltin")
    whole = exponent.load(I32) - is_large.to(I32)
    return call_libm("log", is_large.select(significand * 2, significand)) / math.log(2) + whole.to(F64)


def known_power(x: Val, exponent: float) -> Val:
    """`pow(x, exponent)`. The function that x belongs to must have no float flags set.

    A small power is computed in twice the precision. Ziv's test then shows, for all but one x in twenty, that the
    value is too far from a tie for the C library to round it otherwise.
    """
    if not 0 < abs(exponent) <= _MAX_EXPANDED_EXPONENT or exponent % 0.5:
        return call_libm("pow", x, x.coerce(exponent))
    high, low = _long_power(x, exponent)
    reach, result = int(by_width(x, 80, 256)), x.fn.variable(high)
    with x.fn.when(is_outside_binades(fabs(high), -reach, reach) | fma(low, _MARGIN, high).ne(high), rarely=True):
        result.set(call_libm("pow", x, x.coerce(exponent)))
    return result.get()


def _long_power(x: Val, exponent: float) -> tuple[Val, Val]:
    """The rounded power, and what the rounding lost."""
    if exponent == 2:
        return exact_product(x, x)
    if exponent < 0:
        divisor, divisor_low = _long_power(x, -exponent)
        high = 1 / divisor
        return exact_sum(high, fma(-divisor_low, high, fma(-divisor, high, 1)) * high)
    if exponent == 1:
        return x, x.coerce(0)
    if exponent == 0.5:
        root = sqrt(x)
        return root, fma(-root, root, x) / (root + root)
    factor, factor_low = _long_power(x, exponent - 1)
    high, low = exact_product(factor, x)
    return exact_sum(high, fma(factor_low, x, low))


def norm(coordinates: Sequence[Val]) -> Val:
    """`math.hypot`: a compensated sum of exact squares, its root, and a step of Newton's method."""
    sizes = [fabs(x) for x in coordinates]
    largest = functools.reduce(at_least, sizes)
    # Two powers of two bring the largest near 1. The first is for where a single one would be out of range.
    huge, tiny = largest > 2.0**1000, largest < 2.0**-1000
    coarse = huge.select(2.0**-100, choose(tiny, 2.0**100, 1, largest))
    exponent = bits_of(largest * coarse) >> 52
    fine = power_of_two(2045 - exponent)
    total, lost = largest.coerce(1), largest.coerce(0)  # starting from 1 keeps the total the larger term

    def add_product(a: Val, b: Val) -> Val:
        nonlocal total, lost
        product, product_low = exact_product(a, b)
        total, total_low = exact_sum(total, product)
        lost += product_low + total_low
        return total - 1 + lost

    *_, squares = (add_product(x, x) for x in (size * coarse * fine for size in sizes))
    root = sqrt(squares)
    root += (root > 0).select(add_product(-root, root) / (root + root), 0)
    length = root * power_of_two(exponent + 1) * huge.select(2.0**100, choose(tiny, 2.0**-100, 1, largest))
    return functools.reduce(Val.__or__, map(is_inf, sizes)).select(math.inf, length)
