"""Memory orders: which one an array has, and which one NumPy gives a result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.values import FALSE, ONE, ZERO, Value, dense, is_dense
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require_machine_number
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Traced
from jitcore.trace.numpy.core.index_helpers import either, order_without


def reveal(x: Array) -> Array:
    """Note that the program's values depend on the layout, so that a copy in another cannot take the array's place."""
    current().layout_uses.append((x.value, None))
    return x


def view_or_copy(x: Array, result: Traced) -> Traced:
    """The result, after noting that the layout of `x` decides whether the two share memory."""
    current().layout_uses.append((x.value, result.value if isinstance(result, Array) else None))
    return result


def is_contiguous(x: Array, order: Sequence[int]) -> Value:
    b, packed = builder(), dense(x.type.element, x.extents, order).strides
    axes = zip(x.extents, x.type.strides, packed, strict=True)
    fits = b.all(either(b.apply("equal", n, 1), b.apply("equal", stride, wanted)) for n, stride, wanted in axes)
    return either(fits, *(b.apply("equal", n, 0) for n in x.extents))


def is_only_fortran(x: Array) -> Value:
    b, axes = builder(), range(x.ndim)
    return b.all([is_contiguous(x, axes[::-1]), b.apply("logical_not", is_contiguous(x, axes))]) if axes[1:] else FALSE


def _long_axes(x: Array) -> list[int]:
    """The axes that may have more than one element, from slowest to fastest."""
    return [axis for axis in x.type.order if interval(x.extents[axis])[1] > 1]


def settle_layout(x: Array) -> None:
    """Decide now which extents are 1, unless the array is in C order. They can make it contiguous in another."""
    if (axes := _long_axes(x)) != sorted(axes):
        for axis in axes:
            current().inputs.settle_if_one(x.extents[axis])


def fortran_or_c(x: Array) -> str:
    """What `order="A"` stands for. Where an array is contiguous both ways, the two orders are alike."""
    settle_layout(x)
    return "F" if is_dense(x.type, range(x.ndim)[::-1]) and len(_long_axes(x)) > 1 else "C"


def as_order(order: Traced, rank: int, like: Array | None = None) -> Sequence[int]:
    """The axes from slowest to fastest, for an `order=` argument."""
    letter = static_value(order, "a memory order") or ("C" if like is None else "K")
    if letter == "A" and like is not None:
        letter = fortran_or_c(like)
    if letter == "K" and like is not None and like.ndim == rank:
        broadcast = [axis for axis in _long_axes(like) if like.type.strides[axis] == ZERO]
        return [*(axis for axis in like.type.order if axis not in broadcast), *broadcast]
    if letter not in ("C", "F") and (letter != "K" or like is None):
        raise Unsupported(f"order={letter!r}")
    return range(rank)[:: -1 if letter == "F" else 1]


def _stepping_axes(x: Array) -> list[int]:
    """The axes that have a say in a result's memory order, from slowest to fastest."""
    return [axis for axis in _long_axes(x) if x.type.strides[axis] != ZERO]


def settle_order(operands: Sequence[Array], stretches: Callable[[Array, int], bool]) -> None:
    """Decide now whether the extents are 1 that would then lose their say in the memory order of a result.

    A Fortran-ordered (5, 4) array plus a C-ordered one is in C order, but in Fortran order if that one is (1, 4).
    """
    voters = [(x, axes) for x in operands if len(axes := _stepping_axes(x)) > 1]
    if any(axes != sorted(axes) for _, axes in voters):
        for extent in [x.extents[axis] for x, axes in voters for axis in axes if stretches(x, axis)]:
            current().inputs.settle_if_one(extent)


def result_order(operands: Sequence[Traced], rank: int) -> list[int]:
    """The memory order that NumPy gives a result: that of the operands, and C order where they conflict."""
    shaped = [x for x in operands if isinstance(x, Array)]

    def may_broadcast(x: Array, axis: int) -> bool:
        back = x.ndim - axis
        return any(y.extents[-back] not in (ONE, x.extents[axis]) for y in shaped if y.ndim >= back)

    settle_order(shaped, may_broadcast)
    positions = [{axis + rank - x.ndim: k for k, axis in enumerate(_stepping_axes(x))} for x in shaped]
    order = _agreed_order(positions, rank)
    if all(list(position) == sorted(position) for position in positions):
        return order

    def reordered(axis: int, voters: Sequence[int]) -> list[int]:
        """The order once these operands have no say on the axis."""
        rest = [{a: p for a, p in x.items() if a != axis or k not in voters} for k, x in enumerate(positions)]
        return _agreed_order(rest, rank)

    for k, x in enumerate(shaped):
        for own in (axis for axis in _stepping_axes(x) if interval(x.extents[axis])[0] <= 1):
            axis = own + rank - x.ndim
            # Two axes may be ordered only by way of a third, as the outer ones of a product are.
            links = order_without(reordered(axis, range(len(shaped))), [axis]) != order_without(order, [axis])
            if links or (may_broadcast(x, own) and reordered(axis, [k]) != order):
                _settle(x.extents[own])
    return order


def _settle(extent: Value) -> None:
    """No guard can settle a length that is computed, so Python takes over if that is 1."""
    current().inputs.settle_if_one(extent)
    if current().budget and any(variable.owner for variable in extent.variables()):
        is_long = builder().apply("not_equal", extent, 1)
        require_machine_number(is_long, "a computed length of 1 changes the memory order of a result")


def _agreed_order(positions: Sequence[dict[int, int]], rank: int) -> list[int]:
    """Each operand gives the position in memory of the axes that it has a say on."""
    order: list[int] = []
    for axis in reversed(range(rank)):  # an insertion sort from the fastest axis, which skips pairs that nobody orders
        place = 0
        for k, other in enumerate(order):
            votes = [
                position[axis] > position[other] for position in positions if axis in position and other in position
            ]
            if votes and not all(votes):
                break
            place = k + 1 if votes else place
        order.insert(place, axis)
    return order
