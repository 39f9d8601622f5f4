"""Cosine and sine transforms, each as one Fourier transform between two steps that fuse with their neighbours.

Type 1 extends the signal by its mirror image. The others reorder it, after Makhoul, and so need no longer a transform.
Their sine transforms are cosine ones, with one side reversed and every second term of the other side negated.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jitcore.ir import ops
from jitcore.ir.terms import Term
from jitcore.ir.types import F32, F64, ScalarType, scalar_type
from jitcore.ir.values import Value
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder
from jitcore.trace.core.values import Array, Traced, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import replaced

Index = Sequence[Value]
Rows = Callable[[Index, Term], Term]  # in the row through an index, the element at a position


@dataclass(frozen=True)
class Transform:
    """A forward one, with SciPy's `type` and `norm`. One that `is_orthogonal` weighs the ends of its rows otherwise."""

    is_sine: bool
    type: int
    norm: str
    is_orthogonal: bool

    @property
    def fewest(self) -> int:
        """The shortest length that it is defined for."""
        return 2 if self.type == 1 and not self.is_sine else 1

    def of(self, x: Array, lengths: Mapping[int, Value]) -> Array:
        """`x` is padded or cut to the length for each axis."""
        if x.dtype.kind == "c":
            real, imag = (self.of(arrays.asarray(abstract.get_attribute(x, k)), lengths) for k in ("real", "imag"))
            types = [real.type.element] * 2
            return arrays.asarray(
                arrays.elementwise(lambda *z: builder().pure(ops.COMPLEX, *z), x.dtype, [real, imag], types)
            )
        for axis, n in lengths.items():
            x = _AlongAxis(self, x, axis, n).result()
        return x


