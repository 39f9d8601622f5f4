"""Arithmetic on ticks: the int64 count of units that a date or a duration is. The least int64 means NaT."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import I64, DType
from jitcore.ir.values import INT64, Value, const
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import evaluate, require, require_machine_number
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.numpy.core import versions
from jitcore.trace.numpy.core.index_helpers import either

NAT = const(INT64[0])

_ERA_MONTHS, _ERA_DAYS = 400 * 12, 146_097  # the Gregorian calendar repeats after these
_EPOCH_DAY = 719_468  # 1970-01-01, counted from 0000-03-01
_EPOCH_MONTH = 1970 * 12 - 2  # the same in months

_MONTHS = {"Y": 12, "M": 1}
_DAYS = {
    **{unit: Fraction(_ERA_DAYS * months, _ERA_MONTHS) for unit, months in _MONTHS.items()},  # on average
    **{"W": Fraction(7), "D": Fraction(1), "h": Fraction(1, 24), "m": Fraction(1, 24 * 60)},
    **{unit: Fraction(1, 86_400 * 1000**k) for k, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])},
}
_FINEST = ("ps", "fs", "as")  # these span less than a year, and NumPy's calendar has special cases for them


def is_nat(*ticks: Value) -> Value:
    """Whether any of the ticks is NaT."""
    return either(*(builder().apply("equal", x, NAT) for x in ticks))


def nat_if(condition: Value, otherwise: Value) -> Value:
    return builder().select(condition, NAT, otherwise)


def arithmetic(name: str, x: Value, y: Value, is_missing: Value) -> Value:
    """add, subtract or multiply, which wraps around or raises as the installed NumPy does."""
    b = builder()
    result = b.apply(name, x, y)
    if not versions.DATES_WRAP:
        fits = b.all([b.pure(ops.EXACT, x, y, of=name[:3]), b.apply("not_equal", result, NAT)])
        require(either(is_missing, fits), OverflowError, "a date or a duration needs more than 64 bits")
    return nat_if(is_missing, result)


def truncated_quotient(x: Value, y: Value) -> Value:
    """`x / y`, rounded towards zero as in C."""
    b = builder()
    floor = b.apply("floor_divide", x, y)
    is_inexact = b.apply("not_equal", b.apply("multiply", floor, y), x)
    return b.apply("add", floor, b.cast(b.all([is_inexact, b.apply("less", floor, 0)]), I64))


def sort_key(ticks: Value) -> Value:
    """An integer that orders them as NumPy's sorts do: NaT wraps around to the end."""
    return builder().apply("subtract", ticks, 1)


def has_unit(dtype: DType) -> bool:
    return np.datetime_data(dtype)[0] != "generic"


def converter(source: DType, target: DType, *, is_scalar: bool = False) -> Callable[[Value], Value]:
    """Changes the unit, rounding down. NumPy converts a lone scalar by other code than an array, or an operand."""
    if source == target:
        return lambda ticks: ticks
    (old, _), (new, _) = np.datetime_data(source), np.datetime_data(target)
    by_calendar = source.kind == "M" and has_unit(source) and (is_scalar or old in _MONTHS or new in _MONTHS)
    is_modelled = source.kind == target.kind and has_unit(target) and not (by_calendar and {old, new} & {*_FINEST})
    if is_scalar and has_unit(source):
        is_modelled = is_modelled and np.can_cast(source, target, "same_kind")
    if not is_modelled:
        raise Unsupported(f"converting {source} to {target}")
    if not has_unit(source):
        return _only_nat if source.kind == "M" else lambda ticks: ticks
    evaluate(np.zeros(1, source).astype, target)  # the ratio of the units may itself overflow
    ratio = _length(source) / _length(target)
    if max(ratio.numerator, ratio.denominator) > INT64[1]:
        raise Unsupported("units that differ by a factor of 2**63")

    def convert(ticks: Value) -> Value:
        if is_scalar and not versions.SCALAR_CASTS_KEEP_NAT:
            require_machine_number(builder().apply("logical_not", is_nat(ticks)), "a NaT scalar changes its unit")
        if by_calendar and (old in _MONTHS) != (new in _MONTHS):
            return _through_calendar(ticks, source, target)
        return nat_if(is_nat(ticks), _scaled(ticks, ratio)) if by_calendar else _rescaled(ticks, ratio)

    return convert


def _only_nat(ticks: Value) -> Value:
    require(is_nat(ticks), ValueError, "Cannot convert a NumPy datetime value other than NaT with generic units")
    return ticks


def _length(dtype: DType) -> Fraction:
    unit, count = np.datetime_data(dtype)
    return _DAYS[unit] * count


def _rescaled(ticks: Value, ratio: Fraction) -> Value:
    """NumPy rounds down by a subtraction here, which overflows near the least date."""
    b, is_missing = builder(), is_nat(ticks)
    slack = b.select(b.apply("less", ticks, 0), ratio.denominator - 1, 0)
    if ratio.numerator > 1:
        ticks = arithmetic("multiply", ticks, const(ratio.numerator), is_missing)
    if ratio.denominator == 1:
        return ticks
    lowered = arithmetic("subtract", ticks, slack, is_missing)
    return nat_if(is_missing, truncated_quotient(lowered, const(ratio.denominator)))


def _scaled(count: Value, ratio: Fraction) -> Value:
    """A step of the calendar's, which wraps around in every version of NumPy."""
    count = builder().apply("multiply", count, ratio.numerator)
    return count if ratio.denominator == 1 else _quotient(count, ratio.denominator)


def _through_calendar(ticks: Value, source: DType, target: DType) -> Value:
    """Whole eras are set aside, so that nothing overflows unless the result does."""
    b, is_missing = builder(), is_nat(ticks)
    (old, old_count), (new, new_count) = np.datetime_data(source), np.datetime_data(target)
    count = _scaled(b.select(is_missing, 0, ticks), Fraction(old_count))
    if old in _MONTHS:
        era, rest = _divmod(count, _ERA_MONTHS // _MONTHS[old])
        days = b.apply("add", b.apply("multiply", era, _ERA_DAYS), _first_day(rest * _MONTHS[old]))
        count = _scaled(days, 1 / _DAYS[new])
    else:
        era, rest = _divmod(_scaled(count, _DAYS[old]), _ERA_DAYS)
        months = b.apply("add", b.apply("multiply", era, _ERA_MONTHS), _month_of(rest))
        count = _scaled(months, Fraction(1, _MONTHS[new]))
    return nat_if(is_missing, _scaled(count, Fraction(1, new_count)))


def _divmod(x: Value, divisor: int) -> tuple[Value, Value]:
    return _quotient(x, divisor), builder().apply("remainder", x, divisor)


def _quotient(x: Value, divisor: int) -> Value:
    return builder().apply("floor_divide", x, divisor)


# In these, years begin in March, so that the leap day comes last and every five months have 153 days.


def _first_day(months: Value) -> Value:
    year, month = _divmod(months + _EPOCH_MONTH, 12)
    leap_days = _quotient(year, 4) - _quotient(year, 100) + _quotient(year, 400)
    return year * 365 + leap_days + _quotient(month * 153 + 2, 5) - _EPOCH_DAY


def _month_of(days: Value) -> Value:
    century, quarters = _divmod((days + _EPOCH_DAY) * 4 + 3, _ERA_DAYS)  # quarters of a day
    year, quarters = _divmod(_quotient(quarters, 4) * 4 + 3, 4 * 365 + 1)
    return (century * 100 + year) * 12 + _quotient(_quotient(quarters, 4) * 5 + 2, 153) - _EPOCH_MONTH
