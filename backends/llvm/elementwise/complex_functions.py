"""Complex functions that are made of real ones, with the special values of C99's Annex G."""

from __future__ import annotations

import math
from collections.abc import Callable

from jitcore.backends.llvm.elementwise.complex_arithmetic import divide, scalar_multiply
from jitcore.backends.llvm.elementwise.number import Complex, is_zero, select
from jitcore.backends.llvm.math.exponential import exp
from jitcore.backends.llvm.math.floats import (
    at_least,
    at_most,
    by_width,
    choose,
    copysign,
    exact_product,
    exact_sum,
    fabs,
    fma,
    format_of,
    is_finite,
    is_inf,
    is_integer,
    sqrt,
)
from jitcore.backends.llvm.math.inverse_trigonometric import arctan2
from jitcore.backends.llvm.math.logarithm import log, log1p
from jitcore.backends.llvm.math.roots import hypot
from jitcore.backends.llvm.math.trigonometric import cos, sin
from jitcore.toolchain.builder import Val
from jitcore.toolchain.types import I32

_MAX_MULTIPLIED_EXPONENT = 99  # NumPy's limit


def _constant(like: Val, real: float, imag: float) -> Complex:
    return Complex(like.coerce(real), like.coerce(imag))


def _absolute(z: Complex, *, inline: bool) -> Val:
    return hypot(*z, inline=inline)


def _sign(z: Complex, *, inline: bool) -> Complex:
    length = hypot(*z, inline=inline)
    real_inf, imag_inf = is_inf(z.real), is_inf(z.imag)
    axis = Complex(real_inf.select(copysign(1, z.real), 0), imag_inf.select(copysign(1, z.imag), 0))
    infinite = select(real_inf & imag_inf, _constant(length, math.nan, math.nan), axis)
    finite = select(length.eq(0), _constant(length, 0, 0), Complex(z.real / length, z.imag / length))
    return select(real_inf | imag_inf, infinite, finite)


def _away_from_limits(z: Complex) -> tuple[Complex, Val, Val]:
    """z, scaled by 2^64 where it is tiny and by 2^-64 where it is huge, and the masks of those two cases."""
    size = fabs(z.real) + fabs(z.imag)
    tiny, huge = size < 2.0 ** (30 - format_of(size).bias), size > 2.0 ** (format_of(size).bias - 2)
    scale = tiny.select(2.0**64, choose(huge, 2.0**-64, 1, size))
    return Complex(z.real * scale, z.imag * scale), tiny, huge


def _sqrt(z: Complex, *, inline: bool) -> Complex:
    scaled, tiny, huge = _away_from_limits(z)
    large = sqrt((fabs(scaled.real) + hypot(*scaled, inline=inline)) * 0.5)
    large *= tiny.select(2.0**-32, choose(huge, 2.0**32, 1, large))
    small = is_zero(z).select(0, is_inf(z.imag).select(math.inf, fabs(z.imag) / (large + large)))
    large = is_inf(z.imag).select(math.inf, large)
    left = z.real < 0
    return Complex(left.select(small, large), copysign(left.select(large, small), z.imag))


def _exp(z: Complex, *, inline: bool) -> Complex:
    # exp(x) can overflow where its product with a sine does not, so a large one comes in three factors.
    x, step = z.real, by_width(z.real, 80, 700)
    steps = (x > 2 * step).select(2, choose(x > step, 1, 0, x))
    size = exp(at_most(fma(steps, -step, x), step), inline=inline)
    first, second = (choose(steps > i, math.exp(step), 1, x) for i in range(2))
    real, imag = (wave(z.imag, inline=inline) * first * size * second for wave in (cos, sin))
    no_angle = is_inf(x) & ~is_finite(z.imag)
    limit = select(x < 0, Complex(x.coerce(0), copysign(0, z.imag)), _constant(x, math.inf, math.nan))
    return select(no_angle, limit, Complex(real, z.imag.eq(0).select(z.imag, imag)))


def _squared_length_minus_one(large: Val, small: Val) -> Val:
    """x^2 + y^2 - 1 near the unit circle, where nearly all of it cancels."""
    first, first_low = exact_product(large, large)
    second, second_low = exact_product(small, small)
    head, head_low = exact_sum(first, second)
    return ((head - 1) + head_low) + (first_low + second_low)


def _log(z: Complex, *, inline: bool) -> Complex:
    scaled, tiny, huge = _away_from_limits(z)
    length = hypot(*scaled, inline=inline)
    shift = 64 * math.log(2)
    far = log(length, inline=inline) + tiny.select(-shift, choose(huge, shift, 0, length))
    a, b = fabs(z.real), fabs(z.imag)
    near = log1p(_squared_length_minus_one(at_least(a, b), at_most(b, a)), inline=inline) * 0.5
    return Complex(((length > 0.71) & (length < 2)).select(near, far), arctan2(z.imag, z.real, inline=inline))


def _multiplied_power(base: Complex, n: Val) -> Complex:
    """base ** n for small integers, with NumPy's order of products."""
    fn, one = n.fn, _constant(base.real, 1, 0)
    remaining = fn.variable((n < 0).select(-n, (n > 3).select(n, 0)))
    state = [fn.variable(part) for part in (*one, *base)]

    def current(first: int) -> Complex:
        return Complex(state[first].get(), state[first + 1].get())

    with fn.loop() as continue_if:
        digits, product, factor = remaining.get(), current(0), current(2)
        continue_if(digits.ne(0).any())
        product = select((digits & 1).ne(0), scalar_multiply(product, factor), product)
        for variable, part in zip(state, (*product, *scalar_multiply(factor, factor)), strict=True):
            variable.set(part)
        remaining.set(digits >> 1)
    result = select(n < 0, divide(one, current(0)), current(0))
    # NumPy does not start from one for 1, 2 and 3, which shows beside an infinity or a zero part.
    square = scalar_multiply(base, base)
    for exponent, value in enumerate([base, square, scalar_multiply(base, square)], 1):
        result = select(n.eq(exponent), value, result)
    return result


def _power(base: Complex, exponent: Complex, *, inline: bool) -> Complex:
    x, fn = exponent.real, exponent.real.fn
    multiplied = exponent.imag.eq(0) & is_integer(x) & (fabs(x) <= _MAX_MULTIPLIED_EXPONENT)
    product = _multiplied_power(base, multiplied.select(x, 0).to(I32))
    real, imag = map(fn.variable, product)
    with fn.when((~multiplied).any()):
        general = _exp(scalar_multiply(exponent, _log(base, inline=inline)), inline=inline)
        general = select(multiplied, product, general)
        real.set(general.real)
        imag.set(general.imag)
    of_zero = choose(x > 0, 0, math.nan, x)
    return select(is_zero(base) & ~is_zero(exponent), Complex(of_zero, of_zero), Complex(real.get(), imag.get()))


FUNCTIONS: dict[str, Callable[..., Val | Complex]] = {
    "absolute": _absolute,
    "sign": _sign,
    "sqrt": _sqrt,
    "exp": _exp,
    "log": _log,
    "power": _power,
}
