"""`lexsort` of long keys, as one stable sort for each."""

from __future__ import annotations

import numpy as np

from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Traced
from jitcore.trace.numpy.core import arrays

_SHORTEST = 1 << 16  # on a CPU: NumPy is quicker with fewer, where they are nearly in order


@implements(np.lexsort)
def _lexsort(keys: Traced) -> Array:
    b = builder()
    columns = [x for x in keys if isinstance(x, Array) and x.ndim == 1] if isinstance(keys, tuple | list) else []
    if not (columns and isinstance(keys, tuple | list) and len(columns) == len(keys)):
        raise Unsupported("keys that are not vectors")
    is_long = current().inputs.sizes.on_device or b.facts.nonnegative(columns[0].extents[0] - _SHORTEST)
    if any(x.extents != columns[0].extents for x in columns) or not is_long:
        raise Unsupported("keys that may be short")

    def ranked(key: Array) -> Array:
        return arrays.asarray(abstract.call(np.argsort, [key], {"kind": "stable"}))

    def permuted(x: Array, order: Array) -> Array:
        return arrays.generate(x.dtype, x.extents, lambda i: arrays.load(x, [arrays.load(order, [i])]))

    order = ranked(columns[0])
    for key in columns[1:]:
        order = permuted(order, ranked(permuted(key, order)))
    return order
