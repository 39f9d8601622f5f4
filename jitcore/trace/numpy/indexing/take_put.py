"""Functions that read or write the elements picked by indices or conditions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir.types import BOOL, I64
from jitcore.ir.values import ZERO, Value, const, is_dense, product
from jitcore.trace.control import iteration
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import (
    Array,
    Number,
    Operand,
    Traced,
    class_of,
    element_type,
    is_integer,
    is_number,
    is_python_number,
    number,
)
from jitcore.trace.numpy.core import arrays, memory_order, subscripts
from jitcore.trace.numpy.core.index_helpers import either, ravel_index, replaced, unravel_index, within
from jitcore.trace.numpy.core.options import as_choice
from jitcore.trace.numpy.creation import grids
from jitcore.trace.numpy.elementwise import ufuncs
from jitcore.trace.numpy.indexing import searching
from jitcore.trace.numpy.shape import reshape, shapes

_OUT_OF_BOUNDS = "index {} is out of bounds for size {}"


def _integers(indices: Traced) -> Array:
    x = arrays.as_indices(indices)
    if x.dtype.kind not in "biu":
        raise Unsupported("indices that are not integers")
    return arrays.asarray(x, I64.dtype)


def _confined(mode: Traced, n: Value, check: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """What a `mode` makes of an index into `n` items."""
    b, name = builder(), as_choice(mode, "mode", ("raise", "wrap", "clip"))
    return {"raise": check, "wrap": lambda i: b.apply("remainder", i, n), "clip": lambda i: b.clamp(i, 0, n - 1)}[name]


def _positions(indices: Array, confine: Callable[[Value], Value]) -> Array:
    return arrays.generate(I64.dtype, indices.extents, lambda *at: confine(arrays.load(indices, at)))


def by_position(x: Array) -> tuple[Array, Callable[[Value], list[Value]]]:
    """A view of `x`, and a function from a flat position in C order to an index into that view."""
    if is_dense(x.type, range(x.ndim)):
        return reshape.flattened(x), lambda i: [i]
    return x, lambda i: unravel_index(i, x.extents)


@implements(np.take, method="take")
def take(a: Traced, indices: Traced, axis: Traced = None, out: Traced = None, mode: Traced = "raise") -> Operand:
    b, x, given = builder(), shapes.at_least(1, a), _integers(indices)
    if axis is None:
        along, lengths, (x, locate) = 0, [arrays.size_of(x)], by_position(x)
    else:
        along, lengths, locate = arrays.as_axis(axis, x.ndim), list(x.extents), lambda i: [i]
    n, shape = lengths[along], replaced(lengths, along, *given.extents)
    confine = _confined(mode, n, lambda i: subscripts.checked_index(i, n, _OUT_OF_BOUNDS))
    possible = either(b.apply("greater", n, 0), *(b.apply("equal", m, 0) for m in shape))
    require(possible, IndexError, "cannot do a non-empty take from an empty axes.")
    are_used = b.all(b.apply("greater", m, 0) for m in lengths[:along])  # NumPy checks them once for each row
    positions = _positions(given, lambda i: b.branch(are_used, lambda: [confine(i)], lambda: [ZERO])[0])
    end = along + given.ndim

    def element(*at: Value) -> Value:
        return arrays.load(x, [*at[:along], *locate(arrays.load(positions, at[along:end])), *at[end:]])

    return ufuncs.deliver(arrays.result(x.dtype, shape, element), out, "no")


def _cycled(values: Array, length: Value) -> Callable[[Value], Value]:
    """Reads `length` values from a vector that is not empty, starting again at its end."""
    b, (count,) = builder(), values.extents
    suffices = b.apply("less_equal", length, count)
    return lambda i: arrays.load(values, b.branch(suffices, lambda: [i], lambda: [b.apply("remainder", i, count)]))


def _destination(a: Traced) -> Array:
    if not isinstance(a, Array):
        fail(TypeError, "the array to write to must be a numpy.ndarray")
    arrays.require_writeable(a)
    return a


def put_cyclically(x: Array, positions: Array, values: Traced) -> None:
    """`x.flat[positions] = values`. The values repeat as needed, and each is read only when its turn comes."""
    b, source = builder(), reshape.flattened(arrays.asarray(values, x.dtype))
    (target, locate), read = by_position(x), _cycled(source, positions.extents[0])

    count = b.select(b.apply("greater", source.extents[0], 0), positions.extents[0], 0)
    b.serial(0, count, lambda k: b.store(read(k), target.value, locate(arrays.load(positions, [k]))))


@implements(np.put)
def put(a: Traced, ind: Traced, v: Traced, mode: Traced = "raise") -> None:
    b, x = builder(), _destination(a)
    if not is_dense(x.type, range(x.ndim)):
        raise Unsupported("np.put into an array that may not be contiguous")
    # Each index is checked as its turn comes, so the earlier writes must not change what later ones read.
    indices, values = (arrays.copy(reshape.flattened(z)) for z in (_integers(ind), arrays.asarray(v, x.dtype)))
    target, size, (count,) = reshape.flattened(x), arrays.size_of(x), indices.extents
    confine, read = (
        _confined(mode, size, lambda i: subscripts.checked_index(i, size, _OUT_OF_BOUNDS)),
        _cycled(values, count),
    )
    possible = either(b.apply("greater", size, 0), b.apply("equal", count, 0))
    require(possible, IndexError, "cannot replace elements of an empty array")
    writes = b.select(b.apply("greater", values.extents[0], 0), count, 0)
    b.serial(0, writes, lambda k: b.store(read(k), target.value, [confine(arrays.load(indices, [k]))]))


implements(method="put")(lambda a, indices, values, mode="raise": put(a, indices, values, mode))


def _along_axis(x: Array, indices: Traced, axis: Traced) -> tuple[Array, ...]:
    """The key that takes `indices` on one axis, and each element's own position on the others."""
    indices, along = arrays.as_ndarray(indices), arrays.as_axis(axis, x.ndim)
    if indices.dtype.kind not in "iu":
        fail(IndexError, "`indices` must be an integer array")
    if indices.ndim != x.ndim:
        fail(ValueError, "`indices` and `arr` must have the same number of dimensions")
    return tuple(replaced(grids.open_indices(x.extents), along, indices))


