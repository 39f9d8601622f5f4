"""Ufuncs on dates and durations. NumPy picks the loop and its units, and each loop is restated here on ticks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from jitcore.ir.types import F64, I64, DType
from jitcore.ir.values import FALSE, Value
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Operand, Traced, element_type, is_operand
from jitcore.trace.dtypes import ticks
from jitcore.trace.dtypes.dates import Dates, is_date, promotion_key
from jitcore.trace.dtypes.ticks import is_nat, nat_if
from jitcore.trace.numpy.core import arrays, versions
from jitcore.trace.numpy.core.index_helpers import either
from jitcore.trace.numpy.elementwise import error_modes, ufuncs

Loop = Callable[..., Value]

# By the ufunc and the kinds of the loop's inputs and output, where "m" stands for dates too.
_LOOPS: dict[tuple[np.ufunc, str], Loop] = {}
_MAY_SIGNAL = (np.multiply, np.divide, np.floor_divide, np.remainder)  # a floating-point error


def _loop(kinds: str, *functions: np.ufunc) -> Callable[[Loop], Loop]:
    """The loop takes the ufunc's name first."""

    def register(loop: Loop) -> Loop:
        _LOOPS.update({(ufunc, kinds): functools.partial(loop, ufunc.__name__) for ufunc in functions})
        return loop

    return register


_loop("mmm", np.add, np.subtract)(lambda name, x, y: ticks.arithmetic(name, x, y, is_nat(x, y)))
_loop("mim", np.multiply)(lambda name, x, n: ticks.arithmetic(name, x, n, is_nat(x)))
_loop("imm", np.multiply)(lambda name, n, x: ticks.arithmetic(name, x, n, is_nat(x)))
_loop("mm", np.negative, np.positive, np.absolute)(lambda name, x: builder().apply(name, x))  # NaT wraps to itself
_loop("mb", np.isnat, np.isnan)(lambda name, x: is_nat(x))
_loop("mb", np.isfinite)(lambda name, x: builder().apply("logical_not", is_nat(x)))
_loop("mb", np.isinf)(lambda name, x: FALSE)
_loop("mmb", np.not_equal)(lambda name, x, y: either(is_nat(x), builder().apply(name, x, y)))
_loop("mmm", np.maximum, np.minimum)(lambda name, x, y: nat_if(is_nat(x, y), builder().apply(name, x, y)))
_loop("fmm", np.multiply)(lambda name, factor, x: _by_float(name, x, factor))


@_loop("mmb", np.equal, np.less, np.less_equal, np.greater, np.greater_equal)
def _compare(name: str, x: Value, y: Value) -> Value:
    b = builder()
    return b.all([b.apply("logical_not", is_nat(x, y)), b.apply(name, x, y)])


@_loop("mmm", np.fmax, np.fmin)
def _skipping_nat(name: str, x: Value, y: Value) -> Value:
    b = builder()
    return b.select(is_nat(x), y, b.select(is_nat(y), x, b.apply("maximum" if name == "fmax" else "minimum", x, y)))


@_loop("mfm", np.multiply, np.divide, np.floor_divide)
def _by_float(name: str, x: Value, factor: Value) -> Value:
    """The cast gives NaT for whatever is not finite, or is too large."""
    b = builder()
    result = b.apply("multiply" if name == "multiply" else "divide", b.cast(x, F64), factor)
    return nat_if(is_nat(x), b.cast(result, I64))


@_loop("mim", np.divide, np.floor_divide)
def _by_integer(name: str, x: Value, n: Value) -> Value:
    """Divide a duration by an integer. Both `/` and `//` round towards zero."""
    return nat_if(either(is_nat(x), builder().apply("equal", n, 0)), ticks.truncated_quotient(x, n))


@_loop("mmf", np.divide)
def _ratio(name: str, x: Value, y: Value) -> Value:
    b = builder()
    return b.select(is_nat(x, y), math.nan, b.apply(name, b.cast(x, F64), b.cast(y, F64)))


@_loop("mmi", np.floor_divide)
def _whole_ratio(name: str, x: Value, y: Value) -> Value:
    return builder().select(is_nat(x, y), 0, builder().apply(name, x, y))


@_loop("mmm", np.remainder)
def _remainder(name: str, x: Value, y: Value) -> Value:
    b = builder()
    return nat_if(either(is_nat(x, y), b.apply("equal", y, 0)), b.apply(name, x, y))


def call_ufunc(ufunc: np.ufunc, *args: Traced, out: Traced = None) -> Traced:
    given = [x for x in args if isinstance(x, Dates) or is_operand(x)]
    target = out.ticks if isinstance(out, Dates) else out
    if not len(given) == len(args) == ufunc.nin or ufunc.nout > 1 or not isinstance(target, Array | None):
        raise refuse(f"{ufunc.__name__} on", *args)
    out_dtype = out.dtype if isinstance(out, Dates | Array) else None
    *inputs, result = evaluate(ufunc.resolve_dtypes, (*map(promotion_key, given), out_dtype))
    loop = _LOOPS.get((ufunc, "".join(dtype.kind.lower() for dtype in (*inputs, result))))
    if loop is None or (ufunc in _MAY_SIGNAL and error_modes.are_trapped()):
        raise Unsupported(f"{ufunc.__name__} on {' and '.join(map(str, inputs))}")
    converters = [_converter(promotion_key(x), dtype) for x, dtype in zip(given, inputs, strict=True)]
    operands: list[Operand] = [arrays.operand(x.ticks if isinstance(x, Dates) else x) for x in given]
    types = [I64 if is_date(dtype) else element_type(dtype) for dtype in inputs]

    def element(*values: Value) -> Value:
        return loop(*(convert(x) for convert, x in zip(converters, values, strict=True)))

    if target is None:
        made = arrays.elementwise(element, I64.dtype if is_date(result) else result, operands, types)
        return Dates(made, result) if is_date(result) else made
    arrays.require_writeable(target, "output array")
    finish = _converter(result, out_dtype or result)
    ufuncs.write_result(target, lambda *values: finish(element(*values)), operands, types)
    return out


def _converter(source: DType | type, target: DType) -> Callable[[Value], Value]:
    """A number counts the other side's units."""
    if isinstance(source, type) or not is_date(source):
        if is_date(target) and not versions.INTEGERS_ARE_DURATIONS:
            raise Unsupported("an integer in place of a duration", "give it a unit, with np.timedelta64")
        return lambda value: value
    if not is_date(target):
        raise Unsupported(f"converting {source} to {target}")
    return ticks.converter(source, target)
