"""Draws that take a word or half a word for each number, as element-wise arithmetic that fuses into its readers.

A library call moves the generator past the draw, once and in its place among the program's effects. Each element
then jumps to its own position in the stream, by the tables of `runtime.random.pcg64`.
"""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir.terms import Term
from jitcore.ir.types import F64
from jitcore.ir.values import TRUE, Value, dense, dot, product, static
from jitcore.runtime.calling import guards
from jitcore.runtime.random import pcg64
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.core.context import builder
from jitcore.trace.core.values import Array, Opaque, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.random import attempts
from jitcore.trace.numpy.random.arguments import is_few
from jitcore.trace.numpy.random.distributions import U32, U64, Distribution
from jitcore.trace.numpy.random.pcg64_words import Words, fraction

FEWEST = 4096  # NumPy makes fewer numbers than this in less time than it takes to reserve them
_FEWEST_HALVES = 12_288  # which are cheaper for NumPy, but not for us

_BLOCK = 1024  # numbers, about: their distances stay in the first-level cache
_SHORT_ROW = 64


def can_fuse(distribution: Distribution) -> bool:
    """With narrower units, each word would be computed too many times."""
    return distribution.takes_one_unit and distribution.unit in (U32, U64) and distribution.is_valid == TRUE


def draw(rng: Opaque, distribution: Distribution, shape: Sequence[Value]) -> Array | None:
    if distribution.unit is U32 and is_few(product(shape), _FEWEST_HALVES):
        return None
    unit_at, largest = _reserve(rng, shape, by_halves=distribution.unit is U32), distribution.largest

    def element(*index: Value) -> Value:
        unit = unit_at(*index)
        standard = fraction(unit) if largest is None else attempts.Lemire(largest).quickly(unit)[0]
        return distribution.finish(Term(builder(), standard)).value

    return arrays.generate(distribution.result.dtype, shape, element)


def _reserve(rng: Opaque, shape: Sequence[Value], *, by_halves: bool) -> arrays.Element:
    """Advance the generator, and return how to compute each of the units that it passed."""
    b = builder()
    # A block holds whole rows where they are short, so that a row which is unrolled lies in one block.
    row = width if len(shape) > 1 and 0 < (width := static(shape[-1]) or 0) <= _SHORT_ROW else 1
    leading = shape[:-1] if row > 1 else shape
    rows = _BLOCK >> (row - 1).bit_length()
    boxer, result = boxing.Boxer(), python_calls.Result()
    words = Words(result, rows * row)
    spare = Term(b, result.number(guards.Item(python_calls.RESULT, 3), int).value) if by_halves else None
    reserve = pcg64.reserve_halves if by_halves else pcg64.reserve
    result.emit(boxer, boxer.apply(reserve, rng, rows * row, *(number(n, int) for n in shape)), "advance", outside=True)

    def unit_at(*index: Value) -> Value:
        block, step = divide(dot(index[: len(leading)], dense(F64, leading).strides), rows)
        step = step * row + index[-1] if row > 1 else step
        word = Term(b, words.block(*divide(block, pcg64.BLOCKS))(step))
        if spare is None:
            return word.value
        is_odd = (Term(b, step) & 1).not_equal(0)
        half = is_odd.logical_xor(spare >= 0).select(word.right_shift(32), word).cast(U32)
        is_first = Term(b, dot(index, dense(F64, shape).strides)).equal(0)
        return (is_first & (spare >= 0)).select(spare.cast(U32), half).value

    def divide(x: Value, divisor: int) -> tuple[Value, Value]:
        return b.apply("floor_divide", x, divisor), b.apply("remainder", x, divisor)

    return unit_at
