"""What all arrays and scalars of these dtypes have in common, and how a call asks for such a dtype."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitcore.ir.types import DType
from jitcore.ir.values import Value, product
from jitcore.runtime.calling import guards
from jitcore.trace.control.iteration import Indexed
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import current
from jitcore.trace.core.operator_names import UFUNCS
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import DictValue
from jitcore.trace.core.values import UNBOUND, Keywords, Traced, is_static, number
from jitcore.trace.core.wrappers import Wrapper

_DTYPE_POSITIONS = {
    **{id(getattr(np, name + like)): 1 for name in ("empty", "zeros", "ones") for like in ("", "_like")},
    **{id(getattr(np, name)): 1 for name in ("array", "asarray", "asanyarray", "astype")},
    **{id(getattr(np.ndarray, name)): 1 for name in ("astype", "view")},
    **{id(getattr(np, name)): 2 for name in ("full", "full_like")},
}
_TO_PYTHON = ("item", "tolist")  # the values decide the class of what these give


class ArrayLike(Wrapper):
    """An ndarray or a NumPy scalar. Its operators and methods are calls to NumPy, which the subclasses override."""

    dtype: DType

    @property
    def extents(self) -> Sequence[Value]:
        raise NotImplementedError

    @property
    def description(self) -> str:
        elements = "records" if self.dtype.names else self.dtype
        return f"{super().description} of {elements}" if issubclass(self.cls, np.ndarray) else super().description

    def row(self, i: Value) -> Traced:
        """`self[i]`, for a position that is in range."""
        raise NotImplementedError

    def attribute(self, name: str) -> Traced:
        size = product(self.extents)
        known: dict[str, Traced] = {
            "dtype": self.dtype,
            "itemsize": self.dtype.itemsize,
            "ndim": len(self.extents),
            "shape": tuple(number(n, int) for n in self.extents),
            "size": number(size, int),
            "nbytes": number(size * self.dtype.itemsize, int),
        }
        if name in known:
            return known[name]
        if name == "T":
            return abstract.call_array_method("transpose", self)
        if (member := guards.member_of(self.cls, name)) is guards.MISSING:
            return UNBOUND
        if callable(member) and not name.startswith("_") and name not in _TO_PYTHON:
            return Intrinsic(name, functools.partial(abstract.call_array_method, name, self), plain=True)
        return super().attribute(name)

    def length(self) -> Traced:
        return number(self.extents[0], int) if self.extents else super().length()

    def items(self) -> Indexed:
        return Indexed(self.extents[0], self.row) if self.extents else super().items()

    def unary(self, name: str) -> Traced:
        return abstract.call(UFUNCS[name], [self], {})

    def in_place(self, name: str, y: Traced) -> Traced:
        if name == "matmul" or (name == "pow" and self.dtype.kind not in "iuf"):  # these are more than their ufuncs
            return super().in_place(name, y)
        return abstract.call(UFUNCS[name], [self, y], {"out": self})


def constant(x: Traced) -> Any:
    """The real value of a constant, or of lists and dicts of constants, such as describe a dtype."""
    x = abstract.plain(x)
    if isinstance(x, DictValue):
        return {key: constant(item) for key, item in current().inputs.contents(x).values.items()}
    if isinstance(x, list | tuple) and type(x) in (list, tuple):
        return type(x)(map(constant, x))
    if not is_static(x):
        raise Unsupported("a dtype that is computed at run time", "make it outside the function")
    return x


def dtype_argument(function: object, args: Sequence[Traced], keywords: Keywords) -> Traced:
    """The `dtype` argument of a call that makes or converts an array, or None."""
    position = _DTYPE_POSITIONS.get(id(function))
    return None if position is None else args[position] if position < len(args) else keywords.get("dtype")


def requested_dtype(function: object, args: Sequence[Traced], keywords: Keywords) -> DType | None:
    """The dtype that this argument describes, if it is valid."""
    given = dtype_argument(function, args, keywords)
    try:
        return None if given is None else np.dtype(constant(given))
    except (TypeError, ValueError, Unsupported):
        return None  # the function's own handler says what is wrong


def with_dtype(function: object, args: Sequence[Traced], keywords: Keywords, dtype: DType) -> Traced:
    """Call such a function with another `dtype`."""
    position = _DTYPE_POSITIONS[id(function)]
    if position < len(args):
        return call(function, [*args[:position], dtype, *args[position + 1 :]], keywords)
    return call(function, args, {**keywords, "dtype": dtype})


def call(function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
    """Call what an override was asked about: a function, or a method of `np.ndarray`."""
    if getattr(function, "__objclass__", None) is np.ndarray:
        return abstract.call_array_method(function.__name__, *args, **keywords)
    return abstract.call(function, args, keywords)
