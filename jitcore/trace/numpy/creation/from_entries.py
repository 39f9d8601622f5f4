"""The results of `lambdify`. One loop stores all their entries, so that what those share is never stored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from jitcore.ir import ops
from jitcore.ir.graph import producer
from jitcore.ir.values import Value, const
from jitcore.trace.core.context import builder
from jitcore.trace.core.registry import implements
from jitcore.trace.core.slots import new_list
from jitcore.trace.core.values import Array, Traced
from jitcore.trace.numpy.core import arrays

T = TypeVar("T")


def from_entries(shape: tuple[int, ...], entries: Sequence[Any]) -> NDArray[Any]:
    """An array of this shape, followed by the shape that the entries broadcast to."""
    stacked = np.array(np.broadcast_arrays(*entries), np.result_type(*entries))
    return stacked.reshape(shape + stacked.shape[1:])


def together(results: T) -> T:
    """Nested lists and tuples, as they are. Nothing else may use their arrays afterwards."""
    return results


@implements(from_entries)
def _from_entries(shape: tuple[int, ...], entries: Sequence[Traced]) -> Array:
    b, operands = builder(), [arrays.operand(entry) for entry in entries]
    points = arrays.broadcast_shapes(*map(arrays.extents_of, operands))
    result = arrays.allocate(arrays.result_type(*operands), [*map(const, shape), *points])
    readers = [arrays.reader(x, points, result.type.element) for x in operands]

    def store_all(*point: Value) -> None:
        for position, read in zip(np.ndindex(shape), readers, strict=True):
            b.store(read(*point), result.value, [*position, *point])

    b.nest(points, store_all)
    return result


@implements(together)
def _together(results: Traced) -> Traced:
    alike: dict[object, list[Array]] = defaultdict(list)
    for x in dict.fromkeys(_computed_arrays(results)):
        alike[x.extents, x.type.order].append(x)
    stored = {id(x): copy for group in alike.values() for x, copy in zip(group, _store(group), strict=True)}

    def rebuilt(x: Traced) -> Traced:
        if isinstance(x, list):
            return new_list(map(rebuilt, x))
        return tuple(map(rebuilt, x)) if isinstance(x, tuple) else stored.get(id(x), x)

    return rebuilt(results)


def _computed_arrays(x: Traced) -> Iterator[Array]:
    if isinstance(x, list | tuple):
        for item in x:
            yield from _computed_arrays(item)
    elif isinstance(x, Array) and producer(x.value, ops.MAP):
        yield x


def _store(group: Sequence[Array]) -> list[Array]:
    b, extents, order = builder(), group[0].extents, group[0].type.order
    copies = [arrays.allocate(x.dtype, extents, order) for x in group]

    def store_all(*counters: Value) -> None:
        index = [counters[order.index(axis)] for axis in range(len(order))]
        for x, copy in zip(group, copies, strict=True):
            b.store(arrays.load(x, index), copy.value, index)

    b.nest([extents[axis] for axis in order], store_all)
    return copies
