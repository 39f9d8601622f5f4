"""Ufuncs and `where`, and the `out` argument. NumPy itself is asked for every type rule."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import type_interval
from jitcore.ir.types import BOOL, DType, ScalarType
from jitcore.ir.values import ZERO, Value
from jitcore.trace import numbers
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, fail, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import (
    Array,
    Number,
    Operand,
    Scalar,
    Traced,
    element_type,
    is_number,
    is_python_number,
    is_static,
    number,
)
from jitcore.trace.numpy.core import arrays, memory_order, versions

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def kind_of(ufunc: np.ufunc) -> ops.Ufunc:
    kind = ops.UFUNCS.get(ufunc.__name__)
    if kind is None or kind.ufunc is not ufunc:
        raise Unsupported(f"the ufunc {ufunc.__name__}")
    return kind


def is_weak_in_methods(x: Traced) -> bool:
    """Whether it takes the other operand's precision in `outer` and `at`, as a Python number does in a plain call."""
    return is_python_number(x) and not versions.METHODS_WIDEN_NUMBERS


def resolve(
    ufunc: np.ufunc, operands: Sequence[Operand], out: DType | None = None, **keywords: object
) -> list[ScalarType]:
    """The types of the loop that NumPy would run: those of the inputs, and last the result's."""
    keys = [arrays.promotion_key(x) for x in operands]
    if all(map(is_python_number, operands)):
        keys = [arrays.natural_dtype(x) for x in operands]
        if operands[1:] and np.dtype(np.uint64) in keys:
            raise Unsupported("a Python int that needs more than 64 bits")
    elif ufunc in _COMPARISONS and any(key is int for key in keys):
        # Comparisons with a Python int are exact, whether or not it fits the other side.
        other = next(key for key in keys if key is not int)
        if not isinstance(other, type) and other.kind in "biu":
            low, high = type_interval(other) if other.kind != "b" else (0, -1)
            fits = [type(x) is int and low <= x <= high for x in operands]
            keys = [other if fit else arrays.natural_dtype(x) for x, fit in zip(operands, fits, strict=True)]
    loop = [element_type(dtype) for dtype in evaluate(ufunc.resolve_dtypes, (*keys, out), **keywords)]
    if loop[0].kind not in kind_of(ufunc).kinds:
        raise Unsupported(f"{ufunc.__name__} on {loop[0].dtype}")
    return loop


def call_ufunc(
    ufunc: np.ufunc,
    *args: Traced,
    out: Traced = None,
    where: Traced = True,
    dtype: Traced = None,
    casting: Traced = "same_kind",
) -> Operand:
    name = kind_of(ufunc).name
    if len(args) not in (ufunc.nin, ufunc.nin + 1):
        fail(
            TypeError,
            f"{name}() takes from {ufunc.nin} to {ufunc.nin + 1} positional arguments but {len(args)} were given",
        )
    if out is not None and len(args) > ufunc.nin:
        fail(TypeError, "cannot specify 'out' as both a positional and keyword argument")
    out = args[-1] if len(args) > ufunc.nin else out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if out is not None and not isinstance(out, Array):
        raise Unsupported("an `out` that is not an array")
    operands = [arrays.operand(x) for x in args[: ufunc.nin]]
    keywords: dict[str, object] = {"casting": static_value(casting, "`casting`")}
    if out is None and dtype is None and where is True and is_static(tuple(operands)):
        known: Number = evaluate(ufunc, *operands, **keywords)
        kind = arrays.result_type(known, *operands).kind if is_number(known) else "O"
        if kind not in kind_of(ufunc).kinds or not kind_of(ufunc).approximates(kind):
            return known
    if dtype is not None:
        keywords["signature"] = (None,) * ufunc.nin + (arrays.as_dtype(dtype),)
    if out is not None:
        arrays.require_writeable(out, "output array")
    *types, result = resolve(ufunc, operands, out.dtype if out is not None else None, **keywords)
    function = _power(operands, types[0], where) if ufunc is np.power else functools.partial(builder().apply, name)
    if out is None:
        if where is not True:
            raise Unsupported("`where` without `out`")
        return arrays.elementwise(function, result.dtype, operands, types)
    write_result(out, function, operands, types, where)
    return out


def write_result(
    out: Array,
    function: Callable[..., Value],
    operands: Sequence[Operand],
    types: Sequence[ScalarType | None],
    where: Traced = True,
) -> None:
    b, mask = builder(), arrays.operand(where)
    if arrays.dtype_of(mask).kind != "b":
        raise Unsupported("a `where` that is not boolean")
    for x in (*operands, mask):
        if len(arrays.extents_of(x)) > out.ndim:
            fail(ValueError, "non-broadcastable output operand: it has fewer axes than the broadcast shape")
        arrays.require_broadcast(arrays.extents_of(x), out.extents)
    readers = [arrays.reader(x, out.extents, type) for x, type in zip(operands, types, strict=True)]
    selected = arrays.reader(mask, out.extents)

    def element(*index: Value) -> Value:
        value = b.cast(function(*(read(*index) for read in readers)), out.type.element)
        return value if where is True else b.select(selected(*index), value, arrays.load(out, index))

    arrays.fill(out, element)


