"""Medians and quantiles. A few numbers are ranked by a sorting network, which fuses; more, by a call to `np.sort`."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import F32, F64, I64, ScalarType
from jitcore.ir.values import ZERO, Value, const, product, static
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import require, require_machine_number
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Operand, Traced, class_of, element_type, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import either, inserted
from jitcore.trace.numpy.core.options import as_choice, as_flag
from jitcore.trace.numpy.core.versions import all_nan_keeps_dtype, python_level
from jitcore.trace.numpy.reductions import reductions
from jitcore.trace.numpy.shape import reshape, shapes
from jitcore.utils.sorting_networks import comparisons

_FEW_LEVELS = 5
_NETWORK = 32  # numbers, at most
# The methods that pick one of the numbers:
_ROUNDINGS = {
    "lower": "floor",
    "higher": "ceil",
    "nearest": "rint",
    "inverted_cdf": "ceil",
    "closest_observation": "ceil",
}
# Hyndman and Fan's alpha and beta, for those that place a quantile otherwise than `linear` does:
_POSITIONS = {
    **dict.fromkeys(("inverted_cdf", "averaged_inverted_cdf", "interpolated_inverted_cdf"), (0.0, 1.0)),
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
        if x.dtype.kind not in "iuf" or not self.axes:
            raise Unsupported("this form of a quantile")
        if skips_nan and not all(builder().facts.nonnegative(n - 1) for n in x.extents):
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


def median(skips_nan: bool, a: Traced, axis: Traced = None, *, keepdims: Traced = False) -> Operand:
    b, samples = builder(), _Samples(a, axis, skips_nan)
    x = samples.x
    if len(samples.kept) > 1 and list(x.type.order) != sorted(x.type.order):
        raise Unsupported("a median whose memory order depends on how NumPy finds it")
    if skips_nan and x.dtype == np.float16:
        raise Unsupported("a median whose rounding depends on how NumPy finds it")
    type, rank = element_type(x.dtype) if x.dtype.kind == "f" else F64, samples.ranker()
    wide = F32 if x.dtype == np.float16 else type  # as in `mean`

    def middle(*outer: Value) -> list[Value]:
        item, has_nan, count = rank(*outer)
        low, high = (b.cast(item(b.apply("floor_divide", n, 2)), wide) for n in (count - 1, count))
        is_odd = b.apply("equal", b.apply("remainder", count, 2), 1)
        # NumPy takes the mean of one number too, which turns -0.0 into 0.0.
        total = b.apply("add", b.apply("add", const(0, wide), low), b.select(is_odd, const(0, wide), high))
        mean = b.cast(b.select(is_odd, total, b.apply("divide", total, 2)), type)
        return [b.select(has_nan, const(math.nan, type), mean)]

    def element(*outer: Value) -> Value:
        return b.branch(b.apply("greater", samples.count, 0), lambda: middle(*outer), lambda: [const(math.nan, type)])[
            0
        ]

    return reductions.keep_axes(arrays.result(type.dtype, samples.kept, element), x, samples.axes, keepdims)


def fractions_of(x: Array, q: Traced, whole: int) -> Array:
    """The levels from 0 to 1, in the precision in which NumPy finds their places. `whole` is the `q` of the largest."""
    levels = arrays.asarray(q)
    if levels.dtype.kind not in "iuf" or (x.dtype.kind == "f" and x.dtype != np.float64 and python_level() == "other"):
        raise Unsupported("this form of a quantile")
    dtype = levels.dtype if levels.dtype.kind == "f" else F64.dtype
    if x.dtype.kind == "f" and python_level() == "narrow":
        is_converted = class_of(q) in (int, float) or (whole == 1 and class_of(q) is np.float64)
        dtype = x.dtype if is_converted else np.result_type(levels.dtype, x.dtype) if whole > 1 else dtype
    if dtype == np.float16:
        raise Unsupported("a quantile that is placed in float16")
    return arrays.asarray(arrays.asarray(levels, dtype) / whole)


def quantile(
    whole: int,
    skips_nan: bool,
    a: Traced,
    q: Traced,
    axis: Traced = None,
    *,
    method: Traced = "linear",
    keepdims: Traced = False,
) -> Traced:
    b, samples = builder(), _Samples(a, axis, skips_nan)
    x, is_weak = samples.x, class_of(q) in (int, float)
    fractions = fractions_of(x, q, whole)
    chosen = as_choice(method, "method", ("linear", "midpoint", *_ROUNDINGS, *_POSITIONS))
    is_converted = is_weak and x.dtype.kind == "f" and python_level() == "narrow"
    if whole == 1 and (given := arrays.asarray(q).dtype).kind != "f" and not is_converted:
        if chosen != "linear" or given != np.int64:
            raise Unsupported("this method with levels that are integers")
        chosen = "lower"  # whole places pick a number
    if fractions.ndim > (1 if skips_nan else 2):
        raise Unsupported("levels of this shape")
    keeps_dtype = chosen in _ROUNDINGS or (is_weak and x.dtype.kind == "f")
    type = x.type.element if keeps_dtype else element_type(np.result_type(x.dtype, fractions.dtype))
    bounded = [abstract.binary("ge", fractions, 0), abstract.binary("le", fractions, 1)]
    is_valid = reductions.reduce_ufunc(np.logical_and, abstract.binary("and", *bounded), None)
    name = "Percentiles" if whole > 1 else "Quantiles"
    require(abstract.truth(is_valid), ValueError, f"{name} must be in the range [0, {whole}]")
    can_pick = b.apply("greater", samples.count, 0)
    if x.dtype.kind != "f":  # among floats NumPy looks for a NaN, even with no level to find
        can_pick = either(can_pick, b.apply("equal", arrays.size_of(fractions), 0))
    require(can_pick, IndexError, "there are no numbers to take a quantile of")
    rank, fraction = samples.ranker(), arrays.reader(fractions, fractions.extents)
    constants = _few_constants(q) if fractions.dtype == np.float64 else []
    widens = x.dtype.kind == "f" and type is not x.type.element  # but NumPy leaves a lone NaN as it finds it
    if widens and skips_nan and (all_nan_keeps_dtype() or not fractions.ndim):
        has_numbers = b.apply("logical_not", rank(*[ZERO] * len(samples.kept)).has_nan)
        require_machine_number(has_numbers, "the first row is all NaN, which changes the dtype of the quantiles")

    def element(*index: Value) -> Value:
        at_fraction = functools.partial(_at_fraction, rank(*index[fractions.ndim :]), chosen, type)
        if not constants:
            return at_fraction(fraction(*index[: fractions.ndim]))
        # With ranks that are constants, the sort can see that it need find no others.
        result, *others = (at_fraction(const(level / whole, F64)) for level in constants)
        for k, other in enumerate(others, 1):
            result = b.select(b.apply("equal", index[0], k), other, result)
        return result

    count, shape = fractions.ndim, [*fractions.extents, *samples.kept]
    order = [*range(count, len(shape)), *range(count)] if skips_nan else None  # NumPy goes row by row
    result = arrays.result(type.dtype, shape, element, order)
    if count and as_flag(keepdims, "keepdims"):
        return arrays.copy(shapes.expand_dims(result, tuple(k + count for k in samples.axes)))
    kept = functools.partial(reductions.keep_axes, x=x, axes=samples.axes, keepdims=keepdims)
    if widens and not skips_nan and not shape:
        return flow.branch(rank().has_nan, lambda: kept(number(const(math.nan, x.type.element))), lambda: kept(result))
    return kept(result)


def _few_constants(q: Traced) -> list[float]:
    items = q if isinstance(q, tuple | list) else [q]
    constants = [x for x in items if isinstance(x, int | float)]
    return constants if len(constants) == len(items) <= _FEW_LEVELS else []


def _at_fraction(ranking: _Ranking, method: str, type: ScalarType, fraction: Value) -> Value:
    b, (item, has_nan, count) = builder(), ranking
    size, level = Term(b, count), Term(b, fraction)
    if method in _POSITIONS:
        alpha, beta = _POSITIONS[method]
        place = size.cast(level.type) * level + (level * (1 - alpha - beta) + alpha) - 1
    elif method == "closest_observation":
        place = size.cast(level.type) * level - 1 - 0.5
    else:
        place = (size - 1).cast(level.type) * level
    below = place.apply(_ROUNDINGS.get(method, "floor"))
    rank = below.cast(I64)
    if method == "closest_observation":  # of two that are as close, the even one, counting from 1
        rank += (below.equal(place) & (rank & 1).equal(0)).cast(I64)
    result = item(b.clamp(rank.value, 0, count - 1))
    if method not in _ROUNDINGS:
        weight = place - below
        if method == "midpoint":
            weight = weight.ceil() * 0.5
        elif method == "averaged_inverted_cdf":
            weight = weight.ceil() * 0.5 + 0.5
        result = _between(result, item(b.clamp(rank.value + 1, 0, count - 1)), weight.value, type)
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
    implements(getattr(np, f"{_prefix}median"))(functools.partial(median, bool(_prefix)))
    implements(getattr(np, f"{_prefix}quantile"))(functools.partial(quantile, 1, bool(_prefix)))
    implements(getattr(np, f"{_prefix}percentile"))(functools.partial(quantile, 100, bool(_prefix)))
