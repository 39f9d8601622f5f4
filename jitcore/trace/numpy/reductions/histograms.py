"""Histograms in any number of dimensions. The library has those whose bins it estimates, or whose dtypes are rare."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.terms import Term
from jitcore.ir.types import F32, F64, I64, ScalarType, scalar_type
from jitcore.ir.values import ONE, Value, const, product, static
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import require, require_machine_number
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Operand, Traced, as_number, class_of, is_integer, number, value_of
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import ravel_index
from jitcore.trace.numpy.core.options import as_flag
from jitcore.trace.numpy.core.searches import bin_search
from jitcore.trace.numpy.reductions import reductions
from jitcore.trace.numpy.shape import differences, reshape, shapes

_AXES = 8  # of a histogram, at most
_ROUNDING = 32  # in units of the last place of the limits: well above the errors of an edge and of an estimate together


class _Bins(NamedTuple):
    edges: Array
    locate: Callable[[Value], Value]  # from the index of an item to its bin, or to `length` if it is in none

    @property
    def length(self) -> Value:
        return self.edges.extents[0] - 1


def _pair(given: Traced) -> Sequence[Traced]:
    if not (isinstance(given, tuple | list) and len(given) == 2):
        raise Unsupported("a histogram with bins or a range of this type")
    return given


def _classes_of_range(given: Traced) -> list[type]:
    classes = [] if given is None else [class_of(limit) for limit in _pair(given)]
    if not set(classes) <= {int, float, np.float64}:
        raise Unsupported("a histogram with a range of this type")
    return classes


def _is_edges(bins: Traced) -> bool:
    return isinstance(bins, Array) and bins.ndim == 1 and bins.dtype.kind in "iuf"


def _limits(x: Array, given: Traced) -> list[Value]:
    """The ends of the range: those given, or else the data's minimum and maximum."""
    if not _classes_of_range(given):
        given = flow.branch(
            builder().apply("greater", x.extents[0], 0),
            lambda: tuple(abstract.call(f, [x], {}) for f in (np.min, np.max)),
            lambda: (x.dtype.type(0), x.dtype.type(1)),
        )
    return [value_of(as_number(limit)) for limit in iteration.unpack(given)]


def _outer_edges(limits: Sequence[Value], type: ScalarType) -> tuple[Value, Value]:
    b = builder()
    low, high = (b.cast(limit, type) for limit in limits)
    require(
        b.all(b.apply("isfinite", z) for z in (low, high)), ValueError, "the range [{}, {}] is not finite", low, high
    )
    require(b.apply("less_equal", low, high), ValueError, "max must be larger than min in range parameter.")
    is_point = b.apply("equal", *(limits if limits[0].type is limits[1].type else (low, high)))
    return b.select(is_point, b.apply("subtract", low, 0.5), low), b.select(is_point, b.apply("add", high, 0.5), high)


def _spaced(low: Value, high: Value, bins: Traced, type: ScalarType) -> Array:
    require(
        builder().apply("greater", arrays.as_index(bins), 0), ValueError, "`bins` must be positive, when an integer"
    )
    count = number(arrays.as_extent(bins) + 1, int)
    return arrays.asarray(abstract.call(np.linspace, [number(low), number(high), count], {}), type.dtype)


def _equal_bins(x: Array, bins: Traced, given: Traced) -> _Bins:
    """An item's bin is estimated. Rounding can put that one off, so near an edge it is compared with the edges."""
    b, limits = builder(), _limits(x, given)
    type = F32 if x.dtype == np.float32 and np.float64 not in _classes_of_range(given) else F64
    low, high = _outer_edges(limits, type if given is None else F64)
    edges = _spaced(low, high, bins, type)
    if low.type is F32:  # with no data the limits are Python's, and the edges are computed in float64
        is_empty, of_data = b.apply("equal", x.extents[0], 0), edges
        unit = const(0, F64), const(1, F64)
        edges = arrays.asarray(flow.branch(is_empty, lambda: _spaced(*unit, bins, type), lambda: of_data))
    increases = abstract.call(np.all, [differences.diff(edges) > 0], {})
    require(abstract.truth(increases), ValueError, "Too many bins for data range.")
    count, precision = arrays.as_extent(bins), np.finfo(type.dtype)
    first, last, n = (Term(b, z) for z in (low, high, b.cast(count, low.scalar)))
    size = first.absolute().maximum(last.absolute()) + n * float(precision.smallest_normal)
    doubt = size / (last - first) * n * (_ROUNDING * float(precision.eps))
    position = scalar_type("int32") if interval(count)[1] < 2**31 else I64  # vectors convert to that more quickly

    def locate(i: Value) -> Value:
        raw = Term(b, arrays.load(x, [i]))
        item = raw.cast(type)
        estimate = (item - first.cast(type)).cast(first.type) / (last - first) * n
        guess = estimate.cast(position).maximum(0).minimum(b.cast(count - 1, position))

        def corrected() -> Term:
            lower, upper = (Term(b, arrays.load(edges, [guess.cast(I64).value + k])) for k in (0, 1))
            moved = guess - (item < lower).cast(position) + (item >= upper).cast(position)
            return moved.minimum(b.cast(count - 1, position))

        found = ((estimate - estimate.rint()).absolute() > doubt).branch(lambda: guess, corrected)
        # Integers are compared as such, since the large ones would be rounded.
        (least, lowest), (most, highest) = (
            (raw, limit) if raw.type is limit.type is I64 else (item, edge.cast(type).value)
            for limit, edge in zip(limits, (first, last), strict=True)
        )
        return b.cast(
            b.select(((least >= lowest) & (most <= highest)).value, found.value, b.cast(count, position)), I64
        )

    return _Bins(edges, locate)


