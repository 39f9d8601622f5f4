"""The methods of a Series: selection, shifts, running totals, and reductions, which skip NaN."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import F64
from jitcore.ir.values import TRUE, Value, const
from jitcore.runtime.calling import library_helpers
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.registry import run_handler
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import (
    NUMBER_TYPES,
    UNBOUND,
    Array,
    Keywords,
    Traced,
    as_number,
    class_of,
    is_integer,
    is_number,
    number,
    value_of,
)
from jitcore.trace.core.wrappers import DECLINED
from jitcore.trace.dtypes import ticks
from jitcore.trace.dtypes.dates import Dates
from jitcore.trace.labelled import base, indexes, series, series_operators
from jitcore.trace.labelled.series import METHODS, Series
from jitcore.trace.numpy.core import arrays, options

Handler = Callable[..., Traced]


def _method(*names: str) -> Callable[[Handler], Handler]:
    """The handler gives the values of a Series, or a number. A trial of pandas' own method gives the rest."""

    def register(handler: Handler) -> Handler:
        METHODS.update({name: functools.partial(_call, name, handler) for name in names})
        return handler

    return register


def _call(name: str, handler: Handler, x: Series, /, *args: Traced, **keywords: Traced) -> Traced:
    result, real = run_handler(handler, [x, *args], keywords), functools.partial(library_helpers.call_method, name)
    if not is_number(result):
        return series.derived(result, [x], real, [x, *args], keywords)
    for group, option in (("future", "python_scalars"), ("compute", "use_bottleneck")):  # these decide its class
        indexes.option(group, option)
    cls = type(series.trial(real, [x, *args], keywords)[0])
    if cls not in NUMBER_TYPES:
        raise Unsupported(f"Series.{name}, which gives a {cls.__name__}")
    return series.as_class(result, cls)


def _numpy(function: Callable[..., Any], *args: Traced, **keywords: Traced) -> Traced:
    return abstract.call(function, args, keywords)


def _any(mask: Traced) -> Value:
    return abstract.truth(_numpy(np.any, mask))


# Conversions


def _to_numpy(x: Series, dtype: Traced = None, copy: Traced = False) -> Traced:
    if dtype is not None and arrays.as_dtype(dtype) != x.dtype:
        return arrays.copy(x.numbers, arrays.as_dtype(dtype))
    return _numpy(np.copy, x.values) if options.as_flag(copy, "copy") else x.exposed()


def _to_list(x: Series) -> Traced:
    return abstract.call_array_method("tolist", x.numbers)


def _rename(x: Series, name: Traced) -> Traced:
    if not series.is_plain_name(name):
        raise Unsupported("renaming the rows of a Series")
    copy = series.derived(_copy(x), [x], lambda sample: sample.rename(name), [x], {})
    return series.made(copy.values, copy.index, name)


def _apply(x: Series, func: Traced, *, args: Traced = ()) -> Traced:
    def to_series(values: Array) -> Series:
        return series.derived(values, [x], lambda sample: sample.map(lambda _: values.dtype.type(1)), [x], {})

    _expect_some(x.length())
    return series.results_of(func, _to_list(x), args, to_series)


METHODS.update(apply=_apply, map=lambda x, function, /: _apply(x, function))
METHODS.update(rename=_rename, to_numpy=_to_numpy, tolist=_to_list, to_list=_to_list)


@_method("copy")
def _copy(x: Series) -> Traced:
    return _numpy(np.copy, x.values)


@_method("astype")
def _astype(x: Series, dtype: Traced) -> Traced:
    target = arrays.as_dtype(dtype)
    if target.kind in "iu" and x.dtype.kind == "f":
        is_usual = abstract.binary("ge", x.numbers, 0) if target.kind == "u" else True
        is_usual = abstract.binary("and", _numpy(np.isfinite, x.numbers), is_usual)
        base.expect(abstract.truth(_numpy(np.all, is_usual)), "floats that pandas does not convert to integers")
    return arrays.copy(x.numbers, target)


@_method("abs")
def _abs(x: Series) -> Traced:
    return abs(x.numbers)


@_method("round")
def _round(x: Series, decimals: Traced = 0) -> Traced:
    if x.dtype.kind != "f":
        raise Unsupported(f"rounding a Series of {x.dtype}")
    return _numpy(np.round, x.numbers, decimals)


# Selection


@_method("isna", "isnull")
def _missing(x: Series) -> Array:
    return arrays.as_ndarray(_numpy(np.isnat, x.values) if isinstance(x.values, Dates) else x.values != x.values)


@_method("notna", "notnull")
def _present(x: Series) -> Traced:
    return abstract.unary("invert", _missing(x))


