"""`lexsort` of vectors, as one stable sort for each."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import I64
from jitcore.ir.values import TRUE, Value
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Traced
from jitcore.trace.numpy.core import arrays


@implements(np.lexsort)
def _lexsort(keys: Traced) -> Traced:
    columns = [x for x in keys if isinstance(x, Array) and x.ndim == 1] if isinstance(keys, tuple | list) else []
    if not (columns and isinstance(keys, tuple | list) and len(columns) == len(keys)):
        raise Unsupported("keys that are not vectors")
    if any(x.extents != columns[0].extents for x in columns):
        raise Unsupported("keys whose lengths may differ")

    def ranked(key: Array) -> Array:
        return arrays.asarray(abstract.call(np.argsort, [key], {"kind": "stable"}))

    def permuted(x: Array, order: Array) -> Array:
        return arrays.generate(x.dtype, x.extents, lambda i: arrays.load(x, [arrays.load(order, [i])]))

    def by_sorting() -> Array:
        order = ranked(columns[0])
        for key in columns[1:]:
            order = permuted(order, ranked(permuted(key, order)))
        return order

    if current().inputs.sizes.on_device or any(key.dtype.kind == "c" for key in columns):
        return by_sorting()
    identity = functools.partial(arrays.generate, I64.dtype, columns[0].extents, lambda i: i)
    return flow.branch(_are_in_order(columns), identity, by_sorting)


def _are_in_order(keys: Sequence[Array]) -> Value:
    """NumPy then only reads them, where we would also permute each."""
    b = builder()

    def rises(i: Value) -> list[Value]:
        holds = Term(b, TRUE)
        for key in keys:
            before, item = (Term(b, arrays.load(key, [k])) for k in (i - 1, i))
            holds = (before < item) | (before.equal(item) & holds)
        return [holds.value]

    return b.forall(1, keys[0].extents[0], rises, ["logical_and"])[0]