class _AlongAxis:
    def __init__(self, transform: Transform, x: Array, axis: int, n: Value) -> None:
        self.b, self.transform, self.x, self.axis = builder(), transform, x, axis
        self.real = F32 if x.dtype in (np.float16, np.float32) else F64
        self.complex = scalar_type(f"c{2 * self.real.dtype.itemsize}")
        self.n = Term(self.b, n)
        self.period = (self.n + (0 if transform.type > 1 else 1 if transform.is_sine else -1)) * 2

    def result(self) -> Array:
        transform = self.transform
        if not transform.is_sine:
            rows = self._cosine(self._padded)
        elif transform.type == 1:
            rows = self._sine_1(self._padded)
        elif transform.type == 2:
            rows = self._reversed(self._cosine(_alternating(self._padded)))
        else:
            rows = _alternating(self._cosine(self._reversed(self._padded)))
        if transform.norm == "backward":
            return self._array(self.real, self.n, rows)
        period = self.period.cast(F64)
        scale = (period.sqrt() if transform.norm == "ortho" else period).reciprocal().cast(self.real)
        return self._array(self.real, self.n, lambda at, k: rows(at, k) * scale)

    def _cosine(self, source: Rows) -> Rows:
        type, is_orthogonal = self.transform.type, self.transform.is_orthogonal
        if is_orthogonal and type in (1, 3):
            source = self._with_ends_times(math.sqrt(2), source)
        rows = {1: self._cosine_1, 2: self._cosine_2, 3: self._cosine_3, 4: self._cosine_4}[type](source)
        return self._with_ends_times(math.sqrt(0.5), rows) if is_orthogonal and type in (1, 2) else rows

    # The five transforms

    def _cosine_1(self, source: Rows) -> Rows:
        even = self._array(self.real, self.period, lambda at, j: source(at, j.minimum(self.period - j)))
        spectrum = self._transformed(np.fft.rfft, even)
        return lambda at, k: _part(ops.REAL, spectrum(at, k))

    def _sine_1(self, source: Rows) -> Rows:
        def odd(at: Index, j: Term) -> Term:
            near = j.minimum(self.period - j)
            x = source(at, (near - 1).maximum(0).minimum(self.n - 1))
            return (near.equal(0) | (near > self.n)).select(0, (j > self.n).select(x, -x))

        spectrum = self._transformed(np.fft.rfft, self._array(self.real, self.period, odd))
        return lambda at, k: _part(ops.IMAG, spectrum(at, k + 1))

    def _cosine_2(self, source: Rows) -> Rows:
        n, turns = self.n, self._turns(self.n.floor_divide(2) + 1, lambda k: k * -2)
        spectrum = self._transformed(np.fft.rfft, self._array(self.real, n, self._evens_then_odds(source)))

        def term(at: Index, k: Term) -> Term:
            """Each of the first half of the spectrum gives two."""
            near = k.minimum(n - k)
            z = spectrum(at, near) * turns(near)
            return k.equal(near).select(_part(ops.REAL, z), -_part(ops.IMAG, z)) * 2

        return term

    def _cosine_3(self, source: Rows) -> Rows:
        """The steps of type 2, backwards."""
        n, half = self.n, self.n.floor_divide(2) + 1
        turns = self._turns(half, lambda k: k * 2)

        def term(at: Index, k: Term) -> Term:
            far = k.equal(0).select(0, -source(at, (n - k).minimum(n - 1)))
            return _complex(source(at, k), far) * turns(k)

        spectrum = self._array(self.complex, half, term)
        signal = self._transformed(np.fft.irfft, spectrum, n=number(n.value, int), norm="forward")
        return lambda at, j: signal(at, _is_even(j).select(j.floor_divide(2), n - 1 - j.floor_divide(2)))

    def _cosine_4(self, source: Rows) -> Rows:
        reordered = self._evens_then_odds(_alternating(source))
        before, after = self._turns(self.n, lambda j: j * -4), self._turns(self.n, lambda k: k * -2 - 1)
        signal = self._array(self.complex, self.n, lambda at, j: reordered(at, j).cast(self.complex) * before(j))
        spectrum = self._transformed(np.fft.fft, signal)
        return lambda at, k: _part(ops.REAL, spectrum(at, k) * after(k)) * 2

    # Their steps

    def _padded(self, at: Index, j: Term) -> Term:
        own = Term(self.b, self.x.extents[self.axis])
        if self.b.facts.at_most(self.n.value, own.value):
            return self._rows(self.x)(at, j).cast(self.real)
        return (j < own).select(self._rows(self.x)(at, j.minimum(own - 1)).cast(self.real), 0)

    def _reversed(self, rows: Rows) -> Rows:
        return lambda at, j: rows(at, self.n - 1 - j)

    def _evens_then_odds(self, rows: Rows) -> Rows:
        """The odd ones come backwards."""
        return lambda at, j: rows(at, (j * 2).minimum((self.n - j) * 2 - 1))

    def _with_ends_times(self, factor: float, rows: Rows) -> Rows:
        """Only type 1 has a last term that counts as an end."""

        def element(at: Index, j: Term) -> Term:
            x, is_end = rows(at, j), j.equal(0) | j.equal(self.n - 1) if self.transform.type == 1 else j.equal(0)
            return is_end.select(x * factor, x)

        return element

    def _turns(self, count: Term, steps: Callable[[Term], Term]) -> Callable[[Term], Term]:
        """A table of points on the unit circle, each so many steps of pi / 4n from 1."""

        def point(k: Value) -> Value:
            angle = steps(Term(self.b, k)).cast(F64) / self.n.cast(F64) * (math.pi / 4)
            return _complex(angle.cos(), angle.sin()).cast(self.complex).value

        table = arrays.generate(self.complex.dtype, [count.value], point)
        return lambda k: Term(self.b, arrays.load(table, [k.value]))

    def _array(self, type: ScalarType, length: Term, rows: Rows) -> Array:
        shape = replaced(self.x.extents, self.axis, length.value)
        return arrays.generate(type.dtype, shape, lambda *at: rows(at, Term(self.b, at[self.axis])).value)

    def _rows(self, x: Array) -> Rows:
        return lambda at, j: Term(self.b, arrays.load(x, replaced(at, self.axis, j.value)))

    def _transformed(self, function: Callable[..., object], x: Array, **keywords: Traced) -> Rows:
        return self._rows(arrays.asarray(abstract.call(function, [x], {"axis": self.axis, **keywords})))


def _alternating(rows: Rows) -> Rows:
    def element(at: Index, j: Term) -> Term:
        x = rows(at, j)
        return _is_even(j).select(x, -x)

    return element


def _is_even(j: Term) -> Term:
    return (j & 1).equal(0)


def _part(kind: ops.OpKind, z: Term) -> Term:
    return Term(z.b, z.b.pure(kind, z.value))


def _complex(real: Term, imag: Term) -> Term:
    return Term(real.b, real.b.pure(ops.COMPLEX, real.value, imag.value))
