"""The building blocks that NumPy's functions are written with: making, converting, reading and writing arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeGuard

import numpy as np

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval, type_interval
from jitcore.ir.graph import producer
from jitcore.ir.types import F64, I64, DType, ScalarType
from jitcore.ir.values import EXTENT, ONE, TRUE, ZERO, Value, const, dense, product, static
from jitcore.trace import numbers
from jitcore.trace.boundary import twin_dtypes
from jitcore.trace.control import iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, fail, require, require_machine_number, shape_text
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import new_list
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import (
    NUMBER_TYPES,
    Array,
    Number,
    Operand,
    Scalar,
    Traced,
    as_number,
    class_of,
    element_type,
    is_integer,
    is_number,
    is_operand,
    is_python_number,
    number,
    value_of,
)
from jitcore.trace.numpy.core import from_sequences, memory_order, versions
from jitcore.trace.numpy.core.index_helpers import either

Shape = Sequence[Value]
Element = Callable[..., Value]  # from one IR value for each axis to the element there

_MAX_DETAILS = 32  # numbers that an error can carry

# Making arrays


def generate(dtype: DType, shape: Shape, element: Element, order: Sequence[int] | None = None) -> Array:
    """A new array, in C order unless another is given. It is stored only if it cannot be fused into its users."""
    return Array(builder().map(dense(element_type(dtype), shape, order), element))


def allocate(dtype: DType, shape: Shape, order: Sequence[int] | None = None) -> Array:
    return Array(builder().alloc(dense(element_type(dtype), shape, order)))


def result(dtype: DType, shape: Shape, element: Element, order: Sequence[int] | None = None) -> Operand:
    """A new array, or a scalar where the shape has no axes, as most of NumPy's functions return."""
    return generate(dtype, shape, element, order) if shape else number(element())


def view(
    x: Array, shape: Shape, index: Callable[..., Iterable[Value | int]], order: Sequence[int] | None = None
) -> Array:
    """A view whose element at some indices is the array's at `index(*indices)`, which must be linear."""
    return x.viewed(builder().view(x.value, shape, range(len(shape)) if order is None else order, index))


def load(x: Array, index: Iterable[Value | int]) -> Value:
    b = builder()
    base, at = b.resolve(x.value, index)
    # `z.real` is read from `z` itself, which then need not be stored.
    if (pairs := producer(base, ops.REINTERPRET)) and pairs.attrs.get("parts") and at[-1] in (ZERO, ONE):
        return b.pure(ops.REAL if at[-1] == ZERO else ops.IMAG, b.load(pairs.operands[0], at[:-1]))
    return b.load(base, at)


def only_element(x: Array) -> Number:
    return number(load(x, [0] * x.ndim))


def as_python_scalar(x: Array) -> Number:
    """The element that `float(x)` and its like convert."""
    if x.ndim and versions.ONE_ELEMENT_IS_A_SCALAR:
        raise Unsupported("an array in place of a number", "take its element with `.item()`")
    return (
        fail(TypeError, "only 0-dimensional arrays can be converted to Python scalars") if x.ndim else only_element(x)
    )


def size_of(x: Array) -> Value:
    return product(x.extents)


def require_writeable(x: Array, what: str = "assignment destination") -> None:
    if x.readonly:
        fail(ValueError, f"{what} is read-only")


def scatter(target: Array, extents: Shape, item: Callable[..., Sequence[Value]], *, distinct: bool) -> None:
    """For each point of the box, last axis fastest, `item` gives a value and the index in `target` to store it at."""
    b = builder()
    op = b.create(ops.ASSIGN, [b.resolve(target.value, [0] * target.ndim)[0], *extents], distinct=distinct)

    def body(*point: Value) -> list[Value]:
        value, *index = item(*point)
        return [value, *b.resolve(target.value, index)[1]]

    b.fill(op, b.add_region(op, [I64] * len(extents)), body)
    b.append(op)


def fill(target: Array, element: Element) -> None:
    """Write every element of `target`. `element` sees the array as it was before any of these writes."""
    order = target.type.order

    def item(*point: Value) -> list[Value]:
        index = [point[order.index(axis)] for axis in range(target.ndim)]
        return [element(*index), *index]

    if target.ndim == 0:
        builder().store(element(), target.value, [])
    else:
        scatter(target, [target.extents[axis] for axis in order], item, distinct=True)


