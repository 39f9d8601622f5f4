"""Functions that make new arrays."""

from __future__ import annotations

import functools

import numpy as np

from jitcore.ir.values import TRUE, dense
from jitcore.trace.control import flow
from jitcore.trace.core.errors import fail, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Traced
from jitcore.trace.numpy.core import arrays, memory_order
from jitcore.trace.numpy.core.options import as_copy_mode, as_int
from jitcore.trace.numpy.shape import reshape, shapes

_MAX_RANK = 64  # NumPy's
_MUST_COPY = "Unable to avoid copy while creating an array as requested."


@implements(np.empty)
def empty(shape: Traced, dtype: Traced = None, order: Traced = "C") -> Array:
    extents = arrays.as_shape(shape)
    return arrays.allocate(arrays.as_dtype(dtype), extents, memory_order.as_order(order, len(extents)))


def _filled(like: Array, value: Traced) -> Array:
    source = arrays.operand(value)
    if arrays.dtype_of(source).kind in "fc" and not isinstance(source, Array):
        source = arrays.only_element(arrays.asarray(source))  # NumPy casts a Python float or complex without a check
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
    return arrays.allocate(arrays.as_dtype(dtype, x.dtype), extents, memory_order.as_order(order, len(extents), x))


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
def array(
    object: Traced,
    dtype: Traced = None,
    *,
    copy: Traced = True,
    order: Traced = "K",
    subok: Traced = False,
    ndmin: Traced = 0,
) -> Traced:
    source = arrays.asarray(object, None if dtype is None else arrays.as_dtype(dtype))
    if (rank := as_int(ndmin, "ndmin")) > _MAX_RANK:
        raise Unsupported(f"ndmin={rank}")
    x, copy = shapes.with_rank(source, rank), as_copy_mode(copy)
    letter = static_value(order, "a memory order")
    letter = letter.upper() if isinstance(letter, str) else letter
    axes = memory_order.as_order(letter, x.ndim, x)
    fits = memory_order.is_contiguous(x, axes) if letter in ("C", "F") else TRUE
    if source is not object:
        if copy is False:
            fail(ValueError, _MUST_COPY)
        return x if fits == TRUE else arrays.copy(x, order=axes)
    if copy is False:
        memory_order.reveal(x)
        require(fits, ValueError, _MUST_COPY)
    if copy:
        return arrays.copy(x, order=axes)

    def as_it_is() -> Array:
        """`x`, typed with the strides that the test has proved, so that both paths give a contiguous array."""
        if fits == TRUE:
            return x
        packed = reshape.reinterpreted(x, dense(x.type.element, x.extents, axes))
        return Array(packed.value, whole=x.whole, readonly=x.readonly)

    result = flow.branch(fits, as_it_is, lambda: arrays.copy(x, order=axes))
    return memory_order.view_or_copy(x, result) if letter in ("C", "F") else result


@implements(np.asarray, np.asanyarray)
def asarray(a: Traced, dtype: Traced = None, order: Traced = None, *, copy: Traced = None) -> Traced:
    return array(a, dtype, copy=copy, order=order)


implements(np.ascontiguousarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1))
implements(np.asfortranarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1))


@implements(np.copy)
def copy(a: Traced, order: Traced = "K") -> Traced:
    return array(a, order=order)


@implements(method="copy")
def _copy_method(a: Traced, order: Traced = "C") -> Traced:
    return array(a, order="C" if order is None else order) if isinstance(a, Array) else a