@implements(np.take_along_axis)
def _take_along_axis(arr: Traced, indices: Traced, axis: Traced = -1) -> Operand:
    x = reshape.flattened(arr) if axis is None else arrays.as_ndarray(arr)
    key = _along_axis(x, indices, axis := 0 if axis is None else axis)
    given = key[along := arrays.as_axis(axis, x.ndim)]
    lines_up = list(given.extents) == list(replaced(x.extents, along, given.extents[along]))
    if not (lines_up and is_dense(given.type, range(x.ndim))):
        return x[key]
    # With counters on the other axes, in place of arrays, the rows of a gradient are known to be independent.
    positions = subscripts.checked_indices(given, x, along, given.extents)
    return arrays.result(
        x.dtype, given.extents, lambda *at: arrays.load(x, replaced(at, along, arrays.load(positions, at)))
    )


@implements(np.put_along_axis)
def _put_along_axis(arr: Traced, indices: Traced, values: Traced, axis: Traced) -> None:
    if axis is None or not isinstance(arr, Array):
        raise Unsupported("np.put_along_axis with no axis")
    arr[_along_axis(arr, indices, axis)] = values


@implements(np.putmask)
def _putmask(a: Traced, /, mask: Traced, values: Traced) -> None:
    b, x, chosen = builder(), _destination(a), arrays.asarray(arrays.asarray(mask), BOOL.dtype)
    size = arrays.size_of(x)
    require(b.apply("equal", arrays.size_of(chosen), size), ValueError, "putmask: mask and data must be the same size")
    if isinstance(values, Array):
        arrays.require_cast(values.dtype, x.dtype, "safe")
    source, chosen = reshape.flattened(arrays.asarray(values, x.dtype)), reshape.for_reading(chosen, x.extents)
    read = _cycled(source, size)

    def element(*at: Value) -> Value:
        return b.select(arrays.load(chosen, at), read(ravel_index(at, x.extents)), arrays.load(x, at))

    b.branch(b.apply("greater", source.extents[0], 0), lambda: arrays.fill(x, element))


