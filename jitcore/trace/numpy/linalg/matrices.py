"""Diagonals, triangles, and the products that sum nothing."""

from __future__ import annotations

import functools

import numpy as np

from jitcore.ir.types import DType
from jitcore.ir.values import FALSE, Value, const
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import fail, require, require_machine_number
from jitcore.trace.core.registry import implements, ufunc_method
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Operand, Traced, element_type, is_integer, is_number, number
from jitcore.trace.numpy.core import arrays, memory_order, subscripts
from jitcore.trace.numpy.core.options import as_flag
from jitcore.trace.numpy.elementwise import ufuncs
from jitcore.trace.numpy.reductions import reductions
from jitcore.trace.numpy.shape import reshape, shapes


def _offset(k: Traced) -> Value:
    """A diagonal's offset, clamped so that sums with it cannot overflow."""
    return builder().clamp(arrays.as_index(k), -(2**60), 2**60)


def _diagonal(x: Array, offset: Traced, axis1: Traced, axis2: Traced) -> Array:
    if x.ndim < 2:
        fail(ValueError, "diag requires an array of at least two dimensions")
    b, k = builder(), _offset(offset)
    require(b.apply("equal", b.clamp(k, -(2**31), 2**31 - 1), k), OverflowError, "the offset does not fit a C int")
    first, second = arrays.as_axis(axis1, x.ndim), arrays.as_axis(axis2, x.ndim)
    if first == second:
        fail(ValueError, "axis1 and axis2 cannot be the same")
    starts = {first: b.apply("maximum", -k, 0), second: b.apply("maximum", k, 0)}
    length = b.apply("maximum", b.apply("minimum", *(x.extents[axis] - i for axis, i in starts.items())), 0)
    others = [axis for axis in range(x.ndim) if axis not in starts]

    def source(*at: Value) -> list[Value]:
        return [starts[axis] + at[-1] if axis in starts else at[others.index(axis)] for axis in range(x.ndim)]

    order = dict.fromkeys(others.index(axis) if axis in others else len(others) for axis in x.type.order)
    return arrays.view(x, [*(x.extents[axis] for axis in others), length], source, list(order))


@implements(np.diagonal, method="diagonal")
def diagonal(a: Traced, offset: Traced = 0, axis1: Traced = 0, axis2: Traced = 1) -> Array:
    return Array(_diagonal(arrays.asarray(a), offset, axis1, axis2).value, whole=FALSE, readonly=True)


@implements(np.trace, method="trace")
def _trace(
    a: Traced, offset: Traced = 0, axis1: Traced = 0, axis2: Traced = 1, dtype: Traced = None, out: Traced = None
) -> Operand:
    return reductions.sum_(diagonal(a, offset, axis1, axis2), -1, dtype, out)


implements(np.linalg.diagonal)(lambda x, /, *, offset=0: diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: _trace(x, offset, -2, -1, dtype))


@implements(np.diag)
def _diag(v: Traced, k: Traced = 0) -> Array:
    b, x = builder(), arrays.asarray(v)
    if x.ndim != 1:
        return diagonal(x, k) if x.ndim == 2 else fail(ValueError, "Input must be 1- or 2-d.")
    offset, zero = _offset(k), const(0, x.type.element)
    side = arrays.as_extent(number(x.extents[0] + b.apply("absolute", offset), int))
    first_row = b.apply("maximum", -offset, 0)

    def element(i: Value, j: Value) -> Value:
        return b.branch(b.apply("equal", j - i, offset), lambda: [arrays.load(x, [i - first_row])], lambda: [zero])[0]

    return arrays.generate(x.dtype, [side, side], element)


implements(np.diagflat)(lambda v, k=0: _diag(reshape.flattened(v), k))


@implements(np.fill_diagonal)
def _fill_diagonal(a: Traced, val: Traced, wrap: Traced = False) -> None:
    if not isinstance(a, Array) or as_flag(wrap, "wrap"):
        raise Unsupported("this use of np.fill_diagonal")
    if a.ndim < 2:
        fail(ValueError, "array must be at least 2-d")
    b = builder()
    for n in a.extents[1:] if a.ndim > 2 else ():
        require(b.apply("equal", n, a.extents[0]), ValueError, "All dimensions of input must be of equal length")
    arrays.require_writeable(a, "underlying array")
    target = arrays.view(a, [b.apply("minimum", *a.extents[:2])], lambda i: [i] * a.ndim)
    if is_number(val):
        arrays.assign(target, val)
        return
    values = reshape.flattened(arrays.asarray(val, a.dtype))
    (count,) = values.extents

    def repeating(i: Value) -> Value:
        return arrays.load(values, [b.apply("remainder", i, count)])

    b.branch(b.apply("greater", count, 0), lambda: arrays.fill(target, repeating))


