"""`solve` with a Cholesky factor, by substitution. NumPy has no way to know that the matrix is triangular."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import buffer_of
from jitcore.ir.graph import producer
from jitcore.ir.types import F64
from jitcore.ir.values import ZERO, Value
from jitcore.passes.routines.lowering import Lowering


def lower_linear_algebra(low: Lowering) -> Sequence[Value]:
    if low.op.attrs["name"] != "solve" or low.on_gpu or len(low.arrays) != 2 or (is_lower := _triangle(low)) is None:
        return low.library()
    b, (matrix, right) = low.b, low.arrays
    if right.array.rank != 1 or matrix.array.element is not F64 or low.result_type().element is not F64:
        return low.library()
    n = matrix.array.shape[0]

    def own() -> Sequence[Value]:
        x = b.map(low.result_type(), lambda i: low.load(right, i).cast(F64).value)

        def step(k: Value) -> None:
            """It walks the matrix in the order of memory: along row i, or down column i."""
            i = k if is_lower else n - 1 - k
            before, after = (ZERO, i), (i + 1, n)
            known, unknown = (before, after) if is_lower else (after, before)
            if matrix.array.order[-1] == 1:
                (total,) = b.forall(*known, lambda j: [(low.load(matrix, i, j) * low.load(x, j)).value], ["add"])
                low.store((low.load(x, i) - total) / low.load(matrix, i, i), x, i)
            else:
                low.store(found := low.load(x, i) / low.load(matrix, i, i), x, i)
                b.forall(*unknown, lambda j: low.store(low.load(x, j) - low.load(matrix, j, i) * found, x, j))

        b.serial(0, n, step)
        # LAPACK spreads a NaN in its own way.
        return low.either(b.forall(0, n, lambda i: [low.load(x, i).isfinite().value], ["logical_and"])[0], lambda: [x])

    return low.either(b.apply("equal", right.array.shape[0], n), own)


def _triangle(low: Lowering) -> bool | None:
    """Whether the matrix is lower or upper triangular, if it is a factor that nothing changes, or its transpose."""
    matrix = ops.Routine.arrays(low.op)[0]
    factor = buffer_of(matrix)
    maker = producer(factor, ops.LINALG)
    if not maker or maker.attrs["name"] != "cholesky" or not low.usage.is_immutable_temporary(factor):
        return None
    if factor.array.rank != 2 or matrix.array.shape != factor.array.shape:
        return None
    is_lower = not maker.attrs.get("upper")
    if matrix is factor:
        return is_lower
    view = producer(matrix, ops.VIEW)
    return not is_lower if view and view.operands[0] is factor and view.body.yields == view.body.args[::-1] else None
