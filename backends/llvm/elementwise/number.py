"""The values that operations take and give."""

from __future__ import annotations

from typing import NamedTuple

from jitcore.toolchain.builder import Val
from jitcore.toolchain.types import BOOL


class Complex(NamedTuple):
    real: Val
    imag: Val


Number = Val | Complex  # a bool is an i1, and a float16 is a `half`


def truth(x: Number) -> Val:
    return x.real.ne(0) | x.imag.ne(0) if isinstance(x, Complex) else x.to(BOOL)


def is_zero(z: Complex) -> Val:
    return z.real.eq(0) & z.imag.eq(0)


def select(mask: Val, yes: Complex, no: Complex) -> Complex:
    return Complex(mask.select(yes.real, no.real), mask.select(yes.imag, no.imag))


def always(x: Val, value: bool) -> Val:
    """A constant mask with the lanes of x."""
    return x.fn.const(x.type.like(BOOL), value)
