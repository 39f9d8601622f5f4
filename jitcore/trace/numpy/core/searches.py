"""Finding the place of a key in a sorted table."""

from __future__ import annotations

import math
from collections.abc import Callable

from jitcore.ir import ops
from jitcore.ir.terms import Term
from jitcore.ir.types import I64, scalar_type
from jitcore.ir.values import Value, const, static
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.values import Array
from jitcore.trace.numpy.core import arrays

_MANY_KEYS = 4096
_MOST_DOUBT = 0.01  # in bins: with more, most vectors of keys would have one to search for
_MOST_EDGES = 1 << 24  # that a float32 can count


def binary_search(table: Array, key: Value, side: str) -> Value:
    return builder().emit(ops.SEARCH, [table.value, key], [I64], side=side).result


def are_many(keys: Value, least: int = _MANY_KEYS) -> bool:
    """Whether so many are likely to repay some work ahead of the searches."""
    size = static(keys)
    return current().loop_depth == 0 if size is None else size >= least


def bin_search(edges: Array, side: str, keys: Value) -> Callable[[Value], Value]:
    """A search for so many keys. Among evenly spaced edges, interpolation finds most of them without a load.

    Rounded or not, the interpolation never falls as the key rises. So a key that it puts further from every edge's
    number than it puts any edge from its own lies between the edges that it seems to. The others are searched for.
    """
    b, (n,), type = builder(), edges.extents, edges.type.element
    if type.kind != "f" or type.name == "f16" or not are_many(keys):
        return lambda key: binary_search(edges, key, side)
    ends = b.branch(
        b.apply("greater", n, 1), lambda: [arrays.load(edges, [k]) for k in (0, n - 1)], lambda: [const(0, type)] * 2
    )
    first, last, length = (Term(b, x) for x in (*ends, b.cast(n, type)))
    scale = (length - 1) / (last - first)

    def error(k: Value) -> list[Value]:
        return [((Term(b, arrays.load(edges, [k])) - first) * scale - b.cast(k, type)).absolute().value]

    (doubt,) = b.forall(0, n, error, ["maximum"])
    is_even = b.all([(scale > 0).value, b.apply("less", doubt, _MOST_DOUBT), b.apply("less", n, _MOST_EDGES)])
    doubt = b.select(is_even, doubt, math.inf)

    def search(key: Value) -> Value:
        place = (Term(b, key) - first) * scale

        def between() -> Term:
            return (place.floor() + 1).maximum(0).minimum(length).cast(scalar_type("int32")).cast(I64)

        is_clear = (place - place.rint()).absolute() > doubt
        return b.clamp(is_clear.branch(between, lambda: Term(b, binary_search(edges, key, side))).value, 0, n)

    return search
