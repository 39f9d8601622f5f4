"""reshape and ravel, which give a view exactly where NumPy does."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jitcore.ir import ops
from jitcore.ir.graph import producer
from jitcore.ir.types import F64, I64, ArrayType
from jitcore.ir.values import ONE, TRUE, ZERO, Value, const, dense, exact_quotient, is_dense, product, static
from jitcore.trace.control import flow
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail, require, shape_text
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Traced, class_of
from jitcore.trace.numpy.core import arrays, memory_order, options
from jitcore.trace.numpy.core.index_helpers import either, ravel_index, replaced
from jitcore.trace.numpy.shape import shapes


class Group(NamedTuple):
    """Neighbouring axes of the old shape that hold as many elements as these of the new one."""

    old: list[int]
    new: list[int]


def _groups(old: arrays.Shape, new: arrays.Shape) -> list[Group]:
    """The finest grouping that can be proved. Old axes of length one are in no group."""
    axes = [axis for axis, n in enumerate(old) if n != ONE]
    lengths, cuts = [old[axis] for axis in axes], [(0, 0)]
    for i, j in itertools.product(range(1, len(axes)), range(1, len(new))):
        matches = product(lengths[:i]) == product(new[:j]) or product(lengths[i:]) == product(new[j:])
        if matches and i > cuts[-1][0] and j > cuts[-1][1]:
            cuts.append((i, j))
    cuts.append((len(axes), len(new)))
    return [Group(axes[i:k], list(range(j, m))) for (i, j), (k, m) in itertools.pairwise(cuts)]


def _order(x: Array, groups: Sequence[Group]) -> list[int]:
    by_stride = sorted(groups, key=lambda group: x.type.order.index(group.old[-1]) if group.old else 0)
    return [axis for group in by_stride for axis in group.new]


def _continues(x: Array, slow: int, fast: int) -> bool:
    """Whether one step on the `slow` axis lands where running off the end of `fast` would, in the base array."""
    origin = [ZERO] * x.ndim
    step, overrun = replaced(origin, slow, ONE), replaced(origin, fast, x.extents[fast])
    return builder().resolve(x.value, step)[1] == builder().resolve(x.value, overrun)[1]


def _linear_view(x: Array, shape: arrays.Shape) -> Array | None:
    """The view, if an index map describes it. Only such a view lets the array's producer fuse with its users."""
    groups = _groups(x.extents, shape)
    if not all(_continues(x, *pair) for group in groups for pair in itertools.pairwise(group.old)):
        return None

    def source(*at: Value) -> list[Value]:
        index = [ZERO] * x.ndim
        for old, new in groups:
            if old:
                index[old[-1]] = ravel_index([at[k] for k in new], [shape[k] for k in new])
        return index

    return arrays.view(x, shape, source, _order(x, groups))


def reinterpreted(x: Array, type: ArrayType) -> Array:
    return x.viewed(builder().emit(ops.REINTERPRET, [x.value], [type]).result)


def _of_contiguous(x: Array, shape: arrays.Shape) -> Array:
    view = _linear_view(x, shape)
    return reinterpreted(x, dense(x.type.element, shape)) if view is None else view


def _certain_view(x: Array, shape: arrays.Shape) -> Array | None:
    return _of_contiguous(x, shape) if is_dense(x.type, range(x.ndim)) else _linear_view(x, shape)


def _is_viewable(x: Array, group: Group, shape: arrays.Shape) -> Value:
    """Wherever the old strides break their run, the new shape must begin an axis."""
    b, conditions = builder(), []
    starts = dense(I64, [shape[k] for k in group.new]).strides
    count, expected = ONE, ZERO
    for axis in reversed(group.old):
        n, stride = x.extents[axis], x.type.strides[axis]
        is_unit = b.apply("equal", n, 1)
        aligned = (b.apply("equal", count, start) for start in starts)
        conditions.append(either(is_unit, b.apply("equal", stride, expected), *aligned))
        count, expected = count * n, b.select(is_unit, expected, stride * n)
    return b.all(conditions)


