"""`lexsort` of vectors, as one stable sort for each."""

from __future__ import annotations

import numpy as np

from jitcore.trace.core import abstract
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Traced
from jitcore.trace.numpy.core import arrays


@implements(np.lexsort)
def _lexsort(keys: Traced) -> Array:
    columns = [x for x in keys if isinstance(x, Array) and x.ndim == 1] if isinstance(keys, tuple | list) else []
    if not (columns and isinstance(keys, tuple | list) and len(columns) == len(keys)):
        raise Unsupported("keys that are not vectors")
    if any(x.extents != columns[0].extents for x in columns):
        raise Unsupported("keys whose lengths may differ")

    def ranked(key: Array) -> Array:
        return arrays.asarray(abstract.call(np.argsort, [key], {"kind": "stable"}))

    def permuted(x: Array, order: Array) -> Array:
        return arrays.generate(x.dtype, x.extents, lambda i: arrays.load(x, [arrays.load(order, [i])]))

    order = ranked(columns[0])
    for key in columns[1:]:
        order = permuted(order, ranked(permuted(key, order)))
    return order
