"""repeat and tile."""

from __future__ import annotations

import numpy as np

from jitcore.ir.types import I64
from jitcore.ir.values import ONE, ZERO, Value, const
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Traced, is_integer, number
from jitcore.trace.numpy.core import arrays, versions
from jitcore.trace.numpy.core.index_helpers import counted, inserted, replaced, walk
from jitcore.trace.numpy.shape import reshape, shapes

_FEW = 8  # copies of an element


def _merged(spread: Array, shape: arrays.Shape) -> Array:
    """A new array of the elements of a broadcast view. Going by way of its axes takes no division per element."""
    result = reshape.for_reading(arrays.copy(spread, order=range(spread.ndim)), shape)
    return Array(result.value)


def _times(n: Value, count: Value) -> Value:
    return arrays.as_extent(number(n, int) * number(count, int))


def _count(count: Traced, n: Value) -> Value:
    """How often an axis of length `n` is repeated. Any number will do for an empty one."""
    b, value = builder(), arrays.as_index(count)
    current().inputs.expect_size(value)
    is_unused = b.all([b.apply("equal", n, 0), b.apply("less", value, 0)])
    return arrays.as_extent(number(b.select(is_unused, ZERO, value), int))


@implements(np.repeat, method="repeat")
def _repeat(a: Traced, repeats: Traced, axis: Traced = None) -> Array:
    x = reshape.flattened(a) if axis is None else shapes.at_least(1, a)
    along, counts = arrays.as_axis(0 if axis is None else axis, x.ndim), arrays.operand(repeats)
    if isinstance(counts, Array) and counts.ndim == 1 and counts.dtype.kind in "bi":
        return _repeat_each(x, counts, along)
    if not is_integer(counts):
        raise Unsupported("counts that are not integers")
    count = _count(counts, x.extents[along]) if versions.ONLY_USED_COUNTS_ARE_CHECKED else arrays.as_extent(counts)
    current().inputs.expect_short(count)
    shape = replaced(x.extents, along, _times(x.extents[along], count))
    return _merged(shapes.broadcast(shapes.expand_dims(x, along + 1), inserted(x.extents, along + 1, count)), shape)


def _repeat_each(x: Array, counts: Array, axis: int) -> Array:
    b, n = builder(), x.extents[axis]
    arrays.require_broadcast(counts.extents, [n])
    count = arrays.reader(counts, [n], I64)
    total, least, most = walk([n], [0], lambda i: [count(i)] * 3, "add", "minimum", "maximum")
    if not versions.ONLY_USED_COUNTS_ARE_CHECKED:
        (least,) = walk(counts.extents, [0], lambda i: [b.cast(arrays.load(counts, [i]), I64)], "minimum")
    require(b.apply("greater_equal", least, 0), ValueError, "repeats may not contain negative values.")
    _times(n, b.apply("maximum", most, 0))  # bounds the total, which would otherwise wrap unseen
    result = arrays.allocate(x.dtype, replaced(x.extents, axis, length := counted(total)))
    may_overshoot = axis == x.ndim - 1 and not (current().differentiating or current().inputs.sizes.on_device)

    def along(*outer: Value) -> None:
        def step(i: Value, offset: Value) -> list[Value]:
            def copy(k: Value, *inner: Value) -> None:
                b.store(arrays.load(x, [*outer, i, *inner]), result.value, [*outer, offset + k, *inner])

            def copy_all(copies: Value) -> None:
                b.nest([copies, *x.extents[axis + 1 :]], copy)

            copies = count(i)
            if may_overshoot:  # a whole vector is stored, and later items overwrite what is too much
                is_short = b.all([b.apply("less_equal", copies, _FEW), b.apply("less_equal", offset + _FEW, length)])
                b.branch(is_short, lambda: copy_all(const(_FEW)), lambda: copy_all(copies))
            else:
                copy_all(copies)
            return [offset + copies]

        b.serial(0, n, step, [ZERO])

    b.nest(x.extents[:axis], along)
    return result


@implements(np.tile)
def _tile(A: Traced, reps: Traced) -> Array:
    given = arrays.as_items(reps)
    x = shapes.with_rank(arrays.asarray(A), len(given))
    axes = zip(given, x.extents[x.ndim - len(given) :], strict=True)
    counts = arrays.as_shape(tuple(number(_count(count, n), int) if is_integer(count) else count for count, n in axes))
    if all(count == ONE for count in counts):
        return arrays.copy(x)
    pairs = list(zip([ONE] * (x.ndim - len(counts)) + counts, x.extents, strict=True))
    spread = arrays.view(x, [n for pair in pairs for n in pair], lambda *at: at[1::2])
    return _merged(spread, [_times(n, count) for count, n in pairs])
