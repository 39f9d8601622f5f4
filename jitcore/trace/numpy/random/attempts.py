"""How each distribution tries to make a number of the stream's next units, which are words or equal parts of them.

These are NumPy's algorithms: Lemire's for integers, and Marsaglia and Tsang's ziggurat.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import F64, I64
from jitcore.ir.values import FALSE, ONE, TRUE, Value, const
from jitcore.runtime.calling import guards
from jitcore.runtime.random.ziggurats import LAYERS, ZIGGURATS, ziggurat_tables
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.core.context import builder
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.random.distributions import U64
from jitcore.trace.numpy.random.pcg64_words import fraction

MOST_UNITS = 16  # that one attempt may read

_INVERSE_START = 0.2736612373297583  # of the normal distribution's tail
_TOO_CLOSE = 1e-14  # to call: our exponential, and our table of it, may be off in the last places


class Outcome(NamedTuple):
    number: Value
    is_accepted: Value
    units: Value  # that it took
    is_doubtful: Value = FALSE  # NumPy may decide otherwise, and must draw instead


Units = Callable[[Value | int], Value]  # by their distance from where the attempt starts


class Lemire:
    """An integer from 0 to `largest`, of one unit of its type: the top half of the unit's product with the count."""

    surplus = 0

    def __init__(self, largest: Term) -> None:
        self.largest, self.threshold = largest, (~largest).remainder(largest + 1)

    def quickly(self, unit: Value) -> tuple[Value, Value]:
        """A number, and whether it stands. The count itself may not fit the type."""
        x, largest = Term(builder(), unit), self.largest
        if x.type is U64:
            low = x * largest + x
            high = x.multiply_high(largest) + (low < x).cast(U64)
        else:
            product = x.cast(U64) * largest.cast(U64) + x.cast(U64)  # narrow factors make it one vector instruction
            low, high = product.cast(x.type), product.right_shift(8 * x.type.dtype.itemsize).cast(x.type)
        return high.value, (low >= self.threshold).value

    def slowly(self, unit: Units, number: Value) -> Sequence[Value]:
        """The fields of an `Outcome`, where the first unit's number does not stand."""
        return Outcome(number, FALSE, ONE)


class Ziggurat:
    """Most units give a number at once. `surplus` is a little above the further units that 1024 numbers take."""

    def __init__(self, name: str) -> None:
        self.shape, self.is_normal = ZIGGURATS[name], name != "exponential"
        self.surplus = 25 if self.is_normal else 37
        boxer, result, dtype = boxing.Boxer(), python_calls.Result(), np.dtype(self.shape.dtype)
        self.steps, self.bounds, self.heights = (
            result.array(guards.Item(python_calls.RESULT, k), kind, [const(n)], [0], packed=True, readonly=True)
            for k, (kind, n) in enumerate([(dtype, 2 * LAYERS), (I64.dtype, LAYERS), (dtype, LAYERS)])
        )
        result.emit(boxer, boxer.apply(ziggurat_tables, name), "tables")

    def _fields(self, unit: Value) -> tuple[Term, Term, Term]:
        """The layer, the layer with its sign, and the point."""
        word, shape = Term(builder(), unit), self.shape
        signed = word.right_shift(shape.layer_shift).cast(I64) & (LAYERS * (1 + self.is_normal) - 1)
        return signed & (LAYERS - 1), signed, word.right_shift(shape.point_shift).cast(I64) & (2**shape.point_bits - 1)

    def quickly(self, unit: Value) -> tuple[Value, Value]:
        layer, signed, point = self._fields(unit)
        x = point.cast(self.steps.type.element) * arrays.load(self.steps, [signed.value])
        return x.value, (point < arrays.load(self.bounds, [layer.value])).value

    def slowly(self, unit: Units, number: Value) -> Sequence[Value]:
        (layer, _, point), x = self._fields(unit(0)), Term(builder(), number)

        def tail() -> Outcome:
            if self.is_normal:
                return self._normal_tail(unit, point, x)
            return Outcome((_exponential(unit(1)) + self.shape.tail_start).value, TRUE, const(2))

        return x.b.branch(layer.equal(0).value, tail, lambda: self._wedge(unit, layer.value, x))

    def _wedge(self, unit: Units, layer: Value, x: Term) -> Outcome:
        top, bottom = (Term(x.b, arrays.load(self.heights, [k])) for k in (layer - 1, layer))
        height, wide = (rounded((top - bottom) * fraction(unit(1))) + bottom).cast(F64), x.cast(F64)
        density = (wide * -0.5 * wide if self.is_normal else -wide).exp()
        is_close = (height - density).absolute() < density * _TOO_CLOSE
        return Outcome(x.value, (height < density).value, const(2), is_close.value)

    def _normal_tail(self, unit: Units, point: Term, x: Term) -> Outcome:
        b, start = x.b, self.shape.tail_start

        def pair(taken: Value, *last: Value) -> list[Value]:
            excess, height = rounded(_exponential(unit(taken)) * _INVERSE_START), _exponential(unit(taken + 1))
            is_rejected = ~(height + height > excess * excess)
            has_room = b.apply("less", taken + 4, MOST_UNITS)
            return [taken + 2, (excess + start).value, is_rejected.value, (is_rejected & has_room).value]

        taken, size, is_cut_short = b.loop([ONE, x.value, FALSE], pair)
        number = (point & LAYERS).not_equal(0).select(-Term(b, size), size)
        return Outcome(number.value, TRUE, taken, is_cut_short)


Attempt = Lemire | Ziggurat  # making one may emit ops, which prepare for all its uses


def rounded(product: Term) -> Term:
    """For one that is not negative. It keeps `fastmath` from fusing it into a sum, which could change a decision."""
    return product.absolute()


def _exponential(unit: Value) -> Term:
    """By inversion, with the C library's logarithm as in NumPy."""
    return -(-Term(builder(), fraction(unit))).lanewise_log1p()
