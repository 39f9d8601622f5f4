"""Python's built-in functions on numbers and objects, and their relatives in `operator` and `functools`."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import C128, F64
from jitcore.ir.values import Value, const
from jitcore.trace import numbers
from jitcore.trace.boundary import python_calls
from jitcore.trace.control import flow
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Bound, Intrinsic
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import evaluate, fail, require
from jitcore.trace.core.operator_names import UFUNCS, UNARY
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements, run_handler
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import DictValue, Instance, ListValue
from jitcore.trace.core.values import (
    UNBOUND,
    Array,
    Traced,
    Union,
    as_number,
    class_of,
    is_number,
    number,
    options_of,
    value_of,
)
from jitcore.trace.numpy.core import arrays
from jitcore.trace.python import model_hooks, sequences, strings
from jitcore.trace.python.models import arithmetic

_RESULT_CLASSES = {"__int__": int, "__index__": int, "__float__": float, "__complex__": complex}
_EXACT_POWERS_OF_TEN = 22  # that a float holds
_COPY_METHODS = ("__copy__", "__reduce__", "__reduce_ex__")

# Conversions


def real_number(x: Traced, what: str) -> Value:
    """The value of a real scalar, or of a 0-d array."""
    x = arrays.as_python_scalar(x) if isinstance(x, Array) else x
    if not is_number(x):
        if x is None or isinstance(x, tuple | list):
            fail(TypeError, f"{what} needs a real number, not {class_of(x).__name__!r}")
        raise refuse(f"{what} of", x)
    if class_of(x) is complex:
        fail(TypeError, f"{what} needs a real number, not 'complex'")
    if type(x) is int and abs(x) >= 2**63:
        return const(evaluate(float, x), F64)
    value = value_of(x)
    return builder().cast(value, F64) if value.scalar.kind == "c" else value


def _conversion(function: Callable[..., object], *methods: str) -> Callable[[Callable[..., Traced]], None]:
    """Register a handler for the calls that cannot be made right now, and for which the user has none of `methods`."""

    def register(handler: Callable[..., Traced]) -> None:
        def convert(*args: Traced, **keywords: Traced) -> Traced:
            if lookup.can_fold((*args, *keywords.values()), methods):
                return lookup.fold(function, *args, **keywords)
            if len(args) == 1 and not keywords and lookup.has_python_class(args[0]):
                return _by_own_method(function, args[0], methods)
            return run_handler(handler, args, keywords)

        implements(function)(convert)

    return register


def _by_own_method(function: Callable[..., object], x: Traced, methods: Sequence[str]) -> Traced:
    name = next((name for name in methods if lookup.special(x, name)), None)
    if name is None or (method := abstract.special_method(x, name)) is None:
        raise refuse(f"{function.__name__}() of", x)
    result = abstract.call(method, [], {})
    if name not in _RESULT_CLASSES:
        return result
    if any(class_of(option) is not _RESULT_CLASSES[name] for option in options_of(result)):
        raise Unsupported(f"a method {name} whose result is not exactly a {_RESULT_CLASSES[name].__name__}")
    return result if function is operator.index else abstract.call(function, [result], {})


@_conversion(int, "__int__", "__index__")
def _int(x: Traced, /, base: Traced = UNBOUND) -> Traced:
    if strings.is_text(x):
        return strings.to_int(x) if base is UNBOUND else python_calls.call_number(int, int, x, base)
    if base is not UNBOUND:
        raise refuse("int() with a base of", x)
    return number(numbers.to_int(real_number(x, "int()")), int)


@_conversion(float, "__float__", "__index__")
def _float(x: Traced, /) -> Traced:
    if strings.is_text(x):
        return python_calls.call_number(float, float, x)
    return number(builder().cast(real_number(x, "float()"), F64), float)


@_conversion(complex, "__complex__", "__float__", "__index__")
def _complex(real: Traced = 0.0, imag: Traced = UNBOUND) -> Traced:
    b = builder()
    parts = [_only_number(x) for x in (real, imag) if x is not UNBOUND]
    if len(parts) == 1:
        return number(b.cast(parts[0], C128), complex)
    if any(part.scalar.kind == "c" for part in parts):
        raise Unsupported("complex() of parts that are complex", "write `real + imag * 1j`")
    return number(b.pure(ops.COMPLEX, *(b.cast(part, F64) for part in parts)), complex)


def _only_number(x: Traced) -> Value:
    x = arrays.as_python_scalar(x) if isinstance(x, Array) else x
    if not is_number(x):
        raise refuse("complex() of", x)
    return real_number(x, "complex()") if type(x) is int else value_of(x)


@_conversion(round, "__round__")
def _round(number: Traced, ndigits: Traced = None) -> Traced:
    cls = class_of(number)
    if not is_number(number) or not hasattr(cls, "__round__") or issubclass(cls, np.complexfloating):
        if isinstance(number, Array) or cls is complex:
            fail(TypeError, f"type {cls.__name__} doesn't define __round__ method")
        raise refuse("round() of", number)
    if ndigits is None:
        return _nearest_int(value_of(number))
    if cls in (np.float32, np.float64) and type(ndigits) is int:
        return abstract.call_array_method("round", number, ndigits)
    if cls is float and type(ndigits) is int and 0 <= ndigits <= _EXACT_POWERS_OF_TEN:
        return _to_decimals(value_of(number), ndigits)
    return python_calls.call_number(int if cls is bool else cls, round, number, ndigits)


def _to_decimals(value: Value, digits: int) -> Traced:
    """Python rounds the exact decimal value. Scaling a float keeps it on its side of each half, or puts it on one."""
    b, scale = builder(), float(10**digits)
    nearest = b.apply("rint", scaled := b.apply("multiply", value, scale))
    gap, size = (b.apply("absolute", x) for x in (b.apply("subtract", scaled, nearest), scaled))
    return flow.branch(
        b.all([b.apply("less", gap, 0.5), b.apply("less", size, 2.0**52)]),
        lambda: number(b.apply("divide", nearest, scale), float),
        lambda: python_calls.call_number(float, round, number(value, float), digits),
    )


def _nearest_int(value: Value) -> Traced:
    return number(numbers.to_int(builder().apply("rint", value) if value.scalar.kind == "f" else value), int)


_conversion(operator.index, "__index__")(lambda x, /: number(arrays.as_index(x), int))
implements(bool, raw=True)(lambda x=False, /: number(abstract.truth(x), bool))
implements(slice, raw=True)(lambda *parts: evaluate(slice, *parts))
implements(str, raw=True)(lambda object="": strings.to_text(str, object))
implements(format, raw=True)(lambda value, spec="", /: strings.to_text(format, value, spec))
implements(repr, raw=True)(lambda x, /: strings.to_text(repr, x))
implements(ascii, raw=True)(lambda x, /: strings.to_text(ascii, x))

# Operators

implements(abs, raw=True)(lambda x, /: abstract.unary("abs", x))
implements(operator.truth, raw=True)(lambda x, /: number(abstract.truth(x), bool))
implements(operator.not_, raw=True)(lambda x, /: number(builder().apply("logical_not", abstract.truth(x)), bool))
implements(operator.getitem, raw=True)(lambda x, key, /: abstract.get_item(x, key))


def _register_operator(name: str) -> None:
    register = implements(getattr(operator, f"__{name}__"), raw=True)
    if name in UNARY:
        register(lambda x, /: abstract.unary(name, x))
    else:
        register(lambda x, y, /: abstract.binary(name, x, y))


for _name in UFUNCS:
    _register_operator(_name)


@implements(divmod)
def _divmod(x: Traced, y: Traced, /) -> Traced:
    """`divmod` has special methods of its own, so it is `//` and `%` only for numbers and arrays."""
    if any(lookup.overrides(z, ["__divmod__", "__rdivmod__", "__floordiv__", "__mod__"]) for z in (x, y)):
        raise refuse("divmod() on", x, y)
    if isinstance(x, Instance) or isinstance(y, Instance):
        raise refuse("divmod() on", x, y)
    return abstract.binary("floordiv", x, y), abstract.binary("mod", x, y)


@implements(pow, raw=True)
def _pow(base: Traced, exp: Traced, mod: Traced = None) -> Traced:
    def modular(*operands: Traced) -> Traced:
        if lookup.can_fold(operands, ["__pow__", "__rpow__"]):
            return lookup.fold(pow, *operands)
        if not all(class_of(x) is int for x in operands):
            raise refuse("pow() with a modulus on", *operands)
        if any(type(x) is int and abs(x) >= 2**63 for x in operands):
            return python_calls.call_number(int, pow, *operands)
        b, (_, exponent, modulus) = builder(), (value_of(as_number(x)) for x in operands)
        bounds = (0, exponent), (1, modulus), (modulus, arithmetic.MAX_MODULUS)
        return flow.branch(
            b.all(b.apply("less_equal", *pair) for pair in bounds),
            lambda: model_hooks.call_model(arithmetic.modular_power, *operands),
            lambda: python_calls.call_number(int, pow, *operands),
        )

    return abstract.binary("pow", base, exp) if mod is None else flow.split_all([base, exp, mod], modular)


@implements(operator.itemgetter, raw=True)
def _itemgetter(first: Traced, /, *others: Traced) -> Traced:
    def get(x: Traced, /) -> Traced:
        return tuple(abstract.get_item(x, key) for key in (first, *others)) if others else abstract.get_item(x, first)

    return Intrinsic("itemgetter", get)


# Objects

implements(len, raw=True)(lambda x, /: sequences.length(x))


class _Partial(Bound):
    cls = functools.partial


@implements(functools.partial, raw=True)
def _partial(function: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    require(abstract.truth(abstract.call(callable, [function], {})), TypeError, "the first argument must be callable")
    return _Partial(function, args, keywords)


@implements(copy.copy, raw=True)
def _copy(x: Traced) -> Traced:
    if isinstance(x, Union):
        return flow.split(x, _copy)
    if isinstance(x, Array):
        return arrays.copy(x)
    if isinstance(x, ListValue | DictValue):
        return abstract.call(x.cls, [x], {})
    if is_number(x) or type(x) is tuple or lookup.can_fold(x, _COPY_METHODS):
        return x
    raise refuse("a copy of", x)


@implements(copy.deepcopy, raw=True)
def _deepcopy(x: Traced) -> Traced:
    if not all(isinstance(option, Array) or is_number(option) for option in options_of(x)):
        raise refuse("a deep copy of", x)
    return _copy(x)
