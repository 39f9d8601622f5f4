"""Other ways to reach an array's elements: by flat position, as Python numbers, and as another dtype."""

from __future__ import annotations

import inspect
from collections.abc import Callable

import numpy as np

from jitcore.ir.types import ArrayType
from jitcore.ir.values import ONE, TRUE, is_dense
from jitcore.trace import numbers
from jitcore.trace.control import iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import evaluate, fail, require, require_machine_number
from jitcore.trace.core.registry import array_attribute, implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Accessor
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import (
    PYTHON_NUMBERS,
    Array,
    Number,
    Operand,
    Traced,
    as_number,
    element_type,
    is_integer,
    number,
    value_of,
)
from jitcore.trace.numpy.core import arrays, memory_order, subscripts
from jitcore.trace.numpy.core.index_helpers import either
from jitcore.trace.numpy.creation import ranges
from jitcore.trace.numpy.indexing import take_put
from jitcore.trace.numpy.shape import reshape


def _in_c_order(x: Array) -> iteration.Indexed:
    source, locate = take_put.by_position(x)
    return iteration.Indexed(arrays.size_of(x), lambda i: number(arrays.load(source, locate(i))))


def _flat_positions(x: Array, key: Traced) -> Operand:
    if isinstance(key, Array) and key.dtype.kind == "b" and key.ndim == 1:
        # What a mask of another length does depends on NumPy's version.
        fits = builder().apply("equal", key.extents[0], arrays.size_of(x))
        require_machine_number(fits, "a mask for `flat` has another length than the array")
        return ranges.arange(x.size)[key]
    is_plain = isinstance(key, slice) or (isinstance(key, Array) and key.dtype.kind in "iu")
    if not is_plain and (not is_integer(key) or arrays.dtype_of(key).kind == "b"):
        raise Unsupported("this kind of index into `flat`")
    return ranges.arange(x.size)[key]


def _flat_array(x: Array) -> Array:
    """A view where that can be. Otherwise NumPy gives a copy that cannot be written."""
    if memory_order.is_contiguous(x, range(x.ndim)) != TRUE:
        raise Unsupported("making an array of `flat`, where that needs a copy", "use `ravel`")
    return arrays.asarray(abstract.call_array_method("ravel", x))


@array_attribute("flat")
def _flat(a: Traced) -> Accessor:
    x = arrays.asarray(a)
    (source, locate), items = take_put.by_position(x), iteration.Iterator(np.flatiter, _in_c_order(x))

    def get(key: Traced) -> Traced:
        positions = _flat_positions(x, key)
        read = arrays.reader(positions, shape := arrays.extents_of(positions))
        return arrays.result(x.dtype, shape, lambda *at: arrays.load(source, locate(read(*at))))

    def put(key: Traced, value: Traced) -> None:
        arrays.require_writeable(x, "underlying array")
        if isinstance(key, Array) and (key.dtype.kind != "b" or x.dtype.kind == "b"):  # it might write its own mask
            raise Unsupported("assigning to `flat` at an array of indices", "use np.put")
        positions = _flat_positions(x, key)
        if isinstance(positions, Array):
            take_put.put_cyclically(x, positions, value)
        else:
            source[tuple(number(i, int) for i in locate(value_of(positions)))] = value

    methods: dict[str, Callable[..., Traced]] = {
        "__getitem__": get,
        "__setitem__": put,
        "__iter__": lambda: items,
        "__len__": lambda: x.size,
        "__array__": lambda: _flat_array(x),
        "copy": lambda: arrays.copy(reshape.flattened(x)),
    }
    return Accessor(np.flatiter, {name: Intrinsic(name, method, plain=True) for name, method in methods.items()})


@array_attribute("flags")
def _flags(a: Traced) -> Accessor:
    x = memory_order.reveal(arrays.asarray(a))
    known: dict[str, Number] = {
        "c_contiguous": number(memory_order.is_contiguous(x, range(x.ndim)), bool),
        "f_contiguous": number(memory_order.is_contiguous(x, range(x.ndim)[::-1]), bool),
        "writeable": x is a and not x.readonly,
        "aligned": True,
    }
    known |= {"contiguous": known["c_contiguous"], "fortran": known["f_contiguous"]}

    def get(key: Traced) -> Traced:
        evaluate(np.empty(0).flags.__getitem__, key := static_value(key, "the name of a flag"))
        for name, value in known.items():
            if key in (name.upper(), name[0].upper()):
                return value
        raise Unsupported(f"the flag {key!r}")

    return Accessor(type(np.empty(0).flags), {**known, "__getitem__": Intrinsic("flags", get)})


# As Python numbers


def _as_python(x: Traced) -> Number:
    value = value_of(as_number(x))
    cls: type = type(value.scalar.dtype.type(0).item())
    return number(numbers.to_int(value) if cls is int else builder().cast(value, PYTHON_NUMBERS[cls]), cls)


@implements(method="item")
def _item(a: Traced, *args: Traced) -> Number:
    if not isinstance(a, Array) and not args:
        return _as_python(a)
    x, index = arrays.asarray(a), args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
    if not index:
        message = "can only convert an array of size 1 to a Python scalar"
        require(builder().apply("equal", arrays.size_of(x), 1), ValueError, message)
        return _as_python(arrays.only_element(x))
    if len(index) not in (1, x.ndim):
        fail(ValueError, "incorrect number of indices for array")
    at = tuple(number(arrays.as_index(i), int) for i in index)
    return _as_python(x[at] if len(at) == x.ndim else take_put.take(x, at[0]))


@implements(method="tolist")
def _tolist(a: Traced) -> Traced:
    x = arrays.operand(a)
    if not isinstance(x, Array):
        return _as_python(x)
    return abstract.to_list(iteration.Indexed(x.extents[0], lambda i: _tolist(subscripts.along_first_axis(x, i))))


# As another dtype


@implements(method="view")
def _view(a: Traced, dtype: Traced = None, type: Traced = np.ndarray) -> Operand:
    b, x = builder(), arrays.asarray(a)
    dtype = None if dtype is np.ndarray and x is a else dtype
    if type is not np.ndarray or (inspect.isclass(dtype) and issubclass(dtype, np.ndarray)):
        raise Unsupported("a view as another class of array")
    element = element_type(arrays.as_dtype(dtype, x.dtype))
    old, new = x.dtype.itemsize, element.dtype.itemsize
    if element is x.type.element:
        return x.viewed(x.value) if x is a else as_number(a)
    is_aligned = element.dtype.alignment <= x.dtype.alignment and (new <= old or is_dense(x.type, range(x.ndim)))
    if element.kind == "b" or not is_aligned or (x.ndim == 0 and old != new):
        raise Unsupported(f"a view of {x.dtype} as {element.dtype}")
    shape, strides = list(x.extents), list(x.type.strides)
    if old != new:
        memory_order.reveal(x)
        runs = either(b.apply("equal", strides[-1], 1), b.apply("equal", shape[-1], 1), value_of(x.size == 0))
        require(runs, ValueError, "To change to a dtype of a different size, the last axis must be contiguous")
        divides = b.apply("equal", b.apply("remainder", shape[-1] * old, new), 0)
        require(divides, ValueError, "When changing to a larger dtype, its size must be a divisor of the last axis")
        shape[-1] = b.apply("floor_divide", shape[-1] * old, new)
        strides = [*(b.apply("floor_divide", stride * old, new) for stride in strides[:-1]), ONE]
    result = reshape.reinterpreted(x, ArrayType(element, tuple(shape), tuple(strides), x.type.order))
    return result if x is a else arrays.only_element(result)
