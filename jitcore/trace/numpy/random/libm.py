"""Logarithms and exponentials with the C library's bits, as lognormal numbers and a RandomState's others need them.

A GPU has no C library. But that errs by less than 0.52 ULP, so it gives the nearest number wherever the true value is
not close to a tie. The GPU computes with extra precision, and leaves to the host those that fail Ziv's rounding test.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import BOOL, F64, I64
from jitcore.ir.values import Value, dense
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.values import Array
from jitcore.trace.numpy.core import arrays, subscripts

_LOG_EXCESS, _EXP_EXCESS = 0.024, 0.012  # what it may be off by beyond half an ULP
_SERIES_ERROR = 1.5 * 2.0**-50  # relative: that of twelve roundings
_LN2_HIGH, _LN2_LOW = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_SERIES = [1 / ((2 * k + 1) * 4**k) for k in range(1, 12)]  # of (2 atanh(u/2) - u) / u**3, in u**2
_EXP_SERIES = [1 / math.factorial(k) for k in range(16)]
_LARGEST_EXPONENT = 700  # whose power is surely a normal number, and its inverse too

Elements = Callable[..., Term]  # by their indices


def logarithms(shape: Sequence[Value], x: Elements) -> Elements:
    """Of positive normal numbers. They may be read now, or each when its logarithm is."""
    return _applied("lanewise_log", rounded_log, shape, x)


def exponentials(shape: Sequence[Value], x: Elements) -> Elements:
    """Of any numbers, which are read likewise."""
    return _applied("lanewise_exp", rounded_exp, shape, x)


def _applied(name: str, rounded: Callable[[Term], tuple[Term, Term]], shape: Sequence[Value], x: Elements) -> Elements:
    if not current().inputs.sizes.on_device:
        return lambda *at: x(*at).apply(name)
    b = builder()
    results, doubtful = (b.alloc(dense(type, shape)) for type in (F64, BOOL))

    def attempt(*at: Value) -> None:
        for value, array in zip(rounded(x(*at)), (results, doubtful), strict=True):
            b.store(value.value, array, at)

    def place(k: Value) -> list[Value]:
        return [arrays.load(axis, [k]) for axis in places]

    b.nest(shape, attempt)
    places = subscripts.nonzero(Array(doubtful))
    (few,) = places[0].extents
    redone = b.alloc(dense(F64, [few]))
    b.forall(0, few, lambda k: b.store(x(*place(k)).value, redone, [k]))
    b.serial(0, few, lambda k: b.store(b.apply(name, b.load(redone, [k])), redone, [k]))
    b.region.ops[-1].attrs["checked"] = True  # so it stays serial, and on the host
    b.forall(0, few, lambda k: b.store(b.load(redone, [k]), results, place(k)))
    return lambda *at: Term(b, b.load(results, at))


def rounded_log(x: Term) -> tuple[Term, Term]:
    """The logarithm, and whether the C library's may be another. With x = 2**k (1 + f), u is f / (1 + f/2)."""
    k = (x.bitcast(I64) - _ROOT_HALF).right_shift(52)
    f = (x.bitcast(I64) - k.left_shift(52)).bitcast(F64) - 1
    divisor = f * 0.5 + 1
    high, f_high = _leading(f / divisor, 26), _leading(f, 26)  # so that their products are exact
    low = (f - high - high * f_high * 0.5 - high * (f - f_high) * 0.5) / divisor
    u = high + low
    tail, whole = u * u * u * _polynomial(_LOG_SERIES, u * u), k.cast(F64) * _LN2_HIGH
    head = whole + high
    rest = whole - head + high + k.cast(F64) * _LN2_LOW + low + tail
    return head + rest, _is_near_tie(head, rest, tail, _LOG_EXCESS)


def rounded_exp(x: Term) -> tuple[Term, Term]:
    """The exponential, and whether the C library's may be another. x is k log(2) + high + low."""
    is_moderate = x.absolute() < _LARGEST_EXPONENT
    k = is_moderate.select(x * (1 / math.log(2)), 0).rint()
    reduced = x - k * _LN2_HIGH
    high = _multiple(reduced, 2.0**-16)  # so that its cube and the head are exact
    low = reduced - high - k * _LN2_LOW
    square, cube = high * high, high * high * high
    sixth = _multiple(cube * (1 / 6), 2.0**-48)
    head = sixth + square * 0.5 + high + 1
    tail = square * square * _polynomial(_EXP_SERIES[4:], high) + (cube - sixth * 6) * (1 / 6)
    rest = (head + tail) * low * _polynomial(_EXP_SERIES[1:4], low) + tail
    scale = (k.cast(I64) + 1023).left_shift(52).bitcast(F64)
    return (head + rest) * scale, _is_near_tie(head, rest, tail, _EXP_EXCESS) | ~is_moderate


def _is_near_tie(head: Term, rest: Term, tail: Term, excess: float) -> Term:
    """Of `head + rest`, whose only error that matters is that of its part `tail`."""
    margin = _leading(head + rest, 1).absolute() * (excess * 2.0**-52) + tail.absolute() * _SERIES_ERROR
    return (head + (rest - margin)).not_equal(head + (rest + margin))


def _polynomial(coefficients: Sequence[float], x: Term) -> Term:
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _multiple(x: Term, unit: float) -> Term:
    return (x * (1 / unit)).rint() * unit


def _leading(x: Term, bits: int) -> Term:
    return (x.bitcast(I64) & -(1 << 53 - bits)).bitcast(F64)
