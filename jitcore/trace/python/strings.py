"""Strings and bytes that are known only at run time.

Text whose code points are at hand is indexed, sliced, joined, compared and searched natively. What else makes a new
string is left to Python, and so is whatever would first have to fetch the code points, and then use them only once.
"""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import I64, scalar_type
from jitcore.ir.values import FALSE, ONE, TRUE, Value, const, dense
from jitcore.runtime.calling import container_helpers, sites
from jitcore.trace.boundary import python_calls
from jitcore.trace.control import flow, iteration, join_types
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import Operands, builder, current
from jitcore.trace.core.errors import require
from jitcore.trace.core.operator_names import COMPARISONS
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.value_tree import held, predates
from jitcore.trace.core.values import (
    Array,
    Character,
    Deferred,
    Int,
    Opaque,
    Scalar,
    Text,
    Traced,
    as_number,
    class_of,
    is_integer,
    is_static,
    number,
    value_of,
)
from jitcore.trace.numpy.core import arrays, subscripts
from jitcore.trace.python import containers, model_hooks, sequences
from jitcore.trace.python.models import strings as models

_U64 = scalar_type("u8")
_SHORT = 64  # characters of a constant that the program spells out
_COMPARED_INLINE = 8  # characters
_SEARCHED_NATIVELY = 256  # characters. CPython is quicker on more, which makes up for calling it.
_LONG = 4096  # characters, which take longer to fetch than a call to Python
_LATIN_1 = 256  # code points
_MAX_DIGITS = 20  # of a 64-bit integer, with its sign
_HASH_FACTOR = 0x110000 | 1
_PRINTABLE_BITS = 2000  # fewer digits than the least limit of `sys.set_int_max_str_digits`
_PRINT_MODES: tuple[Any, ...] = (False, "1.13")  # the newest and the oldest
_VALUES = (str, bytes, float, complex, type(None), type(...), type, enum.Enum, np.generic, np.dtype)

