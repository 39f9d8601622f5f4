"""The ufuncs of `scipy.special` that are short formulas in our own math functions, and so can fuse."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable

import numpy as np

from jitcore.ir.types import F64
from jitcore.ir.values import Value
from jitcore.trace.core.context import builder, evaluate
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Traced, element_type
from jitcore.trace.numpy.core import arrays


def _log_expit(x: Value) -> Value:
    b = builder()
    return b.apply("negative", b.apply("logaddexp", 0, b.apply("negative", x)))


def _ndtr(x: Value) -> Value:
    """In float64, because the tail magnifies the rounding of the scaled argument."""
    b = builder()
    tail = b.apply("erfc", b.apply("multiply", b.cast(x, F64), -math.sqrt(0.5)))
    return b.cast(b.apply("multiply", tail, 0.5), x.scalar)


_FORMULAS: dict[str, Callable[[Value], Value]] = {
    "erf": lambda x: builder().apply("erf", x),
    "erfc": lambda x: builder().apply("erfc", x),
    "expit": lambda x: builder().apply("expit", x),
    "log_expit": _log_expit,
    "ndtr": _ndtr,
}


def handler_of(ufunc: np.ufunc) -> Callable[..., Traced] | None:
    is_known = ufunc.__name__ in _FORMULAS and getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc
    return functools.partial(_call, ufunc) if is_known else None


def _call(ufunc: np.ufunc, a: Traced, /) -> Traced:
    x = arrays.operand(a)
    dtype, _ = evaluate(ufunc.resolve_dtypes, (arrays.natural_dtype(x), None))
    if dtype not in (np.float32, np.float64):
        raise Unsupported(f"{ufunc.__name__} on {dtype}")
    return arrays.elementwise(_FORMULAS[ufunc.__name__], dtype, [x], [element_type(dtype)])
