"""Work that must keep its order: running totals, and updates at indices that may repeat."""

from __future__ import annotations

import functools

import numpy as np

from jitcore.ir.combiners import COMBINERS
from jitcore.ir.types import F64, I64, ScalarType
from jitcore.ir.values import ONE, ZERO, Value, const
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import evaluate, fail, require, require_machine_number
from jitcore.trace.core.registry import implements, ufunc_method
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Operand, Traced, element_type, number
from jitcore.trace.numpy.core import arrays, memory_order, subscripts
from jitcore.trace.numpy.core.index_helpers import mostly, replaced, walk
from jitcore.trace.numpy.core.options import as_flag
from jitcore.trace.numpy.elementwise import ufuncs
from jitcore.trace.numpy.shape import reshape, shapes


def _neutral(name: str, type: ScalarType) -> Value | None:
    """A start that leaves the first element as it is, to the bit."""
    if name == "add" and type.kind in "fc":
        return const(complex(-0.0, -0.0) if type.kind == "c" else -0.0, type)
    return COMBINERS[name].identity(type)[0] if name in COMBINERS and type.kind != "c" else None


def _scan(name: str, x: Array, axis: int, result: Array) -> None:
    b, type, order = builder(), result.type.element, x.type.order
    slow, fast = order[: order.index(axis)], order[order.index(axis) + 1 :]
    neutral = _neutral(name, type)

    def index_of(*point: Value) -> list[Value]:
        return [point[order.index(k)] for k in range(x.ndim)]

    def along_fastest(*outer: Value) -> None:
        def step(i: Value, total: Value) -> list[Value]:
            at = index_of(*outer, i, *[ZERO] * len(fast))
            item = b.cast(arrays.load(x, at), type)
            total = b.apply(name, total, item)
            if neutral is None:
                total = b.select(b.apply("greater", i, 0), total, item)
            b.store(total, result.value, at)
            return [total]

        b.serial(0, x.extents[axis], step, [const(0, type) if neutral is None else neutral])

    def update(*point: Value) -> None:
        at = index_of(*point)
        item, previous = b.cast(arrays.load(x, at), type), replaced(at, axis, at[axis] - 1)
        later = b.apply("greater", at[axis], 0)
        total = mostly(later, lambda: b.apply(name, arrays.load(result, previous), item), lambda: item)
        b.store(total, result.value, at)

    def row_by_row(*outer: Value) -> None:
        inner = [x.extents[k] for k in fast]
        b.serial(0, x.extents[axis], lambda i: b.nest(inner, functools.partial(update, *outer, i)))

    b.nest([x.extents[k] for k in slow], along_fastest if all(x.extents[k] == ONE for k in fast) else row_by_row)


def _scan_dtype(ufunc: np.ufunc, x: Array, dtype: Traced, out: Traced) -> ScalarType:
    wanted = None if dtype is None else arrays.as_dtype(dtype)
    if out is not None and dtype is None and arrays.as_ndarray(out).dtype != x.dtype:
        raise Unsupported("a running total into an array of another dtype")
    type = element_type(evaluate(ufunc.accumulate, np.ones(1, x.dtype), 0, wanted).dtype)
    if type.kind not in ufuncs.kind_of(ufunc).kinds or (ufunc is np.power and type.kind == "i"):
        raise Unsupported(f"{ufunc.__name__}.accumulate on {type.dtype}")
    return type


@ufunc_method("accumulate")
def accumulate(ufunc: np.ufunc, array: Traced, axis: Traced = 0, dtype: Traced = None, out: Traced = None) -> Operand:
    x = arrays.asarray(array)
    if x.ndim == 0:
        fail(TypeError, "cannot accumulate on a scalar")
    axes = arrays.as_axes(axis, x.ndim)
    if len(axes) != 1:
        fail(ValueError, "accumulate does not allow multiple axes")
    result = arrays.allocate(_scan_dtype(ufunc, x, dtype, out).dtype, x.extents, memory_order.result_order([x], x.ndim))
    _scan(ufunc.__name__, x, axes[0], result)
    return ufuncs.deliver(result, out, "unsafe")


def cumulate(ufunc: np.ufunc, a: Traced, axis: Traced = None, dtype: Traced = None, out: Traced = None) -> Operand:
    x = reshape.flattened(a) if axis is None else shapes.at_least(1, a)
    return accumulate(ufunc, x, 0 if axis is None else arrays.as_axis(axis, x.ndim), dtype, out)


implements(np.cumsum, method="cumsum")(functools.partial(cumulate, np.add))
implements(np.cumprod, method="cumprod")(functools.partial(cumulate, np.multiply))


