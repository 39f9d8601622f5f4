"""The words of a PCG64 at any position, from the tables of `runtime.random.pcg64`, in arithmetic that vectorises."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitcore.ir.types import scalar_type
from jitcore.ir.values import Value, const, static
from jitcore.runtime.calling import guards
from jitcore.runtime.random import pcg64
from jitcore.trace.boundary import python_calls
from jitcore.trace.core.context import builder
from jitcore.trace.core.values import Array
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.random.distributions import U64

_LOW_HALF = 2**32 - 1


class Words:
    """The first three items of a call's result. `width` words can be reached from the start of each block."""

    def __init__(self, result: python_calls.Result, width: int) -> None:
        extents = [(const(4), None), (const(4), const(pcg64.BLOCKS)), (const(2), const(width))]
        self._sections, self._blocks, self._steps = (
            result.array(guards.Item(python_calls.RESULT, k), U64.dtype, table, (0, 1), packed=True, readonly=True)
            for k, table in enumerate(extents)
        )

    def block(self, section: Value, block: Value) -> Callable[[Value], Value]:
        """From a position in this block of this section to the word there."""
        state, difference = _entry(self._sections, section)
        distance, scale = _entry(self._blocks, block)
        state, difference = _multiply_add(distance, difference, state), _multiply_add(scale, difference, _NOTHING)
        return lambda step: _output(_multiply_add(_entry(self._steps, step)[0], difference, state))


def fraction(word: Value) -> Value:
    """NumPy's float in [0, 1) for a word or half a word: its top bits."""
    b, bits = builder(), 8 * word.scalar.dtype.itemsize
    type = scalar_type(f"f{bits // 8}")
    top = b.apply("bitwise_and", word, 2**bits - 2 ** (bits - 1 - np.finfo(type.dtype).nmant))
    return b.apply("multiply", b.cast(top, type), 2.0**-bits)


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
    """PCG64's word for a state."""
    b = builder()
    mixed, turn = b.apply("bitwise_xor", *state), b.apply("right_shift", state.high, 58)
    back = b.apply("bitwise_and", b.apply("negative", turn), 63)
    return b.apply("bitwise_or", b.apply("right_shift", mixed, turn), b.apply("left_shift", mixed, back))