def copy(x: Array, dtype: DType | None = None, order: Sequence[int] | None = None) -> Array:
    """A new array with these values, in the same memory order unless another is given."""
    type = element_type(x.dtype if dtype is None else dtype)
    return generate(
        type.dtype, x.extents, lambda *i: builder().cast(load(x, i), type), x.type.order if order is None else order
    )


# Arguments


def as_dtype(dtype: Traced, default: DType | type = float) -> DType:
    if isinstance(dtype, list):
        raise Unsupported("a structured dtype", "keep each field in an array of its own")
    known = evaluate(np.dtype, default if dtype is None else static_value(dtype, "a dtype"))
    twin_dtypes.note(known)
    return element_type(known).dtype


def as_index(x: Traced) -> Value:
    """`operator.index(x)`."""
    if isinstance(x, Array) and x.ndim == 0:
        x = only_element(x)
    if is_integer(x):
        return numbers.to_int(value_of(x))
    if is_number(x) or x is None or isinstance(x, Array | tuple | list | str):
        fail(TypeError, f"{class_of(x).__name__!r} object cannot be interpreted as an integer")
    raise refuse("an integer of class", x)


def as_extent(n: Traced) -> Value:
    b, extent = builder(), as_index(n)
    current().inputs.expect_size(extent)
    require(b.apply("greater_equal", extent, 0), ValueError, "negative dimensions are not allowed")
    require(b.apply("less", extent, 2**60), ValueError, "array is too big")
    require(b.apply("less", extent, EXTENT[1]), MemoryError, "Unable to allocate an axis of length {}", extent)
    return extent


def as_items(x: Traced) -> list[Traced]:
    """The items of a sequence, where a lone number stands for a sequence of one."""
    if is_number(x) or (isinstance(x, Array) and x.ndim == 0):
        return [x]
    return as_sequence(x)


def as_sequence(x: Traced) -> list[Traced]:
    """NumPy asks for the length of such an argument, so an iterator will not do."""
    if class_of(x) not in (tuple, list, range, np.ndarray) and not isinstance(x, tuple):
        raise Unsupported(f"a {class_of(x).__name__} in place of a sequence")
    return iteration.unpack(x)


def _refuse_bools(items: Iterable[Traced], what: str) -> None:
    """Some of NumPy's routines take a bool for an integer, and others raise."""
    if any(class_of(x) in (bool, np.bool_) for x in items):
        raise Unsupported(f"a bool as {what}", "pass an int")


def as_shape(shape: Traced) -> list[Value]:
    items = as_items(shape)
    _refuse_bools(items, "a length")
    extents = [as_extent(n) for n in items]
    if (static(product(extents)) or 0) >= 2**60:  # the allocator refuses those that are known only at run time
        fail(ValueError, "array is too big")
    return extents


def as_axis(axis: Traced, rank: int) -> int:
    _refuse_bools([axis], "an axis")
    return int(evaluate(np.lib.array_utils.normalize_axis_index, static_value(axis, "an axis"), rank))


def as_axes(axes: Traced, rank: int) -> tuple[int, ...]:
    """An `axis` argument as a tuple. None stands for all the axes."""
    if axes is None:
        return tuple(range(rank))
    return as_named_axes(axes, rank)


def as_named_axes(axes: Traced, rank: int) -> tuple[int, ...]:
    """One axis, or any sequence of them."""
    known = static_value(axes, "an axis")
    _refuse_bools(known if isinstance(known, tuple) else [known], "an axis")
    return tuple(evaluate(np.lib.array_utils.normalize_axis_tuple, known, rank))


def as_axis_tuple(axes: Traced, rank: int) -> tuple[int, ...]:
    """An `axis` argument that NumPy accepts as None, an int or a tuple, but not as a list."""
    return as_axes(axes, rank) if axes is None or isinstance(axes, tuple) else (as_axis(axes, rank),)


def as_mask(where: Traced) -> Operand:
    mask = operand(where)
    if dtype_of(mask).kind != "b":
        raise Unsupported("a `where` that is not boolean")
    return mask


def as_indices(x: Traced) -> Array:
    """An argument that holds positions. An empty sequence has no items to give it a dtype, and counts as integers."""
    is_empty = isinstance(x, list | tuple) and not x
    return asarray(x, I64.dtype if is_empty or class_of(x) is range else None)


def as_ndarray(x: Traced) -> Array:
    """An argument that must already be an array, because NumPy uses it without converting it."""
    if not isinstance(x, Array):
        raise Unsupported(f"a {class_of(x).__name__} in place of an array")
    return x


def dtype_of(x: Operand) -> DType:
    return x.dtype if isinstance(x, Array) else NUMBER_TYPES[class_of(x)].dtype


