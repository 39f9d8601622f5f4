"""Products of a compressed matrix with a vector or a dense matrix, and the check of its indices."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in
from jitcore.ir.graph import Function
from jitcore.ir.ops.scalar import USUALLY
from jitcore.ir.ops.sparse import SCATTERED_PRODUCT, Compressed
from jitcore.ir.types import I64, ScalarType, scalar_type
from jitcore.ir.values import FALSE, ZERO, Value, const
from jitcore.runtime.calling import library_helpers
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.core.context import Trace, builder, current
from jitcore.trace.core.errors import require
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Traced, element_type, number
from jitcore.trace.numpy.core import arrays

_INVALID = "a sparse matrix has `indices` or `indptr` that are out of range, or out of order"
_LONG_ROW = 16  # entries
_FEW_ENTRIES = 2**13  # which take no longer to check than SciPy takes to be called


def multiply(matrix: Sequence[Array], lines: Value, length: Value, dense: Array, *, by_rows: bool) -> Array:
    """The matrix has `lines` rows or columns, of `length` elements each."""
    # On short rows a test of each index takes longer than a pass of its own over them. On long ones it is hidden.
    tests_as_it_goes = by_rows and _is_alone(dense) and _length(matrix[1]) >= _LONG_ROW * _length(matrix[2])
    _require_valid(matrix, lines, None if tests_as_it_goes else length)
    return _gathered(matrix, lines, dense, tests_as_it_goes) if by_rows else _scattered(matrix, length, dense)


def is_quicker_in_scipy(matrix: Sequence[Array], dense: Array, *, by_rows: bool) -> bool:
    """A product by columns fuses with nothing, and SciPy's is a third quicker for not checking where it writes."""
    trace = current()
    has_python = trace.budget is not None and not trace.differentiating
    return has_python and not by_rows and _is_alone(dense) and _length(matrix[1]) > _FEW_ENTRIES


def by_scipy(whole: Traced, matrix: Sequence[Array], rows: Value, dense: Array) -> Array:
    boxer, result = boxing.Boxer(), python_calls.Result()
    out = result.array(python_calls.RESULT, _result_type(matrix, dense).dtype, [rows], [0], packed=True)
    result.append(boxer, boxer.apply(library_helpers.sparse_product, whole, dense, *matrix), "matmul")
    return out


def _is_alone(dense: Array) -> bool:
    """Whether no other columns, iterations or threads of a GPU share the check of the indices."""
    return dense.ndim == 1 and not (current().loop_depth or current().inputs.sizes.on_device)


def _length(array: Array) -> int:
    """In the call that is being traced, or 0 if that does not show. It may bear only on speed."""
    return next((len(x) for parameter, x in current().inputs.examples.items() if parameter is array.value), 0)


def _require_valid(matrix: Sequence[Array], lines: Value, length: Value | None) -> None:
    """SciPy itself would read or write other memory. In a loop, the arrays are checked once, when the call starts.

    Without a `length`, the values in `indices` are not looked at.
    """
    trace, own = current(), [x.value for x in matrix]

    def refuse_writes(trace: Trace) -> None:
        aliases = Aliases(Function("", trace.body))
        written = [access.array for access in accesses_in(trace.body.ops) if access.writes]
        if any(aliases.may_alias(x, y) for x in written for y in own[1:]):
            raise Unsupported("a product in a loop with a sparse matrix whose indices the function changes")

    if length and trace.loop_depth and all(x.id < 0 for value in (*own, lines, length) for x in value.variables()):
        is_valid = trace.at_entry((_require_valid, *own), lambda: _is_valid(own, lines, length))
        trace.inputs.finishers.append(refuse_writes)
    else:
        is_valid = _is_valid(own, lines, length)
    require(is_valid, IndexError, _INVALID)


