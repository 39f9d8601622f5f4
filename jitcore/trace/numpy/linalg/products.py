"""Matrix products. Large ones go to BLAS; the others are loops of our own, so that they fuse."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import F32, ScalarType
from jitcore.ir.values import ONE, Value, dense, product, static
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, fail, shape_text
from jitcore.trace.core.registry import implements
from jitcore.trace.core.values import Array, Operand, Traced, element_type
from jitcore.trace.numpy.core import arrays, memory_order
from jitcore.trace.numpy.core.index_helpers import ravel_index
from jitcore.trace.numpy.elementwise import ufuncs
from jitcore.trace.numpy.shape import reshape, shapes

_SMALL_PRODUCT = 12**3  # multiplications: below this a call to BLAS costs more than it saves
_FLAT, _LARGE_MATRIX = 16, 64 * 64  # so few rows do not repay a pass over a matrix with this many elements
_TINY = 4  # two axes this short, as in a rotation of many points, are unrolled into a loop over the third


def uses_blas(type: ScalarType, rows: Value, depth: Value, columns: Value, *, stacked: bool) -> bool:
    if type.kind not in "fc" or type.name == "f16" or ONE in (rows, depth, columns):
        return False
    if sum((static(n) or math.inf) <= _TINY for n in (rows, depth, columns)) > 1:
        return False
    work, repeated = static(rows * depth * columns), stacked or current().loop_depth > 0
    return not (repeated and work is not None and work <= _SMALL_PRODUCT)


def sum_of_products(type: ScalarType, extents: list[Value], factors: Callable[..., list[Value]]) -> Value:
    """The sum over a box of the product of the values that `factors` gives at each point."""
    b, working = builder(), F32 if type.name == "f16" else type

    def term(*point: Value) -> list[Value]:
        first, *rest = (b.cast(b.cast(x, type), working) for x in factors(*point))
        for factor in rest:
            first = b.apply("multiply", first, factor)
        return [first]

    return b.cast(b.nest(extents, term, ["add"])[0], type)


def _stack_of(x: Array) -> Array | None:
    """The first element of each matrix, whose memory order a product keeps."""
    stacked = range(x.ndim - 2)
    order = [axis for axis in x.type.order if axis in stacked]
    return arrays.view(x, x.extents[:-2], lambda *at: [*at, 0, 0], order) if stacked else None


def _vectors_times_matrix(x: Array, y: Array, type: ScalarType) -> Array | None:
    """A stack of rows times one matrix, or one matrix times a stack of columns, as the rows of a matrix product."""
    if x.ndim > y.ndim == 2 and x.extents[-2] == ONE:
        vectors, matrix = arrays.view(x, [*x.extents[:-2], x.extents[-1]], lambda *at: [*at[:-1], 0, at[-1]]), y
    elif y.ndim > x.ndim == 2 and y.extents[-1] == ONE:
        vectors = arrays.view(y, y.extents[:-1], lambda *at: [*at, 0])
        matrix = arrays.view(x, x.extents[::-1], lambda i, j: [j, i], x.type.order[::-1])
    else:
        return None
    large = uses_blas(type, vectors.extents[-2], vectors.extents[-1], matrix.extents[-1], stacked=True)
    return arrays.asarray(matmul(vectors, matrix)) if large else None


def _as_one_product(x: Array, y: Array) -> Callable[..., Value] | None:
    """A stack of flat matrices times a large one, or a large one times narrow ones. Gives the result's elements."""
    if min(x.ndim, y.ndim) != 2 or x.ndim == y.ndim:
        return None
    is_left = x.ndim > 2
    stack, matrix = (x, y) if is_left else map(shapes.matrix_transpose, (y, x))
    *leading, depth = stack.extents
    if (static(leading[-1]) or math.inf) > _FLAT or (static(product(matrix.extents)) or math.inf) < _LARGE_MATRIX:
        return None
    rows = arrays.asarray(matmul(reshape.for_reading(stack, [product(leading), depth]), matrix))

    def element(*at: Value) -> Value:
        i, j = at[-2:] if is_left else at[:-3:-1]
        return arrays.load(rows, [ravel_index([*at[:-2], i], leading), j])

    return element


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Traced, b: Traced, /, out: Traced = None) -> Operand:
    x, y = arrays.asarray(a), arrays.asarray(b)
    if x.ndim == 0 or y.ndim == 0:
        fail(ValueError, "matmul: an input operand does not have enough dimensions")
    type = element_type(evaluate(np.matmul.resolve_dtypes, (x.dtype, y.dtype, None))[-1])
    depth, other = x.extents[-1], y.extents[-min(y.ndim, 2)]
    message = f"matmul: shapes {shape_text(x.ndim)} and {shape_text(y.ndim)} have a mismatch in their core dimension"
    arrays.require_shapes(builder().apply("equal", depth, other), ValueError, message, x.extents, y.extents)
    batch = arrays.broadcast_shapes(x.extents[:-2], y.extents[:-2])
    rows, columns = list(x.extents[-2:-1]), list(y.extents[-1:]) if y.ndim > 1 else []
    left, right = (arrays.broadcast_index(z.extents[:-2], batch) for z in (x, y))
    shape, n = [*batch, *rows, *columns], len(batch)
    order = [*memory_order.result_order([_stack_of(x), _stack_of(y)], n), *range(n, len(shape))] if n > 1 else None
    if rows and columns and uses_blas(type, rows[0], depth, columns[0], stacked=bool(batch)):
        if (merged := _as_one_product(x, y)) is not None:
            return ufuncs.deliver(arrays.result(type.dtype, shape, merged, order), out)
        operands = [
            arrays.view(
                arrays.asarray(z, type.dtype), [*batch, *z.extents[-2:]], lambda *at, s=source: [*s(*at[:n]), *at[n:]]
            )
            if batch
            else arrays.asarray(z, type.dtype)
            for z, source in ((x, left), (y, right))
        ]
        emitted = builder().emit(ops.MATMUL, [z.value for z in operands], [dense(type, shape, order)])
        return ufuncs.deliver(Array(emitted.result), out)
    if (vectors := _vectors_times_matrix(x, y, type)) is not None:
        unit = n + (x.ndim == 2)
        result = arrays.result(type.dtype, shape, lambda *at: arrays.load(vectors, at[:unit] + at[unit + 1 :]), order)
        return ufuncs.deliver(result, out)

    def element(*at: Value) -> Value:
        row, column = at[n : n + len(rows)], at[n + len(rows) :]

        def factors(k: Value) -> list[Value]:
            return [arrays.load(x, [*left(*at[:n]), *row, k]), arrays.load(y, [*right(*at[:n]), k, *column])]

        return sum_of_products(type, [depth], factors)

    return ufuncs.deliver(arrays.result(type.dtype, shape, element, order), out)
