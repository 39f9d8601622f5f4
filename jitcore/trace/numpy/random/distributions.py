"""What the methods that draw arrays make of their parameters, whichever stream the numbers come from.

Each function has the method's name and parameters, apart from `size`. It raises `Unsupported` for others.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import F64, I64, ScalarType
from jitcore.ir.values import TRUE, Value
from jitcore.trace.core.context import builder
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Scalar, Traced, class_of, element_type, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.random.fused_uniform import is_real


class Distribution(NamedTuple):
    """`finish` makes each result of a standard number."""

    standard: str  # "normal", "exponential", "fraction", or an integer that is "below" `limit`
    result: ScalarType
    is_valid: Value = TRUE  # for these parameters, and our algorithm covers them
    finish: Callable[[Term], Term] = lambda x: x
    limit: Term | None = None


def _static_dtype(dtype: Traced, *allowed: type) -> ScalarType:
    with contextlib.suppress(TypeError, ValueError):
        known = np.dtype(dtype) if isinstance(dtype, str | type | np.dtype) else None
        if known is not None and known.type in allowed and known.isnative:
            return element_type(known)
    raise Unsupported("this dtype")


def _real(x: Traced) -> Term:
    if not is_real(x):
        raise Unsupported("a parameter that is not a real number")
    return Term(builder(), arrays.convert(x, F64))


def standard_normal(dtype: Traced = float) -> Distribution:
    return Distribution("normal", _static_dtype(dtype, np.float64, np.float32))


def normal(loc: Traced = 0.0, scale: Traced = 1.0) -> Distribution:
    center, width = _real(loc), _real(scale)
    return Distribution("normal", F64, (width > 0).value, lambda x: center + width * x)


def lognormal(mean: Traced = 0.0, sigma: Traced = 1.0) -> Distribution:
    exponent = normal(mean, sigma)
    return exponent._replace(finish=lambda x: exponent.finish(x).lanewise_exp())


def standard_exponential(dtype: Traced = float) -> Distribution:
    return Distribution("exponential", _static_dtype(dtype, np.float64))


def exponential(scale: Traced = 1.0) -> Distribution:
    width = _real(scale)
    return Distribution("exponential", F64, (width > 0).value, lambda x: width * x)


def random(dtype: Traced = float) -> Distribution:
    """In float64 it is fused, and needs no array."""
    return Distribution("fraction", _static_dtype(dtype, np.float32))


def random_sample() -> Distribution:
    return Distribution("fraction", F64)


def uniform(low: Traced = 0.0, high: Traced = 1.0) -> Distribution:
    start = _real(low)
    width = _real(high) - start
    return Distribution("fraction", F64, width.isfinite().value, lambda x: start + width * x)


def integers(low: Traced = None, high: Traced = None, dtype: Traced = int, endpoint: Traced = False) -> Distribution:
    b, result = builder(), _static_dtype(dtype, np.int64, np.int32, np.uint32, np.uint64)
    bounds = (0, low) if high is None else (low, high)
    fit = all(class_of(x) in (int, np.int64, np.int32) and (isinstance(x, Scalar) or _is_moderate(x)) for x in bounds)
    if not fit or type(endpoint) is not bool:
        raise Unsupported("these bounds")
    first, stop = (Term(b, arrays.as_index(x)) for x in bounds)
    count, limits = stop - first + int(bool(endpoint)), np.iinfo(result.dtype)
    is_inside = (first >= max(limits.min, -(2**62))) & (stop <= min(limits.max, 2**62)) & (first < stop)
    is_valid = is_inside & (count >= 2) & (count <= 2**32)
    return Distribution("below", result, is_valid.value, lambda x: (x.cast(I64) + first).cast(result), count)


def _is_moderate(x: Traced) -> bool:
    return isinstance(x, int | np.integer) and abs(int(x)) < 2**62


def choice(a: Traced = None, replace: Traced = True) -> Distribution:
    if replace is not True:
        raise Unsupported("drawing without replacement")
    if isinstance(a, list | tuple) and a and all(map(is_real, a)):
        a = arrays.asarray(a)
    if not isinstance(a, Array):
        return integers(a)
    if a.ndim != 1:
        raise Unsupported("choosing rows")
    positions = integers(number(a.extents[0], int))
    return positions._replace(result=a.type.element, finish=lambda x: Term(x.b, arrays.load(a, [x.cast(I64).value])))
