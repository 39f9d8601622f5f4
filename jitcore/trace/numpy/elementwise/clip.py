"""`clip`, whose limits follow rules of their own for Python's ints."""

from __future__ import annotations

import numpy as np

from jitcore.ir.analysis.ranges import type_interval
from jitcore.ir.values import Value
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import fail
from jitcore.trace.core.registry import implements, run_handler
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import (
    UNBOUND,
    Array,
    Operand,
    Traced,
    class_of,
    element_type,
    is_python_number,
    number,
    value_of,
)
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.elementwise.ufuncs import call_ufunc, deliver


@implements(np.clip)
def _clip_function(
    a: Traced, a_min: Traced = UNBOUND, a_max: Traced = UNBOUND, out: Traced = None, **limits: Traced
) -> Traced:
    if (a_min is UNBOUND) != (a_max is UNBOUND):
        fail(TypeError, "clip() needs both `a_min` and `a_max`, or neither")
    return run_handler(clip, [a] if a_min is UNBOUND else [a, a_min, a_max], {"out": out, **limits})


@implements(method="clip")
def clip(a: Traced, min: Traced = None, max: Traced = None, out: Traced = None) -> Operand:
    b, x = builder(), arrays.operand(a if not is_python_number(a) else arrays.asarray(a))
    given = {"maximum": min, "minimum": max}
    limits = {name: _clamped(name, arrays.operand(limit), x) for name, limit in given.items() if limit is not None}
    if not limits:
        return call_ufunc(np.positive, x, out=out)
    type = element_type(arrays.result_type(x, *limits.values()))
    if type.kind == "c":
        raise Unsupported("clipping complex numbers")

    def clipped(value: Value, *bounds: Value) -> Value:
        for name, bound in zip(limits, bounds, strict=True):
            value = b.apply(name, value, bound)
        return value

    return deliver(arrays.elementwise(clipped, type.dtype, [x, *limits.values()], [type] * (len(limits) + 1)), out)


def _clamped(name: str, limit: Operand, x: Operand) -> Operand:
    """A Python int that no element of an integer array can pass is no limit. One on the other side must fit."""
    if isinstance(limit, Array) or class_of(limit) is not int or arrays.dtype_of(x).kind not in "iu":
        return limit
    low, high = type_interval(arrays.dtype_of(x))
    if type(limit) is int:
        return max(limit, low) if name == "maximum" else min(limit, high)
    return number(builder().apply(name, value_of(limit), low if name == "maximum" else min(high, 2**63 - 1)), int)