def _reader(x: Series, other: Traced) -> arrays.Element:
    """Values that go into a Series, which must keep its dtype."""
    type, values = x.numbers.type.element, series.aligned(x, other)
    if not isinstance(values, Array):
        element = series.held_exactly(values, type)
        return lambda i: element
    if values.dtype != type.dtype and not (type is F64 and values.dtype.kind == "f"):
        raise Unsupported(f"values of {values.dtype} in a Series of {x.dtype}")
    return arrays.reader(values, x.extents, type)


def _select(keeps: bool, x: Series, cond: Traced, other: Traced = UNBOUND) -> Traced:
    mask, values = series.aligned(x, cond), x.numbers
    if not isinstance(mask, Array) or mask.dtype.kind != "b":
        raise Unsupported("a condition that is not a Series or an array of bools")
    mask = mask if keeps else arrays.as_ndarray(~mask)
    if (other is UNBOUND or (type(other) is float and math.isnan(other))) and x.dtype.kind in "iu":
        base.expect(_any(~mask), "a condition that holds everywhere, so that integers stay integers")
        return _numpy(np.where, mask, arrays.copy(values, F64.dtype), math.nan)
    fill = _reader(x, math.nan if other is UNBOUND else other)
    return arrays.generate(
        x.dtype, x.extents, lambda i: builder().select(arrays.load(mask, [i]), arrays.load(values, [i]), fill(i))
    )


_method("where")(functools.partial(_select, True))
_method("mask")(functools.partial(_select, False))


@_method("fillna")
def _fillna(x: Series, value: Traced) -> Traced:
    if isinstance(value, Array):
        raise Unsupported("filling a Series from an array")
    return _select(False, x, _missing(x), value) if x.dtype.kind == "f" else arrays.copy(x.numbers)


@_method("clip")
def _clip(x: Series, lower: Traced = None, upper: Traced = None) -> Traced:
    """A bound that is NaN is no bound, and two numbers may come in either order."""
    b, given = builder(), {"less": lower, "greater": upper}
    if x.dtype.kind == "b" or any(isinstance(bound, Array) and not bound.ndim for bound in given.values()):
        raise Unsupported("this use of Series.clip")
    bounds = {test: _reader(x, bound) for test, bound in given.items() if bound is not None}
    if is_number(lower) and is_number(upper):
        low, high = (bound(0) for bound in bounds.values())
        is_reversed = b.apply("greater", low, high)
        low, high = b.select(is_reversed, high, low), b.select(is_reversed, low, high)
        bounds = {"less": lambda i: low, "greater": lambda i: high}

    def element(i: Value) -> Value:
        value = original = arrays.load(x.numbers, [i])
        for test, bound in bounds.items():  # pandas compares a vector of bounds with the values as they were
            tested = value if is_number(given[test]) else original
            value = b.select(b.apply(test, tested, limit := bound(i)), limit, value)
        return value

    return arrays.generate(x.dtype, x.extents, element)


# Neighbours


def _periods(periods: Traced) -> Value:
    if not is_integer(periods) or class_of(periods) is bool:
        raise Unsupported("a number of periods that is not an integer")
    b, count = builder(), arrays.as_index(periods)
    current().inputs.expect_short(count)
    base.expect(b.pure(ops.WITHIN, b.apply("add", count, 2**31), const(2**32)), "so many periods")
    return b.clamp(count, -(2**31), 2**31)


def _lagged(x: Array, periods: Value, fill: Value, element: Callable[[Value, Value], Value]) -> Array:
    """`element` takes a row and the one so many before it. Where there is none, the result is `fill`."""
    b = builder()

    def at(i: Value) -> Value:
        has_one = b.pure(ops.LIKELY, b.pure(ops.WITHIN, i - periods, x.extents[0]))
        return b.branch(has_one, lambda: [b.cast(element(i, i - periods), fill.scalar)], lambda: [fill])[0]

    return arrays.generate(fill.scalar.dtype, x.extents, at)


@_method("shift")
def _shift(x: Series, periods: Traced = 1, *, fill_value: Traced = UNBOUND) -> Traced:
    count = _periods(periods)
    if isinstance(x.values, Dates) and fill_value is UNBOUND:
        own = arrays.as_ndarray(x.values.ticks)
        return Dates(_lagged(own, count, ticks.nat_if(TRUE, count), lambda i, j: arrays.load(own, [j])), x.dtype)
    if fill_value is UNBOUND and x.dtype.kind in "iu":
        base.expect(builder().apply("not_equal", count, 0), "a shift of integers by nothing")
        fill: Value = const(math.nan, F64)
    else:
        fill = series.held_exactly(math.nan if fill_value is UNBOUND else fill_value, x.numbers.type.element)
    return _lagged(x.numbers, count, fill, lambda i, j: arrays.load(x.numbers, [j]))


