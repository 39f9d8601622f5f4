"""convolve and correlate."""

from __future__ import annotations

import functools

import numpy as np

from jitcore.ir.types import F32, I64, ScalarType
from jitcore.ir.values import ZERO, Value, const, static
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Traced, element_type
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import mostly, within
from jitcore.trace.numpy.core.options import as_choice
from jitcore.trace.numpy.linalg import products
from jitcore.trace.numpy.shape import shapes

_UNROLLED_TAPS = 16  # a known number up to this is unrolled, and the loop over the result is vectorised
_FEW_TAPS = 64  # below this, a vectorised sum for each element spends most of its time starting and finishing
_BLOCK = 1024  # elements of the result that stay in the first-level cache while each tap is added to them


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


def _tap_by_tap(signal: Array, taps: Array, dropped: Value, result: Array) -> None:
    b, type, (length,) = builder(), result.type.element, result.extents

    def block(number: Value) -> None:
        low, high = number * _BLOCK, b.apply("minimum", (number + 1) * _BLOCK, length)

        def add_tap(j: Value) -> None:
            weight, lag = b.cast(arrays.load(taps, [j]), type), j - dropped

            def add(k: Value) -> None:
                term = b.apply("multiply", b.cast(arrays.load(signal, [k - lag]), type), weight)
                b.store(b.apply("add", arrays.load(result, [k]), term), result.value, [k])

            b.forall(b.apply("maximum", low, lag), b.apply("minimum", high, signal.extents[0] + lag), add)

        b.forall(low, high, lambda k: b.store(const(0, type), result.value, [k]))
        b.serial(0, taps.extents[0], add_tap)

    b.forall(0, b.ceil_divide(length, _BLOCK), block)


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
            b.apply("less", taps.extents[0], _FEW_TAPS),
            lambda: _tap_by_tap(signal, taps, dropped, result),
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
