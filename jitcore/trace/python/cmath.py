"""The common functions of `cmath`, by CPython's formulas. Infinities and NaNs follow C99, as in NumPy's ops."""

from __future__ import annotations

import cmath
import math
import sys

from jitcore.ir import ops
from jitcore.ir.types import C128, F64
from jitcore.ir.values import Value, const
from jitcore.trace.complex_numbers import forbid_extreme, from_polar, parts
from jitcore.trace.control import flow
from jitcore.trace.core.context import builder
from jitcore.trace.core.registry import implements
from jitcore.trace.core.values import Traced, is_number, number, value_of
from jitcore.trace.python import builtins

_LARGE_EXPONENT = math.log(sys.float_info.max / 4)  # above it, exp may overflow though the result does not


def _complex(x: Traced) -> Value:
    return builder().cast(value_of(x) if is_number(x) else builtins.real_number(x, "a cmath function"), C128)


@implements(cmath.exp)
def _exp(x: Traced, /) -> Traced:
    b, z = builder(), _complex(x)
    real, imag = parts(z)
    is_finite, is_large = b.apply("isfinite", z), b.apply("greater", real, _LARGE_EXPONENT)
    scaled = from_polar(b.apply("scalar_exp", b.select(is_large, b.apply("subtract", real, 1), real)), imag)
    factor = b.select(is_large, const(math.e, F64), 1)
    usual = b.pure(ops.COMPLEX, *(b.apply("multiply", part, factor) for part in parts(scaled)))

    def unusual() -> Traced:
        forbid_extreme(is_finite, OverflowError, "math range error")
        has_no_angle = b.all([b.apply("isinf", imag), b.apply("greater", real, -math.inf)])
        forbid_extreme(has_no_angle, ValueError, "math domain error")
        return number(b.apply("exp", z), complex)

    return flow.branch(b.all([is_finite, b.apply("isfinite", usual)]), lambda: number(usual, complex), unusual)


@implements(cmath.sqrt)
def _sqrt(x: Traced, /) -> Traced:
    b, z = builder(), _complex(x)

    def usual() -> list[Value]:
        real, imag = parts(z)
        sizes = [b.apply("absolute", part) for part in (real, imag)]
        # Scaling keeps the sum below from overflowing, and the hypotenuse from being subnormal.
        is_tiny = b.all(b.apply("less", size, sys.float_info.min) for size in sizes)
        p, q = (b.apply("multiply", size, b.select(is_tiny, const(2.0**53, F64), 1 / 8)) for size in sizes)
        root = b.apply("sqrt", b.apply("add", p, b.apply("scalar_hypot", p, q)))
        larger = b.apply("multiply", root, b.select(is_tiny, const(2.0**-27, F64), 2))
        smaller, is_right = (
            b.apply("divide", sizes[1], b.apply("multiply", larger, 2)),
            b.apply("greater_equal", real, 0),
        )
        signed = b.apply("copysign", b.select(is_right, smaller, larger), imag)
        return [b.pure(ops.COMPLEX, b.select(is_right, larger, smaller), signed)]

    is_usual = b.all([b.apply("isfinite", z), b.apply("not_equal", z, 0)])
    return number(b.branch(is_usual, usual, lambda: [b.apply("sqrt", z)])[0], complex)


@implements(cmath.phase)
def _phase(x: Traced, /) -> Traced:
    return number(builder().apply("scalar_arctan2", *parts(_complex(x))[::-1]), float)
