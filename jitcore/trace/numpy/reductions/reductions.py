"""Reductions over some or all axes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir import ops
from jitcore.ir.combiners import COMBINERS
from jitcore.ir.types import BOOL, F32, F64, I64, DType, ScalarType
from jitcore.ir.values import ONE, TRUE, ZERO, Value, const, dense, dot, product
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import evaluate, fail, require
from jitcore.trace.core.registry import implements, run_handler, ufunc_method
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import UNBOUND, Array, Operand, Traced, element_type, is_integer, number
from jitcore.trace.numpy.core import arrays, memory_order
from jitcore.trace.numpy.core.index_helpers import inserted, order_without, replaced
from jitcore.trace.numpy.core.options import as_flag, as_int
from jitcore.trace.numpy.elementwise import ufuncs
from jitcore.trace.numpy.shape import shapes


def reduce(x: Array, axes: Sequence[int], name: str, type: ScalarType, item: Callable[..., Sequence[Value]]) -> Operand:
    """Combine `item(*index)` over the axes, in the order of memory. The result is the last of the combined values."""
    b = builder()
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    walked = [axis for axis in x.type.order if axis in axes]

    def element(*outer: Value) -> Value:
        def body(*inner: Value) -> Sequence[Value]:
            index = dict(zip(kept + walked, outer + inner, strict=True))
            return item(*(index[axis] for axis in range(x.ndim)))

        return b.cast(b.nest([x.extents[axis] for axis in walked], body, [name])[-1], type)

    order = order_without(memory_order.result_order([x], x.ndim), axes)
    return arrays.result(type.dtype, [x.extents[axis] for axis in kept], element, order)


def keep_axes(value: Operand, x: Array, axes: Sequence[int], keepdims: Traced) -> Operand:
    """The result of a reduction of `x`, with axes of length one put back if `keepdims` asks for that."""
    if not as_flag(keepdims, "keepdims") or x.ndim == 0:
        return value
    shape = [ONE if axis in axes else n for axis, n in enumerate(x.extents)]
    reduced, kept = arrays.asarray(value), [axis for axis in range(x.ndim) if axis not in axes]
    by_stride = (kept[k] for k in reduced.type.order)
    order = [axis if axis in axes else next(by_stride) for axis in x.type.order]
    result = arrays.view(reduced, shape, lambda *at: [at[axis] for axis in kept], order)
    result.whole = TRUE
    return result


def _require_elements(x: Array, axes: Sequence[int], message: str) -> None:
    for axis in axes:
        require(builder().apply("greater", x.extents[axis], 0), ValueError, message)


def _reduced_axes(axis: Traced, x: Array) -> tuple[int, ...]:
    """A 0-d array lets its missing axis be named."""
    if x.ndim == 0 and is_integer(axis) and as_int(axis, "axis") in (0, -1):
        return ()
    return arrays.as_axis_tuple(axis, x.ndim)


def _fold(ufunc: np.ufunc, x: Array, axis: int, type: ScalarType) -> Operand:
    """A reduction from left to right, for a ufunc whose operands cannot be regrouped."""
    b, name = builder(), ufunc.__name__
    if ufunc.identity is None:
        _require_elements(x, [axis], f"zero-size array to reduction operation {name} which has no identity")

    def element(*outer: Value) -> Value:
        def item(i: Value) -> Value:
            return b.cast(arrays.load(x, inserted(outer, axis, i)), type)

        start, first = (1, item(ZERO)) if ufunc.identity is None else (0, const(ufunc.identity, type))
        return b.serial(start, x.extents[axis], lambda i, total: [b.apply(name, total, item(i))], [first])[0]

    return arrays.result(type.dtype, replaced(x.extents, axis), element, order_without(x.type.order, [axis]))


@ufunc_method("reduce")
def reduce_ufunc(
    ufunc: np.ufunc,
    array: Traced,
    axis: Traced = 0,
    dtype: Traced = None,
    out: Traced = None,
    keepdims: Traced = False,
    initial: Traced = UNBOUND,
    where: Traced = True,
) -> Operand:
    b, x, name = builder(), arrays.asarray(array), ufuncs.kind_of(ufunc).name
    if initial is None or (out is not None and dtype is None and arrays.as_ndarray(out).dtype != x.dtype):
        raise Unsupported(f"this use of {name}.reduce")
    axes = _reduced_axes(axis, x)
    wanted = None if dtype is None else arrays.as_dtype(dtype)
    type = element_type(evaluate(ufunc.reduce, np.ones(1, x.dtype), dtype=wanted).dtype)
    working = F32 if type.name == "f16" else type
    if type.kind not in ufuncs.kind_of(ufunc).kinds:
        raise Unsupported(f"{name} on {type.dtype}")
    if name not in COMBINERS:
        if len(axes) != 1 or initial is not UNBOUND or where is not True or type.name == "f16" or ufunc is np.power:
            raise Unsupported(f"this use of {name}.reduce")
        return ufuncs.deliver(keep_axes(_fold(ufunc, x, axes[0], type), x, axes, keepdims), out, "unsafe")
    if ufunc.identity is None and initial is UNBOUND:
        if where is not True:
            raise Unsupported("`where` without `initial`")
        _require_elements(x, axes, f"zero-size array to reduction operation {name} which has no identity")
    if len(arrays.extents_of(mask := arrays.as_mask(where))) > x.ndim:
        fail(ValueError, "`where` has more dimensions than the array")
    arrays.require_broadcast(arrays.extents_of(mask), x.extents)
    selected, (identity,) = arrays.reader(mask, x.extents, BOOL), COMBINERS[name].identity(working)

    def item(*index: Value) -> list[Value]:
        return [b.select(selected(*index), b.cast(b.cast(arrays.load(x, index), type), working), identity)]

    result = reduce(x, axes, name, type, item)
    if initial is not UNBOUND:
        result = ufuncs.call_ufunc(ufunc, result, number(arrays.convert(arrays.scalar(initial), type)))
    return ufuncs.deliver(keep_axes(result, x, axes, keepdims), out, "unsafe")


def _with_dtype(ufunc: np.ufunc, a: Traced, axis: Traced = None, *args: Traced, **keywords: Traced) -> Operand:
    return run_handler(reduce_ufunc, [ufunc, a, axis, *args], keywords)


def without_dtype(ufunc: np.ufunc, a: Traced, axis: Traced = None, *args: Traced, **keywords: Traced) -> Operand:
    return run_handler(reduce_ufunc, [ufunc, a, axis, None, *args], keywords)


sum_ = implements(np.sum, method="sum")(functools.partial(_with_dtype, np.add))
prod = implements(np.prod, method="prod")(functools.partial(_with_dtype, np.multiply))
implements(np.max, np.amax, method="max")(functools.partial(without_dtype, np.maximum))
implements(np.min, np.amin, method="min")(functools.partial(without_dtype, np.minimum))
implements(np.any, method="any")(functools.partial(without_dtype, np.logical_or))
implements(np.all, method="all")(functools.partial(without_dtype, np.logical_and))


def position(name: str, a: Traced, axis: Traced = None, out: Traced = None, *, keepdims: Traced = False) -> Operand:
    x = arrays.asarray(a)
    if x.dtype.kind == "c":
        raise Unsupported(f"{name} of complex numbers")
    axes = _reduced_axes(axis if axis is None else arrays.as_axis(axis, max(x.ndim, 1)), x)
    _require_elements(x, axes, f"attempt to get {name} of an empty sequence")
    # Ties go to the first in C order, so that is the order in which the elements must be met.
    x = arrays.view(x, x.extents, lambda *at: at)
    steps = dense(I64, [x.extents[k] for k in axes]).strides
    result = reduce(x, axes, name, I64, lambda *at: [arrays.load(x, at), dot((at[k] for k in axes), steps)])
    return ufuncs.deliver(keep_axes(result, x, axes, keepdims), out, "no")


implements(np.argmax, method="argmax")(functools.partial(position, "argmax"))
implements(np.argmin, method="argmin")(functools.partial(position, "argmin"))


def _averaging_dtype(x: Array, dtype: Traced) -> DType:
    chosen = arrays.as_dtype(dtype, x.dtype if x.dtype.kind in "fc" else float)
    if chosen.kind not in "fc":
        raise Unsupported("an average with an integer dtype")
    return chosen


def _population(x: Array, axes: Sequence[int], where: Traced) -> Operand:
    """How many elements each result is made from."""
    if where is True:
        return number(product(x.extents[axis] for axis in axes))
    mask = arrays.asarray(where)
    arrays.require_broadcast(mask.extents, x.extents)
    return sum_(shapes.broadcast(mask, x.extents), axes)


def _divided(total: Operand, count: Operand, dtype: DType) -> Operand:
    b, type = builder(), element_type(arrays.dtype_of(total))

    def quotient(x: Value, n: Value) -> Value:
        return b.cast(b.apply("divide", x, n), element_type(dtype))

    # A count of more than 2048 would be rounded in float16.
    working = F32 if type.name == "f16" else type
    shape = arrays.extents_of(total)
    dividend, divisor = (arrays.reader(x, shape, working) for x in (total, count))
    order = total.type.order if isinstance(total, Array) else ()
    return arrays.result(dtype, shape, lambda *at: quotient(dividend(*at), divisor(*at)), order)


@implements(np.mean, method="mean")
def mean(
    a: Traced,
    axis: Traced = None,
    dtype: Traced = None,
    out: Traced = None,
    keepdims: Traced = False,
    *,
    where: Traced = True,
) -> Operand:
    x = arrays.asarray(a)
    axes, result = arrays.as_axis_tuple(axis, x.ndim), _averaging_dtype(x, dtype)
    total = sum_(x, axes, np.float32 if result == np.float16 else result, where=where)
    return ufuncs.deliver(keep_axes(_divided(total, _population(x, axes, where), result), x, axes, keepdims), out)


def squared_magnitude(value: Value) -> Value:
    b = builder()
    if value.scalar.kind != "c":
        return b.apply("multiply", value, value)
    return b.apply("add", *(squared_magnitude(b.pure(part, value)) for part in (ops.REAL, ops.IMAG)))


def variance(
    no_freedom: float,
    a: Traced,
    axis: Traced = None,
    dtype: Traced = None,
    out: Traced = None,
    ddof: Traced = 0,
    keepdims: Traced = False,
    *,
    where: Traced = True,
    correction: Traced = UNBOUND,
) -> Operand:
    """`no_freedom` is the divisor where there are no more elements than `ddof`."""
    b, x = builder(), arrays.asarray(a)
    axes, working = arrays.as_axis_tuple(axis, x.ndim), _averaging_dtype(x, dtype)
    if dtype is not None and x.dtype.kind == "c":
        raise Unsupported("the variance of complex numbers with a dtype")
    lost = arrays.scalar(ddof if correction is UNBOUND else correction)
    if arrays.dtype_of(lost).kind == "c" or (correction is not UNBOUND and static_value(ddof, "`ddof`") != 0):
        raise Unsupported("this `ddof` or `correction`")
    deviations = arrays.asarray(x - mean(x, axes, working, keepdims=True, where=where))
    squares = arrays.elementwise(squared_magnitude, np.finfo(deviations.dtype).dtype, [deviations], [None])
    total = sum_(squares, axes, np.finfo(working).dtype, where=where)

    def freedom(count: Value, lost: Value) -> Value:
        left = b.apply("subtract", count, lost)
        return b.select(b.apply("less_equal", left, 0), no_freedom, left)

    operands = [_population(x, axes, where), lost]
    result = _divided(total, arrays.elementwise(freedom, F64.dtype, operands, [F64, F64]), arrays.dtype_of(total))
    return ufuncs.deliver(keep_axes(result, x, axes, keepdims), out)


def deviation(
    no_freedom: float,
    a: Traced,
    axis: Traced = None,
    dtype: Traced = None,
    out: Traced = None,
    *args: Traced,
    **keywords: Traced,
) -> Operand:
    squared = run_handler(variance, [no_freedom, a, axis, dtype, None, *args], keywords)
    return ufuncs.deliver(ufuncs.root_of_sum(squared), out)


implements(np.var, method="var")(functools.partial(variance, 0.0))
implements(np.std, method="std")(functools.partial(deviation, 0.0))
