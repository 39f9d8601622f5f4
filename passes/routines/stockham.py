"""Stockham's FFT on a tile of rows. It needs no reordering pass, and every pass runs along contiguous lanes."""

from __future__ import annotations

import cmath
import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.terms import Term
from jitcore.ir.types import F64, I64, ScalarType, scalar_type
from jitcore.ir.values import Value, const, static
from jitcore.passes.routines.lowering import Lowering

_U32 = scalar_type("uint32")
_RADICES = (4, 2, 3, 5, 7)
_PADDING = 80  # numbers after each plane, so that the planes do not compete for the same sets of the cache


class Pair(NamedTuple):
    """A complex number in parts, which no rule for infinities slows down."""

    real: Term
    imag: Term

    @staticmethod
    def of(x: Term, type: ScalarType) -> Pair:
        if x.type.kind != "c":
            return Pair(x.cast(type), x.cast(type).like(0))
        return Pair(*(Term(x.b, x.b.pure(part, x.value)).cast(type) for part in (ops.REAL, ops.IMAG)))

    @property
    def value(self) -> Value:
        return self.real.b.pure(ops.COMPLEX, self.real.value, self.imag.value)

    def plus(self, other: Pair) -> Pair:
        return Pair(self.real + other.real, self.imag + other.imag)

    def minus(self, other: Pair) -> Pair:
        return Pair(self.real - other.real, self.imag - other.imag)

    def times(self, other: Pair) -> Pair:
        (a, b), (c, d) = self, other
        return Pair(_fused(a, c, -(b * d)), _fused(a, d, b * c))

    def scaled(self, factor: float, onto: Pair | None = None) -> Pair:
        if onto is None:
            return self if factor == 1 else Pair(self.real * factor, self.imag * factor)
        return Pair(*(_fused(x, x.like(factor), y) for x, y in zip(self, onto, strict=True)))

    def conjugate(self) -> Pair:
        return Pair(self.real, -self.imag)

    def quarter_turned(self) -> Pair:
        """Times -i."""
        return Pair(self.imag, -self.real)


def _fused(x: Term, y: Term, z: Term) -> Term:
    return Term(x.b, x.b.pure(ops.MULTIPLY_ADD, x.value, y.value, z.value))


def root_of_unity(b: Builder, power: Value, n: int, type: ScalarType) -> Value:
    """exp(-2 pi i power / n). Whole quarter turns come off exactly, which leaves a small angle to be rounded."""
    quarters = Term(b, power).cast(F64) * 4
    whole = (quarters / n).rint()
    angle = (quarters - whole * n) * (math.pi / (2 * n))
    cosine, sine = angle.cos(), angle.sin()
    is_odd, is_half_way = whole.equal(1) | whole.equal(3), whole.equal(2) | whole.equal(3)
    parts = is_odd.select(-sine, cosine), is_odd.select(-cosine, -sine)
    return Pair(*(is_half_way.select(-x, x).cast(type) for x in parts)).value


def radices(n: int) -> Counter[int] | None:
    """How many passes of each radix make up this length, if any do."""
    found = Counter[int]()
    for radix in _RADICES:
        while n % radix == 0:
            found[radix], n = found[radix] + 1, n // radix
    return found if n == 1 else None


def _butterfly(x: Sequence[Pair]) -> list[Pair]:
    """The transform of a few numbers."""
    if (n := len(x)) == 2:
        return [x[0].plus(x[1]), x[0].minus(x[1])]
    if n == 4:
        (a, b), (c, d) = _butterfly(x[::2]), _butterfly(x[1::2])
        return [a.plus(c), b.plus(d.quarter_turned()), a.minus(c), b.minus(d.quarter_turned())]
    # An odd length: terms that mirror each other share their cosine, and their sine but for its sign.
    half = range(1, n // 2 + 1)
    sums, differences = {j: x[j].plus(x[n - j]) for j in half}, {j: x[j].minus(x[n - j]) for j in half}
    result = {0: functools.reduce(Pair.plus, sums.values(), x[0])}
    for k in half:
        even, odd = x[0], None
        for j in half:
            root = cmath.rect(1, 2 * math.pi * ((j * k + n // 2) % n - n // 2) / n)
            even, odd = sums[j].scaled(-0.5 if n == 3 else root.real, even), differences[j].scaled(root.imag, odd)
        assert odd is not None
        result[k], result[n - k] = even.plus(odd.quarter_turned()), even.minus(odd.quarter_turned())
    return [result[k] for k in range(n)]


class Planes:
    """Scratch for `n` complex numbers in each of `width` lanes: the two parts, twice over, for passes to take turns."""

    def __init__(self, low: Lowering, type: ScalarType, n: int, width: Value) -> None:
        self.low, self.type, self.n, self.width = low, type, n, width
        self.array, self.side = low.alloc(type, 2, 2, width * n + _PADDING), 0

    def get(self, i: Value, lane: Value) -> Pair:
        return self._load(const(self.side), i * self.width + lane)

    def put(self, x: Pair, i: Value, lane: Value) -> None:
        self._store(x, const(self.side), i * self.width + lane)

    def _load(self, side: Value, at: Value) -> Pair:
        return Pair(*(self.low.load(self.array, side, part, at) for part in range(2)))

    def _store(self, x: Pair, side: Value, at: Value) -> None:
        for part, value in enumerate(x):
            self.low.store(value, self.array, side, part, at)

    def transform(self, roots: Value) -> None:
        """`roots` holds the n-th roots of unity. The passes of one radix are one loop, which keeps the code short."""
        done = 1
        for radix, count in (radices(self.n) or {}).items():
            initial = [const(self.side), const(done), const(self.n // done // radix)]
            self.low.stages(0, const(count), functools.partial(self._pass, radix, roots), initial)
            done, self.side = done * radix**count, (self.side + count) % 2

    def _pass(self, radix: int, roots: Value, _: Value, side: Value, done: Value, groups: Value) -> list[Value]:
        """Splits each of `done` interleaved transforms into `radix` shorter ones."""
        low, b = self.low, self.low.b
        done, groups = (b.clamp(x, 1, self.n) for x in (done, groups))
        run, gap = done * self.width, self.width * (self.n // radix)

        def twiddles(group: Value) -> list[Pair]:
            return [Pair.of(low.load(roots, done * group * k), self.type) for k in range(1, radix)]

        def butterfly(group: Value, factors: Sequence[Pair], at: Value) -> None:
            first, *others = _butterfly([self._load(side, run * group + gap * j + at) for j in range(radix)])
            for k, x in enumerate([first, *map(Pair.times, others, factors)]):
                self._store(x, 1 - side, run * (group * radix + k) + at)

        def in_thread(row: Term, lane: Value) -> None:
            group = (row.cast(_U32).floor_divide(low.term(done).cast(_U32))).cast(I64).value  # a short division
            butterfly(group, twiddles(group), (row.value - group * done) * self.width + lane)

        if low.on_gpu:
            low.in_threads(const(self.n // radix), self.width, in_thread)
        else:
            b.serial(0, groups, lambda k: low.across(run, self.type, functools.partial(butterfly, k, twiddles(k))))
            # Groups get fewer as their runs get longer, so the bounds of the two would suggest far too much work.
            outer, typical = b.region.ops[-1], math.isqrt(self.n // radix)
            outer.attrs["trips"], outer.body.ops[-1].attrs["trips"] = typical, typical * (static(self.width) or 1)
        return [1 - side, done * radix, b.apply("floor_divide", groups, radix)]
