"""The attributes of arrays, and the queries that depend on types alone."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import I64, ArrayType, scalar_type
from jitcore.ir.values import ONE, ZERO, const, product
from jitcore.trace.core.callables import LocalFunction, OuterFunction
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.registry import array_attribute, implements
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Int, Operand, Traced, class_of, is_number, is_static, number, value_of
from jitcore.trace.numpy.core import arrays, memory_order

array_attribute("dtype")(lambda a: arrays.dtype_of(a))
array_attribute("itemsize")(lambda a: arrays.dtype_of(a).itemsize)
array_attribute("nbytes")(lambda a: number(product(arrays.extents_of(a)) * arrays.dtype_of(a).itemsize, int))
array_attribute("device")(lambda a: "cpu")
implements(np.shape)(array_attribute("shape")(lambda a: arrays.asarray(a).shape))
implements(np.ndim)(array_attribute("ndim")(lambda a: arrays.asarray(a).ndim))


@array_attribute("size")
@implements(np.size)
def _size(a: Traced, axis: Traced = None) -> Int:
    x = arrays.asarray(a)
    return number(product(x.extents[k] for k in arrays.as_axes(axis, x.ndim)), int)


@array_attribute("strides")
def _strides(a: Traced) -> tuple[Int, ...]:
    x = memory_order.reveal(arrays.asarray(a))
    return tuple(number(stride * x.dtype.itemsize, int) for stride in x.type.strides)


def _part(name: str, val: Traced) -> Operand:
    b, imaginary = builder(), name == "imag"
    if is_number(val):
        value, cls = value_of(val), class_of(val)
        if value.scalar.kind == "c":
            return number(b.pure(ops.IMAG if imaginary else ops.REAL, value), float if cls is complex else None)
        return cls(0).real if imaginary else number(b.cast(value, I64), int) if cls is bool else val
    x = arrays.asarray(val)
    if x.dtype.kind != "c":
        if not imaginary:
            return x
        order = memory_order.as_order("A", x.ndim, x)
        return Array(
            arrays.generate(x.dtype, x.extents, lambda *_: const(0, x.type.element), order).value, readonly=True
        )
    strides = (*(stride * 2 for stride in x.type.strides), ONE)
    type = ArrayType(scalar_type(np.finfo(x.dtype).dtype), (*x.extents, const(2)), strides, (*x.type.order, x.ndim))
    pairs = x.viewed(b.emit(ops.REINTERPRET, [x.value], [type], parts=True).result)
    return arrays.view(pairs, x.extents, lambda *at: [*at, ONE if imaginary else ZERO], x.type.order)


real = implements(np.real)(array_attribute("real")(functools.partial(_part, "real")))
imag = implements(np.imag)(array_attribute("imag")(functools.partial(_part, "imag")))


def _sample(x: Traced) -> object:
    """A real value with the same class, dtype and rank."""
    if is_static(x):
        return x
    if isinstance(x, Array):
        return np.zeros([1] * x.ndim, x.dtype)
    if isinstance(x, tuple | list):
        return type(x)(map(_sample, x))
    if isinstance(x, OuterFunction | LocalFunction):
        return _sample
    return class_of(x)(0) if is_number(x) else static_value(x, "an object")


def _ask(function: Callable[..., object], *args: Traced, **keywords: Traced) -> Traced:
    return arrays.adopt(evaluate(function, *map(_sample, args), **{name: _sample(x) for name, x in keywords.items()}))


for _query in (
    np.can_cast,
    np.common_type,
    np.iscomplexobj,
    np.isdtype,
    np.isrealobj,
    np.isscalar,
    np.issubdtype,
    np.iterable,
    np.promote_types,
    np.result_type,
):
    implements(_query)(functools.partial(_ask, _query))
