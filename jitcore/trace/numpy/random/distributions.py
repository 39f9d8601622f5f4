"""What the methods that draw arrays make of their parameters, whichever stream the numbers come from.

Each function has the method's name and parameters, apart from `size` and `out`. It raises `Unsupported` for others.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import F64, I64, ScalarType, scalar_type
from jitcore.ir.values import TRUE, Const, Value, const
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import require
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Scalar, Traced, class_of, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.random.arguments import in_this_call, is_count, is_real, is_vector, static_dtype

U32, U64 = scalar_type(np.uint32), scalar_type(np.uint64)

_MODERATE = 2**62  # no arithmetic on bounds below this overflows


class Distribution(NamedTuple):
    """`finish` makes each result of a standard number."""

    standard: Literal["normal", "exponential", "fraction", "integer"]
    result: ScalarType
    is_valid: Value = TRUE  # for these parameters, and our algorithm covers them
    finish: Callable[[Term], Term] = lambda x: x
    largest: Term | None = None  # of the standard integers, which start at 0. Its type is that of the `unit`.
    bounds: tuple[Value, ...] = ()  # of a `range` that holds the results, if they could be indices
    is_exponent: bool = False  # whether the result is rather the exponential of what `finish` gives

    @property
    def unit(self) -> ScalarType:
        """The part of a Generator's word that an attempt starts from."""
        return scalar_type(f"u{self.result.dtype.itemsize}") if self.largest is None else self.largest.type

    @property
    def takes_one_unit(self) -> bool:
        """Whether every attempt is known to succeed."""
        if self.largest is None:
            return self.standard == "fraction"
        return isinstance(largest := self.largest.value, Const) and (int(largest.value) + 1).bit_count() == 1


def _real(x: Traced) -> Term:
    if not is_real(x):
        raise Unsupported("a parameter that is not a real number")
    return Term(builder(), arrays.convert(x, F64))


def placed(standard: Term, start: Term, width: Term) -> Term:
    """`start + width * standard`, with a product that even `fastmath` rounds, as NumPy does."""
    return start + width.scalar_multiply(standard)


def standard_normal(dtype: Traced = float) -> Distribution:
    return Distribution("normal", static_dtype(dtype, np.float64, np.float32))


def normal(loc: Traced = 0.0, scale: Traced = 1.0) -> Distribution:
    center, width = _real(loc), _real(scale)
    return Distribution("normal", F64, (width > 0).value, lambda x: placed(x, center, width))


def lognormal(mean: Traced = 0.0, sigma: Traced = 1.0) -> Distribution:
    return normal(mean, sigma)._replace(is_exponent=True)


def standard_exponential(dtype: Traced = float, method: Traced = "zig") -> Distribution:
    if not isinstance(method, str) or method != "zig":
        raise Unsupported("another method than the ziggurat")
    return Distribution("exponential", static_dtype(dtype, np.float64))


def exponential(scale: Traced = 1.0) -> Distribution:
    width = _real(scale)
    return Distribution("exponential", F64, (width > 0).value, lambda x: width * x)


def random(dtype: Traced = float) -> Distribution:
    return Distribution("fraction", static_dtype(dtype, np.float64, np.float32))


def uniform(low: Traced = 0.0, high: Traced = 1.0, *, is_ordered: bool = False) -> Distribution:
    """Only a Generator wants its bounds in order."""
    start = _real(low)
    width = _real(high) - start
    require(width.isfinite().value, OverflowError, "high - low range exceeds valid bounds")
    if is_ordered:
        require((~width.signbit()).value, ValueError, "high - low < 0")
    return Distribution("fraction", F64, finish=lambda x: placed(x, start, width))


def integers(low: Traced = None, high: Traced = None, dtype: Traced = int, endpoint: Traced = False) -> Distribution:
    result, (low, high) = static_dtype(dtype, np.integer), (0, low) if high is None else (low, high)
    if not (is_count(low) and is_count(high)) or type(endpoint) is not bool:
        raise Unsupported("these bounds")
    if isinstance(low, Scalar) or isinstance(high, Scalar):
        first, largest, is_valid = _range(_moderate(low), _moderate(high), endpoint, result)
    else:
        first, largest, is_valid = _static_range(int(low), int(high) - (not endpoint), result)
    are_indices = result is I64 and not endpoint and _is_moderate(low) and _is_moderate(high)
    bounds = (arrays.as_index(low), arrays.as_index(high)) if are_indices else ()
    return Distribution("integer", result, is_valid, lambda x: (x.cast(U64) + first).cast(result), largest, bounds)


def _unit_for(result: ScalarType, largest: int) -> ScalarType:
    """NumPy takes 64 bits for an attempt only where 32 are too few."""
    return U64 if largest >= 2**32 else scalar_type(f"u{min(result.dtype.itemsize, 4)}")


def _static_range(first: int, last: int, result: ScalarType) -> tuple[Term, Term, Value]:
    b, limits = builder(), np.iinfo(result.dtype)
    if not limits.min <= first < last <= limits.max:
        raise Unsupported("bounds that leave no choice, or that do not fit")
    return Term(b, const(first % 2**64, U64)), Term(b, const(last - first, _unit_for(result, last - first))), TRUE


def _range(first: Term, high: Term, endpoint: bool, result: ScalarType) -> tuple[Term, Term, Value]:
    """The code is for ranges that take the same unit as this call's."""
    limits, span = np.iinfo(result.dtype), in_this_call(high.value - first.value) or 0
    unit = _unit_for(result, span - (not endpoint))
    largest = high - first - int(not endpoint)
    is_inside = (first >= max(limits.min, 1 - _MODERATE)) & (high <= min(limits.max + (not endpoint), _MODERATE))
    fits_unit = largest >= 2**32 if unit is U64 else (largest > 0) & (largest < 2**32)
    return first.cast(U64), largest.cast(unit), (is_inside & (first < high) & fits_unit).value


def _is_moderate(x: Traced) -> bool:
    return abs(int(x)) <= _MODERATE if isinstance(x, int | np.integer) else class_of(x) is not np.uint64


def _moderate(x: Traced) -> Term:
    if not _is_moderate(x):
        raise Unsupported("a bound that is huge beside one that varies")
    return Term(builder(), arrays.as_index(x))


def choice(a: Traced = None, replace: Traced = True) -> Distribution:
    if replace is not True:
        raise Unsupported("drawing without replacement")
    if not is_vector(a):
        return integers(a)
    items = arrays.asarray(a)

    def item(position: Term) -> Term:
        return Term(position.b, arrays.load(items, [position.cast(I64).value]))

    return integers(number(items.extents[0], int))._replace(result=items.type.element, finish=item, bounds=())