@implements(np.place)
def _place(arr: Traced, mask: Traced, vals: Traced) -> None:
    """NumPy reads the mask and the values while it writes, unless it has had to make one of the three contiguous."""
    b, x, given = builder(), _destination(arr), arrays.asarray(mask)
    if current().differentiating or not all(is_dense(z.type, range(z.ndim)) for z in (x, given, arrays.asarray(vals))):
        raise Unsupported("np.place in a gradient, or with an array that may not be contiguous")
    target, chosen = reshape.flattened(x), reshape.flattened(arrays.asarray(given, BOOL.dtype))
    (size,) = target.extents
    require(b.apply("equal", chosen.extents[0], size), ValueError, "place: mask and data must be the same size")
    if isinstance(vals, Array):
        arrays.require_cast(vals.dtype, x.dtype, "safe")
    source = reshape.flattened(arrays.asarray(vals, x.dtype))
    (count,) = source.extents

    def require_none_chosen() -> None:
        (found,) = b.nest([size], lambda i: [b.cast(arrays.load(chosen, [i]), I64)], ["add"])
        require(b.apply("equal", found, 0), ValueError, "Cannot insert from an empty array!")

    def step(i: Value, k: Value) -> Sequence[Value]:
        def write() -> list[Value]:
            b.store(arrays.load(source, [k]), target.value, [i])
            return [b.select(b.apply("less", k + 1, count), k + 1, ZERO)]

        return b.branch(arrays.load(chosen, [i]), write, lambda: [k])

    b.branch(b.apply("equal", count, 0), require_none_chosen)
    if is_number(vals) and x.dtype.itemsize > 1:  # so the mask is not the target, shifted
        _putmask(x, chosen, vals)
    else:
        b.serial(0, b.select(b.apply("greater", count, 0), size, 0), step, [ZERO])


@implements(np.copyto)
def _copyto(dst: Traced, src: Traced, casting: Traced = "same_kind", where: Traced = True) -> None:
    x, source = _destination(dst), arrays.operand(src)
    if len(arrays.extents_of(source)) > x.ndim:
        raise Unsupported("copying from an array with more axes")
    dtype = arrays.result_type(source, x) if is_python_number(source) else arrays.dtype_of(source)
    arrays.require_cast(dtype, x.dtype, casting)
    ufuncs.write_result(x, lambda value: value, [source], [element_type(dtype)], where)


@implements(method="fill")
def _fill(a: Traced, value: Traced, /) -> None:
    source = arrays.operand(value)
    if not isinstance(a, Array) or not is_number(source):
        raise Unsupported("this use of `fill`")
    arrays.assign(a, source)


@implements(np.compress)
def compress(condition: Traced, a: Traced, axis: Traced = None, out: Traced = None) -> Operand:
    mask = arrays.asarray(condition)
    if mask.ndim != 1:
        fail(ValueError, "condition must be a 1-d array")
    return take(a, searching.nonzero(mask)[0], axis, out)


implements(method="compress")(lambda a, condition, axis=None, out=None: compress(condition, a, axis, out))
implements(np.extract)(lambda condition, arr: compress(reshape.flattened(condition), arr))


@implements(np.delete)
def _delete(arr: Traced, obj: Traced, axis: Traced = None) -> Array:
    if not is_integer(obj) or arrays.dtype_of(obj).kind == "b":
        raise Unsupported("deleting anything but one position")
    b, x = builder(), reshape.flattened(arr) if axis is None else arrays.asarray(arr)
    along = arrays.as_axis(0 if axis is None else axis, x.ndim)
    gap = subscripts.checked_on_axis(arrays.as_index(obj), x, along)

    def element(*at: Value) -> Value:
        return arrays.load(x, replaced(at, along, at[along] + b.cast(b.apply("greater_equal", at[along], gap), I64)))

    shape = replaced(x.extents, along, x.extents[along] - 1)
    return arrays.generate(x.dtype, shape, element, memory_order.as_order("A", x.ndim, x))


