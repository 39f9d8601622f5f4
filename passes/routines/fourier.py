"""`fft`, one axis at a time, for constant lengths that are products of small primes.

Rows go side by side in lanes. A lone or very long row is first folded into a matrix, by the four-step method. A real
row goes as a complex one of half its length.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jitcore.ir.builder import Builder
from jitcore.ir.terms import Term
from jitcore.ir.types import ArrayType, scalar_type
from jitcore.ir.values import FALSE, TRUE, ZERO, Value, const, dense, product
from jitcore.passes.routines.lowering import Lowering
from jitcore.passes.routines.rows import Rows, Tile
from jitcore.passes.routines.stockham import Pair, Planes, radices, root_of_unity

_LONGEST = 4096  # of a row in lanes
_LONGEST_UNFOLDED = 2048  # where there is a choice: a tile of longer ones leaves the second-level cache
_LONGEST_TABLE = 32

Reader = Callable[[Sequence[Value]], Pair]
Writer = Callable[[Pair, Sequence[Value]], None]


class _Signal(NamedTuple):
    """An array that need not be stored. `order` is that of the memory which it is read from."""

    shape: Sequence[Value]
    order: Sequence[int]
    read: Reader


def lower_fft(low: Lowering) -> Sequence[Value]:
    attrs = low.op.attrs
    lengths, is_half = attrs.get("lengths"), low.result_type().element.name == "f16"
    if not lengths or None in map(radices, lengths) or ("real" in attrs and lengths[-1] % 2) or is_half:
        return low.library()
    transform = _Transform(low)
    return low.either(transform.is_possible(), lambda: [transform.build()])


def _with(items: Sequence[Value], axis: int, *new: Value) -> list[Value]:
    return [*items[:axis], *new, *items[axis + 1 :]]


class _Transform:
    def __init__(self, low: Lowering) -> None:
        attrs, self.result = low.op.attrs, low.result_type()
        self.low, self.b, self.x = low, low.b, low.arrays[0]
        self.real, self.is_inverse, self.last = attrs.get("real"), attrs.get("inverse", False), attrs["axes"][-1]
        size = self.result.element.dtype.itemsize // (1 if self.real == "output" else 2)
        self.part, self.complex = scalar_type(f"f{size}"), scalar_type(f"c{2 * size}")
        self.width = min(max(low.options.vector_bits // (8 * size), 32 // size), 16)
        lengths = dict(zip(attrs["axes"], attrs["lengths"], strict=True))
        total, norm = math.prod(lengths.values()), attrs.get("norm", "backward")
        self.scale = total**-0.5 if norm == "ortho" else 1 / total if (norm == "forward") != self.is_inverse else 1
        lengths[self.last] //= 2 if self.real else 1
        # The real axis is the first to go forward, and the last to come back.
        self.steps = list(lengths.items())[:: 1 if self.real == "output" else -1]

    def is_possible(self) -> Value:
        shape, order, conditions = list(self.x.array.shape), self.x.array.order, list[Value]()
        for axis, n in self.steps:
            if not (self.low.on_gpu or self._folded(n)):
                rows = Rows(self.low, shape, order, axis, self.width)
                conditions.append(rows.fill_a_tile() if n <= _LONGEST else FALSE)
            shape[axis], order = self.result.shape[axis], self.result.order
        return self.b.all([*conditions, *(self.b.apply("greater", n, 0) for n in self.x.array.shape)])

    def _folded(self, n: int) -> tuple[int, int] | None:
        """The squarest matrix of n elements whose sides each fill a tile."""
        rows = next(k for k in range(math.isqrt(n), 0, -1) if n % k == 0)
        return (rows, n // rows) if self.width <= rows and n // rows <= _LONGEST else None

    def build(self) -> Value:
        signal, stored = self._of(self.x), self.x
        for axis, n in self.steps:
            is_real, scale = bool(self.real) and axis == self.last, self.scale if axis == self.steps[-1][0] else 1
            if is_real and self.real == "output":
                return self._to_real(self._resized(signal, axis, n + 1), axis, n)
            signal = self._resized(signal, axis, 2 * n if is_real else n)
            stored = self._from_real(signal, axis, n, scale) if is_real else self._stored(signal, axis, n, scale)
            signal = self._of(stored)
        return stored

    def _of(self, x: Value) -> _Signal:
        return _Signal(x.array.shape, x.array.order, lambda at: Pair.of(self.low.load(x, *at), self.part))

    def _type(self, shape: Sequence[Value]) -> ArrayType:
        return dense(self.complex, shape, self.result.order)

    def _resized(self, signal: _Signal, axis: int, n: int) -> _Signal:
        """Cut, or padded with zeros."""
        b, own = self.b, signal.shape[axis]

        def read(at: Sequence[Value]) -> Pair:
            inside = self.low.term(at[axis]) < own
            x = signal.read(_with(at, axis, b.apply("minimum", at[axis], own - 1)))
            return Pair(*(inside.select(part, 0) for part in x))

        fits = b.facts.at_most(const(n), own)
        return _Signal(_with(signal.shape, axis, const(n)), signal.order, signal.read if fits else read)

    def _roots(self, n: int, *shape: int, step: int = 1) -> Value:
        """A table of n-th roots of unity, each to the product of its indices and `step`."""

        def build(b: Builder) -> Value:
            table = b.alloc(dense(self.complex, [*map(const, shape)]))  # a `map` might be recomputed where it is read
            b.nest(
                table.array.shape, lambda *at: b.store(root_of_unity(b, product(at) * step, n, self.part), table, at)
            )
            return table

        return self.low.table((n, shape, step, self.part), build)

    # Real rows

    def _from_real(self, signal: _Signal, axis: int, n: int, scale: float) -> Value:
        """Even and odd samples are the two parts of `n` numbers. Symmetry takes their spectra apart again."""

        def paired(at: Sequence[Value]) -> Pair:
            return Pair(*(signal.read(_with(at, axis, at[axis] * 2 + k)).real for k in range(2)))

        halved = _Signal(_with(signal.shape, axis, const(n)), signal.order, paired)
        # The spectrum is periodic. With its first term stored again at the end, no index needs to wrap.
        spectrum, roots = self.b.alloc(self._type(_with(signal.shape, axis, const(n + 1)))), self._roots(2 * n, n + 1)
        self._along(halved, axis, n, spectrum.array.order, lambda x, at: self.b.store(x.value, spectrum, at))

        def repeat(*at: Value) -> None:
            self.b.store(self.b.load(spectrum, at), spectrum, _with(at, axis, const(n)))

        self.b.nest(_with(signal.shape, axis, const(1)), repeat)

        def element(*at: Value) -> Value:
            even, odd = _mirrored(self._of(spectrum), at, axis, n)
            root = Pair.of(self.low.load(roots, at[axis]), self.part)
            return even.plus(odd.times(root).quarter_turned()).scaled(scale / 2).value

        return self.b.map(spectrum.array, element)

    def _to_real(self, signal: _Signal, axis: int, n: int) -> Value:
        """The reverse. The imaginary parts of the first and last terms are ignored, as in NumPy."""
        result, roots = self.b.alloc(self.result), self._roots(2 * n, n + 1)

        def paired(at: Sequence[Value]) -> Pair:
            even, odd = _mirrored(signal, at, axis, n, is_end=self.low.term(at[axis]).equal(0))
            return even.minus(
                odd.times(Pair.of(self.low.load(roots, at[axis]), self.part).conjugate()).quarter_turned()
            )

        def write(x: Pair, at: Sequence[Value]) -> None:
            for k, part in enumerate(x.scaled(self.scale)):
                self.low.store(part, result, *_with(at, axis, at[axis] * 2 + k))

        self._along(
            _Signal(_with(signal.shape, axis, const(n)), signal.order, paired), axis, n, self.result.order, write
        )
        return result

    # Complex rows

    def _stored(self, signal: _Signal, axis: int, n: int, scale: float) -> Value:
        result = self.b.alloc(self._type(signal.shape))
        self._along(signal, axis, n, self.result.order, lambda x, at: self.b.store(x.scaled(scale).value, result, at))
        return result

    def _along(self, signal: _Signal, axis: int, n: int, order: Sequence[int], write: Writer) -> None:
        """`order` is that of the memory which `write` fills. With the parts swapped, a transform is its inverse."""
        if self.is_inverse:
            read, direct = signal.read, write
            signal, write = (
                signal._replace(read=lambda at: Pair(*read(at)[::-1])),
                lambda x, at: direct(Pair(*x[::-1]), at),
            )
        rows = Rows(self.low, signal.shape, signal.order, axis, self.width)
        is_direct = self.low.on_gpu or (n <= _LONGEST_UNFOLDED and rows.fill_a_tile() == TRUE)
        if is_direct or not (sides := self._folded(n)):
            self._in_lanes(signal, axis, n, order, write)
        else:
            self._in_four_steps(signal, axis, *sides, write)

    def _in_lanes(self, signal: _Signal, axis: int, n: int, order: Sequence[int], write: Writer) -> None:
        roots = self._roots(n, n)

        def transform(tile: Tile) -> None:
            planes = Planes(self.low, self.part, n, tile.width)
            tile.each(signal.order, ZERO, const(n), lambda i, lane, at: planes.put(signal.read(at), i, lane))
            planes.transform(roots)
            tile.each(order, ZERO, const(n), lambda i, lane, at: write(planes.get(i, lane), at))

        Rows(self.low, signal.shape, signal.order, axis, self.width).each_tile(transform)

    def _in_four_steps(self, signal: _Signal, axis: int, rows: int, columns: int, write: Writer) -> None:
        """Down the columns of the folded row, times a root of unity each, and down the columns of the transpose."""
        order = [k + (k > axis) for k in signal.order if k != axis] + [axis, axis + 1]
        shape, turned = (_with(signal.shape, axis, *map(const, sides)) for sides in ((rows, columns), (columns, rows)))
        middle = self.b.alloc(dense(self.complex, turned, order))

        def unfolded(at: Sequence[Value], side: int) -> list[Value]:
            return [*at[:axis], at[axis] * side + at[axis + 1], *at[axis + 2 :]]

        def transposed(x: Pair, at: Sequence[Value]) -> None:
            self.b.store(x.value, middle, [*at[:axis], at[axis + 1], at[axis], *at[axis + 2 :]])

        def twiddled(at: Sequence[Value]) -> Pair:
            j, k = self.low.term(at[axis]), at[axis + 1]
            x = self._of(middle).read(at).times(fine.read([j.remainder(span).value, k]))
            return x if span == columns else x.times(coarse.read([j.floor_divide(span).value, k]))

        # For a long row, two small tables take less time than a sine for each element.
        span = columns if columns <= _LONGEST_TABLE else _LONGEST_TABLE // 2
        fine = self._of(self._roots(rows * columns, span, rows))
        coarse = self._of(self._roots(rows * columns, -(-columns // span), rows, step=span))
        folded = _Signal(shape, order, lambda at: signal.read(unfolded(at, columns)))
        self._in_lanes(folded, axis, rows, [*order[:-2], axis + 1, axis], transposed)
        self._in_lanes(
            _Signal(turned, order, twiddled), axis, columns, order, lambda x, at: write(x, unfolded(at, rows))
        )


def _mirrored(signal: _Signal, at: Sequence[Value], axis: int, n: int, is_end: Term | None = None) -> tuple[Pair, Pair]:
    """A term plus, and minus, the conjugate of the one that is as far from the other end."""
    near, far = signal.read(at), signal.read(_with(at, axis, n - at[axis])).conjugate()
    if is_end is not None:
        near, far = (Pair(x.real, is_end.select(0, x.imag)) for x in (near, far))
    return near.plus(far), near.minus(far)
