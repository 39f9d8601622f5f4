"""Complex operations that repeat NumPy's formulas, and so its bits."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from jitcore.backends.llvm.elementwise.number import Complex, is_zero, select
from jitcore.backends.llvm.math.floats import fabs, fma, is_finite, is_inf, is_nan
from jitcore.toolchain.builder import Val


@functools.cache
def _numpy_fuses(name: str, bits: int) -> bool:
    """Whether NumPy's array loop for `multiply` or `square` uses FMA, which depends on its build and the host."""
    real = np.dtype(f"f{bits // 8}").type
    part = real(1) + np.finfo(real).eps  # its square is inexact, so fusing leaves a real part that is not zero
    z = np.full(32, complex(part, part), f"c{bits // 4}")
    return bool((np.square(z) if name == "square" else np.multiply(z, z.copy())).real.any())


def scalar_multiply(a: Complex, b: Complex) -> Complex:
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _array_multiply(name: str, a: Complex, b: Complex) -> Complex:
    if not _numpy_fuses(name, a.real.type.bits):
        return scalar_multiply(a, b)
    return Complex(fma(a.real, b.real, -(a.imag * b.imag)), fma(a.real, b.imag, a.imag * b.real))


def _smith(z: Complex) -> tuple[Val, Val, Val]:
    """Whether the real part is the larger, the smaller part over the larger, and |z|^2 over the larger."""
    wide = fabs(z.real) >= fabs(z.imag)
    large, small = wide.select(z.real, z.imag), wide.select(z.imag, z.real)
    ratio = small / large
    return wide, ratio, large + small * ratio


def divide(a: Complex, b: Complex) -> Complex:
    wide, ratio, divisor = _smith(b)
    real, imag = a.real * ratio, a.imag * ratio
    top = select(wide, Complex(a.real + imag, a.imag - real), Complex(real + a.imag, imag - a.real))
    by_zero = is_zero(b)
    top, scale = select(by_zero, a, top), 1 / by_zero.select(0, divisor)
    return Complex(top.real * scale, top.imag * scale)


@functools.cache
def _numpy_inverts_zero() -> bool:
    """Whether the reciprocal of zero has an infinite real part, as it does from NumPy 2.6 on."""
    with np.errstate(all="ignore"):
        return bool(np.isinf(np.reciprocal(np.zeros(1, complex))).all())


def _reciprocal(z: Complex) -> Complex:
    wide, ratio, divisor = _smith(z)
    real, imag = wide.select(1, ratio) / divisor, -wide.select(ratio, 1) / divisor
    if _numpy_inverts_zero():
        real = is_zero(z).select(math.inf, real)
    return Complex(real, imag)


# What the caller's fastmath flags apply to.
ARITHMETIC: dict[str, Callable[..., Complex]] = {
    "add": lambda a, b: Complex(a.real + b.real, a.imag + b.imag),
    "subtract": lambda a, b: Complex(a.real - b.real, a.imag - b.imag),
    "multiply": lambda a, b: _array_multiply("multiply", a, b),
    "scalar_multiply": scalar_multiply,
    "square": lambda z: _array_multiply("square", z, z),
}

SMALL: dict[str, Callable[..., Val | Complex]] = {
    "divide": divide,
    "reciprocal": _reciprocal,
    "negative": lambda z: Complex(-z.real, -z.imag),
    "positive": lambda z: z,
    "conjugate": lambda z: Complex(z.real, -z.imag),
    "equal": lambda a, b: a.real.eq(b.real) & a.imag.eq(b.imag),
    "not_equal": lambda a, b: a.real.ne(b.real) | a.imag.ne(b.imag),
    "isnan": lambda z: is_nan(z.real) | is_nan(z.imag),
    "isinf": lambda z: is_inf(z.real) | is_inf(z.imag),
    "isfinite": lambda z: is_finite(z.real) & is_finite(z.imag),
}
