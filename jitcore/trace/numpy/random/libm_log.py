"""Logarithms with the C library's bits, which every normal and exponential number of a RandomState depends on.

A GPU has no C library. But that errs by less than 0.52 ULP, so it gives the nearest number wherever the true value is
not close to a tie. The GPU computes with extra precision, and leaves to the host those that fail Ziv's rounding test.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import BOOL, F64, I64
from jitcore.ir.values import Value, dense
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.values import Array
from jitcore.trace.numpy.core import arrays, subscripts

_LIBM_EXCESS = 0.024 * 2.0**-52  # what it may be off by beyond half an ULP, for a result between 1 and 2
_SERIES_ERROR = 1.5 * 2.0**-50  # relative: that of twelve roundings
_LN2_HIGH, _LN2_LOW = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_SERIES = [1 / ((2 * k + 1) * 4**k) for k in range(1, 12)]  # of (2 atanh(u/2) - u) / u**3, in u**2

Elements = Callable[[Value], Term]


def logarithms(count: Value, x: Elements) -> Elements:
    """Of so many positive normal numbers. They may be read now, or each when its logarithm is."""
    if not current().inputs.sizes.on_device:
        return lambda k: x(k).lanewise_log()
    b = builder()
    logs, doubtful = (b.alloc(dense(type, [count])) for type in (F64, BOOL))

    def attempt(k: Value) -> None:
        for value, array in zip(rounded_log(x(k)), (logs, doubtful), strict=True):
            b.store(value.value, array, [k])

    b.forall(0, count, attempt)
    (places,) = subscripts.nonzero(Array(doubtful))
    (few,) = places.extents
    redone = b.alloc(dense(F64, [few]))
    b.forall(0, few, lambda k: b.store(x(arrays.load(places, [k])).value, redone, [k]))
    b.serial(0, few, lambda k: b.store(b.apply("lanewise_log", b.load(redone, [k])), redone, [k]))
    b.region.ops[-1].attrs["checked"] = True  # so it stays serial, and on the host
    b.forall(0, few, lambda k: b.store(b.load(redone, [k]), logs, [arrays.load(places, [k])]))
    return lambda k: Term(b, b.load(logs, [k]))


def rounded_log(x: Term) -> tuple[Term, Term]:
    """The logarithm, and whether the C library's may be another. With x = 2**k (1 + f), u is f / (1 + f/2)."""
    k = (x.bitcast(I64) - _ROOT_HALF).right_shift(52)
    f = (x.bitcast(I64) - k.left_shift(52)).bitcast(F64) - 1
    divisor = f * 0.5 + 1
    high, f_high = _leading(f / divisor, 26), _leading(f, 26)  # so that their products are exact
    low = (f - high - high * f_high * 0.5 - high * (f - f_high) * 0.5) / divisor
    u = high + low
    series = u.like(_SERIES[-1])
    for coefficient in _SERIES[-2::-1]:
        series = series * (u * u) + coefficient
    tail, whole = u * u * u * series, k.cast(F64) * _LN2_HIGH
    head = whole + high
    rest = whole - head + high + k.cast(F64) * _LN2_LOW + low + tail
    margin = _leading(head + rest, 1).absolute() * _LIBM_EXCESS + tail.absolute() * _SERIES_ERROR
    return head + rest, (head + (rest - margin)).not_equal(head + (rest + margin))


def _leading(x: Term, bits: int) -> Term:
    return (x.bitcast(I64) & -(1 << 53 - bits)).bitcast(F64)