@_method("diff")
def _diff(x: Series, periods: Traced = 1) -> Traced:
    if isinstance(x.values, Dates):
        earlier = _shift(x, periods)
        assert isinstance(earlier, Dates)
        return series_operators.date_operator("sub", x.values, earlier)
    values = x.values
    if x.dtype.kind != "f" and x.dtype != np.int64:
        raise Unsupported(f"the differences of a Series of {x.dtype}")

    def difference(i: Value, j: Value) -> Value:
        return builder().apply("subtract", arrays.load(values, [i]), arrays.load(values, [j]))

    fill = const(math.nan, values.type.element if x.dtype.kind == "f" else F64)
    return _lagged(values, _periods(periods), fill, difference)


def _skips(x: Series, skipna: Traced) -> bool:
    return options.as_flag(skipna, "skipna") and x.numbers.dtype.kind == "f"


def _running(ufunc: np.ufunc, neutral: float, x: Series, *, skipna: Traced = True) -> Traced:
    if not _skips(x, skipna):
        return _numpy(ufunc.accumulate, x.numbers)
    totals = _numpy(ufunc.accumulate, _numpy(np.where, _missing(x), neutral, x.values))
    return _numpy(np.where, _missing(x), math.nan, totals)


_method("cumsum")(functools.partial(_running, np.add, 0.0))
_method("cumprod")(functools.partial(_running, np.multiply, 1.0))
_method("cummax")(functools.partial(_running, np.maximum, -math.inf))
_method("cummin")(functools.partial(_running, np.minimum, math.inf))

# Reductions


def _reduce(plain: Any, skipping: Any, x: Series, *, skipna: Traced = True) -> Traced:
    return _numpy(skipping if _skips(x, skipna) else plain, x.numbers)


def _expect_some(count: Traced) -> None:
    """Leave a reduction of no values to pandas, which gives a NaN of another class."""
    base.expect(builder().apply("greater", value_of(as_number(count)), 0), "a reduction of a Series with no values")


def _extreme(plain: Any, skipping: Any, x: Series, *, skipna: Traced = True) -> Traced:
    _expect_some(x.length())
    return _reduce(plain, skipping, x, skipna=skipna)


_method("sum")(functools.partial(_reduce, np.sum, np.nansum))
_method("prod")(functools.partial(_reduce, np.prod, np.nanprod))
_method("min")(functools.partial(_extreme, np.min, np.nanmin))
_method("max")(functools.partial(_extreme, np.max, np.nanmax))


@_method("count")
def _count(x: Series) -> Traced:
    return _numpy(np.sum, _present(x))


@_method("mean")
def _mean(x: Series, *, skipna: Traced = True) -> Traced:
    _expect_some(_count(x) if _skips(x, skipna) else x.length())
    return _reduce(np.mean, np.nanmean, x, skipna=skipna)


@_method("var")
def _variance(x: Series, *, skipna: Traced = True, ddof: Traced = 1) -> Traced:
    if type(ddof) is not int or ddof < 0 or x.dtype.kind == "b":
        raise Unsupported("this use of Series.var or Series.std")
    _expect_some(x.length())
    wide = arrays.copy(x.numbers, F64.dtype)
    variance = value_of(as_number(_numpy(np.nanvar, wide, ddof=ddof)))
    if x.dtype.kind != "f":
        return number(variance)
    if not _skips(x, skipna):
        variance = builder().select(_any(_missing(x)), math.nan, variance)
    return number(builder().cast(variance, x.numbers.type.element))


@_method("std")
def _deviation(x: Series, *, skipna: Traced = True, ddof: Traced = 1) -> Traced:
    return _numpy(np.sqrt, _variance(x, skipna=skipna, ddof=ddof))


def _logical(function: Any, x: Series) -> Traced:
    values = _numpy(np.where, _missing(x), function is np.all, x.values) if x.dtype.kind == "f" else x.numbers
    return _numpy(function, values)


_method("any")(functools.partial(_logical, np.any))
_method("all")(functools.partial(_logical, np.all))

# NumPy's functions that call the method of the same name

_SAME_NAME = ("sum", "prod", "min", "max", "mean", "var", "std", "any", "all", "cumsum", "cumprod", "round", "clip")
_FORWARDED: dict[object, str] = {np.amin: "min", np.amax: "max", np.around: "round"}
_FORWARDED |= {getattr(np, name): name for name in _SAME_NAME}


@series.NUMPY_CALLS.append
def _forwarded(function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
    name = next((name for known, name in _FORWARDED.items() if known is function), None)
    if name is None or not args or not isinstance(args[0], Series):
        return DECLINED
    if name in ("var", "std") and keywords.keys() <= {"ddof"}:
        keywords = {"ddof": keywords.get("ddof", 0)}
    elif keywords or (name == "clip" and len(args) != 3):
        return DECLINED
    return abstract.call(abstract.get_attribute(args[0], name), args[1:], keywords)
