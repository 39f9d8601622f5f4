"""Medians and quantiles. A few numbers are ranked by a sorting network, which fuses; more, by a call to `np.sort`."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import F64, I64, ScalarType
from jitcore.ir.values import Value, const, product, static
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Operand, Traced, class_of, element_type
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import inserted
from jitcore.trace.numpy.core.options import as_choice, as_flag
from jitcore.trace.numpy.reductions import reductions
from jitcore.trace.numpy.shape import reshape, shapes
from jitcore.utils.sorting_networks import comparisons

_FEW_LEVELS = 5
_NETWORK = 32  # numbers, at most
# The methods that pick one of the numbers:
_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "rint", "inverted_cdf": "ceil"}
# Hyndman and Fan's alpha and beta, for those that place a quantile otherwise than `linear` does:
_POSITIONS = {
    **dict.fromkeys(("inverted_cdf", "interpolated_inverted_cdf"), (0.0, 1.0)),
    **{
        "hazen": (0.5, 0.5),
        "weibull": (0.0, 0.0),
        "median_unbiased": (1 / 3, 1 / 3),
        "normal_unbiased": (3 / 8, 3 / 8),
    },
}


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
        if not (is_real and gives_c_order and self.axes):
            raise Unsupported("this form of a quantile")
        if skips_nan and not builder().facts.nonnegative(arrays.size_of(x) - 1):
            raise Unsupported("a quantile of what may be no numbers")

    def ranker(self) -> Callable[..., _Ranking]:
        """A function from an index along the kept axes to the ranking of the numbers there. There must be some."""
        if 0 < (static(self.count) or 0) <= _NETWORK and not self.skips_nan:
            return self._by_network
        rows, axis = self.x, self.axes[0]
        if len(self.axes) > 1:
            moved = shapes.moveaxis(self.x, sorted(self.axes), tuple(range(-len(self.axes), 0)))
            rows, axis = reshape.for_reading(moved, [*self.kept, self.count]), len(self.kept)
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
        axes, items = sorted(self.axes), []
        for point in np.ndindex(*(static(x.extents[k]) or 0 for k in axes)):
            inner, others = dict(zip(axes, point, strict=True)), iter(outer)
            items.append(arrays.load(x, [inner[k] if k in inner else next(others) for k in range(x.ndim)]))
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


def _require_no_need_to_overwrite(overwrite_input: Traced) -> None:
    """What NumPy then leaves in the array is undefined. Only a GPU has a reason to leave something else."""
    if as_flag(overwrite_input, "overwrite_input") and not current().inputs.sizes.on_device:
        raise Unsupported("overwrite_input=True")


def _median(
    skips_nan: bool, a: Traced, axis: Traced = None, *, overwrite_input: Traced = False, keepdims: Traced = False
) -> Operand:
    _require_no_need_to_overwrite(overwrite_input)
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
    overwrite_input: Traced = False,
    method: Traced = "linear",
    keepdims: Traced = False,
) -> Operand:
    """`whole` is the `q` of the largest number."""
    _require_no_need_to_overwrite(overwrite_input)
    b, samples, levels = builder(), _Samples(a, axis, skips_nan), arrays.asarray(q)
    x = samples.x
    chosen = as_choice(method, "method", ("linear", "midpoint", *_ROUNDINGS, *_POSITIONS))
    is_double = levels.dtype == np.float64 or (levels.dtype.kind in "iu" and whole > 1)  # whole ones pick a number
    is_flat = levels.ndim == 0 or (levels.ndim == 1 and not (skips_nan and as_flag(keepdims, "keepdims")))
    stays_single = x.dtype == np.float32 and class_of(q) in (int, float)
    # With NaNs skipped, the first row decides the dtype, and one that is all NaN keeps the array's.
    is_predictable = x.dtype != np.float32 or (_places_in_double() and (stays_single or not skips_nan))
    if not (is_double and is_flat and is_predictable):
        raise Unsupported("this form of a quantile")
    type = x.type.element if chosen in _ROUNDINGS or stays_single else F64
    fractions = levels / whole
    bounded = [abstract.binary("ge", fractions, 0), abstract.binary("le", fractions, 1)]
    is_valid = reductions.reduce_ufunc(np.logical_and, abstract.binary("and", *bounded), None)
    name = "Percentiles" if whole > 1 else "Quantiles"
    require(abstract.truth(is_valid), ValueError, f"{name} must be in the range [0, {whole}]")
    require(b.apply("greater", samples.count, 0), IndexError, "there are no numbers to take a quantile of")
    rank, fraction = samples.ranker(), arrays.reader(fractions, levels.extents)

    def element(*index: Value) -> Value:
        at_fraction = functools.partial(_at_fraction, rank(*index[levels.ndim :]), chosen, type)
        if not (constants := _few_constants(q)):
            return at_fraction(fraction(*index[: levels.ndim]))
        # With ranks that are constants, the sort can see that it need find no others.
        result, *others = (at_fraction(const(level / whole, F64)) for level in constants)
        for k, other in enumerate(others, 1):
            result = b.select(b.apply("equal", index[0], k), other, result)
        return result

    shape = [*levels.extents, *samples.kept]
    order = [*range(levels.ndim, len(shape)), *range(levels.ndim)] if skips_nan else None  # NumPy goes row by row
    result = arrays.result(type.dtype, shape, element, order)
    if levels.ndim and as_flag(keepdims, "keepdims"):
        return arrays.copy(
            arrays.asarray(abstract.call(np.expand_dims, [result, tuple(k + 1 for k in samples.axes)], {}))
        )
    return reductions.keep_axes(result, x, samples.axes, keepdims)


def _few_constants(q: Traced) -> list[float]:
    items = q if isinstance(q, tuple | list) else [q]
    constants = [x for x in items if isinstance(x, int | float)]
    return constants if len(constants) == len(items) <= _FEW_LEVELS else []


@functools.cache
def _places_in_double() -> bool:
    """Whether NumPy finds the place of a quantile of float32 in float64. That has changed between its versions."""
    x, level = np.arange(-1000, 9, dtype=np.float32), 1000.3 / 1008
    weak, strong = np.quantile(x, level), np.quantile(x, [level])
    return bool(weak.dtype == np.float32 and weak == np.float32(0.3) and strong.dtype == np.float64)


def _at_fraction(ranking: _Ranking, method: str, type: ScalarType, fraction: Value) -> Value:
    b, (item, has_nan, count) = builder(), ranking
    n, level = Term(b, count).cast(F64), Term(b, fraction)
    if method in _POSITIONS:
        alpha, beta = _POSITIONS[method]
        place = n * level + (level * (1 - alpha - beta) + alpha) - 1
    else:
        place = (n - 1) * level
    below = place.apply(_ROUNDINGS.get(method, "floor"))
    result = item(b.clamp(below.cast(I64).value, 0, count - 1))
    if method not in _ROUNDINGS:
        weight = (place - below).ceil() * 0.5 if method == "midpoint" else place - below
        result = _between(result, item(b.clamp(below.cast(I64).value + 1, 0, count - 1)), weight.value, type)
    return b.select(has_nan, math.nan, result) if type.kind == "f" else result


def _between(low: Value, high: Value, weight: Value, type: ScalarType) -> Value:
    """Interpolate from the nearer end, as NumPy does."""
    b = builder()
    gap = b.cast(b.apply("subtract", high, low), type)
    rest = b.cast(b.apply("subtract", 1, weight), type)
    upwards = b.apply("add", b.cast(low, type), b.apply("multiply", gap, b.cast(weight, type)))
    downwards = b.apply("subtract", b.cast(high, type), b.apply("multiply", gap, rest))
    return b.select(b.apply("greater_equal", weight, 0.5), downwards, upwards)


for _prefix in ("", "nan"):
    implements(getattr(np, f"{_prefix}median"))(functools.partial(_median, bool(_prefix)))
    implements(getattr(np, f"{_prefix}quantile"))(functools.partial(_quantile, 1, bool(_prefix)))
    implements(getattr(np, f"{_prefix}percentile"))(functools.partial(_quantile, 100, bool(_prefix)))
