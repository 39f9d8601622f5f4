"""Ways for parallel iterations to write to the same elements, with a result that does not depend on their timing.

Each way takes a few runs over the loop. `steps` stand for the write in those runs, and `finish` follows the last.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from jitcore.ir.builder import Builder
from jitcore.ir.combiners import COMBINERS
from jitcore.ir.ops import gpu
from jitcore.ir.terms import Term
from jitcore.ir.types import F64, I64, ScalarType
from jitcore.ir.values import ZERO, Value, Var, const, dense, product
from jitcore.passes.gpu.mapping._launches import quotient

Step = Callable[[Value, Sequence[Value], Value], object]  # takes the iteration's number, the index and the value

_MAX_COPIES, _SPREAD = 64, 1 << 16  # of a small table, and the elements over which they spread the atomics
_LIMB = 2.0**31
_SIGNIFICAND = 2.0**53
MAX_ADDENDS = 1 << 31  # that the limbs have room for


class Resolution:
    steps: Sequence[Step]

    def __init__(self, b: Builder, target: Value) -> None:
        self.b, self.target, self.shape = b, target, target.array.shape

    def atomic(self, combine: str, value: Value, table: Value, index: Sequence[Value]) -> None:
        self.b.emit(gpu.ATOMIC, [value, table, *index], combine=combine)

    def finish(self) -> None:
        pass


class LastWins(Resolution):
    """Plain stores. The iterations first agree on which is the last to write each element."""

    def __init__(self, b: Builder, target: Value) -> None:
        super().__init__(b, target)
        self.last = b.alloc(dense(I64, self.shape))
        self.steps = self.reset, self.claim, self.write

    def reset(self, number: Value, index: Sequence[Value], value: Value) -> None:
        self.b.store(ZERO, self.last, index)

    def claim(self, number: Value, index: Sequence[Value], value: Value) -> None:
        self.atomic("maximum", number, self.last, index)

    def write(self, number: Value, index: Sequence[Value], value: Value) -> None:
        b = self.b
        b.branch(b.apply("equal", b.load(self.last, index), number), lambda: b.store(value, self.target, index))


class _Accumulation(Resolution):
    """Atomics on one address are serialised, so the iterations use several copies of a small table."""

    def __init__(self, b: Builder, target: Value, combine: str) -> None:
        super().__init__(b, target)
        self.combine, self.element = combine, target.array.element
        self.copies = b.clamp(quotient(b, const(_SPREAD), product(self.shape)), 1, _MAX_COPIES)

    def tables(self, *initial: Value) -> list[Var]:
        b, extents = self.b, [self.copies, *self.shape]
        made = [b.alloc(dense(value.scalar, extents)) for value in initial]

        def fill(*index: Value) -> None:
            for value, table in zip(initial, made, strict=True):
                b.store(value, table, index)

        b.nest(extents, fill)
        return made

    def place(self, number: Value, index: Sequence[Value]) -> list[Value]:
        return [number - quotient(self.b, number, self.copies) * self.copies, *index]

    def gather(self, identity: Value, part: Callable[[Sequence[Value]], Value]) -> None:
        """Combine each element of the target with its `part` in each copy."""
        b = self.b

        def update(*index: Value) -> None:
            def step(copy: Value, total: Value) -> list[Value]:
                return [b.apply(self.combine, total, part([copy, *index]))]

            (total,) = b.serial(0, self.copies, step, [identity])
            old = b.cast(b.load(self.target, index), total.scalar)
            b.store(b.cast(b.apply(self.combine, old, total), self.element), self.target, index)

        b.nest(self.shape, update)


class IntegerTotals(_Accumulation):
    def __init__(self, b: Builder, target: Value, combine: str) -> None:
        super().__init__(b, target, combine)
        self.wide: ScalarType = self.element if self.element.dtype.itemsize >= 4 else I64  # as atomics need
        self.identity = b.cast(COMBINERS[combine].identity(self.element)[0], self.wide)
        (self.totals,) = self.tables(self.identity)
        self.steps = (self.update,)

    def update(self, number: Value, index: Sequence[Value], value: Value) -> None:
        self.atomic(self.combine, self.b.cast(value, self.wide), self.totals, self.place(number, index))

    def finish(self) -> None:
        self.gather(self.identity, lambda place: self.b.load(self.totals, place))


class FloatExtrema(_Accumulation):
    """Compares integers that are ordered as the floats are. A NaN gets the extreme one, which reads back as a NaN."""

    def __init__(self, b: Builder, target: Value, combine: str) -> None:
        super().__init__(b, target, combine)
        self.identity = const(-math.inf if combine == "maximum" else math.inf, F64)
        (self.keys,) = self.tables(self.key(self.identity))
        self.steps = (self.update,)

    def key(self, value: Value) -> Value:
        x = Term(self.b, value).cast(F64)
        winner = const(2**63 - 1 if self.combine == "maximum" else -(2**63))
        return self.b.select(x.isnan().value, winner, _mirror_negatives(x.bitcast(I64)).value)

    def update(self, number: Value, index: Sequence[Value], value: Value) -> None:
        self.atomic(self.combine, self.key(value), self.keys, self.place(number, index))

    def extremum(self, place: Sequence[Value]) -> Value:
        return _mirror_negatives(Term(self.b, self.b.load(self.keys, place))).bitcast(F64).value

    def finish(self) -> None:
        self.gather(self.identity, self.extremum)


def _mirror_negatives(bits: Term) -> Term:
    """Turns a sign and a magnitude into two's complement, or back, but keeps -0 below 0."""
    return (bits < 0).select(bits.bitwise_xor(2**63 - 1), bits)


