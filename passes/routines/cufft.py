"""`fft` on a GPU, for lengths that are known only at run time. Kernels lay the rows out, and cuFFT transforms them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.terms import Term
from jitcore.ir.types import scalar_type
from jitcore.ir.values import Value, const, dense, product
from jitcore.passes.routines.lowering import Lowering
from jitcore.passes.routines.pocketfft import lengths_of, scale_of

_MOST = 1 << 31  # elements, since the library counts in 32 bits

Elements = Callable[[Sequence[Value]], Term]


def lower_by_cufft(low: Lowering) -> Sequence[Value]:
    if low.result_type().element.name == "f16":
        return low.library()
    transform, shape = _Transform(low), low.arrays[0].array.shape
    most = product(low.b.apply("maximum", n, transform.lengths.get(axis, n)) for axis, n in enumerate(shape))
    return low.either(((low.term(product(shape)) > 0) & (low.term(most) < _MOST)).value, transform.build)


class _Transform:
    """Real rows go as complex ones."""

    def __init__(self, low: Lowering) -> None:
        self.low, self.b, self.attrs, self.result = low, low.b, low.op.attrs, low.result_type()
        self.real, self.last = self.attrs.get("real"), self.attrs["axes"][-1]
        self.complex = scalar_type(f"c{self.result.element.dtype.itemsize * (2 if self.real == 'output' else 1)}")
        self.lengths = lengths_of(low)

    def build(self) -> list[Value]:
        x = self.low.arrays[0]
        shape, read = list(x.array.shape), self._reader(x)
        for axis in self.lengths:
            read = self._along(axis, shape, self._padded(read, axis, shape[axis]))
            shape[axis] = self.result.shape[axis]
        scale, part = scale_of(self.low), scalar_type(f"f{self.complex.dtype.itemsize // 2}")

        def element(*at: Value) -> Value:
            term = read(at).value
            parts = [self.low.term(self.b.pure(kind, term)) for kind in (ops.REAL, ops.IMAG)]
            real, imag = (x if scale is None else x * scale.cast(part) for x in parts)
            return real.value if self.real == "output" else self.b.pure(ops.COMPLEX, real.value, imag.value)

        return [self.b.map(self.result, element)]

    def _reader(self, x: Value) -> Elements:
        return lambda at: self.low.load(x, *at).cast(self.complex)

    def _padded(self, read: Elements, axis: int, own: Value) -> Elements:
        def padded(at: Sequence[Value]) -> Term:
            x = read([*at[:axis], self.b.apply("minimum", at[axis], own - 1), *at[axis + 1 :]])
            return (self.low.term(at[axis]) < own).select(x, 0)

        def mirrored(at: Sequence[Value]) -> Term:
            """The first term, and a middle one, count only with their real parts."""
            k, other = self.low.term(at[axis]), self.lengths[axis] - at[axis]
            x = padded([*at[:axis], k.minimum(other).value, *at[axis + 1 :]])
            real = self.low.term(self.b.pure(ops.REAL, x.value)).cast(self.complex)
            return (k.equal(0) | k.equal(other)).select(real, (k > other).select(x.conjugate(), x))

        return mirrored if self.real == "output" and axis == self.last else padded

    def _along(self, axis: int, shape: Sequence[Value], read: Elements) -> Elements:
        n, others = self.lengths[axis], [*shape[:axis], *shape[axis + 1 :]]
        rows = self.b.map(dense(self.complex, [*others, n]), lambda *at: read([*at[:axis], at[-1], *at[axis:-1]]).value)
        self.b.emit(
            ops.LAPACK, [rows, n, const(int(self.attrs["inverse"]))], name="fft", stack=len(others), writes=(0,)
        )
        return lambda at: self.low.load(rows, *at[:axis], *at[axis + 1 :], at[axis])
