"""`roll`, and the shifts of a spectrum. Away from the ends of an axis, an element is a plain neighbour."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from jitcore.ir import ops
from jitcore.ir.values import ZERO, Const, Value
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import fail
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Traced, is_integer, number
from jitcore.trace.numpy.core import arrays, memory_order
from jitcore.trace.numpy.core.index_helpers import mostly, within
from jitcore.trace.numpy.shape import reshape

_SHORT_SHIFT = 16


def _wrapped(shift: Value, n: Value) -> Callable[[Value], Value]:
    """Maps a position in a rolled axis to the one that it comes from."""
    b = builder()
    if isinstance(shift, Const) and abs(shift.value) <= _SHORT_SHIFT and not isinstance(n, Const):
        return lambda i: mostly(within(i - shift, n), lambda: i - shift, lambda: b.apply("remainder", i - shift, n))
    forward = b.apply("remainder", shift, n)
    nearest = b.select(b.apply("greater", forward * 2, n), forward - n, forward)
    turn = b.select(b.apply("greater", nearest, 0), n, -n)
    return lambda i: b.select(b.pure(ops.LIKELY, within(i - nearest, n)), i - nearest, i - nearest + turn)


@implements(np.roll)
def roll(a: Traced, shift: Traced, axis: Traced = None) -> Array:
    x = arrays.asarray(a)
    if axis is None:
        return reshape.for_reading(roll(reshape.flattened(x), shift, 0), x.extents)
    given = [arrays.operand(amount) for amount in arrays.as_items(shift)]
    if not all(map(is_integer, given)):
        raise Unsupported("a shift that is not an integer")
    amounts = [arrays.as_index(amount) for amount in given]
    axes = [arrays.as_axis(k, x.ndim) for k in arrays.as_items(axis)]
    if len(amounts) != len(axes) and 1 not in (len(amounts), len(axes)):
        fail(ValueError, "shape mismatch: `shift` and `axis` cannot be broadcast to a single shape")
    totals = [ZERO] * x.ndim
    for k in range(len(axes) if len(amounts) == 1 else len(amounts)):
        rolled, amount = axes[k % len(axes)], amounts[k % len(amounts)]
        is_repeated = axes.count(rolled) > 1 or len(axes) < len(amounts)  # then the sum of its shifts must not overflow
        totals[rolled] += builder().apply("remainder", amount, x.extents[rolled]) if is_repeated else amount
    sources = [_wrapped(total, n) for total, n in zip(totals, x.extents, strict=True)]

    def element(*at: Value) -> Value:
        return arrays.load(x, [source(i) for source, i in zip(sources, at, strict=True)])

    return arrays.generate(x.dtype, x.extents, element, memory_order.as_order("K", x.ndim, x))


def _shift_spectrum(sign: int, x: Traced, axes: Traced = None) -> Array:
    source = arrays.asarray(x)
    chosen = arrays.as_axes(axes, source.ndim)
    return roll(
        source, [number(builder().apply("floor_divide", source.extents[k], 2) * sign, int) for k in chosen], chosen
    )


implements(np.fft.fftshift)(functools.partial(_shift_spectrum, 1))
implements(np.fft.ifftshift)(functools.partial(_shift_spectrum, -1))
