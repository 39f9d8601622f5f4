"""The float formats, and the small steps that math functions are written in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from jitcore.backends.llvm.math.coefficients import Table
from jitcore.toolchain.builder import Operand, Val
from jitcore.toolchain.types import of


@dataclass(frozen=True)
class Format:
    fraction_bits: int
    bias: int

    @property
    def min_normal(self) -> float:
        return math.ldexp(1.0, 1 - self.bias)

    @property
    def fraction_mask(self) -> int:
        return (1 << self.fraction_bits) - 1


_FORMATS = {16: Format(10, 15), 32: Format(23, 127), 64: Format(52, 1023)}


def format_of(x: Val) -> Format:
    return _FORMATS[x.type.bits]


def by_width(x: Val, single: float, double: float) -> float:
    return single if x.type.bits == 32 else double


# Bits


def bits_of(x: Val) -> Val:
    return x.bitcast(of("u", x.type.bits, 1))


def from_bits(bits: Val) -> Val:
    return bits.bitcast(of("f", bits.type.bits, 1))


def sign_of(x: Val) -> Val:
    """The bits of x with all but the sign cleared."""
    return bits_of(x) & (1 << (x.type.bits - 1))


def flip_sign(x: Val, sign: Val) -> Val:
    return from_bits(bits_of(x) ^ sign)


def signbit(x: Val) -> Val:
    return x.bitcast(of("i", x.type.bits, 1)) < 0


def power_of_two(biased_exponent: Val) -> Val:
    """Only the low bits of the argument count: as many as the exponent and sign fields have."""
    return from_bits(biased_exponent << _FORMATS[biased_exponent.type.bits].fraction_bits)


def is_outside_binades(x: Val, low: int, high: int) -> Val:
    """Whether `2^low <= x < 2^high` is false.

    One addition moves that range to the top of the integers, for the signed comparison that AVX2 has.
    """
    form = format_of(x)
    start, stop = ((exponent + form.bias) << form.fraction_bits for exponent in (low, high))
    offset = (1 << (x.type.bits - 1)) - stop
    return x.bitcast(of("i", x.type.bits, 1)) + offset < start + offset


def is_not_positive_normal(x: Val) -> Val:
    bias = format_of(x).bias
    return is_outside_binades(x, 1 - bias, bias + 1)


# Single instructions


def fma(a: Val, b: Operand, c: Operand) -> Val:
    return a.intrinsic("fma", b, c)


def fabs(x: Val) -> Val:
    return x.intrinsic("fabs")


def sqrt(x: Val) -> Val:
    return x.intrinsic("sqrt")


def copysign(magnitude: Operand, sign: Val) -> Val:
    return sign.coerce(magnitude).intrinsic("copysign", sign)


def is_nan(x: Val) -> Val:
    return x.ne(x)


def is_inf(x: Val) -> Val:
    return fabs(x).eq(math.inf)


def is_finite(x: Val) -> Val:
    return fabs(x) < math.inf


def is_integer(x: Val) -> Val:
    return x.intrinsic("trunc").eq(x)


def choose(mask: Val, yes: float, no: float, like: Val) -> Val:
    """One of two constants."""
    return mask.select(like.coerce(yes), no)


def at_most(x: Val, limit: Operand) -> Val:
    """Keeps a NaN in x. Unlike `llvm.minimum`, this is one instruction on x86."""
    return (x > limit).select(limit, x)


def at_least(x: Val, limit: Operand) -> Val:
    return (x < limit).select(limit, x)


def clamp(x: Val, low: float, high: float) -> Val:
    return at_most(at_least(x, low), high)


# Arithmetic


def nearest_integer(x: Val, scale: float, offset: int = 0) -> tuple[Val, Val]:
    """n = rint(x * scale), and a word whose low bits hold n + offset.

    Adding a large constant does the rounding. A conversion would be poison for NaN, and AVX2 has none for 64 bits.
    """
    shifter = 1.5 * 2 ** format_of(x).fraction_bits + offset
    shifted = x + shifter if scale == 1 else fma(x, scale, shifter)
    return shifted - shifter, bits_of(shifted)


def exact_product(a: Val, b: Val) -> tuple[Val, Val]:
    """The rounded product and what the rounding lost."""
    product = a * b
    return product, fma(a, b, -product)


def exact_sum(larger: Val, smaller: Val) -> tuple[Val, Val]:
    """The rounded sum and what the rounding lost. `larger` has the greater magnitude, or is zero."""
    total = larger + smaller
    return total, (larger - total) + smaller


def horner(x: Val, coefficients: Sequence[float]) -> Val:
    """A polynomial, lowest power first."""
    total = x.coerce(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def polynomial(x: Val, table: Table, square: Val | None = None) -> Val:
    """A fitted polynomial. Pass x * x if it is known already.

    The high terms of a long one run as an even and an odd chain, for half the latency. The two lowest
    stay in Horner's form, because they decide the rounding error.
    """
    coefficients = table[x.type.bits]
    if len(coefficients) < 7:
        return horner(x, coefficients)
    square = x * x if square is None else square
    high = fma(horner(square, coefficients[3::2]), x, horner(square, coefficients[2::2]))
    return fma(fma(high, x, coefficients[1]), x, coefficients[0])


def odd_polynomial(x: Val, square: Val, table: Table) -> Val:
    """x + x^3 P(x^2). The sign of a zero is not kept."""
    return fma(x * square, polynomial(square, table), x)