def _strides(x: Array, group: Group, shape: arrays.Shape) -> list[Value]:
    """For each new axis of a viewable group, how far its second element is from its first."""
    b, counts = builder(), dense(I64, [x.extents[k] for k in group.old]).strides
    strides = []
    for start in dense(I64, [shape[k] for k in group.new]).strides:
        stride = x.type.strides[group.old[-1]] * start
        for axis, count in reversed(list(zip(group.old[:-1], counts, strict=False))):
            steps = _quotient(start, count)
            stride = b.select(b.apply("equal", steps * count, start), x.type.strides[axis] * steps, stride)
        strides.append(stride)
    return strides


def _quotient(total: Value, part: Value) -> Value:
    """`total // part`, as an index expression where the one is a product that contains the other."""
    return exact_quotient(total, part) or builder().apply("floor_divide", total, part)


def _copied(x: Array, shape: arrays.Shape) -> Array:
    return _of_contiguous(arrays.copy(x, order=range(x.ndim)), shape)


def _view_or_copy(viewable: Value, view: Callable[[], Array], x: Array, shape: arrays.Shape) -> Traced:
    result = flow.branch(builder().apply("logical_not", viewable), lambda: _copied(x, shape), view)
    if isinstance(result, Array) and (branch := producer(result.value, ops.IF)):
        branch.attrs["copies"] = True
    return result


def for_reading(x: Array, shape: arrays.Shape) -> Array:
    """`x` reshaped, as a view if that is certain to work and else as a copy. It must not be written to."""
    view = _certain_view(x, shape)
    return _copied(x, shape) if view is None else view


def flattened(a: Traced) -> Array:
    x = arrays.asarray(a)
    return for_reading(x, [arrays.size_of(x)])


def _reshaped(x: Array, shape: arrays.Shape, copy: bool | None) -> Traced:
    if copy:
        return _copied(x, shape)
    if (view := _certain_view(x, shape)) is not None:
        return view
    b, groups = builder(), _groups(x.extents, shape)
    if is_dense(x.type) and _order(x, groups) != sorted(_order(x, groups)):
        # A copy is in C order. Only an extent of 1 can spare it, and the view would then be in another.
        for axis in (axis for group in groups if len(group.old) > 1 for axis in group.old):
            current().inputs.settle_if_one(x.extents[axis])
    viewable = either(b.all(_is_viewable(x, g, shape) for g in groups), b.apply("equal", arrays.size_of(x), 0))
    if copy is False:
        require(viewable, ValueError, "Unable to avoid creating a copy while reshaping.")

    def restrided() -> Array:
        strides = tuple(stride for group in groups for stride in _strides(x, group, shape))
        return reinterpreted(x, ArrayType(x.type.element, tuple(shape), strides, tuple(_order(x, groups))))

    return _view_or_copy(viewable, restrided, x, shape)


def _new_shape(x: Array, shape: Traced) -> list[Value]:
    """The extents of the new shape, with the negative one, if any, worked out from the size."""
    b, size = builder(), arrays.size_of(x)
    items = arrays.as_items(shape)
    if any(class_of(n) in (bool, np.bool_) for n in items):
        fail(TypeError, "an integer is required")
    given = [arrays.as_index(n) for n in items]
    for n in given:
        current().inputs.expect_short(n)
        current().inputs.expect_size(n)
    unknown = [b.apply("less", n, 0) for n in given]
    count = sum((b.cast(flag, I64) for flag in unknown), ZERO)
    require(b.apply("less_equal", count, 1), ValueError, "can only specify one unknown dimension")
    factors = [b.select(flag, 1, n) for flag, n in zip(unknown, given, strict=True)]
    known = product(factors)
    missing = _quotient(size, known) if count != ZERO else ONE
    extents = [b.select(flag, missing, n) for flag, n in zip(unknown, given, strict=True)]
    conditions = [either(b.apply("equal", count, 0), b.apply("not_equal", known, 0))]
    if product(extents) != size:
        rough: Value = const(1, F64)  # unlike the product of the integers, it cannot wrap
        for n in factors:
            rough = b.apply("multiply", rough, b.cast(n, F64))
        conditions += [b.apply("less", rough, 2.0**62), b.apply("equal", product(extents), size)]
    message = f"cannot reshape array of size {{}} into shape {shape_text(len(given))}"
    require(b.all(conditions), ValueError, message, size, *given)
    return extents