def _is_valid(matrix: Sequence[Value], lines: Value, length: Value | None) -> Value:
    b, (data, indices, indptr) = builder(), matrix

    def start(line: Value) -> Value:
        return b.cast(b.load(indptr, [line]), I64)

    def in_range(length: Value) -> Sequence[Value]:
        """One instruction for each vector: as unsigned, a negative index is larger than any other."""
        count, narrow = b.clamp(start(lines), 0, indices.array.shape[0]), indices.array.element.dtype
        unsigned = scalar_type(f"u{narrow.name}")
        (largest,) = b.forall(0, count, lambda k: [b.cast(b.load(indices, [k]), unsigned)], ["maximum"])
        highest = b.clamp(length - 1, 0, int(np.iinfo(narrow).max))
        has_room = b.apply("logical_or", b.apply("greater", length, 0), b.apply("equal", count, 0))
        return [has_room, b.apply("less_equal", largest, b.cast(highest, unsigned))]

    def in_order() -> Sequence[Value]:
        rises = b.forall(0, lines, lambda i: [b.apply("less_equal", start(i), start(i + 1))], ["logical_and"])
        ends = [b.apply("less_equal", start(lines), x.array.shape[0]) for x in (data, indices)]
        return [b.all([b.apply("equal", start(ZERO), 0), *rises, *ends, *(in_range(length) if length else ())])]

    return b.branch(b.apply("equal", indptr.array.shape[0], lines + 1), in_order, lambda: [FALSE])[0]


def _result_type(matrix: Sequence[Array], dense: Array) -> ScalarType:
    dtype = np.result_type(matrix[0].dtype, dense.dtype)
    if np.float16 in (matrix[0].dtype, dense.dtype):
        raise Unsupported("a sparse product of float16")
    return element_type(dtype)


def _gathered(matrix: Sequence[Array], rows: Value, dense: Array, tests_indices: bool) -> Array:
    """The product for compressed rows. Each element is its own sum, in SciPy's order, so it fuses like any other."""
    b, type = builder(), _result_type(matrix, dense)
    may_write = current().differentiating  # the transpose of a gather is a scatter
    clamps = may_write or current().inputs.sizes.on_device
    own = Compressed(b, [x.value for x in matrix], dense.extents[0], clamps=clamps)
    average = b.ceil_divide(own.room, b.apply("maximum", rows, 1))

    def position(entry: Value) -> Value:
        if not tests_indices:
            return own.position(entry)
        index = b.cast(b.load(own.indices, [entry]), I64)
        require(b.pure(ops.WITHIN, index, own.length), IndexError, _INVALID)
        return index

    def element(row: Value, *column: Value) -> Value:
        def add(k: Value, total: Value) -> Sequence[Value]:
            factor = b.cast(arrays.load(dense, [position(first + k), *column]), type)
            return [b.apply("add", total, own.term(first + k, factor))]

        first = own.start(row)
        return b.serial(0, b.pure(USUALLY, own.start(row + 1) - first, average), add, [const(0, type)])[0]

    return arrays.generate(type.dtype, [rows, *dense.extents[1:]], element)


def _scattered(matrix: Sequence[Array], rows: Value, dense: Array) -> Array:
    """The product for compressed columns, each of which is added into the result."""
    b, type = builder(), _result_type(matrix, dense)
    factor = arrays.asarray(dense, type.dtype)
    shape = [rows, *dense.extents[1:]]
    if current().differentiating:  # plain loops have derivatives
        own = Compressed(b, [x.value for x in matrix], rows)
        out = arrays.generate(type.dtype, shape, lambda *at: const(0, type))
        b.serial(0, dense.extents[0], lambda line: own.add_line(line, factor.value, out.value))
    else:
        boxer, result = boxing.Boxer(), python_calls.Result()
        out = result.array(python_calls.RESULT, type.dtype, shape, range(dense.ndim), packed=True)
        call = boxer.apply(library_helpers.scattered_product, *matrix, Array(factor.value), number(rows, int))
        result.append(boxer, call, "matmul")
        result.op.kind = SCATTERED_PRODUCT
    return out
