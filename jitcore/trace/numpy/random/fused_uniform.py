"""`random` and `uniform` of a default Generator, as element-wise arithmetic that fuses into whatever reads them.

A library call moves the generator past the draw, once and in its place among the program's effects. Each element
then jumps to its own position in the stream, by the tables of `runtime.random.pcg64`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeGuard

import numpy as np

from jitcore.ir import ops
from jitcore.ir.graph import producer
from jitcore.ir.types import F64, OBJECT
from jitcore.ir.values import Value, const, dense, dot, product, static
from jitcore.runtime.calling import guards
from jitcore.runtime.random import pcg64
from jitcore.runtime.random.distributions import by_name
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.core.context import builder, current, require
from jitcore.trace.core.values import (
    Array,
    Integer,
    Number,
    Opaque,
    Traced,
    class_of,
    is_integer,
    is_number,
    is_static,
    number,
)
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.random.stream import Stream, fraction

_BLOCK = 1024  # numbers, about: their distances stay in the first-level cache
_SHORT_ROW = 64
_FEWEST = 4096  # NumPy makes fewer numbers than this in less time than it takes to reserve them


def fused_draw(rng: Opaque, name: str, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Array | None:
    """The result of a Generator's method, or None where that is left to NumPy."""
    parameters = {"random": ("size", "dtype"), "uniform": ("low", "high", "size")}.get(name, ())
    if (given := by_name(parameters, args, keywords)) is None:
        return None
    dtype, low, high = given.get("dtype", float), given.get("low", 0.0), given.get("high", 1.0)
    if not (is_real(low) and is_real(high) and is_static(dtype) and dtype in (float, np.float64, "float64")):
        return None
    if (shape := large_shape(rng, given.get("size"), _FEWEST)) is None:
        return None
    scale = _scaling(low, high) if name == "uniform" else lambda unit: unit
    unit = _reserve(rng, shape)
    return arrays.generate(F64.dtype, shape, lambda *index: scale(unit(*index)))


def large_shape(rng: Opaque, size: Traced, fewest: int) -> list[Value] | None:
    """The shape of a draw, if it is worth compiling and comes from a generator whose stream can be computed."""
    return shape_to_compile(size, fewest) if _is_pcg64(rng) else None


def shape_to_compile(size: Traced, fewest: int) -> list[Value] | None:
    if current().differentiating and current().loop_depth:  # a derivative logs the draws of a loop, call by call
        return None
    sizes = size if isinstance(size, tuple | list) else [size]
    if not (sizes and all(map(is_count, sizes)) and _numpy_agrees()):
        return None
    shape = arrays.as_shape(sizes)
    return None if is_few(product(shape), fewest) else shape


def is_count(x: Traced) -> TypeGuard[Integer]:
    return is_integer(x) and class_of(x) is not bool


def is_real(x: Traced) -> TypeGuard[Number]:
    return is_number(x) and arrays.dtype_of(x).kind != "c"


def is_few(count: Value, fewest: int) -> bool:
    """Going by this call. It needs no guard, where the results are the same either way."""
    inputs = current().inputs
    if inputs.sizes.speculates:
        count = count.substitute({x: const(inputs.examples[x]) for x in count.variables() if x in inputs.examples})
    return (known := static(count)) is not None and known < fewest


def _is_pcg64(rng: Opaque) -> bool:
    if rng.cls is not np.random.Generator:
        return False
    if made := producer(rng.value, ops.CALL):  # `default_rng` passes on a generator, and makes a PCG64 of any seed
        return made.attrs["name"] == "default_rng" and all(x.type is not OBJECT for x in made.operands)
    inputs = current().inputs
    if (path := inputs.path_of(rng)) is None:
        return False
    cls = type(inputs.examples[rng.value.variables()[0]].bit_generator)
    inputs.guard(guards.TypeIs(guards.Attribute(path, "bit_generator"), cls))
    return cls is np.random.PCG64


@functools.cache
def _numpy_agrees() -> bool:
    """NumPy reserves the right to change how a Generator draws, and its C compiler may fuse `low + width*u`."""
    words, (low, high) = np.random.PCG64(0).random_raw(64), (-0.7, 2.3)
    unit = (words >> 11) * 2.0**-53
    return np.array_equal(unit, np.random.default_rng(0).random(64)) and np.array_equal(
        low + (high - low) * unit, np.random.default_rng(0).uniform(low, high, 64)
    )


def _scaling(low: Number, high: Number) -> Callable[[Value], Value]:
    b, start = builder(), arrays.convert(low, F64)
    width = b.apply("subtract", arrays.convert(high, F64), start)
    require(b.apply("isfinite", width), OverflowError, "high - low range exceeds valid bounds")
    require(b.apply("logical_not", b.apply("signbit", width)), ValueError, "high - low < 0")
    return lambda unit: b.apply("add", start, b.apply("multiply", width, unit))


def _reserve(rng: Opaque, shape: Sequence[Value]) -> arrays.Element:
    """Advance the generator, and return how to compute each of the numbers in [0, 1) that it passed."""
    b = builder()
    # A block holds whole rows where they are short, so that a row which is unrolled lies in one block.
    row = width if len(shape) > 1 and 0 < (width := static(shape[-1]) or 0) <= _SHORT_ROW else 1
    leading = shape[:-1] if row > 1 else shape
    rows = _BLOCK >> (row - 1).bit_length()
    boxer, result = boxing.Boxer(), python_calls.Result()
    stream = Stream(result, rows * row)
    template = boxer.apply(pcg64.reserve, rng, rows * row, *(number(n, int) for n in shape))
    result.emit(boxer, template, "advance", outside=True)

    def element(*index: Value) -> Value:
        block, step = divide(dot(index[: len(leading)], dense(F64, leading).strides), rows)
        return fraction(stream.block(*divide(block, pcg64.BLOCKS))(step * row + index[-1] if row > 1 else step))

    def divide(x: Value, divisor: int) -> tuple[Value, Value]:
        return b.apply("floor_divide", x, divisor), b.apply("remainder", x, divisor)

    return element
