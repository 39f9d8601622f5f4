"""Operators and ufuncs on Series. They are NumPy's on the values, except where pandas steps in."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitcore.ir.types import F64
from jitcore.ir.values import Value
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder
from jitcore.trace.core.operator_names import COMPARISONS, UFUNCS
from jitcore.trace.core.refusals import refuse_operator
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Keywords, Operand, Traced, is_number, is_operand
from jitcore.trace.core.wrappers import DECLINED
from jitcore.trace.dtypes import ticks
from jitcore.trace.dtypes.dates import Dates
from jitcore.trace.labelled import base, indexes, series
from jitcore.trace.labelled.series import Series
from jitcore.trace.numpy.core import arrays

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_LOGICAL = ("and", "or", "xor")
# pandas sends these ufuncs to its operators.
_OPERATOR_OF = {UFUNCS[name]: name for name in (*_ARITHMETIC, *_LOGICAL, *COMPARISONS, "neg", "pos", "abs")}


def unary(name: str, x: Series) -> Series:
    is_mask = x.dtype.kind == "b"
    if is_mask and name == "pos":
        raise refuse_operator(name, x)
    values = abstract.unary("invert" if is_mask and name == "neg" else name, x.numbers)
    return series.derived(values, [x], getattr(operator, name), [x], {})


def binary(name: str, x: Traced, y: Traced) -> Traced:
    named = [z for z in (x, y) if isinstance(z, Series)]
    left, right = (series.aligned(named[0], z) for z in (x, y))
    if isinstance(left, Dates) and isinstance(right, Dates):
        values = date_operator(name, left, right)
    elif is_operand(left) and is_operand(right) and name in _ARITHMETIC:
        values = _arithmetic(name, _as_python(left), _as_python(right))
    elif is_operand(left) and is_operand(right) and (name in COMPARISONS or _is_bitwise(name, left, right)):
        values = abstract.binary(name, left, right)
    else:
        raise refuse_operator(name, x, y)
    return flow.split(values, lambda known: series.derived(known, named, getattr(operator, f"__{name}__"), [x, y], {}))


def _is_bitwise(name: str, x: Operand, y: Operand) -> bool:
    kinds = {arrays.dtype_of(z).kind for z in (x, y)}
    return name in _LOGICAL and (kinds == {"b"} or kinds <= {"i", "u"})


def _as_python(x: Operand) -> Operand:
    """pandas does so with NumPy's integers and floats, which then have no say in the dtype."""
    kind = arrays.dtype_of(x).kind
    return series.as_class(x, float if kind == "f" else int) if arrays.is_numpy_scalar(x) and kind in "iuf" else x


def _arithmetic(name: str, x: Operand, y: Operand) -> Traced:
    dtype = arrays.result_type(x, y)
    if "numexpr" in sys.modules and dtype.itemsize < 8 and indexes.option("compute", "use_numexpr"):
        raise Unsupported(f"arithmetic on a Series of {dtype}, which numexpr may widen")
    if (name == "floordiv" and dtype != np.float64) or (name == "mod" and dtype.kind != "f"):
        base.expect(_everywhere(abstract.binary("ne", y, 0)), "a division by zero that makes pandas change the dtype")
    return abstract.binary(name, x, y)


def _everywhere(condition: Traced) -> Value:
    return abstract.truth(abstract.call(np.all, [condition], {}) if isinstance(condition, Array) else condition)


def date_operator(name: str, x: Dates, y: Dates) -> Traced:
    """An operator on dates of one unit. pandas differs from NumPy only in raising where a sum overflows."""
    is_ratio = name == "truediv" and x.dtype.kind == y.dtype.kind == "m"
    if name not in ("add", "sub", *COMPARISONS) and not is_ratio:
        raise refuse_operator(name, x, y)
    x, y = _in_unit_of(x, y), _in_unit_of(y, x)
    if np.datetime_data(x.dtype) != np.datetime_data(y.dtype):
        raise Unsupported("Series of dates in different units")

    def fits(p: Value, q: Value) -> Value:
        b = builder()
        size = b.apply("absolute", b.apply(UFUNCS[name].__name__, b.cast(p, F64), b.cast(q, F64)))
        return b.apply("logical_or", ticks.is_nat(p, q), b.apply("less", size, 2.0**63 * 0.99))

    if name in ("add", "sub"):
        in_range = arrays.elementwise(fits, np.dtype(bool), [x.ticks, y.ticks], [None, None])
        base.expect(_everywhere(in_range), "dates that may overflow")
    return abstract.binary(name, x, y)


def _in_unit_of(x: Dates, other: Dates) -> Dates:
    """A constant in a coarser unit of fixed length, such as `np.timedelta64(30, "m")`, is converted if it fits."""
    unit, count = np.datetime_data(other.dtype)
    dtype = np.dtype(f"{x.dtype.kind}8[{count}{unit}]")
    if not isinstance(x.ticks, np.int64) or np.datetime_data(x.dtype)[0] in ("Y", "M", "generic"):
        return x
    known = x.ticks.view(x.dtype)
    if not np.can_cast(x.dtype, dtype) or known.astype(dtype).astype(x.dtype) != known:
        return x
    return Dates(known.astype(dtype).view(np.int64), dtype)


@series.NUMPY_CALLS.append
def _ufunc(function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
    named = [x for x in args if isinstance(x, Series)]
    if not isinstance(function, np.ufunc) or function.signature or function.nout > 1:
        return DECLINED
    if keywords or len(args) != function.nin or not named:
        return DECLINED
    if name := _OPERATOR_OF.get(function):
        return binary(name, *args) if function.nin == 2 else unary(name, named[0])
    operands = [series.aligned(named[0], x) for x in args]
    if not all(isinstance(x, Array) or is_number(x) for x in operands):
        return DECLINED
    return series.derived(abstract.call(function, operands, {}), named, function, args, {})


series.OPERATORS.update(unary=unary, binary=binary)