def _cumulative(
    ufunc: np.ufunc, a: Traced, /, *, axis: Traced = None, dtype: Traced = None, include_initial: Traced = False
) -> Operand:
    x = shapes.at_least(1, a)
    if axis is None and x.ndim > 1:
        fail(ValueError, "For arrays which have more than one dimension ``axis`` argument is required.")
    along = 0 if axis is None else arrays.as_axis(axis, x.ndim)
    if not as_flag(include_initial, "include_initial"):
        return accumulate(ufunc, x, along, dtype)
    type, n = _scan_dtype(ufunc, x, dtype, None), x.extents[along]
    result = arrays.allocate(type.dtype, replaced(x.extents, along, n + 1), memory_order.as_order("K", x.ndim, x))
    arrays.fill(shapes.sliced(result, along, 0, ONE), lambda *_: const(ufunc.identity, type))
    _scan(ufunc.__name__, x, along, shapes.sliced(result, along, 1, n))
    return result


implements(np.cumulative_sum)(functools.partial(_cumulative, np.add))
implements(np.cumulative_prod)(functools.partial(_cumulative, np.multiply))


@ufunc_method("at")
def _at(ufunc: np.ufunc, a: Traced, indices: Traced, /, *others: Traced) -> None:
    b, name = builder(), ufuncs.kind_of(ufunc).name
    if not isinstance(a, Array) or a.readonly or len(others) != ufunc.nin - 1 or ufunc is np.power:
        raise Unsupported(f"this use of {name}.at")
    if others and ufuncs.is_weak_in_methods(others[0]):
        others = (arrays.asarray(others[0], ufuncs.resolve(ufunc, [a, arrays.operand(others[0])])[1].dtype),)
    # The copy keeps the values as they were before the first update, should they share memory with `a`.
    operands = [arrays.copy(x) if x.ndim else arrays.only_element(x) for x in map(arrays.asarray, others)]
    *types, _ = ufuncs.resolve(ufunc, [a, *operands], casting="unsafe")
    selection = subscripts.select(a, indices)
    shape, source = selection.shape, selection.source()
    for x in operands:
        arrays.require_broadcast(arrays.extents_of(x), shape)
    readers = [arrays.reader(x, shape, type) for x, type in zip(operands, types[1:], strict=True)]
    order, ordered = selection.order(a, advanced_in_c_order=True), len(selection.advanced_shape)

    def update(*point: Value) -> None:
        at = [point[order.index(axis)] for axis in range(len(shape))]
        index = source(*at)
        value = b.apply(name, b.cast(arrays.load(a, index), types[0]), *(read(*at) for read in readers))
        b.store(b.cast(value, a.type.element), a.value, index)

    extents = [shape[axis] for axis in order]
    b.serial_nest(extents[:ordered], lambda *outer: b.nest(extents[ordered:], functools.partial(update, *outer)))


@implements(np.bincount)
def bincount(x: Traced, /, weights: Traced = None, minlength: Traced = 0) -> Array:
    b, bins = builder(), arrays.asarray(x)
    amounts = None if weights is None else arrays.asarray(weights)
    if bins.dtype.kind not in "biu" or (amounts is not None and (amounts.dtype.kind == "c" or amounts.ndim != 1)):
        raise Unsupported("np.bincount of these types")
    if bins.ndim != 1:
        fail(ValueError, "np.bincount needs a 1-dimensional array")
    if amounts is not None:
        # With no elements NumPy gives integers, whatever the weights.
        require_machine_number(b.apply("greater", bins.extents[0], 0), "an empty array changes a result's dtype")
        same = b.apply("equal", amounts.extents[0], bins.extents[0])
        require(same, ValueError, "The weights and list don't have the same length.")

    def bin_at(i: Value) -> Value:
        return b.cast(arrays.load(bins, [i]), I64)

    least, most = walk(bins.extents, [0], lambda i: [bin_at(i)] * 2, "minimum", "maximum")
    require(b.apply("greater_equal", least, 0), ValueError, "'list' argument must have no negative elements")
    needed = b.clamp(most, -1, 2**62) + 1
    length = arrays.as_extent(number(b.apply("maximum", needed, arrays.as_extent(minlength)), int))
    type = I64 if amounts is None else F64
    result = arrays.allocate(type.dtype, [length])
    arrays.fill(result, lambda _: const(0, type))

    def count(i: Value) -> None:
        at, amount = [bin_at(i)], ONE if amounts is None else b.cast(arrays.load(amounts, [i]), F64)
        b.store(b.apply("add", arrays.load(result, at), amount), result.value, at)

    b.serial(0, bins.extents[0], count)
    return result
