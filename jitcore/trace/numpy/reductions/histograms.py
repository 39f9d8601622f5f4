"""Histograms in one and two dimensions. The library has those whose bins it estimates, or whose dtypes are rare."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.terms import Term
from jitcore.ir.types import F32, F64, I64, ScalarType, scalar_type
from jitcore.ir.values import ONE, Value, const, product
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
from jitcore.trace.numpy.reductions import reductions
from jitcore.trace.numpy.shape import differences, reshape, shapes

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
    is_point = b.apply("equal", low, high)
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
    last = arrays.load(table, [count])

    def locate(i: Value) -> Value:
        item = b.cast(arrays.load(x, [i]), type)
        after = b.emit(ops.SEARCH, [table.value, item], [I64], side="right").result
        found = after - 1 - b.cast(b.apply("equal", item, last), I64)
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
        amount = ONE if amounts is None else arrays.load(amounts, [i])
        b.store(b.apply("add", arrays.load(totals, at), amount), totals.value, at)

    b.serial(0, items, add)
    b.region.ops[-1].attrs["reduces"] = True
    bins = [axis.length for axis in axes]
    return arrays.generate(type.dtype, bins, lambda *at: b.cast(arrays.load(totals, [ravel_index(at, shape)]), type))


def _weights(weights: Traced, data: Array) -> Array | None:
    if weights is None:
        return None
    b, amounts = builder(), arrays.asarray(weights)
    if amounts.dtype != np.float64:
        raise Unsupported("a histogram with weights of this type")
    same = [b.apply("equal", n, m) for n, m in zip(data.extents, amounts.extents, strict=False)]
    require(b.all([value_of(amounts.ndim == data.ndim), *same]), ValueError, "weights should have the same shape as a.")
    return reshape.flattened(amounts)


@implements(np.histogram)
def histogram(
    a: Traced, bins: Traced = 10, range: Traced = None, density: Traced = None, weights: Traced = None
) -> tuple[Operand, Array]:
    data = arrays.asarray(a)
    is_common = data.dtype.kind in "iuf" and data.dtype not in (np.float16, np.uint64)
    # With weights and given edges, NumPy takes differences of running totals, which an infinity spoils.
    if not (is_common and (is_integer(bins) or (_is_edges(bins) and weights is None))):
        raise Unsupported("a histogram of these types")
    normalized = density is not None and as_flag(density, "density")
    amounts, x = _weights(weights, data), reshape.flattened(data)
    axis = _equal_bins(x, bins, range) if is_integer(bins) else _given_bins(x, bins)
    result = _tally([axis], x.extents[0], amounts, I64 if amounts is None else F64)
    if not normalized:
        return result, axis.edges
    return result / arrays.asarray(differences.diff(axis.edges), F64.dtype) / reductions.sum_(result), axis.edges


@implements(np.histogram2d)
def _histogram2d(
    x: Traced, y: Traced, bins: Traced = 10, range: Traced = None, density: Traced = None, weights: Traced = None
) -> tuple[Array, ...]:
    columns = [arrays.asarray(x), arrays.asarray(y)]
    counts, ranges = [bins] * 2 if is_integer(bins) else _pair(bins), _pair((None, None) if range is None else range)
    are_plain = all(is_integer(n) or _is_edges(n) for n in counts) and density is None
    if not are_plain or any(z.ndim != 1 or z.dtype != np.float64 for z in columns):
        raise Unsupported("a histogram of these types")
    same = builder().apply("equal", *(z.extents[0] for z in columns))
    require(same, ValueError, "x and y must have the same length.")
    axes = [
        _between(z, _spaced(*_outer_edges(_limits(z, given), F64), n, F64)) if is_integer(n) else _given_bins(z, n)
        for z, n, given in zip(columns, counts, ranges, strict=True)
    ]
    return _tally(axes, columns[0].extents[0], _weights(weights, columns[0]), F64), *(axis.edges for axis in axes)
