"""Conversions between dtypes: `astype`, and the classes of NumPy's scalars."""

from __future__ import annotations

import functools

import numpy as np

from jitcore.trace.core.context import builder
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Scalar, Traced, class_of, element_type, is_operand, number, value_of
from jitcore.trace.numpy.core import arrays, memory_order, options


@implements(np.astype, method="astype")
def astype(
    x: Traced, dtype: Traced, order: Traced = "K", casting: Traced = "unsafe", subok: Traced = True, copy: Traced = True
) -> Traced:
    if not is_operand(x):
        raise Unsupported(f"astype of a {class_of(x).__name__}")
    target, source = arrays.as_dtype(dtype), arrays.dtype_of(x)
    arrays.require_cast(source, target, static_value(casting, "`casting`"))
    if not isinstance(x, Array):
        return number(builder().cast(value_of(x), element_type(target)))
    if not options.as_flag(copy, "copy") and target == source:
        if order != "K":
            raise Unsupported("astype with copy=False and an order")
        return x
    return arrays.copy(x, target, memory_order.as_order(order, x.ndim, x))


def _scalar_constructor(cls: type, x: Traced = 0) -> Traced:
    dtype = arrays.as_dtype(cls)
    value = x if isinstance(x, Scalar) else arrays.operand(arrays.asarray(x, dtype))
    return value if isinstance(value, Array) else number(arrays.convert(value, element_type(dtype)), cls)


for _code in "?bBhHiIlLqQefdFD":
    implements(np.dtype(_code).type)(functools.partial(_scalar_constructor, np.dtype(_code).type))
