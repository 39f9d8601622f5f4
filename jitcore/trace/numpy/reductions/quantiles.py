"""Medians and quantiles. A few numbers are ranked by a sorting network, which fuses; more, by a call to `np.sort`."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitcore.ir.types import F64, I64
from jitcore.ir.values import Value, const, product, static
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, require, static_value
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Operand, Traced, element_type
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import inserted
from jitcore.trace.numpy.reductions import reductions
from jitcore.trace.numpy.shape import reshape
from jitcore.utils.sorting_networks import comparisons

_FEW_LEVELS = 5
_NETWORK = 32  # numbers, at most


class _Ranking(NamedTuple):
    item: Callable[[Value], Value]  # by rank, from the smallest
    has_nan: Value
    length: Value


class _Samples:
    """The numbers along some axes, for each index along the others."""

    def __init__(self, a: Traced, axis: Traced, skips_nan: bool) -> None:
        x = self.x = arrays.asarray(a)
        self.skips_nan = skips_nan and x.dtype.kind == "f"
        self.axes = arrays.as_axes(axis, x.ndim)
        self.kept = [n for k, n in enumerate(x.extents) if k not in self.axes]
        self.count = product(x.extents[k] for k in self.axes)
        is_real = x.dtype.kind in "iuf" and x.dtype != np.float16
        gives_c_order = len(self.kept) < 2 or list(x.type.order) == sorted(x.type.order)
        if not (is_real and gives_c_order and self.axes and (len(self.axes) == 1 or not self.kept)):
            raise Unsupported("this form of a quantile")
        if skips_nan and not (self.kept and builder().facts.nonnegative(arrays.size_of(x) - 1)):
            raise Unsupported("a quantile of one row, which NumPy is quick at, or of what may be no row")

    def ranker(self) -> Callable[..., _Ranking]:
        """Takes an index along the other axes. There must be numbers there."""
        if 0 < (static(self.count) or 0) <= _NETWORK and not self.skips_nan:
            return self._by_network
        rows, axis = (self.x, self.axes[0]) if self.kept else (reshape.ravel(self.x), 0)
        ordered = arrays.asarray(abstract.call(np.sort, [rows, axis], {}))
        counts = _count_numbers(ordered, axis) if self.skips_nan else None

        def ranking(*outer: Value) -> _Ranking:
            def item(rank: Value) -> Value:
                return arrays.load(ordered, inserted(outer, axis, rank))

            count = self.count if counts is None else builder().clamp(arrays.load(counts, outer), 1, self.count)
            last = item(count - 1)
            return _Ranking(item, builder().apply("not_equal", last, last), count)

        return ranking

    def _by_network(self, *outer: Value) -> _Ranking:
        b, x = builder(), self.x
        points = np.ndindex(*(static(x.extents[k]) or 0 for k in self.axes))
        items = [arrays.load(x, inserted(outer, self.axes[0], const(at[0])) if outer else at) for at in points]
        has_nan = b.apply("logical_not", b.all([b.apply("equal", item, item) for item in items]))
        for i, j in comparisons(len(items)):
            swaps = b.apply("less", items[j], items[i])
            items[i], items[j] = b.select(swaps, items[j], items[i]), b.select(swaps, items[i], items[j])

        def item(rank: Value) -> Value:
            chosen = items[0]
            for k, candidate in enumerate(items):
                chosen = b.select(b.apply("equal", rank, k), candidate, chosen)
            return chosen

        return _Ranking(item, has_nan, self.count)


def _count_numbers(x: Array, axis: int) -> Array:
    counts = arrays.asarray(reductions.sum_(abstract.binary("eq", x, x), axis))
    has_numbers = reductions.reduce_ufunc(np.logical_and, counts, None)

    def warn() -> None:
        abstract.call(warnings.warn, ["All-NaN slice encountered", RuntimeWarning], {})

    flow.branch(abstract.truth(has_numbers), lambda: None, warn)
    return counts


def _median(skips_nan: bool, a: Traced, axis: Traced = None, *, keepdims: Traced = False) -> Operand:
    b, samples = builder(), _Samples(a, axis, skips_nan)
    x = samples.x
    type, rank = element_type(x.dtype) if x.dtype.kind == "f" else F64, samples.ranker()

    def middle(*outer: Value) -> list[Value]:
        item, has_nan, count = rank(*outer)
        low, high = (b.cast(item(b.apply("floor_divide", n, 2)), type) for n in (count - 1, count))
        is_odd = b.apply("equal", b.apply("remainder", count, 2), 1)
        # NumPy takes the mean of one number too, which turns -0.0 into 0.0.
        total = b.apply("add", b.apply("add", const(0, type), low), b.select(is_odd, const(0, type), high))
        return [b.select(has_nan, const(math.nan, type), b.select(is_odd, total, b.apply("divide", total, 2)))]

    def element(*outer: Value) -> Value:
        return b.branch(b.apply("greater", samples.count, 0), lambda: middle(*outer), lambda: [const(math.nan, type)])[
            0
        ]

    return reductions.keep_axes(arrays.result(type.dtype, samples.kept, element), x, samples.axes, keepdims)


def _quantile(
    whole: int,
    skips_nan: bool,
    a: Traced,
    q: Traced,
    axis: Traced = None,
    *,
    method: Traced = "linear",
    keepdims: Traced = False,
) -> Operand:
    """`whole` is the `q` of the largest number."""
    b, samples, levels = builder(), _Samples(a, axis, skips_nan), arrays.asarray(q)
    x = samples.x
    # The dtype for float32 has changed between versions of NumPy, and whole quantiles are not interpolated.
    is_double = x.dtype != np.float32 and (levels.dtype == np.float64 or (levels.dtype.kind in "iu" and whole > 1))
    is_flat = levels.ndim == 0 or (levels.ndim == 1 and keepdims is False)
    if not (is_double and is_flat and static_value(method, "a method") == "linear"):
        raise Unsupported("this form of a quantile")
    fractions = levels / whole
    bounded = [abstract.binary("ge", fractions, 0), abstract.binary("le", fractions, 1)]
    is_valid = reductions.reduce_ufunc(np.logical_and, abstract.binary("and", *bounded), None)
    name = "Percentiles" if whole > 1 else "Quantiles"
    require(abstract.truth(is_valid), ValueError, f"{name} must be in the range [0, {whole}]")
    require(b.apply("greater", samples.count, 0), IndexError, "there are no numbers to take a quantile of")
    rank, fraction = samples.ranker(), arrays.reader(fractions, levels.extents)

    def element(*index: Value) -> Value:
        ranking = rank(*index[levels.ndim :])
        if not (constants := _few_constants(q)):
            return _at_fraction(ranking, fraction(*index[: levels.ndim]))
        # With ranks that are constants, the sort can see that it need find no others.
        result, *others = (_at_fraction(ranking, const(level / whole, F64)) for level in constants)
        for k, other in enumerate(others, 1):
            result = b.select(b.apply("equal", index[0], k), other, result)
        return result

    shape = [*levels.extents, *samples.kept]
    order = [*range(levels.ndim, len(shape)), *range(levels.ndim)] if skips_nan else None  # NumPy goes row by row
    result = arrays.result(F64.dtype, shape, element, order)
    return reductions.keep_axes(result, x, samples.axes, keepdims)


def _few_constants(q: Traced) -> list[float]:
    items = q if isinstance(q, tuple | list) else [q]
    constants = [x for x in items if isinstance(x, int | float)]
    return constants if len(constants) == len(items) <= _FEW_LEVELS else []


def _at_fraction(ranking: _Ranking, fraction: Value) -> Value:
    b, (item, has_nan, count) = builder(), ranking
    place = b.apply("multiply", b.cast(count - 1, F64), fraction)
    below = b.apply("floor", place)
    low, high = (item(b.apply("minimum", b.cast(below, I64) + k, count - 1)) for k in (0, 1))
    return b.select(has_nan, math.nan, _between(low, high, b.apply("subtract", place, below)))


def _between(low: Value, high: Value, weight: Value) -> Value:
    """From the nearer end, as NumPy interpolates."""
    b = builder()
    gap = b.cast(b.apply("subtract", high, low), F64)
    rest = b.apply("subtract", 1, weight)
    upwards = b.apply("add", b.cast(low, F64), b.apply("multiply", gap, weight))
    downwards = b.apply("subtract", b.cast(high, F64), b.apply("multiply", gap, rest))
    return b.select(b.apply("greater_equal", weight, 0.5), downwards, upwards)


for _prefix in ("", "nan"):
    implements(getattr(np, f"{_prefix}median"))(functools.partial(_median, bool(_prefix)))
    implements(getattr(np, f"{_prefix}quantile"))(functools.partial(_quantile, 1, bool(_prefix)))
    implements(getattr(np, f"{_prefix}percentile"))(functools.partial(_quantile, 100, bool(_prefix)))
