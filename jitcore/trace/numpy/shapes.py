"""Attributes of arrays, and the functions that rearrange their axes."""

from __future__ import annotations

import numpy as np

from jitcore.trace.context import fail
from jitcore.trace.numpy import arrays
from jitcore.trace.registry import array_attribute, implements
from jitcore.trace.values import Array, Traced

array_attribute("dtype")(arrays.dtype_of)
implements(np.shape)(array_attribute("shape")(lambda a: arrays.asarray(a).shape))
implements(np.ndim)(array_attribute("ndim")(lambda a: arrays.asarray(a).ndim))
array_attribute("size")(lambda a: arrays.asarray(a).size)


@array_attribute("T")
@implements(np.transpose)
def transpose(a: Traced, axes: Traced = None) -> Array:
    x = arrays.asarray(a)
    sources = range(x.ndim)[::-1] if axes is None else arrays.as_axes(axes, x.ndim)
    if len(sources) != x.ndim:
        fail(ValueError, "axes don't match array")
    places = [sources.index(axis) for axis in range(x.ndim)]
    shape, order = [x.extents[axis] for axis in sources], [places[axis] for axis in x.type.order]
    return arrays.view(x, shape, lambda *at: [at[place] for place in places], order)
