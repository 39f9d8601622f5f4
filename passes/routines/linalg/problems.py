"""What every lowering of linear algebra works with."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import buffer_of
from jitcore.ir.graph import Op, producer
from jitcore.ir.terms import Term
from jitcore.ir.types import BOOL, C128, F64, ArrayType, ScalarType
from jitcore.ir.values import ONE, Value, as_value, const, dense
from jitcore.passes.routines.lowering import Lowering

Elements = Callable[..., Term]  # an array, as a function of its indices

SOLVERS = ("solve", "solve_triangular", "cho_solve")
_SCALAR_RESULTS = ("det", "slogdet", "cho_factor")


def has_known_shapes(op: Op) -> bool:
    """Otherwise its results include extents, which only the library call can give."""
    return op.attrs["name"] in _SCALAR_RESULTS or all(isinstance(x.type, ArrayType) for x in op.results)


class Problem:
    """`matrix` is a `stack` of matrices, and `right` holds any right sides. Like NumPy, it computes in 64 bits."""

    def __init__(self, low: Lowering) -> None:
        self.low, self.b, self.attrs, self.name = low, low.b, low.op.attrs, low.op.attrs["name"]
        matrices = [x for x in low.arrays if x.array.rank]
        self.matrix, self.right = matrices[0], matrices[-1]
        *self.stack, self.rows, self.columns = self.matrix.array.shape
        self.is_upper = bool(self.attrs.get("upper"))
        self.element = C128 if any(x.array.element.kind == "c" for x in low.arrays) else F64
        self.types = [
            x.type.map(low.rewriter.value) if isinstance(x.type, ArrayType) else x.type for x in low.op.results
        ]

    @functools.cached_property
    def rank(self) -> Value:
        return self.b.apply("minimum", self.rows, self.columns)

    @property
    def sides(self) -> Value:
        return self.right.array.shape[-1] if self.right.array.rank > 1 else ONE

    def shape_of(self, result: int) -> Sequence[Value]:
        type = self.types[result]
        return type.shape if isinstance(type, ArrayType) else ()

    def is_well_formed(self) -> Value:
        """Whether the shapes fit, nothing is empty, and a flag in an array from `cho_factor` is as that left it."""
        b = self.b
        conditions = [b.apply("greater", n, 0) for x in self.low.arrays for n in x.array.shape]
        flags = (self.low.load(x).cast(BOOL) for x in self.low.arrays if not x.array.rank)
        conditions += [(~flag if self.is_upper else flag).value for flag in flags]
        if self.name not in ("svd", "svdvals", "qr"):
            conditions.append(b.apply("equal", self.rows, self.columns))
        if self.name in SOLVERS:
            conditions.append(b.apply("equal", self.rows, self.right.array.shape[-min(self.right.array.rank, 2)]))
        return b.all(conditions)

    def triangle_of_factor(self) -> bool | None:
        """Whether the matrix is upper or lower triangular, if it is a factor that nothing changes, or its transpose."""
        matrix = ops.Routine.arrays(self.low.op)[0]
        factor = buffer_of(matrix)
        maker = producer(factor, ops.LINALG)
        if not maker or maker.attrs["name"] != "cholesky" or not self.low.usage.is_immutable_temporary(factor):
            return None
        if factor.array.rank != 2 or matrix.array.shape != factor.array.shape:
            return None
        is_upper = bool(maker.attrs.get("upper"))
        if matrix is factor:
            return is_upper
        view = producer(matrix, ops.VIEW)
        is_transpose = view and view.operands[0] is factor and view.body.yields == view.body.args[::-1]
        return not is_upper if is_transpose else None

    # Elements

    def number(self, x: float) -> Term:
        return self.low.term(as_value(0)).cast(self.element).like(x)

    def entry(self, *index: Value) -> Term:
        return self.low.load(self.matrix, *index).cast(self.element)

    def right_entry(self, *index: Value) -> Term:
        """A vector is the one right side of every matrix."""
        return self.low.load(self.right, *(index if self.right.array.rank > 1 else index[-2:-1])).cast(self.element)

    def identity(self, *index: Value) -> Term:
        return self.low.term(index[-2]).equal(index[-1]).cast(self.element)

    def of(self, array: Value) -> Elements:
        return functools.partial(self.low.load, array)

    def solution(self, array: Value) -> Elements:
        return self.of(array) if self.right.array.rank > 1 else lambda *index: self.low.load(array, *index, 0)

    def triangle(self, inside: Elements, *, upper: bool, outside: Elements | None = None) -> Elements:
        def element(*index: Value) -> Term:
            is_inside = self.low.term(index[-2]).apply("less_equal" if upper else "greater_equal", index[-1])
            return is_inside.select(inside(*index), outside(*index) if outside else self.number(0))

        return element

    def cholesky_results(self, factor: Elements) -> list[Elements]:
        """`cho_factor` also says which triangle holds the factor. The other one, which is undefined, is the input's."""
        if self.name == "cholesky":
            return [self.triangle(factor, upper=self.is_upper)]
        is_lower = self.low.term(const(not self.is_upper))
        return [self.triangle(factor, upper=self.is_upper, outside=self.entry), lambda *_: is_lower]

    def everywhere(self, shape: Sequence[Value], condition: Elements) -> Value:
        return self.b.nest(shape, lambda *index: [condition(*index).value], ["logical_and"])[0]

    # Arrays

    def by_columns(self, element: ScalarType, *shape: Value) -> ArrayType:
        """That of a stack of matrices or vectors, as LAPACK lays them out."""
        axes = range(len(self.stack) + len(shape))
        return dense(element, [*self.stack, *shape], [*axes[: len(self.stack)], *axes[len(self.stack) :][::-1]])

    def copied(self, source: Elements, rows: Value, columns: Value) -> Value:
        return self.b.map(self.by_columns(self.element, rows, columns), lambda *index: source(*index).value)

    def lapack(self, name: str, arrays: Sequence[Value], integers: Sequence[Value | int], *, reads: int = 0) -> None:
        """All but the first `reads` arrays are written."""
        operands, writes = [*arrays, *map(as_value, integers)], tuple(range(reads, len(arrays)))
        self.b.emit(ops.LAPACK, operands, name=name, stack=len(self.stack), writes=writes)

    def results(self, *sources: Elements | Value) -> Sequence[Value]:
        """An array that already has its result's type is not copied."""

        def result(type: object, source: Elements | Value) -> Value:
            if isinstance(source, Value) and source.type == type:
                return source
            elements = self.of(source) if isinstance(source, Value) else source
            if isinstance(type, ArrayType):
                return self.b.map(type, lambda *index: elements(*index).cast(type.element).value)
            assert isinstance(type, ScalarType)
            return elements().cast(type).value

        return [result(*pair) for pair in zip(self.types, sources, strict=True)]


def conjugate(x: Term) -> Term:
    return x.conjugate() if x.type.kind == "c" else x


def transposed(elements: Elements, *, conjugated: bool = True) -> Elements:
    def element(*index: Value) -> Term:
        x = elements(*index[:-2], index[-1], index[-2])
        return conjugate(x) if conjugated else x

    return element
