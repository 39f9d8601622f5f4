"""Matrices whose entries are arrays, which `lambdify` makes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.ir.values import Value, const
from jitcore.trace.context import builder
from jitcore.trace.numpy import arrays
from jitcore.trace.registry import implements
from jitcore.trace.values import Array, Traced


def from_entries(shape: tuple[int, ...], entries: Sequence[Any]) -> NDArray[Any]:
    """An array of this shape, followed by the shape that the entries broadcast to."""
    stacked = np.array(np.broadcast_arrays(*entries), np.result_type(*entries))
    return stacked.reshape(shape + stacked.shape[1:])


@implements(from_entries)
def _from_entries(shape: tuple[int, ...], entries: Sequence[Traced]) -> Array:
    """One loop stores all the entries, so that what they have in common is computed there and never stored."""
    b, operands = builder(), [arrays.operand(entry) for entry in entries]
    points = arrays.broadcast_shapes(*map(arrays.extents_of, operands))
    result = arrays.allocate(arrays.result_type(*operands), [*map(const, shape), *points])
    readers = [arrays.reader(x, points, result.type.element) for x in operands]

    def store_all(*point: Value) -> None:
        for position, read in zip(np.ndindex(shape), readers, strict=True):
            b.store(read(*point), result.value, [*position, *point])

    b.nest(points, store_all)
    return result
