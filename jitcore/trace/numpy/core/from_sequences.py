"""Arrays made from nested lists and tuples."""

from __future__ import annotations

import functools

import numpy as np

from jitcore.ir.types import F64, DType
from jitcore.ir.values import ZERO, Value, const
from jitcore.runtime.calling.sites import NeedsPython
from jitcore.trace.control import flow, iteration
from jitcore.trace.control.join_types import NOTHING, ArrayJoin, Fixed, JoinType, NodeJoin, NumberJoin, UnionJoin
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail, require
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Columns, ListValue
from jitcore.trace.core.values import NUMBER_TYPES, Array, Traced, as_number, is_number, is_operand, number
from jitcore.trace.lists import growable
from jitcore.trace.numpy.core import arrays


def from_nested(x: Traced, dtype: DType | None) -> Array:
    shape, dtypes = _survey(x)
    result = arrays.allocate(
        functools.reduce(np.promote_types, dtypes or [F64.dtype]) if dtype is None else dtype, shape
    )
    if dtype is None:
        _check_dtypes(x)
    _copy_nested(result, x)
    return result


def _survey(x: Traced) -> tuple[list[Value], list[DType]]:
    """The shape of nested sequences, going by their first items, and the dtypes in them."""
    if is_operand(x):
        return list(arrays.extents_of(x)), [arrays.natural_dtype(x)]
    if isinstance(x, ListValue) and isinstance(contents := x.slot.value, Columns):
        if contents.element == NOTHING:
            return [ZERO], []
        dtypes, rank = _dtypes_and_rank(contents.element)
        if rank or {dtype.kind for dtype in dtypes} != {"f"} or dtypes[0].itemsize != 8:
            # With no items NumPy gives a float64 vector, which the code that follows was not compiled for.
            require(builder().apply("greater", contents.count, 0), NeedsPython, "an empty list changes an array's type")
        return [contents.count, *(_survey(growable.read(contents, ZERO))[0] if rank else [])], dtypes
    if not isinstance(x, tuple | list | ListValue | range | iteration.Range):
        raise refuse("making an array of", x)
    items = iteration.unpack(x)
    current().require_few(sum(isinstance(item, Array) for item in items))
    surveys = [_survey(item) for item in items]
    if any(len(shape) != len(surveys[0][0]) for shape, _ in surveys):
        fail(ValueError, _RAGGED)
    return [const(len(surveys)), *(surveys[0][0] if surveys else [])], [d for _, dtypes in surveys for d in dtypes]


_RAGGED = "setting an array element with a sequence. The requested array has an inhomogeneous shape"


def _dtypes_and_rank(joined: JoinType) -> tuple[list[DType], int]:
    """The dtypes in a list's items, and their rank."""
    if isinstance(joined, NumberJoin):
        return [NUMBER_TYPES[joined.cls].dtype], 0
    if isinstance(joined, Fixed) and type(joined.value) is float:
        return [F64.dtype], 0
    if isinstance(joined, ArrayJoin):
        return [joined.element.dtype], len(joined.shape)
    if isinstance(joined, NodeJoin) and joined.label[0] is tuple and joined.children:
        parts = [_dtypes_and_rank(child) for child in joined.children]
        return [dtype for dtypes, _ in parts for dtype in dtypes], parts[0][1] + 1
    if (element := joined.row_type()) is not None:
        dtypes, rank = ([], 0) if element == NOTHING else _dtypes_and_rank(element)
        return dtypes, rank + 1
    if isinstance(joined, UnionJoin) and all(isinstance(option, NumberJoin | Fixed) for option in joined.options):
        return [dtype for option in joined.options for dtype in _dtypes_and_rank(option)[0]], 0
    raise Unsupported("making an array of a list whose items have unlike types")


def _require_extents(target: Array, leading: arrays.Shape) -> None:
    for n, m in zip(leading, target.extents, strict=False):
        require(builder().apply("equal", n, m), ValueError, _RAGGED)


def _copy_nested(target: Array, x: Traced) -> None:
    if is_number(x):
        builder().store(arrays.convert(x, target.type.element, checked=True), target.value, [])
        return
    if isinstance(x, Array):
        _require_extents(target, x.extents)
        arrays.fill(target, arrays.reader(x, x.extents, target.type.element))
        return
    items = abstract.indexed(x)
    _require_extents(target, [iteration.size(items)])

    def copy_item(i: Value) -> None:
        part = arrays.view(target, target.extents[1:], lambda *rest: [i, *rest])
        flow.split(items.item(i), lambda item: _copy_nested(part, item))

    if isinstance(x, ListValue) and isinstance(x.slot.value, Columns):
        flow.counted_loop(ZERO, items.count, copy_item, flow.Carried(), None)
    else:
        for k in range(len(iteration.unpack(x))):
            copy_item(const(k))


def _holds(x: ListValue, dtype: DType) -> Value:
    """Whether a number of this dtype is in the list, or in one of its rows."""

    def test(item: Traced) -> Traced:
        if isinstance(item, ListValue):
            return number(_holds(item, dtype), bool)
        return arrays.dtype_of(as_number(item)) == dtype

    return abstract.truth(iteration.exists(x, lambda item: abstract.truth(flow.split(item, test))))


def _check_dtypes(x: Traced) -> None:
    if isinstance(x, ListValue) and isinstance(contents := x.slot.value, Columns):
        _require_widest(x, contents)
    elif isinstance(x, tuple | list | ListValue):
        for item in iteration.unpack(x):
            _check_dtypes(item)


def _require_widest(x: ListValue, contents: Columns) -> None:
    """The array's dtype was chosen for all the types that the list may hold, so the widest must really be there."""
    element = contents.element
    while (inner := element.row_type()) is not None:
        element = inner
    if isinstance(element, UnionJoin) and len(dtypes := set(_dtypes_and_rank(element)[0])) > 1:
        present = _holds(x, functools.reduce(np.promote_types, dtypes))
        is_empty = builder().apply("equal", contents.count, 0)
        require(
            builder().apply("logical_or", present, is_empty), NeedsPython, "the items of a list decide an array's dtype"
        )