def _band(relation: str, rows: Traced, columns: Traced, k: Traced, dtype: Traced, order: Traced = "C") -> Array:
    """Ones where the offset of an element from the main diagonal stands in this relation to `k`."""
    b, lengths = builder(), [rows, rows if columns is None else columns]
    if relation != "equal":  # NumPy compares two ranges, which may be of floats and are empty for a negative length
        if not all(is_integer(arrays.scalar(x)) for x in (*lengths, k)):
            raise Unsupported("a triangle whose bounds are not integers")
        lengths = [number(b.apply("maximum", arrays.as_index(n), 0), int) for n in lengths]
    shape, offset, type = arrays.as_shape(lengths), _offset(k), element_type(arrays.as_dtype(dtype))
    axes = memory_order.as_order(order, 2)
    return arrays.generate(type.dtype, shape, lambda i, j: b.cast(b.apply(relation, j - i, offset), type), axes)


@implements(np.eye)
def _eye(N: Traced, M: Traced = None, k: Traced = 0, dtype: Traced = float, order: Traced = "C") -> Array:
    return _band("equal", N, M, k, dtype, order)


@implements(np.identity)
def _identity(n: Traced, dtype: Traced = None) -> Array:
    return _band("equal", n, n, 0, dtype)


@implements(np.tri)
def _tri(N: Traced, M: Traced = None, k: Traced = 0, dtype: Traced = float) -> Array:
    return _band("less_equal", N, M, k, dtype)


def _triangle(relation: str, m: Traced, k: Traced = 0) -> Operand:
    x = arrays.asarray(m)
    if x.ndim == 0:
        fail(TypeError, "a triangle needs an array of at least one dimension")
    return arrays.asarray(ufuncs.where(_band(relation, x.shape[-2:][0], x.shape[-1], k, bool), x, x.dtype.type(0)))


implements(np.tril)(functools.partial(_triangle, "less_equal"))
implements(np.triu)(functools.partial(_triangle, "greater_equal"))


def _triangle_indices(relation: str, n: Traced, k: Traced = 0, m: Traced = None) -> tuple[Array, ...]:
    return tuple(map(arrays.copy, subscripts.nonzero(_band(relation, n, m, k, bool))))


implements(np.tril_indices)(functools.partial(_triangle_indices, "less_equal"))
implements(np.triu_indices)(functools.partial(_triangle_indices, "greater_equal"))

# Products


@ufunc_method("outer")
def _ufunc_outer(ufunc: np.ufunc, a: Traced, b: Traced, /, *, out: Traced = None, dtype: Traced = None) -> Operand:
    x, y = arrays.asarray(a), arrays.asarray(b)
    if ufunc.nin != 2:
        fail(ValueError, "outer product only supported for binary functions")
    pair = zip((a, b), (shapes.expand_dims(x, tuple(range(-y.ndim, 0))), y), strict=True)
    operands = [given if ufuncs.is_weak_in_methods(given) else array for given, array in pair]
    return ufuncs.call_ufunc(ufunc, *operands, out=out, dtype=dtype)


@implements(np.outer)
def _outer(a: Traced, b: Traced, out: Traced = None) -> Operand:
    return _ufunc_outer(np.multiply, reshape.flattened(a), reshape.flattened(b), out=out)


@implements(np.kron)
def _kron(a: Traced, b: Traced) -> Traced:
    x, y = arrays.asarray(a), arrays.asarray(b)
    if x.ndim == 0 or y.ndim == 0:
        return x * y
    rank = max(x.ndim, y.ndim)
    x, y = shapes.with_rank(x, rank), shapes.with_rank(y, rank)
    blocks = shapes.expand_dims(x, tuple(range(1, 2 * rank, 2))) * shapes.expand_dims(y, tuple(range(0, 2 * rank, 2)))
    shape = [n * m for n, m in zip(x.extents, y.extents, strict=True)]
    if rank > 2:  # NumPy's reshaping may then give a view, which is not in C order
        return reshape.reshape(blocks, tuple(number(n, int) for n in shape))
    return reshape.for_reading(arrays.asarray(blocks), shape)


@implements(np.cross)
def _cross(
    a: Traced, b: Traced, axisa: Traced = -1, axisb: Traced = -1, axisc: Traced = -1, axis: Traced = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = arrays.asarray(a), arrays.asarray(b)
    if x.ndim == 0 or y.ndim == 0:
        fail(ValueError, "At least one array has zero dimension")
    dtype = arrays.result_type(x, y)
    u, v = _components(x, axisa, dtype), _components(y, axisb, dtype)
    parts = [ufuncs.call_ufunc(np.subtract, u[i] * v[j], u[j] * v[i]) for i, j in ((1, 2), (2, 0), (0, 1))]
    result = arrays.allocate(dtype, [*arrays.extents_of(parts[0]), const(3)])
    for k, part in enumerate(parts):
        result[..., k] = part
    return shapes.moveaxis(result, -1, [axisc])


def _components(x: Array, axis: Traced, dtype: DType) -> list[Array]:
    vectors = shapes.moveaxis(arrays.asarray(x, dtype), [axis], -1)
    b, n = builder(), vectors.extents[-1]
    if n == const(2):
        raise Unsupported("the cross product of vectors in a plane")
    require_machine_number(b.apply("not_equal", n, 2), "vectors in a plane change the rank of a cross product")
    require(b.apply("equal", n, 3), ValueError, "incompatible dimensions for cross product (dimension must be 2 or 3)")
    return [arrays.asarray(vectors[..., k]) for k in range(3)]