class FloatSums(_Accumulation):
    """Sums in fixed point, where order does not matter: two limbs hold 62 bits, down from the largest addend.

    Where that one is infinite, the limbs count the infinities of either sign instead.
    """

    def __init__(self, b: Builder, target: Value) -> None:
        super().__init__(b, target, "add")
        self.largest, *self.limbs = self.tables(const(0, F64), ZERO, ZERO)
        self.steps = self.measure, self.add

    def measure(self, number: Value, index: Sequence[Value], value: Value) -> None:
        """The largest stays zero only if every addend is -0.0, and then so is the sum."""
        b, addend = self.b, self.b.cast(value, F64)
        least = b.select(b.apply("signbit", addend), const(0, F64), math.ulp(0.0))
        magnitude = b.select(b.apply("equal", addend, 0.0), least, b.apply("fabs", addend))
        self.atomic("maximum", magnitude, self.largest, self.place(number, index))

    def unit(self, largest: Value) -> Value:
        """A power of two, of which no addend is more than 2**53."""
        b = self.b
        return b.apply("maximum", b.apply("subtract", largest, b.apply("nextafter", largest, 0.0)), math.ulp(0.0))

    def add(self, number: Value, index: Sequence[Value], value: Value) -> None:
        b, place, addend = self.b, self.place(number, index), self.b.cast(value, F64)
        largest = b.load(self.largest, place)
        scaled = b.apply("multiply", b.apply("divide", addend, self.unit(largest)), _LIMB / _SIGNIFICAND)
        high = b.apply("trunc", scaled)
        low = b.apply("rint", b.apply("multiply", b.apply("subtract", scaled, high), _LIMB))
        for limb, digits, infinity in zip(self.limbs, (high, low), (math.inf, -math.inf), strict=True):
            count = b.cast(b.apply("equal", addend, infinity), F64)
            self.atomic("add", b.cast(b.select(b.apply("isfinite", largest), digits, count), I64), limb, place)

    def total(self, place: Sequence[Value]) -> Value:
        b = self.b
        largest, (high, low) = b.load(self.largest, place), (b.cast(b.load(x, place), F64) for x in self.limbs)
        units = b.apply("multiply", b.apply("add", high, b.apply("divide", low, _LIMB)), _SIGNIFICAND / _LIMB)
        above, below = (b.select(b.apply("greater", count, 0.0), largest, 0.0) for count in (high, low))
        beyond = b.select(b.apply("isnan", largest), largest, b.apply("subtract", above, below))
        finite = b.select(
            b.apply("equal", largest, 0.0), const(-0.0, F64), b.apply("multiply", units, self.unit(largest))
        )
        return b.select(b.apply("isfinite", largest), finite, beyond)

    def finish(self) -> None:
        self.gather(const(-0.0, F64), self.total)  # unlike 0.0, adding that changes nothing
