"""Arrays and scalars of `datetime64` and `timedelta64`: how they come in, go out, are indexed and are converted."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jitcore.ir.types import I64, DType
from jitcore.ir.values import Value
from jitcore.runtime.calling import abi, guards
from jitcore.runtime.calling.sites import Template
from jitcore.trace.boundary.boxing import Boxer
from jitcore.trace.core import abstract
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.operator_names import UFUNCS
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Operand, Traced, is_integer, is_operand, number
from jitcore.trace.core.wrappers import DECLINED, as_arrays, unwraps
from jitcore.trace.dtypes import ticks
from jitcore.trace.dtypes.base import ArrayLike
from jitcore.trace.numpy.core import arrays, subscripts
from jitcore.trace.numpy.library_calls import library

_READ_THE_CLOCK = ("now", "today")


@dataclass(eq=False)
class Dates(ArrayLike):
    """Dates or durations. `ticks` is an int64 array where they are an array, and an int64 scalar for a scalar."""

    ticks: Operand
    dtype: DType

    @property
    def cls(self) -> type:
        return np.ndarray if isinstance(self.ticks, Array) else self.dtype.type

    @property
    def label(self) -> DType:
        return self.dtype

    @property
    def parts(self) -> tuple[Traced, ...]:
        return (self.ticks,)

    @classmethod
    def from_parts(cls, label: DType, parts: Sequence[Any]) -> Self:
        return cls(parts[0], label)

    @property
    def view(self) -> Array | None:
        return self.ticks if isinstance(self.ticks, Array) else None

    @property
    def extents(self) -> Sequence[Value]:
        return arrays.extents_of(self.ticks)

    def box(self, boxer: Boxer) -> Template:
        return boxer.box_as(self.ticks, self.dtype)

    def sample(self, make: Callable[[Traced], Any]) -> object:
        return make(self.ticks).view(self.dtype)

    def row(self, i: Value) -> Dates:
        return Dates(subscripts.along_first_axis(arrays.as_ndarray(self.ticks), i), self.dtype)

    def get_item(self, key: Traced) -> Dates:
        return Dates(subscripts.get_item(arrays.as_ndarray(self.ticks), as_arrays(key)), self.dtype)

    def set_item(self, key: Traced, value: Traced) -> None:
        subscripts.set_item(arrays.as_ndarray(self.ticks), as_arrays(key), assigned_ticks(value, self.dtype))

    def truth(self) -> Traced:
        return number(abstract.truth(self.ticks), bool)

    def binary(self, name: str, x: Traced, y: Traced) -> Traced:
        if not (isinstance(x, Dates) or is_operand(x)) or not (isinstance(y, Dates) or is_operand(y)):
            return DECLINED
        if name in ("eq", "ne"):
            try:
                UFUNCS[name].resolve_dtypes((promotion_key(x), promotion_key(y), None))
            except (TypeError, OverflowError):
                return DECLINED  # unlike the ufunc, the operator may have an answer
        return abstract.call(UFUNCS[name], [x, y], {})

    def in_unit(self, dtype: DType) -> Operand:
        """The ticks that `astype` gives, which are the same array if the dtype is."""
        if dtype == self.dtype:
            return self.ticks
        return mapped(ticks.converter(self.dtype, dtype), self.ticks)


def promotion_key(x: Dates | Operand) -> DType | type:
    return x.dtype if isinstance(x, Dates) else arrays.promotion_key(x)


def is_date(dtype: DType) -> bool:
    return dtype.kind in "mM" and dtype.isnative


def mapped(function: Callable[[Value], Value], x: Operand) -> Operand:
    """The function of each tick, in the same kind of operand."""
    if isinstance(x, Array):
        return arrays.generate(I64.dtype, x.extents, lambda *at: function(arrays.load(x, at)), x.type.order)
    return number(function(arrays.convert(x, I64)))


def folded(function: Callable[..., object], *args: object) -> Dates:
    """The scalar that a function makes of constants, unless that depends on the time or comes with a warning."""
    texts = [x.decode("latin-1") if isinstance(x, bytes) else x for x in args if isinstance(x, str | bytes)]
    if any(text.lower() in _READ_THE_CLOCK for text in texts):
        raise Unsupported("the present time as a date")
    with warnings.catch_warnings(record=True, action="always") as warned:
        made = evaluate(function, *args)[()]
    if warned:
        raise Unsupported(f"a date that NumPy warns about ({warned[0].message})")
    return Dates(made.view(np.int64), made.dtype)


def assigned_ticks(value: Traced, dtype: DType) -> Operand:
    """What is stored when the value is assigned to elements of this dtype."""
    value = value if isinstance(value, Dates) else as_arrays(value)
    if isinstance(value, str):
        value = folded(np.array, value, dtype)
    if isinstance(value, Dates):
        if isinstance(value.ticks, Array):
            return value.in_unit(dtype)
        return mapped(ticks.converter(value.dtype, dtype, is_scalar=True), value.ticks)
    is_count = is_integer(value) or (isinstance(value, Array) and value.ndim > 0)
    if is_count and is_operand(value) and arrays.dtype_of(value).kind == "i" and ticks.has_unit(dtype):
        return value
    raise refuse(f"assigning to an array of {dtype} a", value)


@unwraps
def _unwrap(value: Any, path: guards.Path) -> Dates | None:
    if not any(type(value) is cls for cls in (np.ndarray, np.datetime64, np.timedelta64)) or not is_date(value.dtype):
        return None
    example, inputs = value.view(np.int64), current().inputs
    if guards.leaf_of(example) is None:
        return None
    dtype, is_array = np.dtype(value.dtype.str), type(value) is np.ndarray
    unboxed = inputs.unbox(example, path, abi.Array(dtype, value.ndim) if is_array else abi.NumpyScalar(dtype))
    return Dates(unboxed, dtype)


@library.as_dates.implementation
def _as_dates(counts: Operand, dtype: DType) -> Traced:
    return Dates(counts, dtype)
