"""A sparse matrix of the caller's, and its transpose."""

from __future__ import annotations

import dataclasses
import operator
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from jitcore.ir.values import Value
from jitcore.runtime.calling import guards
from jitcore.runtime.calling.guards import Attribute, Item
from jitcore.runtime.calling.sites import Template
from jitcore.trace import numbers
from jitcore.trace.boundary.boxing import Boxer
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require, shape_text
from jitcore.trace.core.refusals import refuse_operator
from jitcore.trace.core.values import Array, Opaque, Traced, as_number, number, value_of
from jitcore.trace.core.wrappers import Wrapper, unwraps
from jitcore.trace.numpy.shape import shapes
from jitcore.trace.sparse import products

_CLASSES = ("csr_array", "csc_array", "csr_matrix", "csc_matrix")
_ARRAYS = ("data", "indices", "indptr")


@dataclass(eq=False)
class Sparse(Wrapper):
    """`name` is that of its class. `lines` and `span` are its shape, with the compressed axis first."""

    name: str
    arrays: tuple[Array, Array, Array]
    lines: Value
    span: Value
    origin: Opaque
    is_transposed: bool = False

    @property
    def cls(self) -> type:
        cls: type = getattr(sys.modules["scipy.sparse"], self.name)
        return cls

    @property
    def label(self) -> tuple[str, bool]:
        return self.name, self.is_transposed

    @property
    def parts(self) -> tuple[Traced, ...]:
        return *self.arrays, number(self.lines, int), number(self.span, int), self.origin

    @classmethod
    def from_parts(cls, label: tuple[str, bool], parts: Sequence[Any]) -> Self:
        data, indices, indptr, lines, length, origin = parts
        return cls(label[0], (data, indices, indptr), value_of(lines), value_of(length), origin, label[1])

    @property
    def by_rows(self) -> bool:
        return self.name.startswith("csr")

    @property
    def extents(self) -> tuple[Value, Value]:
        return (self.lines, self.span) if self.by_rows else (self.span, self.lines)

    def transposed(self) -> Sparse:
        name = ("csc" if self.by_rows else "csr") + self.name[3:]
        return dataclasses.replace(self, name=name, is_transposed=not self.is_transposed)

    def box(self, boxer: Boxer) -> Template:
        return boxer.apply(operator.attrgetter("T"), self.origin) if self.is_transposed else boxer.box(self.origin)

    def attribute(self, name: str) -> Traced:
        if name in _ARRAYS and not self.is_transposed:  # the constructor of a transpose may copy or prune them
            return self.arrays[_ARRAYS.index(name)]
        lookup.member(self.cls, name).pin()
        match name:
            case "T":
                return self.transposed()
            case "transpose":
                return Intrinsic(name, lambda: self.transposed())
            case "dot":
                return Intrinsic(name, lambda other, /: self.binary("matmul", self, other), plain=True)
            case "shape":
                return tuple(number(n, int) for n in self.extents)
            case "nnz":
                return number(numbers.to_int(value_of(as_number(self.arrays[2][-1]))), int)
        known: dict[str, Traced] = {"dtype": self.arrays[0].dtype, "ndim": 2, "format": self.name[:3]}
        return self.cls if name == "__class__" else known[name] if name in known else self._other(name)

    def _other(self, name: str) -> Traced:
        return as_entries(self).attribute(name) if current().differentiating else super().attribute(name)

    def unary(self, name: str) -> Traced:
        return as_entries(self).unary(name) if current().differentiating else super().unary(name)

    def binary(self, name: str, x: Traced, y: Traced) -> Traced:
        dense = y if x is self else x
        is_product = name == "matmul" or (name == "mul" and self.name.endswith("matrix"))
        if not is_product or not isinstance(dense, Array) or dense.ndim not in (1, 2):
            if current().differentiating:
                return as_entries(self).binary(name, x, y)
            raise refuse_operator(name, x, y)
        if x is self:
            return self._times(dense)
        if dense.ndim == 1:
            return self.transposed()._times(dense)
        return shapes.transpose(self.transposed()._times(shapes.permuted(dense, (1, 0))))

    def _times(self, dense: Array) -> Array:
        message = f"matmul: dimension mismatch between shapes {shape_text(2)} and {shape_text(dense.ndim)}"
        fits = builder().apply("equal", self.extents[1], dense.extents[0])
        require(fits, ValueError, message, *self.extents, *dense.extents)
        if products.is_quicker_in_scipy(self.arrays, dense, by_rows=self.by_rows):
            return products.by_scipy(self, self.arrays, self.span, dense)
        return products.multiply(self.arrays, self.lines, self.span, dense, by_rows=self.by_rows)


@abstract.Operation
def as_entries(matrix: Sparse) -> Wrapper:
    """A form with more arithmetic, for a transformed function, which cannot leave any to Python."""
    raise NotImplementedError


@unwraps
def _unwrap(value: Any, path: guards.Path) -> Sparse | None:
    if not any(lookup.is_library_class(type(value), "scipy.sparse", name) for name in _CLASSES):
        return None
    inputs, place = current().inputs, Attribute(path, "_shape")
    inputs.guard(guards.TypeIs(path, type(value)))
    inputs.guard(guards.Length(place, len(value.shape)))
    own = [inputs.lift(getattr(value, name), Attribute(path, name)) for name in _ARRAYS]
    vectors = [x for x in own if isinstance(x, Array) and x.ndim == 1]
    if len(value.shape) != 2 or len(vectors) < len(own) or any(x.dtype.kind != "i" for x in vectors[1:]):
        return None
    extents = [inputs.extent(n, Item(place, axis)) for axis, n in enumerate(value.shape)]
    lines, length = extents if value.format == "csr" else extents[::-1]
    origin = Opaque(inputs.handle(value, path).value, type(value))
    return Sparse(type(value).__name__, (vectors[0], vectors[1], vectors[2]), lines, length, origin)