def _between(x: Array, edges: Array) -> _Bins:
    """The bins between these edges. The last includes its upper edge."""
    b, table = builder(), arrays.asarray(edges, arrays.result_type(x, edges))
    count, type = edges.extents[0] - 1, table.type.element
    last, search = arrays.load(table, [count]), bin_search(table, "right", x.extents[0])

    def locate(i: Value) -> Value:
        item = b.cast(arrays.load(x, [i]), type)
        found = search(item) - 1 - b.cast(b.apply("equal", item, last), I64)
        return b.select(b.apply("less", found, 0), count, found)

    return _Bins(edges, locate)


def _given_bins(x: Array, bins: Traced) -> _Bins:
    b, edges = builder(), arrays.asarray(bins)
    require_machine_number(b.apply("greater", edges.extents[0], 0), "a histogram with no edges")
    has_nan = abstract.truth(abstract.call(np.any, [abstract.call(np.isnan, [edges], {})], {}))
    require_machine_number(b.apply("logical_not", has_nan), "an edge that is NaN")
    lower, upper = (shapes.sliced(edges, 0, k, edges.extents[0] - 1) for k in (0, 1))
    falls = abstract.truth(abstract.call(np.any, [lower > upper], {}))
    require(b.apply("logical_not", falls), ValueError, "`bins` must increase monotonically, when an array")
    return _between(x, edges)


def _tally(axes: Sequence[_Bins], items: Value, amounts: Array | None, type: ScalarType) -> Array:
    """Count the items in each bin. Meanwhile each axis has one extra bin, for the items that fall outside."""
    b, shape = builder(), [axis.length + 1 for axis in axes]
    counted = I64 if amounts is None else F64
    totals = arrays.generate(counted.dtype, [product(shape)], lambda _: const(0, counted))

    def add(i: Value) -> None:
        at = [ravel_index([axis.locate(i) for axis in axes], shape)]
        amount = ONE if amounts is None else b.cast(arrays.load(amounts, [i]), F64)
        b.store(b.apply("add", arrays.load(totals, at), amount), totals.value, at)

    b.serial(0, items, add)
    b.region.ops[-1].attrs["reduces"] = True
    bins = [axis.length for axis in axes]
    return arrays.generate(type.dtype, bins, lambda *at: b.cast(arrays.load(totals, [ravel_index(at, shape)]), type))


def _weights(weights: Traced, data: Array, dtypes: Sequence[type]) -> Array | None:
    if weights is None:
        return None
    b, amounts = builder(), arrays.asarray(weights)
    if amounts.dtype not in dtypes:
        raise Unsupported("a histogram with weights of this type")
    same = [b.apply("equal", n, m) for n, m in zip(data.extents, amounts.extents, strict=False)]
    require(b.all([value_of(amounts.ndim == data.ndim), *same]), ValueError, "weights should have the same shape as a.")
    return reshape.flattened(amounts)


def _has_common_dtype(x: Array) -> bool:
    return x.dtype.kind in "iuf" and x.dtype not in (np.float16, np.uint64)


def _as_running_totals_give(totals: Array, x: Array, amounts: Array, edges: Array) -> Array:
    """With weights and given edges, NumPy takes differences of running totals. An infinity spoils all after it."""
    below = reductions.sum_(abstract.call(np.where, [x < edges[:1], amounts * 0, 0.0], {}))
    before = abstract.call(np.cumsum, [abstract.call(np.append, [below, totals * 0], {})], {})
    return arrays.asarray(totals + shapes.sliced(arrays.asarray(before), 0, 0, totals.extents[0]))


