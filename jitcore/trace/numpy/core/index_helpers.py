"""Small tools for shapes, indices and loops over them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from jitcore.ir import ops
from jitcore.ir.types import I64
from jitcore.ir.values import EXTENT, FALSE, Value, Var, dense, dot
from jitcore.trace.core.context import builder

T = TypeVar("T")


def replaced(items: Sequence[T], axis: int, *new: T) -> list[T]:
    """The items with any number of others, or none, in place of the one at `axis`."""
    return [*items[:axis], *new, *items[axis + 1 :]]


def inserted(items: Sequence[T], axis: int, *new: T) -> list[T]:
    return [*items[:axis], *new, *items[axis:]]


def order_without(order: Sequence[int], axes: Sequence[int]) -> list[int]:
    """The memory order of the axes that remain, renumbered."""
    kept = sorted(axis for axis in order if axis not in axes)
    return [kept.index(axis) for axis in order if axis not in axes]


def either(*conditions: Value) -> Value:
    result = FALSE
    for condition in conditions:
        result = builder().apply("logical_or", result, condition)
    return result


def mostly(condition: Value, usual: Callable[[], Value], rare: Callable[[], Value]) -> Value:
    """A choice whose condition fails only near the ends of a loop, so that the middle can run without the test."""
    b = builder()
    return b.branch(b.pure(ops.LIKELY, condition), lambda: [usual()], lambda: [rare()])[0]


def within(i: Value, n: Value) -> Value:
    return builder().pure(ops.WITHIN, i, n)


def counted(count: Value) -> Value:
    """Declare that a loop's or a branch's integer is a number of elements."""
    if isinstance(count, Var):
        count.declared, count.interval = EXTENT, None
    return count


def ravel_index(index: Sequence[Value], shape: Sequence[Value]) -> Value:
    return dot(index, dense(I64, shape).strides)


def unravel_index(position: Value, shape: Sequence[Value]) -> list[Value]:
    """The index of the element at a position in C order. It costs a division for each axis but one."""
    b, index = builder(), list[Value]()
    for n in reversed(shape[1:]):
        quotient = b.apply("floor_divide", position, n)
        index.insert(0, b.apply("remainder", position, n))
        position = quotient
    return [position, *index] if shape else []


def walk(
    shape: Sequence[Value], order: Sequence[int], body: Callable[..., Sequence[Value] | None], *combine: str
) -> Sequence[Value]:
    """Independent iterations over a box, nested in `order`. `body` takes its index in the order of the axes."""
    places = [order.index(axis) for axis in range(len(shape))]
    return builder().nest([shape[axis] for axis in order], lambda *at: body(*(at[k] for k in places)), combine)