@implements(np.insert)
def _insert(arr: Traced, obj: Traced, values: Traced, axis: Traced = None) -> Array:
    if not is_integer(obj) or arrays.dtype_of(obj).kind == "b" or not is_number(values):
        raise Unsupported("inserting anything but one number at one position")
    b, x = builder(), reshape.flattened(arr) if axis is None else arrays.asarray(arr)
    along, given = arrays.as_axis(0 if axis is None else axis, x.ndim), arrays.as_index(obj)
    n, value = x.extents[along], arrays.convert(values, x.type.element)
    require(within(given + n, n * 2 + 1), IndexError, _OUT_OF_BOUNDS, given, n)
    place = b.select(b.apply("less", given, 0), given + n, given)

    def element(*at: Value) -> Value:
        source = replaced(at, along, at[along] - b.cast(b.apply("greater", at[along], place), I64))
        return b.branch(b.apply("equal", at[along], place), lambda: [value], lambda: [arrays.load(x, source)])[0]

    return arrays.generate(x.dtype, replaced(x.extents, along, n + 1), element, memory_order.as_order("A", x.ndim, x))


# Choosing among arrays


def _first_that_holds(conditions: list[arrays.Element], choices: list[arrays.Element], *at: Value) -> Value:
    """The choice for the first condition that holds, or else the last choice, which has no condition."""
    value = choices[-1](*at)
    for holds, choice in zip(reversed(conditions), reversed(choices[:-1]), strict=True):
        value = builder().select(holds(*at), choice(*at), value)
    return value


@implements(np.select)
def _select(condlist: Traced, choicelist: Traced, default: Traced = 0) -> Array:
    conditions = [arrays.operand(x) for x in arrays.as_sequence(condlist)]
    choices = [arrays.operand(x) for x in (*arrays.as_sequence(choicelist), default)]
    if len(choices) != len(conditions) + 1 or not conditions:
        fail(ValueError, "list of cases must be same length as list of conditions, and not empty")
    type = element_type(arrays.result_type(*choices))
    if any(arrays.dtype_of(x).kind != "b" for x in conditions):
        fail(TypeError, "invalid entry in condlist: should be boolean ndarray")
    if not all(np.can_cast(arrays.dtype_of(x), type.dtype, "same_kind") for x in choices[:-1]):
        raise Unsupported("a Python int among unsigned choices")
    shape = arrays.broadcast_shapes(*map(arrays.extents_of, conditions + choices))
    tests = [arrays.reader(x, shape) for x in conditions]
    readers = [arrays.reader(ufuncs.wrapping(x), shape, type) for x in choices]
    return arrays.generate(type.dtype, shape, functools.partial(_first_that_holds, tests, readers))


@implements(np.choose)
def _choose(a: Traced, choices: Traced, out: Traced = None, mode: Traced = "raise") -> Operand:
    b, given, options = builder(), _integers(a), [arrays.operand(x) for x in arrays.as_sequence(choices)]
    if not 0 < len(options) <= iteration.SHORT_COMPREHENSION:
        raise Unsupported("choosing among this many arrays")
    type, count = element_type(arrays.result_type(*options)), const(len(options))
    if type.kind in "iu" and type is not I64 and any(class_of(x) is int for x in options):
        raise Unsupported("a Python int among narrower choices")
    shape = arrays.broadcast_shapes(given.extents, *map(arrays.extents_of, options))

    def check(i: Value) -> Value:
        require(within(i, count), ValueError, "invalid entry in choice array")
        return i

    which = arrays.reader(_positions(given, _confined(mode, count, check)), shape)

    def is_chosen(k: int, *at: Value) -> Value:
        return b.apply("equal", which(*at), k)

    tests: list[arrays.Element] = [functools.partial(is_chosen, k) for k in range(len(options) - 1)]
    element = functools.partial(_first_that_holds, tests, [arrays.reader(x, shape, type) for x in options])
    return ufuncs.deliver(arrays.result(type.dtype, shape, element), out, "no")


@implements(method="choose")
def _choose_method(a: Traced, /, *choices: Traced, out: Traced = None, mode: Traced = "raise") -> Operand:
    return _choose(a, choices[0] if len(choices) == 1 else choices, out, mode)


@implements(np.unravel_index)
def _unravel_index(indices: Traced, shape: Traced) -> tuple[Number, ...]:
    if not is_integer(indices):
        raise Unsupported("unravelling anything but one position")
    position, extents = arrays.as_index(indices), arrays.as_shape(shape)
    size = product(extents)
    require(within(position, size), ValueError, "index {} is out of bounds for array with size {}", position, size)
    return tuple(map(number, unravel_index(position, extents)))