_OF_EACH_CHARACTER = ("isalpha", "isdigit", "isalnum", "isspace", "isdecimal")
_PREDICATES = (*_OF_EACH_CHARACTER, "isupper", "islower")
_AFFIXES = ("startswith", "endswith")
_SEARCHES = ("count", "find", "rfind", "index", "rindex")
_TRANSFORMS = "format join upper lower strip lstrip rstrip replace ljust rjust center zfill title capitalize"
_RESULTS: dict[str, type | None] = {  # None is the class of the owner
    **dict.fromkeys(_PREDICATES + _AFFIXES, bool),
    **dict.fromkeys(_SEARCHES, int),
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
    if is_static(args) and _shows_only_values(args):
        texts = set()
        for legacy in _PRINT_MODES:  # which decide how NumPy's numbers are spelt
            with np.printoptions(legacy=legacy):
                texts.add(lookup.fold(function, *args))
        if len(texts) == 1:
            return texts.pop()
    return python_calls.deferred(cls, function, *args)


def _shows_only_values(x: object) -> bool:
    """The text of a function has its address, and whether a long int has any depends on a setting."""
    if isinstance(x, tuple | frozenset):
        return all(map(_shows_only_values, x))
    if isinstance(x, slice | range):
        return _shows_only_values((x.start, x.stop, x.step))
    return x.bit_length() <= _PRINTABLE_BITS if isinstance(x, int) else isinstance(x, _VALUES)


# Code points


def _is_at_hand(x: Traced) -> bool:
    """Whether the code points of `x` need no call to Python, or only one for a whole loop."""
    if not isinstance(x, Opaque | Deferred):
        return is_text(x)
    if _spelt_integer(x) is not None or (isinstance(x, Opaque) and x.codes is not None):
        return True
    trace, start = current(), current().journal.loop_start
    has_known_origin = x.allocation_site is not None or (isinstance(x, Opaque) and x.value in trace.inputs.examples)
    return is_text(x) and has_known_origin and trace.loop_depth > 0 and all(predates(y, start) for y in held(x, start))


def _is_unscanned(x: Traced) -> bool:
    """Whether `x` is a string of the caller's that is long in this call, and whose code points nothing has needed."""
    trace = current()
    if not (trace.budget and isinstance(x, Opaque) and type(x.example) is str and len(x.example) > _LONG):
        return False
    return (path := trace.inputs.path_of(x)) is not None and path not in trace.hints.scanned


def is_left_to_python(x: Traced) -> bool:
    """Whether asking Python for the length of `x`, or for a character, is quicker than fetching them all."""
    return _is_unscanned(x) and not _is_at_hand(x)


@join_types.code_points.implementation
def _codes_of(x: Traced) -> Array:
    trace = current()
    trace.note_operands(Operands.TEXT)
    match x:
        case Text() | Opaque() if x.codes is not None:
            return x.codes
        case Character():
            return _spelt(str, [value_of(x.code)])
        case str() | bytes() if len(x) <= _SHORT:
            codes = [const(code) for code in _constant_codes(x)]
            return trace.at_entry((_spelt, type(x), x), lambda: _spelt(type(x), codes))
        case str() | bytes():
            return trace.at_entry((_fetched, type(x), x), lambda: _fetched(x))
        case Opaque() if x.value in trace.inputs.examples:
            if _is_unscanned(x):  # bounds are proved from a length only if that comes from the same array
                trace.hints.scanned.add(trace.inputs.path_of(x))
                raise Retrace
            return trace.at_entry(x.value, lambda: _fetched(x))
    assert isinstance(x, Opaque | Deferred)
    if x.allocation_site is not None and x.allocation_site not in trace.hints.texts:
        trace.hints.texts.add(x.allocation_site)
        raise Retrace
    return _fetched(x) if (integer := _spelt_integer(x)) is None else _digits(integer)


def with_codes(x: Opaque | Deferred) -> Opaque | Text:
    """The string, ready to be indexed."""
    if (integer := _spelt_integer(x)) is not None:
        return Text(str, _digits(integer))
    made = x if isinstance(x, Opaque) else python_calls.call_object(x.cls, x.function, *x.args)
    made.codes = _fetched(made)
    return made


def _constant_codes(x: str | bytes) -> tuple[int, ...]:
    return tuple(x if isinstance(x, bytes) else map(ord, x))


def _fetched(x: Traced) -> Array:
    dtype = Text.code_type(class_of(x)).dtype
    return python_calls.call_vector(dtype, None, "encode", container_helpers.code_points, x, readonly=True)


def _spelt(cls: type, codes: Sequence[Value]) -> Array:
    b, element = builder(), Text.code_type(cls)
    array = b.alloc(dense(element, [const(len(codes))]))
    for k, code in enumerate(codes):
        b.store(b.cast(code, element), array, [k])
    return Array(array, readonly=True)


def _spelt_integer(x: Traced) -> Value | None:
    """The `i` of `str(i)` or `f"{i}"`."""
    match x:
        case Deferred(function=sites.join_text, args=(only,)):
            return _spelt_integer(only)
        case Deferred(args=(Scalar() as i,) | (Scalar() as i, "")) if i.dtype.kind in "iu":
            is_decimal = x.function is (str if len(x.args) == 1 else format) or (x.function is repr and i.cls is int)
            return i.value if is_decimal else None
    return None


def _digits(integer: Value) -> Array:
    """The integer's decimal digits. They are counted first, so that `len(str(i))` needs no division."""
    b, element = builder(), Text.code_type(str)
    is_negative, bits = b.apply("less", integer, 0), b.cast(integer, _U64)
    magnitude = b.select(is_negative, b.apply("negative", bits), bits)
    longer = [b.apply("greater_equal", magnitude, 10**k) for k in range(1, _MAX_DIGITS)]
    total = sum((b.cast(flag, I64) for flag in (is_negative, *longer)), ONE)
    count = b.apply("minimum", total, _MAX_DIGITS)
    buffer = b.alloc(dense(element, [const(_MAX_DIGITS)]))

    def write(k: Value, rest: Value) -> list[Value]:
        b.store(b.cast(b.apply("add", b.apply("remainder", rest, 10), ord("0")), element), buffer, [count - 1 - k])
        return [b.apply("floor_divide", rest, 10)]

    b.serial(0, count, write, [magnitude])
    b.branch(is_negative, lambda: b.store(const(ord("-"), element), buffer, [0]))
    return Array(b.view(buffer, [count], [0], lambda i: [i]), whole=FALSE, readonly=True)


def _code_at(codes: Array, i: Value) -> Value:
    return builder().cast(builder().load(codes.value, [i]), I64)


def _code(x: Traced) -> Int | None:
    """The code point of what is known to be one character."""
    return x.code if isinstance(x, Character) else ord(x) if type(x) is str and len(x) == 1 else None


def _scanned(x: Traced) -> Array:
    if isinstance(x, str | bytes):
        current().inputs.scans_text(x)
    return _codes_of(x)


# Operators


def characters(x: Traced) -> iteration.Indexed:
    def item(code: Traced) -> Traced:
        assert isinstance(code, Scalar | int)
        return code if class_of(x) is bytes else chr(code) if isinstance(code, int) else Character(code)

    if isinstance(x, Character):
        return iteration.Indexed(ONE, lambda i: x)
    if isinstance(x, str | bytes):
        current().inputs.scans_text(x)
        known = _constant_codes(x)

        def code(i: Value) -> Traced:
            is_long = len(known) > _SHORT and i.variables()
            return number(_code_at(_codes_of(x), i), int) if is_long else containers.pick(known, i)

        return iteration.Indexed(const(len(known)), lambda i: item(code(i)))
    codes = _codes_of(x)
    return iteration.Indexed(codes.extents[0], lambda i: item(number(_code_at(codes, i), int)))


def item_in_python(x: Traced, index: Traced) -> Character:
    code = python_calls.call_number(int, container_helpers.code_point_at, x, index, outside=False)
    assert isinstance(code, Scalar)
    return Character(code)


def sliced(x: Traced, key: slice) -> Traced:
    if _is_at_hand(x) and _are_bounds(key.start, key.stop, key.step):
        return Text(class_of(x), arrays.asarray(subscripts.get_item(_scanned(x), key)))
    return python_calls.call_object(class_of(x), operator.getitem, x, key)


def _are_bounds(*values: Traced) -> bool:
    return all(x is None or class_of(x) in (int, np.int64) for x in values)


def binary(name: str, x: Traced, y: Traced) -> Traced:
    """An operator on strings or bytes, or None if Python does not define it for these operands."""
    alike = class_of(x) is class_of(y)
    if alike and name in COMPARISONS:
        return _compare(name, x, y)
    if alike and name == "add" and class_of(x) is str and _is_joined_natively(x, y):
        return _joined(x, y)
    repeats = name == "mul" and (is_integer(x) or is_integer(y))
    if repeats or (name == "add" and alike) or (name == "mod" and is_text(x)):
        return to_text(getattr(operator, name), x, y, cls=class_of(x if is_text(x) else y))
    return None


def _is_joined_natively(*parts: Traced) -> bool:
    """Messages stay `Deferred`, since they may never be needed."""
    return any(isinstance(x, Text) for x in parts) or {Character} <= set(map(type, parts)) <= {Character, str}


def _joined(x: Traced, y: Traced) -> Traced:
    left, right = (_codes_of(z) if _is_at_hand(z) else _fetched(z) for z in (x, y))
    buffer = arrays.as_ndarray(model_hooks.call_model(models.joined, join_types.buffer_of_text(x), left, right))
    codes = builder().view(buffer.value, [left.extents[0] + right.extents[0]], [0], lambda i: [i + 1])
    return Text(str, Array(codes, whole=FALSE, readonly=True), buffer)


def _compare(name: str, x: Traced, y: Traced) -> Traced:
    if _code(x) is not None and _code(y) is not None:
        return abstract.binary(name, _code(x), _code(y))
    if not (_is_at_hand(x) and _is_at_hand(y)):
        return python_calls.call_number(bool, getattr(operator, name), x, y)
    if name in ("eq", "ne"):
        equal = _equal(*sorted((x, y), key=is_static))
        return number(equal if name == "eq" else builder().apply("logical_not", equal), bool)
    return abstract.binary(name, model_hooks.call_model(models.order, _codes_of(x), _codes_of(y)), 0)


def _equal(x: Traced, y: Traced) -> Value:
    if not isinstance(y, str | bytes) or len(y) > _COMPARED_INLINE:
        return abstract.truth(model_hooks.call_model(models.equal, _codes_of(x), _codes_of(y)))
    if isinstance(x, Character):
        return FALSE
    b, codes = builder(), _codes_of(x)

    def compare() -> list[Value]:
        return [b.all(b.apply("equal", _code_at(codes, const(k)), code) for k, code in enumerate(_constant_codes(y)))]

    return b.branch(b.apply("equal", codes.extents[0], len(y)), compare, lambda: [FALSE])[0]


def contains(container: Traced, item: Traced) -> Traced:
    if isinstance(item, Character) and type(container) is str and len(container) <= _SHORT:
        return functools.reduce(operator.or_, (item.code == ord(letter) for letter in container), False)
    if class_of(container) is bytes and class_of(item) is int and _is_at_hand(container):
        b, code = builder(), value_of(as_number(item))
        require(b.pure(ops.WITHIN, code, const(_LATIN_1)), ValueError, "byte must be in range(0, 256)")
        item = Text(bytes, _spelt(bytes, [code]))
    if is_text(container) and class_of(item) is class_of(container):
        return abstract.binary("ge", _search("find", container, item), 0)
    return python_calls.call_number(bool, operator.contains, container, item)


def hash_word(x: str | bytes | Character | Text) -> Value:
    """An integer that is the same for equal text."""
    if isinstance(x, Character):
        return value_of(x.code)
    if isinstance(x, Text):
        b, codes = builder(), x.codes

        def step(i: Value, word: Value) -> list[Value]:
            return [b.apply("add", b.apply("multiply", word, _HASH_FACTOR), b.cast(_code_at(codes, i), _U64))]

        return b.serial(0, codes.extents[0], step, [const(0, _U64)])[0]
    return const(functools.reduce(lambda word, code: (word * _HASH_FACTOR + code) % 2**64, _constant_codes(x), 0), _U64)


# Methods


def method(x: Traced, name: str) -> Intrinsic:
    if name not in _RESULTS:
        raise Unsupported(f"the method {name} of a string that is known only at run time")

    def call(*args: Traced, **keywords: Traced) -> Traced:
        if name == "count" and not keywords and (bits := _ones_in_binary(x, args)) is not None:
            return bits
        if name in _AFFIXES + _SEARCHES and 1 <= len(args) <= 3 and not keywords:
            return flow.split_all(args, functools.partial(_has_affix if name in _AFFIXES else _search, name, x))
        if name in _PREDICATES and not args and not keywords:
            return _predicate(name, x)
        return _in_python(name, x, *args, **keywords)

    return Intrinsic(name, call)


def _ones_in_binary(x: Traced, args: Sequence[Traced]) -> Traced:
    """`bin(i).count("1")`, the usual spelling of `i.bit_count()`. None for any other count."""
    match x, args:
        case Deferred(args=(Scalar() as i,)), ["1"] if x.function is bin and i.cls in (int, np.int64):
            return abstract.call(abstract.get_attribute(Scalar(i.value, int), "bit_count"), [], {})
    return None


def _in_python(name: str, x: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    cls, function = _RESULTS[name] or class_of(x), getattr(class_of(x), name)
    given = [sequences.materialized(arg) for arg in args]
    if cls in (bool, int):
        return python_calls.call_number(cls, function, x, *given, outside=False, **keywords)
    return python_calls.call_object(cls, function, x, *given, **keywords)


def _is_modelled(x: Traced, parts: Sequence[Traced], bounds: Sequence[Traced]) -> bool:
    return all(class_of(y) is class_of(x) and _is_at_hand(y) for y in (x, *parts)) and _are_bounds(*bounds)


def _by_model(name: str, x: Traced, part: Traced, bounds: Sequence[Traced]) -> Traced:
    indices = [None if bound is None else number(arrays.as_index(bound), int) for bound in bounds]
    return model_hooks.call_model(getattr(models, name), _scanned(x), _codes_of(part), *indices)


def _has_affix(name: str, x: Traced, affix: Traced, *bounds: Traced) -> Traced:
    parts = affix if type(affix) is tuple else (affix,)
    if not _is_modelled(x, parts, bounds):
        return _in_python(name, x, affix, *bounds)
    found = (abstract.truth(_by_model(name, x, part, bounds)) for part in parts)
    return number(functools.reduce(functools.partial(builder().apply, "logical_or"), found, FALSE), bool)


def _search(name: str, x: Traced, part: Traced, *bounds: Traced) -> Traced:
    if not _is_modelled(x, [part], bounds):
        return _in_python(name, x, part, *bounds)
    is_brief = TRUE if isinstance(x, Text) else builder().apply("less", _scanned(x).extents[0], _SEARCHED_NATIVELY)
    return flow.branch(is_brief, lambda: _by_model(name, x, part, bounds), lambda: _in_python(name, x, part, *bounds))


def _predicate(name: str, x: Traced) -> Traced:
    b = builder()

    def holds(character: Traced) -> Traced:
        if not isinstance(character, Character):
            return lookup.fold(getattr(str, name), character)
        code, known = value_of(character.code), tuple(getattr(chr(k), name)() for k in range(_LATIN_1))
        is_known = b.apply("less", code, _LATIN_1)
        return flow.branch(is_known, lambda: _bit(known, code), lambda: _in_python(name, character))

    if isinstance(x, Character):
        return holds(x)
    if not isinstance(x, Text) or x.cls is not str or name not in _OF_EACH_CHARACTER:
        return _in_python(name, x)
    fails = iteration.exists(x, lambda character: b.apply("logical_not", abstract.truth(holds(character))))
    return number(b.all([b.apply("logical_not", value_of(fails)), abstract.truth(x)]), bool)


def _bit(flags: Sequence[bool], index: Value) -> Traced:
    b = builder()
    words = [np.uint64(sum(flag << k for k, flag in enumerate(flags[at : at + 64]))) for at in range(0, len(flags), 64)]
    word = value_of(as_number(containers.pick(words, b.apply("right_shift", index, 6))))
    shifted = b.apply("right_shift", word, b.cast(b.apply("bitwise_and", index, 63), _U64))
    return number(b.apply("not_equal", b.apply("bitwise_and", shifted, 1), 0), bool)


# Conversions


def to_int(x: Traced) -> Traced:
    """`int(x)`. Python reads whatever is not just a few of the digits 0 to 9."""
    b = builder()

    def read(i: Value, value: Value, is_plain: Value) -> list[Value]:
        digit = (value_of(x.code) if isinstance(x, Character) else _code_at(_codes_of(x), i)) - ord("0")
        is_digit = b.pure(ops.WITHIN, digit, const(10))
        return [b.apply("add", b.apply("multiply", value, 10), digit), b.all([is_plain, is_digit])]

    def in_python() -> Traced:
        return python_calls.call_number(int, int, x)

    if isinstance(x, Character):
        value, is_plain = read(ONE, const(0), TRUE)
    elif isinstance(x, Text):
        count = x.codes.extents[0]
        value, is_plain = b.serial(0, count, read, [const(0), b.pure(ops.WITHIN, count - 1, const(_MAX_DIGITS - 2))])
    else:
        return in_python()
    return flow.branch(is_plain, lambda: number(value, int), in_python)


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
