"""Strings and bytes that are known only at run time.

Characters are code points, so loops over them are native. What makes a new string is left to Python.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitcore.ir.types import I64
from jitcore.ir.values import Value, const
from jitcore.runtime.calling import site_helpers
from jitcore.trace.boundary import python_calls
from jitcore.trace.control import iteration
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current, require
from jitcore.trace.core.operator_names import COMPARISONS
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.values import (
    Array,
    Character,
    Deferred,
    Opaque,
    Scalar,
    Traced,
    class_of,
    is_integer,
    is_static,
    number,
)
from jitcore.trace.numpy.core import arrays
from jitcore.trace.python import containers, sequences

_SEARCHED_INLINE = 64  # characters

_PREDICATES = "startswith endswith isalpha isdigit isalnum isspace isupper islower isdecimal"
_TRANSFORMS = "format join upper lower strip lstrip rstrip replace ljust rjust center zfill title capitalize"
_RESULTS: dict[str, type | None] = {  # None is the class of the owner
    **dict.fromkeys(_PREDICATES.split(), bool),
    **dict.fromkeys(["count", "find", "rfind", "index", "rindex"], int),
    **dict.fromkeys(_TRANSFORMS.split()),
    "encode": bytes,
    "decode": str,
}


def is_text(x: Traced) -> bool:
    return class_of(x) in (str, bytes)


def to_text(function: Callable[..., object], *args: Traced, cls: type = str) -> Traced:
    """`function(*args)`, which gives text. A method of the user's may look at anything, so it runs at its own time."""
    if lookup.overrides(args, lookup.TEXT_METHODS):
        return python_calls.call_object(cls, function, *args)
    return lookup.fold(function, *args) if is_static(args) else python_calls.deferred(cls, function, *args)


def _code_points(x: Traced) -> Array:
    dtype = np.dtype(np.uint32 if class_of(x) is str else np.uint8)
    return python_calls.call_vector(dtype, None, "encode", site_helpers.code_points, x, readonly=True)


def with_codes(x: Opaque | Deferred) -> Opaque:
    """The string, ready to be indexed."""
    made = x if isinstance(x, Opaque) else python_calls.call_object(x.cls, x.function, *x.args)
    made.codes = _code_points(made)
    return made


def _codes_of(x: Opaque | Deferred) -> Array:
    trace = current()
    if isinstance(x, Opaque) and x.codes is not None:
        return x.codes
    if isinstance(x, Opaque) and x.value in trace.inputs.examples:
        return trace.at_entry(x.value, lambda: _code_points(x))
    if x.allocation_site is not None and x.allocation_site not in trace.hints.texts:
        trace.hints.texts.add(x.allocation_site)
        raise Retrace
    return _code_points(x)


def characters(x: Traced) -> iteration.Indexed:
    def item(code: Traced) -> Traced:
        assert isinstance(code, Scalar | int)
        return code if class_of(x) is bytes else chr(code) if isinstance(code, int) else Character(code)

    if isinstance(x, Character):
        return iteration.Indexed(const(1), lambda i: x)
    if isinstance(x, str | bytes):
        current().inputs.scans_text(x)
        known = tuple(x if isinstance(x, bytes) else map(ord, x))
        return iteration.Indexed(const(len(known)), lambda i: item(containers.pick(known, i)))
    assert isinstance(x, Opaque | Deferred)
    b, codes = builder(), _codes_of(x)
    return iteration.Indexed(codes.extents[0], lambda i: item(number(b.cast(b.load(codes.value, [i]), I64), int)))


def _code(x: Traced) -> Traced:
    """The code point of what is known to be one character, or None."""
    return x.code if isinstance(x, Character) else ord(x) if type(x) is str and len(x) == 1 else None


def binary(name: str, x: Traced, y: Traced) -> Traced:
    """None unless Python defines the operator for these operands."""
    alike = class_of(x) is class_of(y)
    if alike and name in COMPARISONS:
        if _code(x) is not None and _code(y) is not None:
            return abstract.binary(name, _code(x), _code(y))
        return python_calls.call_number(bool, getattr(operator, name), x, y)
    repeats = name == "mul" and (is_integer(x) or is_integer(y))
    if repeats or (name == "add" and alike) or (name == "mod" and is_text(x)):
        return to_text(getattr(operator, name), x, y, cls=class_of(x if is_text(x) else y))
    return None


def contains(container: Traced, item: Traced) -> Traced:
    if isinstance(item, Character) and type(container) is str and len(container) <= _SEARCHED_INLINE:
        return functools.reduce(operator.or_, (item.code == ord(letter) for letter in container), False)
    return python_calls.call_number(bool, operator.contains, container, item)


def method(x: Traced, name: str) -> Intrinsic:
    if name not in _RESULTS:
        raise Unsupported(f"the method {name} of a string that is known only at run time")
    cls, function = _RESULTS[name] or class_of(x), getattr(class_of(x), name)

    def call(*args: Traced, **keywords: Traced) -> Traced:
        given: Sequence[Any] = [sequences.materialized(arg) for arg in args]
        if cls in (bool, int):
            return python_calls.call_number(cls, function, x, *given, outside=False, **keywords)
        return python_calls.call_object(cls, function, x, *given, **keywords)

    return Intrinsic(name, call)


@implements(ord)
def _ord(x: Traced, /) -> Traced:
    return python_calls.call_number(int, ord, x) if _code(x) is None else _code(x)


@implements(chr)
def _chr(x: Traced, /) -> Traced:
    code: Value = arrays.as_index(x)
    b = builder()
    valid = b.all([b.apply("greater_equal", code, 0), b.apply("less", code, 0x110000)])
    require(valid, ValueError, "chr() arg not in range(0x110000)")
    known = number(code, int)
    return chr(known) if isinstance(known, int) else Character(known)