def _power(operands: Sequence[Operand], type: ScalarType, where: Traced) -> Callable[..., Value]:
    b, exponent = builder(), operands[1]
    if type.kind == "i":
        negative = abstract.binary("lt", exponent, 0)
        negative = negative if where is True else call_ufunc(np.logical_and, negative, where)
        found = abstract.truth(abstract.call(np.any, [negative], {}) if isinstance(negative, Array) else negative)
        runs = b.all(b.apply("greater", n, 0) for x in operands for n in arrays.extents_of(x))
        require(
            b.apply("logical_not", b.all([found, runs])),
            ValueError,
            "Integers to negative integer powers are not allowed.",
        )
    # A shortcut has the right value, but has lost the derivative by the exponent.
    may_vary = current().differentiating and isinstance(exponent, Scalar) and exponent.dtype.kind == "f"
    if type.kind != "f" or isinstance(exponent, Array) or may_vary:
        return functools.partial(b.apply, "power")

    def with_shortcuts(x: Value, y: Value) -> Value:
        """As in NumPy, a scalar exponent of 2 or 0.5 becomes a square or a root: exact, and much faster."""

        def root_or_power() -> Sequence[Value]:
            return b.branch(b.apply("equal", y, 0.5), lambda: [b.apply("sqrt", x)], lambda: [b.apply("power", x, y)])

        return b.branch(b.apply("equal", y, 2), lambda: [b.apply("multiply", x, x)], root_or_power)[0]

    return with_shortcuts


def scalar_operator(ufunc: np.ufunc, x: Number, y: Number) -> Operand:
    """`*` and `**` on NumPy scalars, which have formulas of their own."""
    left, right, _ = resolve(ufunc, [x, y])
    if ufunc is np.multiply and left.kind == "c":
        return number(builder().apply("scalar_multiply", arrays.convert(x, left), arrays.convert(y, right)))
    if ufunc is np.power and left.kind == "f":
        return number(numbers.scalar_power(arrays.convert(x, left), arrays.convert(y, right)))
    return call_ufunc(ufunc, x, y)


def deliver(value: Operand, out: Traced, casting: Any = "same_kind") -> Operand:
    """The result of a function with an `out` argument."""
    if out is None:
        return value
    if not isinstance(out, Array) or not np.can_cast(arrays.dtype_of(value), out.dtype, casting):
        raise Unsupported("an `out` of this type")
    shape = arrays.extents_of(value)
    arrays.fill(as_output(out, shape), arrays.reader(value, shape, out.type.element))
    return out


def as_in_copy_of(x: Array, result: Operand) -> Operand:
    """The result of a function that starts from a copy. Unlike a ufunc, that makes a broadcast axis the fastest."""
    if not isinstance(result, Array) or ZERO not in x.type.strides:
        return result
    return arrays.copy(result, order=memory_order.as_order("K", x.ndim, x))


def as_output(out: Traced, shape: arrays.Shape) -> Array:
    """An `out` argument that must have exactly this shape."""
    x = arrays.as_ndarray(out)
    arrays.require_writeable(x, "output array")
    if len(shape) != x.ndim:
        fail(ValueError, "output parameter has the wrong number of dimensions")
    for n, m in zip(shape, x.extents, strict=True):
        require(builder().apply("equal", n, m), ValueError, "output parameter has the wrong shape")
    return x


def wrapping(x: Operand) -> Operand:
    """Outside ufuncs, a Python int that does not fit the result's dtype wraps around."""
    if type(x) is int:
        return np.int64(x) if -(2**63) <= x < 2**63 else np.uint64(x) if 0 <= x < 2**64 else x
    return number(x.value) if isinstance(x, Scalar) and x.cls is int else x


@implements(np.where)
def _where_function(condition: Traced, /, *choices: Traced) -> Traced:
    if len(choices) not in (0, 2):
        fail(ValueError, "either both or neither of x and y should be given")
    return where(condition, *choices) if choices else abstract.call(np.nonzero, [condition], {})


def where(condition: Traced, *choices: Traced) -> Array:
    operands = [arrays.operand(x) for x in (condition, *choices)]
    type = element_type(arrays.result_type(*operands[1:]))
    operands = [wrapping(x) if k == 0 or versions.WHERE_WRAPS_INTS else x for k, x in enumerate(operands)]
    return arrays.asarray(arrays.elementwise(builder().select, type.dtype, operands, [BOOL, type, type]))


def root_of_sum(total: Operand, degree: float = 2) -> Operand:
    """The last step of a norm. Its slope at zero is taken to be zero, as for `abs`, where the root's is infinite."""
    exponent = arrays.dtype_of(total).type(1 / degree)
    root = call_ufunc(np.sqrt, total) if degree == 2 else arrays.operand(abstract.binary("pow", total, exponent))
    if not current().differentiating or degree < 0:
        return root
    b, operands = builder(), [total, root]
    return arrays.elementwise(lambda x, y: b.select(b.apply("equal", x, 0), 0, y), exponent.dtype, operands, [None] * 2)
