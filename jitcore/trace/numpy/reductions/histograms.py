"""Histograms with equal bins. The other kinds sort their data, which the library does well."""

from __future__ import annotations

import numpy as np

from jitcore.ir.types import F64, I64
from jitcore.ir.values import ONE, Value, const
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Operand, Traced, as_number, class_of, is_integer, number, value_of
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.options import as_flag
from jitcore.trace.numpy.reductions import reductions
from jitcore.trace.numpy.shape import reshape, roll_pad_diff, shapes


def _limits(x: Array, given: Traced) -> tuple[Value, Value]:
    b = builder()
    if given is None:
        has_data = b.apply("greater", x.extents[0], 0)
        given = flow.branch(
            has_data,
            lambda: tuple(abstract.call(f, [x], {}) for f in (np.min, np.max)),
            lambda: (np.float64(0), np.float64(1)),
        )
    low, high = (arrays.convert(as_number(limit), F64) for limit in iteration.unpack(given))
    require(
        b.all(b.apply("isfinite", z) for z in (low, high)), ValueError, "the range [{}, {}] is not finite", low, high
    )
    require(b.apply("less_equal", low, high), ValueError, "max must be larger than min in range parameter.")
    is_point = b.apply("equal", low, high)
    return b.select(is_point, b.apply("subtract", low, 0.5), low), b.select(is_point, b.apply("add", high, 0.5), high)


@implements(np.histogram)
def histogram(
    a: Traced, bins: Traced = 10, range: Traced = None, density: Traced = None, weights: Traced = None
) -> tuple[Operand, Array]:
    b, data = builder(), arrays.asarray(a)
    amounts = None if weights is None else arrays.asarray(weights)
    plain_range = range is None or (
        isinstance(range, tuple | list)
        and len(range) == 2
        and all(class_of(z) in (int, float, np.float64) for z in range)
    )
    if not (is_integer(bins) and plain_range and all(z is None or z.dtype == np.float64 for z in (data, amounts))):
        raise Unsupported("a histogram of these types")
    normalized = density is not None and as_flag(density, "density")
    if amounts is not None:
        same = [b.apply("equal", n, m) for n, m in zip(data.extents, amounts.extents, strict=False)]
        require(
            b.all([value_of(amounts.ndim == data.ndim), *same]), ValueError, "weights should have the same shape as a."
        )
        amounts = reshape.flattened(amounts)
    require(b.apply("greater", arrays.as_index(bins), 0), ValueError, "`bins` must be positive, when an integer")
    x, count = reshape.flattened(data), arrays.as_extent(bins)
    low, high = _limits(x, range)
    edges = arrays.asarray(abstract.call(np.linspace, [number(low), number(high), number(count + 1, int)], {}))
    widths = roll_pad_diff.diff(edges)
    require(abstract.truth(abstract.call(np.all, [widths > 0], {})), ValueError, "Too many bins for data range.")
    span = b.apply("subtract", high, low)

    def bin_of(i: Value) -> Value:
        """One past the last bin for a value outside the range. Rounding can put the estimate one bin off."""
        item = arrays.load(x, [i])
        fraction = b.apply("divide", b.apply("subtract", item, low), span)
        guess = b.clamp(b.cast(b.apply("multiply", fraction, b.cast(count, F64)), I64), 0, count - 1)
        below = b.cast(b.apply("less", item, arrays.load(edges, [guess])), I64)
        above = b.cast(b.apply("greater_equal", item, arrays.load(edges, [guess + 1])), I64)
        inside = b.all([b.apply("greater_equal", item, low), b.apply("less_equal", item, high)])
        return b.select(inside, b.apply("minimum", guess - below + above, count - 1), count)

    type = I64 if amounts is None else F64
    totals = arrays.generate(type.dtype, [count + 1], lambda _: const(0, type))

    def tally(i: Value) -> None:
        at, amount = [bin_of(i)], ONE if amounts is None else arrays.load(amounts, [i])
        b.store(b.apply("add", arrays.load(totals, at), amount), totals.value, at)

    b.serial(0, x.extents[0], tally)
    b.region.ops[-1].attrs["reduces"] = True
    result = arrays.copy(shapes.sliced(totals, 0, 0, count))
    return (result / widths / reductions.sum_(result) if normalized else result), edges
