"""`ndarray.astype`, for every pair of dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np

from jitcore.backends.llvm.elementwise.number import Complex, Number, truth
from jitcore.backends.llvm.math.floats import bits_of, fabs, from_bits
from jitcore.toolchain.builder import Val
from jitcore.toolchain.types import F16, F32, F64, I32, I64, U32, U64, Type, from_dtype


def cast(x: Number, dtype: np.dtype[Any]) -> Number:
    """Convert x. A float that an integer type cannot hold gives what NumPy gives on x86, on every target."""
    if dtype.kind == "b":
        return truth(x)
    target = from_dtype(dtype)
    real = _convert(x.real if isinstance(x, Complex) else x, target)
    if dtype.kind != "c":
        return real
    return Complex(real, x.imag.to(target) if isinstance(x, Complex) else real.coerce(0))


def _convert(x: Val, target: Type) -> Val:
    source = x.type.element
    if source is target:
        return x
    if source is F16:
        return _convert(x.to(F32), target)
    if target is F16:
        # Without the fence LLVM may join the two steps, into a call to a compiler library that the process lacks.
        return (_round_to_odd(x) if source is F64 else x.to(F32)).intrinsic("arithmetic.fence").to(F16)
    if source.kind != "f" or target.kind == "f":
        return x.to(target)
    if target is U64:
        top = x >= 2.0**63
        return _truncate(top.select(x - 2.0**63, x), I64).to(U64) ^ (top.to(U64) << 63)
    return _truncate(x, I64 if target in (I64, U32) else I32).to(target)


def _truncate(x: Val, signed: Type) -> Val:
    """As x86 converts: the lowest integer stands for NaN and for everything out of range."""
    limit = 1 << (signed.bits - 1)
    return (fabs(x) < limit).select(x.to(signed), -limit)


def _round_to_odd(x: Val) -> Val:
    """A float32 that rounds to the same float16 as the float64 x. Few processors narrow in one step."""
    bits, dropped = bits_of(x), (1 << 29) - 1
    sticky = (bits & dropped) + dropped  # carries into the last kept bit if any dropped bit is set
    return from_bits((bits | sticky) & ~dropped).to(F32)
