"""Functions that make new arrays."""

from __future__ import annotations

import functools

import numpy as np

from jitcore.ir.values import is_dense
from jitcore.trace.context import static_value
from jitcore.trace.numpy import arrays
from jitcore.trace.registry import implements
from jitcore.trace.signals import Unsupported
from jitcore.trace.values import Array, Traced, element_type


@implements(np.empty)
def empty(shape: Traced, dtype: Traced = None, order: Traced = "C") -> Array:
    extents = arrays.as_shape(shape)
    return arrays.allocate(arrays.as_dtype(dtype), extents, arrays.as_order(order, len(extents)))


def _filled(like: Array, value: Traced) -> Array:
    source = arrays.operand(value)
    if arrays.dtype_of(source).kind == "f" and not isinstance(source, Array):
        source = arrays.only_element(arrays.asarray(source))  # np.full casts a Python float without a check
    arrays.require_broadcast(arrays.extents_of(source), like.extents)
    return arrays.generate(
        like.dtype, like.extents, arrays.reader(source, like.extents, like.type.element), like.type.order
    )


@implements(np.full)
def full(shape: Traced, fill_value: Traced, dtype: Traced = None, order: Traced = "C") -> Array:
    return _filled(
        empty(shape, arrays.natural_dtype(arrays.operand(fill_value)) if dtype is None else dtype, order), fill_value
    )


@implements(np.empty_like)
def empty_like(
    a: Traced, dtype: Traced = None, order: Traced = "K", subok: Traced = True, shape: Traced = None
) -> Array:
    x = arrays.asarray(a)
    extents = x.extents if shape is None else arrays.as_shape(shape)
    return arrays.allocate(arrays.as_dtype(dtype, x.dtype), extents, arrays.as_order(order, len(extents), x))


@implements(np.full_like)
def full_like(
    a: Traced, fill_value: Traced, dtype: Traced = None, order: Traced = "K", subok: Traced = True, shape: Traced = None
) -> Array:
    return _filled(empty_like(a, dtype, order, subok, shape), fill_value)


def _constant(value: int, shape: Traced, dtype: Traced = None, order: Traced = "C") -> Array:
    return _filled(empty(shape, dtype, order), value)


def _constant_like(
    value: int, a: Traced, dtype: Traced = None, order: Traced = "K", subok: Traced = True, shape: Traced = None
) -> Array:
    return full_like(a, value, dtype, order, subok, shape)


zeros = implements(np.zeros)(functools.partial(_constant, 0))
ones = implements(np.ones)(functools.partial(_constant, 1))
implements(np.zeros_like)(functools.partial(_constant_like, 0))
implements(np.ones_like)(functools.partial(_constant_like, 1))


@implements(np.array)
def array(object: Traced, dtype: Traced = None, *, copy: Traced = True, order: Traced = "K") -> Array:
    wanted = None if dtype is None else arrays.as_dtype(dtype)
    x = arrays.asarray(object, wanted)
    axes = arrays.as_order(order, x.ndim, x)
    if static_value(copy, "`copy`") is False:
        raise Unsupported("copy=False")
    if (copy and x is object) or (order not in ("K", None) and not is_dense(x.type, axes)):
        if not copy and x is object and not (is_dense(x.type) and all(not n.variables() for n in x.extents)):
            raise Unsupported("a conversion that copies only if the array turns out not to be contiguous")
        return arrays.copy(x, element_type(x.dtype).dtype, axes)
    return x


@implements(np.asarray, np.asanyarray)
def asarray(a: Traced, dtype: Traced = None, order: Traced = None, *, copy: Traced = None) -> Array:
    return array(a, dtype, copy=copy, order=order)


@implements(np.copy)
def copy(a: Traced, order: Traced = "K") -> Array:
    return array(a, order=order)


@implements(method="copy")
def _copy_method(a: Traced, order: Traced = "C") -> Traced:
    return array(a, order=order) if isinstance(a, Array) else a
