"""convolve and correlate."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import F32, I64, ScalarType
from jitcore.ir.values import FALSE, ZERO, Value, const, static
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Traced, element_type
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import mostly, within
from jitcore.trace.numpy.core.options import as_choice
from jitcore.trace.numpy.linalg import products
from jitcore.trace.numpy.shape import shapes

_UNROLLED_TAPS = 16  # a known number up to this is unrolled, and the loop over the result is vectorised
_BLOCK = 64  # elements of the result that take the same taps, side by side in lanes
_RUN = 128  # taps that are added up in turn


def _element(signal: Array, taps: Array, type: ScalarType, dropped: Value, k: Value) -> Value:
    """Element `k + dropped` of the full convolution."""
    b, (n,), (m,) = builder(), signal.extents, taps.extents
    start = k + dropped - (m - 1)

    def total(first: Value, count: Value) -> Value:
        def factors(j: Value) -> list[Value]:
            return [arrays.load(signal, [start + first + j]), arrays.load(taps, [m - 1 - first - j])]

        return products.sum_of_products(type, [count], factors)

    def overhanging() -> Value:
        first = b.apply("maximum", -start, 0)
        return total(first, b.apply("minimum", m, n - start) - first)

    return mostly(within(start, b.apply("maximum", n - m + 1, 0)), lambda: total(ZERO, m), overhanging)


def _in_blocks(signal: Array, taps: Array, dropped: Value, result: Array) -> None:
    """The signal gets a block of zeros at each end, so that no lane needs a test. The taps must be finite."""
    b, type, (length,), (n,) = builder(), result.type.element, result.extents, signal.extents
    padded = arrays.allocate(type.dtype, [n + 2 * _BLOCK])
    b.forall(0, n, lambda i: b.store(b.cast(arrays.load(signal, [i]), type), padded.value, [i + _BLOCK]))
    for end in (ZERO, n + _BLOCK):
        b.forall(end, end + _BLOCK, lambda i: b.store(const(0, type), padded.value, [i]))

    def block(number: Value) -> None:
        low = number * _BLOCK
        first = b.apply("maximum", low + dropped - n + 1, 0)
        stop = b.apply("minimum", low + dropped + _BLOCK, taps.extents[0])

        def element(k: Value) -> None:
            def add_tap(j: Value, total: Value) -> list[Value]:
                factors = arrays.load(padded, [k + dropped - j + _BLOCK]), b.cast(arrays.load(taps, [j]), type)
                if type.kind == "f":
                    return [b.pure(ops.MULTIPLY_ADD, *factors, total)]
                return [b.apply("add", total, b.apply("multiply", *factors))]

            def add_run(run: Value, total: Value) -> list[Value]:
                start = first + run * _RUN
                (part,) = b.serial(start, b.apply("minimum", start + _RUN, stop), add_tap, [const(0, type)])
                return [b.apply("add", total, part)]

            b.store(b.serial(0, b.ceil_divide(stop - first, _RUN), add_run, [const(0, type)])[0], result.value, [k])

        b.forall(low, b.apply("minimum", low + _BLOCK, length), element)

    b.forall(0, b.ceil_divide(length, _BLOCK), block)


def _suits_blocks(taps: Array, length: Value) -> Value:
    """Otherwise each element of the result is a sum of its own, as it always is on a GPU and for a derivative."""
    b = builder()

    def are_finite() -> Sequence[Value]:
        return b.nest(taps.extents, lambda j: [b.apply("isfinite", arrays.load(taps, [j]))], ["logical_and"])

    is_plain = current().inputs.sizes.on_device or current().differentiating
    is_long = FALSE if is_plain else b.apply("greater_equal", length, _BLOCK // 2)
    return b.branch(is_long, are_finite, lambda: [FALSE])[0]


def _convolution(x: Array, y: Array, mode: Traced, *, is_correlation: bool) -> Array:
    b, mode = builder(), as_choice(mode, "mode", ("full", "same", "valid"))
    if x.ndim != 1 or y.ndim != 1:
        raise Unsupported("a convolution with these arguments")
    (n,), (m,), type = x.extents, y.extents, element_type(arrays.result_type(x, y))
    require(b.all(b.apply("greater", k, 0) for k in (n, m)), ValueError, "the arrays cannot be empty")
    short, long, swapped = b.apply("minimum", n, m), b.apply("maximum", n, m), b.apply("less", n, m)
    # Of the full result, "same" drops the odd element at the end, or at the start for a swapped correlation.
    centred = b.apply("floor_divide", short - 1 + (b.cast(swapped, I64) if is_correlation else ZERO), 2)
    dropped, length = {"full": (ZERO, n + m - 1), "same": (centred, long), "valid": (short - 1, long - short + 1)}[mode]
    for signal, taps in ((x, y), (y, x)):
        if (count := static(taps.extents[0])) is not None and count <= _UNROLLED_TAPS:
            return arrays.generate(type.dtype, [length], functools.partial(_element, signal, taps, type, dropped))
    working = F32 if type.name == "f16" else type
    result = arrays.allocate(working.dtype, [length])

    def convolve(signal: Array, taps: Array) -> None:
        b.branch(
            _suits_blocks(taps, length),
            lambda: _in_blocks(signal, taps, dropped, result),
            lambda: arrays.fill(result, functools.partial(_element, signal, taps, working, dropped)),
        )

    b.branch(swapped, lambda: convolve(y, x), lambda: convolve(x, y))
    return arrays.asarray(result, type.dtype)


@implements(np.convolve)
def _convolve(a: Traced, v: Traced, mode: Traced = "full") -> Array:
    return _convolution(shapes.at_least(1, a), shapes.at_least(1, v), mode, is_correlation=False)


@implements(np.correlate)
def _correlate(a: Traced, v: Traced, mode: Traced = "valid") -> Array:
    taps = shapes.flip(abstract.call_array_method("conj", arrays.asarray(v)))
    return _convolution(arrays.asarray(a), arrays.asarray(taps), mode, is_correlation=True)
