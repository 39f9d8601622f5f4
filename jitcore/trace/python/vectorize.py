"""NumPy's functions that take a Python function or an iterator. The common forms go to models."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from jitcore.trace.control import iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Bound, Intrinsic
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Traced, element_type, is_number, number
from jitcore.trace.numpy.core import arrays, subscripts
from jitcore.trace.python import containers, model_hooks, sequences
from jitcore.trace.python.models import numpy_callbacks

implements(np.apply_along_axis, raw=True)(functools.partial(model_hooks.call_model, numpy_callbacks.apply_along_axis))


@implements(np.vectorize, raw=True)
def vectorize(pyfunc: Traced, otypes: Traced = None) -> Traced:
    return Bound(_CALL_VECTORIZED, (pyfunc, otypes))


def _call_vectorized(function: Traced, otypes: Traced, /, *args: Traced) -> Traced:
    orders = [list(x.type.order) for x in args if isinstance(x, Array)]
    if not args or any(order != sorted(order) for order in orders):  # the calls would be made in another order
        raise Unsupported("np.vectorize on anything but arrays in C order", "pass np.ascontiguousarray of them")
    return model_hooks.call_model(numpy_callbacks.vectorized, function, static_value(otypes, "`otypes`"), *args)


_CALL_VECTORIZED = Intrinsic("vectorize", _call_vectorized, plain=True, born=0)


@implements(np.piecewise)
def _piecewise(x: Traced, condlist: Traced, funclist: Traced, *args: Traced, **keywords: Traced) -> Traced:
    if not (
        isinstance(x, Array) and x.ndim and isinstance(condlist, list | tuple) and isinstance(funclist, list | tuple)
    ):
        raise Unsupported("this form of np.piecewise")
    if not condlist or len(funclist) - len(condlist) not in (0, 1):
        raise Unsupported("np.piecewise with this many functions")
    masks = [mask for mask in condlist if isinstance(mask, Array) and mask.dtype == bool and mask.ndim == x.ndim]
    if len(masks) < len(condlist):
        raise Unsupported("np.piecewise with conditions that are not masks")
    for mask in masks:
        for n, m in zip(mask.extents, x.extents, strict=True):
            require(builder().apply("equal", n, m), IndexError, "a condition does not have the array's shape")
    return model_hooks.call_model(numpy_callbacks.piecewise, x, tuple(condlist), tuple(funclist), *args, **keywords)


@implements(np.fromiter, raw=True)
def _fromiter(iter: Traced, dtype: Traced, count: Traced = -1) -> Array:
    type, wanted = element_type(arrays.as_dtype(dtype)), arrays.as_index(count)
    limit = builder().select(builder().apply("equal", wanted, -1), 2**62, builder().apply("maximum", wanted, 0))

    def converted(item: Traced) -> Traced:
        if not is_number(item):
            raise Unsupported("np.fromiter on anything but numbers")
        return number(arrays.convert(item, type, checked=True))

    taken = abstract.call(itertools.islice, [iter, number(limit, int)], {})
    items = sequences.to_list(abstract.call(map, [Intrinsic("fromiter", converted, plain=True), taken], {}))
    length = containers.list_length(items)
    require(builder().apply("greater_equal", length, wanted), ValueError, "iterator too short")
    result = arrays.allocate(type.dtype, [length])
    iteration.for_each(
        abstract.call(enumerate, [items], {}), lambda pair: subscripts.set_item(result, *iteration.unpack(pair))
    )
    return result
