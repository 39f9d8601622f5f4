"""`fft`, one axis at a time, for constant lengths: on a CPU, those that are products of small primes.

Rows go side by side in lanes. A lone or very long row is first folded into a matrix, by the four-step method. A real
row goes as a complex one of half its length. On a GPU a block keeps its rows in shared memory, and other lengths go by
Bluestein's convolution.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jitcore.ir.builder import Builder
from jitcore.ir.terms import Term
from jitcore.ir.types import ArrayType, scalar_type
from jitcore.ir.values import FALSE, TRUE, ZERO, Value, const, dense, product, static
from jitcore.passes.routines.lowering import Lowering
from jitcore.passes.routines.pocketfft import lower_by_pocketfft
from jitcore.passes.routines.rows import Rows, Tile
from jitcore.passes.routines.stockham import Pair, Planes, radices, root_of_unity

_LONGEST = 4096  # of a row in lanes
_LONGEST_UNFOLDED = 2048  # where there is a choice: a tile of longer ones leaves the second-level cache
_LONGEST_TABLE = 32
_BLOCK_POINTS = 768  # at most one butterfly for each thread
_PLANE_BYTES = 11 << 10  # four of them fit the shared memory of a block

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
    otherwise = low.library if low.on_gpu else lambda: lower_by_pocketfft(low)
    if not lengths or is_half:
        return otherwise()
    if not low.on_gpu and (None in map(radices, lengths) or ("real" in attrs and lengths[-1] % 2)):
        return otherwise()
    transform = _Transform(low)
    return low.either(transform.is_possible(), lambda: [transform.build()], otherwise)


def _with(items: Sequence[Value], axis: int, *new: Value) -> list[Value]:
    return [*items[:axis], *new, *items[axis + 1 :]]


class _Transform:
    def __init__(self, low: Lowering) -> None:
        attrs, self.result = low.op.attrs, low.result_type()
        self.low, self.b, self.x = low, low.b, low.arrays[0]
        self.real, self.is_inverse, self.last = attrs.get("real"), attrs.get("inverse", False), attrs["axes"][-1]
        size = self.result.element.dtype.itemsize // (1 if self.real == "output" else 2)
        self.part, self.complex = scalar_type(f"f{size}"), scalar_type(f"c{2 * size}")
        self.width = min(max(low.options.machine.vector_bits // (8 * size), 32 // size), 16)
        lengths = dict(zip(attrs["axes"], attrs["lengths"], strict=True))
        total, norm = math.prod(lengths.values()), attrs.get("norm", "backward")
        self.scale = total**-0.5 if norm == "ortho" else 1 / total if (norm == "forward") != self.is_inverse else 1
        self.is_paired = bool(self.real) and lengths[self.last] % 2 == 0
        lengths[self.last] //= 2 if self.is_paired else 1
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
                terms = self._resized(signal, axis, (n if self.is_paired else n // 2) + 1)
                return (self._to_real if self.is_paired else self._to_odd_real)(terms, axis, n)
            if is_real and self.is_paired:
                stored = self._from_real(self._resized(signal, axis, 2 * n), axis, n, scale)
            else:
                stored = self._stored(self._resized(signal, axis, n), axis, n, scale, n // 2 + 1 if is_real else n)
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

    def _to_odd_real(self, signal: _Signal, axis: int, n: int) -> Value:
        """The terms that are missing mirror the others."""
        result = self.b.alloc(self.result)

        def read(at: Sequence[Value]) -> Pair:
            k = self.low.term(at[axis])
            x = signal.read(_with(at, axis, k.minimum(n - k).value))
            return Pair(x.real, k.equal(0).select(0, (k > n // 2).select(-x.imag, x.imag)))

        whole = _Signal(_with(signal.shape, axis, const(n)), signal.order, read)
        self._along(whole, axis, n, self.result.order, lambda x, at: self.low.store(x.real * self.scale, result, *at))
        return result

    # Complex rows

    def _stored(self, signal: _Signal, axis: int, n: int, scale: float, kept: int) -> Value:
        result = self.b.alloc(self._type(_with(signal.shape, axis, const(kept))))

        def write(x: Pair, at: Sequence[Value]) -> None:
            self.b.store(x.scaled(scale).value, result, at)

        self._along(signal, axis, n, self.result.order, write if kept == n else self._cut(write, axis, kept))
        return result

    def _cut(self, write: Writer, axis: int, n: int) -> Writer:
        def first_terms(x: Pair, at: Sequence[Value]) -> None:
            self.b.branch(self.b.apply("less", at[axis], n), lambda: write(x, at))

        return first_terms

    def _along(self, signal: _Signal, axis: int, n: int, order: Sequence[int], write: Writer) -> None:
        """`order` is that of the memory which `write` fills."""
        (self._backward if self.is_inverse else self._forward)(signal, axis, n, order, write)

    def _backward(self, signal: _Signal, axis: int, n: int, order: Sequence[int], write: Writer) -> None:
        """With the parts swapped, a transform is its inverse."""
        swapped = signal._replace(read=lambda at: Pair(*signal.read(at)[::-1]))
        self._forward(swapped, axis, n, order, lambda x, at: write(Pair(*x[::-1]), at))

    def _forward(self, signal: _Signal, axis: int, n: int, order: Sequence[int], write: Writer) -> None:
        rows = Rows(self.low, signal.shape, signal.order, axis, self.width)
        is_direct = self._fits_a_block(n) if self.low.on_gpu else n <= _LONGEST_UNFOLDED and rows.fill_a_tile() == TRUE
        if radices(n) is None:
            self._by_convolution(signal, axis, n, order, write)
        elif is_direct or not (sides := self._folded(n)):
            self._in_lanes(signal, axis, n, order, write)
        else:
            self._in_four_steps(signal, axis, *sides, write)

    def _fits_a_block(self, n: int) -> bool:
        return n * self.part.dtype.itemsize <= _PLANE_BYTES

    def _by_convolution(self, signal: _Signal, axis: int, n: int, order: Sequence[int], write: Writer) -> None:
        """Since 2jk is j*j + k*k - (k-j)**2, the transform is a convolution with a chirp, which may be padded."""
        b, padded = self.b, 1 << (2 * n - 2).bit_length()
        table = b.alloc(dense(self.complex, [const(n)]))
        b.forall(
            0,
            const(n),
            lambda k: b.store(root_of_unity(b, b.apply("remainder", k * k, 2 * n), 2 * n, self.part), table, [k]),
        )
        chirp = self._of(table)

        def response(at: Sequence[Value]) -> Pair:
            return self._resized(chirp, 0, padded).read([b.apply("minimum", at[0], padded - at[0])]).conjugate()

        def spectrum(of: _Signal, along: int) -> _Signal:
            result = b.alloc(dense(self.complex, of.shape, of.order))
            self._forward(of, along, padded, of.order, lambda x, at: b.store(x.value, result, at))
            return self._of(result)

        def finish(x: Pair, at: Sequence[Value]) -> None:
            write(x.times(chirp.read([at[axis]])).scaled(1 / padded), at)

        gain = spectrum(_Signal([const(padded)], [0], response), 0)
        chirped = signal._replace(read=lambda at: signal.read(at).times(chirp.read([at[axis]])))
        terms = spectrum(self._resized(chirped, axis, padded), axis)
        filtered = terms._replace(read=lambda at: terms.read(at).times(gain.read([at[axis]])))
        self._backward(filtered, axis, padded, order, self._cut(finish, axis, n))

    def _in_lanes(self, signal: _Signal, axis: int, n: int, order: Sequence[int], write: Writer) -> None:
        roots = self._roots(n, n)

        def transform(tile: Tile) -> None:
            planes = Planes(self.low, self.part, n, tile.width)
            tile.each(signal.order, ZERO, const(n), lambda i, lane, at: planes.put(signal.read(at), i, lane))
            planes.transform(roots)
            tile.each(order, ZERO, const(n), lambda i, lane, at: write(planes.get(i, lane), at))

        rows = Rows(self.low, signal.shape, signal.order, axis, self.width)
        if self.low.on_gpu and self._fits_a_block(n):
            most = min(max(_BLOCK_POINTS // n, 1), static(product(rows.shape)) or _BLOCK_POINTS)
            rows.each_block((most - 1) | 1, transform)  # an odd stride meets every bank of shared memory
        else:
            rows.each_tile(transform)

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