def is_numpy_scalar(x: Traced) -> TypeGuard[Number]:
    return is_number(x) and not is_python_number(x)


def require_cast(source: DType, target: DType, casting: Traced) -> None:
    if not evaluate(np.can_cast, source, target, static_value(casting, "`casting`")):
        fail(TypeError, f"Cannot cast array data from {source!r} to {target!r} according to the rule {casting!r}")


def promotion_key(x: Operand) -> DType | type:
    """What NumPy's promotion sees of an operand: a Python number is weak, and anything else is its dtype."""
    return class_of(x) if is_python_number(x) and class_of(x) is not bool else dtype_of(x)


def result_type(*operands: Operand) -> DType:
    keys = [promotion_key(x) for x in operands]
    return element_type(evaluate(np.result_type, *(key() if isinstance(key, type) else key for key in keys))).dtype


def operand(x: Traced) -> Operand:
    """A number or an array of at least one axis."""
    if is_number(x):
        return x
    array = asarray(x)
    return array if array.ndim else only_element(array)


def scalar(x: Traced) -> Number:
    """A number, or the element of a 0-d array."""
    return as_number(operand(x))


def convert(x: Number, type: ScalarType, *, checked: bool = False) -> Value:
    """A number as `type`. A Python number must fit; so must a NumPy one where `checked`, as in `a[i] = x`."""
    b = builder()
    if not isinstance(x, Scalar) and is_python_number(x):
        return const(evaluate(type.dtype.type, x), type)
    value = value_of(x)
    if class_of(x) is complex and type.kind not in "bc":
        fail(TypeError, "a complex number cannot be converted to a real one")
    must_fit = type.kind in "iu" if is_python_number(x) else checked and type.kind == "i"
    if must_fit and value.scalar.kind != "c" and not np.can_cast(value.scalar.dtype, type.dtype):
        value = numbers.to_int(value)
        low, high = type_interval(type.dtype)
        if type is not I64:
            fits = (
                b.apply("greater_equal", value, 0)
                if high >= 2**63
                else b.pure(ops.WITHIN, value - low, const(high - low + 1))
            )
            require(fits, OverflowError, f"Python integer {{}} out of bounds for {type.dtype}", value)
    elif class_of(x) is int and type.kind in "fc":
        value = b.cast(value, F64)  # NumPy rounds twice here
    return b.cast(value, type)


# Broadcasting


def _same_extent(n: Value, m: Value) -> tuple[Value, Value]:
    """The extent that two broadcast to, and whether they do."""
    if n == m or ONE in (n, m):
        return (m if n == ONE else n), TRUE
    b = builder()
    n_is_one, m_is_one = b.apply("equal", n, 1), b.apply("equal", m, 1)
    fits = either(n_is_one, m_is_one, b.apply("equal", n, m))
    if not n_is_one.variables():
        return b.select(n_is_one, m, n), fits
    of_n, of_m = _broadcast_from(n), _broadcast_from(m)
    if m_is_one.variables() and (of_m <= of_n or of_n <= of_m):  # or each step of a long formula would get a new extent
        return (n if of_m <= of_n else m), fits
    return b.select(m_is_one, n, m), fits


def _broadcast_from(extent: Value) -> set[Value]:
    """The extents that were broadcast to make this one. It is 1 just where they all are."""
    sources, seen, pending = set[Value](), set[Value](), [extent]
    while pending:
        if (n := pending.pop()) in seen:
            continue
        seen.add(n)
        choice = producer(n, ops.SELECT)
        test = choice and producer(choice.operands[0], ops.UFUNCS["equal"])
        if choice and test and test.operands == [choice.operands[2], ONE]:
            pending += choice.operands[1:]
        else:
            sources.add(n)
    return sources


def broadcast_shapes(*shapes: Shape, error: type[Exception] = ValueError) -> list[Value]:
    result: list[Value] = [ONE] * max(map(len, shapes), default=0)
    conditions = []
    for shape in shapes:
        for axis, n in enumerate(shape, len(result) - len(shape)):
            result[axis], fits = _same_extent(result[axis], n)
            conditions.append(fits)
    message = "operands could not be broadcast together with shapes " + " ".join(shape_text(len(s)) for s in shapes)
    for condition in conditions:
        require_shapes(condition, error, message, *shapes)
    return result


def require_shapes(condition: Value, error: type[Exception], message: str, *shapes: Shape) -> None:
    """`require`, for a message that shows shapes."""
    extents = [n for shape in shapes for n in shape]
    if len(extents) > _MAX_DETAILS:
        message, extents = "the shapes do not match", []
    require(condition, error, message, *extents)


