"""`random` and `uniform` of a default Generator, as element-wise arithmetic that fuses into whatever reads them.

A library call moves the generator past the draw, once and in its place among the program's effects. Each element
then jumps to its own position in the stream, by the tables of `runtime.pcg64`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeGuard

import numpy as np

from jitcore.ir import ops
from jitcore.ir.graph import producer
from jitcore.ir.types import F64, OBJECT, scalar_type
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

U64 = scalar_type(np.uint64)

_BLOCK = 1024  # numbers, about: their distances stay in the first-level cache
_SHORT_ROW = 64
_FEWEST = 4096  # NumPy makes fewer numbers than this in less time than it takes to reserve them
_LOW_HALF = 2**32 - 1


def fused_draw(rng: Opaque, name: str, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Array | None:
    """The result of a Generator's method, or None where that is left to NumPy."""
    parameters = {"random": ("size", "dtype"), "uniform": ("low", "high", "size")}.get(name, ())
    if (given := by_name(parameters, args, keywords)) is None:
        return None
    size, dtype = given.get("size"), given.get("dtype", float)
    sizes, low, high = size if isinstance(size, tuple | list) else [size], given.get("low", 0.0), given.get("high", 1.0)
    if not (sizes and all(map(is_count, sizes)) and _is_real(low) and _is_real(high)):
        return None
    if not (is_static(dtype) and dtype in (float, np.float64, "float64") and _is_pcg64(rng) and _numpy_agrees()):
        return None
    scale = _scaling(low, high) if name == "uniform" else lambda unit: unit
    shape = arrays.as_shape(sizes)
    if _is_few(product(shape)):
        return None
    unit = _reserve(rng, shape)
    return arrays.generate(F64.dtype, shape, lambda *index: scale(unit(*index)))


def is_count(x: Traced) -> TypeGuard[Integer]:
    return is_integer(x) and class_of(x) is not bool


def _is_real(x: Traced) -> TypeGuard[Number]:
    return is_number(x) and arrays.dtype_of(x).kind != "c"


def _is_few(count: Value) -> bool:
    """Going by this call. It needs no guard, since the numbers are the same either way."""
    inputs = current().inputs
    if inputs.sizes.speculates:
        count = count.substitute({x: const(inputs.examples[x]) for x in count.variables() if x in inputs.examples})
    return (known := static(count)) is not None and known < _FEWEST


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
    extents = [(const(4), None), (const(4), const(pcg64.BLOCKS)), (const(2), const(rows * row))]
    sections, blocks, steps = (
        result.array(guards.Item(python_calls.RESULT, k), U64.dtype, table, (0, 1), packed=True, readonly=True)
        for k, table in enumerate(extents)
    )
    template = boxer.apply(pcg64.reserve, rng, rows * row, *(number(n, int) for n in shape))
    result.emit(boxer, template, "advance", outside=True)

    def element(*index: Value) -> Value:
        block, step = divide(dot(index[: len(leading)], dense(F64, leading).strides), rows)
        section, block = divide(block, pcg64.BLOCKS)
        state, difference = _entry(sections, section)
        distance, scale = _entry(blocks, block)
        state, difference = _multiply_add(distance, difference, state), _multiply_add(scale, difference, _NOTHING)
        (distance,) = _entry(steps, step * row + index[-1] if row > 1 else step)
        return _output(_multiply_add(distance, difference, state))

    def divide(x: Value, divisor: int) -> tuple[Value, Value]:
        return b.apply("floor_divide", x, divisor), b.apply("remainder", x, divisor)

    return element


# 128-bit arithmetic


class _Wide(NamedTuple):
    low: Value
    high: Value


_NOTHING = _Wide(const(0, U64), const(0, U64))


def _entry(table: Array, column: Value) -> list[_Wide]:
    words = [arrays.load(table, [k, column]) for k in range(static(table.extents[0]) or 0)]
    return list(map(_Wide, words[::2], words[1::2]))


def _multiply_add(x: _Wide, y: _Wide, z: _Wide) -> _Wide:
    """`x*y + z`. Words multiply by halves, as vector units do. No sum for the low word overflows."""
    b = builder()

    def halves(word: Value) -> tuple[Value, Value]:
        return b.apply("bitwise_and", word, _LOW_HALF), b.apply("right_shift", word, 32)

    def plus_product(left: Value, right: Value, *others: Value) -> Value:
        return functools.reduce(functools.partial(b.apply, "add"), others, b.apply("multiply", left, right))

    (x0, x1), (x2, x3), (y0, y1), (y2, y3), (z0, z1) = map(halves, (*x, *y, z.low))
    first, carry = halves(plus_product(x0, y0, z0))
    partial, overflow = halves(plus_product(x1, y0, z1, carry))
    second = plus_product(x0, y1, partial)
    third = plus_product(x0, y2, plus_product(x1, y1, plus_product(x2, y0, overflow, halves(second)[1], z.high)))
    fourth = plus_product(x0, y3, plus_product(x1, y2, plus_product(x2, y1, plus_product(x3, y0))))
    high = b.apply("add", b.apply("left_shift", fourth, 32), third)
    return _Wide(b.apply("bitwise_or", b.apply("left_shift", second, 32), first), high)


def _output(state: _Wide) -> Value:
    """PCG64's word for a state, and NumPy's double for that word: its top 53 bits, as a fraction."""
    b = builder()
    mixed, turn = b.apply("bitwise_xor", *state), b.apply("right_shift", state.high, 58)
    back = b.apply("bitwise_and", b.apply("negative", turn), 63)
    word = b.apply("bitwise_or", b.apply("right_shift", mixed, turn), b.apply("left_shift", mixed, back))
    return b.apply("multiply", b.cast(b.apply("bitwise_and", word, 2**64 - 2**11), F64), 2.0**-64)
