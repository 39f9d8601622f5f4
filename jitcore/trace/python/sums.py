"""The built-in `sum`. Since 3.12 it keeps track of rounding errors for as long as its total is a Python float."""

from __future__ import annotations

import operator
import sys

from jitcore.ir import ops
from jitcore.ir.types import C128, F64
from jitcore.ir.values import Value
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import fail
from jitcore.trace.core.registry import implements
from jitcore.trace.core.values import Number, Traced, as_number, class_of, is_static, number, options_of, value_of
from jitcore.trace.python import reducers

# For each class of total, the classes of item whose rounding errors are kept. The floats among NumPy's are not.
_COMPENSATED: dict[type, tuple[type, ...]] = (
    {float: (float, int, bool), complex: (complex, float, int, bool)}
    if sys.version_info >= (3, 14)
    else {float: (float,)}
    if sys.version_info >= (3, 12)
    else {}
)

Errors = tuple[Number, Number]  # of the real and the imaginary part
_NO_ERRORS: Errors = (0.0, 0.0)


@implements(sum, raw=True)
def _sum(iterable: Traced, /, start: Traced = 0) -> Traced:
    if issubclass(class_of(start), str | bytes | bytearray):
        fail(TypeError, "sum() can't sum strings or bytes: use join")
    if not _COMPENSATED or class_of(start) is bool:
        return reducers.fold(operator.add, iterable, start)
    state = reducers.fold(Intrinsic("add", _step), iterable, (start, _NO_ERRORS))
    assert isinstance(state, tuple)
    total, errors = state
    return total if is_static(errors) and not any(errors) else flow.split(total, lambda x: _corrected(x, errors))


def _step(state: tuple[Traced, Errors], item: Traced) -> Traced:
    total, errors = state
    pairs = [(class_of(x), class_of(y)) for x in options_of(total) for y in options_of(item)]
    if is_static(errors) and not any(errors) and not any(y in _COMPENSATED.get(x, ()) for x, y in pairs):
        return abstract.binary("add", total, item), errors
    return flow.split(total, lambda x: flow.split(item, lambda y: _add(x, errors, y)))


def _add(total: Traced, errors: Errors, item: Traced) -> tuple[Traced, Errors]:
    if class_of(item) in _COMPENSATED.get(class_of(total), ()):
        b, new = builder(), abstract.binary("add", total, item)
        lost = [_lost(*values) for values in zip(_parts(total), _parts(item), _parts(new), strict=False)]
        kept = [number(b.apply("add", value_of(error), x), float) for error, x in zip(errors, lost, strict=False)]
        return new, (kept[0], [*kept, errors[1]][1])
    if class_of(total) is float and class_of(item) in (int, bool):
        return abstract.binary("add", total, item), errors
    return abstract.binary("add", _corrected(total, errors), item), _NO_ERRORS


def _parts(x: Traced) -> list[Value]:
    b, value = builder(), value_of(as_number(x))
    return [b.pure(ops.REAL, value), b.pure(ops.IMAG, value)] if value.type is C128 else [b.cast(value, F64)]


def _lost(x: Value, y: Value, total: Value) -> Value:
    """What rounding took from `x + y`."""
    b = builder()
    ordered = b.apply("greater_equal", b.apply("absolute", x), b.apply("absolute", y))
    larger, smaller = b.select(ordered, x, y), b.select(ordered, y, x)
    return b.apply("add", b.apply("subtract", larger, total), smaller)


def _corrected(total: Traced, errors: Errors) -> Traced:
    """A zero error must not change the sign of a zero total, nor one that overflowed make a NaN of infinity."""
    if class_of(total) not in _COMPENSATED:
        return total
    b, parts = builder(), list[Value]()
    for part, error in zip(_parts(total), map(value_of, errors), strict=False):
        counts = b.all([b.apply("not_equal", error, 0), b.apply("isfinite", error)])
        parts.append(b.select(counts, b.apply("add", part, error), part))
    return number(b.pure(ops.COMPLEX, *parts) if parts[1:] else parts[0], class_of(total))