def require_broadcast(shape: Shape, target: Shape) -> None:
    b, extra = builder(), len(shape) - len(target)
    wanted = [ONE] * extra + list(target[max(-extra, 0) :])
    message = (
        f"could not broadcast input array from shape {shape_text(len(shape))} into shape {shape_text(len(target))}"
    )
    for n, m in zip(shape, wanted, strict=True):
        if n != m:
            fits = b.apply("logical_or", b.apply("equal", n, m), b.apply("equal", n, 1))
            require_shapes(fits, ValueError, message, shape, target)


def broadcast_index(shape: Shape, target: Shape) -> Callable[..., list[Value]]:
    """Maps an index into `target` to one into `shape`, which is known to broadcast to it."""
    b, extra = builder(), len(shape) - len(target)

    def step_along(n: Value, m: Value) -> Value:
        if n == m:
            return ONE
        is_one = TRUE if interval(n)[1] <= 1 else b.apply("equal", n, 1)  # `x[:1]` has no other row to step to
        return b.cast(b.apply("equal", n, m) if is_one.variables() else b.apply("logical_not", is_one), I64)

    steps = [step_along(n, m) for n, m in zip(shape[max(extra, 0) :], target[max(-extra, 0) :], strict=True)]
    return lambda *index: [ZERO] * extra + [i * step for i, step in zip(index[max(-extra, 0) :], steps, strict=True)]


def reader(x: Operand, shape: Shape, type: ScalarType | None = None, *, checked: bool = False) -> Element:
    """Reads a number or an array as if it were broadcast to `shape`, and converted to `type` if that is given."""
    if not isinstance(x, Array):
        value = value_of(x) if type is None else convert(x, type, checked=checked)
        return lambda *index: value
    source, element = broadcast_index(x.extents, shape), type or x.type.element
    return lambda *index: builder().cast(load(x, source(*index)), element)


def extents_of(x: Operand) -> Shape:
    return x.extents if isinstance(x, Array) else ()


def elementwise(
    function: Callable[..., Value], dtype: DType, operands: Sequence[Operand], types: Sequence[ScalarType | None]
) -> Operand:
    """Apply a function of IR values across operands that broadcast, each converted to its type first."""
    shape = broadcast_shapes(*map(extents_of, operands))
    readers = [reader(x, shape, type) for x, type in zip(operands, types, strict=True)]
    return result(
        dtype,
        shape,
        lambda *i: function(*(read(*i) for read in readers)),
        memory_order.result_order(operands, len(shape)),
    )


def assign(target: Array, value: Traced) -> None:
    """`target[...] = value`."""
    require_writeable(target)
    source = value if is_operand(value) else asarray(value, target.dtype)
    require_broadcast(extents_of(source), target.extents)
    fill(target, reader(source, target.extents, target.type.element, checked=True))


# From Python values


def adopt(value: Traced | np.ndarray[Any, Any]) -> Traced:
    """The traced value for the result of a call that was made while tracing."""
    if isinstance(value, np.ndarray):
        return (
            asarray(value.tolist(), value.dtype)
            if value.size
            else allocate(value.dtype, [const(n) for n in value.shape])
        )
    if isinstance(value, list):
        return new_list(map(adopt, value))
    return tuple(map(adopt, value)) if type(value) is tuple else value


def asarray(x: Traced, dtype: DType | None = None) -> Array:
    if isinstance(x, Array):
        return x if dtype is None or dtype == x.dtype else copy(x, dtype)
    if is_number(x):
        type = element_type(natural_dtype(x) if dtype is None else dtype)
        value = convert(x, type)
        return generate(type.dtype, [], lambda: value)
    if isinstance(x, range | iteration.Range):
        items = abstract.indexed(x)
        if dtype is None:  # NumPy goes by the items
            require_machine_number(
                builder().apply("greater", items.count, 0), "an empty range gives an array of floats"
            )
        return asarray(generate(I64.dtype, [iteration.size(items)], lambda i: as_index(items.item(i))), dtype)
    if class_of(x) is np.flatiter:
        return asarray(abstract.call(abstract.special_method(x, "__array__"), [], {}), dtype)
    return from_sequences.from_nested(x, dtype)


def natural_dtype(x: Operand) -> DType:
    """The dtype that `np.array(x)` has, for a number or an array."""
    return np.asarray(x).dtype if type(x) is int else dtype_of(x)
