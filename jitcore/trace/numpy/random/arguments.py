"""What can be told of a draw's arguments while it is traced."""

from __future__ import annotations

import contextlib
from typing import TypeGuard

import numpy as np

from jitcore.ir.types import ScalarType
from jitcore.ir.values import Value, const, static
from jitcore.trace.core.context import current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Integer, Number, Traced, class_of, element_type, is_integer, is_number
from jitcore.trace.numpy.core import arrays


def is_count(x: Traced) -> TypeGuard[Integer]:
    return is_integer(x) and class_of(x) is not bool


def is_real(x: Traced) -> TypeGuard[Number]:
    return is_number(x) and arrays.dtype_of(x).kind != "c"


def is_vector(x: Traced) -> bool:
    """An array of one axis, or real numbers of which NumPy would make one."""
    if isinstance(x, list | tuple):
        return bool(x) and all(map(is_real, x))
    return isinstance(x, Array) and x.ndim == 1


def in_this_call(value: Value) -> int | None:
    """The integer, if the arguments decide it. It has no guard, so only speed may depend on it."""
    inputs = current().inputs
    if inputs.sizes.speculates:
        value = value.substitute({x: const(inputs.examples[x]) for x in value.variables() if x in inputs.examples})
    return static(value)


def is_few(count: Value, fewest: int) -> bool:
    return (known := in_this_call(count)) is not None and known < fewest


def static_dtype(dtype: Traced, *allowed: type) -> ScalarType:
    with contextlib.suppress(TypeError, ValueError):
        known = np.dtype(dtype) if isinstance(dtype, str | type | np.dtype) else None
        if known is not None and known.isnative and any(np.issubdtype(known, kind) for kind in allowed):
            return element_type(known)
    raise Unsupported("this dtype")