@implements(np.histogram)
def histogram(
    a: Traced, bins: Traced = 10, range: Traced = None, density: Traced = None, weights: Traced = None
) -> tuple[Operand, Array]:
    data, is_even = arrays.asarray(a), is_integer(bins)
    if not (_has_common_dtype(data) and (is_even or _is_edges(bins))):
        raise Unsupported("a histogram of these types")
    normalized = density is not None and as_flag(density, "density")
    # Between given edges, NumPy's sums of float32 are so rough that better ones would be other answers.
    amounts, x = _weights(weights, data, [np.float64, np.float32] if is_even else [np.float64]), reshape.flattened(data)
    axis = _equal_bins(x, bins, range) if is_even else _given_bins(x, bins)
    result = _tally([axis], x.extents[0], amounts, I64 if amounts is None else amounts.type.element)
    if amounts is not None and not is_even:
        result = _as_running_totals_give(result, x, amounts, axis.edges)
    if not normalized:
        return result, axis.edges
    return result / arrays.asarray(differences.diff(axis.edges), F64.dtype) / reductions.sum_(result), axis.edges


def _one_for_each(given: Traced, columns: Sequence[Array]) -> Sequence[Traced]:
    if given is None or is_integer(given):
        return [given] * len(columns)
    if not (isinstance(given, tuple | list) and len(given) == len(columns)):
        raise Unsupported("a histogram with bins or a range of this type")
    return given


def _axis_bins(x: Array, bins: Traced, given: Traced) -> _Bins:
    if not is_integer(bins):
        return _given_bins(x, bins)
    type = F32 if x.dtype == np.float32 and given is None else F64
    return _between(x, _spaced(*_outer_edges(_limits(x, given), type), bins, type))


def _joint_histogram(
    columns: Sequence[Array], bins: Traced, range: Traced, density: Traced, weights: Traced
) -> tuple[Operand, list[Array]]:
    """Of columns that have one length and one dtype."""
    counts, ranges, (length,) = _one_for_each(bins, columns), _one_for_each(range, columns), columns[0].extents
    if is_integer(range) or not _has_common_dtype(columns[0]) or not all(is_integer(n) or _is_edges(n) for n in counts):
        raise Unsupported("a histogram of these types")
    if columns[0].dtype == np.float32 and any(given is None for given in ranges) and not interval(length)[0]:
        raise Unsupported("a histogram whose edges are float32 unless it has no items")
    normalized = density is not None and as_flag(density, "density")
    axes = list(map(_axis_bins, columns, counts, ranges))
    result = _tally(axes, length, _weights(weights, columns[0], [np.float64, np.float32, np.int64, np.int32]), F64)
    if not normalized:
        return result, [axis.edges for axis in axes]
    scaled = result
    for k, axis in enumerate(axes):
        widths = arrays.asarray(differences.diff(axis.edges))
        scaled = arrays.asarray(scaled / widths[(slice(None), *[None] * (len(axes) - 1 - k))])
    return scaled / reductions.sum_(result), [axis.edges for axis in axes]


@implements(np.histogram2d)
def _histogram2d(
    x: Traced, y: Traced, bins: Traced = 10, range: Traced = None, density: Traced = None, weights: Traced = None
) -> tuple[Operand, ...]:
    given = [arrays.asarray(x), arrays.asarray(y)]
    if any(z.ndim != 1 for z in given):
        raise Unsupported("a histogram of these types")
    same = builder().apply("equal", *(z.extents[0] for z in given))
    require(same, ValueError, "x and y must have the same length.")
    if _is_edges(bins) and interval(arrays.asarray(bins).extents[0])[0] > 2:  # one or two would be counts
        bins = bins, bins
    columns = [arrays.asarray(z, arrays.result_type(*given)) for z in given]
    result, edges = _joint_histogram(columns, bins, range, density, weights)
    return result, *edges


@implements(np.histogramdd)
def _histogramdd(
    sample: Traced, bins: Traced = 10, range: Traced = None, density: Traced = None, weights: Traced = None
) -> tuple[Operand, Traced]:
    if not (isinstance(sample, Array) and sample.ndim == 2 and 0 < (rank := static(sample.extents[1]) or 0) <= _AXES):
        raise Unsupported("a histogram of these types")
    columns = [arrays.asarray(sample[:, k]) for k in builtins.range(rank)]
    return _joint_histogram(columns, bins, range, density, weights)
