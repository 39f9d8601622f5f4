"""Saves the pullback of a solve a factorisation, where that of a determinant inverts the same matrix anyway."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.activity import Activity
from jitcore.autodiff.custom import CUSTOM
from jitcore.ir import ops
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value


def with_shared_inverses(region: Region) -> Region:
    """Each such solve becomes a product with an inverse of its own, which `cse` merges with the other."""
    found = list(_candidates(region))
    activity = Activity(region) if found else None
    chosen = {solve: inverse for solve, inverse, owner in found if activity and activity.affects(owner)}
    return buffers.rewritten(region, _Multiplier(chosen))


def _in_pullbacks(region: Region, name: str) -> Iterator[tuple[Op, Op]]:
    """The routines of this name on one matrix, each with the op whose pullback it is in."""
    for owner in region.ops:
        for op in owner.body.ops if owner.kind is CUSTOM and owner.regions else ():
            if op.kind is ops.LINALG and op.attrs["name"] == name and len(op.results) == 1:
                arrays = [x.array for x in (*op.operands, op.result) if buffers.is_array(x)]
                is_plain = len(arrays) > len(op.operands) and len({x.element for x in arrays}) == 1
                if is_plain and all(x.rank <= 2 for x in arrays):
                    yield op, owner


def _candidates(region: Region) -> Iterator[tuple[Op, Op, Op]]:
    inverses = {op.operands[0]: (op, owner) for op, owner in _in_pullbacks(region, "inv")}
    for solve, _ in _in_pullbacks(region, "solve"):
        view = producer(solve.operands[0], ops.VIEW)
        is_transpose = view and view.body.yields == view.body.args[::-1]
        if view and is_transpose and view.operands[0] in inverses:
            (matrix,), (rows, columns) = view.operands, view.result.array.shape
            if matrix.array.shape == (columns, rows):
                yield solve, *inverses[matrix]


class _Multiplier(Replacer[Op]):
    def replace(self, op: Op, inversion: Op) -> Sequence[Value]:
        b, type, right = self.b, op.result.array.map(self.value), self.value(op.operands[1])
        (inverse,) = self.copy(inversion)
        transposed = b.view(inverse, inverse.array.shape, inverse.array.order[::-1], lambda i, j: [j, i])
        if type.rank == 2:
            return b.emit(ops.MATMUL, [transposed, right], [type]).results

        def term(i: Value, k: Value) -> Value:
            return b.apply("multiply", b.load(transposed, [i, k]), b.load(right, [k]))

        return [b.map(type, lambda i: statements.sum_over(b, type.element, type.shape, lambda k: term(i, k)))]
