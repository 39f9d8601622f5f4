# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""Python's built-in functions on numbers and objects, and their relatives in `operator` and `functools`."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable
from typing import Any

from jitcore.ir import ops
from jitcore.ir.types import C128, F64
from jitcore.ir.values import Value, const
from jitcore.trace import numbers
from jitcore.trace.boundary import python_calls
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Bound, Intrinsic
from jitcore.trace.core.context import builder, evaluate, fail, static_value
from jitcore.trace.core.models import visible_class
from jitcore.trace.core.operator_names import UFUNCS, UNARY
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.slots import DictValue, ListValue
from jitcore.trace.core.untyped import Traced
from jitcore.trace.core.values import (
    UNBOUND,
    Array,
    Marker,
    Scalar,
    Union,
    class_of,
    is_number,
    is_static,
    number,
    options_of,
    value_of,
)
from jitcore.trace.numpy.core import arrays
from jitcore.trace.python import sequences, strings

_MISSING = Marker("missing")

# Conversions


def real_number(x: Traced, what: str) -> Value:
    """The value of a real scalar, or of a 0-d array."""
    if isinstance(x, Array):
        if x.ndim:
            fail(TypeError, "only 0-dimensional arrays can be converted to Python scalars")
        x = arrays.only_element(x)
    if not is_number(x):
        if x is None or isinstance(x, tuple | list):
            fail(TypeError, f"{what} needs a real number, not {class_of(x).__name__!r}")
        raise refuse(f"{what} of", x)
    if class_of(x) is complex:
        fail(TypeError, f"{what} needs a real number, not 'complex'")
    if type(x) is int and abs(x) >= 2**63:
        return const(evaluate(float, x), F64)
    value = value_of(x)
    return builder().pure(ops.REAL, value) if value.scalar.kind == "c" else value


def _folded(function: Any) -> Callable[[Callable[..., Any]], None]:
    """Register a handler for the calls that cannot be made right now."""

    def register(handler: Callable[..., Any]) -> None:
        def fold(*args: Traced, **keywords: Traced) -> Traced:
            known = is_static((*args, *keywords.values()))
            return evaluate(function, *args, **keywords) if known else handler(*args, **keywords)

        implements(function)(fold)

    return register


@_folded(int)
def _int(x: Traced, base: Traced = 10) -> Traced:
    if strings.is_text(x):
        return python_calls.call_number(int, int, x, base)
    return number(numbers.to_int(real_number(x, "int()")), int)


@_folded(float)
def _float(x: Traced) -> Traced:
    if strings.is_text(x):
        return python_calls.call_number(float, float, x)
    return number(builder().cast(real_number(x, "float()"), F64), float)


implements(bool, operator.truth, raw=True)(lambda x=False: number(abstract.truth(x), bool))
implements(abs, raw=True)(lambda x: abstract.unary("abs", x))
implements(operator.index)(lambda x: number(arrays.as_index(x), int))
implements(str, raw=True)(lambda x="": str(x) if is_static(x) else python_calls.deferred(str, str, x))
implements(slice, raw=True)(lambda *parts: evaluate(slice, *parts))


@_folded(complex)
def _complex(real: Traced = 0.0, imag: Traced = UNBOUND) -> Traced:
    b = builder()
    if not is_number(real) and not isinstance(real, Array):
        raise refuse("complex() of", real)
    if imag is UNBOUND:
        if isinstance(real, Array) and real.ndim:
            fail(TypeError, "only 0-dimensional arrays can be converted to Python scalars")
        return number(b.cast(value_of(arrays.only_element(real) if isinstance(real, Array) else real), C128), complex)
    return number(b.pure(ops.COMPLEX, *(b.cast(real_number(x, "complex()"), F64) for x in (real, imag))), complex)


@_folded(round)
def _round(x: Traced, ndigits: Traced = None) -> Traced:
    if ndigits is None:
        value = real_number(x, "round()")
        return number(numbers.to_int(builder().apply("rint", value) if value.scalar.kind == "f" else value), int)
    if not is_number(x):
        raise refuse("round() of", x)
    # Python rounds by way of the decimal digits, which no short formula reproduces.
    return python_calls.call_number(int if class_of(x) is bool else class_of(x), round, x, ndigits)


implements(divmod, raw=True)(lambda x, y: (abstract.binary("floordiv", x, y), abstract.binary("mod", x, y)))


@_folded(pow)
def _pow(base: Traced, exp: Traced, mod: Traced = None) -> Traced:
    if mod is None:
        return abstract.binary("pow", base, exp)
    if not all(class_of(x) is int for x in (base, exp, mod)):
        raise refuse("pow() with a modulus on", base, exp, mod)
    return python_calls.call_number(int, pow, base, exp, mod)


for _name in UFUNCS:
    _apply = abstract.unary if _name in UNARY else abstract.binary
    implements(getattr(operator, f"{_name}_" if _name in ("and", "or") else _name), raw=True)(
        functools.partial(_apply, _name)
    )

# Objects

implements(len, raw=True)(sequences.length)
implements(type, raw=True)(lambda x: flow.split(x, lambda option: visible_class(class_of(option))))
implements(callable, raw=True)(
    lambda x: flow.split(x, lambda y: any("__call__" in vars(c) for c in class_of(y).__mro__))
)
implements(functools.partial, raw=True)(lambda function, /, *args, **keywords: Bound(function, args, keywords))
implements(setattr, raw=True)(lambda x, name, value: abstract.set_attribute(x, static_value(name, "a name"), value))


@implements(isinstance, raw=True)
def _isinstance(x: Traced, classes: Traced) -> Traced:
    return flow.split(x, lambda y: evaluate(issubclass, visible_class(class_of(y)), static_value(classes, "a class")))


@implements(getattr, raw=True)
def _getattr(x: Traced, name: Traced, default: Traced = UNBOUND) -> Traced:
    return flow.split(name, lambda known: abstract.get_attribute(x, static_value(known, "a name"), default))


@implements(hasattr, raw=True)
def _hasattr(x: Traced, name: Traced) -> Traced:
    if isinstance(x, Array | Scalar):
        return hasattr(x.cls, static_value(name, "a name"))
    return flow.split(_getattr(x, name, _MISSING), lambda found: found is not _MISSING)


@implements(operator.itemgetter, raw=True)
def _itemgetter(key: Traced) -> Traced:
    return Intrinsic("itemgetter", lambda x: abstract.get_item(x, key))


@implements(copy.copy, raw=True)
def _copy(x: Traced) -> Traced:
    if isinstance(x, Union):
        return flow.split(x, _copy)
    if isinstance(x, Array):
        return arrays.copy(x)
    if isinstance(x, ListValue | DictValue):
        return abstract.call(x.cls, [x], {})
    if is_number(x) or type(x) is tuple or is_static(x):
        return x
    raise refuse("a copy of", x)


@implements(copy.deepcopy, raw=True)
def _deepcopy(x: Traced) -> Traced:
    if not all(isinstance(option, Array) or is_number(option) for option in options_of(x)):
        raise refuse("a deep copy of", x)
    return _copy(x)