def _letter(x: Array, order: Traced) -> str:
    letter = str(static_value(order, "a memory order") or "C").upper()
    if letter in ("A", "K"):
        memory_order.reveal(x)
    if letter == "A":
        fortran = static(memory_order.is_only_fortran(x))
        letter = "A" if fortran is None else "F" if fortran else "C"
    if letter not in ("C", "F", "K"):
        raise Unsupported(f"order={letter!r} for this array")
    return letter


@implements(np.reshape)
def reshape(a: Traced, /, shape: Traced, order: Traced = "C", *, copy: Traced = None) -> Traced:
    x = arrays.asarray(a)
    letter, copy = _letter(x, order), options.as_copy_mode(copy)
    if letter == "K":
        fail(ValueError, "order 'K' is not permitted for reshaping")
    extents = _new_shape(x, shape)
    if arrays.is_numpy_scalar(a) and not extents:
        return a
    if letter == "F":
        result = flow.split(_reshaped(shapes.permuted(x, range(x.ndim)[::-1]), extents[::-1], copy), shapes.transpose)
    else:
        result = _reshaped(x, extents, copy)
    return memory_order.view_or_copy(memory_order.reveal(x) if copy is False else x, result)


def set_shape(x: Array, shape: Traced) -> None:
    """`x.shape = shape` changes the object, under all its names.

    That can be followed for an array which this very block of statements made, and has not handed on.
    """
    block = builder().region.ops
    maker = x.value.variables()[0].owner
    is_new = maker is not None and maker in block and maker.kind.alias_of(maker) in (ops.Alias.FRESH, ops.Alias.VIEW)
    kept = (
        op
        for outer in block
        for op in outer.walk()
        if op.kind in (ops.PIN, ops.PUBLISH, ops.CALL) or op.kind.alias is ops.Alias.FLOW
    )
    handed_on = any(x.value in values for op in kept for values in (op.operands, *(r.yields for r in op.regions)))
    if not is_new or handed_on or not is_dense(x.type, range(x.ndim)):
        raise Unsupported("assigning to the shape of an array that was made elsewhere", "use `reshape`")
    x.value = _of_contiguous(x, _new_shape(x, shape)).value


@implements(method="reshape")
def _reshape_method(a: Traced, first: Traced, *rest: Traced, order: Traced = "C", copy: Traced = None) -> Traced:
    return reshape(a, (first, *rest) if rest else first, order, copy=copy)


def _in_reading_order(a: Traced, order: Traced) -> Array:
    x = arrays.asarray(a)
    if order == "A":  # where an array is contiguous both ways, the two orders read it alike
        axes = range(memory_order.reveal(x).ndim)
        order = "C" if is_dense(x.type, axes) else "F" if is_dense(x.type, axes[::-1]) else order
    letter = _letter(x, order)
    if letter == "K" and not is_dense(x.type):
        raise Unsupported("order='K' for an array that is not contiguous")
    return shapes.permuted(x, memory_order.as_order(letter, x.ndim, x))


@implements(np.ravel, method="ravel")
def ravel(a: Traced, order: Traced = "C") -> Traced:
    x = _in_reading_order(a, order)
    shape, contiguous = [arrays.size_of(x)], memory_order.is_contiguous(x, range(x.ndim))

    def view() -> Array:
        return _of_contiguous(x, shape) if contiguous == TRUE else reinterpreted(x, dense(x.type.element, shape))

    return memory_order.view_or_copy(x, _view_or_copy(contiguous, view, x, shape))


@implements(method="flatten")
def _flatten(a: Traced, order: Traced = "C") -> Array:
    x = _in_reading_order(a, order)
    return _copied(x, [arrays.size_of(x)])
