"""Evenly spaced numbers."""

from __future__ import annotations

import math

import numpy as np

from jitcore.ir.types import F32, F64, I64, DType
from jitcore.ir.values import Value
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail, require
from jitcore.trace.core.registry import implements, run_handler
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import (
    Array,
    Number,
    Operand,
    Traced,
    as_number,
    element_type,
    is_integer,
    is_operand,
    is_python_number,
    number,
    value_of,
)
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import mostly
from jitcore.trace.numpy.core.options import as_flag
from jitcore.trace.numpy.elementwise import ufuncs


def _real_numbers(*values: Traced) -> list[Number]:
    numbers = [arrays.scalar(x) for x in values]
    if any(arrays.dtype_of(x).kind == "c" for x in numbers):
        raise Unsupported("a range whose bounds are not real numbers")
    return numbers


def _distance(start: Number, stop: Number) -> Number:
    return as_number(abstract.binary("sub", stop, start))


def count_steps(start: Number, stop: Number, step: Number) -> Value:
    """How many steps it takes to reach `stop`, worked out in the bounds' own types as NumPy does."""
    b = builder()
    if all(arrays.dtype_of(x).kind in "biu" for x in (start, stop, step)):
        error = ZeroDivisionError if all(map(is_python_number, (start, stop, step))) else ValueError
        require(value_of(step != 0), error, "the step of a range must not be zero")
        if arrays.result_type(start, stop) != I64.dtype and not all(map(is_python_number, (start, stop))):
            start, stop = 0, _distance(start, stop)  # it may wrap around
        bounds = (number(arrays.as_index(x), int) for x in (start, stop, step))
        return iteration.size(abstract.indexed(iteration.Range(*bounds)))
    ratio = b.cast(value_of(_distance(start, stop) / step), F64)
    underflowed = b.all(
        [b.apply("equal", ratio, 0), value_of(stop != start), b.apply("logical_not", b.apply("signbit", ratio))]
    )
    count = b.select(underflowed, 1, b.apply("ceil", ratio))
    require(b.apply("less", b.apply("absolute", count), 2.0**62), ValueError, "Maximum allowed size exceeded")
    return b.apply("maximum", b.cast(count, I64), 0)


@implements(np.arange)
def _arange(*args: Traced, **keywords: Traced) -> Array:
    if not args and "stop" not in keywords:
        fail(TypeError, "arange() requires stop to be specified.")
    return run_handler(arange, args, keywords)


def arange(start: Traced = None, stop: Traced = None, step: Traced = None, dtype: Traced = None) -> Array:
    if start is None or stop is None:
        start, stop = 0, stop if start is None else start
    b, (start, stop, step) = builder(), _real_numbers(start, stop, 1 if step is None else step)
    natural = np.result_type(np.intp, *map(arrays.natural_dtype, (start, stop, step)))
    type = element_type(arrays.as_dtype(dtype, natural))
    if type.kind in "bc":
        raise Unsupported(f"a range of {type.dtype}")
    n = arrays.as_extent(number(count_steps(start, stop, step), int))
    if type is I64 and natural == type.dtype:
        origin, stride = arrays.as_index(start), arrays.as_index(step)
        return arrays.generate(type.dtype, [n], lambda i: origin + stride * i)
    # NumPy rounds the first two elements to the dtype, and goes on by their difference.
    # An integer must fit only if it is used.
    following = start + (step if type.kind == "f" else step * number(b.apply("greater", n, 1), bool))
    first, second = arrays.convert(start, type), arrays.convert(following, type)
    working = F32 if type.name == "f16" else type
    origin = b.cast(first, working)
    stride = b.apply("subtract", b.cast(second, working), origin)

    def element(i: Value) -> Value:
        value = b.cast(b.apply("add", origin, b.apply("multiply", b.cast(i, working), stride)), type)
        if type.kind != "f":
            return value
        return mostly(b.apply("greater", i, 1), lambda: value, lambda: b.select(b.apply("equal", i, 0), first, second))

    return arrays.generate(type.dtype, [n], element)


@implements(np.linspace)
def linspace(
    start: Traced,
    stop: Traced,
    num: Traced = 50,
    endpoint: Traced = True,
    retstep: Traced = False,
    dtype: Traced = None,
) -> Traced:
    b, bounds, n = builder(), _real_numbers(start, stop), arrays.as_extent(num)
    type = element_type(arrays.result_type(*bounds, 0.0))
    first, last = (arrays.convert(x, type) for x in bounds)
    closed = as_flag(endpoint, "endpoint")
    intervals = n - 1 if closed else n
    delta, parts = b.apply("subtract", last, first), b.cast(b.apply("maximum", intervals, 1), type)
    step = b.apply("divide", delta, parts)

    def spaced(i: Value) -> Value:
        position = b.cast(i, type)
        (offset,) = b.branch(
            b.apply("equal", step, 0),  # it may have underflowed where the whole distance has not
            lambda: [b.apply("multiply", b.apply("divide", position, parts), delta)],
            lambda: [b.apply("multiply", position, step)],
        )
        return b.apply("add", offset, first)

    def element(i: Value) -> Value:
        value = spaced(i)
        return b.select(b.apply("equal", i, b.apply("maximum", intervals, 1)), last, value) if closed else value

    result = _converted(arrays.generate(type.dtype, [n], element), arrays.as_dtype(dtype, type.dtype))
    if not as_flag(retstep, "retstep"):
        return result
    return result, flow.branch(b.apply("greater", intervals, 0), lambda: number(step), lambda: math.nan)


def _converted(x: Array, dtype: DType) -> Array:
    return arrays.asarray(ufuncs.call_ufunc(np.floor, x) if dtype.kind in "iu" else x, dtype)


@implements(np.logspace)
def _logspace(
    start: Traced, stop: Traced, num: Traced = 50, endpoint: Traced = True, base: Traced = 10.0, dtype: Traced = None
) -> Array:
    (base,) = _real_numbers(base)
    powers = arrays.asarray(ufuncs.call_ufunc(np.power, base, linspace(start, stop, num, endpoint)))
    return arrays.asarray(powers, arrays.as_dtype(dtype, powers.dtype))


@implements(np.fft.fftfreq)
def _fftfreq(n: Traced, d: Traced = 1.0) -> Operand:
    b, count = builder(), arrays.as_extent(_transform_length(n))
    cycles = arrays.generate(I64.dtype, [count], lambda i: b.select(b.apply("less", i * 2, count), i, i - count))
    return cycles * _frequency_step(n, d)


@implements(np.fft.rfftfreq)
def _rfftfreq(n: Traced, d: Traced = 1.0) -> Operand:
    b, count = builder(), arrays.as_index(_transform_length(n))
    current().inputs.expect_size(count)
    return arange(number(b.apply("floor_divide", count, 2) + 1, int)) * _frequency_step(n, d)


def _frequency_step(n: Traced, d: Traced) -> Operand:
    if not is_operand(d):
        raise Unsupported("a sample spacing that is neither a number nor an array")
    return arrays.operand(abstract.binary("truediv", 1.0, abstract.binary("mul", n, d)))


def _transform_length(n: Traced) -> Traced:
    return n if is_integer(n) else fail(ValueError, "n should be an integer")
