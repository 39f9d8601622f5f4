"""Views that add, drop, reorder, reverse or repeat axes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir.values import FALSE, ONE, ZERO, Value, product, static
from jitcore.trace.control import iteration
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, fail, require
from jitcore.trace.core.registry import array_attribute, implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Accessor
from jitcore.trace.core.static_values import static_value, try_to_fix
from jitcore.trace.core.values import Array, Int, Operand, Traced, is_number, number
from jitcore.trace.numpy.core import arrays, subscripts
from jitcore.trace.numpy.core.index_helpers import order_without, replaced
from jitcore.trace.numpy.core.options import as_flag, as_int

# Reordering axes


def permuted(x: Array, sources: Sequence[int]) -> Array:
    places = [sources.index(axis) for axis in range(x.ndim)]
    shape, order = [x.extents[axis] for axis in sources], [places[axis] for axis in x.type.order]
    return arrays.view(x, shape, lambda *at: [at[place] for place in places], order)


@array_attribute("T")
@implements(np.transpose)
def transpose(a: Traced, axes: Traced = None) -> Operand:
    x = arrays.asarray(a)
    sources = range(x.ndim)[::-1] if axes is None else arrays.as_axes(axes, x.ndim)
    if len(sources) != x.ndim:
        fail(ValueError, "axes don't match array")
    return a if arrays.is_numpy_scalar(a) else permuted(x, sources)


@implements(method="transpose")
def _transpose_method(a: Traced, *axes: Traced) -> Operand:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes)
def swapaxes(a: Traced, axis1: Traced, axis2: Traced) -> Array:
    x = arrays.asarray(a)
    first, second = arrays.as_axis(axis1, x.ndim), arrays.as_axis(axis2, x.ndim)
    return permuted(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


implements(method="swapaxes")(lambda a, axis1, axis2, /: swapaxes(a, axis1, axis2))


@array_attribute("mT")
@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(a: Traced, /) -> Array:
    x = arrays.asarray(a)
    if x.ndim < 2:
        fail(ValueError, "matrix transpose with ndim < 2 is undefined")
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Traced, source: Traced, destination: Traced) -> Array:
    x = arrays.asarray(a)
    sources, destinations = arrays.as_named_axes(source, x.ndim), arrays.as_named_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        fail(ValueError, "`source` and `destination` arguments must have the same number of elements")
    moved = dict(zip(destinations, sources, strict=True))
    others = (axis for axis in range(x.ndim) if axis not in sources)
    return permuted(x, [moved[place] if place in moved else next(others) for place in range(x.ndim)])


@implements(np.rollaxis)
def _rollaxis(a: Traced, axis: Traced, start: Traced = 0) -> Array:
    x = arrays.as_ndarray(a)
    labels = np.empty(tuple(range(x.ndim)))  # each axis has its own number as its length
    return permuted(x, evaluate(np.rollaxis, labels, as_int(axis, "axis"), as_int(start, "start")).shape)


# Adding and dropping axes


@implements(np.expand_dims)
def expand_dims(a: Traced, axis: Traced) -> Array:
    x = arrays.asarray(a)
    axes = axis if isinstance(axis, tuple | list) else [axis]
    rank = x.ndim + len(axes)
    new = arrays.as_named_axes(axes, rank)
    old = [k for k in range(rank) if k not in new]
    shape = [ONE if k in new else x.extents[old.index(k)] for k in range(rank)]
    by_stride = (old[k] for k in x.type.order)
    order = [k if k in new else next(by_stride) for k in range(rank)]
    return arrays.view(x, shape, lambda *at: [at[k] for k in old], order)


def with_rank(x: Array, rank: int) -> Array:
    """`x`, with leading axes of length one added until it has at least `rank` axes."""
    return x if x.ndim >= rank else expand_dims(x, tuple(range(rank - x.ndim)))


@implements(np.squeeze, method="squeeze")
def squeeze(a: Traced, axis: Traced = None) -> Operand:
    b, x = builder(), arrays.asarray(a)
    if axis is not None and not x.ndim:
        raise Unsupported("squeezing an axis of a scalar")
    if axis is None:
        for n in x.extents:
            if static(b.apply("equal", n, 1)) is None:
                try_to_fix(n)
                raise Unsupported("np.squeeze where run-time lengths decide the rank", "pass `axis`")
    axes = [k for k, n in enumerate(x.extents) if n == ONE] if axis is None else arrays.as_axis_tuple(axis, x.ndim)
    for k in axes:
        message = "cannot select an axis to squeeze out which has size not equal to one"
        require(b.apply("equal", x.extents[k], 1), ValueError, message)
    if not axes:
        return a if arrays.is_numpy_scalar(a) else x
    kept = [k for k in range(x.ndim) if k not in axes]

    def source(*at: Value) -> list[Value]:
        return [at[kept.index(k)] if k in kept else ZERO for k in range(x.ndim)]

    return arrays.view(x, [x.extents[k] for k in kept], source, order_without(x.type.order, axes))


def at_least(rank: int, a: Traced) -> Array:
    x = arrays.asarray(a)
    return expand_dims(with_rank(x, 2), 2) if rank == 3 > x.ndim else with_rank(x, rank)


def _each(function: Callable[[Traced], Array], *items: Traced) -> Array | tuple[Array, ...]:
    return function(items[0]) if len(items) == 1 else tuple(map(function, items))


for _rank, _function in enumerate([np.atleast_1d, np.atleast_2d, np.atleast_3d], 1):
    implements(_function)(functools.partial(_each, functools.partial(at_least, _rank)))


def sliced(x: Array, axis: int, start: Value | int, length: Value) -> Array:
    """A run of positions on one axis, which is known to be in range."""
    shape = replaced(x.extents, axis, length)
    return arrays.view(x, shape, lambda *at: replaced(at, axis, at[axis] + start), x.type.order)


# Broadcasting


def broadcast(x: Array, shape: arrays.Shape) -> Array:
    """A view of a shape that the array is known to broadcast to."""
    extra = len(shape) - x.ndim
    for n, m in zip(x.extents, shape[extra:], strict=True):
        if n != m:  # a stride of zero shows in the memory order of all that is computed from the view
            current().inputs.settle_if_one(n)
    order = [*range(extra), *(axis + extra for axis in x.type.order)]
    return arrays.view(x, shape, arrays.broadcast_index(x.extents, shape), order)


@implements(np.broadcast_to)
def broadcast_to(array: Traced, shape: Traced, subok: Traced = False) -> Array:
    x, extents = arrays.asarray(array), arrays.as_shape(shape)
    if x.ndim > len(extents):
        fail(ValueError, "input operand has more dimensions than allowed by the axis remapping")
    arrays.require_broadcast(x.extents, extents)
    return Array(broadcast(x, extents).value, whole=FALSE, readonly=True)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Traced, subok: Traced = False) -> tuple[Array, ...]:
    operands = [arrays.asarray(a) for a in args]
    shape = tuple(arrays.broadcast_shapes(*(x.extents for x in operands)))
    return tuple(x if x.extents == shape else broadcast(x, shape) for x in operands)


@implements(np.broadcast)
def _broadcast(*args: Traced) -> Accessor:
    """`np.broadcast`, with only the attributes that describe the shape."""
    extents = arrays.broadcast_shapes(*(arrays.asarray(x).extents for x in args))
    shape, size = tuple(number(n, int) for n in extents), number(product(extents), int)
    return Accessor(np.broadcast, {"shape": shape, "size": size, "ndim": len(shape), "nd": len(shape)})


@implements(np.broadcast_shapes)
def _broadcast_shapes(*args: Traced) -> tuple[Int, ...]:
    return tuple(number(n, int) for n in arrays.broadcast_shapes(*map(arrays.as_shape, args)))


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Traced, window_shape: Traced, axis: Traced = None, *, subok: Traced = False, writeable: Traced = False
) -> Array:
    if as_flag(writeable, "writeable"):
        raise Unsupported("windows that overlap and can be written to")
    source, widths = arrays.asarray(x), arrays.as_shape(window_shape)
    listed = range(source.ndim) if axis is None else [axis] if is_number(axis) else iteration.unpack(axis)
    axes, shape = [arrays.as_axis(k, source.ndim) for k in listed], list(source.extents)
    if len(axes) != len(widths):
        fail(ValueError, "Must provide matching length window_shape and axis")
    for k, width in zip(axes, widths, strict=True):
        message = "window shape cannot be larger than input array shape"
        require(builder().apply("less_equal", width, shape[k]), ValueError, message)
        shape[k] += 1 - width

    def locate(*at: Value) -> list[Value]:
        index = list(at[: source.ndim])
        for k, offset in zip(axes, at[source.ndim :], strict=True):
            index[k] += offset
        return index

    owners = [*range(source.ndim), *axes]
    order = sorted(range(len(owners)), key=lambda k: source.type.order.index(owners[k]))
    return Array(arrays.view(source, shape + widths, locate, order).value, whole=FALSE, readonly=True)


# Reversing axes


@implements(np.flip)
def flip(m: Traced, axis: Traced = None) -> Operand:
    x = arrays.asarray(m)
    axes = arrays.as_axes(axis, x.ndim)
    return subscripts.get_item(x, tuple(slice(None, None, -1 if k in axes else 1) for k in range(x.ndim)))


def _flip_one(axis: int, m: Traced) -> Operand:
    x = arrays.asarray(m)
    return flip(x, axis) if x.ndim > axis else fail(ValueError, f"Input must be >= {axis + 1}-d.")


implements(np.flipud)(functools.partial(_flip_one, 0))
implements(np.fliplr)(functools.partial(_flip_one, 1))


@implements(np.rot90)
def _rot90(m: Traced, k: Traced = 1, axes: Traced = (0, 1)) -> Operand:
    x = arrays.asarray(m)
    evaluate(np.rot90, np.empty([0] * x.ndim), 1, static_value(axes, "an axis"))
    plane, turns = arrays.as_axes(axes, x.ndim), as_int(k, "k") % 4
    flipped = flip(x, [(), plane[1:], plane, plane[:1]][turns])
    return swapaxes(flipped, *plane) if turns % 2 else flipped
